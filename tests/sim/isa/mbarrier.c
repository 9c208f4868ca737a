/* mbarriers. Their state lives beside shared memory, whose eight bytes only mark the place. */
#include "isa/barrier.h"
#include "ptx/decode.h"
#include "run/address.h"
#include "run/race.h"

#include <stdlib.h>

enum { MBARRIER_BYTES = 8, MAX_COUNT = (1 << 20) - 1 };

static sim_mbarrier *lookup(sim_shared place)
{
    sim_mbarrier *barrier = place.block->mbarriers;
    while (barrier && barrier->offset != place.offset)
        barrier = barrier->next;
    return barrier;
}

sim_mbarrier *sim_find_mbarrier(const sim_warp *w, uint32_t lane, sim_shared place)
{
    sim_mbarrier *barrier = lookup(place);
    if (!barrier || !barrier->expected)
        sim_fault(w, (int)lane, SIM_FAULT_RACE,
                  "shared-memory race or wrong address: no mbarrier has been initialised at 0x%x "
                  "of rank %u",
                  place.offset + SIM_SHARED_START, place.block->rank);
    sim_access access = sim_access_by(w, lane, SIM_BY_THREAD);
    sim_race_use_mbarrier(&access, place);
    return barrier;
}

void sim_mbarriers_discard(sim_block *block)
{
    while (block->mbarriers) {
        sim_mbarrier *barrier = block->mbarriers;
        block->mbarriers = barrier->next;
        free(barrier->arrivals);
        free(barrier->released);
        free(barrier);
    }
}

static void advance_if_complete(const sim_cluster *c, sim_mbarrier *barrier)
{
    if (barrier->pending || barrier->transactions)
        return;
    barrier->phase++;
    barrier->pending = barrier->expected;
    barrier->awaited = false;
    sim_clock_join(c, barrier->released, barrier->arrivals);
}

sim_access sim_mbarrier_begin_load(const sim_warp *w, uint32_t lane, sim_mbarrier *barrier,
                                   sim_means means)
{
    if (!barrier->agent)
        barrier->agent = sim_agent_create(w);
    return sim_async_access(w, lane, means, barrier->agent, ++barrier->loads);
}

void sim_mbarrier_deliver(const sim_cluster *c, sim_mbarrier *barrier, uint32_t load, int bytes)
{
    barrier->transactions -= bytes;
    barrier->arrivals[barrier->agent] = load;
    advance_if_complete(c, barrier);
}

static sim_shared place_of(const sim_warp *w, const sim_instruction *in, uint32_t lane)
{
    uint64_t address = sim_address(w, in, in->destination_count, lane);
    return sim_locate_shared(w, lane, in->space, address, MBARRIER_BYTES, MBARRIER_BYTES);
}

static int count_of(const sim_warp *w, const sim_instruction *in, int index, uint32_t lane,
                    uint32_t least)
{
    uint32_t count = SIM_ROW(uint32_t, index)[lane];
    if (count < least || count > MAX_COUNT)
        sim_fault(w, (int)lane, SIM_FAULT_INSTRUCTION, "an mbarrier cannot count %u", count);
    return (int)count;
}

SIM_HANDLER(initialise)
{
    SIM_ACTIVE_LANES (l, mask) {
        sim_shared place = place_of(w, in, l);
        sim_access access = sim_access_by(w, l, SIM_BY_MBARRIER_INIT);
        sim_race_write(&access, place, MBARRIER_BYTES, false);
        sim_mbarrier *barrier = lookup(place);
        if (!barrier) {
            barrier = sim_zeroed(1, sizeof *barrier);
            *barrier = (sim_mbarrier){.next = place.block->mbarriers,
                                      .offset = place.offset,
                                      .arrivals = sim_clock_create(w->cluster),
                                      .released = sim_clock_create(w->cluster)};
            place.block->mbarriers = barrier;
        }
        barrier->phase = 0;
        barrier->transactions = 0;
        barrier->pending = barrier->expected = count_of(w, in, 1, l, 1);
    }
}

SIM_HANDLER(invalidate)
{
    SIM_ACTIVE_LANES (l, mask)
        sim_find_mbarrier(w, l, place_of(w, in, l))->expected = 0;
}

SIM_HANDLER(expect_bytes)
{
    SIM_ACTIVE_LANES (l, mask) {
        sim_mbarrier *barrier = sim_find_mbarrier(w, l, place_of(w, in, l));
        barrier->transactions += count_of(w, in, 1, l, 0);
    }
}

/* `mode` is 1 if the count is of bytes to expect. The state that it gives is the phase. */
SIM_HANDLER(arrive)
{
    const sim_mbarrier *previous = NULL;
    SIM_ACTIVE_LANES (l, mask) {
        sim_shared place = place_of(w, in, l);
        sim_mbarrier *barrier = sim_find_mbarrier(w, l, place);
        int count = count_of(w, in, 2, l, !in->mode), arrivals = in->mode ? 1 : count;
        if (arrivals > barrier->pending)
            sim_fault(w, (int)l, SIM_FAULT_INSTRUCTION,
                      "too many arrivals at mbarrier 0x%x of rank %u: phase %u takes %d, and still "
                      "lacks %d bytes",
                      place.offset + SIM_SHARED_START, place.block->rank, barrier->phase,
                      barrier->expected, barrier->transactions);
        if (barrier != previous)
            sim_release(w, barrier->arrivals);
        if (place.block != w->block)
            place.block->visits[w->agent] = w->time - 1;
        previous = barrier;
        SIM_ROW(uint64_t, 0)[l] = barrier->phase;
        barrier->transactions += in->mode ? count : 0;
        barrier->pending -= arrivals;
        advance_if_complete(w->cluster, barrier);
    }
}

/* try_wait may wait for as long as it likes, and test_wait may not. */
SIM_HANDLER(test_phase)
{
    uint32_t passed = 0;
    uint64_t previous = UINT64_MAX;
    sim_mbarrier *barrier = NULL;
    bool acquired = false;
    SIM_ACTIVE_LANES (l, mask) {
        uint64_t address = sim_address(w, in, 1, l);
        if (!barrier || address != previous) {
            barrier = sim_find_mbarrier(w, l, place_of(w, in, l));
            previous = address;
            acquired = false;
        }
        uint64_t parity = sim_get(w, in, 2, in->wide_data, l);
        if (parity > 1 && !in->wide_data)
            sim_fault(w, (int)l, SIM_FAULT_INSTRUCTION, "a parity must be 0 or 1, not %u",
                      (unsigned)parity);
        if ((parity ^ barrier->phase) & 1) {
            if (!acquired)
                sim_clock_join(w->cluster, w->clock, barrier->released);
            acquired = true;
            passed |= 1u << l;
            continue;
        }
        barrier->awaited = true;
        if (in->flow == SIM_MAY_STALL) {
            w->stalled = true;
            return;
        }
    }
    sim_set_predicate(w, in, 0, mask, passed);
}

static void decode_wait(sim_parser *p, bool may_stall)
{
    sim_instruction *in = p->in;
    if (may_stall) {
        sim_need_target(p, 90);
        in->flow = SIM_MAY_STALL;
    }
    in->wide_data = !sim_take(p, "parity");
    in->run = test_phase;
    sim_define_next(p, SIM_PRED);
    sim_use_address(p, sim_next(p));
    sim_use_next(p, in->wide_data ? SIM_B64 : SIM_B32, 1);
    if (may_stall && sim_has_next(p))
        sim_use_next(p, SIM_B32, 1);
}

void sim_decode_mbarrier(sim_parser *p)
{
    enum { INIT, INVAL, ARRIVE, EXPECT_TX, TEST_WAIT, TRY_WAIT };
    static sim_handler *const handlers[] = {initialise, invalidate, arrive, expect_bytes};
    sim_instruction *in = p->in;
    int action = sim_require_one(p, "init inval arrive expect_tx test_wait try_wait");
    sim_take_ordering(p);
    in->space = sim_take_space(p);
    sim_require(p, "b64");
    if (in->space == SIM_CLUSTER && action != ARRIVE && action != EXPECT_TX)
        sim_unknown(p);
    if (action >= TEST_WAIT) {
        decode_wait(p, action == TRY_WAIT);
        return;
    }
    in->run = handlers[action];
    in->mode = action == ARRIVE && sim_take(p, "expect_tx");
    if (in->mode || action == EXPECT_TX)
        sim_need_target(p, 90);
    if (action == ARRIVE)
        sim_define_next(p, SIM_B64);
    sim_use_address(p, sim_next(p));
    if (action == ARRIVE && !in->mode && !sim_has_next(p))
        sim_use_constant(p, 1, SIM_B32);
    else if (action != INVAL)
        sim_use_next(p, SIM_B32, 1);
}
