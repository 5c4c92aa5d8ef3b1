// Reading GGUF metadata as C values.
#include "store/loading.h"

size_t meta_type_size(meta_type type) {
    static const uint8_t SIZES[] = {[META_U8] = 1,  [META_I8] = 1,  [META_BOOL] = 1, [META_U16] = 2,
                                    [META_I16] = 2, [META_U32] = 4, [META_I32] = 4,  [META_F32] = 4,
                                    [META_U64] = 8, [META_I64] = 8, [META_F64] = 8};
    return (unsigned)type < COUNT_OF(SIZES) ? SIZES[type] : 0;
}

typedef union number {
    uint64_t u64;
    int64_t i64;
    int32_t i32;
    int16_t i16;
    int8_t i8;
    float f32;
    double f64;
} number;

static bool number_at(const meta_value *value, size_t index, number *out) {
    if (!value || value->type == META_STRING || index >= value->count)
        return false;
    size_t size = meta_type_size(value->type);
    out->u64 = 0;
    memcpy(out, (const uint8_t *)value->items + index * size, size);
    return true;
}

bool meta_int_at(const meta_value *value, size_t index, int64_t *out) {
    number item;
    if (!number_at(value, index, &item) || value->type == META_F32 || value->type == META_F64 ||
        (value->type == META_U64 && item.u64 > INT64_MAX))
        return false;
    *out = value->type == META_I8    ? item.i8
           : value->type == META_I16 ? item.i16
           : value->type == META_I32 ? item.i32
                                     : item.i64;
    return true;
}

bool meta_float_at(const meta_value *value, size_t index, double *out) {
    int64_t integer;
    number item;
    if (meta_int_at(value, index, &integer))
        *out = (double)integer;
    else if (number_at(value, index, &item))
        *out = value->type == META_F32   ? item.f32
               : value->type == META_F64 ? item.f64
                                         : (double)item.u64;
    else
        return false;
    return true;
}

static const meta_value *find_scalar(const store *files, const char *key) {
    const meta_value *value = store_meta(files, key);
    return value && !value->is_array ? value : NULL;
}

bool store_int(const store *files, const char *key, int64_t *out) {
    return meta_int_at(find_scalar(files, key), 0, out);
}

const char *store_string(const store *files, const char *key) {
    const meta_value *value = find_scalar(files, key);
    return value && value->type == META_STRING ? ((const text_view *)value->items)->data : NULL;
}
