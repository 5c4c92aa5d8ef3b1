#include "server/choice.h"

#include <stdlib.h>

static bool add_scores(choice *part, const brisk_event *event) {
    part->top_count = (size_t)event->top_count;
    if (!ARRAY_RESERVE(part->scores, part->score_capacity, part->score_count + 1 + part->top_count))
        return false;
    part->scores[part->score_count++] = (scored_token){event->token, event->logprob};
    for (size_t i = 0; i < part->top_count; i++)
        part->scores[part->score_count++] =
            (scored_token){event->top_tokens[i], event->top_logprobs[i]};
    return true;
}

static bool parse(choice *part, const brisk_event *event) {
    return reply_parser_push(part->parser, event->text, event->text_length, &part->parts) &&
           (event->kind == BRISK_EVENT_TOKEN || reply_parser_end(part->parser, &part->parts));
}

bool choice_add(choice *part, const brisk_event *event, bool keeps_tokens) {
    buffer_append(&part->text, event->text, event->text_length);
    part->has_new_line |= event->text_length > 0 && memchr(event->text, '\n', event->text_length);
    if (part->parser && !parse(part, event))
        return false;
    if (event->kind == BRISK_EVENT_TOKEN) {
        part->generated_tokens++;
        return !part->text.failed && (!keeps_tokens || add_scores(part, event));
    }
    part->finish = event->finish;
    if (event->stop_string)
        buffer_append_text(&part->stop_string, event->stop_string);
    return !part->text.failed && !part->stop_string.failed;
}

void choice_free(choice *part) {
    buffer_free(&part->text);
    buffer_free(&part->stop_string);
    free(part->scores);
    reply_parser_free(part->parser);
    reply_parts_free(&part->parts);
}
