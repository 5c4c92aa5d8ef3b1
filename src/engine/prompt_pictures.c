#include "engine/prompt_pictures.h"

#include <stdlib.h>

void prompt_pictures_free(prompt_pictures *self) {
    for (size_t i = 0; i < self->count; i++)
        picture_release(self->items[i].shown);
    free(self->items);
    free(self->inputs);
    free(self->geometry);
}

// ---- Tokens ----

// Goes through the images of some messages in order.
typedef struct image_cursor {
    const brisk_chat *chat;
    size_t message;
    size_t index;
} image_cursor;

static const chat_image *next_image(image_cursor *at) {
    for (; at->message < at->chat->count; at->message++, at->index = 0)
        if (at->index < at->chat->messages[at->message].image_count)
            return &at->chat->messages[at->message].images[at->index++];
    return NULL;
}

// A template that does not place images is given the common placeholder and a line break, which the
// families that mark their images themselves do without.
static const char *find_placeholder(const vision_model *eyes, const char *text, const char *end,
                                    size_t *length) {
    const char *own = vision_placeholder(eyes);
    const char *found = memmem(text, (size_t)(end - text), own, *length = strlen(own));
    if (found)
        return found;
    *length = strlen(CHAT_IMAGE_PLACEHOLDER);
    found = memmem(text, (size_t)(end - text), CHAT_IMAGE_PLACEHOLDER, *length);
    *length += found && found + *length < end && found[*length] == '\n';
    return found;
}

// Only the template's own text can hold a placeholder. False unless there is one for each image.
static bool expand_placeholders(const prompt_pictures *self, const vision_model *eyes,
                                const brisk_chat *chat, const prompt *rendered, prompt *out) {
    image_cursor images = {chat};
    for (size_t s = 0; s < rendered->span_count; s++) {
        prompt_span span = rendered->spans[s];
        const char *text = rendered->text.data + span.start, *end = text + span.length, *found;
        size_t length;
        while (span.mark == PROMPT_TEMPLATE &&
               (found = find_placeholder(eyes, text, end, &length))) {
            const chat_image *given = next_image(&images);
            if (!given)
                return false;
            const picture *shown = self->items[given->number].shown;
            prompt_append(out, text, (size_t)(found - text), span.mark);
            vision_write_image(eyes, &shown->cut, shown->token_count, out);
            text = found + length;
        }
        prompt_append(out, text, (size_t)(end - text), span.mark);
    }
    return !next_image(&images);
}

static void number_tokens(const prompt_pictures *self, const brisk_chat *chat, int32_t *token) {
    image_cursor images = {chat};
    for (const chat_image *given; (given = next_image(&images));) {
        for (int32_t left = self->items[given->number].shown->token_count; left > 0; token++) {
            if (*token == TOKEN_IMAGE) {
                *token = -2 - (int32_t)given->number;
                left--;
            }
        }
    }
}

bool prompt_pictures_encode(const prompt_pictures *self, const model *loaded,
                            const brisk_chat *chat, const token_reuse *reuse, token_list *out,
                            brisk_error *error) {
    prompt rendered = {0}, expanded = {0};
    size_t first = out->count;
    bool has_images = next_image(&(image_cursor){chat});
    bool done = chat_template_render(loaded->chat, chat, &rendered, error);
    if (done && has_images && !expand_placeholders(self, loaded->eyes, chat, &rendered, &expanded))
        done = error_field(error, "messages",
                           "the chat template does not show each image once; put images in the "
                           "user's messages, or choose another template");
    rendered.is_for_processor = expanded.is_for_processor = loaded->has_processor;
    done = done && tokenizer_encode_prompt(loaded->vocabulary, has_images ? &expanded : &rendered,
                                           reuse, out, error);
    if (done && has_images)
        number_tokens(self, chat, out->ids + first);
    prompt_free(&rendered);
    prompt_free(&expanded);
    return done;
}

// Takes tokens that still give their images' numbers. Images that have geometry lie in one piece.
static bool lay_out_geometry(prompt_pictures *self, const token_list *tokens) {
    const vision_model *eyes = picture_eyes(self->items[0].shown);
    size_t first = 0;
    while (first < tokens->count && tokens->ids[first] >= 0)
        first++;
    if (!vision_has_geometry(eyes) || first == tokens->count)
        return true;
    if (!(self->geometry = calloc(tokens->count + 1, sizeof *self->geometry)))
        return false;
    // Each turn begins at a position that has the geometry of text.
    for (size_t position = first; position < tokens->count;) {
        row_geometry *place = self->geometry + position, text = *place;
        if (tokens->ids[position] >= 0) {
            self->geometry[++position] = text;
            continue;
        }
        const picture *shown = self->items[-2 - tokens->ids[position]].shown;
        for (int32_t i = 0; i <= shown->token_count; i++) {
            place[i] = vision_token_geometry(eyes, &shown->cut, i);
            for (int axis = 0; axis < ROPE_AXES; axis++)
                place[i].shifts[axis] += text.shifts[axis];
        }
        position += (size_t)shown->token_count;
    }
    return true;
}

bool prompt_pictures_place(prompt_pictures *self, token_list *tokens, brisk_error *error) {
    if (self->count == 0)
        return true;
    self->inputs = calloc(tokens->count, sizeof *self->inputs);
    if (!self->inputs || !lay_out_geometry(self, tokens))
        return error_no_memory(error);
    for (size_t position = 0; position < tokens->count; position++) {
        if (tokens->ids[position] >= 0)
            continue;
        placed_picture *item = &self->items[-2 - tokens->ids[position]];
        tokens->ids[position] = picture_token(item->shown, item->placed);
        self->inputs[position] = item->shown->rows[item->placed++];
        item->end = (int32_t)position + 1;
        self->token_count++;
    }
    for (placed_picture *item = self->items; item < self->items + self->count; item++) {
        if (item->placed == 0) {
            picture_release(item->shown);
            item->shown = NULL;
        }
    }
    return true;
}

picture *prompt_pictures_missing(const prompt_pictures *self, int32_t position) {
    for (size_t i = 0; i < self->count; i++)
        if (self->items[i].end > position && !picture_is_encoded(self->items[i].shown))
            return self->items[i].shown;
    return NULL;
}

int32_t prompt_pictures_unencoded_end(const prompt_pictures *self) {
    for (size_t i = self->count; i-- > 0;)
        if (self->items[i].shown && !picture_is_encoded(self->items[i].shown))
            return self->items[i].end;
    return 0;
}
