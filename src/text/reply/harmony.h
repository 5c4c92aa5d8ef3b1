// Suiting a request to gpt-oss, whose template has three levels of effort and no way to stop
// thinking.
#pragma once

#include "text/reply/form.h"

// A prompt that ends so leaves the model the choice between a call and an answer.
#define HARMONY_THOUGHT_SKIPPED HARMONY_ANALYSIS HARMONY_NO_THOUGHT HARMONY_END HARMONY_SPEAKER

// The form must have its tools and its calls. False without memory.
bool harmony_prepare(reply_form *form, brisk_chat *chat);
// The template refuses an earlier reply that has a header in it, as one does that kept its
// reasoning in the text. Works in place, and gives the new length.
size_t harmony_remove_headers(char *text, size_t length);
