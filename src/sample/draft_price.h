// What a draft costs, in the tokens that the same time would otherwise have made. A draft is worth
// a row if its chance of being accepted is above that price.
//
// With one stream, a step waits on memory and more rows are nearly free. With many it waits on
// arithmetic, the price nears a whole token, and speculation backs off by itself.
#pragma once

#include "base/util.h"

enum { PRICE_LOADS = 7 }; // up to 1, 2, 4 ... 64 sequences

// A step in which every sequence decoded.
typedef struct priced_step {
    int32_t sequences;
    int32_t drafts;
    int32_t tokens; // that it made
    double seconds; // in the model
    double drafting_seconds;
} priced_step;

// Moving averages.
typedef struct load_record {
    double tokens;
    double seconds;
    double drafting_seconds;
    double slowdown; // from `rows` more rows, as a share of a step's time
    double rows;
} load_record;

// A zeroed one goes by what is usual on a CPU.
typedef struct draft_price {
    load_record loads[PRICE_LOADS];
    priced_step last;
} draft_price;

void draft_price_note(draft_price *self, priced_step step);
// Of one more row, in a step of so many sequences.
float draft_price_of_row(const draft_price *self, int32_t sequences);
// Of time spent outside the model; 0 until there has been a step.
float draft_price_of_seconds(const draft_price *self, int32_t sequences, double seconds);
