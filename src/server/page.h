// The chat page, and the doctor's report that its speed panel shows.
#pragma once

#include "server/http.h"

// GET /. It holds nothing private and uses no engine, so it can be served without a key or a model.
bool page_serve(exchange *call, brisk_error *error);
// GET /doctor. It answers at once with what is known, and has the watch find out the rest.
bool page_serve_doctor(exchange *call, brisk_error *error);
