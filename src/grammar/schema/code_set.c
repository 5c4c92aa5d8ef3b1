#include "grammar/schema/code_set.h"

#include <stdlib.h>
#include <utf8proc.h>

void code_set_add(compiler *c, code_set *set, int32_t first, int32_t last) {
    if (set->count && set->items[set->count - 1].last + 1 == first)
        set->items[set->count - 1].last = last;
    else
        LIST_PUSH(c, *set, (code_span){first, last});
}

void code_set_add_all(compiler *c, code_set *set, const code_set *more) {
    for (size_t i = 0; i < more->count; i++)
        code_set_add(c, set, more->items[i].first, more->items[i].last);
}

static int compare_spans(const void *a, const void *b) {
    return ((const code_span *)a)->first - ((const code_span *)b)->first;
}

void code_set_tidy(code_set *set) {
    if (set->count < 2)
        return;
    qsort(set->items, set->count, sizeof *set->items, compare_spans);
    code_span *kept = set->items;
    for (size_t i = 1; i < set->count; i++)
        if (set->items[i].first <= kept->last + 1)
            kept->last = MAX(kept->last, set->items[i].last);
        else
            *++kept = set->items[i];
    set->count = (size_t)(kept + 1 - set->items);
}

code_set code_set_invert(compiler *c, const code_set *set) {
    code_set others = {0};
    int32_t next = 0;
    for (size_t i = 0; i < set->count; i++) {
        if (set->items[i].first > next)
            code_set_add(c, &others, next, set->items[i].first - 1);
        next = set->items[i].last + 1;
    }
    if (next <= LAST_CODE)
        code_set_add(c, &others, next, LAST_CODE);
    return others;
}

bool code_set_has(const code_set *set, int32_t code) {
    size_t low = 0, high = set->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (set->items[middle].last < code)
            low = middle + 1;
        else
            high = middle;
    }
    return low < set->count && set->items[low].first <= code;
}

code_set code_set_of_shorthand(compiler *c, char letter) {
    static const struct {
        char letter;
        code_span span;
    } parts[] = {
        {'d', {'0', '9'}},          {'w', {'0', '9'}},       {'w', {'A', 'Z'}},
        {'w', {'_', '_'}},          {'w', {'a', 'z'}},       {'s', {'\t', '\r'}},
        {'s', {' ', ' '}},          {'s', {0xA0, 0xA0}},     {'s', {0x1680, 0x1680}},
        {'s', {0x2000, 0x200A}},    {'s', {0x2028, 0x2029}}, {'s', {0x202F, 0x202F}},
        {'s', {0x205F, 0x205F}},    {'s', {0x3000, 0x3000}}, {'s', {0xFEFF, 0xFEFF}},
        {'.', {0, '\t'}},           {'.', {'\v', '\f'}},     {'.', {'\r' + 1, 0x2027}},
        {'.', {0x202A, LAST_CODE}},
    };
    code_set set = {0};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (parts[i].letter == letter)
            LIST_PUSH(c, set, parts[i].span);
    return set;
}

static const char *short_category(const char *name) {
    static const char *const names[][2] = {
        {"Letter", "L"}, {"Lowercase_Letter", "Ll"}, {"Uppercase_Letter", "Lu"}, {"Mark", "M"},
        {"Number", "N"}, {"Decimal_Number", "Nd"},   {"Punctuation", "P"},       {"Separator", "Z"},
        {"Symbol", "S"},
    };
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcmp(name, names[i][0]) == 0)
            return names[i][1];
    return name;
}

static code_set gather_category(compiler *c, const char *name) {
    code_set set = {0};
    compiler_spend(c, LAST_CODE / 4);
    for (int32_t code = 0; code <= LAST_CODE; code++) {
        const char *category = utf8proc_category_string(code);
        if (category[0] == name[0] && (!name[1] || category[1] == name[1]))
            code_set_add(c, &set, code, code);
    }
    return set;
}

code_set code_set_of_category(compiler *c, const char *name) {
    name = short_category(name);
    if (!name[0] || strlen(name) > 2)
        return (code_set){0};
    void **slot = memo_slot(c, &c->categories, name, strlen(name));
    if (!*slot) {
        code_set set = gather_category(c, name);
        *slot = compiler_copy(c, &set, sizeof set);
    }
    return *(code_set *)*slot;
}
