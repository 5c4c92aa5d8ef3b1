#include "grammar/token_index.h"

#include <stdlib.h>

enum { FEW_TOKENS = 24, KEYS = 257, NO_FORM = UINT8_MAX };

// In the order of their first bytes.
const character_form CHARACTER_FORMS[] = {
    {KIND_SPACE, 1, {{' ', ' '}}},
    {KIND_MARK, 1, {{'!', '!'}}},
    {KIND_MARK, 1, {{'#', '/'}}},
    {KIND_DIGIT, 1, {{'0', '9'}}},
    {KIND_MARK, 1, {{':', '@'}}},
    {KIND_UPPER, 1, {{'A', 'Z'}}},
    {KIND_MARK, 1, {{'[', '['}}},
    {KIND_MARK, 1, {{']', '`'}}},
    {KIND_LOWER, 1, {{'a', 'z'}}},
    {KIND_MARK, 1, {{'{', '~'}}},
    {KIND_WIDE, 2, {{0xC2, 0xC2}, {0xA1, 0xBF}}},
    {KIND_WIDE, 2, {{0xC3, 0xDF}, {0x80, 0xBF}}},
    {KIND_WIDE, 3, {{0xE0, 0xE0}, {0xA0, 0xBF}, {0x80, 0xBF}}},
    {KIND_WIDE, 3, {{0xE1, 0xE1}, {0x80, 0x99}, {0x80, 0xBF}}},
    {KIND_WIDE, 3, {{0xE1, 0xE1}, {0x9B, 0xBF}, {0x80, 0xBF}}},
    {KIND_WIDE, 3, {{0xE2, 0xE2}, {0x82, 0xBF}, {0x80, 0xBF}}},
    {KIND_WIDE, 3, {{0xE3, 0xE3}, {0x80, 0x80}, {0x81, 0xBF}}},
    {KIND_WIDE, 3, {{0xE3, 0xE3}, {0x81, 0xBF}, {0x80, 0xBF}}},
    {KIND_WIDE, 3, {{0xE4, 0xEC}, {0x80, 0xBF}, {0x80, 0xBF}}},
    {KIND_WIDE, 3, {{0xED, 0xED}, {0x80, 0x9F}, {0x80, 0xBF}}},
    {KIND_WIDE, 3, {{0xEF, 0xEF}, {0x80, 0xBA}, {0x80, 0xBF}}},
    {KIND_WIDE, 3, {{0xEF, 0xEF}, {0xBC, 0xBF}, {0x80, 0xBF}}},
    {KIND_WIDE, 4, {{0xF0, 0xF0}, {0x90, 0xBF}, {0x80, 0xBF}, {0x80, 0xBF}}},
};
const size_t CHARACTER_FORM_COUNT = COUNT_OF(CHARACTER_FORMS);

enum {
    LOWER = 1 << KIND_LOWER,
    SPACE = 1 << KIND_SPACE,
    DIGIT = 1 << KIND_DIGIT,
    WIDE = 1 << KIND_WIDE,
    LETTERS = LOWER | 1 << KIND_UPPER,
    ASCII = LETTERS | SPACE | DIGIT | 1 << KIND_MARK,
};

// A token is in the first that fits.
static const token_group GROUPS[TOKEN_GROUPS] = {
    {DIGIT, DIGIT},
    {LOWER, LOWER},
    {LOWER | SPACE, LOWER},
    {LETTERS, LETTERS},
    {LETTERS | SPACE, LETTERS},
    {ASCII, LETTERS},
    {ASCII, ASCII},
    {WIDE, WIDE},
    {WIDE | SPACE, WIDE},
    {WIDE | SPACE | LETTERS, WIDE | LETTERS},
    {WIDE | ASCII, WIDE | ASCII},
};

typedef struct spelling {
    const uint8_t *bytes;
    int32_t token;
    uint16_t length;
    uint16_t key; // that it is being sorted by
} spelling;

typedef struct index_job {
    token_index *made;
    uint32_t node_count;
    spelling *spellings;
    spelling *spare;
    uint8_t first_forms[256]; // by a character's first byte
} index_job;

// ---- Groups ----

static bool has_form(const character_form *form, const uint8_t *bytes, size_t length) {
    for (size_t i = 0; i < form->length; i++)
        if (i == length || bytes[i] < form->ranges[i][0] || bytes[i] > form->ranges[i][1])
            return false;
    return true;
}

static const character_form *form_of(const index_job *job, const uint8_t *bytes, size_t length) {
    for (size_t form = job->first_forms[bytes[0]]; form < CHARACTER_FORM_COUNT; form++)
        if (has_form(&CHARACTER_FORMS[form], bytes, length))
            return &CHARACTER_FORMS[form];
    return NULL;
}

static int group_of(const index_job *job, spelling token, int *characters) {
    unsigned kinds = 0, later_kinds = 0;
    for (size_t at = 0; at < token.length; ++*characters) {
        const character_form *form = form_of(job, token.bytes + at, token.length - at);
        if (!form || *characters == PLAIN_MAX_CHARACTERS)
            return TOKEN_GROUPS - 1;
        kinds |= 1U << form->kind;
        later_kinds |= at > 0 ? 1U << form->kind : 0;
        at += form->length;
    }
    int group = 0;
    while (kinds & ~GROUPS[group].kinds || later_kinds & ~GROUPS[group].later_kinds)
        group++;
    return group;
}

static void fill_groups(index_job *job, uint32_t count) {
    token_index *made = job->made;
    memset(job->first_forms, NO_FORM, sizeof job->first_forms);
    for (size_t form = CHARACTER_FORM_COUNT; form-- > 0;) {
        const uint8_t *range = CHARACTER_FORMS[form].ranges[0];
        memset(job->first_forms + range[0], (int)form, range[1] - range[0] + 1);
    }
    for (spelling *each = job->spellings; each < job->spellings + count; each++) {
        int characters = 0;
        each->key = group_of(job, *each, &characters);
        token_set_add(made->groups[each->key].members, each->token);
        token_set_add(made->no_longer_than[characters], each->token);
    }
    for (int length = 1; length <= PLAIN_MAX_CHARACTERS; length++)
        for (size_t word = 0; word < made->words; word++)
            made->no_longer_than[length][word] |= made->no_longer_than[length - 1][word];
}

// ---- Tries ----

static void sort_few(spelling *items, uint32_t count) {
    for (uint32_t sorted = 1; sorted < count; sorted++) {
        spelling item = items[sorted];
        uint32_t at = sorted;
        for (; at > 0 && items[at - 1].key > item.key; at--)
            items[at] = items[at - 1];
        items[at] = item;
    }
}

static void sort_many(spelling *items, uint32_t count, spelling *spare) {
    uint32_t starts[KEYS + 1] = {0};
    for (uint32_t i = 0; i < count; i++)
        starts[items[i].key + 1]++;
    for (int key = 0; key < KEYS; key++)
        starts[key + 1] += starts[key];
    for (uint32_t i = 0; i < count; i++)
        spare[starts[items[i].key]++] = items[i];
    memcpy(items, spare, count * sizeof *items);
}

static uint32_t end_of_key(const index_job *job, uint32_t start, uint32_t end, int key) {
    while (start < end && job->spellings[start].key == key)
        start++;
    return start;
}

// The spellings in this stretch agree in their first `depth` bytes.
static void add_subtree(index_job *job, uint32_t start, uint32_t end, int depth) {
    spelling *all = job->spellings;
    trie_node *node = &job->made->nodes[job->node_count++];
    *node = (trie_node){.first_token = start, .byte = depth > 0 ? all[start].bytes[depth - 1] : 0};
    for (uint32_t i = start; i < end; i++)
        all[i].key = all[i].length > depth ? all[i].bytes[depth] + 1 : 0;
    if (end - start > FEW_TOKENS)
        sort_many(all + start, end - start, job->spare);
    else
        sort_few(all + start, end - start);
    for (uint32_t child = end_of_key(job, start, end, 0), next; child < end; child = next) {
        next = end_of_key(job, child, end, all[child].key);
        add_subtree(job, child, next, depth + 1);
    }
    node->end = job->node_count;
}

static void fill_tries(index_job *job, uint32_t count) {
    token_index *made = job->made;
    sort_many(job->spellings, count, job->spare);
    for (uint32_t group = 0, start = 0, end; group < TOKEN_GROUPS; group++, start = end) {
        end = end_of_key(job, start, count, (int)group);
        made->groups[group].root = job->node_count;
        add_subtree(job, start, end, 0);
    }
    made->nodes[job->node_count].first_token = count;
    for (uint32_t i = 0; i < count; i++)
        made->tokens[i] = job->spellings[i].token;
}

// ---- The index ----

// The sets are one allocation.
static bool allocate(token_index *made, size_t tokens, size_t bytes) {
    uint64_t *sets = calloc(TOKEN_GROUPS + PLAIN_MAX_CHARACTERS + 1, made->words * sizeof *sets);
    if (!sets)
        return false;
    for (int group = 0; group < TOKEN_GROUPS; group++, sets += made->words) {
        made->groups[group] = GROUPS[group];
        made->groups[group].members = sets;
    }
    for (int length = 0; length <= PLAIN_MAX_CHARACTERS; length++, sets += made->words)
        made->no_longer_than[length] = sets;
    made->nodes = calloc(bytes + TOKEN_GROUPS + 1, sizeof *made->nodes);
    made->tokens = calloc(tokens + 1, sizeof *made->tokens);
    return made->nodes && made->tokens;
}

static bool fill(index_job *job, int32_t count, token_reader *read, const void *user) {
    uint32_t kept = 0;
    size_t total_bytes = 0;
    for (int32_t token = 0; token < count; token++) {
        size_t length;
        const char *bytes = read(user, token, &length);
        if (length == 0 || length > TOKEN_MAX_BYTES)
            continue;
        job->spellings[kept++] = (spelling){(const uint8_t *)bytes, token, length};
        job->made->longest = MAX(job->made->longest, (int32_t)length);
        total_bytes += length;
    }
    job->made->words = DIV_UP((size_t)count, 64);
    if (!allocate(job->made, kept, total_bytes))
        return false;
    fill_groups(job, kept);
    fill_tries(job, kept);
    return true;
}

token_index *token_index_new(int32_t count, token_reader *read, const void *user) {
    index_job job = {
        .made = calloc(1, sizeof *job.made),
        .spellings = calloc(count, sizeof *job.spellings),
        .spare = calloc(count, sizeof *job.spare),
    };
    bool filled = job.made && job.spellings && job.spare && fill(&job, count, read, user);
    free(job.spellings);
    free(job.spare);
    if (filled)
        return job.made;
    token_index_free(job.made);
    return NULL;
}

void token_index_free(token_index *self) {
    if (!self)
        return;
    free(self->groups[0].members);
    free(self->nodes);
    free(self->tokens);
    free(self);
}
