/* The code generator gives a tile kernel the warps that usually suit its tiles. Where those would
 * spill or do not fit, this weighs other counts. It sees no extents, as the code serves them all.
 */
#include "codegen/cost/cost.h"
#include "jit/choose/space.h"

#include <math.h>

/* More warps share rows, and must then exchange their sums, so they need a clear gain. */
static const double worthwhile_share = 0.85;

typedef struct {
    const ct_kernel *kernel;
    const ct_variant_key *key;
    const ct_codegen_options *options;
    ct_hints hints;
    ct_cost cost;
    const ct_image *image;
} attempt;

static void generate(ct_compilation *c, void *data)
{
    attempt *a = data;
    a->image = ct_generate(c, a->kernel, a->key, a->options);
    a->cost = a->image->cost;
}

static void weigh(ct_compilation *c, void *data)
{
    attempt *a = data;
    ct_kernel *kernel = ct_clone_kernel(c, a->kernel);
    ct_replace_hints(kernel, a->hints);
    ct_codegen_options options = *a->options;
    options.is_unverified = true;
    options.last_pass = NULL;
    ct_count_cost(ct_schedule(c, kernel, a->key, &options), kernel, &a->cost);
}

/* Gives whether it fits. */
static bool try_hints(ct_compilation *c, attempt *a, ct_hints hints)
{
    ct_compilation *scratch = ct_compilation_create(ct_compilation_source(c));
    a->hints = hints;
    ct_outcome outcome = scratch ? ct_compilation_run(scratch, weigh, a) : CT_OUT_OF_MEMORY;
    ct_compilation_destroy(scratch);
    if (outcome == CT_OUT_OF_MEMORY)
        ct_run_out_of_memory(c);
    return outcome == CT_DONE;
}

static bool has_stages_hint(const ct_kernel *kernel)
{
    CT_EACH_NESTED_OP (op, kernel) {
        if (op->stages)
            return true;
    }
    return kernel->stages;
}

/* The fastest that fit without spilling; no hints if there are none. */
static ct_hints best_hints(ct_compilation *c, attempt *a)
{
    static const int warps[] = {4, 8, 12, 16, 32};
    enum { FEWEST_STAGES = 2 };
    ct_sizes typical = {0};
    for (int e = 0; e < CT_MAX_EXTENTS; e++)
        ct_set_size(&typical, e, CT_TYPICAL_EXTENT);
    ct_hints best = {0};
    double shortest = INFINITY;
    int rounds = has_stages_hint(a->kernel) ? 1 : 2;
    for (int round = 0; round < rounds && !best.warps; round++) {
        for (int i = 0; i < CT_COUNT_OF(warps); i++) {
            if (!try_hints(c, a, (ct_hints){warps[i], round ? FEWEST_STAGES : 0}) ||
                a->cost.spilled_registers)
                continue;
            double seconds =
                ct_estimate_time(&ct_fitted_model, &a->options->target, &a->cost, &typical, 1, NULL)
                    .seconds;
            if (seconds < worthwhile_share * shortest) {
                best = a->hints;
                shortest = seconds;
            }
        }
    }
    return best;
}

/* In a compilation of its own, whose refusal leaves `c` usable. NULL if it does not fit. */
static const ct_image *try_defaults(ct_compilation *c, attempt *a)
{
    ct_compilation *inner = ct_compilation_create(ct_compilation_source(c));
    if (!inner)
        ct_run_out_of_memory(c);
    ct_defer_compilation(c, inner);
    ct_outcome outcome = ct_compilation_run(inner, generate, a);
    if (outcome == CT_OUT_OF_MEMORY)
        ct_run_out_of_memory(c);
    return outcome == CT_DONE ? a->image : NULL;
}

const ct_image *ct_generate_unspilled(ct_compilation *c, const ct_kernel *kernel,
                                      const ct_variant_key *key, const ct_codegen_options *options)
{
    if (kernel->kind != CT_TILE_KERNEL || kernel->warps || options->debug)
        return ct_generate(c, kernel, key, options);
    attempt a = {.kernel = kernel, .key = key, .options = options};
    /* Listings and explanations are made in `c`, and may take the time to schedule twice. */
    bool is_final = options->stage == CT_STAGE_PTX && !options->scheduled;
    const ct_image *image = is_final ? try_defaults(c, &a) : NULL;
    bool fits = is_final ? image != NULL : try_hints(c, &a, (ct_hints){0});
    ct_hints hints = fits && !a.cost.spilled_registers ? (ct_hints){0} : best_hints(c, &a);
    if (image && !hints.warps)
        return image;
    ct_kernel *hinted = ct_clone_kernel(c, kernel);
    ct_replace_hints(hinted, hints);
    return ct_generate(c, hinted, key, options);
}
