// The names that a request's "model" can give: the model's own, and those of its adapters.
#pragma once

#include "server/http.h"

// The adapter that a request's body chooses, or NULL for the model alone. Any other name, or none,
// gets the engine's default.
const char *served_adapter(const brisk_engine *engine, json_object *body);
// What the reply to that request calls the model.
const char *served_name(const exchange *call);

bool served_models_list(exchange *call, brisk_error *error);
bool served_models_describe(exchange *call, brisk_error *error);
