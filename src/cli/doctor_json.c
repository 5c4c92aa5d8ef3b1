// The doctor's report for programs. Its fields are listed in docs/doctor.md.
#include <inttypes.h>

#include "cli/doctor_report.h"
#include "server/json_write.h"

static void write_key(buffer *out, const char *key) {
    json_write_separator(out);
    buffer_printf(out, "\"%s\":", key);
}

static void open_member(buffer *out, const char *key, char bracket) {
    write_key(out, key);
    buffer_append_char(out, bracket);
}

static void open_item(buffer *out) {
    json_write_separator(out);
    buffer_append_char(out, '{');
}

// Empty text is null.
static void write_text(buffer *out, const char *key, const char *text) {
    write_key(out, key);
    json_write_text(out, *text ? text : NULL);
}

static void write_figure(buffer *out, const char *key, double value) {
    write_key(out, key);
    buffer_printf(out, "%.6g", value);
}

static void write_count(buffer *out, const char *key, uint64_t count) {
    write_key(out, key);
    buffer_printf(out, "%" PRIu64, count);
}

static void write_flag(buffer *out, const char *key, bool value) {
    write_key(out, key);
    buffer_append_text(out, json_bool_text(value));
}

static void write_cpu(const exam *result, buffer *out) {
    open_member(out, "cpu", '{');
    write_text(out, "name", result->cpu_name);
    write_text(out, "kernels", result->kernels);
    write_count(out, "threads", result->threads);
    write_count(out, "usable_cores", result->cpus.threads);
    write_count(out, "physical_cores", result->cpus.physical_cores);
    write_count(out, "fast_cores", result->cpus.fast_cores);
    if (result->cpus.quota > 0)
        write_figure(out, "quota", result->cpus.quota);
    else
        write_text(out, "quota", "");
    write_figure(out, "multiply_adds_per_second", result->arithmetic.many_rows);
    buffer_append_char(out, '}');
    open_member(out, "memory", '{');
    write_count(out, "available_bytes", result->available_memory);
    write_figure(out, "read_bytes_per_second", result->bandwidth);
    buffer_append_char(out, '}');
}

static void write_gpus(const exam *result, buffer *out) {
    open_member(out, "gpus", '[');
    for (int i = 0; i < result->gpus.count; i++) {
        const gpu_card *card = &result->gpus.cards[i];
        bool nvidia = card->vendor == GPU_NVIDIA;
        open_item(out);
        write_text(out, "vendor", gpu_vendor_name(card->vendor));
        write_text(out, "name", card->name);
        write_text(out, "address", card->address);
        write_text(out, "driver", card->module);
        write_text(out, "driver_version", nvidia ? result->gpus.nvidia_version : "");
        write_flag(out, "usable", nvidia && result->cuda.usable);
        write_text(out, "reason", nvidia ? result->cuda.reason : "present but not supported");
        buffer_append_char(out, '}');
    }
    buffer_append_char(out, ']');
}

static void write_backend(buffer *out, const char *name, bool built, bool usable,
                          const char *reason) {
    open_member(out, name, '{');
    write_flag(out, "built", built);
    write_flag(out, "usable", usable);
    write_text(out, "reason", reason);
    buffer_append_char(out, '}');
}

static void write_phase(buffer *out, const char *key, const phase_speed *phase) {
    open_member(out, key, '{');
    write_count(out, "tokens", phase->tokens);
    write_figure(out, "predicted_tokens_per_second", phase->predicted);
    write_figure(out, "measured_tokens_per_second", phase->measured);
    write_text(out, "limit", phase->memory_bound ? "memory" : "arithmetic");
    buffer_append_char(out, '}');
}

static void write_model(const model_exam *model, buffer *out) {
    open_member(out, "model", '{');
    write_text(out, "name", model->name);
    write_count(out, "context_tokens", model->context_tokens);
    write_count(out, "bytes_per_token", (uint64_t)model->token_bytes);
    write_figure(out, "host_seconds_per_step", model->host_seconds);
    write_phase(out, "prefill", &model->prefill);
    write_phase(out, "decode", &model->decode);
    buffer_append_char(out, '}');
}

static void write_findings(const findings *found, buffer *out) {
    open_member(out, "findings", '[');
    for (const finding *item = found->items; item < found->items + found->count; item++) {
        open_item(out);
        write_text(out, "id", item->id);
        write_text(out, "severity", severity_name(item->level));
        write_text(out, "message", item->message);
        write_text(out, "fix", item->fix);
        buffer_append_char(out, '}');
    }
    buffer_append_char(out, ']');
}

void doctor_write_json(const exam *result, buffer *out) {
    buffer_append_char(out, '{');
    write_text(out, "brisk_version", brisk_version());
    write_cpu(result, out);
    write_gpus(result, out);
    open_member(out, "backends", '{');
    write_backend(out, "cpu", true, true, "");
    write_backend(out, "cuda", result->cuda.built, result->cuda.usable, result->cuda.reason);
    buffer_append_char(out, '}');
    if (result->model_ran)
        write_model(&result->model, out);
    else
        write_text(out, "model", "");
    write_findings(&result->found, out);
    buffer_append_text(out, "}\n");
}
