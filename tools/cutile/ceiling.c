/* The streaming ceiling: the fastest of a few plain adds, on tensors far larger than the cache. */
#include "command.h"

#include <math.h>
#include <stdio.h>

enum { TENSORS = 3, ROUNDS = 5, CACHE_MULTIPLE = 8, SHARE_OF_MEMORY = 32, CPU_BYTES = 16 << 20 };

static const char source[] = "kernel add<int B = 1024>(out f32 z[N], f32 x[N], f32 y[N])\n"
                             "    partition(i: N by B) { z[i] = x[i] + y[i]; }\n";
static const char *const widths[] = {"B=1024", "B=4096"};

static exit_status time_adds(cutile_module *module, const cutile_tensor *tensors, double *rate)
{
    cutile_arg args[TENSORS];
    for (int t = 0; t < TENSORS; t++) {
        args[t] = cutile_tensor_arg(&tensors[t]);
        if (t > 0)
            TRY(fill_with_noise(&tensors[t], (uint64_t)t));
    }
    for (size_t i = 0; i < sizeof widths / sizeof widths[0]; i++) {
        cutile_kernel *add;
        cutile_measure_options options = {.size = sizeof options, .rounds = ROUNDS};
        cutile_measurement found = {.size = sizeof found};
        TRY(CALL(cutile_specialize, cutile_module_kernel(module, "add"), &widths[i], 1, &add));
        TRY(CALL(cutile_measure, add, args, TENSORS, &options, &found));
        *rate = fmax(*rate, found.bytes / found.seconds);
    }
    return SUCCEEDED;
}

double measure_ceiling(cutile_device *device, const cutile_device_info *info, int arch)
{
    uint64_t bytes = info->cache_bytes ? CACHE_MULTIPLE * info->cache_bytes : CPU_BYTES;
    if (bytes > info->memory_bytes / SHARE_OF_MEMORY)
        bytes = info->memory_bytes / SHARE_OF_MEMORY;
    int64_t length = (int64_t)(bytes / sizeof(float));

    cutile_compile_options options = {.size = sizeof options, .arch = arch};
    cutile_module *module;
    cutile_tensor tensors[TENSORS] = {0};
    cutile_error *error = NULL;
    double rate = 0;
    (void)cutile_compile(device, source, &options, &module, &error);
    for (int t = 0; t < TENSORS && !error; t++)
        (void)cutile_tensor_allocate(device, CUTILE_F32, 1, &length, &tensors[t], &error);
    if (error || time_adds(module, tensors, &rate) != SUCCEEDED)
        fprintf(stderr, "cutile: warning: the streaming ceiling could not be measured%s%s\n",
                error ? ": " : "", cutile_error_message(error));
    cutile_error_destroy(error);
    for (int t = 0; t < TENSORS; t++)
        cutile_free(device, tensors[t].data);
    cutile_module_destroy(module);
    return rate;
}
