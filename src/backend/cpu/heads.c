// What happens to each head before attention: its norm, its rotation, and its place in the pages.
//
// A row's turns are rope.dims / 2 cosines and then as many sines, for its position plus its run's
// offset. They are computed once a step for each rotation, and shared by the layers.
#include <math.h>

#include "backend/cpu/state.h"
#include "plan/rope.h"

enum { ROWS_PER_TASK = 32 }; // half a page: one cache line of each key dimension

kv_shape head_shape(const cpu_state *cpu, const attend_op *attend) {
    return (kv_shape){.size = ROUND_UP(attend->head_size, KV_SCALE_VALUES),
                      .int8_keys = cpu->config.key_type == QUANT_Q8_0,
                      .int8_values = cpu->config.value_type == QUANT_Q8_0};
}

static size_t side_size(int size, bool int8) {
    size_t count = (size_t)size * KV_PAGE_TOKENS;
    return int8 ? count + count / KV_SCALE_VALUES * sizeof(float) : count * sizeof(uint16_t);
}

size_t head_page_size(kv_shape shape) {
    return side_size(shape.size, shape.int8_keys) + side_size(shape.size, shape.int8_values);
}

// A run with no page lies behind the window, so what this gives for it is never read.
uint8_t *head_keys(const cpu_state *cpu, const cpu_op *step, const kv_run *run, int kv_head) {
    int32_t page = step->pool == PAGE_WINDOW ? run->window_page : run->page;
    return layer_page(cpu, step, page == NO_PAGE ? 0 : page) +
           (size_t)kv_head * head_page_size(head_shape(cpu, &step->source->attend));
}

uint8_t *head_values(kv_shape shape, uint8_t *keys) {
    return keys + side_size(shape.size, shape.int8_keys);
}

static void compute_turns(const rope *rotation, const row_place *place, int32_t offset,
                          float *turns) {
    rope_turns(rotation, (int64_t)place->position + offset, place->geometry, turns,
               turns + rotation->dims / 2);
}

static float *row_turns(const cpu_state *cpu, int row) {
    return cpu->turned->turns + (size_t)row * (size_t)cpu->turned->rotation->dims;
}

static void turn_rows(void *context, int task, int thread) {
    (void)thread;
    const cpu_state *cpu = context;
    for (int row = task * ROWS_PER_TASK; row < MIN((task + 1) * ROWS_PER_TASK, cpu->row_count);
         row++)
        compute_turns(cpu->turned->rotation, &cpu->places[row], cpu->places[row].run->offset,
                      row_turns(cpu, row));
}

static bool same_rotation(const rope *a, const rope *b) {
    return a->frequencies == b->frequencies && a->axes == b->axes && a->dims == b->dims &&
           a->magnitude == b->magnitude;
}

void heads_turn(cpu_state *cpu, const rope *rotation) {
    turn_table *table = cpu->turn_tables;
    while (table->rotation && !same_rotation(table->rotation, rotation) &&
           table + 1 < cpu->turn_tables + PLAN_MAX_ROTATIONS)
        table++;
    cpu->turned = table;
    if (table->rotation && same_rotation(table->rotation, rotation))
        return;
    table->rotation = rotation;
    pool_run(cpu->workers, DIV_UP(cpu->row_count, ROWS_PER_TASK), turn_rows, cpu);
}

ALWAYS_INLINE void turn_pairs(float *restrict head, const float *restrict turns, int pairs,
                              int step, int partner) {
    for (int i = 0; i < pairs; i++) {
        float x = head[i * step], y = head[i * step + partner];
        head[i * step] = x * turns[i] - y * turns[pairs + i];
        head[i * step + partner] = x * turns[pairs + i] + y * turns[i];
    }
}

// Norms, scales and rotates a head into `out`, padded with zeros.
static void ready_head(const cpu_state *cpu, const attend_op *attend, const float *head,
                       const float *norm, float epsilon, float scale, const float *turns,
                       float *restrict out) {
    int size = attend->head_size, pairs = attend->rotation.dims / 2;
    if (norm) {
        scale /= sqrtf(cpu->kernels->sum_squares(head, size) / (float)size + epsilon);
        for (int i = 0; i < size; i++)
            out[i] = head[i] * scale * norm[i];
    } else {
        for (int i = 0; i < size; i++)
            out[i] = head[i] * scale;
    }
    for (int i = size; i % KV_SCALE_VALUES; i++)
        out[i] = 0;
    if (attend->rotation.layout == ROPE_ADJACENT)
        turn_pairs(out, turns, pairs, 2, 1);
    else
        turn_pairs(out, turns, pairs, 1, pairs);
}

typedef struct store_job {
    const cpu_state *cpu;
    const cpu_op *step;
    int row_groups;
} store_job;

static void store_rows(void *context, int task, int thread) {
    (void)thread;
    const store_job *job = context;
    const cpu_state *cpu = job->cpu;
    const attend_op *attend = &job->step->source->attend;
    kv_shape shape = head_shape(cpu, attend);
    int kv_head = task / job->row_groups, first = task % job->row_groups * ROWS_PER_TASK;
    size_t size = (size_t)attend->head_size;
    float key[MAX_HEAD_SIZE], value[MAX_HEAD_SIZE];
    memset(value + size, 0, ((size_t)shape.size - size) * sizeof *value);
    for (int row = first; row < MIN(first + ROWS_PER_TASK, cpu->row_count); row++) {
        const float *head = buffer_row(cpu, attend->input, row) + (attend->heads + kv_head) * size;
        ready_head(cpu, attend, head, job->step->key_norm, attend->key_norm.epsilon, 1,
                   row_turns(cpu, row), key);
        memcpy(value, head + attend->kv_heads * size, size * sizeof *value);
        uint8_t *keys = head_keys(cpu, job->step, cpu->places[row].run, kv_head);
        cpu->kernels->store_kv(shape, key, value, cpu->places[row].slot, keys,
                               head_values(shape, keys));
    }
}

void heads_store(cpu_state *cpu, const cpu_op *step) {
    const attend_op *attend = &step->source->attend;
    store_job job = {cpu, step, DIV_UP(cpu->row_count, ROWS_PER_TASK)};
    pool_run(cpu->workers, job.row_groups * attend->kv_heads, store_rows, &job);
}

void heads_queries(const cpu_state *cpu, const cpu_op *step, int row, int kv_head, int32_t offset,
                   float *queries) {
    const attend_op *attend = &step->source->attend;
    const float *turns = row_turns(cpu, row);
    float other_turns[MAX_HEAD_SIZE];
    if (offset != cpu->places[row].run->offset) {
        compute_turns(&attend->rotation, &cpu->places[row], offset, other_turns);
        turns = other_turns;
    }
    int group = attend->heads / attend->kv_heads, size = head_shape(cpu, attend).size;
    const float *heads = buffer_row(cpu, attend->input, row) + kv_head * group * attend->head_size;
    for (int i = 0; i < group; i++)
        ready_head(cpu, attend, heads + i * attend->head_size, step->norm,
                   attend->query_norm.epsilon, attend->scale, turns, queries + i * size);
}
