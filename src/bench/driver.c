// An iteration is one or more waves of conversations, each of which ends before the next begins.
#include "bench/driver.h"

#include <math.h>
#include <stdlib.h>

#include "base/mix.h"

static const double PROGRESS_SECONDS = 0.2;

typedef struct wave {
    const bench_driver *driver;
    const bench_load *load;
    dialog_key key;
    bench_run *run;
    size_t planned_requests; // in the whole iteration
    brisk_error *error;

    unsigned timed;
    int32_t count; // of conversations
    int32_t started;
    int32_t finished;
    double next_arrival;
    dialog *dialogs;
} wave;

static double wave_now(const wave *self) {
    return self->driver->target->now(self->driver->target);
}

static bool send_turn(wave *self, int32_t conversation) {
    const bench_load *load = self->load;
    const bench_options *options = self->driver->options;
    dialog *talk = &self->dialogs[conversation];
    if (!(self->timed ? dialog_ask(talk) : dialog_ask_context(talk)))
        return error_no_memory(self->error);
    bool is_chat = load->prompt ? load->prompt->is_chat : load->kind != WORKLOAD_SYNTHETIC;
    bench_job job = {
        .passages = talk->passages,
        .passage_count = talk->count,
        .is_chat = is_chat || options->chat_template,
        .ignore_eos = !options->end_token_stops,
        .may_speculate = load->prompt != NULL, // made-up text loops, which flatters a drafter
        .cache_group = dialog_cache_group(talk),
        .server_salt = dialog_server_salt(talk),
    };
    timeline *line = &self->run->lines[self->run->count++];
    *line = timeline_start(self->timed, conversation, self->timed & TIMED_REPLY ? load->decode : 1);
    line->brings_images = talk->turn == 1 && bench_load_has_images(load);
    return self->driver->target->start(self->driver->target, &job, line, self->error);
}

// Independent arrivals have exponential gaps.
static double arrival_gap(const wave *self) {
    uint64_t draws = mix_hash(self->key.seed, (uint64_t)self->key.iteration);
    double uniform = (double)(mix_hash(draws, (uint64_t)self->started) >> 11) * 0x1p-53;
    return -log1p(-uniform) / self->load->rate;
}

static bool may_start(const wave *self) {
    if (self->started == self->count)
        return false;
    return self->load->rate > 0 ? self->next_arrival <= wave_now(self)
                                : self->started - self->finished < self->load->streams;
}

static bool start_conversations(wave *self) {
    while (may_start(self)) {
        int32_t conversation = self->started++;
        dialog *talk = &self->dialogs[conversation];
        talk->load = self->load;
        talk->key = self->key;
        talk->key.conversation = conversation;
        talk->marks_prompt =
            !self->driver->target->is_local && !self->driver->options->exact_prompts;
        if (self->load->rate > 0)
            self->next_arrival += arrival_gap(self);
        if (!send_turn(self, conversation))
            return false;
    }
    return true;
}

static bool take_reply(wave *self, const timeline *line) {
    dialog *talk = &self->dialogs[line->conversation];
    if (talk->turn < self->load->turns)
        return (dialog_hear(talk, &line->text) || error_no_memory(self->error)) &&
               send_turn(self, line->conversation);
    dialog_free(talk);
    self->finished++;
    return true;
}

static bool tell_progress(const wave *self) {
    double done = 0;
    for (const timeline *line = self->run->lines; line < self->run->lines + self->run->count;
         line++)
        done += fmin(1, (double)timeline_tokens(line) / line->asked_tokens);
    return self->driver->progress(self->driver->user, done / (double)self->planned_requests) ||
           error_set(self->error, BRISK_CANCELLED, "interrupted");
}

static bool play(wave *self) {
    bench_target *target = self->driver->target;
    double progress_due = self->next_arrival = wave_now(self);
    while (self->finished < self->count) {
        if (wave_now(self) >= progress_due) {
            if (!tell_progress(self))
                return false;
            progress_due = wave_now(self) + PROGRESS_SECONDS;
        }
        if (!start_conversations(self))
            return false;
        bool awaits_arrival = self->load->rate > 0 && self->started < self->count;
        double deadline = awaits_arrival ? MIN(self->next_arrival, progress_due) : progress_due;
        timeline *ended;
        if (!target->wait(target, deadline, &ended, self->error) ||
            (ended && !take_reply(self, ended)))
            return false;
    }
    return true;
}

// Plays a copy of the blank wave.
static bool play_wave(wave self, unsigned timed, int32_t count) {
    self.timed = timed;
    self.count = count;
    self.dialogs = calloc((size_t)count, sizeof *self.dialogs);
    if (!self.dialogs)
        return error_no_memory(self.error);
    bool played = play(&self);
    for (int32_t i = 0; i < count; i++)
        dialog_free(&self.dialogs[i]);
    free(self.dialogs);
    return played;
}

// The engine lets one stream reply while another's prompt is computed, which would blur the two
// speeds. So a batch's prompts go first, and are then sent again, from the cache, for their
// replies.
static bool is_batch(const bench_driver *driver, const bench_load *load) {
    return driver->target->is_local && load->streams > 1 && load->turns == 1 && load->decode > 1 &&
           load->conversations == load->streams;
}

static step_totals totals_of(const bench_target *target) {
    return target->totals ? target->totals(target) : (step_totals){0};
}

static step_totals totals_since(const bench_target *target, const step_totals *before) {
    step_totals now = totals_of(target);
    now.steps -= before->steps;
    now.host_seconds -= before->host_seconds;
    for (host_part part = 0; part < HOST_PART_COUNT; part++)
        now.part_seconds[part] -= before->part_seconds[part];
    return now;
}

bool bench_drive(const bench_driver *driver, const bench_load *load, dialog_key key, bench_run *out,
                 brisk_error *error) {
    bool batched = is_batch(driver, load);
    bool has_contexts = load->kind == WORKLOAD_SYNTHETIC && load->depth > 0;
    int32_t contexts = has_contexts ? dialog_context_count(load) : 0, count = load->conversations;
    size_t requests = (size_t)contexts + (size_t)count * (size_t)(batched ? 2 : load->turns);
    *out = (bench_run){.lines = calloc(requests, sizeof *out->lines)};
    if (!out->lines)
        return error_no_memory(error);
    wave blank = {.driver = driver,
                  .load = load,
                  .key = key,
                  .run = out,
                  .planned_requests = requests,
                  .error = error};
    // Kept pages would add to the peak memory with every iteration.
    if (driver->target->empty_cache && (key.iteration == 0 || !has_contexts))
        driver->target->empty_cache(driver->target);
    if (has_contexts && !play_wave(blank, 0, contexts))
        return false;

    timespec_get(&out->started, TIME_UTC);
    step_totals before = totals_of(driver->target);
    bool played =
        batched ? play_wave(blank, TIMED_PROMPT, count) && play_wave(blank, TIMED_REPLY, count)
                : play_wave(blank, TIMED_WHOLE, count);
    out->steps = totals_since(driver->target, &before);
    timespec_get(&out->ended, TIME_UTC);
    return played;
}

void bench_run_free(bench_run *run) {
    for (size_t i = 0; i < run->count; i++)
        timeline_free(&run->lines[i]);
    free(run->lines);
}
