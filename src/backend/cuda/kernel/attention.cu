// Flash attention over pages. A warp takes sixteen queries of one KV head through its share of the
// context, 32 slots at a time, and keeps a running softmax.
//
// A head of more than one slab would not fit a warp's registers, and gets a team: a block with a
// warp for each slab, which add up their scores. Other warps never wait for each other.
#include "backend/cuda/kernel/heads.cuh"

// The grid is rows by runs of ATTEND_WARPS heads.
KERNEL(store_heads, attend_job, ATTEND_WARPS *WARP_LANES) {
    int row = (int)block_x(), head = (int)block_y() * ATTEND_WARPS + warp_index();
    if (row >= job.counts->rows)
        return;
    if (head < job.heads)
        write_query(&job, row, head, job.rows[row].offset, 0, job.layout.size,
                    job.queries + ((size_t)row * job.heads + head) * job.layout.size);
    else if (head < job.heads + job.kv_heads && !job.borrows)
        store_key_and_value(&job, row, head - job.heads);
}

// One of the two queries that a lane has a part of.
typedef struct query {
    int index; // row * heads + head; -1 if the tile has too few
    int first_seen;
    int last_seen; // -1 likewise, so that it sees nothing
    const uint16_t *halves;
    float max;
    float sum; // of the lane's own weights
} query;

typedef four_floats team_scores[4][WARP_LANES];

typedef struct attender {
    const attend_job *job;
    int size;            // of the head, padded
    int first_dimension; // of the warp's slab
    int slab;
    team_scores *shared; // one for each warp of a team; NULL for a warp alone
    step_tile tile;
    int first_seen; // by any of its rows
    int kv_head;
    int first_query; // among the tile's queries of that KV head
    query queries[2];
    four_floats *outputs; // apart, so that the compiler sees `slab` as the constant that it is
} attender;

DEVICE int query_index(const attender *self, int number) {
    const attend_job *job = self->job;
    int group = job->heads / job->kv_heads, row = (self->first_query + number) / group;
    int head = self->kv_head * group + (self->first_query + number) % group;
    return row < self->tile.row_count ? (self->tile.first_row + row) * job->heads + head : -1;
}

// Queries meet a run rotated for its offset. Only a sequence that has been cut has several.
DEVICE void aim_queries(attender *self, int offset, uint16_t *spare) {
    const attend_job *job = self->job;
    bool own = offset == job->rows[self->tile.first_row].offset;
    sync_warp();
    KEEP_ROLLED for (int number = 0; !own && number < ATTEND_QUERIES; number++) {
        int index = query_index(self, number);
        if (index >= 0)
            write_query(job, index / job->heads, index % job->heads, offset, self->first_dimension,
                        self->slab, spare + number * self->slab);
    }
    sync_warp();
    UNROLL for (int i = 0; i < 2; i++) {
        query *each = &self->queries[i];
        each->halves =
            own || each->index < 0
                ? job->queries + (size_t)MAX(each->index, 0) * self->size + self->first_dimension
                : spare + (lane_index() / 4 + 8 * i) * self->slab;
    }
}

// Eight items as halves. Those of i8 have one scale, or with `each` eight in a row.
DEVICE four_words load_items(const uint8_t *side, bool int8, int item, int scale_at, bool each) {
    if (!int8)
        return load_words(side + 2 * item);
    uint64_t bytes = *(const uint64_t *)(side + item);
    const float *scales = (const float *)(side + scale_at);
    four_words halves;
    UNROLL for (int i = 0; i < 8; i += 2) {
        uint32_t word = (uint32_t)(bytes >> i / 4 * 32);
        halves[i / 2] = pack_halves(signed_byte(word, i % 4) * scales[each ? i : 0],
                                    signed_byte(word, i % 4 + 1) * scales[each ? i + 1 : 0]);
    }
    return halves;
}

// Keys are dealt to the four products so that a lane ends with the scores of eight slots in a row,
// which is how the next product wants its weights.
DEVICE void score_keys(const attender *self, const uint8_t *keys, bool int8, int first_slot,
                       four_floats scores[4]) {
    int column = lane_index() / 4, skipped = self->first_dimension;
    UNROLL for (int chunk = 0; chunk < self->slab; chunk += 32) {
        int dimension = chunk + lane_index() % 4 * 8;
        four_words upper = load_words(self->queries[0].halves + dimension);
        four_words lower = load_words(self->queries[1].halves + dimension);
        UNROLL for (int j = 0; j < 4; j++) {
            int slot = first_slot + column / 2 * 8 + 2 * j + column % 2;
            scores[j] = multiply_chunk(
                scores[j], upper, lower,
                load_items(keys, int8, key_item(slot, dimension) + key_item(0, skipped),
                           scale_place(self->size, slot, skipped + chunk), false));
        }
    }
}

// Every warp adds in the same order, and so gets the same softmax.
DEVICE void pool_scores(const attender *self, four_floats scores[4]) {
    UNROLL for (int j = 0; j < 4; j++) {
        self->shared[warp_index()][j][lane_index()] = scores[j];
        scores[j] = (four_floats){0};
    }
    sync_block();
    KEEP_ROLLED for (int warp = 0; warp < self->size / ATTEND_SLAB; warp++) {
        UNROLL for (int j = 0; j < 4; j++) scores[j] += self->shared[warp][j][lane_index()];
    }
    sync_block();
}

// Turns query i's scores into weights, and fades what it has gathered to their scale.
DEVICE four_words soften(attender *self, int i, const four_floats scores[4], step_run seen,
                         int first_slot) {
    query *each = &self->queries[i];
    int shift = seen.run.first_slot - seen.position;
    int from = MAX(seen.position, each->first_seen) + shift;
    int to = MIN(seen.position + seen.run.length, each->last_seen + 1) + shift;
    float own[8], max = each->max;
    UNROLL for (int k = 0; k < 8; k++) {
        int slot = first_slot + lane_index() % 4 * 8 + k;
        own[k] = slot >= from && slot < to ? scores[k / 2][2 * i + k % 2] : NO_SCORE;
        max = larger(max, own[k]);
    }
    max = largest_across(max, 4);
    float fade = power_of_two(each->max - max);
    each->max = max;
    each->sum *= fade;
    UNROLL for (int tile = 0; tile < self->slab / 8; tile++) {
        self->outputs[tile][2 * i] *= fade;
        self->outputs[tile][2 * i + 1] *= fade;
    }
    four_words weights;
    UNROLL for (int k = 0; k < 8; k += 2) {
        float first = power_of_two(own[k] - max), second = power_of_two(own[k + 1] - max);
        each->sum += first + second;
        weights[k / 2] = pack_halves(first, second);
    }
    return weights;
}

DEVICE void weigh_values(attender *self, const uint8_t *values, bool int8, int first_slot,
                         four_words upper, four_words lower) {
    int slot = first_slot + lane_index() % 4 * 8;
    UNROLL for (int tile = 0; tile < self->slab / 8; tile++) {
        int item =
            value_item(self->size, slot, self->first_dimension + lane_index() / 4) + tile * 8 * 32;
        self->outputs[tile] = multiply_chunk(
            self->outputs[tile], upper, lower,
            load_items(values, int8, item,
                       scale_place(self->size, slot, self->first_dimension + tile * 8), true));
    }
}

DEVICE void attend_slots(attender *self, step_run seen, int first_slot) {
    head_layout form = self->job->layout;
    const uint8_t *keys = head_page(self->job, seen.run, self->kv_head);
    const uint8_t *values = keys + side_bytes(self->size, form.int8_keys);
    four_floats scores[4] = {{0}};
    if (form.int8_keys)
        score_keys(self, keys, true, first_slot, scores);
    else
        score_keys(self, keys, false, first_slot, scores);
    if (self->shared)
        pool_scores(self, scores);
    four_words upper = soften(self, 0, scores, seen, first_slot);
    four_words lower = soften(self, 1, scores, seen, first_slot);
    if (form.int8_values)
        weigh_values(self, values, true, first_slot, upper, lower);
    else
        weigh_values(self, values, false, first_slot, upper, lower);
}

DEVICE int first_seen_by(const attend_job *job, int row) {
    return job->window ? job->rows[row].position - job->window + 1 : 0;
}

// A run behind the window may have no page, and is never seen.
DEVICE bool tile_sees(const attender *self, step_run seen, int first_slot) {
    int shift = seen.run.first_slot - seen.position;
    int from = MAX(seen.position, self->first_seen) + shift;
    int to = MIN(seen.position + seen.run.length, self->tile.last_seen + 1) + shift;
    return MAX(from, first_slot) < MIN(to, first_slot + ATTEND_SLOTS);
}

// Among the tile's, the last that starts no later than its window.
DEVICE int first_run_seen(const attender *self) {
    const step_run *runs = self->job->runs + self->tile.first_run;
    int low = 0, high = self->first_seen > 0 ? self->tile.run_count : 0;
    KEEP_ROLLED while (high - low > 1) {
        int middle = (low + high) / 2;
        bool early = runs[middle].position <= self->first_seen;
        low = early ? middle : low;
        high = early ? high : middle;
    }
    return low;
}

// A sink is a score with no value, which one lane of the first split counts.
DEVICE void start_query(attender *self, int i, int split) {
    const attend_job *job = self->job;
    query *each = &self->queries[i];
    int index = query_index(self, lane_index() / 4 + 8 * i), row = MAX(index, 0) / job->heads;
    bool sinks = job->sinks && index >= 0 && split == 0;
    each->index = index;
    each->first_seen = first_seen_by(job, row);
    each->last_seen = index < 0 ? -1 : job->rows[row].last_seen;
    each->max = sinks ? job->sinks[index % job->heads] * LOG2_E : -__FLT_MAX__;
    each->sum = sinks && lane_index() % 4 == 0;
}

DEVICE void write_outputs(const attender *self, int i, int split) {
    const attend_job *job = self->job;
    const query *each = &self->queries[i];
    float sum = sum_across(each->sum, 4);
    if (each->index < 0)
        return;
    bool whole = job->splits == 1;
    float *out = whole ? row_at(job->output, each->index / job->heads) +
                             each->index % job->heads * job->head_size
                       : job->partials + ((size_t)each->index * job->splits + split) *
                                             (self->size + PARTIAL_EXTRA);
    float factor = whole ? divide(1, sum) : 1;
    UNROLL for (int k = 0; k < self->slab / 4; k++) {
        int dimension = self->first_dimension + k / 2 * 8 + lane_index() % 4 * 2 + k % 2;
        if (dimension < job->head_size)
            out[dimension] = self->outputs[k / 2][2 * i + k % 2] * factor;
    }
    if (!whole && lane_index() % 4 == 0 && self->first_dimension == 0) {
        out[self->size] = each->max;
        out[self->size + 1] = sum;
    }
}

// Splits take the half pages in turn.
DEVICE void attend_runs(attender *self, int split, uint16_t *spare) {
    enum { PAGE_PARTS = KV_PAGE_TOKENS / ATTEND_SLOTS };
    bool aimed = false;
    int offset = 0, end = self->tile.run_count * PAGE_PARTS;
    KEEP_ROLLED for (int part = first_run_seen(self) * PAGE_PARTS + split; part < end;
                     part += self->job->splits) {
        step_run seen = self->job->runs[self->tile.first_run + part / PAGE_PARTS];
        int first_slot = part % PAGE_PARTS * ATTEND_SLOTS;
        if (seen.position > self->tile.last_seen)
            break;
        if (!tile_sees(self, seen, first_slot))
            continue;
        if (!aimed || seen.run.offset != offset)
            aim_queries(self, seen.run.offset, spare);
        aimed = true;
        offset = seen.run.offset;
        attend_slots(self, seen, first_slot);
    }
}

// The grid is teams, or runs of ATTEND_WARPS warps that are alone, by KV heads.
DEVICE void attend(const attend_job *job, int slab, team_scores *shared, uint16_t *spare) {
    int team = shared ? (int)block_x() : (int)block_x() * ATTEND_WARPS + warp_index();
    int split = team % job->splits, task = team / job->splits;
    if (task / job->tile_teams >= job->counts->tiles)
        return;
    step_tile tile = job->tiles[task / job->tile_teams];
    four_floats outputs[ATTEND_SLAB / 8];
    UNROLL for (int i = 0; i < slab / 8; i++) outputs[i] = (four_floats){0};
    attender self = {
        .job = job,
        .size = shared ? job->layout.size : slab,
        .first_dimension = shared ? warp_index() * slab : 0,
        .slab = slab,
        .shared = shared,
        .tile = tile,
        .first_seen = first_seen_by(job, tile.first_row),
        .kv_head = (int)block_y(),
        .first_query = task % job->tile_teams * ATTEND_QUERIES,
        .outputs = outputs,
    };
    if (query_index(&self, 0) < 0)
        return;
    UNROLL for (int i = 0; i < 2; i++) start_query(&self, i, split);
    attend_runs(&self, split, spare);
    UNROLL for (int i = 0; i < 2; i++) write_outputs(&self, i, split);
}

#define ATTEND_KERNEL(size)                                                                        \
    KERNEL(attend_##size, attend_job, ATTEND_WARPS *WARP_LANES) {                                  \
        SHARED uint16_t spare[ATTEND_WARPS][ATTEND_QUERIES * (size)];                              \
        attend(&job, size, NULL, spare[warp_index()]);                                             \
    }

ATTEND_KERNEL(64)
ATTEND_KERNEL(96)
ATTEND_KERNEL(128)

KERNEL(attend_slabs, attend_job, ATTEND_WARPS *WARP_LANES) {
    SHARED uint16_t spare[ATTEND_WARPS][ATTEND_QUERIES * ATTEND_SLAB];
    SHARED team_scores shared[ATTEND_WARPS];
    attend(&job, ATTEND_SLAB, shared, spare[warp_index()]);
}

// The grid is rows by heads, with a thread for each dimension.
KERNEL(merge_splits, attend_job, ATTEND_MAX_SIZE) {
    int size = job.layout.size, step = size + PARTIAL_EXTRA, dimension = (int)thread_index();
    if ((int)block_x() >= job.counts->rows || dimension >= job.head_size)
        return;
    size_t index = (size_t)block_x() * job.heads + block_y();
    const float *partials = job.partials + index * job.splits * step;
    float max = NO_SCORE, sum = 0, total = 0;
    UNROLL_BY_8 for (int s = 0; s < job.splits; s++) max = larger(max, partials[s * step + size]);
    UNROLL_BY_8 for (int s = 0; s < job.splits; s++) {
        float fade = power_of_two(partials[s * step + size] - max);
        sum += partials[s * step + size + 1] * fade;
        total += partials[s * step + dimension] * fade;
    }
    row_at(job.output, (int)block_x())[block_y() * job.head_size + dimension] = divide(total, sum);
}
