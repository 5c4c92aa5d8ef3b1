// Times the engine's own work for each generated token. The backend computes nothing: it hands back
// logits that were prepared before. Prints one JSON line, in microseconds a token.
//
//     host_cost [FLAG NUMBER]...
//
// The flags are in `flags` below. Time is counted from when every stream is decoding. The logits
// are a Gaussian bulk, and a few tokens that are 8 to 15 above a level that --peaks-from sets.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/mix.h"
#include "base/region.h"
#include "engine/engine.h"
#include "support/byte_model.h"

enum {
    VOCABULARY = 128256,
    PEAKS = 5,
    PROMPT_TOKENS = 32,
    MAX_REQUESTS = 1 << 16,
    MAX_CONTEXT = 1 << 17,
    READ_EVERY_MICROSECONDS = 200,
};

static double streams = 64, steps = 400, waiting, full_cache, context = 2048, speculation = 1;
static double temperature = 0.8, top_k, top_p = 0.95, min_p, deviation = 2, peaks_from = 4.4;

static const struct {
    const char *name;
    double *value;
    double least;
    double most;
} flags[] = {
    {"--streams", &streams, 1, 64},
    {"--steps", &steps, 1, MAX_CONTEXT},
    {"--waiting", &waiting, 0, MAX_REQUESTS - 64}, // more requests, queued behind 64 streams
    {"--full-cache", &full_cache, 0, 1},           // 1 first fills every page with other prompts
    {"--context", &context, 512, MAX_CONTEXT},     // the cache holds 64 times as many tokens
    {"--speculation", &speculation, 0, 1},
    {"--temperature", &temperature, 0, 100},
    {"--top-k", &top_k, 0, VOCABULARY},
    {"--top-p", &top_p, 0, 1},
    {"--min-p", &min_p, 0, 1},
    {"--deviation", &deviation, 0, 100},       // of the bulk
    {"--peaks-from", &peaks_from, -1000, 100}, // in deviations; the bulk ends near 4.4
};

static brisk_error error;

static void require(bool succeeded) {
    if (!succeeded) {
        fprintf(stderr, "host_cost: %s\n", error.message);
        exit(1);
    }
}

static bool read_flag(const char *name, const char *text) {
    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        if (strcmp(name, flags[i].name) != 0)
            continue;
        char *end;
        double value = *flags[i].value = strtod(text, &end);
        return (end > text && !*end && value >= flags[i].least && value <= flags[i].most) ||
               error_field(&error, "", "%s takes a number from %g to %g", name, flags[i].least,
                           flags[i].most);
    }
    return error_field(&error, "", "there is no flag %s", name);
}

static double uniform(void) {
    static int32_t drawn;
    return mix_fraction(1, drawn++);
}

static int32_t ordinary_token(void) {
    return BYTE_MODEL_VOCABULARY + (int32_t)(uniform() * (VOCABULARY - BYTE_MODEL_VOCABULARY));
}

// ---- The backend ----

// Steps take turns with two sets of rows, so that the next is not in the CPU's cache. Each row's
// peaks move at every step, or else replies would repeat themselves and be drafted.
static struct {
    backend base;
    region memory;
    float *bulk; // of row r, starting r places in
    int32_t (*peaks)[PEAKS];
    int32_t rows; // in a set
    int32_t first_row;
} device;

static float *row_of(int32_t row) {
    return (float *)device.memory.data + (size_t)row * VOCABULARY;
}

static void move_peaks(int32_t row) {
    for (int32_t *peak = device.peaks[row]; peak < device.peaks[row] + PEAKS; peak++) {
        row_of(row)[*peak] = device.bulk[row + *peak];
        *peak = ordinary_token();
        row_of(row)[*peak] = (float)(peaks_from * deviation + 8 + 7 * uniform());
    }
}

static bool estimate(const plan *forward, const backend_config *config, backend_memory *memory,
                     brisk_error *failure) {
    (void)forward;
    (void)config;
    (void)failure;
    *memory = (backend_memory){.page[PAGE_FULL] = 1};
    return true;
}

static void close_device(backend *self) {
    (void)self;
    region_free(&device.memory);
    free(device.bulk);
    free(device.peaks);
}

static backend *open_device(const plan *forward, const backend_config *config,
                            brisk_error *failure) {
    (void)forward;
    device.rows = config->max_outputs;
    int32_t rows = 2 * device.rows;
    device.bulk = calloc(VOCABULARY + rows, sizeof *device.bulk);
    device.peaks = calloc(rows, sizeof *device.peaks);
    if (!device.bulk || !device.peaks ||
        !region_reserve(&device.memory, sizeof(float) * VOCABULARY * rows, failure)) {
        error_no_memory(failure);
        close_device(NULL);
        return NULL;
    }
    for (int32_t i = 0; i < VOCABULARY + rows; i++) {
        double radius = sqrt(-2 * log(1 - uniform()));
        device.bulk[i] = (float)(deviation * radius * cos(2 * M_PI * uniform()));
    }
    for (int32_t row = 0; row < rows; row++)
        memcpy(row_of(row), device.bulk + row, sizeof(float) * VOCABULARY);
    return &device.base;
}

static bool submit(backend *self, const batch *work, brisk_error *failure) {
    (void)self;
    (void)failure;
    device.first_row = device.rows - device.first_row;
    for (int32_t i = 0; i < work->output_count; i++)
        move_peaks(device.first_row + i);
    return true;
}

static float *wait_for_logits(backend *self, brisk_error *failure) {
    (void)self;
    (void)failure;
    return row_of(device.first_row);
}

static const backend_class prepared_backend = {
    .device = "none",
    .estimate = estimate,
    .open = open_device,
    .close = close_device,
    .submit = submit,
    .wait = wait_for_logits,
};

// ---- The load ----

static brisk_engine *open_engine(void) {
    char path[] = "/tmp/brisk-host-cost-XXXXXX";
    int descriptor = mkstemp(path);
    require(descriptor >= 0 || error_set(&error, BRISK_IO_ERROR, "cannot make a file in /tmp"));
    close(descriptor);
    byte_model_shape shape = {.width = 32,
                              .hidden = 32,
                              .heads = 1,
                              .kv_heads = 1,
                              .layers = 1,
                              .vocabulary = VOCABULARY,
                              .context = (int)context};
    brisk_options options = {.size = sizeof options, .speculation = speculation > 0 ? NULL : "off"};
    device.base = (backend){&prepared_backend, "prepared", "nothing is computed"};
    bool written = byte_model_write_shaped(path, &shape) ||
                   error_set(&error, BRISK_IO_ERROR, "cannot write %s", path);
    brisk_engine *engine =
        written ? engine_open_on(&prepared_backend, path, &options, &error) : NULL;
    unlink(path);
    require(engine != NULL);
    return engine;
}

static brisk_stream *start_stream(brisk_engine *engine, int32_t prompt_tokens, int32_t max_tokens) {
    static int32_t tokens[MAX_CONTEXT];
    for (int32_t i = 0; i < prompt_tokens; i++)
        tokens[i] = ordinary_token();
    brisk_request request;
    brisk_request_init(engine, &request, sizeof request);
    request.tokens = tokens;
    request.token_count = (size_t)prompt_tokens;
    request.max_tokens = max_tokens;
    request.ignore_eos = true;
    request.seed = (uint64_t)tokens[0];
    request.temperature = (float)temperature;
    request.top_k = (int32_t)top_k;
    request.top_p = (float)top_p;
    request.min_p = (float)min_p;
    brisk_stream *stream = brisk_submit(engine, &request, &error);
    require(stream != NULL);
    return stream;
}

static brisk_stats stats_of(const brisk_engine *engine) {
    brisk_stats stats;
    brisk_engine_stats(engine, &stats, sizeof stats);
    return stats;
}

// NULL if there is none in time.
static const brisk_event *next_event(brisk_stream *stream, int timeout_ms) {
    const brisk_event *event = brisk_stream_next(stream, timeout_ms);
    if (event && event->kind == BRISK_EVENT_ERROR)
        require(error_set(&error, event->error->status, "%s", event->error->message));
    return event;
}

// With many short prompts, so that the index is as large as it can be.
static void fill_cache(brisk_engine *engine) {
    enum { PAGES_EACH = 4 };
    for (int32_t left = stats_of(engine).pages; left > 0; left -= PAGES_EACH) {
        brisk_stream *stream = start_stream(engine, PAGES_EACH * KV_PAGE_TOKENS, 1);
        while (next_event(stream, -1)->kind != BRISK_EVENT_DONE)
            continue;
        brisk_stream_close(stream);
    }
}

// Reads events until the last stream, and so each, has given this many more tokens. The readers
// never block, so the cost of waking one is not counted, any more than that of its socket.
static void read_tokens(brisk_stream **running, int count, int wanted) {
    while (wanted > 0) {
        usleep(READ_EVERY_MICROSECONDS);
        for (int i = 0; i < count; i++) {
            for (const brisk_event *event; (event = next_event(running[i], 0));) {
                require(event->kind == BRISK_EVENT_TOKEN ||
                        error_field(&error, "", "a stream has ended; raise --context"));
                wanted -= i == count - 1;
            }
        }
    }
}

static void report(const brisk_stats *from, const brisk_stats *to, double wall_seconds) {
#define SPENT(part) (to->part - from->part)
    int64_t tokens = SPENT(generated_tokens);
    const struct {
        const char *name;
        double seconds;
    } parts[] = {
        {"wall", wall_seconds},
        {"host", SPENT(host_seconds)},
        {"without_sampler", SPENT(host_seconds) - SPENT(sample_seconds)},
        {"schedule", SPENT(schedule_seconds)},
        {"draft", SPENT(draft_seconds)},
        {"batch", SPENT(batch_seconds)},
        {"sample", SPENT(sample_seconds)},
        {"detokenize", SPENT(detokenize_seconds)},
        {"event", SPENT(event_seconds)},
    };
#undef SPENT
    printf("{\"running\": %d, \"waiting\": %d, \"pages\": %d, \"tokens\": %lld",
           to->running_sequences, to->waiting_sequences, to->pages, (long long)tokens);
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        printf(", \"%s\": %.2f", parts[i].name, parts[i].seconds * 1e6 / (double)MAX(tokens, 1));
    printf("}\n");
}

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i += 2)
        require(read_flag(argv[i], i + 1 < argc ? argv[i + 1] : ""));
    require(waiting == 0 || streams == 64 ||
            error_field(&error, "", "requests wait only behind 64 streams"));
    brisk_engine *engine = open_engine();
    if (full_cache > 0)
        fill_cache(engine);
    static brisk_stream *requests[MAX_REQUESTS];
    int count = (int)streams + (int)waiting;
    for (int i = 0; i < count; i++)
        requests[i] = start_stream(engine, PROMPT_TOKENS, -1);
    read_tokens(requests, (int)streams, 4);

    brisk_stats before = stats_of(engine);
    double started = clock_seconds();
    read_tokens(requests, (int)streams, (int)steps);
    brisk_stats after = stats_of(engine);
    report(&before, &after, clock_seconds() - started);
    while (count > 0)
        brisk_stream_close(requests[--count]);
    brisk_engine_close(engine);
    return 0;
}
