// Hugging Face folders: safetensors files, their index, and the JSON files of settings.
#include <ctype.h>

#include "base/buffer.h"
#include "fuzz.h"
#include "support/check.h"
#include "support/model_bundle.h"
#include "support/model_trial.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    bundle_unpack(data, size);
    model_trial(fuzz_folder());
    return 0;
}

// The digits of a JSON value that starts there, or 0.
static size_t digits_at(const uint8_t *data, size_t size, size_t at) {
    size_t count = 0;
    if (at > 0 && (data[at - 1] == ':' || data[at - 1] == ',' || data[at - 1] == '['))
        while (at + count < size && isdigit(data[at + count]))
            count++;
    return count;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
    uint64_t chance = seed;
    size_t at = test_random(&chance) % MAX(size, 1), length = 0;
    while (at < size && !(length = digits_at(data, size, at)))
        at++;
    if (length == 0 || test_random(&chance) % 2)
        return LLVMFuzzerMutate(data, size, room);
    uint32_t old = 0;
    for (size_t i = 0; i < length; i++)
        old = old * 10 + (data[at + i] - '0');
    uint32_t other = model_trial_other_size(old, &chance);
    bool alone = test_random(&chance) % 2;
    buffer changed = {0};
    for (size_t i = 0; i < size; i++) {
        if (alone
                ? i == at
                : digits_at(data, size, i) == length && memcmp(data + i, data + at, length) == 0) {
            buffer_printf(&changed, "%u", other);
            i += length - 1;
        } else {
            buffer_append_char(&changed, (char)data[i]);
        }
    }
    FUZZ_REQUIRE(!changed.failed);
    size = MIN(changed.length, room);
    memcpy(data, changed.data, size);
    buffer_free(&changed);
    return size;
}
