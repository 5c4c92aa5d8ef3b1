#include "backend/cuda/card.h"

#include "backend/cuda/modules.h"

void card_note(card *gpu, int status, const char *call) {
    if (gpu->status != CUDA_OK || status == CUDA_OK)
        return;
    gpu->status = status;
    gpu->failed_call = call;
}

bool card_check(const card *gpu, brisk_error *error) {
    if (gpu->status == CUDA_OK)
        return true;
    const char *text = NULL;
    gpu->api->GetErrorString(gpu->status, &text);
    bool full = gpu->status == CUDA_OUT_OF_MEMORY;
    return error_set(error, full ? BRISK_OUT_OF_MEMORY : BRISK_INTERNAL_ERROR,
                     "%s failed in %s with CUDA error %d (%s); %s", gpu->device.name,
                     gpu->failed_call, gpu->status, text ? text : "unknown",
                     full ? "stop what else uses its memory, or lower -ngl or -c"
                          : "see what nvidia-smi says, and restart brisk");
}

bool card_open(card *gpu, const cuda_device *device, brisk_error *error) {
    *gpu = (card){.api = cuda_api_load(), .device = *device};
    if (!gpu->api || !gpu->api->complete || card_ptx_capability(device) == 0)
        return error_set(error, BRISK_INTERNAL_ERROR, "there is no driver or no code for this GPU");
    CARD_CALL(gpu, DevicePrimaryCtxRetain, &gpu->context, device->handle);
    CARD_CALL(gpu, CtxSetCurrent, gpu->context);
    CARD_CALL(gpu, StreamCreate, &gpu->stream, CUDA_STREAM_NON_BLOCKING);
    return card_check(gpu, error);
}

void card_close(card *gpu) {
    card_finish(gpu);
    for (int i = 0; i < CARD_MAX_MODULES && gpu->modules[i].loaded; i++)
        gpu->api->ModuleUnload(gpu->modules[i].loaded);
    if (gpu->stream)
        gpu->api->StreamDestroy(gpu->stream);
    if (gpu->context) {
        gpu->api->CtxSetCurrent(NULL);
        gpu->api->DevicePrimaryCtxRelease(gpu->device.handle);
    }
    *gpu = (card){0};
}

// ---- Kernels ----

static const embedded_module *find_ptx(const cuda_device *device, const char *name) {
    const embedded_module *module = embedded_modules;
    while (module->name &&
           (module->capability > device->capability || (name && strcmp(module->name, name) != 0)))
        module++;
    return module;
}

int card_ptx_capability(const cuda_device *device) {
    return find_ptx(device, NULL)->capability;
}

cuda_function *card_kernel(card *gpu, const char *module, const char *name) {
    int i = 0;
    while (gpu->modules[i].loaded && strcmp(gpu->modules[i].name, module) != 0)
        i++;
    if (!gpu->modules[i].loaded) {
        gpu->modules[i].name = module;
        CARD_CALL(gpu, ModuleLoadData, &gpu->modules[i].loaded,
                  find_ptx(&gpu->device, module)->ptx);
    }
    cuda_function *kernel = NULL;
    CARD_CALL(gpu, ModuleGetFunction, &kernel, gpu->modules[i].loaded, name);
    return kernel;
}

void card_launch(card *gpu, cuda_function *kernel, grid shape, const void *job) {
    void *parameters[] = {(void *)job};
    CARD_CALL(gpu, LaunchKernel, kernel, shape.x, shape.y, 1, shape.threads, 1, 1, 0, gpu->stream,
              parameters, NULL);
}

// ---- Memory ----

void *card_allocate(card *gpu, size_t size) {
    void *address = NULL;
    CARD_CALL(gpu, MemAlloc, &address, MAX(size, 1));
    return gpu->status == CUDA_OK ? address : NULL;
}

void *card_allocate_pinned(card *gpu, size_t size) {
    void *memory = NULL;
    CARD_CALL(gpu, MemAllocHost, &memory, MAX(size, 1));
    return gpu->status == CUDA_OK ? memory : NULL;
}

void card_free(card *gpu, void *address) {
    if (address)
        gpu->api->MemFree(address);
}

void card_free_pinned(card *gpu, void *memory) {
    if (memory)
        gpu->api->MemFreeHost(memory);
}

void card_upload(card *gpu, void *to, const void *from, size_t size) {
    CARD_CALL(gpu, MemcpyHtoDAsync, to, from, size, gpu->stream);
}

void card_download(card *gpu, void *to, const void *from, size_t size) {
    CARD_CALL(gpu, MemcpyDtoHAsync, to, from, size, gpu->stream);
}

void card_finish(card *gpu) {
    if (gpu->context) // closing another card on this thread leaves it without one
        gpu->api->CtxSetCurrent(gpu->context);
    if (gpu->stream)
        card_note(gpu, gpu->api->StreamSynchronize(gpu->stream), "cuStreamSynchronize");
}
