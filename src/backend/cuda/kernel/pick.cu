// Picks each output's token, by the rules of sample/sampler.c.
#include "backend/cuda/kernel/warp.cuh"

// Keys order as the logits do, with the lower token first among equals. No key is zero.
DEVICE uint64_t key_of(const float *logits, int token) {
    float logit = logits[token] + 0.0F; // makes a zero positive
    uint32_t bits = bits_of(logit <= __FLT_MAX__ ? logit : __builtin_inff());
    return (uint64_t)(bits >> 31 ? ~bits : bits | 0x80000000) << 32 | ~(uint32_t)token;
}

DEVICE int token_of(uint64_t key) {
    return (int)~(uint32_t)key;
}

DEVICE float logit_of(uint64_t key) {
    uint32_t ordered = (uint32_t)(key >> 32);
    return float_of(ordered >> 31 ? ordered & 0x7FFFFFFF : ~ordered);
}

// Puts the `wanted` largest of the keys in `best`, in order. Every thread takes part.
DEVICE void rank_keys(const uint64_t *keys, int count, int wanted, uint64_t *best) {
    if ((int)thread_index() < count) {
        uint64_t own = keys[thread_index()];
        int rank = 0;
        UNROLL_BY_8 for (int other = 0; other < count; other++) rank += keys[other] > own;
        if (rank < wanted)
            best[rank] = own;
    }
    sync_block();
}

// The k-th best of any k or more tokens is a floor for the k best of all. The first floor comes
// from each thread's best, and is raised until all that pass it can be ranked at once.
DEVICE void find_best(const float *logits, int size, int k, uint64_t *best) {
    SHARED uint64_t keys[PICK_THREADS];
    SHARED int passed;
    int thread = (int)thread_index();
    uint64_t own = 0;
    UNROLL_BY_8 for (int token = thread; token < size; token += PICK_THREADS) {
        uint64_t key = key_of(logits, token);
        own = MAX(own, key);
    }
    keys[thread] = own;
    sync_block();
    rank_keys(keys, MIN(size, PICK_THREADS), k, best);
    for (bool complete = k == 1; !complete;) {
        uint64_t floor = best[k - 1];
        if (thread == 0)
            passed = 0;
        sync_block();
        UNROLL_BY_8 for (int token = thread; token < size; token += PICK_THREADS) {
            uint64_t key = key_of(logits, token);
            int place = key >= floor ? count_up(&passed) : PICK_THREADS;
            if (place < PICK_THREADS)
                keys[place] = key;
        }
        sync_block();
        complete = passed <= PICK_THREADS;
        rank_keys(keys, MIN(passed, PICK_THREADS), k, best);
    }
}

DEVICE float weight_of(const uint64_t *best, int rank, float scale) {
    return power_of_two((logit_of(best[rank]) - logit_of(best[0])) * scale * LOG2_E);
}

DEVICE float total_weight(const uint64_t *best, int count, float scale) {
    float total = 0;
    for (int rank = 0; rank < count; rank++)
        total += weight_of(best, rank, scale);
    return total;
}

DEVICE int draw(const step_pick *pick, const uint64_t *best, int count) {
    const pick_rule *rule = &pick->rule;
    float left = rule->top_p < 1 ? rule->top_p * total_weight(best, count, 1) : __builtin_inff();
    int kept = 0;
    do
        left -= weight_of(best, kept++, 1);
    while (kept < count && left > 0 && weight_of(best, kept, 1) >= rule->min_p);

    float scale = divide(1, rule->temperature);
    left = pick->fraction * total_weight(best, kept, scale);
    for (int rank = 0; rank < kept; rank++) {
        left -= weight_of(best, rank, scale);
        if (left < 0)
            return token_of(best[rank]);
    }
    return token_of(best[0]); // the draw fell into the sum's rounding
}

// A block for each output.
KERNEL(pick, pick_job, PICK_THREADS) {
    SHARED uint64_t best[PICK_MAX_TOP_K];
    int output = (int)block_x();
    if (output >= *job.output_count || job.picks[output].rule.top_k == 0)
        return;
    const pick_rule *rule = &job.picks[output].rule;
    float *logits = job.logits + (size_t)output * job.vocabulary_size;
    for (int i = 0; thread_index() == 0 && i < rule->bias_count; i++)
        logits[rule->biases[i].token] += rule->biases[i].value;
    sync_block();
    int k = MIN(rule->top_k, job.vocabulary_size);
    find_best(logits, job.vocabulary_size, k, best);
    if (thread_index() > 0)
        return;
    bool finite = __builtin_fabsf(logit_of(best[0])) <= __FLT_MAX__;
    job.picked[output] = !finite  ? PICK_FAILED
                         : k == 1 ? token_of(best[0])
                                  : draw(&job.picks[output], best, k);
}
