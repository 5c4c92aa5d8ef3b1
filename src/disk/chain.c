#include "disk/chain.h"

#include <stdlib.h>

static bool make_room(disk_chain *chain, int32_t length) {
    int32_t *tokens = realloc(chain->tokens, length * sizeof *tokens);
    if (tokens)
        chain->tokens = tokens;
    disk_key *keys = realloc(chain->keys, (length / KV_PAGE_TOKENS + 1) * sizeof *keys);
    if (keys)
        chain->keys = keys;
    return tokens && keys;
}

static disk_key page_key(const disk_chain *chain, int32_t end) {
    int32_t start = page_start_of(end - 1);
    return disk_key_after(&chain->keys[start / KV_PAGE_TOKENS], chain->tokens + start,
                          (end - start) * sizeof *chain->tokens);
}

static void take_tokens(disk_chain *chain, const int32_t *tokens, int32_t length) {
    memcpy(chain->tokens, tokens, length * sizeof *tokens);
    for (int32_t page = chain->length / KV_PAGE_TOKENS + 1; page <= length / KV_PAGE_TOKENS; page++)
        chain->keys[page] = page_key(chain, page * KV_PAGE_TOKENS);
    chain->length = length;
}

disk_chain *chain_new(const disk_key *identity, uint64_t root, const int32_t *tokens,
                      int32_t length) {
    disk_chain *chain = malloc(sizeof *chain);
    if (!chain)
        return NULL;
    *chain = (disk_chain){.root = root, .used = file_time_now()};
    if (!make_room(chain, length)) {
        chain_free(chain);
        return NULL;
    }
    chain->keys[0] = disk_key_after(identity, &root, sizeof root);
    take_tokens(chain, tokens, length);
    return chain;
}

void chain_free(disk_chain *chain) {
    free(chain->tokens);
    free(chain->keys);
    free(chain);
}

void chain_extend(disk_chain *chain, const int32_t *tokens, int32_t length) {
    if (length > chain->length &&
        memcmp(chain->tokens, tokens, chain->length * sizeof *tokens) == 0 &&
        make_room(chain, length))
        take_tokens(chain, tokens, length);
}

disk_key chain_key(const disk_chain *chain, piece part) {
    disk_key key = page_key(chain, part.end);
    uint8_t kind = (uint8_t)part.kind; // no tokens come to one byte
    return kind == PAGE_FULL ? key : disk_key_after(&key, &kind, sizeof kind);
}

piece stop_first_piece(const cache_shape *shape, int32_t stop) {
    piece partial = {PAGE_FULL, stop};
    return stop % KV_PAGE_TOKENS ? partial : stop_next_piece(shape, stop, partial);
}

piece stop_next_piece(const cache_shape *shape, int32_t stop, piece part) {
    if (part.kind == PAGE_FULL && shape->pages.of[PAGE_WINDOW] > 0)
        part = (piece){PAGE_WINDOW, page_start_of(MAX(stop - shape->window, 0))};
    if (part.kind == PAGE_WINDOW && part.end < stop)
        return (piece){PAGE_WINDOW, MIN(part.end + KV_PAGE_TOKENS, stop)};
    bool has_state = part.kind != PAGE_STATE && shape->pages.of[PAGE_STATE] > 0;
    return (piece){has_state ? PAGE_STATE : PAGE_KINDS, stop};
}
