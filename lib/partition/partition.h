/* The ownership proof, and the launch contract that completes it. */
#ifndef CT_PARTITION_PARTITION_H
#define CT_PARTITION_PARTITION_H

#include "support/contract.h"
#include "tile_ir/ir.h"

/* Proves that no element written by one block is read or written by another. Otherwise reports the
 * conflicts and leaves through ct_abandon. */
void ct_prove_ownership(const ct_kernel *kernel);

/* Lives in the kernel's compilation. */
const ct_contract *ct_derive_contract(const ct_kernel *kernel);

#endif
