/* Loads, stores and atomics. One warp runs at a time, so every ordering holds by itself. */
#include "isa/barrier.h"
#include "isa/formats.h"
#include "ptx/decode.h"
#include "run/address.h"
#include "run/race.h"

enum { MAX_ACCESS_BYTES = 16 };
enum { UNCHANGING = -1, RELAXED = -2 }; /* the modes of ld.global.nc, and of atomic ld and st */

static inline void copy_small(void *to, const void *from, uint32_t size)
{
    switch (size) {
    case 16:
        memcpy(to, from, 16);
        break;
    case 8:
        memcpy(to, from, 8);
        break;
    case 4:
        memcpy(to, from, 4);
        break;
    case 2:
        memcpy(to, from, 2);
        break;
    default:
        memcpy(to, from, 1);
    }
}

typedef struct {
    uint8_t *bytes;
    sim_shared place; /* its block is NULL outside shared memory */
} target;

static inline target locate(const sim_warp *w, const sim_instruction *in, uint32_t lane,
                            uint32_t size, bool writes)
{
    uint64_t address = sim_address(w, in, in->destination_count, lane);
    sim_space space = in->space == SIM_GENERIC ? sim_resolve_generic(&address) : in->space;
    if (space == SIM_GLOBAL) {
        uint8_t *bytes = sim_global(w, lane, address, size, size);
        if (writes || in->mode == UNCHANGING)
            sim_mark_global(w, lane, address, size, writes);
        return (target){.bytes = bytes};
    }
    if (space == SIM_SHARED || space == SIM_CLUSTER) {
        sim_shared place = sim_locate_shared(w, lane, space, address, size, size);
        return (target){place.block->shared + place.offset, place};
    }
    if (writes && space == SIM_PARAM)
        sim_fault(w, (int)lane, SIM_FAULT_ADDRESS, "a kernel's parameters cannot be written");
    return (target){.bytes = sim_unshared(w, lane, space, address, size)};
}

/* What each lane moves, by the size of its elements. */
typedef union {
    uint8_t u8[MAX_ACCESS_BYTES];
    uint16_t u16[MAX_ACCESS_BYTES / 2];
    uint32_t u32[MAX_ACCESS_BYTES / 4];
    uint64_t u64[MAX_ACCESS_BYTES / 8];
} packet;

static uint32_t access_size(const sim_instruction *in)
{
    return (uint32_t)(in->count * sim_types[in->type].bits / 8);
}

static void unpack_element(sim_warp *w, const sim_instruction *in, uint32_t mask,
                           const packet *packets, int i)
{
    int bits = sim_types[in->type].bits;
    if (bits == 32 && !in->wide_data) {
        SIM_SET(uint32_t, i, packets[l].u32[i]);
        return;
    }
    SIM_ACTIVE_LANES (l, mask) {
        const packet *from = &packets[l];
        uint64_t value = bits == 64   ? from->u64[i]
                         : bits == 32 ? from->u32[i]
                         : bits == 16 ? from->u16[i]
                                      : from->u8[i];
        sim_put(w, in, i, in->wide_data, l, sim_extend(value, in->type));
    }
}

SIM_HANDLER(load)
{
    packet packets[SIM_LANES] = {0};
    uint32_t size = access_size(in);
    SIM_ACTIVE_LANES (l, mask) {
        target t = locate(w, in, l, size, false);
        if (t.place.block) {
            sim_access access =
                sim_access_by(w, l, in->mode == RELAXED ? SIM_BY_ATOMIC : SIM_BY_THREAD);
            sim_race_read(&access, t.place, size);
        }
        copy_small(&packets[l], t.bytes, size);
    }
    for (int i = 0; i < in->count; i++)
        unpack_element(w, in, mask, packets, i);
}

static inline void pack_elements(const sim_warp *w, const sim_instruction *in, packet *packets)
{
    int bits = sim_types[in->type].bits;
    for (int i = 0; i < in->count; i++) {
        SIM_EVERY_LANE (l) {
            uint64_t value = sim_get(w, in, 1 + i, in->wide_data, (uint32_t)l);
            if (bits == 64)
                packets[l].u64[i] = value;
            else if (bits == 32)
                packets[l].u32[i] = (uint32_t)value;
            else if (bits == 16)
                packets[l].u16[i] = (uint16_t)value;
            else
                packets[l].u8[i] = (uint8_t)value;
        }
    }
}

SIM_HANDLER(store)
{
    packet packets[SIM_LANES];
    uint32_t size = access_size(in);
    pack_elements(w, in, packets);
    SIM_ACTIVE_LANES (l, mask) {
        target t = locate(w, in, l, size, true);
        if (t.place.block) {
            sim_access access =
                sim_access_by(w, l, in->mode == RELAXED ? SIM_BY_ATOMIC : SIM_BY_THREAD);
            sim_race_write(&access, t.place, size, memcmp(t.bytes, &packets[l], size) == 0);
        }
        copy_small(t.bytes, &packets[l], size);
    }
}

/* The bytes land at once, so that they may come before the mbarrier expects them. Signalling it
 * also releases the sender's earlier accesses. */
SIM_HANDLER(store_and_signal)
{
    packet packets[SIM_LANES];
    uint32_t size = access_size(in);
    pack_elements(w, in, packets);
    SIM_ACTIVE_LANES (l, mask) {
        sim_shared place = sim_locate_shared(w, l, in->space, sim_address(w, in, 0, l), size, size);
        sim_shared signal =
            sim_locate_shared(w, l, in->space, sim_second_address(w, in, 1 + in->count, l), 8, 8);
        if (signal.block != place.block)
            sim_fault(w, (int)l, SIM_FAULT_INSTRUCTION,
                      "an st.async's mbarrier must be in the block that it writes to");
        sim_mbarrier *barrier = sim_find_mbarrier(w, l, signal);
        sim_access access = sim_mbarrier_begin_load(w, l, barrier, SIM_BY_ASYNC_STORE);
        sim_race_write(&access, place, size, false);
        copy_small(place.block->shared + place.offset, &packets[l], size);
        sim_release(w, barrier->arrivals);
        sim_mbarrier_deliver(w->cluster, barrier, barrier->loads, (int)size);
    }
}

static void decode_common(sim_parser *p)
{
    sim_instruction *in = p->in;
    sim_take_ordering(p);
    in->space = sim_take_space(p);
    in->count = 1 << (1 + sim_take_one(p, "v2 v4"));
    in->type = sim_take_type(p);
    if (in->type == SIM_PRED || access_size(in) > MAX_ACCESS_BYTES)
        sim_unknown(p);
}

static void use_address(sim_parser *p, const sim_operand *address)
{
    sim_use_address(p, address);
    /* The parameters of calls live in local memory. */
    const sim_operand *base = &address->items[0];
    if (base->kind == SIM_OPERAND_VARIABLE && p->in->space != SIM_CLUSTER)
        p->in->space = base->symbol.space;
}

/* Data registers may be wider than the type. */
static sim_type data_width(sim_parser *p, const sim_operand *data)
{
    sim_type width = p->in->type;
    for (int i = 0; i < p->in->count; i++)
        width = sim_width_of(p, &data[i], width);
    p->in->wide_data = sim_types[width].bits == 64;
    return width;
}

static void decode_load_or_store(sim_parser *p, bool is_load)
{
    sim_instruction *in = p->in;
    sim_take_one(p, is_load ? "ca cg cs lu cv" : "wb cg cs wt");
    sim_take_one(p, "L1::evict_normal L1::evict_first L1::evict_last L1::no_allocate");
    if (is_load) {
        in->mode = sim_take(p, "nc") ? UNCHANGING : 0;
        sim_take_one(p, "L2::64B L2::128B L2::256B");
    }
    if (sim_take_one(p, "relaxed acquire release") >= 0)
        in->mode = RELAXED;
    decode_common(p);
    in->run = is_load ? load : store;
    if (!is_load)
        use_address(p, sim_next(p));
    const sim_operand *data = sim_next_list(p, in->count);
    sim_type width = data_width(p, data);
    for (int i = 0; i < in->count; i++)
        (is_load ? sim_define : sim_use)(p, &data[i], width);
    if (is_load)
        use_address(p, sim_next(p));
}

static void decode_async_store(sim_parser *p)
{
    sim_need_target(p, 90);
    sim_require(p, "mbarrier::complete_tx::bytes");
    decode_load_or_store(p, false);
    if (sim_types[p->in->type].bits < 32 ||
        (p->in->space != SIM_CLUSTER && p->in->space != SIM_GENERIC))
        sim_unknown(p);
    sim_use_second_address(p, sim_next(p));
    p->in->run = store_and_signal;
}

typedef enum { ADD, MIN, MAX, AND, OR, XOR, EXCHANGE, COMPARE_AND_SWAP, INC, DEC } atomic_operation;

static uint64_t add_floats(const sim_instruction *in, uint64_t old, uint64_t operand, bool flush)
{
    if (in->type == SIM_F32) {
        float a = sim_f32((uint32_t)old), b = sim_f32((uint32_t)operand);
        return sim_f32_bits(sim_canonical(flush ? sim_flush(sim_flush(a) + sim_flush(b)) : a + b));
    }
    sim_type element = sim_types[in->type].element;
    uint64_t result = 0;
    for (int shift = 0; shift < sim_types[in->type].bits; shift += sim_types[element].bits) {
        double sum = sim_decode(element, old >> shift) + sim_decode(element, operand >> shift);
        result |= sim_encode(element, sum, SIM_NEAREST, false) << shift;
    }
    return result;
}

static uint64_t combine(const sim_instruction *in, uint64_t old, uint64_t operand, uint64_t swap)
{
    bool is_less =
        sim_types[in->type].kind == SIM_SIGNED ? (int64_t)old < (int64_t)operand : old < operand;
    switch ((atomic_operation)in->mode) {
    case ADD:
        return old + operand;
    case MIN:
        return is_less ? old : operand;
    case MAX:
        return is_less ? operand : old;
    case AND:
        return old & operand;
    case OR:
        return old | operand;
    case XOR:
        return old ^ operand;
    case EXCHANGE:
        return operand;
    case COMPARE_AND_SWAP:
        return old == operand ? swap : old;
    case INC:
        return is_less ? old + 1 : 0;
    default:
        return old == 0 || old > operand ? operand : old - 1;
    }
}

SIM_HANDLER(atomic)
{
    uint32_t size = access_size(in);
    bool wide = size == 8;
    SIM_ACTIVE_LANES (l, mask) {
        target t = locate(w, in, l, size, true);
        if (t.place.block) {
            sim_access access = sim_access_by(w, l, SIM_BY_ATOMIC);
            sim_race_write(&access, t.place, size, false);
        }
        uint64_t old = 0;
        memcpy(&old, t.bytes, size);
        old = sim_extend(old, in->type);
        uint64_t operand = sim_extend(sim_get(w, in, in->destination_count + 1, wide, l), in->type);
        uint64_t result =
            sim_types[in->type].kind == SIM_FLOAT
                ? add_floats(in, old, operand, !t.place.block)
                : combine(in, old, operand, sim_get(w, in, in->operand_count - 1, wide, l));
        memcpy(t.bytes, &result, size);
        if (in->destination_count)
            sim_put(w, in, 0, wide, l, old);
    }
}

static void decode_atomic(sim_parser *p, bool gives_old)
{
    sim_instruction *in = p->in;
    in->mode = sim_require_one(p, "add min max and or xor exch cas inc dec");
    decode_common(p);
    sim_type element = sim_types[in->type].element;
    if (element == SIM_F16 || element == SIM_BF16)
        sim_require(p, "noftz");
    if (element == SIM_BF16)
        sim_need_target(p, 90);
    if (in->count > 1 || (sim_types[element].kind == SIM_FLOAT && in->mode != ADD) ||
        (!gives_old && (in->mode == EXCHANGE || in->mode == COMPARE_AND_SWAP)))
        sim_unknown(p);
    in->run = atomic;
    if (gives_old)
        sim_define_next(p, in->type);
    use_address(p, sim_next(p));
    sim_use_next(p, in->type, in->mode == COMPARE_AND_SWAP ? 2 : 1);
}

bool sim_decode_access(sim_parser *p)
{
    if (sim_named(p, "st") && sim_take(p, "async"))
        decode_async_store(p);
    else if (sim_named(p, "ld") || sim_named(p, "st"))
        decode_load_or_store(p, sim_named(p, "ld"));
    else if (sim_named(p, "atom") || sim_named(p, "red"))
        decode_atomic(p, sim_named(p, "atom"));
    else
        return false;
    return true;
}
