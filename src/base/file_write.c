#include "base/file_write.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

static char *temporary_name(const char *destination) {
    static atomic_uint serial;
    char *path;
    return asprintf(&path, "%s.%ld-%u.tmp", destination, (long)getpid(), serial++) < 0 ? NULL
                                                                                       : path;
}

// Takes over path.
static bool open_owned(output_file *out, char *path, int flags, const char *shown,
                       brisk_error *error) {
    *out = (output_file){0};
    if (!path)
        return error_no_memory(error);
    int descriptor = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | flags, 0666);
    if (descriptor < 0) {
        file_error(error, "write", shown);
        free(path);
        return false;
    }
    off_t size = lseek(descriptor, 0, SEEK_END);
    *out = (output_file){.path = path, .descriptor = descriptor, .size = MAX(size, 0)};
    return true;
}

bool output_open(output_file *out, const char *path, brisk_error *error) {
    return open_owned(out, strdup(path), 0, path, error);
}

bool output_open_temporary(output_file *out, const char *destination, brisk_error *error) {
    *out = (output_file){0};
    path_kind kind = path_kind_of(destination);
    if (kind != PATH_ABSENT && kind != PATH_FILE)
        return error_set(error, BRISK_IO_ERROR,
                         "cannot write %s: it is not a regular file that can be replaced",
                         destination);
    if (!open_owned(out, temporary_name(destination), O_TRUNC | O_NOFOLLOW, destination, error))
        return false;
    out->temporary = true;
    return true;
}

bool output_write(output_file *out, const void *bytes, size_t size, brisk_error *error) {
    for (size_t done = 0; done < size;) {
        ssize_t written = write(out->descriptor, (const char *)bytes + done, size - done);
        if (written < 0 && errno != EINTR)
            return file_error(error, "write", out->path);
        done += MAX(written, 0);
        out->size += MAX(written, 0);
    }
    return true;
}

bool output_empty(output_file *out, brisk_error *error) {
    out->size = 0;
    return ftruncate(out->descriptor, 0) == 0 || file_error(error, "empty", out->path);
}

bool output_commit(output_file *out, const char *destination, brisk_error *error) {
    if (fsync(out->descriptor) != 0 || rename(out->path, destination) != 0)
        return file_error(error, "write", destination);
    out->temporary = false;
    return true;
}

void output_close(output_file *out) {
    if (!out->path)
        return;
    close(out->descriptor);
    if (out->temporary)
        unlink(out->path);
    free(out->path);
    *out = (output_file){0};
}

bool output_try_lock(const output_file *file) {
    // A file system without locks must not stop the work.
    return flock(file->descriptor, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

bool file_replace(const char *path, const void *bytes, size_t size, brisk_error *error) {
    output_file out = {0};
    bool ok = folder_create_above(path, error) && output_open_temporary(&out, path, error) &&
              output_write(&out, bytes, size, error) && output_commit(&out, path, error);
    output_close(&out);
    return ok;
}

bool link_replace(const char *path, const char *target, brisk_error *error) {
    char *temporary = temporary_name(path);
    if (!temporary)
        return error_no_memory(error);
    bool ok = folder_create_above(path, error) &&
              ((symlink(target, temporary) == 0 && rename(temporary, path) == 0) ||
               file_error(error, "link", path));
    if (!ok)
        unlink(temporary);
    free(temporary);
    return ok;
}

static bool create_above(const char *path, mode_t mode, brisk_error *error) {
    char *folder = strdup(path);
    if (!folder)
        return error_no_memory(error);
    bool ok = true;
    for (char *slash = folder + (*folder == '/'); ok && (slash = strchr(slash, '/')); slash++) {
        *slash = '\0';
        ok = path_kind_of(folder) == PATH_FOLDER || mkdir(folder, mode) == 0 || errno == EEXIST ||
             file_error(error, "create", folder);
        *slash = '/';
    }
    free(folder);
    return ok;
}

bool folder_create_above(const char *path, brisk_error *error) {
    return create_above(path, 0777, error);
}

bool folder_create_above_privately(const char *path, brisk_error *error) {
    return create_above(path, 0700, error);
}

uint64_t disk_free_bytes(const char *path) {
    struct statvfs disk;
    if (statvfs(path, &disk) != 0 || disk.f_blocks == 0)
        return UINT64_MAX;
    return (uint64_t)disk.f_bavail * disk.f_frsize;
}
