/* Finds a work tile's segment, with no workspace.
 *
 * A segment's place is its number, its cut, and its `before`: the work tiles of the segments before
 * it. A warp goes from one place to those of the next 32 segments or more with two scans, a maximum
 * for the cuts and a sum for the tiles. That is a window.
 *
 * At its start, a thread block shares all the segments among its warps, and notes 256 evenly spaced
 * places in a table. With no more segments than that, the table answers every search. With more, a
 * warp goes on by windows from the nearest entry, or from where its last search ended if that is
 * nearer.
 *
 * A per-thread kernel whose last warp is short has single threads do what warps do here. */
#include "codegen/lower/lowering.h"

enum {
    SCAN_RUN = 8,   /* the segments that each lane takes of a window, in the first scan */
    SEARCH_RUN = 4, /* and in a search, if the role has registers to spare */
    SEARCH_WAYS = 16,
};

typedef struct {
    ct_lowerer *l;
    ct_machine *m;
    const ct_segment_table *table;
    int lanes, warps;
    ct_reg *lane, *warp;           /* u32 */
    ct_reg *count, *limit, *shift; /* 2^shift segments lie between two entries */
} scanner;

typedef struct {
    ct_reg *segment, *cut, *before;
} place;

/* This lane's places, of which the last is the next lane's first. */
typedef struct {
    place at[SCAN_RUN + 1];
    place next; /* where the next window starts */
} window;

static ct_reg *number(const scanner *s, int64_t value)
{
    return ct_m_int(s->m, s->table->type, value);
}

static ct_reg *widened(const scanner *s, ct_reg *x)
{
    return ct_m_cast(s->m, s->table->type, x);
}

static scanner begin(ct_lowerer *l, const ct_op *op)
{
    ct_machine *m = l->m;
    const ct_segment_table *table = ct_segment_table_of(l->g, op->index);
    bool has_warps = l->config->threads % CT_WARP == 0;
    scanner s = {l,
                 m,
                 table,
                 has_warps ? CT_WARP : 1,
                 ct_scanning_warps(l->g),
                 .lane = has_warps ? ct_lane(l) : ct_u32(l, 0),
                 .warp = has_warps ? l->block_warp : l->local_thread};
    ct_reg *offsets =
        ct_element_as(l, table->type, l->kernel->params.at[table->param].extents[0], NULL);
    /* What follows from these would otherwise be held through every work tile, in registers that a
     * producer lacks. */
    if (table->type == CT_U32)
        ct_m_tie(m, 1, &offsets);
    if (has_warps)
        s.warp = ct_m_shuffle(m, s.warp, ct_u32(l, 0));
    s.count = ct_m_with(m, CT_SUB, ct_m_with(m, CT_MAX, offsets, 1), 1);
    s.limit =
        widened(&s, ct_m_with(m, CT_MAX, ct_scalar(l, op->operands[op->operand_count - 1]), 0));
    ct_reg *last = ct_m_with(m, CT_SUB, ct_m_with(m, CT_MAX, offsets, 2), 2);
    s.shift = ct_m_binary(m, CT_SUB, number(&s, ct_dtype_bits(table->type)),
                          ct_m_unary(m, CT_CLZ, ct_m_with(m, CT_DIV, last, CT_SEGMENT_ENTRIES)));
    return s;
}

/* ---- Memory ---- */

/* Clamped to 0..limit; 0 past the last. */
static ct_reg *load_offset(const scanner *s, ct_reg *index)
{
    ct_lowerer *l = s->l;
    ct_machine *m = s->m;
    int param = s->table->param;
    ct_dtype type = l->kernel->params.at[param].type;
    ct_reg *steps = ct_m_cast(m, CT_I64, ct_m_with(m, CT_SHR, index, ct_dtype_bits(type) < 8));
    steps = ct_m_binary(m, CT_MUL, steps, ct_tensor_stride(l, param, 0));
    ct_reg *bytes = ct_m_cast(m, CT_U64, ct_m_with(m, CT_MUL, steps, ct_dtype_bytes(type)));
    ct_reg *base = ct_kernel_argument(l, (ct_slot){CT_SLOT_POINTER, param, 0}), *x;
    ct_place from = {
        ct_m_binary(m, CT_ADD, base, bytes),
        ct_m_binary(m, CT_LT, index,
                    ct_element_as(l, s->table->type, l->kernel->params.at[param].extents[0], NULL)),
        index};
    ct_load_vector(l, l->key->overlapped ? CT_SPACE_GLOBAL : CT_SPACE_READ_ONLY, type, &from, 1,
                   &x);
    if (ct_dtype_is_signed(type))
        x = ct_m_with(m, CT_MAX, ct_m_cast(m, type == CT_I64 ? CT_I64 : CT_I32, x), 0);
    ct_dtype common = ct_dtype_bits(type) == 64 ? CT_U64 : s->table->type;
    return widened(s,
                   ct_m_binary(m, CT_MIN, ct_m_cast(m, common, x), ct_m_cast(m, common, s->limit)));
}

static ct_reg *address_of(const scanner *s, ct_segment_column column, ct_reg *row)
{
    int start = s->table->offset + ct_segment_column_offset(s->l->g, s->table, column);
    ct_reg *bytes =
        ct_m_with(s->m, CT_MUL, ct_m_cast(s->m, CT_U32, row), ct_dtype_bytes(s->table->type));
    return ct_m_with(s->m, CT_ADD, ct_m_binary(s->m, CT_ADD, ct_m_shared_base(s->m), bytes), start);
}

static ct_reg *read_if(const scanner *s, ct_reg *guard, ct_segment_column column, ct_reg *row)
{
    ct_reg *x;
    ct_m_load(s->m, CT_SPACE_SHARED, address_of(s, column, row), guard, s->table->type, 1, &x);
    return x;
}

static ct_reg *read_row(const scanner *s, ct_segment_column column, ct_reg *row)
{
    return read_if(s, ct_bool(s->l, true), column, row);
}

static void write_if(const scanner *s, ct_reg *guard, ct_segment_column column, ct_reg *row,
                     ct_reg *x)
{
    ct_m_store(s->m, CT_SPACE_SHARED, address_of(s, column, row), guard, 1, &x);
}

static void write_for_warp(const scanner *s, ct_segment_column column, ct_reg *x)
{
    ct_reg *guard = s->lanes > 1 ? ct_m_with(s->m, CT_EQ, s->lane, 0)
                                 : ct_m_with(s->m, CT_LT, s->warp, s->warps);
    write_if(s, guard, column, s->warp, x);
}

static place read_entry(const scanner *s, ct_reg *entry)
{
    ct_reg *segment = ct_m_binary(s->m, CT_SHL, entry, s->shift);
    return (place){segment, read_row(s, CT_ENTRY_CUT, entry),
                   s->table->width ? read_row(s, CT_ENTRY_BEFORE, entry) : segment};
}

static void write_entry(const scanner *s, ct_reg *guard, place p)
{
    ct_reg *entry = ct_m_binary(s->m, CT_SHR, p.segment, s->shift);
    write_if(s, guard, CT_ENTRY_CUT, entry, p.cut);
    if (s->table->width)
        write_if(s, guard, CT_ENTRY_BEFORE, entry, p.before);
}

/* ---- Windows ---- */

static ct_reg *from_lane(const scanner *s, ct_reg *x, ct_reg *lane)
{
    return s->lanes > 1 ? ct_m_shuffle(s->m, x, lane) : x;
}

static ct_reg *count_lanes(const scanner *s, ct_reg *condition)
{
    return s->lanes > 1 ? ct_m_unary(s->m, CT_POPCOUNT, ct_m_ballot(s->m, condition))
                        : ct_m_cast(s->m, CT_U32, condition);
}

/* Of the lanes before this one. `fn` is add or max, for both of which 0 is the identity. */
static ct_reg *over_earlier_lanes(const scanner *s, ct_arith fn, ct_reg *x)
{
    ct_machine *m = s->m;
    if (s->lanes == 1)
        return number(s, 0);
    x = ct_m_select(m, ct_m_with(m, CT_EQ, s->lane, 0), number(s, 0), ct_m_shuffle_up(m, x, 1));
    for (int distance = 1; distance < s->lanes; distance *= 2) {
        ct_reg *earlier = ct_m_shuffle_up(m, x, distance);
        if (fn == CT_ADD)
            earlier = ct_m_select(m, ct_m_with(m, CT_LT, s->lane, distance), number(s, 0), earlier);
        x = ct_m_binary(m, fn, x, earlier);
    }
    return x;
}

static ct_reg *over_lanes(const scanner *s, ct_arith fn, ct_reg *x)
{
    for (int mask = 1; mask < s->lanes; mask *= 2)
        x = ct_m_binary(s->m, fn, x, ct_m_shuffle_xor(s->m, x, mask));
    return x;
}

static void count_tiles(const scanner *s, ct_reg *before, int run, place *at)
{
    ct_machine *m = s->m;
    int64_t width = s->table->width;
    at[0].before = number(s, 0);
    for (int i = 1; i <= run; i++) {
        ct_reg *length = ct_m_binary(m, CT_SUB, at[i].cut, at[i - 1].cut);
        ct_reg *tiles = ct_m_with(m, CT_DIV, ct_m_with(m, CT_ADD, length, width - 1), width);
        at[i].before = ct_m_binary(m, CT_ADD, at[i - 1].before, tiles);
    }
    before = ct_m_binary(m, CT_ADD, before, over_earlier_lanes(s, CT_ADD, at[run].before));
    for (int i = 0; i <= run; i++)
        at[i].before = ct_m_binary(m, CT_ADD, at[i].before, before);
}

/* Segments past the last are empty. */
static window scan_window(const scanner *s, place from, int run)
{
    ct_machine *m = s->m;
    window w = {.at[0].cut = number(s, 0)};
    ct_reg *first =
        ct_m_binary(m, CT_ADD, from.segment, ct_m_with(m, CT_MUL, widened(s, s->lane), run));
    for (int i = 0; i <= run; i++)
        w.at[i].before = w.at[i].segment = ct_m_with(m, CT_ADD, first, i);
    for (int i = 1; i <= run; i++)
        w.at[i].cut = load_offset(s, w.at[i].segment);
    for (int i = 2; i <= run; i++)
        w.at[i].cut = ct_m_binary(m, CT_MAX, w.at[i].cut, w.at[i - 1].cut);
    w.at[0].cut = ct_m_binary(m, CT_MAX, from.cut, over_earlier_lanes(s, CT_MAX, w.at[run].cut));
    for (int i = 1; i <= run; i++)
        w.at[i].cut = ct_m_binary(m, CT_MAX, w.at[i].cut, w.at[0].cut);

    ct_reg *last = ct_u32(s->l, s->lanes - 1);
    w.next.before = w.next.segment = ct_m_with(m, CT_ADD, from.segment, (int64_t)s->lanes * run);
    w.next.cut = from_lane(s, w.at[run].cut, last);
    if (s->table->width) {
        count_tiles(s, from.before, run, w.at);
        w.next.before = from_lane(s, w.at[run].before, last);
    }
    return w;
}

static ct_m_loop *begin_windows(const scanner *s, place *p)
{
    ct_reg *carried[] = {p->segment, p->cut, p->before};
    ct_m_loop *loop = ct_m_begin_loop(s->m, s->table->width ? 3 : 2, carried);
    *p = (place){carried[0], carried[1], carried[s->table->width ? 2 : 0]};
    return loop;
}

static void end_windows(const scanner *s, ct_m_loop *loop, place next)
{
    ct_m_end_loop(s->m, loop, (ct_reg *[]){next.segment, next.cut, next.before});
}

/* ---- The first scan ---- */

/* Of the offsets after `first`, up to `last`, which is a whole number of windows later. */
static ct_reg *largest_offset(const scanner *s, ct_reg *first, ct_reg *last)
{
    ct_machine *m = s->m;
    ct_reg *carried[] = {first, number(s, 0)};
    ct_m_loop *loop = ct_m_begin_loop(m, 2, carried);
    ct_m_loop_while(m, loop, ct_m_binary(m, CT_LT, carried[0], last));
    ct_reg *own = ct_m_binary(m, CT_ADD, carried[0], widened(s, s->lane)), *offsets[SCAN_RUN];
    for (int i = 0; i < SCAN_RUN; i++)
        offsets[i] = load_offset(s, ct_m_with(m, CT_ADD, own, 1 + i * s->lanes));
    ct_reg *next[] = {ct_m_with(m, CT_ADD, carried[0], (int64_t)SCAN_RUN * s->lanes), carried[1]};
    for (int i = 0; i < SCAN_RUN; i++)
        next[1] = ct_m_binary(m, CT_MAX, next[1], offsets[i]);
    ct_m_end_loop(m, loop, next);
    return over_lanes(s, CT_MAX, carried[1]);
}

/* Combines what the warps below `end` have written. */
static ct_reg *over_warps(const scanner *s, ct_arith fn, ct_segment_column column, ct_reg *end)
{
    ct_reg *total = number(s, 0);
    for (int first = 0; first < s->warps; first += s->lanes) {
        ct_reg *warp = ct_m_with(s->m, CT_ADD, s->lane, first);
        total = ct_m_binary(s->m, fn, total,
                            read_if(s, ct_m_binary(s->m, CT_LT, warp, end), column, warp));
    }
    return over_lanes(s, fn, total);
}

/* Those after `from`, up to segment `last`. Gives the work tiles between the two. */
static ct_reg *write_entries(const scanner *s, place from, ct_reg *last)
{
    ct_machine *m = s->m;
    ct_reg *mask = ct_m_with(m, CT_SUB, ct_m_binary(m, CT_SHL, number(s, 1), s->shift), 1);
    ct_m_loop *loop = begin_windows(s, &from);
    ct_m_loop_while(m, loop, ct_m_binary(m, CT_LT, from.segment, last));
    window w = scan_window(s, from, SCAN_RUN);
    for (int i = 1; i <= SCAN_RUN; i++) {
        ct_reg *is_entry = ct_m_with(m, CT_EQ, ct_m_binary(m, CT_AND, w.at[i].segment, mask), 0);
        write_entry(s, ct_and(s->l, is_entry, ct_m_binary(m, CT_LE, w.at[i].segment, last)),
                    w.at[i]);
    }
    end_windows(s, loop, w.next);
    return from.before;
}

static void add_to_entries(const scanner *s, ct_reg *first, ct_reg *last, ct_reg *tiles)
{
    ct_machine *m = s->m;
    ct_reg *entry = ct_m_with(m, CT_ADD, ct_m_binary(m, CT_SHR, first, s->shift), 1);
    ct_m_loop *loop = ct_m_begin_loop(m, 1, &entry);
    ct_reg *last_entry = ct_m_binary(m, CT_SHR, last, s->shift);
    ct_m_loop_while(m, loop, ct_m_binary(m, CT_LE, entry, last_entry));
    ct_reg *own = ct_m_binary(m, CT_ADD, entry, widened(s, s->lane));
    ct_reg *guard = ct_m_binary(m, CT_LE, own, last_entry);
    write_if(s, guard, CT_ENTRY_BEFORE, own,
             ct_m_binary(m, CT_ADD, read_if(s, guard, CT_ENTRY_BEFORE, own), tiles));
    ct_m_end_loop(m, loop, (ct_reg *[]){ct_m_with(m, CT_ADD, entry, s->lanes)});
}

static void keep_place(const scanner *s, place p)
{
    write_for_warp(s, CT_KEPT_SEGMENT, p.segment);
    write_for_warp(s, CT_KEPT_CUT, p.cut);
    if (s->table->width)
        write_for_warp(s, CT_KEPT_BEFORE, p.before);
}

void ct_emit_scan_offsets(ct_lowerer *l, const ct_op *op)
{
    ct_machine *m = l->m;
    scanner s = begin(l, op);
    int64_t window_size = (int64_t)s.lanes * SCAN_RUN, all = window_size * s.warps;
    ct_reg *share = ct_m_with(
        m, CT_MUL, ct_m_with(m, CT_DIV, ct_m_with(m, CT_ADD, s.count, all - 1), all), window_size);
    ct_reg *warp = ct_m_with(m, CT_MIN, s.warp, s.warps), *zero = number(&s, 0);
    ct_reg *first = ct_m_binary(m, CT_MUL, widened(&s, warp), share);
    ct_reg *last = ct_m_binary(m, CT_MIN, ct_m_binary(m, CT_ADD, first, share), s.count);

    /* No warp needs the largest of the last share. */
    place start = {zero, load_offset(&s, zero), zero};
    ct_reg *needed = ct_m_select(m, ct_m_binary(m, CT_LT, last, s.count), last, first);
    write_for_warp(&s, CT_WARP_LARGEST, largest_offset(&s, first, needed));
    write_entry(&s, ct_m_with(m, CT_EQ, l->local_thread, 0), start);
    keep_place(&s, start);
    ct_m_sync_block(m);

    ct_reg *cut = ct_m_binary(m, CT_MAX, start.cut, over_warps(&s, CT_MAX, CT_WARP_LARGEST, warp));
    ct_reg *tiles = write_entries(&s, (place){first, cut, zero}, last);
    if (s.table->width) {
        write_for_warp(&s, CT_WARP_TILES, tiles);
        ct_m_sync_block(m);
        add_to_entries(&s, first, last, over_warps(&s, CT_ADD, CT_WARP_TILES, warp));
        write_for_warp(&s, CT_ALL_TILES, over_warps(&s, CT_ADD, CT_WARP_TILES, ct_u32(l, s.warps)));
    }
    ct_m_sync_block(m);
}

void ct_read_ragged_tiles(ct_lowerer *l)
{
    for (int i = 0; i < l->g->segment_tables.count; i++) {
        scanner s = {.l = l, .m = l->m, .table = &l->g->segment_tables.at[i]};
        if (s.table->width)
            l->ragged_tiles[s.table->dimension] =
                ct_as_tile_number(l, read_row(&s, CT_ALL_TILES, ct_u32(l, 0)));
    }
}

/* ---- Searches ---- */

/* The last entry that has at most `tile` work tiles before it. */
static ct_reg *find_entry(const scanner *s, ct_reg *tile)
{
    ct_machine *m = s->m;
    if (!s->table->width)
        return ct_m_binary(m, CT_SHR, tile, s->shift);
    int ways = s->lanes > 1 ? SEARCH_WAYS : 2;
    ct_reg *entry = ct_u32(s->l, 0);
    ct_reg *last = ct_m_cast(m, CT_U32, ct_m_binary(m, CT_SHR, s->count, s->shift));
    for (int step = CT_SEGMENT_ENTRIES / ways; step; step /= ways) {
        ct_reg *tried = ct_m_binary(m, CT_ADD, entry,
                                    ct_m_with(m, CT_MUL, ct_m_with(m, CT_ADD, s->lane, 1), step));
        ct_reg *exists = ct_m_binary(m, CT_LE, tried, last);
        ct_reg *is_passed = ct_and(
            s->l, exists, ct_m_binary(m, CT_LE, read_if(s, exists, CT_ENTRY_BEFORE, tried), tile));
        entry =
            ct_m_binary(m, CT_ADD, entry, ct_m_with(m, CT_MUL, count_lanes(s, is_passed), step));
    }
    return widened(s, entry);
}

static place choose_place(const scanner *s, ct_reg *condition, place x, place y)
{
    return (place){ct_m_select(s->m, condition, x.segment, y.segment),
                   ct_m_select(s->m, condition, x.cut, y.cut),
                   ct_m_select(s->m, condition, x.before, y.before)};
}

static place nearer_of_kept(const scanner *s, place entry, ct_reg *tile)
{
    place kept = {.segment = read_row(s, CT_KEPT_SEGMENT, s->warp)};
    kept.cut = read_row(s, CT_KEPT_CUT, s->warp);
    kept.before = s->table->width ? read_row(s, CT_KEPT_BEFORE, s->warp) : kept.segment;
    ct_reg *is_nearer = ct_and(s->l, ct_m_binary(s->m, CT_LT, entry.segment, kept.segment),
                               ct_m_binary(s->m, CT_LE, kept.before, tile));
    return choose_place(s, is_nearer, kept, entry);
}

/* Moves `from` on to the segment of `tile`, and gives that segment's end. */
static ct_reg *search_windows(const scanner *s, place *from, ct_reg *tile)
{
    ct_machine *m = s->m;
    int run = s->lanes > 1 && !ct_producer_registers(s->l->g) ? SEARCH_RUN : 1;
    if (s->lanes > 1)
        *from = nearer_of_kept(s, *from, tile);
    ct_m_loop *loop = begin_windows(s, from);
    if (s->lanes > 1) { /* now, so that no register holds it through the window */
        ct_m_sync_warp(m);
        keep_place(s, *from);
        ct_m_sync_warp(m);
    }
    window w = scan_window(s, *from, run);
    /* The second test ends the loop even if another stream changes the offsets. */
    ct_m_loop_while(m, loop,
                    ct_and(s->l, ct_m_binary(m, CT_LE, w.next.before, tile),
                           ct_m_binary(m, CT_LT, w.next.segment, s->count)));
    end_windows(s, loop, w.next);

    place own = w.at[0];
    ct_reg *end = w.at[1].cut;
    for (int i = 1; i < run; i++) {
        ct_reg *is_reached = ct_m_binary(m, CT_LE, w.at[i].before, tile);
        own = choose_place(s, is_reached, w.at[i], own);
        end = ct_m_select(m, is_reached, w.at[i + 1].cut, end);
    }
    ct_reg *lane = count_lanes(s, ct_m_binary(m, CT_LE, w.at[run].before, tile));
    from->cut = from_lane(s, own.cut, lane);
    from->before = s->table->width ? from_lane(s, own.before, lane) : tile;
    from->segment = s->table->width ? from_lane(s, own.segment, lane) : tile;
    return from_lane(s, end, lane);
}

void ct_emit_segment(ct_lowerer *l, const ct_op *op)
{
    ct_machine *m = l->m;
    scanner s = begin(l, op);
    ct_reg *tile = widened(&s, l->work_tile[op->index]), *entry = find_entry(&s, tile);
    place found = read_entry(&s, entry), searched = found;

    ct_m_branch *is_exact = ct_m_if(m, ct_m_with(m, CT_EQ, s.shift, 0));
    ct_reg *end = read_row(&s, CT_ENTRY_CUT, ct_m_with(m, CT_ADD, entry, 1));
    ct_m_else(m, is_exact, 4, (ct_reg *[]){found.before, found.segment, found.cut, end});
    end = search_windows(&s, &searched, tile);
    ct_reg *merged[] = {searched.before, searched.segment, searched.cut, end};
    ct_m_end_if(m, is_exact, 4, merged);

    ct_reg *block = ct_m_binary(m, CT_SUB, tile, merged[0]);
    ct_reg *start = ct_m_binary(m, CT_ADD, merged[2], ct_m_with(m, CT_MUL, block, op->width));
    ct_reg *results[CT_SEGMENT_TILE_RESULTS] = {block, start, merged[1], merged[2], merged[3]};
    for (int i = 0; i < op->result_count; i++)
        ct_define_scalar(l, op->results[i],
                         results[CT_SEGMENT_TILE_RESULTS - op->result_count + i]);
}
