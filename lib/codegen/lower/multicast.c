/* A thread block's place in its multicast cluster. The launch chooses the cluster's shape, so that
 * it divides the grid. Ranks run along the first of the config's dimensions, then its second, and
 * then through the parts of a split. */
#include "codegen/lower/lowering.h"

ct_reg *ct_multicast_width(ct_lowerer *l, int entry)
{
    ct_slot slot = {CT_SLOT_MULTICAST, l->config->multicast.at[entry], 0};
    return ct_m_cast(l->m, CT_U32, ct_kernel_argument(l, slot));
}

static ct_reg *size_below(ct_lowerer *l, int entry)
{
    ct_reg *size = ct_u32(l, 1);
    for (int i = 0; i < entry; i++)
        size = ct_m_binary(l->m, CT_MUL, size, ct_multicast_width(l, i));
    return size;
}

ct_reg *ct_multicast_size(ct_lowerer *l)
{
    return size_below(l, l->config->multicast.count);
}

ct_reg *ct_in_multicast_clusters(ct_lowerer *l, ct_reg *blocks)
{
    return ct_m_binary(l->m, CT_SHR, blocks, ct_m_with(l->m, CT_SHR, ct_multicast_size(l), 1));
}

ct_reg *ct_multicast_rank(ct_lowerer *l, ct_reg *member)
{
    if (!l->g->split)
        return member;
    ct_reg *high_bits = ct_m_binary(l->m, CT_SUB, ct_u32(l, 0), ct_multicast_size(l));
    return ct_m_binary(l->m, CT_OR, ct_m_binary(l->m, CT_AND, ct_m_cluster_rank(l->m), high_bits),
                       member);
}

ct_reg *ct_rank_of_part(ct_lowerer *l, ct_reg *part)
{
    ct_machine *m = l->m;
    ct_reg *size = ct_multicast_size(l);
    ct_reg *member = ct_m_binary(m, CT_AND, ct_m_cluster_rank(m), ct_m_with(m, CT_SUB, size, 1));
    return ct_m_binary(m, CT_ADD, ct_m_binary(m, CT_MUL, part, size), member);
}

/* The bit in which a rank differs from its partner's, or 0. */
static ct_reg *rank_bit(ct_lowerer *l, int entry)
{
    return ct_m_binary(l->m, CT_MUL, size_below(l, entry),
                       ct_m_with(l->m, CT_SUB, ct_multicast_width(l, entry), 1));
}

ct_reg *ct_multicast_place(ct_lowerer *l, int entry)
{
    return ct_m_with(l->m, CT_MIN,
                     ct_m_binary(l->m, CT_AND, ct_m_cluster_rank(l->m), rank_bit(l, entry)), 1);
}

ct_reg *ct_multicast_partners(ct_lowerer *l, int entry)
{
    ct_reg *own = ct_m_cluster_rank(l->m);
    ct_reg *other = ct_m_binary(l->m, CT_XOR, own, rank_bit(l, entry));
    return ct_m_binary(l->m, CT_OR, ct_m_binary(l->m, CT_SHL, ct_u32(l, 1), own),
                       ct_m_binary(l->m, CT_SHL, ct_u32(l, 1), other));
}
