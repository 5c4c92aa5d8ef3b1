#include "models/weights.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/buffer.h"
#include "base/log.h"

int folder_index(folder_order order, int index) {
    if (order.period == 0 || index < order.first)
        return index;
    int within = (index - order.first) % order.period, unit = within / order.size;
    if (unit >= order.outer * order.inner)
        return index;
    return index + (unit % order.outer * order.inner + unit / order.outer - unit) * order.size;
}

int chosen_row(row_choice rows, int index) {
    return rows.first + (rows.run ? index / rows.run * rows.stride + index % rows.run : index);
}

// ---- The list's memory ----

void weights_free(weight_list *list) {
    for (size_t i = 0; i < list->allocation_count; i++)
        free(list->allocations[i]);
    free(list->allocations);
    free(list->claimed);
    free(list->items);
    *list = (weight_list){0};
}

static bool has_room(weight_reader from, bool reserved) {
    return settings_ok(from.source) && (reserved || error_no_memory(from.source->error));
}

void *weights_allocate(weight_reader from, size_t size) {
    weight_list *list = from.list;
    if (!has_room(from, ARRAY_RESERVE(list->allocations, list->allocation_capacity,
                                      list->allocation_count + 1)))
        return NULL;
    void *memory = calloc(1, MAX(size, 1));
    list->allocations[list->allocation_count++] = memory;
    has_room(from, memory != NULL);
    return memory;
}

static const tensor *add(weight_reader from, weight added) {
    weight_list *list = from.list;
    if (!has_room(from, ARRAY_RESERVE(list->items, list->capacity, list->count + 1)))
        return NULL;
    list->items[list->count++] = added;
    return added.source;
}

static void account_for(weight_reader from, const tensor *stored) {
    weight_list *list = from.list;
    if (has_room(from,
                 ARRAY_RESERVE(list->claimed, list->claimed_capacity, list->claimed_count + 1)))
        list->claimed[list->claimed_count++] = (uintptr_t)stored;
}

// ---- The files' tensors ----

// A folder's convolution has its rows in the third dimension.
static bool has_shape(const tensor *found, weight_shape shape, weight_role role) {
    return tensor_columns(found) == shape.columns &&
           (found->dims[1] == shape.rows || role == WEIGHT_RECUR_CONVOLUTION) &&
           tensor_row_count(found) == (int64_t)shape.rows * MAX(shape.count, 1);
}

tensor *weights_claim(weight_reader from, weight_id id, weight_shape shape) {
    const model_settings *source = from.source;
    tensor *found = weight_find(source->files, id);
    if (!found) {
        weight_name name = weight_name_of(id, store_format_of(source->files));
        settings_fail(source, "tensor %s is missing; download or convert the model again",
                      name.text);
    } else if (!has_shape(found, shape, id.role)) {
        settings_fail(source,
                      "tensor %s is %" PRId64 " x %" PRId64 ", but the model's settings call for "
                      "%" PRId64 " x %d; download or convert the model again",
                      found->name, tensor_row_count(found), tensor_columns(found),
                      (int64_t)shape.rows * MAX(shape.count, 1), shape.columns);
    }
    account_for(from, found);
    return settings_ok(source) ? found : NULL;
}

void weights_skip(weight_reader from, weight_id id) {
    account_for(from, weight_find(from.source->files, id));
}

// ---- Tensors of the list's own ----

static tensor *new_tensor(weight_reader from, const char *name, quant_type type,
                          weight_shape shape) {
    tensor *made = weights_allocate(from, sizeof *made);
    if (made)
        *made = (tensor){.name = name,
                         .type = type,
                         .stored_type = type,
                         .dim_count = shape.count ? 3 : 1 + (shape.rows > 1),
                         .dims = {shape.columns, shape.rows, MAX(shape.count, 1), 1}};
    return made;
}

static tensor *new_view(weight_reader from, weight_shape shape, tensor_view view) {
    size_t size = (size_t)view.source_count * sizeof(tensor *);
    tensor_view *kept = weights_allocate(from, sizeof *kept + size);
    if (!kept)
        return NULL;
    *kept = view;
    kept->sources = memcpy(kept + 1, view.sources, size);
    tensor *made = new_tensor(from, view.sources[0]->name, view.sources[0]->stored_type, shape);
    if (made)
        made->view = kept;
    return made;
}

const tensor *weights_add_view(weight_reader from, weight_id id, weight_shape shape,
                               tensor_view view) {
    return add(from, (weight){id, new_view(from, shape, view), shape});
}

const int32_t *weights_row_table(weight_reader from, row_choice rows) {
    int32_t *table = weights_allocate(from, (size_t)rows.count * sizeof *table);
    for (int i = 0; table && i < rows.count; i++)
        table[i] = chosen_row(rows, i);
    return table;
}

static const int32_t *order_table(weight_reader from, folder_order order, int count) {
    bool differs = order.outer > 1 && order.inner > 1 && !settings_are_gguf(from.source);
    int32_t *table = differs ? weights_allocate(from, (size_t)count * sizeof *table) : NULL;
    for (int i = 0; table && i < count; i++)
        table[i] = folder_index(order, i);
    return table;
}

const tensor *weights_take(weight_reader from, weight_id id, weight_shape shape) {
    tensor *found = weights_claim(from, id, shape);
    const tensor *stored = found;
    tensor_view view = {&stored, 1, order_table(from, shape.row_order, shape.rows),
                        order_table(from, shape.column_order, shape.columns)};
    if (view.rows || view.columns)
        return weights_add_view(from, id, shape, view);
    return add(from, (weight){id, found, shape});
}

float *weights_make(weight_reader from, weight_id id, weight_shape shape, const tensor **out) {
    float *values = weights_allocate(from, sizeof *values * shape.columns * shape.rows);
    tensor *made = new_tensor(from, "made at load", QUANT_F32, shape);
    if (made)
        made->data = (const uint8_t *)values;
    *out = add(from, (weight){id, made, shape});
    return *out ? values : NULL;
}

float *weights_take_floats(weight_reader from, weight_id id, weight_shape shape,
                           const tensor **out) {
    const tensor *found = weights_claim(from, id, shape);
    tensor shown = found ? *found : (tensor){0};
    tensor_view view = {&found, 1, .columns = order_table(from, shape.column_order, shape.columns)};
    shown.view = view.columns ? &view : NULL;
    float *values = weights_make(from, id, shape, out);
    bool reorders = !settings_are_gguf(from.source);
    for (int row = 0; values && row < shape.rows; row++)
        tensor_decode_row(&shown, reorders ? folder_index(shape.row_order, row) : row,
                          values + (size_t)row * shape.columns);
    return values;
}

const tensor *weights_take_part(weight_reader from, weight_id id, const tensor *whole,
                                row_choice rows, folder_order order) {
    int32_t *table = (int32_t *)weights_row_table(from, rows);
    if (!table)
        return NULL;
    tensor_view view = whole->view ? *whole->view : (tensor_view){&whole, 1};
    for (int i = 0; view.rows && i < rows.count; i++)
        table[i] = view.rows[table[i]];
    view.rows = table;
    weight_shape shape = {(int)whole->dims[0], rows.count, .row_order = order};
    return add(from, (weight){id, new_view(from, shape, view), shape, whole, rows});
}

// ---- What is left over ----

static int compare_addresses(const void *left, const void *right) {
    uintptr_t first = *(const uintptr_t *)left;
    uintptr_t second = *(const uintptr_t *)right;
    return (first > second) - (first < second);
}

// Checkpoints often carry a copy of a tied matrix, their RoPE frequencies, towers that see or hear,
// and layers past the last, which guess further tokens.
static bool is_expected(const tensor *unused, int layers) {
    static const char *const PARTS[] = {"lm_head.weight", ".inv_freq", "mtp.", "cls.output",
                                        "score.weight"};
    bool expected =
        weight_is_of_tower(unused->name) ||
        (strncmp(unused->name, "blk.", 4) == 0 && strtol(unused->name + 4, NULL, 10) >= layers);
    for (size_t i = 0; i < COUNT_OF(PARTS); i++)
        expected |= strstr(unused->name, PARTS[i]) != NULL;
    return expected;
}

void weights_warn_of_unused(weight_list *list, store *files, int layers) {
    qsort(list->claimed, list->claimed_count, sizeof *list->claimed, compare_addresses);
    for (size_t i = 0; i < store_tensor_count(files); i++) {
        const tensor *stored = store_tensor_at(files, i);
        if (!is_expected(stored, layers) &&
            !bsearch(&(uintptr_t){(uintptr_t)stored}, list->claimed, list->claimed_count,
                     sizeof(tensor *), compare_addresses)) {
            log_warning("%s: tensor %s has no place in this architecture, so replies may be wrong",
                        store_path(files), stored->name);
            break;
        }
    }
}
