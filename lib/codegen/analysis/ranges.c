/* Interval arithmetic. A u64 that may reach 2^63 has the range of its bits read as an i64. */
#include "codegen/analysis/facts.h"

typedef __int128 wide;

typedef struct {
    wide lo, hi;
} span;

static const span ANYTHING = {-((wide)1 << 100), (wide)1 << 100};

static wide least(wide a, wide b)
{
    return a < b ? a : b;
}

static wide most(wide a, wide b)
{
    return a > b ? a : b;
}

ct_range ct_range_of_type(ct_dtype type)
{
    int bits = ct_dtype_bits(type);
    if (type == CT_BOOL)
        return (ct_range){0, 1};
    if (bits == 64 || ct_dtype_is_float(type))
        return (ct_range){INT64_MIN, INT64_MAX};
    int64_t size = INT64_C(1) << bits;
    return ct_dtype_is_signed(type) ? (ct_range){-size / 2, size / 2 - 1} : (ct_range){0, size - 1};
}

static span product(span x, span y)
{
    wide a = x.lo * y.lo, b = x.lo * y.hi, c = x.hi * y.lo, d = x.hi * y.hi;
    return (span){least(least(a, b), least(c, d)), most(most(a, b), most(c, d))};
}

static span quotient(span x, span y, int rounding)
{
    if (x.lo >= 0 && y.lo >= 0)
        return (span){y.lo > 0 ? x.lo / y.hi : 0, x.hi / most(y.lo, 1) + rounding};
    wide size = most(-x.lo, x.hi);
    return (span){-size, size};
}

static span bit_mix(span x, span y)
{
    if (x.lo < 0 || y.lo < 0)
        return ANYTHING;
    wide ones = 0;
    while (ones < most(x.hi, y.hi))
        ones = ones * 2 + 1;
    return (span){0, ones};
}

static span apply(ct_arith fn, const span *in, int bits)
{
    span x = in[0], y = in[1];
    bool plain_shift = y.lo >= 0 && y.hi < bits - 1;
    switch (fn) {
    case CT_ADD:
        return (span){x.lo + y.lo, x.hi + y.hi};
    case CT_SUB:
        return (span){x.lo - y.hi, x.hi - y.lo};
    case CT_NEG:
        return (span){-x.hi, -x.lo};
    case CT_MUL:
        return product(x, y);
    case CT_DIV:
    case CT_CDIV:
        return quotient(x, y, fn == CT_CDIV);
    case CT_REM: /* x % 0 is x */
        if (y.lo <= 0)
            return (span){least(x.lo, 0), most(x.hi, 0)};
        return (span){most(least(x.lo, 0), 1 - y.hi), least(most(x.hi, 0), y.hi - 1)};
    case CT_AND:
        if (x.lo < 0 && y.lo < 0)
            return ANYTHING;
        return (span){0, least(x.lo < 0 ? y.hi : x.hi, y.lo < 0 ? x.hi : y.hi)};
    case CT_OR:
    case CT_XOR:
        return bit_mix(x, y);
    case CT_SHL:
        return plain_shift ? product(x, (span){(wide)1 << y.lo, (wide)1 << y.hi}) : ANYTHING;
    case CT_SHR:
        return (span){least(x.lo, 0), most(plain_shift ? x.hi >> y.lo : x.hi, 0)};
    case CT_MIN:
        return (span){least(x.lo, y.lo), least(x.hi, y.hi)};
    case CT_MAX:
        return (span){most(x.lo, y.lo), most(x.hi, y.hi)};
    case CT_ABS:
        return (span){0, most(-x.lo, x.hi)};
    case CT_SELECT:
        return (span){least(y.lo, in[2].lo), most(y.hi, in[2].hi)};
    case CT_CAST:
        return x;
    case CT_POPCOUNT:
    case CT_CLZ:
        return (span){0, bits};
    default:
        return ANYTHING;
    }
}

ct_range ct_map_range(const ct_facts *facts, const ct_op *op, bool *wraps)
{
    ct_dtype type = op->results[0]->type;
    ct_range whole = ct_range_of_type(type);
    span in[3] = {{0, 0}, {0, 0}, {0, 0}};
    *wraps = true;
    for (int i = 0; i < op->operand_count; i++) {
        const ct_value *operand = op->operands[i];
        ct_range range = ct_facts_of(facts, operand)->range;
        if (ct_dtype_is_float(operand->type) || (operand->type == CT_U64 && range.lo < 0))
            return whole;
        in[i] = (span){range.lo, range.hi};
    }
    span result = apply(op->fn, in, ct_dtype_bits(type));
    if (result.lo < (type == CT_U64 ? 0 : whole.lo) || result.hi > whole.hi)
        return whole;
    *wraps = false;
    return (ct_range){(int64_t)result.lo, (int64_t)result.hi};
}
