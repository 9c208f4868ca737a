/* An entry is two words: a packed choice, and that XORed with its hash. A reader that meets half of
 * a write, or another launch's entry, gets the wrong hash back, and chooses again. */
#include "runtime/choose/choose.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

enum { POINTER_BITS = 48, WARP_BITS = 6, STAGE_BITS = 5 };
_Static_assert(CT_MAX_WARPS < 1 << WARP_BITS && CT_MAX_STAGES < 1 << STAGE_BITS, "hints fit");

uint64_t ct_hash_launch(const cutile_kernel *kernel, const ct_instance *instance,
                        const ct_call *call)
{
    const ct_contract *contract = call->contract;
    const ct_variant_key *key = &call->key;
    uint64_t words[4 + CT_MAX_GENERICS + CT_MAX_EXTENTS + 2 * CT_MAX_PARAMS + CT_MAX_WHOLE_AXES];
    uint64_t *next = words;
    *next++ = (uintptr_t)kernel;
    *next++ = atomic_load_explicit(&kernel->family->epoch, memory_order_acquire) << 32 | call->open;
    *next++ = (uint64_t)(key->wide | key->overlapped << 1 | key->baseline << 2);
    *next++ = key->settled;
    for (uint32_t left = instance->generics.mask & ~call->open; left; left &= left - 1)
        *next++ = (uint64_t)instance->generics.values[__builtin_ctz(left)];

    /* A requirement may rule a width out for one extent or scalar, and not for the next. So may the
     * bucket of a whole axis whose length follows a width. */
    bool requires_widths = call->signature->requires_widths;
    uint64_t exact = requires_widths ? UINT64_MAX : call->open ? instance->whole_extents : 0;
    for (int e = 0; e < contract->extent_count; e++) {
        int64_t extent = call->launch.extents[e];
        *next++ = (uint64_t)(exact >> e & 1 ? extent : ct_round_extent(extent)) << 2 |
                  ct_raggedness(extent);
    }
    for (int p = 0; requires_widths && !call->is_partial && p < contract->param_count; p++)
        if (contract->params[p].mode == CT_SCALAR)
            *next++ = call->launch.args[p].scalar;
    for (int i = 0; i < contract->whole_axis_count; i++)
        *next++ = (uint64_t)key->whole_axes[i].width << 1 | key->whole_axes[i].exact;
    size_t class_bytes = (size_t)contract->param_count * sizeof *key->tensors;
    memcpy(next, key->tensors, class_bytes);
    return XXH3_64bits(words, (size_t)(next - words) * sizeof *words + class_bytes);
}

/* The packed choice, or 0 if the entry is not that hash's. */
static uint64_t read_entry(const _Atomic uint64_t *entry, uint64_t hash)
{
    uint64_t packed = atomic_load_explicit(&entry[0], memory_order_acquire);
    return (packed ^ atomic_load_explicit(&entry[1], memory_order_relaxed)) == hash ? packed : 0;
}

bool ct_recall_choice(const ct_family *family, uint64_t hash, ct_choice *choice)
{
    uint64_t packed = 0;
    for (int way = 0; way < CT_CHOICE_WAYS && !packed; way++)
        packed = read_entry(family->choices[hash % CT_CHOICE_SETS][way], hash);
    if (!packed)
        return false;
    uint64_t rest = packed >> POINTER_BITS;
    *choice = (ct_choice){
        .instance = (ct_instance *)(uintptr_t)(packed ^ rest << POINTER_BITS),
        .hints = {(int)(rest % (1 << WARP_BITS)), (int)(rest >> WARP_BITS) % (1 << STAGE_BITS)},
        .split = (int)(rest >> (WARP_BITS + STAGE_BITS)),
    };
    return true;
}

/* The hash's own entry, or a free one; else one that changes with what the set holds, so that two
 * launches do not keep evicting each other. */
static _Atomic uint64_t *find_entry(ct_family *family, uint64_t hash)
{
    _Atomic uint64_t (*set)[2] = family->choices[hash % CT_CHOICE_SETS];
    uint64_t mixed = hash;
    for (int way = 0; way < CT_CHOICE_WAYS; way++) {
        if (read_entry(set[way], hash) || !set[way][0])
            return set[way];
        mixed = (mixed + set[way][1]) * XXH_PRIME64_1;
    }
    return set[(mixed >> 32) % CT_CHOICE_WAYS];
}

void ct_remember_choice(ct_family *family, uint64_t hash, const ct_choice *choice)
{
    _Atomic uint64_t *entry = find_entry(family, hash);
    uint64_t pointer = (uintptr_t)choice->instance;
    uint64_t rest = (uint64_t)(choice->hints.warps | choice->hints.stages << WARP_BITS |
                               choice->split << (WARP_BITS + STAGE_BITS));
    if (pointer >> POINTER_BITS)
        return;
    uint64_t packed = pointer | rest << POINTER_BITS;
    atomic_store_explicit(&entry[1], packed ^ hash, memory_order_relaxed);
    atomic_store_explicit(&entry[0], packed, memory_order_release);
}
