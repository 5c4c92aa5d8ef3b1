#include "eval/perplexity.h"

#include <math.h>
#include <stdlib.h>

#include "eval/runner.h"

enum { MIN_WINDOW_TOKENS = 8, STEP_TOKENS = 256 };

typedef struct samples {
    double count;
    double sum;
    double squares;
} samples;

typedef struct measurement {
    const perplexity_options *options;
    int vocabulary_size;
    runner tested;
    runner reference; // zeroed if there is none
    samples surprise; // -log p of each next token
    samples reference_surprise;
    samples divergence;
    samples agreement;
} measurement;

static void samples_add(samples *all, double value) {
    all->count++;
    all->sum += value;
    all->squares += value * value;
}

static figure samples_mean(samples all) {
    if (all.count < 2)
        return (figure){0};
    double mean = all.sum / all.count;
    return (figure){mean, sqrt(fmax(all.squares / all.count - mean * mean, 0) / (all.count - 1))};
}

static figure perplexity_of(samples surprise) {
    figure mean = samples_mean(surprise);
    return (figure){exp(mean.value), exp(mean.value) * mean.standard_error};
}

// A row of logits, for which log p(token) = logits[token] - log_total.
typedef struct prediction {
    const float *logits;
    double log_total;
    int top;
} prediction;

static prediction predict(const float *logits, int count) {
    int top = 0;
    for (int token = 1; token < count; token++)
        if (logits[token] > logits[top])
            top = token;
    double total = 0;
    for (int token = 0; token < count; token++)
        total += expf(logits[token] - logits[top]);
    return (prediction){logits, logits[top] + log(total), top};
}

static double divergence(prediction reference, prediction tested, int count) {
    double sum = 0;
    for (int token = 0; token < count; token++) {
        double expected = reference.logits[token] - reference.log_total;
        sum += expf((float)expected) * (expected - (tested.logits[token] - tested.log_total));
    }
    return sum;
}

static void score(measurement *self, const float *logits, const float *reference_logits,
                  int32_t next) {
    prediction tested = predict(logits, self->vocabulary_size);
    samples_add(&self->surprise, tested.log_total - logits[next]);
    if (!reference_logits)
        return;
    prediction reference = predict(reference_logits, self->vocabulary_size);
    samples_add(&self->reference_surprise, reference.log_total - reference_logits[next]);
    samples_add(&self->divergence, divergence(reference, tested, self->vocabulary_size));
    samples_add(&self->agreement, tested.top == reference.top);
}

static bool score_window(measurement *self, const int32_t *window, brisk_error *error) {
    int32_t first_scored = self->options->window_tokens / 2;
    int32_t inputs = self->options->window_tokens - 1; // the last token is only predicted
    for (int32_t start = 0; start < inputs; start += STEP_TOKENS) {
        int32_t end = MIN(start + STEP_TOKENS, inputs);
        float *logits;
        float *reference = NULL;
        if (!runner_step(&self->tested, window, start, end, first_scored, &logits, error) ||
            (self->reference.device &&
             !runner_step(&self->reference, window, start, end, first_scored, &reference, error)))
            return false;
        size_t row = 0;
        for (int32_t position = MAX(start, first_scored); position < end; position++) {
            score(self, logits + row, reference ? reference + row : NULL, window[position + 1]);
            row += self->vocabulary_size;
        }
    }
    if (!isfinite(self->surprise.sum + self->reference_surprise.sum + self->divergence.sum))
        return error_set(error, BRISK_BAD_MODEL,
                         "the logits are not all finite, so the weights are probably damaged");
    return true;
}

static perplexity_result summarize(const measurement *self, int32_t windows) {
    return (perplexity_result){
        .windows = windows,
        .scored_tokens = (int64_t)self->surprise.count,
        .perplexity = perplexity_of(self->surprise),
        .reference_perplexity = perplexity_of(self->reference_surprise),
        .divergence = samples_mean(self->divergence),
        .agreement = samples_mean(self->agreement),
    };
}

static bool score_windows(measurement *self, token_list *tokens, const tokenizer *vocabulary,
                          perplexity_result *result, brisk_error *error) {
    const perplexity_options *options = self->options;
    size_t most = options->max_windows ? options->max_windows : INT32_MAX;
    int32_t windows = (int32_t)MIN(tokens->count / options->window_tokens, most);
    for (int32_t i = 0; i < windows; i++) {
        int32_t *window = tokens->ids + (size_t)i * options->window_tokens;
        // A model that was trained with BOS needs one at the start of every context.
        if (tokenizer_adds_bos(vocabulary))
            window[0] = tokenizer_bos(vocabulary);
        if (!score_window(self, window, error))
            return false;
        *result = summarize(self, i + 1);
        if (options->progress)
            options->progress(options->progress_user, result, windows);
    }
    return true;
}

static bool open_runner(runner *out, const model *loaded, const perplexity_options *options,
                        backend_config config, brisk_error *error) {
    config.context_tokens = options->window_tokens;
    config.max_rows = MIN(options->window_tokens, STEP_TOKENS);
    return runner_open(out, options->backend, &loaded->forward, config, error);
}

static bool open_runners(measurement *self, const model *tested, const model *reference,
                         brisk_error *error) {
    const perplexity_options *options = self->options;
    backend_config exact = options->config;
    exact.key_type = exact.value_type = QUANT_F16;
    return open_runner(&self->tested, tested, options, options->config, error) &&
           (!reference || open_runner(&self->reference, reference, options, exact, error));
}

static bool share_vocabulary(const model *tested, const model *reference) {
    if (tested->forward.vocabulary_size != reference->forward.vocabulary_size)
        return false;
    // A conversion may pad the vocabulary, and may spell control tokens in its own way.
    int32_t count = MIN(tokenizer_size(tested->vocabulary), tokenizer_size(reference->vocabulary));
    for (int32_t token = 0; token < count; token++) {
        text_view ours = tokenizer_bytes(tested->vocabulary, token);
        text_view theirs = tokenizer_bytes(reference->vocabulary, token);
        if (ours.length && theirs.length && !tokenizer_is_control(tested->vocabulary, token) &&
            (ours.length != theirs.length || memcmp(ours.data, theirs.data, ours.length) != 0))
            return false;
    }
    return true;
}

static bool check_request(const model *tested, const model *reference, int32_t window_tokens,
                          brisk_error *error) {
    if (window_tokens < MIN_WINDOW_TOKENS || window_tokens > tested->trained_context_tokens)
        return error_set(
            error, BRISK_INVALID_ARGUMENT,
            "a chunk (-c) must hold from %d tokens to the %d that the model was trained "
            "on, not %d",
            MIN_WINDOW_TOKENS, tested->trained_context_tokens, window_tokens);
    if (reference && !share_vocabulary(tested, reference))
        return error_set(error, BRISK_INVALID_ARGUMENT,
                         "%s has another vocabulary; the reference should be the same model at a "
                         "higher precision",
                         store_path(reference->files));
    return true;
}

static bool tokenize_text(const model *tested, const char *text, size_t length,
                          int32_t window_tokens, token_list *tokens, brisk_error *error) {
    if (!tokenizer_encode(tested->vocabulary, text, length, BRISK_TOKENIZE_ADD_BOS, tokens, error))
        return false;
    if (tokens->count < (size_t)window_tokens)
        return error_set(error, BRISK_INVALID_ARGUMENT,
                         "the text has %zu tokens, fewer than one chunk of %d; use a longer text "
                         "or a smaller -c",
                         tokens->count, window_tokens);
    return true;
}

bool perplexity_measure(const model *tested, const model *reference, const char *text,
                        size_t length, const perplexity_options *options, perplexity_result *result,
                        brisk_error *error) {
    measurement self = {.options = options, .vocabulary_size = tested->forward.vocabulary_size};
    token_list tokens = {0};
    bool ok = check_request(tested, reference, options->window_tokens, error) &&
              tokenize_text(tested, text, length, options->window_tokens, &tokens, error) &&
              open_runners(&self, tested, reference, error) &&
              score_windows(&self, &tokens, tested->vocabulary, result, error);
    runner_close(&self.tested);
    runner_close(&self.reference);
    free(tokens.ids);
    return ok;
}
