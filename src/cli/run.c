// brisk run: a chat in the terminal, or one answer to a prompt or a pipe.
#include "base/encoding.h"
#include "base/interrupt.h"
#include "base/log.h"
#include "base/terminal.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/editor.h"
#include "cli/talk.h"

enum { PIPE_WAIT_SECONDS = 3 };

static bool is_blank(const buffer *text) {
    return text->length == 0 || strspn(text->data, " \t\r\n") == text->length;
}

// A program that starts brisk often leaves it a pipe that is never written to or closed.
static bool pipe_is_in_use(void) {
    if (terminal_await_input(PIPE_WAIT_SECONDS * 1000))
        return true;
    log_warning("nothing came on standard input in %d s, so answering the prompt alone; add - to "
                "wait for a slow pipe, or </dev/null not to wait",
                PIPE_WAIT_SECONDS);
    return false;
}

static bool append_input(buffer *question, brisk_error *error) {
    buffer piped = {0};
    bool read = console_read_input(&piped, error) &&
                (encoding_to_utf8(&piped, error) || error_prefix(error, "standard input"));
    if (read && piped.length > 0) {
        buffer_append_text(question, question->length ? "\n\n" : "");
        buffer_append(question, piped.data, piped.length);
    }
    buffer_free(&piped);
    return read;
}

// The operands, then whatever is piped in.
static bool read_prompt(const settings *given, buffer *question, brisk_error *error) {
    int count = given->operand_count;
    bool wants_input = count == 0 || strcmp(given->operands[count - 1], "-") == 0;
    for (int i = 0; i < count - wants_input; i++)
        buffer_printf(question, i ? " %s" : "%s", given->operands[i]);
    if ((wants_input || (!terminal_columns(stdin) && pipe_is_in_use())) &&
        !append_input(question, error))
        return false;
    if (question->failed)
        return error_no_memory(error);
    return !is_blank(question) ||
           error_field(error, "prompt", "the prompt is empty; give one, or chat from a terminal");
}

// A file that is dragged onto a terminal comes in quotes, or with a space after it.
static char *unwrap_path(char *text) {
    text += strspn(text, " ");
    size_t length = strlen(text);
    while (length > 0 && text[length - 1] == ' ')
        length--;
    bool quoted = length >= 2 && strchr("'\"", text[0]) && text[length - 1] == text[0];
    text[length - quoted] = '\0';
    return text + quoted;
}

static bool attach_typed(talk *history, char *typed, brisk_error *error) {
    const char *path = unwrap_path(typed);
    if (!*path)
        return error_field(error, "", "name a file: /image FILE");
    if (!talk_attach(history, path, error))
        return false;
    log_info("%s goes with the next question", path);
    return true;
}

static bool obey(talk *history, buffer *message, brisk_error *error) {
    size_t word_length = strcspn(message->data, " ");
    if (word_length == strlen("/image") && strncmp(message->data, "/image", word_length) == 0)
        return attach_typed(history, message->data + word_length, error);
    if (strcmp(message->data, "/clear") != 0)
        return talk_ask(history, message->data, message->length, error);
    talk_clear(history);
    return true;
}

static void chat(talk *history, editor *input) {
    log_info("Ctrl-C stops an answer, /clear starts again, Ctrl-D quits");
    buffer message = {0};
    while (editor_read(input, &message) && !message.failed) {
        if (is_blank(&message))
            continue;
        if (strcmp(message.data, "/exit") == 0)
            break;
        interrupt_take(); // a late Ctrl-C was meant for the last answer
        brisk_error error;
        if (!obey(history, &message, &error) && error.status != BRISK_CANCELLED)
            log_error("%s", error.message);
        console_write_text("\n", 1);
    }
    buffer_free(&message);
}

// The images come first, so that a mistyped name does not cost a download.
static bool prepare(talk *history, brisk_error *error) {
    const settings *given = history->given;
    for (int i = 0; i < given->images.count; i++)
        if (!talk_attach(history, given->images.items[i], error))
            return false;
    history->engine = brisk_engine_open(given->model, &given->engine, error);
    return history->engine != NULL;
}

// Chats if there is an editor, and otherwise answers the question.
static bool converse(const settings *given, editor *input, const buffer *question,
                     brisk_error *error) {
    talk history = {.given = given};
    if (!prepare(&history, error)) {
        talk_clear(&history);
        return false;
    }
    interrupt_catch(false);
    if (input)
        chat(&history, input);
    bool answered = input || talk_ask(&history, question->data, question->length, error);
    talk_clear(&history);
    brisk_engine_close(history.engine);
    return answered;
}

bool command_run(const settings *given, brisk_error *error) {
    if (given->operand_count > 0 || !terminal_columns(stdin)) {
        buffer question = {0};
        bool answered =
            read_prompt(given, &question, error) && converse(given, NULL, &question, error);
        buffer_free(&question);
        return answered;
    }
    editor *input = editor_open();
    if (!input)
        return error_no_memory(error);
    bool opened = converse(given, input, NULL, error);
    editor_close(input);
    return opened;
}
