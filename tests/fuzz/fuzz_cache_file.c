// The disk cache's files. An input is a list of edits to those that one request leaves: the ledger
// and a few pages. An edit may end by mending the checksum, so that what it wrote is believed.
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "disk/shelf.h"
#include "fuzz.h"
#include "plan/batch.h"
#include "support/byte_model.h"
#include "support/transcript.h"

enum { KEY_AT = 8, SIZE_AT = 40, CHECKSUM_AT = 48 }; // as in docs/disk-cache.md
enum { PAGES = 2, LEDGER = PAGES, INCOMING, FILES, PROMPT_TOKENS = KV_PAGE_TOKENS + 16 };
enum { MOST_EDITS = 16, MOST_FILE_BYTES = 1 << 17, BLOCK = 4096 };

typedef enum edit_kind { WRITE, FILL, RESIZE, SWAP, SET_TIME, REPLACE, EDIT_KINDS } edit_kind;
typedef enum file_form { PLAIN, ABSENT, FOLDER, LINK, PIPE, FORMS } file_form;

typedef struct edit {
    uint8_t file, kind, reseals, length;
    uint32_t place;
    uint8_t bytes[8];
} edit;

typedef struct cache_file {
    uint8_t bytes[MOST_FILE_BYTES];
    size_t size;
    file_form form;
    int64_t time; // or 0
} cache_file;

static char *model, *folder, *paths[FILES];
static cache_file sound[FILES], edited[FILES];
static transcript cold, got;

// ---- The engine ----

static void ask(transcript *out) {
    brisk_options options;
    brisk_options_init(&options, sizeof options);
    options.cache_dir = fuzz_folder();
    options.threads = 1;
    options.context_tokens = 2 * KV_PAGE_TOKENS;
    brisk_engine *engine = brisk_engine_open(model, &options, NULL);
    FUZZ_REQUIRE(engine);
    int32_t tokens[PROMPT_TOKENS];
    for (int32_t i = 0; i < PROMPT_TOKENS; i++)
        tokens[i] = BYTE_MODEL_FIRST_BYTE + i;
    brisk_request request = text_request(engine, "", 2);
    request.text = NULL;
    request.tokens = tokens;
    request.token_count = PROMPT_TOKENS;
    transcript_run(out, engine, &request);
    brisk_engine_close(engine);
}

static bool is_as_cold(const transcript_choice *reply) {
    const transcript_choice *wanted = &cold.choices[0];
    bool same = reply->count == wanted->count;
    for (int32_t i = 0; same && i < reply->count; i++)
        same = reply->tokens[i] == wanted->tokens[i] && reply->logprobs[i] == wanted->logprobs[i];
    return same;
}

static void drop_line(void *user, brisk_log_level level, const char *line) {
    (void)user, (void)level, (void)line;
}

// ---- Files ----

// Calls `visit` for each entry of the cache's folder.
static void for_each_file(void (*visit)(const char *path)) {
    name_list names = {0};
    FUZZ_REQUIRE(folder_list(folder, &names, NULL));
    for (size_t i = 0; i < names.count; i++) {
        char *path = path_join(folder, names.names[i]);
        visit(path);
        free(path);
    }
    name_list_free(&names);
}

static void keep_sound_file(const char *path) {
    static int pages;
    bool is_page = path_file_size(path) > BLOCK;
    if (!is_page && !path_has_suffix(path, "ledger"))
        return;
    int index = is_page ? pages++ : LEDGER;
    char *bytes = file_read(path, &sound[index].size, NULL);
    FUZZ_REQUIRE(pages <= PAGES && bytes && sound[index].size <= MOST_FILE_BYTES);
    memcpy(sound[index].bytes, bytes, sound[index].size);
    paths[index] = strdup(path);
    free(bytes);
}

static void prepare(void) {
    brisk_set_log(drop_line, NULL);
    model = path_join(fuzz_folder(), "model.gguf");
    folder = path_join(fuzz_folder(), "brisk-kv");
    byte_model_shape shape = {
        32,    32,   1,         1,        1, BYTE_MODEL_VOCABULARY, BYTE_MODEL_CONTEXT,
        false, 0.5F, QUANT_F32, QUANT_F32};
    FUZZ_REQUIRE(byte_model_write_shaped(model, &shape));
    ask(&cold);
    for_each_file(keep_sound_file);
    paths[INCOMING] = path_join(folder, "incoming");
    sound[INCOMING].form = ABSENT;
    FUZZ_REQUIRE(cold.error.status == BRISK_OK && paths[PAGES - 1] && paths[LEDGER]);
}

static void reseal(cache_file *file) {
    if (file->size < RECORD_HEADER_SIZE)
        return;
    uint64_t size = file->size - RECORD_HEADER_SIZE;
    XXH128_canonical_t checksum;
    XXH128_canonicalFromHash(&checksum, XXH3_128bits(file->bytes + RECORD_HEADER_SIZE, size));
    memcpy(file->bytes + SIZE_AT, &size, sizeof size);
    memcpy(file->bytes + CHECKSUM_AT, &checksum, sizeof checksum);
}

static void apply(edit change) {
    cache_file *file = &edited[change.file % FILES];
    size_t place = change.place % (file->size + 1), count = 1 + change.length % sizeof change.bytes;
    edit_kind kind = change.kind % EDIT_KINDS;
    size_t end = kind == FILL ? file->size : kind == WRITE ? MIN(place + count, file->size) : 0;
    for (size_t at = place; at < end; at++)
        file->bytes[at] = change.bytes[(at - place) % count];
    if (kind == RESIZE)
        file->size = change.place % MOST_FILE_BYTES;
    if (kind == SWAP)
        *file = sound[change.length % FILES];
    if (kind == SET_TIME)
        file->time = (int64_t)change.place << change.length % 32;
    if (kind == REPLACE)
        file->form = change.length % FORMS;
    if (change.reseals % 2)
        reseal(file);
}

static void remove_file(const char *path) {
    FUZZ_REQUIRE(remove(path) == 0);
}

static void lay_out_files(void) {
    for_each_file(remove_file);
    for (int i = 0; i < FILES; i++) {
        const cache_file *file = &edited[i];
        if (file->form == PLAIN)
            fuzz_write(paths[i] + strlen(fuzz_folder()) + 1, file->bytes, file->size);
        FUZZ_REQUIRE(file->form != FOLDER || mkdir(paths[i], 0700) == 0);
        FUZZ_REQUIRE(file->form != LINK || symlink(model, paths[i]) == 0);
        FUZZ_REQUIRE(file->form != PIPE || mkfifo(paths[i], 0600) == 0);
        if (file->time)
            file_set_modified(paths[i], file->time);
    }
}

// ---- The shelf ----

// Returns whether the page is believed, though it is not the one that was saved.
static bool read_page(const shelf *store, int index) {
    static uint8_t body[MOST_FILE_BYTES];
    const cache_file *saved = &sound[index], *file = &edited[index];
    size_t size = saved->size - RECORD_HEADER_SIZE;
    disk_key key;
    memcpy(&key, saved->bytes + KEY_AT, sizeof key);
    bool seen = shelf_touch(store, &key, size, file_time_now());
    FUZZ_REQUIRE(seen == (file->form == PLAIN && file->size == saved->size));
    bool intact = seen && memcmp(file->bytes, saved->bytes, saved->size) == 0;
    bool read = shelf_get(store, &key, body, size);
    FUZZ_REQUIRE(read || !intact);
    FUZZ_REQUIRE(!read || (memcmp(file->bytes, saved->bytes, CHECKSUM_AT) == 0 &&
                           memcmp(file->bytes + RECORD_HEADER_SIZE, body, size) == 0));
    return read && seen && !intact;
}

static uint64_t bytes_in_use;

static void count_record(const char *path) {
    file_facts facts;
    if (path_has_suffix(path, ".kv") && file_facts_of(path, &facts))
        bytes_in_use += ROUND_UP(facts.size, BLOCK);
}

static uint64_t count_records(void) {
    bytes_in_use = BLOCK;
    for_each_file(count_record);
    return bytes_in_use;
}

// A ledger that claims too little is believed, but no other may let the shelf grow past its cap.
static void write_page(shelf *store, uint64_t cap) {
    uint64_t before = count_records(), claimed;
    memcpy(&claimed, edited[LEDGER].bytes + RECORD_HEADER_SIZE, sizeof claimed);
    shelf_put(store, &(disk_key){{1}}, sound[0].bytes, BLOCK, file_time_now());
    FUZZ_REQUIRE(claimed < before || count_records() <= MAX(cap, before));
    uint64_t counted = shelf_trim(store);
    FUZZ_REQUIRE(counted == 0 || (counted == count_records() && counted <= cap));
}

// Returns whether a page is forged.
static bool use_shelf(void) {
    uint64_t cap = BLOCK + PAGES * ROUND_UP(sound[0].size, BLOCK);
    shelf *store = shelf_open(fuzz_folder(), cap, NULL);
    FUZZ_REQUIRE(store);
    bool forged = false;
    for (int i = 0; i < PAGES; i++)
        forged |= read_page(store, i);
    write_page(store, cap);
    shelf_close(store);
    return forged;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    enum { ENGINE_SHARE = 8 }; // it is slow to start, so only one input in so many reaches it
    if (!model)
        prepare();
    memcpy(edited, sound, sizeof sound);
    for (size_t i = 0; i < MIN(size / sizeof(edit), MOST_EDITS); i++) {
        edit change;
        memcpy(&change, data + i * sizeof change, sizeof change);
        apply(change);
    }
    int64_t model_size = path_file_size(model);
    lay_out_files();
    bool forged = use_shelf();
    if (XXH3_64bits(data, size) % ENGINE_SHARE == 0) {
        lay_out_files();
        ask(&got);
        fuzz_explained(got.error.status == BRISK_OK, &got.error);
        FUZZ_REQUIRE(forged || is_as_cold(&got.choices[0]));
    }
    FUZZ_REQUIRE(path_file_size(model) == model_size); // which links point to
    return 0;
}
