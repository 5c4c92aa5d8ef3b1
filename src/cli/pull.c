// brisk pull: download a model, or bring a downloaded one up to date.
#include <stdlib.h>

#include "cli/commands.h"
#include "store/hub.h"

bool command_pull(const settings *given, brisk_error *error) {
    hub_options options = {.refresh = true, .progress = given->engine.progress};
    char *path = hub_resolve(given->model, &options, error);
    if (!path)
        return false;
    puts(path);
    free(path);
    return true;
}
