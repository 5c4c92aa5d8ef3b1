// What a matcher is made of: one set, in a store of its own.
#pragma once

#include "grammar/masks.h"
#include "grammar/stacks.h"

struct matcher {
    stack_store store; // its `work` is what the text has yet to earn back
    stack_set place;
    size_t tidy_bytes;     // what the store held when it was last tidied
    mask_cache *own_masks; // NULL until it has needed a mask that is not free
};
