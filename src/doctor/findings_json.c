#include "doctor/findings_json.h"

#include "server/json_members.h"

void findings_write_json(const findings *found, buffer *out) {
    json_open_member(out, "findings", '[');
    for (const finding *item = found->items; item < found->items + found->count; item++) {
        json_open_item(out);
        json_text_member(out, "id", item->id);
        json_text_member(out, "severity", severity_name(item->level));
        json_text_member(out, "message", item->message);
        json_text_member(out, "fix", item->fix);
        buffer_append_char(out, '}');
    }
    buffer_append_char(out, ']');
}
