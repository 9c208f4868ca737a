#include "parse/builtins.h"

#include "support/compilation.h"

static const ct_builtin builtins[] = {
    {"abs", CT_BUILTIN_MAP, 1, "(x)", .fn = CT_ABS},
    {"exp", CT_BUILTIN_MAP, 1, "(x)", .fn = CT_EXP},
    {"exp2", CT_BUILTIN_MAP, 1, "(x)", .fn = CT_EXP2},
    {"expm1", CT_BUILTIN_MAP, 1, "(x)", .fn = CT_EXPM1},
    {"log", CT_BUILTIN_MAP, 1, "(x)", .fn = CT_LOG},
    {"log2", CT_BUILTIN_MAP, 1, "(x)", .fn = CT_LOG2},
    {"log1p", CT_BUILTIN_MAP, 1, "(x)", .fn = CT_LOG1P},
    {"sqrt", CT_BUILTIN_MAP, 1, "(x)", .fn = CT_SQRT},
    {"rsqrt", CT_BUILTIN_MAP, 1, "(x)", .fn = CT_RSQRT},
    {"sin", CT_BUILTIN_MAP, 1, "(x)", .fn = CT_SIN},
    {"cos", CT_BUILTIN_MAP, 1, "(x)", .fn = CT_COS},
    {"tan", CT_BUILTIN_MAP, 1, "(x)", .fn = CT_TAN},
    {"sinh", CT_BUILTIN_MAP, 1, "(x)", .fn = CT_SINH},
    {"cosh", CT_BUILTIN_MAP, 1, "(x)", .fn = CT_COSH},
    {"tanh", CT_BUILTIN_MAP, 1, "(x)", .fn = CT_TANH},
    {"erf", CT_BUILTIN_MAP, 1, "(x)", .fn = CT_ERF},
    {"floor", CT_BUILTIN_MAP, 1, "(x)", .fn = CT_FLOOR},
    {"ceil", CT_BUILTIN_MAP, 1, "(x)", .fn = CT_CEIL},
    {"round", CT_BUILTIN_MAP, 1, "(x)", .fn = CT_ROUND},
    {"rint", CT_BUILTIN_MAP, 1, "(x)", .fn = CT_RINT},
    {"trunc", CT_BUILTIN_MAP, 1, "(x)", .fn = CT_TRUNC},
    {"isnan", CT_BUILTIN_MAP, 1, "(x)", .fn = CT_ISNAN},
    {"isinf", CT_BUILTIN_MAP, 1, "(x)", .fn = CT_ISINF},
    {"popcount", CT_BUILTIN_MAP, 1, "(x)", .fn = CT_POPCOUNT},
    {"clz", CT_BUILTIN_MAP, 1, "(x)", .fn = CT_CLZ},
    {"fmin", CT_BUILTIN_MAP, 2, "(x, y)", .fn = CT_FMIN},
    {"fmax", CT_BUILTIN_MAP, 2, "(x, y)", .fn = CT_FMAX},
    {"fmod", CT_BUILTIN_MAP, 2, "(x, y)", .fn = CT_FMOD},
    {"cdiv", CT_BUILTIN_MAP, 2, "(x, y)", .fn = CT_CDIV},
    {"pow", CT_BUILTIN_MAP, 2, "(x, y)", .fn = CT_POW},
    {"mulhi", CT_BUILTIN_MAP, 2, "(x, y)", .fn = CT_MULHI},
    {"atan2", CT_BUILTIN_MAP, 2, "(y, x)", .fn = CT_ATAN2},
    {"fma", CT_BUILTIN_MAP, 3, "(x, y, z)", .fn = CT_FMA},
    {"min", CT_BUILTIN_EXTREME, 2, "(x, y)", .fn = CT_MIN},
    {"max", CT_BUILTIN_EXTREME, 2, "(x, y)", .fn = CT_MAX},
    {"clamp", CT_BUILTIN_CLAMP, 3, "(x, low, high)", .fn = CT_ARITH_COUNT},
    {"bitcast", CT_BUILTIN_BITCAST, 1, "<type>(x)", .fn = CT_ARITH_COUNT},
    {"random_bits", CT_BUILTIN_RANDOM_BITS, 2, "(seed, n)", .fn = CT_ARITH_COUNT},
    {"random", CT_BUILTIN_RANDOM, 2, "(seed, n)", .fn = CT_ARITH_COUNT},
    {"sum", CT_BUILTIN_REDUCTION, 1, "<axis>(x)", .fn = CT_ADD},
    {"prod", CT_BUILTIN_REDUCTION, 1, "<axis>(x)", .fn = CT_MUL},
    {"any", CT_BUILTIN_REDUCTION, 1, "<axis>(x)", .fn = CT_OR},
    {"all", CT_BUILTIN_REDUCTION, 1, "<axis>(x)", .fn = CT_AND},
    {"count", CT_BUILTIN_COUNT, 1, "<axis>(x)", .fn = CT_ARITH_COUNT},
    {"reduce", CT_BUILTIN_REDUCE, 3, "<axis>(x, function, identity)", .fn = CT_ARITH_COUNT},
    {"argmax", CT_BUILTIN_POSITION, 1, "<axis>(x)", .fn = CT_MAX},
    {"argmin", CT_BUILTIN_POSITION, 1, "<axis>(x)", .fn = CT_MIN},
    {"cumsum", CT_BUILTIN_CUMULATIVE, 1, "<axis>(x)", .fn = CT_ADD},
    {"cumprod", CT_BUILTIN_CUMULATIVE, 1, "<axis>(x)", .fn = CT_MUL},
    {"scan", CT_BUILTIN_SCAN, 2, "<axis>(x, function)", .fn = CT_ARITH_COUNT},
    {"sort", CT_BUILTIN_SORT, 1, "<axis>(x)", .fn = CT_ARITH_COUNT},
    {"argsort", CT_BUILTIN_ARGSORT, 1, "<axis>(x)", .fn = CT_ARITH_COUNT},
    {"top", CT_BUILTIN_TOP, 1, "<axis, ranks>(x)", .fn = CT_ARITH_COUNT},
    {"argtop", CT_BUILTIN_ARGTOP, 1, "<axis, ranks>(x)", .fn = CT_ARITH_COUNT},
    {"dot", CT_BUILTIN_DOT, 2, "<axis>(a, b)", .fn = CT_ARITH_COUNT},
    {"atomic_add", CT_BUILTIN_ATOMIC, 2, "(y[i], value)", .atomic = CT_ATOMIC_ADD},
    {"atomic_min", CT_BUILTIN_ATOMIC, 2, "(y[i], value)", .atomic = CT_ATOMIC_MIN},
    {"atomic_max", CT_BUILTIN_ATOMIC, 2, "(y[i], value)", .atomic = CT_ATOMIC_MAX},
    {"atomic_and", CT_BUILTIN_ATOMIC, 2, "(y[i], value)", .atomic = CT_ATOMIC_AND},
    {"atomic_or", CT_BUILTIN_ATOMIC, 2, "(y[i], value)", .atomic = CT_ATOMIC_OR},
    {"atomic_xor", CT_BUILTIN_ATOMIC, 2, "(y[i], value)", .atomic = CT_ATOMIC_XOR},
    {"atomic_exchange", CT_BUILTIN_ATOMIC, 2, "(y[i], value)", .atomic = CT_ATOMIC_EXCHANGE},
    {"atomic_cas", CT_BUILTIN_ATOMIC, 3, "(y[i], expected, value)", .atomic = CT_ATOMIC_CAS},
    {"barrier", CT_BUILTIN_BARRIER, 0, "()", .fn = CT_ARITH_COUNT},
    {"shuffle", CT_BUILTIN_SHUFFLE, 2, "(value, lane)", .fn = CT_ARITH_COUNT},
    {"shuffle_xor", CT_BUILTIN_SHUFFLE_XOR, 2, "(value, mask)", .fn = CT_ARITH_COUNT},
    {"ballot", CT_BUILTIN_BALLOT, 1, "(condition)", .fn = CT_ARITH_COUNT},
    {"present", CT_BUILTIN_PRESENT, 1, "(tensor)", .fn = CT_ARITH_COUNT},
    {"print", CT_BUILTIN_PRINT, 1, "(\"format\", ...)", .fn = CT_ARITH_COUNT},
    {"assert", CT_BUILTIN_ASSERT, 1, "(condition)", .fn = CT_ARITH_COUNT},
    {"static_assert", CT_BUILTIN_STATIC_ASSERT, 1, "(condition)", .fn = CT_ARITH_COUNT},
};

int ct_builtin_count(void)
{
    return CT_COUNT_OF(builtins);
}

const ct_builtin *ct_builtin_at(int index)
{
    return &builtins[index];
}

bool ct_builtin_is_per_element(const ct_builtin *builtin)
{
    return builtin->kind == CT_BUILTIN_MAP || builtin->kind == CT_BUILTIN_EXTREME ||
           builtin->kind == CT_BUILTIN_CLAMP;
}

bool ct_builtin_is_collective(const ct_builtin *builtin)
{
    return builtin->kind == CT_BUILTIN_BARRIER || builtin->kind == CT_BUILTIN_SHUFFLE ||
           builtin->kind == CT_BUILTIN_SHUFFLE_XOR || builtin->kind == CT_BUILTIN_BALLOT;
}

bool ct_builtin_takes_combiner(const ct_builtin *builtin)
{
    return builtin->kind == CT_BUILTIN_REDUCE || builtin->kind == CT_BUILTIN_SCAN;
}
