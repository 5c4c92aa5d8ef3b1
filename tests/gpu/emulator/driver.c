// The emulated driver's card, context, memory and modules.
#include "driver.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum { HANDLE = 7, ALIGNMENT = 256, UNWRITTEN = 0xFF }; // which makes floats and halves NaNs

typedef struct allocation {
    uint8_t *start;
    size_t size;
    memory_kind kind;
    struct allocation *next;
} allocation;

struct cuda_module {
    const char *ptx;
    int capability;
    cuda_function *functions;
};

emulated_card emulated = {
    .version = 12040, .capability = 86, .memory = 1 << 30, .calls_left = -1, .graphs_left = -1};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static allocation *allocations;
static size_t used_memory;
static bool started;
static _Thread_local bool has_context;

static void read_setting(const char *name, int64_t *value) {
    const char *text = getenv(name);
    if (text)
        *value = strtoll(text, NULL, 10);
}

__attribute__((constructor)) static void read_settings(void) {
    read_setting("EMULATED_GPU_VERSION", &emulated.version);
    read_setting("EMULATED_GPU_CAPABILITY", &emulated.capability);
    read_setting("EMULATED_GPU_MEMORY", &emulated.memory);
    read_setting("EMULATED_GPU_START_STATUS", &emulated.start_status);
    read_setting("EMULATED_GPU_CALLS_LEFT", &emulated.calls_left);
    read_setting("EMULATED_GPU_GRAPHS_LEFT", &emulated.graphs_left);
    emulated.skipped = getenv("EMULATED_GPU_SKIPPED");
}

void misused(const char *rule) {
    fprintf(stderr, "the emulated driver was misused: %s\n", rule);
    abort();
}

int enter(void) {
    pthread_mutex_lock(&lock);
    require(has_context, "the thread needs a current context");
    if (emulated.calls_left == 0)
        return LAUNCH_FAILED;
    emulated.calls_left -= emulated.calls_left > 0;
    return CUDA_OK;
}

int leave(int status) {
    pthread_mutex_unlock(&lock);
    return status;
}

void *object_new(size_t size) {
    void *object = calloc(1, size);
    require(object, "the host needs memory");
    emulated.live_objects++;
    return object;
}

void object_free(void *object) {
    emulated.live_objects--;
    free(object);
}

// ---- The card ----

int cuInit(unsigned flags) {
    require(flags == 0, "cuInit takes no flags");
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    int status = visible && *visible != '0' ? CUDA_NO_DEVICE : (int)emulated.start_status;
    started = status == CUDA_OK;
    return status;
}

int cuDriverGetVersion(int *version) {
    *version = (int)emulated.version;
    return CUDA_OK;
}

int cuGetErrorString(int status, const char **text) {
    *text = status == CUDA_OUT_OF_MEMORY ? "out of memory" : "injected failure";
    return CUDA_OK;
}

int cuDeviceGetCount(int *count) {
    *count = started;
    return started ? CUDA_OK : NOT_INITIALIZED;
}

int cuDeviceGet(int *device, int ordinal) {
    require(started && ordinal == 0, "there is one card, after cuInit");
    *device = HANDLE;
    return CUDA_OK;
}

// The name needs escaping, on a terminal and in JSON.
int cuDeviceGetName(char *name, int size, int device) {
    require(device == HANDLE, "a card is named by its handle");
    snprintf(name, (size_t)size, "Emulated \"RTX\"\033[2J");
    return CUDA_OK;
}

int cuDeviceGetAttribute(int *value, int attribute, int device) {
    const int values[] = {
        [CUDA_PROCESSOR_KILOHERTZ] = 1500000,
        [CUDA_PROCESSOR_COUNT] = 1,
        [CUDA_MEMORY_KILOHERTZ] = 7000000,
        [CUDA_MEMORY_BUS_BITS] = 256,
        [CUDA_CAPABILITY_MAJOR] = (int)emulated.capability / 10,
        [CUDA_CAPABILITY_MINOR] = (int)emulated.capability % 10,
    };
    require(device == HANDLE && attribute < (int)COUNT_OF(values), "attributes must be known");
    *value = values[attribute];
    return CUDA_OK;
}

int cuDeviceTotalMem_v2(size_t *size, int device) {
    require(device == HANDLE, "a card is named by its handle");
    *size = (size_t)emulated.memory;
    return CUDA_OK;
}

static int hold_context(int device, int change) {
    require(device == HANDLE, "a card is named by its handle");
    pthread_mutex_lock(&lock);
    emulated.live_objects += change;
    return leave(CUDA_OK);
}

int cuDevicePrimaryCtxRetain(cuda_context **context, int device) {
    *context = (cuda_context *)&emulated;
    return hold_context(device, 1);
}

int cuDevicePrimaryCtxRelease_v2(int device) {
    return hold_context(device, -1);
}

int cuCtxSetCurrent(cuda_context *context) {
    has_context = context != NULL;
    return CUDA_OK;
}

// ---- Memory. It comes from the host's allocator, so that sanitizers see every overrun. ----

int cuMemGetInfo_v2(size_t *unused, size_t *total) {
    int status = enter();
    *total = (size_t)emulated.memory;
    *unused = *total - used_memory;
    return leave(status);
}

static int allocate(void **address, size_t size, memory_kind kind) {
    int status = enter();
    if (status != CUDA_OK)
        return leave(status);
    if (kind == ON_DEVICE && used_memory + size > (size_t)emulated.memory)
        return leave(CUDA_OUT_OF_MEMORY);
    require(size > 0 && posix_memalign(address, ALIGNMENT, size) == 0, "a size must be possible");
    allocation *added = object_new(sizeof *added);
    *added = (allocation){memset(*address, UNWRITTEN, size), size, kind, allocations};
    allocations = added;
    used_memory += kind == ON_DEVICE ? size : 0;
    emulated.allocations++;
    return leave(CUDA_OK);
}

// Like everything that destroys, this works after a failure too, so that tests can count leaks.
static int release(void *address, memory_kind kind) {
    int status = enter();
    allocation **link = &allocations;
    while (*link && (*link)->start != address)
        link = &(*link)->next;
    allocation *found = *link;
    require(found && found->kind == kind, "only an allocation can be freed");
    require(!streams_are_busy(), "memory may be freed only when nothing is queued");
    *link = found->next;
    used_memory -= kind == ON_DEVICE ? found->size : 0;
    free(found->start);
    object_free(found);
    return leave(status);
}

int cuMemAlloc_v2(void **address, size_t size) {
    return allocate(address, size, ON_DEVICE);
}

int cuMemAllocHost_v2(void **memory, size_t size) {
    return allocate(memory, size, PINNED);
}

int cuMemFree_v2(void *address) {
    return release(address, ON_DEVICE);
}

int cuMemFreeHost(void *memory) {
    return release(memory, PINNED);
}

memory_kind memory_kind_of(const void *start, size_t size) {
    for (const allocation *each = allocations; each; each = each->next) {
        uintptr_t offset = (uintptr_t)start - (uintptr_t)each->start;
        if (offset < each->size) {
            require(offset + size <= each->size, "a copy must stay within its allocation");
            return each->kind;
        }
    }
    return PAGEABLE;
}

// ---- Modules. The PTX only says which of the host's kernels may be run, and as which card. ----

int cuModuleLoadData(cuda_module **module, const void *image) {
    int status = enter();
    if (status != CUDA_OK)
        return leave(status);
    const char *target = strstr(image, ".target sm_");
    int capability = target ? (int)strtol(strchr(target, '_') + 1, NULL, 10) : INT32_MAX;
    if (capability > emulated.capability)
        return leave(INVALID_PTX);
    *module = object_new(sizeof **module);
    **module = (cuda_module){image, capability};
    return leave(CUDA_OK);
}

int cuModuleUnload(cuda_module *module) {
    int status = enter();
    for (cuda_function *next, *function = module->functions; function; function = next) {
        next = function->next;
        object_free(function);
    }
    object_free(module);
    return leave(status);
}

// Whether the PTX has the kernel, with a parameter as large as the host's.
static bool declares(const char *ptx, const simt_kernel *kernel) {
    char parameter[96];
    snprintf(parameter, sizeof parameter, " %s_param_0[%zu]", kernel->name, kernel->job_size);
    return strstr(ptx, parameter) != NULL;
}

int cuModuleGetFunction(cuda_function **function, cuda_module *module, const char *name) {
    int status = enter();
    const simt_kernel *kernel = simt_kernels;
    while (kernel && strcmp(kernel->name, name) != 0)
        kernel = kernel->next;
    if (status != CUDA_OK || !kernel || !declares(module->ptx, kernel))
        return leave(status ? status : NOT_FOUND);
    *function = object_new(sizeof **function);
    **function = (cuda_function){kernel, module->capability, module->functions};
    module->functions = *function;
    return leave(CUDA_OK);
}
