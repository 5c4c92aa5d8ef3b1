// Finds a template's quirks by rendering small conversations and looking for their words.
#include "text/chat_render.h"

// Real templates use under a hundredth of these.
static const render_limits PROBE_LIMITS = {.steps = 500000, .bytes = 4 << 20, .output = 1 << 20};

#define FIRST_WORD PROBE_ARGUMENT
#define SECOND_WORD "probeBeta"
#define DESCRIPTION "probeGamma"

static const char probe_tools[] =
    "[{\"type\": \"function\", \"function\": {\"name\": \"" PROBE_TOOL "\","
    "\"description\": \"" DESCRIPTION "\","
    "\"parameters\": {\"type\": \"object\", \"required\": [\"query\"], \"properties\":"
    "{\"query\": {\"type\": \"string\", \"description\": \"What to find.\"}}}}}]";

typedef struct prober {
    chat_renderer trial;
    bool with_tools;
    const char *call_id;
    bool out_of_memory;
} prober;

// One letter stands for each message, as described at `render`.
static bool add_message(brisk_chat *chat, char letter, const char *call_id) {
    static const struct {
        char letter;
        const char *role;
        const char *content;
        const char *arguments;
    } messages[] = {
        {'u', "user", "Hello", NULL},
        {'U', "user", FIRST_WORD, NULL},
        {'i', "user", FIRST_WORD, NULL},
        {'a', "assistant", "Hi", NULL},
        {'r', "assistant", "Hi", NULL},
        {'s', "system", FIRST_WORD, NULL},
        {'S', "system", SECOND_WORD, NULL},
        {'D', "developer", SECOND_WORD, NULL},
        {'c', "assistant", "", "{\"query\": \"" FIRST_WORD "\"}"},
        {'C', "assistant", "", "{\"query\": \"" FIRST_WORD "\"}"},
        {'e', "assistant", SECOND_WORD, "{}"},
        {'b', "assistant", "", "{\"query\": \"" FIRST_WORD},
        {'t', "tool", "Found", NULL},
    };
    size_t i = 0;
    while (i + 1 < COUNT_OF(messages) && messages[i].letter != letter)
        i++;
    return brisk_chat_add(chat, messages[i].role, messages[i].content, strlen(messages[i].content),
                          NULL) &&
           (!messages[i].arguments ||
            brisk_chat_add_tool_call(chat, call_id, PROBE_TOOL, messages[i].arguments, NULL)) &&
           (letter != 'C' || brisk_chat_add_tool_call(chat, call_id, PROBE_TOOL,
                                                      "{\"query\": \"" SECOND_WORD "\"}", NULL)) &&
           (!strchr("re", letter) ||
            brisk_chat_annotate(chat, "reasoning_content", FIRST_WORD, NULL)) &&
           (letter != 'i' || brisk_chat_add_image(chat, "", 0, NULL)) &&
           (letter != 't' || (brisk_chat_annotate(chat, "tool_call_id", call_id, NULL) &&
                              brisk_chat_annotate(chat, "name", PROBE_TOOL, NULL)));
}

// Empty if it fails. The letters are u and U for user, i for one with an image, a for assistant, r
// for one that reasoned, s and S for system, D for developer, c for a call, C for two, b for a
// broken one, e for one after reasoning and text, and t for tool.
static prompt render(prober *probe, const char *letters) {
    brisk_chat *chat = brisk_chat_new();
    bool built =
        chat && (!probe->with_tools || brisk_chat_set_variable(chat, "tools", probe_tools, NULL));
    for (const char *letter = letters; built && *letter; letter++)
        built = add_message(chat, *letter, probe->call_id);
    prompt out = {0};
    brisk_error error = {0};
    if (built)
        chat->fits_replies = true;
    if (built && !chat_renderer_run(&probe->trial, chat, &out, &error))
        buffer_truncate(&out.text, 0);
    probe->out_of_memory |= !built || error.status == BRISK_OUT_OF_MEMORY;
    brisk_chat_free(chat);
    return out;
}

static bool has(const prompt *rendered, const char *text) {
    return rendered->text.length > 0 && strstr(rendered->text.data, text);
}

static bool has_image(const prompt *rendered) {
    return has(rendered, CHAT_IMAGE_PLACEHOLDER) || has(rendered, "<|image_pad|>") ||
           has(rendered, "<start_of_image>");
}

// Whether the conversation renders without losing a probe word.
static bool shows(prober *probe, const char *letters) {
    prompt out = render(probe, letters);
    bool shown = has(&out, strpbrk(letters, "UiscCb") ? FIRST_WORD : "") &&
                 (!strchr(letters, 'i') || has_image(&out)) &&
                 (!strpbrk(letters, "SDC") || has(&out, SECOND_WORD));
    prompt_free(&out);
    return shown;
}

static void probe_parts(prober *probe) {
    chat_quirks *quirks = &probe->trial.quirks;
    quirks->images_as_parts = true;
    quirks->images_as_parts = shows(probe, "i");
    quirks->text_as_parts = quirks->images_as_parts && !shows(probe, "U");
}

static void probe_instructions(prober *probe, const char *source) {
    chat_quirks *quirks = &probe->trial.quirks;
    // Many templates print any role, so showing a developer's words does not prove that the model
    // knows the role; the template has to name it too.
    bool names_developer = strstr(source, "'developer'") || strstr(source, "\"developer\"");
    probe->with_tools = !shows(probe, "u");
    if (!shows(probe, "u")) {
        quirks->developer_is_system = !names_developer;
        return;
    }
    quirks->developer_is_system = !names_developer || !shows(probe, "Du");
    quirks->folds_leading = !shows(probe, "su");
    quirks->merges_leading = !shows(probe, "sSu") || !shows(probe, "sDu");
    quirks->folds_later = !shows(probe, "suaSu") || !shows(probe, "suaDu");
}

static void probe_calls(prober *probe) {
    chat_quirks *quirks = &probe->trial.quirks;
    probe->with_tools = true;
    for (int shape = 0; shape < 4; shape++) {
        quirks->arguments_as_text = shape & 1;
        quirks->calls_without_content = shape & 2;
        if (shows(probe, "uct")) {
            quirks->wraps_bad_arguments = !quirks->arguments_as_text && !shows(probe, "ubt");
            return;
        }
    }
    quirks->arguments_as_text = false;
    quirks->calls_without_content = false;
    quirks->wraps_bad_arguments = true;
}

static void remove_blanks(buffer *text) {
    size_t kept = 0;
    for (size_t i = 0; i < text->length; i++)
        if (!is_blank(text->data[i]))
            text->data[kept++] = text->data[i];
    buffer_truncate(text, kept);
}

static bool shows_text_before_result(prober *probe) {
    prompt out = render(probe, "uet");
    bool shown = has(&out, SECOND_WORD) && strstr(strstr(out.text.data, SECOND_WORD), "Found");
    prompt_free(&out);
    return shown;
}

// Gemma 4's first template shows a tool's message as a turn, which the model does not know.
static bool shows_response(prober *probe) {
    prompt out = render(probe, "uct");
    bool shown = has(&out, "response:" PROBE_TOOL);
    prompt_free(&out);
    return shown;
}

static void probe_syntax(prober *probe) {
    chat_quirks *quirks = &probe->trial.quirks;
    prompt out = render(probe, "uct");
    remove_blanks(&out.text);
    quirks->calls = has(&out, DESCRIPTION) ? call_syntax_find(out.text.data) : &generic_calls;
    prompt_free(&out);
    if (quirks->calls == &generic_calls)
        return;
    quirks->one_call_a_turn = !shows(probe, "uCtt");
    quirks->no_user_after_result = !shows(probe, "uctu");
    bool is_gemma = quirks->calls->body == BODY_MARKED;
    quirks->results_with_calls = is_gemma && !shows_response(probe);
    quirks->no_text_with_calls =
        (is_gemma || quirks->calls->body == BODY_HARMONY) && !shows_text_before_result(probe);
    probe->call_id = "call_longer_than_nine";
    quirks->short_call_ids = !shows(probe, "uct");
}

static void probe_reasoning(prober *probe) {
    chat_quirks *quirks = &probe->trial.quirks;
    quirks->reasoning_as_part = true;
    prompt out = render(probe, "uru");
    quirks->reasoning_as_part = has(&out, "[THINK]" FIRST_WORD);
    prompt_free(&out);
}

bool chat_renderer_probe(chat_renderer *renderer, const char *source, brisk_error *error) {
    prober probe = {.trial = *renderer, .call_id = PROBE_CALL_ID};
    probe.trial.base_limits = PROBE_LIMITS;
    probe_parts(&probe);
    probe_instructions(&probe, source);
    probe_calls(&probe);
    probe_syntax(&probe);
    probe_reasoning(&probe);
    renderer->quirks = probe.trial.quirks;
    return !probe.out_of_memory || error_no_memory(error);
}
