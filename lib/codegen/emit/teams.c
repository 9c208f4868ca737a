/* A thread block's place in its team. The launch chooses the team's shape, so that it divides the
 * grid. Ranks run along the plan's first team dimension, then its second. */
#include "codegen/emit/emitter.h"

ct_reg *ct_team_width(ct_emitter *e, int team)
{
    ct_slot slot = {CT_SLOT_TEAM, e->plan->teams.at[team], 0};
    return ct_m_cast(e->m, CT_U32, ct_kernel_argument(e, slot));
}

static ct_reg *size_below(ct_emitter *e, int team)
{
    ct_reg *size = ct_u32(e, 1);
    for (int i = 0; i < team; i++)
        size = ct_m_binary(e->m, CT_MUL, size, ct_team_width(e, i));
    return size;
}

ct_reg *ct_team_size(ct_emitter *e)
{
    return size_below(e, e->plan->teams.count);
}

/* The bit in which a rank differs from its partner's, or 0. */
static ct_reg *rank_bit(ct_emitter *e, int team)
{
    return ct_m_binary(e->m, CT_MUL, size_below(e, team),
                       ct_m_with(e->m, CT_SUB, ct_team_width(e, team), 1));
}

ct_reg *ct_team_place(ct_emitter *e, int team)
{
    return ct_m_with(e->m, CT_MIN,
                     ct_m_binary(e->m, CT_AND, ct_m_cluster_rank(e->m), rank_bit(e, team)), 1);
}

ct_reg *ct_team_partners(ct_emitter *e, int team)
{
    ct_reg *own = ct_m_cluster_rank(e->m);
    ct_reg *other = ct_m_binary(e->m, CT_XOR, own, rank_bit(e, team));
    return ct_m_binary(e->m, CT_OR, ct_m_binary(e->m, CT_SHL, ct_u32(e, 1), own),
                       ct_m_binary(e->m, CT_SHL, ct_u32(e, 1), other));
}
