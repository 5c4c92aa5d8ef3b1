// Reading files and folders.
#pragma once

#include "base/error.h"

typedef enum path_kind { PATH_ABSENT, PATH_FILE, PATH_FOLDER, PATH_OTHER } path_kind;

// Follows links.
path_kind path_kind_of(const char *path);
// -1 unless it is a regular file.
int64_t path_file_size(const char *path);
// What follows the last slash.
const char *path_name(const char *path);
bool path_has_suffix(const char *path, const char *suffix);
// The caller frees these two; NULL means that memory ran out.
char *path_parent(const char *path);
char *path_join(const char *folder, const char *name);

// Reports errno as "cannot <action> <path>: <reason>".
bool file_error(brisk_error *error, const char *action, const char *path);

// File times are nanoseconds since 1970.
int64_t file_time_now(void);

typedef struct file_facts {
    uint64_t size;
    int64_t modified;
} file_facts;

// False for anything but a regular file, links included.
bool file_facts_of(const char *path, file_facts *out);
bool file_set_modified(const char *path, int64_t time);

typedef struct file_map {
    const uint8_t *data; // read-only, and never NULL while open
    size_t size;
    uint64_t device, inode;
    int64_t changed; // the file time of its last change of any kind, which no program can set
} file_map;

bool file_map_open(file_map *out, const char *path, brisk_error *error);
void file_map_close(file_map *map);
// Whether path is the mapped file, under any of its names.
bool file_map_is(const file_map *map, const char *path);

// The whole file, terminated, for the caller to free. length may be NULL.
char *file_read(const char *path, size_t *length, brisk_error *error);
// The same for a file that a person may have saved: the result is UTF-8 with LF line ends.
char *file_read_text(const char *path, size_t *length, brisk_error *error);

// A zeroed list is empty.
typedef struct name_list {
    char **names;
    size_t count;
    size_t capacity;
} name_list;

bool name_list_add(name_list *list, const char *name, brisk_error *error);
// Also drops repeats.
void name_list_sort(name_list *list);
// The list must be sorted.
bool name_list_has(const name_list *list, const char *name);
void name_list_free(name_list *list);

// Adds the folder's entries, except hidden ones, and sorts the list.
bool folder_list(const char *path, name_list *list, brisk_error *error);
