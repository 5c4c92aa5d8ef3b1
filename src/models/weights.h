// The tensors that a plan uses. Whatever the files, they are listed as a GGUF file would hold them,
// so that one plan suits both formats, gives the same bits from both, and can be written out.
//
// Failures go to source->error, after which these functions give NULL.
#pragma once

#include "models/settings.h"
#include "models/weight_names.h"

// How a folder orders rows or columns. In each `period` of them from `first` on, it starts with
// [outer][inner][size] where GGUF has [inner][outer][size]. All zero for GGUF's own order.
typedef struct folder_order {
    int first;
    int period;
    int outer;
    int inner;
    int size;
} folder_order;

int folder_index(folder_order order, int index);

// Runs of `run` rows, `stride` apart, from `first` on. With a run of 0 they are consecutive.
typedef struct row_choice {
    int first;
    int count;
    int run;
    int stride;
} row_choice;

int chosen_row(row_choice rows, int index);

typedef struct weight_shape {
    int columns;
    int rows;  // 1 for a vector
    int count; // of the matrices in a stack; 0 for no stack
    folder_order row_order;
    folder_order column_order;
} weight_shape;

typedef struct weight {
    weight_id id;
    tensor *source;
    weight_shape shape;
    const tensor *whole; // unless NULL, the listed tensor that this is only a part of
    row_choice part;
} weight;

typedef struct weight_list {
    weight *items;
    size_t count, capacity;
    uintptr_t *claimed; // the addresses of the files' tensors that are accounted for
    size_t claimed_count, claimed_capacity;
    void **allocations;
    size_t allocation_count, allocation_capacity;
} weight_list;

// A list being filled.
typedef struct weight_reader {
    const model_settings *source;
    weight_list *list;
} weight_reader;

void weights_free(weight_list *list);

// Lists a tensor that must be there with this shape.
const tensor *weights_take(weight_reader from, weight_id id, weight_shape shape);
// The same as floats of the list's own, for the caller to change. They are never quantised.
float *weights_take_floats(weight_reader from, weight_id id, weight_shape shape,
                           const tensor **out);
// Lists zeroed floats that no file holds.
float *weights_make(weight_reader from, weight_id id, weight_shape shape, const tensor **out);
// Lists some rows of a listed matrix.
const tensor *weights_take_part(weight_reader from, weight_id id, const tensor *whole,
                                row_choice rows, folder_order order);
// Accounts for a tensor, if there is one, that the plan does not need.
void weights_skip(weight_reader from, weight_id id);

// A tensor that nothing uses suggests a variant of the family that would compute something else.
void weights_warn_of_unused(weight_list *list, store *files, int layers);

// ---- For those who arrange tensors themselves ----

// Zeroed, and freed with the list.
void *weights_allocate(weight_reader from, size_t size);
// Finds, checks and accounts for a tensor, without listing it.
tensor *weights_claim(weight_reader from, weight_id id, weight_shape shape);
// Lists a view, whose tables must last as long as the list.
const tensor *weights_add_view(weight_reader from, weight_id id, weight_shape shape,
                               tensor_view view);
// The table of rows for a view.
const int32_t *weights_row_table(weight_reader from, row_choice rows);
