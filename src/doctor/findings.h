// What the doctor has found, worst first. A zeroed list is empty.
#pragma once

#include "base/util.h"

enum { MAX_FINDINGS = 32 };

typedef enum severity { SEVERITY_INFO, SEVERITY_WARNING, SEVERITY_ERROR } severity;

typedef struct finding {
    const char *id;
    severity level;
    double loss; // roughly the share of the speed that it costs, which orders findings of one level
    char message[1024];
    char fix[256];
} finding;

typedef struct findings {
    int count;
    finding items[MAX_FINDINGS];
} findings;

// A message and a fix are clauses, with no capital and no full stop. A full list drops its mildest.
void findings_add(findings *list, const char *id, severity level, double loss, const char *fix,
                  const char *format, ...) PRINTF_LIKE(6, 7);
int findings_count(const findings *list, severity level);
const char *severity_name(severity level);
