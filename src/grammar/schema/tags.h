// Telling the branches of a oneOf apart by what they list, without comparing every pair.
#pragma once

#include "grammar/schema/shape.h"

// Takes the loose shapes of each branch. No value fits two of the branches that get true.
const bool *tags_set_apart(compiler *c, const shape_list *branches, size_t count);
