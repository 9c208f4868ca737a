/* From a set of generics to proved IR with a contract. */
#include "jit/cuda/cuda.h"
#include "partition/coverage.h"
#include "partition/partition.h"
#include "runtime/launch/trace.h"

enum { MOST_VARIED_ALONE = 3 };

typedef struct {
    ct_family *family;
    const ct_generics *wanted;
    ct_generics tried; /* those, and perhaps some widths for the open auto generics */
    ct_compilation *c; /* holds the diagnostics; passes to the instance if that is new */
    ct_instance *instance;
    bool is_proved;
} instantiation;

void ct_bind_generics(const ct_generics *generics, ct_binding bindings[CT_MAX_GENERICS])
{
    for (int g = 0; g < CT_MAX_GENERICS; g++)
        bindings[g] =
            generics->mask >> g & 1 ? (ct_binding){true, generics->values[g]} : (ct_binding){0};
}

/* First all alike, then one at a time beside the others' defaults. */
bool ct_plain_widths(const ct_generics *given, uint32_t open, int step, ct_generics *widths)
{
    static const int ladder[] = {128, 32, 256, 16, 512, 8, 1024, 4, 2, 1};
    int round = step / CT_COUNT_OF(ladder), count = __builtin_popcount(open), place = 0;
    if (!open || round > (count > 1 ? count : 0) || round > MOST_VARIED_ALONE)
        return false;
    *widths = *given;
    widths->mask |= open;
    for (uint32_t left = open; left; left &= left - 1)
        widths->values[__builtin_ctz(left)] =
            round == 0 || round == ++place ? ladder[step % CT_COUNT_OF(ladder)] : CT_AUTO_DEFAULT;
    return true;
}

static void instantiate(ct_compilation *c, void *data)
{
    instantiation *job = data;
    ct_family *family = job->family;
    const ct_signature *signature = family->signature;
    ct_binding bindings[CT_MAX_GENERICS];
    ct_bind_generics(&job->tried, bindings);

    ct_instance *instance = CT_NEW(c, ct_instance);
    instance->module = family->module;
    instance->signature = signature;
    instance->c = c;
    const ct_kernel *kernel = ct_instantiate(c, family->module->unit, family->index, bindings);
    ct_prove_ownership(kernel);
    instance->ir = kernel;
    instance->coverage = ct_find_coverage(kernel);
    ct_set_contract(instance, ct_derive_contract(kernel));
    job->is_proved = true;

    for (int g = 0; g < signature->generic_count; g++) {
        instance->generics.mask |= UINT32_C(1) << g;
        instance->generics.values[g] = bindings[g].value;
    }
    atomic_init(&instance->required, job->wanted->mask);
    instance->description = ct_describe_generics(c, signature, &instance->generics);
    if (ct_needs_cuda(kernel))
        ct_check_cuda(c, instance);
    job->instance = instance;
}

static void note_generics(ct_compilation *c, void *data)
{
    const instantiation *job = data;
    const ct_signature *signature = job->family->signature;
    ct_report(c, CT_NOTE, signature->loc, "in '%s' with %s", signature->name,
              ct_describe_generics(c, signature, job->wanted));
}

static ct_outcome try_to_instantiate(instantiation *job, const ct_generics *tried)
{
    job->tried = *tried;
    job->c = ct_compilation_create(&job->family->module->source);
    return job->c ? ct_compilation_run(job->c, instantiate, job) : CT_OUT_OF_MEMORY;
}

/* Other widths may pass where the defaults do not. If none does, the defaults' errors stand. */
static ct_outcome try_other_widths(instantiation *job)
{
    uint32_t open = job->family->signature->auto_generics & ~job->wanted->mask;
    ct_compilation *first = job->c;
    ct_generics widths;
    for (int step = 0; !job->is_proved && ct_plain_widths(job->wanted, open, step, &widths);
         step++) {
        ct_outcome outcome = try_to_instantiate(job, &widths);
        if (outcome != CT_REFUSED) {
            ct_compilation_destroy(first);
            return outcome;
        }
        ct_compilation_destroy(job->c);
        job->c = first;
    }
    return CT_REFUSED;
}

/* Call with the family's lock held. */
static ct_outcome add_instance(instantiation *job)
{
    ct_family *family = job->family;
    ct_begin_range("check", family->signature->name);
    ct_outcome outcome = try_to_instantiate(job, job->wanted);
    if (outcome == CT_REFUSED)
        outcome = try_other_widths(job);
    ct_end_range();
    if (outcome == CT_REFUSED && job->wanted->mask)
        outcome = ct_compilation_run(job->c, note_generics, job);
    if (outcome != CT_DONE) {
        job->instance = NULL;
        return outcome;
    }

    /* The defaults may turn out to be values that an earlier call spelled out. */
    ct_instance *made = job->instance, *equal = ct_find_instance(family, &made->generics);
    if (equal) {
        atomic_fetch_and(&equal->required, job->wanted->mask);
        job->instance = equal;
        return CT_DONE;
    }
    made->warnings = ct_list_diagnostics(job->c);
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

cutile_status ct_make_instance(ct_family *family, const ct_generics *wanted, ct_instance **instance,
                               cutile_error **error)
{
    instantiation job = {.family = family, .wanted = wanted};
    ct_request request = {.generics = *wanted};
    pthread_mutex_lock(&family->lock);
    job.instance = ct_find_instance(family, wanted);
    const ct_compilation *refusal = ct_find_refusal(family, &request);
    ct_outcome outcome = job.instance ? CT_DONE : refusal ? CT_REFUSED : add_instance(&job);
    /* The check of CUDA C++ reads headers from the disk, so it may pass next time. */
    if (outcome == CT_REFUSED && !refusal && !job.is_proved)
        ct_remember_refusal(family, &request, job.c);
    pthread_mutex_unlock(&family->lock);

    cutile_status status = ct_outcome_status(refusal ? refusal : job.c, outcome, error);
    end_instantiation(&job);
    *instance = job.instance;
    return status;
}

static void copy_diagnostics(ct_compilation *c, void *from)
{
    ct_copy_diagnostics(c, from);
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
