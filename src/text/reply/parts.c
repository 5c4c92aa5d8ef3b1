// The list of a reply's parts.
#include "text/reply/parts.h"

#include <stdlib.h>

static reply_part *add_part(reply_parts *parts, part_kind kind) {
    if (!ARRAY_RESERVE(parts->items, parts->capacity, parts->count + 1))
        return NULL;
    parts->items[parts->count] = (reply_part){.kind = kind};
    return &parts->items[parts->count++];
}

bool reply_parts_write(reply_parts *parts, part_kind kind, const char *text, size_t length) {
    if (length == 0)
        return true;
    bool extends = parts->count > 0 && parts->items[parts->count - 1].kind == kind;
    reply_part *last = extends ? &parts->items[parts->count - 1] : add_part(parts, kind);
    if (!last)
        return false;
    buffer_append(&last->text, text, length);
    return !last->text.failed;
}

bool reply_parts_add_call(reply_parts *parts, const char *name) {
    char *copy = strdup(name);
    reply_part *added = copy ? add_part(parts, PART_TOOL_CALL) : NULL;
    if (!added) {
        free(copy);
        return false;
    }
    added->name = copy;
    buffer_append_text(&added->text, "");
    return !added->text.failed;
}

void reply_parts_free(reply_parts *parts) {
    for (size_t i = 0; i < parts->count; i++) {
        free(parts->items[i].name);
        buffer_free(&parts->items[i].text);
    }
    free(parts->items);
    *parts = (reply_parts){0};
}
