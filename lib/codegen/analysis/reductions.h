/* Loops whose iterations can be taken in any grouping, and reductions that can stop short. */
#ifndef CT_CODEGEN_ANALYSIS_REDUCTIONS_H
#define CT_CODEGEN_ANALYSIS_REDUCTIONS_H

#include "codegen/ir/gpu_ir.h"

/* Whether each value that a FOR carries is a sum, a minimum or a maximum of terms that depend on no
 * carried value. If so, `fns` gets CT_ADD, CT_MIN or CT_MAX for each. */
bool ct_only_reduces(const ct_kernel *kernel, const ct_op *loop, ct_arith *fns);

/* Whether `op` itself needs no other warp, and changes no memory. */
bool ct_stays_in_warp(const ct_gpu_kernel *g, const ct_op *op);
/* For a REDUCE that is `any(mask)`: the IF that it alone steers, if that changes only the positions
 * of the mask and stays in its warp. A warp with none of them can then skip it. Or NULL. */
ct_op *ct_branch_for_warps(const ct_gpu_kernel *g, const ct_op *reduce);

#endif
