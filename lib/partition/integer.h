/* Integer operations that are not linear, as variables with definitions. All are exact: only
 * ct_wrap knows about types. */
#ifndef CT_PARTITION_INTEGER_H
#define CT_PARTITION_INTEGER_H

#include "partition/multiply.h"
#include "support/dtype.h"

typedef struct {
    const ct_sum *quotient, *remainder;
} ct_division;

ct_interval ct_type_range(ct_dtype type);

/* `a`, which the caller knows to lie in `range`. */
const ct_sum *ct_bounded(ct_logic *l, const ct_sum *a, ct_interval range);
/* The value of `type` that has the low bits of `a`. */
const ct_sum *ct_wrap(ct_logic *l, const ct_sum *a, ct_dtype type);
const ct_sum *ct_choose(ct_logic *l, ct_formula *condition, const ct_sum *a, const ct_sum *b);
const ct_sum *ct_minimum(ct_logic *l, const ct_sum *a, const ct_sum *b);
const ct_sum *ct_maximum(ct_logic *l, const ct_sum *a, const ct_sum *b);
/* The product, multiplied out: over the addends of `a`, and the arms of its choices. */
const ct_sum *ct_distribute(ct_logic *l, const ct_sum *a, ct_var *factor);
ct_division ct_divide_floor(ct_logic *l, const ct_sum *a, ct_wide positive);
/* Truncates. Dividing by 0 gives 0, and leaves `a`. */
ct_division ct_divide(ct_logic *l, const ct_sum *a, const ct_sum *b);
/* The same with no cases, for a caller who knows that `a` is not negative and `b` is positive. */
ct_division ct_divide_naturals(ct_logic *l, const ct_sum *a, const ct_sum *b);
const ct_sum *ct_divide_ceiling(ct_logic *l, const ct_sum *a, const ct_sum *b);
/* Of two's complement numbers in the range of `type`. */
const ct_sum *ct_bitwise_and(ct_logic *l, const ct_sum *a, const ct_sum *b, ct_dtype type);
/* Where segment `index` starts, of those into which parameter `offsets` cuts 0..limit. */
const ct_sum *ct_cut(ct_logic *l, int offsets, ct_dtype type, const ct_sum *index,
                     const ct_sum *limit);

/* What follows about two variables from their being products, quotients, cuts, or the same
 * function. */
ct_formula *ct_relate(ct_logic *l, ct_var *a, ct_var *b);

#endif
