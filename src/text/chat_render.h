// One parsed chat template, and how conversations must be shaped to suit it.
#pragma once

#include "text/chat_messages.h"
#include "text/jinja/jinja.h"
#include "text/reply/syntax.h"

// Where a template cannot take what clients send. All false passes conversations on unchanged.
typedef struct chat_quirks {
    bool developer_is_system;
    bool merges_leading;        // it takes only one instruction at the start
    bool folds_leading;         // it takes none, so they join the first user turn
    bool folds_later;           // instructions in mid-chat join the user turn next to them
    bool arguments_as_text;     // it wants a call's arguments as JSON text
    bool wraps_bad_arguments;   // it wants an object even when they do not parse
    bool calls_without_content; // it shows calls only if the content is none
    bool images_as_parts;       // it writes the placeholders itself, from a list of parts
    bool text_as_parts;         // it shows no content that is not such a list
    bool reasoning_as_part;     // it shows reasoning only as an item of such a list
    bool short_call_ids;        // it insists on nine letters or digits
    bool one_call_a_turn;
    bool no_user_after_result; // it wants the assistant to speak first
    bool no_text_with_calls;   // it has no place for text before them, but for reasoning
    bool results_with_calls;   // it wants them in the assistant's message, as tool_responses
    const call_syntax *calls;
} chat_quirks;

// Neither a model's template nor a conversation is trusted, so a render is bounded.
typedef struct render_limits {
    size_t steps;
    size_t bytes; // of memory
    size_t output;
} render_limits;

typedef struct chat_renderer {
    jinja_template *parsed;
    json_object *special_tokens; // strings by variable name; borrowed
    chat_quirks quirks;
    render_limits base_limits; // for an empty conversation; they grow with its size
} chat_renderer;

bool chat_renderer_run(const chat_renderer *renderer, const brisk_chat *chat, prompt *out,
                       brisk_error *error);
// Sets the quirks by rendering small conversations. Fails only if memory runs out.
bool chat_renderer_probe(chat_renderer *renderer, const char *source, brisk_error *error);
