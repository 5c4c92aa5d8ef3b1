// An examination's results, for people and for programs.
#pragma once

#include "base/buffer.h"
#include "doctor/exam.h"

void doctor_write_text(const exam *result, buffer *out);
void doctor_write_json(const exam *result, buffer *out);
