/* The language's integer and bool operators, with their wrapping, on symbolic values. */
#ifndef CT_PARTITION_OPERATORS_H
#define CT_PARTITION_OPERATORS_H

#include "partition/integer.h"
#include "support/arith.h"

/* An integer or bool, in at least one form. The others are made when they are asked for. */
typedef struct {
    ct_dtype type;
    const ct_sum *exact;
    const ct_sum *residue; /* has the value's bits as its low bits */
    ct_formula *truth;
} ct_symbolic;

const ct_sum *ct_exact_form(ct_logic *l, ct_symbolic *value);
const ct_sum *ct_residue_form(ct_logic *l, ct_symbolic *value);
ct_formula *ct_truth_form(ct_logic *l, ct_symbolic *value);
/* The value, if it is plainly a constant; else NULL. */
const ct_sum *ct_constant_form(ct_logic *l, ct_symbolic *value);

/* `product`, which a launch keeps within CT_PRODUCT_LIMIT. */
const ct_sum *ct_bound_product(ct_logic *l, const ct_sum *product);

/* Leaves the result's type for the caller to set. `is_bounded` says that a launch keeps the
 * result, a product, within CT_PRODUCT_LIMIT. */
ct_symbolic ct_apply_operator(ct_logic *l, ct_arith fn, ct_dtype type, ct_symbolic *const *operands,
                              bool is_bounded);

#endif
