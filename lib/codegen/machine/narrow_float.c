/* Conversions between f32 and tf32, f16, bf16 and the 8-bit floats, which older GPUs lack. */
#include "codegen/machine/graph.h"
#include "support/convert.h"

#define NEAREST "rnd = #nvvm.fp_rnd_mode<rn>"
#define SATURATED NEAREST ", sat = #nvvm.sat_mode<satfinite>"

static ct_reg *as_word(ct_machine *m, ct_reg *x)
{
    int bytes = ct_dtype_bytes(x->type);
    return ct_m_cast(m, CT_U32, ct_retype(m, bytes == 1 ? CT_U8 : bytes == 2 ? CT_U16 : CT_U32, x));
}

/* The word that `x` was unpacked from, if that is still in scope. */
static ct_reg *word_of(const ct_reg *x)
{
    return x->word && x->word->in_scope ? x->word : NULL;
}

static ct_reg *widen_bf16(ct_machine *m, ct_reg *x)
{
    ct_reg *word = word_of(x);
    if (word && x->word_index == 1)
        return ct_retype(m, CT_F32, ct_m_with(m, CT_AND, word, 0xffff0000));
    return ct_retype(m, CT_F32, ct_m_with(m, CT_SHL, word ? word : as_word(m, x), 16));
}

static ct_reg *widen_f8_in_hardware(ct_machine *m, ct_reg *x)
{
    ct_reg *word = word_of(x);
    int index = word ? x->word_index : 0;
    ct_reg *pair = ct_m_unpack(m, word ? word : as_word(m, x), CT_U16, index / 2);
    const char *source = x->type == CT_F8E4M3 ? "{srcType = f8E4M3FN}" : "{srcType = f8E5M2}";
    ct_reg *halves = ct_typed_operation(m, "nvvm.convert.f8x2.to.f16x2", source,
                                        "(vector<2xi8>) -> vector<2xf16>", CT_U32, 1, &pair);
    return ct_m_cast(m, CT_F32, ct_m_unpack(m, halves, CT_F16, index % 2));
}

/* An e5m2 is the top half of an f16. An e4m3, moved one place down, is an f16 256 times smaller. */
static ct_reg *widen_f8_in_software(ct_machine *m, ct_reg *x)
{
    ct_reg *bits = as_word(m, x);
    if (x->type == CT_F8E5M2)
        return ct_m_cast(m, CT_F32, ct_m_unpack(m, ct_m_with(m, CT_SHL, bits, 8), CT_F16, 0));
    ct_reg *code = ct_m_with(m, CT_AND, bits, 0x7f);
    ct_reg *half = ct_m_select(m, ct_m_with(m, CT_EQ, code, 0x7f), ct_m_const(m, CT_U32, 0x7fff),
                               ct_m_with(m, CT_SHL, code, 7));
    half = ct_m_binary(m, CT_OR, half, ct_m_with(m, CT_SHL, ct_m_with(m, CT_AND, bits, 0x80), 8));
    return ct_m_with(m, CT_MUL, ct_m_cast(m, CT_F32, ct_m_unpack(m, half, CT_F16, 0)), 256);
}

/* An exponent of all ones makes an infinity, which the product with 0 turns into NaN. */
static ct_reg *widen_e8m0(ct_machine *m, ct_reg *x)
{
    ct_reg *bits = ct_m_with(m, CT_MAX, ct_m_with(m, CT_SHL, as_word(m, x), 23), CT_E8M0_LEAST);
    ct_reg *power = ct_retype(m, CT_F32, bits);
    return ct_m_arith(m, CT_FMA, CT_F32, (ct_reg *[]){power, ct_real(m, CT_F32, 0), power});
}

ct_reg *ct_widen_float(ct_machine *m, ct_reg *x)
{
    if (x->type == CT_TF32)
        return ct_retype(m, CT_F32, x);
    if (x->type == CT_F8E8M0)
        return widen_e8m0(m, x);
    /* A mask costs as much after widening, where it does not hide the element's word. */
    if (ct_reg_is_arith(x, CT_SELECT) && ct_reg_is_constant(x->operands[2], NULL) &&
        word_of(x->operands[1]))
        return ct_m_select(m, x->operands[0], ct_widen_float(m, x->operands[1]),
                           ct_m_cast(m, CT_F32, x->operands[2]));
    if (ct_dtype_bits(x->type) == 8)
        return ct_has(&m->options.target, CT_HAS_FP8_CONVERSION) ? widen_f8_in_hardware(m, x)
                                                                 : widen_f8_in_software(m, x);
    ct_reg *wide = x->type == CT_BF16
                       ? widen_bf16(m, x)
                       : ct_typed_operation(m, "llvm.fpext", NULL, "(f16) -> f32", CT_F32, 1, &x);
    wide->cast_from = x;
    return wide;
}

/* Adds what makes dropping the low `dropped` bits round to nearest even. */
static ct_reg *add_rounding(ct_machine *m, ct_reg *bits, int dropped)
{
    ct_reg *odd = ct_m_with(m, CT_AND, ct_m_with(m, CT_SHR, bits, dropped), 1);
    return ct_m_with(m, CT_ADD, ct_m_binary(m, CT_ADD, bits, odd), (1 << (dropped - 1)) - 1);
}

static ct_reg *narrow_to_tf32(ct_machine *m, ct_reg *x)
{
    ct_reg *bits = ct_m_select(m, ct_m_unary(m, CT_ISNAN, x), ct_m_const(m, CT_U32, 0x7fffffff),
                               add_rounding(m, as_word(m, x), 13));
    return ct_m_bitcast(m, CT_TF32, bits);
}

static ct_reg *narrow_to_f8_in_software(ct_machine *m, ct_dtype type, ct_reg *x)
{
    int fraction_bits = type == CT_F8E4M3 ? 3 : 2;
    int bias = type == CT_F8E4M3 ? 7 : 15;
    ct_reg *size = ct_m_with(m, CT_FMIN, ct_m_unary(m, CT_ABS, x), type == CT_F8E4M3 ? 448 : 57344);

    ct_bits rebias = (ct_bits)(127 - bias) << 23;
    ct_reg *rounded = add_rounding(m, as_word(m, size), 23 - fraction_bits);
    ct_reg *normal =
        ct_m_with(m, CT_SHR, ct_m_with(m, CT_SUB, rounded, (int64_t)rebias), 23 - fraction_bits);
    /* The addition rounds to the anchor's last place, which is the smallest subnormal. */
    ct_reg *anchor = ct_m_const(m, CT_F32, rebias + ((ct_bits)(24 - fraction_bits) << 23));
    ct_reg *subnormal = as_word(m, ct_m_binary(m, CT_ADD, size, anchor));
    ct_reg *tiny = ct_m_binary(m, CT_LT, size, ct_m_const(m, CT_F32, rebias + (1 << 23)));

    ct_reg *sign = ct_m_with(m, CT_AND, ct_m_with(m, CT_SHR, as_word(m, x), 24), 0x80);
    ct_reg *code = ct_m_binary(m, CT_OR, ct_m_select(m, tiny, subnormal, normal), sign);
    code = ct_m_select(m, ct_m_unary(m, CT_ISNAN, x), ct_m_const(m, CT_U32, 0x7f), code);
    return ct_m_unpack(m, code, type, 0);
}

static ct_reg *narrow_to_e8m0(ct_machine *m, ct_reg *x)
{
    ct_reg *bits = as_word(m, x);
    ct_reg *code = ct_m_with(m, CT_SHR, ct_m_with(m, CT_ADD, bits, 1 << 22), 23);
    code = ct_m_select(m, ct_m_with(m, CT_LT, bits, CT_E8M0_FIRST_TIE), ct_m_const(m, CT_U32, 0),
                       code);
    ct_reg *is_positive = ct_m_with(m, CT_LT, ct_m_with(m, CT_SUB, bits, 1), 0x7f800000);
    return ct_m_unpack(m, ct_m_select(m, is_positive, code, ct_m_const(m, CT_U32, CT_E8M0_NAN)),
                       CT_F8E8M0, 0);
}

ct_reg *ct_narrow_pair(ct_machine *m, ct_dtype type, ct_reg *low, ct_reg *high)
{
    static const struct {
        const char *name, *attributes, *signature;
    } forms[CT_DTYPE_COUNT] = {
        [CT_F16] = {"nvvm.convert.f32x2.to.f16x2", "{" NEAREST "}", "() -> vector<2xf16>"},
        [CT_BF16] = {"nvvm.convert.f32x2.to.bf16x2", "{" NEAREST "}", "() -> vector<2xbf16>"},
        [CT_F8E4M3] = {"nvvm.convert.f32x2.to.f8x2", "{dstTy = f8E4M3FN, " SATURATED "}", NULL},
        [CT_F8E5M2] = {"nvvm.convert.f32x2.to.f8x2", "{dstTy = f8E5M2, " SATURATED "}", NULL},
    };
    return ct_typed_operation(m, forms[type].name, forms[type].attributes, forms[type].signature,
                              ct_dtype_bits(type) == 8 ? CT_U16 : CT_U32, CT_REGS(high, low));
}

ct_reg *ct_narrow_float(ct_machine *m, ct_dtype type, ct_reg *x)
{
    if (x->cast_from && x->cast_from->in_scope && x->cast_from->type == type)
        return x->cast_from;
    if (type == CT_TF32)
        return narrow_to_tf32(m, x);
    if (type == CT_F8E8M0)
        return narrow_to_e8m0(m, x);
    if (ct_dtype_bits(type) == 8 && !ct_has(&m->options.target, CT_HAS_FP8_CONVERSION))
        return narrow_to_f8_in_software(m, type, x);

    ct_reg *narrow;
    if (ct_dtype_bits(type) == 8) {
        ct_reg *pair = ct_narrow_pair(m, type, x, ct_real(m, CT_F32, 0));
        narrow = ct_retype(m, type, ct_m_cast(m, CT_U8, pair));
    } else {
        const char *signature = type == CT_F16 ? "(f32) -> f16" : "(f32) -> bf16";
        narrow = ct_typed_operation(m, "llvm.fptrunc", NULL, signature, type, 1, &x);
    }
    narrow->cast_from = x;
    return narrow;
}
