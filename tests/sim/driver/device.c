/* The devices, which share one memory; their primary contexts; and errors. */
#include "driver/driver.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_CONTEXT_DEPTH = 64, MAX_GPUS = 8 };

struct CUctx_st {
    int references;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static sim_settings settings;
static struct CUctx_st primaries[MAX_GPUS];
static _Thread_local CUcontext context_stack[MAX_CONTEXT_DEPTH];
static _Thread_local int context_depth;

CUcontext sim_context(void)
{
    return context_depth ? context_stack[context_depth - 1] : NULL;
}

static bool is_context(CUcontext context)
{
    return (uintptr_t)context - (uintptr_t)primaries < sizeof primaries;
}

const sim_settings *sim_device(void)
{
    return &settings;
}

CUresult sim_enter(bool needs_context)
{
    pthread_mutex_lock(&lock);
    if (!settings.architecture)
        return CUDA_ERROR_NOT_INITIALIZED;
    if (needs_context && !context_depth)
        return sim_refuse(CUDA_ERROR_INVALID_CONTEXT, "the thread has no current context");
    if (needs_context && !sim_context()->references)
        return sim_refuse(CUDA_ERROR_CONTEXT_IS_DESTROYED, "the context has been released");
    return CUDA_SUCCESS;
}

void sim_leave(const CUresult *entered)
{
    (void)entered;
    pthread_mutex_unlock(&lock);
}

CUresult sim_refuse(CUresult result, const char *format, ...)
{
    char message[SIM_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    fprintf(stderr, "cutile simulator: %s\n", message);
    return result;
}

/* Leaves `value` alone if the variable is not set. */
static bool read_number(const char *name, uint64_t least, uint64_t most, uint64_t *value)
{
    const char *text = getenv(name);
    if (!text || !*text)
        return true;
    char *end;
    *value = strtoull(text, &end, 10);
    if (!*end && *text != '-' && *value >= least && *value <= most)
        return true;
    sim_refuse(CUDA_ERROR_INVALID_VALUE, "%s must be a number from %llu to %llu", name,
               (unsigned long long)least, (unsigned long long)most);
    return false;
}

typedef struct {
    const char *name;
    int architecture, shared_kib, threads, blocks;
    /* Older than an assembler for CUDA 13, so that tests spend no time on machine code. */
    int driver_version;
} model;

/* Written apart from the library's table, so that each checks the other. The default comes first.
 */
static const model models[] = {
    {"sm_90", 90, 227, 2048, 32, 11080},   {"sm_80", 80, 163, 2048, 32, 11080},
    {"sm_86", 86, 99, 1536, 16, 11080},    {"sm_87", 87, 163, 1536, 16, 11080},
    {"sm_88", 88, 99, 1536, 16, 12090},    {"sm_89", 89, 99, 1536, 24, 12090},
    {"sm_100", 100, 227, 2048, 32, 12090}, {"sm_103", 103, 227, 2048, 32, 12090},
    {"sm_110", 110, 227, 1536, 24, 12090}, {"sm_120", 120, 99, 1536, 24, 12090},
    {"sm_121", 121, 99, 1536, 24, 12090},
};

static const model *chosen_model(void)
{
    const char *name = getenv("CUTILE_SIM_ARCH");
    for (size_t i = 0; i < sizeof models / sizeof *models; i++)
        if (!name || !*name || strcmp(name, models[i].name) == 0)
            return &models[i];
    return NULL;
}

/* Every call reads the environment again, so that one test program can try many architectures. */
CUresult cuInit(unsigned Flags)
{
    const model *gpu = chosen_model();
    if (!gpu)
        return sim_refuse(CUDA_ERROR_INVALID_VALUE,
                          "CUTILE_SIM_ARCH must name a GPU from sm_80 to sm_121");
    uint64_t multiprocessors = 3, gpus = 1, seed = 1, branch_limit = 1 << 28;
    uint64_t context_cluster = 16, stream_cluster = 16, capability = (uint64_t)gpu->architecture;
    if (Flags || !read_number("CUTILE_SIM_SMS", 1, 1024, &multiprocessors) ||
        !read_number("CUTILE_SIM_GPUS", 1, MAX_GPUS, &gpus) ||
        !read_number("CUTILE_SIM_CLUSTER", 1, 16, &context_cluster) ||
        !read_number("CUTILE_SIM_STREAM_CLUSTER", 1, 16, &stream_cluster) ||
        !read_number("CUTILE_SIM_CAPABILITY", 10, 999, &capability) ||
        !read_number("CUTILE_SIM_SEED", 0, UINT64_MAX, &seed) ||
        !read_number("CUTILE_SIM_BRANCH_LIMIT", 1, UINT64_MAX, &branch_limit))
        return CUDA_ERROR_INVALID_VALUE;
    pthread_mutex_lock(&lock);
    settings = (sim_settings){gpu->architecture,
                              (int)multiprocessors,
                              gpu->shared_kib << 10,
                              seed,
                              branch_limit,
                              (int)gpus,
                              (unsigned)context_cluster,
                              (unsigned)stream_cluster,
                              (int)capability,
                              gpu->threads,
                              gpu->blocks};
    pthread_mutex_unlock(&lock);
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *driverVersion)
{
    const model *gpu = chosen_model();
    uint64_t version = (uint64_t)(gpu ? gpu : models)->driver_version;
    if (!read_number("CUTILE_SIM_DRIVER", 1, INT32_MAX, &version))
        return CUDA_ERROR_INVALID_VALUE;
    *driverVersion = (int)version;
    return CUDA_SUCCESS;
}

#define ERRORS(X)                                                                  \
    X(CUDA_SUCCESS, "no error")                                                    \
    X(CUDA_ERROR_INVALID_VALUE, "invalid argument")                                \
    X(CUDA_ERROR_OUT_OF_MEMORY, "out of memory")                                   \
    X(CUDA_ERROR_NOT_INITIALIZED, "the driver is not initialised")                 \
    X(CUDA_ERROR_INVALID_DEVICE, "no such device")                                 \
    X(CUDA_ERROR_INVALID_CONTEXT, "invalid context")                               \
    X(CUDA_ERROR_CONTEXT_IS_DESTROYED, "the context is destroyed")                 \
    X(CUDA_ERROR_NO_BINARY_FOR_GPU, "the code is for another architecture")        \
    X(CUDA_ERROR_INVALID_PTX, "the simulator refused the PTX")                     \
    X(CUDA_ERROR_UNSUPPORTED_PTX_VERSION, "the PTX is too new")                    \
    X(CUDA_ERROR_INVALID_HANDLE, "invalid handle")                                 \
    X(CUDA_ERROR_ILLEGAL_STATE, "the call is not allowed in this state")           \
    X(CUDA_ERROR_NOT_FOUND, "no such name")                                        \
    X(CUDA_ERROR_ILLEGAL_ADDRESS, "the simulator found an illegal address")        \
    X(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, "the launch needs too much")             \
    X(CUDA_ERROR_LAUNCH_TIMEOUT, "the simulator found a deadlock")                 \
    X(CUDA_ERROR_ILLEGAL_INSTRUCTION, "the simulator found a misused instruction") \
    X(CUDA_ERROR_MISALIGNED_ADDRESS, "the simulator found a misaligned address")   \
    X(CUDA_ERROR_LAUNCH_FAILED, "the simulator found a race or a trap")            \
    X(CUDA_ERROR_NOT_SUPPORTED, "not supported by the simulator")                  \
    X(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the call cannot be captured")        \
    X(CUDA_ERROR_INVALID_CLUSTER_SIZE, "invalid cluster size")

static CUresult describe(CUresult error, bool by_name, const char **text)
{
    switch (error) {
#define ERROR_CASE(code, description)          \
    case code:                                 \
        *text = by_name ? #code : description; \
        return CUDA_SUCCESS;
        ERRORS(ERROR_CASE)
    default:
        *text = NULL;
        return CUDA_ERROR_INVALID_VALUE;
    }
}

CUresult cuGetErrorName(CUresult error, const char **pStr)
{
    return describe(error, true, pStr);
}

CUresult cuGetErrorString(CUresult error, const char **pStr)
{
    return describe(error, false, pStr);
}

#define ENTER_DEVICE(device)                       \
    SIM_ENTER(false);                              \
    if ((device) < 0 || (device) >= settings.gpus) \
    return CUDA_ERROR_INVALID_DEVICE

CUresult cuDeviceGetCount(int *count)
{
    SIM_ENTER(false);
    *count = settings.gpus;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    ENTER_DEVICE(ordinal);
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int len, CUdevice dev)
{
    ENTER_DEVICE(dev);
    snprintf(name, (size_t)len, "cutile simulator of sm_%d", settings.architecture);
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice dev)
{
    ENTER_DEVICE(dev);
    *bytes = (size_t)80 << 30;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *pi, CUdevice_attribute attrib, CUdevice dev)
{
    ENTER_DEVICE(dev);
    const int values[][2] = {
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, settings.compute_capability / 10},
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, settings.compute_capability % 10},
        {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, settings.multiprocessors},
        {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, 48 << 10},
        {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, settings.shared_per_block},
        {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR,
         settings.shared_per_block + 1024},
        {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1024},
        {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, settings.resident_threads},
        {CU_DEVICE_ATTRIBUTE_WARP_SIZE, SIM_LANES},
        {CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, 1 << 16},
        /* As much for each multiprocessor as an H100 has. */
        {CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, 19840 * settings.multiprocessors},
        {CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH, 5120},
        {CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH, settings.architecture >= 90},
    };
    for (size_t i = 0; i < sizeof values / sizeof *values; i++) {
        if (values[i][0] == (int)attrib) {
            *pi = values[i][1];
            return CUDA_SUCCESS;
        }
    }
    return sim_refuse(CUDA_ERROR_NOT_SUPPORTED, "unknown device attribute %d", (int)attrib);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *pctx, CUdevice dev)
{
    ENTER_DEVICE(dev);
    primaries[dev].references++;
    *pctx = &primaries[dev];
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice dev)
{
    ENTER_DEVICE(dev);
    if (!primaries[dev].references)
        return CUDA_ERROR_INVALID_CONTEXT;
    primaries[dev].references--;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *pctx)
{
    SIM_ENTER(false);
    *pctx = sim_context();
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext ctx)
{
    SIM_ENTER(false);
    if (!is_context(ctx) || context_depth == MAX_CONTEXT_DEPTH)
        return CUDA_ERROR_INVALID_CONTEXT;
    context_stack[context_depth++] = ctx;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *pctx)
{
    SIM_ENTER(false);
    if (!context_depth)
        return CUDA_ERROR_INVALID_CONTEXT;
    context_depth--;
    if (pctx)
        *pctx = context_stack[context_depth];
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext ctx)
{
    SIM_ENTER(false);
    if (ctx && !is_context(ctx))
        return CUDA_ERROR_INVALID_CONTEXT;
    if (context_depth)
        context_depth--;
    if (ctx)
        context_stack[context_depth++] = ctx;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device)
{
    SIM_ENTER(true);
    *device = (CUdevice)(sim_context() - primaries);
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void)
{
    SIM_ENTER(true);
    return CUDA_SUCCESS;
}
