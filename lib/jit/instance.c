/* From a call's arguments to its generics, and from those to proved IR with a contract. */
#include "jit/jit.h"
#include "partition/partition.h"
#include "runtime/elements.h"

#include <inttypes.h>
#include <stdio.h>

/* Where a generic's value came from. */
typedef struct {
    enum { FROM_DEFINE, FROM_TENSOR, FROM_PARTITION } kind;
    int param;
} origin;

typedef struct {
    ct_generics *generics;
    origin origins[CT_MAX_GENERICS];
} request;

static CT_COLD const char *describe_setting(const ct_signature *signature, int generic,
                                            int64_t value, origin from, char *text, size_t size)
{
    char number[24];
    (void)snprintf(number, sizeof number, "%" PRId64, value);
    const char *spelled = ct_generic_text(signature, generic, value);
    if (from.kind == FROM_DEFINE)
        (void)snprintf(text, size, "%s in a define", spelled ? spelled : number);
    else
        (void)snprintf(text, size, "%s in %s'%s'", spelled ? spelled : number,
                       from.kind == FROM_PARTITION ? "the partition of " : "",
                       signature->params[from.param].name);
    return text;
}

static CT_COLD cutile_status refuse_conflict(const ct_call *call, const request *r, int generic,
                                             int64_t value, origin from, cutile_error **error)
{
    const ct_signature *signature = call->signature;
    char first[256], second[256];
    return ct_refuse(call, error, signature->params[from.param].loc, "generic %s is %s, but %s",
                     signature->generics[generic].name,
                     describe_setting(signature, generic, r->generics->values[generic],
                                      r->origins[generic], first, sizeof first),
                     describe_setting(signature, generic, value, from, second, sizeof second));
}

static inline cutile_status set_generic(const ct_call *call, request *r, int generic, int64_t value,
                                        origin from, cutile_error **error)
{
    if (generic < 0)
        return CUTILE_OK;
    if (r->generics->mask >> generic & 1)
        return r->generics->values[generic] == value
                   ? CUTILE_OK
                   : refuse_conflict(call, r, generic, value, from, error);
    r->generics->mask |= UINT32_C(1) << generic;
    r->generics->values[generic] = value;
    r->origins[generic] = from;
    return CUTILE_OK;
}

static cutile_status read_argument(const ct_call *call, int p, request *r, cutile_error **error)
{
    const cutile_tensor *tensor = ct_call_tensor(call, p);
    if (!tensor)
        return CUTILE_OK;
    const ct_param_decl *param = &call->signature->params[p];
    origin from = {FROM_TENSOR, p};
    CT_TRY(set_generic(call, r, param->type_generic, ct_internal_dtype(tensor->type), from, error));
    for (int d = 0; d < param->rank; d++)
        CT_TRY(set_generic(call, r, param->extent_generic[d], tensor->shape[d], from, error));

    const cutile_arg *arg = &call->args[p];
    const ct_partition_decl *axis = call->signature->partition;
    from.kind = FROM_PARTITION;
    for (int w = 0; w < arg->width_count; axis++) {
        if (!axis->has_width)
            continue;
        if (arg->widths[w] < 1)
            return ct_refuse(call, error, param->loc,
                             "the partition of '%s' gives axis '%s' the width %" PRId64
                             ", which is not positive",
                             param->name, axis->name, arg->widths[w]);
        CT_TRY(set_generic(call, r, axis->width_generic, arg->widths[w++], from, error));
    }
    return CUTILE_OK;
}

cutile_status ct_read_generics(const cutile_kernel *kernel, const ct_call *call,
                               ct_generics *generics, cutile_error **error)
{
    request r;
    r.generics = generics;
    generics->mask = kernel->generics.mask;
    for (uint32_t left = kernel->generics.mask; left; left &= left - 1) {
        int generic = __builtin_ctz(left);
        generics->values[generic] = kernel->generics.values[generic];
        r.origins[generic] = (origin){FROM_DEFINE, 0};
    }
    for (int p = 0; p < call->signature->param_count; p++)
        CT_TRY(read_argument(call, p, &r, error));
    return CUTILE_OK;
}

/* An instance serves if it has the values wanted, and its other generics are at their defaults. */
static ct_instance *look_up(ct_family *family, const ct_generics *wanted)
{
    ct_instance *instance = atomic_load_explicit(&family->instances, memory_order_acquire);
    for (; instance; instance = instance->next) {
        bool serves =
            !(atomic_load_explicit(&instance->required, memory_order_relaxed) & ~wanted->mask);
        for (uint32_t left = wanted->mask; left && serves; left &= left - 1) {
            int generic = __builtin_ctz(left);
            serves = instance->generics.values[generic] == wanted->values[generic];
        }
        if (serves)
            return instance;
    }
    return NULL;
}

static const char *describe_generics(ct_compilation *c, const ct_signature *signature,
                                     const ct_generics *generics)
{
    ct_text text = {0};
    for (uint32_t left = generics->mask; left; left &= left - 1) {
        int generic = __builtin_ctz(left);
        int64_t value = generics->values[generic];
        const char *spelled = ct_generic_text(signature, generic, value);
        ct_append(c, &text, "%s%s = %s", text.length ? ", " : "", signature->generics[generic].name,
                  spelled ? spelled : ct_format(c, "%" PRId64, value));
    }
    return text.length ? text.data : "";
}

typedef struct {
    ct_family *family;
    const ct_generics *wanted;
    ct_compilation *c; /* holds the diagnostics; passes to the instance if that is new */
    ct_instance *instance;
} instantiation;

static void instantiate(ct_compilation *c, void *data)
{
    instantiation *job = data;
    ct_family *family = job->family;
    const ct_signature *signature = family->signature;
    ct_binding bindings[CT_MAX_GENERICS] = {0};
    for (int g = 0; g < signature->generic_count; g++)
        if (job->wanted->mask >> g & 1)
            bindings[g] = (ct_binding){.is_set = true, .value = job->wanted->values[g]};

    ct_instance *instance = CT_NEW(c, ct_instance);
    instance->module = family->module;
    instance->c = c;
    instance->kernel = ct_instantiate(c, family->module->unit, family->index, bindings);
    ct_prove_ownership(instance->kernel);
    instance->contract = ct_derive_contract(instance->kernel);

    for (int g = 0; g < signature->generic_count; g++) {
        instance->generics.mask |= UINT32_C(1) << g;
        instance->generics.values[g] = bindings[g].value;
    }
    atomic_init(&instance->required, job->wanted->mask);
    instance->description = describe_generics(c, signature, &instance->generics);
    job->instance = instance;
}

static void note_generics(ct_compilation *c, void *data)
{
    const instantiation *job = data;
    const ct_signature *signature = job->family->signature;
    ct_report(c, CT_NOTE, signature->loc, "in '%s' with %s", signature->name,
              describe_generics(c, signature, job->wanted));
}

/* Call with the family's lock held. */
static ct_outcome add_instance(instantiation *job)
{
    ct_family *family = job->family;
    job->c = ct_compilation_create(&family->module->source);
    if (!job->c)
        return CT_OUT_OF_MEMORY;
    ct_outcome outcome = ct_compilation_run(job->c, instantiate, job);
    if (outcome == CT_REFUSED && job->wanted->mask)
        (void)ct_compilation_run(job->c, note_generics, job);
    if (outcome != CT_DONE) {
        job->instance = NULL;
        return outcome;
    }

    /* The defaults may turn out to be values that an earlier call spelled out. */
    ct_instance *made = job->instance, *equal = look_up(family, &made->generics);
    if (equal) {
        atomic_fetch_and(&equal->required, job->wanted->mask);
        job->instance = equal;
        return CT_DONE;
    }
    made->warnings = ct_render_diagnostics(job->c);
    if (!made->warnings) {
        job->instance = NULL;
        return CT_OUT_OF_MEMORY;
    }
    made->next = family->instances;
    atomic_store_explicit(&family->instances, made, memory_order_release);
    family->module->instance_count++;
    return CT_DONE;
}

static void end_instantiation(const instantiation *job)
{
    if (!job->instance || job->instance->c != job->c)
        ct_compilation_destroy(job->c);
}

static CT_COLD cutile_status make_instance(ct_family *family, const ct_generics *wanted,
                                           ct_instance **instance, cutile_error **error)
{
    const ct_signature *signature = family->signature;
    if (family->module->frozen)
        return ct_error_at(error, CUTILE_NOT_PREPARED, &family->module->source, signature->loc,
                           "the module is frozen, and '%s' was not prepared with these generics",
                           signature->name);
    instantiation job = {.family = family, .wanted = wanted};
    pthread_mutex_lock(&family->lock);
    job.instance = look_up(family, wanted);
    ct_outcome outcome = job.instance ? CT_DONE : add_instance(&job);
    pthread_mutex_unlock(&family->lock);

    cutile_status status = ct_outcome_status(job.c, outcome, error);
    end_instantiation(&job);
    *instance = job.instance;
    return status;
}

cutile_status ct_begin_call(const cutile_kernel *kernel, size_t arg_count, ct_call *call,
                            ct_instance **instance, cutile_error **error)
{
    ct_family *family = kernel->family;
    call->source = &family->module->source;
    call->signature = family->signature;
    CT_TRY(ct_check_forms(call, arg_count, error));

    ct_generics generics;
    CT_TRY(ct_read_generics(kernel, call, &generics, error));
    *instance = look_up(family, &generics);
    if (!*instance)
        CT_TRY(make_instance(family, &generics, instance, error));

    call->contract = (*instance)->contract;
    call->generics = (*instance)->description;
    call->defined = &kernel->extents;
    call->hints = kernel->hints;
    return ct_check_shapes(call, error);
}

static void copy_diagnostics(ct_compilation *c, void *from)
{
    for (const ct_diagnostic *d = ct_diagnostics(from); d; d = d->next)
        ct_report(c, d->severity, d->loc, "%s", d->message);
}

static void warn_unchecked(ct_compilation *c, void *data)
{
    const ct_generic *generic = data;
    ct_report(c, CT_WARNING, generic->loc,
              "%s has no default, so its kernel is not checked until %s is set", generic->name,
              generic->name);
}

ct_outcome ct_check_defaults(const cutile_kernel *kernel)
{
    ct_family *family = kernel->family;
    for (int g = 0; g < family->signature->generic_count; g++) {
        const ct_generic *generic = &family->signature->generics[g];
        if (!generic->has_default && generic->kind != CT_GENERIC_TYPE &&
            !(kernel->generics.mask >> g & 1))
            return ct_compilation_run(family->module->c, warn_unchecked, (void *)generic);
    }

    /* No other thread has the module yet. */
    instantiation job = {.family = family, .wanted = &kernel->generics};
    ct_outcome outcome = add_instance(&job);
    if (outcome != CT_OUT_OF_MEMORY &&
        ct_compilation_run(family->module->c, copy_diagnostics, job.c) == CT_OUT_OF_MEMORY)
        outcome = CT_OUT_OF_MEMORY;
    end_instantiation(&job);
    return outcome;
}

void ct_destroy_instance(ct_instance *instance)
{
    for (ct_variant *variant = instance->variants, *next; variant; variant = next) {
        next = variant->next;
        ct_destroy_variant(variant);
    }
    ct_heap_free(instance->warnings);
    ct_compilation_destroy(instance->c);
}
