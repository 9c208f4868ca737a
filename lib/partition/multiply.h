/* Products, as variables, and the linear facts that stand in for their meaning. */
#ifndef CT_PARTITION_MULTIPLY_H
#define CT_PARTITION_MULTIPLY_H

#include "partition/logic.h"

/* Right modulo 2^64, and exact unless a factor of the result would not fit an i64. */
const ct_sum *ct_multiply(ct_logic *l, const ct_sum *a, const ct_sum *b, bool *is_exact);
/* `product`, with `factor` in place of the one at `place`. */
const ct_sum *ct_replace_factor(ct_logic *l, const ct_var *product, int place,
                                const ct_sum *factor);
/* The factor that, in that place, would turn `product` into `other`; or NULL. */
const ct_sum *ct_replaced_factor(ct_logic *l, const ct_var *product, int place,
                                 const ct_var *other);

/* What follows about one product. */
ct_formula *ct_product_facts(ct_logic *l, ct_var *product);
/* Products that differ in just one factor are ordered as those factors are. */
ct_formula *ct_relate_products(ct_logic *l, ct_var *a, ct_var *b);
/* `whole` is q * g * n, for q = dividend / (g * n). It and a product m * n are ordered as q * g and
 * m are, so a dividend below m * n gives q * g < m. */
ct_formula *ct_relate_multiple(ct_logic *l, const ct_sum *whole, const ct_sum *dividend,
                               ct_var *product);

#endif
