// A chat's history, and answering the next question in it on standard output.
#pragma once

#include "base/buffer.h"
#include "cli/options.h"

typedef struct turn {
    buffer *images; // files' bytes
    size_t image_count;
    size_t image_capacity;
    buffer question;
    buffer answer;
} turn;

// Set engine and given, and leave the rest zero.
typedef struct talk {
    brisk_engine *engine;
    const settings *given;
    turn *turns;
    size_t turn_count;
    size_t turn_capacity;
    turn next; // only its images, until it is asked
    int times_cleared;
} talk;

// Reads an image for the next question.
bool talk_attach(talk *history, const char *path, brisk_error *error);
// Prints the answer as it comes, dropping the oldest turns if it needs the room. An interrupt ends
// the answer with BRISK_CANCELLED, and the part that was printed stays in the history.
bool talk_ask(talk *history, const char *text, size_t length, brisk_error *error);
// Forgets every turn and frees their memory.
void talk_clear(talk *history);
