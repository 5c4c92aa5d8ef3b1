#include "server/response_format.h"

#include "base/json_parse.h"

json_object *response_format_schema(const field *schema) {
    if (field_is(schema, json_type_boolean) || field_is(schema, json_type_object))
        return json_object_get(schema->value);
    if (!field_expect(schema, json_type_object))
        return NULL;
    json_object *any_object = json_parse_constant("{\"type\": \"object\"}");
    if (!any_object)
        error_no_memory(schema->error);
    return any_object;
}

// llama-server and llama-cpp-python also take a schema beside the type.
static bool read_openai_format(const field *format, response_format *out) {
    field type = field_member(format, "type"), details = field_member(format, "json_schema");
    if (!field_expect(format, json_type_object) || !field_require(&type))
        return false;
    if (field_equals(&type, "text"))
        return true;
    bool needs_schema = field_equals(&type, "json_schema");
    if (!needs_schema && !field_equals(&type, "json_object"))
        return field_fail(&type, "must be \"text\", \"json_object\" or \"json_schema\"");
    field beside = field_member(format, "schema"), within = field_member(&details, "schema");
    const field *schema = beside.value ? &beside : &within;
    return field_expect(&details, json_type_object) && (!needs_schema || field_require(schema)) &&
           field_bool(field_member(&details, "strict"), &out->strict) &&
           (out->schema = response_format_schema(schema));
}

bool response_format_read(const field *body, response_format *out) {
    field format = field_member(body, "response_format"), bare = field_member(body, "json_schema");
    if (format.value && !read_openai_format(&format, out))
        return false;
    if (!bare.value)
        return true;
    if (out->schema)
        return field_fail(&bare, "cannot go with a 'response_format' that asks for JSON");
    out->strict = true;
    return (out->schema = response_format_schema(&bare)) != NULL;
}
