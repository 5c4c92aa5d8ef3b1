#include "grammar/schema/document.h"

#include <ctype.h>
#include <json-c/linkhash.h>
#include <stdlib.h>
#include <xxhash.h>

enum { MAX_NAMED = 100 }; // of the keywords that are passed over

typedef struct place {
    json_object *json;
    const struct place *parent;
    const char *key;
    const char *base; // the address that references here are relative to
} place;

static void **place_slot(compiler *c, json_object *part) {
    return memo_slot(c, &c->places, &part, sizeof(json_object *));
}

static void **address_slot(compiler *c, const char *address) {
    return memo_slot(c, &c->addresses, address, strlen(address));
}

// How much of the base stays in front of the reference.
static size_t kept_of_base(const char *base, const char *reference) {
    if (reference[0] == '#' || reference[0] == '\0')
        return strlen(base);
    if (reference[strcspn(reference, ":/?#")] == ':')
        return 0;
    if (reference[0] == '/') {
        const char *host = strstr(base, "://");
        return host ? (size_t)(host + 3 - base) + strcspn(host + 3, "/") : 0;
    }
    const char *slash = strrchr(base, '/');
    return slash ? (size_t)(slash + 1 - base) : 0;
}

static char *join_address(compiler *c, const char *base, const char *reference) {
    int kept = (int)kept_of_base(base, reference);
    if (strncmp(reference, "./", 2) == 0)
        reference += 2;
    return compiler_format(c, "%.*s%s", kept, base, reference);
}

static void claim_address(compiler *c, const char *address, place *at) {
    void **slot = address_slot(c, address);
    *slot = *slot ? *slot : at;
}

static void read_addresses(compiler *c, place *at) {
    const char *id = json_plain_text(json_object_object_get(at->json, "$id"));
    if (id) {
        char *address = join_address(c, at->base, id);
        claim_address(c, address, at); // older drafts put anchors here
        address[strcspn(address, "#")] = '\0';
        claim_address(c, address, at);
        at->base = address;
    }
    const char *anchor = json_plain_text(json_object_object_get(at->json, "$anchor"));
    if (anchor)
        claim_address(c, compiler_format(c, "%s#%s", at->base, anchor), at);
}

static bool is_among(const char *key, const char *const *names) {
    while (*names && strcmp(key, *names) != 0)
        names++;
    return *names != NULL;
}

static void index_part(compiler *c, json_object *json, const place *parent, const char *key,
                       bool is_schema);

static void index_members(compiler *c, const place *at, bool is_schema) {
    static const char *const data[] = {"const", "default", "enum", "examples", NULL};
    static const char *const maps[] = {"$defs",      "definitions",       "dependentSchemas",
                                       "properties", "patternProperties", NULL};
    json_object_iter member;
    json_object_object_foreachC(at->json, member) {
        if (!is_schema || !is_among(member.key, data))
            index_part(c, member.val, at, member.key, !is_schema || !is_among(member.key, maps));
    }
}

static void index_part(compiler *c, json_object *json, const place *parent, const char *key,
                       bool is_schema) {
    if (!json || json_object_is_type(json, json_type_string) || *place_slot(c, json))
        return;
    place here = {json, parent, key, parent ? parent->base : ""};
    place *at = compiler_copy(c, &here, sizeof here);
    *place_slot(c, json) = at;
    if (!parent)
        claim_address(c, "", at);
    if (is_schema)
        read_addresses(c, at);
    compiler_enter(c);
    if (json_object_is_type(json, json_type_object))
        index_members(c, at, is_schema);
    for (size_t i = 0; i < json_item_count(json); i++)
        index_part(c, json_object_array_get_idx(json, i), at, compiler_format(c, "%zu", i), true);
    compiler_leave(c);
}

// Only when it is needed, since a tool's parameters may be compiled one by one, under one root.
static const place *place_of(compiler *c, json_object *part) {
    if (!c->is_indexed) {
        size_t depth = c->depth;
        c->depth = 0;
        index_part(c, c->job->root, NULL, NULL, true);
        index_part(c, c->job->schema, NULL, NULL, true);
        c->depth = depth;
        c->is_indexed = true;
    }
    return *place_slot(c, part);
}

static void write_path(const place *at, buffer *out) {
    if (!at || !at->parent) {
        buffer_append_char(out, '#');
        return;
    }
    write_path(at->parent, out);
    buffer_append_char(out, '/');
    for (const char *key = at->key; *key; key++)
        if (*key == '~' || *key == '/')
            buffer_append_text(out, *key == '~' ? "~0" : "~1");
        else
            buffer_append_char(out, *key);
}

const char *document_path(compiler *c, json_object *part) {
    buffer *path = compiler_buffer(c);
    write_path(place_of(c, part), path);
    return compiler_text(c, path);
}

static void decode_percents(char *text) {
    char *out = text;
    for (; *text; text++, out++) {
        *out = *text;
        if (*text == '%' && isxdigit((uint8_t)text[1]) && isxdigit((uint8_t)text[2])) {
            *out = (char)strtol((char[]){text[1], text[2], '\0'}, NULL, 16);
            text += 2;
        }
    }
    *out = '\0';
}

static void decode_tildes(char *text) {
    char *out = text;
    for (; *text; text++, out++)
        if (*text == '~' && (text[1] == '0' || text[1] == '1'))
            *out = *++text == '0' ? '~' : '/';
        else
            *out = *text;
    *out = '\0';
}

static json_object *child_at(json_object *json, const char *key) {
    if (!json_object_is_type(json, json_type_array))
        return json_object_object_get(json, key);
    char *end;
    unsigned long index = strtoul(key, &end, 10);
    return isdigit((uint8_t)*key) && !*end ? json_object_array_get_idx(json, index) : NULL;
}

void document_visit(compiler *c, json_object *part) {
    if (json_object_object_get(part, "$id"))
        place_of(c, part);
}

static json_object *follow_pointer(compiler *c, json_object *json, char *pointer) {
    decode_percents(pointer);
    strsep(&pointer, "/");
    while (json && pointer) {
        char *key = strsep(&pointer, "/");
        decode_tildes(key);
        json = child_at(json, key);
        document_visit(c, json);
    }
    return json;
}

json_object *document_resolve(compiler *c, json_object *from, const char *reference) {
    // Until an $id is met, a pointer starts at the root.
    if (!c->is_indexed && strncmp(reference, "#/", 2) == 0)
        return follow_pointer(c, c->job->root ? c->job->root : c->job->schema,
                              compiler_copy(c, reference + 1, strlen(reference + 1)));
    const place *origin = place_of(c, from);
    char *address = join_address(c, origin ? origin->base : "", reference);
    char *fragment = strchr(address, '#');
    bool has_pointer = fragment && (fragment[1] == '/' || fragment[1] == '\0');
    if (has_pointer)
        *fragment = '\0';
    const place *target = *address_slot(c, address);
    if (!target)
        return NULL;
    return has_pointer ? follow_pointer(c, target->json, fragment + 1) : target->json;
}

void document_pass_over(compiler *c, json_object *part, const char *keyword, const char *reason) {
    if (c->job->strict)
        compiler_fail(c, "%s at %s cannot be enforced: %s", keyword, document_path(c, part),
                      reason);
    uint64_t key[] = {(uintptr_t)part, XXH3_64bits(keyword, strlen(keyword))};
    void **seen = memo_slot(c, &c->passed_over, key, sizeof key);
    buffer *relaxed = c->job->relaxed;
    if (!relaxed || *seen)
        return;
    *seen = c;
    if (c->passed_over.count <= MAX_NAMED)
        buffer_printf(relaxed, "%s%s at %s", relaxed->length ? ", " : "", keyword,
                      document_path(c, part));
    else if (c->passed_over.count == MAX_NAMED + 1)
        buffer_append_text(relaxed, ", and others");
}

void document_malformed(compiler *c, json_object *part, const char *keyword) {
    document_pass_over(c, part, keyword, "its value is malformed");
}
