#include "engine/picture_encoder.h"

#include <stdlib.h>

#include "backend/backends.h"
#include "base/clock.h"
#include "base/log.h"

enum { MAX_STORE_BYTES = 512 << 20, STORE_SHARE = 16 }; // of the available memory

struct picture_encoder {
    const vision_model *eyes;
    backend *device;
    kv_run *runs;
    vision_tile tile;
    const float **inputs; // each row of the tile's
    picture *current;     // held
    int32_t next_op;
};

// ---- Fitting ----

static uint64_t gpu_bytes(const tower_setup *setup) {
    const backend_memory *memory = &setup->memory;
    return memory->gpu_weights + memory->gpu_scratch +
           memory->gpu_page[PAGE_FULL] * setup->config.kv_pages;
}

static size_t inputs_size(const vision_model *eyes) {
    return (size_t)eyes->most_rows * vision_input_width(&eyes->tower) * sizeof(float);
}

static uint64_t host_bytes(const vision_model *eyes, const tower_setup *setup) {
    const backend_memory *memory = &setup->memory;
    return memory->weights + memory->scratch + setup->store_bytes + inputs_size(eyes) +
           (memory->page[PAGE_FULL] - memory->gpu_page[PAGE_FULL]) * setup->config.kv_pages;
}

static bool fits_gpu(const vision_model *eyes, tower_setup *setup) {
    brisk_error reason;
    bool fits = setup->class->estimate(&eyes->tower, &setup->config, &setup->memory, &reason) &&
                (gpu_bytes(setup) <= setup->config.gpu.free_memory / 2 ||
                 error_set(&reason, BRISK_OUT_OF_MEMORY, "it needs most of the GPU's free memory"));
    if (!fits)
        log_warning("the vision tower stays on the CPU: %s", reason.message);
    return fits;
}

bool tower_fit(const vision_model *eyes, const backend_class *class, backend_config *language,
               uint64_t *available, tower_setup *out, brisk_error *error) {
    backend_config config = {
        .threads = language->threads,
        .kernels = language->kernels,
        .max_rows = eyes->most_rows,
        .max_outputs = eyes->most_tokens,
        .context_tokens = eyes->most_rows,
        .kv_pages = DIV_UP(eyes->most_rows, KV_PAGE_TOKENS),
        .key_type = QUANT_F16,
        .value_type = QUANT_F16,
        .gpu = language->gpu,
    };
    *out =
        (tower_setup){class, config, .store_bytes = MIN(*available / STORE_SHARE, MAX_STORE_BYTES)};
    if (class == &cuda_backend && !fits_gpu(eyes, out))
        out->class = &cpu_backend;
    if (!out->class->estimate(&eyes->tower, &config, &out->memory, error))
        return false;
    *available -= MIN(host_bytes(eyes, out), *available);
    language->gpu.free_memory -= gpu_bytes(out);
    return true;
}

// ---- Running ----

static bool allocate_batch(picture_encoder *self, int32_t pages) {
    const vision_model *eyes = self->eyes;
    size_t rows = (size_t)eyes->most_rows, width = (size_t)vision_input_width(&eyes->tower);
    vision_tile *tile = &self->tile;
    if (!(self->runs = calloc((size_t)pages, sizeof *self->runs)) ||
        !(self->inputs = calloc(rows, sizeof *self->inputs)) ||
        !(tile->tokens = calloc(rows, sizeof *tile->tokens)) ||
        !(tile->inputs = malloc(inputs_size(eyes))) ||
        !(tile->geometry = calloc(rows, sizeof *tile->geometry)) ||
        !(tile->output_rows = calloc((size_t)eyes->most_tokens, sizeof *tile->output_rows)))
        return false;
    for (int32_t page = 0; page < pages; page++)
        self->runs[page] = (kv_run){.page = page, .length = KV_PAGE_TOKENS};
    for (size_t row = 0; row < rows; row++)
        self->inputs[row] = tile->inputs + row * width;
    return true;
}

picture_encoder *picture_encoder_open(const vision_model *eyes, const tower_setup *setup,
                                      brisk_error *error) {
    picture_encoder *self = calloc(1, sizeof *self);
    if (self)
        self->eyes = eyes;
    if (!self || !allocate_batch(self, setup->config.kv_pages)) {
        picture_encoder_close(self);
        error_no_memory(error);
        return NULL;
    }
    self->device = setup->class->open(&eyes->tower, &setup->config, error);
    if (self->device)
        return self;
    picture_encoder_close(self);
    return NULL;
}

static void let_go(picture_encoder *self) {
    picture_release(self->current);
    self->current = NULL;
}

void picture_encoder_close(picture_encoder *self) {
    if (!self)
        return;
    let_go(self);
    if (self->device)
        self->device->class->close(self->device);
    free(self->runs);
    free(self->tile.tokens);
    free(self->tile.inputs);
    free(self->tile.geometry);
    free(self->tile.output_rows);
    free(self->inputs);
    free(self);
}

const backend *picture_encoder_backend(const picture_encoder *self) {
    return self->device;
}

const picture *picture_encoder_current(const picture_encoder *self) {
    return self->current;
}

static void begin_tile(picture_encoder *self, picture *shown) {
    let_go(self);
    picture_hold(shown);
    self->current = shown;
    self->next_op = 0;
    vision_read_tile(self->eyes, &shown->cut, shown->encoded_tiles, &self->tile);
}

// The next layer norm, which is about half a layer on, or 0. Only the last step has output rows to
// join, so it takes all from the first join.
static int32_t next_pause(const plan *tower, int32_t from) {
    for (int32_t at = from + 1; at < tower->op_count && tower->ops[at].kind != OP_JOIN_ROWS; at++)
        if (tower->ops[at].kind == OP_LAYER_NORM)
            return at;
    return 0;
}

// Returns the outputs, which mean nothing until next_op is 0 again.
static const float *run_some_ops(picture_encoder *self, brisk_error *error) {
    const plan *tower = &self->eyes->tower;
    const vision_tile *tile = &self->tile;
    int32_t end = next_pause(tower, self->next_op);
    batch_span span = {0, tile->row_count, 0, self->runs, DIV_UP(tile->row_count, KV_PAGE_TOKENS)};
    batch work = {
        .tokens = tile->tokens,
        .row_count = tile->row_count,
        .spans = &span,
        .span_count = 1,
        .output_rows = tile->output_rows,
        .output_count = end == 0 ? tile->output_count : 0,
        .inputs = self->next_op == 0 ? self->inputs : NULL,
        .geometry = tower->rotations[0] ? tile->geometry : NULL,
        .first_op = self->next_op,
        .end_op = end,
    };
    self->next_op = end;
    const backend_class *class = self->device->class;
    return class->submit(self->device, &work, error) ? class->wait(self->device, error) : NULL;
}

bool picture_encoder_run(picture_encoder *self, picture *shown, double seconds,
                         brisk_error *error) {
    double deadline = clock_seconds() + seconds;
    if (shown != self->current)
        begin_tile(self, shown);
    const float *outputs;
    do
        outputs = run_some_ops(self, error);
    while (outputs && self->next_op > 0 && clock_seconds() < deadline);
    if (outputs && self->next_op == 0) {
        size_t count = (size_t)self->tile.output_count * self->eyes->tower.vocabulary_size;
        memcpy(shown->outputs + shown->encoded_tiles * count, outputs, count * sizeof *outputs);
        picture_finish_tile(shown);
    }
    if (!outputs || self->next_op == 0)
        let_go(self);
    return outputs != NULL;
}
