/* The order of the passes. Data flows one way: no pass runs twice, and lowering reports nothing. */
#include <string.h>

#include "codegen/cost/cost.h"
#include "codegen/lower/lower.h"
#include "codegen/passes/passes.h"

static bool expand(ct_gpu_kernel *g)
{
    ct_expand_scans_and_sorts(g->kernel);
    return true;
}

static bool hoist(ct_gpu_kernel *g)
{
    if (!g->options->debug)
        ct_hoist_invariants(g->kernel);
    return !g->options->debug;
}

static bool simplify(ct_gpu_kernel *g)
{
    ct_simplify(g->kernel);
    return true;
}

enum { TILE = 1 << CT_TILE_KERNEL, SIMT = 1 << CT_SIMT_KERNEL, BOTH = TILE | SIMT };

static const struct pass {
    const char *name;
    bool (*run)(ct_gpu_kernel *g);
    unsigned kinds;
    ct_ir_level level; /* that it reaches */
} passes[] = {
    {"bind", ct_bind_variant, TILE, CT_TILE_IR},
    {"top", ct_expand_top, TILE, CT_TILE_IR},
    {"walk-reductions", ct_walk_reductions, TILE, CT_TILE_IR},
    {"merge-blocks", ct_merge_blocks, TILE, CT_TILE_IR},
    {"expand", expand, TILE, CT_TILE_IR},
    {"count-loops", ct_count_loops, TILE, CT_TILE_IR},
    {"sink-exits", ct_sink_exits, TILE, CT_TILE_IR},
    {"rewrite-dots", ct_rewrite_dots, TILE, CT_TILE_IR},
    {"hoist", hoist, BOTH, CT_TILE_IR},
    {"split-loops", ct_split_loops, SIMT, CT_TILE_IR},
    {"unroll", ct_unroll_loops, SIMT, CT_TILE_IR},
    {"simplify", simplify, BOTH, CT_TILE_IR},
    {"divisions", ct_relax_divisions, BOTH, CT_TILE_IR},
    {"orient", ct_orient_dots, TILE, CT_UNPLACED},
    {"config", ct_choose_config, BOTH, CT_UNPLACED},
    {"dot-shapes", ct_shape_dots, TILE, CT_UNPLACED},
    {"segments", ct_add_segment_tables, BOTH, CT_UNPLACED},
    {"copies", ct_choose_copies, TILE, CT_UNPLACED},
    {"layouts", ct_assign_layouts, TILE, CT_UNPLACED},
    {"pipelines", ct_form_pipelines, TILE, CT_UNPLACED},
    {"conversions", ct_insert_conversions, TILE, CT_PLACED},
    {"scores", ct_fold_scores, TILE, CT_PLACED},
    {"reductions", ct_split_reductions, TILE, CT_PLACED},
    {"staging", ct_choose_staging, TILE, CT_PLACED},
    {"epilogue-loads", ct_hasten_epilogue_loads, TILE, CT_PLACED},
    {"bounds", ct_drop_bounds_checks, BOTH, CT_PLACED},
    {"predicate", ct_predicate_branches, SIMT, CT_PLACED},
    {"shared-arrays", ct_place_shared_arrays, SIMT, CT_ALLOCATED},
    {"allocate", ct_allocate_shared, TILE, CT_JUST_ALLOCATED},
    {"store-async", ct_stage_stores, TILE, CT_ALLOCATED},
    {"split-k", ct_split_k, TILE, CT_ALLOCATED},
    {"specialise", ct_specialise_warps, BOTH, CT_ALLOCATED},
    {"multicast", ct_multicast_loads, TILE, CT_ALLOCATED},
    {"crop-boxes", ct_crop_boxes, TILE, CT_ALLOCATED},
    {"guard-loops", ct_guard_loops, TILE, CT_ALLOCATED},
    {"copy-ahead", ct_copy_ahead, TILE, CT_ALLOCATED},
    {"load-ahead", ct_load_ahead, TILE, CT_ALLOCATED},
    {"overlap", ct_overlap_dots, TILE, CT_ALLOCATED},
    {"rescales", ct_skip_rescales, TILE, CT_ALLOCATED},
    {"join-dots", ct_join_dots, TILE, CT_ALLOCATED},
    {"ping-pong", ct_add_ping_pong, TILE, CT_ALLOCATED},
    {"waits", ct_insert_waits, TILE, CT_ALLOCATED},
    {"interleave", ct_interleave_mma_sync, TILE, CT_ALLOCATED},
    {"barriers", ct_insert_barriers, BOTH, CT_SYNCHRONISED},
};

const char *ct_pass_name(int index)
{
    return index < CT_COUNT_OF(passes) ? passes[index].name : NULL;
}

static ct_gpu_kernel *begin(ct_compilation *c, const ct_kernel *kernel, const ct_variant_key *key,
                            const ct_codegen_options *options)
{
    ct_gpu_kernel *g = CT_NEW(c, ct_gpu_kernel);
    *g = (ct_gpu_kernel){.c = c,
                         .kernel = ct_clone_kernel(c, kernel),
                         .key = key,
                         .options = options,
                         .target = options->target,
                         .config = {.consumer_groups = 1, .cluster = 1, .longest_first = -1}};
    g->kernel->is_gpu_ir = true;
    g->kernel->requirements.count = 0;
    for (int d = 0; d < kernel->partition.count; d++)
        g->config.merged_blocks[d] = 1;
    /* For a debugger, every warp runs the source in its order. */
    if (options->debug)
        g->target.features &= CT_HAS_DEPENDENT_LAUNCH;
    return g;
}

ct_gpu_kernel *ct_schedule(ct_compilation *c, const ct_kernel *kernel, const ct_variant_key *key,
                           const ct_codegen_options *options)
{
    ct_gpu_kernel *g = begin(c, kernel, key, options);
    for (const struct pass *pass = passes; pass < passes + CT_COUNT_OF(passes); pass++) {
        if (pass->kinds >> kernel->kind & 1) {
            if (pass->level > CT_TILE_IR && !g->facts)
                g->facts = ct_analyse(g->kernel, key);
            if (pass->run(g)) {
                if (!options->is_unverified)
                    ct_verify(g->kernel, pass->name);
                g->facts = pass->level > CT_TILE_IR ? ct_analyse(g->kernel, key) : NULL;
            }
            if (!options->is_unverified)
                ct_verify_gpu_kernel(g, pass->level, pass->name);
        }
        if (options->last_pass && strcmp(options->last_pass, pass->name) == 0)
            break;
    }
    return g;
}

const ct_image *ct_generate(ct_compilation *c, const ct_kernel *kernel, const ct_variant_key *key,
                            const ct_codegen_options *options)
{
    const ct_gpu_kernel *g = ct_schedule(c, kernel, key, options);
    if (options->scheduled)
        *options->scheduled = g;
    if (options->stage == CT_STAGE_GPU) {
        ct_image *listing = CT_NEW(c, ct_image);
        listing->ptx = ct_print_gpu_kernel(g);
        return listing;
    }
    ct_image *image = ct_lower(g);
    if (kernel->kind == CT_TILE_KERNEL)
        ct_count_cost(g, kernel, &image->cost);
    return image;
}
