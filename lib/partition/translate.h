/* Tile IR values as sums and formulas. Each side has its own variables for what it leaves open, and
 * whatever is not understood becomes an unknown. */
#ifndef CT_PARTITION_TRANSLATE_H
#define CT_PARTITION_TRANSLATE_H

#include "partition/dependence.h"
#include "partition/integer.h"
#include "partition/side.h"
#include "partition/solver.h"

/* The most iterations that are followed one by one: enough to double or halve any integer. */
enum { CT_MAX_UNROLLED_ITERATIONS = 66 };

typedef struct ct_translator ct_translator;

ct_translator *ct_translator_create(const ct_kernel *kernel, ct_logic *l, ct_solver *solver);

/* What every launch that runs a block satisfies. */
const ct_formulas *ct_launch_facts(const ct_translator *t);
ct_dependence ct_dependence_of(ct_translator *t, const ct_value *value);
/* Whether a carried value changes by one step in every iteration. */
bool ct_is_counter(ct_translator *t, const ct_value *carried);

typedef enum { CT_ONE_THREAD, CT_ANY_OTHER_THREAD, CT_THREAD_OF_SAME_BLOCK } ct_root;

/* A block of a tile kernel counts as a thread. */
ct_side *ct_root_side(ct_translator *t, ct_root which);
/* Another root for the same block and thread, on which nothing has been translated yet. */
ct_side *ct_fresh_root(ct_translator *t, const ct_side *like);
ct_side *ct_derive_side(ct_translator *t, ct_side *side, ct_side draft);
ct_side *ct_first_iteration(ct_translator *t, ct_side *side, const ct_op *loop);
ct_side *ct_next_iteration(ct_translator *t, ct_side *side, const ct_op *loop);
/* False once so many sides exist that no more loops should be unrolled. */
bool ct_may_unroll(const ct_translator *t);

/* For an integer: its value, and a sum that has the same low bits and is often simpler. */
const ct_sum *ct_exact(ct_translator *t, ct_side *side, const ct_value *value);
const ct_sum *ct_residue(ct_translator *t, ct_side *side, const ct_value *value);
/* Makes `exact` the value's translation. The caller knows them to be equal in every query that it
 * asks of this side. */
void ct_substitute(ct_translator *t, ct_side *side, const ct_value *value, const ct_sum *exact);
/* For a bool. */
ct_formula *ct_truth(ct_translator *t, ct_side *side, const ct_value *value);

ct_var *ct_extent_variable(ct_translator *t, int index);
ct_var *ct_scalar_variable(ct_translator *t, int param);
/* The block of a PARTITION, the start of a SEGMENT_TILE, the iteration of a FOR or LOOP, or the
 * position of an AXIS. An open place is a variable whose definition says that it exists, so a query
 * may reach it only if it does. */
const ct_sum *ct_place(ct_translator *t, ct_side *side, const ct_op *op);
/* Where segment `index` of a SEGMENT's or SEGMENT_TILE's range starts. */
const ct_sum *ct_segment_cut(ct_translator *t, ct_side *side, const ct_op *op, const ct_sum *index);
/* Whether the place is in its range. */
ct_formula *ct_place_exists(ct_translator *t, ct_side *side, const ct_op *op);
/* Whether another iteration follows the side's. */
ct_formula *ct_goes_on(ct_translator *t, ct_side *side, const ct_op *loop);
/* The value that then becomes carried value `index`. */
const ct_value *ct_carried_on(ct_translator *t, ct_side *side, const ct_op *loop, int index);
const ct_sum *ct_thread_lane(ct_translator *t, ct_side *side, int dim);
/* The thread's number in its block, and its warp's. */
const ct_sum *ct_thread_number(ct_translator *t, ct_side *side);
const ct_sum *ct_warp_number(ct_translator *t, ct_side *side);

/* What holds in `region` beyond what holds around it: a condition, or that an iteration exists. */
ct_formula *ct_region_condition(ct_translator *t, ct_side *side, const ct_region *region);
/* Adds what holds while `region` runs. */
void ct_add_context(ct_translator *t, ct_side *side, const ct_region *region,
                    ct_formulas *formulas);

#endif
