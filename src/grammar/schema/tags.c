// A tag is a value that is listed: the whole value, or that of one required key.
#include "grammar/schema/tags.h"

#include "grammar/schema/parts.h"

enum { FEW_BRANCHES = 2, MAX_KEYS_TRIED = 16 };

typedef struct sorter {
    compiler *c;
    const char *key; // NULL for the whole value
    bool *is_apart;
    memo_table owners; // by tag, the first branch that has it, as its place in is_apart
} sorter;

// False if some value has no tag, or one that an earlier branch has.
static bool claim_listed(sorter *s, const shape *self, bool *branch) {
    for (size_t i = 0; self->listed && i < self->listed->values.count; i++) {
        constant_identity tag = constant_identify(s->c, self->listed->values.items[i]);
        void **owner = memo_slot(s->c, &s->owners, tag.bytes, tag.length);
        if (*owner && *owner != branch)
            return false;
        *owner = branch;
    }
    return self->listed != NULL;
}

static bool requires_key(compiler *c, const shape *self, const char *key) {
    size_t cost = 1 + strlen(key) / 64;
    for (size_t i = 0; i < self->nodes.count; i++) {
        text_list required = self->nodes.items[i]->required;
        compiler_spend(c, required.count * cost);
        for (size_t j = 0; j < required.count; j++)
            if (strcmp(required.items[j], key) == 0)
                return true;
    }
    return false;
}

static bool claim_tags(sorter *s, const shape *self, bool *branch) {
    if (!s->key)
        return claim_listed(s, self, branch);
    if (self->limits.types != TYPE_OBJECT || !requires_key(s->c, self, s->key))
        return false;
    shape_list members = shapes_of(s->c, shape_member(s->c, self, s->key), LOOSELY);
    for (size_t i = 0; i < members.count; i++)
        if (!claim_listed(s, members.items[i], branch))
            return false;
    return true;
}

// Returns how many are apart.
static size_t sort_branches(sorter *s, const shape_list *branches, size_t count) {
    size_t apart = 0;
    for (size_t i = 0; i < count; i++) {
        bool *branch = &s->is_apart[i];
        *branch = true;
        for (size_t j = 0; *branch && j < branches[i].count; j++)
            *branch = claim_tags(s, branches[i].items[j], branch);
        apart += *branch;
    }
    return apart;
}

// The whole value, and the keys that one of the branches requires.
static text_list likely_keys(compiler *c, shape_list branch) {
    text_list keys = {0};
    LIST_PUSH(c, keys, NULL);
    for (size_t i = 0; branch.count > 0 && i < branch.items[0]->nodes.count; i++) {
        text_list required = branch.items[0]->nodes.items[i]->required;
        for (size_t j = 0; j < required.count && keys.count < MAX_KEYS_TRIED; j++)
            LIST_PUSH(c, keys, required.items[j]);
    }
    return keys;
}

const bool *tags_set_apart(compiler *c, const shape_list *branches, size_t count) {
    const bool *best = compiler_allocate(c, count, sizeof *best);
    text_list keys = likely_keys(c, branches[count / 2]);
    for (size_t i = 0, most = 0; i < keys.count && most + FEW_BRANCHES < count; i++) {
        sorter attempt = {c, keys.items[i], compiler_allocate(c, count, sizeof(bool))};
        size_t apart = sort_branches(&attempt, branches, count);
        best = apart > most ? attempt.is_apart : best;
        most = MAX(most, apart);
    }
    return best;
}
