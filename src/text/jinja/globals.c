// The global functions: Jinja's own, and the two that transformers adds.
#include <time.h>

#include "text/jinja/builtins.h"
#include "text/jinja/print.h"

enum { MAX_RANGE = 100000 }; // as in Jinja's sandbox

static value global_range(const invocation *call) {
    int64_t start = 0;
    int64_t stop = value_expect_integer(call->run, argument_required(call, 0, "stop"));
    if (call->positional.count > 1) {
        start = stop;
        stop = value_expect_integer(call->run, call->positional.values[1]);
    }
    int64_t step = argument_integer(call, 2, "step", 1);
    if (step == 0)
        context_fail(call->run, "a range's step cannot be zero");
    uint64_t count = 0;
    if (step > 0 && start < stop)
        count = ((uint64_t)stop - (uint64_t)start - 1) / (uint64_t)step + 1;
    if (step < 0 && start > stop)
        count = ((uint64_t)start - (uint64_t)stop - 1) / -(uint64_t)step + 1;
    if (count > MAX_RANGE)
        context_fail(call->run, "a range may hold at most %d numbers", MAX_RANGE);
    return value_list(CONTEXT_NEW(call->run, list, .type = LIST_RANGE, .count = count,
                                  .start = start, .step = step));
}

static void copy_entries(context *run, dict *to, const dict *from) {
    for (size_t i = 0; i < from->count; i++)
        dict_set(run, to, from->pairs[i].key, from->pairs[i].item);
}

static void copy_pairs(context *run, dict *to, const list *pairs) {
    for (size_t i = 0; i < pairs->count; i++) {
        const list *pair = value_iterate(run, list_at(pairs, i));
        if (pair->count != 2)
            context_fail(run, "a dict is made from pairs");
        dict_set(run, to, list_at(pair, 0), list_at(pair, 1));
    }
}

static value global_dict(const invocation *call) {
    dict *entries = dict_new(call->run);
    if (call->positional.count > 0) {
        value source = call->positional.values[0];
        if (source.kind == VALUE_DICT)
            copy_entries(call->run, entries, source.entries);
        else
            copy_pairs(call->run, entries, value_iterate(call->run, source));
    }
    copy_entries(call->run, entries, &call->named);
    return (value){.kind = call->variant, .entries = entries};
}

static value global_raise_exception(const invocation *call) {
    const string *message = print_str(call->run, argument_required(call, 0, "message"));
    error_set(call->run->error, BRISK_INVALID_ARGUMENT, "%s",
              string_terminated(call->run, message));
    context_escape(call->run);
}

static value global_strftime_now(const invocation *call) {
    enum { MAX_BYTES_PER_BYTE = 32, STEPS_PER_CALL = 100 };
    context *run = call->run;
    const string *format = value_expect_string(run, argument_required(call, 0, "format"));
    context_spend(run, STEPS_PER_CALL);
    time_t now = time(NULL);
    struct tm local;
    if (!localtime_r(&now, &local))
        context_fail(run, "the local time is unknown");
    size_t size = format->length * MAX_BYTES_PER_BYTE + 1;
    char *text = context_allocate(run, size, 1);
    text[strftime(text, size, string_terminated(run, format), &local)] = '\0';
    prompt_mark mark = PROMPT_TEMPLATE;
    for (size_t at = 0; at < format->length; at++)
        mark = MAX(mark, string_mark_at(format, at));
    return value_string(string_borrow(run, text, mark));
}

const builtin jinja_globals[] = {
    {"dict", global_dict, VALUE_DICT},
    {"namespace", global_dict, VALUE_NAMESPACE},
    {"raise_exception", global_raise_exception, 0},
    {"range", global_range, 0},
    {"strftime_now", global_strftime_now, 0},
    {NULL, NULL, 0},
};
