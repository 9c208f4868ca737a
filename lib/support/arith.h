/* The per-element functions, and the one definition of their values. The constant folder, the
 * launch checks and the CPU device use it; generated code must agree with it. */
#ifndef CT_SUPPORT_ARITH_H
#define CT_SUPPORT_ARITH_H

#include "support/dtype.h"

enum {
    CT_ON_BOOL = 1,  /* accepts bool */
    CT_ON_INT = 2,   /* accepts i32, u32, i64 and u64 */
    CT_ON_FLOAT = 4, /* accepts f32 and f64 */
    CT_ON_ANY = 8,   /* accepts every type that a value can have */
    CT_COMMUTES = 16,
    CT_GIVES_BOOL = 32,
    CT_INEXACT = 64, /* devices may differ on floats, within documented bounds */
    CT_ON_NUMBER = CT_ON_INT | CT_ON_FLOAT,
};

/* X(name, spelling, arity, flags). Operands and result have one type, except that: a shift's count
 * has any accepted integer type; select's first operand is a bool; cast and bitcast give the type
 * asked for; CT_GIVES_BOOL functions give bool. min and max order -0 below +0. Only codegen
 * makes approx_div. */
#define CT_ARITHS(X)                                           \
    X(ADD, "add", 2, CT_ON_NUMBER | CT_COMMUTES)               \
    X(SUB, "sub", 2, CT_ON_NUMBER)                             \
    X(MUL, "mul", 2, CT_ON_NUMBER | CT_COMMUTES)               \
    X(DIV, "div", 2, CT_ON_NUMBER)                             \
    X(REM, "rem", 2, CT_ON_INT)                                \
    X(CDIV, "cdiv", 2, CT_ON_INT)                              \
    X(NEG, "neg", 1, CT_ON_NUMBER)                             \
    X(AND, "and", 2, CT_ON_BOOL | CT_ON_INT | CT_COMMUTES)     \
    X(OR, "or", 2, CT_ON_BOOL | CT_ON_INT | CT_COMMUTES)       \
    X(XOR, "xor", 2, CT_ON_BOOL | CT_ON_INT | CT_COMMUTES)     \
    X(NOT, "not", 1, CT_ON_BOOL | CT_ON_INT)                   \
    X(SHL, "shl", 2, CT_ON_INT)                                \
    X(SHR, "shr", 2, CT_ON_INT)                                \
    X(EQ, "eq", 2, CT_ON_NUMBER | CT_COMMUTES | CT_GIVES_BOOL) \
    X(NE, "ne", 2, CT_ON_NUMBER | CT_COMMUTES | CT_GIVES_BOOL) \
    X(LT, "lt", 2, CT_ON_NUMBER | CT_GIVES_BOOL)               \
    X(LE, "le", 2, CT_ON_NUMBER | CT_GIVES_BOOL)               \
    X(SELECT, "select", 3, CT_ON_ANY)                          \
    X(CAST, "cast", 1, CT_ON_ANY)                              \
    X(BITCAST, "bitcast", 1, CT_ON_ANY)                        \
    X(ABS, "abs", 1, CT_ON_NUMBER)                             \
    X(MIN, "min", 2, CT_ON_NUMBER | CT_COMMUTES)               \
    X(MAX, "max", 2, CT_ON_NUMBER | CT_COMMUTES)               \
    X(FMIN, "fmin", 2, CT_ON_FLOAT | CT_COMMUTES)              \
    X(FMAX, "fmax", 2, CT_ON_FLOAT | CT_COMMUTES)              \
    X(FMOD, "fmod", 2, CT_ON_FLOAT)                            \
    X(FMA, "fma", 3, CT_ON_FLOAT)                              \
    X(EXP, "exp", 1, CT_ON_FLOAT | CT_INEXACT)                 \
    X(EXP2, "exp2", 1, CT_ON_FLOAT | CT_INEXACT)               \
    X(EXPM1, "expm1", 1, CT_ON_FLOAT | CT_INEXACT)             \
    X(LOG, "log", 1, CT_ON_FLOAT | CT_INEXACT)                 \
    X(LOG2, "log2", 1, CT_ON_FLOAT | CT_INEXACT)               \
    X(LOG1P, "log1p", 1, CT_ON_FLOAT | CT_INEXACT)             \
    X(POW, "pow", 2, CT_ON_FLOAT | CT_INEXACT)                 \
    X(SQRT, "sqrt", 1, CT_ON_FLOAT | CT_INEXACT)               \
    X(RSQRT, "rsqrt", 1, CT_ON_FLOAT | CT_INEXACT)             \
    X(SIN, "sin", 1, CT_ON_FLOAT | CT_INEXACT)                 \
    X(COS, "cos", 1, CT_ON_FLOAT | CT_INEXACT)                 \
    X(TAN, "tan", 1, CT_ON_FLOAT | CT_INEXACT)                 \
    X(SINH, "sinh", 1, CT_ON_FLOAT | CT_INEXACT)               \
    X(COSH, "cosh", 1, CT_ON_FLOAT | CT_INEXACT)               \
    X(TANH, "tanh", 1, CT_ON_FLOAT | CT_INEXACT)               \
    X(ERF, "erf", 1, CT_ON_FLOAT | CT_INEXACT)                 \
    X(ATAN2, "atan2", 2, CT_ON_FLOAT | CT_INEXACT)             \
    X(FLOOR, "floor", 1, CT_ON_FLOAT)                          \
    X(CEIL, "ceil", 1, CT_ON_FLOAT)                            \
    X(ROUND, "round", 1, CT_ON_FLOAT)                          \
    X(RINT, "rint", 1, CT_ON_FLOAT)                            \
    X(TRUNC, "trunc", 1, CT_ON_FLOAT)                          \
    X(ISNAN, "isnan", 1, CT_ON_FLOAT | CT_GIVES_BOOL)          \
    X(ISINF, "isinf", 1, CT_ON_FLOAT | CT_GIVES_BOOL)          \
    X(POPCOUNT, "popcount", 1, CT_ON_INT)                      \
    X(CLZ, "clz", 1, CT_ON_INT)                                \
    X(MULHI, "mulhi", 2, CT_ON_INT | CT_COMMUTES)              \
    X(APPROX_DIV, "approx_div", 2, CT_ON_FLOAT | CT_INEXACT)

typedef enum {
#define CT_ARITH_ENUM(name, spelling, arity, flags) CT_##name,
    CT_ARITHS(CT_ARITH_ENUM)
#undef CT_ARITH_ENUM
        CT_ARITH_COUNT
} ct_arith;

const char *ct_arith_name(ct_arith fn);
int ct_arith_arity(ct_arith fn);
unsigned ct_arith_flags(ct_arith fn);
bool ct_arith_accepts(ct_arith fn, ct_dtype type);

ct_bits ct_arith_eval(ct_arith fn, ct_dtype result, const ct_dtype *types, const ct_bits *operands);

/* The identity of a reduction by add, mul, min, max, and or or. */
ct_bits ct_arith_identity(ct_arith fn, ct_dtype type);

/* The read-modify-write operations on atomic tensors. */
typedef enum {
    CT_ATOMIC_ADD,
    CT_ATOMIC_MIN,
    CT_ATOMIC_MAX,
    CT_ATOMIC_AND,
    CT_ATOMIC_OR,
    CT_ATOMIC_XOR,
    CT_ATOMIC_EXCHANGE,
    CT_ATOMIC_CAS, /* compares bits */
} ct_atomic;

#endif
