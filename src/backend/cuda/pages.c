// Copies pages within the GPU, and to and from the host.
#include "backend/cuda/executor.h"

static void blank_item(uint8_t *side, bool int8, int item, int scale_at) {
    size_t item_size = int8 ? 1 : sizeof(uint16_t);
    memset(side + item * item_size, 0, item_size);
    if (int8)
        memset(side + scale_at, 0, sizeof(float));
}

static void blank_slots(head_layout head, int32_t first, uint8_t *keys) {
    uint8_t *values = keys + side_bytes(head.size, head.int8_keys);
    for (int slot = first; slot < KV_PAGE_TOKENS; slot++) {
        for (int i = 0; i < head.size; i++) {
            int scale_at = scale_place(head.size, slot, i);
            blank_item(keys, head.int8_keys, key_item(slot, i), scale_at);
            blank_item(values, head.int8_values, value_item(head.size, slot, i), scale_at);
        }
    }
}

static uint8_t *page_at(const executor *self, page_kind kind, int32_t page) {
    return self->pages[kind] + page * self->page_sizes[kind];
}

void executor_copy_page(executor *self, page_copy copy) {
    if (self->page_sizes[copy.kind] > 0)
        CARD_CALL(self->gpu, MemcpyDtoDAsync, page_at(self, copy.kind, copy.to),
                  page_at(self, copy.kind, copy.from), self->page_sizes[copy.kind],
                  self->gpu->stream);
}

void executor_read_page(executor *self, page_kind kind, int32_t page, int32_t slots,
                        uint8_t *bytes) {
    if (self->page_sizes[kind] == 0)
        return;
    card_download(self->gpu, bytes, page_at(self, kind, page), self->page_sizes[kind]);
    card_finish(self->gpu);
    for (const gpu_op *step = self->ops; step < self->ops + self->model->op_count; step++) {
        const attend_op *attend = &step->source->attend;
        if (step->source->kind != OP_ATTEND || step->pool != kind || attend->borrows)
            continue;
        for (int head = 0; head < attend->kv_heads; head++)
            blank_slots(step->heads, slots,
                        bytes + step->page_offset + head * head_bytes(step->heads));
    }
}

void executor_write_page(executor *self, page_kind kind, int32_t page, const uint8_t *bytes) {
    if (self->page_sizes[kind] == 0)
        return;
    card_upload(self->gpu, page_at(self, kind, page), bytes, self->page_sizes[kind]);
    card_finish(self->gpu);
    self->is_ahead = false; // the guess may have used that page
}
