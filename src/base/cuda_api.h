// NVIDIA's driver API, found at run time, so that one binary runs with or without it.
#pragma once

#include "base/util.h"

// The numbers here are the driver's own.
enum {
    CUDA_OK = 0,
    CUDA_OUT_OF_MEMORY = 2,
    CUDA_STUB_LIBRARY = 34,
    CUDA_NO_DEVICE = 100,
    CUDA_DRIVER_MISMATCH = 803,
    CUDA_COMPAT_UNSUPPORTED = 804,
};

enum {
    CUDA_PROCESSOR_KILOHERTZ = 13,
    CUDA_PROCESSOR_COUNT = 16,
    CUDA_MEMORY_KILOHERTZ = 36,
    CUDA_MEMORY_BUS_BITS = 37,
    CUDA_CAPABILITY_MAJOR = 75,
    CUDA_CAPABILITY_MINOR = 76,
};

enum { CUDA_STREAM_NON_BLOCKING = 1, CUDA_EVENT_BLOCKING_SYNC = 1, CUDA_CAPTURE_THREAD_LOCAL = 1 };

typedef struct cuda_context cuda_context;
typedef struct cuda_stream cuda_stream;
typedef struct cuda_event cuda_event;
typedef struct cuda_module cuda_module;
typedef struct cuda_function cuda_function;
typedef struct cuda_graph cuda_graph;
typedef struct cuda_runnable cuda_runnable; // an instantiated graph

// Name, the suffix of its symbol, and parameters. Addresses on the device are typed as pointers.
// clang-format off
#define CUDA_FUNCTIONS(X)                                                                          \
    X(Init, , (unsigned flags))                                                                    \
    X(DriverGetVersion, , (int *version))                                                          \
    X(GetErrorString, , (int status, const char **text))                                           \
    X(DeviceGetCount, , (int *count))                                                              \
    X(DeviceGet, , (int *device, int ordinal))                                                     \
    X(DeviceGetName, , (char *name, int size, int device))                                         \
    X(DeviceGetAttribute, , (int *value, int attribute, int device))                               \
    X(DeviceTotalMem, _v2, (size_t *size, int device))                                             \
    X(DevicePrimaryCtxRetain, , (cuda_context **context, int device))                              \
    X(DevicePrimaryCtxRelease, _v2, (int device))                                                  \
    X(CtxSetCurrent, , (cuda_context *context))                                                    \
    X(MemGetInfo, _v2, (size_t *unused, size_t *total))                                            \
    X(MemAlloc, _v2, (void **address, size_t size))                                                \
    X(MemFree, _v2, (void *address))                                                               \
    X(MemAllocHost, _v2, (void **memory, size_t size))                                             \
    X(MemFreeHost, , (void *memory))                                                               \
    X(MemsetD8Async, , (void *to, unsigned char value, size_t size, cuda_stream *stream))          \
    X(MemcpyHtoDAsync, _v2, (void *to, const void *from, size_t size, cuda_stream *stream))        \
    X(MemcpyDtoHAsync, _v2, (void *to, const void *from, size_t size, cuda_stream *stream))        \
    X(MemcpyDtoDAsync, _v2, (void *to, const void *from, size_t size, cuda_stream *stream))        \
    X(ModuleLoadData, , (cuda_module **module, const void *image))                                 \
    X(ModuleUnload, , (cuda_module *module))                                                       \
    X(ModuleGetFunction, , (cuda_function **function, cuda_module *module, const char *name))      \
    X(LaunchKernel, , (cuda_function *function, unsigned grid_x, unsigned grid_y, unsigned grid_z, \
                       unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_size, \
                       cuda_stream *stream, void **parameters, void **extra))                      \
    X(StreamCreate, , (cuda_stream **stream, unsigned flags))                                      \
    X(StreamDestroy, _v2, (cuda_stream *stream))                                                   \
    X(StreamSynchronize, , (cuda_stream *stream))                                                  \
    X(StreamBeginCapture, _v2, (cuda_stream *stream, int mode))                                    \
    X(StreamEndCapture, , (cuda_stream *stream, cuda_graph **graph))                               \
    X(GraphInstantiateWithFlags, , (cuda_runnable **runnable, cuda_graph *graph,                   \
                                    unsigned long long flags))                                     \
    X(GraphDestroy, , (cuda_graph *graph))                                                         \
    X(GraphLaunch, , (cuda_runnable *runnable, cuda_stream *stream))                               \
    X(GraphExecDestroy, , (cuda_runnable *runnable))                                               \
    X(EventCreate, , (cuda_event **event, unsigned flags))                                         \
    X(EventDestroy, _v2, (cuda_event *event))                                                      \
    X(EventRecord, , (cuda_event *event, cuda_stream *stream))                                     \
    X(EventSynchronize, , (cuda_event *event))                                                     \
    X(EventElapsedTime, , (float *milliseconds, cuda_event *start, cuda_event *end))
// clang-format on

typedef struct cuda_api {
    bool complete; // an old driver lacks some functions, which are then NULL
// NOLINTNEXTLINE(bugprone-macro-parentheses): these are parts of a declaration
#define CUDA_MEMBER(name, suffix, parameters) int(*name) parameters;
    CUDA_FUNCTIONS(CUDA_MEMBER)
#undef CUDA_MEMBER
} cuda_api;

// NULL if libcuda.so.1 cannot be loaded. Any thread may call it.
const cuda_api *cuda_api_load(void);
