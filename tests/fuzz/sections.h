// Cutting one input into several, at lines of "--".
#pragma once

#include <stdlib.h>

#include "fuzz.h"
#include "store/store.h"

#define SECTION_BREAK "\n--\n"

// Takes the next section from rest. Past the last, they are empty.
static inline text_view take_section(text_view *rest) {
    const char *end = memmem(rest->data, rest->length, SECTION_BREAK, strlen(SECTION_BREAK));
    text_view section = {rest->data, end ? (size_t)(end - rest->data) : rest->length};
    size_t taken = section.length + (end ? strlen(SECTION_BREAK) : 0);
    *rest = (text_view){rest->data + taken, rest->length - taken};
    return section;
}

// The same, up to its first NUL. The caller frees it.
static inline char *take_section_text(text_view *rest) {
    text_view section = take_section(rest);
    char *text = strndup(section.data, section.length);
    FUZZ_REQUIRE(text);
    return text;
}
