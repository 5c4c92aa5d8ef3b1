// brisk quantize: a folder or a float GGUF file to a quantised GGUF file.
#include <libgen.h>
#include <limits.h>
#include <signal.h>

#include "base/file.h"
#include "base/log.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/models.h"
#include "models/export.h"

static volatile sig_atomic_t interrupted;

static void note_interrupt(int signal_number) {
    (void)signal_number;
    interrupted = 1;
}

// Stopping through the progress report lets the export remove its partial file.
static bool report_progress(void *user, const char *file, uint64_t done, uint64_t total) {
    (void)user;
    console_progress("writing", file, done, total);
    return !interrupted;
}

bool command_quantize(const settings *given, brisk_error *error) {
    const char *mix = given->operands[0];
    const char *path = given->operands[1];
    // A mistyped mix should not cost a download.
    model *loaded =
        quant_mix_find(mix, error) ? open_named_model(given, given->model, mix, error) : NULL;
    if (!loaded)
        return false;
    char name[PATH_MAX];
    snprintf(name, sizeof name, "%s", given->model);
    export_options options = {
        .name = basename(name),
        .threads = compute_threads(given),
        .progress = report_progress,
    };
    signal(SIGINT, note_interrupt);
    signal(SIGTERM, note_interrupt);
    bool written = model_export(loaded, path, &options, error);
    if (written)
        log_info("wrote %s: %s, %.2f bits a weight", path, loaded->mix->name,
                 8 * (double)path_file_size(path) / (double)loaded->parameter_count);
    if (written && loaded->has_processor)
        log_warning("the file has only the language model; to see images, it needs the model's "
                    "mmproj file beside it");
    model_close(loaded);
    return written;
}
