// What the commands that work on a model without an engine have in common.
#pragma once

#include "cli/options.h"
#include "models/model.h"

// name is a path or a hub name; mix may be NULL.
model *open_named_model(const settings *given, const char *name, const char *mix,
                        brisk_error *error);
// As asked, or else as many as suit the machine.
int compute_threads(const settings *given);
