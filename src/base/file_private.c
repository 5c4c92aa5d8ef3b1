#include "base/file_private.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file_write.h"

enum { LOCK_POLL_MICROSECONDS = 500 };

bool private_folder_make(const char *path, brisk_error *error) {
    if (!folder_create_above_privately(path, error))
        return false;
    struct stat status;
    if ((mkdir(path, 0700) != 0 && errno != EEXIST) || lstat(path, &status) != 0)
        return file_error(error, "create", path);
    if (!S_ISDIR(status.st_mode))
        return error_set(error, BRISK_IO_ERROR, "cannot use %s: it is a file or a link", path);
    if (status.st_uid != geteuid())
        return error_set(error, BRISK_IO_ERROR, "cannot use %s: it belongs to another user", path);
    if ((status.st_mode & 0077) && chmod(path, status.st_mode & 0700) != 0)
        return file_error(error, "protect", path);
    return access(path, R_OK | W_OK | X_OK) == 0 || file_error(error, "write to", path);
}

bool private_file_open(private_file *out, const char *path, bool writable, brisk_error *error) {
    // Without O_NONBLOCK, a named pipe would hang here.
    int flags = (writable ? O_RDWR | O_CREAT : O_RDONLY) | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;
    *out = (private_file){path, open(path, flags, 0600)};
    return out->descriptor >= 0 || file_error(error, writable ? "write" : "read", path);
}

void private_file_close(private_file *file) {
    if (file->descriptor >= 0)
        close(file->descriptor);
    file->descriptor = -1;
}

bool private_file_lock(const private_file *file, double seconds, brisk_error *error) {
    double deadline = clock_seconds() + seconds;
    // A file system without locks must not stop the work.
    while (flock(file->descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        if (clock_seconds() >= deadline)
            return error_set(error, BRISK_IO_ERROR, "another process keeps %s locked", file->path);
        usleep(LOCK_POLL_MICROSECONDS);
    }
    return true;
}

bool private_file_read(const private_file *file, uint64_t offset, void *bytes, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(file->descriptor, (char *)bytes + done, size - done, offset + done);
        if (got == 0 || (got < 0 && errno != EINTR))
            return false;
        done += MAX(got, 0);
    }
    return true;
}

bool private_file_write(const private_file *file, uint64_t offset, const void *bytes, size_t size,
                        brisk_error *error) {
    for (size_t done = 0; done < size;) {
        ssize_t put =
            pwrite(file->descriptor, (const char *)bytes + done, size - done, offset + done);
        if (put < 0 && errno != EINTR)
            return file_error(error, "write", file->path);
        done += MAX(put, 0);
    }
    return true;
}
