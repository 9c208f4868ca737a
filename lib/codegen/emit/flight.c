/* Tracks the wgmma groups in flight, oldest first. A slot is freed when its last reader has landed;
 * for a dot that overlaps the next trip of its loop, always in that trip. */
#include <string.h>

#include "codegen/emit/emitter.h"

enum { FIRST_TURN_BARRIER = 2, TURN_THREADS = 2 * CT_WARPGROUP * CT_WARP };

ct_flight *ct_flight_of(ct_emitter *e, const ct_value *value)
{
    for (int i = 0; i < e->flights.count; i++)
        if (e->flights.at[i].value == value)
            return &e->flights.at[i];
    return NULL;
}

static bool shares_next_group(const ct_emitter *e, int flight)
{
    return e->plan->ops[e->flights.at[flight].dot->id].dot->is_first_twin;
}

void ct_land(ct_emitter *e, int count)
{
    if (count == 0)
        return;
    count += shares_next_group(e, count - 1);
    int later_groups = 0;
    for (int i = count; i < e->flights.count; i++)
        later_groups += !shares_next_group(e, i);
    ct_m_wgmma_wait(e->m, later_groups);
    for (int i = 0; i < count; i++) {
        const ct_flight *flight = &e->flights.at[i];
        const ct_op_plan *plan = &e->plan->ops[flight->dot->id];
        if (flight->value) {
            const ct_held *held = &e->values[flight->value->id].tiles.at[0];
            ct_m_tie(e->m, (int)ct_register_count(held->layout, &flight->value->axes), held->regs);
        }
        for (int r = 0; flight->slots && r < plan->releases.count; r++)
            ct_release_slot(e, plan->releases.at[r], flight->slots[r],
                            flight->earlier_trip ? flight->earlier_trip : ct_bool(e, true));
    }
    e->flights.count -= count;
    memmove(e->flights.at, e->flights.at + count, (size_t)e->flights.count * sizeof(ct_flight));
}

void ct_land_value(ct_emitter *e, const ct_value *value)
{
    const ct_flight *flight = ct_flight_of(e, value);
    if (flight)
        ct_land(e, (int)(flight - e->flights.at) + 1);
}

void ct_resume_flights(ct_emitter *e, const ct_op *loop, ct_value *const *values, ct_reg *ran)
{
    const ct_region *body = loop->regions[0];
    CT_EACH_OP (op, body) {
        const ct_op_plan *plan = &e->plan->ops[op->id];
        if (!plan->dot || !plan->dot->overlaps)
            continue;
        ct_flight flight = {op, NULL, ran, CT_NEW_ARRAY(e->c, ct_reg *, plan->releases.count)};
        for (int i = 0; i < loop->result_count; i++)
            if (body->last->operands[1 + i] == op->results[0])
                flight.value = values[i];
        for (int r = 0; r < plan->releases.count; r++)
            flight.slots[r] = ct_previous_slot(e, plan->releases.at[r]);
        CT_PUSH(e->c, e->flights, flight);
    }
}

void ct_end_flights(ct_emitter *e)
{
    int count = e->flights.count;
    while (count > 0 && !e->flights.at[count - 1].earlier_trip &&
           e->plan->ops[e->flights.at[count - 1].dot->id].dot->overlaps)
        count--;
    ct_land(e, count);
    e->flights.count = 0;
}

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
