// Defaults, sweeps and labels.
#include "bench/loads.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/buffer.h"

enum { MAX_LOADS = 10000, ARRIVALS = 16 };

static const struct {
    const char *name;
    int32_t prefill, decode, depth, turns;
} defaults[] = {
    [WORKLOAD_SYNTHETIC] = {"synthetic", 512, 128, 0, 1},
    [WORKLOAD_CHAT] = {"chat", 64, 64, 0, 8},
    [WORKLOAD_AGENT] = {"agent", 32, 16, 2048, 8},
    [WORKLOAD_PROMPTS] = {"prompts", 0, 128, 0, 1},
};

const char *workload_name(workload kind) {
    return defaults[kind].name;
}

bool bench_load_is_warm(const bench_load *load) {
    return load->turns > 1 || (load->depth > 0 && load->kind != WORKLOAD_CHAT);
}

bool bench_load_has_images(const bench_load *load) {
    return load->prompt && load->prompt->images.count > 0;
}

static workload workload_of(const bench_options *options) {
    if (options->prompt || options->prompt_files.count)
        return WORKLOAD_PROMPTS;
    for (workload kind = 0; options->workload && kind < WORKLOAD_PROMPTS; kind++)
        if (strcmp(options->workload, workload_name(kind)) == 0)
            return kind;
    return WORKLOAD_SYNTHETIC;
}

bool bench_options_check(const bench_options *options, brisk_error *error) {
    workload kind = workload_of(options);
    bool own_text = kind == WORKLOAD_PROMPTS;
    const struct {
        bool broken;
        const char *message;
    } rules[] = {
        {options->prompt && options->prompt_files.count, "give -p or -pf, not both"},
        {own_text && (options->workload || options->prefill.count || options->depth.count),
         "--workload, --prefill and --depth make up prompts, so they do not go with -p or -pf"},
        {!own_text && options->prompt_indexes.count, "-pi picks from a prompt file; add -pf FILE"},
        {options->turns && (own_text || kind == WORKLOAD_SYNTHETIC),
         "--turns needs --workload chat or --workload agent"},
        {options->rate.count && options->streams.count,
         "give --streams (or -bs) for a fixed concurrency or --rate for arrivals, not both"},
    };
    for (size_t i = 0; i < COUNT_OF(rules); i++)
        if (rules[i].broken)
            return error_field(error, "", "%s", rules[i].message);
    for (int i = 0; options->conversations && i < options->streams.count; i++)
        if (options->streams.items[i] > options->conversations)
            return error_field(error, "", "--requests %d is too few to keep %.0f streams busy",
                               options->conversations, options->streams.items[i]);
    return true;
}

// ---- Sweeps ----

// Takes the fastest-changing digit from the number of a combination.
static double pick(const number_list *axis, size_t *combination, double fallback) {
    if (axis->count == 0)
        return fallback;
    double value = axis->items[*combination % (size_t)axis->count];
    *combination /= (size_t)axis->count;
    return value;
}

// False once the combinations are used up.
static bool combine(const bench_options *options, size_t combination, bench_load *load) {
    workload kind = load->kind;
    load->rate = pick(&options->rate, &combination, 0);
    load->streams = (int32_t)pick(&options->streams, &combination, load->rate == 0);
    load->depth = (int32_t)pick(&options->depth, &combination, defaults[kind].depth);
    load->decode = (int32_t)pick(&options->decode, &combination, defaults[kind].decode);
    load->prefill = (int32_t)pick(&options->prefill, &combination, defaults[kind].prefill);
    // llama-bench's users leave out a phase with 0, but a request has a token each way.
    load->decode = MAX(load->decode, 1);
    load->prefill = load->prompt ? 0 : MAX(load->prefill, 1);
    load->turns = options->turns ? options->turns : defaults[kind].turns;
    if (load->prompt)
        load->turns = (int32_t)load->prompt->turns.count;
    load->conversations = load->streams ? load->streams : ARRIVALS;
    if (options->conversations)
        load->conversations = options->conversations;
    return combination == 0;
}

static bool add_sweep(const bench_options *options, bench_load load, bench_loads *out,
                      brisk_error *error) {
    for (size_t combination = 0; combine(options, combination, &load); combination++) {
        if (out->count == MAX_LOADS)
            return error_field(error, "", "that makes over %d loads to measure", MAX_LOADS);
        if (!ARRAY_RESERVE(out->items, out->capacity, out->count + 1))
            return error_no_memory(error);
        if (!load.prompt)
            load.index = (int32_t)out->count;
        out->items[out->count++] = load;
    }
    return true;
}

static bool spare_images(const bench_options *options, const user_prompts *prompts,
                         brisk_error *error) {
    const char *reports[] = {options->csv_file, options->json_file, options->html_file};
    for (size_t i = 0; i < prompts->count; i++)
        for (size_t which = 0; which < COUNT_OF(reports); which++)
            if (media_list_has(&prompts->items[i].images, reports[which]))
                return error_field(error, "", "%s is an input, and a report would replace it",
                                   reports[which]);
    return true;
}

static bool add_prompts(const bench_options *options, bench_loads *out, brisk_error *error) {
    if (options->prompt && !user_prompts_add(&out->prompts, options->prompt, error))
        return false;
    for (int i = 0; i < options->prompt_files.count; i++)
        if (!user_prompts_read(&out->prompts, options->prompt_files.items[i], error))
            return false;
    if (!spare_images(options, &out->prompts, error))
        return false;
    const number_list *chosen = &options->prompt_indexes;
    for (size_t i = 0; i < (chosen->count ? (size_t)chosen->count : out->prompts.count); i++) {
        size_t index = chosen->count ? (size_t)chosen->items[i] : i;
        if (index >= out->prompts.count)
            return error_field(error, "-pi", "there is no prompt %zu: they run from 0 to %zu",
                               index, out->prompts.count - 1);
        bench_load load = {.kind = WORKLOAD_PROMPTS,
                           .prompt = &out->prompts.items[index],
                           .index = (int32_t)index};
        if (!add_sweep(options, load, out, error))
            return false;
    }
    return true;
}

// ---- Labels ----

typedef struct trait {
    char text[32]; // empty if it is not worth a word
} trait;

enum { TRAIT_COUNT = 8 };

static trait trait_if(bool shown, const char *format, double value) {
    trait out = {""};
    if (shown)
        snprintf(out.text, sizeof out.text, format, value, value == 1 ? "" : "s");
    return out;
}

static trait trait_of(const bench_load *load, int which) {
    bool queued = load->conversations != load->streams;
    const trait traits[TRAIT_COUNT] = {
        trait_if(load->prompt, "prompt %.0f", load->index),
        trait_if(!load->prompt, "prefill %.0f", load->prefill),
        trait_if(true, "decode %.0f", load->decode),
        trait_if(!load->prompt, "depth %.0f", load->depth),
        trait_if(load->turns > 1, "%.0f turn%s", load->turns),
        trait_if(load->streams, "%.0f stream%s", load->streams),
        trait_if(load->rate > 0, "%g a second", load->rate),
        trait_if(queued, load->turns > 1 ? "%.0f conversation%s" : "%.0f request%s",
                 load->conversations),
    };
    return traits[which];
}

static void append_phrase(char *list, size_t size, const char *phrase) {
    size_t length = strlen(list);
    if (*phrase)
        snprintf(list + length, size - length, "%s%s", length ? ", " : "", phrase);
}

static void label_loads(bench_loads *loads) {
    bench_load *first = loads->items, *end = first + loads->count;
    append_phrase(loads->common, sizeof loads->common, workload_name(first->kind));
    for (int which = 0; which < TRAIT_COUNT; which++) {
        trait usual = trait_of(first, which);
        bool varies = which == 0; // a prompt is always named
        for (const bench_load *load = first; load < end; load++)
            varies |= strcmp(trait_of(load, which).text, usual.text) != 0;
        if (!varies)
            append_phrase(loads->common, sizeof loads->common, usual.text);
        for (bench_load *load = first; varies && load < end; load++)
            append_phrase(load->label, sizeof load->label, trait_of(load, which).text);
    }
    for (bench_load *load = first; load < end; load++)
        if (!*load->label)
            append_phrase(load->label, sizeof load->label, workload_name(load->kind));
}

bool bench_loads_make(const bench_options *options, bench_loads *out, brisk_error *error) {
    *out = (bench_loads){0};
    workload kind = workload_of(options);
    bool made = kind == WORKLOAD_PROMPTS
                    ? add_prompts(options, out, error)
                    : add_sweep(options, (bench_load){.kind = kind}, out, error);
    if (made && out->count > 0)
        label_loads(out);
    return made;
}

void bench_loads_free(bench_loads *loads) {
    user_prompts_free(&loads->prompts);
    free(loads->items);
}
