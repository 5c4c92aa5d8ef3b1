// Errors name fields as OpenAI's and Cohere's APIs do.
#include "engine/embed_job.h"

#include <stdlib.h>

#include "base/buffer.h"

enum { MAX_INPUTS = 8192, MAX_JOB_TOKENS = 1 << 24, MAX_JOB_VALUES = 1 << 24 };

typedef struct job_builder {
    const embedding_model *source;
    const brisk_embed_request *given;
    const char *list_name;
    int32_t limit; // of an input's tokens
    token_list query;
    token_list text;
    embed_job *out;
    brisk_error *error;
} job_builder;

brisk_embed_request embed_request_defaults(void) {
    return (brisk_embed_request){.size = sizeof(brisk_embed_request), .normalize = true};
}

static bool append(job_builder *self, const int32_t *ids, size_t count) {
    token_list *tokens = &self->out->tokens;
    if (tokens->count + count > MAX_JOB_TOKENS)
        return error_field(self->error, self->list_name,
                           "%s comes to more than %d tokens; send it in several requests",
                           self->list_name, MAX_JOB_TOKENS);
    if (!ARRAY_RESERVE(tokens->ids, tokens->capacity, tokens->count + count))
        return error_no_memory(self->error);
    for (size_t i = 0; i < count; i++)
        tokens->ids[tokens->count++] = ids[i];
    return true;
}

// How many of its `length` tokens an input has to lose, if that is allowed.
static bool find_excess(job_builder *self, size_t index, size_t length, size_t *excess) {
    *excess = length - MIN(length, (size_t)self->limit);
    if (length == 0)
        return error_field(self->error, self->list_name, "%s[%zu] must come to at least one token",
                           self->list_name, index);
    if (*excess == 0 || self->given->truncate_tokens != 0) {
        int32_t *dropped = &self->out->usage.dropped_tokens;
        *dropped = (int32_t)MIN(*dropped + *excess, INT32_MAX);
        return true;
    }
    error_field(self->error, self->list_name,
                "%s[%zu] has %zu tokens%s, but this model's maximum context length is %d tokens; "
                "shorten it, or set truncate_prompt_tokens to -1 to have it cut",
                self->list_name, index, length, self->given->query ? " with the query" : "",
                self->limit);
    if (self->error) {
        self->error->status = BRISK_CONTEXT_EXCEEDED;
        self->error->prompt_tokens = (int32_t)MIN(length, INT32_MAX);
        self->error->context_tokens = self->limit;
    }
    return false;
}

static bool add_tokens(job_builder *self, size_t index) {
    const brisk_embed_request *given = self->given;
    const int32_t *ids = given->tokens && !given->query ? given->tokens[index] : NULL;
    size_t length = given->lengths[index], excess;
    if (!ids)
        return error_field(self->error, self->list_name, "%s[%zu] has no text", self->list_name,
                           index);
    int32_t size = tokenizer_size(self->source->body->vocabulary);
    for (size_t i = 0; i < length; i++)
        if (ids[i] < 0 || ids[i] >= size)
            return error_field(self->error, self->list_name,
                               "%s[%zu] has token %d, but the model's are from 0 to %d; send text "
                               "rather than another model's tokens",
                               self->list_name, index, ids[i], size - 1);
    return find_excess(self, index, length, &excess) && append(self, ids, length - excess);
}

// The longer of two texts is cut first, and then both. If they tie, the second keeps more.
static size_t query_share(size_t query, size_t document, size_t room) {
    if (query + document <= room)
        return query;
    return query <= document ? MIN(query, room / 2) : room - MIN(document, room / 2);
}

static size_t frame_length(const job_builder *self) {
    const embedding_model *source = self->source;
    return source->opening.count + (self->given->query ? source->middle.count : 0) +
           source->closing.count;
}

static bool add_text(job_builder *self, size_t index) {
    const embedding_model *source = self->source;
    const brisk_embed_request *given = self->given;
    self->text.count = 0;
    if (!embedding_encode(source, (text_view){given->texts[index], given->lengths[index]}, false,
                          &self->text, self->error))
        return false;
    size_t both = self->query.count + self->text.count, excess;
    if (!find_excess(self, index, both + frame_length(self), &excess))
        return false;
    size_t of_query = query_share(self->query.count, self->text.count, both - excess);
    if (!append(self, source->opening.ids, source->opening.count) ||
        !append(self, self->query.ids, of_query))
        return false;
    if (given->query) {
        job_text *pair = &self->out->texts[index];
        if (!append(self, source->middle.ids, source->middle.count))
            return false;
        pair->second_segment = (int32_t)(self->out->tokens.count - pair->first);
    }
    return append(self, self->text.ids, both - excess - of_query) &&
           append(self, source->closing.ids, source->closing.count);
}

static bool add_inputs(job_builder *self) {
    const brisk_embed_request *given = self->given;
    embed_job *out = self->out;
    if (given->query &&
        !embedding_encode(self->source, (text_view){given->query, given->query_length}, true,
                          &self->query, self->error))
        return false;
    for (size_t i = 0; i < out->count; i++) {
        job_text *added = &out->texts[i];
        *added = (job_text){.first = out->tokens.count, .second_segment = INT32_MAX};
        if (!(given->texts && given->texts[i] ? add_text(self, i) : add_tokens(self, i)))
            return false;
        added->length = (int32_t)(out->tokens.count - added->first);
    }
    out->usage.prompt_tokens = (int32_t)out->tokens.count;
    return true;
}

static bool check_settings(job_builder *self) {
    const brisk_embed_request *given = self->given;
    int width = given->query ? 1 : self->source->width;
    if (given->count == 0 || given->count > MAX_INPUTS || !given->lengths)
        return error_field(self->error, self->list_name, "%s must have from 1 to %d items",
                           self->list_name, MAX_INPUTS);
    if (given->dimensions < 0 || given->dimensions > width)
        return error_field(self->error, "dimensions", "dimensions is %d, but must be from 1 to %d",
                           given->dimensions, width);
    self->out->dimensions = given->dimensions ? given->dimensions : width;
    if (given->count * (size_t)self->out->dimensions > MAX_JOB_VALUES)
        return error_field(self->error, self->list_name,
                           "%s may have at most %d items of %d dimensions", self->list_name,
                           MAX_JOB_VALUES / self->out->dimensions, self->out->dimensions);
    if (given->truncate_tokens < -1 || given->truncate_tokens > self->limit)
        return error_field(self->error, "truncate_prompt_tokens",
                           "truncate_prompt_tokens is %d, but must be at most the context of %d "
                           "tokens, or -1 for that",
                           given->truncate_tokens, self->limit);
    if (given->truncate_tokens > 0)
        self->limit = given->truncate_tokens;
    return given->truncate_tokens == 0 || (size_t)self->limit > frame_length(self) ||
           error_field(self->error, "truncate_prompt_tokens",
                       "%d tokens leave no room for text beside the %zu that the model adds",
                       self->limit, frame_length(self));
}

bool embed_job_init(embed_job *out, const embedding_model *source, int32_t context_tokens,
                    const brisk_embed_request *given, brisk_error *error) {
    *out = (embed_job){.count = given->count, .normalizes = given->normalize};
    job_builder builder = {source,         given,      given->query ? "documents" : "input",
                           context_tokens, .out = out, .error = error};
    if (!check_settings(&builder))
        return false;
    out->texts = calloc(out->count, sizeof *out->texts);
    out->values = calloc(out->count * (size_t)out->dimensions, sizeof *out->values);
    bool added = out->texts && out->values ? add_inputs(&builder) : error_no_memory(error);
    free(builder.query.ids);
    free(builder.text.ids);
    return added;
}

void embed_job_free(embed_job *job) {
    free(job->tokens.ids);
    free(job->texts);
    free(job->values);
}
