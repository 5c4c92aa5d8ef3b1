// The benchmark's figures, on a fake target with a fake clock. The expected values are worked out
// by hand from the times that the target is told to take.
#include <math.h>
#include <stdio.h>

#include "bench/measure.h"
#include "bench/server_reply.h"
#include "support/check.h"

// ---- The fake target ----

enum { MAX_REQUESTS = 512 };

typedef struct fake_target {
    bench_target base;
    double clock;
    double first_wait, gap;
    double warm_up_delay;  // added to the first request's wait
    int32_t chunk_tokens;  // in each piece
    int32_t end_token_at;  // or -1
    int32_t cached_tokens; // of 100 in every prompt
    timeline *open[MAX_REQUESTS];
    int open_count, most_open;
    struct {
        uint64_t cache_group;
        size_t passage_count;
        char opening[32];
    } seen[MAX_REQUESTS];
    int seen_count;
} fake_target;

static fake_target fake;

static double fake_now(const bench_target *base) {
    (void)base;
    return fake.clock;
}

static bool fake_start(bench_target *base, const bench_job *job, timeline *line,
                       brisk_error *error) {
    (void)base, (void)error;
    assert_true(fake.seen_count < MAX_REQUESTS);
    double first = fake.clock + fake.first_wait + (fake.seen_count ? 0 : fake.warm_up_delay);
    bool ends_early = fake.end_token_at >= 0 && !job->ignore_eos;
    line->sent = fake.clock;
    line->prompt_tokens = 100;
    line->cached_tokens = fake.cached_tokens;
    line->output_tokens = ends_early ? fake.end_token_at : line->asked_tokens;
    line->weight_bytes = 2e8;
    line->cache_bytes = 1e7 * (line->output_tokens - 1);
    for (int32_t i = 0; i < line->output_tokens / fake.chunk_tokens; i++)
        assert_true(timeline_add(line, first + i * fake.gap, "x", 1));
    fake.seen[fake.seen_count].cache_group = job->cache_group;
    fake.seen[fake.seen_count].passage_count = job->passage_count;
    snprintf(fake.seen[fake.seen_count++].opening, sizeof fake.seen->opening, "%s",
             job->passages->text.data);
    fake.open[fake.open_count++] = line;
    fake.most_open = MAX(fake.most_open, fake.open_count);
    return true;
}

static bool fake_wait(bench_target *base, double deadline, timeline **ended, brisk_error *error) {
    (void)base, (void)error;
    int next = 0;
    for (int i = 1; i < fake.open_count; i++)
        if (timeline_end(fake.open[i]) < timeline_end(fake.open[next]))
            next = i;
    bool due = fake.open_count > 0 && timeline_end(fake.open[next]) <= deadline;
    *ended = due ? fake.open[next] : NULL;
    fake.clock = fmax(fake.clock, due ? timeline_end(*ended) : deadline);
    if (due)
        fake.open[next] = fake.open[--fake.open_count];
    return true;
}

// ---- Running it ----

static bench_options options;
static bench_loads loads;
static bench_report report;
static bench_figures figures; // of the first load
static brisk_error failure;
static double interrupt_at;
static buffer logged;

static void keep_log(void *user, brisk_log_level level, const char *line) {
    (void)user, (void)level;
    buffer_printf(&logged, "%s\n", line);
}

static int set_up(void **state) {
    (void)state;
    fake = (fake_target){.base = {.now = fake_now, .start = fake_start, .wait = fake_wait},
                         .clock = 1000,
                         .first_wait = 0.5,
                         .gap = 0.01,
                         .chunk_tokens = 1,
                         .end_token_at = -1};
    options = (bench_options){.iterations = 1, .decode = {{12}, 1}};
    interrupt_at = INFINITY;
    brisk_set_log(keep_log, NULL);
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    bench_report_free(&report);
    bench_loads_free(&loads);
    buffer_free(&logged);
    return 0;
}

static bool interrupted(void) {
    return fake.clock >= interrupt_at;
}

static bool try_measuring(void) {
    assert_true(bench_loads_make(&options, &loads, &failure));
    report = (bench_report){.loads = &loads, .memory_rate = figure_known(44)};
    bench_report_name_target(&report, &fake.base);
    return bench_measure(&fake.base, &options, interrupted, &report, &failure) &&
           bench_report_finish(&report, &failure);
}

static void measure(void) {
    assert_true(try_measuring());
    figures = report.results->figures;
    const bench_figure *of = figures.of;
    for (figure_id id = 0; id < FIGURE_COUNT; id++)
        assert_true(figure_is_known(&of[id]) == (bool)isfinite(of[id].value));
}

#define FIGURE(name) (figures.of[FIGURE_##name])
#define assert_figure(name, expected) assert_true(fabs(FIGURE(name).value - (expected)) < 1e-6)

// ---- Figures ----

static void the_warm_up_is_left_out(void **state) {
    (void)state;
    fake.warm_up_delay = 9;
    options.iterations = 2;
    measure();
    assert_figure(FIRST, 500);
    assert_figure(SECOND, 10);
    assert_figure(PREFILL_RATE, 200);
    assert_figure(DECODE_RATE, 100);
    assert_figure(DECODE_SPREAD, 0);
    assert_figure(OUTPUT_RATE, 12 / 0.61);
    assert_contains(logged.data, "load 1 of 1 (synthetic), warm-up");
    assert_contains(FIGURE(HOST).reason, "cannot see inside");
}

static void streams_count_once_in_the_total(void **state) {
    (void)state;
    options.streams = (number_list){{2}, 1};
    measure();
    assert_figure(STREAM_RATE, 100);
    assert_figure(DECODE_RATE, 200);
    assert_figure(PREFILL_RATE, 400);
}

static void a_local_batch_shares_its_weights_and_times_each_phase_once(void **state) {
    (void)state;
    fake.base.is_local = true;
    options.streams = (number_list){{2}, 1};
    measure();
    assert_figure(REQUESTS, 2);
    assert_figure(OUTPUT_TOKENS, 12);
    assert_figure(SECONDS, 0.61);
    assert_figure(DECODE_RATE, 200);
    assert_figure(BANDWIDTH, 100 * (0.2 + 2 * 0.01));
    assert_figure(BANDWIDTH_SHARE, 50);
    assert_true(fake.seen[0].cache_group == fake.seen[2].cache_group);
    assert_true(fake.seen[0].cache_group != fake.seen[1].cache_group);
}

static void a_chunk_of_four_tokens_is_not_one_token(void **state) {
    (void)state;
    fake.chunk_tokens = 4;
    fake.gap = 0.04;
    measure();
    assert_figure(SECOND, 10);
    assert_figure(SECOND_P99, 10);
    assert_figure(CHUNK_GAP, 40);
}

static void cached_tokens_are_no_part_of_prefill_speed(void **state) {
    (void)state;
    fake.cached_tokens = 95;
    measure();
    assert_figure(PREFILL_RATE, 10);
    assert_contains(report.notes.names[0], "had these prompts cached");
}

static void a_warm_load_has_no_prefill_speed_without_a_cached_count(void **state) {
    (void)state;
    fake.cached_tokens = TOKENS_UNKNOWN;
    options.depth = (number_list){{50, 0}, 2};
    measure();
    assert_contains(FIGURE(PREFILL_RATE).reason, "does not count cached tokens");
    assert_figure(REQUESTS, 1); // the one that filled the cache is not timed
    assert_figure(SECONDS, 0.61);
    assert_true(figure_is_known(&report.results[1].figures.of[FIGURE_PREFILL_RATE]));
}

static void an_end_token_is_ignored(void **state) {
    (void)state;
    fake.end_token_at = 1;
    measure();
    assert_figure(OUTPUT_TOKENS, 12);
    assert_figure(SECOND, 10);
}

static void an_end_token_that_is_obeyed_is_the_reason(void **state) {
    (void)state;
    fake.end_token_at = 1;
    options.end_token_stops = true;
    measure();
    assert_figure(FIRST, 500);
    assert_contains(FIGURE(SECOND).reason, "ended each reply after 1 token");
    assert_string_equal(FIGURE(DECODE_RATE).reason, FIGURE(SECOND).reason);
    assert_contains(report.notes.names[0], "1 of 1 replies stopped short of 12 tokens");
}

static void an_empty_reply_has_no_first_token(void **state) {
    (void)state;
    fake.end_token_at = 0;
    options.end_token_stops = true;
    measure();
    assert_contains(FIGURE(FIRST_P95).reason, "after 0 tokens");
}

static void tokens_at_one_instant_have_no_speed(void **state) {
    (void)state;
    fake.gap = 0;
    measure();
    assert_contains(FIGURE(DECODE_RATE).reason, "same instant");
}

// numpy.percentile(range(1, 101), [50, 95, 99]) is 50.5, 95.05 and 99.01.
static void percentiles_are_those_of_the_gaps(void **state) {
    (void)state;
    timeline line = timeline_start(TIMED_WHOLE, 0, 101);
    double time = 1;
    for (int i = 0; i <= 100; i++) {
        assert_true(timeline_add(&line, time, "", 0));
        time += (i * 37 % 100 + 1) / 1e3;
    }
    assert_true(bench_figures_of(&(bench_run){.lines = &line, .count = 1}, 1, &(figure_setting){0},
                                 &figures));
    assert_figure(SECOND, 50.5);
    assert_figure(SECOND_P50, 50.5);
    assert_figure(SECOND_P95, 95.05);
    assert_figure(SECOND_P99, 99.01);
    timeline_free(&line);
}

// ---- Loads ----

static void concurrency_is_kept_but_never_passed(void **state) {
    (void)state;
    options.streams = (number_list){{3}, 1};
    options.conversations = 9;
    measure();
    assert_int_equal(fake.most_open, 3);
    assert_figure(SECONDS, 3 * 0.61);
    assert_figure(DECODE_RATE, 300); // the time between the replies is not decoding
}

static void arrivals_do_not_wait_for_replies(void **state) {
    (void)state;
    options.rate = (number_list){{20}, 1};
    options.conversations = 400;
    options.iterations = 0;
    measure();
    assert_figure(FIRST_P99, 500);
    const timeline *lines = report.results->runs->lines;
    assert_in_range(lines[399].sent - lines[0].sent, 17, 23); // 20 s, give or take 1
    int long_gaps = 0;
    for (int i = 1; i < 400; i++)
        long_gaps += lines[i].sent - lines[i - 1].sent > 0.05;
    assert_in_range(long_gaps, 118, 176); // a share of 1/e
}

static bool share_a_start(int first, int second) {
    bool same_text = strcmp(fake.seen[first].opening, fake.seen[second].opening) == 0;
    assert_true(same_text == (fake.seen[first].cache_group == fake.seen[second].cache_group));
    return same_text;
}

static void play_turns(const char *name) {
    options.workload = name;
    options.turns = 3;
    options.conversations = 2;
    measure();
    assert_int_equal(fake.seen_count, 2 * 2 * 3);
    assert_int_equal(fake.seen[2].passage_count, fake.seen[0].passage_count + 4);
    assert_true(share_a_start(0, 2));
    assert_false(share_a_start(0, 6)); // the next iteration
}

static void chats_share_nothing(void **state) {
    (void)state;
    play_turns("chat");
    assert_false(share_a_start(0, 3));
}

static void agents_share_their_instructions(void **state) {
    (void)state;
    play_turns("agent");
    assert_true(share_a_start(0, 3));
}

static void an_interruption_keeps_the_complete_loads(void **state) {
    (void)state;
    options.prefill = (number_list){{1, 2, 3}, 3};
    interrupt_at = fake.clock + 1.5;
    assert_false(try_measuring());
    assert_int_equal(failure.status, BRISK_CANCELLED);
    assert_int_equal(report.count, 1);
}

// ---- A server's stream ----

static void only_chunks_with_text_are_tokens(void **state) {
    (void)state;
    static const char *const arrivals[] = {
        "data: {\"choices\":[{\"delta\":{\"role\":\"assistant\",\"content\":\"\"}}]}\n\n",
        ": keep-alive\n\nevent: ping\ndata:\n\n",
        "data:{\"choices\":[{\"delta\":{\"reasoning_content\":\"Hm\"}}]}\r\n\r\n",
        "data: {\"choices\":[{\"delta\":\ndata: {\"content\":\"Hi\"}}],\"usage\":null}\n\n",
        "data: {\"choices\":[{\"delta\":{},\"finish_reason\":\"length\"}]}\n\n",
        ("data: {\"choices\":[],\"usage\":{\"prompt_tokens\":9,\"completion_tokens\":3,"
         "\"prompt_tokens_details\":{\"cached_tokens\":4}}}"),
    };
    timeline line = timeline_start(TIMED_WHOLE, 0, 3);
    server_reply reply = {.line = &line};
    for (size_t i = 0; i < COUNT_OF(arrivals); i++)
        for (const char *byte = arrivals[i]; *byte; byte++)
            assert_true(server_reply_feed(&reply, byte, 1, 0.25 * (double)i, &failure));
    assert_true(server_reply_end(&reply, 9, &failure));
    assert_int_equal(line.piece_count, 2);
    assert_true(line.pieces[0] == 0.5 && line.pieces[1] == 0.75);
    assert_string_equal(line.text.data, "Hi");
    assert_true(line.prompt_tokens == 9 && line.cached_tokens == 4 && line.output_tokens == 3);
    server_reply_free(&reply);
    timeline_free(&line);
}

#define ON_THE_FAKE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_THE_FAKE(the_warm_up_is_left_out),
        ON_THE_FAKE(streams_count_once_in_the_total),
        ON_THE_FAKE(a_local_batch_shares_its_weights_and_times_each_phase_once),
        ON_THE_FAKE(a_chunk_of_four_tokens_is_not_one_token),
        ON_THE_FAKE(cached_tokens_are_no_part_of_prefill_speed),
        ON_THE_FAKE(a_warm_load_has_no_prefill_speed_without_a_cached_count),
        ON_THE_FAKE(an_end_token_is_ignored),
        ON_THE_FAKE(an_end_token_that_is_obeyed_is_the_reason),
        ON_THE_FAKE(an_empty_reply_has_no_first_token),
        ON_THE_FAKE(tokens_at_one_instant_have_no_speed),
        cmocka_unit_test(percentiles_are_those_of_the_gaps),
        ON_THE_FAKE(concurrency_is_kept_but_never_passed),
        ON_THE_FAKE(arrivals_do_not_wait_for_replies),
        ON_THE_FAKE(chats_share_nothing),
        ON_THE_FAKE(agents_share_their_instructions),
        ON_THE_FAKE(an_interruption_keeps_the_complete_loads),
        cmocka_unit_test(only_chunks_with_text_are_tokens),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
