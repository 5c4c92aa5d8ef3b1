// Copies KV pages to and from the host.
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

void executor_read_page(executor *self, int32_t page, int32_t slots, uint8_t *bytes) {
    card_download(self->gpu, bytes, self->pages + page * self->page_size, self->page_size);
    card_finish(self->gpu);
    for (const gpu_op *step = self->ops; step < self->ops + self->model->op_count; step++)
        for (int head = 0; step->attend && head < step->source->attend.kv_heads; head++)
            blank_slots(step->heads, slots,
                        bytes + step->kv_offset + head * head_bytes(step->heads));
}

void executor_write_page(executor *self, int32_t page, const uint8_t *bytes) {
    card_upload(self->gpu, self->pages + page * self->page_size, bytes, self->page_size);
    card_finish(self->gpu);
    self->is_ahead = false; // the guess may have used that page
}
