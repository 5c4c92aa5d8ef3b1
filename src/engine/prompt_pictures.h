// The images of one request: where they lie among its tokens, and which are yet to be encoded.
// A zeroed one has none.
#pragma once

#include "engine/picture_store.h"
#include "models/model.h"
#include "plan/batch.h"
#include "text/chat_messages.h"

typedef struct placed_picture {
    picture *shown; // NULL once it is known to have been dropped from the prompt
    int32_t placed; // of its tokens
    int32_t end;    // the position after its last
} placed_picture;

typedef struct prompt_pictures {
    placed_picture *items; // by their numbers in the chat
    size_t count;
    int32_t token_count;
    const float **inputs;   // for each of the prompt's positions, or NULL
    row_geometry *geometry; // likewise, and one more for the tokens after the prompt
} prompt_pictures;

// picture_intake.c. Decodes the chat's images, or finds them. library is NULL for a model that
// cannot see.
bool prompt_pictures_take(prompt_pictures *self, picture_store *library, const brisk_chat *chat,
                          uint64_t root, bool afresh, brisk_error *error);
void prompt_pictures_free(prompt_pictures *self);

// Appends the tokens of that chat, or of some of its messages. Until prompt_pictures_place, those
// of an image only give its number.
bool prompt_pictures_encode(const prompt_pictures *self, const model *loaded,
                            const brisk_chat *chat, const token_reuse *reuse, token_list *out,
                            brisk_error *error);
// Settles on these tokens as the prompt.
bool prompt_pictures_place(prompt_pictures *self, token_list *tokens, brisk_error *error);

// These two are for the step thread.

// The first picture that goes past `position` and is not yet encoded, or NULL.
picture *prompt_pictures_missing(const prompt_pictures *self, int32_t position);
// Where the last that is not yet encoded ends, or 0.
int32_t prompt_pictures_unencoded_end(const prompt_pictures *self);
