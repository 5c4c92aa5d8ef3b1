// Line editing with libedit.
#include "cli/editor.h"

#include <histedit.h>
#include <langinfo.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/interrupt.h"
#include "base/terminal.h"

enum { RECALLED_LINES = 1000 };

struct editor {
    EditLine *line;
    History *recall;
    bool continuing;
};

static const char *prompt_for(EditLine *line) {
    editor *input = NULL;
    el_get(line, EL_CLIENTDATA, &input);
    return input && input->continuing ? ". " : "> ";
}

editor *editor_open(void) {
    // Models read UTF-8, and in any other locale libedit would drop or recode what is not ASCII.
    if (!setlocale(LC_CTYPE, "") || strcmp(nl_langinfo(CODESET), "UTF-8") != 0)
        setlocale(LC_CTYPE, "C.UTF-8");
    editor *input = calloc(1, sizeof *input);
    if (!input)
        return NULL;
    input->line = el_init("brisk", stdin, terminal_columns(stdout) ? stdout : stderr, stderr);
    input->recall = history_init();
    if (!input->line || !input->recall) {
        editor_close(input);
        return NULL;
    }
    HistEvent unused;
    history(input->recall, &unused, H_SETSIZE, RECALLED_LINES);
    el_set(input->line, EL_CLIENTDATA, input);
    el_set(input->line, EL_PROMPT, prompt_for);
    el_set(input->line, EL_EDITOR, "emacs");
    el_set(input->line, EL_SIGNAL, 1);
    el_set(input->line, EL_HIST, history, input->recall);
    el_set(input->line, EL_BIND, "^W", "ed-delete-prev-word", NULL);
    el_set(input->line, EL_BIND, "^R", "em-inc-search-prev", NULL);
    el_set(input->line, EL_BIND, "\033[3~", "ed-delete-next-char", NULL);
    el_source(input->line, NULL);
    return input;
}

void editor_close(editor *input) {
    if (input->line)
        el_end(input->line);
    if (input->recall)
        history_end(input->recall);
    free(input);
}

bool editor_read(editor *input, buffer *message) {
    buffer_truncate(message, 0);
    for (input->continuing = false;; input->continuing = true) {
        int count;
        const char *text = el_gets(input->line, &count);
        if (!text) {
            fputc('\n', stderr);
            buffer_truncate(message, 0);
            return interrupt_take();
        }
        size_t length = strcspn(text, "\n");
        HistEvent unused;
        if (length > 0)
            history(input->recall, &unused, H_ENTER, text);
        bool escaped = length > 0 && text[length - 1] == '\\';
        buffer_append(message, text, length - escaped);
        // Input that is already waiting was pasted along with this line.
        if (!escaped && !terminal_has_input())
            return true;
        buffer_append_char(message, '\n');
    }
}
