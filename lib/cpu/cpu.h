/* Runs tile IR on host threads, a tile at a time. */
#ifndef CT_CPU_CPU_H
#define CT_CPU_CPU_H

#include "support/contract.h"
#include "support/variant.h"
#include "tile_ir/ir.h"

typedef struct ct_cpu_program ct_cpu_program;

/* The most memory that one block's tiles may take together. */
#define CT_CPU_BLOCK_BYTES (INT64_C(1) << 31)

/* Lives in the kernel's compilation and never changes, so threads may run it at once. Same views
 * must already be merged, and the kernel must not change afterwards. */
const ct_cpu_program *ct_cpu_prepare(const ct_kernel *kernel);

/* Runs every block on at most `threads` threads, and returns when all are done. Gives CT_DONE;
 * or, before anything is written, CT_OUT_OF_MEMORY, or CT_REFUSED if a tile is too large, with its
 * place in `*too_large`. A failed assert is recorded in `status`. */
ct_outcome ct_cpu_run(const ct_cpu_program *program, const ct_launch *launch, int threads,
                      ct_status_record *status, ct_loc *too_large);

#endif
