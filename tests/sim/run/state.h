/* A running kernel. Clusters run one after another, and their warps take turns. */
#ifndef SIM_RUN_STATE_H
#define SIM_RUN_STATE_H

#include "ptx/program.h"
#include "run/launch.h"
#include "run/memory.h"

#include <setjmp.h>

/* Generic addresses of the other spaces. The simulator's global addresses lie above them. */
#define SIM_SHARED_WINDOW (UINT64_C(0x100) << 32)
#define SIM_LOCAL_WINDOW (UINT64_C(0x101) << 32)
#define SIM_PARAM_WINDOW (UINT64_C(0x102) << 32)

enum {
    SIM_SHARED_START = 1024, /* the system reserves what lies before */
    SIM_RANK_SHIFT = 24,     /* a shared address holds its block's rank in the cluster */
    SIM_NAMED_BARRIERS = 16,
    SIM_GROUP_WARPS = 4,
    SIM_MAX_WARPS = 32,
    SIM_WGMMA_GROUPS = 64,
};

typedef struct sim_cluster sim_cluster;
typedef struct sim_block sim_block;

/* A vector clock: for each agent, the time up to which its accesses are known to be over. */
typedef uint32_t *sim_clock;

/* Lanes of a warp that are at the same instruction. */
typedef struct {
    int pc;
    uint32_t mask;
} sim_path;

typedef struct {
    sim_block *block;
    uint32_t offset;
} sim_shared;

/* One lane's cp.async. */
typedef struct {
    const uint8_t *source;
    uint32_t offset, group;
    int line;
    uint8_t lane, size, source_size;
} sim_copy;

typedef struct sim_transfer sim_transfer; /* a TMA load or store */

/* What wgmma has to do with one register. Times count the warp's wgmmas and fences. */
typedef struct {
    uint32_t accumulating_until, read_until, written_at_fence;
} sim_hold;

struct sim_warp {
    uint8_t *registers;
    uint8_t *local;
    sim_cluster *cluster;
    sim_block *block;
    int index;
    const sim_instruction *current;

    uint32_t live;
    sim_path paths[SIM_LANES];
    int path_count;
    bool stalled; /* set by a handler, to run the instruction again later */
    enum { SIM_RUNNING, SIM_PARKED, SIM_RELEASED } meeting;

    int agent;
    uint32_t time;
    sim_clock clock;
    bool has_fenced; /* since it last arrived at the cluster barrier */
    uint32_t cluster_arrivals, cluster_waits;
    int register_budget;

    sim_copy *copies;
    int copy_count;
    uint32_t copy_groups[SIM_LANES], store_groups[SIM_LANES];
    int store_agents[SIM_LANES];

    sim_hold *holds;
    uint32_t wgmmas_issued, wgmmas_done, wgmma_fences;
    uint32_t wgmma_groups[SIM_WGMMA_GROUPS], wgmma_group_count;
};

typedef struct {
    int arrived, expected; /* threads; 0 expects all that have not exited */
    uint32_t waiting;      /* warps */
    sim_clock clock;
} sim_named_barrier;

typedef struct sim_mbarrier {
    struct sim_mbarrier *next;
    uint32_t offset, phase;
    int expected, pending, transactions;
    int agent; /* of the TMA loads that signal it */
    uint32_t loads;
    bool awaited;
    sim_clock arrivals, released;
} sim_mbarrier;

typedef struct {
    int agent, arrived;
    const sim_instruction *instruction;
} sim_warpgroup;

struct sim_block {
    unsigned id[3], rank;
    sim_warp *warps;
    int live_warps;
    uint8_t *shared; /* offset 0 has the address SIM_SHARED_START */
    struct sim_shadow *shadow;
    sim_named_barrier barriers[SIM_NAMED_BARRIERS];
    sim_mbarrier *mbarriers;
    sim_warpgroup warpgroups[SIM_MAX_WARPS / SIM_GROUP_WARPS];
    int spare_registers;
    sim_clock visits; /* accesses by other blocks */
};

/* An allocation that the launch has used. Each word of `marks` covers 16 of its bytes: the low half
 * says which have been written, and the high half which were read as unchanging. */
typedef struct {
    sim_allocation allocation;
    uint32_t *marks;
} sim_region;

struct sim_cluster {
    const sim_launch *launch;
    const sim_program *program;
    sim_block *blocks;
    sim_warp *warps;
    int block_count, warp_count, warps_per_block, live_warps;
    uint32_t dynamic_shared_offset, shared_bytes;

    int agent_count, agent_capacity;
    sim_clock scratch_clock;

    uint32_t barrier_phase;
    sim_clock barrier_arrivals, barrier_released;

    sim_transfer *transfers; /* oldest first */
    uint32_t stores_issued;

    sim_region *regions, recent; /* `recent` is that of the last global access */
    int region_count;

    bool progressed;
    uint64_t branches, random;

    jmp_buf on_fault;
    sim_outcome *outcome;
};

/* Ends the launch. `lane` is -1 for the whole warp. */
_Noreturn void sim_fault(const sim_warp *w, int lane, sim_fault_kind kind, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

/* Registers. Each has a value for every lane: 64 bits for the widest and otherwise 32, of which
 * readers ignore those beyond their type. A predicate is one mask. */

#define SIM_ROW(type, index) ((type *)(w->registers + in->operands[index]))
#define SIM_PREDICATE_AT(index) (*SIM_ROW(uint32_t, index))

#define SIM_EVERY_LANE(lane) for (int lane = 0; lane < SIM_LANES; lane++)
#define SIM_ACTIVE_LANES(lane, mask)                                         \
    for (uint32_t lane##_left = (mask), lane;                                \
         lane##_left && (lane = (uint32_t)__builtin_ctz(lane##_left), true); \
         lane##_left &= lane##_left - 1)

#define SIM_HANDLER(name)                                               \
    static void name(sim_warp *w __attribute__((unused)),               \
                     const sim_instruction *in __attribute__((unused)), \
                     uint32_t mask __attribute__((unused)))

/* Sets a destination's active lanes. The expression is computed for every lane `l`. */
#define SIM_SET(type, index, expression)                              \
    do {                                                              \
        type results[SIM_LANES], *destination = SIM_ROW(type, index); \
        SIM_EVERY_LANE (l)                                            \
            results[l] = (type)(expression);                          \
        if (mask == SIM_ALL_LANES)                                    \
            __builtin_memcpy(destination, results, sizeof results);   \
        else                                                          \
            SIM_ACTIVE_LANES (l, mask)                                \
                destination[l] = results[l];                          \
    } while (0)

static inline void sim_set_predicate(sim_warp *w, const sim_instruction *in, int index,
                                     uint32_t mask, uint32_t value)
{
    SIM_PREDICATE_AT(index) = (SIM_PREDICATE_AT(index) & ~mask) | (value & mask);
}

static inline uint64_t sim_get(const sim_warp *w, const sim_instruction *in, int index, bool wide,
                               uint32_t lane)
{
    return wide ? SIM_ROW(uint64_t, index)[lane] : SIM_ROW(uint32_t, index)[lane];
}

static inline void sim_put(sim_warp *w, const sim_instruction *in, int index, bool wide,
                           uint32_t lane, uint64_t value)
{
    if (wide)
        SIM_ROW(uint64_t, index)[lane] = value;
    else
        SIM_ROW(uint32_t, index)[lane] = (uint32_t)value;
}

static inline uint32_t sim_first_lane(uint32_t mask)
{
    return (uint32_t)__builtin_ctz(mask);
}

/* The low bits of a value, extended as its type says. */
static inline uint64_t sim_extend(uint64_t value, sim_type type)
{
    int spare = 64 - sim_types[type].bits;
    value <<= spare;
    return sim_types[type].kind == SIM_SIGNED ? (uint64_t)((int64_t)value >> spare)
                                              : value >> spare;
}

/* For instructions at which warps meet. Joining gives true only the first time, and leaving stalls
 * the warp until something has set it to SIM_RELEASED. */
static inline bool sim_join_meeting(sim_warp *w)
{
    if (w->meeting != SIM_RUNNING)
        return false;
    w->meeting = SIM_PARKED;
    w->cluster->progressed = true;
    return true;
}

static inline void sim_leave_meeting(sim_warp *w)
{
    if (w->meeting == SIM_RELEASED)
        w->meeting = SIM_RUNNING;
    else
        w->stalled = true;
}

/* Runs a warp until every lane is stalled or has exited, or it has had a long turn. */
void sim_run_warp(sim_warp *w);

#endif
