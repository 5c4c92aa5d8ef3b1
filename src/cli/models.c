#include "cli/models.h"

#include <stdlib.h>

#include "base/machine.h"
#include "models/embedding.h"
#include "store/hub.h"

model *open_named_model(const settings *given, const char *name, const char *mix,
                        brisk_error *error) {
    hub_options options = {.progress = given->engine.progress};
    char *path = hub_resolve(name, &options, error);
    model *loaded = NULL;
    if (path && embedding_model_is_at(path))
        error_field(error, "model",
                    "%s is for embedding or reranking, and this command takes only models that "
                    "generate text; 'brisk serve' runs it, and --quant quantises it there",
                    name);
    else if (path)
        loaded = model_open(path, &(model_options){.quant = mix}, error);
    free(path);
    return loaded;
}

int compute_threads(const settings *given) {
    return given->engine.threads ? given->engine.threads : machine_probe_cpus().threads;
}
