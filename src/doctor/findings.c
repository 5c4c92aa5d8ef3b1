#include "doctor/findings.h"

#include <stdarg.h>
#include <stdio.h>

static bool is_worse(const finding *first, const finding *second) {
    return first->level != second->level ? first->level > second->level
                                         : first->loss > second->loss;
}

void findings_add(findings *list, const char *id, severity level, double loss, const char *fix,
                  const char *format, ...) {
    finding added = {.id = id, .level = level, .loss = loss};
    snprintf(added.fix, sizeof added.fix, "%s", fix);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(added.message, sizeof added.message, format, arguments);
    va_end(arguments);

    int at = list->count;
    for (; at > 0 && is_worse(&added, &list->items[at - 1]); at--)
        if (at < MAX_FINDINGS)
            list->items[at] = list->items[at - 1];
    if (at < MAX_FINDINGS)
        list->items[at] = added;
    list->count = MIN(list->count + 1, MAX_FINDINGS);
}

int findings_count(const findings *list, severity level) {
    int count = 0;
    for (int i = 0; i < list->count; i++)
        count += list->items[i].level == level;
    return count;
}

const char *severity_name(severity level) {
    return level == SEVERITY_ERROR ? "error" : level == SEVERITY_WARNING ? "warning" : "info";
}
