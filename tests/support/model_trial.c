#include "support/model_trial.h"

#include <stdlib.h>

#include "backend/backends.h"
#include "engine/picture_encoder.h"
#include "eval/runner.h"
#include "fuzz/fuzz.h"
#include "models/embedding.h"
#include "support/check.h"
#include "support/model_bundle.h"
#include "support/plan_fault.h"

// What is larger is checked, but not run.
enum { MOST_PRODUCTS = 1 << 22, MOST_WIDTH = 1 << 14, ROWS = 2, IMAGE_TOKENS = 6 };

static const backend_class *const BACKENDS[] = {&ref_backend, &cpu_backend};

// ---- The files ----

static void require_in_files(const store *files, const void *data, size_t size) {
    size_t count;
    const file_map *maps = store_files(files, &count);
    bool inside = false;
    for (size_t i = 0; i < count; i++) {
        size_t offset = (uintptr_t)data - (uintptr_t)maps[i].data;
        inside |= offset <= maps[i].size && size <= maps[i].size - offset;
    }
    FUZZ_REQUIRE(inside || size == 0);
}

static void read_meta(const store *files, const meta_value *value) {
    enum { MOST_ITEMS = 512 };
    FUZZ_REQUIRE(store_meta(files, value->key) == value);
    for (size_t i = 0; i < MIN(value->count, MOST_ITEMS); i++) {
        double number;
        FUZZ_REQUIRE(meta_float_at(value, i, &number) == (value->type != META_STRING));
        const text_view *texts = value->items;
        if (value->type == META_STRING && value->is_array)
            require_in_files(files, texts[i].data, texts[i].length);
    }
    if (value->type != META_STRING)
        require_in_files(files, value->items, value->count);
}

static void read_tensor(store *files, const tensor *stored) {
    static float values[MOST_WIDTH];
    FUZZ_REQUIRE(store_tensor(files, stored->name) == stored);
    if (stored->mapped)
        require_in_files(files, stored->data, tensor_size(stored));
    if (tensor_size(stored) > 0 && tensor_columns(stored) <= MOST_WIDTH)
        tensor_decode_row(stored, tensor_row_count(stored) - 1, values);
}

static bool read_store(const char *path) {
    brisk_error error = {0};
    store *files = store_open(path, &error);
    if (!fuzz_explained(files != NULL, &error))
        return false;
    for (size_t i = 0; i < store_meta_count(files); i++)
        read_meta(files, store_meta_at(files, i));
    for (size_t i = 0; i < store_tensor_count(files); i++)
        read_tensor(files, store_tensor_at(files, i));
    store_close(files);
    return true;
}

// ---- Plans ----

// Returns whether it is small enough to run with so many rows.
static bool check_plan(const plan *checked, int rows) {
    const char *fault = plan_fault(checked);
    if (fault)
        fuzz_fail(fault, "plan_fault", 0);
    double products = (double)rows * rows * checked->op_count;
    for (int i = 0; i < checked->op_count; i++)
        products += op_products(&checked->ops[i]) * rows;
    bool small = products <= MOST_PRODUCTS;
    for (int i = 0; i < checked->buffer_count; i++)
        small &= checked->buffer_widths[i] <= MOST_WIDTH;
    return small;
}

static void run_tokens(const plan *forward, int32_t last_token, int32_t adapter) {
    backend_config config = {.threads = 1,
                             .max_rows = ROWS,
                             .context_tokens = ROWS,
                             .key_type = QUANT_F16,
                             .value_type = QUANT_F16};
    for (size_t i = 0; i < COUNT_OF(BACKENDS); i++) {
        brisk_error error = {0};
        runner run;
        float *logits;
        if (fuzz_explained(runner_open(&run, BACKENDS[i], forward, config, &error), &error)) {
            run.adapter = adapter;
            const int32_t tokens[ROWS] = {0, last_token};
            FUZZ_REQUIRE(runner_step(&run, tokens, 0, ROWS, ROWS - 1, &logits, &error));
        }
        runner_close(&run);
    }
}

// ---- Towers ----

static void encode_first_tile(const vision_model *eyes, const backend_class *class,
                              picture *shown) {
    brisk_error error = {0};
    tower_setup setup;
    uint64_t available = UINT32_MAX;
    picture_encoder *encoder = NULL;
    if (tower_fit(eyes, class, &(backend_config){.threads = 1}, &available, &setup, &error))
        encoder = picture_encoder_open(eyes, &setup, &error);
    if (fuzz_explained(encoder != NULL, &error))
        FUZZ_REQUIRE(picture_encoder_run(encoder, shown, 1e9, &error));
    picture_encoder_close(encoder);
}

static void look(const vision_model *eyes) {
    static const char GREY_PNG[] = // 3 x 2
        "\x89PNG\r\n\x1A\n\0\0\0\rIHDR\0\0\0\3\0\0\0\2\x08\0\0\0\0\xB8\x1F\x39\xC6"
        "\0\0\0\x0BIDATx\x9C\x63\x60\x80\0\0\0\x08\0\1\xB7\x58\x73\x95\0\0\0\0IEND\xAE\x42\x60\x82";
    const buffer file = {(char *)GREY_PNG, sizeof GREY_PNG - 1};
    const picture_source source = picture_source_of(&file, 0, true);
    for (size_t i = 0; i < COUNT_OF(BACKENDS); i++) {
        picture_store *library = picture_store_new(eyes, 0);
        brisk_error error = {0};
        picture *shown = picture_make(library, &source, &(picture_cost){0}, &error);
        FUZZ_REQUIRE(shown || error.status == BRISK_BAD_MODEL);
        if (shown) {
            image_size each = vision_tile_tokens(eyes, &shown->cut);
            int32_t tokens = each.width * each.height;
            FUZZ_REQUIRE(tokens >= 1 && tokens <= eyes->most_tokens && shown->token_count >= 1);
            encode_first_tile(eyes, BACKENDS[i], shown);
        }
        picture_release(shown);
        picture_store_free(library);
    }
}

// ---- Models ----

static void try_embedding(const char *path, const model_options *options) {
    static float row[MOST_WIDTH], scratch[MOST_WIDTH];
    brisk_error error = {0};
    embedding_model *opened = embedding_open(path, options, NULL, &error);
    fuzz_explained(opened != NULL, &error);
    if (opened && check_plan(&opened->body->forward, ROWS)) {
        int32_t last_token = tokenizer_size(opened->body->vocabulary) - 1;
        if (opened->words)
            embedding_input_row(opened, last_token, opened->most_tokens - 1, 1, scratch, row);
        run_tokens(&opened->body->forward, opened->words ? 0 : last_token, 0);
        if (opened->pooling == POOLING_RANK)
            embedding_score(opened, row);
    }
    embedding_close(opened);
}

static void try_chat_model(const char *path, const model_options *options) {
    brisk_error error = {0};
    model *loaded = (options->sees ? model_open : model_open_plan)(path, options, &error);
    fuzz_explained(loaded != NULL, &error);
    if (!loaded)
        return;
    FUZZ_REQUIRE(loaded->trained_context_tokens >= 1);
    if (check_plan(&loaded->forward, ROWS))
        run_tokens(&loaded->forward, loaded->config.vocabulary_size - 1, options->adapter_count);
    if (loaded->eyes && check_plan(&loaded->eyes->tower, loaded->eyes->most_rows))
        look(loaded->eyes);
    model_close(loaded);
}

static void drop_line(void *user, brisk_log_level level, const char *line) {
    (void)user, (void)level, (void)line;
}

void model_trial(const char *path) {
    brisk_set_log(drop_line, NULL);
    if (!read_store(path))
        return;
    adapter_source adapter = {bundle_path("adapter"), 1};
    char *quant = bundle_path("quant") ? file_read(bundle_path("quant"), NULL, NULL) : NULL;
    // Only a model that sees gets a tokenizer, which has a target of its own.
    model_options options = {
        .quant = quant,
        .chat_template = "chatml",
        .sees = bundle_path("mmproj.gguf") || bundle_path("preprocessor_config.json") ||
                bundle_path("processor_config.json"),
        .image_tokens = IMAGE_TOKENS,
        .adapters = &adapter,
        .adapter_count = adapter.path != NULL,
    };
    (embedding_model_is_at(path) ? try_embedding : try_chat_model)(path, &options);
    free(quant);
}

uint32_t model_trial_other_size(uint32_t size, uint64_t *seed) {
    uint32_t power = 1U << test_pick(seed, 0, 31), small = (uint32_t)test_pick(seed, 0, 40);
    const uint32_t sizes[] = {0, 1, small, small, size - 1, size + 1, size / 2, size * 2, power};
    return sizes[test_random(seed) % COUNT_OF(sizes)];
}
