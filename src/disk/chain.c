#include "disk/chain.h"

#include <stdlib.h>

enum { PAGE_BYTES = KV_PAGE_TOKENS * sizeof(int32_t) }; // of tokens

disk_chain *chain_new(const disk_key *identity, uint64_t root, const int32_t *tokens,
                      int32_t length) {
    disk_chain *chain = malloc(sizeof *chain);
    if (!chain)
        return NULL;
    *chain = (disk_chain){
        .root = root,
        .start = disk_key_after(identity, &root, sizeof root),
        .used = file_time_now(),
    };
    chain_extend(chain, tokens, length);
    return chain;
}

void chain_free(disk_chain *chain) {
    free(chain->tokens);
    free(chain->keys);
    free(chain);
}

static bool make_room(disk_chain *chain, size_t page_count) {
    int32_t *tokens = realloc(chain->tokens, page_count * PAGE_BYTES);
    if (tokens)
        chain->tokens = tokens;
    disk_key *keys = realloc(chain->keys, page_count * sizeof *keys);
    if (keys)
        chain->keys = keys;
    return tokens && keys;
}

void chain_extend(disk_chain *chain, const int32_t *tokens, int32_t length) {
    size_t known = chain->page_count, count = length / KV_PAGE_TOKENS;
    if (count <= known || (known > 0 && memcmp(chain->tokens, tokens, known * PAGE_BYTES) != 0) ||
        !make_room(chain, count))
        return;
    memcpy(chain->tokens, tokens, count * PAGE_BYTES);
    for (size_t page = known; page < count; page++)
        chain->keys[page] = disk_key_after(page ? &chain->keys[page - 1] : &chain->start,
                                           tokens + page * KV_PAGE_TOKENS, PAGE_BYTES);
    chain->page_count = (int32_t)count;
}
