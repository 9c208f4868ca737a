/* From a work item's number to its place in the partition. */
#include "codegen/emit/emitter.h"

ct_reg *ct_as_item(ct_emitter *e, ct_reg *x)
{
    return ct_m_cast(e->m, e->plan->key->wide ? CT_U64 : CT_U32, x);
}

static ct_reg *items_along(ct_emitter *e, int dimension)
{
    return ct_as_item(e, ct_kernel_argument(e, (ct_slot){CT_SLOT_ITEMS, dimension, 0}));
}

ct_reg *ct_item_count(ct_emitter *e)
{
    ct_reg *total = ct_as_item(e, ct_u32(e, 1));
    for (int d = 0; d < e->kernel->partition.count; d++)
        total = ct_m_binary(e->m, CT_MUL, total, items_along(e, d));
    return total;
}

typedef struct {
    ct_reg *size;
    ct_reg *inverse; /* (2^32 - 1) / size; or NULL, if it would be used only once */
} base;

/* Tensor cores may idle between a persistent block's items, and a division takes hundreds of
 * cycles. */
static base base_of(ct_emitter *e, ct_reg *size)
{
    if (!e->plan->persistent || e->plan->key->wide)
        return (base){size, NULL};
    return (base){size, ct_m_binary(e->m, CT_DIV, ct_u32(e, UINT32_MAX), size)};
}

/* Removes the lowest digit of `*number`, and gives it. */
static ct_reg *take_digit(ct_emitter *e, ct_reg **number, base b)
{
    ct_machine *m = e->m;
    ct_reg *rest = b.inverse ? ct_m_binary(m, CT_MULHI, *number, b.inverse)
                             : ct_m_binary(m, CT_DIV, *number, b.size);
    ct_reg *digit = ct_m_binary(m, CT_SUB, *number, ct_m_binary(m, CT_MUL, rest, b.size));
    if (b.inverse) { /* below 2^31, that quotient is at most one short */
        ct_reg *is_short = ct_m_binary(m, CT_LE, b.size, digit);
        rest = ct_m_select(m, is_short, ct_m_with(m, CT_ADD, rest, 1), rest);
        digit = ct_m_select(m, is_short, ct_m_binary(m, CT_SUB, digit, b.size), digit);
    }
    *number = rest;
    return digit;
}

/* The height of the band whose first row is `top`. Only the last can be lower than the others. */
static base band_height(ct_emitter *e, ct_reg *rows, ct_reg *top, ct_reg *height)
{
    ct_machine *m = e->m;
    ct_reg *left = ct_m_binary(m, CT_SUB, rows, top);
    base full = base_of(e, height);
    if (!full.inverse)
        return base_of(e, ct_m_binary(m, CT_MIN, height, left));
    ct_reg *last_row = ct_m_with(m, CT_SUB, rows, 1),
           *is_last = ct_m_binary(m, CT_LT, left, height);
    base last = base_of(e, ct_m_with(m, CT_ADD, take_digit(e, &last_row, full), 1));
    return (base){ct_m_select(m, is_last, last.size, full.size),
                  ct_m_select(m, is_last, last.inverse, full.inverse)};
}

/* Walks the last two dimensions down each band, then across. */
static void decode_bands(ct_emitter *e, ct_reg **item, int last)
{
    ct_machine *m = e->m;
    ct_reg *rows = items_along(e, last - 1), *columns = items_along(e, last);
    ct_reg *band =
        last > 1 ? take_digit(e, item, base_of(e, ct_m_binary(m, CT_MUL, rows, columns))) : *item;
    ct_reg *height = ct_u32(e, e->plan->order.band);
    if (e->plan->teams.count && e->plan->teams.at[0] == last - 1 && e->plan->order.band > 1)
        height = ct_m_binary(m, CT_SHR, height, ct_m_with(m, CT_SHR, ct_team_width(e, 0), 1));
    height = ct_m_binary(m, CT_MIN, rows, ct_as_item(e, height));
    ct_reg *column = take_digit(e, &band, base_of(e, ct_m_binary(m, CT_MUL, height, columns)));
    ct_reg *top = ct_m_binary(m, CT_MUL, band, height);
    e->items[last - 1] =
        ct_m_binary(m, CT_ADD, top, take_digit(e, &column, band_height(e, rows, top, height)));
    e->items[last] = column;
}

void ct_decode_item(ct_emitter *e, ct_reg *item)
{
    const ct_item_order *order = &e->plan->order;
    int d = e->kernel->partition.count - 1;
    if (order->band) {
        decode_bands(e, &item, d);
        d -= 2;
    }
    for (; d >= 0; d--)
        e->items[d] = d ? take_digit(e, &item, base_of(e, items_along(e, d))) : item;
    for (int team = 0; team < e->plan->teams.count; team++) {
        ct_reg **index = &e->items[e->plan->teams.at[team]];
        *index = ct_m_binary(
            e->m, CT_ADD, ct_m_binary(e->m, CT_MUL, *index, ct_as_item(e, ct_team_width(e, team))),
            ct_as_item(e, ct_team_place(e, team)));
    }
    if (order->longest_first < 0)
        return;

    ct_reg **index = &e->items[order->longest_first];
    ct_reg *last = ct_m_with(e->m, CT_SUB, items_along(e, order->longest_first), 1);
    if (!e->plan->persistent) {
        *index = ct_m_binary(e->m, CT_SUB, last, *index);
        return;
    }
    /* Longest, shortest, second longest, …: each pair is as much work as any other. */
    ct_reg *half = ct_m_with(e->m, CT_SHR, *index, 1);
    *index = ct_m_select(e->m, ct_m_with(e->m, CT_EQ, ct_m_with(e->m, CT_AND, *index, 1), 0),
                         ct_m_binary(e->m, CT_SUB, last, half), half);
}

ct_reg *ct_pair_items(ct_emitter *e, ct_reg *item, ct_reg *block, ct_reg *blocks)
{
    ct_machine *m = e->m;
    if (!e->plan->persistent || e->plan->order.longest_first < 0)
        return item;
    ct_reg *round = item, *total = ct_item_count(e);
    take_digit(e, &round, base_of(e, blocks));
    ct_reg *second = ct_m_with(m, CT_AND, round, 1);
    ct_reg *first = ct_m_binary(m, CT_MUL, ct_m_binary(m, CT_SUB, round, second), blocks);
    ct_reg *left = ct_m_binary(m, CT_MAX, ct_m_binary(m, CT_SUB, total, first), blocks);
    ct_reg *pairs = ct_m_binary(m, CT_SUB, left, blocks);
    ct_reg *within = ct_m_select(m, ct_m_binary(m, CT_LT, block, pairs),
                                 ct_m_binary(m, CT_ADD, block, second), pairs);
    return ct_m_binary(m, CT_ADD, ct_m_binary(m, CT_ADD, first, block), within);
}
