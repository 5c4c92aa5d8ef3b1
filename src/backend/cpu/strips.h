// What projections and experts share: rounded input rows, and multiplying a strip by them.
#pragma once

#include "backend/cpu/state.h"

enum {
    TASK_MAX_TOKENS = 256, // keeps a task's results, and much of its input, in the L2 cache
    TASKS_PER_THREAD = 4,
    PREPARE_ROWS = 4, // of a task
};

// Rows in the form that a matrix multiplies.
typedef struct prepared_rows {
    input_form form;
    uint8_t *blocks; // [block][stride]
    int stride;
    bool shared; // with other prepared_rows, which fill them
} prepared_rows;

typedef struct strip_scratch {
    float results[2][TASK_MAX_TOKENS * MAX_STRIP_ROWS];
    uint8_t strip[]; // for a matrix that is not packed, followed by the packer's scratch
} strip_scratch;

// Enough for any of the op's matrices; a multiple of 64.
size_t strip_scratch_size(const cpu_op *step);

static inline size_t prepared_block_size(const input_form *form) {
    return form->group ? sizeof(input_block) : sizeof(float_block);
}

static inline uint8_t *prepared_block(const prepared_rows *rows, int block, int row) {
    return rows->blocks + ((size_t)block * rows->stride + row) * prepared_block_size(&rows->form);
}

size_t prepared_size(const matrix *weights, int rows);
// The form in which so many tokens at once meet a matrix.
input_form form_for(const cpu_state *cpu, const matrix *weights, int token_count);
// Gives list[index], whose form and stride are set, the blocks of an earlier entry with that form,
// or else new ones from *memory.
void prepared_place(prepared_rows *list, int index, const matrix *weights, uint8_t **memory);
void prepared_fill(const cpu_state *cpu, const prepared_rows *list, int count, int row,
                   const input_row *input);

// Into scratch->results[into].
void strip_multiply(const cpu_state *cpu, const matrix *weights, int strip,
                    const prepared_rows *inputs, int first_token, int token_count,
                    strip_scratch *scratch, int into);
