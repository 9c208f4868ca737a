/* A device: the host's processors, or one CUDA context. */
#ifndef CT_RUNTIME_DEVICE_H
#define CT_RUNTIME_DEVICE_H

#include "runtime/device/asserts.h"
#include "runtime/device/driver.h"
#include "support/target.h"

struct cutile_device {
    atomic_int references; /* the caller's, and one for each module */
    cutile_device_info info;

    CUcontext context; /* NULL for the CPU, which uses none of this group */
    CUdevice gpu;
    int driver_version; /* 13000 for CUDA 13.0 */
    int memory_rate;    /* in GB/s; 0 if the driver does not say */
    bool retains_primary;
    ct_driver cu;

    cutile_error *passed_over; /* why "auto" did not take a GPU; or NULL */
    ct_asserts asserts;
};

static inline ct_gpu_kind ct_gpu_kind_of(const cutile_device *gpu)
{
    return (ct_gpu_kind){gpu->info.compute_capability, gpu->driver_version};
}

static inline bool ct_is_gpu(const cutile_device *device)
{
    return device->context != NULL;
}

/* Puts this GPU's own figures in the place of the typical card's. */
void ct_describe_card(const cutile_device *gpu, ct_target *target);

void ct_device_retain(cutile_device *device);

cutile_status ct_is_capturing(cutile_device *device, cutile_stream stream, bool *is_capturing,
                              cutile_error **error);
/* Refuses a stream that is capturing a graph. `action` reads as in "be waited for". */
cutile_status ct_refuse_capture(cutile_device *device, cutile_stream stream, const char *action,
                                cutile_error **error);

/* Makes a GPU's context current. On success, pass `*pushed` to ct_device_leave. */
static inline CUresult ct_device_enter(const cutile_device *device, bool *pushed)
{
    CUcontext current = NULL;
    CUresult result = device->cu.cuCtxGetCurrent(&current);
    *pushed = current != device->context;
    return result == CUDA_SUCCESS && *pushed ? device->cu.cuCtxPushCurrent(device->context)
                                             : result;
}

static inline void ct_device_leave(const cutile_device *device, bool pushed)
{
    CUcontext popped;
    if (pushed)
        (void)device->cu.cuCtxPopCurrent(&popped);
}

/* Makes one driver call in a GPU's context, and gives its CUresult. */
#define CT_IN_CONTEXT(device, call)                                        \
    ({                                                                     \
        bool context_pushed;                                               \
        CUresult call_result = ct_device_enter((device), &context_pushed); \
        if (call_result == CUDA_SUCCESS) {                                 \
            call_result = (device)->cu.call;                               \
            ct_device_leave((device), context_pushed);                     \
        }                                                                  \
        call_result;                                                       \
    })

#endif
