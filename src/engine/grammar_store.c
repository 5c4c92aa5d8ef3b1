#include "engine/grammar_store.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/json_parse.h"
#include "grammar/schema.h"

enum {
    MAX_MASK_BYTES = 16 << 20, // for each grammar
    MAX_IDLE_BYTES = 96 << 20,
    MAX_IDLE_GRAMMARS = 128,
    MAX_SCHEMA_DEPTH = 256,
};

typedef struct entry {
    stored_grammar shared;
    grammar_store *store;
    struct entry *older;
    int32_t users;
    uint64_t cache_root;
    size_t length;
    char text[];
} entry;

struct grammar_store {
    const tokenizer *vocabulary;
    int32_t token_count;
    pthread_mutex_t index_lock; // apart, so that nobody who releases waits for the index
    token_index *index;
    pthread_mutex_t lock;
    entry *newest;
};

grammar_store *grammar_store_new(const tokenizer *vocabulary, int32_t token_count) {
    grammar_store *self = calloc(1, sizeof *self);
    if (!self)
        return NULL;
    self->vocabulary = vocabulary;
    self->token_count = token_count;
    pthread_mutex_init(&self->index_lock, NULL);
    pthread_mutex_init(&self->lock, NULL);
    return self;
}

static void entry_free(entry *self) {
    mask_cache_free(self->shared.masks);
    grammar_free(self->shared.rules);
    free(self);
}

void grammar_store_free(grammar_store *self) {
    if (!self)
        return;
    for (entry *each = self->newest, *older; each; each = older) {
        older = each->older;
        entry_free(each);
    }
    token_index_free(self->index);
    pthread_mutex_destroy(&self->index_lock);
    pthread_mutex_destroy(&self->lock);
    free(self);
}

// ---- The vocabulary ----

static const char *read_text_token(const void *vocabulary, int32_t token, size_t *length) {
    text_view bytes = tokenizer_bytes(vocabulary, token);
    bool is_text = !tokenizer_is_control(vocabulary, token) && !tokenizer_is_end(vocabulary, token);
    *length = is_text ? bytes.length : 0;
    return bytes.data;
}

token_index *index_text_tokens(const tokenizer *vocabulary, int32_t token_count) {
    return token_index_new(token_count, read_text_token, vocabulary);
}

static const token_index *index_of(grammar_store *self) {
    pthread_mutex_lock(&self->index_lock);
    if (!self->index)
        self->index = index_text_tokens(self->vocabulary, self->token_count);
    const token_index *index = self->index;
    pthread_mutex_unlock(&self->index_lock);
    return index;
}

// ---- Compiling ----

static bool read_json(const char *text, size_t length, json_object **out, brisk_error *error) {
    if (length > GRAMMAR_MAX_BYTES)
        return error_set(error, BRISK_INVALID_ARGUMENT, "a schema may have at most %d bytes",
                         GRAMMAR_MAX_BYTES);
    if (!json_parse(text, length, (json_rules){.max_depth = MAX_SCHEMA_DEPTH}, out, error))
        return error && error->status == BRISK_INVALID_ARGUMENT &&
               error_prefix(error, "it is not valid JSON");
    return *out || error_set(error, BRISK_INVALID_ARGUMENT, "null is not a schema");
}

// Many models like to begin with a space or a new line.
static grammar *compile_schema(const char *text, size_t length, brisk_error *error) {
    schema_job job = {.rule = "value", .strict = true};
    buffer gbnf = {0};
    buffer_append_text(&gbnf, "root ::= [ \\n]{0,2} value\n");
    bool written = read_json(text, length, &job.schema, error) &&
                   schema_write_rules(&job, &gbnf, error) &&
                   (!gbnf.failed || error_no_memory(error));
    grammar *rules = written ? grammar_parse(gbnf.data, gbnf.length, error) : NULL;
    json_object_put(job.schema);
    buffer_free(&gbnf);
    return rules;
}

bool grammar_blame(const char *field, brisk_error *error) {
    return error && error->status == BRISK_INVALID_ARGUMENT &&
           error_field(error, field, "%s: %s", field, error->message);
}

static const char *field_of(grammar_source source) {
    return source.is_schema ? "json_schema" : "grammar";
}

// So that one that is too costly from its first byte is refused before it is queued.
static bool check_start(const grammar *rules, brisk_error *error) {
    matcher *place = matcher_new(rules);
    bool sound = place ? matcher_check(place, error) : error_no_memory(error);
    matcher_free(place);
    return sound;
}

static entry *compile(grammar_store *self, grammar_source source, size_t length,
                      brisk_error *error) {
    grammar *rules = source.is_schema ? compile_schema(source.text, length, error)
                                      : grammar_parse(source.text, length, error);
    if (!rules || !check_start(rules, error)) {
        grammar_free(rules);
        grammar_blame(field_of(source), error);
        return NULL;
    }
    const token_index *index = index_of(self);
    mask_cache *masks = index ? mask_cache_new(rules, index, MAX_MASK_BYTES) : NULL;
    entry *made = masks ? malloc(sizeof *made + length) : NULL;
    if (!made) {
        mask_cache_free(masks);
        grammar_free(rules);
        error_no_memory(error);
        return NULL;
    }
    *made = (entry){{rules, masks, field_of(source)}, self, NULL, 0, source.cache_root, length};
    memcpy(made->text, source.text, length);
    return made;
}

// ---- Keeping ----

// Takes the entry for this source, or else `fresh`, and makes it the newest.
static entry *take_entry(grammar_store *self, grammar_source source, size_t length, entry *fresh) {
    pthread_mutex_lock(&self->lock);
    entry **link = &self->newest;
    while (*link && !((*link)->cache_root == source.cache_root && (*link)->length == length &&
                      strcmp((*link)->shared.field, field_of(source)) == 0 &&
                      memcmp((*link)->text, source.text, length) == 0))
        link = &(*link)->older;
    entry *taken = *link ? *link : fresh;
    if (*link)
        *link = taken->older;
    if (taken) {
        taken->users++;
        taken->older = self->newest;
        self->newest = taken;
    }
    pthread_mutex_unlock(&self->lock);
    return taken;
}

stored_grammar *grammar_store_take(grammar_store *self, grammar_source source, brisk_error *error) {
    size_t length = strlen(source.text);
    entry *taken = take_entry(self, source, length, NULL);
    if (taken)
        return &taken->shared;
    entry *fresh = compile(self, source, length, error);
    if (!fresh)
        return NULL;
    taken = take_entry(self, source, length, fresh);
    if (taken != fresh) // another thread was quicker
        entry_free(fresh);
    return &taken->shared;
}

static void drop_oldest_idle(grammar_store *self) {
    size_t bytes = 0, count = 0;
    for (entry **link = &self->newest; *link;) {
        entry *each = *link;
        if (each->users == 0) {
            bytes += each->length + grammar_bytes(each->shared.rules) +
                     mask_cache_bytes(each->shared.masks);
            count++;
        }
        if (each->users > 0 || (bytes <= MAX_IDLE_BYTES && count <= MAX_IDLE_GRAMMARS)) {
            link = &each->older;
        } else {
            *link = each->older;
            entry_free(each);
        }
    }
}

void grammar_store_release(stored_grammar *taken) {
    if (!taken)
        return;
    entry *released = (entry *)taken;
    grammar_store *self = released->store;
    pthread_mutex_lock(&self->lock);
    released->users--;
    drop_oldest_idle(self);
    pthread_mutex_unlock(&self->lock);
}
