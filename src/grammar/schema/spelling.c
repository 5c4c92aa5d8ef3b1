#include "grammar/schema/spelling.h"

#include <ctype.h>

#include "base/utf8.h"
#include "grammar/schema/rules.h"

// Counting characters through an automaton takes a rule for each state at each length. Past the
// first number the longest strings are given up, and past the second the automaton is.
enum { AMPLE_RULES = 8192, MAX_RULES = 50000 };
enum { UNCOUNTED = -1, MAX_INLINE_SPANS = 4 };

static const char *spell_literal(compiler *c, const char *text, size_t length) {
    buffer *out = compiler_buffer(c);
    gbnf_write_literal(text, length, out);
    return compiler_text(c, out);
}

const char *spell_quote(compiler *c) {
    const char *mark = c->job->string_mark;
    return mark ? spell_literal(c, mark, strlen(mark)) : "\"\\\"\"";
}

// Gemma's template prints it as Python does.
const char *spell_null(compiler *c) {
    return c->job->string_mark ? "(\"null\" | \"None\")" : "\"null\"";
}

const char *spell_space(compiler *c) {
    if (c->job->string_mark)
        return "\"\"";
    return rules_share(c, "(\" \" | \"\\n\" (\" \"{1,64} | \"\\t\"{1,16})?)?");
}

const char *spell_comma(compiler *c) {
    return rules_share(c, compiler_format(c, "\",\" %s", spell_space(c)));
}

const char *spell_colon(compiler *c) {
    return c->job->string_mark ? "\":\"" : rules_share(c, "\" \"? \":\" \" \"?");
}

const char *spell_any_character(compiler *c) {
#define HEX "[0-9a-fA-F]"
    return rules_share(c, "[^\"\\\\\\x00-\\x1F] | \"\\\\\" ([\"\\\\/bfnrt] | \"u\" ("
                          "[0-9a-ce-fA-CE-F] " HEX " " HEX " " HEX " | [dD] ([0-7] " HEX " " HEX
                          " | [89abAB] " HEX " " HEX " \"\\\\u\" [dD] [c-fC-F] " HEX " " HEX ")))");
#undef HEX
}

static bool needs_escape(int32_t code) {
    return code < ' ' || code == '"' || code == '\\';
}

static void write_escape(int32_t code, buffer *out) {
    static const char plain[] = "\"\\\b\f\n\r\t", letters[] = "\"\\bfnrt";
    const char *found = code ? strchr(plain, code) : NULL;
    if (found)
        buffer_printf(out, "\\%c", letters[found - plain]);
    else
        buffer_printf(out, "\\u%04x", (unsigned)code);
}

static void check_utf8(compiler *c, const char *text, size_t length) {
    if (utf8_valid_length(text, length) != length)
        compiler_fail(c, "the schema has a string that is not UTF-8");
}

word word_for_string(compiler *c, const char *text, size_t length) {
    check_utf8(c, text, length);
    const char *mark = c->job->string_mark;
    if (mark && memmem(text, length, mark, strlen(mark)))
        return (word){0};
    buffer *out = compiler_buffer(c);
    buffer_append_text(out, mark ? mark : "\"");
    for (size_t i = 0; i < length; i++)
        if (!mark && needs_escape((uint8_t)text[i]))
            write_escape((uint8_t)text[i], out);
        else
            buffer_append_char(out, text[i]);
    buffer_append_text(out, mark ? mark : "\"");
    size_t written = out->length;
    return (word){compiler_text(c, out), written};
}

const char *spell_string(compiler *c, const char *text, size_t length) {
    word whole = word_for_string(c, text, length);
    return whole.bytes ? spell_literal(c, whole.bytes, whole.length) : rules_new(c)->symbol;
}

static bool can_be_bare(const char *key, size_t length) {
    for (size_t i = 0; i < length; i++)
        if ((uint8_t)key[i] < ' ' || strchr(":,{}[]<\"'", key[i]))
            return false;
    return length > 0 && key[0] != ' ' && key[length - 1] != ' ';
}

const char *spell_key(compiler *c, const char *text) {
    size_t length = strlen(text);
    if (!c->job->string_mark || !can_be_bare(text, length))
        return spell_string(c, text, length);
    check_utf8(c, text, length);
    return spell_literal(c, text, length);
}

const char *spell_key_start(compiler *c) {
    return c->job->string_mark ? "\"\"" : spell_quote(c);
}

const char *spell_key_rest(compiler *c, const char *text) {
    if (c->job->string_mark)
        return spell_key(c, text);
    word whole = word_for_string(c, text, strlen(text));
    return spell_literal(c, whole.bytes + 1, whole.length - 1);
}

static void write_class_code(int32_t code, buffer *out) {
    if (code < 0x80 && isalnum(code))
        buffer_append_char(out, (char)code);
    else
        buffer_printf(out, code < 0x80 ? "\\x%02X" : code < 0x10000 ? "\\u%04X" : "\\U%08X", code);
}

static const char *spell_class(compiler *c, const code_set *codes) {
    buffer *out = compiler_buffer(c);
    buffer_append_char(out, '[');
    for (size_t i = 0; i < codes->count; i++) {
        write_class_code(codes->items[i].first, out);
        if (codes->items[i].last == codes->items[i].first)
            continue;
        buffer_append_char(out, '-');
        write_class_code(codes->items[i].last, out);
    }
    buffer_append_char(out, ']');
    return compiler_text(c, out);
}

static code_set unescaped_part(compiler *c, const code_set *codes) {
    code_set others = code_set_invert(c, codes);
    code_set_add(c, &others, 0, ' ' - 1);
    code_set_add(c, &others, '"', '"');
    code_set_add(c, &others, '\\', '\\');
    code_set_tidy(&others);
    return code_set_invert(c, &others);
}

static const char *spell_escapes(compiler *c, const code_set *codes) {
    buffer *options = compiler_buffer(c), *json = compiler_buffer(c);
    for (int32_t code = 0; code <= '\\'; code++)
        if (needs_escape(code) && code_set_has(codes, code)) {
            write_escape(code, json);
            const char *after_backslash = compiler_text(c, json) + 1;
            buffer_append_text(options, options->length ? " | " : "");
            gbnf_write_literal(after_backslash, strlen(after_backslash), options);
        }
    return compiler_text(c, options);
}

static bool is_every_character(const code_set *codes) {
    const code_span all[] = {{0, FIRST_SURROGATE - 1}, {LAST_SURROGATE + 1, LAST_CODE}};
    return codes->count == 2 && memcmp(codes->items, all, sizeof all) == 0;
}

static const char *spell_codes_afresh(compiler *c, const code_set *codes) {
    if (c->job->string_mark)
        return rules_share(c, spell_class(c, codes));
    if (is_every_character(codes))
        return spell_any_character(c);
    code_set plain = unescaped_part(c, codes);
    const char *class = spell_class(c, &plain), *escapes = spell_escapes(c, codes);
    if (!*escapes)
        return plain.count <= MAX_INLINE_SPANS ? class : rules_share(c, class);
    escapes = compiler_format(c, "\"\\\\\" %s", rules_share(c, escapes));
    return rules_share(c, plain.count ? compiler_format(c, "%s | %s", class, escapes) : escapes);
}

static const char *spell_edge(compiler *c, const automaton_edge *edge) {
    const code_set *codes = &edge->codes;
    void **slot = memo_slot(c, &c->spellings, codes->items, codes->count * sizeof *codes->items);
    if (!*slot)
        *slot = (void *)spell_codes_afresh(c, codes);
    return *slot;
}

// A state after some number of characters, or UNCOUNTED where the length can no longer go wrong.
typedef struct stage {
    int64_t state, read;
    schema_rule *rule;
} stage;

typedef struct unroller {
    compiler *c;
    const automaton *machine;
    count_range length;
    const char *ending;
    memo_table rules;
    LIST_OF(stage) stages;
    size_t counted;
} unroller;

// NULL if every way on is too short or too long.
static schema_rule *stage_rule(unroller *u, size_t state, int64_t read) {
    count_range left = u->machine->states.items[state].left;
    if (read != UNCOUNTED) {
        if (left.min > u->length.max - read || left.max < u->length.min - read)
            return NULL;
        if (left.min >= u->length.min - read &&
            (u->length.max == UNBOUNDED || left.max <= u->length.max - read))
            read = UNCOUNTED;
    }
    int64_t key[] = {(int64_t)state, read};
    void **slot = memo_slot(u->c, &u->rules, key, sizeof key);
    if (!*slot) {
        *slot = rules_new(u->c);
        LIST_PUSH(u->c, u->stages, (stage){key[0], read, *slot});
        u->counted += read != UNCOUNTED;
    }
    return *slot;
}

// A last state that only repeats itself leaves the counting to the matcher.
static bool define_final_loop(unroller *u, stage at) {
    const automaton_state *state = &u->machine->states.items[at.state];
    if (state->edges.count != 1 || state->edges.items[0].target != (size_t)at.state)
        return false;
    count_range times = {0, UNBOUNDED};
    if (at.read != UNCOUNTED) {
        times.min = MAX(u->length.min - at.read, 0);
        times.max = u->length.max == UNBOUNDED ? UNBOUNDED : u->length.max - at.read;
    }
    RULES_ADDF(u->c, at.rule, "%s%s %s", spell_edge(u->c, &state->edges.items[0]),
               rules_repeat(u->c, times), u->ending);
    return true;
}

static void define_stage(unroller *u, stage at) {
    if (define_final_loop(u, at))
        return;
    const automaton_state *state = &u->machine->states.items[at.state];
    if (state->accepts && (at.read == UNCOUNTED || at.read >= u->length.min))
        rules_add(u->c, at.rule, u->ending);
    for (size_t i = 0; i < state->edges.count; i++) {
        const automaton_edge *edge = &state->edges.items[i];
        schema_rule *next = stage_rule(u, edge->target, at.read + (at.read != UNCOUNTED));
        if (next)
            RULES_ADDF(u->c, at.rule, "%s %s", spell_edge(u->c, edge), next->symbol);
    }
}

// Lowers the greatest length, as far as lets each stage that is still open come to an end.
static void shorten(unroller *u, size_t first_open) {
    int64_t needed = 0;
    for (size_t i = first_open; i < u->stages.count; i++) {
        stage at = u->stages.items[i];
        int64_t left = u->machine->states.items[at.state].left.min;
        needed = MAX(needed, MAX(at.read, u->length.min) + left);
    }
    u->length.max = MIN(u->length.max, needed);
}

const char *spell_automaton(compiler *c, const automaton *machine, count_range length,
                            const char *ending) {
    unroller u = {c, machine, length, ending};
    if (automaton_is_empty(machine) || length.min > length.max || !stage_rule(&u, 0, 0))
        return rules_new(c)->symbol;
    bool may_shorten = length.max != UNBOUNDED;
    for (size_t i = 0; i < u.stages.count; i++) {
        if (u.stages.count > MAX_RULES)
            return NULL;
        if (may_shorten && u.counted > AMPLE_RULES) {
            shorten(&u, i);
            may_shorten = false;
        }
        define_stage(&u, u.stages.items[i]);
    }
    return u.stages.items[0].rule->symbol;
}
