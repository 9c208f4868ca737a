/* Element types, and single values of them. */
#ifndef CT_SUPPORT_DTYPE_H
#define CT_SUPPORT_DTYPE_H

#include <stdbool.h>
#include <stdint.h>

typedef enum { CT_KIND_BOOL, CT_KIND_SIGNED, CT_KIND_UNSIGNED, CT_KIND_FLOAT } ct_dtype_kind;

/* X(name, spelling, bits in memory, kind). A tf32 is an f32 whose low 13 bits are zero. The 4-bit
 * types describe tensors only; no value has one. An f8e8m0 has no zero: where others get 0, as
 * outside a tensor, it gets zero bits, which are 2^-127. */
#define CT_DTYPES(X)              \
    X(BOOL, "bool", 8, BOOL)      \
    X(I8, "i8", 8, SIGNED)        \
    X(I16, "i16", 16, SIGNED)     \
    X(I32, "i32", 32, SIGNED)     \
    X(I64, "i64", 64, SIGNED)     \
    X(U8, "u8", 8, UNSIGNED)      \
    X(U16, "u16", 16, UNSIGNED)   \
    X(U32, "u32", 32, UNSIGNED)   \
    X(U64, "u64", 64, UNSIGNED)   \
    X(F16, "f16", 16, FLOAT)      \
    X(BF16, "bf16", 16, FLOAT)    \
    X(F32, "f32", 32, FLOAT)      \
    X(F64, "f64", 64, FLOAT)      \
    X(F8E4M3, "f8e4m3", 8, FLOAT) \
    X(F8E5M2, "f8e5m2", 8, FLOAT) \
    X(I4, "i4", 4, SIGNED)        \
    X(U4, "u4", 4, UNSIGNED)      \
    X(TF32, "tf32", 32, FLOAT)    \
    X(F4E2M1, "f4e2m1", 4, FLOAT) \
    X(F8E8M0, "f8e8m0", 8, FLOAT)

typedef enum {
#define CT_DTYPE_ENUM(name, spelling, bits, kind) CT_##name,
    CT_DTYPES(CT_DTYPE_ENUM)
#undef CT_DTYPE_ENUM
        CT_DTYPE_COUNT
} ct_dtype;

const char *ct_dtype_name(ct_dtype type);
int ct_dtype_bits(ct_dtype type);
int ct_dtype_bytes(ct_dtype type); /* 1 for the 4-bit types */
ct_dtype_kind ct_dtype_kind_of(ct_dtype type);
bool ct_dtype_is_float(ct_dtype type);
bool ct_dtype_is_integer(ct_dtype type); /* false for bool */
bool ct_dtype_is_signed(ct_dtype type);  /* signed integers only */
ct_dtype ct_dtype_loaded(ct_dtype type); /* i8, u8 or f16 for a 4-bit type; else itself */
/* Whether every value of `narrow` is also one of `wide`. */
bool ct_dtype_holds(ct_dtype wide, ct_dtype narrow);

/* A value's bits, zero-extended. A bool is 0 or 1. */
typedef uint64_t ct_bits;

/* These convert as the language's casts do. */
ct_bits ct_bits_cast(ct_dtype to, ct_dtype from, ct_bits bits);
ct_bits ct_bits_from_int(ct_dtype type, int64_t value);
ct_bits ct_bits_from_double(ct_dtype type, double value);
int64_t ct_bits_to_int(ct_dtype type, ct_bits bits);
double ct_bits_to_double(ct_dtype type, ct_bits bits);

#endif
