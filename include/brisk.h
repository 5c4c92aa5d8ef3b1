// brisk: an LLM inference engine.
//
// Open an engine, submit requests from any thread, and read each request's events from its stream.
// examples/chat.c is a whole program.
//
// Compatibility: structs that the caller fills carry their size and are set up by an _init
// function, and structs that the library fills are only handed out by pointer, so both can gain
// fields at their end. Enums can gain values: ignore events of a kind that you do not know.
#ifndef BRISK_H
#define BRISK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define BRISK_API __attribute__((visibility("default")))

BRISK_API const char *brisk_version(void);

// ---- Errors and logging ----

typedef enum brisk_status {
    BRISK_OK,
    BRISK_INVALID_ARGUMENT,
    BRISK_CONTEXT_EXCEEDED,
    BRISK_NOT_FOUND,
    BRISK_BAD_MODEL, // damaged or unsupported
    BRISK_OUT_OF_MEMORY,
    BRISK_IO_ERROR,
    BRISK_CANCELLED,
    BRISK_INTERNAL_ERROR,
} brisk_status;

// Filled by a call that returns false or NULL. Passing NULL for it discards the details.
typedef struct brisk_error {
    brisk_status status;
    char field[60];         // the option or request field at fault, or empty
    char message[896];      // one line: the cause and, where there is one, the fix
    int32_t prompt_tokens;  // with BRISK_CONTEXT_EXCEEDED
    int32_t context_tokens; // likewise
    int32_t reserved[14];
} brisk_error;

typedef enum brisk_log_level {
    BRISK_LOG_DEBUG,
    BRISK_LOG_INFO,
    BRISK_LOG_WARNING,
    BRISK_LOG_ERROR,
} brisk_log_level;

typedef void brisk_log_fn(void *user, brisk_log_level level, const char *line);

// Receives every log line, from any thread. Call it before anything else. By default, and after
// passing NULL, warnings and errors go to standard error.
BRISK_API void brisk_set_log(brisk_log_fn *log, void *user);

// ---- Engine ----

typedef struct brisk_engine brisk_engine;

// Reports a download; total is 0 when unknown. Returning false cancels it.
typedef bool brisk_progress_fn(void *user, const char *file, uint64_t done, uint64_t total);

// A LoRA adapter, which each request may choose or not. Zero the whole struct first.
typedef struct brisk_adapter {
    // With NULL, it is named after its file, and the first such is what brisk_request_init chooses.
    const char *name;
    const char *path; // a GGUF file, a PEFT folder or a hub name
    float scale;      // 1 for the adapter as it was trained
    int32_t reserved[7];
} brisk_adapter;

// Zero or NULL leaves the choice to brisk.
typedef struct brisk_options {
    size_t size;
    int32_t context_tokens; // for each request: prompt and reply together
    int32_t threads;
    const char *kernels;    // a kernel set by name, such as "avx2" or "scalar"
    const char *quant;      // quantise 16- or 32-bit weights on load, such as "Q4_K_M"
    const char *key_type;   // of the KV cache: "f16" or "q8_0"
    const char *value_type; // likewise
    brisk_progress_fn *progress;
    void *progress_user;
    bool context_shift;      // the default for every request's `slide`
    const char *cache_dir;   // keeps computed prompts there, across restarts
    int64_t cache_dir_bytes; // the most that it may hold
    int32_t gpu_layers;      // the most to put on a GPU; with none usable, a warning
    const char *device;      // "cpu", or "cuda", which fails unless a GPU can be used
    // The vision projector, an mmproj GGUF file, or "none". Left out, it is looked for beside the
    // model.
    const char *projector;
    // In place of the model's: Jinja text, or a format's name such as "chatml".
    const char *chat_template;
    // "off" stops the engine from guessing tokens ahead, which never changes a reply on the CPU.
    const char *speculation;
    const char *draft_model;  // a smaller one with the same vocabulary, named as the model is
    int32_t max_draft_tokens; // for a sequence in one step
    // The longest that a step should take, and so a stream wait, while prompts are computed.
    int32_t step_budget_ms;
    // A model that is made for embedding or reranking is known by its files. `embeds` uses any
    // other model's last hidden state for that, and `generates` refuses such a model instead.
    bool embeds;
    bool generates;
    // "mean", "cls" or "last", or "rank" to rerank, in place of the model's own. Implies `embeds`.
    const char *pooling;
    // On a GPU, the experts of at least the first so many layers stay on the CPU; INT32_MAX for
    // all.
    int32_t cpu_expert_layers;
    const brisk_adapter *adapters;
    size_t adapter_count;
    const char *alias;        // the name in brisk_info, which otherwise follows from the model's
    int32_t max_image_tokens; // that an image is scaled down to, where the model allows any size
} brisk_options;

BRISK_API void brisk_options_init(brisk_options *options, size_t size);

// name is a GGUF file, a Hugging Face folder or a hub name, owner/repo[:quant], which is
// downloaded if need be. options may be NULL.
BRISK_API brisk_engine *brisk_engine_open(const char *name, const brisk_options *options,
                                          brisk_error *error);
// Close the engine's streams and embeddings first.
BRISK_API void brisk_engine_close(brisk_engine *engine);

// What an engine does: brisk_submit, or brisk_embed without a query or with one.
typedef enum brisk_task { BRISK_TASK_GENERATE, BRISK_TASK_EMBED, BRISK_TASK_RERANK } brisk_task;

typedef struct brisk_info {
    const char *name;
    const char *path;
    const char *device;
    const char *kernels;
    int32_t threads;
    int32_t context_tokens;
    int32_t trained_context_tokens;
    int32_t vocabulary_size;
    const char *projector; // where its vision weights are; NULL if it cannot see images
    brisk_task task;
    int32_t embedding_size;      // with BRISK_TASK_EMBED
    const char *pooling;         // NULL with BRISK_TASK_GENERATE
    const char *const *adapters; // their names
    size_t adapter_count;
} brisk_info;

BRISK_API const brisk_info *brisk_engine_info(const brisk_engine *engine);

// The engine as it stood after its last step. Each choice of a request is one sequence.
typedef struct brisk_stats {
    size_t size;
    int32_t running_sequences;
    int32_t waiting_sequences;
    int32_t max_running_sequences;
    int32_t page_tokens;
    int32_t pages;        // of the KV cache
    int32_t pages_in_use; // the others are empty or kept for reuse
    // Totals since the engine opened.
    int64_t steps;
    int64_t rows;           // tokens computed, of prompts and replies
    double forward_seconds; // in the model
    double host_seconds;    // in the rest of the steps: scheduling, sampling and making events
    bool device_lost;       // the GPU has failed, and so will every request until a restart
    int64_t encoded_tiles;  // of images
    double encode_seconds;
    int64_t generated_tokens;
    int64_t drafted_tokens;
    int64_t accepted_tokens;    // of those drafted
    double draft_model_seconds; // in neither forward_seconds nor host_seconds
    // The parts of host_seconds.
    double schedule_seconds; // admitting, finding pages and sharing out rows
    double draft_seconds;    // looking up drafts
    double batch_seconds;    // building the batch
    double sample_seconds;
    double detokenize_seconds; // with looking for stop strings
    double event_seconds;      // queueing events and waking their readers
} brisk_stats;

// Any thread may call it.
BRISK_API void brisk_engine_stats(const brisk_engine *engine, brisk_stats *stats, size_t size);

// ---- Tokens ----

enum {
    // If the model uses one and the text does not start with it. An embedding model's closing
    // token, such as [SEP], comes with it.
    BRISK_TOKENIZE_ADD_BOS = 1,
    BRISK_TOKENIZE_PARSE_CONTROL = 2, // spelled-out control tokens become those tokens
};

// Returns *count ids, to be released with brisk_free.
BRISK_API int32_t *brisk_tokenize(const brisk_engine *engine, const char *text, size_t length,
                                  unsigned flags, size_t *count, brisk_error *error);
// The token's bytes, which need not be whole UTF-8; NULL for an id outside the vocabulary.
BRISK_API const char *brisk_token_bytes(const brisk_engine *engine, int32_t token, size_t *length);
// -1 if the model has none.
BRISK_API int32_t brisk_bos_token(const brisk_engine *engine);
BRISK_API int32_t brisk_eos_token(const brisk_engine *engine);
// Whether a prompt that is given as text is made to start with BOS.
BRISK_API bool brisk_adds_bos(const brisk_engine *engine);
BRISK_API void brisk_free(void *memory);

// ---- Conversations ----

// Messages for the model's chat template. Everything given is copied, and stays text: it never
// becomes a control token.
typedef struct brisk_chat brisk_chat;

BRISK_API brisk_chat *brisk_chat_new(void);
BRISK_API void brisk_chat_free(brisk_chat *chat);
// role is "system", "developer", "user", "assistant" or "tool".
BRISK_API bool brisk_chat_add(brisk_chat *chat, const char *role, const char *text, size_t length,
                              brisk_error *error);
// These two add to the end of the last message. An image is the bytes of a JPEG, PNG or WebP file;
// they are checked when the chat is submitted.
BRISK_API bool brisk_chat_add_text(brisk_chat *chat, const char *text, size_t length,
                                   brisk_error *error);
BRISK_API bool brisk_chat_add_image(brisk_chat *chat, const void *bytes, size_t length,
                                    brisk_error *error);
// Sets "name", "tool_call_id" or "reasoning_content" on the last message.
BRISK_API bool brisk_chat_annotate(brisk_chat *chat, const char *key, const char *value,
                                   brisk_error *error);
// Adds a call to the last message, which is the assistant's. arguments is JSON text.
BRISK_API bool brisk_chat_add_tool_call(brisk_chat *chat, const char *id, const char *name,
                                        const char *arguments, brisk_error *error);
// Gives the template a variable, such as "tools" or "enable_thinking", as JSON text.
BRISK_API bool brisk_chat_set_variable(brisk_chat *chat, const char *name, const char *json,
                                       brisk_error *error);

// The model's Jinja template, or NULL if it has none.
BRISK_API const char *brisk_chat_template(const brisk_engine *engine);
// The whole chat as the model reads it, up to the start of the assistant's next turn: *length
// bytes and a terminator, to be released with brisk_free. Submitted as a raw prompt, control tokens
// that the messages spell out would become real ones.
BRISK_API char *brisk_chat_render(const brisk_engine *engine, const brisk_chat *chat,
                                  size_t *length, brisk_error *error);

// ---- Requests ----

// Set exactly one of chat, text and tokens. Nothing here needs to outlive brisk_submit.
typedef struct brisk_request {
    size_t size;

    const brisk_chat *chat;
    const char *text; // a raw prompt, in which control tokens may be spelled out
    size_t text_length;
    const int32_t *tokens;
    size_t token_count;

    // For each choice; -1 for all the context that remains or, with `slide`, for four contexts.
    int32_t max_tokens;
    int32_t choices;
    const char *const *stop;
    size_t stop_count;
    bool ignore_eos;
    bool logprobs;
    int32_t top_logprobs;

    uint64_t seed;     // brisk_request_init draws a random one
    float temperature; // 0 picks the likeliest token
    int32_t top_k;     // 0 for off
    float top_p;
    float min_p;
    float repeat_penalty;
    int32_t repeat_last_n; // how far back repeat_penalty looks; -1 for the whole context
    float presence_penalty;
    float frequency_penalty;
    const int32_t *bias_tokens;
    const float *bias_values; // added to those tokens' logits; -INFINITY bans
    size_t bias_count;

    // Lets a prompt or a reply outgrow the context by dropping old tokens, and lets the cache move
    // what it has to fit. Moved tokens have seen those dropped, so the result is approximate.
    // A chat keeps its instructions and tools and loses whole turns.
    bool slide;
    bool recompute;          // takes nothing from the cache
    int32_t keep_tokens;     // of a raw prompt's start, never dropped; -1 for the whole prompt
    int32_t discard_tokens;  // the room that each slide makes; 0 leaves it to brisk
    int32_t truncate_tokens; // exactly how many to drop if a raw prompt overflows; implies `slide`
    // Above 0, lets the cache move runs this long or longer, with or without `slide`.
    int32_t min_moved_tokens;
    const char *cache_salt;   // only requests with the same salt share cached tokens
    int32_t max_draft_tokens; // in one step; 0 for no speculation, and -1 for the engine's limit

    // Set at most one, to hold the reply to it: GBNF, or a JSON Schema as text, which is refused if
    // it cannot be enforced. Only a reply that ends with BRISK_FINISH_END_TOKEN is sure to be
    // whole.
    const char *grammar;
    const char *json_schema;
    // Control tokens, by their spelling, that are to be text like any other.
    const char *const *shown_tokens;
    size_t shown_token_count;
    bool ignore_stop;    // `stop`, and a named chat format's stop strings; json_schema implies it
    const char *adapter; // by name; NULL for the model alone
} brisk_request;

// Fills in the model's own sampling defaults.
BRISK_API void brisk_request_init(const brisk_engine *engine, brisk_request *request, size_t size);

// ---- Streams ----

typedef struct brisk_stream brisk_stream;

typedef enum brisk_event_kind {
    BRISK_EVENT_TOKEN,  // one generated token
    BRISK_EVENT_FINISH, // one choice is complete
    BRISK_EVENT_DONE,   // all are; the last event
    BRISK_EVENT_ERROR,  // the request failed or was cancelled; the last event
} brisk_event_kind;

typedef enum brisk_finish {
    BRISK_FINISH_NONE,
    BRISK_FINISH_END_TOKEN,
    BRISK_FINISH_STOP_STRING,
    BRISK_FINISH_LENGTH,
} brisk_finish;

typedef struct brisk_usage {
    int32_t prompt_tokens;    // leaving out dropped_tokens
    int32_t cached_tokens;    // the part of the prompt that was not computed
    int32_t generated_tokens; // over all choices
    double prompt_seconds;
    double generation_seconds;
    double queue_seconds;     // from brisk_submit to the first step
    int32_t dropped_tokens;   // cut from the prompt to make it fit
    int32_t dropped_messages; // those that they came from, in a chat
    int32_t moved_tokens;     // the part of cached_tokens that is approximate
    int32_t first_computed;   // where the prompt, as it was sent, left the cache
    int64_t shifted_tokens;   // cut to make room while generating, over all choices
    int32_t image_tokens;     // the part of prompt_tokens that stands for images
    int32_t encoded_tiles;    // of those images, that no earlier request had encoded
    double encode_seconds;    // the part of prompt_seconds that those took
    int32_t drafted_tokens;   // guessed ahead, over all choices
    int32_t accepted_tokens;  // the guesses that were right
    // Computed a second time after a slide, because the model's layers could not move them.
    int64_t recomputed_tokens;
} brisk_usage;

typedef struct brisk_event {
    brisk_event_kind kind;
    int32_t choice;
    // With TOKEN and FINISH: the reply's next text, whole UTF-8 and terminated. It is empty while
    // bytes are held back as part of a character or of a possible stop string.
    const char *text;
    size_t text_length;
    int32_t token;
    // If asked for: the model's own log-probabilities, before any sampling setting.
    float logprob;
    int32_t top_count;
    const int32_t *top_tokens;
    const float *top_logprobs;
    brisk_finish finish;
    const char *stop_string;  // with BRISK_FINISH_STOP_STRING
    const brisk_usage *usage; // with DONE
    const brisk_error *error; // with ERROR
    // With TOKEN: when it was chosen, in seconds on CLOCK_MONOTONIC, and the model's part of the
    // time since the choice's last token or its start.
    double time;
    double forward_seconds;
} brisk_event;

// Checks, renders and tokenizes the request on the calling thread, and queues it.
BRISK_API brisk_stream *brisk_submit(brisk_engine *engine, const brisk_request *request,
                                     brisk_error *error);
// The next event, valid until the next call on this stream, or NULL if none came within
// timeout_ms (-1 waits for ever). The last event repeats. One thread reads a stream at a time, and
// a slow reader pauses only its own request.
BRISK_API const brisk_event *brisk_stream_next(brisk_stream *stream, int timeout_ms);
// For event loops: after brisk_stream_next has returned NULL, notify is called once, on the
// engine's thread, when there is an event. Set it before the first read. It must be quick and must
// not call into brisk. This function and brisk_stream_close wait for a call that is under way, so
// hold no lock there that notify takes; it is never called after the close has returned.
BRISK_API void brisk_stream_set_notify(brisk_stream *stream, void (*notify)(void *user),
                                       void *user);
// Stops the request within one step. Any thread may call it while the stream is open.
BRISK_API void brisk_stream_cancel(brisk_stream *stream);
// Cancels the request if it is still running.
BRISK_API void brisk_stream_close(brisk_stream *stream);

// ---- Embeddings and reranking ----

// Nothing here needs to outlive brisk_embed.
typedef struct brisk_embed_request {
    size_t size;

    // Input i is texts[i] or, where that or `texts` is NULL, tokens[i]. Text gets the model's
    // opening and closing tokens, and may spell out control tokens. Tokens are used as they are.
    size_t count;
    const char *const *texts;
    const int32_t *const *tokens;
    const size_t *lengths; // in bytes or in tokens
    // For a reranker, and only for one: what each of the texts is scored against.
    const char *query;
    size_t query_length;

    int32_t dimensions; // keeps so many of a vector's first values; 0 for all
    bool normalize;     // scales what is kept to a length of 1; on by default
    // Cuts the end off a longer input to leave so many tokens, or with -1 the context's. With 0, an
    // input that is longer than the context is an error.
    int32_t truncate_tokens;
    // Called once, on the engine's thread, when the result is ready, and never after
    // brisk_embedding_close has returned. It must be quick and must not call into brisk.
    void (*notify)(void *user);
    void *notify_user;
} brisk_embed_request;

BRISK_API void brisk_embed_request_init(brisk_embed_request *request, size_t size);

typedef struct brisk_embed_result {
    const brisk_error *error; // NULL unless the request failed, when the rest means nothing
    size_t count;
    int32_t dimensions;       // 1 for a reranker's scores
    const float *values;      // [count][dimensions], in the order of the inputs
    const brisk_usage *usage; // its prompt's counts and times
} brisk_embed_result;

// A request under way. On the CPU, an input's values do not depend on what else is computed.
typedef struct brisk_embedding brisk_embedding;

// Checks and tokenizes the request on the calling thread, and queues it. Requests take turns.
BRISK_API brisk_embedding *brisk_embed(brisk_engine *engine, const brisk_embed_request *request,
                                       brisk_error *error);
// The result, valid until the close, or NULL if it is not ready within timeout_ms (-1 waits for
// ever).
BRISK_API const brisk_embed_result *brisk_embedding_wait(brisk_embedding *embedding,
                                                         int timeout_ms);
// Cancels the request if it is still running.
BRISK_API void brisk_embedding_close(brisk_embedding *embedding);

#ifdef __cplusplus
}
#endif

#endif
