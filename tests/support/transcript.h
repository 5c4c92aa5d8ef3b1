// Engines on the byte model, and streams read to their end, for the engine's tests.
#pragma once

#include "brisk.h"

enum { TRANSCRIPT_CHOICES = 4, TRANSCRIPT_TOKENS = 1024 };

typedef struct transcript_choice {
    int32_t count;
    int32_t tokens[TRANSCRIPT_TOKENS];
    float logprobs[TRANSCRIPT_TOKENS];
    char text[3 * TRANSCRIPT_TOKENS + 1];
    size_t text_length;
    brisk_finish finish;
    char stop_string[16];
} transcript_choice;

typedef struct transcript {
    transcript_choice choices[TRANSCRIPT_CHOICES];
    brisk_usage usage;
    brisk_error error; // BRISK_OK after DONE
} transcript;

// The byte model's file, which these two cmocka group fixtures write and remove.
extern char model_path[];
int write_model(void **state);
int remove_model(void **state);
// cmocka fixtures that keep an engine on the fake backend in *state.
int open_fake_engine(void **state);
int close_engine(void **state);

// A seeded request for exactly that many tokens, with logprobs.
brisk_request text_request(const brisk_engine *engine, const char *text, int32_t tokens);
// These two assert nothing, so any thread may call them. The first closes the stream.
void transcript_read(transcript *out, brisk_stream *stream);
void transcript_run(transcript *out, brisk_engine *engine, const brisk_request *request);
