/* One tight loop for each function and type, made from the definitions that ct_arith_eval uses. */
#include "cpu/program.h"
#include "support/element.h"

CT_INLINE void map_loop(ct_arith fn, int arity, ct_dtype result, ct_dtype first, ct_dtype second,
                        int64_t count, char *restrict out, const char *const *in)
{
    int bytes = ct_width_of(first) / 8;
    int second_bytes = ct_width_of(second) / 8;
    int result_bytes = ct_width_of(result) / 8;
    const char *xs = in[0];
    const char *ys = in[arity > 1];
    const char *zs = in[arity - 1];
    for (int64_t i = 0; i < count; i++) {
        ct_bits x = ct_read_element(xs + i * bytes, bytes);
        ct_bits y = ct_read_element(ys + i * second_bytes, second_bytes);
        ct_bits z = arity > 2 ? ct_read_element(zs + i * bytes, bytes) : 0;
        ct_write_element(out + i * result_bytes, result_bytes, ct_element(fn, first, x, y, z));
    }
}

CT_INLINE void cast_loop(ct_arith fn, ct_dtype to, ct_dtype from, int64_t count, char *restrict out,
                         const char *in)
{
    int to_bytes = ct_width_of(to) / 8;
    int from_bytes = ct_width_of(from) / 8;
    for (int64_t i = 0; i < count; i++) {
        ct_bits x = ct_read_element(in + i * from_bytes, from_bytes);
        ct_write_element(out + i * to_bytes, to_bytes,
                         fn == CT_CAST ? ct_convert(to, from, x) : ct_reinterpret(to, x));
    }
}

CT_INLINE void select_loop(int bytes, int64_t count, char *restrict out, const char *const *in)
{
    const char *conditions = in[0];
    const char *yeses = in[1];
    const char *noes = in[2];
    for (int64_t i = 0; i < count; i++) {
        ct_bits yes = ct_read_element(yeses + i * bytes, bytes);
        ct_bits no = ct_read_element(noes + i * bytes, bytes);
        ct_write_element(out + i * bytes, bytes, conditions[i] ? yes : no);
    }
}

#define DEFINE_LOOP(name, body)                                                \
    static void name(int64_t count, char *restrict out, const char *const *in) \
    {                                                                          \
        body;                                                                  \
    }

/* A function gets an empty loop for a type that it does not accept. */
#define ARITHMETIC_TYPES(X, ...) \
    X(BOOL, BOOL, __VA_ARGS__)   \
    X(I32, INT, __VA_ARGS__)     \
    X(U32, INT, __VA_ARGS__)     \
    X(I64, INT, __VA_ARGS__)     \
    X(U64, INT, __VA_ARGS__)     \
    X(F32, FLOAT, __VA_ARGS__)   \
    X(F64, FLOAT, __VA_ARGS__)
#define DEFINE_MAP(type, class, fn, arity, flags)                                           \
    DEFINE_LOOP(map_##fn##_##type,                                                          \
                if ((flags) & CT_ON_##class)                                                \
                    map_loop(CT_##fn, arity, (flags) & CT_GIVES_BOOL ? CT_BOOL : CT_##type, \
                             CT_##type, CT_##type, count, out, in))
#define DEFINE_MAPS(fn, spelling, arity, flags) ARITHMETIC_TYPES(DEFINE_MAP, fn, arity, flags)
#define MAP_ENTRY(type, class, fn) [CT_##type] = map_##fn##_##type,
#define MAP_ROW(fn, spelling, arity, flags) {ARITHMETIC_TYPES(MAP_ENTRY, fn)},
CT_ARITHS(DEFINE_MAPS)

/* Shifts whose count has the other width. */
#define MIXED_SHIFTS(X) \
    X(SHL, I32, U64)    \
    X(SHL, U32, U64)    \
    X(SHL, I64, U32)    \
    X(SHL, U64, U32) X(SHR, I32, U64) X(SHR, U32, U64) X(SHR, I64, U32) X(SHR, U64, U32)
#define DEFINE_SHIFT(fn, type, count_type) \
    DEFINE_LOOP(mixed_##fn##_##type,       \
                map_loop(CT_##fn, 2, CT_##type, CT_##type, CT_##count_type, count, out, in))
#define SHIFT_ENTRY(fn, type, count_type) [CT_##fn == CT_SHR][CT_##type] = mixed_##fn##_##type,
MIXED_SHIFTS(DEFINE_SHIFT)

/* clang-format off */
#define VALUE_TYPES(X, from)                                                       \
    X(BOOL, from) X(I8, from) X(I16, from) X(I32, from) X(I64, from)               \
    X(U8, from) X(U16, from) X(U32, from) X(U64, from) X(F16, from) X(BF16, from)  \
    X(F32, from) X(F64, from) X(F8E4M3, from) X(F8E5M2, from) X(TF32, from)      \
    X(F8E8M0, from)
/* clang-format on */
#define DEFINE_CAST(to, from)                                        \
    DEFINE_LOOP(cast_##from##_##to, if (ct_width_of(CT_##from) >= 8) \
                                        cast_loop(CT_CAST, CT_##to, CT_##from, count, out, *in))
#define DEFINE_CASTS(from, spelling, bits, kind) VALUE_TYPES(DEFINE_CAST, from)
#define CAST_ENTRY(to, from) [CT_##to] = cast_##from##_##to,
#define CAST_ROW(from, spelling, bits, kind) {VALUE_TYPES(CAST_ENTRY, from)},
CT_DTYPES(DEFINE_CASTS)

DEFINE_LOOP(bitcast_to_bool, cast_loop(CT_BITCAST, CT_BOOL, CT_U8, count, out, *in))
DEFINE_LOOP(bitcast_to_tf32, cast_loop(CT_BITCAST, CT_TF32, CT_U32, count, out, *in))
DEFINE_LOOP(select_1, select_loop(1, count, out, in))
DEFINE_LOOP(select_2, select_loop(2, count, out, in))
DEFINE_LOOP(select_4, select_loop(4, count, out, in))
DEFINE_LOOP(select_8, select_loop(8, count, out, in))

ct_loop *ct_cpu_find_loop(ct_arith fn, ct_dtype result, ct_dtype first, ct_dtype last)
{
    static ct_loop *const maps[][CT_DTYPE_COUNT] = {CT_ARITHS(MAP_ROW)};
    static ct_loop *const casts[][CT_DTYPE_COUNT] = {CT_DTYPES(CAST_ROW)};
    static ct_loop *const mixed_shifts[2][CT_DTYPE_COUNT] = {MIXED_SHIFTS(SHIFT_ENTRY)};
    static ct_loop *const selects[] = {
        [1] = select_1, [2] = select_2, [4] = select_4, [8] = select_8};
    switch (fn) {
    case CT_CAST:
        return casts[first][result];
    case CT_BITCAST:
        if (result == CT_BOOL)
            return bitcast_to_bool;
        return result == CT_TF32 ? bitcast_to_tf32 : casts[result][result];
    case CT_SELECT:
        return selects[ct_width_of(result) / 8];
    default:
        return ct_width_of(first) == ct_width_of(last) ? maps[fn][first]
                                                       : mixed_shifts[fn == CT_SHR][first];
    }
}
