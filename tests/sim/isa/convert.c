/* cvt. The common forms have handlers of their own; the rest go through long double. */
#include "isa/formats.h"
#include "ptx/decode.h"
#include "run/state.h"

enum { TO_INTEGRAL = 1, FINITE = 2 };

SIM_HANDLER(widen_signed)
{
    SIM_SET(int64_t, 0, SIM_ROW(int32_t, 1)[l]);
}

SIM_HANDLER(widen_unsigned)
{
    SIM_SET(uint64_t, 0, SIM_ROW(uint32_t, 1)[l]);
}

SIM_HANDLER(narrow)
{
    SIM_SET(uint32_t, 0, SIM_ROW(uint64_t, 1)[l]);
}

/* Extends the low 32 - `count` bits. */
SIM_HANDLER(extend_signed)
{
    SIM_SET(int32_t, 0, (int32_t)(SIM_ROW(uint32_t, 1)[l] << in->count) >> in->count);
}

SIM_HANDLER(extend_unsigned)
{
    SIM_SET(uint32_t, 0, SIM_ROW(uint32_t, 1)[l] << in->count >> in->count);
}

SIM_HANDLER(f32_from_s32)
{
    SIM_SET(float, 0, SIM_ROW(int32_t, 1)[l]);
}

SIM_HANDLER(f32_from_u32)
{
    SIM_SET(float, 0, SIM_ROW(uint32_t, 1)[l]);
}

SIM_HANDLER(f32_from_f16)
{
    SIM_SET(float, 0, sim_canonical(sim_from_f16(SIM_ROW(uint32_t, 1)[l])));
}

SIM_HANDLER(f32_from_bf16)
{
    SIM_SET(float, 0, sim_from_bf16(SIM_ROW(uint32_t, 1)[l]));
}

SIM_HANDLER(f32_from_f64)
{
    SIM_SET(float, 0, SIM_ROW(double, 1)[l]);
}

SIM_HANDLER(f64_from_f32)
{
    SIM_SET(double, 0, SIM_ROW(float, 1)[l]);
}

SIM_HANDLER(f16_from_f32)
{
    SIM_SET(uint32_t, 0, sim_to_f16(SIM_ROW(float, 1)[l]));
}

SIM_HANDLER(bf16_from_f32)
{
    SIM_SET(uint32_t, 0, sim_to_bf16(SIM_ROW(float, 1)[l]));
}

SIM_HANDLER(f16x2_from_f32)
{
    SIM_SET(uint32_t, 0, sim_to_f16(SIM_ROW(float, 1)[l]) << 16 | sim_to_f16(SIM_ROW(float, 2)[l]));
}

SIM_HANDLER(bf16x2_from_f32)
{
    SIM_SET(uint32_t, 0,
            sim_to_bf16(SIM_ROW(float, 1)[l]) << 16 | sim_to_bf16(SIM_ROW(float, 2)[l]));
}

static long double round_to_integral(long double value, sim_rounding rounding)
{
    return rounding == SIM_TO_ZERO ? truncl(value)
           : rounding == SIM_DOWN  ? floorl(value)
           : rounding == SIM_UP    ? ceill(value)
                                   : rintl(value);
}

static uint64_t clamp_to_integer(const sim_instruction *in, long double value)
{
    int bits = sim_types[in->type].bits;
    uint64_t half = UINT64_C(1) << (bits - 1);
    if (isnan(value))
        return in->source_type == SIM_F64 || bits == 64 ? half : 0;
    bool is_signed = sim_types[in->type].kind == SIM_SIGNED;
    uint64_t most = is_signed ? half - 1 : half - 1 + half;
    if (value >= (long double)most)
        return most;
    if (value <= (is_signed ? -(long double)half : 0))
        return is_signed ? half : 0;
    return is_signed ? (uint64_t)(int64_t)value : (uint64_t)value;
}

static uint64_t convert_one(const sim_instruction *in, uint64_t bits)
{
    sim_type from = sim_types[in->source_type].element, to = sim_types[in->type].element;
    long double value;
    if (sim_types[from].kind == SIM_FLOAT) {
        value = from == SIM_F32 && in->ftz ? sim_flush(sim_f32((uint32_t)bits))
                                           : sim_decode(from, bits);
    } else {
        bits = sim_extend(bits, from);
        if (sim_types[to].kind != SIM_FLOAT && !in->saturate)
            return sim_extend(bits, to);
        value = sim_types[from].kind == SIM_SIGNED ? (long double)(int64_t)bits : (long double)bits;
    }
    if (in->mode & TO_INTEGRAL)
        value = round_to_integral(value, in->rounding);
    if (sim_types[to].kind != SIM_FLOAT)
        return sim_extend(clamp_to_integer(in, value), to);
    if (in->saturate)
        value = value > 1 ? 1 : value > 0 ? value : 0;
    if (in->relu && value <= 0)
        value = 0;
    bits = sim_encode(to, value, in->rounding, in->mode & FINITE);
    return to == SIM_F32 && in->ftz ? sim_f32_bits(sim_flush(sim_f32((uint32_t)bits))) : bits;
}

SIM_HANDLER(convert_scalar)
{
    SIM_ACTIVE_LANES (l, mask)
        sim_put(w, in, 0, in->wide_data, l, convert_one(in, sim_get(w, in, 1, in->wide_source, l)));
}

/* From two registers, the first of which gives the upper half, or from one packed register. */
SIM_HANDLER(convert_pair)
{
    int half = sim_types[in->type].bits / 2, source_half = sim_types[in->source_type].bits / 2;
    SIM_ACTIVE_LANES (l, mask) {
        uint32_t first = SIM_ROW(uint32_t, 1)[l];
        uint32_t high = in->operand_count == 3 ? first : first >> source_half;
        uint32_t low = SIM_ROW(uint32_t, in->operand_count - 1)[l];
        SIM_ROW(uint32_t, 0)[l] = (uint32_t)(convert_one(in, high) << half | convert_one(in, low));
    }
}

static sim_handler *quick_integer_form(sim_instruction *in)
{
    const sim_type_info *to = &sim_types[in->type], *from = &sim_types[in->source_type];
    if (in->wide_data && !in->wide_source && from->bits == 32 && to->bits == 64)
        return from->kind == SIM_SIGNED ? widen_signed : widen_unsigned;
    if (in->wide_source && !in->wide_data && from->bits == 64 && to->bits == 32)
        return narrow;
    if (in->wide_source || in->wide_data || from->bits > to->bits || to->bits != 32)
        return NULL;
    in->count = 32 - from->bits;
    return from->kind == SIM_SIGNED ? extend_signed : extend_unsigned;
}

static sim_handler *quick_form(sim_instruction *in)
{
    static const struct {
        sim_type to, from;
        sim_handler *run;
    } forms[] = {
        {SIM_F32, SIM_S32, f32_from_s32},     {SIM_F32, SIM_U32, f32_from_u32},
        {SIM_F32, SIM_F16, f32_from_f16},     {SIM_F32, SIM_BF16, f32_from_bf16},
        {SIM_F32, SIM_F64, f32_from_f64},     {SIM_F64, SIM_F32, f64_from_f32},
        {SIM_F16, SIM_F32, f16_from_f32},     {SIM_BF16, SIM_F32, bf16_from_f32},
        {SIM_F16X2, SIM_F32, f16x2_from_f32}, {SIM_BF16X2, SIM_F32, bf16x2_from_f32},
    };
    if (in->mode || in->ftz || in->saturate || in->relu || in->rounding != SIM_NEAREST)
        return NULL;
    if (sim_types[in->type].kind != SIM_FLOAT && sim_types[in->source_type].kind != SIM_FLOAT)
        return quick_integer_form(in);
    if (in->wide_data != (in->type == SIM_F64) || in->wide_source != (in->source_type == SIM_F64))
        return NULL;
    for (size_t i = 0; i < sizeof forms / sizeof *forms; i++) {
        if (forms[i].to == in->type && forms[i].from == in->source_type)
            return forms[i].run;
    }
    return NULL;
}

static bool is_pair(sim_type type)
{
    return sim_types[type].element != type;
}

bool sim_decode_convert(sim_parser *p)
{
    if (!sim_named(p, "cvt"))
        return false;
    sim_instruction *in = p->in;
    int integral = sim_take_one(p, "rni rzi rmi rpi");
    int rounding = integral >= 0 ? integral : sim_take_one(p, "rn rz rm rp rna");
    in->rounding = rounding < 0 ? SIM_NEAREST : (uint8_t)rounding;
    in->mode = (integral >= 0 ? TO_INTEGRAL : 0) | (sim_take(p, "satfinite") ? FINITE : 0);
    in->ftz = sim_take(p, "ftz");
    in->saturate = sim_take(p, "sat");
    in->relu = sim_take(p, "relu");
    sim_type to = in->type = sim_take_type(p), from = in->source_type = sim_take_type(p);
    if (sim_types[from].kind == SIM_FLOAT && sim_types[to].kind != SIM_FLOAT && integral < 0)
        sim_unknown(p);
    if (to == SIM_E4M3X2 || to == SIM_E5M2X2 || from == SIM_E4M3X2 || from == SIM_E5M2X2)
        sim_need_target(p, 89);

    const sim_operand *destination = sim_next(p), *source = sim_next(p);
    sim_type destination_width = sim_width_of(p, destination, to);
    sim_type source_width = sim_width_of(p, source, from);
    in->wide_data = sim_types[destination_width].bits == 64;
    in->wide_source = sim_types[source_width].bits == 64;
    sim_define(p, destination, destination_width);
    sim_use(p, source, source_width);
    if (is_pair(to) && !is_pair(from))
        sim_use_next(p, from, 1);
    in->run = quick_form(in);
    if (!in->run)
        in->run = is_pair(to) ? convert_pair : convert_scalar;
    return true;
}
