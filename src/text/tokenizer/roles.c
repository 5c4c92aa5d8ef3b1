// Recognises, by their spelling, the tokens that end generation or give a chat its structure.
#include <ctype.h>

#include "text/tokenizer/parts.h"

static const char *const end_spellings[] = {
    "<|eot_id|>",
    "<|eom_id|>",
    "<|im_end|>",
    "<|end|>",
    "<|endoftext|>",
    "<|end_of_text|>",
    "<end_of_turn>",
    "<end_of_utterance>",
    "<|return|>",
    "<|call|>",
    "<EOT>",
    "_<EOT>",
    "[EOT]",
    "[EOS]",
    "</s>",
    "<eos>",
    "<turn|>",
    "<|tool_response>",
    "<｜end▁of▁sentence｜>",
    "<|fim_pad|>",
    "<|repo_name|>",
    "<|file_sep|>",
};

static const char *const turn_spellings[] = {
    "<start_of_turn>",
    "<|turn>",
    "[INST]",
    "[/INST]",
    "[SYSTEM_PROMPT]",
    "[/SYSTEM_PROMPT]",
    // Gemma 4's GGUF files do not call these special.
    "<|channel>",
    "<channel|>",
    "<|tool_call>",
    "<tool_call|>",
    "<tool_response|>",
    "<|\"|>",
};

static bool is_listed(text_view spelling, const char *const *list, size_t count) {
    if (spelling.length == 0 ||
        (spelling.data[spelling.length - 1] != '>' && spelling.data[spelling.length - 1] != ']'))
        return false;
    for (size_t i = 0; i < count; i++)
        if (text_view_is(spelling, list[i]))
            return true;
    return false;
}

bool spelling_ends_generation(text_view spelling) {
    return is_listed(spelling, end_spellings, COUNT_OF(end_spellings));
}

static bool is_bracketed_name(text_view spelling, const char *opening, const char *closing) {
    size_t size = strlen(opening);
    return spelling.length > 2 * size && memcmp(spelling.data, opening, size) == 0 &&
           memcmp(spelling.data + spelling.length - size, closing, size) == 0 &&
           isalpha((uint8_t)spelling.data[size]);
}

// Command R and DeepSeek do not call their role markers special, so a user could type a turn.
// Tags such as <think> and <tool_call> are not markers: they belong in the text of a message.
static bool marks_a_turn(text_view spelling) {
    return is_bracketed_name(spelling, "<|", "|>") || is_bracketed_name(spelling, "<｜", "｜>") ||
           is_listed(spelling, turn_spellings, COUNT_OF(turn_spellings));
}

int32_t token_draft_find(const token_draft *draft, const char *spelling) {
    size_t length = strlen(spelling);
    for (int32_t token = 0; token < draft->count; token++) {
        const token_entry *entry = &draft->entries[token];
        if (entry->flags && entry->spelling.length == length &&
            memcmp(entry->spelling.data, spelling, length) == 0)
            return token;
    }
    return -1;
}

void token_draft_mark_end(token_draft *draft, int32_t token) {
    if (token >= 0)
        draft->entries[token].flags |= TOKEN_END;
}

static bool ends_generation(const token_entry *entry, bool has_channels, bool starts_with_s) {
    if (!spelling_ends_generation(entry->spelling))
        return false;
    // In gpt-oss, <|end|> closes one channel of a reply. In Gemma and Qwen, </s> is HTML.
    if (text_view_is(entry->spelling, "<|end|>"))
        return !has_channels;
    if (text_view_is(entry->spelling, "</s>"))
        return starts_with_s || entry->flags & TOKEN_CONTROL;
    return true;
}

void token_draft_assign_roles(token_draft *draft, int32_t bos) {
    bool has_channels =
        token_draft_find(draft, "<|return|>") >= 0 && token_draft_find(draft, "<|call|>") >= 0;
    bool starts_with_s = bos >= 0 && text_view_is(draft->entries[bos].spelling, "<s>");
    for (int32_t token = 0; token < draft->count; token++) {
        token_entry *entry = &draft->entries[token];
        if (!entry->flags)
            continue;
        if (ends_generation(entry, has_channels, starts_with_s))
            entry->flags |= TOKEN_END | TOKEN_ADDED;
        if (entry->flags & TOKEN_ADDED &&
            (entry->flags & TOKEN_END || token == bos || marks_a_turn(entry->spelling)))
            entry->flags |= TOKEN_CONTROL;
        // Otherwise content could reach a control token by merging.
        if (entry->flags & TOKEN_CONTROL)
            entry->flags &= ~TOKEN_MERGED;
    }
}
