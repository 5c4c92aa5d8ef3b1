// brisk list and brisk rm: what is in the hub's cache.
#include "cli/commands.h"
#include "cli/console.h"
#include "engine/fit.h"
#include "store/hub.h"

static void print_download(void *user, const char *name, uint64_t bytes, bool is_part) {
    (void)user;
    printf("%10s  %s", format_size((double)bytes).text, is_part ? "  " : "");
    console_write_text(name, strlen(name));
    putchar('\n');
}

bool command_list_check(const settings *given, brisk_error *error) {
    return !given->model || error_field(error, "", "unexpected argument '%s'", given->model);
}

bool command_list(const settings *given, brisk_error *error) {
    (void)given;
    return hub_each_download(print_download, NULL, error);
}

bool command_rm(const settings *given, brisk_error *error) {
    uint64_t freed;
    if (!hub_remove(given->model, &freed, error))
        return false;
    printf("Deleted %s, which held %s\n", given->model, format_size((double)freed).text);
    return true;
}
