/* Named barriers, the cluster barrier and fences. */
#include "isa/barrier.h"

#include "ptx/decode.h"
#include "run/race.h"

static void open_if_full(const sim_cluster *c, sim_block *block, sim_named_barrier *barrier)
{
    int expected = barrier->expected ? barrier->expected : block->live_warps * SIM_LANES;
    if (!barrier->arrived || barrier->arrived < expected)
        return;
    SIM_ACTIVE_LANES (index, barrier->waiting) {
        sim_clock_join(c, block->warps[index].clock, barrier->clock);
        block->warps[index].meeting = SIM_RELEASED;
    }
    sim_clock_clear(c, barrier->clock);
    *barrier = (sim_named_barrier){.clock = barrier->clock};
}

static void arrive_at_named(sim_warp *w, const sim_instruction *in, uint32_t mask, bool waits)
{
    uint32_t lane = sim_first_lane(mask), id = SIM_ROW(uint32_t, 0)[lane];
    uint32_t threads = in->operand_count == 2 ? SIM_ROW(uint32_t, 1)[lane] : 0;
    if (id >= SIM_NAMED_BARRIERS)
        sim_fault(w, -1, SIM_FAULT_INSTRUCTION, "there is no barrier %u", id);
    if (threads % SIM_LANES || (in->operand_count == 2 && !threads))
        sim_fault(w, -1, SIM_FAULT_INSTRUCTION, "a barrier cannot count %u threads", threads);
    SIM_ACTIVE_LANES (l, mask) {
        if (SIM_ROW(uint32_t, 0)[l] != id)
            sim_fault(w, (int)l, SIM_FAULT_INSTRUCTION, "a warp's lanes name different barriers");
    }
    sim_named_barrier *barrier = &w->block->barriers[id];
    int everyone = w->cluster->warps_per_block * SIM_LANES;
    int before = barrier->expected ? barrier->expected : everyone;
    if (barrier->arrived && before != (threads ? (int)threads : everyone))
        sim_fault(w, -1, SIM_FAULT_INSTRUCTION, "barrier %u is already counting to %d threads", id,
                  before);
    barrier->expected = (int)threads;
    barrier->arrived += SIM_LANES;
    barrier->waiting |= (uint32_t)waits << w->index;
    sim_release(w, barrier->clock);
    open_if_full(w->cluster, w->block, barrier);
}

SIM_HANDLER(named_arrive)
{
    arrive_at_named(w, in, mask, false);
}

SIM_HANDLER(named_sync)
{
    if (sim_join_meeting(w))
        arrive_at_named(w, in, mask, true);
    sim_leave_meeting(w);
}

SIM_HANDLER(sync_warp)
{
    sim_order_lanes(w);
}

static void open_cluster_barrier_if_full(sim_cluster *c)
{
    bool awaited = false;
    for (const sim_warp *w = c->warps; w < c->warps + c->warp_count; w++) {
        if (w->live && w->cluster_arrivals == c->barrier_phase)
            return;
        awaited |= w->cluster_arrivals > c->barrier_phase;
    }
    if (awaited) {
        c->barrier_phase++;
        sim_clock_join(c, c->barrier_released, c->barrier_arrivals);
    }
}

/* `mode` is 1 if it is relaxed, and then only a fence before it releases anything. */
SIM_HANDLER(cluster_arrive)
{
    if (w->cluster_arrivals != w->cluster_waits)
        sim_fault(w, -1, SIM_FAULT_INSTRUCTION,
                  "a second arrival at the cluster barrier, with no "
                  "wait between");
    w->cluster_arrivals++;
    if (!in->mode || w->has_fenced)
        sim_release(w, w->cluster->barrier_arrivals);
    w->has_fenced = false;
    open_cluster_barrier_if_full(w->cluster);
}

SIM_HANDLER(cluster_wait)
{
    if (w->cluster_arrivals == w->cluster_waits || w->cluster->barrier_phase == w->cluster_waits) {
        w->stalled = true;
        return;
    }
    w->cluster_waits++;
    sim_clock_join(w->cluster, w->clock, w->cluster->barrier_released);
}

void sim_barriers_notice_exit(sim_warp *w)
{
    for (int i = 0; i < SIM_NAMED_BARRIERS; i++)
        open_if_full(w->cluster, w->block, &w->block->barriers[i]);
    open_cluster_barrier_if_full(w->cluster);
}

static void decode_bar(sim_parser *p)
{
    sim_instruction *in = p->in;
    in->flow = SIM_NEEDS_LIVE;
    sim_take(p, "aligned");
    if (sim_take(p, "warp")) {
        sim_require(p, "sync");
        in->flow = SIM_NEEDS_MEMBERS;
        in->run = sync_warp;
        sim_use_next(p, SIM_B32, 1);
    } else if (sim_take(p, "cluster")) {
        sim_need_target(p, 90);
        bool waits = sim_require_one(p, "arrive wait");
        in->mode = sim_take_one(p, waits ? "acquire" : "release relaxed") == 1;
        in->run = waits ? cluster_wait : cluster_arrive;
    } else {
        sim_take(p, "cta");
        bool waits = sim_require_one(p, "arrive sync");
        in->run = waits ? named_sync : named_arrive;
        sim_use_next(p, SIM_B32, waits && p->argument_count == 1 ? 1 : 2);
    }
}

SIM_HANDLER(nothing)
{
}

SIM_HANDLER(pass)
{
    sim_set_predicate(w, in, 0, mask, SIM_ALL_LANES);
}

void sim_omit(sim_parser *p)
{
    sim_instruction *in = p->in;
    bool is_test = in->destination_count == 1 && p->registers[p->operands[0]].bits == 1;
    in->run = sim_named(p, "mbarrier") && is_test ? pass : nothing;
    in->flow = SIM_PLAIN;
}

SIM_HANDLER(fence_proxy)
{
    sim_fence_proxy(w);
}

SIM_HANDLER(fence_memory)
{
    w->has_fenced = true;
}

static void decode_fence(sim_parser *p)
{
    if (sim_take(p, "proxy")) {
        sim_need_target(p, 90);
        sim_require(p, "async");
        p->in->run = sim_take_space(p) == SIM_GLOBAL ? nothing : fence_proxy;
        return;
    }
    if (sim_take(p, "mbarrier_init"))
        sim_need_target(p, 90);
    sim_take(p, "gl");
    sim_take_ordering(p);
    p->in->run = fence_memory;
}

/* Instructions that change only the speed. */
static bool decode_hint(sim_parser *p)
{
    if (sim_named(p, "prefetch")) {
        if (sim_require_one(p, "L1 L2 tensormap") == 2)
            sim_need_target(p, 90);
        sim_take_space(p);
        sim_use_address(p, sim_next(p));
    } else if (sim_named(p, "nanosleep")) {
        sim_require(p, "u32");
        sim_use_next(p, SIM_U32, 1);
    } else if (sim_named(p, "griddepcontrol")) {
        sim_need_target(p, 90);
        sim_require_one(p, "launch_dependents wait");
    } else {
        return false;
    }
    p->in->run = nothing;
    return true;
}

bool sim_decode_barrier(sim_parser *p)
{
    if (sim_named(p, "bar") || sim_named(p, "barrier"))
        decode_bar(p);
    else if (sim_named(p, "mbarrier"))
        sim_decode_mbarrier(p);
    else if (sim_named(p, "fence") || sim_named(p, "membar"))
        decode_fence(p);
    else
        return decode_hint(p);
    return true;
}
