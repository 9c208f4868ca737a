/* Streams, and the memory that callers allocate and copy. */
#include "runtime/asserts.h"

#include <stdlib.h>
#include <string.h>

enum { ALIGNMENT = 256 };

cutile_status cutile_stream_create(cutile_device *device, cutile_stream *stream,
                                   cutile_error **error)
{
    CT_REQUIRE(stream, error);
    *stream = NULL;
    CT_REQUIRE(device, error);
    if (!ct_is_gpu(device))
        return CUTILE_OK;
    CUresult result = CT_IN_CONTEXT(device, cuStreamCreate(stream, CU_STREAM_NON_BLOCKING));
    return ct_driver_status(&device->cu, result, "creating a stream", error);
}

void cutile_stream_destroy(cutile_device *device, cutile_stream stream)
{
    if (device && stream && ct_is_gpu(device))
        (void)CT_IN_CONTEXT(device, cuStreamDestroy(stream));
}

cutile_status cutile_synchronize(cutile_device *device, cutile_stream stream, cutile_error **error)
{
    CT_REQUIRE(device, error);
    if (ct_is_gpu(device)) {
        CUresult result = CT_IN_CONTEXT(device, cuStreamSynchronize(stream));
        CT_TRY(ct_driver_status(&device->cu, result, "waiting for a stream", error));
    }
    return ct_report_asserts(device, error);
}

cutile_status cutile_allocate(cutile_device *device, size_t bytes, void **data,
                              cutile_error **error)
{
    CT_REQUIRE(data, error);
    *data = NULL;
    CT_REQUIRE(device, error);
    if (bytes == 0)
        return CUTILE_OK;

    if (ct_is_gpu(device)) {
        CUdeviceptr address = 0;
        CUresult result = CT_IN_CONTEXT(device, cuMemAlloc(&address, bytes));
        if (result != CUDA_ERROR_OUT_OF_MEMORY)
            CT_TRY(ct_driver_status(&device->cu, result, "allocating memory", error));
        if (result == CUDA_SUCCESS)
            *data = (void *)(uintptr_t)address;
    } else if (bytes > PTRDIFF_MAX || posix_memalign(data, ALIGNMENT, bytes) != 0) {
        *data = NULL;
    }
    if (!*data)
        return ct_error(error, CUTILE_NO_MEMORY, "%s has no room for %zu bytes", device->info.name,
                        bytes);
    return CUTILE_OK;
}

void cutile_free(cutile_device *device, void *data)
{
    if (!device || !data)
        return;
    if (ct_is_gpu(device))
        (void)CT_IN_CONTEXT(device, cuMemFree((uintptr_t)data));
    else
        free(data);
}

cutile_status cutile_tensor_allocate(cutile_device *device, cutile_dtype type, int rank,
                                     const int64_t *shape, cutile_tensor *tensor,
                                     cutile_error **error)
{
    CT_REQUIRE(tensor, error);
    *tensor = cutile_tensor_view(device, NULL, type, rank, shape);
    size_t bytes = cutile_tensor_bytes(tensor);
    if (bytes == SIZE_MAX)
        return ct_invalid(error,
                          "a tensor needs an element type, 1 to %d extents of 0 or more, and "
                          "under 2^63 bytes",
                          CUTILE_MAX_RANK);
    return cutile_allocate(device, bytes, &tensor->data, error);
}

cutile_status ct_copy_within(cutile_device *device, void *to, const void *from, size_t bytes,
                             cutile_stream stream, cutile_error **error)
{
    if (!ct_is_gpu(device)) {
        memcpy(to, from, bytes);
        return CUTILE_OK;
    }
    CUresult result =
        CT_IN_CONTEXT(device, cuMemcpyDtoDAsync((uintptr_t)to, (uintptr_t)from, bytes, stream));
    return ct_driver_status(&device->cu, result, "copying memory", error);
}

typedef enum { TO_DEVICE, TO_HOST } copy_direction;

static cutile_status copy(cutile_device *device, copy_direction direction, void *to,
                          const void *from, size_t bytes, cutile_stream stream,
                          cutile_error **error)
{
    CT_REQUIRE(device, error);
    if (bytes == 0)
        return cutile_synchronize(device, stream, error);
    CT_REQUIRE(to, error);
    CT_REQUIRE(from, error);

    CUresult result = CUDA_SUCCESS;
    if (!ct_is_gpu(device))
        memmove(to, from, bytes);
    else if (direction == TO_DEVICE)
        result = CT_IN_CONTEXT(device, cuMemcpyHtoDAsync((uintptr_t)to, from, bytes, stream));
    else
        result = CT_IN_CONTEXT(device, cuMemcpyDtoHAsync(to, (uintptr_t)from, bytes, stream));
    CT_TRY(ct_driver_status(&device->cu, result, "copying memory", error));
    return cutile_synchronize(device, stream, error);
}

cutile_status cutile_copy_to_device(cutile_device *device, void *to, const void *from, size_t bytes,
                                    cutile_stream stream, cutile_error **error)
{
    return copy(device, TO_DEVICE, to, from, bytes, stream, error);
}

cutile_status cutile_copy_to_host(cutile_device *device, void *to, const void *from, size_t bytes,
                                  cutile_stream stream, cutile_error **error)
{
    return copy(device, TO_HOST, to, from, bytes, stream, error);
}
