// The chat formats that can be asked for by name, in place of a model's own template.
#pragma once

#include "base/error.h"

enum { CHAT_FORMAT_MAX_NAMES = 4, CHAT_FORMAT_MAX_STOPS = 2 };

typedef struct chat_format {
    const char *names[CHAT_FORMAT_MAX_NAMES]; // none for the user's own Jinja text
    const char *source; // Jinja text, or NULL for the model's own template. A named one has no BOS.
    // Texts that end a reply, for a vocabulary that has no end token for them.
    const char *stops[CHAT_FORMAT_MAX_STOPS];
    bool yields; // to the model's own template, if it has one
} chat_format;

bool chat_format_is_jinja(const char *text);
// choice is a format's name, Jinja text, which out then points to, or NULL for the model's own.
bool chat_format_choose(const char *choice, chat_format *out, brisk_error *error);
