// Each family's patterns, as its tokenizer.json gives them.
#include "text/tokenizer/presets.h"

#define CONTRACTION "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
#define LEAD "[^\\r\\n\\p{L}\\p{N}]?"
#define SIGNS " ?[^\\s\\p{L}\\p{N}]+"
#define SPACES "\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"
#define UPPER "[\\p{Lu}\\p{Lt}\\p{Lm}\\p{Lo}\\p{M}]"
#define LOWER "[\\p{Ll}\\p{Lm}\\p{Lo}\\p{M}]"
#define LOWER_WORD LEAD UPPER "*" LOWER "+"
#define UPPER_WORD LEAD UPPER "+" LOWER "*"
#define ASIAN_RUN "[\\x{800}-\\x{9FA5}\\x{AC00}-\\x{D7FF}]+"

#define LLAMA3 CONTRACTION "|" LEAD "\\p{L}+|\\p{N}{1,3}|" SIGNS "[\\r\\n]*|" SPACES
#define QWEN2 CONTRACTION "|" LEAD "\\p{L}+|\\p{N}|" SIGNS "[\\r\\n]*|" SPACES
#define QWEN35                                                                                     \
    CONTRACTION "|" LEAD "[\\p{L}\\p{M}]+|\\p{N}| ?[^\\s\\p{L}\\p{M}\\p{N}]+[\\r\\n]*|" SPACES
#define GPT4O                                                                                      \
    LOWER_WORD CONTRACTION "?|" UPPER_WORD CONTRACTION "?|\\p{N}{1,3}|" SIGNS "[\\r\\n/]*|" SPACES
#define TEKKEN LOWER_WORD "|" UPPER_WORD "|\\p{N}|" SIGNS "[\\r\\n/]*|" SPACES
#define DEEPSEEK3                                                                                  \
    "[!-/:-@\\[-`{-~][A-Za-z]+|[^\\r\\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+|"                       \
    " ?[\\p{P}\\p{S}]+[\\r\\n]*|" SPACES
#define DEEPSEEK_SIGNS                                                                             \
    "\\s?[!-/:-~\\x{FF01}-\\x{FF0F}\\x{FF1A}-\\x{FF5E}\\x{2018}-\\x{201F}\\x{3000}-\\x{3002}]+"
// The look-behind keeps a long run of spaces from being scanned again from each of them.
#define TRAILING_SPACES "(?<!\\s)\\s+$"

// Seams rely on this of every preset: an ASCII letter that a space follows ends a word, and no
// match takes in both, or looks from one to the other before they have been parted.
static const split_preset presets[] = {
    {.names = {"llama-bpe", "llama3", "llama-v3", "falcon3", "lfm2"},
     .patterns = {LLAMA3},
     .keeps_whole_words = true,
     .adds_bos = true},
    {.names = {"smaug-bpe", "dbrx"}, .patterns = {LLAMA3}},
    {.names = {"glm4"}, .patterns = {LLAMA3}, .keeps_whole_words = true},
    {.names = {"qwen2", "deepseek-r1-qwen"}, .patterns = {QWEN2}, .composes = true},
    {.names = {"stablelm2"}, .patterns = {QWEN2}},
    {.names = {"qwen35"}, .patterns = {QWEN35}},
    {.names = {"gpt-2", "phi-2", "mpt", "olmo"}, .patterns = {GPT2_PATTERN}},
    {.names = {"smollm", "starcoder", "refact", "command-r"}, .patterns = {"\\p{N}", GPT2_PATTERN}},
    {.names = {"gpt-4o", "llama4"}, .patterns = {GPT4O}},
    {.names = {"tekken", "pixtral"},
     .patterns = {TEKKEN},
     .keeps_whole_words = true,
     .adds_bos = true},
    {.names = {"deepseek-v3"},
     .patterns = {"\\p{N}{1,3}", "[\\x{4E00}-\\x{9FA5}\\x{3040}-\\x{30FF}]+", DEEPSEEK3}},
    {.names = {"deepseek-coder"},
     .patterns = {"[\\r\\n]", "\\s?\\p{L}+", "\\s?\\p{P}+", ASIAN_RUN, "\\p{N}"}},
    {.names = {"deepseek-llm"},
     .patterns = {"[\\r\\n]", "\\s?[\\p{Lu}\\p{Ll}\\p{Lt}]+", DEEPSEEK_SIGNS, TRAILING_SPACES,
                  ASIAN_RUN, "\\p{N}+"}},
    {.names = {"falcon"}, .patterns = {"[\\p{P}$+<=>^~|`]+", GPT2_PATTERN, "[0-9]{3}"}},
    {.names = {"default"}, .patterns = {"[\\p{P}$+<=>^~|]+", GPT2_PATTERN, "\\p{N}+", "[0-9]{3}"}},
};

const split_preset *split_preset_named(const char *name) {
    for (const split_preset *preset = presets; preset < presets + COUNT_OF(presets); preset++)
        for (size_t i = 0; i < COUNT_OF(preset->names) && preset->names[i]; i++)
            if (strcmp(preset->names[i], name) == 0)
                return preset;
    return NULL;
}

static bool has_patterns(const split_preset *preset, const splitter *chain) {
    for (size_t i = 0; i < chain->count; i++)
        if (!preset->patterns[i] || strcmp(preset->patterns[i], chain->stages[i].pattern) != 0)
            return false;
    return chain->count == SPLIT_MAX_STAGES || !preset->patterns[chain->count];
}

const split_preset *split_preset_matching(const splitter *chain, bool keeps_whole_words,
                                          bool composes) {
    const split_preset *closest = NULL;
    int most_shared = -1;
    for (const split_preset *preset = presets; preset < presets + COUNT_OF(presets); preset++) {
        int shared =
            (preset->keeps_whole_words == keeps_whole_words) + (preset->composes == composes);
        if (shared > most_shared && has_patterns(preset, chain)) {
            closest = preset;
            most_shared = shared;
        }
    }
    return closest;
}
