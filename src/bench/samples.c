#include "bench/samples.h"

#include <math.h>
#include <stdlib.h>

#include "base/buffer.h"

void samples_add(samples *list, double value) {
    list->failed = list->failed || !ARRAY_RESERVE(list->values, list->capacity, list->count + 1);
    if (!list->failed)
        list->values[list->count++] = value;
}

void samples_free(samples *list) {
    free(list->values);
    *list = (samples){0};
}

double samples_mean(const samples *list) {
    double sum = 0;
    for (size_t i = 0; i < list->count; i++)
        sum += list->values[i];
    return sum / (double)list->count;
}

static int compare_values(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

double samples_percentile(samples *list, double percent) {
    qsort(list->values, list->count, sizeof *list->values, compare_values);
    double place = percent / 100 * (double)(list->count - 1);
    size_t below = (size_t)place, above = MIN(below + 1, list->count - 1);
    return list->values[below] +
           (place - (double)below) * (list->values[above] - list->values[below]);
}

double samples_deviation(const samples *list) {
    double mean = samples_mean(list), squares = 0;
    for (size_t i = 0; i < list->count; i++)
        squares += (list->values[i] - mean) * (list->values[i] - mean);
    return sqrt(squares / (double)(list->count - 1));
}

double samples_covered(samples *intervals) {
    size_t count = intervals->count / 2;
    if (count == 0)
        return 0;
    qsort(intervals->values, count, 2 * sizeof *intervals->values, compare_values);
    double covered = 0, reached = -INFINITY;
    for (size_t i = 0; i < count; i++) {
        double start = intervals->values[2 * i], end = intervals->values[2 * i + 1];
        covered += fmax(0, end - fmax(start, reached));
        reached = fmax(reached, end);
    }
    return covered;
}
