// Adding to a reply's parts. These give false if memory ran out.
#pragma once

#include "text/reply_form.h"

// Extends the last part if it is of this kind, and otherwise starts one. No text does nothing.
bool reply_parts_write(reply_parts *parts, part_kind kind, const char *text, size_t length);
bool reply_parts_add_call(reply_parts *parts, const char *name);
