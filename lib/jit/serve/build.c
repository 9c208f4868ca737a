/* Building artifacts. */
#include "jit/serve/serve.h"
#include "runtime/artifact/stored.h"
#include "runtime/launch/extern_kernel.h"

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
    ct_ranges ranges;
    ct_target target;
    ct_call call;
    ct_instance *instance;
    ct_generics given;
    ct_worklist work;
    ct_demand *demand;    /* for the launches that do not overlap */
    pthread_mutex_t lock; /* for `c` */
    ct_compilation *c;    /* holds the variants */
} request;

/* A module that has a GPU of this kind chooses configs for that very card. */
static cutile_status choose_target(request *r, cutile_error **error)
{
    const cutile_module *module = r->artifact->module;
    CT_TRY(ct_choose_target(NULL, r->options.compute_capability, &r->target, error));
    r->options.compute_capability = r->target.arch;
    if (module->device && ct_is_gpu(module->device) && module->target.arch == r->target.arch)
        ct_describe_card(module->device, &r->target);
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
        /* As at launch, views that are only read count as distinct, and absent ones are none. */
        while (first < p && (same_as[first] != same_as[p] || params[first].is_absent))
            first++;
        for (int q = 0; q < count && !params[p].is_absent; q++)
            if (same_as[q] == same_as[p] && is_written(&params[q]) && !params[q].is_absent)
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
    call->key.settled = call->key.overlapped ? ct_those_that_settle(call, settled) : 0;
    return CUTILE_OK;
}

/* A range gives a length as a define does. */
static void require_lengths(ct_compilation *c, void *data)
{
    request *r = data;
    const ct_contract *contract = r->call.contract;
    ct_call *call = CT_NEW(c, ct_call);
    call->contract = contract;
    uint64_t known = r->ranges.mask | r->kernel->extents.mask | contract->absent_extents;
    for (int e = 0; e < contract->extent_count; e++)
        call->launch.extents[e] = known >> e & 1 ? 0 : -1;
    for (int i = 0; i < contract->whole_axis_count; i++) {
        uint64_t needed = ct_extents_in_ranges(contract, &contract->whole_axes[i], 1);
        bool is_ranged = needed & r->ranges.mask && !(needed & ~known);
        call->launch.whole_lengths[i] = is_ranged ? 0 : r->call.launch.whole_lengths[i];
    }
    ct_require_lengths(c, ct_instance_ir(r->instance), call);
}

static cutile_status classify(request *r, cutile_error **error)
{
    const cutile_build_options *options = &r->options;
    ct_call *call = &r->call;
    if (options->args && (options->settled || options->same_as))
        return ct_invalid(error, "with 'args', the arguments say what is settled or repeated");
    call->args = options->args;
    call->is_partial = !options->args;
    call->is_minimal = true;
    call->key.overlapped = options->overlaps_earlier && ct_has(&r->target, CT_HAS_DEPENDENT_LAUNCH);
    CT_TRY(ct_begin_call(r->kernel, options->arg_count, call, &r->instance, error));
    CT_TRY(ct_read_generics(r->kernel, call, &r->given, error));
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
    return ct_outcome_status(r->work.c, ct_compilation_run(r->work.c, require_lengths, r), error);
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

/* Whether another class's whole axes hold this one's, so that its fallbacks serve both. */
static bool is_within_another(const ct_demand *demand, const ct_served_class *class)
{
    for (int i = 0; i < demand->classes.count; i++) {
        const ct_length_class *own = class->key.whole_axes,
                              *other = demand->classes.at[i]->key.whole_axes;
        bool holds = true, is_wider = false;
        for (int a = 0; a < demand->probe.base->contract->whole_axis_count; a++) {
            holds &= other[a].width >= own[a].width;
            is_wider |= other[a].width > own[a].width;
        }
        if (holds && is_wider)
            return true;
    }
    return false;
}

static cutile_status plan_classes(ct_worklist *work, request *r, cutile_error **error)
{
    ct_demand *demand = r->demand = CT_NEW(work->c, ct_demand);
    demand->kernel = r->kernel;
    demand->target = &r->target;
    demand->given = r->given;
    demand->model = &r->call;
    demand->ranges = &r->ranges;
    demand->unknown_is_any = true;
    CT_TRY(ct_find_classes(work, demand, error));
    for (int i = 0; i < demand->classes.count; i++)
        CT_TRY(ct_add_configs(work, demand, demand->classes.at[i], NULL, 0, error));
    return CUTILE_OK;
}

static void add_fallbacks(ct_worklist *work, const request *r, generality first, bool is_baseline)
{
    for (int i = 0; i < r->demand->classes.count && !r->options.exact; i++) {
        const ct_served_class *class = r->demand->classes.at[i];
        ct_variant_key key = class->key;
        key.baseline = is_baseline;
        for (generality step = first; step <= ANY_STRIDES && !is_within_another(r->demand, class);
             step++) {
            generalise(r->call.contract, &key, step);
            ct_add_fallback(work, r->demand, class, &key);
        }
    }
}

/* Only the launches as asked for get code that overlaps. */
static cutile_status plan_variants(ct_worklist *work, void *data, cutile_error **error)
{
    request *r = data;
    if (r->call.key.overlapped)
        CT_TRY(plan_classes(work, r, error));
    r->call.key.overlapped = false;
    r->call.key.settled = 0;
    CT_TRY(plan_classes(work, r, error));
    add_fallbacks(work, r, ANY_LENGTH, false);
    if (work->items.count == 0)
        return ct_error_at(error, CUTILE_LAUNCH_REFUSED, r->call.source, r->call.signature->loc,
                           "no widths meet the requirements of '%s' for these extents",
                           r->call.signature->name);
    return CUTILE_OK;
}

static bool exceeds_baseline(const ct_image *image)
{
    static const char baseline[] = "\n.version 8.0";
    const char *version = strstr(image->ptx, "\n.version ");
    return image->cluster > 1 ||
           (!image->has_cuda && version && strncmp(version, baseline, strlen(baseline)) > 0);
}

static cutile_status plan_baseline(ct_worklist *work, void *data, cutile_error **error)
{
    (void)error;
    bool is_needed = false;
    for (int i = 0; i < work->items.count; i++) {
        const ct_stored_variant *variant = work->items.at[i].made;
        is_needed |= variant && exceeds_baseline(&variant->image);
    }
    if (is_needed)
        add_fallbacks(work, data, ANY_STRIDES, true);
    return CUTILE_OK;
}

/* The artifact's variant for an item; or NULL. Call it with the artifact's lock held. */
static const built *find_built(const request *r, const ct_work_item *item)
{
    for (int i = 0; i < r->artifact->variants.count; i++) {
        const built *entry = &r->artifact->variants.at[i];
        if (entry->instance == item->config.instance &&
            entry->variant.compute_capability == r->options.compute_capability &&
            ct_hints_equal(entry->variant.hints, item->config.hints) &&
            ct_keys_equal(entry->instance->contract, &entry->variant.key, &item->key))
            return entry;
    }
    return NULL;
}

static void *copy_of(ct_compilation *c, const void *data, size_t size)
{
    return size ? memcpy(ct_alloc(c, size, 1), data, size) : NULL;
}

/* Moves a variant, and its contents, out of the compiler's arena, which is large. */
static void keep(ct_compilation *c, void *data)
{
    ct_stored_variant **variant = (ct_stored_variant **)data;
    *variant = copy_of(c, *variant, sizeof **variant);
    ct_image *image = &(*variant)->image;
    image->entry = ct_format(c, "%s", image->entry);
    image->ptx = copy_of(c, image->ptx, strlen(image->ptx) + 1);
    image->slots = copy_of(c, image->slots, (size_t)image->slot_count * sizeof *image->slots);
    image->maps = copy_of(c, image->maps, (size_t)image->map_count * sizeof *image->maps);
}

static cutile_status generate(request *r, ct_compilation *scratch, const ct_work_item *item,
                              const ct_call *call, const void **made, cutile_error **error)
{
    ct_stored_variant variant = {.key = item->key,
                                 .hints = call->hints,
                                 .compute_capability = r->options.compute_capability};
    pthread_mutex_lock(&r->artifact->lock);
    const built *earlier = find_built(r, item);
    if (earlier)
        variant = earlier->variant;
    pthread_mutex_unlock(&r->artifact->lock);
    if (!earlier) {
        const ct_image *image;
        ct_target target = item->key.baseline ? ct_baseline_target(&r->target) : r->target;
        CT_TRY(ct_generate_for_call(scratch, item->config.instance, call, target, &image, error));
        variant.image = *image;
    }
    ct_stored_variant *kept = &variant;
    pthread_mutex_lock(&r->lock);
    cutile_status status =
        ct_outcome_status(r->c, ct_compilation_run(r->c, keep, (void *)&kept), error);
    pthread_mutex_unlock(&r->lock);
    *made = status == CUTILE_OK ? kept : NULL;
    return status;
}

static cutile_status make(const ct_work_item *item, const ct_call *call, void *data,
                          const void **made, cutile_error **error)
{
    ct_compilation *scratch = ct_compilation_create(call->source);
    cutile_status status =
        scratch ? generate(data, scratch, item, call, made, error) : ct_no_memory(error);
    ct_compilation_destroy(scratch);
    return status;
}

static void keep_cubin(ct_compilation *c, void *data)
{
    ct_blob *cubin = data;
    cubin->data = copy_of(c, cubin->data, cubin->size);
}

/* The caller's assembler runs on the caller's thread, for one variant at a time. */
static cutile_status assemble(request *r, cutile_error **error)
{
    const cutile_build_options *options = &r->options;
    for (int i = 0; options->assemble && i < r->work.items.count; i++) {
        ct_stored_variant *variant = (ct_stored_variant *)r->work.items.at[i].made;
        if (!variant || variant->cubin.size)
            continue;
        if (!options->assemble(variant->image.ptx, options->compute_capability,
                               &variant->cubin.data, &variant->cubin.size, options->assemble_data))
            return ct_error(error, CUTILE_FILE_ERROR, "the assembler failed on '%s'",
                            r->call.signature->name);
        CT_TRY(
            ct_outcome_status(r->c, ct_compilation_run(r->c, keep_cubin, &variant->cubin), error));
    }
    return CUTILE_OK;
}

static void adopt_variants(ct_compilation *c, void *data)
{
    request *r = data;
    cutile_artifact *artifact = r->artifact;
    ct_compilation *holder = r->c;
    r->c = NULL;
    ct_defer_compilation(c, holder);
    __typeof__(artifact->variants) grown = artifact->variants;
    for (int i = 0; i < r->work.items.count; i++) {
        const ct_work_item *item = &r->work.items.at[i];
        const ct_stored_variant *variant = item->made;
        const built *earlier = find_built(r, item);
        if (variant && (!earlier || earlier->given & ~r->given.mask))
            CT_PUSH(c, grown,
                    ((built){r->kernel->family, item->config.instance, r->given.mask, *variant}));
    }
    artifact->variants = grown;
    artifact->bytes.size = 0;
}

static cutile_status fulfil(request *r, cutile_error **error)
{
    cutile_artifact *artifact = r->artifact;
    CT_TRY(choose_target(r, error));
    CT_TRY(classify(r, error));
    CT_TRY(ct_plan_work(&r->work, plan_variants, r, error));
    CT_TRY(ct_do_work(&r->work, make, r, error));
    CT_TRY(ct_plan_work(&r->work, plan_baseline, r, error));
    CT_TRY(ct_do_work(&r->work, make, r, error));
    CT_TRY(assemble(r, error));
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
    request r = {.artifact = artifact, .kernel = kernel, .lock = PTHREAD_MUTEX_INITIALIZER};
    CT_TRY(ct_read_options(&r.options, sizeof r.options, options, error));
    CT_TRY(CT_CHECK_RESERVED(&r.options, error));
    CT_TRY(ct_read_ranges(kernel, r.options.ranges, r.options.range_count, &r.ranges, error));
    CT_TRY(ct_begin_work(&r.work, artifact->module, error));
    r.c = ct_compilation_create(&artifact->module->source);
    cutile_status status = r.c ? fulfil(&r, error) : ct_no_memory(error);
    ct_compilation_destroy(r.c);
    ct_end_work(&r.work);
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
        .batch_invariant = module->batch_invariant,
    };
    stored.imports = ct_store_imports(c, &module->source, &stored.import_count);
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
