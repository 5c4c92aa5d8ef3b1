// A prompt that leaves too little room for its reply is cut to one slide short of the context. A
// reply that slides leaves at least that much in the cache, so a prompt that includes it is found.
// Where tokens cannot be moved, every new cut costs the whole prompt, so cuts are large and few.
#include "engine/prompt_fit.h"

#include <stdlib.h>

#include "engine/prompt_marks.h"
#include "text/chat_turns.h"

enum {
    MIN_SLIDING_TOKENS = 16, // of context beyond the kept start; with less, nothing slides
    DISCARD_SHARE = 4,       // a slide frees 1 in this many of those tokens
    MAX_DISCARD = 1024,
    UNMOVED_SHARE = 2, // the same where the rest must then be computed again
    DEFAULT_MIN_MOVED = 16,
    SLIDING_CONTEXTS = 4, // the default budget of a reply
};

typedef struct fitting {
    const model *loaded;
    const brisk_request *given;
    const prompt_pictures *pictures;
    const token_reuse *reuse;
    int32_t context;
    size_t whole_count; // of the prompt as it was sent
    fitted_prompt *out;
    brisk_error *error;
} fitting;

// ---- Tokens ----

static bool encode_chat(const fitting *job, const brisk_chat *chat, token_list *out) {
    out->count = 0;
    return prompt_pictures_encode(job->pictures, job->loaded, chat, job->reuse, out, job->error);
}

static bool encode_whole(const fitting *job) {
    const brisk_request *given = job->given;
    token_list *out = &job->out->tokens;
    if (given->chat)
        return encode_chat(job, given->chat, out);
    if (given->text)
        return tokenizer_encode_reusing(job->loaded->vocabulary, given->text, given->text_length,
                                        BRISK_TOKENIZE_ADD_BOS | BRISK_TOKENIZE_PARSE_CONTROL,
                                        job->reuse, out, job->error);
    if (!given->tokens || given->token_count == 0)
        return true;
    if (!ARRAY_RESERVE(out->ids, out->capacity, given->token_count))
        return error_no_memory(job->error);
    out->count = given->token_count;
    memcpy(out->ids, given->tokens, out->count * sizeof *out->ids);
    return true;
}

static size_t common_end(const token_list *a, const token_list *b) {
    size_t count = 0;
    while (count < MIN(a->count, b->count) &&
           a->ids[a->count - 1 - count] == b->ids[b->count - 1 - count])
        count++;
    return count;
}

static void find_marks(const fitting *job, const brisk_chat *chat) {
    const plan *forward = &job->loaded->forward;
    chat_encoder encoder = {job->loaded, job->pictures, job->reuse};
    bool needed =
        forward->state_layers > 0 || (forward->window > 0 && forward->window < job->context);
    if (needed && job->out->tokens.count <= (size_t)job->context)
        job->out->marks = prompt_marks_find(&encoder, chat, &job->out->tokens);
}

// ---- Sliding ----

// With RoPE on several axes, an image shifts the positions of all that follows it.
static bool tokens_can_move(const fitting *job) {
    const plan *forward = &job->loaded->forward;
    for (int i = 0; job->pictures->count > 0 && i < forward->op_count; i++)
        if (forward->ops[i].kind == OP_ATTEND && forward->ops[i].attend.rotation.axes)
            return false;
    return forward->state_layers == 0;
}

// Leaves the rule's discard at 0 if `keep` leaves too little to slide.
static void set_slide(const fitting *job, size_t keep) {
    keep = MAX(MIN(keep, job->whole_count), 1);
    if (keep + MIN_SLIDING_TOKENS > (size_t)job->context)
        return;
    int32_t sliding = job->context - (int32_t)keep;
    int32_t asked = job->given->discard_tokens;
    job->out->slide.keep = (int32_t)keep;
    job->out->slide.discard =
        asked > 0 ? MIN(asked, sliding - 1) : MIN(sliding / DISCARD_SHARE, MAX_DISCARD);
    job->out->slide.discard_unmoved = asked > 0 ? 0 : sliding / UNMOVED_SHARE;
}

// The most tokens that the prompt should have.
static size_t target_length(const fitting *job) {
    slide_rule slide = job->out->slide;
    int32_t room = MAX(MIN(slide.discard, (job->context - slide.keep) / 2), 1);
    int32_t wanted = job->given->max_tokens < 0 ? room : MIN(job->given->max_tokens, room);
    bool fits = job->whole_count + wanted <= (size_t)job->context;
    if (fits)
        return job->whole_count;
    size_t target = (size_t)(job->context - room);
    if (tokens_can_move(job))
        return target;
    // A growing conversation so loses the same tokens until it has grown by a whole stride.
    size_t stride = (target - MIN((size_t)slide.keep, target)) / UNMOVED_SHARE;
    if (stride == 0)
        return target;
    return job->whole_count - ROUND_UP(job->whole_count - target, stride);
}

// An exact count is followed where it makes the prompt fit.
static size_t raw_tokens_to_drop(const fitting *job) {
    size_t asked = (size_t)job->given->truncate_tokens;
    size_t count = job->whole_count;
    slide_rule slide = job->out->slide;
    if (slide.discard == 0 || (asked > 0 && count < (size_t)job->context))
        return 0;
    bool enough = slide.keep + asked < count && count - asked < (size_t)job->context;
    return asked > 0 && enough ? asked : count - target_length(job);
}

static void slide_raw(const fitting *job) {
    int32_t asked_keep = job->given->keep_tokens;
    set_slide(job, asked_keep < 0 ? job->whole_count : (size_t)asked_keep);
    token_list *tokens = &job->out->tokens;
    int32_t keep = job->out->slide.keep;
    size_t dropped = raw_tokens_to_drop(job);
    tokens->count -= dropped;
    memmove(tokens->ids + keep, tokens->ids + keep + dropped,
            (tokens->count - keep) * sizeof *tokens->ids);
    job->out->after_drop = keep;
}

// The first cut that reaches the target, or else the last. Going back from the end in growing
// strides, it never renders much more than fits.
static bool find_cut(const fitting *job, chat_turns *turns, token_list *scratch, size_t *cut) {
    size_t low = 0;
    size_t high = turns->cut_count - 1;
    for (size_t stride = 1; low < high; stride *= 2) {
        size_t tried = high - MIN(stride, (high - low + 1) / 2);
        if (!encode_chat(job, chat_turns_after_cut(turns, tried), scratch))
            return false;
        if (scratch->count <= target_length(job))
            high = tried;
        else
            low = tried + 1;
        stride = MIN(stride, turns->cut_count);
    }
    *cut = high;
    return true;
}

static bool drop_turns(const fitting *job, chat_turns *turns, token_list *scratch) {
    size_t cut;
    if (!find_cut(job, turns, scratch, &cut))
        return false;
    const brisk_chat *left = chat_turns_after_cut(turns, cut);
    if (!encode_chat(job, left, scratch))
        return false;
    token_list whole = job->out->tokens;
    job->out->dropped_messages = (int32_t)(turns->whole->count - left->count);
    job->out->after_drop = (int32_t)(scratch->count - common_end(scratch, &whole));
    job->out->tokens = *scratch;
    *scratch = whole;
    find_marks(job, left);
    return true;
}

// What a chat keeps is the start that it has whatever its first question is.
static bool slide_chat(const fitting *job) {
    chat_turns turns;
    token_list scratch = {0};
    bool done = chat_turns_init(&turns, job->given->chat, job->error) &&
                encode_chat(job, chat_turns_opening(&turns), &scratch);
    if (done)
        set_slide(job, tokens_common_start(&scratch, &job->out->tokens));
    if (done && target_length(job) < job->whole_count && turns.cut_count > 0)
        done = drop_turns(job, &turns, &scratch);
    free(scratch.ids);
    chat_turns_free(&turns);
    return done;
}

// ---- The result ----

// Clients recognise an overflow by this wording.
static bool refuse_overflow(const fitting *job, const char *field, bool slides) {
    size_t count = job->out->tokens.count;
    const char *detail = count == (size_t)job->context ? ", leaving no room for a reply" : "";
    if (slides)
        detail = job->given->chat ? " with all but the instructions and the last turn dropped"
                                  : ", and n_keep leaves too few that can be dropped";
    error_field(job->error, field,
                "This model's maximum context length is %d tokens. However, your %s resulted in "
                "%zu tokens%s. Please reduce the length of the %s, or start brisk with a larger "
                "context%s.",
                job->context, field, count, detail, field, slides ? "" : " or --context-shift");
    if (job->error) {
        job->error->status = BRISK_CONTEXT_EXCEEDED;
        job->error->prompt_tokens = (int32_t)MIN(count, INT32_MAX);
        job->error->context_tokens = job->context;
    }
    return false;
}

static void set_token_limit(const fitting *job) {
    fitted_prompt *out = job->out;
    int32_t room = job->context - (int32_t)out->tokens.count;
    int32_t asked = job->given->max_tokens;
    if (out->slide.discard == 0)
        out->token_limit = asked < 0 ? room : MIN(asked, room);
    else
        out->token_limit = MIN(asked < 0 ? SLIDING_CONTEXTS * job->context : asked, CACHE_MAX_CUT);
    if (out->token_limit <= room)
        out->slide.discard = 0;
}

// Whatever the cache has for a first question came from another conversation.
static bool opens_a_chat(const brisk_request *given) {
    for (size_t i = 0; given->chat && i < given->chat->count; i++)
        if (given->chat->messages[i].role == CHAT_ASSISTANT)
            return false;
    return given->chat != NULL;
}

bool prompt_fit(const model *loaded, int32_t context, const brisk_request *given,
                const prompt_pictures *pictures, fitted_prompt *out, brisk_error *error) {
    *out = (fitted_prompt){0};
    token_reuse reuse = {given->cache_salt};
    fitting job = {loaded,  given, pictures, given->recompute ? NULL : &reuse,
                   context, 0,     out,      error};
    const char *field = given->chat ? "messages" : "prompt";
    if ((given->chat != NULL) + (given->text != NULL) + (given->tokens != NULL) > 1)
        return error_field(error, "prompt", "set only one of chat, text and tokens");
    if (!encode_whole(&job))
        return false;
    job.whole_count = out->tokens.count;
    if (job.whole_count == 0)
        return error_field(error, field, "%s must come to at least one token", field);

    bool slides = given->slide || given->truncate_tokens > 0;
    if (slides && !given->chat)
        slide_raw(&job);
    else if (slides && !slide_chat(&job))
        return false;
    if (out->tokens.count + (given->max_tokens != 0) > (size_t)context)
        return refuse_overflow(&job, field, slides);
    if (out->dropped_messages == 0)
        find_marks(&job, given->chat);
    out->dropped_tokens = (int32_t)(job.whole_count - out->tokens.count);
    out->slide.min_moved = given->min_moved_tokens;
    if (slides && given->min_moved_tokens == 0 && !opens_a_chat(given))
        out->slide.min_moved = DEFAULT_MIN_MOVED;
    set_token_limit(&job);
    return true;
}
