// Chat rendering: marks, limits, sharing between threads, and bad input to brisk_chat.
#include <json-c/json_tokener.h>
#include <pthread.h>

#include "support/check.h"
#include "text/chat.h"

static chat_template *new_template(const char *source) {
    json_object *tokens = json_tokener_parse("{\"bos_token\": \"<s>\"}");
    chat_template *format = chat_template_new(source, NULL, tokens, NULL);
    json_object_put(tokens);
    assert_non_null(format);
    return format;
}

static brisk_chat *new_chat(const char *text, int message_count) {
    brisk_chat *chat = brisk_chat_new();
    for (int i = 0; i < message_count; i++)
        assert_true(brisk_chat_add(chat, "user", text, strlen(text), NULL));
    return chat;
}

// Returns the prompt with its content in «», or the error's message. Frees the chat.
static buffer render(const char *source, brisk_chat *chat, brisk_status expected) {
    chat_template *format = new_template(source);
    prompt out = {0};
    brisk_error error = {0};
    assert_int_equal(chat_template_render(format, chat, &out, &error), expected == BRISK_OK);
    assert_int_equal(error.status, expected);
    buffer shown = {0};
    buffer_append_text(&shown, error.message);
    for (size_t i = 0; i < out.span_count; i++)
        buffer_printf(&shown, out.spans[i].mark == PROMPT_CONTENT ? "«%.*s»" : "%.*s",
                      (int)out.spans[i].length, out.text.data + out.spans[i].start);
    prompt_free(&out);
    chat_template_close(format);
    brisk_chat_free(chat);
    return shown;
}

static void marks_survive_every_operation(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"bos_token + '<|' + messages[0].role + '|>' ~ text", "<s><|user|>«a é»"},
        {"mixed[1:3] ~ mixed[-1] ~ mixed[::-1]", "«a »]]«é a»["},
        {"mixed.split(' ') | join('-')", "[«a»-«é»]"},
        {"'+'.join(mixed.partition(' '))", "[«a»+« »+«é»]"},
        {"(' ' + mixed).strip(' [a')", "«é»]"},
        {"mixed.replace(' ', '<x>')", "[«a»<x>«é»]"},
        {"'<x>'.replace('x', text)", "<«a é»>"},
        {"mixed | upper ~ mixed | title", "[«A É»][«A É»]"},
        {"'<{}>'.format(text) ~ '<%s>' % text", "<«a é»><«a é»>"},
        {"[mixed] | tojson", "«[\"»[«a é»]«\"]»"},
        {"mixed | list | sort | join", "« »[]«aé»"},
        {"mixed * 2", "[«a é»][«a é»]"},
        {"quote(text)", "<«a é»>"},
        {"data", "«{'key': [7, None]}»"},
        {"data | first ~ '_' ~ (data.key[0] + 1) ~ '_' ~ 9", "«key»_«8»_9"},
        {"strftime_now(text)", "«a é»"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        buffer source = {0};
        buffer_printf(&source,
                      "{%% set text = messages[0].content %%}{%% set mixed = '[' + text + ']' %%}"
                      "{%% macro quote(x) %%}<{{ x }}>{%% endmacro %%}{{ %s }}",
                      cases[i][0]);
        brisk_chat *chat = new_chat("a é", 1);
        assert_true(brisk_chat_set_variable(chat, "data", "{\"key\": [7, null]}", NULL));
        buffer shown = render(source.data, chat, BRISK_OK);
        assert_string_equal(shown.data, cases[i][1]);
        buffer_free(&shown);
        buffer_free(&source);
    }
}

static void a_special_token_from_the_caller_is_content(void **state) {
    (void)state;
    brisk_chat *chat = new_chat("", 1);
    assert_true(brisk_chat_set_variable(chat, "bos_token", "\"<x>\"", NULL));
    buffer shown = render("{{ bos_token }}", chat, BRISK_OK);
    assert_string_equal(shown.data, "«<x>»");
    buffer_free(&shown);
}

static void assert_fails(const char *source, brisk_status status, const char *cause) {
    buffer shown = render(source, new_chat("Hi", 1), status);
    assert_contains(shown.data, cause);
    buffer_free(&shown);
}

static void runaway_templates_stop(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"{% set r = range(99999) %}{% for a in r %}{{ r | sum }}{% endfor %}",
         "too many steps: over 50"},
        {"{{ 'x' * 9999 * 9999999 }}", "too much memory: over 64 MiB"},
        {"{{ 'x' * 9999 * 999 }}", "writes too much: over 8 MiB"},
        {"{% set f = '%' + '0' * 999 * 999 + 's' %}{% for a in range(999) %}{{ f % '' }}{{ a }}"
         "{% endfor %}",
         "too many steps"},
        {"{{ 2 ** 64 }}", "64 bits"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_fails(cases[i][0], BRISK_INVALID_ARGUMENT, cases[i][1]);
}

static void nest_in_every_way(void) {
    static const char *const cases[][2] = {
        {"{{", "("},
        {"{{", "["},
        {"{{", "- "},
        {"{{", "not "},
        {"{{", "1 if 1 else "},
        {"{{", "f("},
        {"{{", "a is b ["},
        {"", "{% if 1 %}"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        buffer source = {0};
        buffer_append_text(&source, cases[i][0]);
        for (int level = 0; level < 20000; level++)
            buffer_append_text(&source, cases[i][1]);
        buffer_append_text(&source, "}}");
        assert_fails(source.data, BRISK_BAD_MODEL, "too deeply");
        buffer_free(&source);
    }
}

#ifndef __has_feature
#define __has_feature(name) 0
#endif
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
enum { STACK_SIZE = 4 << 20 }; // every variable is padded
#else
enum { STACK_SIZE = 512 << 10 };
#endif

static void *recurse_in_every_way(void *unused) {
    static const char *const cases[] = {
        "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}",
        "{% macro m(a=m()) %}{% endmacro %}{{ m() }}",
        "{% set ns = namespace() %}{% set ns.me = ns %}{{ ns }}",
        "{{ ns.x | tojson }}",
        "{{ ns.x == ns.y }}",
        "{{ ns.x | map(*['map'] * 999) | list }}",
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        buffer source = {0};
        buffer_printf(&source,
                      "{%% set ns = namespace(x=1, y=1) %%}{%% for i in range(999) %%}"
                      "{%% set ns.x = [ns.x] %%}{%% set ns.y = [ns.y] %%}{%% endfor %%}%s",
                      cases[i]);
        assert_fails(source.data, BRISK_INVALID_ARGUMENT, "too deeply: over 600 levels");
        buffer_free(&source);
    }
    nest_in_every_way();
    return unused;
}

static void the_deepest_recursion_fits_a_small_stack(void **state) {
    pthread_attr_t small;
    pthread_t thread;
    pthread_attr_init(&small);
    assert_int_equal(pthread_attr_setstacksize(&small, STACK_SIZE), 0);
    assert_int_equal(pthread_create(&thread, &small, recurse_in_every_way, state), 0);
    pthread_join(thread, NULL);
    pthread_attr_destroy(&small);
}

// Running each inner loop to its end would take more steps than are allowed.
static void a_loop_ends_once_it_is_idle(void **state) {
    (void)state;
    buffer shown = render("{% for i in range(9999) %}{% set ns = namespace(found=false) %}"
                          "{% for j in range(99999) %}{% if not ns.found %}"
                          "{% set ns.found = j == 2 %}{{ j if i == 7 }}{% endif %}{% endfor %}"
                          "{% endfor %}",
                          new_chat("Hi", 1), BRISK_OK);
    assert_string_equal(shown.data, "012");
    buffer_free(&shown);
}

// Copying the sum for each message would take gigabytes, which the memory limit refuses.
static void accumulating_takes_linear_memory(void **state) {
    (void)state;
    enum { COUNT = 50000 };
    buffer shown = render("{% set ns = namespace(out='', seen=[]) %}{% for m in messages %}"
                          "{% set ns.out = ns.out + '<' + m.content ~ '>' %}"
                          "{% set ns.seen = ns.seen + [m] %}{% endfor %}"
                          "{{ ns.out | length }} {{ ns.seen | length }}",
                          new_chat("12345678", COUNT), BRISK_OK);
    assert_string_equal(shown.data, "500000 50000");
    buffer_free(&shown);
}

static void *render_repeatedly(void *format) {
    brisk_chat *chat = brisk_chat_new();
    bool same = brisk_chat_add(chat, "user", "Hi", 2, NULL);
    for (int i = 0; same && i < 500; i++) {
        prompt out = {0};
        same = chat_template_render(format, chat, &out, NULL) && !strcmp(out.text.data, "abHi");
        prompt_free(&out);
    }
    brisk_chat_free(chat);
    return same ? format : NULL;
}

static void threads_share_a_template(void **state) {
    (void)state;
    chat_template *format = new_template("{{ 'a' 'b' + messages[0].content }}");
    pthread_t other;
    void *result;
    assert_int_equal(pthread_create(&other, NULL, render_repeatedly, format), 0);
    assert_non_null(render_repeatedly(format));
    pthread_join(other, &result);
    assert_non_null(result);
    chat_template_close(format);
}

static void count_warning(void *count, brisk_log_level level, const char *line) {
    *(int *)count += level == BRISK_LOG_WARNING && strstr(line, "ChatML");
}

static void no_template_means_chatml_and_one_warning(void **state) {
    (void)state;
    int warnings = 0;
    brisk_set_log(count_warning, &warnings);
    buffer shown = render(NULL, new_chat("Hi", 1), BRISK_OK);
    brisk_set_log(NULL, NULL);
    assert_string_equal(shown.data, "<|im_start|>user\n«Hi»<|im_end|>\n<|im_start|>assistant\n");
    assert_int_equal(warnings, 1);
    buffer_free(&shown);
}

static void bad_input_is_refused(void **state) {
    (void)state;
    brisk_error error;
    brisk_chat *chat = brisk_chat_new();
    assert_false(brisk_chat_add(chat, "end", "", 0, &error));
    assert_contains(error.message, "unknown role");
    assert_string_equal(error.field, "messages");
    assert_false(brisk_chat_annotate(chat, "name", "x", &error));
    assert_false(brisk_chat_add_tool_call(chat, "id", "f", "{}", &error));
    assert_false(brisk_chat_set_variable(chat, "messages", "[]", &error));
    assert_false(brisk_chat_set_variable(chat, "tools", "[1] x", &error));
    assert_string_equal(error.field, "tools");
    buffer shown = render("", chat, BRISK_INVALID_ARGUMENT);
    assert_contains(shown.data, "empty");
    buffer_free(&shown);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(marks_survive_every_operation),
        cmocka_unit_test(a_special_token_from_the_caller_is_content),
        cmocka_unit_test(runaway_templates_stop),
        cmocka_unit_test(the_deepest_recursion_fits_a_small_stack),
        cmocka_unit_test(a_loop_ends_once_it_is_idle),
        cmocka_unit_test(accumulating_takes_linear_memory),
        cmocka_unit_test(threads_share_a_template),
        cmocka_unit_test(no_template_means_chatml_and_one_warning),
        cmocka_unit_test(bad_input_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
