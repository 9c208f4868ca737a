/* A launch on the CPU: run now, or recorded in a graph. */
#include "jit/jit.h"
#include "runtime/host_queue.h"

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

cutile_status ct_launch_on_cpu(const ct_checked_launch *launch, const ct_variant *variant,
                               cutile_error **error)
{
    cpu_job job = {launch->instance->module, variant->cpu_program, launch->call.launch};
    return ct_host_submit(launch->options.stream, run_on_cpu, &job, sizeof job, error);
}
