// The commands, one file each. One that returns false has its error printed, and brisk exits
// with 1.
#pragma once

#include "cli/options.h"

bool command_serve(const settings *given, brisk_error *error);
bool command_run(const settings *given, brisk_error *error);
bool command_pull(const settings *given, brisk_error *error);
bool command_list(const settings *given, brisk_error *error);
bool command_list_check(const settings *given, brisk_error *error);
bool command_rm(const settings *given, brisk_error *error);
bool command_tokenize(const settings *given, brisk_error *error);
bool command_quantize(const settings *given, brisk_error *error);
bool command_perplexity(const settings *given, brisk_error *error);
bool command_bench(const settings *given, brisk_error *error);
bool command_bench_check(const settings *given, brisk_error *error);
bool command_doctor(const settings *given, brisk_error *error);
