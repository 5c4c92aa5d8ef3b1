// The ops that fill, norm and move whole rows.
#include "backend/ref/state.h"

void ref_embed(reference *self, const embed_op *embed) {
    for (int32_t row = 0; row < self->row_count; row++) {
        if (self->step->tokens[row] < 0)
            continue;
        float *out = ref_row(self, embed->output, row);
        tensor_decode_row(embed->table, self->step->tokens[row], out);
        for (int64_t i = 0; embed->scale != 0 && i < tensor_columns(embed->table); i++)
            out[i] *= embed->scale;
    }
}

void ref_layer_norm(reference *self, const layer_norm_op *norm) {
    int width = self->model->buffer_widths[norm->input];
    tensor_decode_row(norm->bias, 0, self->work[BIAS_ROW]);
    for (int32_t row = 0; row < self->row_count; row++) {
        const float *in = ref_row(self, norm->input, row);
        float *out = ref_row(self, norm->output, row);
        double sum = 0;
        for (int i = 0; i < width; i++)
            sum += in[i];
        for (int i = 0; i < width; i++)
            out[i] = in[i] - (float)(sum / width);
        ref_normalize(self, &(rms_norm){norm->weight, norm->epsilon}, out, 1, width);
        for (int i = 0; i < width; i++)
            out[i] += self->work[BIAS_ROW][i];
    }
}

void ref_combine(reference *self, const combine_op *combine) {
    float *values = self->work[FIRST_ROW];
    for (int32_t row = 0; row < self->row_count; row++) {
        if (combine->inputs_only && self->step->tokens[row] >= 0)
            continue;
        const float *in = ref_row(self, combine->input.buffer, row) + combine->input.first;
        float *out = ref_row(self, combine->output.buffer, row) + combine->output.first;
        for (int i = 0; i < combine->width; i++)
            values[i] = in[combine->spreads ? 0 : i];
        if (combine->norm_width)
            ref_normalize(self, &combine->norm, values, combine->width / combine->norm_width,
                          combine->norm_width);
        for (int i = 0; i < combine->width; i++) {
            float x = ref_activate(combine->curve, combine->input_scale * values[i]);
            if (combine->kind != COMBINE_STORE)
                x = combine->kind == COMBINE_ADD ? out[i] + x : out[i] * x;
            out[i] = x * combine->output_scale;
        }
    }
}

static void keep_rows(reference *self, plan_buffer from, plan_buffer to) {
    const batch *work = self->step;
    for (int32_t i = 0; i < work->output_count; i++)
        memmove(ref_row(self, to, i), ref_row(self, from, work->output_rows[i]),
                sizeof(float) * self->model->buffer_widths[to]);
    self->row_count = work->output_count;
    self->kept = true;
}

void ref_keep_outputs(reference *self, const keep_outputs_op *keep) {
    for (int i = 0; i < keep->buffer_count; i++)
        keep_rows(self, keep->buffers[i], keep->buffers[i]);
}

void ref_join_rows(reference *self, const join_rows_op *join) {
    keep_rows(self, join->input, join->output);
}
