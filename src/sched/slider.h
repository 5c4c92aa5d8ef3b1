// The scheduler's part in sliding a context: moving cached tokens under a new prompt, and cutting a
// sequence that has filled its capacity.
//
// What a shifted sequence holds cannot be computed again, so it is never pre-empted. It is first
// pinned: all the pages that it can come to need are counted against the pool, which so has room
// for every pinned sequence at once. Where tokens cannot be moved, they are computed again instead.
#pragma once

#include "sched/sequence.h"

typedef struct slider slider;

slider *slider_new(cache *pool);
void slider_free(slider *self);

// Pins the sequence if its next token will cut it. False if it has to wait for that.
bool slider_prepare(slider *self, sequence *line);
// Extends a new sequence's table with moved tokens, where it allows that and they are worth it.
void slider_move(slider *self, sequence *line);
// Makes room in a prepared sequence that is full, and computed to its end. If its tokens cannot be
// moved, it is left with an empty table.
void slider_cut(slider *self, sequence *line);

// Lets later sequences move what this one has computed so far.
void slider_remember(slider *self, const sequence *line);
// Releases the sequence's pages and its pin, and remembers it.
void slider_release(slider *self, sequence *line);
