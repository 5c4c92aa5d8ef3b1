// The pools of pages: where each layer lies in one, and copying them whole.
#include "backend/cpu/state.h"

enum { COPY_SLICE = 256 << 10 };

static bool stores_keys(const cpu_op *step) {
    return step->source->kind == OP_ATTEND && !step->source->attend.borrows;
}

// The first op of this one's KV layer, which may be itself.
static const cpu_op *layer_owner(const cpu_state *cpu, const cpu_op *step) {
    const cpu_op *owner = cpu->ops;
    while (owner->source->kind != OP_ATTEND ||
           owner->source->attend.kv_layer != step->source->attend.kv_layer)
        owner++;
    return owner;
}

static void append_layer(cpu_state *cpu, cpu_op *step, size_t size) {
    step->page_offset = cpu->page_sizes[step->pool];
    cpu->page_sizes[step->pool] += size;
}

void pages_lay_out(cpu_state *cpu) {
    for (cpu_op *step = cpu->ops; step < cpu->ops + cpu->model->op_count; step++) {
        if (step->source->kind == OP_RECUR) {
            step->pool = PAGE_STATE;
            append_layer(cpu, step, recur_state_floats(&step->source->recur) * sizeof(float));
        }
        if (step->source->kind != OP_ATTEND)
            continue;
        const attend_op *attend = &step->source->attend;
        const cpu_op *owner = layer_owner(cpu, step);
        step->pool = attend_page_kind(attend, &cpu->config);
        if (owner == step)
            append_layer(cpu, step,
                         (size_t)attend->kv_heads * head_page_size(head_shape(cpu, attend)));
        else
            step->page_offset = owner->page_offset;
    }
}

static uint8_t *page_at(const cpu_state *cpu, page_kind kind, int32_t page) {
    return cpu->pages[kind].data + (size_t)page * cpu->page_sizes[kind];
}

// Each task takes one slice of every copy, which keeps the copies in order.
static void copy_slices(void *context, int task, int thread) {
    (void)thread;
    const cpu_state *cpu = context;
    size_t start = (size_t)task * COPY_SLICE;
    for (int i = 0; i < cpu->work->copy_count; i++) {
        page_copy copy = cpu->work->copies[i];
        size_t size = cpu->page_sizes[copy.kind];
        if (start < size)
            memmove(page_at(cpu, copy.kind, copy.to) + start,
                    page_at(cpu, copy.kind, copy.from) + start, MIN(size - start, COPY_SLICE));
    }
}

void pages_copy(cpu_state *cpu) {
    size_t largest = MAX(cpu->page_sizes[PAGE_FULL], cpu->page_sizes[PAGE_WINDOW]);
    if (cpu->work->copy_count > 0)
        pool_run(cpu->workers, (int)DIV_UP(largest, COPY_SLICE), copy_slices, cpu);
}

static void blank_slots(const cpu_state *cpu, const cpu_op *step, int32_t first, uint8_t *page) {
    static const float zeros[MAX_HEAD_SIZE];
    kv_shape shape = head_shape(cpu, &step->source->attend);
    uint8_t *keys = page + step->page_offset;
    for (int head = 0; head < step->source->attend.kv_heads; head++, keys += head_page_size(shape))
        for (int slot = first; slot < KV_PAGE_TOKENS; slot++)
            cpu->kernels->store_kv(shape, zeros, zeros, slot, keys, head_values(shape, keys));
}

bool pages_read(backend *self, page_kind kind, int32_t page, int32_t slots, void *bytes,
                brisk_error *error) {
    (void)error;
    const cpu_state *cpu = (cpu_state *)self;
    memcpy(bytes, page_at(cpu, kind, page), cpu->page_sizes[kind]);
    for (const cpu_op *step = cpu->ops; step < cpu->ops + cpu->model->op_count; step++)
        if (stores_keys(step) && step->pool == kind)
            blank_slots(cpu, step, slots, bytes);
    return true;
}

bool pages_write(backend *self, page_kind kind, int32_t page, const void *bytes,
                 brisk_error *error) {
    (void)error;
    const cpu_state *cpu = (cpu_state *)self;
    memcpy(page_at(cpu, kind, page), bytes, cpu->page_sizes[kind]);
    return true;
}
