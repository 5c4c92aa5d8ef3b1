#include "plan/backend.h"

static bool read_kv_type(const char *field, const char *name, quant_type *type,
                         brisk_error *error) {
    *type = QUANT_F16;
    if (!name || (quant_type_from_name(name, type) && (*type == QUANT_F16 || *type == QUANT_Q8_0)))
        return true;
    return error_field(error, field, "the KV cache cannot be of type \"%s\"; use f16 or q8_0",
                       name);
}

bool backend_config_set_kv_types(backend_config *config, const char *key_type,
                                 const char *value_type, brisk_error *error) {
    return read_kv_type("key_type", key_type, &config->key_type, error) &&
           read_kv_type("value_type", value_type, &config->value_type, error);
}
