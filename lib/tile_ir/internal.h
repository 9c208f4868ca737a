/* Shared by this layer's files. */
#ifndef CT_TILE_IR_INTERNAL_H
#define CT_TILE_IR_INTERNAL_H

#include "tile_ir/passes.h"

/* `axes` may be NULL for a scalar, here and in ct_add_result. */
ct_value *ct_add_argument(ct_kernel *kernel, ct_region *region, ct_dtype type, const ct_axes *axes);

/* A simpler value with the same type, axes and elements as the map, or NULL. Builds nothing when it
 * gives NULL. */
ct_value *ct_fold_map(ct_builder *b, ct_arith fn, ct_dtype type, ct_value *const *operands);

/* Applies a copy of `combiner` per element, for one of its results. A mapping is as long as the
 * kernel, so repeated calls share `scratch`. */
ct_value *ct_build_apply(ct_builder *b, const ct_region *combiner, ct_value *const *operands,
                         int result, ct_mapping *scratch);

/* For the cast of a lookup in a small table, a lookup in the converted table; else NULL. */
ct_value *ct_convert_lookup(ct_builder *b, ct_dtype type, const ct_value *x);
/* A large table is shared: only the front end makes one, and its unit outlives its kernels. */
const ct_table *ct_copy_table(ct_compilation *c, const ct_table *table);

/* Follows `mapping` until the value is not mapped. */
ct_value *ct_final_value(const ct_mapping *mapping, ct_value *value);

/* Drops the results of an IF, or the carried values of a loop, for which `keep` is false. It is
 * indexed by result. */
void ct_keep_results(ct_op *op, const bool *keep);

#endif
