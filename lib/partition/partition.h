/* The ownership proof, and the launch contract that completes it. */
#ifndef CT_PARTITION_PARTITION_H
#define CT_PARTITION_PARTITION_H

#include "support/contract.h"
#include "tile_ir/ir.h"

/* Proves that no element written by one block is read or written by another. For a per-thread
 * kernel it proves that of threads, that shared arrays have no races, and that every thread reaches
 * each collective op. Otherwise reports why not, and leaves through ct_abandon. */
void ct_prove_ownership(const ct_kernel *kernel);

/* Lives in the kernel's compilation. */
const ct_contract *ct_derive_contract(const ct_kernel *kernel);

#endif
