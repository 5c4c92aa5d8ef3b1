// Who may ask: the names that the server goes by, the pages that may call it, and the keys.
#pragma once

#include "server/http.h"

// False, with call->status and call->refusal set, if the headers show that this caller may not.
bool access_check(exchange *call, const char *method);
