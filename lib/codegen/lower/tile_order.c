/* From a work tile's number to its place in the partition. */
#include "codegen/choose/thresholds.h"
#include "codegen/lower/lowering.h"

ct_reg *ct_as_tile_number(ct_lowerer *l, ct_reg *x)
{
    return ct_m_cast(l->m, l->key->wide ? CT_U64 : CT_U32, x);
}

static ct_reg *tiles_along(ct_lowerer *l, int dimension)
{
    if (l->ragged_tiles[dimension])
        return l->ragged_tiles[dimension];
    return ct_as_tile_number(l, ct_kernel_argument(l, (ct_slot){CT_SLOT_TILES, dimension, 0}));
}

ct_reg *ct_tile_count(ct_lowerer *l)
{
    ct_reg *total = ct_as_tile_number(l, ct_u32(l, 1));
    for (int d = 0; d < l->kernel->partition.count; d++)
        total = ct_m_binary(l->m, CT_MUL, total, tiles_along(l, d));
    return total;
}

typedef struct {
    ct_reg *size;
    ct_reg *inverse; /* (2^32 - 1) / size; or NULL, if it would be used only once */
} base;

/* Tensor cores may idle between a persistent block's tiles, and a division takes hundreds of
 * cycles. */
static base base_of(ct_lowerer *l, ct_reg *size)
{
    if (!l->config->persistent || l->key->wide)
        return (base){size, NULL};
    return (base){size, ct_m_binary(l->m, CT_DIV, ct_u32(l, UINT32_MAX), size)};
}

/* Removes the lowest digit of `*number`, and gives it. */
static ct_reg *take_digit(ct_lowerer *l, ct_reg **number, base b)
{
    ct_machine *m = l->m;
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

/* A division would take as long as a small per-thread kernel's own work. */
static ct_reg *take_dimension(ct_lowerer *l, ct_reg **number, int dimension)
{
    ct_machine *m = l->m;
    if (l->kernel->kind != CT_SIMT_KERNEL || l->key->wide || l->ragged_tiles[dimension])
        return take_digit(l, number, base_of(l, tiles_along(l, dimension)));
    ct_reg *reciprocal = ct_kernel_argument(l, (ct_slot){CT_SLOT_RECIPROCAL, dimension, 0});
    ct_reg *product = ct_m_binary(m, CT_MUL, ct_m_cast(m, CT_U64, *number),
                                  ct_m_cast(m, CT_U64, ct_m_cast(m, CT_U32, reciprocal)));
    ct_reg *shift = ct_m_cast(m, CT_U32, ct_m_with(m, CT_SHR, reciprocal, 32)), *whole = *number;
    *number = ct_m_cast(m, CT_U32, ct_m_binary(m, CT_SHR, product, shift));
    return ct_m_binary(m, CT_SUB, whole,
                       ct_m_binary(m, CT_MUL, *number, tiles_along(l, dimension)));
}

/* The height of the raster group whose first row is `top`. Only the last can be lower than the
 * others. */
static base group_height(ct_lowerer *l, ct_reg *rows, ct_reg *top, ct_reg *height)
{
    ct_machine *m = l->m;
    ct_reg *left = ct_m_binary(m, CT_SUB, rows, top);
    base full = base_of(l, height);
    if (!full.inverse)
        return base_of(l, ct_m_binary(m, CT_MIN, height, left));
    ct_reg *last_row = ct_m_with(m, CT_SUB, rows, 1),
           *is_last = ct_m_binary(m, CT_LT, left, height);
    base last = base_of(l, ct_m_with(m, CT_ADD, take_digit(l, &last_row, full), 1));
    return (base){ct_m_select(m, is_last, last.size, full.size),
                  ct_m_select(m, is_last, last.inverse, full.inverse)};
}

/* Walks the last two dimensions down each raster group, then across. */
static void decode_raster_groups(ct_lowerer *l, ct_reg **number, int last)
{
    ct_machine *m = l->m;
    ct_reg *rows = tiles_along(l, last - 1), *columns = tiles_along(l, last);
    ct_reg *group = last > 1
                        ? take_digit(l, number, base_of(l, ct_m_binary(m, CT_MUL, rows, columns)))
                        : *number;
    ct_reg *height = ct_u32(l, l->config->raster_group);
    if (l->config->multicast.count && l->config->multicast.at[0] == last - 1 &&
        l->config->raster_group > 1)
        height = ct_m_binary(m, CT_SHR, height, ct_m_with(m, CT_SHR, ct_multicast_width(l, 0), 1));
    height = ct_m_binary(m, CT_MIN, rows, ct_as_tile_number(l, height));
    ct_reg *column = take_digit(l, &group, base_of(l, ct_m_binary(m, CT_MUL, height, columns)));
    ct_reg *top = ct_m_binary(m, CT_MUL, group, height);
    l->work_tile[last - 1] =
        ct_m_binary(m, CT_ADD, top, take_digit(l, &column, group_height(l, rows, top, height)));
    l->work_tile[last] = column;
}

/* Renumbers the grid's last work tiles so that all the long ones start before any short one.
 * Earlier tiles keep their order, in which neighbours share operands. */
static ct_reg *sort_last_tiles(ct_lowerer *l, ct_reg *number)
{
    ct_machine *m = l->m;
    ct_reg *along = tiles_along(l, l->config->longest_first), *total = ct_tile_count(l);
    ct_reg *sorted = ct_m_with(m, CT_MIN, total, CT_SORTED_TILES);
    ct_reg *rows = ct_m_with(m, CT_MAX, ct_m_binary(m, CT_DIV, sorted, along), 1);
    ct_reg *first = ct_m_binary(m, CT_SUB, total, ct_m_binary(m, CT_MUL, rows, along));
    ct_reg *column = ct_m_binary(m, CT_SUB, number, first);
    ct_reg *row = take_digit(l, &column, base_of(l, rows));
    ct_reg *place = ct_m_binary(m, CT_ADD, ct_m_binary(m, CT_MUL, row, along), column);
    return ct_m_select(m, ct_m_binary(m, CT_LT, number, first), number,
                       ct_m_binary(m, CT_ADD, first, place));
}

void ct_decode_tile(ct_lowerer *l, ct_reg *number)
{
    int d = l->kernel->partition.count - 1;
    if (l->config->longest_first > 0 && !l->config->persistent && !l->config->raster_group)
        number = sort_last_tiles(l, number);
    if (l->config->raster_group) {
        decode_raster_groups(l, &number, d);
        d -= 2;
    }
    for (; d >= 0; d--)
        l->work_tile[d] = d ? take_dimension(l, &number, d) : number;
    for (int entry = 0; entry < l->config->multicast.count; entry++) {
        ct_reg **index = &l->work_tile[l->config->multicast.at[entry]];
        *index = ct_m_binary(
            l->m, CT_ADD,
            ct_m_binary(l->m, CT_MUL, *index, ct_as_tile_number(l, ct_multicast_width(l, entry))),
            ct_as_tile_number(l, ct_multicast_place(l, entry)));
    }
    if (l->config->longest_first < 0)
        return;

    ct_reg **index = &l->work_tile[l->config->longest_first];
    ct_reg *last = ct_m_with(l->m, CT_SUB, tiles_along(l, l->config->longest_first), 1);
    if (!l->config->persistent) {
        *index = ct_m_binary(l->m, CT_SUB, last, *index);
        return;
    }
    /* Longest, shortest, second longest, …: each pair is as much work as any other. */
    ct_reg *half = ct_m_with(l->m, CT_SHR, *index, 1);
    *index = ct_m_select(l->m, ct_m_with(l->m, CT_EQ, ct_m_with(l->m, CT_AND, *index, 1), 0),
                         ct_m_binary(l->m, CT_SUB, last, half), half);
}

ct_reg *ct_pair_tiles(ct_lowerer *l, ct_reg *number, ct_reg *block, ct_reg *blocks)
{
    ct_machine *m = l->m;
    if (!l->config->persistent || l->config->longest_first < 0)
        return number;
    ct_reg *round = number, *total = ct_whole_tile_count(l);
    take_digit(l, &round, base_of(l, blocks));
    ct_reg *second = ct_m_with(m, CT_AND, round, 1);
    ct_reg *first = ct_m_binary(m, CT_MUL, ct_m_binary(m, CT_SUB, round, second), blocks);
    ct_reg *left = ct_m_binary(m, CT_MAX, ct_m_binary(m, CT_SUB, total, first), blocks);
    ct_reg *pairs = ct_m_binary(m, CT_SUB, left, blocks);
    ct_reg *within = ct_m_select(m, ct_m_binary(m, CT_LT, block, pairs),
                                 ct_m_binary(m, CT_ADD, block, second), pairs);
    return ct_m_binary(m, CT_ADD, ct_m_binary(m, CT_ADD, first, block), within);
}
