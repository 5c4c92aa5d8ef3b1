#include "backend/cpu/strips.h"

enum { PREFETCH_LEAD = 4096 };

size_t strip_scratch_size(const cpu_op *step) {
    size_t most = 0;
    for (const matrix *weights = step->matrices; weights < step->matrices + step->matrix_count;
         weights++)
        most = MAX(most, weights->strip_size + matrix_pack_scratch_size(weights));
    return ROUND_UP(sizeof(strip_scratch) + most, 64);
}

size_t prepared_size(const matrix *weights, int rows) {
    size_t blocks = (size_t)DIV_UP(weights->columns, BLOCK_COLUMNS) * (size_t)rows;
    return ROUND_UP(blocks * prepared_block_size(&weights->form), 64);
}

input_form form_for(const cpu_state *cpu, const matrix *weights, int token_count) {
    input_form form = weights->form;
    form.paired =
        cpu->kernels->pairs && can_pair(weights->shape) && token_count >= EXPAND_MIN_TOKENS;
    return form;
}

static bool same_form(const input_form *a, const input_form *b) {
    return a->bf16 == b->bf16 && a->int16 == b->int16 && a->group == b->group &&
           a->span == b->span && a->limit == b->limit && a->zero == b->zero &&
           a->paired == b->paired && a->unit == b->unit;
}

void prepared_place(prepared_rows *list, int index, const matrix *weights, uint8_t **memory) {
    prepared_rows *placed = &list[index];
    const prepared_rows *same = list;
    while (same < placed && !same_form(&same->form, &placed->form))
        same++;
    placed->shared = same < placed;
    placed->blocks = placed->shared ? same->blocks : *memory;
    if (!placed->shared)
        *memory += prepared_size(weights, placed->stride);
}

void prepared_fill(const cpu_state *cpu, const prepared_rows *list, int count, int row,
                   const input_row *input) {
    for (const prepared_rows *rows = list; rows < list + count; rows++)
        if (!rows->shared)
            cpu->kernels->prepare(input, &rows->form, prepared_block(rows, 0, row),
                                  (size_t)rows->stride);
}

void strip_multiply(const cpu_state *cpu, const matrix *weights, int strip,
                    const prepared_rows *inputs, int first_token, int token_count,
                    strip_scratch *scratch, int into) {
    if (!weights->packed)
        matrix_pack_strip(weights, strip, scratch->strip + weights->strip_size, scratch->strip);
    cpu->kernels->multiply[weights->id](&(strip_product){
        .weights = weights->packed ? weights->packed + strip * weights->strip_size : scratch->strip,
        .levels = weights->levels,
        .form = &inputs->form,
        .columns = weights->columns,
        .token_count = token_count,
        .inputs = prepared_block(inputs, 0, first_token),
        .input_stride = (size_t)inputs->stride,
        .results = scratch->results[into],
        .prefetch_lead = cpu->streams_unaided && token_count <= 2 ? 0 : PREFETCH_LEAD,
    });
}
