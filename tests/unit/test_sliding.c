// Sliding sequences against a fake model. Each has a flat copy of its keys and values, with no
// pages, which is cut as it is. Every output must be what that copy gives.
#include "sched/scheduler.h"
#include "support/check.h"
#include "support/fake_kv.h"

enum { MAX_LINES = 400, MAX_RUNNING = 8, LONGEST = 256 };

typedef struct client {
    sequence line;
    int32_t tokens_wanted;
    uint64_t flat[LONGEST];
    int32_t flat_length;
    bool approximate;
    bool adopted;
    bool cancelled;
    bool paused;
} client;

typedef struct world {
    cache *pool;
    scheduler *queue;
    fake_kv kv;
    int32_t context;
    int32_t alphabet;
    client clients[MAX_LINES];
    int32_t client_count;
} world;

static world the_world;

static world *world_shaped(int32_t context, int32_t spare_pages, cache_shape shape) {
    world *self = &the_world;
    scheduler_config config = {.max_rows = 48, .max_running = MAX_RUNNING, .min_shared_tokens = 4};
    shape.max_rows = config.max_rows;
    shape.pages.of[PAGE_FULL] = cache_most_pages(context, shape.page_tokens) + spare_pages;
    if (shape.window > 0)
        shape.pages.of[PAGE_WINDOW] = cache_most_window_pages(&shape, context) + spare_pages / 2;
    self->pool = cache_new_shaped(&shape);
    self->queue = scheduler_new(&config, self->pool);
    self->context = context;
    self->alphabet = 1000;
    self->client_count = 0;
    fake_kv_init_shaped(&self->kv, &shape);
    return self;
}

static world *world_open(int32_t context, int32_t spare_pages, int32_t page_tokens) {
    return world_shaped(context, spare_pages, (cache_shape){.page_tokens = page_tokens});
}

static void world_close(world *self) {
    page_counts available = cache_available(self->pool);
    assert_memory_equal(&available, &self->kv.shape.pages, sizeof available);
    for (int32_t i = 0; i < self->client_count; i++)
        sequence_free(&self->clients[i].line);
    scheduler_free(self->queue);
    cache_free(self->pool);
    fake_kv_free(&self->kv);
}

static client *submit(world *self, const int32_t *prompt, int32_t length, int32_t reply,
                      slide_rule slide) {
    assert_true(self->client_count < MAX_LINES);
    client *added = &self->clients[self->client_count++];
    *added = (client){.tokens_wanted = reply};
    assert_true(sequence_init(&added->line, prompt, length, MIN(length + reply, self->context),
                              self->kv.page_tokens));
    if (length + reply <= self->context)
        slide.discard = 0;
    added->line.slide = slide;
    added->line.owner = added;
    scheduler_add(self->queue, &added->line);
    return added;
}

// What was moved is whatever an earlier sequence computed, but must be for the right tokens.
static void adopt_moved(const world *self, client *owner, const batch_span *span) {
    assert_true(owner->line.slide.min_moved > 0);
    assert_true(owner->line.moved_tokens >= owner->line.slide.min_moved);
    for (owner->flat_length = 0; owner->flat_length < span->position; owner->flat_length++) {
        uint64_t entry = fake_kv_read(&self->kv, span, owner->flat_length);
        assert_true(fake_kv_entry_has(entry, owner->line.tokens[owner->flat_length]));
        owner->flat[owner->flat_length] = entry;
    }
    owner->approximate = owner->adopted = true;
}

static uint64_t flat_output(client *owner) {
    uint64_t seen = 0;
    for (int32_t i = 0; i < owner->line.length; i++) {
        if (i == owner->flat_length)
            owner->flat[owner->flat_length++] = fake_kv_entry(seen, owner->line.tokens[i]);
        seen = fake_kv_see(seen, owner->flat[i]);
    }
    return seen;
}

static void append(world *self, client *owner, int32_t token) {
    slide_rule slide = owner->line.slide;
    bool full = owner->flat_length == self->context;
    scheduler_append(self->queue, &owner->line, token);
    if (full && owner->line.table.length == 0) { // it starts again, and so is exact
        assert_true(cache_needs_marks(self->pool) || owner->line.table.fixed);
        owner->flat_length = 0;
        owner->approximate = false;
        return;
    }
    if (full) {
        owner->flat_length -= slide.discard;
        memmove(owner->flat + slide.keep, owner->flat + slide.keep + slide.discard,
                (owner->flat_length - slide.keep) * sizeof *owner->flat);
        owner->approximate = true;
    }
    assert_int_equal(owner->line.length, owner->flat_length + 1);
}

static void run_step(world *self) {
    const scheduler_step *step = scheduler_plan(self->queue, (prefill_pace){{0, 8}, {0, 48}});
    scheduler_build(self->queue);
    uint64_t hashes[MAX_RUNNING];
    if (step->work.row_count == 0)
        return;
    assert_true(fake_kv_run(&self->kv, &step->work, hashes));
    for (int32_t i = 0; i < step->work.span_count; i++) {
        client *owner = step->members[i]->owner;
        assert_false(owner->paused);
        if (owner->line.moved_tokens > 0 && !owner->adopted)
            adopt_moved(self, owner, &step->work.spans[i]);
        if (owner->approximate) // it never computes a token twice
            assert_true(step->work.spans[i].position >= owner->flat_length);
    }
    for (int32_t i = 0; i < step->work.output_count; i++) {
        client *owner = step->outputs[i]->owner;
        assert_int_equal(hashes[i], flat_output(owner));
        if (--owner->tokens_wanted == 0)
            scheduler_remove(self->queue, &owner->line);
        else
            append(self, owner, (int32_t)(hashes[i] % (uint64_t)self->alphabet));
    }
}

static void run_until_idle(world *self) {
    for (int steps = 0; scheduler_has_work(self->queue); steps++) {
        assert_true(steps < 100000);
        run_step(self);
    }
}

// The numbers from 0 up to `end`, less those from `from` up to `to`.
static client *submit_range(world *self, int32_t from, int32_t to, int32_t end, slide_rule slide) {
    int32_t prompt[LONGEST];
    int32_t length = 0;
    for (int32_t token = 0; token < end; token++)
        if (token < from || token >= to)
            prompt[length++] = token;
    return submit(self, prompt, length, 1, slide);
}

static const slide_rule exact = {0};
static const slide_rule moving = {.min_moved = 16};

static void a_prompt_with_a_stretch_cut_out_computes_only_what_is_new(void **state) {
    (void)state;
    world *self = world_open(256, 20, 16);
    submit_range(self, 0, 0, 240, exact);
    run_until_idle(self);
    client *cut = submit_range(self, 82, 134, 268, moving);
    run_until_idle(self);
    assert_int_equal(cut->line.computed_rows, 28);
    assert_int_equal(cut->line.moved_tokens, 106);
    world_close(self);
}

static void moved_tokens_go_only_to_those_who_ask_and_share_the_salt(void **state) {
    (void)state;
    world *self = world_open(256, 80, 16);
    submit_range(self, 0, 0, 200, exact);
    run_until_idle(self);
    submit_range(self, 20, 60, 210, moving);
    run_until_idle(self);
    client *salted = submit_range(self, 20, 60, 220, moving);
    salted->line.table.root = UINT64_C(1) << 63;
    client *strict = submit_range(self, 20, 60, 220, exact);
    run_until_idle(self);
    assert_int_equal(salted->line.computed_rows, 180);
    assert_int_equal(strict->line.computed_rows, 160);
    world_close(self);
}

static void a_prompt_is_found_among_many_later_ones(void **state) {
    (void)state;
    world *self = world_open(256, 400, 16);
    submit_range(self, 0, 0, 240, exact);
    for (int32_t other = 1; other <= 100; other++) {
        run_until_idle(self);
        submit_range(self, 10, 300 + 20 * other, 320 + 20 * other, exact);
    }
    client *cut = submit_range(self, 82, 134, 268, moving);
    run_until_idle(self);
    assert_int_equal(cut->line.computed_rows, 28);
    world_close(self);
}

// Every turn opens with the same tokens, and some go on alike, as in a real chat.
static void hold_long_chat(world *self) {
    enum { HEAD = 21, TURN = 29, KEPT_TURNS = 7 };
    int32_t prompt[LONGEST];
    for (int32_t turns = 1; turns <= 300; turns++) {
        int32_t length = 0;
        for (; length < HEAD; length++)
            prompt[length] = length;
        for (int32_t turn = MAX(turns - KEPT_TURNS, 0); turn < turns; turn++)
            for (int32_t i = 0; i < TURN; i++)
                prompt[length++] = i < 3 + turn * 7 % 11 ? 100 + i : 200 + turn;
        client *next = submit(self, prompt, length, 1, moving);
        run_until_idle(self);
        assert_int_equal(next->line.computed_rows, turns == 1 ? HEAD + TURN : TURN);
    }
    world_close(self);
}

static void a_long_chat_computes_each_token_once(void **state) {
    (void)state;
    hold_long_chat(world_open(256, 0, 16));
    hold_long_chat(world_shaped(256, 0, (cache_shape){.page_tokens = 16, .window = 40}));
}

static void recurrent_layers_compute_again_what_a_cut_leaves_and_say_so(void **state) {
    (void)state;
    world *self = world_shaped(256, 20, (cache_shape){{{[PAGE_STATE] = 8}}, 16});
    marks_add(&submit_range(self, 0, 0, 240, exact)->line.marks, 30);
    run_until_idle(self);
    client *cut = submit_range(self, 30, 130, 268, moving);
    run_until_idle(self);
    assert_int_equal(cut->line.computed_rows, 138);
    assert_int_equal(cut->line.recomputed_rows, 110);

    slide_rule sliding = {.keep = 30, .discard = 10, .discard_unmoved = 126};
    client *endless = submit(self, cut->line.tokens, 156, 300, sliding);
    run_until_idle(self);
    assert_int_equal(endless->line.shifted_tokens, 2 * 126);
    assert_int_equal(endless->line.recomputed_rows, 2 * 100);
    world_close(self);
}

// Each image has 6 tokens in 3 positions. The second is cut in the middle.
static void images_that_shift_positions_go_whole_and_take_their_shifts(void **state) {
    (void)state;
    enum { LENGTH = 30, KEEP = 2, DISCARD = 11, DROPPED = 14 };
    static const float row[LENGTH];
    const float *inputs[LENGTH];
    int32_t prompt[LENGTH];
    row_geometry geometry[LENGTH + 1];
    for (int32_t i = 0; i <= LENGTH; i++) {
        int32_t images_before = MIN((i + 8) / 8 - 1, 3), shift = -3 * images_before;
        geometry[i] = (row_geometry){{shift, shift, shift}};
    }
    for (int32_t i = 0; i < LENGTH; i++) {
        prompt[i] = i < 24 && i % 8 >= 2 ? -2 - i : i;
        inputs[i] = &row[i];
    }
    world *self = world_open(LENGTH + 1, 20, 4);
    sequence *line = &submit(self, prompt, LENGTH, 3, (slide_rule){KEEP, DISCARD})->line;
    line->inputs = inputs;
    line->geometry = geometry;
    line->geometry_length = LENGTH + 1;
    line->table.fixed = true;
    while (line->shifted_tokens == 0)
        run_step(self);
    assert_int_equal(line->shifted_tokens, DROPPED);
    assert_int_equal(line->unready_length, LENGTH + 1 - DROPPED);
    line->unready_length = 0;
    const scheduler_step *step = scheduler_plan(self->queue, (prefill_pace){{0, 8}, {0, 48}});
    scheduler_build(self->queue);
    assert_int_equal(step->work.spans[0].position, KEEP);
    for (int32_t i = 0; i < step->work.row_count; i++) {
        assert_ptr_equal(step->work.inputs[i], i >= 2 && i < 8 ? &row[16 + i] : NULL);
        assert_int_equal(step->work.geometry[i].shifts[1], i < 8 ? 0 : -3);
    }
    scheduler_remove(self->queue, line);
    world_close(self);
}

// Each turn's prompt ends with tokens that later prompts leave out, as an empty think block is.
static void a_template_that_rewrites_the_last_turn_never_costs_the_history(void **state) {
    (void)state;
    enum { HEAD = 5, TURN = 12, BLOCK = 3, REPLY = 7, KEPT_TURNS = 17 };
    world *self = world_open(256, 60, 4);
    int32_t prompt[LONGEST];
    for (int32_t turns = 1; turns <= 200; turns++) {
        int32_t length = 0;
        for (; length < HEAD; length++)
            prompt[length] = length;
        for (int32_t turn = MAX(turns - KEPT_TURNS, 0) / 5 * 5; turn < turns; turn++) {
            for (int32_t i = 0; i < TURN - 1; i++) {
                for (int32_t j = 0; turn == turns - 1 && i == TURN - REPLY && j < BLOCK; j++)
                    prompt[length++] = 50 + j;
                prompt[length++] = 100 + turn * TURN + i;
            }
        }
        client *next = submit(self, prompt, length, 1, (slide_rule){.keep = HEAD, .min_moved = 4});
        run_until_idle(self);
        assert_in_range(next->line.computed_rows, 1, TURN + BLOCK + REPLY);
    }
    world_close(self);
}

static void a_prompt_is_still_cached_after_its_reply_has_slid(void **state) {
    (void)state;
    world *self = world_open(128, 40, 8);
    submit_range(self, 0, 0, 120, exact);
    run_until_idle(self);
    client *first = submit_range(self, 4, 70, 170, moving);
    run_until_idle(self);
    slide_rule sliding = {.keep = 4, .discard = 30, .min_moved = 16};
    submit(self, first->line.tokens, first->line.length, 600, sliding);
    run_until_idle(self);
    client *again = submit_range(self, 4, 70, 170, moving);
    run_until_idle(self);
    assert_int_equal(again->line.computed_rows, 1);
    world_close(self);
}

// The page gives way to an equal one, and then goes to another tenant.
static void both_sides_of_a_cut_follow_their_page_to_its_twin(void **state) {
    (void)state;
    world *self = world_open(128, 40, 32);
    submit_range(self, 0, 0, 60, exact);
    run_until_idle(self);
    client *cut = submit_range(self, 5, 25, 61, moving);
    cut->tokens_wanted = 2;
    run_step(self);
    scheduler_pause(self->queue, &cut->line);
    client *twin = submit_range(self, 0, 0, 60, exact);
    twin->line.recompute = true;
    twin->tokens_wanted = 2;
    while (twin->tokens_wanted == 2)
        run_step(self);
    scheduler_remove(self->queue, &cut->line);
    scheduler_remove(self->queue, &twin->line);
    submit_range(self, 0, 100, 190, exact)->line.table.root = UINT64_C(1) << 63;
    run_until_idle(self);
    client *again = submit_range(self, 5, 25, 62, moving);
    run_until_idle(self);
    assert_true(again->approximate);
    world_close(self);
}

static void a_long_reply_evicts_nothing_that_others_can_use(void **state) {
    (void)state;
    world *self = world_open(64, 16, 8);
    submit_range(self, 0, 0, 60, exact);
    run_until_idle(self);
    const int32_t prompt[] = {7, 7, 7};
    client *endless = submit(self, prompt, 3, 2000, (slide_rule){.keep = 3, .discard = 15});
    run_until_idle(self);
    assert_int_equal(endless->line.computed_rows, 2002);
    client *again = submit_range(self, 0, 0, 60, exact);
    run_until_idle(self);
    assert_int_equal(again->line.computed_rows, 1);
    world_close(self);
}

static void a_paused_shifted_sequence_keeps_its_pages_and_others_wait(void **state) {
    (void)state;
    world *self = world_open(64, 0, 4);
    const int32_t prompt[] = {7, 7, 7};
    client *slow = submit(self, prompt, 3, 200, (slide_rule){.keep = 1, .discard = 4});
    while (slow->line.shifted_tokens == 0)
        run_step(self);
    scheduler_pause(self->queue, &slow->line);
    client *large = submit_range(self, 0, 0, 63, exact);
    run_until_idle(self);
    assert_int_equal(large->line.state, SEQUENCE_WAITING);
    scheduler_resume(self->queue, &slow->line);
    run_until_idle(self);
    assert_int_equal(slow->line.computed_rows, 202);
    assert_int_equal(large->tokens_wanted, 0);
    world_close(self);
}

// ---- Simulations ----

// The prompt is an earlier sequence with a stretch cut out and some new tokens added.
static void submit_random(world *self, uint64_t *seed) {
    int32_t prompt[LONGEST];
    int32_t length = 0;
    if (self->client_count > 0) {
        int32_t back = test_pick(seed, 1, MIN(self->client_count, 4));
        const sequence *earlier = &self->clients[self->client_count - back].line;
        int32_t from = test_pick(seed, 0, earlier->length);
        int32_t to = from + test_pick(seed, 0, 12);
        for (int32_t i = 0; i < earlier->length && length < self->context - 2; i++)
            if (i < from || i >= to)
                prompt[length++] = earlier->tokens[i];
    }
    for (int32_t added = test_pick(seed, 1, 12); added > 0 && length < self->context - 1; added--)
        prompt[length++] = test_pick(seed, 0, self->alphabet - 1);

    slide_rule slide = {.min_moved = test_pick(seed, 0, 3)};
    int32_t reply = test_pick(seed, 1, MIN(self->context - length, 8));
    if (test_pick(seed, 0, 2) == 0) {
        slide.keep = test_pick(seed, 1, length);
        slide.discard = test_pick(seed, 1, self->context - slide.keep);
        reply = test_pick(seed, 1, 2 * self->context);
    }
    client *added = submit(self, prompt, length, reply, slide);
    added->line.recompute = test_pick(seed, 0, 9) == 0;
    marks_add(&added->line.marks, test_pick(seed, 1, length));
}

static void disturb(world *self, client *chosen, bool cancel) {
    if (chosen->paused)
        scheduler_resume(self->queue, &chosen->line);
    else if (chosen->line.state == SEQUENCE_RUNNING && !cancel)
        scheduler_pause(self->queue, &chosen->line);
    else if (!cancel)
        return;
    chosen->paused = !chosen->paused && !cancel;
    chosen->cancelled |= cancel;
    if (cancel)
        scheduler_remove(self->queue, &chosen->line);
}

// Returns how many sequences were approximate.
static int32_t simulate(uint64_t seed, bool windows, bool states) {
    int32_t context = test_pick(&seed, 4, 80);
    int32_t spare_pages = test_pick(&seed, 0, 2) == 0 ? 0 : test_pick(&seed, 1, 60);
    cache_shape shape = {.page_tokens = test_pick(&seed, 1, 9)};
    shape.window = windows ? test_pick(&seed, 1, 20) : 0;
    shape.pages.of[PAGE_STATE] = states ? test_pick(&seed, 2, 16) : 0;
    world *self = world_shaped(context, spare_pages, shape);
    self->alphabet = test_pick(&seed, 2, 12);
    submit_random(self, &seed);
    for (int turn = 0; turn < 400; turn++) {
        int32_t action = test_pick(&seed, 0, 19);
        int32_t back = test_pick(&seed, 1, MIN(self->client_count, 6));
        if (action < 2)
            submit_random(self, &seed);
        else if (action < 6)
            disturb(self, &self->clients[self->client_count - back], action == 2);
        else if (scheduler_has_work(self->queue))
            run_step(self);
    }
    for (int32_t i = 0; i < self->client_count; i++)
        if (self->clients[i].paused)
            disturb(self, &self->clients[i], false);
    run_until_idle(self);
    int32_t approximate = 0;
    for (int32_t i = 0; i < self->client_count; i++) {
        assert_true(self->clients[i].cancelled || self->clients[i].tokens_wanted == 0);
        approximate += self->clients[i].approximate;
    }
    world_close(self);
    return approximate;
}

static void random_arrivals_cancels_pauses_and_shifts_change_no_output(void **state) {
    (void)state;
    int32_t approximate = 0;
    for (uint64_t seed = 1; seed <= 1000; seed++)
        approximate += simulate(seed, false, false);
    assert_true(approximate > 5000);
    approximate = 0;
    for (uint64_t seed = 1; seed <= 600; seed++)
        approximate += simulate(seed, seed % 6 != 0, seed % 6 < 2);
    assert_true(approximate > 2000);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_prompt_with_a_stretch_cut_out_computes_only_what_is_new),
        cmocka_unit_test(moved_tokens_go_only_to_those_who_ask_and_share_the_salt),
        cmocka_unit_test(a_prompt_is_found_among_many_later_ones),
        cmocka_unit_test(a_long_chat_computes_each_token_once),
        cmocka_unit_test(recurrent_layers_compute_again_what_a_cut_leaves_and_say_so),
        cmocka_unit_test(images_that_shift_positions_go_whole_and_take_their_shifts),
        cmocka_unit_test(a_template_that_rewrites_the_last_turn_never_costs_the_history),
        cmocka_unit_test(a_prompt_is_still_cached_after_its_reply_has_slid),
        cmocka_unit_test(both_sides_of_a_cut_follow_their_page_to_its_twin),
        cmocka_unit_test(a_long_reply_evicts_nothing_that_others_can_use),
        cmocka_unit_test(a_paused_shifted_sequence_keeps_its_pages_and_others_wait),
        cmocka_unit_test(random_arrivals_cancels_pauses_and_shifts_change_no_output),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
