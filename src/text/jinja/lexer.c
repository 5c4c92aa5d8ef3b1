// The lexer.
#include "text/jinja/lexer.h"

#include <ctype.h>
#include <stdlib.h>

#include "text/jinja/builtins.h"

typedef struct lexer {
    context *run;
    string source; // terminated, so that looking ahead is safe
    size_t at;
    size_t counted; // run->line is the line of this offset
    lexeme **tail;
} lexer;

static const char *here(const lexer *scan) {
    return scan->source.bytes + scan->at;
}

static bool accept(lexer *scan, const char *text) {
    size_t length = strlen(text);
    if (strncmp(here(scan), text, length) != 0)
        return false;
    scan->at += length;
    return true;
}

static void skip_spaces(lexer *scan) {
    while (scan->at < scan->source.length && code_is_space(string_code_at(&scan->source, scan->at)))
        scan->at = string_next(&scan->source, scan->at);
}

static void count_lines(lexer *scan, size_t offset) {
    for (; scan->counted < offset; scan->counted++)
        scan->run->line += scan->source.bytes[scan->counted] == '\n';
}

static lexeme *emit(lexer *scan, lexeme_kind kind, size_t start, size_t end) {
    count_lines(scan, start);
    lexeme *added = CONTEXT_NEW(scan->run, lexeme, .kind = kind, .line = scan->run->line,
                                .spelling = string_slice(scan->run, &scan->source, start, end));
    *scan->tail = added;
    scan->tail = &added->next;
    return added;
}

// Emits the text from start to a tag, less the whitespace that the tag removes.
static void emit_text(lexer *scan, size_t start, size_t tag) {
    const char *source = scan->source.bytes;
    size_t end = tag;
    if (tag < scan->source.length && source[tag + 2] != '+') {
        const string *text = string_slice(scan->run, &scan->source, start, tag);
        size_t stripped = start + string_strip(scan->run, text, NULL, STRING_END)->length;
        size_t line = tag;
        while (line > stripped && source[line - 1] != '\n')
            line--;
        if (source[tag + 2] == '-')
            end = stripped;
        else if (source[tag + 1] != '{' && (line == 0 || source[line - 1] == '\n'))
            end = line;
    }
    if (start < end)
        emit(scan, LEXEME_TEXT, start, end);
}

// Passes the end of a tag, if one is here, and the whitespace that it removes.
static bool accept_close(lexer *scan, const char *close) {
    bool is_output = close[0] == '}';
    size_t start = scan->at;
    bool strips = accept(scan, "-");
    bool keeps = is_output || (!strips && accept(scan, "+"));
    if (!accept(scan, close)) {
        scan->at = start;
        return false;
    }
    if (strips)
        skip_spaces(scan);
    else if (!keeps)
        accept(scan, "\n");
    return true;
}

static int32_t read_digits(lexer *scan, int base, int fewest, int most) {
    char digits[9] = "";
    int count = 0;
    for (; count < most; count++, scan->at++) {
        uint8_t byte = (uint8_t)*here(scan);
        if (base == 16 ? !isxdigit(byte) : byte < '0' || byte > '7')
            break;
        digits[count] = (char)byte;
    }
    long long code = strtoll(digits, NULL, base);
    if (count < fewest || code > 0x10FFFF)
        context_fail(scan->run, "a string has a bad escape");
    return (int32_t)code;
}

// Reads what follows a backslash. An unknown escape stands for itself.
static int32_t read_escape(lexer *scan) {
    static const char letters[] = "ntrabfv\\'\"";
    static const char meanings[] = "\n\t\r\a\b\f\v\\'\"";
    char letter = *here(scan);
    const char *found = letter ? strchr(letters, letter) : NULL;
    if (found) {
        scan->at++;
        return meanings[found - letters];
    }
    if (letter >= '0' && letter <= '7')
        return read_digits(scan, 8, 1, 3);
    int width = accept(scan, "x") ? 2 : accept(scan, "u") ? 4 : accept(scan, "U") ? 8 : 0;
    return width ? read_digits(scan, 16, width, width) : '\\';
}

static value read_string(lexer *scan) {
    char quote = scan->source.bytes[scan->at++];
    string *text = string_new(scan->run);
    while (*here(scan) != quote) {
        if (scan->at == scan->source.length)
            context_fail(scan->run, "a string is not closed");
        if (!accept(scan, "\\")) {
            string_append_part(scan->run, text, &scan->source, scan->at, scan->at + 1);
            scan->at++;
        } else if (!accept(scan, "\n")) {
            string_append_code(scan->run, text, read_escape(scan), PROMPT_TEMPLATE);
        }
    }
    scan->at++;
    text->spare = 0; // renders share it, so none may grow it
    return value_string(text);
}

static void skip_digits(lexer *scan) {
    while (isdigit((uint8_t)here(scan)[*here(scan) == '_']))
        scan->at++;
}

static value read_integer(lexer *scan, int base) {
    int64_t integer = 0;
    for (;; scan->at++) {
        uint8_t byte = (uint8_t)*here(scan);
        if (byte == '_')
            continue;
        int digit = isdigit(byte) ? byte - '0' : isxdigit(byte) ? tolower(byte) - 'a' + 10 : base;
        if (digit >= base)
            return value_integer(integer);
        if (__builtin_mul_overflow(integer, base, &integer) ||
            __builtin_add_overflow(integer, digit, &integer))
            context_fail(scan->run, "an integer does not fit in 64 bits");
    }
}

static value read_number(lexer *scan) {
    size_t start = scan->at;
    int base = accept(scan, "0x") ? 16 : accept(scan, "0o") ? 8 : accept(scan, "0b") ? 2 : 10;
    // After a dot comes an index, as in `rows.0.1`.
    if (base != 10 || here(scan)[-1] == '.')
        return read_integer(scan, base);
    skip_digits(scan);
    size_t whole_end = scan->at;
    if (*here(scan) == '.' && isdigit((uint8_t)here(scan)[1])) {
        scan->at++;
        skip_digits(scan);
    }
    if (*here(scan) == 'e' || *here(scan) == 'E') {
        size_t prefix = here(scan)[1] == '+' || here(scan)[1] == '-' ? 2 : 1;
        scan->at += isdigit((uint8_t)here(scan)[prefix]) ? prefix : 0;
        skip_digits(scan);
    }
    double real;
    if (scan->at > whole_end &&
        string_to_real(scan->run, string_slice(scan->run, &scan->source, start, scan->at), &real))
        return value_float(real);
    scan->at = start;
    return read_integer(scan, base);
}

static bool accept_name(lexer *scan) {
    size_t start = scan->at;
    while (scan->at < scan->source.length &&
           (*here(scan) == '_' || isdigit((uint8_t)*here(scan)) ||
            code_is_letter(string_code_at(&scan->source, scan->at))))
        scan->at = string_next(&scan->source, scan->at);
    return scan->at > start;
}

static void read_symbol(lexer *scan) {
    static const char *const pairs[] = {"//", "**", "==", "!=", "<=", ">="};
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        if (accept(scan, pairs[i]))
            return;
    if (!*here(scan) || !strchr("+-*/%~<>=.,:|()[]{}", *here(scan)))
        context_fail(scan->run, "unexpected character '%c'", *here(scan));
    scan->at++;
}

static void scan_tag(lexer *scan, const char *close) {
    int open_braces = 0; // inside a dict, "}}" does not end the tag
    for (;;) {
        skip_spaces(scan);
        size_t start = scan->at;
        char first = *here(scan);
        if (start == scan->source.length)
            context_fail(scan->run, "'%s' is missing", close);
        count_lines(scan, start);
        if (open_braces <= 0 && accept_close(scan, close)) {
            emit(scan, LEXEME_TAG_CLOSE, start, start + 2);
            return;
        }
        if (first == '"' || first == '\'' || isdigit((uint8_t)first)) {
            value literal = isdigit((uint8_t)first) ? read_number(scan) : read_string(scan);
            emit(scan, LEXEME_LITERAL, start, scan->at)->literal = literal;
        } else if (accept_name(scan)) {
            emit(scan, LEXEME_NAME, start, scan->at);
        } else {
            read_symbol(scan);
            open_braces += (first == '{') - (first == '}');
            emit(scan, LEXEME_SYMBOL, start, scan->at);
        }
    }
}

static void skip_comment(lexer *scan) {
    while (!accept_close(scan, "#}"))
        if (scan->at++ == scan->source.length)
            context_fail(scan->run, "'#}' is missing");
}

static void enter_tag(lexer *scan, size_t tag) {
    scan->at = tag + 2;
    if (!accept(scan, "-"))
        accept(scan, "+");
}

// Passes the block tag that starts at `tag` if it holds only this word.
static bool accept_lone_word(lexer *scan, size_t tag, const char *word) {
    enter_tag(scan, tag);
    skip_spaces(scan);
    if (!accept(scan, word))
        return false;
    skip_spaces(scan);
    return accept_close(scan, "%}");
}

// The offset of the next '{' that is followed by one of `kinds`, or the source's length.
static size_t find_tag(const lexer *scan, size_t from, const char *kinds) {
    const char *source = scan->source.bytes;
    while (from < scan->source.length &&
           !(source[from] == '{' && source[from + 1] && strchr(kinds, source[from + 1])))
        from++;
    return from;
}

static void scan_raw(lexer *scan) {
    // trim_blocks does not apply to the tag that opens a raw block.
    bool trimmed = strncmp(here(scan) - 3, "%}\n", 3) == 0 && here(scan)[-4] != '-';
    size_t start = scan->at - trimmed;
    for (size_t tag = start; (tag = find_tag(scan, tag, "%")) < scan->source.length; tag++) {
        if (accept_lone_word(scan, tag, "endraw")) {
            emit_text(scan, start, tag);
            return;
        }
    }
    context_fail(scan->run, "'endraw' is missing");
}

// Makes every line end in "\n", except the last.
static string normalize_lines(context *run, const char *source, size_t length) {
    char *copy = context_allocate(run, length + 1, 1);
    size_t used = 0;
    for (size_t at = 0; at < length; at++)
        if (source[at] != '\n' || at == 0 || source[at - 1] != '\r')
            copy[used++] = source[at] == '\r' ? '\n' : source[at];
    used -= used > 0 && copy[used - 1] == '\n';
    copy[used] = '\0';
    return string_view(copy, used, PROMPT_TEMPLATE);
}

const lexeme *lexer_scan(context *run, const char *source, size_t length) {
    lexeme *first = NULL;
    lexer scan = {.run = run, .source = normalize_lines(run, source, length), .tail = &first};
    for (;;) {
        size_t tag = find_tag(&scan, scan.at, "{%#");
        emit_text(&scan, scan.at, tag);
        if (tag == scan.source.length)
            break;
        count_lines(&scan, tag);
        char kind = scan.source.bytes[tag + 1];
        if (kind == '%' && accept_lone_word(&scan, tag, "raw")) {
            scan_raw(&scan);
            continue;
        }
        enter_tag(&scan, tag);
        if (kind == '#') {
            skip_comment(&scan);
        } else {
            emit(&scan, kind == '%' ? LEXEME_BLOCK_OPEN : LEXEME_OUTPUT_OPEN, tag, tag + 2);
            scan_tag(&scan, kind == '%' ? "%}" : "}}");
        }
    }
    lexeme *end = emit(&scan, LEXEME_END, scan.source.length, scan.source.length);
    end->next = end;
    return first;
}
