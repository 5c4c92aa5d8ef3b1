#include "grammar/schema/pattern.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/utf8.h"

enum { MAX_GROUP_DEPTH = 400 };

typedef struct reader {
    compiler *c;
    const char *at;
    int depth;
    memo_table sets;
    pattern_tree tree;
} reader;

// Skips the rest of the text, which ends every loop.
static int32_t give_up(reader *r, const char *problem) {
    r->tree.problem = r->tree.problem ? r->tree.problem : problem;
    r->at = "";
    return 0;
}

static bool take(reader *r, const char *text) {
    size_t length = strlen(text);
    bool found = strncmp(r->at, text, length) == 0;
    r->at += found ? length : 0;
    return found;
}

static int32_t read_code(reader *r) {
    if (!*r->at)
        return give_up(r, "it ends early");
    int32_t code;
    r->at += utf8_decode(r->at, strnlen(r->at, 4), &code);
    return code < 0 ? give_up(r, "it is not UTF-8") : code;
}

static int32_t read_hex(reader *r, size_t digits) {
    char copy[7] = {0};
    if (digits == 0 || digits >= sizeof copy || strspn(r->at, "0123456789abcdefABCDEF") < digits)
        return give_up(r, "an escape is malformed");
    long code = strtol(memcpy(copy, r->at, digits), NULL, 16);
    r->at += digits;
    return code > LAST_CODE ? give_up(r, "an escape is malformed") : (int32_t)code;
}

static int32_t read_unicode_escape(reader *r) {
    if (take(r, "{")) {
        int32_t code = read_hex(r, strcspn(r->at, "}"));
        return take(r, "}") ? code : give_up(r, "an escape is malformed");
    }
    int32_t high = read_hex(r, 4);
    if (high >> 10 != FIRST_SURROGATE >> 10 || !take(r, "\\u"))
        return high;
    int32_t low = read_hex(r, 4);
    if (low >> 10 != LAST_SURROGATE >> 10)
        return give_up(r, "it has half of a surrogate pair");
    return 0x10000 + ((high & 0x3FF) << 10) + (low & 0x3FF);
}

static int32_t read_escaped_code(reader *r) {
    static const char letters[] = "fnrtv", controls[] = "\f\n\r\t\v";
    int32_t code = read_code(r);
    if (code > 0x7F || !isalnum(code))
        return code;
    if (strchr(letters, code))
        return controls[strchr(letters, code) - letters];
    if (code == 'x' || code == 'u')
        return code == 'x' ? read_hex(r, 2) : read_unicode_escape(r);
    if (code == 'c' && isalpha((uint8_t)*r->at))
        return *r->at++ % 32;
    if (code == '0' && !isdigit((uint8_t)*r->at))
        return 0;
    return give_up(r, compiler_format(r->c, "\\%c is not supported", code));
}

static code_set read_category(reader *r) {
    code_set set = {0};
    if (take(r, "{")) {
        size_t length = strcspn(r->at, "}");
        set = code_set_of_category(r->c, compiler_copy(r->c, r->at, length));
        r->at += length;
    }
    if (!set.count || !take(r, "}"))
        give_up(r, "\\p is supported only for general categories");
    return set;
}

// Adds a character or a class such as \d. Returns the character, or -1 for a class.
static int32_t read_set_member(reader *r, code_set *set) {
    bool escaped = take(r, "\\");
    if (!escaped || !*r->at || !strchr("dDsSwWpP", *r->at)) {
        int32_t code = escaped ? read_escaped_code(r) : read_code(r);
        code_set_add(r->c, set, code, code);
        return code;
    }
    char letter = *r->at++, lower = (char)tolower(letter);
    code_set named = lower == 'p' ? read_category(r) : code_set_of_shorthand(r->c, lower);
    if (letter != lower)
        named = code_set_invert(r->c, &named);
    code_set_add_all(r->c, set, &named);
    return -1;
}

static void read_bracket_item(reader *r, code_set *set) {
    if (r->at[0] == '[' && r->at[1] == ':')
        give_up(r, "POSIX classes are not supported");
    int32_t first = read_set_member(r, set);
    if (first < 0 || r->at[0] != '-' || r->at[1] == ']')
        return;
    r->at++;
    int32_t last = read_set_member(r, set);
    if (last < 0)
        code_set_add(r->c, set, '-', '-');
    else if (last < first)
        give_up(r, "a range runs backwards");
    else
        code_set_add(r->c, set, first, last);
}

static code_set read_set(reader *r) {
    if (take(r, "."))
        return code_set_of_shorthand(r->c, '.');
    code_set set = {0};
    if (!take(r, "[")) {
        read_set_member(r, &set);
        return set;
    }
    bool inverted = take(r, "^");
    while (!r->tree.problem && !take(r, "]"))
        read_bracket_item(r, &set);
    code_set_tidy(&set);
    return inverted ? code_set_invert(r->c, &set) : set;
}

static pattern_part *new_part(reader *r, pattern_kind kind, pattern_part *inner) {
    pattern_part *part = compiler_copy(r->c, &(pattern_part){kind}, sizeof *part);
    if (inner)
        LIST_PUSH(r->c, part->parts, inner);
    return part;
}

static pattern_part *set_part(reader *r, code_set set) {
    void **slot = memo_slot(r->c, &r->sets, set.items, set.count * sizeof *set.items);
    if (!*slot) {
        *slot = compiler_copy(r->c, &set, sizeof set);
        LIST_PUSH(r->c, r->tree.sets, *slot);
    }
    pattern_part *part = new_part(r, PATTERN_SET, NULL);
    part->set = *slot;
    return part;
}

static pattern_part *read_choice(reader *r);

static void skip_group_name(reader *r) {
    if ((!take(r, "<") && !take(r, "P<")) || *r->at == '=' || *r->at == '!')
        give_up(r, "lookbehind and flags are not supported");
    while (isalnum((uint8_t)*r->at) || *r->at == '_')
        r->at++;
    if (!take(r, ">"))
        give_up(r, "a group's name is malformed");
}

static pattern_part *read_group(reader *r) {
    pattern_kind kind = PATTERN_SEQUENCE;
    if (take(r, "?="))
        kind = PATTERN_AHEAD;
    else if (take(r, "?!"))
        kind = PATTERN_NOT_AHEAD;
    else if (!take(r, "?:") && take(r, "?"))
        skip_group_name(r);
    if (++r->depth > MAX_GROUP_DEPTH)
        give_up(r, "its groups nest too deeply");
    pattern_part *inner = read_choice(r);
    r->depth--;
    if (!take(r, ")"))
        give_up(r, "a group is not closed");
    return kind == PATTERN_SEQUENCE ? inner : new_part(r, kind, inner);
}

static bool read_times(reader *r, count_range *times) {
    if (*r->at && strchr("*+?", *r->at)) {
        *times = (count_range){*r->at == '+', *r->at == '?' ? 1 : UNBOUNDED};
        r->at++;
        return true;
    }
    if (r->at[0] == '{' && r->at[1] == ',')
        return give_up(r, "{,n} means different things to different validators");
    if (r->at[0] != '{' || !isdigit((uint8_t)r->at[1]))
        return false;
    char *end;
    times->min = times->max = strtoll(r->at + 1, &end, 10);
    if (*end == ',')
        times->max = isdigit((uint8_t) * ++end) ? strtoll(end, &end, 10) : UNBOUNDED;
    if (*end != '}')
        return false;
    r->at = end + 1;
    return times->min <= times->max || give_up(r, "a count runs backwards");
}

static pattern_part *read_item(reader *r) {
    count_range times;
    if (read_times(r, &times))
        give_up(r, "a quantifier has nothing to repeat");
    if (take(r, "^"))
        return new_part(r, PATTERN_START, NULL);
    if (take(r, "$"))
        return new_part(r, PATTERN_END, NULL);
    pattern_part *part = take(r, "(") ? read_group(r) : set_part(r, read_set(r));
    if (!read_times(r, &times))
        return part;
    take(r, "?"); // a lazy repeat matches the same strings
    part = new_part(r, PATTERN_REPEAT, part);
    part->times = times;
    return part;
}

static pattern_part *read_choice(reader *r) {
    pattern_part *choice = new_part(r, PATTERN_CHOICE, NULL);
    do {
        pattern_part *sequence = new_part(r, PATTERN_SEQUENCE, NULL);
        while (*r->at && *r->at != '|' && *r->at != ')')
            LIST_PUSH(r->c, sequence->parts, read_item(r));
        LIST_PUSH(r->c, choice->parts, sequence);
    } while (take(r, "|"));
    return choice->parts.count == 1 ? choice->parts.items[0] : choice;
}

pattern_tree pattern_read(compiler *c, const char *text) {
    reader r = {c, text};
    r.tree.root = read_choice(&r);
    if (*r.at)
        give_up(&r, "a group is not opened");
    return r.tree;
}

bool pattern_is_anchored(const pattern_part *part) {
    if (part->kind == PATTERN_SEQUENCE)
        return part->parts.count && pattern_is_anchored(part->parts.items[0]);
    return part->kind == PATTERN_START;
}

void pattern_write_literal(const char *text, buffer *out) {
    for (; *text; text++) {
        if (strchr("\\^$.|?*+()[]{}", *text))
            buffer_append_char(out, '\\');
        buffer_append_char(out, *text);
    }
}
