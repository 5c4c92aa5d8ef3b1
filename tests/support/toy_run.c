// Runs one sequence of a toy model through a backend, by hand-made batches.
#include "support/check.h"
#include "support/toy_model.h"

enum { PAGES = DIV_UP(TOY_TOKENS, KV_PAGE_TOKENS), MAX_ROWS = 320, OTHER_STATE = 2 };
enum { CUT_AT = 200, KEPT = 10, DROPPED = 70, MOVE_AFTER = 100 };
enum { IMAGE_START = 120, IMAGE_SIDE = 4, IMAGE_END = IMAGE_START + IMAGE_SIDE * IMAGE_SIDE };

typedef struct toy_runner {
    const plan *model;
    toy_setting how;
    kv_run runs[PAGES];
    kv_run other_runs[PAGES];
    int32_t state;
    int done; // tokens
    int position;
    int steps;

    // Of one step.
    int32_t tokens[MAX_ROWS];
    int32_t outputs[MAX_ROWS];
    int32_t states[MAX_ROWS];
    row_geometry geometry[MAX_ROWS];
    const float *inputs[MAX_ROWS];
    page_copy copies[2 * PAGES];
    int copy_count;
    float image[1024];
} toy_runner;

toy_setting toy_plain_setting(const backend_class *class, quant_type kv_type) {
    return (toy_setting){class,
                         {.threads = 1,
                          .max_rows = MAX_ROWS,
                          .max_outputs = MAX_ROWS,
                          .context_tokens = TOY_TOKENS,
                          .kv_pages = 3 * PAGES,
                          .states = OTHER_STATE + 1,
                          .key_type = kv_type,
                          .value_type = kv_type},
                         .chunk = TOY_TOKENS,
                         .adapter = 1};
}

static kv_run whole_run(int32_t page) {
    return (kv_run){.page = page, .length = KV_PAGE_TOKENS, .window_page = 3 * PAGES - 1 - page};
}

static void cut_runs(toy_runner *self) {
    kv_run *runs = self->runs;
    runs[0].length = KEPT;
    runs[1].first_slot = KEPT + DROPPED - KV_PAGE_TOKENS;
    runs[1].length -= runs[1].first_slot;
    for (int i = 1; i < PAGES; i++)
        runs[i].offset = DROPPED;
    self->position -= DROPPED;
}

static void move_pages(toy_runner *self) {
    for (kv_run *run = self->runs; run < self->runs + PAGES; run++) {
        kv_run moved = whole_run(2 * PAGES - 1 - run->page);
        self->copies[self->copy_count++] = (page_copy){run->page, moved.page, PAGE_FULL};
        run->page = moved.page;
        if (!self->how.window_pages || run->window_page == NO_PAGE)
            continue;
        self->copies[self->copy_count++] =
            (page_copy){run->window_page, moved.window_page, PAGE_WINDOW};
        run->window_page = moved.window_page;
    }
}

static void drop_window_pages(toy_runner *self) {
    int32_t end = 0;
    for (kv_run *run = self->runs; run < self->runs + PAGES; run++)
        if ((end += run->length) <= self->position + 1 - self->model->window)
            run->window_page = NO_PAGE;
}

static void place_in_image(toy_runner *self, int row, int index) {
    int within = index - IMAGE_START, after = IMAGE_SIDE - IMAGE_SIDE * IMAGE_SIDE;
    if (index >= IMAGE_END) {
        self->geometry[row] = (row_geometry){{after, after, after}};
    } else if (within >= 0) {
        self->tokens[row] = -2;
        self->inputs[row] = self->image + within;
        self->geometry[row] =
            (row_geometry){{-within, within / IMAGE_SIDE - within, within % IMAGE_SIDE - within},
                           IMAGE_END - 1 - index};
    }
}

static void take_step(toy_runner *self, backend *device, toy_logits out) {
    toy_setting how = self->how;
    bool sees = self->model->more_inputs != 0;
    int end = MIN(self->done + how.chunk, how.cut && self->done < CUT_AT ? CUT_AT : TOY_TOKENS);
    if (sees && end > IMAGE_START && end < IMAGE_END)
        end = IMAGE_END;
    int count = end - self->done, lead = how.crowded, skipped = how.last_only ? count - 1 : 0;
    batch_span spans[] = {
        {0, 1, self->steps, self->other_runs, PAGES, OTHER_STATE, 2},
        {lead, count, self->position, self->runs, PAGES, self->state, how.adapter}};
    memset(self->geometry, 0, sizeof self->geometry);
    memset(self->inputs, 0, sizeof self->inputs);
    self->tokens[0] = 3;
    self->states[0] = OTHER_STATE;
    for (int i = 0, index = self->done; i < count; i++, index++) {
        self->tokens[lead + i] = index * (index + 3) % TOY_VOCABULARY;
        self->state ^= how.crowded && i == count / 2 && self->steps % 3 != 2;
        self->states[lead + i] = self->state;
        if (i >= skipped)
            self->outputs[i - skipped] = lead + i;
        if (sees)
            place_in_image(self, lead + i, index);
    }
    batch work = {self->tokens,
                  lead + count,
                  spans + !lead,
                  1 + lead,
                  self->outputs,
                  count - skipped,
                  self->copies,
                  self->copy_count,
                  .inputs = sees && self->done < IMAGE_END ? self->inputs : NULL,
                  .geometry = sees && end > IMAGE_START ? self->geometry : NULL,
                  .states = how.crowded ? self->states : NULL};
    assert_true(how.class->submit(device, &work, NULL));
    memcpy(out[self->done + skipped], how.class->wait(device, NULL),
           (size_t)work.output_count * sizeof *out);
    self->done += count;
    self->position += count;
}

void toy_run(const toy_model *toy, toy_setting how, toy_logits out) {
    how.config.window_pages = how.window_pages ? 3 * PAGES : 0;
    backend *device = how.class->open(&toy->forward, &how.config, NULL);
    assert_non_null(device);
    toy_runner self = {&toy->forward, how};
    for (int i = 0; i < PAGES; i++) {
        self.runs[i] = whole_run(i);
        self.other_runs[i] = whole_run(2 * PAGES + i);
    }
    uint64_t seed = 5;
    for (size_t i = 0; i < COUNT_OF(self.image); i++)
        self.image[i] = test_random_float(&seed);
    for (; self.done < TOY_TOKENS; self.steps++) {
        self.copy_count = 0;
        if (how.cut && self.done == CUT_AT)
            cut_runs(&self);
        drop_window_pages(&self);
        if (how.crowded && self.done >= MOVE_AFTER && self.runs[0].page == 0)
            move_pages(&self);
        take_step(&self, device, out);
    }
    how.class->close(device);
}
