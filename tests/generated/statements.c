/* Variables and control flow. */
#include "generator.h"

enum { MAX_DEPTH = 3, MAX_REPEATS = 64 };

static void statement(generator *g);

void line(generator *g, const char *text)
{
    g->body = TEXT("%s%*s%s\n", g->body, 4 * (g->scope.depth + 1), "", text);
}

static variable *add_variable(generator *g, value v)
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

static variable *declare_mutable(generator *g, axis_set axes, cutile_dtype type)
{
    value start = chance(g, 65) ? (value){"0", type, 0, 0, false}
                                : tame(g, expression(g, pick_subset(g, axes), 0), type, 100);
    const char *name = new_name(g, "v");
    line(g, TEXT("%s %s%s = %s;", cutile_dtype_name(type), name,
                 axes ? TEXT("[%s]", axis_names(g, axes)) : "", start.text));
    variable *declared = add_variable(g, (value){name, type, axes, start.bound, true});
    declared->is_mutable = declared->needs_store = true;
    return declared;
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
    int count = PICK(int, 0, 1, 1, 1, 2, 2, 2, 2, 2, 3, 3, 4);
    axes = grow(g, axes, chance(g, 60) ? ranges : 0, count - __builtin_popcount(axes));
    return grow(g, axes, g->scope.axes, count - __builtin_popcount(axes));
}

static int pick_depth(generator *g)
{
    return between(g, 1, g->style.depth);
}

/* ---- Assignments ---- */

/* Makes `v` fit in what is left of a float variable's exact range, however often it is added. */
static value charge(generator *g, variable *target, value v)
{
    value *held = &target->value;
    double times = g->scope.repeats / target->repeats;
    target->needs_store = true;
    if (!is_float(held->type)) {
        held->bound = INFINITY;
        return is_float(v.type) || promoted(v.type) != promoted(held->type) ? cast(g, v, held->type)
                                                                            : v;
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
    int kind = below(g, 20);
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
    value v = expression(g, axes, pick_depth(g));
    if (chance(g, 50))
        accumulate(g, target, v);
    else
        line(g, TEXT("%s = %s;", target->value.text, charge(g, target, v).text));
}

/* ---- Blocks ---- */

static void store_variables(generator *g, int first)
{
    for (int i = first; i < g->scope.variable_count; i++) {
        uint64_t resume;
        if (begin_part(g, &resume) && g->variables[i].needs_store) {
            value v = read_variable(g, &g->variables[i]);
            store(g, elaborate(g, v, PICK(int, 0, 0, 0, 1, 2)), false);
        }
        end_part(g, resume);
    }
}

static scope open_block(generator *g, const char *head)
{
    scope outer = g->scope;
    line(g, TEXT("%s {", head));
    g->scope.depth++;
    return outer;
}

static void close_block(generator *g, const scope *outer, const char *tail)
{
    g->scope = *outer;
    line(g, TEXT("}%s", tail));
}

void statements(generator *g, int count)
{
    int first = g->scope.variable_count;
    for (int i = 0; i < count; i++)
        statement(g);
    store_variables(g, first);
}

static void branch(generator *g, axis_set axes)
{
    const char *head = TEXT("if (%s)", condition(g, axes, below(g, 2)).text);
    for (int arms = between(g, 1, 2); arms > 0; arms--, head = "else") {
        scope outer = open_block(g, head);
        g->scope.masked |= axes;
        if (axes)
            g->scope.may_break = g->scope.may_return = false;
        statements(g, between(g, 1, 2));
        close_block(g, &outer, "");
    }
}

static void jump(generator *g)
{
    const char *word = g->scope.may_break && (chance(g, 85) || !g->scope.may_return)
                           ? PICK_TEXT("break", "continue")
                           : "return";
    const char *test = condition(g, 0, 1).text;
    const range *r = g->scope.range_count ? &g->ranges[g->scope.range_count - 1] : NULL;
    if (r && chance(g, 70))
        test = TEXT("%s%s == %d", r->name, r->axis < 0 ? "" : ".block", below(g, 3));
    line(g, TEXT("if (%s) %s;", test, word));
}

/* ---- Loops ---- */

static int pick_trips(generator *g)
{
    int most = (int)(MAX_REPEATS / g->scope.repeats / g->blocks);
    return between(g, 1, (int)fmax(2, fmin(most, g->style.matrices ? 9 : 5)));
}

static const range *pick_outer_axis(generator *g)
{
    int axis = pick_axis(g, g->scope.axes);
    return axis < 0 ? NULL : &g->axes[axis];
}

/* Sets the end and the number of tiles of `r`, and gives its bounds as text. */
static const char *pick_bounds(generator *g, range *r)
{
    int trips = pick_trips(g), kind = below(g, 20);
    const range *outer = pick_outer_axis(g);
    const char *end;
    if (kind < 5 && outer && outer->end.size <= 8 * r->width * fmin(1, trips / 2.0)) {
        r->end = outer->end;
        end = kind < 3 ? TEXT("%s.end", outer->name) : r->end.text;
    } else {
        r->end = new_extent(g, pick_length(g, r->width, trips));
        end = r->end.text;
        if (kind >= 17)
            end = TEXT("%s - abs((i32)%s %% 4) * %d", end, expression(g, 0, 0).text,
                       PICK(int, 1, 3, 16));
    }
    r->tiles = (r->end.size + r->width - 1) / r->width + 1;
    if (!chance(g, 10 + g->style.odd_indices / 2))
        return end;
    if (outer && chance(g, 40))
        return TEXT("max(%s.start, 0)..%s", outer->name, end);
    return TEXT("%d..%s",
                chance(g, 50) ? PICK(int, 1, 3, 8, 16) : -below(g, (int)fmin(r->width, 17)), end);
}

static void enter_loop(generator *g, range r)
{
    g->scope.loop_depth++;
    g->scope.repeats *= (double)r.tiles;
    g->scope.may_break = true;
    g->ranges[g->scope.range_count++] = r;
    if (r.axis < 0)
        add_variable(g, result(r.name, CUTILE_I64, 0, (double)r.end.size + 17));
}

/* The loop's axis fits in a tile with any one of `partners`, or all if `together`. */
static scope open_tile_loop(generator *g, axis_set partners, bool together)
{
    range r = {.name = new_name(g, "k"), .width = pick_width(g)};
    int64_t others = together ? tile_size(g, partners) : 1;
    for (int a = 0; a < g->axis_count; a++)
        if (partners & ONLY(a) && g->axes[a].width > others)
            others = g->axes[a].width;
    while (r.width > 1 && r.width * others > g->style.tile_limit)
        r.width /= 2;
    const char *bounds = pick_bounds(g, &r);
    const char *hint = chance(g, 15) ? TEXT("[[stages(%d)]] ", between(g, 1, 5)) : "";
    scope outer = open_block(g, TEXT("%sfor (%s: %s by %d)", hint, r.name, bounds, r.width));
    enter_loop(g, add_axis(g, r));
    return outer;
}

static void scalar_loop(generator *g)
{
    range r = {.name = new_name(g, "n"), .axis = -1, .width = 1, .tiles = pick_trips(g)};
    const char *name = r.name, *head, *tail = "";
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
    statements(g, between(g, 1, 2));
    close_block(g, &outer, tail);
}

static void tile_loop(generator *g)
{
    scope outer = open_tile_loop(g, 0, false);
    statements(g, between(g, 1, 3));
    close_block(g, &outer, "");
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

/* Variables that gather sums and dots over the trips of a loop. */
static void accumulation(generator *g)
{
    bool by_dot = chance(g, g->style.matrices ? 95 : 20), is_chained = by_dot && chance(g, 35);
    axis_set axes = pick_axes(g);
    if (by_dot && chance(g, 90))
        axes = grow(g, axes, g->scope.axes, 2 - __builtin_popcount(axes));
    axis_set rows = axes ? (axes & ~ONLY(pick_axis(g, axes))) | g->scope.masked : 0;
    variable *targets[3];
    int count = PICK(int, 1, 1, 1, 2, 2, 3);
    for (int i = 0; i < count; i++) {
        axis_set own = i == 0 || (tile_size(g, axes) <= 8192 && chance(g, 40)) ? axes : rows;
        cutile_dtype type = promoted(by_dot ? g->style.dot_type : pick_type(g));
        targets[i] = declare_mutable(g, own, type);
    }
    scope outer = open_tile_loop(g, axes, !by_dot);
    axis_set over = ONLY(g->axis_count - 1);
    for (int step = -2; step <= count; step++) {
        uint64_t resume;
        bool is_kept = begin_part(g, &resume);
        if (is_kept && step == -1 && is_chained) {
            intermediate(g, rows, over);
        } else if (is_kept && step >= 0 && step < count) {
            axis_set own = targets[step]->value.axes;
            value added = contribution(g, own, over, by_dot && own == axes);
            accumulate(g, targets[step], elaborate(g, added, chance(g, 12)));
        } else if (is_kept && chance(g, 12)) {
            if (chance(g, 30))
                jump(g);
            else
                statement(g);
        }
        end_part(g, resume);
    }
    store_variables(g, outer.variable_count);
    close_block(g, &outer, "");
}

/* ---- Statements ---- */

static void first_tile(generator *g)
{
    range r = {.name = new_name(g, "j"), .width = pick_width(g), .may_be_empty = true};
    while (r.width > g->style.tile_limit)
        r.width /= 2;
    line(g, TEXT("axis %s: %s by %d;", r.name, pick_bounds(g, &r), r.width));
    add_axis(g, r);
}

static void lone_dot(generator *g)
{
    axis_set axes = grow(g, g->scope.masked, g->scope.axes, PICK(int, 1, 2, 2, 2, 2, 3));
    int over = pick_axis(g, g->scope.axes & ~axes);
    declare(g, over < 0 ? expression(g, axes, 1) : dot(g, axes, ONLY(over), 1));
}

static void simple_statement(generator *g)
{
    axis_set axes = pick_axes(g);
    variable *target = pick_target(g);
    int kind = below(g, 100);
    if (g->style.matrices && chance(g, 40))
        lone_dot(g);
    else if (target && chance(g, g->scope.depth ? 50 : 15))
        assignment(g, target);
    else if (kind < 30)
        declare(g, expression(g, axes, pick_depth(g)));
    else if (kind < 45)
        update_owned(g, axes);
    else if (kind < 54)
        update_shared(g, axes);
    else if (kind < 59)
        store(g, inexact(g, expression(g, axes, 1)), true);
    else if (kind < 61)
        line(g, TEXT("assert(%s > -99);", tame(g, expression(g, axes, 1), CUTILE_I32, 50).text));
    else if (kind < 66 && (g->scope.may_break || g->scope.may_return))
        jump(g);
    else if (kind < 69 && g->axis_count < MAX_AXES)
        first_tile(g);
    else
        store(g, expression(g, axes, pick_depth(g)), false);
}

static void compound_statement(generator *g)
{
    int kind = below(g, 100);
    if (kind < (g->style.matrices ? 75 : 25)) {
        accumulation(g);
        return;
    }
    axis_set axes = pick_axes(g);
    if (chance(g, 60)) {
        cutile_dtype type = pick_type(g);
        declare_mutable(g, axes, type == CUTILE_BOOL ? CUTILE_I32 : type);
    }
    switch (below(g, 4)) {
    case 0:
        branch(g, 0);
        break;
    case 1:
        branch(g, chance(g, 50) ? axes : pick_subset(g, axes));
        break;
    case 2:
        scalar_loop(g);
        break;
    default:
        tile_loop(g);
    }
}

static void statement(generator *g)
{
    uint64_t resume;
    if (begin_part(g, &resume)) {
        bool may_nest = g->scope.depth < MAX_DEPTH && g->axis_count < MAX_AXES;
        int percent = (g->style.matrices ? 85 : 45) / (g->scope.depth + 1);
        if (may_nest && chance(g, percent))
            compound_statement(g);
        else
            simple_statement(g);
    }
    end_part(g, resume);
}
