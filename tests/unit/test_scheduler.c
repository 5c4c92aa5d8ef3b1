// The scheduler and cache against a fake model. Every output of every step is compared with what
// its sequence gives alone.
#include "cache/pools.h"
#include "sched/scheduler.h"
#include "support/check.h"
#include "support/fake_kv.h"

enum { MAX_LINES = 400, MAX_RUNNING = 16, BUSY_ROWS = 32, LONGEST = 2048 };

typedef struct world {
    scheduler_config config;
    prefill_pace pace;
    cache *pool;
    scheduler *queue;
    fake_kv kv;
    int32_t alphabet; // of generated tokens; a small one makes sequences meet by chance
    sequence lines[MAX_LINES];
    int32_t line_count;
    int32_t last_rows;
    uint64_t draft_seed; // 0 for no drafts
} world;

static world the_world;

static world *world_shaped(cache_shape shape, scheduler_config config) {
    world *self = &the_world;
    shape.max_rows = config.max_rows;
    *self = (world){.config = config, .pool = cache_new_shaped(&shape), .alphabet = 1000};
    self->pace = (prefill_pace){{.least = BUSY_ROWS}, {.least = config.max_rows}};
    self->queue = scheduler_new(&config, self->pool);
    fake_kv_init_shaped(&self->kv, &shape);
    return self;
}

static const scheduler_config usual = {
    .max_rows = 128, .max_running = MAX_RUNNING, .min_shared_tokens = 4};

static world *world_with_pages(int32_t page_count) {
    return world_shaped((cache_shape){{{page_count}}, 16}, usual);
}

static void assert_nothing_is_held(const world *self) {
    page_counts available = cache_available(self->pool);
    assert_memory_equal(&available, &self->kv.shape.pages, sizeof available);
}

static void world_close(world *self) {
    for (int32_t i = 0; i < self->line_count; i++) {
        scheduler_remove(self->queue, &self->lines[i]);
        sequence_free(&self->lines[i]);
    }
    assert_nothing_is_held(self);
    scheduler_free(self->queue);
    cache_free(self->pool);
    fake_kv_free(&self->kv);
}

static bool finished(const sequence *line) {
    return line->length == line->capacity;
}

static sequence *submit(world *self, const int32_t *prompt, int32_t length, int32_t reply) {
    assert_true(self->line_count < MAX_LINES);
    sequence *line = &self->lines[self->line_count++];
    assert_true(sequence_init(line, prompt, length, length + reply, self->kv.page_tokens));
    scheduler_add(self->queue, line);
    return line;
}

// Prompts share their first `shared` tokens, and nothing else.
static sequence *submit_sharing(world *self, int32_t shared, int32_t length, int32_t reply) {
    int32_t prompt[LONGEST];
    for (int32_t i = 0; i < length; i++)
        prompt[i] = i < shared ? i : LONGEST + self->line_count;
    return submit(self, prompt, length, reply);
}

// With a small alphabet, random drafts are often right.
static void add_drafts(world *self, const scheduler_step *step) {
    for (int32_t i = 0; self->draft_seed && i < step->decoding_count; i++)
        for (int32_t left = test_pick(&self->draft_seed, 0, 12); left > 0; left--)
            scheduler_add_draft(self->queue, step->decoding[i],
                                test_pick(&self->draft_seed, 0, self->alphabet - 1));
}

static void run_step(world *self) {
    const scheduler_step *step = scheduler_plan(self->queue, self->pace);
    add_drafts(self, step);
    scheduler_build(self->queue);
    uint64_t hashes[MAX_RUNNING];
    assert_in_range(step->work.row_count, 1, self->config.max_rows);
    assert_in_range(step->work.span_count, 1, self->config.max_running);
    assert_in_range(step->work.copy_count, 0, 2 * self->config.max_running);
    assert_true(fake_kv_run(&self->kv, &step->work, hashes));
    self->last_rows = step->work.row_count;
    const sequence *rejected = NULL;
    for (int32_t i = 0; i < step->work.output_count; i++) {
        sequence *line = step->outputs[i];
        if (line == rejected)
            continue;
        assert_int_equal(hashes[i], fake_kv_expected(line->tokens, line->length));
        if (!scheduler_append(self->queue, line, (int32_t)(hashes[i] % (uint64_t)self->alphabet)))
            rejected = line;
        if (finished(line))
            scheduler_remove(self->queue, line);
    }
}

static void run_until_idle(world *self) {
    for (int steps = 0; scheduler_has_work(self->queue); steps++) {
        assert_true(steps < 100000);
        run_step(self);
    }
}

static void a_reply_sent_back_as_history_is_reused(void **state) {
    (void)state;
    world *self = world_with_pages(32);
    sequence *first = submit_sharing(self, 0, 37, 22);
    run_until_idle(self);
    sequence *second = submit(self, first->tokens, first->length, 1);
    run_until_idle(self);
    assert_int_equal(second->computed_rows, 1);
    world_close(self);
}

static void a_cancelled_prompt_resumes_where_it_stopped(void **state) {
    (void)state;
    world *self = world_with_pages(32);
    sequence *first = submit_sharing(self, 300, 300, 1);
    run_step(self);
    scheduler_remove(self->queue, first);
    sequence *retry = submit_sharing(self, 300, 300, 1);
    run_until_idle(self);
    assert_int_equal(first->computed_rows + retry->computed_rows, 300);
    world_close(self);
}

static void a_cold_prefix_is_computed_once(void **state) {
    (void)state;
    world *self = world_with_pages(1024);
    for (int32_t i = 0; i < 8; i++)
        submit_sharing(self, 1001, 1040 - i, 1);
    run_until_idle(self);
    int64_t rows = 0;
    for (int32_t i = 0; i < 8; i++)
        rows += self->lines[i].computed_rows - (39 - i);
    assert_int_equal(rows, 1001);
    world_close(self);
}

static void streams_flow_and_short_prompts_pass_a_long_one(void **state) {
    (void)state;
    world *self = world_with_pages(256);
    sequence *stream = submit_sharing(self, 0, 5, 200);
    run_step(self);
    sequence *slow = submit_sharing(self, 0, 2000, 1);
    for (int32_t step = 0; step < 10; step++) {
        run_step(self);
        assert_int_equal(stream->length, 7 + step);
        assert_int_equal(self->last_rows, 1 + BUSY_ROWS);
    }
    sequence *quick = submit_sharing(self, 0, 20, 1);
    run_step(self);
    assert_true(finished(quick));
    scheduler_remove(self->queue, stream);
    run_step(self);
    assert_int_equal(self->last_rows, self->config.max_rows);
    assert_false(finished(slow));
    world_close(self);
}

static void rows_are_fewer_where_they_cost_more(void **state) {
    (void)state;
    world *self = world_with_pages(256);
    self->pace = (prefill_pace){.idle = {100, 20}, .doubling_position = 100};
    submit_sharing(self, 0, 2000, 1);
    const int32_t expected[] = {100, 50, 40, 34, 30, 28, 26, 24, 23, 21, 21, 20, 20, 20};
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        run_step(self);
        assert_int_equal(self->last_rows, expected[i]);
    }
    world_close(self);
}

static void rows_that_see_each_other_share_a_step(void **state) {
    (void)state;
    enum { LENGTH = 300, IMAGE = 100 };
    row_geometry geometry[LENGTH + 1] = {0};
    for (int32_t i = 0; i < IMAGE; i++)
        geometry[40 + i].sees_ahead = geometry[142 + i].sees_ahead = IMAGE - 1 - i;
    world *self = world_with_pages(256);
    submit_sharing(self, 0, 5, 200);
    for (int32_t i = 0; i < 3; i++) {
        sequence *line = submit_sharing(self, 0, LENGTH, 1);
        line->geometry = geometry;
        line->geometry_length = LENGTH + 1;
    }
    while (scheduler_has_work(self->queue)) {
        run_step(self);
        for (int32_t i = 1; i <= 3; i++)
            assert_int_equal(geometry[MAX(self->lines[i].table.length - 1, 0)].sees_ahead, 0);
    }
    world_close(self);
}

// The pool sizes make the long prompt wait for rows, and then for pages.
static void a_long_prompt_outlasts_endless_short_ones(void **state) {
    (void)state;
    const int32_t pools[] = {256, 20};
    for (size_t i = 0; i < COUNT_OF(pools); i++) {
        world *self = world_with_pages(pools[i]);
        submit_sharing(self, 0, 30, 3);
        sequence *slow = submit_sharing(self, 0, 310, 1);
        for (int step = 0; step < 80 && !finished(slow); step++) {
            submit_sharing(self, 0, 30, 3);
            submit_sharing(self, 0, 30, 3);
            run_step(self);
        }
        assert_true(finished(slow));
        world_close(self);
    }
}

static void a_short_prompt_passes_one_that_waits_for_pages(void **state) {
    (void)state;
    world *self = world_with_pages(20);
    submit_sharing(self, 0, 60, 100);
    sequence *large = submit_sharing(self, 0, 300, 1);
    sequence *small = submit_sharing(self, 0, 10, 1);
    run_step(self);
    assert_true(finished(small));
    assert_int_equal(large->state, SEQUENCE_WAITING);
    run_until_idle(self);
    assert_true(finished(large));
    world_close(self);
}

static void sequences_that_each_fill_the_pool_all_finish(void **state) {
    (void)state;
    world *self = world_with_pages(8);
    for (int32_t i = 0; i < 4; i++)
        submit_sharing(self, 5, 10, 118);
    run_until_idle(self);
    for (int32_t i = 0; i < 4; i++)
        assert_true(finished(&self->lines[i]));
    assert_int_equal(self->lines[0].computed_rows, 127); // the oldest is never pre-empted
    assert_true(self->lines[1].computed_rows > 127);
    world_close(self);
}

// ---- Windows and states ----

enum { WINDOW = 40 };
static const cache_shape layer_kinds[] = {
    {{{1024, 400, 0}}, 16, WINDOW}, {{{1024, 0, 24}}, 16}, {{{1024, 400, 24}}, 16, WINDOW}};

static void the_next_turn_resumes_at_its_mark_after_a_long_reply_with_drafts(void **state) {
    (void)state;
    for (size_t i = 0; i < COUNT_OF(layer_kinds); i++) {
        world *self = world_shaped(layer_kinds[i], usual);
        self->alphabet = 2;
        self->draft_seed = 1;
        sequence *first = submit_sharing(self, 297, 300, 1200);
        marks_add(&first->marks, 297);
        run_until_idle(self);
        sequence *second = submit_sharing(self, 297, 330, 1);
        sequence *third = submit(self, first->tokens, first->length, 1);
        self->draft_seed = 0;
        run_until_idle(self);
        assert_int_equal(second->computed_rows, 33);
        assert_int_equal(third->computed_rows, 1);
        world_close(self);
    }
}

static void a_parting_with_no_mark_costs_once(void **state) {
    (void)state;
    for (size_t i = 0; i < COUNT_OF(layer_kinds); i++) {
        world *self = world_shaped(layer_kinds[i], usual);
        const int32_t expected[] = {2000, 2000 - 512, 1300};
        for (size_t turn = 0; turn < COUNT_OF(expected); turn++) {
            sequence *line = submit_sharing(self, 700, 2000, 1);
            line->marks.spacing = 512;
            run_until_idle(self);
            assert_int_equal(line->computed_rows, expected[turn]);
        }
        world_close(self);
    }
}

static void followers_wait_for_a_leader_and_outlive_it(void **state) {
    (void)state;
    for (size_t i = 0; i < COUNT_OF(layer_kinds); i++) {
        world *self = world_shaped(layer_kinds[i], usual);
        for (int32_t line = 0; line < 8; line++)
            submit_sharing(self, 1001, 1040 - line, 1);
        run_step(self);
        scheduler_remove(self->queue, &self->lines[0]);
        run_until_idle(self);
        int64_t rows = self->lines[0].computed_rows;
        for (int32_t line = 1; line < 8; line++)
            rows += self->lines[line].computed_rows - (39 - line);
        assert_int_equal(rows, 1001);
        world_close(self);
    }
}

static void a_follower_does_not_wait_for_its_leaders_images(void **state) {
    (void)state;
    world *self = world_shaped(layer_kinds[1], usual);
    sequence *pictured = submit_sharing(self, 50, 300, 1);
    sequence *plain = submit_sharing(self, 50, 60, 1);
    sequence *later = submit_sharing(self, 100, 120, 1);
    pictured->unready_length = later->unready_length = 110;
    run_step(self);
    assert_true(finished(plain));
    assert_int_equal(scheduler_plan(self->queue, self->pace)->unready_count, 2);
    later->unready_length = 0;
    run_step(self);
    assert_true(finished(later));
    world_close(self);
}

static void a_short_follower_hurries_a_leader_that_others_would_pass(void **state) {
    (void)state;
    world *self = world_shaped(layer_kinds[1], usual);
    submit_sharing(self, 0, 1900, 1);
    submit_sharing(self, 100, 2000, 1);
    sequence *quick = submit_sharing(self, 100, 110, 1);
    run_step(self);
    run_step(self);
    assert_true(finished(quick));
    assert_int_equal(quick->computed_rows, 10);
    world_close(self);
}

static void a_long_prompt_touches_memory_for_a_few_windows(void **state) {
    (void)state;
    world *self = world_shaped(layer_kinds[0], usual);
    submit_sharing(self, 0, 2040, 8);
    int32_t step_pages = DIV_UP(WINDOW + usual.max_rows, 16) + 1;
    while (scheduler_has_work(self->queue)) {
        run_step(self);
        assert_true(cache_available(self->pool).of[PAGE_WINDOW] >= 400 - step_pages);
    }
    assert_int_equal(self->kv.window_slots[3 * step_pages * 16].written_in, 0);
    world_close(self);
}

// Each turn leaves out the last reply, as with reasoning. A second chat shares its first 100
// tokens.
static void a_long_chat_touches_memory_for_a_few_turns(void **state) {
    (void)state;
    enum { SYSTEM = 100, TURN = 90, TURNS = 20 };
    for (size_t i = 0; i < COUNT_OF(layer_kinds); i++) {
        world *self = world_shaped(layer_kinds[i], usual);
        sequence *other = submit_sharing(self, SYSTEM, SYSTEM + TURN, 5);
        marks_add(&other->marks, SYSTEM);
        run_until_idle(self);
        for (int32_t length = SYSTEM + TURN; length <= SYSTEM + TURNS * TURN; length += TURN) {
            sequence *turn = submit_sharing(self, length - 3, length, 20);
            scheduler_remove(self->queue, turn);
            turn->marks = (mark_list){{length - 3, length - 1}, 2, .next_turn = length - 3};
            scheduler_add(self->queue, turn);
            run_until_idle(self);
            assert_in_range(turn->computed_rows, 0, TURN + 3 + 20);
        }
        assert_in_range(self->pool->states.touched_count, 0, 7);
        assert_in_range(self->pool->windows.touched_count, 0, TURNS * TURN / 16 / 2);
        sequence *again = submit(self, other->tokens, other->length, 1);
        sequence *fresh = submit_sharing(self, SYSTEM, SYSTEM + 9, 1);
        run_until_idle(self);
        assert_int_equal(again->computed_rows, 1);
        assert_int_equal(fresh->computed_rows, 9);
        world_close(self);
    }
}

// ---- Simulations ----

// The prompt starts as an earlier sequence does, for a random length.
static void submit_random(world *self, uint64_t *seed) {
    int32_t room = MIN(self->kv.page_count * self->kv.page_tokens, 100);
    int32_t length = test_pick(seed, 1, room - 1);
    const sequence *earlier = &self->lines[test_pick(seed, 0, MAX(self->line_count - 1, 0))];
    int32_t shared = test_pick(seed, 0, 2 * earlier->length);
    int32_t prompt[LONGEST];
    for (int32_t i = 0; i < length; i++)
        prompt[i] = i < MIN(shared, earlier->length) ? earlier->tokens[i]
                                                     : test_pick(seed, 0, self->alphabet - 1);
    sequence *line = submit(self, prompt, length, test_pick(seed, 1, room - length));
    line->marks.spacing = test_pick(seed, 0, 20);
    for (int32_t left = test_pick(seed, 0, 3); left > 0; left--)
        marks_add(&line->marks, test_pick(seed, 1, length));
}

static void simulate(uint64_t seed, bool windows, bool states) {
    scheduler_config config = {.max_running = test_pick(&seed, 1, MAX_RUNNING)};
    config.max_rows = config.max_running + test_pick(&seed, 1, 40);
    config.min_shared_tokens = test_pick(&seed, 1, 8);
    cache_shape shape = {{{test_pick(&seed, 2, 40)}}, .max_rows = config.max_rows};
    shape.page_tokens = test_pick(&seed, 1, 9);
    if (windows) {
        shape.window = test_pick(&seed, 1, 20);
        shape.pages.of[PAGE_WINDOW] = // the least that one uncut sequence needs, or a few more
            cache_most_window_pages(&shape, 100) - CACHE_SPARE_RUNS + test_pick(&seed, 0, 9);
    }
    if (states)
        shape.pages.of[PAGE_STATE] = test_pick(&seed, 2, 24);
    world *self = world_shaped(shape, config);
    self->pace.busy.least = test_pick(&seed, 1, 16);
    self->draft_seed = seed % 2 * seed;
    self->alphabet = test_pick(&seed, 1, 4);
    submit_random(self, &seed);
    for (int turn = 0; turn < 300; turn++) {
        sequence *line = &self->lines[test_pick(&seed, 0, self->line_count - 1)];
        int32_t action = test_pick(&seed, 0, 9);
        if (action == 0)
            submit_random(self, &seed);
        else if (action == 1)
            scheduler_remove(self->queue, line);
        else if (action == 2 && line->state == SEQUENCE_IDLE && !finished(line))
            scheduler_resume(self->queue, line);
        else if (action == 3 && line->state == SEQUENCE_RUNNING)
            scheduler_share(self->queue, line);
        else if (scheduler_has_work(self->queue))
            run_step(self);
    }
    bool wanted[MAX_LINES] = {0};
    for (int32_t i = 0; i < self->line_count; i++)
        wanted[i] = self->lines[i].state != SEQUENCE_IDLE;
    run_until_idle(self);
    for (int32_t i = 0; i < self->line_count; i++)
        assert_true(!wanted[i] || finished(&self->lines[i]));
    assert_nothing_is_held(self);
    world_close(self);
}

static void random_arrivals_cancels_pauses_and_drafts_change_no_output(void **state) {
    (void)state;
    for (uint64_t seed = 1; seed <= 2100; seed++)
        simulate(seed, seed % 6 == 3 || seed % 6 == 4, seed % 6 >= 4);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_reply_sent_back_as_history_is_reused),
        cmocka_unit_test(a_cancelled_prompt_resumes_where_it_stopped),
        cmocka_unit_test(a_cold_prefix_is_computed_once),
        cmocka_unit_test(streams_flow_and_short_prompts_pass_a_long_one),
        cmocka_unit_test(rows_are_fewer_where_they_cost_more),
        cmocka_unit_test(rows_that_see_each_other_share_a_step),
        cmocka_unit_test(a_long_prompt_outlasts_endless_short_ones),
        cmocka_unit_test(a_short_prompt_passes_one_that_waits_for_pages),
        cmocka_unit_test(sequences_that_each_fill_the_pool_all_finish),
        cmocka_unit_test(the_next_turn_resumes_at_its_mark_after_a_long_reply_with_drafts),
        cmocka_unit_test(a_parting_with_no_mark_costs_once),
        cmocka_unit_test(followers_wait_for_a_leader_and_outlive_it),
        cmocka_unit_test(a_follower_does_not_wait_for_its_leaders_images),
        cmocka_unit_test(a_short_follower_hurries_a_leader_that_others_would_pass),
        cmocka_unit_test(a_long_prompt_touches_memory_for_a_few_windows),
        cmocka_unit_test(a_long_chat_touches_memory_for_a_few_turns),
        cmocka_unit_test(random_arrivals_cancels_pauses_and_drafts_change_no_output),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
