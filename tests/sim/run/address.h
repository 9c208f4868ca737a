/* Turns an instruction's addresses into bytes, or into a fault. */
#ifndef SIM_RUN_ADDRESS_H
#define SIM_RUN_ADDRESS_H

#include "run/state.h"

/* The address that sim_use_address added as operand `index`. */
static inline uint64_t sim_address(const sim_warp *w, const sim_instruction *in, int index,
                                   uint32_t lane)
{
    uint64_t address = sim_get(w, in, index, in->wide_address, lane) + (uint64_t)in->offset;
    return in->wide_address ? address : (uint32_t)address;
}

enum { SIM_SECOND_ADDRESS_OPERANDS = 3 };

static inline uint64_t sim_second_address(const sim_warp *w, const sim_instruction *in, int index,
                                          uint32_t lane)
{
    bool wide = SIM_PREDICATE_AT(index + 2);
    uint64_t address = sim_get(w, in, index, wide, lane) + SIM_ROW(uint64_t, index + 1)[0];
    return wide ? address : (uint32_t)address;
}

/* Gives the space of a generic address, and makes the address relative to it. */
sim_space sim_resolve_generic(uint64_t *address);

/* Sizes that serve as alignments are powers of two. */

uint8_t *sim_global_slowly(const sim_warp *w, uint32_t lane, uint64_t address, uint64_t size,
                           uint32_t alignment);

static inline uint8_t *sim_global(const sim_warp *w, uint32_t lane, uint64_t address, uint64_t size,
                                  uint32_t alignment)
{
    const sim_allocation *recent = &w->cluster->recent.allocation;
    uint64_t offset = address - recent->address;
    if (offset < recent->size && size <= recent->size - offset && !(address & (alignment - 1)))
        return recent->bytes + offset;
    return sim_global_slowly(w, lane, address, size, alignment);
}

_Noreturn void sim_report_changed_constant(const sim_warp *w, uint32_t lane, uint64_t address);

/* ld.global.nc may give stale data, so a launch must not both write a byte and read it that way.
 * The bytes lie within an aligned 16, and sim_global has just found them. */
static inline void sim_mark_global(const sim_warp *w, uint32_t lane, uint64_t address,
                                   uint32_t size, bool writes)
{
    const sim_region *region = &w->cluster->recent;
    uint32_t *marks = &region->marks[(address - region->allocation.address) / 16];
    *marks |= ((1u << size) - 1) << (address % 16 + (writes ? 0 : 16));
    if (*marks & *marks >> 16)
        sim_report_changed_constant(w, lane, address);
}

sim_shared sim_shared_slowly(const sim_warp *w, uint32_t lane, sim_space space, uint64_t address,
                             uint32_t size, uint32_t alignment);

/* `space` is shared, cluster or generic. */
static inline sim_shared sim_locate_shared(const sim_warp *w, uint32_t lane, sim_space space,
                                           uint64_t address, uint32_t size, uint32_t alignment)
{
    uint32_t offset = (uint32_t)address - (w->block->rank << SIM_RANK_SHIFT) - SIM_SHARED_START;
    if (space != SIM_GENERIC && (uint64_t)offset + size <= w->cluster->shared_bytes &&
        !(offset & (alignment - 1)))
        return (sim_shared){w->block, offset};
    return sim_shared_slowly(w, lane, space, address, size, alignment);
}

/* The block of that rank, which must be running if it is not the warp's own. */
sim_block *sim_visit_block(const sim_warp *w, uint32_t lane, uint32_t rank);

/* `space` is global, local or param. */
uint8_t *sim_unshared(const sim_warp *w, uint32_t lane, sim_space space, uint64_t address,
                      uint32_t size);

/* Exchanges the 16-byte chunks of each 128 bytes as TMA and wgmma do. `span` is 16 for no swizzle,
 * or else 32, 64 or 128. */
static inline uint32_t sim_swizzle(uint32_t address, uint32_t span)
{
    return address ^ (address >> 3 & (span - 16));
}

#endif
