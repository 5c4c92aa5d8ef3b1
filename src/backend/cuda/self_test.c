// Each trial is a plan of three ops. A format's embeds and multiplies a corner of one of the
// model's own matrices; attention's has the model's settings, fewer heads and random inputs.
#include "backend/cuda/self_test.h"

#include <math.h>
#include <stdlib.h>

#include "backend/backends.h"
#include "backend/cuda/executor.h"
#include "base/mix.h"

enum { TABLE_ROWS = GPU_STRIP_ROWS, MOST_ROWS = 100, PAGES = 2, CUT_TOKENS = 9 };

// Both sides round their inputs to 8 bits, each in its own way, which costs about 1%. A wrong
// kernel is off by about 100%.
static const double TOLERANCE = 0.1;

// Enough for the wide kernels, then for the narrow ones, then a graph of the dot kernels.
static const int32_t STEP_ROWS[] = {MOST_ROWS, 5, 1};

typedef struct trial {
    const char *subject;
    tensor table;
    op middle; // from buffer 0 to buffer 1
    int output_width;
    executor tested;
    backend *cpu;
} trial;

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

// The step is run again, so that its logits are known too.
static bool picks_the_best(trial *self, batch work, const float *logits) {
    work.picks = &(pick_rule){.top_k = 3, .top_p = 0.01F, .temperature = 1};
    executor_submit(&self->tested, &work);
    executor_wait(&self->tested);
    int32_t picked = self->tested.current->picked[0];
    bool best = true;
    for (int i = 0; best && i < self->output_width; i++) {
        if (!isfinite(logits[i]))
            return true;
        best = picked >= 0 && picked < self->output_width && logits[i] <= logits[picked];
    }
    return best;
}

static bool compare_step(trial *self, const batch *work, brisk_error *error) {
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
    double off = relative_error(got, wanted, (size_t)work->output_count * self->output_width);
    bool agrees = off <= TOLERANCE;
    if (agrees && (work->row_count > 1 || picks_the_best(self, *work, got)))
        return card_check(gpu, error);
    return card_check(gpu, error) &&
           error_set(error, BRISK_INTERNAL_ERROR,
                     "%s failed its self-test: the %s kernels disagree with the CPU on %d row%s; "
                     "update the driver, and report this if it stays",
                     gpu->device.name, agrees ? "sampling" : self->subject, work->row_count,
                     work->row_count > 1 ? "s" : "");
}

// After the first step some tokens are cut, so that attention meets two offsets.
static bool compare_steps(trial *self, brisk_error *error) {
    kv_run runs[PAGES] = {{.page = 0, .length = KV_PAGE_TOKENS},
                          {.page = 1, .length = KV_PAGE_TOKENS}};
    int32_t tokens[MOST_ROWS], outputs[MOST_ROWS], position = 0;
    for (size_t s = 0; s < COUNT_OF(STEP_ROWS); s++) {
        int32_t rows = STEP_ROWS[s], skipped = s == 1;
        for (int32_t row = 0; row < rows; row++) {
            tokens[row] = (int32_t)(mix_hash(s, row) % (uint64_t)self->table.dims[1]);
            outputs[row] = row + skipped;
        }
        batch_span span = {0, rows, position, runs, PAGES};
        if (!compare_step(self, &(batch){tokens, rows, &span, 1, outputs, rows - skipped}, error))
            return false;
        position += rows - (s == 0 ? CUT_TOKENS : 0);
        runs[0].length = KV_PAGE_TOKENS - CUT_TOKENS;
        runs[1].offset = CUT_TOKENS;
    }
    return true;
}

static bool run_trial(trial *self, card *gpu, backend_config config, brisk_error *error) {
    bool attends = self->middle.kind == OP_ATTEND;
    op embed = {OP_EMBED, .embed = {&self->table, 0}};
    op keep = {OP_KEEP_OUTPUTS, .keep_outputs = {1, {attends}}};
    op ops[] = {embed, attends ? self->middle : keep, attends ? keep : self->middle};
    plan model = {.ops = ops,
                  .op_count = COUNT_OF(ops),
                  .buffer_count = 2,
                  .buffer_widths = {(int)tensor_columns(&self->table), self->output_width},
                  .logits = 1,
                  .kv_layers = attends,
                  .vocabulary_size = self->output_width};
    config.threads = 1;
    config.max_rows = config.max_outputs = MOST_ROWS;
    config.context_tokens = PAGES * KV_PAGE_TOKENS;
    config.kv_pages = PAGES;
    bool passed = executor_describe(&self->tested, &model, &config, &(backend_memory){0}, error) &&
                  executor_load(&self->tested, gpu, error);
    self->tested.wide_from_warps = 0;
    self->cpu = passed ? cpu_backend.open(&model, &config, error) : NULL;
    passed = self->cpu && compare_steps(self, error);
    cpu_backend.close(self->cpu);
    executor_free(&self->tested);
    return passed;
}

static bool test_format(card *gpu, const tensor *weights, const backend_config *config,
                        bool tested[QUANT_TYPE_LIMIT], brisk_error *error) {
    if (tested[weights->type])
        return true;
    tested[weights->type] = true;
    trial self = {.subject = quant_format_of(weights->type)->name, .table = *weights};
    self.output_width = (int)MIN(tensor_row_count(weights), TABLE_ROWS);
    int64_t dims[] = {MIN(tensor_columns(weights), 2 * BLOCK_COLUMNS), self.output_width, 1, 1};
    memcpy(self.table.dims, dims, sizeof dims);
    self.table.view = NULL;
    self.middle = (op){OP_PROJECT, .project = {0, 1, .matrix_count = 1, .matrices = {&self.table}}};
    return run_trial(&self, gpu, *config, error);
}

static bool test_attention(card *gpu, attend_op attend, const backend_config *config,
                           brisk_error *error) {
    int group = attend.heads / attend.kv_heads;
    attend.kv_heads = 1;
    while ((group + 2) * attend.kv_heads * attend.head_size % CHUNK_COLUMNS != 0)
        attend.kv_heads++;
    attend.heads = group * attend.kv_heads;
    attend.input = attend.kv_layer = 0;
    attend.output = 1;
    int width = (attend.heads + 2 * attend.kv_heads) * attend.head_size;
    float *values = malloc((size_t)width * TABLE_ROWS * sizeof *values);
    if (!values)
        return error_no_memory(error);
    for (int i = 0; i < width * TABLE_ROWS; i++)
        values[i] = (float)(4 * mix_fraction(0, i) - 2);
    trial self = {
        .subject = "attention",
        .table =
            {"self-test", QUANT_F32, QUANT_F32, 2, {width, TABLE_ROWS, 1, 1}, (uint8_t *)values},
        .middle = {OP_ATTEND, .attend = attend},
        .output_width = attend.heads * attend.head_size,
    };
    bool passed = run_trial(&self, gpu, *config, error);
    free(values);
    return passed;
}

bool self_test(card *gpu, const plan *model, const backend_config *config, brisk_error *error) {
    bool tested[QUANT_TYPE_LIMIT] = {0}, passed = true;
    int tested_head_size = 0;
    for (const op *next = model->ops; passed && next < model->ops + model->op_count; next++) {
        if (next->kind == OP_EMBED)
            passed = test_format(gpu, next->embed.table, config, tested, error);
        for (int m = 0; passed && next->kind == OP_PROJECT && m < next->project.matrix_count; m++)
            passed = test_format(gpu, next->project.matrices[m], config, tested, error);
        if (next->kind == OP_ATTEND && next->attend.head_size != tested_head_size) {
            tested_head_size = next->attend.head_size;
            passed = test_attention(gpu, next->attend, config, error);
        }
    }
    return passed;
}
