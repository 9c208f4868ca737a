/* Proves in steps what is too large for one query: indices that divide by a value which differs
 * between blocks, as a swizzle does by the height of its group. */
#ifndef CT_PARTITION_LEMMAS_H
#define CT_PARTITION_LEMMAS_H

#include "partition/prover.h"

typedef struct ct_lemmas ct_lemmas;

ct_lemmas *ct_lemmas_create(ct_prover *p);

bool ct_has_varying_divisor(ct_lemmas *m, const ct_op *access);

/* The prover's sides are roots, and `suppose_race` adds the whole question about its present sides
 * to its query. On failure the prover keeps the last query and its sides; otherwise the sides are
 * as they were. */
bool ct_refute_by_lemmas(ct_lemmas *m, const ct_op *const accesses[CT_SIDES],
                         void (*suppose_race)(void *), void *context);

/* After a failure, points to a divisor that `requires` could show to be positive, if there is one.
 */
void ct_note_doubtful_divisor(ct_lemmas *m);

#endif
