/* Atomic accesses to one element. */
#include "cpu/program.h"

#define BY_SIZE(bytes, action) \
    switch (bytes) {           \
    case 1:                    \
        action(uint8_t);       \
        break;                 \
    case 2:                    \
        action(uint16_t);      \
        break;                 \
    case 4:                    \
        action(uint32_t);      \
        break;                 \
    default:                   \
        action(uint64_t);      \
        break;                 \
    }

ct_bits ct_cpu_load_atomically(const void *at, int bytes)
{
    ct_bits bits;
#define LOAD(word) bits = __atomic_load_n((const word *)at, __ATOMIC_RELAXED)
    BY_SIZE(bytes, LOAD)
    return bits;
}

void ct_cpu_store_atomically(void *at, int bytes, ct_bits bits)
{
#define STORE(word) __atomic_store_n((word *)at, (word)bits, __ATOMIC_RELAXED)
    BY_SIZE(bytes, STORE)
}

/* Gives what was there. */
static ct_bits compare_and_swap(void *at, int bytes, ct_bits expected, ct_bits bits)
{
    ct_bits found;
#define SWAP(word) found = __sync_val_compare_and_swap((word *)at, (word)expected, (word)bits)
    BY_SIZE(bytes, SWAP)
    return found;
}

/* 16-bit types compute in 32 bits; a sum that is rounded twice that way comes out the same. */
static ct_bits updated(ct_atomic atomic, ct_dtype type, ct_bits old, ct_bits value)
{
    static const ct_arith functions[] = {
        [CT_ATOMIC_ADD] = CT_ADD, [CT_ATOMIC_MIN] = CT_MIN, [CT_ATOMIC_MAX] = CT_MAX,
        [CT_ATOMIC_AND] = CT_AND, [CT_ATOMIC_OR] = CT_OR,   [CT_ATOMIC_XOR] = CT_XOR,
    };
    if (atomic == CT_ATOMIC_EXCHANGE)
        return value;
    ct_dtype wide = ct_width_of(type) >= 32 ? type : ct_dtype_is_float(type) ? CT_F32 : CT_I32;
    ct_bits operands[] = {ct_bits_cast(wide, type, old), ct_bits_cast(wide, type, value)};
    return ct_bits_cast(type, wide,
                        ct_arith_eval(functions[atomic], wide, (ct_dtype[]){wide, wide}, operands));
}

/* Every update is sequentially consistent, which covers `ordered`. */
ct_bits ct_cpu_update_atomically(const ct_op *op, void *at, ct_bits value, ct_bits expected)
{
    ct_dtype type = op->results[0]->type;
    int bytes = ct_dtype_bytes(type);
    if (op->atomic == CT_ATOMIC_CAS)
        return compare_and_swap(at, bytes, expected, value);
    for (ct_bits old = ct_cpu_load_atomically(at, bytes);;) {
        ct_bits found = compare_and_swap(at, bytes, old, updated(op->atomic, type, old, value));
        if (found == old)
            return old;
        old = found;
    }
}
