/* Compiling a source into a module. */
#include "jit/cache.h"
#include "jit/cuda/cuda.h"
#include "jit/imports.h"
#include "partition/coverage.h"
#include "runtime/launch/trace.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

static cutile_status refuse_arch(int arch, cutile_error **error)
{
    char known[128] = "";
    for (int i = 0; ct_target_at(i); i++)
        (void)snprintf(known + strlen(known), sizeof known - strlen(known), "%s%d",
                       i == 0                ? ""
                       : ct_target_at(i + 1) ? ", "
                                             : " or ",
                       ct_target_at(i)->arch);
    return ct_invalid(error, "unknown architecture %d: use %s", arch, known);
}

static cutile_status fit_to_gpu(const cutile_device *gpu, const ct_target *row, ct_target *target,
                                cutile_error **error)
{
    const cutile_device_info *info = &gpu->info;
    if (!ct_fit_target(row, ct_gpu_kind_of(gpu), target)) {
        if (!ct_fit_target(row, (ct_gpu_kind){info->compute_capability, INT_MAX}, target))
            return ct_invalid(error, "%s (%s) cannot run sm_%d code", info->name, info->model,
                              row->arch);
        return ct_invalid(error, "sm_%d code needs a driver for CUDA %d.%d or newer", row->arch,
                          row->driver_version / 1000, row->driver_version % 1000 / 10);
    }
    ct_describe_card(gpu, target);
    if (info->shared_bytes < target->shared_limit)
        target->shared_limit = info->shared_bytes;
    return CUTILE_OK;
}

cutile_status ct_choose_target(const cutile_device *device, int arch, ct_target *target,
                               cutile_error **error)
{
    bool on_gpu = device && ct_is_gpu(device);
    if (arch == 0)
        arch = on_gpu ? device->info.arch : ct_default_target()->arch;
    const ct_target *row = ct_find_target(arch);
    if (!row)
        return refuse_arch(arch, error);
    if (on_gpu)
        return fit_to_gpu(device, row, target, error);
    *target = *row;
    return CUTILE_OK;
}

cutile_status ct_require_compiler(const cutile_kernel *kernel, cutile_error **error)
{
    if (!kernel)
        return ct_invalid(error, "the kernel is NULL: does the module have one of that name?");
    if (!kernel->family->module->compiler)
        return ct_invalid(error, "'%s' comes from an artifact: it can only be queried and launched",
                          kernel->signature.name);
    return CUTILE_OK;
}

typedef struct {
    cutile_module *module;
    const cutile_compile_options *options;
} parsing;

static void parse_families(ct_compilation *c, void *data)
{
    const parsing *job = data;
    cutile_module *module = job->module;
    ct_importer importer = ct_create_importer(module, job->options);
    module->unit = ct_parse(c, &importer);
    int count = ct_unit_kernel_count(module->unit);
    module->families = CT_NEW_ARRAY(c, ct_family, count);
    for (int i = 0; i < count; i++)
        ct_add_family(module, ct_unit_signature(module->unit, i));
}

/* Carries on after a refused kernel, so that one run reports them all. */
static ct_outcome check_families(const cutile_module *module)
{
    ct_outcome worst = CT_DONE;
    for (int i = 0; i < module->family_count; i++) {
        ct_outcome outcome = ct_check_defaults(module->families[i].plain);
        if (outcome == CT_OUT_OF_MEMORY || outcome == CT_INTERNAL_FAULT)
            return outcome;
        if (outcome == CT_REFUSED)
            worst = outcome;
    }
    return worst;
}

static cutile_status choose_debugging(cutile_module *module, const cutile_compile_options *options,
                                      cutile_error **error)
{
    if ((unsigned)options->debug > CUTILE_DEBUG_NONE)
        return ct_invalid(error, "unknown debug level %d", (int)options->debug);
    if (options->checks & ~CUTILE_CHECK_ALL)
        return ct_invalid(error, "unknown checks 0x%x", options->checks & ~CUTILE_CHECK_ALL);
    if (options->checks && module->device && ct_is_gpu(module->device))
        return ct_invalid(error, "checks run only on the CPU, but the device is %s",
                          module->device->info.name);
    module->debug = options->debug;
    module->checks = options->checks;
    return CUTILE_OK;
}

static cutile_status fill_module(cutile_module *module, const cutile_compile_options *options,
                                 cutile_error **error)
{
    static const ct_compiler compiler = {ct_make_instance,    ct_pick_config,   ct_make_variant,
                                         ct_prepare,          ct_add_fallbacks, ct_launch_on_cpu,
                                         ct_is_fully_written, ct_destroy_spaces};
    module->compiler = &compiler;
    module->precise = options->precise;
    module->batch_invariant = options->batch_invariant;
    CT_TRY(choose_debugging(module, options, error));
    CT_TRY(ct_choose_target(module->device, options->arch, &module->target, error));
    ct_compilation *c = module->c = ct_compilation_create(&module->source);
    if (!c)
        return ct_no_memory(error);
    CT_TRY(ct_choose_cache(module, options, error));
    CT_TRY(ct_check_import_options(options, error));
    parsing job = {module, options};
    CT_TRY(ct_outcome_status(c, ct_compilation_run(c, parse_families, &job), error));
    CT_TRY(ct_adopt_cuda(module, options, error));
    CT_TRY(ct_create_handles(module, options->defines, options->define_count, error));
    if (!options->deferred)
        CT_TRY(ct_outcome_status(c, check_families(module), error));
    module->warnings = ct_list_diagnostics(c);
    return module->warnings ? CUTILE_OK : ct_no_memory(error);
}

static cutile_status compile(cutile_device *device, const char *source,
                             const cutile_compile_options *given, cutile_module **compiled,
                             cutile_error **error)
{
    cutile_compile_options options = {0};
    CT_TRY(ct_read_options(&options, sizeof options, given, error));
    size_t length = options.source_length ? options.source_length : strlen(source);
    if (length > INT32_MAX)
        return ct_error(error, CUTILE_PROGRAM_REFUSED, "a source of %zu bytes is too long", length);

    cutile_module *module =
        ct_create_module(device, &(ct_source){options.file_name ? options.file_name : "<source>",
                                              source, length, NULL});
    if (!module)
        return ct_no_memory(error);
    ct_begin_range("read", module->source.name);
    cutile_status status = fill_module(module, &options, error);
    ct_end_range();
    if (status == CUTILE_OK && compiled)
        *compiled = module;
    else
        cutile_module_destroy(module);
    return status;
}

cutile_status cutile_compile(cutile_device *device, const char *source,
                             const cutile_compile_options *options, cutile_module **module,
                             cutile_error **error)
{
    CT_REQUIRE(module, error);
    *module = NULL;
    CT_REQUIRE(device, error);
    CT_REQUIRE(source, error);
    return compile(device, source, options, module, error);
}

cutile_status cutile_check(const char *source, const cutile_compile_options *options,
                           cutile_module **module, cutile_error **error)
{
    if (module)
        *module = NULL;
    CT_REQUIRE(source, error);
    return compile(NULL, source, options, module, error);
}
