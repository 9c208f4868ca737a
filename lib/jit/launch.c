/* Launching, and the two calls that do all but launch. */
#include "jit/jit.h"
#include "runtime/host_queue.h"

#include <string.h>

/* One CPU program serves every class, so only the repeated views stay in its key. */
static void classify_for_cpu(ct_call *call)
{
    call->key.wide = false;
    call->key.settled = 0;
    call->hints = (ct_hints){0};
    memset(call->key.whole_axes, 0,
           (size_t)call->contract->whole_axis_count * sizeof *call->key.whole_axes);
}

cutile_status ct_require_device(const cutile_kernel *kernel, cutile_error **error)
{
    if (!kernel)
        return ct_invalid(error, "the kernel is NULL: does the module have one of that name?");
    if (!kernel->family->module->device)
        return ct_invalid(error, "'%s' has no device: its module comes from cutile_check",
                          kernel->signature.name);
    return CUTILE_OK;
}

cutile_status ct_check_launch(cutile_kernel *kernel, const cutile_arg *args, size_t arg_count,
                              const cutile_launch_options *options, ct_checked_launch *launch,
                              cutile_error **error)
{
    CT_TRY(ct_require_device(kernel, error));
    launch->device = kernel->family->module->device;
    launch->options = (cutile_launch_options){0};
    CT_TRY(ct_read_options(&launch->options, sizeof launch->options, options, error));
    CT_TRY(CT_CHECK_RESERVED(&launch->options, error));

    ct_call *call = &launch->call;
    call->args = args;
    call->is_partial = false;
    call->key.overlapped = launch->options.overlaps_earlier && ct_is_gpu(launch->device) &&
                           kernel->family->module->target.arch == 90;
    CT_TRY(ct_begin_call(kernel, arg_count, call, &launch->instance, error));
    CT_TRY(ct_check_views(call, launch->device, error));
    if (ct_is_gpu(launch->device))
        ct_classify(call);
    else
        classify_for_cpu(call);
    return CUTILE_OK;
}

typedef struct {
    cutile_module *module;
    const ct_cpu_program *program;
    ct_launch launch;
} cpu_job;

static cutile_status run_on_cpu(const void *data, cutile_error **error)
{
    const cpu_job *job = data;
    cutile_module *module = job->module;
    ct_loc too_large = {0};
    ct_outcome outcome = ct_cpu_run(job->program, &job->launch, module->device->info.processors,
                                    &module->cpu_status, &too_large);
    if (outcome == CT_REFUSED)
        return ct_error_at(error, CUTILE_PROGRAM_REFUSED, &module->source, too_large,
                           "this tile is too large: on the CPU, a block's tiles may take %d GiB "
                           "together; step through its longest axis with 'for (k: N by W)'",
                           (int)(CT_CPU_BLOCK_BYTES >> 30));
    return outcome == CT_DONE ? CUTILE_OK : ct_no_memory(error);
}

/* Not inlined, so that GPU launches do not carry the job on their stack. */
static __attribute__((noinline)) cutile_status submit_to_cpu(const ct_checked_launch *launch,
                                                             const ct_variant *variant,
                                                             cutile_error **error)
{
    cpu_job job = {launch->instance->module, variant->cpu_program, launch->call.launch};
    return ct_host_submit(launch->options.stream, run_on_cpu, &job, sizeof job, error);
}

cutile_status cutile_launch(cutile_kernel *kernel, const cutile_arg *args, size_t arg_count,
                            const cutile_launch_options *options, cutile_error **error)
{
    ct_checked_launch launch;
    CT_TRY(ct_check_launch(kernel, args, arg_count, options, &launch, error));
    if (launch.call.block_count == 0)
        return CUTILE_OK;
    const ct_variant *variant;
    CT_TRY(ct_find_variant(launch.instance, &launch.call, &variant, error));
    if (variant->program)
        return ct_program_launch(variant->program, &launch.call, launch.options.stream, error);
    return submit_to_cpu(&launch, variant, error);
}

cutile_status cutile_query_resources(cutile_kernel *kernel, const cutile_arg *args,
                                     size_t arg_count, const cutile_launch_options *options,
                                     cutile_resources *resources, cutile_error **error)
{
    CT_REQUIRE(resources, error);
    ct_checked_launch launch;
    CT_TRY(ct_check_launch(kernel, args, arg_count, options, &launch, error));
    const ct_variant *variant;
    CT_TRY(ct_find_variant(launch.instance, &launch.call, &variant, error));

    cutile_resources found = {.warnings = variant->warnings};
    if (variant->program) {
        found.arch = launch.instance->module->target.arch;
        ct_program_describe(variant->program, &launch.call, &found);
    }
    return ct_write_sized(resources, &found, sizeof found, error);
}

cutile_status cutile_prepare(cutile_kernel *kernel, const cutile_arg *args, size_t arg_count,
                             const cutile_launch_options *options, cutile_error **error)
{
    cutile_resources unused = {.size = sizeof unused};
    return cutile_query_resources(kernel, args, arg_count, options, &unused, error);
}
