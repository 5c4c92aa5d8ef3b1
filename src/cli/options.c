// The options table and its parser.
#include "cli/options.h"

#include <ctype.h>

#include "base/suggest.h"
#include "cli/option_values.h"

#define ONE_OF(...)                                                                                \
    .store = store_choice, .choices = (const char *const[]) {                                      \
        __VA_ARGS__, NULL                                                                          \
    }

// Where the value goes. Its kind follows from the member's type, so the two cannot disagree.
// clang-format off
#define INTO(member)                                                                               \
    .offset = offsetof(settings, member),                                                          \
    .kind = _Generic(((settings *)0)->member, bool: FLAG, const char *: TEXT, int32_t: INT32,      \
                     int64_t: INT64, float: FLOAT, number_list: NUMBERS, text_list: TEXTS)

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
    
    {OPTIONS_BENCH, {"-p", "--prompt"}, "TEXT", "measure this prompt",
     INTO(bench.prompt), .store = store_words, .hint = "--prefill N makes up a prompt of N tokens"},
    {OPTIONS_BENCH, {"-pf", "--prompt-file"}, "FILE...", "measure the prompts in these .jsonl files",
     INTO(bench.prompt_files), .takes_more = looks_like_jsonl},
    {OPTIONS_BENCH, {"-pi", "--prompt-index"}, "N...", "only these of them, counting from 0",
     INTO(bench.prompt_indexes), .max = INT32_MAX, .takes_more = looks_like_numbers},
    {OPTIONS_BENCH, {"--workload"}, "NAME", "made-up text: synthetic, chat or agent [synthetic]",
     INTO(bench.workload), ONE_OF("synthetic", "chat", "agent")},
    {OPTIONS_BENCH, {"--prefill"}, "N,...", "new prompt tokens in each request [512]",
     INTO(bench.prefill), .max = 1 << 24},
    {OPTIONS_BENCH, {"--decode", "-ic", "--infer-count"}, "N,...", "tokens in each reply; also -ic [128]",
     INTO(bench.decode), .max = 1 << 24},
    {OPTIONS_BENCH, {"--depth"}, "N,...", "tokens before the prompt, cached or shared [0]",
     INTO(bench.depth), .max = 1 << 24},
    {OPTIONS_BENCH, {"--streams", "-bs", "--batch-size", "--concurrency"}, "N,...", "requests at once; also -bs [1]",
     INTO(bench.streams), .min = 1, .max = 4096},
    {OPTIONS_BENCH, {"--rate", "--request-rate"}, "X,...", "or: random arrivals, this many a second",
     INTO(bench.rate), .min = 0.001, .max = 1e6},
    {OPTIONS_BENCH, {"--requests"}, "N", "requests or conversations an iteration [1 a stream]",
     INTO(bench.conversations), .min = 1, .max = 100000},
    {OPTIONS_BENCH, {"--turns"}, "N", "in each chat or agent conversation [8]",
     INTO(bench.turns), .min = 1, .max = 10000},
    {OPTIONS_BENCH, {"-n", "--num-iters"}, "N", "iterations after the warm-up [3]",
     INTO(bench.iterations), .max = 100000},
    {OPTIONS_BENCH, {"-s", "--seed"}, "N", "picks the made-up text and the arrivals [42]",
     INTO(bench.seed), .min = -1, .max = (double)INT64_MAX},
    {OPTIONS_BENCH, {"--apply-chat-template"}, NULL, "send each prompt as a chat message",
     INTO(bench.chat_template)},
    {OPTIONS_BENCH, {"--end-token-stopping"}, NULL, "let an end token cut a reply short",
     INTO(bench.end_token_stops)},
    {OPTIONS_BENCH, {"--url"}, "URL", "measure an OpenAI-compatible server instead", INTO(bench.url)},
    {OPTIONS_BENCH, {"--api-key"}, "KEY", "the server's bearer key", INTO(bench.api_key)},
    {OPTIONS_BENCH, {"--disable-prompt-permutation"}, NULL, "let the server find prompts in its cache",
     INTO(bench.exact_prompts)},
    {OPTIONS_BENCH, {"-r", "--report"}, "FILE", "write a CSV report, with llm_bench's columns",
     INTO(bench.csv_file), .store = store_words, .hint = "-n N sets the number of iterations"},
    {OPTIONS_BENCH, {"-rj", "--report-json"}, "FILE", "write a JSON report", INTO(bench.json_file)},
    {OPTIONS_BENCH, {"--html"}, "FILE", "write an HTML report, with plots", INTO(bench.html_file)},
    {OPTIONS_BENCH, {"-od", "--output-dir"}, "DIR", "write the replies there", INTO(bench.text_folder)},
    {OPTIONS_BENCH, {"-f", "--framework"}, "NAME", "llm_bench's; changes nothing", INTO(bench.framework)},
    {OPTIONS_BENCH, {"-mc", "--memory-consumption"}, "N", "likewise: memory is always measured",
     INTO(bench.memory_mode), .max = 100},
    {OPTIONS_BENCH, {"--csv"}, NULL, "print the figures as CSV", INTO(bench.csv)},
    {OPTIONS_PERPLEXITY | OPTIONS_DOCTOR | OPTIONS_BENCH, {"--json"}, NULL, "print the figures as JSON",
     INTO(json)},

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
     INTO(engine.device), ONE_OF("auto", "cpu", "cuda", "gpu")},
    {OPTIONS_ENGINE, {"-ngl", "--n-gpu-layers", "--gpu-layers"}, "N", "layers on the GPU, or all [auto]",
     INTO(engine.gpu_layers), .min = -1, .max = INT32_MAX, .store = store_layers},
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
    out->groups_used |= entry->groups;
    void *target = (char *)out + entry->offset;
    bool stored = option_store(entry, name, value, target, error);
    while (stored && entry->takes_more && *at + 1 < count && entry->takes_more(arguments[*at + 1]))
        stored = option_store(entry, name, arguments[++*at], target, error);
    return stored;
}

bool options_parse(unsigned groups, int count, char **arguments, settings *out,
                   brisk_error *error) {
    *out = (settings){.operands = arguments,
                      .engine.size = sizeof out->engine,
                      .host = "127.0.0.1",
                      .port = 8080,
                      .temperature = -1,
                      .seed = -1,
                      .max_tokens = -1,
                      .bench = {.iterations = 3, .seed = 42}};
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
        fprintf(out, "  %-29s %s\n", usage, entry->help);
    }
}
