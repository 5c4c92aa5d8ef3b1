// A call's arguments as a value, for the dialects that do not pass them on as text.
#pragma once

#include "text/reply_form.h"

// An object, for json_object_put. NULL if the call was cut off or its text is no JSON object, and
// also if memory ran out, which fails the reply that is being written.
json_object *call_arguments_parse(const reply_part *call, buffer *written);
