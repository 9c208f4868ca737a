#include "runtime/launch/program.h"

#include "runtime/launch/extern_kernel.h"
#include "runtime/launch/grid.h"
#include "runtime/launch/tensor_map.h"
#include "runtime/launch/trace.h"
#include "runtime/module/module.h"
#include "support/convert.h"

#include <string.h>

enum {
    MAX_SLOTS = CT_MAX_PARAMS * (1 + CT_MAX_RANK) + CT_MAX_EXTENTS + 3 * CT_MAX_PARTITION + 5 +
                CT_MAX_TENSOR_MAPS,
    PORTABLE_CLUSTER = 8,
    LOG_SIZE = 2048,
};

/* What a launch passes that the call does not already hold. */
typedef struct {
    CUtensorMap maps[CT_MAX_TENSOR_MAPS];
    ct_grid grid;
    uint64_t reciprocals[CT_MAX_PARTITION];
    CUdeviceptr status;
} launch_extras;
_Static_assert(_Alignof(CUtensorMap) >= 64, "the driver needs aligned tensor maps");

/* Where a launch finds one of the code's parameters. */
typedef struct {
    enum { IN_LAUNCH, IN_EXTRAS } holder;
    uint32_t offset;
} place;

typedef cutile_status launcher(const ct_program *program, const ct_call *call, CUstream stream,
                               cutile_error **error);
static launcher launch_tiles, launch_threads, launch_extern, launch_traced;

struct ct_program {
    launcher *launch; /* chosen once, so that no kind of launch pays for another */
    cutile_device *device;
    const ct_signature *signature;
    ct_image image;      /* without its text or slots; its maps follow this struct */
    const place *places; /* of the slots; after the maps */
    CUmodule module;
    CUfunction function;
    ct_capacity capacity;
    int registers, local_bytes, static_shared_bytes;
    uint64_t narrow_extents;
    unsigned divided; /* the partition dimensions, as bits, that have a CT_SLOT_RECIPROCAL */
    bool is_unusable; /* the driver is too old for it, or the context cannot place its cluster */
    CUdeviceptr status_records;
    ct_assert_watch watch; /* with NULL records if the code has no asserts */
};

static place locate(const ct_slot *slot)
{
    switch (slot->kind) {
    case CT_SLOT_POINTER:
        return (place){IN_LAUNCH, offsetof(ct_launch, args[slot->index].data)};
    case CT_SLOT_STRIDE:
        return (place){IN_LAUNCH, offsetof(ct_launch, args[slot->index].strides[slot->dim])};
    case CT_SLOT_SCALAR:
        return (place){IN_LAUNCH, offsetof(ct_launch, args[slot->index].scalar)};
    case CT_SLOT_EXTENT:
    case CT_SLOT_NARROW_EXTENT:
        return (place){IN_LAUNCH, offsetof(ct_launch, extents[slot->index])};
    case CT_SLOT_TILES:
        return (place){IN_EXTRAS, offsetof(launch_extras, grid.along[slot->index])};
    case CT_SLOT_MULTICAST:
        return (place){IN_EXTRAS, offsetof(launch_extras, grid.multicast[slot->index])};
    case CT_SLOT_RECIPROCAL:
        return (place){IN_EXTRAS, offsetof(launch_extras, reciprocals[slot->index])};
    case CT_SLOT_TENSOR_MAP:
        return (place){IN_EXTRAS, offsetof(launch_extras, maps[slot->index])};
    case CT_SLOT_SPLIT:
        return (place){IN_EXTRAS, offsetof(launch_extras, grid.split)};
    case CT_SLOT_SPLIT_FRACTION:
        return (place){IN_EXTRAS, offsetof(launch_extras, grid.split_fraction)};
    case CT_SLOT_WHOLE_TILES:
        return (place){IN_EXTRAS, offsetof(launch_extras, grid.whole_tiles)};
    case CT_SLOT_TURNS:
        return (place){IN_EXTRAS, offsetof(launch_extras, grid.turns)};
    case CT_SLOT_STATUS:
        break;
    }
    return (place){IN_EXTRAS, offsetof(launch_extras, status)};
}

static ct_program *copy_image(const ct_image *image)
{
    size_t maps_size = (size_t)image->map_count * sizeof(ct_tensor_map);
    ct_program *program =
        ct_heap_alloc(sizeof *program + maps_size + (size_t)image->slot_count * sizeof(place));
    if (!program)
        return NULL;
    char *arrays = (char *)(program + 1);
    program->image = *image;
    program->image.entry = program->image.ptx = NULL;
    program->image.slots = NULL;
    program->image.maps = maps_size ? memcpy(arrays, image->maps, maps_size) : NULL;
    place *places = (place *)(arrays + maps_size);
    for (int i = 0; i < image->slot_count; i++) {
        places[i] = locate(&image->slots[i]);
        if (image->slots[i].kind == CT_SLOT_NARROW_EXTENT)
            program->narrow_extents |= UINT64_C(1) << image->slots[i].index;
        if (image->slots[i].kind == CT_SLOT_RECIPROCAL)
            program->divided |= 1U << image->slots[i].index;
    }
    program->places = places;
    return program;
}

static cutile_status load_code(ct_program *program, const ct_image *image, cutile_error **error)
{
    const ct_driver *cu = &program->device->cu;
    char log[LOG_SIZE] = "";
    CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
                              image->debug == CUTILE_DEBUG_FULL ? CU_JIT_GENERATE_DEBUG_INFO
                                                                : CU_JIT_GENERATE_LINE_INFO,
                              CU_JIT_OPTIMIZATION_LEVEL};
    void *values[] = {log, (void *)(uintptr_t)(sizeof log - 1), (void *)(uintptr_t)1, NULL};
    unsigned count = 2 + (image->debug != CUTILE_DEBUG_NONE) + (image->debug == CUTILE_DEBUG_FULL);
    CUmodule module;
    CUresult result = cu->cuModuleLoadDataEx(&module, image->ptx, count, options, values);
    if (result == CUDA_ERROR_INVALID_PTX && image->has_cuda)
        return ct_error_at(error, CUTILE_PROGRAM_REFUSED, program->watch.source,
                           program->signature->loc, "the driver rejected the CUDA C++ of '%s': %s",
                           program->signature->name, log);
    if (result == CUDA_ERROR_INVALID_PTX)
        return ct_error(error, CUTILE_INTERNAL_ERROR,
                        "internal error: the driver rejected the code generated for '%s'\n%s",
                        image->entry, log);
    program->is_unusable = result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION && !image->has_cuda;
    if (program->is_unusable)
        return CUTILE_OK;
    if (result == CUDA_SUCCESS) {
        program->module = module;
        result = cu->cuModuleGetFunction(&program->function, module, image->entry);
    }
    return ct_driver_status(cu, result, "loading a kernel", error);
}

/* A kernel's registers, or its __launch_bounds__, may allow fewer threads than the GPU does. */
static cutile_status check_fit(ct_program *program, cutile_error **error)
{
    const cutile_device *device = program->device;
    const ct_signature *signature = program->signature;
    const ct_image *image = &program->image;
    int most_threads = 0;
    const struct {
        int *value;
        CUfunction_attribute attribute;
    } questions[] = {
        {&most_threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK},
        {&program->static_shared_bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES},
        {&program->registers, CU_FUNC_ATTRIBUTE_NUM_REGS},
        {&program->local_bytes, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES},
    };
    for (int i = 0; i < CT_COUNT_OF(questions); i++)
        CT_TRY(ct_driver_status(&device->cu,
                                device->cu.cuFuncGetAttribute(
                                    questions[i].value, questions[i].attribute, program->function),
                                "setting up a kernel", error));
    if (image->threads > most_threads)
        return ct_error_at(error, CUTILE_LAUNCH_REFUSED, program->watch.source, signature->loc,
                           "a block of '%s' has %d threads, but %s (%s) allows this code %d, "
                           "given its %d registers a thread and its launch bounds",
                           signature->name, image->threads, device->info.name, device->info.model,
                           most_threads, program->registers);
    int64_t shared_bytes = (int64_t)image->shared_bytes + program->static_shared_bytes;
    if (shared_bytes > device->info.shared_bytes)
        return ct_error_at(error, CUTILE_LAUNCH_REFUSED, program->watch.source, signature->loc,
                           "a block of '%s' needs %lld bytes of shared memory, but %s (%s) has %d",
                           signature->name, (long long)shared_bytes, device->info.name,
                           device->info.model, device->info.shared_bytes);
    return CUTILE_OK;
}

static CUresult set_attributes(ct_program *program)
{
    const ct_driver *cu = &program->device->cu;
    CUfunction function = program->function;
    ct_image *image = &program->image;
    image->can_split &= image->split_shared_bytes <=
                        program->device->info.shared_bytes - program->static_shared_bytes;
    CUresult result =
        cu->cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                               image->can_split ? image->split_shared_bytes : image->shared_bytes);
    if (result == CUDA_SUCCESS && (image->cluster > PORTABLE_CLUSTER || image->can_split))
        result = cu->cuFuncSetAttribute(function,
                                        CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1);
    return result;
}

/* The result points to `attributes`, which has room for two. */
static CUlaunchConfig configure(const ct_image *image, const ct_grid *g, bool overlapped,
                                CUlaunchAttribute *attributes)
{
    CUlaunchConfig config = {
        .gridDimX = (unsigned)(g->clusters * g->cluster),
        .gridDimY = 1,
        .gridDimZ = 1,
        .blockDimX = (unsigned)image->threads,
        .blockDimY = 1,
        .blockDimZ = 1,
        .sharedMemBytes = (unsigned)g->shared_bytes,
        .attrs = attributes,
    };
    if (g->cluster > 1)
        attributes[config.numAttrs++] = (CUlaunchAttribute){
            .id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
            .value.clusterDim = {.x = (unsigned)g->cluster, .y = 1, .z = 1},
        };
    if (overlapped)
        attributes[config.numAttrs++] = (CUlaunchAttribute){
            .id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
            .value.programmaticStreamSerializationAllowed = 1,
        };
    return config;
}

/* A MIG slice or a green context may have no group of multiprocessors that holds a cluster. */
static bool is_unplaced(CUresult result)
{
    return result == CUDA_ERROR_INVALID_CLUSTER_SIZE ||
           result == CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES;
}

static CUresult count_resident(const ct_program *program, int cluster, int shared_bytes,
                               int64_t *count)
{
    const ct_driver *cu = &program->device->cu;
    const ct_image *image = &program->image;
    int processors = program->device->info.processors, resident = 0;
    CUresult result;
    if (cluster > 1) {
        CUlaunchAttribute attributes[2];
        ct_grid grid = {.clusters = processors, .cluster = cluster, .shared_bytes = shared_bytes};
        CUlaunchConfig config = configure(image, &grid, false, attributes);
        result = cu->cuOccupancyMaxActiveClusters(&resident, program->function, &config);
        if (is_unplaced(result))
            result = CUDA_SUCCESS;
    } else {
        result = cu->cuOccupancyMaxActiveBlocksPerMultiprocessor(
            &resident, program->function, image->threads, (size_t)shared_bytes);
        resident *= processors;
    }
    *count = resident;
    return result;
}

/* A size that the driver has no answer for goes unused. */
static void count_split_clusters(ct_program *program)
{
    const ct_image *image = &program->image;
    for (int size = 1; image->can_split && size <= CT_MAX_SPLIT; size++) {
        int64_t resident;
        int bytes = size > 1 ? image->split_shared_bytes : image->shared_bytes;
        if (count_resident(program, size, bytes, &resident) == CUDA_SUCCESS)
            program->capacity.split_clusters[size] = (int)resident;
    }
}

static CUresult limit_grid(ct_program *program)
{
    const ct_image *image = &program->image;
    ct_capacity *capacity = &program->capacity;
    count_split_clusters(program);
    capacity->most_work_tiles = INT32_MAX / image->cluster;
    if (!image->persistent && image->cluster == 1)
        return CUDA_SUCCESS;
    int64_t resident;
    CUresult result = count_resident(program, image->cluster, image->shared_bytes, &resident);
    program->is_unusable = resident == 0 && image->cluster > 1;
    if (image->persistent) /* if none fits, let the launch say why */
        capacity->most_work_tiles = resident ? resident : 1;
    for (int d = 0, found = 0; result == CUDA_SUCCESS && d < CT_MAX_PARTITION; d++) {
        if (image->multicast_bytes[d]) {
            result = count_resident(program, 2 << found, image->shared_bytes,
                                    &capacity->most_clusters[found]);
            found++;
        }
    }
    return result;
}

static CUresult map_status_records(ct_program *program, const ct_image *image)
{
    bool has_asserts = false;
    for (int i = 0; i < image->slot_count; i++)
        has_asserts |= image->slots[i].kind == CT_SLOT_STATUS;
    if (!has_asserts)
        return CUDA_SUCCESS;

    const ct_driver *cu = &program->device->cu;
    void *records;
    size_t bytes = CT_MAILBOXES * sizeof(ct_status_record);
    CUresult result =
        cu->cuMemHostAlloc(&records, bytes, CU_MEMHOSTALLOC_DEVICEMAP | CU_MEMHOSTALLOC_PORTABLE);
    if (result != CUDA_SUCCESS)
        return result;
    program->watch.records = memset(records, 0, bytes);
    ct_watch_asserts(&program->device->asserts, &program->watch);
    return cu->cuMemHostGetDevicePointer(&program->status_records, records, 0);
}

static cutile_status set_up(ct_program *program, const ct_image *image, cutile_error **error)
{
    CT_TRY(load_code(program, image, error));
    if (program->is_unusable)
        return CUTILE_OK;
    CT_TRY(check_fit(program, error));
    CUresult result = set_attributes(program);
    if (result == CUDA_SUCCESS)
        result = limit_grid(program);
    if (result == CUDA_SUCCESS)
        result = map_status_records(program, image);
    return ct_driver_status(&program->device->cu, result, "setting up a kernel", error);
}

/* Frees `program`, in its context. */
static void release(ct_program *program, bool has_context)
{
    const ct_driver *cu = &program->device->cu;
    if (program->watch.records)
        ct_unwatch_asserts(&program->device->asserts, &program->watch);
    if (program->watch.records && has_context)
        (void)cu->cuMemFreeHost(program->watch.records);
    if (program->module && has_context)
        (void)cu->cuModuleUnload(program->module);
    ct_heap_free(program);
}

static launcher *launcher_for(const ct_program *program)
{
    if (program->signature->kind == CT_EXTERN_KERNEL)
        return launch_extern;
    return program->divided ? launch_threads : launch_tiles;
}

static cutile_status load_in_context(const ct_instance *instance, const ct_image *image,
                                     ct_program **loaded, cutile_error **error)
{
    cutile_device *device = instance->module->device;
    ct_program *program = copy_image(image);
    if (!program)
        return ct_no_memory(error);
    program->device = device;
    program->signature = instance->signature;
    program->launch = ct_is_traced() ? launch_traced : launcher_for(program);
    program->watch.source = &instance->module->source;

    /* Otherwise these calls would spoil a graph that is being captured. */
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    (void)device->cu.cuThreadExchangeStreamCaptureMode(&mode);
    cutile_status status = set_up(program, image, error);
    if (status == CUTILE_OK)
        *loaded = program;
    else
        release(program, true);
    (void)device->cu.cuThreadExchangeStreamCaptureMode(&mode);
    return status;
}

cutile_status ct_program_load(const ct_instance *instance, const ct_image *image,
                              ct_program **program, cutile_error **error)
{
    CT_DEFAULT_MODES(); /* the driver may assemble */
    cutile_device *device = instance->module->device;
    if (image->slot_count > MAX_SLOTS || image->map_count > CT_MAX_TENSOR_MAPS ||
        image->cluster < 1)
        return ct_error(error, CUTILE_INTERNAL_ERROR,
                        "internal error: the code generated for '%s' cannot be launched",
                        image->entry);
    bool pushed;
    CT_TRY(
        ct_driver_status(&device->cu, ct_device_enter(device, &pushed), "loading a kernel", error));
    ct_begin_range("load", instance->signature->name);
    cutile_status status = load_in_context(instance, image, program, error);
    ct_end_range();
    ct_device_leave(device, pushed);
    return status;
}

/* The driver takes a cubin where it takes PTX, but only one for its GPU and of its own age. */
bool ct_program_load_cubin(const ct_instance *instance, const ct_image *image, ct_blob cubin,
                           ct_program **program)
{
    ct_image assembled = *image;
    assembled.ptx = cubin.data;
    return cubin.size && ct_program_load(instance, &assembled, program, NULL) == CUTILE_OK;
}

void ct_program_unload(ct_program *program)
{
    if (!program)
        return;
    cutile_device *device = program->device;
    bool pushed;
    bool has_context = ct_device_enter(device, &pushed) == CUDA_SUCCESS;
    if (has_context)
        (void)device->cu.cuCtxSynchronize();
    release(program, has_context);
    if (has_context)
        ct_device_leave(device, pushed);
}

/* Exact for dividends below 2^31. */
static uint64_t reciprocal_of(uint64_t divisor)
{
    int shift = 31 + (divisor > 1 ? 64 - __builtin_clzll(divisor - 1) : 0);
    return (uint64_t)shift << 32 | ((UINT64_C(1) << shift) + divisor - 1) / divisor;
}

CT_INLINE void find_parameters(const ct_program *program, const ct_call *call,
                               launch_extras *extras, void **parameters)
{
    char *holders[] = {[IN_LAUNCH] = (char *)&call->launch, [IN_EXTRAS] = (char *)extras};
    for (int i = 0; i < program->image.slot_count; i++)
        parameters[i] = holders[program->places[i].holder] + program->places[i].offset;
}

static CUdeviceptr status_record_for(const ct_program *program, CUstream stream)
{
    CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
    if (stream)
        (void)program->device->cu.cuStreamIsCapturing(stream, &capture);
    int mailbox =
        ct_mailbox_for(&program->device->asserts, stream, capture != CU_STREAM_CAPTURE_STATUS_NONE);
    return program->status_records + (size_t)mailbox * sizeof(ct_status_record);
}

CT_INLINE cutile_status launch_generated(const ct_program *program, const ct_call *call,
                                         unsigned divided, CUstream stream, cutile_error **error)
{
    const ct_driver *cu = &program->device->cu;
    const ct_image *image = &program->image;
    launch_extras extras;
    if (!ct_shape_grid(image, &program->capacity, call, &extras.grid))
        return ct_refuse(call, error, call->signature->loc,
                         "the grid of '%s' needs more than 2^31 thread blocks",
                         call->signature->name);
    for (int d = 0; divided >> d; d++)
        if (divided >> d & 1)
            extras.reciprocals[d] = reciprocal_of((uint64_t)extras.grid.along[d]);
    if (image->map_count)
        CT_TRY(ct_driver_status(
            cu, ct_encode_tensor_maps(cu, call, image, extras.grid.multicast, extras.maps),
            "describing a tensor for TMA", error));
    if (program->watch.records)
        extras.status = status_record_for(program, stream);
    void *parameters[MAX_SLOTS];
    find_parameters(program, call, &extras, parameters);

    CUresult result;
    if (extras.grid.cluster > 1 || call->key.overlapped) {
        CUlaunchAttribute attributes[2];
        CUlaunchConfig config = configure(image, &extras.grid, call->key.overlapped, attributes);
        config.hStream = stream;
        result = cu->cuLaunchKernelEx(&config, program->function, parameters, NULL);
    } else {
        result = cu->cuLaunchKernel(program->function, (unsigned)extras.grid.clusters, 1, 1,
                                    (unsigned)image->threads, 1, 1, (unsigned)image->shared_bytes,
                                    stream, parameters, NULL);
    }
    if (is_unplaced(result) && extras.grid.cluster > 1)
        return CUTILE_NOT_PREPARED;
    return ct_driver_status(cu, result, "launching a kernel", error);
}

static cutile_status launch_tiles(const ct_program *program, const ct_call *call, CUstream stream,
                                  cutile_error **error)
{
    return launch_generated(program, call, 0, stream, error);
}

static cutile_status launch_threads(const ct_program *program, const ct_call *call, CUstream stream,
                                    cutile_error **error)
{
    return launch_generated(program, call, program->divided, stream, error);
}

static cutile_status launch_extern(const ct_program *program, const ct_call *call, CUstream stream,
                                   cutile_error **error)
{
    CT_TRY(ct_check_narrow_extents(call, program->narrow_extents, error));
    const ct_driver *cu = &program->device->cu;
    launch_extras unused;
    void *parameters[MAX_SLOTS];
    find_parameters(program, call, &unused, parameters);
    ct_extern_shape shape = ct_shape_extern_launch(call);
    CUresult result = cu->cuLaunchKernel(program->function, shape.grid[0], shape.grid[1],
                                         shape.grid[2], shape.block[0], shape.block[1],
                                         shape.block[2], 0, stream, parameters, NULL);
    return ct_driver_status(cu, result, "launching a kernel", error);
}

static cutile_status launch_traced(const ct_program *program, const ct_call *call, CUstream stream,
                                   cutile_error **error)
{
    ct_begin_range(NULL, program->signature->name);
    cutile_status status = launcher_for(program)(program, call, stream, error);
    ct_end_range();
    return status;
}

bool ct_program_is_usable(const ct_program *program)
{
    return !program->is_unusable;
}

const ct_cost *ct_program_cost(const ct_program *program)
{
    return &program->image.cost;
}

const int *ct_program_split_clusters(const ct_program *program)
{
    return program->image.can_split ? program->capacity.split_clusters : NULL;
}

bool ct_program_needs_cluster(const ct_program *program)
{
    return program->image.cluster > 1;
}

cutile_status ct_program_launch(const ct_program *program, const ct_call *call,
                                cutile_stream stream, cutile_error **error)
{
    const cutile_device *device = program->device;
    bool pushed;
    CT_TRY(ct_driver_status(&device->cu, ct_device_enter(device, &pushed), "launching a kernel",
                            error));
    cutile_status status = program->launch(program, call, stream, error);
    ct_device_leave(device, pushed);
    return status;
}

cutile_status ct_program_describe(const ct_program *program, const ct_call *call,
                                  cutile_resources *resources, cutile_error **error)
{
    CT_TRY(ct_check_narrow_extents(call, program->narrow_extents, error));
    ct_grid g;
    ct_shape_grid(&program->image, &program->capacity, call, &g);
    resources->thread_blocks =
        program->signature->kind == CT_EXTERN_KERNEL ? call->block_count : g.clusters * g.cluster;
    resources->threads = program->image.threads;
    resources->cluster = g.cluster;
    resources->shared_bytes = g.shared_bytes + program->static_shared_bytes;
    resources->registers = program->registers;
    resources->local_bytes = program->local_bytes;
    return CUTILE_OK;
}

cutile_status ct_program_usage(const ct_program *program, ct_usage *usage, cutile_error **error)
{
    const cutile_device *device = program->device;
    int64_t resident = 0;
    bool pushed;
    CUresult result = ct_device_enter(device, &pushed);
    if (result == CUDA_SUCCESS) {
        result = count_resident(program, 1, program->image.shared_bytes, &resident);
        ct_device_leave(device, pushed);
    }
    *usage = (ct_usage){program->registers, program->local_bytes, program->static_shared_bytes,
                        (int)(resident / device->info.processors)};
    return ct_driver_status(&device->cu, result, "describing a kernel", error);
}
