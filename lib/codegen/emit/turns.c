/* Warpgroups that take turns at the tensor cores. */
#include "codegen/emit/emitter.h"

enum { FIRST_TURN_BARRIER = 2, TURN_THREADS = 2 * CT_WARPGROUP * CT_WARP };

static ct_reg *warpgroup(ct_emitter *e)
{
    return ct_m_with(e->m, CT_DIV, e->block_warp, CT_WARPGROUP);
}

void ct_take_turn(ct_emitter *e)
{
    if (e->plan->takes_turns)
        ct_m_barrier(e->m, ct_m_with(e->m, CT_ADD, warpgroup(e), FIRST_TURN_BARRIER), TURN_THREADS);
}

void ct_pass_turn(ct_emitter *e)
{
    if (!e->plan->takes_turns)
        return;
    ct_reg *next = ct_m_with(e->m, CT_REM, ct_m_with(e->m, CT_ADD, warpgroup(e), 1),
                             ct_computing_warps(e->plan) / CT_WARPGROUP);
    ct_m_barrier_arrive(e->m, ct_m_with(e->m, CT_ADD, next, FIRST_TURN_BARRIER), TURN_THREADS);
}

/* A barrier's phase tells only one lap of its ring from the next, so a crew may not wait on it
 * until the other has taken its last slot. */
void ct_take_crew_turn(ct_emitter *e, const ct_op *op)
{
    if (e->plan->crews > 1 && !e->is_producer && op == e->plan->first_ring_user)
        ct_take_turn(e);
}

void ct_pass_crew_turn(ct_emitter *e, const ct_op *op)
{
    if (e->plan->crews > 1 && !e->is_producer && op == e->plan->last_ring_user)
        ct_pass_turn(e);
}

static void in_one_warpgroup(ct_emitter *e, ct_reg *number, void (*emit)(ct_emitter *))
{
    if (!e->plan->takes_turns)
        return;
    ct_m_branch *branch = ct_m_if(e->m, ct_m_binary(e->m, CT_EQ, warpgroup(e), number));
    emit(e);
    ct_m_end_if(e->m, branch, 0, NULL);
}

void ct_start_turns(ct_emitter *e)
{
    in_one_warpgroup(e, ct_u32(e, ct_computing_warps(e->plan) / CT_WARPGROUP - 1), ct_pass_turn);
}

void ct_end_turns(ct_emitter *e, ct_reg *next_warpgroup)
{
    in_one_warpgroup(e, next_warpgroup, ct_take_turn);
}

static bool is_staggered(const ct_emitter *e, const ct_op *loop)
{
    return !e->is_producer && e->plan->staggered_trips && loop == e->plan->last_ring_user;
}

/* Only a loop that laps its ring is staggered. The leader then cannot reach the barrier again
 * before the follower has passed it. */
static ct_reg *takes_part_as(ct_emitter *e, int group, ct_reg *trips)
{
    return ct_and(e, ct_m_with(e->m, CT_EQ, warpgroup(e), group),
                  ct_m_binary(e->m, CT_LT,
                              ct_m_int(e->m, ct_reg_type(trips), e->plan->staggered_ring->slots),
                              trips));
}

void ct_fall_behind(ct_emitter *e, const ct_op *loop, const ct_counters *at)
{
    if (!is_staggered(e, loop))
        return;
    int lead = e->plan->staggered_trips;
    ct_reg *follows = takes_part_as(e, 1, ct_m_with(e->m, CT_ADD, at->trip, lead));
    ct_m_branch *branch =
        ct_m_if(e->m, ct_and(e, follows, ct_has_trips_left(e, loop, at, lead - 1)));
    ct_m_barrier(e->m, ct_u32(e, FIRST_TURN_BARRIER), TURN_THREADS);
    ct_m_end_if(e->m, branch, 0, NULL);
}

void ct_end_lead(ct_emitter *e, const ct_op *loop, ct_reg *trips)
{
    if (!is_staggered(e, loop))
        return;
    ct_m_branch *branch = ct_m_if(e->m, takes_part_as(e, 0, trips));
    ct_m_barrier_arrive(e->m, ct_u32(e, FIRST_TURN_BARRIER), TURN_THREADS);
    ct_m_end_if(e->m, branch, 0, NULL);
}
