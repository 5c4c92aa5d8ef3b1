// Telling, by name alone, which mmproj files are likeliest to belong to a GGUF model.
#pragma once

#include "base/file.h"

bool is_projector_name(const char *path);
// Whether a suits the model better than b: its name has more in common, or else it is F16.
bool projector_precedes(const char *model, const char *a, const char *b);
// Adds the paths of those in the model's folder, the likeliest first. One that is named for
// some other model is left out, unless there is no other model there.
bool projectors_beside(const char *model, name_list *paths, brisk_error *error);
