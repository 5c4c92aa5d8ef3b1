// Made-up text is a run of common words, each of which is one token in most vocabularies.
#include "bench/dialog.h"

#include <stdlib.h>

#include "base/mix.h"

enum { NONCE_WORDS = 5 };

static const char *const words[] = {
    "air",   "book",  "case",  "city",  "class", "cold",  "day",   "door",  "east",  "end",
    "eye",   "face",  "fact",  "field", "fire",  "food",  "form",  "game",  "good",  "green",
    "group", "hand",  "head",  "high",  "home",  "hour",  "house", "idea",  "job",   "key",
    "kind",  "land",  "law",   "life",  "light", "line",  "list",  "long",  "map",   "mind",
    "money", "month", "music", "name",  "new",   "night", "north", "note",  "old",   "open",
    "order", "page",  "paper", "part",  "place", "plan",  "point", "power", "price", "red",
    "river", "road",  "room",  "rule",  "sea",   "ship",  "side",  "small", "sound", "star",
    "state", "stone", "story", "sun",   "table", "team",  "test",  "time",  "town",  "tree",
    "view",  "wall",  "water", "way",   "week",  "wind",  "word",  "work",  "world", "year",
};

// A longer run of the same topic begins with the shorter.
static void append_words(buffer *out, const dialog_key *key, uint64_t topic, int32_t count) {
    for (int32_t i = 0; i < count; i++) {
        uint64_t source = mix_hash(i < NONCE_WORDS ? key->nonce : key->seed, topic);
        buffer_append_char(out, ' ');
        buffer_append_text(out, words[mix_hash(source, (uint64_t)i) % COUNT_OF(words)]);
    }
}

static uint64_t iteration_topic(const dialog_key *key) {
    return mix_hash(mix_hash(0, (uint64_t)key->load), (uint64_t)key->iteration);
}

static uint64_t conversation_topic(const dialog_key *key) {
    return mix_hash(iteration_topic(key), (uint64_t)key->conversation);
}

int32_t dialog_context_count(const bench_load *load) {
    return MAX(load->streams, 1);
}

// A synthetic load's context is not timed, so it stays the same and is computed only once.
static uint64_t context_topic(const dialog *talk) {
    if (talk->load->kind == WORKLOAD_SYNTHETIC)
        return (uint64_t)(talk->key.conversation % dialog_context_count(talk->load));
    bool shared = talk->load->kind == WORKLOAD_AGENT;
    return shared ? iteration_topic(&talk->key) : conversation_topic(&talk->key);
}

uint64_t dialog_cache_group(const dialog *talk) {
    return talk->load->depth > 0 ? context_topic(talk) : conversation_topic(&talk->key);
}

// Fresh words do not keep an image out of a cache that is keyed by content.
uint64_t dialog_server_salt(const dialog *talk) {
    bool needed = talk->marks_prompt && bench_load_has_images(talk->load);
    return needed ? mix_hash(talk->key.nonce, dialog_cache_group(talk)) : 0;
}

// Adds made-up words, if any, and then the given text.
static bool add_passage(dialog *talk, const char *role, uint64_t topic, int32_t word_count,
                        const char *text, size_t length) {
    if (!ARRAY_RESERVE(talk->passages, talk->capacity, talk->count + 1))
        return false;
    passage *added = &talk->passages[talk->count++];
    *added = (passage){.role = role, .tokens = length ? 0 : word_count};
    append_words(&added->text, &talk->key, topic, word_count);
    if (word_count && length)
        buffer_append_char(&added->text, '\n');
    buffer_append(&added->text, length ? text : "", length);
    return !added->text.failed;
}

static bool add_context(dialog *talk) {
    int32_t depth = talk->load->depth;
    return depth == 0 || add_passage(talk, "system", context_topic(talk), depth, "", 0);
}

bool dialog_ask(dialog *talk) {
    const bench_load *load = talk->load;
    int32_t turn = talk->turn++;
    uint64_t topic = mix_hash(conversation_topic(&talk->key), (uint64_t)turn);
    if (!load->prompt)
        return (turn > 0 || add_context(talk)) &&
               add_passage(talk, "user", topic, load->prefill, "", 0);
    const char *text = load->prompt->turns.names[turn];
    int32_t mark_words = talk->marks_prompt && turn == 0 ? NONCE_WORDS : 0;
    if (!add_passage(talk, "user", topic, mark_words, text, strlen(text)))
        return false;
    if (turn == 0 && bench_load_has_images(load)) {
        // After the mark, or a server could reuse the images' tokens.
        talk->passages->images = &load->prompt->images;
        talk->passages->image_place = talk->passages->text.length - strlen(text);
    }
    return true;
}

bool dialog_ask_context(dialog *talk) {
    talk->turn = talk->load->turns;
    return add_context(talk) && add_passage(talk, "user", 0, 0, "?", 1);
}

bool dialog_hear(dialog *talk, const buffer *reply) {
    return add_passage(talk, "assistant", 0, 0, reply->data, reply->length);
}

void dialog_free(dialog *talk) {
    for (size_t i = 0; i < talk->count; i++)
        buffer_free(&talk->passages[i].text);
    free(talk->passages);
    *talk = (dialog){0};
}
