#include "bench/records.h"

#include <openssl/evp.h>
#include <stdio.h>

#include "bench/samples.h"

const record_name record_names[RECORD_FIELD_COUNT] = {
    [RECORD_INPUT_SIZE] = {"input_size", "input_size"},
    [RECORD_INFER_COUNT] = {"infer_count", "infer_count"},
    [RECORD_GENERATION_TIME] = {"generation_time(s)", "generation_time"},
    [RECORD_OUTPUT_SIZE] = {"output_size", "output_size"},
    [RECORD_LATENCY] = {"latency(ms)", "latency"},
    [RECORD_FIRST] = {"1st_latency(ms)", "first_latency"},
    [RECORD_SECOND] = {"2nd_avg_latency(ms)", "second_avg_latency"},
    [RECORD_PEAK_MEMORY] = {"max_rss_mem(MB)", "max_rss_mem"},
    [RECORD_PRIVATE_MEMORY] = {"max_uss_mem(MB)", "max_uss_mem"},
    [RECORD_SHARED_MEMORY] = {"max_shared_mem(MB)", "max_shared_mem"},
    [RECORD_FIRST_FORWARD] = {"1st_infer_latency(ms)", "first_infer_latency"},
    [RECORD_SECOND_FORWARD] = {"2nd_infer_avg_latency(ms)", "second_infer_avg_latency"},
    [RECORD_TOKENIZE] = {"tokenization_time", "tokenization_time"},
    [RECORD_DETOKENIZE] = {"detokenization_time", "detokenization_time"},
    [RECORD_CACHED_SIZE] = {"cached_size", "cached_size"},
    [RECORD_SECOND_P50] = {"2nd_p50_latency(ms)", "second_p50_latency"},
    [RECORD_SECOND_P95] = {"2nd_p95_latency(ms)", "second_p95_latency"},
    [RECORD_SECOND_P99] = {"2nd_p99_latency(ms)", "second_p99_latency"},
    [RECORD_PREFILL_RATE] = {"prefill(tokens/s)", "prefill_rate"},
    [RECORD_STREAM_RATE] = {"decode_per_stream(tokens/s)", "decode_per_stream_rate"},
    [RECORD_DECODE_RATE] = {"decode_total(tokens/s)", "decode_total_rate"},
    [RECORD_HOST] = {"host_per_step(ms)", "host_per_step"},
    [RECORD_BANDWIDTH] = {"memory_reads(GB/s)", "memory_reads"},
    [RECORD_BANDWIDTH_SHARE] = {"memory_share(%)", "memory_share"},
    [RECORD_ENCODE] = {"image_encode(ms)", "image_encode"},
};

static bench_figure megabytes(const bench_report *report, double bytes) {
    if (!report->is_local)
        return figure_unknown(FIGURE_REMOTE_REASON);
    return bytes > 0 ? figure_known(bytes / 1e6) : figure_unknown("this system does not report it");
}

// Sizes are for the whole batch, and latency is for one token of one of its streams.
bool record_of_run(const bench_report *report, const bench_result *result, size_t iteration,
                   bench_record *out) {
    bench_figures figures;
    if (!bench_report_run_figures(report, result, iteration, &figures))
        return false;
    const bench_figure *of = figures.of, *output_rate = &of[FIGURE_OUTPUT_RATE];
    const bench_run *run = &result->runs[iteration];
    double requests = of[FIGURE_REQUESTS].value, streams = MAX(result->load->streams, 1);
    *out = (bench_record){{
        [RECORD_INPUT_SIZE] = figure_scaled(of[FIGURE_PROMPT_TOKENS], requests),
        [RECORD_INFER_COUNT] = figure_known(result->load->decode),
        [RECORD_GENERATION_TIME] = of[FIGURE_SECONDS],
        [RECORD_OUTPUT_SIZE] = figure_scaled(of[FIGURE_OUTPUT_TOKENS], requests),
        [RECORD_LATENCY] = figure_is_known(output_rate)
                               ? figure_known(1e3 * streams / output_rate->value)
                               : *output_rate,
        [RECORD_FIRST] = of[FIGURE_FIRST],
        [RECORD_SECOND] = of[FIGURE_SECOND],
        [RECORD_PEAK_MEMORY] = megabytes(report, run->peak_memory),
        [RECORD_PRIVATE_MEMORY] = megabytes(report, run->private_memory),
        [RECORD_SHARED_MEMORY] = megabytes(report, run->shared_memory),
        [RECORD_FIRST_FORWARD] = of[FIGURE_FIRST_FORWARD],
        [RECORD_SECOND_FORWARD] = of[FIGURE_SECOND_FORWARD],
        [RECORD_TOKENIZE] = of[FIGURE_TOKENIZE],
        [RECORD_DETOKENIZE] = of[FIGURE_DETOKENIZE],
        [RECORD_CACHED_SIZE] = figure_scaled(of[FIGURE_CACHED_TOKENS], requests),
        [RECORD_SECOND_P50] = of[FIGURE_SECOND_P50],
        [RECORD_SECOND_P95] = of[FIGURE_SECOND_P95],
        [RECORD_SECOND_P99] = of[FIGURE_SECOND_P99],
        [RECORD_PREFILL_RATE] = of[FIGURE_PREFILL_RATE],
        [RECORD_STREAM_RATE] = of[FIGURE_STREAM_RATE],
        [RECORD_DECODE_RATE] = of[FIGURE_DECODE_RATE],
        [RECORD_HOST] = of[FIGURE_HOST],
        [RECORD_BANDWIDTH] = of[FIGURE_BANDWIDTH],
        [RECORD_BANDWIDTH_SHARE] = of[FIGURE_BANDWIDTH_SHARE],
        [RECORD_ENCODE] = of[FIGURE_ENCODE],
    }};
    return true;
}

static double summarise(samples *values, record_summary summary) {
    if (summary == SUMMARY_MEAN)
        return samples_mean(values);
    return samples_percentile(values, summary == SUMMARY_MEDIAN ? 50 : 0);
}

// A field that no iteration has keeps the last one's reason.
bool record_of_summary(const bench_report *report, const bench_result *results, size_t count,
                       record_summary summary, bench_record *out) {
    samples values[RECORD_FIELD_COUNT] = {0};
    bool sound = true;
    for (const bench_result *result = results; result < results + count; result++) {
        for (size_t iteration = 1; sound && iteration < result->run_count; iteration++) {
            sound = record_of_run(report, result, iteration, out);
            for (int field = 0; sound && field < RECORD_FIELD_COUNT; field++)
                if (figure_is_known(&out->of[field]))
                    samples_add(&values[field], out->of[field].value);
        }
    }
    for (int field = 0; field < RECORD_FIELD_COUNT; field++) {
        if (values[field].count)
            out->of[field] = figure_known(summarise(&values[field], summary));
        sound &= !values[field].failed;
        samples_free(&values[field]);
    }
    return sound;
}

short_text record_time(struct timespec time) {
    short_text out;
    struct tm parts = {0};
    gmtime_r(&time.tv_sec, &parts);
    size_t length = strftime(out.text, sizeof out.text, "%Y-%m-%dT%H:%M:%S", &parts);
    snprintf(out.text + length, sizeof out.text - length, ".%06ld+00:00", time.tv_nsec / 1000);
    return out;
}

void record_write_digests(const bench_run *run, char quote, buffer *out) {
    const char *joint = "";
    for (const timeline *line = run->lines; line < run->lines + run->count; line++) {
        unsigned char digest[EVP_MAX_MD_SIZE];
        unsigned size;
        // A system in FIPS mode has no MD5.
        if (!(line->timed & TIMED_REPLY) ||
            !EVP_Digest(line->text.data, line->text.length, digest, &size, EVP_md5(), NULL))
            continue;
        buffer_printf(out, "%s%c", joint, quote);
        for (unsigned i = 0; i < size; i++)
            buffer_printf(out, "%02x", digest[i]);
        buffer_append_char(out, quote);
        joint = ", ";
    }
}
