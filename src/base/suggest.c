// Suggestions by edit distance.
#include "base/suggest.h"

enum { MAX_LENGTH = 40 };

// Counts insertions, deletions, replacements and swaps of neighbours.
static size_t edit_distance(const char *a, const char *b) {
    size_t rows = strnlen(a, MAX_LENGTH);
    size_t columns = strnlen(b, MAX_LENGTH);
    size_t cost[MAX_LENGTH + 1][MAX_LENGTH + 1];
    for (size_t i = 0; i <= rows; i++) {
        for (size_t j = 0; j <= columns; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            size_t best = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
            best = MIN(best, cost[i - 1][j - 1] + (a[i - 1] != b[j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    }
    return cost[rows][columns];
}

void suggestion_offer(suggestion *nearest, const char *candidate) {
    const char *typed = nearest->typed + strspn(nearest->typed, "-");
    const char *name = candidate + strspn(candidate, "-");
    size_t length = strlen(typed);
    bool abbreviated = length >= 3 && strncmp(typed, name, length) == 0;
    size_t distance = abbreviated ? name[length] != '\0' : edit_distance(typed, name);
    if (distance <= length / 3 && (!nearest->best || distance < nearest->distance)) {
        nearest->best = candidate;
        nearest->distance = distance;
    }
}
