/* The keys that `top` searches: unsigned integers that order as the results do. Each holds its
 * element's value, then a tag of its lane reversed and its sign. So no two are equal, none is 0,
 * and both results can be read from one. */
#ifndef CT_CODEGEN_IR_TOP_KEYS_H
#define CT_CODEGEN_IR_TOP_KEYS_H

#include "codegen/ir/gpu_ir.h"

typedef struct {
    ct_value *high, *low; /* `low` is the tag of a 64-bit value, and otherwise NULL */
} ct_key;

typedef struct {
    ct_dtype type, word; /* of the elements, and of a key's `high` */
    int64_t width;       /* of the row */
    int value_bits, tag_bits;
} ct_key_format;

ct_key_format ct_key_format_for(ct_dtype type, int64_t width);
ct_key ct_make_key(ct_builder *b, const ct_key_format *f, ct_value *x, ct_value *lanes);
ct_value *ct_lane_of_key(ct_builder *b, const ct_key_format *f, ct_key key); /* an i32 */
ct_value *ct_value_of_key(ct_builder *b, const ct_key_format *f, ct_key key);

ct_key ct_select_key(ct_builder *b, ct_value *condition, ct_key yes, ct_key no);
ct_key ct_key_or_zero(ct_builder *b, ct_value *condition, ct_key key);
ct_value *ct_key_is_below(ct_builder *b, ct_key x, ct_key y);
ct_key ct_largest_key(ct_builder *b, ct_key keys, const ct_axes *over);
/* There must be one. A `bound` of 0 stands above every key. */
ct_key ct_largest_key_below(ct_builder *b, ct_key keys, ct_key bound, const ct_axes *over);

#endif
