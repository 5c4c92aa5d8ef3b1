// Text as editors and shells save it, Windows' included.
#pragma once

#include "base/buffer.h"
#include "base/error.h"

// Drops a byte-order mark, and turns UTF-16 into UTF-8. Other bytes stay as they are.
bool encoding_to_utf8(buffer *text, brisk_error *error);
// Fails, naming the place, unless the text is UTF-8. A last character that was cut short passes.
bool encoding_check_utf8(const buffer *text, brisk_error *error);
// Turns CRLF and CR into LF.
void encoding_unify_line_ends(buffer *text);
