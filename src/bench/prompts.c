// A prompt file is read as a run of JSON values, so that one which an editor has spread over
// several lines, or gathered into an array, means the same.
#include "bench/prompts.h"

#include <json-c/json_tokener.h>
#include <limits.h>
#include <stdlib.h>

#include "server/json_read.h"

#define EXPECTED "write one {\"prompt\": \"...\"} on each line"

static user_prompt *add_empty(user_prompts *list, brisk_error *error) {
    if (!ARRAY_RESERVE(list->items, list->capacity, list->count + 1)) {
        error_no_memory(error);
        return NULL;
    }
    list->items[list->count] = (user_prompt){0};
    return &list->items[list->count++];
}

bool user_prompts_add(user_prompts *list, const char *text, brisk_error *error) {
    user_prompt *added = add_empty(list, error);
    return added && name_list_add(&added->turns, text, error);
}

static bool add_turn(user_prompt *out, field turn) {
    const char *text = "";
    if (!field_string(turn, &text))
        return false;
    return *text ? name_list_add(&out->turns, text, turn.error) : field_fail(&turn, "is empty");
}

static bool add_turns(user_prompt *out, field given) {
    for (size_t i = 0; i < field_count(&given); i++)
        if (!add_turn(out, field_item(&given, i)))
            return false;
    return field_count(&given) > 0 || add_turn(out, given);
}

// A table's empty cell is exported as "", and means no image.
static bool add_image(user_prompt *out, const char *folder, field given) {
    const char *path = "";
    return field_string(given, &path) &&
           (!*path || media_list_add(&out->images, folder, path, given.error));
}

static bool add_images(user_prompt *out, const char *folder, field given) {
    for (size_t i = 0; i < field_count(&given); i++)
        if (!add_image(out, folder, field_item(&given, i)))
            return false;
    return field_is(&given, json_type_array) || add_image(out, folder, given);
}

static bool add_record(user_prompts *list, const char *folder, const field *record) {
    field given = field_member(record, "prompt");
    if (!given.value)
        return error_field(record->error, "prompt", "there is no \"prompt\"; " EXPECTED);
    user_prompt *added = add_empty(list, record->error);
    if (!added || !add_turns(added, given) ||
        !add_images(added, folder, field_member(record, "media")))
        return false;
    added->is_chat = field_count(&given) > 0 || added->images.count > 0;
    return true;
}

static bool add_records(user_prompts *list, const char *folder, json_object *value,
                        brisk_error *error) {
    field root = {.value = value, .error = error};
    if (!field_is(&root, json_type_array))
        return add_record(list, folder, &root);
    for (size_t i = 0; i < field_count(&root); i++) {
        field record = {.value = field_item(&root, i).value, .error = error};
        if (!add_record(list, folder, &record))
            return error_prefix(error, "item %zu", i + 1);
    }
    return true;
}

// Reads the value at *at, and moves past it. text ends at a terminator.
static bool read_value(user_prompts *list, const char *folder, json_tokener *parser,
                       const char **at, const char *end, brisk_error *error) {
    if (**at != '{' && **at != '[')
        return error_field(error, "prompt", "this is not a JSON object; " EXPECTED);
    json_tokener_reset(parser);
    json_object *value = json_tokener_parse_ex(parser, *at, (int)MIN(end - *at + 1, INT_MAX));
    enum json_tokener_error cause = json_tokener_get_error(parser);
    if (cause != json_tokener_success)
        return error_field(error, "prompt", "this is not valid JSON (%s); " EXPECTED,
                           json_tokener_error_desc(cause));
    *at += MIN(json_tokener_get_parse_end(parser), (size_t)(end - *at));
    bool added = add_records(list, folder, value, error);
    json_object_put(value);
    return added;
}

// Files joined with cat have byte-order marks inside.
static const char *skip_filler(const char *at) {
    static const char mark[] = "\xEF\xBB\xBF";
    for (;; at += strlen(mark)) {
        at += strspn(at, " \t\n,");
        if (strncmp(at, mark, strlen(mark)) != 0)
            return at;
    }
}

static size_t line_number(const char *text, const char *at) {
    size_t line = 1;
    for (; text < at; text++)
        line += *text == '\n';
    return line;
}

static bool read_values(user_prompts *list, const char *path, const char *text, const char *end,
                        brisk_error *error) {
    json_tokener *parser = json_tokener_new();
    if (!parser)
        return error_no_memory(error);
    char *folder = path_parent(path);
    bool valid = folder || error_no_memory(error);
    for (const char *at = skip_filler(text); valid && at < end; at = skip_filler(at)) {
        const char *start = at;
        valid = read_value(list, folder, parser, &at, end, error) ||
                error_prefix(error, "%s, line %zu", path, line_number(text, start));
    }
    free(folder);
    json_tokener_free(parser);
    return valid;
}

bool user_prompts_read(user_prompts *list, const char *path, brisk_error *error) {
    size_t length, count_before = list->count;
    char *text = file_read_text(path, &length, error);
    bool valid = text && read_values(list, path, text, text + length, error);
    free(text);
    return valid && (list->count > count_before ||
                     error_field(error, "prompt", "%s has no prompts; " EXPECTED, path));
}

void user_prompts_free(user_prompts *list) {
    for (size_t i = 0; i < list->count; i++) {
        name_list_free(&list->items[i].turns);
        media_list_free(&list->items[i].images);
    }
    free(list->items);
    *list = (user_prompts){0};
}
