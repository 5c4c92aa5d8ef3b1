// Downloading blobs into the cache: one process at a time, resumed, and checked by hash.
#include "store/hub/repo.h"

#include <ctype.h>
#include <inttypes.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <time.h>

#include "base/clock.h"
#include "base/file_write.h"
#include "base/log.h"

enum { MAX_FRUITLESS_TRIES = 3 };
static const double PROGRESS_SECONDS = 0.1;

typedef struct download {
    const hub_repo *repo;
    hub_file file;
    char blob[HUB_PATH_SIZE];
    char partial_path[HUB_PATH_SIZE];
    output_file partial;
    EVP_MD_CTX *digest; // of the partial file
    double next_report;
} download;

static void pause_briefly(void) {
    nanosleep(&(struct timespec){.tv_nsec = 200000000}, NULL);
}

static bool report(const download *job, uint64_t done, brisk_error *error) {
    const hub_options *options = &job->repo->options;
    return !options->progress ||
           options->progress(options->progress_user, job->file.path, done, job->file.size) ||
           error_set(error, BRISK_CANCELLED, "the download was cancelled; it resumes next time");
}

// The report of a whole file is left until it has been checked.
static bool keep_going(void *user, brisk_error *error) {
    download *job = user;
    double now = clock_seconds();
    if (now < job->next_report || job->partial.size == job->file.size)
        return true;
    job->next_report = now + PROGRESS_SECONDS;
    return report(job, job->partial.size, error);
}

static bool hash_failed(brisk_error *error) {
    return error_set(error, BRISK_INTERNAL_ERROR, "libcrypto cannot compute a checksum");
}

static bool hash_more(download *job, const void *bytes, size_t size, brisk_error *error) {
    return EVP_DigestUpdate(job->digest, bytes, size) || hash_failed(error);
}

static bool hash_start(download *job, brisk_error *error) {
    bool git = strlen(job->file.hash) == COMMIT_DIGITS;
    if (!EVP_DigestInit_ex(job->digest, git ? EVP_sha1() : EVP_sha256(), NULL))
        return hash_failed(error);
    char header[32];
    int length = snprintf(header, sizeof header, "blob %" PRIu64, job->file.size);
    return !git || hash_more(job, header, length + 1, error);
}

static bool hash_matches(download *job) {
    unsigned char digest[EVP_MAX_MD_SIZE];
    char text[2 * EVP_MAX_MD_SIZE + 1] = "";
    unsigned length = 0;
    EVP_DigestFinal_ex(job->digest, digest, &length);
    for (size_t i = 0; i < length; i++)
        snprintf(text + 2 * i, 3, "%02x", digest[i]);
    return strcmp(text, job->file.hash) == 0;
}

static bool start_over(download *job, brisk_error *error) {
    return output_empty(&job->partial, error) && hash_start(job, error);
}

static bool resume(download *job, brisk_error *error) {
    if (job->partial.size > job->file.size)
        return start_over(job, error);
    file_map map;
    if (!file_map_open(&map, job->partial_path, error))
        return false;
    bool ok = hash_start(job, error) && hash_more(job, map.data, map.size, error);
    file_map_close(&map);
    return ok;
}

static bool discard(download *job, brisk_error *error) {
    return output_empty(&job->partial, error) &&
           error_set(error, BRISK_IO_ERROR,
                     "%s: %s does not match its checksum and was discarded; try again",
                     job->repo->id, job->file.path);
}

static bool receive(void *user, const void *bytes, size_t size, bool from_start,
                    brisk_error *error) {
    download *job = user;
    if (from_start && !start_over(job, error))
        return false;
    if (size > job->file.size - job->partial.size)
        return discard(job, error);
    return output_write(&job->partial, bytes, size, error) && hash_more(job, bytes, size, error);
}

static bool fetch_rest(download *job, const char *url, brisk_error *error) {
    hub_request request = {.url = url, .receive = receive, .keep_going = keep_going, .user = job};
    uint64_t furthest = job->partial.size;
    for (int fruitless = 0; job->partial.size < job->file.size; pause_briefly()) {
        request.offset = job->partial.size;
        if (hub_get(job->repo, &request, error))
            return true;
        fruitless = job->partial.size > furthest ? 0 : fruitless + 1;
        furthest = MAX(furthest, job->partial.size);
        if (!request.may_retry || fruitless == MAX_FRUITLESS_TRIES)
            return false;
    }
    return true;
}

static bool fetch_checked(download *job, const char *url, brisk_error *error) {
    bool resumed = job->partial.size > 0;
    if (!resume(job, error) || !fetch_rest(job, url, error))
        return false;
    if (hash_matches(job))
        return true;
    if (!resumed)
        return discard(job, error);
    // The part from before may be the damaged one.
    return output_empty(&job->partial, error) && fetch_checked(job, url, error);
}

static void append_escaped(buffer *url, const char *path) {
    for (const unsigned char *at = (const unsigned char *)path; *at; at++)
        buffer_printf(url, (*at < 0x80 && isalnum(*at)) || strchr("/-._~", *at) ? "%c" : "%%%02X",
                      *at);
}

static bool fetch_blob(download *job, const char *commit, brisk_error *error) {
    buffer url = {0};
    buffer_printf(&url, "%s/%s/resolve/%s/", job->repo->endpoint, job->repo->id, commit);
    append_escaped(&url, job->file.path);
    job->digest = EVP_MD_CTX_new();
    bool ok = ((job->digest && !url.failed) || error_no_memory(error)) &&
              output_open(&job->partial, job->partial_path, error) &&
              fetch_checked(job, url.data, error) &&
              output_commit(&job->partial, job->blob, error) && report(job, job->file.size, error);
    output_close(&job->partial);
    EVP_MD_CTX_free(job->digest);
    buffer_free(&url);
    return ok;
}

static bool has_blob(const download *job) {
    int64_t size = path_file_size(job->blob);
    return size >= 0 && (uint64_t)size == job->file.size;
}

static uint64_t bytes_so_far(const download *job) {
    int64_t size = path_file_size(job->partial_path);
    return MIN((uint64_t)MAX(size, 0), job->file.size);
}

// The same lock that huggingface_hub takes.
static bool lock_blob(const download *job, output_file *lock, brisk_error *error) {
    const hub_repo *repo = job->repo;
    buffer path = {0};
    buffer_printf(&path, "%s/.locks/models--%s--%s/%s.lock", repo->cache, repo->owner, repo->name,
                  job->file.hash);
    bool ok = (!path.failed || error_no_memory(error)) && folder_create_above(path.data, error) &&
              output_open(lock, path.data, error);
    buffer_free(&path);
    for (bool told = false; ok && !output_try_lock(lock); told = true) {
        if (!told)
            log_info("waiting for another program that is downloading %s", job->file.path);
        ok = report(job, bytes_so_far(job), error);
        pause_briefly();
    }
    return ok;
}

static bool link_blob(const download *job, const char *commit, brisk_error *error) {
    buffer target = {0};
    for (const char *slash = job->file.path; (slash = strchr(slash, '/')); slash++)
        buffer_append_text(&target, "../");
    buffer_printf(&target, "../../blobs/%s", job->file.hash);
    char path[HUB_PATH_SIZE];
    bool ok = (!target.failed || error_no_memory(error)) &&
              hub_cache_path(job->repo, path, error, "snapshots/%s/%s", commit, job->file.path) &&
              link_replace(path, target.data, error);
    buffer_free(&target);
    return ok;
}

static bool download_init(download *job, const hub_repo *repo, const hub_tree *tree,
                          const char *path, brisk_error *error) {
    *job = (download){.repo = repo};
    if (!hub_tree_file(tree, path, &job->file))
        return error_set(error, BRISK_NOT_FOUND, "%s has no %s", repo->id, path);
    return hub_cache_path(repo, job->blob, error, "blobs/%s", job->file.hash) &&
           hub_cache_path(repo, job->partial_path, error, "blobs/%s.incomplete", job->file.hash) &&
           folder_create_above(job->blob, error);
}

static bool check_disk(const hub_repo *repo, const hub_tree *tree, const name_list *paths,
                       brisk_error *error) {
    double needed = 0;
    for (size_t i = 0; i < paths->count; i++) {
        download job;
        if (!download_init(&job, repo, tree, paths->names[i], error))
            return false;
        if (!has_blob(&job))
            needed += (double)(job.file.size - bytes_so_far(&job));
    }
    double available = (double)disk_free_bytes(repo->cache);
    return needed <= available || error_set(error, BRISK_IO_ERROR,
                                            "%s needs %.2f GB, but the disk of %s has %.2f GB "
                                            "free; free some space or set HF_HOME to another disk",
                                            repo->id, needed / 1e9, repo->cache, available / 1e9);
}

bool hub_download(const hub_repo *repo, const hub_tree *tree, const name_list *paths,
                  brisk_error *error) {
    bool ok = check_disk(repo, tree, paths, error);
    for (size_t i = 0; ok && i < paths->count; i++) {
        download job;
        output_file lock = {0};
        ok = download_init(&job, repo, tree, paths->names[i], error) &&
             lock_blob(&job, &lock, error) &&
             (has_blob(&job) || fetch_blob(&job, tree->commit, error)) &&
             link_blob(&job, tree->commit, error);
        output_close(&lock);
    }
    return ok;
}
