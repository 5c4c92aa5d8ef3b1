// Decodes a vocabulary's spellings and indexes them.
#include "text/tokenizer/vocabulary.h"

#include <ctype.h>
#include <stdlib.h>
#include <xxhash.h>

#include "base/utf8.h"

enum { MARK_LENGTH = sizeof SPACE_MARK - 1, MAX_TABLE_BYTES = 1 << 30 };

// The byte alphabet spells a printable Latin-1 byte as itself, and numbers the 68 others from
// U+0100 on: 0x00-0x20, then 0x7F-0xA0, then 0xAD.
static int32_t byte_to_letter(uint8_t byte) {
    if (byte <= 0x20)
        return 0x100 + byte;
    if (byte >= 0x7F && byte <= 0xA0)
        return 0x121 + byte - 0x7F;
    return byte == 0xAD ? 0x143 : byte;
}

static int letter_to_byte(int32_t letter) {
    if (letter < 0x100)
        return byte_to_letter((uint8_t)letter) == letter ? letter : -1;
    if (letter <= 0x120)
        return letter - 0x100;
    if (letter <= 0x142)
        return letter - 0x121 + 0x7F;
    return letter == 0x143 ? 0xAD : -1;
}

// These write at most spelling.length bytes and return their end, or NULL for a spelling that no
// text can have.
static char *decode_letters(text_view spelling, char *out) {
    const uint8_t *at = (const uint8_t *)spelling.data, *end = at + spelling.length;
    while (at < end) {
        int32_t letter = *at++;
        if (letter >= 0x80) {
            if (letter < 0xC2 || letter > 0xC5 || at == end || (*at & 0xC0) != 0x80)
                return NULL;
            letter = (letter & 0x1F) << 6 | (*at++ & 0x3F);
        }
        int byte = letter_to_byte(letter);
        if (byte < 0)
            return NULL;
        *out++ = (char)byte;
    }
    return out;
}

static char *decode_text(text_view spelling, char *out) {
    for (size_t at = 0; at < spelling.length;) {
        if (spelling.data[at] == ' ')
            return NULL;
        bool is_mark = spelling.length - at >= MARK_LENGTH &&
                       memcmp(spelling.data + at, SPACE_MARK, MARK_LENGTH) == 0;
        *out++ = is_mark ? ' ' : spelling.data[at];
        at += is_mark ? MARK_LENGTH : 1;
    }
    return out;
}

// This one may write a byte more.
static char *decode_piece(text_view spelling, char *out) {
    size_t skipped = spelling.length > 2 && memcmp(spelling.data, "##", 2) == 0 ? 2 : 0;
    if (!skipped)
        *out++ = ' ';
    return mempcpy(out, spelling.data + skipped, spelling.length - skipped);
}

static char *decode(const token_table *table, text_view spelling, char *out) {
    if (table->alphabet == ALPHABET_PIECES)
        return decode_piece(spelling, out);
    return table->alphabet == ALPHABET_BYTES ? decode_letters(spelling, out)
                                             : decode_text(spelling, out);
}

static char *decode_byte_token(text_view spelling, char *out) {
    const char *text = spelling.data;
    if (spelling.length != 6 || memcmp(text, "<0x", 3) != 0 || !isxdigit((uint8_t)text[3]) ||
        !isxdigit((uint8_t)text[4]) || text[5] != '>')
        return NULL;
    *out = (char)strtol((char[]){text[3], text[4], '\0'}, NULL, 16);
    return out + 1;
}

void token_table_spell(const token_table *table, const char *bytes, size_t length, buffer *out) {
    for (size_t i = 0; i < length; i++) {
        char letter[4];
        if (table->alphabet == ALPHABET_BYTES)
            buffer_append(out, letter, utf8_encode(byte_to_letter((uint8_t)bytes[i]), letter));
        else if (bytes[i] == ' ')
            buffer_append_text(out, SPACE_MARK);
        else
            buffer_append_char(out, bytes[i]);
    }
}

// The seed varies from run to run, so that no file can be made to collide.
static uint32_t hash_bytes(const token_table *table, const char *bytes, size_t length) {
    return (uint32_t)XXH3_64bits_withSeed(bytes, length, (uintptr_t)table->slots);
}

// The slot that holds these bytes, or the empty one where they belong.
static uint32_t *find_slot(const token_table *table, const char *bytes, size_t length,
                           uint32_t hash) {
    uint32_t mask = table->slot_mask;
    for (uint32_t at = hash;; at++) {
        uint32_t *slot = &table->slots[at & mask];
        if (*slot == 0)
            return slot;
        if ((*slot ^ hash) & ~mask)
            continue;
        text_view found = token_table_bytes(table, (int32_t)(*slot & mask) - 1);
        if (found.length == length && memcmp(found.data, bytes, length) == 0)
            return slot;
    }
}

int32_t token_table_find(const token_table *table, const char *bytes, size_t length) {
    if (length > table->longest)
        return -1;
    uint32_t slot = *find_slot(table, bytes, length, hash_bytes(table, bytes, length));
    return (int32_t)(slot & table->slot_mask) - 1;
}

static void index_token(token_table *table, int32_t token) {
    text_view bytes = token_table_bytes(table, token);
    uint32_t hash = hash_bytes(table, bytes.data, bytes.length);
    *find_slot(table, bytes.data, bytes.length, hash) =
        (hash & ~table->slot_mask) | (uint32_t)(token + 1);
    table->longest = MAX(table->longest, bytes.length);
    if (table->alphabet == ALPHABET_BYTES && bytes.length == 1)
        table->byte_tokens[(uint8_t)bytes.data[0]] = token;
    for (size_t i = 1; table->alphabet == ALPHABET_TEXT && i < bytes.length; i++)
        if (bytes.data[i] == ' ')
            table->precedes_space[(uint8_t)bytes.data[i - 1]] = true;
}

// A token that is not decoded stands for its spelling.
static void store_token(token_table *table, int32_t token, token_entry entry) {
    char *start = table->bytes.data + table->starts[token];
    char *end = NULL;
    if (entry.flags & TOKEN_BYTE)
        end = decode_byte_token(entry.spelling, start);
    else if (entry.flags & TOKEN_MERGED)
        end = decode(table, entry.spelling, start);
    table->flags[token] = end ? entry.flags : entry.flags & ~(TOKEN_BYTE | TOKEN_MERGED);
    bool is_used = entry.flags && entry.spelling.length > 0;
    if (!end)
        end = is_used ? mempcpy(start, entry.spelling.data, entry.spelling.length) : start;
    table->starts[token + 1] = (uint32_t)(end - table->bytes.data);
    if (table->flags[token] & TOKEN_BYTE)
        // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the bytes have been reserved
        table->byte_tokens[(uint8_t)*start] = token;
    else if (table->flags[token] & TOKEN_MERGED)
        index_token(table, token);
}

bool token_table_build(token_table *table, token_alphabet alphabet, const token_entry *entries,
                       int32_t count, brisk_error *error) {
    size_t size = 0;
    for (int32_t token = 0; token < count; token++)
        size += entries[token].spelling.length + (alphabet == ALPHABET_PIECES);
    if (size > MAX_TABLE_BYTES)
        return error_set(error, BRISK_BAD_MODEL, "the tokens take over 1 GiB; the file is damaged");
    size_t slot_count = 2;
    while (slot_count < 2 * (size_t)count)
        slot_count *= 2;
    *table = (token_table){
        .alphabet = alphabet,
        .count = count,
        .flags = calloc((size_t)count + 1, sizeof *table->flags),
        .starts = calloc((size_t)count + 1, sizeof *table->starts),
        .priorities = calloc(size + 1, sizeof *table->priorities),
        .slots = calloc(slot_count, sizeof *table->slots),
        .slot_mask = (uint32_t)(slot_count - 1),
    };
    if (!table->flags || !table->starts || !table->priorities || !table->slots ||
        !buffer_reserve(&table->bytes, size))
        return error_no_memory(error);
    memset(table->byte_tokens, -1, sizeof table->byte_tokens);
    for (int32_t token = 0; token < count; token++)
        store_token(table, token, entries[token]);
    table->bytes.length = table->starts[count];
    return true;
}

void token_table_free(token_table *table) {
    free(table->flags);
    free(table->starts);
    free(table->priorities);
    free(table->slots);
    buffer_free(&table->bytes);
}

bool merge_split(text_view merge, text_view *left, text_view *right) {
    const char *space = merge.length > 1 ? memchr(merge.data + 1, ' ', merge.length - 1) : NULL;
    if (!space)
        return false;
    *left = (text_view){merge.data, (size_t)(space - merge.data)};
    *right = (text_view){space + 1, merge.length - left->length - 1};
    return true;
}

void token_table_add_merge(token_table *table, text_view left, text_view right, size_t rank,
                           buffer *scratch) {
    if (!buffer_reserve(scratch, left.length + right.length))
        return;
    char *start = scratch->data;
    char *middle = decode(table, left, start);
    char *end = middle ? decode(table, right, middle) : NULL;
    if (!end || middle == start || middle == end)
        return;
    int32_t token = token_table_find(table, start, (size_t)(end - start));
    if (token < 0)
        return;
    uint32_t *priority = &table->priorities[table->starts[token] + (middle - start)];
    *priority = MAX(*priority, UINT32_MAX - (uint32_t)rank);
}

void token_table_set_score(token_table *table, int32_t token, float score) {
    score += 0.0f; // makes the two zeros one
    uint32_t bits;
    memcpy(&bits, &score, sizeof bits);
    uint32_t priority = bits >> 31 ? ~bits : bits | 1u << 31; // ordered as the floats are
    for (uint32_t at = table->starts[token] + 1; at < table->starts[token + 1]; at++)
        table->priorities[at] = priority;
}
