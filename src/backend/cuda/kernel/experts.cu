// Chooses each row's experts, sorts the choices by expert, and mixes the results. The products in
// between are matrix.cu's.
#include "backend/cuda/kernel/warp.cuh"

// How many experts come before this one.
DEVICE int rank_of(const float *scores, int count, int expert) {
    float own = scores[expert];
    int rank = 0;
    UNROLL_BY_8 for (int other = 0; other < count; other++) {
        rank += scores[other] > own || (scores[other] == own && other < expert);
    }
    return rank;
}

// A block for each row of the room. A NaN counts as the lowest score, so that no two ranks are the
// same.
KERNEL(route, experts_job, ROW_THREADS) {
    SHARED float scores[ROUTE_MAX_EXPERTS];
    SHARED int ranked[ROUTE_MAX_EXPERTS];
    int row = (int)block_x(), thread = (int)thread_index(), choice = row * job.chosen + thread;
    if (row >= *job.row_count) {
        if (thread < job.chosen)
            job.choices[choice].count = 0;
        return;
    }
    KEEP_ROLLED for (int e = thread; e < job.count; e += (int)thread_count()) {
        scores[e] = larger(row_at(job.scores, row)[e], NO_SCORE);
    }
    sync_block();
    KEEP_ROLLED for (int e = thread; e < job.count; e += (int)thread_count()) {
        ranked[rank_of(scores, job.count, e)] = e;
    }
    sync_block();
    if (warp_index() > 0)
        return;
    float best = scores[ranked[0]], sum = 0;
    KEEP_ROLLED for (int i = thread; i < (job.weighs_all ? job.count : job.chosen);
                     i += WARP_LANES) {
        sum += exponential(scores[ranked[i]] - best);
    }
    sum = sum_across(sum, WARP_LANES);
    if (thread >= job.chosen)
        return;
    int expert = ranked[thread];
    job.choices[choice] = (token_group){expert, choice, 1};
    job.slots[choice] = choice;
    job.shares[choice] =
        divide(exponential(scores[expert] - best), sum) * (job.scales ? job.scales[expert] : 1);
}

// ---- Sorting ----

// Of the lanes up to this one.
DEVICE int running_total(int value) {
    UNROLL for (int gap = 1; gap < WARP_LANES; gap *= 2) {
        int earlier = (int)shuffle((uint32_t)value, MAX(lane_index() - gap, 0));
        value += lane_index() >= gap ? earlier : 0;
    }
    return value;
}

// One warp turns each expert's count into its first slot, and cuts its slots into groups.
DEVICE void lay_out_groups(const experts_job *job, int *counts) {
    int slots = 0, groups = 0;
    KEEP_ROLLED for (int first = 0; first < job->count; first += WARP_LANES) {
        int expert = first + lane_index(), count = expert < job->count ? counts[expert] : 0;
        int own_groups = DIV_UP(count, job->group_tokens);
        slots += running_total(count);
        groups += running_total(own_groups);
        counts[expert] = slots - count;
        KEEP_ROLLED for (int i = 0; i < own_groups; i++) {
            int left = count - i * job->group_tokens;
            job->groups[groups - own_groups + i] =
                (token_group){expert, slots - left, MIN(left, job->group_tokens)};
        }
        slots = (int)shuffle((uint32_t)slots, WARP_LANES - 1);
        groups = (int)shuffle((uint32_t)groups, WARP_LANES - 1);
    }
    KEEP_ROLLED for (int i = groups + lane_index(); i < job->most_groups; i += WARP_LANES) {
        job->groups[i].count = 0;
    }
    if (lane_index() == 0)
        *job->slot_count = slots;
}

// One block. The order of an expert's slots is left to chance, and changes no result.
KERNEL(sort_choices, experts_job, ROW_THREADS) {
    SHARED int counts[ROUTE_MAX_EXPERTS];
    int thread = (int)thread_index(), choices = *job.row_count * job.chosen;
    KEEP_ROLLED for (int e = thread; e < job.count; e += ROW_THREADS) counts[e] = 0;
    sync_block();
    for (int choice = thread; choice < choices; choice += ROW_THREADS)
        count_up(&counts[job.choices[choice].expert]);
    sync_block();
    if (warp_index() == 0)
        lay_out_groups(&job, counts);
    sync_block();
    for (int choice = thread; choice < choices; choice += ROW_THREADS)
        job.slots[choice] = count_up(&counts[job.choices[choice].expert]);
}

// ---- Mixing ----

// The grid is rows by runs of columns.
KERNEL(mix_experts, experts_job, ROW_THREADS) {
    int row = (int)block_x();
    int column = LOAD_FLOATS * (int)(block_y() * thread_count() + thread_index());
    if (row >= *job.row_count || column >= job.width)
        return;
    four_floats *out = (four_floats *)(row_at(job.output, row) + column), sum = *out;
    for (int choice = row * job.chosen; choice < (row + 1) * job.chosen; choice++)
        sum += load_floats(row_at(job.results, job.slots[choice]) + column) * job.shares[choice];
    *out = sum;
}
