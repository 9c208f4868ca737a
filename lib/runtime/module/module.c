/* The life of a module, however it was made, and what can be asked of one. */
#include "runtime/module/module.h"

#include <string.h>

cutile_module *ct_create_module(cutile_device *device, const ct_source *source)
{
    size_t name_size = strlen(source->name) + 1, length = source->length;
    cutile_module *module = ct_heap_alloc(sizeof *module + name_size + length + 1);
    if (!module)
        return NULL;
    char *strings = (char *)(module + 1);
    module->source.name = memcpy(strings, source->name, name_size);
    module->source.text = memcpy(strings + name_size, source->text, length);
    module->source.length = length;
    pthread_mutex_init(&module->claims_lock, NULL);
    pthread_mutex_init(&module->tuning_lock, NULL);
    pthread_cond_init(&module->claim_ended, NULL);

    module->device = device;
    if (device)
        ct_device_retain(device);
    return module;
}

ct_family *ct_add_family(cutile_module *module, const ct_signature *signature)
{
    ct_family *family = &module->families[module->family_count];
    family->module = module;
    family->index = module->family_count++;
    family->signature = signature;
    pthread_mutex_init(&family->lock, NULL);
    pthread_mutex_init(&family->spaces_lock, NULL);
    return family;
}

void ct_destroy_variant(ct_variant *variant)
{
    if (!variant)
        return;
    for (ct_preparation *entry = variant->preparations, *next; entry; entry = next) {
        next = entry->next;
        ct_heap_free(entry);
    }
    ct_program_unload(variant->program);
    ct_compilation_destroy(variant->c);
    ct_heap_free(variant->warnings);
    ct_heap_free(variant);
}

static void destroy_instance(ct_instance *instance)
{
    for (ct_variant *variant = instance->variants, *next; variant; variant = next) {
        next = variant->next;
        ct_destroy_variant(variant);
    }
    ct_heap_free(instance->warnings);
    ct_compilation_destroy(instance->c);
}

static void destroy_family(ct_family *family)
{
    for (ct_instance *instance = family->instances, *next; instance; instance = next) {
        next = instance->next;
        destroy_instance(instance);
    }
    for (ct_refusal *refusal = family->refusals, *next; refusal; refusal = next) {
        next = refusal->next;
        ct_compilation_destroy(refusal->c);
    }
    for (cutile_kernel *kernel = family->plain, *next; kernel; kernel = next) {
        next = kernel->next;
        ct_heap_free(kernel);
    }
    if (family->spaces)
        family->module->compiler->destroy_spaces(family);
    pthread_mutex_destroy(&family->spaces_lock);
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
    cutile_device_destroy(module->device);
    ct_compilation_destroy(module->c);
    pthread_cond_destroy(&module->claim_ended);
    pthread_mutex_destroy(&module->claims_lock);
    ct_heap_free(module->cache_folder);
    ct_heap_free(module->warnings);
    ct_heap_free(module);
}

const char *cutile_module_warnings(const cutile_module *module)
{
    return module ? ct_listed_text(module->warnings) : NULL;
}

const cutile_diagnostic *cutile_module_diagnostic(const cutile_module *module, int index)
{
    return module ? ct_listed_diagnostic(module->warnings, index) : NULL;
}

static void set_frozen(cutile_module *module, bool is_frozen)
{
    module->frozen = is_frozen;
    for (int i = 0; i < module->family_count; i++)
        module->families[i].epoch++;
}

cutile_status cutile_module_freeze(cutile_module *module, cutile_error **error)
{
    CT_REQUIRE(module, error);
    if (module->compiler && !module->frozen)
        CT_TRY(module->compiler->add_fallbacks(module, error));
    set_frozen(module, true);
    return CUTILE_OK;
}

static void open_classes(const ct_family *family)
{
    for (const ct_instance *instance = family->instances; instance; instance = instance->next)
        for (const ct_variant *variant = instance->variants; variant; variant = variant->next)
            for (ct_preparation *entry = variant->preparations; entry; entry = entry->next)
                entry->holds = false;
}

cutile_status cutile_module_thaw(cutile_module *module, cutile_error **error)
{
    CT_REQUIRE(module, error);
    if (!module->compiler)
        return ct_invalid(error, "a module from an artifact cannot compile, so it stays frozen");
    for (int i = 0; i < module->family_count; i++)
        open_classes(&module->families[i]);
    set_frozen(module, false);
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
