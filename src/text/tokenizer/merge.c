// A word is a linked list of symbols, and a heap holds the pairs that could merge.
//
// A long word is merged in windows, each starting with the last symbol that was kept of the one
// before. Symbols evolve alike whatever lies beyond a boundary that no merge crosses. So if the
// shared symbol comes out the same in both, the windows join into just what the whole word gives.
#include "text/tokenizer/merge.h"

#include <stdlib.h>

#include "base/utf8.h"

enum { MAX_SYMBOL_BYTES = 4, WINDOW_GROWTH = 8 };

// A symbol ends where the next starts; the last one is an empty sentinel.
typedef struct merge_symbol {
    uint32_t start;  // in the merger's copy
    uint32_t source; // in the word
    int32_t previous;
    int32_t next;
    int32_t token;     // -1 for a character that has none
    int32_t joined;    // the token that it would make with the next symbol
    uint32_t priority; // of that merge; 0 if there is none
} merge_symbol;

bool token_list_append(token_list *list, int32_t token) {
    if (!ARRAY_RESERVE(list->ids, list->capacity, list->count + 1))
        return false;
    list->ids[list->count++] = token;
    return true;
}

static void heap_push(merger *state, uint64_t key) {
    size_t at = state->heap_count++;
    for (; at > 0 && state->heap[(at - 1) / 2] < key; at = (at - 1) / 2)
        state->heap[at] = state->heap[(at - 1) / 2];
    state->heap[at] = key;
}

static uint64_t heap_pop(merger *state) {
    uint64_t *heap = state->heap;
    size_t count = --state->heap_count, at = 0;
    uint64_t top = heap[0], last = heap[count];
    for (size_t child = 1; child < count; at = child, child = 2 * at + 1) {
        child += heap[child + 1] > heap[child];
        if (heap[child] <= last)
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return top;
}

// Queues the pair that starts at a symbol. Of equal priorities, the leftmost has the highest key.
static void offer_pair(merger *state, int32_t index) {
    merge_symbol *left = &state->symbols[index];
    const merge_symbol *right = &state->symbols[left->next];
    left->priority = 0;
    if (right->next < 0)
        return;
    const token_table *table = state->table;
    size_t length = state->symbols[right->next].start - left->start;
    left->joined = token_table_find(table, state->word.data + left->start, length);
    if (left->joined < 0)
        return;
    left->priority = table->priorities[table->starts[left->joined] + right->start - left->start];
    if (left->priority > 0)
        heap_push(state, (uint64_t)left->priority << 32 | ~(uint32_t)index);
}

static void merge_symbols(merger *state, int32_t count) {
    for (int32_t i = 0; i < count; i++)
        offer_pair(state, i);
    while (state->heap_count > 0) {
        uint64_t key = heap_pop(state);
        int32_t index = (int32_t) ~(uint32_t)key;
        merge_symbol *left = &state->symbols[index];
        if (left->priority != key >> 32)
            continue; // the pair has changed since it was queued
        merge_symbol *right = &state->symbols[left->next];
        left->token = left->joined;
        left->next = right->next;
        right->priority = 0;
        state->symbols[left->next].previous = index;
        offer_pair(state, index);
        if (left->previous >= 0)
            offer_pair(state, left->previous);
    }
}

static bool has_byte_tokens(const token_table *table, const char *bytes, size_t length) {
    for (size_t i = 0; i < length; i++)
        if (table->byte_tokens[(uint8_t)bytes[i]] < 0)
            return false;
    return true;
}

// Copies up to `most` symbols from `at` on, without what cannot be encoded, and returns how many.
static int32_t make_symbols(merger *state, text_view word, size_t at, size_t most) {
    const token_table *table = state->table;
    int32_t count = 0;
    uint32_t kept = 0;
    for (size_t size; at < word.length && (size_t)count < most; at += size) {
        const char *bytes = word.data + at;
        int32_t token, code;
        if (table->alphabet == ALPHABET_BYTES) {
            size = 1;
            token = table->byte_tokens[(uint8_t)*bytes];
        } else {
            size = utf8_decode(bytes, word.length - at, &code);
            token = token_table_find(table, bytes, size);
        }
        if (token < 0 && state->rules->unknown < 0 && !has_byte_tokens(table, bytes, size))
            continue;
        state->symbols[count] = (merge_symbol){.start = kept,
                                               .source = (uint32_t)at,
                                               .previous = count - 1,
                                               .next = count + 1,
                                               .token = token};
        count++;
        for (size_t i = 0; i < size; i++)
            state->word.data[kept++] = bytes[i];
    }
    state->symbols[count] =
        (merge_symbol){.start = kept, .source = (uint32_t)at, .previous = count - 1, .next = -1};
    return count;
}

static size_t symbol_length(const merger *state, int32_t index) {
    return state->symbols[state->symbols[index].next].start - state->symbols[index].start;
}

static bool is_unknown(const merger *state, int32_t index) {
    const merge_symbol *symbol = &state->symbols[index];
    return symbol->token < 0 && !has_byte_tokens(state->table, state->word.data + symbol->start,
                                                 symbol_length(state, index));
}

// out has room for a token for each byte.
static void emit_symbols(const merger *state, int32_t first, int32_t end, token_list *out) {
    for (int32_t index = first; index < end; index = state->symbols[index].next) {
        const merge_symbol *symbol = &state->symbols[index];
        const uint8_t *bytes = (const uint8_t *)state->word.data + symbol->start;
        if (symbol->token >= 0)
            out->ids[out->count++] = symbol->token;
        else if (!is_unknown(state, index))
            for (size_t i = 0; i < symbol_length(state, index); i++)
                out->ids[out->count++] = state->table->byte_tokens[bytes[i]];
        else if (!state->rules->fuses_unknown || index == 0 || !is_unknown(state, symbol->previous))
            out->ids[out->count++] = state->rules->unknown;
    }
}

// The last symbol to keep of a window. Those near its end may be different once more follows.
static int32_t last_settled(const merger *state, int32_t count) {
    int32_t index = state->symbols[count].previous;
    while (index > count - count / 8)
        index = state->symbols[index].previous;
    return MAX(state->symbols[index].previous, 0);
}

// False if the windows are too short to agree.
static bool merge_windows(merger *state, text_view word, size_t window, token_list *out) {
    const merge_symbol *symbols = state->symbols;
    for (size_t at = 0, shared_length = 0;;) {
        int32_t count = make_symbols(state, word, at, window);
        merge_symbols(state, count);
        if (shared_length > 0 && symbol_length(state, 0) != shared_length)
            return false;
        int32_t first = shared_length > 0 ? symbols[0].next : 0;
        if (symbols[count].source == word.length) {
            emit_symbols(state, first, count, out);
            return true;
        }
        int32_t last = last_settled(state, count);
        if (last < count / 2)
            return false;
        emit_symbols(state, first, symbols[last].next, out);
        at = symbols[last].source;
        shared_length = symbol_length(state, last);
    }
}

static bool merge_run(merger *state, const char *word, size_t length, token_list *out) {
    size_t first = out->count;
    for (size_t window = state->window;; window *= WINDOW_GROWTH) {
        window = MIN(window, length);
        // Each merge takes one pair from the heap and adds at most two.
        if (!buffer_reserve(&state->word, MIN(length, window * MAX_SYMBOL_BYTES)) ||
            !ARRAY_RESERVE(state->symbols, state->symbol_capacity, window + 1) ||
            !ARRAY_RESERVE(state->heap, state->heap_capacity, 2 * window) ||
            !ARRAY_RESERVE(out->ids, out->capacity, first + length))
            return false;
        if (merge_windows(state, (text_view){word, length}, window, out))
            return true;
        out->count = first;
    }
}

bool merger_encode(merger *state, const char *word, size_t length, token_list *out) {
    const token_table *table = state->table;
    int32_t whole = state->rules->keeps_whole_words ? token_table_find(table, word, length) : -1;
    if (whole >= 0)
        return token_list_append(out, whole);
    // SentencePiece takes a whole text as one word. Cutting it where no token can reach across
    // changes nothing, and keeps the heap small.
    size_t start = 0;
    for (size_t at = 1; table->alphabet == ALPHABET_TEXT && at < length; at++) {
        if (word[at] != ' ' || table->precedes_space[(uint8_t)word[at - 1]])
            continue;
        if (!merge_run(state, word + start, at - start, out))
            return false;
        start = at;
    }
    return merge_run(state, word + start, length - start, out);
}

void merger_free(merger *state) {
    buffer_free(&state->word);
    free(state->symbols);
    free(state->heap);
}
