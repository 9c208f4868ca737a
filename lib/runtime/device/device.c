/* Finding, opening and describing devices. */
#include "runtime/device/device.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void describe_cpu(cutile_device_info *info)
{
    *info = (cutile_device_info){.size = sizeof *info, .name = "cpu", .model = "host processor"};
    cpu_set_t allowed;
    long processors = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                          ? CPU_COUNT(&allowed)
                          : sysconf(_SC_NPROCESSORS_ONLN);
    info->processors = processors > 1 ? (int32_t)processors : 1;
    long pages = sysconf(_SC_PHYS_PAGES), page_size = sysconf(_SC_PAGESIZE);
    if (pages > 0 && page_size > 0)
        info->memory_bytes = (uint64_t)pages * (uint64_t)page_size;
}

int32_t cutile_arch_at(int index)
{
    const ct_target *row = index >= 0 ? ct_target_at(index) : NULL;
    return row ? row->arch : 0;
}

static cutile_status describe_gpu(const ct_driver *cu, CUdevice gpu, cutile_device_info *info,
                                  cutile_error **error)
{
    *info = (cutile_device_info){.size = sizeof *info};
    int major = 0, minor = 0, cache_bytes = 0;
    const struct {
        CUdevice_attribute attribute;
        int *value;
    } wanted[] = {
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, &major},
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, &minor},
        {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, &info->processors},
        {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, &info->shared_bytes},
        {CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, &cache_bytes},
    };
    size_t memory = 0;
    CUresult result = cu->cuDeviceGetName(info->model, (int)sizeof info->model - 1, gpu);
    if (result == CUDA_SUCCESS)
        result = cu->cuDeviceTotalMem(&memory, gpu);
    for (int i = 0; i < CT_COUNT_OF(wanted) && result == CUDA_SUCCESS; i++)
        result = cu->cuDeviceGetAttribute(wanted[i].value, wanted[i].attribute, gpu);

    (void)snprintf(info->name, sizeof info->name, "cuda:%d", gpu);
    info->memory_bytes = memory;
    info->cache_bytes = (uint64_t)cache_bytes;
    info->compute_capability = major * 10 + minor;
    ct_gpu_kind kind = {.compute_capability = info->compute_capability};
    (void)cu->cuDriverGetVersion(&kind.driver_version);
    const ct_target *best = ct_best_target(kind);
    info->arch = best ? best->arch : 0;
    return ct_driver_status(cu, result, "describing a GPU", error);
}

static int count_gpus(const ct_driver *cu)
{
    int count = 0;
    return cu->cuDeviceGetCount(&count) == CUDA_SUCCESS ? count : 0;
}

static cutile_status find_gpu(ct_driver *cu, int ordinal, CUdevice *gpu, cutile_error **error)
{
    CT_TRY(ct_driver_load(cu, error));
    int count = count_gpus(cu);
    if (ordinal >= count)
        return ct_error(error, CUTILE_NO_DEVICE, "there is no cuda:%d: the driver reports %d GPU%s",
                        ordinal, count, count == 1 ? "" : "s");
    return ct_driver_status(cu, cu->cuDeviceGet(gpu, ordinal), "finding a GPU", error);
}

int cutile_device_count(void)
{
    ct_driver cu;
    return 1 + (ct_driver_load(&cu, NULL) == CUTILE_OK ? count_gpus(&cu) : 0);
}

cutile_status cutile_device_describe_at(int index, cutile_device_info *info, cutile_error **error)
{
    CT_REQUIRE(info, error);
    if (index < 0)
        return ct_invalid(error, "there is no device %d", index);
    cutile_device_info found;
    if (index == 0) {
        describe_cpu(&found);
    } else {
        ct_driver cu;
        CUdevice gpu;
        CT_TRY(find_gpu(&cu, index - 1, &gpu, error));
        CT_TRY(describe_gpu(&cu, gpu, &found, error));
    }
    return ct_write_sized(info, &found, sizeof found, error);
}

static cutile_status require_usable(const cutile_device_info *info, cutile_error **error)
{
    if (info->arch == 0)
        return ct_error(error, CUTILE_NO_DEVICE,
                        "%s (%s) has compute capability %d.%d, but cutile needs 8.0 or newer",
                        info->name, info->model, info->compute_capability / 10,
                        info->compute_capability % 10);
    return CUTILE_OK;
}

static cutile_status describe_usable_gpu(cutile_device *device, cutile_error **error)
{
    CT_TRY(describe_gpu(&device->cu, device->gpu, &device->info, error));
    (void)device->cu.cuDriverGetVersion(&device->driver_version);
    int kilohertz = 0, bits = 0;
    (void)device->cu.cuDeviceGetAttribute(&kilohertz, CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE,
                                          device->gpu);
    (void)device->cu.cuDeviceGetAttribute(&bits, CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH,
                                          device->gpu);
    device->memory_rate = (int)((int64_t)kilohertz * 2 * (bits / 8) / 1000000); /* on both edges */
    return require_usable(&device->info, error);
}

void ct_describe_card(const cutile_device *gpu, ct_target *target)
{
    const ct_target *own = ct_find_target(gpu->info.arch);
    target->processors = gpu->info.processors;
    target->groups = own->processors == target->processors ? own->groups : NULL;
    target->megahertz = own->megahertz;
    target->mma_rate = own->mma_rate;
    target->memory_rate = gpu->memory_rate ? gpu->memory_rate : own->memory_rate;
}

static cutile_status open_gpu(cutile_device *device, int ordinal, cutile_error **error)
{
    CT_TRY(find_gpu(&device->cu, ordinal, &device->gpu, error));
    CT_TRY(describe_usable_gpu(device, error));
    CUresult result = device->cu.cuDevicePrimaryCtxRetain(&device->context, device->gpu);
    device->retains_primary = result == CUDA_SUCCESS;
    return ct_driver_status(&device->cu, result, "creating a context", error);
}

/* A usable GPU that fails to open is an error: falling back would hide it behind a slow run. */
static cutile_status open_best(cutile_device *device, cutile_error **error)
{
    ct_driver cu;
    int count = ct_driver_load(&cu, &device->passed_over) == CUTILE_OK ? count_gpus(&cu) : 0;
    if (!cu.may_have_gpu) {
        cutile_error_destroy(device->passed_over);
        device->passed_over = NULL;
    }
    for (int ordinal = 0; ordinal < count; ordinal++) {
        cutile_device_info info = {.size = sizeof info};
        cutile_error **reason = device->passed_over ? NULL : &device->passed_over;
        if (cutile_device_describe_at(1 + ordinal, &info, reason) == CUTILE_OK &&
            require_usable(&info, reason) == CUTILE_OK)
            return open_gpu(device, ordinal, error);
    }
    describe_cpu(&device->info);
    return CUTILE_OK;
}

/* The N of "cuda:N", 0 for "cuda", else -1. */
static int gpu_ordinal(const char *name)
{
    if (strcmp(name, "cuda") == 0)
        return 0;
    if (strncmp(name, "cuda:", strlen("cuda:")) != 0)
        return -1;
    const char *number = name + strlen("cuda:");
    size_t digits = strspn(number, "0123456789");
    return digits > 0 && digits < 10 && !number[digits] ? (int)strtol(number, NULL, 10) : -1;
}

static cutile_status open_named(cutile_device *device, const char *name, cutile_error **error)
{
    if (strcmp(name, "cpu") == 0) {
        describe_cpu(&device->info);
        return CUTILE_OK;
    }
    if (strcmp(name, "auto") == 0)
        return open_best(device, error);
    int ordinal = gpu_ordinal(name);
    if (ordinal < 0)
        return ct_invalid(error, "unknown device '%s': use auto, cpu, cuda or cuda:N", name);
    return open_gpu(device, ordinal, error);
}

static cutile_status borrow_context(cutile_device *device, CUcontext context, cutile_error **error)
{
    CT_TRY(ct_driver_load(&device->cu, error));
    device->context = context;
    CUresult result = CT_IN_CONTEXT(device, cuCtxGetDevice(&device->gpu));
    CT_TRY(ct_driver_status(&device->cu, result, "borrowing a context", error));
    return describe_usable_gpu(device, error);
}

/* Opens the device called `name`, or else the one that holds `context`. */
static cutile_status create(const char *name, CUcontext context, cutile_device **created,
                            cutile_error **error)
{
    cutile_device *device = ct_heap_alloc(sizeof *device);
    if (!device)
        return ct_no_memory(error);
    atomic_init(&device->references, 1);
    ct_init_asserts(&device->asserts);
    cutile_status status =
        name ? open_named(device, name, error) : borrow_context(device, context, error);
    if (status == CUTILE_OK)
        *created = device;
    else
        cutile_device_destroy(device);
    return status;
}

cutile_status cutile_device_open(const char *name, cutile_device **device, cutile_error **error)
{
    CT_REQUIRE(device, error);
    *device = NULL;
    CT_REQUIRE(name, error);
    return create(name, NULL, device, error);
}

cutile_status cutile_device_wrap(cutile_context context, cutile_device **device,
                                 cutile_error **error)
{
    CT_REQUIRE(device, error);
    *device = NULL;
    CT_REQUIRE(context, error);
    return create(NULL, context, device, error);
}

void ct_device_retain(cutile_device *device)
{
    atomic_fetch_add(&device->references, 1);
}

void cutile_device_destroy(cutile_device *device)
{
    if (!device || atomic_fetch_sub(&device->references, 1) > 1)
        return;
    if (device->retains_primary)
        (void)device->cu.cuDevicePrimaryCtxRelease(device->gpu);
    cutile_error_destroy(device->passed_over);
    ct_destroy_asserts(&device->asserts);
    ct_heap_free(device);
}

cutile_status cutile_device_describe(const cutile_device *device, cutile_device_info *info,
                                     cutile_error **error)
{
    CT_REQUIRE(device, error);
    CT_REQUIRE(info, error);
    return ct_write_sized(info, &device->info, sizeof device->info, error);
}

const char *cutile_device_passed_over(const cutile_device *device)
{
    return device && device->passed_over ? cutile_error_message(device->passed_over) : NULL;
}

cutile_context cutile_device_context(const cutile_device *device)
{
    return device ? device->context : NULL;
}
