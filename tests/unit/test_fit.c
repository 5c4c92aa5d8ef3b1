// The memory budget, for a model with 4 GiB of compact weights, 1 GiB more when widened, and
// 16 GiB of KV at its trained context.
#include "engine/fit.h"
#include "support/check.h"

#define GIB (1ULL << 30)
enum { TRAINED = 131072 };

static bool estimate(const plan *layers, const backend_config *config, backend_memory *memory,
                     brisk_error *error) {
    (void)error;
    *memory = (backend_memory){.widening = config->compact ? 0 : GIB};
    memory->weights = 4 * GIB + memory->widening;
    memory->scratch = (size_t)config->context_tokens * 1024;
    memory->page[PAGE_FULL] = 16 * GIB / (TRAINED / KV_PAGE_TOKENS);
    if (config->window_pages > 0) { // which all layers have
        memory->page[PAGE_WINDOW] = memory->page[PAGE_FULL];
        memory->page[PAGE_FULL] = 0;
    }
    memory->page[PAGE_STATE] = layers->state_layers * (GIB / 256);
    return true;
}

static plan forward;
static backend_config config = {.max_rows = 512, .max_outputs = 64};
static fit_result result;
static brisk_error failure;

static bool fit(double available_gib, int32_t asked_context) {
    static const backend_class class = {.estimate = estimate};
    fit_request request = {.class = &class,
                           .model = &forward,
                           .trained_context = TRAINED,
                           .asked_context = asked_context,
                           .available = (uint64_t)(available_gib * GIB)};
    if (!fit_memory(&request, &config, &result, &failure))
        return false;
    assert_true(config.kv_pages * KV_PAGE_TOKENS >= config.context_tokens);
    assert_true(result.memory.weights + result.memory.scratch +
                    fit_pool_bytes(&config, &result.memory, false) <=
                request.available);
    return true;
}

static void ample_memory_gives_the_trained_context_and_widens(void **state) {
    (void)state;
    assert_true(fit(128, 0));
    assert_int_equal(config.context_tokens, TRAINED);
    assert_false(config.compact);
    assert_in_range(config.kv_pages * KV_PAGE_TOKENS, 3 * TRAINED, 4 * TRAINED);
}

static void less_memory_shortens_the_context_and_then_stays_compact(void **state) {
    (void)state;
    assert_true(fit(10, 0)); // 9 GiB are usable, which leaves 4 at 129 KiB a token
    assert_int_equal(config.context_tokens, 32512);
    assert_false(config.compact);
    assert_true(fit(6, 0));
    assert_true(config.compact);
    assert_int_equal(result.forgone_widening, GIB);
    assert_false(result.tight);
    assert_true(fit(4.2, 0));
    assert_int_equal(config.context_tokens, 512);
    assert_true(result.tight);
}

static void what_cannot_fit_is_refused_with_the_sizes(void **state) {
    (void)state;
    assert_true(fit(10, 1000));
    assert_int_equal(config.context_tokens, 1000);
    assert_false(fit(10, TRAINED));
    assert_int_equal(failure.status, BRISK_OUT_OF_MEMORY);
    assert_string_equal(failure.field, "context_tokens");
    assert_contains(failure.message, "16.0 GiB for a context of 131072 tokens");
    assert_contains(failure.message, "40640 tokens or fewer");
    assert_false(fit(3, 0));
    assert_contains(failure.message, "4.0 GiB of weights");
    assert_contains(failure.message, "3.0 GiB is available");
}

static void windows_take_memory_for_themselves_and_not_for_the_context(void **state) {
    (void)state;
    forward = (plan){.window = 4096};
    assert_true(fit(10, 0));
    assert_int_equal(config.context_tokens, TRAINED);
    assert_in_range(config.window_pages * KV_PAGE_TOKENS, 4096 + 512, TRAINED / 4);
    assert_true(fit(10, 4500));
    assert_int_equal(config.window_pages, 0);
}

static void states_share_the_budget_with_keys(void **state) {
    (void)state;
    forward = (plan){.state_layers = 32};
    assert_true(fit(10, 0));
    assert_int_equal(config.states, 6);
    assert_true(config.compact);
    assert_int_equal(config.context_tokens, 34496); // in 9 - 4 - 0.75 GiB
    assert_true(fit(64, 8192));
    assert_in_range(config.states, 100, 110);
}

// Each of 8 layers has 1 GiB of experts and an eighth of that besides.
static bool estimate_on_gpu(const plan *layers, const backend_config *given, backend_memory *memory,
                            brisk_error *error) {
    (void)error;
    int experts = layers->layers - MAX(given->cpu_layers, given->cpu_expert_layers);
    *memory = (backend_memory){.page[PAGE_FULL] = 1024, .gpu_page[PAGE_FULL] = 1024};
    memory->gpu_weights = experts * GIB + (layers->layers - given->cpu_layers) * GIB / 8;
    memory->weights = 9 * GIB - memory->gpu_weights;
    return true;
}

static void experts_leave_a_small_gpu_before_layers_do(void **state) {
    (void)state;
    static const backend_class class = {.estimate = estimate_on_gpu};
    plan mixture = {.ops = &(op){.kind = OP_EXPERTS}, .op_count = 1, .layers = 8};
    fit_request request = {&class, &mixture, .trained_context = 4096, .available = 64 * GIB};
    const struct {
        uint64_t free_memory;
        int32_t expert_layers, layers;
    } cards[] = {{12 * GIB, 0, 0}, {4 * GIB, 6, 0}, {GIB / 2, 8, 5}};
    for (size_t i = 0; i < COUNT_OF(cards); i++) {
        backend_config on_gpu = {.gpu = {.capability = 90, .free_memory = cards[i].free_memory}};
        assert_true(fit_memory(&request, &on_gpu, &result, &failure));
        assert_int_equal(on_gpu.cpu_expert_layers, cards[i].expert_layers);
        assert_int_equal(on_gpu.cpu_layers, cards[i].layers);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ample_memory_gives_the_trained_context_and_widens),
        cmocka_unit_test(less_memory_shortens_the_context_and_then_stays_compact),
        cmocka_unit_test(what_cannot_fit_is_refused_with_the_sizes),
        cmocka_unit_test(windows_take_memory_for_themselves_and_not_for_the_context),
        cmocka_unit_test(states_share_the_budget_with_keys),
        cmocka_unit_test(experts_leave_a_small_gpu_before_layers_do),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
