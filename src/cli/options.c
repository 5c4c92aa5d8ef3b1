// The options table and its parser.
#include "cli/options.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

#include "cli/suggest.h"

typedef enum option_kind { FLAG, TEXT, INT32, INT64, FLOAT } option_kind;

enum { MAX_NAMES = 4 };

typedef struct option option;

// name is as the user typed it.
typedef bool option_reader(const option *entry, const char *name, const char *text, void *target,
                           brisk_error *error);

static option_reader store_size, store_choice, store_layers;

struct option {
    size_t groups;
    const char *names[MAX_NAMES]; // a short one first; help leaves out the aliases
    const char *value_name;
    const char *help;
    size_t offset;
    option_kind kind;
    double min;
    double max;
    option_reader *store;       // for a value that is neither a plain number nor any text
    const char *const *choices; // for store_choice; ends with NULL
};

#define ONE_OF(...)                                                                                \
    .store = store_choice, .choices = (const char *const[]) {                                      \
        __VA_ARGS__, NULL                                                                          \
    }

// Where the value goes. Its kind follows from the member's type, so the two cannot disagree.
// clang-format off
#define INTO(member)                                                                               \
    .offset = offsetof(settings, member),                                                          \
    .kind = _Generic(((settings *)0)->member, bool: FLAG, const char *: TEXT, int32_t: INT32,      \
                     int64_t: INT64, float: FLOAT)

static const option options[] = {
    {OPTIONS_GENERAL, {"-m", "--model"}, "MODEL", "the model, in place of the operand",
     INTO(model)},

    {OPTIONS_SERVER, {"--host"}, "HOST", "name or address to listen on [127.0.0.1]", INTO(host)},
    {OPTIONS_SERVER, {"--port"}, "N", "port to listen on; 0 picks a free one [8080]",
     INTO(port), .max = 65535},
    {OPTIONS_SERVER, {"--api-key"}, "KEY", "require this bearer key", INTO(api_key)},
    {OPTIONS_SERVER, {"-a", "--alias"}, "NAME", "the model's name in the API", INTO(alias)},
    {OPTIONS_SERVER, {"--context-shift"}, NULL, "drop a chat's oldest turns when it outgrows the context",
     INTO(engine.context_shift)},

    {OPTIONS_CHAT, {"--system", "--system-prompt"}, "TEXT", "instructions for the whole chat",
     INTO(system)},
    {OPTIONS_CHAT, {"--temp", "--temperature"}, "X", "0 picks the likeliest token [the model's]",
     INTO(temperature), .max = 100},
    {OPTIONS_CHAT, {"-s", "--seed"}, "N", "makes answers repeatable [random]",
     INTO(seed), .min = -1, .max = (double)INT64_MAX},
    {OPTIONS_CHAT, {"-n", "--max-tokens", "--n-predict"}, "N", "longest answer [no limit]",
     INTO(max_tokens), .min = -1, .max = INT32_MAX},

    {OPTIONS_TOKENIZE, {"--no-bos"}, NULL, "leave out the beginning-of-sequence token",
     INTO(no_bos)},
    {OPTIONS_TOKENIZE, {"--parse-control"}, NULL, "read spelled-out control tokens as such",
     INTO(parse_control)},

    {OPTIONS_PERPLEXITY, {"-f", "--file"}, "FILE", "the text to score", INTO(text_file)},
    {OPTIONS_PERPLEXITY, {"-c", "--ctx-size", "--context"}, "N", "tokens in each chunk [512]",
     INTO(engine.context_tokens), .max = 1 << 24},
    {OPTIONS_PERPLEXITY, {"--chunks"}, "N", "stop after this many chunks [all]",
     INTO(chunks), .min = -1, .max = INT32_MAX},
    {OPTIONS_PERPLEXITY, {"--reference"}, "MODEL", "compare predictions with this model's",
     INTO(reference)},
    {OPTIONS_PERPLEXITY | OPTIONS_DOCTOR, {"--json"}, NULL, "print the figures as JSON", INTO(json)},

    {OPTIONS_ENGINE, {"-c", "--ctx-size", "--context"}, "N", "tokens for prompt and reply [automatic]",
     INTO(engine.context_tokens), .max = 1 << 24},
    {OPTIONS_ENGINE | OPTIONS_QUANTIZE, {"-t", "--threads"}, "N", "compute threads [automatic]",
     INTO(engine.threads), .max = 1024},
    {OPTIONS_ENGINE, {"--quant"}, "TYPE", "quantise 16- or 32-bit weights, as Q8_0 or Q4_K_M",
     INTO(engine.quant)},
    {OPTIONS_ENGINE, {"-ctk", "--cache-type-k"}, "TYPE", "cached keys: f16 or q8_0 [f16]",
     INTO(engine.key_type)},
    {OPTIONS_ENGINE, {"-ctv", "--cache-type-v"}, "TYPE", "cached values: f16 or q8_0 [f16]",
     INTO(engine.value_type)},
    {OPTIONS_SERVER | OPTIONS_CHAT, {"--cache-dir"}, "DIR", "keep computed prompts there across restarts",
     INTO(engine.cache_dir)},
    {OPTIONS_SERVER | OPTIONS_CHAT, {"--cache-dir-size"}, "SIZE", "the most that it holds, as 500M or 20G [8G]",
     INTO(engine.cache_dir_bytes), .max = 0x1p60, .store = store_size},
    {OPTIONS_ENGINE, {"-d", "--device"}, "NAME", "auto, cpu, or gpu (also cuda) [auto]",
     INTO(device), ONE_OF("auto", "cpu", "cuda", "gpu")},
    {OPTIONS_ENGINE, {"-ngl", "--n-gpu-layers", "--gpu-layers"}, "N", "layers on the GPU, or all [auto]",
     INTO(gpu_layers), .min = -1, .max = INT32_MAX, .store = store_layers},
    {OPTIONS_ENGINE, {"--kernels"}, "NAME", "a kernel set, such as avx2 or scalar [the fastest]",
     INTO(engine.kernels)},

    {OPTIONS_GENERAL, {"-q", "--quiet"}, NULL, "log only warnings and errors", INTO(quiet)},
    {OPTIONS_GENERAL, {"-v", "--verbose"}, NULL, "log details too", INTO(verbose)},
    {OPTIONS_GENERAL, {"-h", "--help"}, NULL, "show this help", INTO(help)},
};
// clang-format on

static bool option_is_named(const option *entry, const char *name) {
    for (int i = 0; i < MAX_NAMES; i++) {
        const char *known = entry->names[i];
        if (known && strcmp(known, name) == 0)
            return true;
    }
    return false;
}

static const option *option_find(unsigned groups, const char *name) {
    for (const option *entry = options; entry < options + COUNT_OF(options); entry++)
        if ((entry->groups & groups) && option_is_named(entry, name))
            return entry;
    return NULL;
}

static bool fail_unknown(unsigned groups, const char *name, brisk_error *error) {
    if (option_find(~0U, name))
        return error_field(error, name, "%s does not apply to this command", name);
    suggestion nearest = {.typed = name};
    for (const option *entry = options; entry < options + COUNT_OF(options); entry++)
        for (int i = 0; (entry->groups & groups) && i < MAX_NAMES && entry->names[i]; i++)
            suggestion_offer(&nearest, entry->names[i]);
    if (nearest.best)
        return error_field(error, name, "unknown option %s; did you mean %s?", name, nearest.best);
    return error_field(error, name, "unknown option %s", name);
}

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
static bool store_size(const option *entry, const char *name, const char *text, void *target,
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

// Takes any case, and stores the table's spelling.
static bool store_choice(const option *entry, const char *name, const char *text, void *target,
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

static bool store_layers(const option *entry, const char *name, const char *text, void *target,
                         brisk_error *error) {
    const char *number = strcasecmp(text, "all") == 0    ? "-1"
                         : strcasecmp(text, "auto") == 0 ? "0"
                                                         : text;
    return store_number(entry, name, number, target, NULL) ||
           error_field(error, name, "%s takes a number of layers, all or auto, not '%s'", name,
                       text);
}

static bool option_store(const option *entry, const char *name, const char *text, settings *out,
                         brisk_error *error) {
    void *target = (char *)out + entry->offset;
    if (entry->kind == FLAG) {
        *(bool *)target = true;
        return !text || error_field(error, name, "%s takes no value", name);
    }
    // An empty value is most often an unset shell variable, which must not turn a key off.
    if (!text || !*text)
        return error_field(error, name, "%s needs a value: %s %s", name, name, entry->value_name);
    if (entry->store)
        return entry->store(entry, name, text, target, error);
    if (entry->kind != TEXT)
        return store_number(entry, name, text, target, error);
    *(const char **)target = text;
    return true;
}

// Reads the option at arguments[*at], and moves past its value if that is the next argument.
static bool parse_option(unsigned groups, int count, char **arguments, int *at, settings *out,
                         brisk_error *error) {
    const char *argument = arguments[*at];
    size_t length = strcspn(argument, "=");
    const char *value = argument[length] ? argument + length + 1 : NULL;
    if (isalpha((unsigned char)argument[1]) && isdigit((unsigned char)argument[2])) { // as in -t4
        length = 2;
        value = argument + length;
    }
    char name[64];
    snprintf(name, sizeof name, "%.*s", (int)length, argument);
    for (char *underscore = name; (underscore = strchr(underscore, '_'));)
        *underscore = '-';

    const option *entry = option_find(groups, name);
    if (!entry)
        return fail_unknown(groups, name, error);
    if (!value && entry->kind != FLAG && *at + 1 < count)
        value = arguments[++*at];
    return option_store(entry, name, value, out, error);
}

bool options_parse(unsigned groups, int count, char **arguments, settings *out,
                   brisk_error *error) {
    *out = (settings){.operands = arguments,
                      .engine.size = sizeof out->engine,
                      .host = "127.0.0.1",
                      .port = 8080,
                      .temperature = -1,
                      .seed = -1,
                      .max_tokens = -1};
    bool options_ended = false;
    for (int at = 0; at < count; at++) {
        char *argument = arguments[at];
        if (options_ended || argument[0] != '-' || !argument[1])
            out->operands[out->operand_count++] = argument;
        else if (strcmp(argument, "--") == 0)
            options_ended = true;
        else if (!parse_option(groups | OPTIONS_GENERAL, count, arguments, &at, out, error))
            return false;
    }
    if (!out->model && out->operand_count > 0) {
        out->model = *out->operands++;
        out->operand_count--;
    }
    return true;
}

void options_print(unsigned groups, FILE *out) {
    for (const option *entry = options; entry < options + COUNT_OF(options); entry++) {
        // Of two options with one name, a command gets the first.
        if (!entry->names[0] || entry != option_find(groups | OPTIONS_GENERAL, entry->names[0]))
            continue;
        bool two = entry->names[1] && entry->names[0][1] != '-';
        char usage[64];
        snprintf(usage, sizeof usage, "%s%s%s %s", entry->names[0], two ? ", " : "",
                 two ? entry->names[1] : "", entry->value_name ? entry->value_name : "");
        fprintf(out, "  %-27s %s\n", usage, entry->help);
    }
}
