// llama-cpp-python's /extras routes.
#pragma once

#include "server/http.h"

bool extras_serve_tokenize(exchange *call, brisk_error *error);
bool extras_serve_count(exchange *call, brisk_error *error);
bool extras_serve_detokenize(exchange *call, brisk_error *error);
