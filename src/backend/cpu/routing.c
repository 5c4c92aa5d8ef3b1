#include "backend/cpu/routing.h"

#include <math.h>

#include "base/util.h"

size_t routing_size(const experts_op *experts, int row_count) {
    size_t each = sizeof(expert_choice) + sizeof(int32_t) + sizeof(float) + sizeof(expert_group);
    return ROUND_UP((size_t)row_count * experts->chosen * each, 64);
}

routing routing_in(void *memory, const experts_op *experts, int row_count) {
    size_t count = (size_t)row_count * experts->chosen;
    routing routes = {.choices = memory};
    routes.rows = (int32_t *)(routes.choices + count);
    routes.shares = (float *)(routes.rows + count);
    routes.groups = (expert_group *)(routes.shares + count);
    return routes;
}

// The best first, with scores for shares. Even NaNs give distinct experts.
static void find_best(const experts_op *experts, const float *scores, expert_choice *best) {
    int chosen = experts->chosen;
    for (int expert = 0; expert < experts->count; expert++) {
        float score = scores[expert];
        if (expert >= chosen && !(score > best[chosen - 1].share))
            continue;
        int at = MIN(expert, chosen - 1);
        for (; at > 0 && score > best[at - 1].share; at--)
            best[at] = best[at - 1];
        best[at] = (expert_choice){expert, score};
    }
}

void routing_choose(const routing *routes, const experts_op *experts, const float *scales, int row,
                    const float *scores) {
    expert_choice best[MAX_CHOSEN_EXPERTS] = {0};
    find_best(experts, scores, best);
    float highest = best[0].share, sum = 0;
    for (int i = 0; i < (experts->weighs_all ? experts->count : experts->chosen); i++)
        sum += expf((experts->weighs_all ? scores[i] : best[i].share) - highest);
    for (int i = 0; i < experts->chosen; i++) {
        float share = expf(best[i].share - highest) / sum;
        routes->choices[row * experts->chosen + i] =
            (expert_choice){best[i].expert, scales ? share * scales[best[i].expert] : share};
    }
}

static void add_groups(routing *routes, expert_group whole, int largest) {
    for (int parts = DIV_UP(whole.count, largest); parts > 0; parts--) {
        int count = DIV_UP(whole.count, parts);
        routes->groups[routes->group_count++] = (expert_group){whole.expert, whole.first, count};
        whole.first += count;
        whole.count -= count;
    }
}

void routing_sort(routing *routes, const experts_op *experts, int row_count, int largest_group) {
    int places[MAX_EXPERTS]; // first how many choose each expert, then where the next one goes
    memset(places, 0, (size_t)experts->count * sizeof *places);
    for (int i = 0; i < row_count * experts->chosen; i++)
        places[routes->choices[i].expert]++;
    for (int expert = 0, first = 0; expert < experts->count; expert++) {
        expert_group whole = {expert, first, places[expert]};
        add_groups(routes, whole, largest_group);
        places[expert] = first;
        first += whole.count;
    }
    const expert_choice *next = routes->choices;
    for (int row = 0; row < row_count; row++) {
        for (int i = 0; i < experts->chosen; i++, next++) {
            int at = places[next->expert]++;
            routes->rows[at] = row;
            routes->shares[at] = next->share;
        }
    }
}
