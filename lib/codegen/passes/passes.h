/* The passes, in their order, which generate.c keeps. None calls another. Each tells whether it
 * changed ops or operands, after which `facts` is worked out again. */
#ifndef CT_CODEGEN_PASSES_PASSES_H
#define CT_CODEGEN_PASSES_PASSES_H

#include "codegen/analysis/access.h"
#include "codegen/analysis/uses.h"
#include "codegen/choose/thresholds.h"

/* Rewrites of tile IR. They have no `facts` yet. */
bool ct_bind_variant(ct_gpu_kernel *g);
bool ct_expand_top(ct_gpu_kernel *g);
bool ct_walk_reductions(ct_gpu_kernel *g);
bool ct_merge_blocks(ct_gpu_kernel *g);
bool ct_rewrite_dots(ct_gpu_kernel *g);
bool ct_count_loops(ct_gpu_kernel *g);
bool ct_sink_exits(ct_gpu_kernel *g);
bool ct_split_loops(ct_gpu_kernel *g);
bool ct_unroll_loops(ct_gpu_kernel *g);
bool ct_relax_divisions(ct_gpu_kernel *g);

/* Choose; these are in choose/. */
bool ct_orient_dots(ct_gpu_kernel *g);
bool ct_choose_config(ct_gpu_kernel *g);
bool ct_shape_dots(ct_gpu_kernel *g);

/* Place. */
bool ct_add_segment_tables(ct_gpu_kernel *g);
bool ct_choose_copies(ct_gpu_kernel *g);
bool ct_assign_layouts(ct_gpu_kernel *g);
bool ct_form_pipelines(ct_gpu_kernel *g);
bool ct_insert_conversions(ct_gpu_kernel *g);
bool ct_fold_scores(ct_gpu_kernel *g);
bool ct_split_reductions(ct_gpu_kernel *g);
bool ct_choose_staging(ct_gpu_kernel *g);
bool ct_hasten_epilogue_loads(ct_gpu_kernel *g);
bool ct_drop_bounds_checks(ct_gpu_kernel *g);
bool ct_predicate_branches(ct_gpu_kernel *g);

/* Allocate. */
bool ct_place_shared_arrays(ct_gpu_kernel *g);
bool ct_allocate_shared(ct_gpu_kernel *g);
bool ct_stage_stores(ct_gpu_kernel *g);

/* Specialise and pipeline. */
bool ct_split_k(ct_gpu_kernel *g);
bool ct_specialise_warps(ct_gpu_kernel *g);
bool ct_multicast_loads(ct_gpu_kernel *g);
bool ct_crop_boxes(ct_gpu_kernel *g);
bool ct_guard_loops(ct_gpu_kernel *g);
bool ct_copy_ahead(ct_gpu_kernel *g);
bool ct_load_ahead(ct_gpu_kernel *g);
bool ct_overlap_dots(ct_gpu_kernel *g);
bool ct_skip_rescales(ct_gpu_kernel *g);
bool ct_join_dots(ct_gpu_kernel *g);
bool ct_add_ping_pong(ct_gpu_kernel *g);

/* Synchronise. */
bool ct_insert_waits(ct_gpu_kernel *g);
bool ct_interleave_mma_sync(ct_gpu_kernel *g);
bool ct_insert_barriers(ct_gpu_kernel *g);

#endif
