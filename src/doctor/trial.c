#include "doctor/trial.h"

#include "base/mix.h"

enum {
    WARM_UP_TOKENS = 16,
    MAX_PROMPT_TOKENS = 256,
    MIN_DECODE_STEPS = 4,
    MAX_DECODE_STEPS = 256,
    MIN_CONTEXT = 8,
};
static const double PROMPT_SECONDS = 1.5, DECODE_SECONDS = 1.5;

static brisk_stream *submit(brisk_engine *engine, int32_t prompt_tokens, int32_t steps,
                            brisk_error *error) {
    uint64_t vocabulary = (uint64_t)brisk_engine_info(engine)->vocabulary_size;
    int32_t tokens[MAX_PROMPT_TOKENS];
    for (int32_t i = 0; i < prompt_tokens; i++)
        tokens[i] = (int32_t)(mix_hash((uint64_t)steps, (uint64_t)i) % vocabulary);
    brisk_request request;
    brisk_request_init(engine, &request, sizeof request);
    request.tokens = tokens;
    request.token_count = (size_t)prompt_tokens;
    request.max_tokens = steps + 1;
    request.ignore_eos = true;
    request.recompute = true;
    return brisk_submit(engine, &request, error);
}

static const brisk_event *next_token(brisk_stream *stream, brisk_error *error) {
    const brisk_event *event = brisk_stream_next(stream, -1);
    if (event->kind == BRISK_EVENT_TOKEN)
        return event;
    if (event->kind == BRISK_EVENT_ERROR)
        error_set(error, event->error->status, "%s", event->error->message);
    else
        error_set(error, BRISK_INTERNAL_ERROR, "the trial's reply ended early");
    return NULL;
}

static bool time_tokens(brisk_stream *stream, int32_t steps, trial *out, brisk_error *error) {
    system_load at_start = load_read("");
    const brisk_event *token = next_token(stream, error);
    if (!token)
        return false;
    system_load at_first_token = load_read("");
    double first_time = token->time;
    out->prompt_seconds = token->forward_seconds;
    while (out->decode_steps < steps &&
           (out->decode_steps < MIN_DECODE_STEPS || out->decode_seconds < DECODE_SECONDS)) {
        token = next_token(stream, error);
        if (!token)
            return false;
        out->decode_steps++;
        out->decode_seconds = token->time - first_time;
        out->decode_forward_seconds += token->forward_seconds;
    }
    system_load at_end = load_read("");
    out->load = load_between(&at_start, &at_end);
    out->decode_load = load_between(&at_first_token, &at_end);
    return true;
}

static bool time_request(brisk_engine *engine, int32_t prompt_tokens, int32_t steps, trial *out,
                         brisk_error *error) {
    int32_t context = brisk_engine_info(engine)->context_tokens;
    *out = (trial){.prompt_tokens = MIN(prompt_tokens, context / 2)};
    steps = MIN(steps, context - out->prompt_tokens - 1);
    brisk_stream *stream = submit(engine, out->prompt_tokens, steps, error);
    if (!stream)
        return false;
    bool timed = time_tokens(stream, steps, out, error);
    brisk_stream_close(stream);
    return timed;
}

bool trial_run(brisk_engine *engine, trial *out, brisk_error *error) {
    if (brisk_engine_info(engine)->context_tokens < MIN_CONTEXT)
        return error_field(error, "context_tokens", "a trial needs a context of %d tokens or more",
                           MIN_CONTEXT);
    trial warm_up;
    if (!time_request(engine, WARM_UP_TOKENS, 0, &warm_up, error))
        return false;
    double affordable = PROMPT_SECONDS * warm_up.prompt_tokens / warm_up.prompt_seconds;
    int32_t prompt_tokens = WARM_UP_TOKENS;
    while (prompt_tokens < MAX_PROMPT_TOKENS && 2 * prompt_tokens <= affordable)
        prompt_tokens *= 2;
    return time_request(engine, prompt_tokens, MAX_DECODE_STEPS, out, error);
}
