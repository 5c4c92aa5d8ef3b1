#include "base/cgroup.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>

#include "base/system_file.h"

enum { LINE_SIZE = 4096 };

// A group's folder, which group_climb moves to each ancestor in turn.
typedef struct group {
    char folder[PATH_MAX];
    size_t mount_length;
    bool version_1;
} group;

static double number_or(const group *place, const char *name, const char *key, double fallback) {
    system_file_number(place->folder, name, key, &fallback);
    return fallback;
}

static bool list_has(char *list, const char *item) {
    while (list)
        if (strcmp(strsep(&list, ","), item) == 0)
            return true;
    return false;
}

// Lines are "id:controllers:path". A controller that version 1 holds is absent from version 2.
static bool find_membership(const char *root, const char *controller, char path[LINE_SIZE],
                            bool *version_1) {
    FILE *file = system_file_open(root, "proc/self/cgroup");
    if (!file)
        return false;
    bool found = false;
    char line[LINE_SIZE];
    while (!*version_1 && fgets(line, sizeof line, file)) {
        char *rest = line;
        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":");
        if (!rest)
            continue;
        bool unified = !*controllers;
        if (unified || list_has(controllers, controller)) {
            snprintf(path, LINE_SIZE, "%s", strsep(&rest, "\n"));
            *version_1 = !unified;
            found = true;
        }
    }
    fclose(file);
    return found;
}

// Lines are "id parent device top point ... - type source options", where top is the group that
// appears at the mount point: in a container, often its own.
static bool place_in_mount(char *line, const char *root, const char *controller, const char *path,
                           group *out) {
    char *tail = strstr(line, " - ");
    if (!tail)
        return false;
    tail += strlen(" - ");
    const char *type = strsep(&tail, " ");
    strsep(&tail, " ");
    if (out->version_1 ? strcmp(type, "cgroup") != 0 || !list_has(strsep(&tail, "\n"), controller)
                       : strcmp(type, "cgroup2") != 0)
        return false;
    for (int skipped = 0; skipped < 3; skipped++)
        strsep(&line, " ");
    const char *top = strsep(&line, " ");
    const char *point = strsep(&line, " ");
    if (!top || !point)
        return false;
    size_t hidden = strcmp(top, "/") == 0 ? 0 : strlen(top);
    bool inside = strncmp(path, top, hidden) == 0 && path[hidden] == '/' && path[hidden + 1];
    out->mount_length = strlen(root) + strlen(point);
    return snprintf(out->folder, sizeof out->folder, "%s%s%s", root, point,
                    inside ? path + hidden : "") < (int)sizeof out->folder;
}

static bool group_find(const char *root, const char *controller, group *out) {
    char path[LINE_SIZE];
    out->version_1 = false;
    if (!find_membership(root, controller, path, &out->version_1))
        return false;
    FILE *file = system_file_open(root, "proc/self/mountinfo");
    if (!file)
        return false;
    bool found = false;
    char line[LINE_SIZE];
    while (!found && fgets(line, sizeof line, file))
        found = place_in_mount(line, root, controller, path, out);
    fclose(file);
    return found;
}

static bool group_climb(group *place) {
    char *slash = strrchr(place->folder + place->mount_length, '/');
    if (slash)
        *slash = '\0';
    return slash != NULL;
}

// Not positive when there is no limit, which the files spell as -1 or "max".
static double own_quota(const group *place) {
    double allowed = 0;
    double period = 0;
    char line[64];
    if (place->version_1) {
        allowed = number_or(place, "cpu.cfs_quota_us", "", 0);
        period = number_or(place, "cpu.cfs_period_us", "", 0);
    } else if (system_file_text(place->folder, "cpu.max", "", line, sizeof line)) {
        char *rest;
        allowed = strtod(line, &rest);
        period = strtod(rest, NULL);
    }
    return period > 0 ? allowed / period : 0;
}

double cgroup_cpu_quota(const char *root) {
    double tightest = 0;
    group place;
    for (bool more = group_find(root, "cpu", &place); more; more = group_climb(&place)) {
        double quota = own_quota(&place);
        if (quota > 0 && (tightest == 0 || quota < tightest))
            tightest = quota;
    }
    return tightest;
}

double cgroup_throttled_seconds(const char *root) {
    double longest = 0;
    group place;
    for (bool more = group_find(root, "cpu", &place); more; more = group_climb(&place))
        longest = fmax(longest, place.version_1
                                    ? number_or(&place, "cpu.stat", "throttled_time ", 0) / 1e9
                                    : number_or(&place, "cpu.stat", "throttled_usec ", 0) / 1e6);
    return longest;
}

static double own_memory_room(const group *place) {
    bool old = place->version_1;
    // Past memory.high the group is not killed, but it is slowed to a crawl.
    double limit = old ? number_or(place, "memory.limit_in_bytes", "", INFINITY)
                       : fmin(number_or(place, "memory.max", "", INFINITY),
                              number_or(place, "memory.high", "", INFINITY));
    if (limit >= 0x1p62) // version 1 spells "no limit" as nearly 2^63
        return INFINITY;
    double used = number_or(place, old ? "memory.usage_in_bytes" : "memory.current", "", 0);
    used -= number_or(place, "memory.stat", old ? "total_inactive_file " : "inactive_file ", 0);
    used -= number_or(place, "memory.stat", old ? "total_active_file " : "active_file ", 0);
    return fmax(limit - fmax(used, 0), 0);
}

uint64_t cgroup_memory_room(const char *root) {
    double room = INFINITY;
    group place;
    for (bool more = group_find(root, "memory", &place); more; more = group_climb(&place))
        room = fmin(room, own_memory_room(&place));
    return isinf(room) ? UINT64_MAX : (uint64_t)room;
}
