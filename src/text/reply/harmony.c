// What gpt-oss's template needs changed in a chat's variables, tools and earlier replies.
#include "text/reply/harmony.h"

#include <json-c/linkhash.h>

#include "base/json_parse.h"
#include "text/chat_messages.h"

static bool is_word(json_object *value, const char *word) {
    return json_object_is_type(value, json_type_string) &&
           strcmp(json_object_get_string(value), word) == 0;
}

static bool thinking_is_off(const brisk_chat *chat) {
    json_object *enabled = member_of(chat->variables, "enable_thinking");
    return json_object_is_type(enabled, json_type_boolean) && !json_object_get_boolean(enabled);
}

static bool set_effort(brisk_chat *chat) {
    json_object *asked = member_of(chat->variables, "reasoning_effort");
    const char *known = NULL;
    if (thinking_is_off(chat) || is_word(asked, "none") || is_word(asked, "minimal"))
        known = "low";
    else if (is_word(asked, "xhigh") || is_word(asked, "max"))
        known = "high";
    return !known || put_member(chat->variables, "reasoning_effort", json_object_new_string(known));
}

// Beside a list of choices, the template joins a default to its text, and so needs a string.
static bool spell_default(json_object *properties, const char *key, json_object *schema) {
    json_object *given;
    if (!(member_of(schema, "enum") || member_of(schema, "oneOf")) ||
        !json_object_object_get_ex(schema, "default", &given) ||
        json_object_is_type(given, json_type_string))
        return true;
    const char *text = json_text(given, JSON_C_TO_STRING_PLAIN, NULL);
    json_object *copy = text ? copy_members(schema) : NULL;
    return put_member(properties, key, copy) &&
           put_member(copy, "default", json_object_new_string(text));
}

// The request's own JSON is borrowed, so what changes is copied.
static bool spell_defaults(const tool *offered) {
    json_object *given = member_of(offered->parameters, "properties");
    if (!json_object_is_type(given, json_type_object))
        return true;
    json_object *copy = copy_members(given);
    bool spelled = copy != NULL;
    json_object_object_foreach(given, key, schema) {
        spelled = spelled && spell_default(copy, key, schema);
    }
    return put_member(offered->parameters, "properties", copy) && spelled;
}

bool harmony_prepare(reply_form *form, brisk_chat *chat) {
    if (thinking_is_off(chat))
        chat->reply_opening = form->calls ? HARMONY_THOUGHT_SKIPPED : HARMONY_FINAL;
    for (size_t i = 0; i < form->tools.count; i++)
        if (!spell_defaults(&form->tools.items[i]))
            return false;
    return set_effort(chat);
}

static size_t length_at(const char *text, size_t length, const char *word) {
    return length >= strlen(word) && memcmp(text, word, strlen(word)) == 0 ? strlen(word) : 0;
}

size_t harmony_remove_headers(char *text, size_t length) {
    size_t at = 0, kept = 0, end = strlen(HARMONY_END);
    if (length_at(text, length, HARMONY_ANALYSIS)) {
        const char *answer = memmem(text, length, HARMONY_FINAL, strlen(HARMONY_FINAL));
        at = answer ? (size_t)(answer - text) : 0;
        length -= length_at(text + length - end, end, HARMONY_END);
    }
    while (at < length) {
        size_t header = length_at(text + at, length - at, HARMONY_ANALYSIS) +
                        length_at(text + at, length - at, HARMONY_FINAL);
        if (header)
            at += header;
        else
            text[kept++] = text[at++];
    }
    return kept;
}
