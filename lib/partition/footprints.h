/* Tabulates the elements that each thread reaches in a shared array. That settles what the solver
 * is bad at: swizzles, bit reversals and other arithmetic on the bits of a lane's number. */
#ifndef CT_PARTITION_FOOTPRINTS_H
#define CT_PARTITION_FOOTPRINTS_H

#include "partition/prover.h"

typedef struct ct_footprints ct_footprints;

ct_footprints *ct_footprints_create(ct_prover *p);

/* True only if no two threads ever meet through these accesses, with a barrier between or not. */
bool ct_footprints_are_apart(ct_footprints *f, const ct_op *one, const ct_op *other);

#endif
