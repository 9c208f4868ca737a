/* Matrix products: loops in sequence or nested, with one or several dots in each. */
#include "pipelines.h"

enum {
    COMPUTED_LIMIT = 63, /* of an operand */
    MAX_ACCUMULATORS = 3,
    ACCUMULATOR_ELEMENTS = 32768, /* that fit a block's registers */
};

typedef struct {
    axis_set rows, columns;
    variable *accs[MAX_ACCUMULATORS], *row_sums;
    int count;
    int loops, width; /* loops in sequence share the work, and often the width and length */
    extent length;
} product;

static value left_operand(generator *g, const product *p, axis_set over, cutile_dtype type)
{
    value v = {0};
    SOMETIMES (type == CUTILE_TF32 ? 0 : 3)
        v = load_overwritten(g, p->rows | over, newest_axis(over), type);
    return v.text ? v : operand(g, p->rows | over, over, type, COMPUTED_LIMIT);
}

static value right_operand(generator *g, const product *p, axis_set over, cutile_dtype type)
{
    bool has_three_axes = over & (over - 1);
    axis_set along =
        cutile_dtype_bits(type) == 16 && !has_three_axes && chance(g, 35) ? p->columns : over;
    return operand(g, p->columns | over, along, partner_type(g, type), COMPUTED_LIMIT);
}

/* Uses a dot's operand element by element too. */
static void use_elements(generator *g, const product *p, const loop *l, value a)
{
    if (!p->row_sums || chance(g, 25)) {
        store(g, a.type == CUTILE_TF32 ? cast(g, a, CUTILE_F32) : a, EXACT);
        return;
    }
    value squares =
        result(TEXT("(%s * %s)", a.text, a.text), promoted(a.type), a.axes, a.bound * a.bound);
    add_to(g, l, p->row_sums, reduce_along(g, squares, a.axes & ~p->rows));
}

static void add_dots(generator *g, const product *p, const loop *l, axis_set over,
                     cutile_dtype type)
{
    int first = below(g, p->count);
    value a = left_operand(g, p, over, type);
    SOMETIMES (40)
        a = named(g, a);
    value v = dot_of(g, a, right_operand(g, p, over, type), over);
    SOMETIMES (10) {
        value other = chance(g, 30) ? a : left_operand(g, p, over, type);
        v = add(g, v, dot_of(g, other, right_operand(g, p, over, type), over));
    }
    add_to(g, l, p->accs[first], v);
    for (int i = 1; i < p->count; i++)
        SOMETIMES (p->loops > 1 ? 25 : 100) {
            maybe_jump(g, l);
            value shared = chance(g, 80) ? a : left_operand(g, p, over, type);
            v = dot_of(g, shared, right_operand(g, p, over, type), over);
            add_to(g, l, p->accs[(first + i) % p->count], v);
        }
    SOMETIMES (p->row_sums ? 80 : 3)
        use_elements(g, p, l, a);
}

static void product_body(generator *g, const product *p, const loop *l, axis_set over)
{
    cutile_dtype type = g->style.dot_type;
    if (cutile_dtype_bits(type) == 16 && chance(g, 8))
        type = PICK(cutile_dtype, CUTILE_F16, CUTILE_BF16);
    maybe_jump(g, l);
    scope outer = g->scope;
    SOMETIMES (g->style.guards / 2)
        open_block(g, TEXT("if (%s)", usual_condition(g, l)));
    add_dots(g, p, l, over, type);
    if (g->scope.depth > outer.depth) {
        close_block(g, &outer);
        SOMETIMES (30) {
            open_block(g, "else");
            add_dots(g, p, l, over, type);
            close_block(g, &outer);
        }
    }
    SOMETIMES (4)
        store(g, reduce_along(g, read_variable(g, p->accs[0]), p->columns), EXACT);
    SOMETIMES (g->style.interruptions)
        interruption(g);
    maybe_jump(g, l);
}

static void product_loop(generator *g, product *p)
{
    double work =
        (double)tile_size(g, p->rows | p->columns) * p->loops * (p->loops > 1 ? 1 : p->count);
    int width = p->width;
    extent length = p->length;
    if (!width || chance(g, 30)) {
        width = pick_loop_width(g, tile_size(g, p->rows) + tile_size(g, p->columns) * p->count);
        length = pick_loop_length(g, width, work);
    }
    int group = 1;
    SOMETIMES (width % 32 ? 0 : 10)
        group = PICK(int, 16, 32, 32);
    if (group > 1)
        length = new_extent(g, length.size / group);
    /* The axis within a group is the newest, so that operands are contiguous along it. */
    loop l = begin_loop(g, width / group, length);
    product_body(g, p, &l, l.axis | (group > 1 ? add_whole_axis(g, group) : 0));
    end_loop(g, &l);
}

/* Two layers: each tile of the first one's product is an operand of the second. */
static void fused_loops(generator *g, const product *p)
{
    int width = pick_tile_width(g, (int)(8192 / tile_size(g, p->rows)));
    double work = (double)tile_size(g, p->rows | p->columns) * p->loops * 4;
    loop l = begin_loop(g, width, pick_loop_length(g, width, work));
    maybe_jump(g, &l);
    product first = {.rows = p->rows, .columns = l.axis, .count = 1, .loops = p->loops};
    first.accs[0] = accumulator(g, p->rows | l.axis, promoted(g->style.dot_type));
    product_loop(g, &first);
    value hidden = narrow(g, final_value(first.accs[0]), g->style.dot_type, NARROWED_LIMIT);
    value weights = right_operand(g, p, l.axis, g->style.dot_type);
    variable *target = p->accs[below(g, p->count)];
    add_to(g, &l, target, dot_of(g, hidden, weights, l.axis));
    end_loop(g, &l);
}

static void product_loops(generator *g, product *p)
{
    for (int i = 0; i < p->loops; i++) {
        SOMETIMES (has_room_for_loop(g) ? 100 : 0) {
            scope outer = g->scope;
            SOMETIMES (g->style.guards / 4)
                open_block(g, TEXT("if (%s)", usual_condition(g, NULL)));
            if (chance(g, 8))
                fused_loops(g, p);
            else
                product_loop(g, p);
            if (g->scope.depth > outer.depth)
                close_block(g, &outer);
        }
        SOMETIMES (i + 1 < p->loops ? 8 : 0)
            store_tile(g, read_variable(g, p->accs[0]));
    }
}

static void products(generator *g, product p)
{
    int first = g->scope.variable_count;
    cutile_dtype type = chance(g, 25) ? CUTILE_F32 : promoted(g->style.dot_type);
    g->style.columns = p.columns;
    for (int i = 0; i < p.count; i++)
        p.accs[i] = accumulator(g, p.rows | p.columns, type);
    SOMETIMES (12)
        p.row_sums = accumulator(g, p.rows, type);
    scope outer = g->scope;
    SOMETIMES (12)
        begin_scalar_loop(g, between(g, 2, 3));
    if (p.loops > 1 && chance(g, 65)) {
        p.width = pick_loop_width(g, tile_size(g, p.rows) + tile_size(g, p.columns) * p.count);
        p.length = pick_loop_length(g, p.width, (double)tile_size(g, p.rows | p.columns) * p.loops);
    }
    product_loops(g, &p);
    if (g->scope.depth > outer.depth)
        close_block(g, &outer);
    value v = final_value(p.accs[0]);
    for (int i = 1; i < p.count; i++)
        SOMETIMES (100) {
            if (chance(g, 70))
                v = add(g, v, final_value(p.accs[i]));
            else
                epilogue(g, final_value(p.accs[i]));
        }
    epilogue(g, v);
    store_variables(g, first);
}

void product_kernel(generator *g)
{
    product p = {.count = PICK(int, 1, 1, 1, 1, 1, 2, 2, 3)};
    p.loops = g->style.long_sums ? 1 : PICK(int, 1, 1, 1, 1, 1, 2, 2, 2, 3, 4, 5);
    int rows = pick_tile_width(g, p.count > 1 ? 128 : 256);
    int columns = pick_tile_width(g, ACCUMULATOR_ELEMENTS / p.count / rows);
    int blocks = pick_blocks(g, 64.0 * rows * columns * p.loops);
    /* More blocks than a GPU has multiprocessors. */
    if (rows * columns * p.count * p.loops <= 8192 && chance(g, 10))
        blocks = between(g, 140, 280);
    bool loops_over_columns = chance(g, 10) && blocks < 100;
    p.rows = ONLY(0);
    p.columns = partition(g, rows, loops_over_columns ? 0 : columns,
                          loops_over_columns ? (blocks + 1) / 2 : blocks) &
                ~p.rows;
    if (!loops_over_columns) {
        products(g, p);
        return;
    }
    loop l = begin_loop(g, columns, new_extent(g, pick_length(g, columns, between(g, 2, 3))));
    p.columns = l.axis;
    maybe_jump(g, &l);
    products(g, p);
    end_loop(g, &l);
}
