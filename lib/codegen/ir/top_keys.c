#include "codegen/ir/top_keys.h"

static ct_value *choose(ct_builder *b, ct_value *condition, ct_value *yes, ct_value *no)
{
    return ct_build_ternary(b, CT_SELECT, condition, yes, no);
}

static ct_value *or_zero(ct_builder *b, ct_value *condition, ct_value *x)
{
    return x ? choose(b, condition, x, ct_build_int(b, x->type, 0)) : NULL;
}

static ct_value *negated_if(ct_builder *b, ct_value *condition, ct_value *x)
{
    return choose(b, condition, ct_build_unary(b, CT_NEG, x), x);
}

static bool has_sign_bit(ct_dtype type)
{
    return ct_dtype_is_float(type) && type != CT_F8E8M0;
}

static ct_dtype unsigned_like(ct_dtype type)
{
    int bytes = ct_dtype_bytes(type);
    return bytes == 1 ? CT_U8 : bytes == 2 ? CT_U16 : bytes == 4 ? CT_U32 : CT_U64;
}

/* The order of 0, and the sign bit. */
static int64_t middle(const ct_key_format *f)
{
    return (int64_t)(UINT64_C(1) << (f->value_bits - 1));
}

ct_key_format ct_key_format_for(ct_dtype type, int64_t width)
{
    int value_bits = ct_dtype_bits(type), tag_bits = 65 - __builtin_clzll((uint64_t)width);
    bool is_short = value_bits + tag_bits <= 32;
    return (ct_key_format){type, is_short ? CT_U32 : CT_U64, width, value_bits,
                           is_short ? tag_bits : 32};
}

ct_key ct_make_key(ct_builder *b, const ct_key_format *f, ct_value *x, ct_value *lanes)
{
    int64_t ones = (int64_t)(UINT64_MAX >> (64 - f->value_bits));
    ct_value *bits = f->type == CT_BOOL ? x : ct_build_bitcast(b, unsigned_like(f->type), x);
    bits = ct_build_cast(b, f->value_bits == 64 ? CT_U64 : CT_U32, bits);
    ct_value *order =
        ct_dtype_is_signed(f->type) ? ct_build_with(b, CT_XOR, bits, middle(f)) : bits;
    ct_value *tag = ct_build_binary(b, CT_SUB, ct_build_int(b, CT_U32, 2 * f->width),
                                    ct_build_with(b, CT_MUL, ct_build_cast(b, CT_U32, lanes), 2));
    if (has_sign_bit(f->type)) {
        ct_value *sign = ct_build_with(b, CT_SHR, bits, f->value_bits - 1);
        ct_value *size = negated_if(b, ct_build_with(b, CT_NE, sign, 0),
                                    ct_build_with(b, CT_AND, bits, ones ^ middle(f)));
        ct_value *wide = ct_build_cast(b, f->type == CT_F64 ? CT_F64 : CT_F32, x);
        order = choose(b, ct_build_unary(b, CT_ISNAN, wide), ct_build_int(b, bits->type, ones),
                       ct_build_with(b, CT_ADD, size, middle(f)));
        tag = ct_build_binary(b, CT_OR, tag, ct_build_cast(b, CT_U32, sign));
    }
    if (f->value_bits == 64)
        return (ct_key){order, ct_build_broadcast(b, tag, &order->axes)};
    order = ct_build_with(b, CT_SHL, ct_build_cast(b, f->word, order), f->tag_bits);
    return (ct_key){ct_build_binary(b, CT_OR, order, ct_build_cast(b, f->word, tag)), NULL};
}

static ct_value *tag_of(ct_builder *b, const ct_key_format *f, ct_key key)
{
    ct_value *word = ct_build_cast(b, CT_U32, key.low ? key.low : key.high);
    return ct_build_with(b, CT_AND, word, (INT64_C(1) << f->tag_bits) - 1);
}

ct_value *ct_lane_of_key(ct_builder *b, const ct_key_format *f, ct_key key)
{
    ct_value *reversed = ct_build_cast(b, CT_I32, ct_build_with(b, CT_SHR, tag_of(b, f, key), 1));
    return ct_build_binary(b, CT_SUB, ct_build_int(b, CT_I32, f->width), reversed);
}

ct_value *ct_value_of_key(ct_builder *b, const ct_key_format *f, ct_key key)
{
    ct_value *bits =
        key.low ? key.high
                : ct_build_cast(b, CT_U32, ct_build_with(b, CT_SHR, key.high, f->tag_bits));
    if (has_sign_bit(f->type)) {
        ct_value *size = negated_if(b, ct_build_with(b, CT_LT, bits, middle(f)),
                                    ct_build_with(b, CT_SUB, bits, middle(f)));
        ct_value *sign =
            ct_build_cast(b, bits->type, ct_build_with(b, CT_AND, tag_of(b, f, key), 1));
        bits = ct_build_binary(b, CT_OR, size, ct_build_with(b, CT_SHL, sign, f->value_bits - 1));
    } else if (ct_dtype_is_signed(f->type)) {
        bits = ct_build_with(b, CT_XOR, bits, middle(f));
    }
    if (f->type == CT_BOOL)
        return ct_build_with(b, CT_NE, bits, 0);
    return ct_build_bitcast(b, f->type, ct_build_cast(b, unsigned_like(f->type), bits));
}

ct_key ct_select_key(ct_builder *b, ct_value *condition, ct_key yes, ct_key no)
{
    ct_value *high = choose(b, condition, yes.high, no.high);
    return (ct_key){high, yes.low ? choose(b, condition, yes.low, no.low) : NULL};
}

ct_key ct_key_or_zero(ct_builder *b, ct_value *condition, ct_key key)
{
    ct_value *high = or_zero(b, condition, key.high);
    return (ct_key){high, or_zero(b, condition, key.low)};
}

ct_value *ct_key_is_below(ct_builder *b, ct_key x, ct_key y)
{
    ct_value *is_less = ct_build_binary(b, CT_LT, x.high, y.high);
    if (!x.low)
        return is_less;
    ct_value *is_tied = ct_build_binary(b, CT_EQ, x.high, y.high);
    return choose(b, is_tied, ct_build_binary(b, CT_LT, x.low, y.low), is_less);
}

ct_key ct_largest_key(ct_builder *b, ct_key keys, const ct_axes *over)
{
    ct_key most = {ct_build_reduce(b, CT_MAX, keys.high, over), NULL};
    if (keys.low) {
        ct_value *is_tied = ct_build_binary(b, CT_EQ, keys.high, most.high);
        most.low = ct_build_reduce(b, CT_MAX, or_zero(b, is_tied, keys.low), over);
    }
    return most;
}

/* In one word, subtracting the bound wraps the keys below it round to the top. */
ct_key ct_largest_key_below(ct_builder *b, ct_key keys, ct_key bound, const ct_axes *over)
{
    if (keys.low) {
        ct_value *is_first = ct_build_with(b, CT_EQ, bound.low, 0);
        ct_value *is_open = ct_build_binary(b, CT_OR, ct_key_is_below(b, keys, bound), is_first);
        return ct_largest_key(b, ct_key_or_zero(b, is_open, keys), over);
    }
    ct_value *most =
        ct_build_reduce(b, CT_MAX, ct_build_binary(b, CT_SUB, keys.high, bound.high), over);
    return (ct_key){ct_build_binary(b, CT_ADD, most, bound.high), NULL};
}
