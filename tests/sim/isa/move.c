/* mov, and the instructions that turn one kind of address into another. */
#include "ptx/decode.h"
#include "run/state.h"

SIM_HANDLER(move_narrow)
{
    SIM_SET(uint32_t, 0, SIM_ROW(uint32_t, 1)[l]);
}

/* Adds `offset`, which is 0 for a plain move. */
SIM_HANDLER(move_wide)
{
    SIM_SET(uint64_t, 0, SIM_ROW(uint64_t, 1)[l] + (uint64_t)in->offset);
}

SIM_HANDLER(pack_halves)
{
    SIM_SET(uint32_t, 0, (SIM_ROW(uint32_t, 1)[l] & 0xffff) | SIM_ROW(uint32_t, 2)[l] << 16);
}

/* `count` parts of `mode` bits each. */
SIM_HANDLER(pack)
{
    uint64_t whole[SIM_LANES] = {0}, ones = (UINT64_C(1) << in->mode) - 1;
    for (int i = 0; i < in->count; i++) {
        SIM_EVERY_LANE (l)
            whole[l] |= (SIM_ROW(uint32_t, 1 + i)[l] & ones) << i * in->mode;
    }
    if (in->wide_data)
        SIM_SET(uint64_t, 0, whole[l]);
    else
        SIM_SET(uint32_t, 0, whole[l]);
}

SIM_HANDLER(unpack)
{
    for (int i = 0; i < in->count; i++) {
        if (in->wide_data)
            SIM_SET(uint32_t, i, SIM_ROW(uint64_t, in->count)[l] >> i * in->mode);
        else
            SIM_SET(uint32_t, i, SIM_ROW(uint32_t, in->count)[l] >> i * in->mode);
    }
}

static sim_type part_type(sim_parser *p, const sim_operand *parts, int bits)
{
    if ((parts->count != 2 && parts->count != 4) || bits / parts->count < 8)
        sim_reject(p, "a value splits into 2 or 4 parts");
    p->in->count = parts->count;
    p->in->mode = bits / parts->count;
    return p->in->mode == 32 ? SIM_B32 : p->in->mode == 16 ? SIM_B16 : SIM_B8;
}

static void decode_mov(sim_parser *p)
{
    sim_instruction *in = p->in;
    sim_type type = sim_take_type(p);
    int bits = sim_types[type].bits;
    in->wide_data = bits == 64;
    const sim_operand *to = sim_next(p), *from = sim_next(p);
    if (to->kind == SIM_OPERAND_LIST) {
        for (int i = 0; i < to->count; i++)
            sim_define(p, &to->items[i], part_type(p, to, bits));
        sim_use(p, from, type);
        in->run = unpack;
    } else if (from->kind == SIM_OPERAND_LIST) {
        sim_define(p, to, type);
        for (int i = 0; i < from->count; i++)
            sim_use(p, &from->items[i], part_type(p, from, bits));
        in->run = bits == 32 && from->count == 2 ? pack_halves : pack;
    } else {
        sim_define(p, to, type);
        sim_use(p, from, type);
        in->run = in->wide_data ? move_wide : move_narrow;
        in->is_move = true;
    }
}

static void decode_cvta(sim_parser *p)
{
    bool from_generic = sim_take(p, "to");
    static const uint64_t windows[] = {
        [SIM_SHARED] = SIM_SHARED_WINDOW,
        [SIM_CLUSTER] = SIM_SHARED_WINDOW,
        [SIM_LOCAL] = SIM_LOCAL_WINDOW,
        [SIM_PARAM] = SIM_PARAM_WINDOW,
    };
    int64_t window = (int64_t)windows[sim_take_space(p)];
    sim_require(p, "u64");
    p->in->offset = from_generic ? -window : window;
    p->in->run = move_wide;
    sim_define_next(p, SIM_U64);
    sim_use_next(p, SIM_U64, 1);
}

SIM_HANDLER(map_to_rank)
{
    const uint64_t rank_bits = UINT64_C(0xff) << SIM_RANK_SHIFT;
    SIM_ACTIVE_LANES (l, mask) {
        uint64_t rank = SIM_ROW(uint32_t, 2)[l], address = sim_get(w, in, 1, in->wide_data, l);
        sim_put(w, in, 0, in->wide_data, l,
                (address & ~rank_bits) | (rank << SIM_RANK_SHIFT & rank_bits));
    }
}

static void decode_mapa(sim_parser *p)
{
    sim_need_target(p, 90);
    sim_take(p, "shared::cluster");
    p->in->wide_data = sim_require_one(p, "u32 u64");
    p->in->run = map_to_rank;
    sim_define_next(p, p->in->wide_data ? SIM_U64 : SIM_U32);
    sim_use_next(p, p->in->wide_data ? SIM_U64 : SIM_U32, 1);
    sim_use_next(p, SIM_U32, 1);
}

bool sim_decode_move(sim_parser *p)
{
    if (sim_named(p, "mov") && sim_last_type(p) != SIM_PRED)
        decode_mov(p);
    else if (sim_named(p, "cvta"))
        decode_cvta(p);
    else if (sim_named(p, "mapa"))
        decode_mapa(p);
    else
        return false;
    return true;
}
