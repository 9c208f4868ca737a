/* Integer arithmetic and bit manipulation. */
#include "ptx/decode.h"
#include "run/state.h"

/* X(name, opcode, modifier, four letters, expression). The first that matches is used.
 *
 * The letters describe the result and each source: t has the instruction's type, w twice its width,
 * u is a u32, and _ is absent. In expressions, a and b have the type T; ua, ub and uc are the
 * sources as stored, which is unsigned; W is twice as wide as T, and UW is W made unsigned. */
#define INTEGER_OPERATIONS(X)                                                              \
    X(add, "add", NULL, t, t, t, _, ua + ub)                                               \
    X(subtract, "sub", NULL, t, t, t, _, ua - ub)                                          \
    X(multiply_low, "mul", "lo", t, t, t, _, ua *ub)                                       \
    X(multiply_high, "mul", "hi", t, t, t, _, (W)a *b >> BITS)                             \
    X(multiply_wide, "mul", "wide", w, t, t, _, (W)a *b)                                   \
    X(mad_low, "mad", "lo", t, t, t, t, ua *ub + uc)                                       \
    X(mad_high, "mad", "hi", t, t, t, t, (UW)((W)a * b >> BITS) + uc)                      \
    X(mad_wide, "mad", "wide", w, t, t, w, (UW)((W)a * b) + uc)                            \
    X(divide, "div", NULL, t, t, t, _, b == 0 ? (T) - 1 : BY_MINUS_ONE ? (T) - ua : a / b) \
    X(modulo, "rem", NULL, t, t, t, _, b == 0 ? (T) - 1 : BY_MINUS_ONE ? 0 : a % b)        \
    X(minimum, "min", NULL, t, t, t, _, a < b ? a : b)                                     \
    X(maximum, "max", NULL, t, t, t, _, a > b ? a : b)                                     \
    X(negate, "neg", NULL, t, t, _, _, -ua)                                                \
    X(absolute, "abs", NULL, t, t, _, _, a > 0 ? ua : -ua)                                 \
    X(distance, "sad", NULL, t, t, t, t, (a < b ? ub - ua : ua - ub) + uc)                 \
    X(bit_and, "and", NULL, t, t, t, _, ua &ub)                                            \
    X(bit_or, "or", NULL, t, t, t, _, ua | ub)                                             \
    X(bit_xor, "xor", NULL, t, t, t, _, ua ^ ub)                                           \
    X(bit_not, "not", NULL, t, t, _, _, ~ua)                                               \
    X(shift_left, "shl", NULL, t, t, u, _, ub < BITS ? ua << ub : 0)                       \
    X(shift_right, "shr", NULL, t, t, u, _, ub < BITS ? a >> ub : a >> (BITS - 1) >> 1)    \
    X(extract, "bfe", NULL, t, t, u, u,                                                    \
      extract_field((uint64_t)a, (uint8_t)ub, (uint8_t)uc, BITS, SIGNED))                  \
    X(population, "popc", NULL, u, t, _, _, __builtin_popcountll(ua))                      \
    X(leading_zeros, "clz", NULL, u, t, _, _, BITS - 1 - highest_bit(ua))                  \
    X(find_shift, "bfind", "shiftamt", u, t, _, _,                                         \
      SIGNIFICANT ? BITS - 1 - highest_bit(SIGNIFICANT) : -1)                              \
    X(find, "bfind", NULL, u, t, _, _, highest_bit(SIGNIFICANT))                           \
    X(reverse, "brev", NULL, t, t, _, _, reverse_bits(ua) >> (64 - BITS))

#define BY_MINUS_ONE (SIGNED && b == (T) - 1)
#define SIGNIFICANT (SIGNED && ua >> (BITS - 1) ? ~ua : ua)

static inline int highest_bit(uint64_t x)
{
    return x ? 63 - __builtin_clzll(x) : -1;
}

static uint64_t reverse_bits(uint64_t x)
{
    uint64_t reversed = 0;
    for (int i = 0; i < 64; i++)
        reversed |= (x >> i & 1) << (63 - i);
    return reversed;
}

/* `x` has been extended to 64 bits, so a field may run past `bits`. */
static inline uint64_t extract_field(uint64_t x, int start, int length, int bits, bool is_signed)
{
    if (length == 0 || (start >= bits && !is_signed))
        return 0;
    start = start < bits ? start : bits - 1;
    int spare = length < 64 ? 64 - length : 0;
    if (is_signed)
        return (uint64_t)((int64_t)((uint64_t)((int64_t)x >> start) << spare) >> spare);
    return x >> start << spare >> spare;
}

#define STORED_t stored
#define STORED_w stored_wide
#define STORED_u uint32_t
#define STORED__ stored
#define INDEX_t(index) index
#define INDEX_w(index) index
#define INDEX_u(index) index
#define INDEX__(index) 1

#define DEFINE_FOR_TYPE(name, suffix, type, wide, unsigned_wide, in_row, wide_in_row, r, x, y, z, \
                        expression)                                                               \
    SIM_HANDLER(name##_##suffix)                                                                  \
    {                                                                                             \
        __attribute__((unused)) typedef type T;                                                   \
        __attribute__((unused)) typedef wide W;                                                   \
        __attribute__((unused)) typedef unsigned_wide UW;                                         \
        __attribute__((unused)) typedef in_row stored;                                            \
        __attribute__((unused)) typedef wide_in_row stored_wide;                                  \
        enum { BITS = 8 * sizeof(T), SIGNED = !((T) - 1 > 0) };                                   \
        SIM_SET(STORED_##r, 0, ({                                                                 \
                    stored ua = SIM_ROW(stored, 1)[l];                                            \
                    STORED_##y ub = SIM_ROW(STORED_##y, INDEX_##y(2))[l];                         \
                    __attribute__((unused)) STORED_##z uc = SIM_ROW(STORED_##z, INDEX_##z(3))[l]; \
                    __attribute__((unused)) T a = (T)ua, b = (T)ub;                               \
                    expression;                                                                   \
                }));                                                                              \
    }

#define DEFINE_OPERATION(name, opcode, modifier, ...)                                         \
    DEFINE_FOR_TYPE(name, u16, uint16_t, uint32_t, uint32_t, uint32_t, uint32_t, __VA_ARGS__) \
    DEFINE_FOR_TYPE(name, s16, int16_t, int32_t, uint32_t, uint32_t, uint32_t, __VA_ARGS__)   \
    DEFINE_FOR_TYPE(name, u32, uint32_t, uint64_t, uint64_t, uint32_t, uint64_t, __VA_ARGS__) \
    DEFINE_FOR_TYPE(name, s32, int32_t, int64_t, uint64_t, uint32_t, uint64_t, __VA_ARGS__)   \
    DEFINE_FOR_TYPE(name, u64, uint64_t, __uint128_t, __uint128_t, uint64_t, uint64_t,        \
                    __VA_ARGS__)                                                              \
    DEFINE_FOR_TYPE(name, s64, int64_t, __int128_t, __uint128_t, uint64_t, uint64_t, __VA_ARGS__)
INTEGER_OPERATIONS(DEFINE_OPERATION)

typedef struct {
    const char *opcode, *modifier, *signature;
    sim_handler *handlers[3][2]; /* by 16, 32 or 64 bits, then by signedness */
} operation;

static const operation operations[] = {
#define OPERATION_ENTRY(name, opcode, modifier, r, x, y, z, expression) \
    {opcode,                                                            \
     modifier,                                                          \
     #r #x #y #z,                                                       \
     {{name##_u16, name##_s16}, {name##_u32, name##_s32}, {name##_u64, name##_s64}}},
    INTEGER_OPERATIONS(OPERATION_ENTRY)};

/* Runs a 16-bit handler on each half of packed operands. */
SIM_HANDLER(run_on_pairs)
{
    uint32_t rows[3][SIM_LANES], low[SIM_LANES];
    sim_warp scratch = {.registers = (uint8_t *)rows};
    sim_instruction half = {.operands = (uint32_t[]){0, sizeof *rows, 2 * sizeof *rows}};
    for (int shift = 0; shift < 32; shift += 16) {
        SIM_EVERY_LANE (l) {
            rows[1][l] = SIM_ROW(uint32_t, 1)[l] >> shift;
            rows[2][l] = SIM_ROW(uint32_t, 2)[l] >> shift;
        }
        in->inner(&scratch, &half, SIM_ALL_LANES);
        if (shift == 0)
            memcpy(low, rows[0], sizeof low);
    }
    SIM_SET(uint32_t, 0, rows[0][l] << 16 | (low[l] & 0xffff));
}

/* Clamps what a signed min or max gave at zero. */
SIM_HANDLER(run_with_relu)
{
    if (in->type == SIM_S16X2)
        run_on_pairs(w, in, mask);
    else
        in->inner(w, in, mask);
    SIM_ACTIVE_LANES (l, mask) {
        uint32_t *result = &SIM_ROW(uint32_t, 0)[l];
        if (in->type == SIM_S16X2 && *result & 0x8000)
            *result &= 0xffff0000;
        if (*result >> 31)
            *result &= in->type == SIM_S16X2 ? 0xffff : 0;
    }
}

static void decode_operation(sim_parser *p, const operation *op)
{
    sim_instruction *in = p->in;
    sim_type type = in->type = sim_take_type(p);
    const sim_type_info *element = &sim_types[sim_types[type].element];
    bool is_pair = element != &sim_types[type];
    if (element->bits < 16 || (op->signature[0] == 'w' && element->bits == 64) ||
        (is_pair && strcmp(op->signature, "ttt_") != 0))
        sim_unknown(p);
    in->inner = op->handlers[element->bits / 32][element->kind == SIM_SIGNED];
    in->run = is_pair ? run_on_pairs : in->inner;
    if ((type == SIM_S32 || type == SIM_S16X2) && sim_take(p, "relu"))
        in->run = run_with_relu;
    for (int i = 0; i < 4 && op->signature[i] != '_'; i++) {
        sim_type operand = op->signature[i] == 't'   ? type
                           : op->signature[i] == 'u' ? SIM_U32
                           : element->bits == 16     ? SIM_B32
                                                     : SIM_B64;
        if (i == 0)
            sim_define_next(p, operand);
        else
            sim_use_next(p, operand, 1);
    }
}

typedef enum { SUM, DIFFERENCE, LOW_PRODUCT, HIGH_PRODUCT } carried;

/* The operands are the result, the carry out, the sources and the carry in. */
SIM_HANDLER(run_with_carry)
{
    int bits = sim_types[in->type].bits;
    bool wide = bits == 64, is_signed = sim_types[in->type].kind == SIM_SIGNED;
    SIM_ACTIVE_LANES (l, mask) {
        __uint128_t a = sim_get(w, in, 2, wide, l), b = sim_get(w, in, 3, wide, l);
        if (in->mode >= LOW_PRODUCT) {
            if (is_signed) {
                a = (__uint128_t)(int64_t)sim_extend((uint64_t)a, in->type);
                b = (__uint128_t)(int64_t)sim_extend((uint64_t)b, in->type);
            }
            a = a * b >> (in->mode == HIGH_PRODUCT ? bits : 0);
            a = wide ? (uint64_t)a : (uint32_t)a;
            b = sim_get(w, in, 4, wide, l);
        }
        uint32_t carry = SIM_ROW(uint32_t, in->operand_count - 1)[l] & 1;
        __uint128_t result = in->mode == DIFFERENCE ? a - b - carry : a + b + carry;
        sim_put(w, in, 0, wide, l, (uint64_t)result);
        SIM_ROW(uint32_t, 1)[l] = (uint32_t)(result >> bits) & 1;
    }
}

static bool decode_carry(sim_parser *p)
{
    bool takes = sim_named(p, "addc") || sim_named(p, "subc") || sim_named(p, "madc");
    bool is_plain = sim_named(p, "add") || sim_named(p, "sub") || sim_named(p, "mad");
    bool gives = (takes || is_plain) && sim_take(p, "cc");
    if (!takes && !gives)
        return false;
    sim_instruction *in = p->in;
    char first = p->name.text[0];
    in->mode = first == 'a'   ? SUM
               : first == 's' ? DIFFERENCE
                              : LOW_PRODUCT + sim_require_one(p, "lo hi");
    in->type = sim_take_type(p);
    in->run = sim_types[in->type].bits >= 32 ? run_with_carry : NULL;
    sim_define_next(p, in->type);
    sim_push(p, gives ? p->carry : sim_add_register(p, SIM_REGISTER_VARIABLE, 32, 0), true);
    sim_use_next(p, in->type, in->mode >= LOW_PRODUCT ? 3 : 2);
    if (takes)
        sim_push(p, p->carry, false);
    else
        sim_use_constant(p, 0, SIM_B32);
    return true;
}

SIM_HANDLER(insert_field)
{
    bool wide = in->type == SIM_B64;
    SIM_ACTIVE_LANES (l, mask) {
        uint32_t start = SIM_ROW(uint32_t, 3)[l] & 0xff, length = SIM_ROW(uint32_t, 4)[l] & 0xff;
        uint64_t field = sim_get(w, in, 1, wide, l), base = sim_get(w, in, 2, wide, l);
        uint64_t ones = length < 64 ? (UINT64_C(1) << length) - 1 : UINT64_MAX;
        sim_put(w, in, 0, wide, l,
                start < 64 ? (base & ~(ones << start)) | (field & ones) << start : base);
    }
}

static inline uint64_t joined(const sim_warp *w, const sim_instruction *in, int l)
{
    return (uint64_t)SIM_ROW(uint32_t, 2)[l] << 32 | SIM_ROW(uint32_t, 1)[l];
}

static inline uint32_t permute(uint64_t bytes, uint32_t selectors)
{
    uint32_t result = 0;
    for (int i = 0; i < 4; i++) {
        uint32_t selector = selectors >> 4 * i, byte = bytes >> 8 * (selector & 7) & 0xff;
        result |= (selector & 8 ? (byte >> 7) * 0xff : byte) << 8 * i;
    }
    return result;
}

SIM_HANDLER(permute_bytes)
{
    SIM_SET(uint32_t, 0, permute(joined(w, in, l), SIM_ROW(uint32_t, 3)[l]));
}

/* `mode` is 1 to the right, and `count` is 1 to clamp. */
SIM_HANDLER(funnel_shift)
{
    const uint32_t *amounts = SIM_ROW(uint32_t, 3);
    SIM_SET(uint32_t, 0, ({
                uint32_t amount = in->count && amounts[l] > 31 ? 32 : amounts[l] & 31;
                joined(w, in, l) >> (in->mode ? amount : 32 - amount);
            }));
}

SIM_HANDLER(three_input_logic)
{
    const uint32_t *a = SIM_ROW(uint32_t, 1), *b = SIM_ROW(uint32_t, 2), *c = SIM_ROW(uint32_t, 3);
    SIM_SET(uint32_t, 0, ({
                uint32_t result = 0;
                for (int row = 0; row < 8; row++) {
                    uint32_t term = (row & 4 ? a[l] : ~a[l]) & (row & 2 ? b[l] : ~b[l]) &
                                    (row & 1 ? c[l] : ~c[l]);
                    result |= in->mode >> row & 1 ? term : 0;
                }
                result;
            }));
}

static bool decode_bit_shuffle(sim_parser *p)
{
    sim_instruction *in = p->in;
    if (sim_named(p, "bfi")) {
        in->type = sim_require_one(p, "b32 b64") ? SIM_B64 : SIM_B32;
        in->run = insert_field;
        sim_define_next(p, in->type);
        sim_use_next(p, in->type, 2);
        sim_use_next(p, SIM_U32, 2);
        return true;
    }
    if (sim_named(p, "prmt")) {
        in->run = permute_bytes;
    } else if (sim_named(p, "lop3")) {
        in->run = three_input_logic;
    } else if (sim_named(p, "shf")) {
        in->mode = sim_require_one(p, "l r");
        in->count = sim_require_one(p, "wrap clamp");
        in->run = funnel_shift;
    } else {
        return false;
    }
    sim_require(p, "b32");
    sim_define_next(p, SIM_B32);
    sim_use_next(p, SIM_B32, 3);
    if (in->run == three_input_logic)
        in->mode = (int)sim_next_integer(p);
    return true;
}

bool sim_decode_integer(sim_parser *p)
{
    if (decode_carry(p))
        return true;
    for (size_t i = 0; i < sizeof operations / sizeof *operations; i++) {
        const operation *op = &operations[i];
        if (sim_named(p, op->opcode) && (!op->modifier || sim_take(p, op->modifier))) {
            decode_operation(p, op);
            return true;
        }
    }
    return decode_bit_shuffle(p);
}
