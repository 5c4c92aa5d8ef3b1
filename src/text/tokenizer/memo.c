// A chained hash table, with a list of its entries in order of use.
#include "text/tokenizer/memo.h"

#include <openssl/sha.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <xxhash.h>

#include "base/random.h"

enum {
    BUCKETS = 1 << 16,
    MAX_SHARE = 8, // one entry takes at most 1 in this many of the bytes
};

typedef struct memo_entry {
    LIST_ENTRY(memo_entry) in_bucket;
    TAILQ_ENTRY(memo_entry) in_use_order;
    memo_owner owner;
    uint64_t hash;
    size_t length;
    size_t count;
    int32_t ids[]; // and then the text
} memo_entry;

struct token_memo {
    size_t max_bytes;
    uint64_t seed; // so that no text can be made to crowd one bucket
    pthread_mutex_t lock;
    size_t bytes;
    uint64_t recalled_tokens;
    TAILQ_HEAD(, memo_entry) use_order; // the oldest first
    LIST_HEAD(, memo_entry) buckets[BUCKETS];
};

bool memo_owner_init(memo_owner *owner, const char *salt) {
    *owner = (memo_owner){0};
    return !salt || SHA256((const unsigned char *)salt, strlen(salt), owner->digest);
}

token_memo *token_memo_new(size_t max_bytes) {
    token_memo *memo = calloc(1, sizeof *memo);
    if (!memo)
        return NULL;
    memo->max_bytes = max_bytes;
    memo->seed = random_seed();
    pthread_mutex_init(&memo->lock, NULL);
    TAILQ_INIT(&memo->use_order);
    return memo;
}

void token_memo_free(token_memo *memo) {
    if (!memo)
        return;
    for (memo_entry *entry = TAILQ_FIRST(&memo->use_order), *next; entry; entry = next) {
        next = TAILQ_NEXT(entry, in_use_order);
        free(entry);
    }
    pthread_mutex_destroy(&memo->lock);
    free(memo);
}

static size_t entry_bytes(size_t length, size_t count) {
    return sizeof(memo_entry) + count * sizeof(int32_t) + length;
}

static uint64_t hash_of(const token_memo *memo, const memo_owner *owner, text_view piece) {
    uint64_t seed = XXH3_64bits_withSeed(owner, sizeof *owner, memo->seed);
    return XXH3_64bits_withSeed(piece.data, piece.length, seed);
}

// The lock must be held for these two.

static memo_entry *find(token_memo *memo, uint64_t hash, const memo_owner *owner, text_view piece) {
    memo_entry *entry = LIST_FIRST(&memo->buckets[hash % BUCKETS]);
    for (; entry; entry = LIST_NEXT(entry, in_bucket))
        if (entry->hash == hash && entry->length == piece.length &&
            memcmp(&entry->owner, owner, sizeof *owner) == 0 &&
            memcmp(entry->ids + entry->count, piece.data, piece.length) == 0)
            break;
    return entry;
}

static void insert(token_memo *memo, memo_entry *entry) {
    memo->bytes += entry_bytes(entry->length, entry->count);
    for (memo_entry *oldest = TAILQ_FIRST(&memo->use_order), *next; memo->bytes > memo->max_bytes;
         oldest = next) {
        next = TAILQ_NEXT(oldest, in_use_order);
        TAILQ_REMOVE(&memo->use_order, oldest, in_use_order);
        LIST_REMOVE(oldest, in_bucket);
        memo->bytes -= entry_bytes(oldest->length, oldest->count);
        free(oldest);
    }
    LIST_INSERT_HEAD(&memo->buckets[entry->hash % BUCKETS], entry, in_bucket);
    TAILQ_INSERT_TAIL(&memo->use_order, entry, in_use_order);
}

bool token_memo_recall(token_memo *memo, const memo_owner *owner, text_view piece,
                       token_list *out) {
    uint64_t hash = hash_of(memo, owner, piece);
    pthread_mutex_lock(&memo->lock);
    memo_entry *entry = find(memo, hash, owner, piece);
    bool recalled = entry && ARRAY_RESERVE(out->ids, out->capacity, out->count + entry->count);
    if (recalled) {
        memcpy(out->ids + out->count, entry->ids, entry->count * sizeof *entry->ids);
        out->count += entry->count;
        memo->recalled_tokens += entry->count;
        TAILQ_REMOVE(&memo->use_order, entry, in_use_order);
        TAILQ_INSERT_TAIL(&memo->use_order, entry, in_use_order);
    }
    pthread_mutex_unlock(&memo->lock);
    return recalled;
}

void token_memo_keep(token_memo *memo, const memo_owner *owner, text_view piece, const int32_t *ids,
                     size_t count) {
    size_t bytes = entry_bytes(piece.length, count);
    memo_entry *entry = bytes <= memo->max_bytes / MAX_SHARE ? malloc(bytes) : NULL;
    if (!entry)
        return;
    *entry = (memo_entry){.owner = *owner,
                          .hash = hash_of(memo, owner, piece),
                          .length = piece.length,
                          .count = count};
    memcpy(entry->ids, ids, count * sizeof *ids);
    memcpy(entry->ids + count, piece.data, piece.length);
    pthread_mutex_lock(&memo->lock);
    bool is_new = !find(memo, entry->hash, owner, piece); // another thread may have been first
    if (is_new)
        insert(memo, entry);
    pthread_mutex_unlock(&memo->lock);
    if (!is_new)
        free(entry);
}

uint64_t token_memo_recalled_tokens(token_memo *memo) {
    pthread_mutex_lock(&memo->lock);
    uint64_t count = memo->recalled_tokens;
    pthread_mutex_unlock(&memo->lock);
    return count;
}
