/* Launching, and the two calls that do all but launch. */
#include "runtime/extern_kernel.h"
#include "runtime/module.h"
#include "support/convert.h"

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
    bool is_current = options && options->size == sizeof *options;
    launch->options = is_current ? *options : (cutile_launch_options){0};
    if (options && !is_current)
        CT_TRY(ct_read_options(&launch->options, sizeof launch->options, options, error));
    CT_TRY(CT_CHECK_RESERVED(&launch->options, error));

    ct_call *call = &launch->call;
    call->args = args;
    call->is_partial = false;
    call->key.overlapped = launch->options.overlaps_earlier && ct_is_gpu(launch->device) &&
                           kernel->family->module->target.arch == 90;
    CT_TRY(ct_begin_call(kernel, arg_count, call, &launch->instance, error));
    CT_TRY(ct_check_views(call, launch->device, error));
    if (kernel->family->has_classes)
        ct_classify(call);
    else if (ct_is_gpu(launch->device))
        return ct_check_extern_call(call, error);
    else
        classify_for_cpu(call);
    return CUTILE_OK;
}

const ct_variant *ct_find_variant(ct_instance *instance, const ct_call *call)
{
    const ct_variant *variant = atomic_load_explicit(&instance->variants, memory_order_acquire);
    while (variant && !ct_is_variant_for(&variant->key, variant->hints, call))
        variant = variant->next;
    return variant;
}

/* An artifact's variants are in order of preference, and serve any launch that they cover. */
static const ct_variant *find_covering_variant(ct_instance *instance, ct_call *call)
{
    bool any_hints = ct_hints_equal(call->hints, (ct_hints){0});
    for (const ct_variant *variant = instance->variants; variant; variant = variant->next) {
        if ((any_hints || ct_hints_equal(variant->hints, call->hints)) &&
            ct_key_covers(call->contract, &variant->key, &call->key)) {
            call->key.wide = variant->key.wide;
            call->key.overlapped = variant->key.overlapped;
            return variant;
        }
    }
    return NULL;
}

static CT_COLD bool repeats_a_view(const ct_call *call)
{
    for (int p = 0; p < call->contract->param_count; p++)
        if (call->key.tensors[p].same_as != p)
            return true;
    return false;
}

CT_INLINE cutile_status choose_variant(ct_checked_launch *launch, const ct_variant **variant,
                                       cutile_error **error)
{
    const cutile_module *module = launch->instance->module;
    ct_call *call = &launch->call;
    *variant = module->compiler ? ct_find_variant(launch->instance, call)
                                : find_covering_variant(launch->instance, call);
    if (*variant)
        return CUTILE_OK;
    if (module->compiler && !module->frozen)
        return module->compiler->make_variant(launch->instance, call, variant, error);
    return ct_error_at(
        error, CUTILE_NOT_PREPARED, call->source, call->signature->loc,
        "%s '%s' was not %s for tensors with these lengths, strides and alignments%s",
        module->compiler ? "the module is frozen, and" : "in this artifact,", call->signature->name,
        module->compiler ? "prepared" : "built",
        repeats_a_view(call) ? ", with one view given twice" : "");
}

cutile_status cutile_launch(cutile_kernel *kernel, const cutile_arg *args, size_t arg_count,
                            const cutile_launch_options *options, cutile_error **error)
{
    ct_checked_launch launch;
    CT_TRY(ct_check_launch(kernel, args, arg_count, options, &launch, error));
    if (launch.call.block_count == 0)
        return CUTILE_OK;
    const ct_variant *variant;
    CT_TRY(choose_variant(&launch, &variant, error));
    if (variant->program)
        return ct_program_launch(variant->program, &launch.call, launch.options.stream, error);
    return launch.instance->module->compiler->launch_on_cpu(&launch, variant, error);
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

cutile_status cutile_prepare(cutile_kernel *kernel, const cutile_arg *args, size_t arg_count,
                             const cutile_launch_options *options, cutile_error **error)
{
    cutile_resources unused = {.size = sizeof unused};
    return cutile_query_resources(kernel, args, arg_count, options, &unused, error);
}
