// An input is a route, a line break and a body. It is posted to a server in this process, on
// loopback, which has a tiny model for the route's task and may fetch no image.
#include <curl/curl.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/json_parse.h"
#include "base/utf8.h"
#include "engine/engine.h"
#include "fuzz.h"
#include "server/json_read.h"
#include "server/json_write.h"
#include "server/presets.h"
#include "server/server.h"
#include "support/fake_backend.h"
#include "support/json_mutate.h"
#include "support/task_model.h"

enum { USUAL_TOKENS = 12, MOST_TOKENS = 200, MOST_CHOICES = 3 };

static const struct target {
    const char *path;
    brisk_task task;
} targets[] = {
    {"/v1/chat/completions"},
    {"/v1/completions"},
    {"/v1/responses"},
    {"/v1/messages"},
    {"/v1/messages/count_tokens"},
    {"/completion"},
    {"/infill"},
    {"/tokenize"},
    {"/detokenize"},
    {"/apply-template"},
    {"/extras/tokenize"},
    {"/extras/tokenize/count"},
    {"/extras/detokenize"},
    {"/v1/embeddings", BRISK_TASK_EMBED},
    {"/embeddings", BRISK_TASK_EMBED},
    {"/embedding", BRISK_TASK_EMBED},
    {"/v1/rerank", BRISK_TASK_RERANK},
};

static const char TEMPLATE[] =
    "{% if tools %}<s>{{ tools | tojson }}</s>{% endif %}{{ mood }}{{ reasoning_effort }}"
    "{% for message in messages %}<s>{{ message.role }}{{ message.name }}\n"
    "{% if message.reasoning_content %}<think>{{ message.reasoning_content }}</think>{% endif %}"
    "{{ message.content or '' }}{{ message.tool_call_id }}"
    "{% for call in message.tool_calls %}<tool_call>\n{{ call.function | tojson }}\n</tool_call>"
    "{% endfor %}</s>{% endfor %}"
    "{% if add_generation_prompt %}<s>assistant\n{% if enable_thinking %}<think>{% endif %}"
    "{% endif %}";

// ---- The servers ----

static struct {
    brisk_options options;
    brisk_engine *engine;
    server *service;
} sites[BRISK_TASK_RERANK + 1];
static CURL *client;

static void stop_servers(void) {
    curl_easy_cleanup(client);
    for (size_t i = 0; i < COUNT_OF(sites); i++) {
        server_stop(sites[i].service);
        brisk_engine_close(sites[i].engine);
    }
}

static void start_server(brisk_task task) {
    static const char *const poolings[] = {NULL, "mean", "rank"};
    char path[4096];
    snprintf(path, sizeof path, "%s/%d.gguf", fuzz_folder(), task);
    FUZZ_REQUIRE(task_model_write(path, task));
    bool generates = task == BRISK_TASK_GENERATE;
    brisk_options *options = &sites[task].options;
    *options = (brisk_options){.size = sizeof *options,
                               .context_tokens = generates ? 1024 : 448,
                               .threads = 1,
                               .device = "cpu",
                               .chat_template = generates ? TEMPLATE : NULL,
                               .pooling = poolings[task]};
    brisk_error error;
    brisk_engine *engine = engine_open_on(generates ? &fake_backend : NULL, path, options, &error);
    server *service = engine ? server_start(&(server_options){.host = "127.0.0.1"}, &error) : NULL;
    if (!service)
        fuzz_fail(error.message, __FILE__, __LINE__);
    engine->info.projector = "none"; // so that an image's source is read before it is refused
    FUZZ_REQUIRE(server_attach(service, engine, options, &error));
    sites[task].engine = engine;
    sites[task].service = service;
}

static void ignore_line(void *user, brisk_log_level level, const char *line) {
    (void)user, (void)level, (void)line;
}

static size_t keep_bytes(const char *bytes, size_t size, size_t count, void *out) {
    buffer_append(out, bytes, size * count);
    return size * count;
}

static void start_servers(void) {
    static presets brief;
    brief = presets_none();
    brief.max_tokens = USUAL_TOKENS;
    brief.seed = 1;
    presets_use(&brief);
    brisk_set_log(ignore_line, NULL);
    for (brisk_task task = 0; task < COUNT_OF(sites); task++)
        start_server(task);
    FUZZ_REQUIRE((client = curl_easy_init()) && atexit(stop_servers) == 0);
    curl_easy_setopt(client, CURLOPT_NOPROXY, "*");
    curl_easy_setopt(client, CURLOPT_WRITEFUNCTION, keep_bytes);
}

static long post(const struct target *to, const buffer *body, buffer *reply) {
    char url[128];
    snprintf(url, sizeof url, "%s%s", server_url(sites[to->task].service), to->path);
    curl_easy_setopt(client, CURLOPT_URL, url);
    curl_easy_setopt(client, CURLOPT_POSTFIELDSIZE, (long)body->length);
    curl_easy_setopt(client, CURLOPT_POSTFIELDS, body->data);
    curl_easy_setopt(client, CURLOPT_WRITEDATA, reply);
    FUZZ_REQUIRE(curl_easy_perform(client) == CURLE_OK);
    long status;
    curl_easy_getinfo(client, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

// ---- Replies ----

// Returns whether it is an error.
static bool check_json(const char *text, size_t length) {
    json_object *value;
    json_rules strict = {.max_depth = 2 * MAX_JSON_DEPTH};
    FUZZ_REQUIRE(json_parse(text, length, strict, &value, NULL) && value);
    field root = {.value = value};
    field problem = field_member(&root, "error"), message = field_member(&problem, "message");
    FUZZ_REQUIRE(!problem.value || field_length(&message) > 0);
    field type = field_member(&problem, "type");
    FUZZ_REQUIRE(!field_equals(&type, "server_error") && !field_equals(&type, "api_error"));
    json_object_put(value);
    return problem.value != NULL;
}

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

static void check_events(const char *text) {
    for (const char *end; *text; text = end + 2) {
        if (starts_with(text, "event: "))
            text += strcspn(text, "\n") + 1;
        end = text + strcspn(text, "\r\n");
        FUZZ_REQUIRE(starts_with(end, "\n\n") && (*text == ':' || starts_with(text, "data: ")));
        if (*text != ':' && strcmp(text, "data: [DONE]\n\n") != 0)
            check_json(text + strlen("data: "), (size_t)(end - text) - strlen("data: "));
    }
}

static void check_reply(long status, const buffer *reply) {
    const char *type = NULL;
    curl_easy_getinfo(client, CURLINFO_CONTENT_TYPE, &type);
    FUZZ_REQUIRE(type && (status == 200 || status == 400));
    FUZZ_REQUIRE(reply->length > 0 && strlen(reply->data) == reply->length);
    FUZZ_REQUIRE(utf8_valid_length(reply->data, reply->length) == reply->length);
    if (status == 200 && starts_with(type, "text/event-stream"))
        check_events(reply->data);
    else
        FUZZ_REQUIRE(check_json(reply->data, reply->length) == (status == 400));
}

// ---- Inputs ----

typedef struct input {
    const struct target *to; // NULL if the first line is no route
    buffer body;
    json_object *json; // NULL unless the body is an object
} input;

static input input_read(const uint8_t *data, size_t size) {
    input given = {0};
    for (const struct target *to = targets; to < targets + COUNT_OF(targets); to++) {
        size_t length = strlen(to->path);
        if (size > length && data[length] == '\n' && memcmp(data, to->path, length) == 0) {
            buffer copy = {0};
            buffer_append(&copy, data + length + 1, size - length - 1);
            buffer_append(&given.body, copy.data, copy.length);
            given.json = json_parse_body(&copy, NULL);
            given.to = to;
            buffer_free(&copy);
        }
    }
    return given;
}

static void input_free(input *given) {
    buffer_free(&given->body);
    json_object_put(given->json);
}

static void lower(input *given, const char *key, int most) {
    json_object *value = json_object_object_get(given->json, key);
    double asked = json_object_get_double(value);
    if (asked != -1 && !(asked > most && asked <= INT32_MAX))
        return;
    json_object_object_add(given->json, key, json_object_new_int(most));
    buffer_truncate(&given->body, 0);
    json_write_value(&given->body, given->json);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char *const lengths[] = {"max_tokens", "max_completion_tokens",
                                          "max_output_tokens", "n_predict"};
    if (!client)
        start_servers();
    input given = input_read(data, size);
    for (size_t i = 0; i < COUNT_OF(lengths); i++)
        lower(&given, lengths[i], MOST_TOKENS);
    lower(&given, "n", MOST_CHOICES);
    lower(&given, "n_cmpl", MOST_CHOICES);
    buffer reply = {0};
    if (given.to)
        check_reply(post(given.to, &given.body, &reply), &reply);
    buffer_free(&reply);
    input_free(&given);
    return 0;
}

// ---- libFuzzer's hooks ----

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's. A plain build lacks the first.
__attribute__((weak)) byte_mutator LLVMFuzzerMutate;
int LLVMFuzzerInitialize(int *count, char ***arguments);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed);
size_t LLVMFuzzerCustomCrossOver(const uint8_t *data, size_t size, const uint8_t *other,
                                 size_t other_size, uint8_t *out, size_t room, unsigned seed);
// NOLINTEND(readability-identifier-naming)

// The server frees a request after it has replied, so most inputs would set off a slow search for
// leaks. The one at exit remains.
int LLVMFuzzerInitialize(int *count, char ***arguments) {
    static char *longer[256];
    if ((size_t)*count + 2 > COUNT_OF(longer))
        return 0;
    memcpy(longer, *arguments, (size_t)*count * sizeof *longer);
    longer[(*count)++] = "-detect_leaks=0";
    *arguments = longer;
    return 0;
}

// 0 if it does not fit.
static size_t input_write(const input *given, uint8_t *out, size_t room) {
    buffer text = {0};
    buffer_printf(&text, "%s\n", given->to->path);
    json_write_value(&text, given->json);
    size_t length = text.length <= room ? text.length : 0;
    memcpy(out, text.data, length);
    buffer_free(&text);
    return length;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
    input given = input_read(data, size);
    size_t length = 0;
    if (given.json && seed % 8 > 0) {
        if (seed % 64 == 1)
            given.to = &targets[seed / 64 % COUNT_OF(targets)];
        json_mutate(given.json, LLVMFuzzerMutate, &(uint64_t){seed});
        length = input_write(&given, data, room);
    }
    input_free(&given);
    return length > 0 ? length : LLVMFuzzerMutate(data, size, room);
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t *data, size_t size, const uint8_t *other,
                                 size_t other_size, uint8_t *out, size_t room, unsigned seed) {
    input given = input_read(data, size), donor = input_read(other, other_size);
    size_t length = 0;
    if (given.json && donor.json) {
        json_graft(given.json, donor.json, &(uint64_t){seed});
        length = input_write(&given, out, room);
    }
    input_free(&given);
    input_free(&donor);
    return length;
}
