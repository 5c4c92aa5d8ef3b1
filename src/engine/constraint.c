// The sampler sees a masked copy of the logits, so the model's own are left for log-probabilities
// and for the other choices.
#include "engine/constraint.h"

#include <math.h>

text_view text_of_token(const tokenizer *vocabulary, int32_t token, bool drops_space) {
    text_view bytes = tokenizer_bytes(vocabulary, token);
    size_t skipped = drops_space && bytes.length > 0 && bytes.data[0] == ' ';
    return (text_view){bytes.data + skipped, bytes.length - skipped};
}

static void unmask(const constrained_pick *job, int32_t token) {
    job->masked[token] = job->logits[token];
}

static bool mask_logits(const constrained_pick *job, brisk_error *error) {
    const model *loaded = job->rules->loaded;
    const uint64_t *allowed =
        mask_cache_get(job->request->form->masks, job->place, job->drops_space, error);
    if (!allowed)
        return false;
    mask_apply(allowed, job->logits, job->masked, loaded->forward.vocabulary_size);
    const token_list *shown = &job->request->shown_tokens, *ends = &job->rules->end_tokens;
    for (size_t i = 0; i < shown->count; i++) {
        text_view text = text_of_token(loaded->vocabulary, shown->ids[i], job->drops_space);
        if (matcher_allows(job->place, text.data, text.length))
            unmask(job, shown->ids[i]);
    }
    for (size_t i = 0; matcher_can_end(job->place) && i < ends->count; i++)
        unmask(job, ends->ids[i]);
    return matcher_check(job->place, error);
}

static bool allows_nothing(const constrained_pick *job) {
    for (int32_t token = 0; token < job->rules->loaded->forward.vocabulary_size; token++)
        if (job->masked[token] != -INFINITY)
            return false;
    return true;
}

static int32_t likeliest_end(const constrained_pick *job) {
    const token_list *ends = &job->rules->end_tokens;
    int32_t best = ends->ids[0];
    for (size_t i = 1; i < ends->count; i++)
        if (job->logits[ends->ids[i]] > job->logits[best])
            best = ends->ids[i];
    return best;
}

bool constraint_pick(const constrained_pick *job, sampler *picker, const sampler_history *history,
                     int32_t *token, brisk_error *error) {
    const char *field = job->request->form->field;
    if (!mask_logits(job, error))
        return grammar_blame(field, error);
    if (sampler_pick(picker, &job->request->sampling, history, job->masked, token, error))
        return true;
    if (allows_nothing(job))
        return error_field(error, field, "%s: the model has no token for what must come next",
                           field);
    if (error->status != BRISK_INVALID_ARGUMENT)
        return false;
    if (!matcher_can_end(job->place))
        return error_field(error, "logit_bias",
                           "logit_bias bans every token that the %s allows next", field);
    // Nothing else can follow, so the reply ends although ignore_eos or a bias forbids it.
    *token = likeliest_end(job);
    return true;
}
