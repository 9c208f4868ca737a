/* Compiles a source's first kernel as far as its proof and contract. */
#ifndef TESTS_PARTITION_PROVE_SOURCE_H
#define TESTS_PARTITION_PROVE_SOURCE_H

#include "partition/partition.h"

typedef struct {
    ct_source source;
    ct_compilation *c;
    ct_kernel *kernel;           /* NULL if the front end refused it */
    const ct_contract *contract; /* NULL unless it was proved */
    ct_outcome outcome;
    char *messages;
    double seconds; /* of processor time, in the proof */
} proof;

/* Borrows `text`. `same_as`, if given, merges tensors first. */
proof *prove_source(const char *text, const uint8_t *same_as);
void proof_destroy(proof *p);

/* Evaluates every term of a contract. `scalars` is indexed by parameter. */
void evaluate_terms(const ct_contract *contract, const int64_t *extents, const ct_bits *scalars,
                    ct_bits values[CT_MAX_TERMS]);
/* The text of the first condition that fails, or NULL. */
const char *failed_condition(const ct_contract *contract, const int64_t *extents,
                             const ct_bits *scalars);

#endif
