#include "backend/cuda/kernel_trial.h"

#include <math.h>

#include "backend/backends.h"
#include "backend/cuda/executor.h"
#include "base/mix.h"

enum { MOST_ROWS = 100, PAGES = 2, CUT_TOKENS = 9 };

// Both sides round their inputs to 8 bits, each in its own way, which costs about 1%. A wrong
// kernel is off by about 100%.
static const double TOLERANCE = 0.1;

// Enough for the wide kernels, then for the narrow ones, then a graph of the dot kernels.
static const int32_t STEP_ROWS[] = {MOST_ROWS, 5, 1};

typedef struct contest {
    const kernel_trial *what;
    executor tested;
    backend *cpu;
} contest;

static double relative_error(const float *got, const float *wanted, size_t count) {
    double error = 0, size = 1e-30;
    for (size_t i = 0; i < count; i++) {
        if (!isfinite(wanted[i])) // the weights are damaged, which the first request will say
            return 0;
        error += ((double)got[i] - wanted[i]) * ((double)got[i] - wanted[i]);
        size += (double)wanted[i] * wanted[i];
    }
    return sqrt(error / size);
}

// The step is run again, so that its logits are known too. A state would not allow that.
static bool picks_the_best(contest *self, batch work, const float *logits) {
    if (self->tested.model->state_layers > 0)
        return true;
    work.picks = &(pick_rule){.top_k = 3, .top_p = 0.01F, .temperature = 1};
    executor_submit(&self->tested, &work);
    executor_wait(&self->tested);
    int32_t picked = self->tested.current->picked[0];
    bool best = true;
    for (int i = 0; best && i < self->what->output_width; i++) {
        if (!isfinite(logits[i]))
            return true;
        best = picked >= 0 && picked < self->what->output_width && logits[i] <= logits[picked];
    }
    return best;
}

static bool compare_step(contest *self, const batch *work, brisk_error *error) {
    const float *wanted =
        cpu_backend.submit(self->cpu, work, error) ? cpu_backend.wait(self->cpu, error) : NULL;
    if (!wanted)
        return false;
    executor_submit(&self->tested, work);
    executor_wait(&self->tested);
    const float *got = self->tested.logits;
    const card *gpu = self->tested.gpu;
    if (!card_check(gpu, error))
        return false;
    double off = relative_error(got, wanted, (size_t)work->output_count * self->what->output_width);
    bool agrees = off <= TOLERANCE;
    if (agrees && (work->row_count > 1 || picks_the_best(self, *work, got)))
        return card_check(gpu, error);
    return card_check(gpu, error) &&
           error_set(error, BRISK_INTERNAL_ERROR,
                     "%s failed its self-test: the %s kernels disagree with the CPU on %d row%s; "
                     "update the driver, and report this if it stays",
                     gpu->device.name, agrees ? "sampling" : self->what->subject, work->row_count,
                     work->row_count > 1 ? "s" : "");
}

// After the first step some tokens are cut, so that attention meets two offsets.
static bool compare_steps(contest *self, brisk_error *error) {
    kv_run runs[PAGES] = {{.page = 0, .length = KV_PAGE_TOKENS, .window_page = 1},
                          {.page = 1, .length = KV_PAGE_TOKENS, .window_page = 0}};
    int32_t tokens[MOST_ROWS], outputs[MOST_ROWS], position = 0;
    row_geometry geometry[MOST_ROWS];
    for (size_t s = 0; s < COUNT_OF(STEP_ROWS); s++) {
        int32_t rows = STEP_ROWS[s], skipped = s == 1;
        for (int32_t row = 0; row < rows; row++) {
            tokens[row] = (int32_t)(mix_hash(s, row) % (uint64_t)self->what->table.dims[1]);
            outputs[row] = row + skipped;
            geometry[row] = (row_geometry){{row % 2, row % 3, -(row % 5)}};
        }
        batch_span span = {0, rows, position, runs, PAGES};
        batch work = {tokens, rows, &span, 1, outputs, rows - skipped, .geometry = geometry};
        if (!compare_step(self, &work, error))
            return false;
        position += rows - (s == 0 ? CUT_TOKENS : 0);
        runs[0].length = KV_PAGE_TOKENS - CUT_TOKENS;
        runs[1].offset = CUT_TOKENS;
    }
    return true;
}

static plan plan_of(const kernel_trial *what, op ops[TRIAL_MAX_OPS + 2]) {
    ops[0] = (op){OP_EMBED, .embed = {&what->table, TRIAL_INPUT}};
    memcpy(ops + 1, what->ops, (size_t)what->op_count * sizeof *ops);
    ops[1 + what->op_count] = (op){OP_KEEP_OUTPUTS, .keep_outputs = {1, {TRIAL_OUTPUT}}};
    return (plan){
        .ops = ops,
        .op_count = what->op_count + 2,
        .buffer_count = 2,
        .buffer_widths = {(int)tensor_columns(&what->table), what->output_width},
        .logits = TRIAL_OUTPUT,
        .layers = 1,
        .kv_layers = what->ops[0].kind == OP_ATTEND,
        .state_layers = what->ops[0].kind == OP_RECUR,
        .window = what->ops[0].kind == OP_ATTEND ? what->ops[0].attend.window : 0,
        .vocabulary_size = what->output_width,
    };
}

bool kernel_trial_run(const kernel_trial *what, card *gpu, backend_config config,
                      brisk_error *error) {
    op ops[TRIAL_MAX_OPS + 2];
    plan model = plan_of(what, ops);
    config.threads = config.states = 1;
    config.max_rows = config.max_outputs = MOST_ROWS;
    config.context_tokens = PAGES * KV_PAGE_TOKENS;
    config.kv_pages = config.window_pages = PAGES;
    config.cpu_expert_layers = 0;
    contest self = {what};
    bool passed =
        executor_describe(&self.tested, &model, NULL, &config, &(backend_memory){0}, error) &&
        executor_load(&self.tested, gpu, error);
    self.tested.wide_from_warps = 0;
    self.cpu = passed ? cpu_backend.open(&model, &config, error) : NULL;
    passed = self.cpu && compare_steps(&self, error);
    cpu_backend.close(self.cpu);
    executor_free(&self.tested);
    return passed;
}
