/* Finished GPU IR to PTX. */
#ifndef CT_CODEGEN_LOWER_LOWER_H
#define CT_CODEGEN_LOWER_LOWER_H

#include "codegen/ir/gpu_ir.h"

ct_image *ct_lower(const ct_gpu_kernel *g);

#endif
