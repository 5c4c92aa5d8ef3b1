#include "cache/marks.h"

static int32_t count_up_to(const mark_list *marks, int32_t position) {
    int32_t count = 0;
    while (count < marks->count && marks->positions[count] <= position)
        count++;
    return count;
}

bool marks_add(mark_list *marks, int32_t position) {
    if (position <= 0 || marks_rank_at(marks, position) == RANK_KEPT)
        return true;
    if (marks->count == MAX_MARKS)
        return false;
    int32_t place = count_up_to(marks, position);
    memmove(marks->positions + place + 1, marks->positions + place,
            (marks->count++ - place) * sizeof *marks->positions);
    marks->positions[place] = position;
    return true;
}

void marks_remove_first(mark_list *marks) {
    memmove(marks->positions, marks->positions + 1, --marks->count * sizeof *marks->positions);
}

int32_t marks_next(const mark_list *marks, int32_t position, page_rank least) {
    int32_t place = count_up_to(marks, position);
    int32_t next = place < marks->count ? marks->positions[place] : NO_MARK;
    if (least == RANK_KEPT || marks->spacing == 0)
        return next;
    return MIN(next, position - position % marks->spacing + marks->spacing);
}

page_rank marks_rank_at(const mark_list *marks, int32_t position) {
    return marks_next(marks, position - 1, RANK_KEPT) == position     ? RANK_KEPT
           : marks_next(marks, position - 1, RANK_SPACED) == position ? RANK_SPACED
                                                                      : RANK_PASSING;
}

void marks_cut(mark_list *marks, int32_t from, int32_t count) {
    int32_t kept = count_up_to(marks, from);
    for (int32_t i = count_up_to(marks, from + count); i < marks->count; i++)
        marks->positions[kept++] = marks->positions[i] - count;
    marks->count = kept;
}
