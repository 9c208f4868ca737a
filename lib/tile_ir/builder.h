/* Creates tile IR: infers types and axes, and folds constants. A fold keeps the type and axes. The
 * caller has checked the rules of ir.h, except CT_MAX_AXES, which is refused here. */
#ifndef CT_TILE_IR_BUILDER_H
#define CT_TILE_IR_BUILDER_H

#include "tile_ir/ir.h"

typedef struct {
    ct_kernel *kernel;
    ct_region *region;
    ct_op *before; /* new ops go before this one, or at the region's end if NULL */
    ct_loc loc;
} ct_builder;

/* An empty kernel. Its maker ends the body with ct_build_yield. */
ct_kernel *ct_kernel_create(ct_compilation *c, const char *name, ct_loc loc);
ct_builder ct_builder_before(ct_kernel *kernel, ct_op *op);

ct_value *ct_build_const(ct_builder *b, ct_dtype type, ct_bits bits);
ct_value *ct_build_int(ct_builder *b, ct_dtype type, int64_t value);
ct_value *ct_build_scalar(ct_builder *b, int param);
ct_value *ct_build_extent(ct_builder *b, int index);
ct_op *ct_build_partition(ct_builder *b, int index, ct_value *lo, ct_value *hi, int64_t width);
ct_op *ct_build_segment(ct_builder *b, const ct_op *partition, int offsets, ct_value *limit);
ct_op *ct_build_segment_tile(ct_builder *b, int index, int offsets, ct_value *limit, int64_t width);
/* With width 0, also sets whole_index and adds to the kernel's whole_axes, and moves the op and
 * its bounds out to the kernel's body. */
ct_axis *ct_build_axis(ct_builder *b, const char *name, ct_value *start, ct_value *limit,
                       int64_t width);

/* Any MAP; `type` is its result's. */
ct_value *ct_build_map(ct_builder *b, ct_arith fn, ct_dtype type, ct_value *const *operands);
ct_value *ct_build_unary(ct_builder *b, ct_arith fn, ct_value *x);
ct_value *ct_build_binary(ct_builder *b, ct_arith fn, ct_value *x, ct_value *y);
ct_value *ct_build_ternary(ct_builder *b, ct_arith fn, ct_value *x, ct_value *y, ct_value *z);
ct_value *ct_build_cast(ct_builder *b, ct_dtype type, ct_value *x);
ct_value *ct_build_bitcast(ct_builder *b, ct_dtype type, ct_value *x);
/* Gives x the union of its axes and `axes`. */
ct_value *ct_build_broadcast(ct_builder *b, ct_value *x, const ct_axes *axes);

ct_value *ct_build_load(ct_builder *b, int param, ct_value *const *indices);
/* `mask` may be NULL for true, and `expected` is NULL except for CT_ATOMIC_CAS. */
void ct_build_store(ct_builder *b, int param, ct_value *const *indices, ct_value *value,
                    ct_value *mask);
ct_value *ct_build_atomic(ct_builder *b, ct_atomic atomic, bool ordered, int param,
                          ct_value *const *indices, ct_value *value, ct_value *mask,
                          ct_value *expected);

ct_value *ct_build_reduce(ct_builder *b, ct_arith fn, ct_value *x, const ct_axes *over);
/* `addend` may be NULL. */
ct_value *ct_build_dot(ct_builder *b, ct_value *x, ct_value *y, ct_value *addend,
                       const ct_axes *over);
/* The region has its two arguments; the caller fills it. */
ct_op *ct_build_scan(ct_builder *b, ct_value *x, ct_axis *axis);
/* The same for at most 64 values at once, whose axes fit one tile. Once the region is filled,
 * ct_widen_scan gives each result the axes of all that it is computed from. */
ct_op *ct_build_scan_of(ct_builder *b, int count, ct_value *const *xs, ct_axis *axis);
void ct_widen_scan(ct_kernel *kernel, ct_op *scan);
ct_value *ct_build_lookup(ct_builder *b, const ct_table *table, ct_value *position);
ct_value *ct_build_argsort(ct_builder *b, ct_value *x, ct_axis *axis);
ct_value *ct_build_argtop(ct_builder *b, ct_value *x, ct_axis *axis, const ct_axis *ranks);
ct_value *ct_build_top(ct_builder *b, ct_value *argtop);
ct_value *ct_build_reindex(ct_builder *b, ct_value *x, const ct_axes *over,
                           ct_value *const *positions);
void ct_build_print(ct_builder *b, const char *format, ct_value *mask, int count,
                    ct_value *const *values);
void ct_build_assert(ct_builder *b, ct_value *condition);
ct_value *ct_build_call(ct_builder *b, int index, ct_value *const *arguments);

/* Adds a shared array with these extents, and gives its `param`. The parameters must be complete.
 */
int ct_add_shared(ct_kernel *kernel, ct_param array, const int64_t *extents);
ct_value *ct_build_lane(ct_builder *b, int index);
void ct_build_barrier(ct_builder *b);
/* `code` is CT_OP_SHUFFLE or CT_OP_SHUFFLE_XOR. */
ct_value *ct_build_shuffle(ct_builder *b, ct_opcode code, ct_value *x, ct_value *lane);
ct_value *ct_build_ballot(ct_builder *b, ct_value *condition);

/* `name` and `x` are NULL to hide variables. */
void ct_build_watch(ct_builder *b, int index, const char *name, ct_value *x);
ct_op *ct_build_check(ct_builder *b, ct_opcode checked, ct_value *mask, int count,
                      ct_value *const *values);

/* These make an op with empty regions and no results. The caller fills each region, and ends it
 * with ct_build_yield. */
ct_op *ct_build_if(ct_builder *b, ct_value *condition);
ct_op *ct_build_for(ct_builder *b, ct_value *lo, ct_value *hi, int64_t width);
ct_op *ct_build_loop(ct_builder *b);
void ct_build_yield(ct_builder *b, int count, ct_value *const *values);
/* Any op at the builder's insertion point, with no results or regions. With NULL `operands`, the
 * caller fills them in. */
ct_op *ct_insert_op(ct_builder *b, ct_opcode code, int count, ct_value *const *operands);
ct_region *ct_add_region(ct_kernel *kernel, ct_op *op);
void ct_add_operand(ct_kernel *kernel, ct_op *op, ct_value *value);
/* Adds a result to an IF, or to such an op. */
ct_value *ct_add_result(ct_kernel *kernel, ct_op *op, ct_dtype type, const ct_axes *axes);
/* Adds an operand, a result and a region argument to a FOR or LOOP, and gives the argument. May be
 * called until the region's yield is built. */
ct_value *ct_add_carried(ct_kernel *kernel, ct_op *loop, ct_value *initial);

/* Unlinks an op, whose results must be unused. Its `next` stays, so CT_EACH_OP may carry on. */
void ct_remove_op(ct_op *op);
/* Moves an op to the builder's insertion point. */
void ct_move_op(ct_builder *b, ct_op *op);

#endif
