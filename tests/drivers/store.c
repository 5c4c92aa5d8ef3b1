// Usage: store PATH... Prints one line of JSON for each: its metadata and tensors, or its error.
#include <stdio.h>
#include <stdlib.h>

#include "store/store.h"

static json_object *describe_item(const meta_value *value, size_t index) {
    int64_t integer;
    double real;
    if (meta_int_at(value, index, &integer))
        return json_object_new_int64(integer);
    if (meta_float_at(value, index, &real))
        return json_object_new_double(real);
    const text_view *text = (const text_view *)value->items + index;
    return json_object_new_string_len(text->data, (int)text->length);
}

static json_object *describe_meta(const store *files, const char *key) {
    const meta_value *value = store_meta(files, key);
    if (store_string(files, key))
        return json_object_new_string(store_string(files, key));
    if (!value->is_array)
        return describe_item(value, 0);
    json_object *items = json_object_new_array();
    for (size_t i = 0; i < value->count; i++)
        json_object_array_add(items, describe_item(value, i));
    return items;
}

// Has the last row's values, which are right only if the offset, type and shape all are.
static json_object *describe_tensor(const tensor *source) {
    json_object *out = json_object_new_object(), *dims = json_object_new_array(),
                *row = json_object_new_array();
    for (int i = 0; i < source->dim_count; i++)
        json_object_array_add(dims, json_object_new_int64(source->dims[i]));
    if (tensor_size(source)) {
        float *values = calloc(tensor_columns(source), sizeof *values);
        tensor_evict_rows(source, 0, tensor_row_count(source));
        tensor_decode_row(source, tensor_row_count(source) - 1, values);
        for (int64_t i = 0; i < tensor_columns(source); i++)
            json_object_array_add(row, json_object_new_double(values[i]));
        free(values);
    }
    json_object_object_add(out, "type",
                           json_object_new_string(quant_format_of(source->type)->name));
    json_object_object_add(out, "dims", dims);
    json_object_object_add(out, "last_row", row);
    return out;
}

static void describe_store(store *files, json_object *out) {
    json_object *meta = json_object_new_object(), *tensors = json_object_new_object();
    for (size_t i = 0; i < store_meta_count(files); i++) {
        const char *key = store_meta_at(files, i)->key;
        json_object_object_add(meta, key, describe_meta(files, key));
    }
    for (size_t i = 0; i < store_tensor_count(files); i++) {
        const char *name = store_tensor_at(files, i)->name;
        json_object_object_add(tensors, name, describe_tensor(store_tensor(files, name)));
    }
    json_object_object_add(out, "path", json_object_new_string(store_path(files)));
    json_object_object_add(out, "meta", meta);
    json_object_object_add(out, "tensors", tensors);
}

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        brisk_error error;
        json_object *out = json_object_new_object();
        store *files = store_open(argv[i], &error);
        if (files)
            describe_store(files, out);
        else
            json_object_object_add(out, "error", json_object_new_string(error.message));
        puts(json_object_to_json_string(out));
        json_object_put(out);
        store_close(files);
    }
    return 0;
}
