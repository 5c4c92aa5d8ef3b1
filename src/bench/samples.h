// Statistics of a list of numbers, and the time that a list of intervals covers.
#pragma once

#include "base/util.h"

// A zeroed list is empty. As with a buffer, running out of memory sets `failed`.
typedef struct samples {
    double *values;
    size_t count;
    size_t capacity;
    bool failed;
} samples;

void samples_add(samples *list, double value);
void samples_free(samples *list);

// These need at least one value.
double samples_mean(const samples *list);
// Interpolates between neighbours, as spreadsheets do. It sorts the list.
double samples_percentile(samples *list, double percent);
// Needs two.
double samples_deviation(const samples *list);

// The values are pairs of a start and an end. Time that several cover counts once. It sorts them.
double samples_covered(samples *intervals);
