#include "base/cuda_api.h"

#include <dlfcn.h>
#include <pthread.h>

static cuda_api api;

static void *find(void *library, const char *symbol) {
    void *function = dlsym(library, symbol);
    api.complete &= function != NULL;
    return function;
}

static void load(void) {
    // Never closed: a driver that has started has threads of its own.
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return;
    api.complete = true;
#define CUDA_FIND(name, suffix, parameters) api.name = find(library, "cu" #name #suffix);
    CUDA_FUNCTIONS(CUDA_FIND)
}

const cuda_api *cuda_api_load(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return api.Init && api.DriverGetVersion ? &api : NULL;
}
