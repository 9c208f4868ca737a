/* Rewrites each ARGTOP as a loop that finds one rank in each iteration, so the code grows with
 * neither the ranks nor the row. Each element becomes a key that no other equals, and that holds
 * its value, so a TOP needs only those keys.
 *
 *     argtop<n, k>(x)     ->     for r in ranks (last, best) {
 *                                    last = max<n>(the keys below last)
 *                                    best[k] = k.lane == r ? last : best[k]
 *                                }
 *
 * A long row that can be remade from its inputs is never held. It is folded into columns, and its k
 * largest elements lie in the k columns with the largest maxima:
 *
 *     top 50 of 163,840     one pass for the maxima of 4,096 columns; the top 50 of those;
 *                           then the top 50 of those columns' 50 x 40 elements, loaded again */
#include "codegen/ir/top_keys.h"
#include "codegen/passes/passes.h"

enum { MOST_COMPARED_DEPTH = 256, LONGEST_ROW = 1 << 26 /* so that a tag has room */ };

typedef struct {
    ct_builder b;
    ct_op *op;
    ct_key_format format;
    const ct_axis *axis, *ranks;
    ct_value *start, *length;
    ct_value *found; /* the number of ranks that have an element */
    ct_key best;
} search;

static ct_value *lanes_of(search *s, const ct_axis *axis)
{
    return ct_build_binary(&s->b, CT_SUB, axis->op->results[0], axis->op->operands[0]);
}

static ct_value *length_of(search *s, const ct_axis *axis)
{
    return ct_build_binary(&s->b, CT_SUB, axis->op->results[1], axis->op->operands[0]);
}

/* ---- Loops that carry keys, which start as 0 ---- */

static ct_value *carry_zeros(search *s, ct_op *loop, ct_dtype type, const ct_axes *axes)
{
    ct_builder b = ct_builder_before(s->b.kernel, loop);
    return ct_add_carried(b.kernel, loop, ct_build_broadcast(&b, ct_build_int(&b, type, 0), axes));
}

static ct_key carry_key(search *s, ct_op *loop, const ct_axes *axes)
{
    ct_key k = {carry_zeros(s, loop, s->format.word, axes), NULL};
    k.low = s->format.value_bits == 64 ? carry_zeros(s, loop, CT_U32, axes) : NULL;
    return k;
}

static ct_op *begin_loop(search *s, ct_value *count, int64_t width)
{
    ct_op *loop = ct_build_for(&s->b, ct_build_int(&s->b, CT_I64, 0), count, width);
    s->b = (ct_builder){s->b.kernel, loop->regions[0], NULL, s->op->loc};
    return loop;
}

/* Gives the last value of the first key. */
static ct_key end_loop(search *s, ct_op *loop, int count, const ct_key *next)
{
    ct_value *yielded[5] = {ct_build_const(&s->b, CT_BOOL, true)};
    int used = 1;
    for (int i = 0; i < count; i++) {
        yielded[used++] = next[i].high;
        if (next[i].low)
            yielded[used++] = next[i].low;
    }
    ct_build_yield(&s->b, used, yielded);
    s->b = ct_builder_before(s->b.kernel, s->op);
    return (ct_key){loop->results[0], next->low ? loop->results[1] : NULL};
}

static ct_key take_in_turn(search *s, ct_key keys, const ct_axes *over)
{
    const ct_axes *axes = &s->op->results[0]->axes;
    ct_axes others = ct_axes_without(&keys.high->axes, over);
    ct_op *loop = begin_loop(s, s->found, 1);
    ct_key best = carry_key(s, loop, axes);
    ct_key last = ct_largest_key_below(&s->b, keys, carry_key(s, loop, &others), over);
    ct_value *is_next =
        ct_build_binary(&s->b, CT_EQ, lanes_of(s, s->ranks), loop->regions[0]->arguments[1]);
    return end_loop(s, loop, 2, (ct_key[]){ct_select_key(&s->b, is_next, last, best), last});
}

/* ---- Long rows ---- */

static bool is_unwritten(const ct_kernel *kernel, const ct_op *load, const ct_op *user)
{
    ct_param_mode mode = kernel->params.at[load->param].mode;
    if (mode != CT_INOUT || load->parent != user->parent)
        return mode == CT_IN;
    const ct_op *op = load;
    while (op != user && !(ct_op_flags(op->code) & CT_WRITES && op->param == load->param))
        op = ct_next_op(op);
    return op == user;
}

typedef CT_LIST(ct_op *) op_list;

/* The ops that make the row, in order. False if some of them cannot run at other positions. */
static bool find_recipe(const search *s, op_list *recipe)
{
    const ct_kernel *kernel = s->b.kernel;
    bool *is_needed = CT_NEW_ARRAY(kernel->c, bool, kernel->op_count);
    op_list pending = {0};
    CT_PUSH(kernel->c, pending, s->op);
    while (pending.count) {
        const ct_op *user = pending.at[--pending.count];
        for (int i = 0; i < user->operand_count; i++) {
            ct_op *op = user->operands[i]->op;
            if (!ct_axes_has(&user->operands[i]->axes, s->axis) || op == s->axis->op ||
                is_needed[op->id])
                continue;
            if (op->code != CT_OP_MAP && op->code != CT_OP_LOOKUP && op->code != CT_OP_BROADCAST &&
                !(op->code == CT_OP_LOAD && is_unwritten(kernel, op, s->op)))
                return false;
            is_needed[op->id] = true;
            CT_PUSH(kernel->c, pending, op);
        }
    }
    CT_EACH_NESTED_OP (op, kernel)
        if (is_needed[op->id])
            CT_PUSH(kernel->c, *recipe, op);
    return true;
}

/* The row's keys at some lanes, which may lie past its end. */
static ct_key remake(search *s, const op_list *recipe, ct_value *lanes)
{
    ct_builder *b = &s->b;
    ct_mapping made = {0};
    ct_map_value(b->kernel->c, &made, s->axis->op->results[0],
                 ct_build_binary(b, CT_ADD, s->start, lanes));
    for (int i = 0; i < recipe->count; i++) {
        const ct_op *op = recipe->at[i];
        ct_value *operands[CT_MAX_RANK] = {0}, *old = op->results[0];
        for (int j = 0; j < op->operand_count; j++)
            operands[j] = ct_mapped_value(&made, op->operands[j]);
        ct_axes axes = ct_axes_without(&old->axes, &s->op->over);
        ct_axes_unite(&axes, &lanes->axes);
        b->loc = op->loc;
        ct_value *value = op->code == CT_OP_LOAD     ? ct_build_load(b, op->param, operands)
                          : op->code == CT_OP_LOOKUP ? ct_build_lookup(b, op->table, operands[0])
                          : op->code == CT_OP_MAP    ? ct_build_map(b, op->fn, old->type, operands)
                                                     : operands[0];
        ct_map_value(b->kernel->c, &made, old, ct_build_broadcast(b, value, &axes));
    }
    b->loc = s->op->loc;
    return ct_key_or_zero(
        &s->b, ct_build_binary(b, CT_LT, lanes, s->length),
        ct_make_key(&s->b, &s->format, ct_mapped_value(&made, s->op->operands[0]), lanes));
}

static ct_axis *new_axis(search *s, const char *role, int64_t width)
{
    ct_builder *b = &s->b;
    ct_value *start = ct_build_int(b, CT_I64, 0);
    return ct_build_axis(b, ct_format(b->kernel->c, "%s.%s", s->axis->name, role), start,
                         ct_build_int(b, CT_I64, width), width);
}

static ct_value *lanes_at(search *s, const ct_axis *rows, int64_t columns, ct_value *column)
{
    return ct_build_binary(&s->b, CT_ADD,
                           ct_build_with(&s->b, CT_MUL, rows->op->results[0], columns), column);
}

static ct_key column_maxima(search *s, const op_list *recipe, ct_axis *columns, int64_t others)
{
    int rows_in_step = ct_power_below(CT_TOP_STEP_ELEMENTS / (others * columns->width));
    ct_axis *rows = new_axis(s, "row", ct_min(rows_in_step, CT_MOST_TOP_STEP_ROWS));
    ct_axes axes = ct_axes_without(&s->op->operands[0]->axes, &s->op->over);
    ct_axes_add(&axes, columns);
    ct_op *loop = begin_loop(s, s->length, rows->width * columns->width);
    ct_key most = carry_key(s, loop, &axes);
    ct_value *lanes = ct_build_binary(&s->b, CT_ADD, loop->regions[0]->arguments[1],
                                      lanes_at(s, rows, columns->width, columns->op->results[0]));
    ct_key more = ct_largest_key(&s->b, remake(s, recipe, lanes), &(ct_axes){1, {rows}});
    most = ct_select_key(&s->b, ct_key_is_below(&s->b, most, more), more, most);
    return end_loop(s, loop, 1, &most);
}

static ct_key search_columns(search *s, const op_list *recipe, int64_t width, int64_t others)
{
    ct_axis *columns = new_axis(s, "column", width);
    ct_key winners =
        take_in_turn(s, column_maxima(s, recipe, columns, others), &(ct_axes){1, {columns}});

    /* The next search puts its results along the ranks, so it needs another axis for these. */
    ct_axis *chosen = new_axis(s, "chosen", s->ranks->width);
    ct_axis *rows = new_axis(s, "row", (s->axis->width + width - 1) / width);
    ct_value *rank =
        ct_build_binary(&s->b, CT_ADD, s->ranks->op->operands[0], chosen->op->results[0]);
    ct_value *column = ct_build_reindex(&s->b, ct_lane_of_key(&s->b, &s->format, winners),
                                        &(ct_axes){1, {(ct_axis *)s->ranks}}, &rank);
    column = ct_build_cast(&s->b, CT_I64, ct_build_with(&s->b, CT_AND, column, width - 1));
    ct_key keys =
        ct_key_or_zero(&s->b, ct_build_binary(&s->b, CT_LT, chosen->op->results[0], s->found),
                       remake(s, recipe, lanes_at(s, rows, width, column)));
    return take_in_turn(s, keys, &(ct_axes){2, {chosen, rows}});
}

/* Enough columns to make both searches about as large, and to fill a step of the first pass; 0 if
 * the row is short. */
static int64_t column_count(const search *s, int64_t others)
{
    int64_t length = s->axis->width, columns = CT_WARP;
    if (length * others <= CT_MOST_HELD_BY_TOP || s->op->operands[0]->axes.count == CT_MAX_AXES)
        return 0;
    while (columns * columns < length * s->ranks->width ||
           (columns * others * CT_MOST_TOP_STEP_ROWS < CT_TOP_STEP_ELEMENTS &&
            columns * 2 * CT_MOST_TOP_STEP_ROWS * 2 <= length))
        columns *= 2;
    return 2 * columns <= length ? columns : 0;
}

/* ---- The pass ---- */

static search run_search(ct_gpu_kernel *g, ct_op *op)
{
    ct_value *x = op->operands[0];
    search s = {.b = ct_builder_before(g->kernel, op),
                .op = op,
                .axis = op->over.at[0],
                .ranks = op->operands[1]->axes.at[0],
                .format = ct_key_format_for(x->type, op->over.at[0]->width)};
    if (s.axis->width > LONGEST_ROW || s.ranks->width > LONGEST_ROW)
        ct_refuse_tile(g->c, op, "an axis of more than 2^26 positions");
    s.start = s.axis->op->operands[0];
    s.length = length_of(&s, s.axis);
    s.found = ct_build_binary(&s.b, CT_MIN, s.length, length_of(&s, s.ranks));
    int64_t others = ct_tile_size(&x->axes) / s.axis->width, columns = column_count(&s, others);
    op_list recipe = {0};
    if (columns && find_recipe(&s, &recipe)) {
        s.best = search_columns(&s, &recipe, columns, others);
        g->walks_rows = true;
    } else {
        s.best = take_in_turn(&s, ct_make_key(&s.b, &s.format, x, lanes_of(&s, s.axis)), &op->over);
    }
    return s;
}

/* Simplification cannot merge two loads across a store, since it does not know the views. */
static bool are_equal(const ct_kernel *kernel, ct_mapping *known, ct_value *x, ct_value *y,
                      int depth)
{
    if (x == y || ct_mapped_value(known, x) == y)
        return true;
    const ct_op *a = x->op, *b = y->op;
    bool is_equal = depth > 0 && a->code == b->code && a->fn == b->fn && a->param == b->param &&
                    a->table == b->table && x->type == y->type &&
                    ct_axes_equal(&x->axes, &y->axes) && ct_axes_equal(&a->over, &b->over) &&
                    (a->code == CT_OP_MAP || a->code == CT_OP_BROADCAST ||
                     a->code == CT_OP_REDUCE || a->code == CT_OP_LOOKUP ||
                     (a->code == CT_OP_LOAD && kernel->params.at[a->param].mode == CT_IN));
    for (int i = 0; is_equal && i < a->operand_count; i++)
        is_equal = are_equal(kernel, known, a->operands[i], b->operands[i], depth - 1);
    if (is_equal)
        ct_map_value(kernel->c, known, x, y);
    return is_equal;
}

typedef struct {
    ct_gpu_kernel *g;
    CT_LIST(search) searches;
    ct_mapping equal, replaced;
} expansion;

static bool is_same_row(expansion *e, const search *s, const ct_op *op)
{
    return ct_axes_equal(&s->op->over, &op->over) &&
           are_equal(e->g->kernel, &e->equal, op->operands[0], s->op->operands[0],
                     MOST_COMPARED_DEPTH);
}

static bool comes_before(const ct_op *earlier, const ct_op *op)
{
    while (op && op->parent != earlier->parent)
        op = op->parent->owner;
    return op != NULL;
}

static search *find_search(expansion *e, ct_op *argtop)
{
    for (search *s = e->searches.at; s && s < e->searches.at + e->searches.count; s++)
        if (s->op->operands[1] == argtop->operands[1] && comes_before(s->op, argtop) &&
            is_same_row(e, s, argtop))
            return s;
    search made = run_search(e->g, argtop);
    CT_PUSH(e->g->c, e->searches, made);
    return &e->searches.at[e->searches.count - 1];
}

static ct_value *expand(expansion *e, ct_op *op)
{
    search *s = find_search(e, op->code == CT_OP_TOP ? op->operands[1]->op : op);
    ct_builder *b = &s->b;
    *b = ct_builder_before(e->g->kernel, op);
    if (op->code == CT_OP_TOP)
        return ct_value_of_key(b, &s->format, s->best);
    return ct_build_ternary(
        b, CT_SELECT, ct_build_binary(b, CT_LT, lanes_of(s, s->ranks), s->found),
        ct_build_binary(b, CT_ADD, s->start,
                        ct_build_cast(b, CT_I64, ct_lane_of_key(b, &s->format, s->best))),
        ct_build_int(b, CT_I64, -1));
}

bool ct_expand_top(ct_gpu_kernel *g)
{
    expansion e = {.g = g};
    CT_EACH_NESTED_OP (op, g->kernel)
        if (op->code == CT_OP_ARGTOP || op->code == CT_OP_TOP)
            ct_map_value(g->c, &e.replaced, op->results[0], expand(&e, op));
    if (e.searches.count) {
        ct_replace_values(g->kernel, &e.replaced);
        ct_remove_dead_code(g->kernel);
    }
    return e.searches.count > 0;
}
