// Turns the bytes of a reply's tokens into text that is safe to stream: whole UTF-8, and never
// the start of a stop string. The joined text does not depend on how the bytes were chunked.
#pragma once

#include "base/buffer.h"

typedef struct reply_text reply_text;

// Copies the stop strings. Those that are empty or not UTF-8 never match. NULL without memory.
reply_text *reply_text_new(const char *const *stops, size_t stop_count);
void reply_text_free(reply_text *reply);

// Appends to out what can be released, with U+FFFD for bad bytes. Returns true once a stop string
// has matched: the text ends just before it, and later bytes are dropped. The stop string that
// ends first wins, and of those the longest.
bool reply_text_push(reply_text *reply, const char *bytes, size_t length, buffer *out);
// Ends the reply: releases what is held, with U+FFFD for an unfinished character.
void reply_text_flush(reply_text *reply, buffer *out);
// The stop string that matched, or NULL.
const char *reply_text_stop(const reply_text *reply);
