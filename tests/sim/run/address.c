#include "run/address.h"

#include <inttypes.h>

sim_space sim_resolve_generic(uint64_t *address)
{
    uint64_t window = *address >> 32 << 32;
    sim_space space = window == SIM_SHARED_WINDOW  ? SIM_CLUSTER
                      : window == SIM_LOCAL_WINDOW ? SIM_LOCAL
                      : window == SIM_PARAM_WINDOW ? SIM_PARAM
                                                   : SIM_GLOBAL;
    if (space != SIM_GLOBAL)
        *address -= window;
    return space;
}

static void check_alignment(const sim_warp *w, uint32_t lane, const char *space, uint64_t address,
                            uint32_t alignment)
{
    if (address & (alignment - 1))
        sim_fault(w, (int)lane, SIM_FAULT_ALIGNMENT,
                  "misaligned %s access: address 0x%" PRIx64 " is not a multiple of %u", space,
                  address, alignment);
}

static sim_region region_of(sim_cluster *c, const sim_allocation *allocation)
{
    for (int i = 0; i < c->region_count; i++) {
        if (c->regions[i].allocation.address == allocation->address)
            return c->regions[i];
    }
    sim_region region = {*allocation, sim_zeroed(allocation->size / 16 + 1, sizeof(uint32_t))};
    *SIM_APPEND(c->regions, c->region_count) = region;
    return region;
}

void sim_report_changed_constant(const sim_warp *w, uint32_t lane, uint64_t address)
{
    sim_fault(w, (int)lane, SIM_FAULT_RACE,
              "global address 0x%" PRIx64 " is both written and read with ld.global.nc", address);
}

uint8_t *sim_global_slowly(const sim_warp *w, uint32_t lane, uint64_t address, uint64_t size,
                           uint32_t alignment)
{
    check_alignment(w, lane, "global", address, alignment);
    const sim_allocation *before = sim_memory_before(address);
    uint8_t *bytes = sim_memory_at(address, size);
    if (bytes) {
        w->cluster->recent = region_of(w->cluster, before);
        return bytes;
    }
    enum { NEAR = 1 << 19 };
    const sim_allocation *near = sim_memory_before(address + NEAR);
    if (!near)
        sim_fault(w, (int)lane, SIM_FAULT_ADDRESS,
                  "out-of-bounds global access: %" PRIu64 " bytes at 0x%" PRIx64, size, address);
    sim_fault(w, (int)lane, SIM_FAULT_ADDRESS,
              "out-of-bounds global access: %" PRIu64 " bytes at 0x%" PRIx64
              ", which is offset %" PRId64 " of an allocation of %" PRIu64 " bytes",
              size, address, (int64_t)(address - near->address), near->size);
}

sim_block *sim_visit_block(const sim_warp *w, uint32_t lane, uint32_t rank)
{
    const sim_cluster *c = w->cluster;
    if (rank >= (uint32_t)c->block_count)
        sim_fault(w, (int)lane, SIM_FAULT_ADDRESS,
                  "out-of-bounds shared access: the cluster has no block of rank %u", rank);
    sim_block *block = &c->blocks[rank];
    if (block == w->block)
        return block;
    if (!block->live_warps)
        sim_fault(w, (int)lane, SIM_FAULT_RACE,
                  "access to the shared memory of rank %u, which has exited", rank);
    if (c->barrier_phase == 0)
        sim_fault(w, (int)lane, SIM_FAULT_RACE,
                  "access to the shared memory of rank %u, which may not have started: there has "
                  "been no cluster barrier",
                  rank);
    return block;
}

sim_shared sim_shared_slowly(const sim_warp *w, uint32_t lane, sim_space space, uint64_t address,
                             uint32_t size, uint32_t alignment)
{
    if (space == SIM_GENERIC && (space = sim_resolve_generic(&address)) != SIM_CLUSTER)
        sim_fault(w, (int)lane, SIM_FAULT_ADDRESS, "0x%" PRIx64 " is not a shared address",
                  address);
    check_alignment(w, lane, "shared", address, alignment);
    uint32_t rank = space == SIM_CLUSTER ? (uint32_t)address >> SIM_RANK_SHIFT : w->block->rank;
    int64_t offset = (int32_t)((uint32_t)address - (rank << SIM_RANK_SHIFT) - SIM_SHARED_START);
    if (offset < 0 || offset + size > w->cluster->shared_bytes)
        sim_fault(w, (int)lane, SIM_FAULT_ADDRESS,
                  "out-of-bounds shared access: %u bytes at 0x%" PRIx64 ", which is offset %" PRId64
                  " of the block's %u bytes",
                  size, address, offset, w->cluster->shared_bytes);
    sim_block *block = sim_visit_block(w, lane, rank);
    if (block != w->block)
        block->visits[w->agent] = w->time;
    return (sim_shared){block, (uint32_t)offset};
}

uint8_t *sim_unshared(const sim_warp *w, uint32_t lane, sim_space space, uint64_t address,
                      uint32_t size)
{
    if (space == SIM_GLOBAL)
        return sim_global(w, lane, address, size, size);
    const sim_cluster *c = w->cluster;
    const char *name = space == SIM_LOCAL ? "local" : "parameter";
    uint64_t limit =
        space == SIM_LOCAL ? c->program->local_bytes : c->launch->kernel->parameter_bytes;
    check_alignment(w, lane, name, address, size);
    if (address > limit || size > limit - address)
        sim_fault(w, (int)lane, SIM_FAULT_ADDRESS,
                  "out-of-bounds %s access: %u bytes at 0x%" PRIx64, name, size, address);
    return (space == SIM_LOCAL ? w->local + lane * limit : c->launch->parameters) + address;
}
