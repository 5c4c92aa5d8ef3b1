#include "server/page.h"

#include <openssl/evp.h>

#include "base/sha256.h"
#include "doctor/findings_json.h"
#include "server/json_members.h"

// ---- The page ----

// The files in src/server/page, which cmake/page.cmake embeds.
extern const char page_html[], page_style[], page_script[];

static void write_digest(const char *text, buffer *out) {
    uint8_t digest[SHA256_BYTES], base64[2 * SHA256_BYTES];
    sha256_of("", 0, text, strlen(text), digest);
    int length = EVP_EncodeBlock(base64, digest, sizeof digest);
    buffer_append(out, base64, (size_t)length);
}

// Copies the HTML up to the mark, and returns what follows it.
static const char *write_until(const char *html, const char *mark, buffer *out) {
    const char *found = strstr(html, mark);
    buffer_append(out, html, found ? (size_t)(found - html) : 0);
    return found ? found + strlen(mark) : html;
}

// The page's security policy names its script and style by their digests, so no other can run.
bool page_serve(exchange *call, brisk_error *error) {
    buffer page = {0};
    const char *rest = write_until(page_html, "{script digest}", &page);
    write_digest(page_script, &page);
    rest = write_until(rest, "{style digest}", &page);
    write_digest(page_style, &page);
    rest = write_until(rest, "{style}", &page);
    buffer_append_text(&page, page_style);
    rest = write_until(rest, "{script}", &page);
    buffer_append_text(&page, page_script);
    buffer_append_text(&page, rest);
    return http_reply(call, "text/html; charset=utf-8", &page, error);
}

// ---- The doctor's report ----

static void write_engine(const brisk_engine *engine, buffer *out) {
    const brisk_info *info = brisk_engine_info(engine);
    brisk_stats stats;
    brisk_engine_stats(engine, &stats, sizeof stats);
    json_text_member(out, "device", info->device);
    json_text_member(out, "kernels", info->kernels);
    json_number_member(out, "threads", info->threads);
    json_number_member(out, "running", stats.running_sequences);
    json_number_member(out, "waiting", stats.waiting_sequences);
}

static void write_limit(const speed_limit *limit, buffer *out) {
    static const char *const states[] = {
        [LIMIT_UNAVAILABLE] = "unavailable", [LIMIT_PENDING] = "pending", [LIMIT_KNOWN] = "known"};
    json_open_member(out, "limit", '{');
    json_text_member(out, "state", states[limit->state]);
    if (limit->state == LIMIT_KNOWN) {
        json_number_member(out, "tokens_per_second", limit->tokens_per_second);
        json_text_member(out, "set_by", limit->memory_bound ? "memory" : "arithmetic");
        json_number_member(out, "depth", limit->depth);
        json_number_member(out, "bytes_per_token", limit->token_bytes);
        json_number_member(out, "read_bytes_per_second", limit->bandwidth);
    }
    buffer_append_char(out, '}');
}

bool page_serve_doctor(exchange *call, brisk_error *error) {
    watch_report report;
    watch_ask(call->site->watch, &report);
    buffer json = {0};
    buffer_append_char(&json, '{');
    write_engine(call->engine, &json);
    write_limit(&report.limit, &json);
    if (report.examined)
        findings_write_json(&report.found, &json);
    else
        json_text_member(&json, "findings", "");
    buffer_append_char(&json, '}');
    return http_reply_json(call, &json, error);
}
