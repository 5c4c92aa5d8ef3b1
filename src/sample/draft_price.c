// A row's cost is read from neighbouring steps that differ only in their drafts. That cancels what
// changes slowly: the context's length, and the machine's other work.
#include "sample/draft_price.h"

#include <stdlib.h>

static const double SPEED_MEMORY = 16; // steps
static const double COST_MEMORY = 64;  // comparisons
static const double PRIOR_ROWS = 16;
static const double MARGIN = 1.25; // for errors in the odds, so that a near thing is not drafted
// Were nothing ever drafted, a price that is too high could not come down.
static const double MOST = 0.9;
// Longer odds than these are too uncertain to gain from.
static const double LEAST = 0.15;

static int load_of(int32_t sequences) {
    int load = 0;
    while (load < PRICE_LOADS - 1 && 1 << load < sequences)
        load++;
    return load;
}

static void blend(double *average, double sample, double weight) {
    *average += (sample - *average) * weight;
}

void draft_price_note(draft_price *self, priced_step step) {
    load_record *load = &self->loads[load_of(step.sequences)];
    priced_step last = self->last;
    double weight = load->tokens > 0 ? 1 / SPEED_MEMORY : 1;
    blend(&load->tokens, step.tokens, weight);
    blend(&load->seconds, step.seconds, weight);
    blend(&load->drafting_seconds, step.drafting_seconds, weight);
    self->last = step;
    int32_t more = step.drafts - last.drafts;
    if (last.sequences != step.sequences || more == 0 || step.seconds + last.seconds <= 0)
        return;
    double growth = 2 * (step.seconds - last.seconds) / (step.seconds + last.seconds);
    load->slowdown = load->slowdown * (1 - 1 / COST_MEMORY) + (more > 0 ? growth : -growth);
    load->rows = load->rows * (1 - 1 / COST_MEMORY) + abs(more);
}

float draft_price_of_row(const draft_price *self, int32_t sequences) {
    const load_record *load = &self->loads[load_of(sequences)];
    double usual = MIN(0.12, 0.65 / sequences);
    double share = (load->slowdown + usual * PRIOR_ROWS) / (load->rows + PRIOR_ROWS);
    double step =
        load->seconds > 0 ? draft_price_of_seconds(self, sequences, load->seconds) : sequences;
    return (float)MIN(MAX(MARGIN * share * step, LEAST), MOST);
}

float draft_price_of_seconds(const draft_price *self, int32_t sequences, double seconds) {
    const load_record *load = &self->loads[load_of(sequences)];
    double whole = load->seconds + load->drafting_seconds;
    return whole > 0 ? (float)(seconds * load->tokens / whole) : 0;
}
