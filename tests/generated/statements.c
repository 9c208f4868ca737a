/* Variables and control flow. */
#include "generator.h"

enum { MAX_DEPTH = 3, MAX_REPEATS = 64 };

void line(generator *g, const char *text)
{
    g->body = TEXT("%s%*s%s\n", g->body, 4 * (g->scope.depth + 1), "", text);
}

variable *add_variable(generator *g, value v)
{
    /* When the table is full, the latest entry is forgotten. */
    g->scope.variable_count += g->scope.variable_count < MAX_VARIABLES;
    variable *added = &g->variables[g->scope.variable_count - 1];
    *added = (variable){.value = v, .repeats = g->scope.repeats, .loop_depth = g->scope.loop_depth};
    return added;
}

variable *declare(generator *g, value v)
{
    const char *name = new_name(g, "v");
    line(g, TEXT("%s %s = %s;", chance(g, 50) ? "auto" : cutile_dtype_name(v.type), name, v.text));
    v.text = name;
    variable *declared = add_variable(g, v);
    declared->needs_store = true;
    return declared;
}

variable *declare_from(generator *g, axis_set axes, value start)
{
    const char *name = new_name(g, "v");
    const char *listed = axes ? TEXT("[%s]", axis_names(g, axes)) : "";
    if (chance(g, 20))
        name = declare_field(g, name, listed, start);
    else
        line(g, TEXT("%s %s%s = %s;", cutile_dtype_name(start.type), name, listed, start.text));
    variable *declared = add_variable(g, (value){name, start.type, axes, start.bound, true});
    declared->is_mutable = declared->needs_store = true;
    return declared;
}

variable *declare_mutable(generator *g, axis_set axes, cutile_dtype type)
{
    value start = chance(g, 65) ? (value){"0", type, 0, 0, false}
                                : tame(g, expression(g, pick_subset(g, axes), 0), type, 100);
    return declare_from(g, axes, start);
}

static axis_set pick_axes(generator *g)
{
    axis_set axes = g->scope.masked, ranges = 0;
    for (int i = 0; i < g->scope.range_count; i++)
        ranges |= g->ranges[i].axis < 0 ? 0 : ONLY(g->ranges[i].axis);
    if (g->scope.variable_count && chance(g, 35)) {
        axis_set earlier = g->variables[below(g, g->scope.variable_count)].value.axes;
        if (earlier && fits(g, axes | earlier))
            return axes | earlier;
    }
    int count =
        g->style.small ? PICK(int, 0, 0, 0, 1, 2) : PICK(int, 0, 1, 1, 1, 2, 2, 2, 2, 2, 3, 3, 4);
    axes = grow(g, axes, chance(g, 60) ? ranges : 0, count - __builtin_popcount(axes));
    return grow(g, axes, g->scope.axes, count - __builtin_popcount(axes));
}

static int pick_depth(generator *g)
{
    return between(g, 1, g->style.depth);
}

/* ---- Assignments ---- */

value charge(generator *g, variable *target, value v)
{
    value *held = &target->value;
    double times = g->scope.repeats / target->repeats;
    target->needs_store = true;
    if (!is_float(held->type)) {
        held->bound = INFINITY;
        return promoted(v.type) == promoted(held->type) ? v : cast(g, v, held->type);
    }
    double room = (exact_limit(held->type) - held->bound) / times / 2;
    if (room < 1)
        return (value){"0", held->type, 0, 0, false};
    if (v.bound > room || promoted(v.type) != promoted(held->type))
        v = tame(g, v, promoted(held->type), room);
    held->bound += v.bound * times;
    return v;
}

static void accumulate(generator *g, variable *target, value v)
{
    const char *name = target->value.text, *added = charge(g, target, v).text;
    int kind = below(g, g->style.gated ? 14 : 20);
    if (kind < 13) {
        line(g, TEXT("%s += %s;", name, added));
    } else if (kind < 16) {
        value test = condition(g, pick_subset(g, target->value.axes), 0);
        line(g, TEXT("%s = %s * (%s)(%s ? 1 : -1) + %s;", name, name,
                     cutile_dtype_name(target->value.type), test.text, added));
    } else if (kind == 16) {
        line(g, TEXT("%s(%s, %s);", use_function(g, FUNCTION_BUMP), name, added));
    } else if (kind == 17) {
        line(g, TEXT("%s = %s - %s;", name, added, name));
    } else {
        line(g, TEXT("%s = %s(%s, %s);", name, PICK_TEXT("max", "min"), name, added));
    }
}

static variable *pick_target(generator *g)
{
    variable *chosen = NULL;
    for (variable *v = g->variables; v < g->variables + g->scope.variable_count; v++)
        if (v->is_mutable && !(g->scope.masked & ~v->value.axes) && (!chosen || chance(g, 50)))
            chosen = v;
    return chosen;
}

static void assignment(generator *g, variable *target)
{
    axis_set axes = chance(g, 85) ? target->value.axes : pick_subset(g, target->value.axes);
    value v = expression(g, axes, below(g, g->style.depth + 1));
    if (chance(g, 50))
        accumulate(g, target, v);
    else
        line(g, TEXT("%s = %s;", target->value.text, charge(g, target, v).text));
}

/* ---- Blocks ---- */

void store_variables(generator *g, int first)
{
    for (int i = first; i < g->scope.variable_count; i++) {
        uint64_t resume;
        if (begin_part(g, &resume) && g->variables[i].needs_store) {
            value v = read_variable(g, &g->variables[i]);
            v = elaborate(g, v, g->style.tidy ? below(g, 4) : PICK(int, 0, 0, 0, 1, 2));
            if (chance(g, 6))
                update_shared(g, v);
            else
                store(g, v, EXACT);
        }
        end_part(g, resume);
    }
}

scope open_block(generator *g, const char *head)
{
    scope outer = g->scope;
    line(g, TEXT("%s {", head));
    g->scope.depth++;
    g->scope.ending = "";
    return outer;
}

void close_block(generator *g, const scope *outer)
{
    const char *ending = g->scope.ending;
    g->scope = *outer;
    line(g, TEXT("}%s", ending));
}

void statements(generator *g, int count)
{
    int first = g->scope.variable_count;
    for (int i = 0; i < count; i++)
        statement(g);
    store_variables(g, first);
}

/* Often one that holds in just some blocks or iterations. */
static const char *block_condition(generator *g)
{
    if (!g->scope.range_count || chance(g, 30))
        return condition(g, 0, 1).text;
    const range *r = &g->ranges[chance(g, 70) ? g->scope.range_count - 1 : 0];
    const char *number = r->axis < 0 ? r->position : TEXT("%s.block", r->name);
    const char *test = PICK_TEXT("==", "==", "!=", ">", "% 3 ==");
    return TEXT("%s %s %d", number, test, below(g, 3));
}

static void branch(generator *g, axis_set axes)
{
    const char *head =
        TEXT("if (%s)", axes ? condition(g, axes, below(g, 2)).text : block_condition(g));
    for (int arms = between(g, 1, 2); arms > 0; arms--, head = "else") {
        scope outer = open_block(g, head);
        g->scope.masked |= axes;
        if (axes)
            g->scope.may_break = g->scope.may_return = false;
        statements(g, between(g, 1, 2));
        close_block(g, &outer);
    }
}

static void jump(generator *g)
{
    const char *word = g->scope.may_break && (chance(g, 85) || !g->scope.may_return)
                           ? PICK_TEXT("break", "continue")
                           : "return";
    line(g, TEXT("if (%s) %s;", block_condition(g), word));
}

void interruption(generator *g)
{
    if (chance(g, 40))
        jump(g);
    else
        statement(g);
}

/* ---- Loops ---- */

static int pick_iterations(generator *g)
{
    int most = (int)(MAX_REPEATS / g->scope.repeats / g->blocks);
    return between(g, 1, (int)fmax(2, fmin(most, g->style.matrices ? 9 : 5)));
}

static const range *pick_outer_axis(generator *g)
{
    int axis = pick_axis(g, g->scope.axes);
    return axis < 0 || g->axes[axis].origin ? NULL : &g->axes[axis];
}

/* Sets the end and the number of tiles of `r`, and gives its bounds as text. */
static const char *pick_bounds(generator *g, range *r)
{
    int iterations = pick_iterations(g), kind = below(g, 20);
    const range *outer = pick_outer_axis(g);
    const char *end;
    if (kind < 5 && outer && outer->end.size <= 8 * r->width * fmin(1, iterations / 2.0)) {
        r->end = outer->end;
        end = kind < 3 ? TEXT("%s.end", outer->name) : r->end.text;
    } else {
        r->end = new_extent(g, pick_length(g, r->width, iterations));
        end = r->end.text;
        int unit = PICK(int, 1, 3, 16);
        if (kind >= 17)
            end = TEXT("%s - abs((i32)%s %% 4) * %d", end, expression(g, 0, 0).text, unit);
    }
    r->tiles = (r->end.size + r->width - 1) / r->width + 1;
    const char *start = NULL;
    if (chance(g, 10 + g->style.odd_indices / 2)) {
        int lowest = (int)fmin(r->width, 17);
        start = outer && chance(g, 40) ? TEXT("max(%s.start, 0)", outer->name)
                : chance(g, 20)        ? TEXT("((i64)%s & 24)", expression(g, 0, 0).text)
                : chance(g, 50)        ? TEXT("%d", PICK(int, 1, 3, 8, 16))
                                       : TEXT("%d", -below(g, lowest));
    }
    return place_range(g, r, start, end);
}

void enter_loop(generator *g, range r)
{
    g->scope.loop_depth++;
    g->scope.repeats *= (double)r.tiles;
    g->scope.may_break = true;
    g->ranges[g->scope.range_count++] = r;
    if (r.axis < 0)
        add_variable(g, result(r.position, CUTILE_I64, 0, (double)r.end.size + 17));
}

static range fitting_range(generator *g, axis_set partners, bool together)
{
    range r = {.name = new_name(g, "k"), .width = pick_width(g)};
    int64_t others = together ? tile_size(g, partners) : 1;
    for (int a = 0; a < g->axis_count; a++)
        if (partners & ONLY(a) && g->axes[a].width > others)
            others = g->axes[a].width;
    while (r.width > 1 && r.width * others > g->style.tile_limit)
        r.width /= 2;
    return r;
}

scope open_tile_loop(generator *g, axis_set partners, bool together)
{
    range r = fitting_range(g, partners, together);
    const char *bounds = pick_bounds(g, &r);
    const char *hint = chance(g, 15) ? TEXT("[[stages(%d)]] ", between(g, 1, 5)) : "";
    scope outer = open_block(g, TEXT("%sfor (%s: %s by %d)", hint, r.name, bounds, r.width));
    enter_loop(g, add_axis(g, r));
    return outer;
}

void close_loop(generator *g, const scope *outer)
{
    store_variables(g, outer->variable_count);
    close_block(g, outer);
}

static scope open_scalar_loop(generator *g)
{
    range r = {.name = new_name(g, "n"), .axis = -1, .width = 1, .tiles = pick_iterations(g)};
    const char *name = r.position = r.name, *head, *tail = "";
    int kind = below(g, 5);
    const char *bounds = kind < 2 ? pick_bounds(g, &r) : (r.end = new_extent(g, r.tiles)).text;
    if (kind < 2) {
        head = TEXT("for (%s: %s)", name, bounds);
    } else if (kind == 2) {
        head = TEXT("for (int %s = 0; %s < %s; %s++)", name, name, bounds, name);
    } else {
        line(g, TEXT("int %s = %s;", name, kind == 3 ? bounds : "0"));
        head = kind == 3 ? TEXT("while (%s-- > 0)", name) : "do";
        tail = kind == 3 ? "" : TEXT(" while (++%s < %s);", name, bounds);
    }
    scope outer = open_block(g, head);
    enter_loop(g, r);
    g->scope.ending = tail;
    return outer;
}

static void any_loop(generator *g)
{
    scope outer =
        chance(g, 50) || g->style.per_thread ? open_scalar_loop(g) : open_tile_loop(g, 0, false);
    statements(g, between(g, 1, 3));
    close_block(g, &outer);
}

static value contribution(generator *g, axis_set axes, axis_set over, bool by_dot)
{
    if (by_dot)
        return dot(g, axes, over, 1);
    if (!fits(g, axes | over))
        return expression(g, axes, 1);
    return chance(g, 70) ? sum(g, axes, over, below(g, 3)) : reduction(g, axes, over, below(g, 2));
}

/* A tile over the loop's axis, for the loop's sums to use: in attention, the scores. */
static void intermediate(generator *g, axis_set rows, axis_set loop_axis)
{
    axis_set over = grow(g, rows, g->scope.axes & ~loop_axis, 1) & ~rows;
    if (over && fits(g, rows | loop_axis)) {
        value scores = dot(g, rows | loop_axis, over, 0);
        declare(g, elaborate(g, scores, below(g, 3)));
    }
}

/* Variables that gather sums and dots over the iterations of a loop. */
typedef struct {
    bool by_dot;
    axis_set axes, rows, over;
    variable *targets[3];
    int count;
} accumulation;

/* An operand with a name can have several users. */
static void name_operand(generator *g, const accumulation *a)
{
    axis_set own = chance(g, 50) ? a->rows : a->axes & ~a->rows;
    if (fits(g, own | a->over))
        declare(g, load_matrix(g, own | a->over, g->style.dot_type));
}

static void add_iteration(generator *g, const accumulation *a, variable *target)
{
    axis_set own = target->value.axes;
    bool is_conditional = chance(g, 8);
    scope outer = g->scope;
    if (is_conditional)
        open_block(g, TEXT("if (%s)", block_condition(g)));
    for (int count = chance(g, 12) ? 2 : 1; count > 0; count--) {
        axis_set over = chance(g, 6) ? grow(g, own | a->over, g->scope.axes, 1) & ~own : a->over;
        value added = contribution(g, own, over, a->by_dot && own == a->axes);
        accumulate(g, target, elaborate(g, added, chance(g, 12)));
    }
    if (is_conditional)
        close_block(g, &outer);
}

static void interrupt(generator *g, const accumulation *a)
{
    variable *target = a->targets[below(g, a->count)];
    int kind = below(g, 10);
    value seen;
    if (kind < 2 && recall(g, target->value.axes, &seen))
        line(g, TEXT("%s = %s;", target->value.text, charge(g, target, seen).text));
    else if (kind == 2)
        declare(g, read_variable(g, target));
    else
        interruption(g);
}

static void iteration_step(generator *g, const accumulation *a, int step)
{
    if (step == 0 && a->by_dot && (g->style.gated || chance(g, a->count > 1 ? 50 : 20)))
        name_operand(g, a);
    if (chance(g, g->style.interruptions))
        interrupt(g, a);
    if (step == 1 && a->by_dot && !g->style.gated && chance(g, g->style.chains))
        intermediate(g, a->rows, a->over);
    if (step >= 2 && step - 2 < a->count)
        add_iteration(g, a, a->targets[step - 2]);
}

static axis_set accumulator_axes(generator *g, bool by_dot)
{
    bool is_vector = chance(g, 10);
    axis_set axes =
        g->style.layers ? grow(g, g->scope.masked, ONLY(0) | ONLY(1), 2 - is_vector) : pick_axes(g);
    if (by_dot && !is_vector)
        axes = grow(g, axes, g->scope.axes, 2 - __builtin_popcount(axes));
    return axes;
}

static void accumulating_loop(generator *g)
{
    accumulation a = {.by_dot = chance(g, g->style.matrices ? 95 : g->style.small ? 0 : 20)};
    a.axes = accumulator_axes(g, a.by_dot);
    a.rows = a.axes ? (a.axes & ~ONLY(pick_axis(g, a.axes))) | g->scope.masked : 0;
    a.count = g->style.gated ? 2 : g->style.tidy && chance(g, 50) ? 1 : PICK(int, 1, 1, 1, 2, 2, 3);
    for (int i = 0; i < a.count; i++) {
        bool is_whole =
            i == 0 || (tile_size(g, a.axes) <= 16384 && chance(g, g->style.tidy ? 85 : 40));
        cutile_dtype type = promoted(a.by_dot ? g->style.dot_type : pick_type(g));
        a.targets[i] = declare_mutable(g, is_whole ? a.axes : a.rows, type);
    }
    scope outermost = g->scope;
    bool is_nested = chance(g, 12);
    if (is_nested)
        open_scalar_loop(g);
    /* Each iteration may sum over the same positions, as with the pages of a cache. */
    a.over = chance(g, 15)
                 ? grow(g, a.by_dot ? a.rows : a.axes, g->scope.axes & ~a.axes, 1) & ~a.axes
                 : 0;
    if (a.over && a.by_dot && chance(g, 40))
        intermediate(g, a.rows, a.over);
    scope outer = a.over ? open_scalar_loop(g) : open_tile_loop(g, a.axes, !a.by_dot);
    a.over = a.over ? a.over : ONLY(g->axis_count - 1);
    for (int step = 0; step < a.count + 3; step++) {
        uint64_t resume;
        if (begin_part(g, &resume))
            iteration_step(g, &a, step);
        end_part(g, resume);
    }
    close_loop(g, &outer);
    if (is_nested)
        close_block(g, &outermost);
}

/* ---- Statements ---- */

void first_tile(generator *g, axis_set partners)
{
    range r = fitting_range(g, partners, false);
    r.may_be_empty = true;
    line(g, TEXT("axis %s: %s by %d;", r.name, pick_bounds(g, &r), r.width));
    add_axis(g, r);
}

static void lone_dot(generator *g)
{
    axis_set axes = grow(g, g->scope.masked, g->scope.axes, PICK(int, 1, 2, 2, 2, 2, 3));
    int over = pick_axis(g, g->scope.axes & ~axes);
    declare(g, over < 0 ? expression(g, axes, 1) : dot(g, axes, ONLY(over), 1));
}

/* Some hold just at the positions that exist. */
static const char *assertion(generator *g, axis_set axes)
{
    const char *text = condition(g, axes, 1).text;
    int axis = pick_axis(g, axes);
    if (axis >= 0 && chance(g, 60))
        return TEXT("%s || %s < %s.end", text, g->axes[axis].name, g->axes[axis].name);
    return text;
}

/* Combines a tile with its own reduction, as a normalisation does. */
static void normalise(generator *g)
{
    axis_set axes = grow(g, g->scope.masked, g->scope.axes, 4);
    if (!axes)
        return;
    axis_set over = chance(g, 70) ? ONLY(31 - __builtin_clz(axes)) : ONLY(pick_axis(g, axes));
    value tile = declare(g, expression(g, axes, below(g, 2)))->value;
    for (int count = between(g, 1, 2); count > 0; count--)
        declare(g, reduction(g, axes & ~over, over, below(g, 2)));
    store(g, elaborate(g, tile, between(g, 1, 2)), EXACT);
}

static void simple_statement(generator *g)
{
    axis_set axes = pick_axes(g);
    variable *target = pick_target(g);
    int kind = below(g, 100);
    if (g->style.matrices && chance(g, 40))
        lone_dot(g);
    else if (g->style.rows && chance(g, 70))
        normalise(g);
    else if (target && chance(g, g->scope.depth ? 50 : 15))
        assignment(g, target);
    else if (kind < 30)
        declare(g, expression(g, axes, pick_depth(g)));
    else if (kind < 45)
        update_owned(g, axes);
    else if (kind < 54)
        update_shared(g, expression(g, axes, below(g, 2)));
    else if (kind < 59)
        store_inexact(g, expression(g, axes, 1));
    else if (kind < 61)
        line(g, TEXT("assert(%s);", assertion(g, axes)));
    else if (kind < 66 && (g->scope.may_break || g->scope.may_return))
        jump(g);
    else if (kind < 69 && g->axis_count < MAX_AXES && !g->style.per_thread)
        first_tile(g, 0);
    else
        store(g, expression(g, axes, pick_depth(g)), EXACT);
}

static void compound_statement(generator *g)
{
    if (g->style.attention && chance(g, 85) && softmax_loop(g))
        return;
    int kind = below(g, 100);
    if (!g->style.per_thread && kind < (g->style.matrices ? 75 : g->style.small ? 50 : 25)) {
        accumulating_loop(g);
        return;
    }
    axis_set axes = pick_axes(g);
    if (chance(g, 60)) {
        declare_mutable(g, axes, pick_type(g));
    }
    switch (below(g, 4)) {
    case 0:
        branch(g, 0);
        break;
    case 1:
        branch(g, chance(g, 50) ? axes : pick_subset(g, axes));
        break;
    default:
        any_loop(g);
    }
}

void statement(generator *g)
{
    uint64_t resume;
    if (begin_part(g, &resume)) {
        bool may_nest =
            g->scope.depth < MAX_DEPTH + g->style.per_thread && g->axis_count < MAX_AXES;
        int percent = g->style.matrices ? 85 - 20 * g->scope.depth
                                        : (g->style.rows ? 20 : 45) / (g->scope.depth + 1);
        if (may_nest && chance(g, percent))
            compound_statement(g);
        else
            simple_statement(g);
    }
    end_part(g, resume);
}
