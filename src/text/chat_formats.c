#include "text/chat_formats.h"

static const chat_format formats[] = {
    {{"chatml"},
     "{% for message in messages %}"
     "<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n"
     "{% endfor %}"
     "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}",
     {"<|im_end|>"}},
};

bool chat_format_choose(const char *choice, chat_format *out, brisk_error *error) {
    *out = (chat_format){.source = choice};
    if (!choice || strstr(choice, "{{") || strstr(choice, "{%"))
        return true;
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        if (strcmp(formats[i].names[0], choice) == 0) {
            *out = formats[i];
            return true;
        }
    }
    return error_field(error, "chat_template", "unknown chat format '%s'", choice);
}
