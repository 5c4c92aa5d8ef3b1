// An open GPU: its context, one stream and its kernels, for the thread that opened it.
//
// The first failure sticks, and turns later calls into nothing. So callers check once, at the end.
#pragma once

#include "base/error.h"
#include "base/gpu.h"

enum { CARD_MAX_MODULES = 32 };

typedef struct card {
    const cuda_api *api;
    cuda_device device;
    cuda_context *context;
    cuda_stream *stream;
    int status;
    const char *failed_call;
    struct {
        const char *name;
        cuda_module *loaded;
    } modules[CARD_MAX_MODULES];
} card;

void card_note(card *gpu, int status, const char *call);

#define CARD_CALL(gpu, name, ...)                                                                  \
    card_note(gpu, (gpu)->status ? (gpu)->status : (gpu)->api->name(__VA_ARGS__), "cu" #name)

// Close it even if that fails.
bool card_open(card *gpu, const cuda_device *device, brisk_error *error);
void card_close(card *gpu);
bool card_check(const card *gpu, brisk_error *error);

// The capability that its PTX was compiled for, or 0 if there is none for it.
int card_ptx_capability(const cuda_device *device);
// Has the driver compile the module on first use. Its name must outlive the card.
cuda_function *card_kernel(card *gpu, const char *module, const char *name);

typedef struct grid {
    int x;
    int y;
    int threads; // of each block
} grid;

void card_launch(card *gpu, cuda_function *kernel, grid shape, const void *job);

// These give NULL on failure. Pinned memory is the host's, and the GPU can copy it unaided.
void *card_allocate(card *gpu, size_t size);
void *card_allocate_pinned(card *gpu, size_t size);
void card_free(card *gpu, void *address);
void card_free_pinned(card *gpu, void *memory);

// Copies run in the stream's order. Pinned memory must stay as it is until then.
void card_upload(card *gpu, void *to, const void *from, size_t size);
void card_download(card *gpu, void *to, const void *from, size_t size);
// Waits for the stream, even after a failure, so that memory can be freed.
void card_finish(card *gpu);
