/* Where a search over auto generics starts. This asks the caller's own module, since what that has
 * prepared decides its untuned launch. Nothing is compiled there. */
#include "jit/choose/space.h"
#include "jit/tune/tune.h"

#include <math.h>

/* The model tells near widths apart best, so only its first few may be near to one another. */
enum { MOST_NEAR_SEEDS = 5 };
static const double least_ratio = 1.5;

static cutile_status check_with(const ct_tuning *tuning, const ct_settings *settings,
                                ct_checked_launch *launch, cutile_error **error)
{
    cutile_kernel *kernel = ct_handle_with(tuning, tuning->kernel->family, settings);
    return kernel ? ct_check_launch(kernel, tuning->args, (size_t)tuning->signature->param_count,
                                    tuning->options.launch, launch, error)
                  : ct_no_memory(error);
}

static void take_config(const ct_tuning *tuning, const ct_generics *generics, ct_hints hints,
                        ct_settings *settings)
{
    settings->generics.mask |= tuning->open;
    for (uint32_t left = tuning->open; left; left &= left - 1)
        settings->generics.values[__builtin_ctz(left)] = generics->values[__builtin_ctz(left)];
    settings->hints.warps = tuning->kernel->hints.warps ? 0 : hints.warps;
    settings->hints.stages = tuning->kernel->hints.stages ? 0 : hints.stages;
}

void ct_complete_settings(const ct_tuning *tuning, ct_settings *settings)
{
    ct_checked_launch launch;
    if (tuning->open & ~settings->generics.mask &&
        check_with(tuning, settings, &launch, NULL) == CUTILE_OK)
        take_config(tuning, &launch.instance->generics, launch.call.hints, settings);
}

static bool is_near(const ct_tuning *tuning, const ct_settings *a, const ct_settings *b)
{
    double ratio = 1;
    for (uint32_t left = tuning->open; left; left &= left - 1) {
        double x = (double)a->generics.values[__builtin_ctz(left)];
        double y = (double)b->generics.values[__builtin_ctz(left)];
        ratio *= fmax(x / y, y / x);
    }
    return ratio < least_ratio;
}

static bool is_wanted(const ct_tuning *tuning, const ct_settings *seeds, int count)
{
    for (int i = 0; i < count && count >= MOST_NEAR_SEEDS; i++)
        if (is_near(tuning, &seeds[i], &seeds[count]))
            return false;
    ct_checked_launch launch;
    return !tuning->signature->requires_widths ||
           check_with(tuning, &seeds[count], &launch, NULL) == CUTILE_OK;
}

cutile_status ct_find_seeds(const ct_tuning *tuning, const ct_settings *base,
                            ct_settings seeds[CT_MOST_SEEDS], int *count, cutile_error **error)
{
    *count = 0;
    ct_checked_launch launch;
    CT_TRY(check_with(tuning, base, &launch, error));
    const cutile_kernel *kernel = launch.kernel;
    ct_generics given;
    CT_TRY(ct_read_generics(kernel, &launch.call, &given, error));
    ct_config_space *space;
    CT_TRY(ct_find_space(kernel, &kernel->family->module->target, &given, &launch.call, &space,
                         error));
    if (!space->count)
        return CUTILE_OK;

    ct_ranked *ranked = ct_heap_alloc((size_t)space->count * sizeof *ranked);
    if (!ranked)
        return ct_no_memory(error);
    ct_sizes sizes;
    ct_sizes_of_call(&launch.call, &sizes);
    ct_rank_candidates(space, &sizes, kernel->split, ranked);
    for (int i = 0; i < space->count && *count < CT_MOST_SEEDS; i++) {
        const ct_candidate *candidate = &space->candidates[ranked[i].index];
        ct_generics generics = ct_generics_of(space, candidate);
        seeds[*count] = *base;
        take_config(tuning, &generics, candidate->hints, &seeds[*count]);
        *count += is_wanted(tuning, seeds, *count);
    }
    ct_heap_free(ranked);
    return CUTILE_OK;
}
