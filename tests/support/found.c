#include "support/found.h"

#include "base/buffer.h"
#include "support/check.h"

void assert_found(findings *list, const char *expected, const char *words) {
    buffer ids = {0};
    for (const finding *item = list->items; item < list->items + list->count; item++) {
        buffer_printf(&ids, "%s%s:%s", ids.length ? " " : "", severity_name(item->level), item->id);
        assert_true(*item->fix);
    }
    assert_string_equal(ids.length ? ids.data : "", expected);
    assert_contains(list->items[0].message, words);
    buffer_free(&ids);
    *list = (findings){0};
}
