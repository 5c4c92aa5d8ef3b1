// The positions in a sequence that a later one is likely to resume from.
//
// Keys and values that are kept whole can be resumed from anywhere. A window or a recurrent state
// has to be kept for each such position, so only these are.
#pragma once

#include "base/util.h"

enum { MAX_MARKS = 24, NO_MARK = INT32_MAX };

// How long what nobody holds is worth keeping. The lowest goes first.
typedef enum page_rank {
    RANK_PASSING, // near no mark
    RANK_SPACED,  // for one of the evenly spaced marks
    RANK_KEPT,
    RANK_COUNT,
} page_rank;

// The request that pages are kept for. Once its next turn comes, they are of little more use.
typedef struct keeper {
    int64_t id; // 0 for none
    int32_t prompt_length;
    int32_t next_turn; // the earliest that that turn resumes
} keeper;

// A zeroed one has none.
typedef struct mark_list {
    int32_t positions[MAX_MARKS]; // ascending
    int32_t count;
    int32_t spacing;   // unless 0, each multiple of it is a lesser mark
    int32_t next_turn; // the one for the chat's next turn; 0 if that will have the whole prompt
} mark_list;

// False if there is no room.
bool marks_add(mark_list *marks, int32_t position);
void marks_remove_first(mark_list *marks);
// The first after this position, of that rank or a higher one; or NO_MARK.
int32_t marks_next(const mark_list *marks, int32_t position, page_rank least);
page_rank marks_rank_at(const mark_list *marks, int32_t position);
// Follows a cut of `count` tokens at `from`.
void marks_cut(mark_list *marks, int32_t from, int32_t count);
