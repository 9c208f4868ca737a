/* The control flow round pipelined loads, which a producer warp has to follow. */
#include "pipelines.h"

extent pick_loop_length(generator *g, int width, double work)
{
    double most = g->style.work / (g->blocks * g->scope.repeats * work * width);
    /* The least that is allowed varies, so that stages and iterations meet in every phase. */
    int least = between(g, 2, 3);
    int wanted = PICK(int, 1, 2, 3, 5, 5, 6, 7, 7, 9, 10, 11, 13, 18);
    if (g->style.long_sums)
        wanted += between(g, 0, 30);
    return new_extent(g, pick_length(g, width, (int)fmin(wanted, fmax(least, most))));
}

/* Has a dimension for one of the partition's ranges. */
static access per_block(generator *g)
{
    const range *r = &g->ranges[below(g, g->partition_count)];
    const char *index = r->axis < 0 ? r->name : TEXT("%s.block", r->name);
    return (access){1, {{new_extent(g, r->tiles), index, -1, false}}};
}

/* Some differ from block to block. */
static const char *pick_bounds(generator *g, const range *r)
{
    const char *segment = g->style.auto_widths ? NULL : segment_bounds(g, r->end.text);
    if (segment || !chance(g, g->style.odd_loops))
        return segment ? segment : r->end.text;
    access at = per_block(g);
    const char *block = at.at[0].index, *end = r->end.text;
    switch (below(g, 5)) {
    case 0:
        return TEXT("min(%s, (%s + 1) * %d)", end, block, r->width * between(g, 1, 3));
    case 1:
        return TEXT("%s %% 4 * %d..%s", block, r->width, end);
    case 2:
        return TEXT("min(%s, %s)", end, load_index(g, &at, (int)r->end.size + r->width));
    case 3: {
        int unit = PICK(int, 16, r->width);
        return TEXT("%s * %d..%s", load_index(g, &at, 2), unit, end);
    }
    default:
        return g->ranges[0].axis < 0 ? end : TEXT("min(%s, %s.end)", end, g->ranges[0].name);
    }
}

static const char *loop_hint(generator *g)
{
    const char *hint = "";
    SOMETIMES (g->style.loop_hints)
        hint = TEXT("[[stages(%d)]] ", PICK(int, 1, 2, 2, 3, 3, 4, 5));
    return hint;
}

/* Opens a loop that counts for itself, and gives the start of each iteration's tile. What ends the
 * loop comes before the body, so that `continue` is safe. */
static const char *open_counted_loop(generator *g, loop *l, const range *r, const char *hint)
{
    const char *n = new_name(g, "n"), *end = r->end.text;
    const char *count = TEXT("cdiv(%s, %d)", end, r->width);
    access at = {1, {{{TEXT("%d", (int)r->tiles), r->tiles}, n, -1, false}}};
    int kind = below(g, 8);
    if (kind >= 4)
        line(g, TEXT("%s %s = 0;", PICK_TEXT("int", "i32"), n));
    switch (kind) {
    case 0:
    case 1:
        open_block(g, TEXT("%sfor (int %s = %s - 1; %s >= 0; %s--)", hint, n, count, n, n));
        return TEXT("%s * %d", n, r->width);
    case 2:
        open_block(g, TEXT("%sfor (int %s = 0; %s < %s; %s += %d)", hint, n, n, end, n, r->width));
        return n;
    case 3: /* a list of tiles, as in a block-sparse product */
        open_block(g, TEXT("%sfor (%s: %s)", hint, n, count));
        return TEXT("%s * %d", load_index(g, &at, (int)r->tiles - 2), r->width);
    case 4:
        open_block(g, TEXT("%sfor (%s: %s)", hint, new_name(g, "n"), count));
        l->last_statement = TEXT("%s += %d;", n, r->width);
        return n;
    case 5:
        open_block(g, TEXT("%sdo", hint));
        g->scope.ending = TEXT(" while (++%s < %s);", n, count);
        return TEXT("%s * %d", n, r->width);
    default: {
        open_block(g, TEXT("%swhile (%s < %s)", hint, n, count));
        const char *start = new_name(g, "n");
        line(g, TEXT("int %s = %s * %d;", start, n, r->width));
        line(g, chance(g, 60) ? TEXT("%s++;", n)
                              : TEXT("%s += %s > 2 ? 2 : 1;", n, load_index(g, &at, 3)));
        return start;
    }
    }
}

loop begin_loop(generator *g, int width, extent length)
{
    range r = {.name = new_name(g, "k"), .width = width, .end = length, .may_be_empty = true};
    r.position = r.name;
    r.tiles = length.size / width + 2;
    loop l = {.outer = g->scope};
    const char *hint = loop_hint(g), *bounds = length.text, *start = NULL;
    SOMETIMES (g->style.odd_loops)
        start = open_counted_loop(g, &l, &r, hint);
    SOMETIMES (start ? 0 : 100)
        bounds = pick_bounds(g, &r);
    if (start)
        line(g, TEXT("axis %s: %s..%s by %d;", r.name, start, length.text, width));
    else
        open_block(g, TEXT("%sfor (%s: %s by %s)", hint, r.name, bounds, width_text(g, &r)));
    l.number = start ? TEXT("%s.start / %d", r.name, width) : TEXT("%s.block", r.name);
    r = add_axis(g, r);
    l.axis = ONLY(r.axis);
    enter_loop(g, r);
    return l;
}

void end_loop(generator *g, const loop *l)
{
    if (l->last_statement)
        line(g, l->last_statement);
    close_loop(g, &l->outer);
}

scope begin_scalar_loop(generator *g, int iterations)
{
    range r = {.name = new_name(g, "n"), .axis = -1, .width = 1, .tiles = iterations};
    r.position = r.name;
    r.end = new_extent(g, iterations);
    scope outer = open_block(g, TEXT("%sfor (%s: %s)", loop_hint(g), r.name, r.end.text));
    enter_loop(g, r);
    return outer;
}

/* A scalar that only the warps that compute can know. NULL if there is no tile to take it from. */
static const char *computed_scalar(generator *g)
{
    const value *chosen = NULL;
    for (const variable *v = g->variables; v < g->variables + g->scope.variable_count; v++)
        if (v->value.axes && (!chosen || chance(g, 50)))
            chosen = &v->value;
    return chosen ? TEXT("(i32)max<%s>(%s)", axis_names(g, chosen->axes), chosen->text) : NULL;
}

const char *usual_condition(generator *g, const loop *l)
{
    access at = per_block(g);
    const char *block = at.at[0].index, *number = l ? l->number : "1";
    int kind = below(g, 10);
    const char *computed = kind < 2 ? computed_scalar(g) : NULL;
    if (computed)
        return TEXT("(%s + %s) %% 4 != 3", computed, number);
    if (kind == 2 && l) {
        value x = load_tile(g, l->axis, newest_axis(l->axis), CUTILE_I32, 7);
        return TEXT("sum<%s>(%s) %% 4 != 0", axis_names(g, l->axis), x.text);
    }
    if (kind < 5)
        return TEXT("(%s + %s) %% %d != 2", number, block, between(g, 3, 5));
    if (kind == 5)
        return TEXT("%s != %d", l ? number : block, below(g, 5));
    if (l)
        at.at[at.rank++] = (struct dimension){new_extent(g, g->axes[newest_axis(l->axis)].tiles),
                                              number, -1, false};
    return TEXT("%s != 0", load_index(g, &at, between(g, 1, 5)));
}

void maybe_jump(generator *g, const loop *l)
{
    SOMETIMES (g->style.guards / 2) {
        const char *test = usual_condition(g, l);
        line(g, TEXT("if (!(%s)) %s;", test,
                     chance(g, 5) ? "return" : PICK_TEXT("continue", "continue", "break")));
    }
}
