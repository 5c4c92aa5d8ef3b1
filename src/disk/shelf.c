// A record's modification time is its time of last use. Writers take turns, by locking a ledger of
// the bytes in use. They add to it before they write, so a crash can only leave it too high, and
// they count afresh whenever it reaches the cap. Readers need no lock: records arrive by renaming.
#include "disk/shelf.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/log.h"

#define FOLDER_NAME "brisk-kv"
#define LEDGER_NAME "ledger"
#define INCOMING_NAME "incoming"
#define RECORD_SUFFIX ".kv"
#define HEX_DIGITS "0123456789abcdef"

enum {
    KEY_DIGITS = 2 * sizeof(disk_key),
    NAME_SIZE = KEY_DIGITS + sizeof RECORD_SUFFIX,
    BLOCK_SIZE = 4096, // files are counted in whole blocks, and the ledger as one
    SLACK_SHARE = 16,  // evicting frees 1 in this many bytes of the cap, so that counts are rare
    LOCK_SECONDS = 2,
};

struct shelf {
    char *folder;
    uint64_t cap;

    // The writer's own.
    int64_t refused; // the time of use of the last record that found no room
    bool failing;
};

typedef struct shelf_path {
    char text[PATH_MAX];
} shelf_path;

static const disk_key ledger_key = {{0}};

static shelf_path path_of(const shelf *self, const char *name) {
    shelf_path path;
    snprintf(path.text, sizeof path.text, "%s/%s", self->folder, name);
    return path;
}

static shelf_path record_path(const shelf *self, const disk_key *key) {
    char name[NAME_SIZE];
    for (size_t i = 0; i < KEY_DIGITS; i++)
        name[i] = HEX_DIGITS[key->bytes[i / 2] >> (i % 2 ? 0 : 4) & 15];
    memcpy(name + KEY_DIGITS, RECORD_SUFFIX, sizeof RECORD_SUFFIX);
    return path_of(self, name);
}

static bool is_record_name(const char *name) {
    return strspn(name, HEX_DIGITS) == KEY_DIGITS && strcmp(name + KEY_DIGITS, RECORD_SUFFIX) == 0;
}

// A time in the future, left by a wrong clock, would otherwise keep a record for ever.
static int64_t last_use(const file_facts *facts) {
    return facts->modified > file_time_now() ? 0 : facts->modified;
}

static uint64_t room_for(uint64_t file_size) {
    return ROUND_UP(file_size, BLOCK_SIZE);
}

// ---- Reading ----

bool shelf_touch(const shelf *self, const disk_key *key, size_t size, int64_t used) {
    shelf_path path = record_path(self, key);
    file_facts facts;
    if (!file_facts_of(path.text, &facts) || facts.size != RECORD_HEADER_SIZE + size)
        return false;
    if (last_use(&facts) < used)
        file_set_modified(path.text, used);
    return true;
}

bool shelf_get(const shelf *self, const disk_key *key, void *body, size_t size) {
    shelf_path path = record_path(self, key);
    private_file file;
    if (!private_file_open(&file, path.text, false, NULL))
        return false;
    bool sound = record_read(&file, key, body, size);
    private_file_close(&file);
    if (!sound) {
        log_warning("disk cache: removing %s, which is damaged", path.text);
        remove(path.text);
    }
    return sound;
}

// ---- Making room, with the ledger locked ----

typedef struct resident {
    const char *name;
    uint64_t room;
    int64_t used;
} resident;

static int compare_use(const void *left, const void *right) {
    int64_t first = ((const resident *)left)->used, second = ((const resident *)right)->used;
    return (first > second) - (first < second);
}

// Returns how many of the names are records, and adds their room to *total.
static size_t find_residents(const shelf *self, const name_list *names, resident *residents,
                             uint64_t *total) {
    size_t count = 0;
    for (size_t i = 0; i < names->count; i++) {
        const char *name = names->names[i];
        file_facts facts;
        if (!is_record_name(name) || !file_facts_of(path_of(self, name).text, &facts))
            continue;
        residents[count++] = (resident){name, room_for(facts.size), last_use(&facts)};
        *total += room_for(facts.size);
    }
    return count;
}

static void evict(const shelf *self, resident *residents, size_t count, const resident *newcomer,
                  uint64_t *total) {
    qsort(residents, count, sizeof *residents, compare_use);
    uint64_t goal = self->cap - self->cap / SLACK_SHARE;
    for (const resident *oldest = residents; oldest < residents + count; oldest++) {
        if (*total + newcomer->room <= goal || oldest->used >= newcomer->used)
            return;
        if (remove(path_of(self, oldest->name).text) == 0)
            *total -= oldest->room;
    }
}

// Counts the bytes in use, and evicts older records if the newcomer would not fit.
static bool take_stock(const shelf *self, const resident *newcomer, uint64_t *total,
                       brisk_error *error) {
    name_list names = {0};
    bool listed = folder_list(self->folder, &names, error);
    resident *residents = calloc(names.count + 1, sizeof *residents);
    if (!residents) {
        listed = error_no_memory(error);
    } else if (listed) {
        *total = BLOCK_SIZE;
        size_t count = find_residents(self, &names, residents, total);
        if (*total + newcomer->room > self->cap)
            evict(self, residents, count, newcomer, total);
    }
    free(residents);
    name_list_free(&names);
    return listed;
}

// Sets *admitted, and if it is, enters the newcomer in the ledger.
static bool admit(shelf *self, const private_file *ledger, const resident *newcomer, bool *admitted,
                  brisk_error *error) {
    uint64_t total = 0;
    bool known = record_read(ledger, &ledger_key, &total, sizeof total) && total <= INT64_MAX;
    bool worth_counting = total + newcomer->room > self->cap && newcomer->used > self->refused;
    if ((!known || worth_counting) && !take_stock(self, newcomer, &total, error))
        return false;
    *admitted = total + newcomer->room <= self->cap;
    if (*admitted)
        total += newcomer->room;
    else
        self->refused = newcomer->used;
    return record_write(ledger, &ledger_key, &total, sizeof total, error);
}

// ---- Writing ----

// Close the ledger whatever the result. The folder is made each time, as users may remove it.
static bool take_turn(const shelf *self, const shelf_path *path, private_file *ledger,
                      brisk_error *error) {
    *ledger = (private_file){.descriptor = -1};
    if (!private_folder_make(self->folder, error) ||
        !private_file_open(ledger, path->text, true, error) ||
        !private_file_lock(ledger, self->failing ? 0 : LOCK_SECONDS, error))
        return false;
    remove(path_of(self, INCOMING_NAME).text); // left by a writer that was killed
    return true;
}

// Nothing is synced: a record that a power cut tears fails its checksum.
static bool deliver(const shelf *self, const disk_key *key, const void *body, size_t size,
                    int64_t used, brisk_error *error) {
    shelf_path incoming = path_of(self, INCOMING_NAME);
    shelf_path destination = record_path(self, key);
    private_file file;
    bool written = private_file_open(&file, incoming.text, true, error) &&
                   record_write(&file, key, body, size, error);
    private_file_close(&file);
    file_set_modified(incoming.text, used);
    if (written && (rename(incoming.text, destination.text) == 0 ||
                    file_error(error, "write", destination.text)))
        return true;
    remove(incoming.text);
    return false;
}

static void note_outcome(shelf *self, bool succeeded, const brisk_error *error) {
    if (!succeeded && !self->failing)
        log_warning("disk cache: saving nothing for now: %s", error->message);
    self->failing = !succeeded;
}

void shelf_put(shelf *self, const disk_key *key, const void *body, size_t size, int64_t used) {
    resident newcomer = {.room = room_for(RECORD_HEADER_SIZE + size), .used = used};
    shelf_path path = path_of(self, LEDGER_NAME);
    private_file ledger;
    brisk_error error;
    bool admitted = false;
    bool succeeded = take_turn(self, &path, &ledger, &error) &&
                     admit(self, &ledger, &newcomer, &admitted, &error) &&
                     (!admitted || deliver(self, key, body, size, used, &error));
    private_file_close(&ledger);
    note_outcome(self, succeeded, &error);
}

uint64_t shelf_trim(shelf *self) {
    shelf_path path = path_of(self, LEDGER_NAME);
    private_file ledger;
    brisk_error error;
    uint64_t total = 0;
    bool succeeded = take_turn(self, &path, &ledger, &error) &&
                     take_stock(self, &(resident){.used = INT64_MAX}, &total, &error) &&
                     record_write(&ledger, &ledger_key, &total, sizeof total, &error);
    private_file_close(&ledger);
    note_outcome(self, succeeded, &error);
    return total;
}

// ---- Opening ----

static bool make_folder(const char *folder, brisk_error *error) {
    if (strlen(folder) + NAME_SIZE >= PATH_MAX)
        return error_set(error, BRISK_IO_ERROR, "the path is too long");
    return private_folder_make(folder, error);
}

shelf *shelf_open(const char *directory, uint64_t cap, brisk_error *error) {
    shelf *self = malloc(sizeof *self);
    if (self)
        *self = (shelf){.folder = path_join(directory, FOLDER_NAME), .cap = cap};
    if (self && self->folder ? make_folder(self->folder, error) : error_no_memory(error))
        return self;
    shelf_close(self);
    return NULL;
}

void shelf_close(shelf *self) {
    if (!self)
        return;
    free(self->folder);
    free(self);
}

uint64_t shelf_least_cap(size_t size) {
    return BLOCK_SIZE + room_for(RECORD_HEADER_SIZE + size);
}
