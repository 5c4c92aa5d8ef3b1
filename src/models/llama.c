// Llama 2 and 3, SmolLM and SmolLM2: the shared transformer as it stands.
#include "models/family.h"

const model_family llama_family = {
    .name = "llama",
    .architecture = "llama",
    .layout = ROPE_ADJACENT,
};
