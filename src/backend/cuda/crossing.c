// Moves rows between the host and a plan's buffers. They cross the bus in long copies, and the
// GPU gathers or scatters their parts.
#include "backend/cuda/launcher.h"

static void move_parts(const executor *self, const row_format *format, bool to_buffers,
                       merge_kind merge, int32_t first, int32_t count) {
    for (const row_part *part = format->parts; part < format->parts + format->part_count; part++) {
        row_array crossing = {self->crossing + part->column, format->width};
        row_array own = self->buffers[part->buffer];
        own.values = row_at(own, first);
        combine_job job = {.input = to_buffers ? crossing : own,
                           .output = to_buffers ? own : crossing,
                           .width = part->width,
                           .merge = merge,
                           .input_scale = 1,
                           .output_scale = 1};
        launch_combine_job(self, job, count);
    }
}

void executor_put_rows(executor *self, const row_format *format, merge_kind merge, int32_t first,
                       int32_t count, const float *rows) {
    size_t width = (size_t)format->width;
    if (merge == MERGE_STORE && executor_takes_whole(self, format)) {
        card_upload(self->gpu, row_at(self->buffers[format->parts[0].buffer], first), rows,
                    count * width * sizeof *rows);
        return;
    }
    for (int32_t done = 0; done < count; done += CROSSING_ROWS) {
        int32_t some = MIN(count - done, CROSSING_ROWS);
        card_upload(self->gpu, self->crossing, rows + done * width, some * width * sizeof *rows);
        move_parts(self, format, true, merge, first + done, some);
    }
}

void executor_get_rows(executor *self, const row_format *format, int32_t count, float *rows) {
    size_t width = (size_t)format->width;
    for (int32_t done = 0; done < count; done += CROSSING_ROWS) {
        int32_t some = MIN(count - done, CROSSING_ROWS);
        move_parts(self, format, false, MERGE_STORE, done, some);
        card_download(self->gpu, rows + done * width, self->crossing, some * width * sizeof *rows);
    }
}
