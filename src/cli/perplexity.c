// brisk perplexity: how well a model predicts a text, alone or beside a reference.
#include "eval/perplexity.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "backend/backends.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "cli/commands.h"
#include "cli/models.h"
#include "engine/device.h"

enum { USUAL_WINDOW_TOKENS = 512, PROGRESS_SECONDS = 5 };

static void log_progress(void *user, const perplexity_result *so_far, int32_t total_windows) {
    double *last_logged = user;
    if (clock_seconds() - *last_logged < PROGRESS_SECONDS)
        return;
    *last_logged = clock_seconds();
    log_info("chunk %d of %d: perplexity %.4f so far", so_far->windows, total_windows,
             so_far->perplexity.value);
}

// Damaged weights can make a perplexity too large for a double, and JSON has no infinity.
static void print_member(const char *key, figure shown) {
    if (isfinite(shown.value) && isfinite(shown.standard_error))
        printf(", \"%s\": {\"value\": %.9g, \"standard_error\": %.9g}", key, shown.value,
               shown.standard_error);
    else
        printf(", \"%s\": null", key);
}

static void print_json(const perplexity_result *result, int32_t window_tokens, bool compared) {
    printf("{\"context\": %d, \"chunks\": %d, \"scored_tokens\": %" PRId64, window_tokens,
           result->windows, result->scored_tokens);
    print_member("perplexity", result->perplexity);
    if (compared) {
        print_member("reference_perplexity", result->reference_perplexity);
        print_member("kl_divergence", result->divergence);
        print_member("top_token_agreement", result->agreement);
    }
    puts("}");
}

static void print_line(const char *label, figure shown, int decimals, const char *unit) {
    printf("%-21s %.*f +/- %.*f%s\n", label, decimals, shown.value, decimals, shown.standard_error,
           unit);
}

static void print_text(const perplexity_result *result, int32_t window_tokens, bool compared) {
    printf("%-21s %" PRId64 " (chunks: %d x %d)\n", "scored tokens", result->scored_tokens,
           result->windows, window_tokens);
    print_line("perplexity", result->perplexity, 4, "");
    if (!compared)
        return;
    print_line("reference perplexity", result->reference_perplexity, 4, "");
    print_line("KL divergence", result->divergence, 6, " nats");
    figure percent = {100 * result->agreement.value, 100 * result->agreement.standard_error};
    print_line("same top token", percent, 2, " %");
}

static bool measure(const settings *given, const char *text, size_t length,
                    const perplexity_options *options, perplexity_result *result,
                    brisk_error *error) {
    model *tested = open_named_model(given, given->model, given->engine.quant, error);
    if (!tested)
        return false;
    model *reference =
        given->reference ? open_named_model(given, given->reference, NULL, error) : NULL;
    bool measured = (reference || !given->reference) &&
                    perplexity_measure(tested, reference, text, length, options, result, error);
    model_close(reference);
    model_close(tested);
    return measured;
}

bool command_perplexity(const settings *given, brisk_error *error) {
    if (!given->text_file)
        return error_field(error, "-f", "perplexity needs a text to score: -f FILE");
    const brisk_options *engine = &given->engine;
    // A reference must fit beside the model, so a GPU is used only when it is asked for.
    device_choice choice;
    cuda_device gpu;
    if (!device_parse(engine->device, &choice, error) ||
        !device_choose(choice == DEVICE_AUTO ? DEVICE_CPU : choice, engine->gpu_layers, &gpu,
                       error))
        return false;
    double last_logged = clock_seconds();
    perplexity_options options = {
        .window_tokens = engine->context_tokens ? engine->context_tokens : USUAL_WINDOW_TOKENS,
        .max_windows = MAX(given->chunks, 0),
        .backend = choice == DEVICE_CUDA ? &cuda_backend : &cpu_backend,
        .config = {.threads = compute_threads(given), .kernels = engine->kernels, .gpu = gpu},
        .progress = log_progress,
        .progress_user = &last_logged,
    };
    if (!backend_config_set_kv_types(&options.config, engine->key_type, engine->value_type, error))
        return false;
    size_t length;
    char *text = file_read_text(given->text_file, &length, error);
    if (!text)
        return false;
    // llama-perplexity drops it too.
    if (length && text[length - 1] == '\n')
        length--;
    perplexity_result result;
    bool measured = measure(given, text, length, &options, &result, error);
    free(text);
    if (measured)
        (given->json ? print_json : print_text)(&result, options.window_tokens,
                                                given->reference != NULL);
    return measured;
}
