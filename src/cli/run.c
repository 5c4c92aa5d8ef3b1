// brisk run: a chat in the terminal, or one answer to a prompt or a pipe.
#include "base/interrupt.h"
#include "base/log.h"
#include "base/terminal.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/conversation.h"
#include "cli/editor.h"

static bool is_blank(const buffer *text) {
    return text->length == 0 || strspn(text->data, " \t\r\n") == text->length;
}

// The operands, then whatever is piped in.
static bool read_prompt(const settings *given, buffer *question, brisk_error *error) {
    for (int i = 0; i < given->operand_count; i++)
        buffer_printf(question, i ? " %s" : "%s", given->operands[i]);
    if (!terminal_columns(stdin)) {
        size_t typed_length = question->length;
        buffer_append_text(question, typed_length ? "\n\n" : "");
        size_t piped_start = question->length;
        if (!console_read_input(question, error))
            return false;
        if (question->length == piped_start)
            buffer_truncate(question, typed_length);
    }
    if (question->failed)
        return error_no_memory(error);
    return !is_blank(question) ||
           error_field(error, "prompt", "the prompt is empty; give one, or chat from a terminal");
}

static void chat(conversation *history, editor *input) {
    log_info("Ctrl-C stops an answer, /clear starts again, Ctrl-D quits");
    buffer message = {0};
    while (editor_read(input, &message) && !message.failed) {
        if (is_blank(&message))
            continue;
        if (strcmp(message.data, "/exit") == 0)
            break;
        interrupt_take(); // a late Ctrl-C was meant for the last answer
        brisk_error error;
        if (strcmp(message.data, "/clear") == 0)
            conversation_clear(history);
        else if (!conversation_ask(history, message.data, message.length, &error) &&
                 error.status != BRISK_CANCELLED)
            log_error("%s", error.message);
        console_write_text("\n", 1);
    }
    buffer_free(&message);
}

// Chats if there is an editor, and otherwise answers the question.
static bool converse(const settings *given, editor *input, const buffer *question,
                     brisk_error *error) {
    conversation history = {.engine = brisk_engine_open(given->model, &given->engine, error),
                            .given = given};
    if (!history.engine)
        return false;
    interrupt_catch(false);
    if (input)
        chat(&history, input);
    bool answered = input || conversation_ask(&history, question->data, question->length, error);
    conversation_clear(&history);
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
