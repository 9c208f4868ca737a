/* Instructions that make or take predicates. */
#include "isa/formats.h"
#include "ptx/decode.h"
#include "run/state.h"

/* A comparison is the set of outcomes for which it holds. */
enum { LESS = 1, EQUAL = 2, GREATER = 4, UNORDERED = 8, COMBINER_SHIFT = 4 };
typedef enum { AND, OR, XOR, NOT, ALONE } combiner;

static uint32_t combine(combiner how, uint32_t a, uint32_t b)
{
    return how == AND ? a & b : how == OR ? a | b : how == XOR ? a ^ b : how == NOT ? ~a : a;
}

static void finish_comparison(sim_warp *w, const sim_instruction *in, uint32_t mask, uint32_t first,
                              uint32_t second)
{
    combiner how = (combiner)(in->mode >> COMBINER_SHIFT);
    uint32_t other = SIM_PREDICATE_AT(in->operand_count - 1) ^ (uint32_t)in->count;
    sim_set_predicate(w, in, 0, mask, combine(how, first, other));
    if (in->destination_count == 2)
        sim_set_predicate(w, in, 1, mask, combine(how, second, other));
}

#define COMPARE(stored, type, read)                                                         \
    ({                                                                                      \
        const stored *left = SIM_ROW(stored, in->destination_count);                        \
        const stored *right = SIM_ROW(stored, in->destination_count + 1);                   \
        uint32_t holds = 0, mode = (uint32_t)in->mode;                                      \
        SIM_EVERY_LANE (l) {                                                                \
            type a = (type)read(left[l]), b = (type)read(right[l]);                         \
            uint32_t outcome = a < b ? LESS : a == b ? EQUAL : a > b ? GREATER : UNORDERED; \
            holds |= (uint32_t)((mode & outcome) != 0) << l;                                \
        }                                                                                   \
        holds;                                                                              \
    })

#define DEFINE_COMPARISON(name, stored, type, read)      \
    SIM_HANDLER(name)                                    \
    {                                                    \
        uint32_t result = COMPARE(stored, type, read);   \
        finish_comparison(w, in, mask, result, ~result); \
    }

DEFINE_COMPARISON(compare_u16, uint32_t, uint16_t, )
DEFINE_COMPARISON(compare_s16, uint32_t, int16_t, )
DEFINE_COMPARISON(compare_u32, uint32_t, uint32_t, )
DEFINE_COMPARISON(compare_s32, int32_t, int32_t, )
DEFINE_COMPARISON(compare_u64, uint64_t, uint64_t, )
DEFINE_COMPARISON(compare_s64, int64_t, int64_t, )
DEFINE_COMPARISON(compare_f16, uint32_t, float, sim_from_f16)
DEFINE_COMPARISON(compare_bf16, uint32_t, float, sim_from_bf16)
DEFINE_COMPARISON(compare_f32, float, float, )
DEFINE_COMPARISON(compare_flushed, float, float, sim_flush)
DEFINE_COMPARISON(compare_f64, double, double, )

#define LOW_HALF(bits) sim_decode(sim_types[in->type].element, bits)
#define HIGH_HALF(bits) LOW_HALF((bits) >> 16)

SIM_HANDLER(compare_pairs)
{
    uint32_t low = COMPARE(uint32_t, double, LOW_HALF), high = COMPARE(uint32_t, double, HIGH_HALF);
    finish_comparison(w, in, mask, low, high);
}

static void decode_setp(sim_parser *p)
{
    static const int relations[] = {
        EQUAL,           LESS | GREATER,         LESS, LESS | EQUAL, GREATER,
        GREATER | EQUAL, LESS | EQUAL | GREATER, 0,    LESS,         LESS | EQUAL,
        GREATER,         GREATER | EQUAL,
    };
    static sim_handler *const handlers[SIM_TYPE_COUNT] = {
        [SIM_B16] = compare_u16,     [SIM_U16] = compare_u16,      [SIM_S16] = compare_s16,
        [SIM_B32] = compare_u32,     [SIM_U32] = compare_u32,      [SIM_S32] = compare_s32,
        [SIM_B64] = compare_u64,     [SIM_U64] = compare_u64,      [SIM_S64] = compare_s64,
        [SIM_F16] = compare_f16,     [SIM_BF16] = compare_bf16,    [SIM_F32] = compare_f32,
        [SIM_F16X2] = compare_pairs, [SIM_BF16X2] = compare_pairs, [SIM_F64] = compare_f64,
    };
    sim_instruction *in = p->in;
    int unordered = sim_take_one(p, "equ neu ltu leu gtu geu - nan");
    in->mode = unordered >= 0
                   ? relations[unordered] | UNORDERED
                   : relations[sim_require_one(p, "eq ne lt le gt ge num - lo ls hi hs")];
    int how = sim_take_one(p, "and or xor");
    in->mode |= (how < 0 ? ALONE : how) << COMBINER_SHIFT;
    in->type = sim_take_type(p);
    in->run = in->type == SIM_F32 && sim_take(p, "ftz") ? compare_flushed : handlers[in->type];

    const sim_operand *result = sim_next(p);
    for (int i = 0; i < (result->kind == SIM_OPERAND_PAIR ? 2 : 1); i++)
        sim_define(p, result->kind == SIM_OPERAND_PAIR ? &result->items[i] : result, SIM_PRED);
    sim_use_next(p, in->type, 2);
    if (how >= 0) {
        sim_operand other = *sim_next(p);
        in->count = -(int)other.negated;
        other.negated = false;
        sim_use(p, &other, SIM_PRED);
    }
}

SIM_HANDLER(select_narrow)
{
    const uint32_t *a = SIM_ROW(uint32_t, 1), *b = SIM_ROW(uint32_t, 2);
    uint32_t condition = SIM_PREDICATE_AT(3);
    SIM_SET(uint32_t, 0, b[l] ^ ((a[l] ^ b[l]) & -(condition >> l & 1)));
}

SIM_HANDLER(select_wide)
{
    const uint64_t *a = SIM_ROW(uint64_t, 1), *b = SIM_ROW(uint64_t, 2);
    uint32_t condition = SIM_PREDICATE_AT(3);
    SIM_SET(uint64_t, 0, b[l] ^ ((a[l] ^ b[l]) & -(uint64_t)(condition >> l & 1)));
}

SIM_HANDLER(predicate_logic)
{
    uint32_t a = SIM_PREDICATE_AT(1), b = SIM_PREDICATE_AT(in->operand_count - 1);
    sim_set_predicate(w, in, 0, mask, combine((combiner)in->mode, a, b));
}

/* `mode` has a bit for each class of number that passes. */
SIM_HANDLER(test_class)
{
    uint32_t holds = 0;
    SIM_ACTIVE_LANES (l, mask) {
        int class = in->type == SIM_F64 ? fpclassify(SIM_ROW(double, 1)[l])
                                        : fpclassify(SIM_ROW(float, 1)[l]);
        holds |= (uint32_t)(in->mode >> class & 1) << l;
    }
    sim_set_predicate(w, in, 0, mask, holds);
}

static void decode_testp(sim_parser *p)
{
    enum { NORMAL = 1 << FP_NORMAL | 1 << FP_ZERO, FINITE = NORMAL | 1 << FP_SUBNORMAL };
    static const int classes[] = {FINITE,      1 << FP_INFINITE, FINITE | 1 << FP_INFINITE,
                                  1 << FP_NAN, NORMAL,           1 << FP_SUBNORMAL};
    p->in->mode = classes[sim_require_one(p, "finite infinite number notanumber normal subnormal")];
    p->in->type = sim_require_one(p, "f32 f64") ? SIM_F64 : SIM_F32;
    p->in->run = test_class;
    sim_define_next(p, SIM_PRED);
    sim_use_next(p, p->in->type, 1);
}

static bool decode_logic(sim_parser *p)
{
    static const char *const names[] = {"and", "or", "xor", "not", "mov"};
    for (combiner how = AND; how <= ALONE; how++) {
        if (sim_named(p, names[how]) && sim_take(p, "pred")) {
            p->in->mode = (int)how;
            p->in->run = predicate_logic;
            sim_define_next(p, SIM_PRED);
            sim_use_next(p, SIM_PRED, how < NOT ? 2 : 1);
            return true;
        }
    }
    return false;
}

bool sim_decode_compare(sim_parser *p)
{
    if (sim_named(p, "setp")) {
        decode_setp(p);
    } else if (sim_named(p, "testp")) {
        decode_testp(p);
    } else if (sim_named(p, "selp")) {
        sim_type type = sim_take_type(p);
        if (sim_types[type].bits >= 16)
            p->in->run = sim_types[type].bits == 64 ? select_wide : select_narrow;
        sim_define_next(p, type);
        sim_use_next(p, type, 2);
        sim_use_next(p, SIM_PRED, 1);
    } else {
        return decode_logic(p);
    }
    return true;
}
