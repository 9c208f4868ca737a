/* Integer and bool arithmetic. The language defines what LLVM leaves undefined, so divisions and
 * shifts are guarded unless a constant makes that needless. */
#include "codegen/machine/graph.h"

static ct_bits all_ones(ct_dtype type)
{
    return type == CT_BOOL ? 1 : UINT64_MAX >> (64 - ct_dtype_bits(type));
}

static bool is_power_of_two(const ct_reg *x)
{
    return x->kind == CT_NODE_CONSTANT && __builtin_popcountll(x->bits) == 1;
}

static ct_reg *operation(ct_machine *m, ct_arith fn, const char *name, ct_reg *x, ct_reg *y)
{
    return ct_arith_operation(m, fn, name, NULL, x->type, (ct_reg *[]){x, y});
}

/* Identities of a constant second operand, and of equal operands. NULL if none applies. */
static ct_reg *simplify(ct_machine *m, ct_arith fn, ct_reg *x, ct_reg *y)
{
    bool zero = ct_reg_is(y, 0);
    bool ones = ct_reg_is(y, all_ones(x->type));
    switch (fn) {
    case CT_ADD:
        return zero ? x : NULL;
    case CT_MUL:
        return zero ? y : ct_reg_is(y, 1) ? x : NULL;
    case CT_AND:
        return zero ? y : ones || x == y ? x : NULL;
    case CT_OR:
        return ones ? y : zero || x == y ? x : NULL;
    case CT_XOR:
        return zero ? x : x == y ? ct_m_const(m, x->type, 0) : NULL;
    default:
        return x == y ? x : NULL; /* min and max */
    }
}

/* The 32-bit integer that `x` extends as `narrow`, or NULL. */
static ct_reg *extended_from(ct_machine *m, ct_reg *x, ct_dtype narrow)
{
    x = ct_without_retype(x);
    if (x->kind == CT_NODE_CONSTANT) {
        ct_reg *low = ct_m_const(m, narrow, x->bits);
        return (ct_bits)ct_bits_to_int(narrow, low->bits) == x->bits ? low : NULL;
    }
    bool extends = ct_reg_is_arith(x, CT_CAST) && ct_dtype_is_integer(x->type);
    return extends && x->operands[0]->type == narrow ? x->operands[0] : NULL;
}

/* The assembler joins this with an addition. LLVM would find it only within one basic block. */
static ct_reg *wide_product(ct_machine *m, ct_reg *x, ct_reg *y)
{
    for (int is_signed = 0; is_signed < 2; is_signed++) {
        ct_reg *a = extended_from(m, x, is_signed ? CT_I32 : CT_U32);
        ct_reg *b = a ? extended_from(m, y, a->type) : NULL;
        if (b)
            return ct_pure_ptx(m,
                               is_signed ? "mul.wide.s32 $0, $1, $2;" : "mul.wide.u32 $0, $1, $2;",
                               x->type, CT_REGS(a, b));
    }
    return NULL;
}

static ct_reg *associative(ct_machine *m, ct_arith fn, const char *name, ct_reg *x, ct_reg *y)
{
    ct_reg *simpler = simplify(m, fn, x, y);
    if (simpler)
        return simpler;
    if (ct_reg_is_constant(y, NULL) && ct_reg_is_arith(x, fn) &&
        ct_reg_is_constant(x->operands[1], NULL))
        return ct_m_binary(m, fn, x->operands[0], ct_m_binary(m, fn, x->operands[1], y));
    ct_reg *wide = fn == CT_MUL && ct_dtype_bits(x->type) == 64 ? wide_product(m, x, y) : NULL;
    return wide ? wide : operation(m, fn, name, x, y);
}

static ct_reg *subtract(ct_machine *m, ct_reg *x, ct_reg *y)
{
    if (x == y)
        return ct_m_const(m, x->type, 0);
    if (ct_reg_is_constant(y, NULL))
        return ct_m_binary(m, CT_ADD, x, ct_m_unary(m, CT_NEG, y));
    for (int i = 0; i < 2; i++)
        if (ct_reg_is_arith(x, CT_ADD) && x->operands[i] == y)
            return x->operands[1 - i];
    return operation(m, CT_SUB, "llvm.sub", x, y);
}

static ct_reg *shift(ct_machine *m, ct_arith fn, ct_reg *x, ct_reg *count)
{
    if (ct_reg_is(count, 0) || ct_reg_is(x, 0))
        return x;
    int width = ct_dtype_bits(x->type);
    /* LLVM turns the guarded shift into PTX's clamping one, which reads 32 bits of the count. */
    if (ct_dtype_bits(count->type) == 64)
        count = ct_m_cast(m, CT_U32, ct_m_with(m, CT_MIN, ct_retype(m, CT_U64, count), width));
    count = ct_retype(m, CT_U32, count);
    if (fn == CT_SHR && ct_dtype_is_signed(x->type))
        return operation(m, fn, "llvm.ashr", x,
                         ct_m_cast(m, x->type, ct_m_with(m, CT_MIN, count, width - 1)));
    ct_reg *zero = ct_m_const(m, x->type, 0);
    ct_reg *in_range = ct_m_with(m, CT_LT, count, width);
    if (ct_reg_is(in_range, false))
        return zero;
    const char *name = fn == CT_SHL ? "llvm.shl" : "llvm.lshr";
    return ct_m_select(m, in_range, operation(m, fn, name, x, ct_m_cast(m, x->type, count)), zero);
}

static ct_reg *divide(ct_machine *m, ct_reg *x, ct_reg *y)
{
    bool is_signed = ct_dtype_is_signed(x->type);
    if (!is_signed && is_power_of_two(y))
        return ct_m_with(m, CT_SHR, x, __builtin_ctzll(y->bits));
    ct_reg *zero = ct_m_const(m, x->type, 0);
    ct_reg *by_zero = ct_m_with(m, CT_EQ, y, 0);
    ct_reg *negates = is_signed ? ct_m_with(m, CT_EQ, y, -1) : ct_m_const(m, CT_BOOL, false);
    ct_reg *divisor =
        ct_m_select(m, ct_m_binary(m, CT_OR, by_zero, negates), ct_m_const(m, x->type, 1), y);
    ct_reg *quotient = x;
    if (!ct_reg_is(divisor, 1) && x != zero)
        quotient = operation(m, CT_DIV, is_signed ? "llvm.sdiv" : "llvm.udiv", x, divisor);
    return ct_m_select(m, by_zero, zero,
                       ct_m_select(m, negates, ct_m_unary(m, CT_NEG, x), quotient));
}

static ct_reg *remainder_of(ct_machine *m, ct_reg *x, ct_reg *y)
{
    if (!ct_dtype_is_signed(x->type) && is_power_of_two(y))
        return ct_m_binary(m, CT_AND, x, ct_m_with(m, CT_SUB, y, 1));
    return ct_m_binary(m, CT_SUB, x, ct_m_binary(m, CT_MUL, divide(m, x, y), y));
}

/* Truncation fell short if the remainder has the divisor's sign. */
static ct_reg *divide_up(ct_machine *m, ct_reg *x, ct_reg *y)
{
    ct_reg *zero = ct_m_const(m, x->type, 0);
    ct_reg *rest = remainder_of(m, x, y);
    ct_reg *short_of = ct_m_select(
        m, ct_m_binary(m, CT_LT, y, zero), ct_m_binary(m, CT_LT, rest, zero),
        ct_m_binary(m, CT_AND, ct_m_binary(m, CT_LT, zero, rest), ct_m_binary(m, CT_NE, y, zero)));
    return ct_m_binary(m, CT_ADD, divide(m, x, y), ct_m_cast(m, x->type, short_of));
}

static ct_reg *compare(ct_machine *m, ct_arith fn, ct_reg *x, ct_reg *y)
{
    /* The LLVM dialect's numbers for eq, ne, slt, sle, ult and ule. */
    static const char *const predicates[] = {"{predicate = 0}", "{predicate = 1}",
                                             "{predicate = 2}", "{predicate = 3}",
                                             "{predicate = 6}", "{predicate = 7}"};
    bool is_signed = ct_dtype_is_signed(x->type);
    if (x == y)
        return ct_m_const(m, CT_BOOL, fn == CT_EQ || fn == CT_LE);
    if (!is_signed && ((fn == CT_LT && ct_reg_is(y, 0)) || (fn == CT_LE && ct_reg_is(x, 0))))
        return ct_m_const(m, CT_BOOL, fn == CT_LE);
    int row = fn == CT_EQ ? 0 : fn == CT_NE ? 1 : (is_signed ? 2 : 4) + (fn == CT_LE);
    return ct_arith_operation(m, fn, "llvm.icmp", predicates[row], CT_BOOL, (ct_reg *[]){x, y});
}

ct_reg *ct_integer_arith(ct_machine *m, ct_arith fn, ct_reg *const *operands)
{
    ct_reg *x = operands[0];
    ct_reg *y = operands[1];
    bool is_signed = ct_dtype_is_signed(x->type);
    switch (fn) {
    case CT_ADD:
        return associative(m, fn, "llvm.add", x, y);
    case CT_MUL:
        return associative(m, fn, "llvm.mul", x, y);
    case CT_AND:
        return associative(m, fn, "llvm.and", x, y);
    case CT_OR:
        return associative(m, fn, "llvm.or", x, y);
    case CT_XOR:
        return associative(m, fn, "llvm.xor", x, y);
    case CT_MIN:
        return associative(m, fn, is_signed ? "llvm.intr.smin" : "llvm.intr.umin", x, y);
    case CT_MAX:
        return associative(m, fn, is_signed ? "llvm.intr.smax" : "llvm.intr.umax", x, y);
    case CT_SUB:
        return subtract(m, x, y);
    case CT_NEG:
        return subtract(m, ct_m_const(m, x->type, 0), x);
    case CT_NOT:
        return ct_m_binary(m, CT_XOR, x, ct_m_const(m, x->type, all_ones(x->type)));
    case CT_DIV:
        return divide(m, x, y);
    case CT_REM:
        return remainder_of(m, x, y);
    case CT_CDIV:
        return divide_up(m, x, y);
    case CT_SHL:
    case CT_SHR:
        return shift(m, fn, x, y);
    case CT_EQ:
    case CT_NE:
    case CT_LT:
    case CT_LE:
        return compare(m, fn, x, y);
    case CT_ABS:
        if (!is_signed)
            return x;
        return ct_arith_operation(m, fn, "llvm.intr.abs", "{is_int_min_poison = false}", x->type,
                                  operands);
    case CT_POPCOUNT:
        return operation(m, fn, "llvm.intr.ctpop", x, NULL);
    case CT_CLZ:
        return ct_arith_operation(m, fn, "llvm.intr.ctlz", "{is_zero_poison = false}", x->type,
                                  operands);
    case CT_MULHI: {
        const char *text = ct_format(m->c, "mul.hi.%c%d $0, $1, $2;", is_signed ? 's' : 'u',
                                     ct_dtype_bits(x->type));
        return ct_pure_ptx(m, text, x->type, CT_REGS(x, y));
    }
    default:
        ct_fault(m->c, "%s has no integer form", ct_arith_name(fn));
    }
}
