// Nothing is assumed of a pattern that is not one of those written in presets.
#include "text/tokenizer/seams.h"

#include "text/tokenizer/presets.h"

static bool words_end_at_spaces(const splitter *words) {
    return split_preset_matching(words, false, false) ||
           (words->count == 1 && strcmp(words->stages[0].pattern, METASPACE_PATTERN) == 0);
}

void seam_set_init(seam_set *seams, const splitter *words, const merge_rules *rules,
                   const token_table *table) {
    bool by_pattern = words_end_at_spaces(words);
    // With no pattern, merger_encode itself cuts wherever no token reaches across.
    bool by_tokens =
        words->count == 0 && table->alphabet == ALPHABET_TEXT && !rules->keeps_whole_words;
    for (int byte = 0; byte < 256; byte++) {
        bool is_letter = (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z');
        seams->follows[byte] =
            is_letter && (by_pattern || (by_tokens && !table->precedes_space[byte]));
    }
}

size_t seam_set_find(const seam_set *seams, text_view text, size_t from) {
    for (size_t at = from; at < text.length; at++)
        if (text.data[at] == ' ' && seams->follows[(uint8_t)text.data[at - 1]])
            return at;
    return text.length;
}
