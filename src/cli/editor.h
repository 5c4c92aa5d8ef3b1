// Reading messages from the terminal, with line editing and recall.
#pragma once

#include "base/buffer.h"

typedef struct editor editor;

// Sets the locale, so call it before any thread starts. NULL if memory runs out.
editor *editor_open(void);
void editor_close(editor *input);
// Replaces message with the next one, which is empty after Ctrl-C. Returns false when input ends.
bool editor_read(editor *input, buffer *message);
