// The doctor's report for programs. Its fields are listed in docs/doctor.md.
#include <inttypes.h>

#include "cli/doctor_report.h"
#include "doctor/findings_json.h"
#include "server/json_members.h"

static void write_count(buffer *out, const char *key, uint64_t count) {
    json_write_key(out, key);
    buffer_printf(out, "%" PRIu64, count);
}

static void write_cpu(const exam *result, buffer *out) {
    json_open_member(out, "cpu", '{');
    json_text_member(out, "name", result->cpu_name);
    json_text_member(out, "kernels", result->kernels);
    write_count(out, "threads", result->threads);
    write_count(out, "usable_cores", result->cpus.threads);
    write_count(out, "physical_cores", result->cpus.physical_cores);
    write_count(out, "fast_cores", result->cpus.fast_cores);
    if (result->cpus.quota > 0)
        json_number_member(out, "quota", result->cpus.quota);
    else
        json_text_member(out, "quota", "");
    json_number_member(out, "multiply_adds_per_second", result->arithmetic.many_rows);
    buffer_append_char(out, '}');
    json_open_member(out, "memory", '{');
    write_count(out, "available_bytes", result->available_memory);
    json_number_member(out, "read_bytes_per_second", result->bandwidth);
    buffer_append_char(out, '}');
}

static void write_gpu_memory(const exam *result, buffer *out) {
    json_open_member(out, "gpu_memory", '{');
    write_count(out, "available_bytes", result->cuda.device.free_memory);
    json_number_member(out, "read_bytes_per_second", result->gpu_bandwidth);
    buffer_append_char(out, '}');
}

static void write_gpus(const exam *result, buffer *out) {
    json_open_member(out, "gpus", '[');
    for (int i = 0; i < result->gpus.count; i++) {
        const gpu_card *card = &result->gpus.cards[i];
        bool nvidia = card->vendor == GPU_NVIDIA;
        json_open_item(out);
        json_text_member(out, "vendor", gpu_vendor_name(card->vendor));
        json_text_member(out, "name", card->name);
        json_text_member(out, "address", card->address);
        json_text_member(out, "driver", card->module);
        json_text_member(out, "driver_version", nvidia ? result->gpus.nvidia_version : "");
        json_bool_member(out, "usable", nvidia && result->cuda.usable);
        json_text_member(out, "reason", nvidia ? result->cuda.reason : "present but not supported");
        buffer_append_char(out, '}');
    }
    buffer_append_char(out, ']');
}

static void write_backend(buffer *out, const char *name, bool built, bool usable,
                          const char *reason) {
    json_open_member(out, name, '{');
    json_bool_member(out, "built", built);
    json_bool_member(out, "usable", usable);
    json_text_member(out, "reason", reason);
    buffer_append_char(out, '}');
}

static void write_phase(buffer *out, const char *key, const phase_speed *phase) {
    json_open_member(out, key, '{');
    write_count(out, "tokens", phase->tokens);
    json_number_member(out, "predicted_tokens_per_second", phase->predicted);
    json_number_member(out, "measured_tokens_per_second", phase->measured);
    json_text_member(out, "limit", phase->memory_bound ? "memory" : "arithmetic");
    buffer_append_char(out, '}');
}

static void write_model(const model_exam *model, buffer *out) {
    json_open_member(out, "model", '{');
    json_text_member(out, "name", model->name);
    write_count(out, "context_tokens", model->context_tokens);
    write_count(out, "layers", model->layers);
    write_count(out, "gpu_layers", model->gpu_layers);
    write_count(out, "bytes_per_token", (uint64_t)model->token_bytes);
    json_number_member(out, "host_seconds_per_step", model->host_seconds);
    write_phase(out, "prefill", &model->prefill);
    write_phase(out, "decode", &model->decode);
    buffer_append_char(out, '}');
}

void doctor_write_json(const exam *result, buffer *out) {
    buffer_append_char(out, '{');
    json_text_member(out, "brisk_version", brisk_version());
    write_cpu(result, out);
    write_gpus(result, out);
    json_open_member(out, "backends", '{');
    write_backend(out, "cpu", true, true, "");
    write_backend(out, "cuda", result->cuda.built, result->cuda.usable, result->cuda.reason);
    buffer_append_char(out, '}');
    if (result->gpu_bandwidth > 0)
        write_gpu_memory(result, out);
    else
        json_text_member(out, "gpu_memory", "");
    if (result->model_ran)
        write_model(&result->model, out);
    else
        json_text_member(out, "model", "");
    findings_write_json(&result->found, out);
    buffer_append_text(out, "}\n");
}
