#include "doctor/trial.h"

#include "base/machine.h"
#include "base/mix.h"
#include "doctor/probe.h"

enum {
    WARM_UP_TOKENS = 16,
    MAX_PROMPT_TOKENS = 256,
    SPELLS = 5,
    MAX_SPELL_STEPS = 64,
    MIN_CONTEXT = 4,
};
static const double PROMPT_SECONDS = 3, SPELL_SECONDS = 0.3;
static const probe_control BETWEEN_SPELLS = {.seconds = 0.1};
static const uint64_t PROBE_ROOM = 1 << 30; // with less, the probe would time a cache

// One request's times.
typedef struct spell {
    double prompt_seconds;
    double seconds; // from its first token to its last
    double forward_seconds;
} spell;

// Prompts of one length are the same, so only the first of them is computed.
static brisk_stream *submit(brisk_engine *engine, int32_t prompt_tokens, int32_t steps,
                            brisk_error *error) {
    uint64_t vocabulary = (uint64_t)brisk_engine_info(engine)->vocabulary_size;
    int32_t tokens[MAX_PROMPT_TOKENS];
    for (int32_t i = 0; i < prompt_tokens; i++)
        tokens[i] = (int32_t)(mix_hash((uint64_t)prompt_tokens, (uint64_t)i) % vocabulary);
    brisk_request request;
    brisk_request_init(engine, &request, sizeof request);
    request.tokens = tokens;
    request.token_count = (size_t)prompt_tokens;
    request.max_tokens = steps + 1;
    request.ignore_eos = true;
    request.max_draft_tokens = 0; // the prediction is for one token a step
    request.recompute = steps == 0;
    return brisk_submit(engine, &request, error);
}

static bool time_tokens(brisk_stream *stream, spell *out, brisk_error *error) {
    *out = (spell){0};
    for (double first_time = 0;;) {
        const brisk_event *event = brisk_stream_next(stream, -1);
        if (event->kind == BRISK_EVENT_DONE)
            return true;
        if (event->kind == BRISK_EVENT_ERROR)
            return error_set(error, event->error->status, "%s", event->error->message);
        if (event->kind == BRISK_EVENT_TOKEN && first_time == 0) {
            first_time = event->time;
            out->prompt_seconds = event->forward_seconds;
        } else if (event->kind == BRISK_EVENT_TOKEN) {
            out->seconds = event->time - first_time;
            out->forward_seconds += event->forward_seconds;
        }
    }
}

static bool time_spell(brisk_engine *engine, int32_t prompt_tokens, int32_t steps, spell *out,
                       brisk_error *error) {
    brisk_stream *stream = submit(engine, prompt_tokens, steps, error);
    if (!stream)
        return false;
    bool timed = time_tokens(stream, out, error);
    brisk_stream_close(stream);
    return timed;
}

// Warms the engine up, and sees how much it can do in the time.
static bool choose_sizes(brisk_engine *engine, int32_t *prompt_tokens, int32_t *spell_steps,
                         brisk_error *error) {
    int32_t half = brisk_engine_info(engine)->context_tokens / 2;
    if (half < MIN_CONTEXT / 2)
        return error_field(error, "context_tokens", "a trial needs a context of %d tokens or more",
                           MIN_CONTEXT);
    int32_t tokens = MIN(WARM_UP_TOKENS, half);
    spell warm_up;
    if (!time_spell(engine, tokens, 1, &warm_up, error))
        return false;
    double affordable = PROMPT_SECONDS * tokens / warm_up.prompt_seconds;
    while (2 * tokens <= MIN(affordable, MIN(MAX_PROMPT_TOKENS, half)))
        tokens *= 2;
    *prompt_tokens = tokens;
    *spell_steps =
        (int32_t)MIN(1 + SPELL_SECONDS / warm_up.seconds, MIN(MAX_SPELL_STEPS, half - 1));
    return true;
}

static bool read_bandwidth(memory_probe *probe, trial *out, brisk_error *error) {
    double rate;
    if (!probe)
        return true;
    if (!memory_probe_read(probe, &BETWEEN_SPELLS, &rate, error))
        return false;
    out->bandwidth.least = out->bandwidth.mean > 0 ? MIN(out->bandwidth.least, rate) : rate;
    out->bandwidth.most = MAX(out->bandwidth.most, rate);
    out->bandwidth.mean += rate / (SPELLS + 1);
    return true;
}

static bool time_decoding(brisk_engine *engine, int32_t steps, memory_probe *probe, trial *out,
                          brisk_error *error) {
    out->decode_depth = out->prompt_tokens + steps / 2;
    for (int i = 0; i < SPELLS; i++) {
        spell timed;
        if (!read_bandwidth(probe, out, error) ||
            !time_spell(engine, out->prompt_tokens, steps, &timed, error))
            return false;
        out->decode_steps += steps;
        out->decode_seconds += timed.seconds;
        out->decode_forward_seconds += timed.forward_seconds;
    }
    return read_bandwidth(probe, out, error);
}

static bool time_phases(brisk_engine *engine, int32_t steps, memory_probe *probe, trial *out,
                        brisk_error *error) {
    system_load at_start = load_read("");
    spell prompt;
    if (!time_spell(engine, out->prompt_tokens, 0, &prompt, error))
        return false;
    out->prompt_seconds = prompt.prompt_seconds;
    system_load at_first_token = load_read("");
    if (!time_decoding(engine, steps, probe, out, error))
        return false;
    system_load at_end = load_read("");
    out->load = load_between(&at_start, &at_end);
    out->decode_load = load_between(&at_first_token, &at_end);
    return true;
}

bool trial_run(brisk_engine *engine, int probe_threads, trial *out, brisk_error *error) {
    *out = (trial){0};
    int32_t steps = 0;
    if (!choose_sizes(engine, &out->prompt_tokens, &steps, error))
        return false;
    memory_probe *probe = machine_available_memory() >= PROBE_ROOM
                              ? memory_probe_open(probe_threads, &BETWEEN_SPELLS, NULL)
                              : NULL;
    bool timed = time_phases(engine, steps, probe, out, error);
    memory_probe_close(probe);
    return timed;
}
