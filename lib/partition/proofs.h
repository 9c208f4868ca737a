/* The parts of the proof. Each reports what it cannot prove, and then gives false. */
#ifndef CT_PARTITION_PROOFS_H
#define CT_PARTITION_PROOFS_H

#include "tile_ir/ir.h"

bool ct_prove_convergence(const ct_kernel *kernel);
/* These two rely on that one. */
bool ct_prove_tensors_owned(const ct_kernel *kernel);
bool ct_prove_shared_race_free(const ct_kernel *kernel);

#endif
