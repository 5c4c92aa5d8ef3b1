#include "cli/option_values.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "base/file.h"
#include "text/chat_formats.h"

static bool store_number(const option *entry, const char *name, const char *text, void *target,
                         brisk_error *error) {
    char *end;
    errno = 0;
    int64_t whole = entry->kind == FLOAT ? 0 : strtoll(text, &end, 10);
    double value = entry->kind == FLOAT ? strtod(text, &end) : (double)whole;
    if (errno || *end || !(value >= entry->min && value <= entry->max))
        return error_field(error, name, "%s takes a %s from %.10g to %.10g, not '%s'", name,
                           entry->kind == FLOAT ? "number" : "whole number", entry->min, entry->max,
                           text);
    if (entry->kind == FLOAT)
        *(float *)target = (float)value;
    else if (entry->kind == INT32)
        *(int32_t *)target = (int32_t)whole;
    else
        *(int64_t *)target = whole;
    return true;
}

// Units are powers of 1024 however they are spelled.
bool store_size(const option *entry, const char *name, const char *text, void *target,
                brisk_error *error) {
    static const char units[] = "KMGT";
    char *end;
    double value = strtod(text, &end);
    end += strspn(end, " ");
    const char *unit = *end ? strchr(units, toupper((unsigned char)*end)) : NULL;
    if (unit)
        value = ldexp(value, 10 * (int)(unit - units + 1));
    bool spelled =
        unit && (!end[1] || strcasecmp(end + 1, "B") == 0 || strcasecmp(end + 1, "iB") == 0);
    if (!spelled || !(value >= 1 && value <= entry->max))
        return error_field(error, name, "%s takes a size such as 500M or 20G, not '%s'", name,
                           text);
    *(int64_t *)target = (int64_t)value;
    return true;
}

bool store_choice(const option *entry, const char *name, const char *text, void *target,
                  brisk_error *error) {
    char known[128] = "";
    for (const char *const *choice = entry->choices; *choice; choice++) {
        if (strcasecmp(*choice, text) == 0) {
            *(const char **)target = *choice;
            return true;
        }
        size_t length = strlen(known);
        const char *joint = choice[1] ? ", " : " or ";
        snprintf(known + length, sizeof known - length, "%s%s", length ? joint : "", *choice);
    }
    return error_field(error, name, "%s takes %s, not '%s'", name, known, text);
}

bool store_layers(const option *entry, const char *name, const char *text, void *target,
                  brisk_error *error) {
    const char *number = strcasecmp(text, "all") == 0    ? "-1"
                         : strcasecmp(text, "auto") == 0 ? "0"
                                                         : text;
    brisk_options *engine = (void *)((char *)target - offsetof(brisk_options, gpu_layers));
    if (strcmp(text, "0") == 0 && !engine->device) // to the library, 0 is auto
        engine->device = "cpu";
    return store_number(entry, name, number, target, NULL) ||
           error_field(error, name, "%s takes a number of layers, all or auto, not '%s'", name,
                       text);
}

bool store_or_zero(const option *entry, const char *name, const char *text, void *target,
                   brisk_error *error) {
    return store_number(entry, name, strcmp(text, "-1") == 0 ? "0" : text, target, error);
}

bool store_cache_type(const option *entry, const char *name, const char *text, void *target,
                      brisk_error *error) {
    (void)entry;
    const char *type = strcmp(text, "1") == 0 ? "f16" : strcmp(text, "8") == 0 ? "q8_0" : text;
    *(const char **)target = type;
    return !looks_like_numbers(type) ||
           error_field(error, name, "%s takes f16 (or 1) or q8_0 (or 8), not '%s'", name, text);
}

bool store_chat_format(const option *entry, const char *name, const char *text, void *target,
                       brisk_error *error) {
    (void)entry;
    chat_format chosen; // a mistyped name should not cost a download
    *(const char **)target = text;
    if (chat_format_choose(text, &chosen, error))
        return true;
    if (path_kind_of(text) == PATH_FILE)
        error_field(error, name, "%s takes a name or Jinja text; use --chat-template-file", name);
    return false;
}

static bool is_among(const char *text, const char *const *words) {
    while (*words && strcasecmp(*words, text) != 0)
        words++;
    return *words != NULL;
}

static bool says_off(const char *text) {
    return is_among(text, (const char *const[]){"false", "off", "no", "0", "disabled", NULL});
}

bool looks_like_switch(const char *argument) {
    return says_off(argument) || is_among(argument, (const char *const[]){"true", "on", "yes", "1",
                                                                          "enabled", "auto", NULL});
}

bool store_opposite(const option *entry, const char *name, const char *text, void *target,
                    brisk_error *error) {
    (void)entry, (void)name, (void)error;
    *(bool *)target = says_off(text);
    return true;
}

bool store_word(const option *entry, const char *name, const char *text, void *target,
                brisk_error *error) {
    (void)name, (void)error;
    if (!says_off(text))
        *(const char **)target = entry->hint;
    return true;
}

bool store_most(const option *entry, const char *name, const char *text, void *target,
                brisk_error *error) {
    (void)entry, (void)name, (void)error;
    if (!says_off(text))
        *(int32_t *)target = INT32_MAX;
    return true;
}

bool looks_like_fraction(const char *argument) {
    return isdigit((unsigned char)*argument) && !argument[strspn(argument, "0123456789.")];
}

bool looks_like_numbers(const char *argument) {
    return isdigit((unsigned char)*argument) && !argument[strspn(argument, "0123456789,")];
}

bool looks_like_jsonl(const char *argument) {
    return *argument != '-' && path_has_suffix(argument, ".jsonl");
}

bool store_words(const option *entry, const char *name, const char *text, void *target,
                 brisk_error *error) {
    *(const char **)target = text;
    return !looks_like_numbers(text) ||
           error_field(error, name, "%s takes a %s, not the number %s; %s", name, entry->value_name,
                       text, entry->hint);
}

bool store_speculation(const option *entry, const char *name, const char *text, void *target,
                       brisk_error *error) {
    (void)entry;
    *(const char **)target = says_off(text) ? "off" : "auto";
    return looks_like_switch(text) || strcasecmp(text, "lookup") == 0 ||
           error_field(error, name, "%s takes auto or off, not '%s'", name, text);
}

bool store_draft_model(const option *entry, const char *name, const char *text, void *target,
                       brisk_error *error) {
    return strcmp(text, "prompt-lookup-decoding") == 0 ||
           store_words(entry, name, text, target, error);
}

bool store_draft_limit(const option *entry, const char *name, const char *text, void *target,
                       brisk_error *error) {
    brisk_options *engine = (void *)((char *)target - offsetof(brisk_options, max_draft_tokens));
    if (strcmp(text, "0") == 0 && !engine->speculation) // to the library, 0 is automatic
        engine->speculation = "off";
    return store_number(entry, name, text, target, error);
}

static bool fail_full(const char *name, brisk_error *error) {
    return error_field(error, name, "%s takes at most %d values", name, LIST_MAX_ITEMS);
}

static bool append_text(const option *entry, const char *name, const char *text, void *target,
                        brisk_error *error) {
    (void)entry;
    text_list *list = target;
    if (list->count == LIST_MAX_ITEMS)
        return fail_full(name, error);
    list->items[list->count++] = text;
    return true;
}

// Adds the name at *text, which may be in double quotes, and moves past it.
static bool take_name(const char **text, const char *end, name_list *list, brisk_error *error) {
    const char *start = *text;
    const char *quote = *start == '"' ? strchr(start + 1, '"') : NULL;
    if (quote && quote + 1 < end && !strchr(", ", quote[1])) // then it is part of the name
        quote = NULL;
    const char *stop = quote ? quote : MIN(start + strcspn(start, ","), end);
    *text = quote ? quote + 1 : stop;
    start += quote != NULL;
    while (stop > start && stop[-1] == ' ')
        stop--;
    char *name = strndup(start, (size_t)(stop - start));
    bool added = name ? name_list_add(list, name, error) : error_no_memory(error);
    free(name);
    return added;
}

// The value may be a secret, so the message leaves it out.
static bool append_names(const option *entry, const char *name, const char *text, name_list *list,
                         brisk_error *error) {
    const char *end = text + strlen(text);
    bool is_array =
        *text == '[' && end[-1] == ']' && strchr("\"]", text[1 + strspn(text + 1, " ")]);
    text += is_array;
    end -= is_array;
    size_t before = list->count;
    while ((text += strspn(text, ", ")) < end)
        if (!take_name(&text, end, list, error))
            return false;
    return list->count > before || !entry->guards ||
           error_field(error, name, "%s needs a value: %s %s", name, name, entry->value_name);
}

static bool append_numbers(const option *entry, const char *name, const char *text, void *target,
                           brisk_error *error) {
    number_list *list = target;
    bool whole = entry->min == floor(entry->min);
    char *end;
    for (const char *at = text;; at = end + 1) {
        double value = whole ? (double)strtoll(at, &end, 10) : strtod(at, &end);
        // No number has a leading zero, so 1,000 is a thousand mistyped, and not 1 and 0.
        bool grouped = at[0] == '0' && isdigit((unsigned char)at[1]);
        if (end == at || grouped || (*end && *end != ',') ||
            !(value >= entry->min && value <= entry->max))
            return error_field(
                error, name,
                "%s takes %snumbers from %.10g to %.10g, with commas between, not '%s'", name,
                whole ? "whole " : "", entry->min, entry->max, text);
        if (list->count == LIST_MAX_ITEMS)
            return fail_full(name, error);
        list->items[list->count++] = value;
        if (!*end)
            return true;
    }
}

// The value may be a secret, so the message leaves it out.
static bool refuse_unless_off(const option *entry, const char *name, const char *text,
                              brisk_error *error) {
    char *end;
    bool is_off = entry->off ? strtod(text, &end) == strtod(entry->off, NULL) && !*end
                             : !entry->value_name && says_off(text);
    return is_off || error_field(error, name, "%s is not supported: %s", name, entry->hint);
}

bool option_store(const option *entry, const char *name, const char *text, void *target,
                  brisk_error *error) {
    if (!entry->value_name && !text)
        text = "true";
    if (!entry->value_name && !looks_like_switch(text))
        return error_field(error, name, "%s takes true, false or no value, not '%s'", name, text);
    // An empty value is most often an unset shell variable, which must not turn a key off.
    if (!text || !*text)
        return error_field(error, name, "%s needs a value: %s %s", name, name, entry->value_name);
    if (entry->kind == IGNORED || entry->kind == REFUSED)
        return entry->kind == IGNORED || refuse_unless_off(entry, name, text, error);
    if (entry->store)
        return entry->store(entry, name, text, target, error);
    if (entry->kind == FLAG) {
        *(bool *)target = !says_off(text);
        return true;
    }
    if (entry->kind == NAMES)
        return append_names(entry, name, text, target, error);
    if (entry->kind == NUMBERS || entry->kind == TEXTS)
        return (entry->kind == NUMBERS ? append_numbers : append_text)(entry, name, text, target,
                                                                       error);
    if (entry->kind != TEXT)
        return store_number(entry, name, text, target, error);
    *(const char **)target = text;
    return true;
}
