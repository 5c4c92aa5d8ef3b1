// Tensors stream through one slab of memory, which all threads fill and the calling one writes.
#include "models/export.h"

#include <stdlib.h>

#include "base/pool.h"
#include "models/export_metadata.h"

// A slab has room for any model's row: MAX_VOCABULARY floats is the longest.
enum { SLAB_BYTES = sizeof(float) * MAX_VOCABULARY, SLAB_ROWS = 4096, TASK_ROWS = 8 };

typedef struct exporter {
    const model *loaded;
    const export_options *options;
    const char *path;
    gguf_writer *writer;
    pool *workers;
    uint8_t *slab;
    uint64_t done_bytes;
    uint64_t total_bytes;
} exporter;

typedef struct slab_job {
    const tensor *source;
    int64_t first_row;
    int64_t row_count;
    uint8_t *out;
} slab_job;

static void convert_rows(void *context, int task, int thread) {
    (void)thread;
    const slab_job *job = context;
    size_t size = tensor_row_size(job->source);
    for (int64_t row = task * TASK_ROWS; row < MIN((task + 1) * TASK_ROWS, job->row_count); row++) {
        uint8_t *out = job->out + row * size;
        memmove(out, tensor_rows(job->source, job->first_row + row, 1, out), size);
    }
}

static bool write_bytes(exporter *self, const void *bytes, size_t size, brisk_error *error) {
    if (!gguf_writer_write(self->writer, bytes, size, error))
        return false;
    self->done_bytes += size;
    const export_options *options = self->options;
    if (options->progress &&
        !options->progress(options->progress_user, self->path, self->done_bytes, self->total_bytes))
        return error_set(error, BRISK_CANCELLED, "%s was not written: cancelled", self->path);
    return true;
}

static bool write_matrix(exporter *self, const tensor *source, brisk_error *error) {
    size_t row_size = tensor_row_size(source);
    int64_t rows = tensor_row_count(source);
    int64_t step = MIN(SLAB_BYTES / row_size, SLAB_ROWS);
    for (int64_t first = 0; first < rows; first += step) {
        slab_job job = {source, first, MIN(step, rows - first), self->slab};
        pool_run(self->workers, (int)DIV_UP(job.row_count, TASK_ROWS), convert_rows, &job);
        tensor_evict_rows(source, first, job.row_count);
        if (!write_bytes(self, self->slab, job.row_count * row_size, error))
            return false;
    }
    return true;
}

static bool write_vector(exporter *self, const tensor *source, brisk_error *error) {
    tensor_decode_row(source, 0, (float *)self->slab);
    return write_bytes(self, self->slab, tensor_columns(source) * sizeof(float), error);
}

// Norms and biases are F32 in GGUF.
static void declare(exporter *self, weight_id id, tensor shape) {
    weight_name name = weight_name_of(id, STORE_GGUF);
    shape.name = name.text;
    if (tensor_row_count(&shape) == 1)
        shape.type = QUANT_F32;
    gguf_writer_add_tensor(self->writer, &shape);
    self->total_bytes += tensor_size(&shape);
}

static bool write_tensors(exporter *self, brisk_error *error) {
    const weight_list *weights = &self->loaded->weights;
    const weight *end = weights->items + weights->count;
    for (const weight *each = weights->items; each < end; each++)
        if (!each->whole)
            declare(self, each->id, *each->source);
    for (const weight *each = weights->items; each < end; each++)
        if (!each->whole && !(tensor_row_count(each->source) == 1 ? write_vector : write_matrix)(
                                self, each->source, error))
            return false;
    return true;
}

bool model_export(const model *loaded, const char *path, const export_options *options,
                  brisk_error *error) {
    if (store_has_file(loaded->files, path))
        return error_set(error, BRISK_INVALID_ARGUMENT,
                         "%s is the model itself; choose another name for the output", path);
    exporter self = {
        .loaded = loaded, .options = options, .path = path, .slab = malloc(SLAB_BYTES)};
    if (!self.slab)
        return error_no_memory(error);
    self.workers = pool_new(options->threads, error);
    self.writer = self.workers ? gguf_writer_open(path, error) : NULL;
    bool ok = self.writer && export_metadata(loaded, options->name, self.writer, error) &&
              write_tensors(&self, error) && gguf_writer_finish(self.writer, error);
    gguf_writer_close(self.writer);
    pool_free(self.workers);
    free(self.slab);
    return ok;
}
