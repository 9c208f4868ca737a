/* From an artifact to a frozen module. */
#include "runtime/artifact/stored.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

typedef struct {
    cutile_device *device;
    const char *name;
    ct_stored_module stored;
    cutile_module *module;
} loading;

static uint32_t all_generics(const ct_signature *signature)
{
    return (uint32_t)((UINT64_C(1) << signature->generic_count) - 1);
}

/* The generics that have one value in all of a kernel's instances. Callers need not set those. One
 * that the build left to the compiler stays open, as the configs may still differ in their hints.
 */
static uint32_t agreed_generics(const ct_stored_kernel *kernel)
{
    uint32_t agreed = all_generics(&kernel->signature);
    for (int i = 0; i < kernel->instance_count; i++) {
        agreed &= kernel->instances[i].required | ~kernel->signature.auto_generics;
        for (int g = 0; g < kernel->signature.generic_count; g++)
            if (kernel->instances[i].generics[g] != kernel->instances[0].generics[g])
                agreed &= ~(UINT32_C(1) << g);
    }
    return agreed;
}

/* The instances are in the stored order. */
static void add_imports(ct_compilation *c, void *data)
{
    const loading *job = data;
    ct_source *last = &job->module->source;
    for (int i = 0; i < job->stored.import_count; i++) {
        const ct_stored_import *import = &job->stored.imports[i];
        char *text = ct_alloc(c, import->text.size + 1, 1);
        if (import->text.size > 0)
            memcpy(text, import->text.data, import->text.size);
        ct_source *file = CT_NEW(c, ct_source);
        *file = (ct_source){import->name, text, import->text.size, NULL};
        last->next = file;
        last = file;
    }
}

static void add_families(ct_compilation *c, void *data)
{
    loading *job = data;
    job->module->families = CT_NEW_ARRAY(c, ct_family, job->stored.kernel_count);
    for (int k = 0; k < job->stored.kernel_count; k++) {
        const ct_stored_kernel *kernel = &job->stored.kernels[k];
        ct_family *family = ct_add_family(job->module, &kernel->signature);
        for (int i = kernel->instance_count - 1; i >= 0; i--) {
            const ct_stored_instance *stored = &kernel->instances[i];
            ct_instance *instance = CT_NEW(c, ct_instance);
            instance->module = job->module;
            instance->signature = family->signature;
            instance->generics.mask = all_generics(family->signature);
            memcpy(instance->generics.values, stored->generics, sizeof stored->generics);
            instance->required = stored->required;
            ct_set_contract(instance, &stored->contract);
            instance->description = ct_describe_generics(c, family->signature, &instance->generics);
            instance->next = family->instances;
            family->instances = instance;
        }
    }
}

static void set_agreed_generics(cutile_kernel *plain, const ct_stored_kernel *kernel)
{
    plain->generics.mask = agreed_generics(kernel);
    for (int g = 0; g < kernel->signature.generic_count; g++)
        if (plain->generics.mask >> g & 1)
            plain->generics.values[g] = kernel->instances[0].generics[g];
    ct_describe_handle(plain);
}

/* 0 if the GPU cannot run it; more for code that makes better use of the GPU: that of its own row,
 * then of the row with the most features, then with the most shared memory. */
static int suitability(const cutile_device_info *gpu, const ct_stored_variant *variant)
{
    const ct_target *row = ct_find_target(variant->compute_capability);
    if (!row || variant->image.shared_bytes > gpu->shared_bytes ||
        !ct_runs_on(ct_ptx_target_of(variant->image.ptx), gpu->compute_capability))
        return 0;
    /* A baseline is slow, and stands in only on the GPUs that it was built for. */
    if (variant->key.baseline && !ct_runs_on(row->ptx_target, gpu->compute_capability))
        return 0;
    return row->arch == gpu->arch ? INT_MAX
                                  : (__builtin_popcount(row->features) << 20) + row->shared_limit;
}

/* The highest suitability that is at most `bound`. */
static int best_suitability(const cutile_device_info *gpu, const ct_stored_kernel *kernel,
                            int bound)
{
    int best = 0;
    for (int i = 0; i < kernel->instance_count; i++) {
        for (int v = 0; v < kernel->instances[i].variant_count; v++) {
            int found = suitability(gpu, &kernel->instances[i].variants[v]);
            if (found <= bound && found > best)
                best = found;
        }
    }
    return best;
}

/* A variant that covers another comes after it, as it assumes less or has wider tiles. */
static void insert_variant(ct_instance *instance, ct_variant *variant)
{
    ct_variant *first = instance->variants, **link = &first;
    while (*link && !ct_key_covers(instance->contract, &(*link)->key, &variant->key))
        link = &(*link)->next;
    variant->next = *link;
    *link = variant;
    instance->variants = first;
}

/* Whether two instances differ only in widths that the compiler chose. */
static bool are_alternatives(const ct_instance *a, const ct_instance *b)
{
    uint32_t chosen = a->signature->auto_generics & ~a->required;
    ct_generics given = a->generics;
    given.mask = a->required;
    return a == b || (chosen && a->required == b->required && ct_instance_serves(b, &given, 0));
}

/* Whether code that suits the GPU at least as well is there. Each target has configs of its own, so
 * another target's code for the same launches counts whatever its config. */
static bool is_loaded(const ct_family *family, const ct_instance *instance,
                      const ct_stored_variant *stored)
{
    bool is_chosen = instance->signature->auto_generics & ~instance->required;
    for (const ct_instance *other = family->instances; other; other = other->next) {
        if (!are_alternatives(instance, other))
            continue;
        for (const ct_variant *variant = other->variants; variant; variant = variant->next)
            if (ct_program_is_usable(variant->program) &&
                ct_keys_equal(instance->contract, &variant->key, &stored->key) &&
                ((other == instance && ct_hints_equal(variant->hints, stored->hints)) ||
                 (is_chosen && variant->arch != stored->compute_capability)))
                return true;
    }
    return false;
}

static cutile_status load_variant(ct_instance *instance, const ct_stored_variant *stored,
                                  cutile_error **error)
{
    ct_variant *variant = ct_heap_alloc(sizeof *variant);
    if (!variant)
        return ct_no_memory(error);
    variant->key = stored->key;
    variant->hints = stored->hints;
    variant->arch = stored->compute_capability;
    insert_variant(instance, variant);

    if (ct_program_load_cubin(instance, &stored->image, stored->cubin, &variant->program))
        return CUTILE_OK;
    return ct_program_load(instance, &stored->image, &variant->program, error);
}

static cutile_status refuse_instance(const loading *job, const ct_signature *signature,
                                     const ct_stored_instance *stored, cutile_error **error)
{
    const cutile_device_info *gpu = &job->device->info;
    /* Another build would not help a per-thread kernel, whose shared arrays are the source's. */
    const ct_image *image = stored->variant_count ? &stored->variants[0].image : NULL;
    if (signature->kind == CT_SIMT_KERNEL && image && image->shared_bytes > gpu->shared_bytes)
        return ct_error(
            error, CUTILE_NO_DEVICE,
            "in %s, a block of '%s' needs %d bytes of shared memory, but %s (%s) has %d", job->name,
            signature->name, image->shared_bytes, gpu->name, gpu->model, gpu->shared_bytes);
    return ct_error(error, CUTILE_NO_DEVICE,
                    "%s has no code for '%s' that %s (%s) can run: build it for sm_%d too",
                    job->name, signature->name, gpu->name, gpu->model,
                    ct_row_to_build(ct_gpu_kind_of(job->device))->arch);
}

static cutile_status load_variants(const loading *job, ct_family *family,
                                   const ct_stored_instance *stored, int wanted,
                                   cutile_error **error)
{
    for (ct_instance *instance = family->instances; instance; instance = instance->next, stored++)
        for (int v = 0; v < stored->variant_count; v++)
            if (suitability(&job->device->info, &stored->variants[v]) == wanted &&
                !is_loaded(family, instance, &stored->variants[v]))
                CT_TRY(load_variant(instance, &stored->variants[v], error));
    return CUTILE_OK;
}

static bool has_code(const ct_family *family, const ct_instance *instance)
{
    const ct_instance *other = family->instances;
    while (other && !(other->variants && are_alternatives(instance, other)))
        other = other->next;
    return other;
}

/* Leaves out the instances that are only for other GPUs. */
static cutile_status load_family(const loading *job, ct_family *family,
                                 const ct_stored_kernel *kernel, cutile_error **error)
{
    const cutile_device_info *gpu = &job->device->info;
    for (int wanted = INT_MAX; (wanted = best_suitability(gpu, kernel, wanted)) > 0; wanted--)
        CT_TRY(load_variants(job, family, kernel->instances, wanted, error));
    const ct_stored_instance *stored = kernel->instances;
    for (ct_instance *instance = family->instances; instance; instance = instance->next, stored++)
        if (!has_code(family, instance))
            return refuse_instance(job, &kernel->signature, stored, error);
    ct_instance *first = family->instances;
    for (ct_instance **link = &first; *link;) {
        if ((*link)->variants)
            link = &(*link)->next;
        else
            *link = (*link)->next;
    }
    family->instances = first;
    return CUTILE_OK;
}

static cutile_status fill_module(loading *job, cutile_error **error)
{
    cutile_module *module = job->module;
    module->frozen = true;
    module->batch_invariant = job->stored.batch_invariant;
    module->target = *ct_find_target(job->device->info.arch);
    ct_describe_card(job->device, &module->target);
    CT_TRY(ct_outcome_status(module->c, ct_compilation_run(module->c, add_imports, job), error));
    CT_TRY(ct_outcome_status(module->c, ct_compilation_run(module->c, add_families, job), error));
    CT_TRY(ct_create_handles(module, NULL, 0, error));
    for (int k = 0; k < module->family_count; k++) {
        const ct_stored_kernel *kernel = &job->stored.kernels[k];
        set_agreed_generics(module->families[k].plain, kernel);
        CT_TRY(load_family(job, &module->families[k], kernel, error));
    }
    return CUTILE_OK;
}

static cutile_status read_artifact(loading *job, ct_compilation *c, ct_blob file,
                                   cutile_error **error)
{
    const ct_stored_module *stored = &job->stored;
    CT_TRY(ct_decode(c, &ct_artifact_format, file, job->name, &job->stored, error));
    if (!ct_is_valid_module(stored))
        return ct_refuse_damaged(job->name, "its contents contradict each other", error);
    if (!ct_is_gpu(job->device))
        return ct_error(error, CUTILE_NO_DEVICE,
                        "%s holds code for GPUs, but the device is the CPU", job->name);
    job->module = ct_create_module(job->device, &(ct_source){stored->file_name, stored->source.data,
                                                             stored->source.size, NULL});
    return job->module ? CUTILE_OK : ct_no_memory(error);
}

static cutile_status load(cutile_device *device, ct_blob file, const char *name,
                          cutile_module **module, cutile_error **error)
{
    static const ct_source no_source = {.name = "", .text = ""};
    loading job = {.device = device, .name = name};
    ct_compilation *c = ct_compilation_create(&no_source);
    cutile_status status = c ? read_artifact(&job, c, file, error) : ct_no_memory(error);
    if (status != CUTILE_OK) {
        ct_compilation_destroy(c);
        return status;
    }
    job.module->c = c;
    status = fill_module(&job, error);
    if (status == CUTILE_OK)
        *module = job.module;
    else
        cutile_module_destroy(job.module);
    return status;
}

cutile_status cutile_module_load(cutile_device *device, const void *data, size_t size,
                                 cutile_module **module, cutile_error **error)
{
    CT_REQUIRE(module, error);
    *module = NULL;
    CT_REQUIRE(device, error);
    CT_REQUIRE(data, error);
    return load(device, (ct_blob){data, size}, "the artifact", module, error);
}

cutile_status cutile_module_load_file(cutile_device *device, const char *path,
                                      cutile_module **module, cutile_error **error)
{
    CT_REQUIRE(module, error);
    *module = NULL;
    CT_REQUIRE(device, error);
    CT_REQUIRE(path, error);
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    size_t size = 0;
    void *data = file >= 0 ? ct_read_whole(file, &size) : NULL;
    int cause = errno;
    if (file >= 0)
        close(file);
    char reason[128];
    if (!data)
        return ct_error(error, cause == ENOMEM ? CUTILE_NO_MEMORY : CUTILE_FILE_ERROR,
                        "cannot read %s: %s", path, strerror_r(cause, reason, sizeof reason));
    cutile_status status = load(device, (ct_blob){data, size}, path, module, error);
    ct_heap_free(data);
    return status;
}
