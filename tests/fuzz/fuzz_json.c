// The reader of requests' JSON, against json-c's.
#include <json-c/json_tokener.h>
#include <stdlib.h>
#include <strings.h>

#include "base/json_parse.h"
#include "fuzz.h"

enum { MAX_DEPTH = 20 };

static const char *spelling(json_object *value) {
    return json_text(value, JSON_C_TO_STRING_PLAIN, NULL);
}

// json-c clamps integers beyond 64 bits, and loses what follows half a surrogate pair.
static bool reads_alike(const char *text) {
    for (const char *at = text; *at; at++)
        if (strspn(at, "0123456789") > 18 || strncasecmp(at, "\\ud", 3) == 0)
            return false;
    return true;
}

static void compare(const char *text, json_object *ours) {
    enum json_tokener_error status;
    json_object *theirs = json_tokener_parse_verbose(text, &status);
    FUZZ_REQUIRE(status == json_tokener_success);
    FUZZ_REQUIRE(!reads_alike(text) || strcmp(spelling(ours), spelling(theirs)) == 0);
    json_object_put(theirs);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    json_object *strict, *lenient;
    brisk_error error = {0};
    const char *bytes = (const char *)data;
    json_rules rules = {.max_depth = MAX_DEPTH, .max_values = 500};
    bool is_json = fuzz_explained(json_parse(bytes, size, rules, &strict, &error), &error);
    rules.lenient = true;
    if (fuzz_explained(json_parse(bytes, size, rules, &lenient, &error), &error)) {
        char *text = strndup(bytes, size);
        FUZZ_REQUIRE(text && (!is_json || json_object_equal(strict, lenient)));
        compare(text, lenient);
        free(text);
    } else {
        FUZZ_REQUIRE(!is_json && !lenient);
    }
    json_object_put(strict);
    json_object_put(lenient);
    return 0;
}
