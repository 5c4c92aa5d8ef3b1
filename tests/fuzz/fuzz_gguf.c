// GGUF files: models, split sets, projectors and adapters.
#include "fuzz.h"
#include "support/check.h"
#include "support/model_bundle.h"
#include "support/model_trial.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    bundle_unpack(data, size);
    model_trial(fuzz_folder());
    return 0;
}

static uint32_t number_at(const uint8_t *bytes) {
    uint32_t number;
    memcpy(&number, bytes, sizeof number);
    return number;
}

// A string's length is followed by its text, and a size is not.
static bool is_size_at(const uint8_t *bytes) {
    return bytes[0] != 0 && number_at(bytes) <= UINT8_MAX && bytes[-1] == 0 &&
           (number_at(bytes + 4) != 0 || bytes[8] < 'a' || bytes[9] < '.');
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
    enum { LOOKED_AT = 10 };
    uint64_t chance = seed;
    if (size <= LOOKED_AT || test_random(&chance) % 2)
        return LLVMFuzzerMutate(data, size, room);
    size_t end = size - LOOKED_AT, at = 1 + test_random(&chance) % end;
    while (at < end && !(is_size_at(data + at) && data[at] > 4))
        at++;
    uint32_t old = number_at(data + at), other = model_trial_other_size(old, &chance);
    bool alone = test_random(&chance) % 2;
    for (size_t i = alone ? at : 1; i < (alone ? at + 1 : end); i++)
        if (number_at(data + i) == old && is_size_at(data + i))
            memcpy(data + i, &other, sizeof other);
    return size;
}
