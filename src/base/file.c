#include "base/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/encoding.h"
#include "base/region.h"

enum { NANOSECONDS = 1000000000 };

path_kind path_kind_of(const char *path) {
    struct stat status;
    if (stat(path, &status) != 0)
        return errno == EACCES ? PATH_OTHER : PATH_ABSENT;
    return S_ISREG(status.st_mode) ? PATH_FILE : S_ISDIR(status.st_mode) ? PATH_FOLDER : PATH_OTHER;
}

int64_t path_file_size(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) ? status.st_size : -1;
}

const char *path_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool path_has_suffix(const char *path, const char *suffix) {
    size_t length = strlen(path), suffix_length = strlen(suffix);
    return length >= suffix_length && strcmp(path + length - suffix_length, suffix) == 0;
}

char *path_parent(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? strndup(path, MAX(slash - path, 1)) : strdup(".");
}

char *path_join(const char *folder, const char *name) {
    char *path;
    const char *slash = path_has_suffix(folder, "/") ? "" : "/";
    return asprintf(&path, "%s%s%s", folder, slash, name) < 0 ? NULL : path;
}

bool file_error(brisk_error *error, const char *action, const char *path) {
    if (errno == ENOSPC || errno == EDQUOT)
        return error_set(error, BRISK_IO_ERROR,
                         "cannot %s %s: the disk is full; free some space and try again", action,
                         path);
    brisk_status status = errno == ENOENT   ? BRISK_NOT_FOUND
                          : errno == ENOMEM ? BRISK_OUT_OF_MEMORY
                                            : BRISK_IO_ERROR;
    return error_set(error, status, "cannot %s %s: %s", action, path, strerror(errno));
}

static int64_t file_time_of(struct timespec time) {
    // A file can claim a year that 64 bits of nanoseconds do not reach.
    return MIN(MAX(time.tv_sec, 0), INT64_MAX / NANOSECONDS - 1) * NANOSECONDS + time.tv_nsec;
}

int64_t file_time_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return file_time_of(now);
}

bool file_facts_of(const char *path, file_facts *out) {
    struct stat status;
    if (lstat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return false;
    *out = (file_facts){status.st_size, file_time_of(status.st_mtim)};
    return true;
}

bool file_set_modified(const char *path, int64_t time) {
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, {time / NANOSECONDS, time % NANOSECONDS}};
    return utimensat(AT_FDCWD, path, times, AT_SYMLINK_NOFOLLOW) == 0;
}

static bool map_descriptor(file_map *out, int descriptor, const char *path, brisk_error *error) {
    struct stat status;
    if (fstat(descriptor, &status) != 0)
        return file_error(error, "read", path);
    if (!S_ISREG(status.st_mode))
        return error_set(error, BRISK_IO_ERROR, "cannot read %s: it is not a regular file", path);
    if (status.st_size == 0)
        return true;
    region mapped;
    if (!region_map_file(&mapped, descriptor, (size_t)status.st_size))
        return file_error(error, "map", path);
    *out = (file_map){mapped.data, status.st_size, status.st_dev, status.st_ino,
                      file_time_of(status.st_ctim)};
    return true;
}

bool file_map_open(file_map *out, const char *path, brisk_error *error) {
    *out = (file_map){.data = (const uint8_t *)""};
    // Without O_NONBLOCK, a named pipe would hang here.
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return file_error(error, "open", path);
    bool mapped = map_descriptor(out, descriptor, path, error);
    close(descriptor);
    return mapped;
}

void file_map_close(file_map *map) {
    if (map->size)
        region_free(&(region){(uint8_t *)map->data, map->size});
    *map = (file_map){0};
}

bool file_map_is(const file_map *map, const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && status.st_dev == map->device && status.st_ino == map->inode;
}

char *file_read(const char *path, size_t *length, brisk_error *error) {
    file_map map;
    if (!file_map_open(&map, path, error))
        return NULL;
    char *text = malloc(map.size + 1);
    if (text) {
        memcpy(text, map.data, map.size);
        text[map.size] = '\0';
        if (length)
            *length = map.size;
    } else {
        error_no_memory(error);
    }
    file_map_close(&map);
    return text;
}

char *file_read_text(const char *path, size_t *length, brisk_error *error) {
    buffer text = {0};
    text.data = file_read(path, &text.length, error);
    if (!text.data)
        return NULL;
    text.capacity = text.length + 1;
    if (!encoding_to_utf8(&text, error) || !encoding_check_utf8(&text, error)) {
        error_prefix(error, "%s", path);
        buffer_free(&text);
        return NULL;
    }
    encoding_unify_line_ends(&text);
    if (length)
        *length = text.length;
    return text.data;
}

bool name_list_add(name_list *list, const char *name, brisk_error *error) {
    char *copy = ARRAY_RESERVE(list->names, list->capacity, list->count + 1) ? strdup(name) : NULL;
    if (!copy)
        return error_no_memory(error);
    list->names[list->count++] = copy;
    return true;
}

static int compare_names(const void *left, const void *right) {
    return strcmp(*(char *const *)left, *(char *const *)right);
}

void name_list_sort(name_list *list) {
    if (list->count == 0)
        return;
    qsort(list->names, list->count, sizeof *list->names, compare_names);
    size_t kept = 1;
    for (size_t i = 1; i < list->count; i++) {
        if (strcmp(list->names[i], list->names[kept - 1]) == 0)
            free(list->names[i]);
        else
            list->names[kept++] = list->names[i];
    }
    list->count = kept;
}

bool name_list_has(const name_list *list, const char *name) {
    return list->count && bsearch(&name, list->names, list->count, sizeof name, compare_names);
}

void name_list_free(name_list *list) {
    for (size_t i = 0; i < list->count; i++)
        free(list->names[i]);
    free(list->names);
    *list = (name_list){0};
}

bool folder_list(const char *path, name_list *list, brisk_error *error) {
    DIR *folder = opendir(path);
    if (!folder)
        return file_error(error, "list", path);
    bool ok = true;
    for (const struct dirent *entry; ok && (entry = readdir(folder));)
        ok = entry->d_name[0] == '.' || name_list_add(list, entry->d_name, error);
    closedir(folder);
    name_list_sort(list);
    return ok;
}
