// POST /completion. Each choice is a result of its own, with its prompt's counts.
#include "server/json_write.h"
#include "server/llama.h"
#include "server/prompts.h"
#include "server/reply_write.h"
#include "server/served_models.h"

// ---- The reply ----

// Leaves the object open.
static void write_output(const reply *answer, size_t index, bool is_last, buffer *out) {
    const choice *part = &answer->choices[index];
    buffer_printf(out, "{\"index\":%zu,\"content\":", index);
    json_write_string(out, part->text.data, part->text.length);
    buffer_append_text(out, ",\"tokens\":[");
    for (size_t at = 0; answer->lists_tokens && at < part->score_count; at += 1 + part->top_count)
        buffer_printf(out, at ? ",%d" : "%d", part->scores[at].id);
    buffer_printf(out, "],\"stop\":%s,\"id_slot\":%d,\"tokens_predicted\":%d",
                  json_bool_text(is_last), part->slot_id, part->generated_tokens);
    if (answer->chosen.request.logprobs && part->score_count > 0) {
        buffer_append_text(out, ",\"completion_probabilities\":");
        reply_write_scores(answer, part, out);
    }
}

static void write_prompt(const reply *answer, const choice *part, buffer *out) {
    field body = {.value = answer->call->json};
    field prompts = field_member(&body, "prompt");
    field prompt = prompts_find(&prompts, part);
    buffer text = {0};
    out->failed |= !prompt_spell(&prompt, answer->call->engine, &text);
    buffer_append_text(out, ",\"prompt\":");
    json_write_string(out, text.data, text.length);
    buffer_free(&text);
}

// To llama-server's clients, `truncated` is any meeting with the end of the context. Those that
// send n_truncate read a shift from `shifted` alone.
static void write_overflow(const reply *answer, const choice *part, const brisk_usage *usage,
                           buffer *out) {
    const brisk_request *settings = &answer->chosen.request;
    int32_t context = brisk_engine_info(answer->call->engine)->context_tokens;
    int64_t length = (int64_t)usage->prompt_tokens + part->generated_tokens;
    bool shifted = usage->shifted_tokens > 0 && length >= context;
    bool filled = !shifted && part->finish == BRISK_FINISH_LENGTH && length >= context;
    bool truncated = usage->dropped_tokens > 0 || filled || (shifted && !settings->truncate_tokens);
    // The last token has been chosen but not computed.
    int64_t cached = length - (part->generated_tokens > 0);
    if (shifted)
        cached = MIN(cached - usage->shifted_tokens / settings->choices, context);
    buffer_printf(
        out, ",\"truncated\":%s,\"shifted\":%s,\"tokens_evaluated\":%d,\"tokens_cached\":%d",
        json_bool_text(truncated), json_bool_text(shifted), usage->prompt_tokens, (int32_t)cached);
}

static void write_result(const reply *answer, size_t index, buffer *out) {
    const choice *part = &answer->choices[index];
    brisk_usage usage = *reply_prompt_usage(answer, part);
    usage.generated_tokens = part->generated_tokens;
    write_output(answer, index, true, out);
    buffer_append_text(out, ",\"model\":");
    json_write_text(out, served_name(answer->call));
    write_prompt(answer, part, out);
    buffer_append_text(out, ",\"generation_settings\":");
    llama_write_settings(answer->call->engine, &answer->chosen.request, out);
    buffer_printf(out, ",\"has_new_line\":%s,\"stop_type\":\"%s\",\"stopping_word\":",
                  json_bool_text(part->has_new_line),
                  part->finish == BRISK_FINISH_END_TOKEN     ? "eos"
                  : part->finish == BRISK_FINISH_STOP_STRING ? "word"
                                                             : "limit");
    json_write_string(out, part->stop_string.data, part->stop_string.length);
    write_overflow(answer, part, &usage, out);
    reply_write_costs(&usage, 1, out);
    buffer_append_char(out, '}');
}

static void write_whole(reply *answer, buffer *out) {
    bool listed = answer->choice_count > 1;
    buffer_append_text(out, listed ? "[" : "");
    for (size_t i = 0; i < answer->choice_count; i++) {
        json_write_separator(out);
        write_result(answer, i, out);
    }
    buffer_append_text(out, listed ? "]" : "");
}

static void write_piece(reply *answer, size_t index, buffer *out) {
    const choice *part = &answer->choices[index];
    if (part->text.length == 0 && part->score_count == 0)
        return;
    buffer_append_text(out, "data: ");
    write_output(answer, index, false, out);
    buffer_append_text(out, "}\n\n");
}

static void write_end(const reply *answer, buffer *out) {
    for (size_t i = 0; i < answer->choice_count; i++) {
        buffer_append_text(out, "data: ");
        write_result(answer, i, out);
        buffer_append_text(out, "\n\n");
    }
}

// ---- The request ----

static bool read_probabilities(const field *body, brisk_request *request) {
    field sampled_field = field_member(body, "post_sampling_probs");
    bool sampled = false;
    if (!field_int(field_member(body, "n_probs"), 0, MAX_TOP_LOGPROBS, &request->top_logprobs) ||
        !field_bool(sampled_field, &sampled))
        return false;
    request->logprobs = request->top_logprobs > 0;
    return !(sampled && request->logprobs) ||
           field_fail(&sampled_field, "is not supported: probabilities are the model's own");
}

// Each result repeats the settings too, with every bias.
static bool check_echo(const field *prompts, const reply *answer) {
    buffer settings = {0};
    llama_write_settings(answer->call->engine, &answer->chosen.request, &settings);
    bool fits = settings.failed ? error_no_memory(prompts->error)
                                : prompts_check_echo(prompts, answer, settings.length);
    buffer_free(&settings);
    return fits;
}

static bool submit(const field *body, reply *answer) {
    field prompts = field_member(body, "prompt");
    if (!field_bool(field_member(body, "return_tokens"), &answer->lists_tokens))
        return false;
    answer->lists_tokens |= answer->streamed;
    return read_probabilities(body, &answer->chosen.request) && prompts_submit(&prompts, answer) &&
           check_echo(&prompts, answer);
}

bool llama_serve_completion(exchange *call, brisk_error *error) {
    static const dialect completion = {submit, write_whole, write_piece, write_end};
    return reply_serve(call, &completion, error);
}
