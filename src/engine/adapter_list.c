#include "engine/adapter_list.h"

#include <math.h>
#include <stdlib.h>

#include "base/log.h"

char *name_from_source(const char *given, const char *path) {
    if (strcmp(given, path) != 0)
        return strdup(given);
    static const char extension[] = ".gguf";
    const size_t extension_length = sizeof extension - 1;
    size_t end = strlen(path);
    while (end > 1 && path[end - 1] == '/')
        end--;
    size_t start = end;
    while (start > 0 && path[start - 1] != '/')
        start--;
    if (end - start > extension_length && strcmp(path + end - extension_length, extension) == 0)
        end -= extension_length;
    return strndup(path + start, end - start);
}

int adapter_list_find(const adapter_list *list, const char *name) {
    for (int i = 0; i < list->count; i++)
        if (strcmp(list->names[i], name) == 0)
            return i + 1;
    return 0;
}

static bool check_adapter(const brisk_adapter *given, brisk_error *error) {
    if (!given->path || !*given->path || (given->name && !*given->name))
        return error_field(error, "adapters", "an adapter's path or name is empty");
    return (isfinite(given->scale) && given->scale != 0) ||
           error_field(error, "adapters",
                       "the adapter %s has a scale of %g; 1 applies it as it was trained",
                       given->path, given->scale);
}

static bool add_adapter(adapter_list *out, const brisk_adapter *given, const hub_options *hub,
                        const char *model_name, brisk_error *error) {
    char *path = check_adapter(given, error) ? hub_resolve(given->path, hub, error) : NULL;
    if (!path)
        return false;
    char *name = given->name ? strdup(given->name) : name_from_source(given->path, path);
    bool is_taken = name && (adapter_list_find(out, name) || strcmp(name, model_name) == 0);
    out->names[out->count] = name;
    out->paths[out->count] = path;
    out->sources[out->count++] = (adapter_source){path, given->scale};
    if (!name)
        return error_no_memory(error);
    if (is_taken)
        return error_field(error, "adapters",
                           "the name %s is used twice; name the adapter with --lora-modules "
                           "NAME=PATH, or the model with --alias",
                           name);
    if (!given->name && out->usual)
        log_warning("adapters are not combined: %s applies only to requests that name it", name);
    else if (!given->name)
        out->usual = name;
    log_info("adapter: %s, at a scale of %g%s", name, given->scale,
             out->usual == name ? ", for requests that name no other model" : "");
    return true;
}

bool adapter_list_resolve(adapter_list *out, const brisk_options *options, const char *model_name,
                          brisk_error *error) {
    if (options->adapter_count > (options->adapters ? MAX_ADAPTERS : 0))
        return error_field(error, "adapters", "adapters must be a list of at most %d",
                           MAX_ADAPTERS);
    hub_options hub = {
        .is_adapter = true, .progress = options->progress, .progress_user = options->progress_user};
    for (size_t i = 0; i < options->adapter_count; i++)
        if (!add_adapter(out, &options->adapters[i], &hub, model_name, error))
            return false;
    return true;
}

void adapter_list_free(adapter_list *list) {
    for (int i = 0; i < list->count; i++) {
        free(list->names[i]);
        free(list->paths[i]);
    }
}
