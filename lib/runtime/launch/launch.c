/* Launching, and the call that does all but launch. */
#include "runtime/choose/choose.h"
#include "runtime/launch/extern_kernel.h"
#include "support/convert.h"

#include <string.h>

void ct_classify_for_cpu(ct_call *call)
{
    call->key.wide = false;
    call->key.settled = 0;
    call->hints = (ct_hints){0};
    for (int p = 0; p < call->contract->param_count; p++)
        call->key.tensors[p] =
            (ct_tensor_class){.unit_dim = -1, .same_as = call->key.tensors[p].same_as};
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

/* A negative count gives a large number. */
static inline uint32_t most_widths(const cutile_arg *args, size_t count)
{
    uint32_t most = 0;
    for (size_t p = 0; p < count; p++)
        if (args[p].kind == CUTILE_ARG_TENSOR && (uint32_t)args[p].width_count > most)
            most = (uint32_t)args[p].width_count;
    return most;
}

bool ct_is_usual_launch(cutile_kernel *kernel, size_t arg_count, ct_checked_launch *launch)
{
    ct_call *call = &launch->call;
    if (!call->args || arg_count != (size_t)kernel->signature.parameter_count)
        return false;
    uint32_t widths = most_widths(call->args, arg_count);
    ct_instance *instance = launch->instance =
        widths <= CUTILE_MAX_WIDTHS
            ? atomic_load_explicit(&kernel->recent[widths], memory_order_acquire)
            : NULL;
    if (!instance)
        return false;
    call->source = &instance->module->source;
    call->signature = instance->signature;
    call->open = call->signature->auto_generics ? ct_open_generics(kernel, widths) : 0;
    ct_aim_call(call, kernel, instance);
    return ct_check_usual_call(call, launch->device);
}

static void note_recent(cutile_kernel *kernel, size_t arg_count, const ct_checked_launch *launch)
{
    _Atomic(ct_instance *) *recent = &kernel->recent[most_widths(launch->call.args, arg_count)];
    if (atomic_load_explicit(recent, memory_order_relaxed) != launch->instance)
        atomic_store_explicit(recent, launch->instance, memory_order_release);
}

static __attribute__((noinline)) cutile_status choose_config(cutile_kernel *kernel,
                                                             size_t arg_count,
                                                             ct_checked_launch *launch,
                                                             cutile_error **error)
{
    ct_call *call = &launch->call;
    const ct_instance *guess = launch->instance;
    if (call->block_count == 0 && !call->signature->requires_widths)
        return CUTILE_OK;
    CT_TRY(ct_select_config(kernel, call, &launch->instance, error));
    if (!ct_is_gpu(launch->device))
        ct_classify_for_cpu(call);
    else if (launch->instance != guess)
        note_recent(kernel, arg_count, launch);
    return CUTILE_OK;
}

static __attribute__((noinline)) cutile_status check_in_steps(cutile_kernel *kernel,
                                                              size_t arg_count,
                                                              ct_checked_launch *launch,
                                                              cutile_error **error)
{
    ct_call *call = &launch->call;
    CT_TRY(ct_begin_call(kernel, arg_count, call, &launch->instance, error));
    CT_TRY(ct_check_views(call, launch->device, error));
    if (!ct_is_gpu(launch->device)) {
        ct_classify_for_cpu(call);
        return CUTILE_OK;
    }
    if (call->signature->kind == CT_EXTERN_KERNEL)
        return ct_check_extern_call(call, error);
    ct_classify(call);
    note_recent(kernel, arg_count, launch);
    return CUTILE_OK;
}

cutile_status ct_check_launch(cutile_kernel *kernel, const cutile_arg *args, size_t arg_count,
                              const cutile_launch_options *options, ct_checked_launch *launch,
                              cutile_error **error)
{
    CT_TRY(ct_require_device(kernel, error));
    launch->kernel = kernel;
    launch->device = kernel->family->module->device;
    /* A launch needs no ranges, and programs built before there were any stop short of them. */
    const size_t needed = offsetof(cutile_launch_options, ranges);
    launch->options = (cutile_launch_options){0};
    if (options && (options->size == sizeof *options || options->size == needed))
        memcpy(&launch->options, options, needed);
    else if (options)
        CT_TRY(ct_read_options(&launch->options, sizeof launch->options, options, error));
    CT_TRY(CT_CHECK_RESERVED(&launch->options, error));

    ct_call *call = &launch->call;
    call->args = args;
    if (arg_count != (size_t)kernel->signature.parameter_count)
        arg_count = ct_complete_arguments(call, kernel->family->signature, arg_count);
    call->is_partial = call->is_minimal = call->solves_extents = call->key.baseline = false;
    call->key.overlapped = launch->options.overlaps_earlier && ct_is_gpu(launch->device) &&
                           ct_has(&kernel->family->module->target, CT_HAS_DEPENDENT_LAUNCH);
    if (!ct_is_usual_launch(kernel, arg_count, launch))
        CT_TRY(check_in_steps(kernel, arg_count, launch, error));
    return call->open ? choose_config(kernel, arg_count, launch, error) : CUTILE_OK;
}

const ct_variant *ct_find_variant(ct_instance *instance, const ct_call *call)
{
    const ct_variant *variant = atomic_load_explicit(&instance->variants, memory_order_acquire);
    while (variant && !ct_is_variant_for(&variant->key, variant->hints, call))
        variant = variant->next;
    return variant;
}

/* An artifact's variants are in that order already. */
const ct_variant *ct_find_covering_variant(ct_instance *instance, const ct_call *call)
{
    bool is_artifact = !instance->module->compiler;
    bool any_hints = is_artifact && !call->open && ct_hints_equal(call->hints, (ct_hints){0});
    const ct_variant *best = NULL;
    for (const ct_variant *variant = instance->variants; variant && !(best && is_artifact);
         variant = variant->next)
        if ((any_hints || ct_hints_equal(variant->hints, call->hints)) &&
            ct_key_covers(call->contract, &variant->key, &call->key) &&
            (!best || ct_key_covers(call->contract, &best->key, &variant->key)) &&
            variant->program && ct_program_is_usable(variant->program))
            best = variant;
    return best;
}

static CT_COLD cutile_status refuse_unprepared(const ct_checked_launch *launch,
                                               cutile_error **error)
{
    const ct_call *call = &launch->call;
    bool has_compiler = launch->instance->module->compiler, lacks_support = call->key.baseline;
    for (const ct_variant *variant = launch->instance->variants; variant; variant = variant->next)
        lacks_support |= variant->program && !ct_program_is_usable(variant->program);
    return ct_error_at(
        error, CUTILE_NOT_PREPARED, call->source, call->signature->loc,
        "%s '%s' was not %s for tensors with these lengths, strides and alignments%s%s",
        has_compiler ? "the module is frozen, and" : "in this artifact,", call->signature->name,
        has_compiler ? "prepared" : "built",
        ct_repeats_a_view(call) ? ", with one view given twice" : "",
        lacks_support ? ", except with clusters or instructions that this context or driver lacks"
                      : "");
}

CT_INLINE cutile_status find_or_make_variant(ct_checked_launch *launch, const ct_variant **variant,
                                             cutile_error **error)
{
    const cutile_module *module = launch->instance->module;
    *variant = module->compiler ? ct_find_variant(launch->instance, &launch->call) : NULL;
    if (*variant)
        return CUTILE_OK;
    if (module->compiler && !module->frozen)
        return module->compiler->make_variant(launch->instance, &launch->call, variant, error);
    *variant = ct_find_covering_variant(launch->instance, &launch->call);
    if (!*variant)
        return refuse_unprepared(launch, error);
    launch->call.key.wide = (*variant)->key.wide;
    launch->call.key.overlapped = (*variant)->key.overlapped;
    return CUTILE_OK;
}

static CT_COLD __attribute__((noinline)) cutile_status choose_baseline(ct_checked_launch *launch,
                                                                       const ct_variant **variant,
                                                                       cutile_error **error)
{
    launch->call.key.baseline = true;
    if (launch->call.open)
        CT_TRY(ct_select_config(launch->kernel, &launch->call, &launch->instance, error));
    CT_TRY(find_or_make_variant(launch, variant, error));
    return ct_program_is_usable((*variant)->program)
               ? CUTILE_OK
               : ct_error(error, CUTILE_DEVICE_ERROR,
                          "the NVIDIA driver is too old for '%s': update it",
                          launch->call.signature->name);
}

CT_INLINE cutile_status choose_variant(ct_checked_launch *launch, const ct_variant **variant,
                                       cutile_error **error)
{
    CT_TRY(find_or_make_variant(launch, variant, error));
    const ct_program *program = (*variant)->program;
    if (program && !ct_program_is_usable(program))
        return choose_baseline(launch, variant, error);
    if (program && !launch->call.split && ct_program_split_clusters(program) &&
        launch->call.block_count)
        ct_choose_split(launch, program);
    return CUTILE_OK;
}

/* A stream may belong to a green context, and so have fewer multiprocessors than our context. */
static CT_COLD __attribute__((noinline)) cutile_status
launch_without_clusters(ct_checked_launch *launch, const ct_variant *variant, cutile_error **error)
{
    launch->call.key.baseline = true;
    if (ct_program_needs_cluster(variant->program))
        CT_TRY(choose_baseline(launch, &variant, error));
    return ct_program_launch(variant->program, &launch->call, launch->options.stream, error);
}

__attribute__((flatten)) cutile_status cutile_launch(cutile_kernel *kernel, const cutile_arg *args,
                                                     size_t arg_count,
                                                     const cutile_launch_options *options,
                                                     cutile_error **error)
{
    ct_checked_launch launch;
    CT_TRY(ct_check_launch(kernel, args, arg_count, options, &launch, error));
    if (launch.call.block_count == 0)
        return CUTILE_OK;
    const ct_variant *variant;
    CT_TRY(choose_variant(&launch, &variant, error));
    if (!launch.options.stream || launch.options.stream == CU_STREAM_LEGACY)
        ct_note_queued_work();
    if (!variant->program)
        return launch.instance->module->compiler->launch_on_cpu(&launch, variant, error);
    cutile_status status =
        ct_program_launch(variant->program, &launch.call, launch.options.stream, error);
    return status == CUTILE_NOT_PREPARED ? launch_without_clusters(&launch, variant, error)
                                         : status;
}

cutile_status cutile_query_resources(cutile_kernel *kernel, const cutile_arg *args,
                                     size_t arg_count, const cutile_launch_options *options,
                                     cutile_resources *resources, cutile_error **error)
{
    CT_REQUIRE(resources, error);
    ct_checked_launch launch;
    CT_TRY(ct_check_launch(kernel, args, arg_count, options, &launch, error));
    const ct_variant *variant;
    CT_TRY(choose_variant(&launch, &variant, error));

    cutile_resources found = {.warnings = variant->warnings ? variant->warnings : ""};
    if (variant->program) {
        found.arch = variant->arch;
        CT_TRY(ct_program_describe(variant->program, &launch.call, &found, error));
    }
    return ct_write_sized(resources, &found, sizeof found, error);
}
