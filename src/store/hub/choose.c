// Choosing, by name alone, the files of a repository that make one model.
#include "store/hub/repo.h"

#include <ctype.h>
#include <strings.h>

#include "store/locate.h"
#include "store/projectors.h"
#include "store/shards.h"

static const char PEFT_SETTINGS[] = "adapter_config.json",
                  PEFT_WEIGHTS[] = "adapter_model.safetensors";

// The usual balance of size and quality first, then larger ones, then smaller.
static const char *const PREFERRED[] = {
    "Q4_K_M",    "Q4_K_XL", "Q4_K",   "Q4_K_S", "IQ4_XS", "IQ4_NL", "Q4_0", "MXFP4",
    "MXFP4_MOE", "Q4_1",    "Q5_K_M", "Q5_K_S", "Q5_0",   "Q5_1",   "Q6_K", "Q8_0",
    "Q3_K_L",    "Q3_K_M",  "Q3_K_S", "BF16",   "F16",    "FP16",   "F32"};

static bool starts_label(const char *text) {
    static const char *const STARTS[] = {"Q", "IQ", "TQ", "F", "FP", "BF", "MXFP"};
    for (size_t i = 0; i < COUNT_OF(STARTS); i++) {
        size_t length = strlen(STARTS[i]);
        if (strncasecmp(text, STARTS[i], length) == 0 && isdigit((unsigned char)text[length]))
            return true;
    }
    return false;
}

static bool starts_word(const char *path, const char *at) {
    return at == path || strchr("-._/", at[-1]);
}

// The last word of the path that names a quantisation, or else the whole path.
static text_view label_of(const char *path) {
    text_view label = {path, strlen(path)};
    for (const char *at = path; *at; at++) {
        if (starts_word(path, at) && starts_label(at)) {
            label = (text_view){at, strcspn(at, "-./")};
            at += label.length - 1;
        }
    }
    return label;
}

// quant is the label, perhaps with the words before it as in UD-Q4_K_XL, or the file's name.
static bool has_quant(const char *path, const char *quant) {
    text_view label = label_of(path);
    size_t length = strlen(quant), end = label.data + label.length - path;
    if (length >= label.length && length <= end && starts_word(path, path + end - length) &&
        strncasecmp(path + end - length, quant, length) == 0)
        return true;
    return strcasecmp(path, quant) == 0 || strcasecmp(path_name(path), quant) == 0;
}

// Of several, the shortest name is the plain model and not a variant. quant may be NULL for any.
static const char *find_gguf(const name_list *paths, const char *quant) {
    const char *best = NULL;
    for (size_t i = 0; i < paths->count; i++) {
        const char *path = paths->names[i];
        if (is_gguf_model_name(path) && (!quant || has_quant(path, quant)) &&
            (!best || strlen(path) < strlen(best)))
            best = path;
    }
    return best;
}

static bool refuse_quant(const hub_repo *repo, const name_list *paths, brisk_error *error) {
    name_list labels = {0};
    buffer text = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < paths->count; i++) {
        if (!is_gguf_model_name(paths->names[i]))
            continue;
        text_view label = label_of(paths->names[i]);
        buffer_truncate(&text, 0);
        buffer_append(&text, label.data, label.length);
        ok = !text.failed && name_list_add(&labels, text.data, error);
    }
    name_list_sort(&labels);
    buffer_truncate(&text, 0);
    for (size_t i = 0; i < labels.count; i++)
        buffer_printf(&text, "%s%s", i ? ", " : "", labels.names[i]);
    if (ok && !text.failed)
        error_set(error, BRISK_NOT_FOUND, "%s has no %s; it offers %s", repo->id, repo->quant,
                  text.data);
    else
        error_no_memory(error);
    name_list_free(&labels);
    buffer_free(&text);
    return false;
}

static bool choose_gguf(const hub_repo *repo, const name_list *paths, name_list *chosen,
                        brisk_error *error) {
    const char *path = NULL;
    for (size_t i = 0; !repo->quant && !path && i < COUNT_OF(PREFERRED); i++)
        path = find_gguf(paths, PREFERRED[i]);
    if (!path)
        path = find_gguf(paths, repo->quant);
    if (!path)
        return refuse_quant(repo, paths, error);
    if (!shards_list(path, chosen, error))
        return false;
    for (size_t i = 0; i < chosen->count; i++)
        if (!name_list_has(paths, chosen->names[i]))
            return error_set(error, BRISK_BAD_MODEL,
                             "%s lacks the shard %s; choose another quantisation", repo->id,
                             chosen->names[i]);
    return true;
}

static bool add_projector(const name_list *paths, name_list *chosen, brisk_error *error) {
    const char *best = NULL;
    for (size_t i = 0; i < paths->count; i++) {
        const char *path = paths->names[i];
        if (is_projector_name(path) && (!best || projector_precedes(chosen->names[0], path, best)))
            best = path;
    }
    return !best || name_list_add(chosen, best, error);
}

// Leaves out copies in other layouts, such as consolidated.safetensors and original/.
static bool is_weights_name(const char *path) {
    return strncmp(path, "model", 5) == 0 && !strchr(path, '/') &&
           path_has_suffix(path, ".safetensors");
}

static bool has_safetensors_model(const name_list *paths) {
    for (size_t i = 0; i < paths->count; i++)
        if (is_weights_name(paths->names[i]))
            return name_list_has(paths, "config.json");
    return false;
}

static bool add_if_present(const name_list *paths, const char *path, name_list *chosen,
                           brisk_error *error) {
    return !name_list_has(paths, path) || name_list_add(chosen, path, error);
}

static bool choose_safetensors(const name_list *paths, name_list *chosen, brisk_error *error) {
    static const char *const SMALL[] = {"config.json",
                                        "generation_config.json",
                                        "tokenizer_config.json",
                                        "special_tokens_map.json",
                                        "chat_template.jinja",
                                        "chat_template.json",
                                        "tokenizer.json",
                                        "preprocessor_config.json",
                                        "processor_config.json",
                                        "modules.json",
                                        "1_Pooling/config.json",
                                        "sentence_bert_config.json",
                                        "config_sentence_transformers.json"};
    static const char *const OLD_TOKENIZER[] = {"tokenizer.model", "added_tokens.json",
                                                "vocab.json", "merges.txt"};
    bool ok = true;
    for (size_t i = 0; ok && i < COUNT_OF(SMALL); i++)
        ok = add_if_present(paths, SMALL[i], chosen, error);
    if (!name_list_has(paths, "tokenizer.json"))
        for (size_t i = 0; ok && i < COUNT_OF(OLD_TOKENIZER); i++)
            ok = add_if_present(paths, OLD_TOKENIZER[i], chosen, error);
    if (name_list_has(paths, SAFETENSORS_SINGLE))
        return ok && name_list_add(chosen, SAFETENSORS_SINGLE, error);
    ok = ok && add_if_present(paths, SAFETENSORS_INDEX, chosen, error);
    for (size_t i = 0; ok && i < paths->count; i++)
        ok = !is_weights_name(paths->names[i]) || name_list_add(chosen, paths->names[i], error);
    return ok;
}

bool hub_choose(const hub_repo *repo, const name_list *paths, name_list *chosen, const char **entry,
                brisk_error *error) {
    *entry = "";
    if (repo->options.is_adapter && !repo->quant && name_list_has(paths, PEFT_SETTINGS) &&
        name_list_has(paths, PEFT_WEIGHTS))
        return name_list_add(chosen, PEFT_SETTINGS, error) &&
               name_list_add(chosen, PEFT_WEIGHTS, error);
    bool safetensors = has_safetensors_model(paths);
    if (safetensors && !repo->quant)
        return choose_safetensors(paths, chosen, error);
    if (find_gguf(paths, NULL)) {
        if (!choose_gguf(repo, paths, chosen, error) || !add_projector(paths, chosen, error))
            return false;
        *entry = chosen->names[0];
        return true;
    }
    if (safetensors)
        return error_set(error, BRISK_INVALID_ARGUMENT,
                         "%s has safetensors weights and no GGUF files; drop :%s, and use --quant "
                         "%s to quantise on load",
                         repo->id, repo->quant, repo->quant);
    return error_set(error, BRISK_BAD_MODEL,
                     "%s has no GGUF model, and no safetensors model with a config.json; look for "
                     "a conversion of it",
                     repo->id);
}

bool hub_choice_is_final(const hub_repo *repo, const char *entry) {
    return repo->quant || has_quant(entry, PREFERRED[0]);
}
