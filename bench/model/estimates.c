/* The cost model, laid open for bench/model/fit.py, which loads this through ctypes. */
#include "codegen/cost/cost.h"
#include "jit/choose/space.h"

#include <stdio.h>

typedef struct {
    int arch, card_arch, processors, memory_rate;
} card;

typedef struct {
    ct_target target;
    ct_sizes sizes;
    int split;
} launch;

#define EXPORT __attribute__((visibility("default")))
EXPORT cutile_kernel *model_kernel(const char *source, const char *name);
EXPORT size_t model_row_bytes(void);
EXPORT bool model_describe(cutile_kernel *kernel, const card *on, const char *const *defines,
                           size_t count, void *row);
EXPORT void model_estimate(const ct_model *model, const void *rows, size_t count, double *seconds);
EXPORT bool model_list(cutile_kernel *kernel, const card *on, const char *const *defines,
                       size_t count, const ct_model *model, char *text, size_t size);

typedef struct {
    launch launch;
    ct_cost cost;
} timed_row;

/* Its module lives as long as the process. NULL if the source has errors. */
cutile_kernel *model_kernel(const char *source, const char *name)
{
    cutile_module *module;
    cutile_compile_options options = {.size = sizeof options, .deferred = true};
    return cutile_check(source, &options, &module, NULL) == CUTILE_OK
               ? cutile_module_kernel(module, name)
               : NULL;
}

size_t model_row_bytes(void)
{
    return sizeof(timed_row);
}

static bool begin(cutile_kernel **kernel, const card *on, const char *const *defines, size_t count,
                  ct_call *call, ct_instance **instance, launch *l)
{
    call->is_partial = call->is_minimal = true;
    if (cutile_specialize(*kernel, defines, count, kernel, NULL) != CUTILE_OK ||
        ct_begin_call(*kernel, 0, call, instance, NULL) != CUTILE_OK)
        return false;
    ct_classify_contiguous(call);
    ct_sizes_of_call(call, &l->sizes);
    l->split = (*kernel)->split ? (*kernel)->split : 1;
    l->target = *ct_find_target(on->arch);
    cutile_device gpu = {.info = {.arch = on->card_arch, .processors = on->processors},
                         .memory_rate = on->memory_rate};
    ct_describe_card(&gpu, &l->target);
    return true;
}

/* Fills `row` for a launch whose defines give every extent and width. */
bool model_describe(cutile_kernel *kernel, const card *on, const char *const *defines, size_t count,
                    void *row)
{
    timed_row *filled = row;
    ct_call call = {0};
    ct_instance *instance;
    if (!begin(&kernel, on, defines, count, &call, &instance, &filled->launch))
        return false;
    ct_launch_class class = {.key = call.key, .target = filled->launch.target};
    bool fits = false;
    (void)ct_weigh_config(kernel->family, &class, &instance->generics, kernel->hints, &filled->cost,
                          &fits, NULL);
    return fits && !filled->cost.spilled_registers;
}

void model_estimate(const ct_model *model, const void *rows, size_t count, double *seconds)
{
    const timed_row *row = rows;
    for (size_t i = 0; i < count; i++, row++)
        seconds[i] = ct_estimate_time(model, &row->launch.target, &row->cost, &row->launch.sizes,
                                      row->launch.split, NULL)
                         .seconds;
}

static void list_candidate(FILE *text, const ct_signature *signature, const ct_config_space *space,
                           const ct_candidate *candidate)
{
    for (uint32_t left = space->class.open; left; left &= left - 1)
        (void)fprintf(text, " %s=%d", signature->generics[__builtin_ctz(left)].name,
                      candidate->widths[__builtin_ctz(left)]);
    (void)fprintf(text, " " CT_WARPS_DEFINE "=%d " CT_STAGES_DEFINE "=%d", candidate->hints.warps,
                  candidate->hints.stages);
}

/* A line for each candidate and split: its estimate, whether it is shortlisted, and its defines. */
bool model_list(cutile_kernel *kernel, const card *on, const char *const *defines, size_t count,
                const ct_model *model, char *text, size_t size)
{
    ct_call call = {0};
    ct_instance *instance;
    launch l;
    ct_config_space *space;
    ct_shortlist few;
    if (!begin(&kernel, on, defines, count, &call, &instance, &l) ||
        ct_find_space(kernel, &l.target, &kernel->generics, &call, &space, NULL) != CUTILE_OK)
        return false;
    space->class.target = l.target;
    FILE *lines =
        ct_make_shortlist(model, space, &l.sizes, &few) ? fmemopen(text, size, "w") : NULL;
    for (int i = 0; lines && i < space->count; i++) {
        bool is_listed = few.count == 0;
        for (int k = 0; k < few.count; k++)
            is_listed |= few.at[k] == i;
        for (int split = 1; split <= CT_MAX_SPLIT; split++) {
            ct_estimate estimate = ct_estimate_time(model, &l.target, &space->candidates[i].cost,
                                                    &l.sizes, split, NULL);
            if (estimate.split != split)
                continue;
            (void)fprintf(lines, "%g %d", estimate.seconds, is_listed);
            list_candidate(lines, call.signature, space, &space->candidates[i]);
            (void)fprintf(lines, " " CT_SPLIT_DEFINE "=%d\n", split);
        }
    }
    return lines && fclose(lines) == 0;
}
