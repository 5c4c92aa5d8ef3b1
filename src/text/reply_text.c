// Holds back unfinished UTF-8 and possible stop strings, with one Knuth-Morris-Pratt matcher for
// each stop. Held text is always the start of some stop string, so it needs no buffer.
#include "text/reply_text.h"

#include <stdlib.h>

#include "base/utf8.h"

typedef struct stop_matcher {
    char *text;
    size_t length;
    size_t *borders; // [i]: the longest proper prefix of text[0..i] that is also its suffix
    size_t matched;
} stop_matcher;

struct reply_text {
    char partial[4]; // an unfinished character
    size_t partial_length;
    const char *held;
    size_t held_length;
    const char *matched_stop;
    size_t stop_count;
    stop_matcher stops[];
};

static size_t matcher_step(const stop_matcher *stop, size_t matched, char byte) {
    while (matched > 0 && stop->text[matched] != byte)
        matched = stop->borders[matched - 1];
    return matched + (stop->text[matched] == byte);
}

static bool matcher_init(stop_matcher *stop, const char *text, size_t length) {
    stop->text = strdup(text);
    stop->length = length;
    stop->borders = calloc(length, sizeof *stop->borders);
    if (!stop->text || !stop->borders)
        return false;
    for (size_t i = 1; i < length; i++)
        stop->borders[i] = matcher_step(stop, stop->borders[i - 1], text[i]);
    return true;
}

reply_text *reply_text_new(const char *const *stops, size_t stop_count) {
    reply_text *reply = calloc(1, sizeof *reply + stop_count * sizeof reply->stops[0]);
    if (!reply)
        return NULL;
    for (size_t i = 0; i < stop_count; i++) {
        size_t length = strlen(stops[i]);
        if (length == 0 || utf8_valid_length(stops[i], length) < length)
            continue;
        if (!matcher_init(&reply->stops[reply->stop_count++], stops[i], length)) {
            reply_text_free(reply);
            return NULL;
        }
    }
    return reply;
}

void reply_text_free(reply_text *reply) {
    if (!reply)
        return;
    for (size_t i = 0; i < reply->stop_count; i++) {
        free(reply->stops[i].text);
        free(reply->stops[i].borders);
    }
    free(reply);
}

// Advances every matcher, and returns the one that decides how much text stays held.
static const stop_matcher *advance_matchers(reply_text *reply, char byte) {
    const stop_matcher *longest = &reply->stops[0];
    const stop_matcher *complete = NULL;
    for (size_t i = 0; i < reply->stop_count; i++) {
        stop_matcher *stop = &reply->stops[i];
        stop->matched = matcher_step(stop, stop->matched, byte);
        if (stop->matched > longest->matched)
            longest = stop;
        if (stop->matched == stop->length && (!complete || stop->length > complete->length))
            complete = stop;
    }
    return complete ? complete : longest;
}

static void push_valid_text(reply_text *reply, const char *text, size_t length, buffer *out) {
    if (reply->stop_count == 0) {
        buffer_append(out, text, length);
        return;
    }
    for (size_t i = 0; i < length && !reply->matched_stop; i++) {
        const stop_matcher *stop = advance_matchers(reply, text[i]);
        if (stop->matched == 0) {
            buffer_append(out, reply->held, reply->held_length);
            buffer_append_char(out, text[i]);
        } else {
            buffer_append(out, reply->held, reply->held_length + 1 - stop->matched);
        }
        reply->held = stop->text;
        reply->held_length = stop->matched;
        if (stop->matched == stop->length)
            reply->matched_stop = stop->text;
    }
}

static void push_replacement(reply_text *reply, buffer *out) {
    push_valid_text(reply, UTF8_REPLACEMENT, strlen(UTF8_REPLACEMENT), out);
}

bool reply_text_push(reply_text *reply, const char *bytes, size_t length, buffer *out) {
    for (size_t at = 0; at < length && !reply->matched_stop;) {
        reply->partial[reply->partial_length++] = bytes[at];
        int32_t code;
        size_t size = utf8_decode(reply->partial, reply->partial_length, &code);
        // A byte that breaks a character is not part of it, and is read again.
        if (size == reply->partial_length)
            at++;
        if (code == UTF8_INCOMPLETE)
            continue;
        if (code == UTF8_INVALID)
            push_replacement(reply, out);
        else
            push_valid_text(reply, reply->partial, size, out);
        reply->partial_length = 0;
    }
    return reply->matched_stop != NULL;
}

void reply_text_flush(reply_text *reply, buffer *out) {
    if (reply->partial_length > 0)
        push_replacement(reply, out);
    reply->partial_length = 0;
    if (reply->matched_stop)
        return;
    buffer_append(out, reply->held, reply->held_length);
    reply->held_length = 0;
    for (size_t i = 0; i < reply->stop_count; i++)
        reply->stops[i].matched = 0;
}

const char *reply_text_stop(const reply_text *reply) {
    return reply->matched_stop;
}
