// The gated delta rule. A span's rows are taken in order, with its state in registers.
#include "backend/cuda/kernel/curves.cuh"

DEVICE float *state_page(const recur_job *job, int page) {
    return (float *)(job->states + page * job->page_size);
}

// ---- The convolution ----

enum { ROWS_AT_ONCE = 8 };

// In place. The grid is runs of channels by spans, with a thread for each channel.
KERNEL(convolve, recur_job, RECUR_THREADS) {
    int channel = (int)(block_x() * RECUR_THREADS + thread_index());
    if ((int)block_y() >= job.counts->spans || channel >= job.channels)
        return;
    step_span span = job.spans[block_y()];
    four_floats taps = load_floats(job.convolution + 4 * channel), seen = {0};
    UNROLL for (int i = 0; i < RECUR_HISTORY; i++) {
        if (span.state != NO_PAGE)
            seen[i + 1] = state_page(&job, span.state)[i * job.channels + channel];
    }
    int end = span.first_row + span.row_count;
    KEEP_ROLLED for (int first = span.first_row; first < end; first += ROWS_AT_ONCE) {
        // Read ahead of the writes, so that the loads overlap.
        float inputs[ROWS_AT_ONCE];
        int pages[ROWS_AT_ONCE];
        UNROLL for (int r = 0; r < ROWS_AT_ONCE; r++) {
            inputs[r] = row_at(job.input, MIN(first + r, end - 1))[channel];
            pages[r] = job.rows[MIN(first + r, end - 1)].state;
        }
        UNROLL for (int r = 0; r < ROWS_AT_ONCE; r++) {
            if (first + r >= end)
                continue;
            seen = (four_floats){seen[1], seen[2], seen[3], inputs[r]};
            row_at(job.input, first + r)[channel] = activate(CURVE_SILU, sum_of(taps * seen));
            UNROLL for (int i = 0; i < RECUR_HISTORY; i++) {
                if (pages[r] != NO_PAGE)
                    state_page(&job, pages[r])[i * job.channels + channel] = seen[i + 1];
            }
        }
    }
}

// ---- The memory ----
//
// A head's columns, one for each value, never meet. So a block takes a few, and a team of eight
// lanes holds each. Rows come through shared memory, with a team fetching each.

enum {
    TEAM_LANES = RECUR_THREADS / RECUR_COLUMNS,
    TEAM_KEYS = TEAM_LANES * LOAD_FLOATS, // that a team reads at once
    STAGED_ROWS = RECUR_COLUMNS,
    MOST_QUADS = 8,
};

typedef struct staged_row {
    float values[RECUR_COLUMNS];
    float decay;
    float strength;
    int state;
} staged_row;

typedef struct rememberer {
    const recur_job *job;
    int quads; // of keys, in each lane
    int head;
    int first_column;
    int team;
    int member;
} rememberer;

DEVICE float softplus(float x) {
    float small = exponential(-__builtin_fabsf(x));
    return larger(x, 0) + (small < 0.01F ? small * (1 - small * (0.5F - small * (1.0F / 3)))
                                         : logarithm_two(1 + small) * (1 / LOG2_E));
}

DEVICE bool has_quad(rememberer self, int quad) {
    return quad * TEAM_KEYS + self.member * LOAD_FLOATS < self.job->key_size;
}

// The lane's share of key_size floats, padded with zeros. NULL gives all zeros.
DEVICE void load_quads(rememberer self, const float *from, four_floats *out) {
    UNROLL for (int q = 0; q < self.quads; q++) {
        out[q] = (four_floats){0};
        if (from && has_quad(self, q))
            out[q] = load_floats(from + q * TEAM_KEYS + self.member * LOAD_FLOATS);
    }
}

DEVICE void stage_head(rememberer self, const four_floats *quads, float length, four_floats *out) {
    four_floats squares = {0};
    UNROLL for (int q = 0; q < self.quads; q++) squares += quads[q] * quads[q];
    float factor = length * inverse_root(sum_across(sum_of(squares), TEAM_LANES) + 1e-6F);
    UNROLL for (int q = 0; q < self.quads; q++) {
        out[q * TEAM_LANES + self.member] = quads[q] * factor;
    }
}

// `heads` gets the query and then the key.
DEVICE void stage_row(rememberer self, int row, four_floats *heads, staged_row *out) {
    const recur_job *job = self.job;
    const float *input = row_at(job->input, row);
    int keys = job->key_heads * job->key_size;
    four_floats query_quads[MOST_QUADS], key_quads[MOST_QUADS];
    load_quads(self, input + self.head % job->key_heads * job->key_size, query_quads);
    load_quads(self, input + self.head % job->key_heads * job->key_size + keys, key_quads);
    const float *values = input + 2 * keys + self.head * job->value_size + self.first_column;
    UNROLL for (int i = 0; i < RECUR_COLUMNS; i += TEAM_LANES) {
        out->values[i + self.member] = values[i + self.member];
    }
    if (self.member == 0) {
        const float *own = input + job->channels + job->value_heads * job->value_size + self.head;
        float pace = softplus(own[job->value_heads] + job->decay_biases[self.head]);
        out->decay = exponential(job->decay_rates[self.head] * pace);
        out->strength = sigmoid(own[0]);
        out->state = job->rows[row].state;
    }
    stage_head(self, query_quads, inverse_root((float)job->key_size), heads);
    stage_head(self, key_quads, 1, heads + self.quads * TEAM_LANES);
}

// Returns what the query reads from the team's column.
DEVICE float advance(rememberer self, const four_floats *heads, const staged_row *row,
                     four_floats *memory) {
    const four_floats *query_quads = heads + self.member;
    const four_floats *key_quads = query_quads + self.quads * TEAM_LANES;
    four_floats recalled = {0}, answer = {0};
    UNROLL for (int q = 0; q < self.quads; q++) {
        memory[q] *= row->decay;
        recalled += memory[q] * key_quads[q * TEAM_LANES];
    }
    float news = row->values[self.team] - sum_across(sum_of(recalled), TEAM_LANES);
    UNROLL for (int q = 0; q < self.quads; q++) {
        memory[q] += key_quads[q * TEAM_LANES] * (news * row->strength);
        answer += memory[q] * query_quads[q * TEAM_LANES];
    }
    return sum_across(sum_of(answer), TEAM_LANES);
}

DEVICE float *stored_column(const recur_job *job, int page, int column) {
    return state_page(job, page) + RECUR_HISTORY * job->channels + column * job->key_size;
}

DEVICE void store_quads(rememberer self, const four_floats *quads, float *to) {
    UNROLL for (int q = 0; q < self.quads; q++) {
        if (has_quad(self, q))
            *(four_floats *)(to + q * TEAM_KEYS + self.member * LOAD_FLOATS) = quads[q];
    }
}

// The grid is runs of all the heads' columns, by spans.
DEVICE void remember(const recur_job *job, int quads, four_floats *heads, staged_row *rows) {
    if ((int)block_y() >= job->counts->spans)
        return;
    step_span span = job->spans[block_y()];
    int start = (int)block_x() * RECUR_COLUMNS, thread = (int)thread_index();
    rememberer self = {job,
                       quads,
                       start / job->value_size,
                       start % job->value_size,
                       thread / TEAM_LANES,
                       thread % TEAM_LANES};
    int column = start + self.team, pitch = 2 * quads * TEAM_LANES;
    four_floats memory[MOST_QUADS];
    load_quads(self, span.state == NO_PAGE ? NULL : stored_column(job, span.state, column), memory);
    int end = span.first_row + span.row_count;
    KEEP_ROLLED for (int first = span.first_row; first < end; first += STAGED_ROWS) {
        stage_row(self, MIN(first + self.team, end - 1), heads + self.team * pitch,
                  &rows[self.team]);
        sync_block();
        KEEP_ROLLED for (int r = 0; r < MIN(end - first, STAGED_ROWS); r++) {
            float answer = advance(self, heads + r * pitch, &rows[r], memory);
            if (self.member == 0)
                row_at(job->output, first + r)[column] = answer;
            if (rows[r].state != NO_PAGE)
                store_quads(self, memory, stored_column(job, rows[r].state, column));
        }
        sync_block();
    }
}

#define REMEMBER_KERNEL(most_keys)                                                                 \
    KERNEL(remember_##most_keys, recur_job, RECUR_THREADS) {                                       \
        SHARED four_floats heads[STAGED_ROWS * 2 * (most_keys) / LOAD_FLOATS];                     \
        SHARED staged_row rows[STAGED_ROWS];                                                       \
        remember(&job, (most_keys) / TEAM_KEYS, heads, rows);                                      \
    }

REMEMBER_KERNEL(128)
REMEMBER_KERNEL(256)

// The grid is rows by runs of heads, with a warp for each head.
KERNEL(gate_heads, recur_job, RECUR_THREADS) {
    int row = (int)block_x(), head = (int)block_y() * (RECUR_THREADS / WARP_LANES) + warp_index();
    if (row >= job.counts->rows || head >= job.value_heads)
        return;
    float *values = row_at(job.output, row) + head * job.value_size, squares = 0;
    const float *gates = row_at(job.input, row) + job.channels + head * job.value_size;
    for (int i = lane_index(); i < job.value_size; i += WARP_LANES)
        squares += values[i] * values[i];
    float factor = norm_factor(sum_across(squares, WARP_LANES), job.value_size, job.norm.epsilon);
    KEEP_ROLLED for (int i = lane_index(); i < job.value_size; i += WARP_LANES) {
        values[i] *=
            factor * (job.norm.weights ? job.norm.weights[i] : 1) * activate(CURVE_SILU, gates[i]);
    }
}
