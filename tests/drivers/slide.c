// Feeds known tokens, most of them as drafts, through the scheduler, the cache and the CPU backend,
// in a context that slides. Writes f32 to standard output for each: its logits or, given `score`,
// the log-probability of the next.
//
//     slide reply|move|recompute logits|score CONTEXT KEEP DISCARD MODEL ID...
//
// A full context is cut as a long reply's is, or sent again as a cut prompt, with or without moves.
#include <stdio.h>
#include <stdlib.h>

#include "backend/backends.h"
#include "models/model.h"
#include "sample/sampler.h"
#include "sched/scheduler.h"

enum { MAX_ROWS = 256, MAX_OUTPUTS = 16, FIRST_ID = 7 };

typedef struct feeder {
    backend *device;
    scheduler *queue;
    sampler *picker;
    sequence line;
    bool resends;
    bool scores;
    int32_t vocabulary_size;
} feeder;

static int32_t parse_number(const char *text) {
    return (int32_t)strtol(text, NULL, 10);
}

// Gives the logits of the last token, and then those of the drafts.
static float *compute_last(feeder *self, char **coming, brisk_error *error) {
    for (;;) {
        const scheduler_step *step =
            scheduler_plan(self->queue, (prefill_pace){.idle.least = MAX_ROWS});
        while (step->decoding_count > 0 && *coming &&
               scheduler_add_draft(self->queue, &self->line, parse_number(*coming)))
            coming++;
        scheduler_build(self->queue);
        float *logits = cpu_backend.submit(self->device, &step->work, error)
                            ? cpu_backend.wait(self->device, error)
                            : NULL;
        if (!logits || step->work.output_count > 0)
            return logits;
    }
}

static bool append(feeder *self, int32_t token) {
    sequence *line = &self->line;
    if (self->resends && line->length == line->capacity) {
        scheduler_remove(self->queue, line);
        int32_t *cut = line->tokens + line->slide.keep;
        line->length -= line->slide.discard;
        memmove(cut, cut + line->slide.discard, (line->length - line->slide.keep) * sizeof *cut);
        line->computed_rows = 0;
        scheduler_add(self->queue, line);
    }
    return scheduler_append(self->queue, line, token);
}

static bool feed(feeder *self, char **ids, brisk_error *error) {
    const sampler_settings greedy = {.repeat_penalty = 1};
    for (float *logits = NULL; *ids; ids++) {
        bool was_drafted = append(self, parse_number(*ids)) && logits;
        logits = was_drafted ? logits + self->vocabulary_size : compute_last(self, ids + 1, error);
        int32_t best;
        if (!logits ||
            !sampler_pick(self->picker, &greedy, &(sampler_history){0}, logits, &best, error))
            return false;
        token_logprobs next;
        if (!self->scores) {
            fwrite(logits, sizeof *logits, self->vocabulary_size, stdout);
        } else if (ids[1]) {
            sampler_logprobs(self->picker, logits, parse_number(ids[1]), 0, &next);
            fwrite(&next.chosen, sizeof next.chosen, 1, stdout);
        }
    }
    return true;
}

static bool run(const plan *forward, char **argv, brisk_error *error) {
    int32_t context = parse_number(argv[3]);
    backend_config config = {
        .threads = 2,
        .max_rows = MAX_ROWS,
        .max_outputs = MAX_OUTPUTS,
        .context_tokens = context,
        .kv_pages = cache_most_pages(context, KV_PAGE_TOKENS),
        .key_type = QUANT_F16,
        .value_type = QUANT_F16,
    };
    cache *pool = cache_new(config.kv_pages, KV_PAGE_TOKENS);
    feeder self = {
        .device = cpu_backend.open(forward, &config, error),
        .queue = scheduler_new(&(scheduler_config){MAX_ROWS, MAX_OUTPUTS, 1}, pool),
        .picker = sampler_new(forward->vocabulary_size),
        .resends = strcmp(argv[1], "reply") != 0,
        .scores = strcmp(argv[2], "score") == 0,
        .vocabulary_size = forward->vocabulary_size,
    };
    bool ok = self.device && sequence_init(&self.line, &context, 0, context, KV_PAGE_TOKENS);
    if (ok) {
        self.line.slide = (slide_rule){parse_number(argv[4]), parse_number(argv[5]),
                                       .min_moved = strcmp(argv[1], "move") == 0};
        scheduler_add(self.queue, &self.line);
        ok = feed(&self, argv + FIRST_ID, error);
        sequence_free(&self.line);
        cpu_backend.close(self.device);
    }
    sampler_free(self.picker);
    scheduler_free(self.queue);
    cache_free(pool);
    return ok;
}

int main(int argc, char **argv) {
    if (argc <= FIRST_ID)
        return 2;
    brisk_error error;
    model *loaded = model_open_weights(argv[FIRST_ID - 1], NULL, &error);
    bool ok = loaded && run(&loaded->forward, argv, &error);
    model_close(loaded);
    if (!ok)
        fprintf(stderr, "%s\n", error.message);
    return !ok;
}
