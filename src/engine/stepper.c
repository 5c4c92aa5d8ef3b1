#include "engine/stepper.h"

#include <stdlib.h>

enum { MIN_SHARED_TOKENS = 8 }; // about what one more pass over the weights costs

// Between two steps, pictures are encoded for as long as the first took, and at least for this.
static const double MIN_ENCODING_SECONDS = 0.02;

// ---- Opening ----

static bool open_host_parts(stepper *self) {
    const backend_config *config = &self->setup->config;
    scheduler_config limits = {
        .max_rows = config->max_rows,
        .max_running = config->max_outputs,
        .min_shared_tokens = MIN_SHARED_TOKENS,
    };
    cache_shape shape = {{{config->kv_pages, config->window_pages, config->states}},
                         KV_PAGE_TOKENS,
                         self->setup->loaded->forward.window,
                         config->max_rows};
    self->pool = cache_new_shaped(&shape);
    self->tools.queue = self->pool ? scheduler_new(&limits, self->pool) : NULL;
    self->tools.picker = sampler_new(self->setup->loaded->forward.vocabulary_size);
    self->tools.masked_logits = calloc(self->setup->loaded->forward.vocabulary_size, sizeof(float));
    self->picks = calloc(config->max_outputs, sizeof *self->picks);
    self->orders = calloc(config->max_outputs, sizeof *self->orders);
    self->ended = calloc(config->max_outputs, sizeof(generation *));
    return (self->tools.queue && self->tools.picker && self->tools.masked_logits && self->picks &&
            self->orders && self->ended) ||
           error_no_memory(&self->failure);
}

static bool open_speculator(stepper *self) {
    const step_setup *setup = self->setup;
    draft_model *small = NULL;
    if (setup->draft && !(small = draft_model_open(setup->class, setup->draft, setup->config,
                                                   self->pool, &self->failure)))
        return false;
    self->tools.guesser =
        speculator_new(small, setup->loaded->forward.vocabulary_size, setup->config.max_outputs);
    return self->tools.guesser || error_no_memory(&self->failure);
}

// Rows that see each other share a step, so more of them than it has would wait for ever.
static bool open_encoder(stepper *self) {
    const step_setup *setup = self->setup;
    const vision_model *eyes = setup->loaded->eyes;
    int32_t room = setup->config.max_rows - setup->config.max_outputs;
    if (eyes->config.family == VISION_GEMMA && eyes->most_tokens > room)
        return error_field(&self->failure, "projector",
                           "this model's images take %d tokens that all see each other, and brisk "
                           "can compute %d at once",
                           eyes->most_tokens, room);
    self->encoder = picture_encoder_open(eyes, &setup->tower, &self->failure);
    return self->encoder != NULL;
}

bool stepper_open(stepper *self, const step_setup *setup) {
    const model *loaded = setup->loaded;
    *self = (stepper){.setup = setup, .pace = pacer_for(&loaded->forward, setup->budget_seconds)};
    return open_host_parts(self) &&
           (self->device = setup->class->open(&loaded->forward, &setup->config, &self->failure)) &&
           (!loaded->eyes || open_encoder(self)) && open_speculator(self);
}

void stepper_close(stepper *self) {
    speculator_free(self->tools.guesser);
    picture_encoder_close(self->encoder);
    if (self->device)
        self->device->class->close(self->device);
    free(self->ended);
    free(self->orders);
    free(self->picks);
    free(self->tools.masked_logits);
    sampler_free(self->tools.picker);
    scheduler_free(self->tools.queue);
    cache_free(self->pool);
}

bool stepper_lost_device(const stepper *self) {
    return self->device->lost || (self->encoder && picture_encoder_backend(self->encoder)->lost);
}

// ---- Pictures ----

// Of the sequences that lack a picture, the one whose tile is under way. New tiles go to each in
// turn, so that one image does not wait behind another request's many.
static sequence *next_to_encode(const stepper *self, const scheduler_step *step) {
    sequence *chosen = NULL;
    bool under_way = false;
    for (int32_t i = 0; i < step->unready_count; i++) {
        sequence *line = step->unready[(self->tools.stats.encoded_tiles + i) % step->unready_count];
        const picture *missing = generation_missing_picture(line);
        if (!missing || under_way)
            continue;
        under_way = missing == picture_encoder_current(self->encoder);
        chosen = chosen && !under_way ? chosen : line;
    }
    return chosen;
}

static bool encode_some(stepper *self, const scheduler_step *step) {
    sequence *line = next_to_encode(self, step);
    if (!line)
        return true;
    picture *missing = generation_missing_picture(line);
    int32_t tiles_before = missing->encoded_tiles;
    bool shares = step->decoding_count + step->prompt_rows > 0;
    double allowed = MAX(shares ? self->step_seconds : 0, MIN_ENCODING_SECONDS);
    if (!picture_encoder_run(self->encoder, missing, allowed, &self->failure))
        return false;
    brisk_stats *stats = &self->tools.stats;
    double started = self->tools.clock.last;
    double seconds = stopwatch_lap(&self->tools.clock, &stats->encode_seconds);
    generation_note_encoding(line, started, seconds, missing->encoded_tiles - tiles_before);
    stats->encoded_tiles += missing->encoded_tiles - tiles_before;
    return true;
}

// ---- The model ----

// A step with prompts in it waits on arithmetic, and has no time to spare for drafts.
static bool add_drafts(stepper *self, const scheduler_step *step) {
    step_tools *tools = &self->tools;
    if (step->prompt_rows > 0)
        return true;
    for (int32_t i = 0; i < step->decoding_count; i++)
        self->orders[i] = generation_draft_order(step->decoding[i]);
    double in_model = 0;
    bool drafted = speculator_draft(tools->guesser, tools->queue, self->orders,
                                    step->decoding_count, &in_model, &self->failure);
    stopwatch_lap(&tools->clock, &tools->stats.draft_seconds);
    tools->stats.draft_seconds -= in_model;
    tools->stats.draft_model_seconds += in_model;
    return drafted;
}

// Leaves the sampling to a backend that can do it.
static batch with_picks(stepper *self, const scheduler_step *step) {
    batch work = step->work;
    if (!self->device->picked)
        return work;
    work.picks = self->picks;
    work.continues = work.output_count == scheduler_running_count(self->tools.queue);
    for (int32_t i = 0, ahead = 0; i < work.output_count; i++) {
        ahead = i > 0 && step->outputs[i] == step->outputs[i - 1] ? ahead + 1 : 0;
        bool goes_on;
        self->picks[i] = generation_pick_rule(step->outputs[i], ahead, &goes_on);
        work.continues &= goes_on && ahead == 0;
    }
    return work;
}

// A sequence's later rows count only for as long as its drafts are accepted.
static void hand_out_logits(stepper *self, const scheduler_step *step, float *logits) {
    const sequence *rejected = NULL;
    for (int32_t i = 0; i < step->work.output_count; i++) {
        sequence *line = step->outputs[i];
        if (line == rejected)
            continue;
        step_output output = {0};
        if (self->picks[i].top_k > 0)
            output.picked = self->device->picked[i];
        else
            output.logits = logits + (size_t)i * self->setup->loaded->forward.vocabulary_size;
        generation_news news = generation_advance(line, output, &self->tools);
        if (news == GENERATION_ENDED)
            self->ended[self->ended_count++] = generation_of(line);
        rejected = news == GENERATION_ACCEPTED_DRAFT ? NULL : line;
    }
}

static bool run_model(stepper *self, const scheduler_step *step) {
    step_tools *tools = &self->tools;
    brisk_stats *stats = &tools->stats;
    double drafting_before = stats->draft_model_seconds;
    int64_t tokens_before = stats->generated_tokens;
    if (!add_drafts(self, step))
        return false;
    scheduler_build(tools->queue);
    batch work = with_picks(self, step);
    stopwatch_lap(&tools->clock, &stats->batch_seconds);

    const backend_class *class = self->device->class;
    double submitted = tools->clock.last;
    float *logits = class->submit(self->device, &work, &self->failure)
                        ? class->wait(self->device, &self->failure)
                        : NULL;
    if (!logits)
        return false;
    self->step_seconds = stopwatch_lap(&tools->clock, &stats->forward_seconds);
    for (int32_t i = 0; i < work.span_count; i++)
        generation_note_step(step->members[i], submitted, self->step_seconds);
    pacer_note(&self->pace, step, self->step_seconds);
    hand_out_logits(self, step, logits);

    stats->steps++;
    stats->rows += work.row_count;
    int32_t drafts = work.row_count - step->decoding_count - step->prompt_rows;
    stats->drafted_tokens += drafts;
    if (step->prompt_rows == 0)
        speculator_note_step(tools->guesser,
                             (priced_step){step->decoding_count, drafts,
                                           (int32_t)(stats->generated_tokens - tokens_before),
                                           self->step_seconds,
                                           stats->draft_model_seconds - drafting_before});
    return true;
}

step_result stepper_run(stepper *self) {
    step_tools *tools = &self->tools;
    brisk_stats *stats = &tools->stats;
    self->ended_count = 0;
    tools->clock = stopwatch_start();
    const scheduler_step *step = scheduler_plan(tools->queue, pacer_pace(&self->pace));
    stopwatch_lap(&tools->clock, &stats->schedule_seconds);
    bool has_rows = step->decoding_count + step->prompt_rows > 0;
    if (!encode_some(self, step) || (has_rows && !run_model(self, step)))
        return STEP_FAILED;
    stopwatch_lap(&tools->clock, &stats->schedule_seconds);
    stats->host_seconds = stats->schedule_seconds + stats->draft_seconds + stats->batch_seconds +
                          stats->sample_seconds + stats->detokenize_seconds + stats->event_seconds;
    return has_rows || step->unready_count > 0 ? STEP_DONE : STEP_IDLE;
}
