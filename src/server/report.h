// Telling the operator what a request did: in the log, /metrics and /slots. Never its text.
#pragma once

#include "server/reply.h"

// After the choice has taken a TOKEN or FINISH event.
void report_output(reply *answer, choice *part, const brisk_event *event);
void report_prompt(const reply *answer, const brisk_usage *usage);
// When the reply is over, for any reason. Only the first call counts.
void report_end(reply *answer);
