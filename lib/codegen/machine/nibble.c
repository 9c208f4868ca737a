/* The 4-bit types. Both halves of a byte become 16-bit floats at once. */
#include "codegen/machine/graph.h"

ct_reg *ct_m_byte(ct_machine *m, ct_reg *word, ct_reg *index)
{
    ct_reg *selector = ct_m_with(m, CT_OR, index, 0x4440);
    return ct_permute(m, word, ct_m_const(m, CT_U32, 0), selector);
}

enum { BOTH = 0x10001 };

/* (x & kept) ^ flipped, for each half of a word. */
static ct_reg *keep_and_flip(ct_machine *m, ct_reg *x, ct_bits kept, ct_bits flipped)
{
    return ct_pure_ptx(
        m, "lop3.b32 $0, $1, $2, $3, 0x6a;", CT_U32,
        CT_REGS(x, ct_m_const(m, CT_U32, kept * BOTH), ct_m_const(m, CT_U32, flipped * BOTH)));
}

static ct_reg *fma_pair(ct_machine *m, ct_dtype type, ct_reg *x, ct_reg *y, ct_bits addend)
{
    const char *two = type == CT_BF16 ? "vector<2xbf16>" : "vector<2xf16>";
    return ct_typed_operation(m, "llvm.intr.fma", NULL,
                              ct_format(m->c, "(%s, %s, %s) -> %s", two, two, two, two), CT_U32,
                              CT_REGS(x, y, ct_m_const(m, CT_U32, addend * BOTH)));
}

/* Puts each half in the last bits of a float whose last place is 1, and takes that float away. */
static ct_reg *convert_integers(ct_machine *m, ct_dtype type, ct_reg *byte, bool is_signed)
{
    ct_bits anchor = ct_bits_from_double(type, type == CT_BF16 ? 128 : 1024) | (is_signed ? 8 : 0);
    ct_reg *raised = keep_and_flip(m, ct_m_with(m, CT_MUL, byte, 0x1001), 15, anchor);
    return fma_pair(m, type, raised, ct_m_const(m, CT_U32, ct_bits_from_double(type, 1) * BOTH),
                    anchor | 0x8000);
}

/* Puts each half's exponent at the low end of a float's, so that its subnormal stays one. The
 * factor that corrects the bias carries the sign. */
static ct_reg *convert_floats(ct_machine *m, ct_dtype type, ct_reg *byte)
{
    int place = type == CT_BF16 ? 6 : 9;
    ct_reg *sizes =
        ct_m_with(m, CT_AND, ct_m_with(m, CT_MUL, byte, 0x1001 << place), (7 << place) * BOTH);
    ct_reg *factors = keep_and_flip(m, ct_m_with(m, CT_MUL, byte, 0x1001 << 12), 0x8000,
                                    ct_bits_from_double(type, type == CT_BF16 ? 0x1p126 : 0x1p14));
    return fma_pair(m, type, sizes, factors, 0x8000);
}

ct_reg *ct_m_nibble(ct_machine *m, ct_reg *byte, ct_dtype type, int index)
{
    ct_dtype loaded = ct_dtype_loaded(type);
    if (byte->kind == CT_NODE_CONSTANT)
        return ct_m_const(m, loaded, ct_bits_cast(loaded, type, byte->bits >> (4 * index) & 15));
    ct_reg *x;
    if (type == CT_F4E2M1) {
        x = ct_m_unpack(m, convert_floats(m, loaded, byte), loaded, index);
    } else {
        ct_reg *top = ct_m_with(m, CT_SHL, byte, 28 - 4 * index);
        ct_reg *wide = ct_m_with(m, CT_SHR, type == CT_I4 ? ct_m_cast(m, CT_I32, top) : top, 28);
        x = ct_pure_operation(m, "llvm.trunc", NULL, loaded, 1, &wide);
    }
    x->byte = byte;
    x->word_index = index;
    return x;
}

ct_reg *ct_convert_nibble(ct_machine *m, ct_dtype type, const ct_reg *x)
{
    ct_reg *pair = x->type == CT_F16 ? convert_floats(m, type, x->byte)
                                     : convert_integers(m, type, x->byte, x->type == CT_I8);
    return ct_m_unpack(m, pair, type, x->word_index);
}
