// Reading the parts of a conversation's reply, for any dialect to write.
#include "server/conversation.h"

bool choice_next_delta(choice *from, part_delta *out) {
    if (from->parts_closed == from->parts.count)
        return false;
    const reply_part *part = &from->parts.items[from->parts_closed];
    *out = (part_delta){
        .part = part,
        .index = from->parts_closed,
        .call_index = from->calls_closed,
        .opens = !from->part_opened,
        .closes = from->parts_closed + 1 < from->parts.count || from->finish != BRISK_FINISH_NONE,
        .text = part->text.data ? part->text.data + from->part_offset : "",
        .length = part->text.length - from->part_offset,
    };
    from->part_opened = !out->closes;
    from->part_offset = out->closes ? 0 : part->text.length;
    from->parts_closed += out->closes;
    from->calls_closed += out->closes && part->kind == PART_TOOL_CALL;
    return out->opens || out->closes || out->length > 0;
}

bool choice_calls_tools(const choice *from) {
    bool calls = false;
    for (size_t i = 0; i < from->parts.count; i++) {
        if (from->parts.items[i].cut_off)
            return false;
        calls |= from->parts.items[i].kind == PART_TOOL_CALL;
    }
    return calls && from->finish != BRISK_FINISH_NONE && from->finish != BRISK_FINISH_LENGTH;
}

void reply_write_call_id(const reply *answer, const choice *from, size_t part_index,
                         const char *prefix, buffer *out) {
    buffer_printf(out, "\"%s%.16s%02tx%06zx\"", prefix, answer->id, from - answer->choices,
                  part_index);
}

void reply_write_warnings(const reply *answer, buffer *out) {
    if (answer->warnings.length > 0)
        buffer_printf(out, ",\"warnings\":[%s]", answer->warnings.data);
}
