#include "jit/tune/trial.h"

#include "jit/cuda/cuda.h"
#include "runtime/choose/choose.h"

#include <math.h>
#include <string.h>

enum { ROUNDS = 5, HOPELESS_SPILL_BYTES = 1024 };
enum { WARP = 32, THREAD_REGISTERS = 255, BLOCK_REGISTERS = 1 << 16 };

static const double trial_burst = 1e-3;
/* One launch that is this much slower than the best one is enough to judge by. */
static const double hopeless_factor = 3, hopeless_margin = 50e-6;
static const double contending_factor = 1.2; /* a hot card drifts by almost this much */

static cutile_status open_candidates(cutile_module *module, cutile_error **error)
{
    cutile_device *device;
    CT_TRY(ct_is_gpu(module->device) ? cutile_device_wrap(module->device->context, &device, error)
                                     : cutile_device_open("cpu", &device, error));
    cutile_compile_options options = {
        .size = sizeof options,
        .file_name = module->source.name,
        .source_length = module->source.length,
        .arch = module->target.arch,
        .precise = module->precise,
        .batch_invariant = module->batch_invariant,
        .deferred = true,
        .uncached = !module->cache_folder,
        .cache_folder = module->cache_folder,
        .cache_bytes = module->cache_bytes,
        .debug = module->debug,
        .import_files = module->imports.at,
        .import_file_count = (size_t)module->imports.count,
    };
    ct_cuda_options(module, &options);
    cutile_status status =
        cutile_compile(device, module->source.text, &options, &module->candidates, error);
    cutile_device_destroy(device);
    return status;
}

cutile_status ct_begin_trials(ct_trials *trials, const ct_tuning *tuning, cutile_error **error)
{
    cutile_module *module = tuning->kernel->family->module;
    trials->tuning = tuning;
    pthread_mutex_lock(&module->tuning_lock);
    if (!module->candidates)
        CT_TRY(open_candidates(module, error));
    trials->module = module->candidates;
    trials->device = module->candidates->device;
    return CUTILE_OK;
}

void ct_end_trials(ct_trials *trials)
{
    for (int i = 0; i < trials->planned; i++)
        cutile_error_destroy(trials->at[i].problem);
    ct_release_reference(&trials->reference);
    ct_release_copies(&trials->copies);
    pthread_mutex_unlock(&trials->tuning->kernel->family->module->tuning_lock);
}

bool ct_same_generics(const ct_settings *a, const ct_settings *b)
{
    return memcmp(a->generics.values, b->generics.values, sizeof a->generics.values) == 0;
}

void ct_plan_trial(ct_trials *trials, const ct_settings *settings)
{
    ct_settings complete = *settings;
    ct_complete_settings(trials->tuning, &complete);
    for (int i = 0; i < trials->planned; i++) {
        const ct_settings *other = &trials->at[i].complete;
        if (ct_same_generics(other, &complete) && ct_hints_equal(other->hints, complete.hints) &&
            other->split == complete.split)
            return;
    }
    if (trials->planned < CT_MAX_TRIALS) {
        trials->at[trials->planned].settings = *settings;
        trials->at[trials->planned++].complete = complete;
    }
}

static cutile_status check(const ct_trials *trials, const ct_trial *trial,
                           ct_checked_launch *launch, cutile_error **error)
{
    const ct_tuning *tuning = trials->tuning;
    CT_TRY(ct_check_launch(trial->racer.kernel, tuning->args,
                           (size_t)tuning->signature->param_count, tuning->options.launch, launch,
                           error));
    return ct_require_blocks(&launch->call, error);
}

static void describe_code(ct_trial *trial, const ct_kernel *kernel, ct_hints defined)
{
    trial->fixed.warps = defined.warps ? defined.warps : kernel->warps;
    trial->fixed.stages = defined.stages ? defined.stages : kernel->stages;
    for (const ct_op *op = kernel->body->first; op; op = ct_next_op(op)) {
        trial->has_loop |= op->code == CT_OP_FOR;
        trial->has_dot |= op->code == CT_OP_DOT;
        if (op->stages)
            trial->fixed.stages = op->stages;
    }
}

/* Whole axes, whose lengths are not in the IR, count as 1. */
static double registers_of(const ct_value *tile)
{
    double words = ct_dtype_bytes(tile->type) / 4.0;
    for (int i = 0; i < tile->axes.count; i++)
        words *= fmax((double)tile->axes.at[i]->width, 1);
    return words;
}

/* The dots' results, or all that a loop carries, are held in registers at once. */
static double fewest_registers(const ct_kernel *kernel)
{
    double most = 0;
    for (const ct_op *op = kernel->body->first; op; op = ct_next_op(op)) {
        double sum = 0;
        for (int i = 0; (op->code == CT_OP_DOT || ct_is_loop(op)) && i < op->result_count; i++)
            sum += registers_of(op->results[i]);
        most = fmax(most, sum);
    }
    return most;
}

/* Code that is bound to spill takes the driver longest of all to compile. */
static cutile_status check_registers(const ct_trial *trial, const ct_checked_launch *launch,
                                     cutile_error **error)
{
    int warps = trial->complete.hints.warps ? trial->complete.hints.warps : trial->fixed.warps;
    double available =
        warps ? fmin(warps * WARP * THREAD_REGISTERS, BLOCK_REGISTERS) : BLOCK_REGISTERS;
    if (!ct_is_gpu(launch->device) || !trial->has_dot ||
        fewest_registers(ct_instance_ir(launch->instance)) < available)
        return CUTILE_OK;
    return ct_error(error, CUTILE_LAUNCH_REFUSED, "its tiles cannot fit in registers");
}

static int split_of(ct_checked_launch *launch)
{
    const ct_variant *variant = ct_find_variant(launch->instance, &launch->call);
    if (!variant || !variant->program || !ct_program_split_clusters(variant->program))
        return 0;
    if (!launch->call.split)
        ct_choose_split(launch, variant->program);
    return launch->call.split;
}

static cutile_status compile(ct_trials *trials, ct_trial *trial, cutile_error **error)
{
    const ct_tuning *tuning = trials->tuning;
    ct_family *family = &trials->module->families[tuning->kernel->family->index];
    trial->racer.copies = &trials->copies;
    trial->racer.kernel = ct_handle_with(tuning, family, &trial->complete);
    if (!trial->racer.kernel)
        return ct_no_memory(error);
    ct_checked_launch launch;
    CT_TRY(check(trials, trial, &launch, error));
    describe_code(trial, ct_instance_ir(launch.instance), tuning->kernel->hints);
    if (trial != &trials->at[0])
        CT_TRY(check_registers(trial, &launch, error));
    trial->resources.size = sizeof trial->resources;
    CT_TRY(cutile_query_resources(trial->racer.kernel, tuning->args,
                                  (size_t)tuning->signature->param_count, tuning->options.launch,
                                  &trial->resources, error));
    trial->split = split_of(&launch);
    return CUTILE_OK;
}

static void compile_untried(void *data, int index)
{
    ct_trials *trials = data;
    ct_trial *trial = &trials->at[trials->tried + index];
    (void)compile(trials, trial, &trial->problem);
}

/* One candidate for each processor. Nothing is timed meanwhile. Gives the batch's end. */
static int compile_batch(ct_trials *trials)
{
    int count = trials->planned - trials->tried, threads = ct_count_compiling_threads();
    count = count < threads ? count : threads;
    ct_run_in_parallel(count, ct_is_gpu(trials->device) ? threads : 1, compile_untried, trials);
    return trials->tried + count;
}

/* The compiler ignores a hint that it cannot follow, and may have chosen that value anyway. */
static const ct_trial *find_twin(const ct_trials *trials, const ct_trial *trial)
{
    const cutile_resources *b = &trial->resources;
    for (const ct_trial *other = trials->at; other < trial; other++) {
        const cutile_resources *a = &other->resources;
        if (!other->problem && ct_same_generics(&other->complete, &trial->complete) &&
            a->thread_blocks == b->thread_blocks && a->threads == b->threads &&
            a->cluster == b->cluster && a->shared_bytes == b->shared_bytes &&
            a->registers == b->registers && a->local_bytes == b->local_bytes)
            return other;
    }
    return NULL;
}

static cutile_status time_trial(ct_trials *trials, ct_trial *trial, cutile_error **error)
{
    const ct_tuning *tuning = trials->tuning;
    if (find_twin(trials, trial))
        return ct_error(error, CUTILE_LAUNCH_REFUSED, "it is no different from an earlier one");
    const ct_trial *best = trials->best;
    if (best && trial->resources.local_bytes > best->resources.local_bytes + HOPELESS_SPILL_BYTES)
        return ct_error(error, CUTILE_LAUNCH_REFUSED, "each thread spills %d bytes of registers",
                        trial->resources.local_bytes);

    ct_racer *racer = &trial->racer;
    CT_TRY(ct_time_roughly(racer, error));
    if (best && racer->seconds > hopeless_factor * best->racer.seconds + hopeless_margin)
        return CUTILE_OK;
    CT_TRY(ct_race(&racer, 1, ROUNDS, trial_burst, error));
    /* Fetching results takes longer than timing, so only those that could win are compared. */
    if (best && racer->seconds > contending_factor * best->racer.seconds)
        return CUTILE_OK;
    if (!tuning->options.any_result)
        CT_TRY(ct_compare_results(&trials->reference, racer, tuning->signature, error));
    trial->is_contender = true;
    return CUTILE_OK;
}

/* Only arguments that some candidate accepts are safe to copy. */
static cutile_status need_copies(ct_trials *trials, const ct_trial *trial, cutile_error **error)
{
    if (trials->copies.device)
        return CUTILE_OK;
    ct_checked_launch launch;
    CT_TRY(check(trials, trial, &launch, error));
    return ct_make_copies(&trials->copies, &launch, trials->tuning->options.warm, error);
}

/* A fault in a kernel spoils the whole context, and so does more than skip a candidate. */
static cutile_status survive(ct_trials *trials, const ct_trial *trial, const char *settings,
                             cutile_error **error)
{
    cutile_status status = cutile_error_status(trial->problem);
    bool is_usable = cutile_synchronize(trials->device, trials->copies.launch.stream, NULL) !=
                     CUTILE_DEVICE_ERROR;
    if (is_usable && status != CUTILE_NO_MEMORY)
        return CUTILE_OK;
    return ct_error(error, status == CUTILE_NO_MEMORY ? status : CUTILE_DEVICE_ERROR,
                    "tuning '%s' stopped at the candidate '%s': %s",
                    trials->tuning->signature->name, settings,
                    cutile_error_message(trial->problem));
}

static void announce(ct_trials *trials, const ct_trial *trial, const char *settings)
{
    const cutile_tune_options *options = &trials->tuning->options;
    cutile_candidate candidate = {
        .number = trials->tried,
        .planned = trials->planned,
        .settings = settings,
        .seconds = trial->racer.seconds,
        .problem = trial->problem,
        .is_best = trial == trials->best,
    };
    if (options->progress && !options->progress(&candidate, options->progress_data))
        trials->is_stopped = true;
}

static cutile_status run_next(ct_trials *trials, cutile_error **error)
{
    ct_trial *trial = &trials->at[trials->tried++];
    if (!trial->problem) {
        CT_TRY(need_copies(trials, trial, error));
        (void)time_trial(trials, trial, &trial->problem);
    }
    if (trial->problem)
        trial->racer.seconds = 0;
    else if (!trials->best || trial->racer.seconds < trials->best->racer.seconds)
        trials->best = trial;

    char *settings = ct_format_settings(trials->tuning->signature, &trial->settings);
    if (!settings)
        return ct_no_memory(error);
    cutile_status status = trial->problem ? survive(trials, trial, settings, error) : CUTILE_OK;
    if (status == CUTILE_OK)
        announce(trials, trial, settings);
    ct_heap_free(settings);
    return status;
}

cutile_status ct_run_trials(ct_trials *trials, cutile_error **error)
{
    while (trials->tried < trials->planned && !trials->is_stopped)
        for (int end = compile_batch(trials); trials->tried < end && !trials->is_stopped;)
            CT_TRY(run_next(trials, error));
    return CUTILE_OK;
}
