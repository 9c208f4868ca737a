/* Compiling a source into a module, and what can be asked of one. */
#include "jit/jit.h"

#include <string.h>

enum { SM80_SHARED_LIMIT = 166912, SM90_SHARED_LIMIT = 232448 };

cutile_status ct_choose_target(const cutile_device *device, int arch, ct_target *target,
                               cutile_error **error)
{
    if (arch != 0 && arch != 80 && arch != 90)
        return ct_invalid(error, "unknown architecture %d: use 80 or 90", arch);
    bool on_gpu = device && ct_is_gpu(device);
    if (on_gpu && arch > device->info.arch)
        return ct_invalid(error, "%s (%s) cannot run sm_%d code", device->info.name,
                          device->info.model, arch);
    if (arch == 0)
        arch = on_gpu ? device->info.arch : 90;
    *target = (ct_target){arch, arch == 90 ? SM90_SHARED_LIMIT : SM80_SHARED_LIMIT};
    if (on_gpu && device->info.shared_bytes < target->shared_limit)
        target->shared_limit = device->info.shared_bytes;
    return CUTILE_OK;
}

static cutile_module *create_module(cutile_device *device, const char *text, size_t length,
                                    const char *name)
{
    size_t name_size = strlen(name) + 1;
    cutile_module *module = ct_heap_alloc(sizeof *module + name_size + length + 1);
    if (!module)
        return NULL;
    char *strings = (char *)(module + 1);
    module->source.name = memcpy(strings, name, name_size);
    module->source.text = memcpy(strings + name_size, text, length);
    module->source.length = length;
    pthread_mutex_init(&module->claims_lock, NULL);
    pthread_mutex_init(&module->tuning_lock, NULL);
    pthread_cond_init(&module->claim_ended, NULL);

    module->device = device;
    if (device)
        ct_device_retain(device);
    if (device && !ct_is_gpu(device)) {
        module->cpu_watch.source = &module->source;
        module->cpu_watch.record = &module->cpu_status;
        ct_watch_asserts(device, &module->cpu_watch);
    }
    return module;
}

static void parse_families(ct_compilation *c, void *data)
{
    cutile_module *module = data;
    module->unit = ct_parse(c);
    int count = ct_unit_kernel_count(module->unit);
    module->families = CT_NEW_ARRAY(c, ct_family, count);
    for (int i = 0; i < count; i++) {
        ct_family *family = &module->families[i];
        family->module = module;
        family->index = i;
        family->signature = ct_unit_signature(module->unit, i);
        pthread_mutex_init(&family->lock, NULL);
    }
    module->family_count = count;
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

static cutile_status fill_module(cutile_module *module, const cutile_compile_options *options,
                                 cutile_error **error)
{
    module->precise = options->precise;
    CT_TRY(ct_choose_target(module->device, options->arch, &module->target, error));
    ct_compilation *c = module->c = ct_compilation_create(&module->source);
    if (!c)
        return ct_no_memory(error);
    CT_TRY(ct_outcome_status(c, ct_compilation_run(c, parse_families, module), error));
    CT_TRY(ct_create_handles(module, options->defines, options->define_count, error));
    if (!options->deferred)
        CT_TRY(ct_outcome_status(c, check_families(module), error));
    module->warnings = ct_render_diagnostics(c);
    return module->warnings ? CUTILE_OK : ct_no_memory(error);
}

static cutile_status compile(cutile_device *device, const char *source,
                             const cutile_compile_options *given, cutile_module **compiled,
                             cutile_error **error)
{
    cutile_compile_options options = {0};
    CT_TRY(ct_read_options(&options, sizeof options, given, error));
    CT_TRY(CT_CHECK_RESERVED(&options, error));
    size_t length = options.source_length ? options.source_length : strlen(source);
    if (length > INT32_MAX)
        return ct_error(error, CUTILE_PROGRAM_REFUSED, "a source of %zu bytes is too long", length);

    cutile_module *module =
        create_module(device, source, length, options.file_name ? options.file_name : "<source>");
    if (!module)
        return ct_no_memory(error);
    cutile_status status = fill_module(module, &options, error);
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

static void destroy_family(ct_family *family)
{
    for (ct_instance *instance = family->instances, *next; instance; instance = next) {
        next = instance->next;
        ct_destroy_instance(instance);
    }
    for (cutile_kernel *kernel = family->plain, *next; kernel; kernel = next) {
        next = kernel->next;
        ct_heap_free(kernel);
    }
    pthread_mutex_destroy(&family->lock);
}

void cutile_module_destroy(cutile_module *module)
{
    if (!module)
        return;
    cutile_module_destroy(module->candidates);
    pthread_mutex_destroy(&module->tuning_lock);
    for (int i = 0; i < module->family_count; i++)
        destroy_family(&module->families[i]);
    if (module->cpu_watch.record)
        ct_unwatch_asserts(module->device, &module->cpu_watch);
    cutile_device_destroy(module->device);
    ct_compilation_destroy(module->c);
    pthread_cond_destroy(&module->claim_ended);
    pthread_mutex_destroy(&module->claims_lock);
    ct_heap_free(module->warnings);
    ct_heap_free(module);
}

const char *cutile_module_warnings(const cutile_module *module)
{
    return module ? module->warnings : NULL;
}

cutile_status cutile_module_freeze(cutile_module *module, cutile_error **error)
{
    CT_REQUIRE(module, error);
    module->frozen = true;
    return CUTILE_OK;
}

cutile_status cutile_module_counters(const cutile_module *module, cutile_counters *counters,
                                     cutile_error **error)
{
    CT_REQUIRE(module, error);
    CT_REQUIRE(counters, error);
    cutile_counters now = {.instances = module->instance_count,
                           .compilations = module->compilations,
                           .cache_hits = module->cache_hits};
    now.variants = now.compilations + now.cache_hits;
    return ct_write_sized(counters, &now, sizeof now, error);
}

int cutile_module_kernel_count(const cutile_module *module)
{
    return module ? module->family_count : 0;
}

cutile_kernel *cutile_module_kernel_at(const cutile_module *module, int index)
{
    return module && index >= 0 && index < module->family_count ? module->families[index].plain
                                                                : NULL;
}

cutile_kernel *cutile_module_kernel(const cutile_module *module, const char *name)
{
    for (int i = 0; name && i < cutile_module_kernel_count(module); i++)
        if (strcmp(module->families[i].signature->name, name) == 0)
            return module->families[i].plain;
    return NULL;
}
