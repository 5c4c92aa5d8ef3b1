// The names are llama-cpp-python's and llama-server's.
#include "text/chat_formats.h"

#include <strings.h>

#include "base/buffer.h"
#include "base/suggest.h"

// clang-format off
// Jinja would trim the white space of bare text next to a tag.
#define SAY(text) "{{ \"" text "\" }}"
#define TURN(before, after) SAY(before) "{{ message.content }}" SAY(after)
#define TRIMMED_TURN(before, after) SAY(before) "{{ message.content | trim }}" SAY(after)
#define ROLE(before) SAY(before) "{{ message.role }}"
#define OPENING(text) "{% if add_generation_prompt %}" SAY(text) "{% endif %}"
#define UNLESS_INSTRUCTED(text) "{% if messages[0].role != 'system' %}" SAY(text) "{% endif %}"
#define EACH(turn) "{% for message in messages %}" turn "{% endfor %}"
// A tool's result counts as the user's. With an empty `system`, the renderer puts instructions
// into the user's turn.
#define BY_ROLE(system, user, assistant)                                                           \
    EACH("{% if message.role == 'system' %}" system                                                \
         "{% elif message.role == 'assistant' %}" assistant "{% else %}" user "{% endif %}")

#define CHATML EACH(ROLE("<|im_start|>") TURN("\n", "<|im_end|>\n")) OPENING("<|im_start|>assistant\n")
#define BARRED_ROLES(end) EACH(ROLE("<|") TURN("|>\n", "") end SAY("\n")) OPENING("<|assistant|>\n")
#define LLAMA2(system, after_reply)                                                                \
    SAY("[INST] ")                                                                                 \
    BY_ROLE(system, TURN("", " [/INST]"),                                                          \
            TURN("", "</s>") "{% if not loop.last %}" SAY(after_reply "[INST] ") "{% endif %}")
#define LLAMA2_SYSTEM TURN("<<SYS>>\n", "\n<</SYS>>\n\n")
#define MISTRAL_V7(gap)                                                                            \
    BY_ROLE(TURN("[SYSTEM_PROMPT]" gap, "[/SYSTEM_PROMPT]"), TURN("[INST]" gap, "[/INST]"),        \
            TURN(gap, "</s>"))
#define VICUNA(person)                                                                             \
    UNLESS_INSTRUCTED("A chat between a curious " person " and an artificial intelligence "        \
                      "assistant. The assistant gives helpful, detailed, and polite answers to "   \
                      "the " person "'s questions. ")                                              \
    BY_ROLE(TURN("", " "), TURN("USER: ", " "), TURN("ASSISTANT: ", "</s>")) OPENING("ASSISTANT:")
#define COMMAND_R_TURN(role)                                                                       \
    TRIMMED_TURN("<|START_OF_TURN_TOKEN|><|" role "_TOKEN|>", "<|END_OF_TURN_TOKEN|>")

static const chat_format formats[] = {
    {{"alpaca"},
     BY_ROLE(TURN("", "\n\n"), TURN("### Instruction: ", "\n\n"), TURN("### Response: ", "</s>"))
     OPENING("### Response:"),
     .stops = {"</s>", "### Instruction:"}},
    {{"chatml", "nanollava"}, CHATML, .stops = {"<|im_end|>"}},
    {{"command-r"},
     BY_ROLE(COMMAND_R_TURN("SYSTEM"), COMMAND_R_TURN("USER"), COMMAND_R_TURN("CHATBOT"))
     OPENING("<|START_OF_TURN_TOKEN|><|CHATBOT_TOKEN|>"),
     .stops = {"<|END_OF_TURN_TOKEN|>"}},
    {{"deepseek"},
     BY_ROLE(TURN("", ""), TURN("### Instruction:\n", "\n"), TURN("### Response:\n", "\n<|EOT|>\n"))
     OPENING("### Response:\n"),
     .stops = {"<|EOT|>"}},
    {{"falcon3"}, BARRED_ROLES(""), .stops = {"<|user|>"}},
    {{"gemma"},
     BY_ROLE("", TRIMMED_TURN("<start_of_turn>user\n", "<end_of_turn>\n"),
             TRIMMED_TURN("<start_of_turn>model\n", "<end_of_turn>\n"))
     OPENING("<start_of_turn>model\n"),
     .stops = {"<end_of_turn>"}},
    {{"llama2"}, LLAMA2(TURN("", "\n"), ""), .stops = {"</s>"}},
    {{"llama2-sys"}, LLAMA2(LLAMA2_SYSTEM, ""), .stops = {"</s>"}},
    {{"llama-2", "llama2-sys-bos"}, LLAMA2(LLAMA2_SYSTEM, "<s>"), .stops = {"</s>"}},
    {{"llama-3", "llama3", "llama-3-vision-alpha"},
     EACH(ROLE("<|start_header_id|>") TRIMMED_TURN("<|end_header_id|>\n\n", "<|eot_id|>"))
     OPENING("<|start_header_id|>assistant<|end_header_id|>\n\n"),
     .stops = {"<|eot_id|>"}},
    {{"llava-1-5"}, VICUNA("human"), .stops = {"</s>"}},
    // LLaVA 1.6 was trained on Mistral, Yi and Vicuna, and only the last comes with no template.
    {{"llava-1-6"}, VICUNA("human"), .stops = {"</s>"}, .yields = true},
    {{"mistral-instruct"}, BY_ROLE("", TURN("[INST] ", " [/INST]"), TURN("", "</s>")),
     .stops = {"</s>"}},
    {{"mistral-v1"}, BY_ROLE("", TURN(" [INST] ", " [/INST]"), TURN(" ", "</s>")),
     .stops = {"</s>"}},
    {{"mistral-v3"}, BY_ROLE("", TURN("[INST] ", "[/INST]"), TRIMMED_TURN(" ", "</s>")),
     .stops = {"</s>"}},
    {{"mistral-v3-tekken"}, BY_ROLE("", TURN("[INST]", "[/INST]"), TURN("", "</s>")),
     .stops = {"</s>"}},
    {{"mistral-v7"}, MISTRAL_V7(" "), .stops = {"</s>"}},
    {{"mistral-v7-tekken"}, MISTRAL_V7(""), .stops = {"</s>"}},
    {{"openchat"},
     BY_ROLE(TURN("", "<|end_of_turn|>"), TURN("GPT4 Correct User: ", "<|end_of_turn|>"),
             TURN("GPT4 Correct Assistant: ", "<|end_of_turn|>"))
     OPENING("GPT4 Correct Assistant:"),
     .stops = {"<|end_of_turn|>"}},
    {{"phi3"}, BARRED_ROLES(SAY("<|end|>")), .stops = {"<|end|>"}},
    {{"phi4"},
     EACH(ROLE("<|im_start|>") TURN("<|im_sep|>", "<|im_end|>"))
     OPENING("<|im_start|>assistant<|im_sep|>"),
     .stops = {"<|im_end|>"}},
    {{"qwen"}, UNLESS_INSTRUCTED("<|im_start|>system\nYou are a helpful assistant.<|im_end|>\n") CHATML,
     .stops = {"<|im_end|>", "<|endoftext|>"}},
    {{"vicuna"}, VICUNA("user"), .stops = {"</s>"}},
    {{"vicuna-orca"},
     BY_ROLE(TURN("SYSTEM: ", "\n"), TURN("USER: ", "\n"), TURN("ASSISTANT: ", "</s>\n"))
     OPENING("ASSISTANT:"),
     .stops = {"</s>"}},
    {{"zephyr"}, BARRED_ROLES("{{ eos_token }}"), .stops = {"</s>", "<|user|>"}},

    {{"mtmd", "smolvlm", "hf-autotokenizer", "hf-tokenizer-config"}, .source = NULL},
    {{"gemma4", "minicpm-v-2.6", "qwen2.5-vl"}, .source = NULL},
};
// clang-format on

static const chat_format *format_find(const char *name) {
    for (const chat_format *entry = formats; entry < formats + COUNT_OF(formats); entry++)
        for (int i = 0; i < CHAT_FORMAT_MAX_NAMES && entry->names[i]; i++)
            if (strcasecmp(entry->names[i], name) == 0)
                return entry;
    return NULL;
}

static bool fail_unknown(const char *name, brisk_error *error) {
    suggestion nearest = {.typed = name};
    buffer known = {0};
    for (const chat_format *entry = formats; entry < formats + COUNT_OF(formats); entry++) {
        for (int i = 0; i < CHAT_FORMAT_MAX_NAMES && entry->names[i]; i++)
            suggestion_offer(&nearest, entry->names[i]);
        if (entry->source)
            buffer_printf(&known, "%s, ", entry->names[0]);
    }
    if (known.failed)
        error_no_memory(error);
    else
        error_field(
            error, "chat_template",
            "unknown chat format '%.60s'; %s%s%s from %sor leave it out for the model's own", name,
            nearest.best ? "did you mean '" : "", nearest.best ? nearest.best : "",
            nearest.best ? "'? Choose" : "choose", known.data);
    buffer_free(&known);
    return false;
}

bool chat_format_is_jinja(const char *text) {
    return strstr(text, "{{") || strstr(text, "{%");
}

bool chat_format_choose(const char *choice, chat_format *out, brisk_error *error) {
    *out = (chat_format){.source = choice};
    if (!choice || chat_format_is_jinja(choice))
        return true;
    const chat_format *named = format_find(choice);
    if (!named)
        return fail_unknown(choice, error);
    *out = *named;
    return true;
}
