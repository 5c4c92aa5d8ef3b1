// The doctor's report for people.
#include "cli/doctor_report.h"
#include "engine/fit.h"

// Names come from files and drivers, and must not drive the terminal.
static void print_plain(buffer *out, const char *text) {
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        bool high_control = at[0] == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0;
        at += high_control;
        buffer_append_char(out, high_control || *at < ' ' || *at == 0x7f ? '?' : (char)*at);
    }
}

static void start_line(buffer *out, const char *label, const char *text) {
    buffer_printf(out, "%-12s", label);
    print_plain(out, text);
}

static void print_machine(const exam *result, buffer *out) {
    start_line(out, "CPU", result->cpu_name);
    buffer_printf(out, ", with %s kernels\n", result->kernels);
    start_line(out, "cores", "");
    buffer_printf(out, "%d usable (%s); %d thread%s\n", result->cpus.threads, result->cpus.reason,
                  result->threads, result->threads == 1 ? "" : "s");
    start_line(out, "memory", format_size((double)result->available_memory).text);
    buffer_printf(out, " available, read at %.1f GB/s\n", result->bandwidth / 1e9);
    start_line(out, "arithmetic", "");
    buffer_printf(out, "%.1f billion multiply-adds a second with Q8_0 weights\n",
                  result->arithmetic.many_rows / 1e9);
}

static void print_gpus(const exam *result, buffer *out) {
    for (int i = 0; i < result->gpus.count; i++) {
        const gpu_card *card = &result->gpus.cards[i];
        start_line(out, "GPU", card->name);
        buffer_printf(out, " at %s, ", card->address);
        print_plain(out, *card->module ? card->module : "no");
        buffer_append_text(out, " driver");
        if (card->vendor != GPU_NVIDIA)
            buffer_append_text(out, ": present but not supported");
        buffer_append_char(out, '\n');
    }
    const cuda_state *cuda = &result->cuda;
    start_line(out, "CUDA", cuda->usable ? cuda->card : "not usable: ");
    print_plain(out, cuda->reason);
    if (cuda->usable)
        buffer_printf(out, ", with %s free", format_size((double)cuda->device.free_memory).text);
    if (result->gpu_bandwidth > 0)
        buffer_printf(out, ", read at %.1f GB/s", result->gpu_bandwidth / 1e9);
    buffer_append_char(out, '\n');
}

static void print_phase(buffer *out, const char *label, const phase_speed *phase) {
    start_line(out, label, "");
    buffer_printf(out, "%.1f tokens/s over %d tokens; predicted %.1f, limited by %s\n",
                  phase->measured, phase->tokens, phase->predicted,
                  phase->memory_bound ? "memory bandwidth" : "arithmetic");
}

static void print_model(const exam *result, buffer *out) {
    const model_exam *model = &result->model;
    buffer_append_char(out, '\n');
    start_line(out, "model", model->name);
    buffer_printf(out, ", which reads %s a token", format_size(model->token_bytes).text);
    if (model->gpu_layers > 0)
        buffer_printf(out, ", with %d of %d layers on the GPU", model->gpu_layers, model->layers);
    buffer_append_char(out, '\n');
    print_phase(out, "prefill", &model->prefill);
    print_phase(out, "decode", &model->decode);
    double read_rate = model->token_bytes * model->decode.measured;
    start_line(out, "", "");
    buffer_printf(out, "%.1f GB/s, %.0f%% of the bandwidth; %.2f ms a step outside the model\n",
                  read_rate / 1e9,
                  100 * read_rate /
                      (model->gpu_layers > 0 ? result->gpu_bandwidth : result->bandwidth),
                  model->host_seconds * 1e3);
}

static void print_findings(const findings *found, buffer *out) {
    buffer_append_char(out, '\n');
    for (const finding *item = found->items; item < found->items + found->count; item++) {
        start_line(out, severity_name(item->level), item->message);
        buffer_printf(out, " [%s]\n", item->id);
        start_line(out, "  fix", item->fix);
        buffer_append_char(out, '\n');
    }
    if (findings_count(found, SEVERITY_INFO) == found->count)
        buffer_append_text(out, found->count ? "\nNo problems found.\n" : "No problems found.\n");
}

void doctor_write_text(const exam *result, buffer *out) {
    print_machine(result, out);
    print_gpus(result, out);
    if (result->model_ran)
        print_model(result, out);
    print_findings(&result->found, out);
}
