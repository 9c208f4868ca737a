/* Loops whose iterations can be taken in any grouping. */
#ifndef CT_CODEGEN_ANALYSIS_REDUCTIONS_H
#define CT_CODEGEN_ANALYSIS_REDUCTIONS_H

#include "codegen/ir/gpu_ir.h"

/* Whether each value that a FOR carries is a sum, a minimum or a maximum of terms that depend on no
 * carried value. If so, `fns` gets CT_ADD, CT_MIN or CT_MAX for each. */
bool ct_only_reduces(const ct_kernel *kernel, const ct_op *loop, ct_arith *fns);

#endif
