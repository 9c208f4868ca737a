/* Target-free rewriting of tile IR. */
#ifndef CT_TILE_IR_PASSES_H
#define CT_TILE_IR_PASSES_H

#include "tile_ir/builder.h"

/* Old values and axes to new ones, by id; what is not mapped stands for itself. Zero-initialise. */
typedef struct {
    CT_LIST(ct_value *) values;
    CT_LIST(ct_axis *) axes;
} ct_mapping;

void ct_map_value(ct_compilation *c, ct_mapping *mapping, const ct_value *from, ct_value *to);
ct_value *ct_mapped_value(const ct_mapping *mapping, ct_value *value);
void ct_map_axis(ct_compilation *c, ct_mapping *mapping, const ct_axis *from, ct_axis *to);
ct_axis *ct_mapped_axis(const ct_mapping *mapping, ct_axis *axis);
ct_axes ct_mapped_axes(const ct_mapping *mapping, const ct_axes *axes);
/* Copies an op with its regions, without folding, and maps its results. Each AXIS copied defines a
 * fresh axis, which is mapped too; the copies' axes go through the mapping. */
ct_op *ct_clone_op(ct_builder *b, const ct_op *op, ct_mapping *mapping);
/* A deep copy, strings included, that lives in `c`. Axes keep their ids. Only reads `kernel`, so
 * threads may clone one kernel at once. */
ct_kernel *ct_clone_kernel(ct_compilation *c, const ct_kernel *kernel);
/* Rewrites every operand, and the kernel's own references, through `mapping` until none is mapped.
 */
void ct_replace_values(ct_kernel *kernel, const ct_mapping *mapping);

/* Folds constants, merges equal pure ops and equal loads, inlines IFs on constants and loops that
 * run once, turns IFs that only choose between existing values into selects, drops carried values
 * that never change, and removes dead code. CONST, SCALAR, EXTENT and LANE ops gather at the top of
 * the body, except a combiner's. Loads never merge across a barrier, or a write that
 * ct_merge_tensors could aim at their tensor. Keeps every value's bits, NaNs' aside. Takes linear
 * time. */
void ct_simplify(ct_kernel *kernel);

/* Removes unused ops, results and carried values. */
void ct_remove_dead_code(ct_kernel *kernel);

/* Moves pure ops, axes, and loads of CT_IN tensors out of the loops that they do not depend on.
 * Same views must already be merged. */
void ct_hoist_invariants(ct_kernel *kernel);

/* Makes accesses to parameter p go to same_as[p], whose mode becomes the union of the two. */
void ct_merge_tensors(ct_kernel *kernel, const uint8_t *same_as);

/* Rewrites SCAN and ARGSORT as REINDEX, APPLY and MAP ops. Every axis must have its width. */
void ct_expand_scans_and_sorts(ct_kernel *kernel);

#endif
