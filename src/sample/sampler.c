// The sampling chain, which never sorts the vocabulary. Top-k selects among the few tokens that can
// pass it. Without top-k nothing is even listed: a token is drawn, and then checked against top-p.
#include "sample/sampler.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "base/cpu_features.h"
#include "base/mix.h"
#include "sample/logits.h"

#define GREEDY_TEMPERATURE 1e-6F

// A logit that a bias or a penalty changes.
typedef struct logit_edit {
    int32_t token;
    float original;
    int32_t times_generated;
    bool is_recent;
} logit_edit;

struct sampler {
    logits_row row;
    candidate *candidates;
    logit_edit *edits;
    int32_t edit_count;
    int32_t *edit_numbers; // by token: its index in edits plus 1, or 0
};

sampler *sampler_new(int32_t vocabulary_size) {
    return sampler_new_for(vocabulary_size, cpu_features());
}

sampler *sampler_new_for(int32_t vocabulary_size, unsigned features) {
    sampler *self = calloc(1, sizeof *self);
    if (!self)
        return NULL;
    self->candidates = calloc(vocabulary_size, sizeof *self->candidates);
    self->edits = calloc(vocabulary_size, sizeof *self->edits);
    self->edit_numbers = calloc(vocabulary_size, sizeof *self->edit_numbers);
    if (logits_row_init(&self->row, vocabulary_size, logit_passes_for(features)) &&
        self->candidates && self->edits && self->edit_numbers)
        return self;
    sampler_free(self);
    return NULL;
}

void sampler_free(sampler *self) {
    if (!self)
        return;
    logits_row_free(&self->row);
    free(self->candidates);
    free(self->edits);
    free(self->edit_numbers);
    free(self);
}

// ---- Biases and penalties ----

static logit_edit *edit_of(sampler *self, const float *logits, int32_t token) {
    if (self->edit_numbers[token] == 0) {
        self->edits[self->edit_count] = (logit_edit){.token = token, .original = logits[token]};
        self->edit_numbers[token] = ++self->edit_count;
    }
    return &self->edits[self->edit_numbers[token] - 1];
}

// Keeps a sound logit from overflowing into a broken one.
static float capped(float logit, const logit_edit *edit) {
    return logit > FLT_MAX && edit->original <= FLT_MAX ? FLT_MAX : logit;
}

static void edit_logits(sampler *self, const sampler_settings *settings,
                        const sampler_history *history, float *logits) {
    for (size_t i = 0; i < settings->bias_count; i++) {
        token_bias bias = settings->biases[i];
        const logit_edit *edit = edit_of(self, logits, bias.token);
        logits[bias.token] = capped(logits[bias.token] + bias.value, edit);
    }
    if (settings->repeat_penalty != 1) {
        int32_t window = settings->repeat_last_n < 0 ? history->length : settings->repeat_last_n;
        for (int32_t i = MAX(history->length - window, 0); i < history->length; i++)
            if (history->tokens[i] >= 0) // not an image's
                edit_of(self, logits, history->tokens[i])->is_recent = true;
    }
    if (settings->presence_penalty != 0 || settings->frequency_penalty != 0)
        for (int32_t i = history->prompt_length; i < history->length; i++)
            edit_of(self, logits, history->tokens[i])->times_generated++;

    for (int32_t i = 0; i < self->edit_count; i++) {
        const logit_edit *edit = &self->edits[i];
        float logit = logits[edit->token];
        if (edit->is_recent)
            logit = logit > 0 ? logit / settings->repeat_penalty : logit * settings->repeat_penalty;
        if (edit->times_generated > 0)
            logit -= settings->presence_penalty +
                     settings->frequency_penalty * (float)edit->times_generated;
        logits[edit->token] = capped(logit, edit);
    }
}

static void restore_logits(sampler *self, float *logits) {
    while (self->edit_count > 0) {
        const logit_edit *edit = &self->edits[--self->edit_count];
        logits[edit->token] = edit->original;
        self->edit_numbers[edit->token] = 0;
    }
}

// ---- With top-k ----

static void swap(candidate *a, candidate *b) {
    candidate first = *a;
    *a = *b;
    *b = first;
}

// Quickselect by weight: moves to the front the fewest best candidates whose weights reach the
// goal, the worst of them last, and returns how many. That is all of them if they fall short.
static int32_t select_best(candidate *items, int32_t count, double goal) {
    int32_t low = 0;
    int32_t high = count;
    while (low < high) {
        uint64_t scatter = mix_hash((uint64_t)low, (uint64_t)high);
        swap(&items[low + scatter % (uint64_t)(high - low)], &items[high - 1]);
        candidate pivot = items[high - 1];
        int32_t split = low;
        double better = 0;
        for (int32_t i = low; i < high - 1; i++) {
            if (ranks_before(items[i], pivot)) {
                better += items[i].weight;
                swap(&items[i], &items[split++]);
            }
        }
        swap(&items[split], &items[high - 1]);
        if (split > low && better >= goal) {
            high = split;
        } else {
            goal -= better + pivot.weight;
            low = split + 1;
            if (goal <= 0)
                break;
        }
    }
    return low;
}

static int32_t select_count(candidate *items, int32_t count, int32_t wanted) {
    for (int32_t i = 0; i < count; i++)
        items[i].weight = 1;
    return select_best(items, count, wanted);
}

// The k best tokens are no worse than the k-th best of the blocks' largest logits. With fewer
// blocks than that, the worst of them is still a good guess.
static candidate guess_top_k_limit(sampler *self, int32_t k) {
    const logits_row *row = &self->row;
    candidate *items = self->candidates;
    for (int32_t block = 0; block < row->block_count; block++)
        items[block] = (candidate){.logit = row->block_largest[block], .token = block};
    candidate worst = items[select_count(items, row->block_count, MIN(k, row->block_count)) - 1];
    if (worst.logit == -INFINITY)
        return logits_limit(-INFINITY);
    return (candidate){.logit = worst.logit, .token = (worst.token + 1) * LOGITS_BLOCK};
}

static int32_t gather_top_k(sampler *self, int32_t k) {
    int32_t count = logits_gather(&self->row, guess_top_k_limit(self, k), self->candidates);
    if (count < k)
        count = logits_gather(&self->row, logits_limit(-INFINITY), self->candidates);
    return select_count(self->candidates, count, k);
}

// Sets the candidates' weights to their unnormalised probabilities, and returns the sum.
static double weigh(sampler *self, int32_t count, float scale) {
    double total = 0;
    for (int32_t i = 0; i < count; i++) {
        candidate *item = &self->candidates[i];
        item->weight = expf((item->logit - self->row.largest) * scale);
        total += item->weight;
    }
    return total;
}

static float min_p_floor(const logits_row *row, const sampler_settings *settings) {
    return row->largest + logf(settings->min_p);
}

// Leaves the tokens that pass top-k, top-p and min-p in candidates, and returns how many.
static int32_t apply_cuts(sampler *self, const sampler_settings *settings) {
    candidate *items = self->candidates;
    int32_t count = gather_top_k(self, settings->top_k);
    if (settings->top_p < 1)
        count = select_best(items, count, settings->top_p * weigh(self, count, 1));
    float floor = min_p_floor(&self->row, settings);
    int32_t kept = 0;
    for (int32_t i = 0; i < count; i++)
        if (items[i].logit >= floor)
            items[kept++] = items[i];
    return kept;
}

// A backend draws from the likeliest down, and a seed should give the same token here.
static void order_few(candidate *items, int32_t count) {
    for (int32_t sorted = 1; count <= PICK_MAX_TOP_K && sorted < count; sorted++)
        for (int32_t i = sorted; i > 0 && ranks_before(items[i], items[i - 1]); i--)
            swap(&items[i], &items[i - 1]);
}

static int32_t draw_from_top_k(sampler *self, const sampler_settings *settings, double fraction) {
    int32_t count = apply_cuts(self, settings);
    order_few(self->candidates, count);
    double left = fraction * weigh(self, count, 1 / settings->temperature);
    for (int32_t i = 0; i < count; i++) {
        left -= self->candidates[i].weight;
        if (left < 0)
            return self->candidates[i].token;
    }
    return logits_best(&self->row); // the draw fell into the sum's rounding
}

// ---- Without top-k ----

// A token passes if the better ones fall short of top-p. *whole_mass is 0 until it is needed.
static bool passes_top_p(const logits_row *row, candidate drawn, float top_p, double *whole_mass) {
    double better = logits_mass(row, drawn);
    // Most that are drawn would pass even if no worse token existed.
    if (better == 0 || better < top_p * (better + logits_weight(row, drawn.token)))
        return true;
    if (*whole_mass == 0)
        *whole_mass = logits_mass(row, logits_limit(-INFINITY));
    return better < top_p * *whole_mass;
}

// Every draw is among tokens that include all that pass, so the first to pass has the right odds.
// One that fails rules out all worse ones too, which on average halves the mass left to draw from.
static int32_t draw_until_passed(logits_row *row, const sampler_settings *settings, uint64_t stream,
                                 int32_t position) {
    candidate limit = logits_limit(min_p_floor(row, settings));
    float scale = 1 / settings->temperature;
    double whole_mass = 0;
    int32_t token = logits_try_draw(row, limit, scale, mix_fraction(stream, position));
    uint64_t retries = mix_hash(stream, (uint64_t)position);
    for (int32_t retry = 0;; retry++) {
        if (token != LOGITS_MISSED) {
            limit = (candidate){.logit = row->values[token], .token = token};
            if (settings->top_p >= 1 || passes_top_p(row, limit, settings->top_p, &whole_mass))
                return token;
        }
        token = logits_draw(row, limit, scale, mix_fraction(retries, retry));
    }
}

// ---- The choice ----

static uint64_t random_stream(uint64_t seed, const sampler_history *history) {
    return mix_hash(mix_hash(0, seed), (uint64_t)history->choice);
}

static int32_t reply_position(const sampler_history *history) {
    return history->forgotten + history->length - history->prompt_length;
}

static bool is_greedy(const sampler_settings *settings) {
    return settings->temperature < GREEDY_TEMPERATURE || settings->top_k == 1;
}

static int32_t draw(sampler *self, const sampler_settings *settings,
                    const sampler_history *history) {
    if (is_greedy(settings))
        return logits_best(&self->row);
    uint64_t stream = random_stream(settings->seed, history);
    if (settings->top_k > 0 && settings->top_k < self->row.size)
        return draw_from_top_k(self, settings, mix_fraction(stream, reply_position(history)));
    return draw_until_passed(&self->row, settings, stream, reply_position(history));
}

bool sampler_pick(sampler *self, const sampler_settings *settings, const sampler_history *history,
                  float *logits, int32_t *token, brisk_error *error) {
    edit_logits(self, settings, history, logits);
    bool sound = logits_scan(&self->row, logits);
    bool possible = sound && self->row.largest > -INFINITY;
    if (possible)
        *token = draw(self, settings, history);
    restore_logits(self, logits);
    if (possible)
        return true;
    if (sound && settings->bias_count > 0)
        return error_field(error, "logit_bias", "logit_bias bans every token; leave one allowed");
    return sampler_refuse(error);
}

pick_rule sampler_rule(const sampler_settings *settings, const sampler_history *history) {
    int32_t top_k = is_greedy(settings) ? 1 : settings->top_k;
    bool penalised = settings->repeat_penalty != 1 || settings->presence_penalty != 0 ||
                     settings->frequency_penalty != 0;
    if (penalised || top_k < 1 || top_k > PICK_MAX_TOP_K || settings->bias_count > PICK_MAX_BIASES)
        return (pick_rule){0};
    pick_rule rule = {
        .stream = random_stream(settings->seed, history),
        .draw = reply_position(history),
        .top_k = top_k,
        .top_p = settings->top_p,
        .min_p = settings->min_p,
        .temperature = settings->temperature,
        .bias_count = (int32_t)settings->bias_count,
    };
    for (size_t i = 0; i < settings->bias_count; i++)
        rule.biases[i] = settings->biases[i];
    return rule;
}

bool sampler_refuse(brisk_error *error) {
    return error_set(error, BRISK_BAD_MODEL,
                     "the model gave logits that are not finite numbers; its weights may be "
                     "damaged, so download or convert it again");
}

void sampler_logprobs(sampler *self, const float *logits, int32_t token, int32_t top_count,
                      token_logprobs *out) {
    logits_row *row = &self->row;
    logits_scan(row, logits);
    float log_mass = (float)log(logits_mass(row, logits_limit(-INFINITY)));
    out->chosen = logits[token] - row->largest - log_mass;
    out->top_count = top_count > 0 ? gather_top_k(self, top_count) : 0;
    for (int32_t i = 0; i < out->top_count; i++) {
        candidate item = self->candidates[i];
        int32_t rank = 0;
        for (int32_t other = 0; other < out->top_count; other++)
            rank += ranks_before(self->candidates[other], item);
        out->top_tokens[rank] = item.token;
        out->top_logprobs[rank] = item.logit - row->largest - log_mass;
    }
}
