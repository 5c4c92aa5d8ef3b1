// Checking given values against shapes, and proving that no value fits.
#pragma once

#include "grammar/schema/shape.h"

// For one of the values that the shape itself lists.
bool listed_value_fits(compiler *c, const shape *self, json_object *value, strictness how);
// Whether propertyNames allows the key.
bool key_fits(compiler *c, const shape *object, const char *key, strictness how);
// False only if it is certain that no value fits.
bool shapes_may_be_met(compiler *c, shape_list shapes);
