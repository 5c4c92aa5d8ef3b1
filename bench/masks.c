// Times token masks along replies that follow a grammar. Prints a JSON line for each, in
// microseconds a token: finding the mask, applying it to logits, and moving past the token.
//
//     masks MODEL [check]
//
// MODEL need only have a tokenizer. "cold" is a grammar's first reply, with compiling it, and
// "warm" the same reply again. The last line is the mean of the cold ones, without and with the
// index of the vocabulary, which an engine builds once. With `check`, every tenth mask is also
// compared with what the matcher says of each token, and the times mean nothing.
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "engine/grammar_store.h"

#define PROSE                                                                                       \
    "The lighthouse keeper climbed the 114 steps every evening, trimmed the wick, and wrote the "   \
    "weather in a book that nobody read. In the winter of 1907 a storm took the roof off the "      \
    "boathouse; he noted it between the wind and the tide. His daughter, who later ran a café in " \
    "Zürich, remembered only that the soup was late. 灯台は今も立っています。 "
#define PERSON(name, age, mail, day, id, note)                                                     \
    "{\"name\": \"" name "\", \"age\": " age ", \"email\": \"" mail "\", \"born\": \"" day         \
    "\", \"handle\": \"" id "\", \"note\": \"" note "\"}"
#define LEAF(name, size) "{\"name\": \"" name "\", \"size\": " size ", \"children\": []}"
#define TREE                                                                                       \
    "{\"name\": \"project\", \"size\": 4096, \"children\": [{\"name\": \"src\", \"size\": 12.5, "  \
    "\"children\": [" LEAF("main.c", "1873") ", {\"name\": \"net\", \"size\": -1, \"children\": "  \
                                             "[" LEAF("socket.c", "20417") ", " LEAF(              \
                                                 "tls.c", "3e4") "]}]}, " LEAF("README.md",        \
                                                                               "955") "]}"

typedef struct workload {
    const char *name;
    const char *grammar; // a schema if it starts with a brace
    const char *reply;
} workload;

static const workload workloads[] = {
    {"free string",
     "{\"type\": \"object\", \"properties\": {\"story\": {\"type\": \"string\"}}, "
     "\"required\": [\"story\"], \"additionalProperties\": false}",
     "{\"story\": \"" PROSE "\\n\\n\\\"Late,\\\" she said. " PROSE PROSE "\"}"},
    {"maxLength 65536", "{\"type\": \"string\", \"maxLength\": 65536}",
     "\"" PROSE PROSE PROSE "\""},
    {"maxLength 360",
     "{\"type\": \"array\", \"maxItems\": 5, \"items\": {\"type\": \"string\", \"maxLength\": "
     "360}}",
     "[\"" PROSE "\", \"" PROSE "\", \"The end.\"]"},
    {"records",
     "{\"type\": \"array\", \"items\": {\"type\": \"object\", \"properties\": {"
     "\"name\": {\"type\": \"string\", \"pattern\": \"^[A-Za-z ]{1,40}$\"}, "
     "\"age\": {\"type\": \"integer\", \"minimum\": 0, \"maximum\": 130}, "
     "\"email\": {\"type\": \"string\", \"format\": \"email\"}, "
     "\"born\": {\"type\": \"string\", \"format\": \"date\"}, "
     "\"handle\": {\"type\": \"string\", \"pattern\": \"^[a-z][a-z0-9_]*$\", \"maxLength\": 24}, "
     "\"note\": {\"type\": \"string\", \"minLength\": 5, \"maxLength\": 80}}, "
     "\"required\": [\"name\", \"age\", \"email\", \"born\", \"handle\", \"note\"], "
     "\"additionalProperties\": false}}",
     "[" PERSON("Ada Byron", "36", "ada@example.org", "1815-12-10", "countess_of_numbers",
                "Wrote the first program, for a machine that was never built.") ", " //
     PERSON("Grace Brewster Hopper", "85", "grace.hopper@navy.example.com", "1906-12-09",
            "amazing_grace06", "Kept a moth in her logbook and a nanosecond in her bag.") "]"},
    {"pattern with maxLength", "{\"type\": \"string\", \"pattern\": \"storm\", \"maxLength\": 360}",
     "\"" PROSE "\""},
    {"recursive",
     "{\"type\": \"object\", \"properties\": {\"name\": {\"type\": \"string\"}, "
     "\"size\": {\"type\": \"number\"}, \"children\": {\"type\": \"array\", \"items\": "
     "{\"$ref\": \"#\"}}}, \"required\": [\"name\", \"size\", \"children\"]}",
     TREE},
    {"any object", "{\"type\": \"object\"}", TREE},
    {"text until a marker",
     "root ::= [^<] root | \"<\" m1 | \"\"\n"
     "m1 ::= \"c\" m2 | \"<\" m1 | [^c<] root\nm2 ::= \"a\" m3 | \"<\" m1 | [^a<] root\n"
     "m3 ::= \"l\" m4 | \"<\" m1 | [^l<] root\nm4 ::= \"l\" m5 | \"<\" m1 | [^l<] root\n"
     "m5 ::= \">\" call | \"<\" m1 | [^><] root\n"
     "call ::= \"{\\\"city\\\": \\\"\" [^\"\\\\]* \"\\\"}</call>\"",
     PROSE "If x < 3, use <b>bold</b>.\n\n" PROSE "<call>{\"city\": \"Oslo\"}</call>"},
};

typedef struct bench {
    const tokenizer *vocabulary;
    grammar_store *grammars;
    bool checks;
    float *logits;
    float *masked;
    double cold_seconds;
    size_t token_count;
    double slowest; // token of the last reply
} bench;

static bool agrees(const bench *self, matcher *place, const uint64_t *mask, brisk_error *error) {
    const tokenizer *vocabulary = self->vocabulary;
    for (int32_t token = 0; token < tokenizer_size(vocabulary); token++) {
        text_view bytes = tokenizer_bytes(vocabulary, token);
        bool allowed = bytes.length > 0 && !tokenizer_is_control(vocabulary, token) &&
                       !tokenizer_is_end(vocabulary, token) &&
                       matcher_allows(place, bytes.data, bytes.length);
        if (allowed != token_set_has(mask, token))
            return error_set(error, BRISK_INTERNAL_ERROR, "a mask is wrong about token %d", token);
    }
    return true;
}

static bool follow(bench *self, mask_cache *masks, matcher *place, const token_list *reply,
                   brisk_error *error) {
    self->slowest = 0;
    for (size_t i = 0; i < reply->count; i++) {
        double started = clock_seconds();
        const uint64_t *mask = mask_cache_get(masks, place, false, error);
        if (!mask || (self->checks && i % 10 == 0 && !agrees(self, place, mask, error)))
            return false;
        mask_apply(mask, self->logits, self->masked, tokenizer_size(self->vocabulary));
        text_view bytes = tokenizer_bytes(self->vocabulary, reply->ids[i]);
        if (!token_set_has(mask, reply->ids[i]) ||
            !matcher_advance(place, bytes.data, bytes.length))
            return error_set(error, BRISK_INTERNAL_ERROR, "token %zu was refused", i);
        self->slowest = MAX(self->slowest, clock_seconds() - started);
    }
    return true;
}

static bool time_reply(bench *self, const char *text, const token_list *reply, double *seconds,
                       brisk_error *error) {
    double started = clock_seconds();
    stored_grammar *form =
        grammar_store_take(self->grammars, (grammar_source){text, text[0] == '{'}, error);
    if (!form)
        return false;
    matcher *place = matcher_new(form->rules);
    bool followed = place ? follow(self, form->masks, place, reply, error) : error_no_memory(error);
    matcher_free(place);
    grammar_store_release(form);
    *seconds = clock_seconds() - started;
    return followed;
}

static bool run_workload(bench *self, const workload *work, brisk_error *error) {
    token_list reply = {0};
    double cold = 0, warm = 0;
    bool ran =
        tokenizer_encode(self->vocabulary, work->reply, strlen(work->reply), 0, &reply, error) &&
        time_reply(self, work->grammar, &reply, &cold, error);
    double slowest = self->slowest;
    ran = ran && (self->checks || time_reply(self, work->grammar, &reply, &warm, error));
    if (ran)
        printf("{\"reply\": \"%s\", \"tokens\": %zu, \"cold\": %.0f, \"warm\": %.0f, "
               "\"slowest\": %.0f}\n",
               work->name, reply.count, cold * 1e6 / (double)reply.count,
               warm * 1e6 / (double)reply.count, slowest * 1e6);
    self->cold_seconds += cold;
    self->token_count += reply.count;
    free(reply.ids);
    return ran || error_prefix(error, "%s", work->name);
}

static bool run_all(bench *self, brisk_error *error) {
    double indexing;
    if (!time_reply(self, "root ::= \"\"", &(token_list){0}, &indexing, error))
        return false;
    for (size_t i = 0; i < COUNT_OF(workloads); i++)
        if (!run_workload(self, &workloads[i], error))
            return false;
    double scale = 1e6 / (double)self->token_count;
    printf("{\"vocabulary\": %d, \"tokens\": %zu, \"cold\": %.0f, \"with_index\": %.0f, "
           "\"index_ms\": %.1f}\n",
           tokenizer_size(self->vocabulary), self->token_count, self->cold_seconds * scale,
           (self->cold_seconds + indexing) * scale, indexing * 1e3);
    return true;
}

static bool run_on(const tokenizer *vocabulary, bool checks, brisk_error *error) {
    int32_t size = tokenizer_size(vocabulary);
    bench self = {vocabulary, grammar_store_new(vocabulary, size), checks,
                  malloc(size * sizeof(float)), malloc(size * sizeof(float))};
    bool ready = self.grammars && self.logits && self.masked;
    for (int32_t token = 0; ready && token < size; token++)
        self.logits[token] = self.masked[token] = (float)token;
    bool ran = ready ? run_all(&self, error) : error_no_memory(error);
    grammar_store_free(self.grammars);
    free(self.logits);
    free(self.masked);
    return ran;
}

int main(int argc, char **argv) {
    if (argc != 2 && (argc != 3 || strcmp(argv[2], "check") != 0)) {
        fprintf(stderr, "usage: masks MODEL [check]\n");
        return 2;
    }
    brisk_error error = {0};
    store *files = store_open(argv[1], &error);
    tokenizer *vocabulary = files ? tokenizer_open(files, &error) : NULL;
    bool ran = vocabulary && run_on(vocabulary, argc == 3, &error);
    if (!ran)
        fprintf(stderr, "%s\n", error.message);
    tokenizer_close(vocabulary);
    store_close(files);
    return ran ? 0 : 1;
}
