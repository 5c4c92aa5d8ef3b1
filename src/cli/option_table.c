#include "cli/option_table.h"

#include "cli/option_adapters.h"
#include "cli/options.h"

enum { REPLYING = OPTIONS_SERVER | OPTIONS_CHAT, CHATTING = REPLYING | OPTIONS_BENCH };

#define ONE_OF(...)                                                                                \
    .store = store_choice, .choices = (const char *const[]) {                                      \
        __VA_ARGS__, NULL                                                                          \
    }

// Where the value goes. Its kind follows from the member's type, so the two cannot disagree.
// clang-format off
#define INTO(member)                                                                               \
    .offset = offsetof(settings, member),                                                          \
    .kind = _Generic(((settings *)0)->member, bool: FLAG, const char *: TEXT, int32_t: INT32,      \
                     int64_t: INT64, float: FLOAT, number_list: NUMBERS, text_list: TEXTS,         \
                     name_list: NAMES)

#define ENV(...) .variables = {__VA_ARGS__}

// Other servers' options that brisk has no setting for. value is NULL for a switch. One that would
// change the results, or who can reach them, is refused unless its value is `off`.
#define IGNORE(value, reason, ...) REPLYING, {__VA_ARGS__}, value, .kind = IGNORED, .hint = reason
#define REFUSE(value, advice, ...) REPLYING, {__VA_ARGS__}, value, .kind = REFUSED, .hint = advice

static const char always_on[] = "that is always on";
static const char batching[] = "brisk sizes its own batches, and takes requests as they come";
static const char caching[] = "prompts are always cached in memory; --cache-dir keeps them on disk";
static const char loading[] = "brisk decides how to load the weights";
static const char placing[] = "brisk places its own work, on one GPU at most; see -t and -ngl";
static const char no_rope[] = "brisk takes RoPE's settings from the model's files alone";
static const char no_sampler[] = "brisk has no such sampler";

const option option_table[] = {
    {OPTIONS_GENERAL, {"-m", "--model", "-hf", "-hfr", "--hf-repo"}, "MODEL", "the model, in place of the operand",
     INTO(model), ENV(LLAMA_ARG "MODEL", LLAMA_ARG "HF_REPO")},
    {OPTIONS_GENERAL, {"-hff", "--hf-file"}, "FILE", INTO(hub_file), ENV(LLAMA_ARG "HF_FILE")},
    {OPTIONS_GENERAL, {"--hf-model-repo-id"}, "REPO", INTO(hub_repo), ENV("HF_MODEL_REPO_ID")},

    {OPTIONS_SERVER, {"--host"}, "HOST", "name or address to listen on [127.0.0.1]",
     INTO(server.host), ENV(LLAMA_ARG "HOST")},
    {OPTIONS_SERVER, {"--port"}, "N", "port to listen on; 0 picks a free one [8080]",
     INTO(server.port), .max = 65535, ENV(LLAMA_ARG "PORT")},
    {OPTIONS_SERVER, {"--api-key"}, "KEY,...", "require one of these bearer keys",
     INTO(server.api_keys), .guards = true, .is_secret = true, ENV("LLAMA_API_KEY", "API_KEY")},
    {OPTIONS_SERVER, {"--api-key-file"}, "FILE", "or one of the keys in this file, one a line",
     INTO(server.api_key_file), .guards = true, ENV(LLAMA_ARG "API_KEY_FILE")},
    {OPTIONS_SERVER, {"--public-metrics"}, NULL, "let /metrics be read without a key",
     INTO(server.public_metrics)},
    {OPTIONS_SERVER, {"--ssl-cert-file", "--ssl-certfile"}, "FILE", "serve HTTPS, with this PEM certificate",
     INTO(server.certificate_file), ENV(LLAMA_ARG "SSL_CERT_FILE", "SSL_CERTFILE")},
    {OPTIONS_SERVER, {"--ssl-key-file", "--ssl-keyfile"}, "FILE", "its private key [in the certificate's file]",
     INTO(server.private_key_file), ENV(LLAMA_ARG "SSL_KEY_FILE", "SSL_KEYFILE")},
    {OPTIONS_SERVER, {"--cors-origins", "--allowed-origins"}, "ORIGIN,...", "let web pages from there call the server [none]",
     INTO(server.origins), ENV(LLAMA_ARG "CORS_ORIGINS")},
    {OPTIONS_SERVER, {"--cors-credentials", "--allow-credentials"}, INTO(server.allows_credentials),
     ENV(LLAMA_ARG "CORS_CREDENTIALS")},
    {OPTIONS_SERVER, {"--no-cors-credentials"}, INTO(server.allows_credentials), .store = store_opposite},
    {OPTIONS_SERVER, {"--allowed-hosts"}, "NAME,...", "answer to these names too, as behind a proxy",
     INTO(server.hosts)},
    {OPTIONS_SERVER, {"--max-queue"}, "N", "requests running or waiting; more get a 429 [1024]",
     INTO(server.limits.queue), .min = 1, .max = 1 << 20},
    {OPTIONS_SERVER, {"--max-connections"}, "N", "open connections; more get a 429 [4096]",
     INTO(server.limits.connections), .min = 1, .max = 1 << 20},
    {OPTIONS_SERVER, {"--max-body-memory"}, "SIZE", "for all large request bodies together [1G]",
     INTO(server.limits.body_memory), .max = 0x1p60, .store = store_size},
    {OPTIONS_SERVER, {"-to", "--timeout"}, "SECONDS", "cut off a client that is idle or stalled [600]",
     INTO(server.limits.timeout), .min = 0.125, .max = INT32_MAX, ENV(LLAMA_ARG "TIMEOUT")},
    {OPTIONS_SERVER, {"--drain-timeout"}, "SECONDS", "let requests finish after SIGTERM [30]",
     INTO(drain_seconds), .max = 86400},
    {OPTIONS_SERVER, {"-a", "--alias", "--model-alias"}, "NAME", "the model's name in the API",
     INTO(engine.alias), ENV(LLAMA_ARG "ALIAS", "MODEL_ALIAS")},
    {OPTIONS_SERVER, {"--context-shift"}, NULL, "drop a chat's oldest turns when it outgrows the context",
     INTO(engine.context_shift), ENV(LLAMA_ARG "CONTEXT_SHIFT")},
    {OPTIONS_SERVER, {"--no-context-shift"}, INTO(engine.context_shift), .store = store_opposite,
     ENV(LLAMA_ARG "NO_CONTEXT_SHIFT")},
    {OPTIONS_SERVER, {"--image-host"}, "HOST[:PORT]", "fetch image URLs from there; repeatable [none]",
     INTO(image_hosts)},
    {OPTIONS_SERVER, {"--embeddings", "--embedding"}, NULL, "embed with a chat model; embedding models need no flag",
     INTO(engine.embeds), ENV(LLAMA_ARG "EMBEDDINGS")},
    {OPTIONS_SERVER, {"--pooling"}, "TYPE", "mean, cls, last or rank [the model's]",
     INTO(engine.pooling), ONE_OF("mean", "cls", "last", "rank"), ENV(LLAMA_ARG "POOLING")},
    {OPTIONS_SERVER, {"--rerank", "--reranking"}, INTO(engine.pooling), .store = store_word, .hint = "rank",
     ENV(LLAMA_ARG "RERANKING")},
    {OPTIONS_SERVER, {"--config-file"}, "FILE", "more options, as JSON", INTO(config_file)},

    {OPTIONS_CHAT, {"--system", "--system-prompt", "-sys"}, "TEXT", "instructions for the whole chat",
     INTO(system)},
    {OPTIONS_CHAT, {"--image"}, "FILE", "goes with the first question; repeatable", INTO(images)},

    {REPLYING, {"--temp", "--temperature"}, "X", "0 picks the likeliest token [the model's]",
     INTO(replies.temperature), .max = 100, ENV(LLAMA_ARG "TEMPERATURE")},
    {REPLYING, {"--top-k"}, "N", "draw from the N likeliest tokens; 0 for all [the model's]",
     INTO(replies.top_k), .min = -1, .max = INT32_MAX, .store = store_or_zero, ENV(LLAMA_ARG "TOP_K")},
    {REPLYING, {"--top-p"}, "X", "or from those that add up to X [the model's]",
     INTO(replies.top_p), .max = 1, ENV(LLAMA_ARG "TOP_P")},
    {REPLYING, {"--min-p"}, "X", INTO(replies.min_p), .max = 1, ENV(LLAMA_ARG "MIN_P")},
    {REPLYING, {"--repeat-penalty"}, "X", INTO(replies.repeat_penalty), .min = 0.01, .max = 100,
     ENV(LLAMA_ARG "REPEAT_PENALTY")},
    {REPLYING, {"--repeat-last-n", "--last-n-tokens-size"}, "N", INTO(replies.repeat_last_n),
     .min = -1, .max = INT32_MAX, ENV("LAST_N_TOKENS_SIZE")},
    {REPLYING, {"--presence-penalty"}, "X", INTO(replies.presence_penalty), .min = -2, .max = 2,
     ENV(LLAMA_ARG "PRESENCE_PENALTY")},
    {REPLYING, {"--frequency-penalty"}, "X", INTO(replies.frequency_penalty), .min = -2, .max = 2,
     ENV(LLAMA_ARG "FREQUENCY_PENALTY")},
    {REPLYING, {"-s", "--seed"}, "N", "makes answers repeatable [random]",
     INTO(replies.seed), .min = -1, .max = (double)INT64_MAX},
    {REPLYING, {"-n", "--max-tokens", "--n-predict", "--predict"}, "N", "longest answer [no limit]",
     INTO(replies.max_tokens), .min = -1, .max = INT32_MAX, ENV(LLAMA_ARG "N_PREDICT")},
    {REPLYING, {"--keep"}, "N", INTO(replies.keep_tokens), .min = -1, .max = INT32_MAX},
    {REPLYING, {"--cache-reuse"}, "N", INTO(replies.min_moved_tokens), .max = INT32_MAX,
     ENV(LLAMA_ARG "CACHE_REUSE")},
    {REPLYING, {"--no-cache-prompt"}, INTO(replies.recompute), ENV(LLAMA_ARG "NO_CACHE_PROMPT")},
    {REPLYING, {"--cache-prompt"}, INTO(replies.recompute), .store = store_opposite,
     ENV(LLAMA_ARG "CACHE_PROMPT")},

    {OPTIONS_TOKENIZE, {"--no-bos"}, NULL, "leave out the beginning-of-sequence token",
     INTO(no_bos)},
    {OPTIONS_TOKENIZE, {"--parse-control"}, NULL, "read spelled-out control tokens as such",
     INTO(parse_control)},

    {OPTIONS_PERPLEXITY, {"-f", "--file"}, "FILE", "the text to score", INTO(text_file)},
    {OPTIONS_PERPLEXITY, {"-c", "--ctx-size", "--context"}, "N", "tokens in each chunk [512]",
     INTO(engine.context_tokens), .max = 1 << 24},
    {OPTIONS_PERPLEXITY, {"--chunks"}, "N", "stop after this many chunks [all]",
     INTO(chunks), .min = -1, .max = INT32_MAX},
    {OPTIONS_PERPLEXITY, {"--reference"}, "MODEL", "compare predictions with this model's",
     INTO(reference)},

    {OPTIONS_BENCH, {"-p", "--prompt"}, "TEXT", "measure this prompt",
     INTO(bench.prompt), .store = store_words, .hint = "--prefill N makes up a prompt of N tokens"},
    {OPTIONS_BENCH, {"-pf", "--prompt-file"}, "FILE...", "measure the prompts in these .jsonl files",
     INTO(bench.prompt_files), .takes_more = looks_like_jsonl},
    {OPTIONS_BENCH, {"-pi", "--prompt-index"}, "N...", "only these of them, counting from 0",
     INTO(bench.prompt_indexes), .max = INT32_MAX, .takes_more = looks_like_numbers},
    {OPTIONS_BENCH, {"--workload"}, "NAME", "made-up text: synthetic, chat or agent [synthetic]",
     INTO(bench.workload), ONE_OF("synthetic", "chat", "agent")},
    {OPTIONS_BENCH, {"--prefill"}, "N,...", "new prompt tokens in each request [512]",
     INTO(bench.prefill), .max = 1 << 24},
    {OPTIONS_BENCH, {"--decode", "-ic", "--infer-count"}, "N,...", "tokens in each reply; also -ic [128]",
     INTO(bench.decode), .max = 1 << 24},
    {OPTIONS_BENCH, {"--depth"}, "N,...", "tokens before the prompt, cached or shared [0]",
     INTO(bench.depth), .max = 1 << 24},
    {OPTIONS_BENCH, {"--streams", "-bs", "--batch-size", "--concurrency"}, "N,...", "requests at once; also -bs [1]",
     INTO(bench.streams), .min = 1, .max = 4096},
    {OPTIONS_BENCH, {"--rate", "--request-rate"}, "X,...", "or: random arrivals, this many a second",
     INTO(bench.rate), .min = 0.001, .max = 1e6},
    {OPTIONS_BENCH, {"--requests"}, "N", "requests or conversations an iteration [1 a stream]",
     INTO(bench.conversations), .min = 1, .max = 100000},
    {OPTIONS_BENCH, {"--turns"}, "N", "in each chat or agent conversation [8]",
     INTO(bench.turns), .min = 1, .max = 10000},
    {OPTIONS_BENCH, {"-n", "--num-iters"}, "N", "iterations after the warm-up [3]",
     INTO(bench.iterations), .max = 100000},
    {OPTIONS_BENCH, {"-s", "--seed"}, "N", "picks the made-up text and the arrivals [42]",
     INTO(bench.seed), .min = -1, .max = (double)INT64_MAX},
    {OPTIONS_BENCH, {"--apply-chat-template"}, NULL, "send each prompt as a chat message",
     INTO(bench.chat_template)},
    {OPTIONS_BENCH, {"--end-token-stopping"}, NULL, "let an end token cut a reply short",
     INTO(bench.end_token_stops)},
    {OPTIONS_BENCH, {"--url"}, "URL", "measure an OpenAI-compatible server instead", INTO(bench.url)},
    {OPTIONS_BENCH, {"--api-key"}, "KEY", "the server's bearer key", INTO(bench.api_key), .is_secret = true},
    {OPTIONS_BENCH, {"--disable-prompt-permutation"}, NULL, "let the server find prompts in its cache",
     INTO(bench.exact_prompts)},
    {OPTIONS_BENCH, {"-r", "--report"}, "FILE", "write a CSV report, with llm_bench's columns",
     INTO(bench.csv_file), .store = store_words, .hint = "-n N sets the number of iterations"},
    {OPTIONS_BENCH, {"-rj", "--report-json"}, "FILE", "write a JSON report", INTO(bench.json_file)},
    {OPTIONS_BENCH, {"--html"}, "FILE", "write an HTML report, with plots", INTO(bench.html_file)},
    {OPTIONS_BENCH, {"-od", "--output-dir"}, "DIR", "write the replies there", INTO(bench.text_folder)},
    {OPTIONS_BENCH, {"-f", "--framework"}, "NAME", "llm_bench's; changes nothing", INTO(bench.framework)},
    {OPTIONS_BENCH, {"-mc", "--memory-consumption"}, "N", "likewise: memory is always measured",
     INTO(bench.memory_mode), .max = 100},
    {OPTIONS_BENCH, {"--csv"}, NULL, "print the figures as CSV", INTO(bench.csv)},
    {OPTIONS_PERPLEXITY | OPTIONS_DOCTOR | OPTIONS_BENCH, {"--json"}, NULL, "print the figures as JSON",
     INTO(json)},

    {CHATTING, {"--chat-template", "--chat-format"}, "NAME", "a format such as chatml, or Jinja text [the model's]",
     INTO(engine.chat_template), .store = store_chat_format, ENV(LLAMA_ARG "CHAT_TEMPLATE", "CHAT_FORMAT")},
    {CHATTING, {"--chat-template-file"}, "FILE", "or: a Jinja file",
     INTO(engine.chat_template), .names_template = true, ENV(LLAMA_ARG "CHAT_TEMPLATE_FILE")},
    {CHATTING, {"--mmproj", "-mm", "--clip-model-path"}, "FILE", "the vision projector, or none [beside the model]",
     INTO(engine.projector), ENV(LLAMA_ARG "MMPROJ", "CLIP_MODEL_PATH")},
    {CHATTING, {"--image-max-tokens"}, "N", "what a Qwen model scales images down to [1024]",
     INTO(engine.max_image_tokens), .max = INT32_MAX, ENV(LLAMA_ARG "IMAGE_MAX_TOKENS")},
    {CHATTING, {"--no-mmproj", "--no-mmproj-auto"}, INTO(engine.projector), .store = store_word, .hint = "none",
     ENV(LLAMA_ARG "NO_MMPROJ")},
    {CHATTING, {"--lora", "--lora-path"}, "ADAPTER", "a LoRA adapter, used unless a request names another model",
     INTO(lora_paths), ENV("LORA_PATH")},
    {CHATTING, {"--lora-scaled"}, "ADAPTER:SCALE", INTO(scaled_loras), .takes_more = looks_like_scale},
    {OPTIONS_SERVER, {"--lora-modules"}, "NAME=ADAPTER...", "adapters for the requests that name them",
     INTO(named_loras), .takes_more = looks_like_named_adapter},
    {CHATTING, {"--spec"}, "MODE", "guess tokens ahead: auto or off [auto]",
     INTO(engine.speculation), .store = store_speculation},
    {CHATTING, {"-md", "--draft", "--model-draft", "--draft-model", "--spec-draft-model"}, "MODEL",
     "a smaller model that guesses too [none]", INTO(engine.draft_model), .store = store_draft_model,
     .hint = "--draft-max N limits a draft's length",
     ENV(LLAMA_ARG "SPEC_DRAFT_MODEL", LLAMA_ARG "MODEL_DRAFT", "DRAFT_MODEL")},
    {CHATTING, {"-hfd", "-hfrd", "--hf-repo-draft", "--spec-draft-hf"}, "MODEL", INTO(engine.draft_model),
     ENV(LLAMA_ARG "SPEC_DRAFT_HF_REPO", LLAMA_ARG "HFD_REPO")},
    {CHATTING, {"--draft-max", "--draft-n", "--spec-draft-n-max", "--draft-model-num-pred-tokens"}, "N",
     "the most tokens guessed in a step [automatic]", INTO(engine.max_draft_tokens), .max = 1024,
     .store = store_draft_limit,
     ENV(LLAMA_ARG "SPEC_DRAFT_N_MAX", LLAMA_ARG "DRAFT_MAX", "DRAFT_MODEL_NUM_PRED_TOKENS")},
    {CHATTING, {"--step-budget"}, "MS", "the longest that a prompt holds streams up [automatic]",
     INTO(engine.step_budget_ms), .min = 1, .max = 600000},

    {OPTIONS_ENGINE, {"-c", "--ctx-size", "--context", "--n-ctx"}, "N", "tokens for prompt and reply [automatic]",
     INTO(engine.context_tokens), .min = -1, .max = 1 << 24, .store = store_or_zero,
     ENV(LLAMA_ARG "CTX_SIZE", "N_CTX")},
    {OPTIONS_ENGINE | OPTIONS_QUANTIZE, {"-t", "--threads", "--n-threads"}, "N", "compute threads [automatic]",
     INTO(engine.threads), .min = -1, .max = 1024, .store = store_or_zero,
     ENV(LLAMA_ARG "THREADS", "N_THREADS")},
    {OPTIONS_ENGINE, {"--quant"}, "TYPE", "quantise 16- or 32-bit weights, as Q8_0 or Q4_K_M",
     INTO(engine.quant)},
    {OPTIONS_ENGINE, {"-ctk", "--cache-type-k", "--type-k"}, "TYPE", "cached keys: f16 or q8_0 [f16]",
     INTO(engine.key_type), .store = store_cache_type, ENV(LLAMA_ARG "CACHE_TYPE_K", "TYPE_K")},
    {OPTIONS_ENGINE, {"-ctv", "--cache-type-v", "--type-v"}, "TYPE", "cached values: f16 or q8_0 [f16]",
     INTO(engine.value_type), .store = store_cache_type, ENV(LLAMA_ARG "CACHE_TYPE_V", "TYPE_V")},
    {REPLYING, {"--cache-dir"}, "DIR", "keep computed prompts there across restarts",
     INTO(engine.cache_dir)},
    {REPLYING, {"--cache-dir-size"}, "SIZE", "the most that it holds, as 500M or 20G [8G]",
     INTO(engine.cache_dir_bytes), .max = 0x1p60, .store = store_size},
    {OPTIONS_ENGINE, {"-d", "--device"}, "NAME", "auto, cpu, or gpu (also cuda) [auto]",
     INTO(engine.device), ONE_OF("auto", "cpu", "cuda", "gpu")},
    {OPTIONS_ENGINE, {"-ngl", "--n-gpu-layers", "--gpu-layers"}, "N", "layers on the GPU, or all [auto]",
     INTO(engine.gpu_layers), .min = -1, .max = INT32_MAX, .store = store_layers,
     ENV(LLAMA_ARG "N_GPU_LAYERS", "N_GPU_LAYERS")},
    {OPTIONS_ENGINE, {"-ncmoe", "--n-cpu-moe"}, "N", "keep the first N layers' experts off the GPU [auto]",
     INTO(engine.cpu_expert_layers), .max = INT32_MAX, ENV(LLAMA_ARG "N_CPU_MOE")},
    {OPTIONS_ENGINE, {"-cmoe", "--cpu-moe"}, INTO(engine.cpu_expert_layers), .store = store_most,
     ENV(LLAMA_ARG "CPU_MOE")},
    {OPTIONS_ENGINE, {"--kernels"}, "NAME", "a kernel set, such as avx2 or scalar [the fastest]",
     INTO(engine.kernels)},

    {OPTIONS_GENERAL, {"-q", "--quiet", "--log-disable"}, NULL, "log only warnings and errors", INTO(quiet)},
    {OPTIONS_GENERAL, {"-v", "--verbose", "--log-verbose"}, NULL, "log details too", INTO(verbose)},
    {OPTIONS_GENERAL, {"-h", "--help"}, NULL, "show this help", INTO(help)},

    {IGNORE(NULL, always_on, "-fa", "--flash-attn"), .takes_more = looks_like_switch,
     ENV(LLAMA_ARG "FLASH_ATTN", "FLASH_ATTN")},
    {IGNORE(NULL, always_on, "--jinja", "--no-jinja"), ENV(LLAMA_ARG "JINJA")},
    {IGNORE(NULL, always_on, "--metrics"), ENV(LLAMA_ARG "ENDPOINT_METRICS")},
    {IGNORE(NULL, always_on, "--slots", "--no-slots"), ENV(LLAMA_ARG "ENDPOINT_SLOTS")},
    {IGNORE(NULL, always_on, "-cb", "--cont-batching", "-nocb", "--no-cont-batching"),
     ENV(LLAMA_ARG "CONT_BATCHING")},
    {IGNORE(NULL, always_on, "-kvu", "--kv-unified", "--no-kv-unified"), ENV(LLAMA_ARG "KV_UNIFIED")},
    {IGNORE(NULL, always_on, "--enable-lora")},
    {IGNORE("N", "every adapter stays loaded, whatever its rank", "--max-loras", "--max-lora-rank", "--max-cpu-loras")},
    {IGNORE(NULL, always_on, "--mul-mat-q"), ENV("MUL_MAT_Q")},
    {IGNORE(NULL, "any request may ask for logprobs", "--logits-all"), ENV("LOGITS_ALL")},
    {IGNORE("N", batching, "-np", "--parallel"), ENV(LLAMA_ARG "N_PARALLEL")},
    {IGNORE("N", batching, "-b", "--batch-size", "--n-batch"), ENV(LLAMA_ARG "BATCH", "N_BATCH")},
    {IGNORE("N", batching, "-ub", "--ubatch-size", "--n-ubatch"), ENV(LLAMA_ARG "UBATCH", "N_UBATCH")},
    {IGNORE(NULL, "a new request never interrupts another", "--interrupt-requests"),
     ENV("INTERRUPT_REQUESTS")},
    {IGNORE(NULL, caching, "--cache", "--swa-full"), ENV(LLAMA_ARG "SWA_FULL")},
    {IGNORE("TYPE", caching, "--cache-type"), ENV("CACHE_TYPE")},
    {IGNORE("SIZE", caching, "--cache-size", "-cram", "--cache-ram"), ENV(LLAMA_ARG "CACHE_RAM")},
    {IGNORE("VALUE", caching, "--slot-save-path", "-sps", "--slot-prompt-similarity", "-dt", "--defrag-thold")},
    {IGNORE(NULL, loading, "--mmap", "--no-mmap", "--use-mmap"),
     ENV(LLAMA_ARG "MMAP", LLAMA_ARG "NO_MMAP", "USE_MMAP")},
    {IGNORE(NULL, loading, "--mlock", "--use-mlock"), ENV(LLAMA_ARG "MLOCK", "USE_MLOCK")},
    {IGNORE(NULL, loading, "--warmup", "--no-warmup", "--no-repack", "--check-tensors")},
    {IGNORE("MODE", loading, "-lm", "--load-mode", "-fit", "--fit"), ENV(LLAMA_ARG "LOAD_MODE", LLAMA_ARG "FIT")},
    {IGNORE("N", "-t sets the threads for prompts too", "-tb", "--threads-batch", "--n-threads-batch"),
     ENV("N_THREADS_BATCH")},
    {IGNORE("VALUE", placing, "--numa", "--threads-http", "--prio", "--poll"),
     ENV(LLAMA_ARG "NUMA", LLAMA_ARG "THREADS_HTTP")},
    {IGNORE("N", placing, "-mg", "--main-gpu"), ENV(LLAMA_ARG "MAIN_GPU", "MAIN_GPU")},
    {IGNORE("MODE", placing, "-sm", "--split-mode"), ENV(LLAMA_ARG "SPLIT_MODE", "SPLIT_MODE")},
    {IGNORE("N,...", placing, "-ts", "--tensor-split"), .takes_more = looks_like_fraction,
     ENV(LLAMA_ARG "TENSOR_SPLIT", "TENSOR_SPLIT")},
    {IGNORE("VALUE", placing, "-ot", "--override-tensor")},
    {IGNORE(NULL, placing, "--offload-kqv", "-nkvo", "--no-kv-offload", "--no-mmproj-offload"),
     ENV("OFFLOAD_KQV")},
    {IGNORE(NULL, "the chat page is always served", "--webui", "--no-webui", "--ui", "--no-ui"),
     ENV(LLAMA_ARG "UI", LLAMA_ARG "WEBUI", LLAMA_ARG "NO_WEBUI")},
    {IGNORE(NULL, "/props can be read, and never changed", "--props")},
    {IGNORE("LIST", "an allowed origin may use any method and header", "--cors-methods", "--cors-headers",
            "--allowed-methods", "--allowed-headers"), ENV(LLAMA_ARG "CORS_METHODS", LLAMA_ARG "CORS_HEADERS")},
    {IGNORE(NULL, "keep-alives are comments, which clients skip", "--disable-ping-events"),
     ENV("DISABLE_PING_EVENTS")},
    {IGNORE("NAME", "the model's own tokenizer and template are used; see --chat-template-file",
            "--hf-pretrained-model-name-or-path", "--hf-tokenizer-config-path")},
    {IGNORE("NAME", "a request's reasoning_format chooses; by default, reasoning comes apart", "--reasoning-format"), ENV(LLAMA_ARG "THINK")},
    {IGNORE("N", "it tunes a feature that brisk lacks", "--mirostat-lr", "--mirostat-ent")},
    {IGNORE("X", "brisk tunes its drafts as it runs", "--draft-min", "--draft-n-min", "--spec-draft-n-min",
            "--draft-p-min", "--spec-draft-p-min")},
    {IGNORE("N", placing, "-ngld", "--gpu-layers-draft", "--n-gpu-layers-draft", "--spec-draft-ngl")},

    {REFUSE("FILE", "adapters apply to the model as it is loaded", "--lora-base"), ENV("LORA_BASE")},
    {REFUSE("FILE", "brisk has no control vectors", "--control-vector")},
    {REFUSE(NULL, "name it with --lora-modules, and choose it by a request's model", "--lora-init-without-apply")},
    {REFUSE(NULL, "use 'brisk tokenize'", "--vocab-only"), ENV("VOCAB_ONLY")},
    {REFUSE("X", no_rope, "--rope-freq-base"), .off = "0", ENV(LLAMA_ARG "ROPE_FREQ_BASE", "ROPE_FREQ_BASE")},
    {REFUSE("X", no_rope, "--rope-freq-scale", "--rope-scale"), .off = "0",
     ENV(LLAMA_ARG "ROPE_FREQ_SCALE", LLAMA_ARG "ROPE_SCALE", "ROPE_FREQ_SCALE")},
    {REFUSE("TYPE", no_rope, "--rope-scaling", "--rope-scaling-type"), .off = "-1",
     ENV(LLAMA_ARG "ROPE_SCALING_TYPE", "ROPE_SCALING_TYPE")},
    {REFUSE("N", no_rope, "--yarn-orig-ctx"), .off = "0", ENV(LLAMA_ARG "YARN_ORIG_CTX", "YARN_ORIG_CTX")},
    {REFUSE("X", no_rope, "--yarn-ext-factor"), .off = "-1", ENV(LLAMA_ARG "YARN_EXT_FACTOR", "YARN_EXT_FACTOR")},
    {REFUSE("X", no_rope, "--yarn-attn-factor"), .off = "1", ENV(LLAMA_ARG "YARN_ATTN_FACTOR", "YARN_ATTN_FACTOR")},
    {REFUSE("X", no_rope, "--yarn-beta-fast"), .off = "32", ENV(LLAMA_ARG "YARN_BETA_FAST", "YARN_BETA_FAST")},
    {REFUSE("X", no_rope, "--yarn-beta-slow"), .off = "1", ENV(LLAMA_ARG "YARN_BETA_SLOW", "YARN_BETA_SLOW")},
    {REFUSE("KEY=VALUE", "edit the model's file instead", "--override-kv", "--kv-overrides"), ENV("KV_OVERRIDES")},
    {REFUSE("X", no_sampler, "--mirostat", "--dry-multiplier", "--xtc-probability", "--dynatemp-range"), .off = "0"},
    {REFUSE("X", no_sampler, "--typical", "--typical-p"), .off = "1"},
    {REFUSE("GRAMMAR", "give it in each request, as grammar or json_schema", "--grammar", "--grammar-file", "-j", "--json-schema")},
    {REFUSE("JSON", "send chat_template_kwargs with each request", "--chat-template-kwargs"),
     ENV(LLAMA_ARG "CHAT_TEMPLATE_KWARGS", "CHAT_TEMPLATE_KWARGS")},
    {REFUSE("VALUE", "have a proxy check clients' certificates", "--ssl-ca-certs", "--ssl-cert-reqs"), .off = "0"},
    {REFUSE("PATH", "have a proxy strip the prefix", "--api-prefix", "--root-path"), ENV(LLAMA_ARG "API_PREFIX")},
    {REFUSE("TOKEN", "put the token in HF_TOKEN", "-hft", "--hf-token")},
    {REFUSE(NULL, "set HF_HUB_OFFLINE=1", "--offline"), ENV(LLAMA_ARG "OFFLINE")},
    {REFUSE("URL", "download the file, or name its hub repository", "-mu", "--model-url", "-mmu", "--mmproj-url"),
     ENV(LLAMA_ARG "MODEL_URL", LLAMA_ARG "MMPROJ_URL")},
    {REFUSE("SERVERS", "brisk runs on one machine", "--rpc", "--rpc-servers"), ENV(LLAMA_ARG "RPC")},
    {0},
};
// clang-format on

_Static_assert(COUNT_OF(option_table) <= MAX_OPTIONS, "raise MAX_OPTIONS");

static bool option_is_named(const option *entry, const char *name) {
    for (int i = 0; i < MAX_NAMES; i++) {
        const char *known = entry->names[i];
        if (known && strcmp(known, name) == 0)
            return true;
    }
    return false;
}

const option *option_find(unsigned groups, const char *name) {
    for (const option *entry = option_table; entry->groups; entry++)
        if ((entry->groups & groups) && option_is_named(entry, name))
            return entry;
    return NULL;
}
