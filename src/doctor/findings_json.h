// Findings as `brisk doctor --json` and the server give them.
#pragma once

#include "base/buffer.h"
#include "doctor/findings.h"

// Adds the member "findings" to an open object.
void findings_write_json(const findings *found, buffer *out);
