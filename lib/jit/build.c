/* Building artifacts. */
#include "jit/jit.h"
#include "runtime/artifact/stored.h"
#include "runtime/choose/choose.h"
#include "runtime/launch/extern_kernel.h"

enum { MOST_VARIANTS = 7 };

typedef struct {
    const ct_family *family;
    const ct_instance *instance;
    uint32_t given; /* the generics that its request set */
    ct_stored_variant variant;
} built;

struct cutile_artifact {
    cutile_module *module;
    pthread_mutex_t lock; /* for the rest */
    ct_compilation *c;
    CT_LIST(built) variants;
    ct_blob bytes; /* empty if they are out of date */
};

cutile_status cutile_artifact_create(cutile_module *module, cutile_artifact **artifact,
                                     cutile_error **error)
{
    CT_REQUIRE(artifact, error);
    *artifact = NULL;
    CT_REQUIRE(module, error);
    cutile_artifact *made = ct_heap_alloc(sizeof *made);
    if (!made || !(made->c = ct_compilation_create(&module->source))) {
        ct_heap_free(made);
        return ct_no_memory(error);
    }
    made->module = module;
    pthread_mutex_init(&made->lock, NULL);
    *artifact = made;
    return CUTILE_OK;
}

void cutile_artifact_destroy(cutile_artifact *artifact)
{
    if (!artifact)
        return;
    ct_compilation_destroy(artifact->c);
    pthread_mutex_destroy(&artifact->lock);
    ct_heap_free(artifact);
}

/* ---- Adding ---- */

/* One call of cutile_artifact_add. */
typedef struct {
    cutile_artifact *artifact;
    const cutile_kernel *kernel;
    cutile_build_options options;
    ct_target target;
    ct_call call;
    ct_instance *instance;
    uint32_t given;
    ct_compilation *c; /* holds the variants' contents */
    ct_stored_variant *variants;
    int count;
} request;

static cutile_status choose_target(request *r, cutile_error **error)
{
    CT_TRY(ct_choose_target(NULL, r->options.compute_capability, &r->target, error));
    r->options.compute_capability = r->target.arch;
    return CUTILE_OK;
}

static bool is_written(const ct_contract_param *param)
{
    return param->mode != CT_SCALAR && param->mode != CT_IN;
}

static cutile_status repeat_views(ct_call *call, const int32_t *same_as, cutile_error **error)
{
    const ct_contract_param *params = call->contract->params;
    int count = call->contract->param_count;
    for (int p = 0; p < count; p++) {
        int first = same_as[p];
        if (first == p)
            continue;
        if (first < 0 || first > p || same_as[first] != first)
            return ct_invalid(error, "same_as[%d] is not the first parameter with that view", p);
        if (params[p].rank == 0 || params[p].rank != params[first].rank ||
            params[p].type != params[first].type)
            return ct_invalid(
                error,
                "'%s' and '%s' cannot be one view: they must be tensors of one type and rank",
                params[first].name, params[p].name);
        /* As at launch, views that are only read count as distinct. */
        for (int q = 0; q < count; q++)
            if (same_as[q] == first && is_written(&params[q]))
                call->key.tensors[p].same_as = (uint8_t)first;
    }
    return CUTILE_OK;
}

static cutile_status settle(ct_call *call, uint64_t settled, cutile_error **error)
{
    for (uint64_t left = settled; left; left &= left - 1) {
        int p = __builtin_ctzll(left);
        if (p >= call->contract->param_count)
            return ct_invalid(error, "'%s' has no parameter %d to settle", call->signature->name,
                              p);
        if (call->contract->params[p].mode != CT_IN)
            return ct_invalid(error, "'%s' cannot be settled, as it is not an 'in' tensor",
                              call->contract->params[p].name);
    }
    call->key.settled = call->key.overlapped ? ct_without_repeated_views(call, settled) : 0;
    return CUTILE_OK;
}

static void begin_variants(ct_compilation *c, void *data)
{
    request *r = data;
    ct_require_lengths(c, ct_instance_ir(r->instance), &r->call);
    r->variants = CT_NEW_ARRAY(c, ct_stored_variant, MOST_VARIANTS);
}

static cutile_status classify(request *r, cutile_error **error)
{
    const cutile_build_options *options = &r->options;
    ct_call *call = &r->call;
    if (options->args && (options->settled || options->same_as))
        return ct_invalid(error, "with 'args', the arguments say what is settled or repeated");
    call->args = options->args;
    call->is_partial = !options->args;
    call->key.overlapped = options->overlaps_earlier && ct_has(&r->target, CT_HAS_DEPENDENT_LAUNCH);
    CT_TRY(ct_begin_call(r->kernel, options->arg_count, call, &r->instance, error));
    ct_generics given;
    CT_TRY(ct_read_generics(r->kernel, call, &given, error));
    r->given = given.mask;
    if (options->args) {
        CT_TRY(ct_check_views(call, NULL, error));
        ct_classify(call);
    } else {
        ct_classify_ideal(call);
        if (options->same_as)
            CT_TRY(repeat_views(call, options->same_as, error));
        CT_TRY(settle(call, options->settled, error));
    }
    if (call->signature->kind == CT_EXTERN_KERNEL)
        ct_set_extern_key(call);
    if (call->open)
        CT_TRY(ct_select_config_on(r->kernel, &r->target, call, &r->instance, error));
    return ct_outcome_status(r->c, ct_compilation_run(r->c, begin_variants, r), error);
}

/* Each step gives up one more assumption. The last serves every launch whose whole axes fit. */
typedef enum { AS_ASKED, ANY_LENGTH, RAGGED, UNALIGNED, ANY_STRIDES } generality;

static void generalise(const ct_contract *contract, ct_variant_key *key, generality step)
{
    for (int i = 0; i < contract->whole_axis_count; i++)
        key->whole_axes[i].exact &= step < ANY_LENGTH;
    for (int p = 0; p < contract->param_count; p++) {
        key->tensors[p].whole_vectors &= step < RAGGED;
        key->tensors[p].aligned &= step < UNALIGNED;
        if (step == ANY_STRIDES)
            key->tensors[p].unit_dim = -1;
    }
    key->wide |= step == ANY_STRIDES;
}

static bool is_for_call(const request *r, const ct_stored_variant *variant)
{
    return variant->compute_capability == r->options.compute_capability &&
           ct_is_variant_for(&variant->key, variant->hints, &r->call);
}

static bool is_built(const request *r)
{
    cutile_artifact *artifact = r->artifact;
    bool found = false;
    for (int i = 0; i < r->count; i++)
        found |= is_for_call(r, &r->variants[i]);
    pthread_mutex_lock(&artifact->lock);
    for (int i = 0; i < artifact->variants.count; i++)
        found |= artifact->variants.at[i].instance == r->instance &&
                 is_for_call(r, &artifact->variants.at[i].variant);
    pthread_mutex_unlock(&artifact->lock);
    return found;
}

static void *copy_of(ct_compilation *c, const void *data, size_t size)
{
    return size ? memcpy(ct_alloc(c, size, 1), data, size) : NULL;
}

/* Moves the newest variant's contents out of the compiler's arena, which is large. */
static void keep_newest(ct_compilation *c, void *data)
{
    request *r = data;
    ct_stored_variant *variant = &r->variants[r->count];
    ct_image *image = &variant->image;
    image->entry = ct_format(c, "%s", image->entry);
    image->ptx = copy_of(c, image->ptx, strlen(image->ptx) + 1);
    image->slots = copy_of(c, image->slots, (size_t)image->slot_count * sizeof *image->slots);
    image->maps = copy_of(c, image->maps, (size_t)image->map_count * sizeof *image->maps);
    variant->cubin.data = copy_of(c, variant->cubin.data, variant->cubin.size);
    r->count++;
}

static cutile_status generate(request *r, ct_compilation *scratch, cutile_error **error)
{
    const cutile_build_options *options = &r->options;
    const ct_image *image;
    CT_TRY(ct_generate_for_call(scratch, r->instance, &r->call, r->target, &image, error));
    ct_stored_variant *variant = &r->variants[r->count];
    *variant = (ct_stored_variant){
        .hints = r->call.hints, .image = *image, .compute_capability = options->compute_capability};
    ct_copy_key(r->call.contract, &variant->key, &r->call.key);
    if (options->assemble &&
        !options->assemble(image->ptx, options->compute_capability, &variant->cubin.data,
                           &variant->cubin.size, options->assemble_data))
        return ct_error(error, CUTILE_FILE_ERROR, "the assembler failed on '%s'",
                        r->call.signature->name);
    return ct_outcome_status(r->c, ct_compilation_run(r->c, keep_newest, r), error);
}

/* A tile that fits the GPU as asked may not fit once it is more general; that variant is left out.
 */
static cutile_status add_variant(request *r, bool is_optional, cutile_error **error)
{
    if (is_built(r))
        return CUTILE_OK;
    ct_compilation *scratch = ct_compilation_create(&r->artifact->module->source);
    if (!scratch)
        return ct_no_memory(error);
    cutile_error *problem = NULL;
    cutile_status status = generate(r, scratch, &problem);
    ct_compilation_destroy(scratch);
    if (status != CUTILE_PROGRAM_REFUSED || !is_optional)
        return ct_pass_error(problem, error);
    cutile_error_destroy(problem);
    return CUTILE_OK;
}

static bool exceeds_baseline(const ct_image *image)
{
    static const char baseline[] = "\n.version 8.0";
    const char *version = strstr(image->ptx, "\n.version ");
    return image->cluster > 1 ||
           (!image->has_cuda && version && strncmp(version, baseline, strlen(baseline)) > 0);
}

/* Only the launch as asked for gets code that overlaps. */
static cutile_status add_variants(request *r, cutile_error **error)
{
    ct_variant_key *key = &r->call.key;
    if (key->overlapped)
        CT_TRY(add_variant(r, false, error));
    key->overlapped = false;
    key->settled = 0;
    for (generality step = AS_ASKED; step <= (r->options.exact ? AS_ASKED : ANY_STRIDES); step++) {
        generalise(r->call.contract, key, step);
        CT_TRY(add_variant(r, step != AS_ASKED, error));
    }
    for (int i = 0; i < r->count && !r->options.exact; i++)
        key->baseline |= exceeds_baseline(&r->variants[i].image);
    r->target = ct_baseline_target(&r->target);
    return key->baseline ? add_variant(r, true, error) : CUTILE_OK;
}

static void adopt_variants(ct_compilation *c, void *data)
{
    request *r = data;
    cutile_artifact *artifact = r->artifact;
    ct_compilation *holder = r->c;
    r->c = NULL;
    ct_defer_compilation(c, holder);
    __typeof__(artifact->variants) grown = artifact->variants;
    for (int i = 0; i < r->count; i++)
        CT_PUSH(c, grown, ((built){r->kernel->family, r->instance, r->given, r->variants[i]}));
    artifact->variants = grown;
    artifact->bytes.size = 0;
}

static cutile_status fulfil(request *r, cutile_error **error)
{
    cutile_artifact *artifact = r->artifact;
    CT_TRY(choose_target(r, error));
    CT_TRY(classify(r, error));
    CT_TRY(add_variants(r, error));
    pthread_mutex_lock(&artifact->lock);
    cutile_status status =
        ct_outcome_status(artifact->c, ct_compilation_run(artifact->c, adopt_variants, r), error);
    pthread_mutex_unlock(&artifact->lock);
    return status;
}

cutile_status cutile_artifact_add(cutile_artifact *artifact, cutile_kernel *kernel,
                                  const cutile_build_options *options, cutile_error **error)
{
    CT_REQUIRE(artifact, error);
    CT_TRY(ct_require_compiler(kernel, error));
    if (kernel->family->module != artifact->module)
        return ct_invalid(error, "'%s' is not of the artifact's module", kernel->signature.name);
    request r = {.artifact = artifact, .kernel = kernel};
    CT_TRY(ct_read_options(&r.options, sizeof r.options, options, error));
    CT_TRY(CT_CHECK_RESERVED(&r.options, error));
    r.c = ct_compilation_create(&artifact->module->source);
    if (!r.c)
        return ct_no_memory(error);
    cutile_status status = fulfil(&r, error);
    ct_compilation_destroy(r.c);
    return status;
}

/* ---- Storing ---- */

static ct_stored_instance gather_instance(ct_compilation *c, const cutile_artifact *artifact,
                                          const ct_instance *instance)
{
    ct_stored_instance stored = {.required = UINT32_MAX, .contract = *instance->contract};
    memcpy(stored.generics, instance->generics.values, sizeof stored.generics);
    CT_LIST(ct_stored_variant) variants = {0};
    for (int i = 0; i < artifact->variants.count; i++) {
        const built *entry = &artifact->variants.at[i];
        if (entry->instance != instance)
            continue;
        stored.required &= entry->given;
        CT_PUSH(c, variants, entry->variant);
    }
    stored.variants = variants.at;
    stored.variant_count = variants.count;
    return stored;
}

/* In the order of adding, so that the same calls give the same bytes. */
static ct_stored_kernel gather_kernel(ct_compilation *c, const cutile_artifact *artifact,
                                      const ct_family *family)
{
    CT_LIST(ct_stored_instance) instances = {0};
    const built *entries = artifact->variants.at;
    for (int i = 0; i < artifact->variants.count; i++) {
        int first = 0;
        while (entries[first].instance != entries[i].instance)
            first++;
        if (entries[i].family == family && first == i) {
            ct_stored_instance instance = gather_instance(c, artifact, entries[i].instance);
            CT_PUSH(c, instances, instance);
        }
    }
    return (ct_stored_kernel){*family->signature, instances.count, instances.at};
}

static void store(ct_compilation *c, void *data)
{
    cutile_artifact *artifact = data;
    const cutile_module *module = artifact->module;
    ct_stored_module stored = {
        .file_name = module->source.name,
        .writer = ct_format(c, "cutile %s", cutile_version()),
        .source = {module->source.text, module->source.length},
        .kernels = CT_NEW_ARRAY(c, ct_stored_kernel, module->family_count),
    };
    for (int f = 0; f < module->family_count; f++) {
        ct_stored_kernel kernel = gather_kernel(c, artifact, &module->families[f]);
        if (kernel.instance_count > 0)
            stored.kernels[stored.kernel_count++] = kernel;
    }
    if (!ct_is_valid_module(&stored))
        ct_fault(c, "the artifact would not load");
    artifact->bytes = ct_encode(c, &ct_artifact_format, &stored);
}

cutile_status cutile_artifact_bytes(cutile_artifact *artifact, const void **data, size_t *size,
                                    cutile_error **error)
{
    CT_REQUIRE(data, error);
    *data = NULL;
    CT_REQUIRE(size, error);
    CT_REQUIRE(artifact, error);
    cutile_status status = CUTILE_OK;
    pthread_mutex_lock(&artifact->lock);
    if (artifact->variants.count == 0)
        status = ct_invalid(error, "the artifact has no kernels");
    else if (artifact->bytes.size == 0)
        status =
            ct_outcome_status(artifact->c, ct_compilation_run(artifact->c, store, artifact), error);
    *size = artifact->bytes.size;
    *data = *size ? artifact->bytes.data : NULL;
    pthread_mutex_unlock(&artifact->lock);
    return status;
}
