#include "base/system_file.h"

#include <limits.h>
#include <stdlib.h>

FILE *system_file_open(const char *folder, const char *name) {
    char path[PATH_MAX];
    int length = snprintf(path, sizeof path, "%s/%s", folder, name);
    return length < (int)sizeof path ? fopen(path, "re") : NULL;
}

bool system_file_text(const char *folder, const char *name, const char *key, char *text,
                      size_t size) {
    FILE *file = system_file_open(folder, name);
    if (!file)
        return false;
    bool found = false;
    char line[4096];
    while (!found && fgets(line, sizeof line, file))
        found = strncmp(line, key, strlen(key)) == 0;
    fclose(file);
    if (found) {
        const char *value = line + strlen(key);
        value += strspn(value, " \t");
        snprintf(text, size, "%.*s", (int)strcspn(value, "\n"), value);
    }
    return found;
}

bool system_file_number(const char *folder, const char *name, const char *key, double *out) {
    char text[64], *end;
    if (!system_file_text(folder, name, key, text, sizeof text))
        return false;
    double value = strtod(text, &end);
    if (end != text)
        *out = value;
    return end != text;
}
