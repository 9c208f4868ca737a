/* What each value can vary with, by data or by control. */
#ifndef CT_PARTITION_DEPENDENCE_H
#define CT_PARTITION_DEPENDENCE_H

#include "tile_ir/ir.h"

/* Bit d stands for the block's place along partition dimension d. Each other bit stands for the
 * trip of an enclosing loop, or for memory that the kernel writes. */
typedef uint64_t ct_dependence;

#define CT_ON_BLOCKS ((UINT64_C(1) << CT_MAX_PARTITION) - 1)
#define CT_ON_MEMORY (UINT64_C(1) << CT_MAX_PARTITION)

/* Indexed by value id. */
const ct_dependence *ct_find_dependences(const ct_kernel *kernel);

/* A value without these bits is the same in every trip of `loop`. */
ct_dependence ct_loop_dependence(const ct_op *loop);

#endif
