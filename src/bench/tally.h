// The sums and samples that figures are made from.
#pragma once

#include "bench/driver.h"
#include "bench/samples.h"

// A zeroed one is empty. Times are in seconds.
typedef struct tally {
    double seconds; // from each run's first timed request to its last token
    step_totals steps;
    double step_tokens; // that those steps generated
    bool failed;        // memory ran out

    // Of the requests whose prompts are timed.
    double prompts;
    double prompt_tokens;
    double cached_tokens;
    double computed_tokens; // of those that got a token
    bool lacks_prompt_count;
    bool lacks_cached_count;
    samples first_waits;
    double prompt_seconds; // in which any of them waited for its first token
    double first_forward;
    double tokenize_seconds;

    // Of those among them that bring images.
    double image_prompts;
    double image_tokens;
    double encoded_tiles;
    double encode_seconds;
    bool lacks_image_count;
    bool lacks_encoding;

    // Of the requests whose replies are timed.
    double replies;
    double short_replies; // with fewer tokens than were asked for
    double output_tokens;
    double later_tokens;
    double drafted_tokens;
    double accepted_tokens;
    bool lacks_draft_count;
    int32_t most_tokens;
    bool lacks_output_count;
    samples gaps;          // between pieces, divided by the tokens in each
    double gap_seconds;    // added up over the requests
    double decode_seconds; // in which any of them was between its first token and its last
    double later_forward;
    double detokenize_seconds;
    double weight_bytes; // read in one step
    double cache_bytes;

    // One for each run that has it, in tokens a second.
    samples prefill_rates;
    samples decode_rates;
} tally;

void tally_add(tally *sum, const bench_run *run);
void tally_free(tally *sum);
