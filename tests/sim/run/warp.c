/* The interpreter's loop. Lanes that branch apart become separate paths, which run one at a time
 * and merge when they reach the same instruction. */
#include "isa/barrier.h"
#include "isa/matrix.h"
#include "isa/tma.h"
#include "run/race.h"

/* A warp that spins on memory must let the others run. */
enum { BRANCHES_PER_TURN = 1 << 14 };

static void add_path(sim_warp *w, int pc, uint32_t mask)
{
    if (!mask)
        return;
    for (int i = 0; i < w->path_count; i++) {
        if (w->paths[i].pc == pc) {
            w->paths[i].mask |= mask;
            return;
        }
    }
    w->paths[w->path_count++] = (sim_path){pc, mask};
}

/* Removes and gives the first path that has a lane outside `stalled`. Its mask is 0 if none. */
static sim_path take_path(sim_warp *w, uint32_t stalled)
{
    const sim_instruction *code = w->cluster->program->code;
    int best = -1;
    for (int i = 0; i < w->path_count; i++) {
        if ((w->paths[i].mask & ~stalled) &&
            (best < 0 || code[w->paths[i].pc].rank < code[w->paths[best].pc].rank))
            best = i;
    }
    if (best < 0)
        return (sim_path){0};
    sim_path path = w->paths[best];
    w->paths[best] = w->paths[--w->path_count];
    return path;
}

static void exit_lanes(sim_warp *w, uint32_t mask)
{
    w->live &= ~mask;
    if (w->live)
        return;
    w->block->live_warps--;
    w->cluster->live_warps--;
    sim_barriers_notice_exit(w);
    if (w->block->live_warps == 0) {
        sim_tma_check_exit(w);
        sim_race_check_exit(w);
    }
}

static bool has_needed_lanes(const sim_warp *w, const sim_instruction *in, uint32_t mask)
{
    uint32_t needed = in->flow == SIM_MAY_STALL ? 0 : w->live;
    if (in->flow == SIM_NEEDS_WARP && w->live != SIM_ALL_LANES)
        sim_fault(w, -1, SIM_FAULT_INSTRUCTION, "only lanes 0x%08x remain, but all must take part",
                  w->live);
    if (in->flow == SIM_NEEDS_MEMBERS) {
        const uint32_t *members = SIM_ROW(uint32_t, in->operand_count - 1);
        uint32_t named = 0, absent = 0;
        SIM_EVERY_LANE (l) {
            named |= mask >> l & 1 ? members[l] : 0;
            absent |= ~members[l] & mask & 1u << l;
        }
        if (absent)
            sim_fault(w, (int)sim_first_lane(absent), SIM_FAULT_INSTRUCTION,
                      "the thread is not in its own member mask");
        needed &= named;
    }
    return (needed & ~mask) == 0;
}

/* Gives false if the lanes must wait. */
static bool try_to_run(sim_warp *w, const sim_instruction *in, uint32_t mask)
{
    if (!has_needed_lanes(w, in, mask))
        return false;
    w->stalled = false;
    in->run(w, in, mask);
    if (in->watched && !w->stalled)
        sim_watch_registers(w, in);
    return !w->stalled;
}

static void transfer_control(sim_warp *w, const sim_instruction *in, uint32_t mask)
{
    if (in->flow == SIM_EXIT) {
        exit_lanes(w, mask);
    } else if (in->flow == SIM_RETURN) {
        SIM_ACTIVE_LANES (l, mask)
            add_path(w, (int)SIM_ROW(uint32_t, 0)[l], 1u << l);
    } else {
        if (in->flow == SIM_CALL)
            in->run(w, in, mask);
        add_path(w, in->target, mask);
    }
}

/* Runs to the end of a basic block, and gives the lanes that stalled before it. */
static uint32_t run_path(sim_warp *w, sim_path path)
{
    const sim_instruction *code = w->cluster->program->code, *in = code + path.pc;
    const uint8_t *registers = w->registers;
    for (;; in++) {
        uint32_t mask = path.mask & (*(const uint32_t *)(registers + in->guard) ^ in->guard_flip);
        w->current = in;
        if (!mask) {
            /* Every lane skips it. */
        } else if (in->flow == SIM_PLAIN) {
            if (in->watched)
                sim_watch_registers(w, in);
            in->run(w, in, mask);
        } else if (in->flow <= SIM_EXIT) {
            transfer_control(w, in, mask);
            path.mask &= ~mask;
        } else if (!try_to_run(w, in, mask)) {
            int pc = (int)(in - code), before = w->path_count;
            w->cluster->progressed |= pc != path.pc || mask != path.mask;
            add_path(w, pc, mask);
            bool merged = w->path_count == before;
            add_path(w, pc + 1, path.mask & ~mask);
            return merged ? 0 : mask;
        }
        if (in->ends_block)
            break;
    }
    w->cluster->progressed = true;
    add_path(w, (int)(in - code) + 1, path.mask);
    return 0;
}

void sim_run_warp(sim_warp *w)
{
    sim_cluster *c = w->cluster;
    uint32_t stalled = 0;
    for (int turn = 0; turn < BRANCHES_PER_TURN; turn++) {
        sim_path path = take_path(w, stalled);
        if (!path.mask)
            return;
        stalled = (stalled & ~path.mask) | run_path(w, path);
    }
    c->branches += BRANCHES_PER_TURN;
    if (c->branches > c->launch->branch_limit)
        sim_fault(w, -1, SIM_FAULT_DEADLOCK,
                  "the block still loops after %llu branches (see CUTILE_SIM_BRANCH_LIMIT)",
                  (unsigned long long)c->branches);
    /* A spinning path must not starve the other lanes of its warp either. */
    sim_path spinning = take_path(w, stalled), other = take_path(w, stalled);
    add_path(w, spinning.pc, spinning.mask);
    if (other.mask)
        run_path(w, other);
}
