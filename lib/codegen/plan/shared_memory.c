/* Decides what lives in shared memory, and where: rings, staged stores, barriers, then scratch. */
#include "codegen/plan/plan.h"

enum {
    MAX_TMA_SLOTS = 8,
    MAX_PIPELINED_SLOTS = 4,
    CONVERTED_SLOTS = 3,
    MAX_MEETINGS = 8,
    MAX_STORE_BOXES = 8
};

static int most_slots(const ct_plan *plan, const ct_ring *ring)
{
    if (ring->kind == CT_RING_SINGLE)
        return 1;
    if (!ring->loop) /* the second slot is for the next work item */
        return ring->last_use->regions[0] || plan->rings.count == 1 ? 2 : 1;
    int hint = ring->loop->stages ? ring->loop->stages : plan->kernel->stages;
    if (hint)
        return hint;
    /* Where threads convert the tiles, they are the limit, and a long queue only delays their
     * start. */
    for (int i = 0; i < plan->rings.count; i++)
        if (plan->rings.at[i]->streams.at[0]->read_by_threads && plan->dots.count)
            return CONVERTED_SLOTS;
    return ring->kind == CT_RING_TMA ? MAX_TMA_SLOTS : MAX_PIPELINED_SLOTS;
}

/* Lays everything out with at most `slots` in a loop's ring and `outer_slots` in the others, and
 * gives the bytes that this takes. */
static int64_t lay_out(ct_plan *plan, int slots, int outer_slots, int store_boxes)
{
    int64_t end = 0;
    for (int i = 0; i < plan->rings.count; i++) {
        ct_ring *ring = plan->rings.at[i];
        ring->slots = ct_min(ring->loop ? slots : outer_slots, most_slots(plan, ring));
        ring->offset = (int)end;
        end += (int64_t)ring->slots * ring->slot_bytes;
    }
    plan->store_boxes = plan->store_box_bytes ? store_boxes : 0;
    plan->store_offset = (int)end;
    end += (int64_t)plan->store_boxes * plan->store_box_bytes * ct_computing_warps(plan);
    for (int i = 0; i < plan->rings.count; i++) {
        ct_ring *ring = plan->rings.at[i];
        ring->barriers = (int)end;
        end += ring->kind == CT_RING_TMA ? 2 * ring->slots * CT_BARRIER_BYTES : 0;
    }
    plan->meeting_offset = (int)end;
    end += (int64_t)plan->meetings * CT_BARRIER_BYTES;
    plan->scratch_offset = (int)end;
    return end;
}

void ct_allocate_shared(ct_plan *plan, int scratch_bytes)
{
    int room = plan->options->target.shared_limit - scratch_bytes, slots = 1;
    plan->meetings = 0;
    for (ct_op *op = plan->kernel->body->first; op && plan->cluster > 1; op = ct_next_op(op))
        plan->meetings += op->code == CT_OP_REDUCE && plan->meetings < MAX_MEETINGS;
    for (int i = 0; i < plan->rings.count; i++)
        slots = ct_max(slots, most_slots(plan, plan->rings.at[i]));
    int outer_slots = lay_out(plan, 2, 2, 1) <= room ? 2 : 1;
    while (slots > 1 &&
           lay_out(plan, slots, outer_slots, slots > 2 && plan->crews == 1 ? 2 : 1) > room)
        slots--;
    int boxes = MAX_STORE_BOXES;
    while (lay_out(plan, slots, outer_slots, boxes) > room && boxes > 0)
        boxes--;
}
