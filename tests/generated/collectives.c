/* Expressions that work along axes. */
#include "generator.h"

static bool may_be_empty(const generator *g, axis_set axes)
{
    for (int a = 0; a < g->axis_count; a++)
        if (axes & ONLY(a) && g->axes[a].may_be_empty)
            return true;
    return false;
}

/* Writes `name<over>(x)`, with `more` after the first argument. */
static const char *along(generator *g, const char *name, axis_set over, value x, const char *more)
{
    return TEXT("%s<%s>(%s%s)", name, axis_names(g, over), x.text, more);
}

static value total(generator *g, const char *name, value x, axis_set over, axis_set axes)
{
    double count = (double)tile_size(g, over);
    cutile_dtype type = promoted(x.type);
    if (is_float(type) && !(x.bound * count <= exact_limit(type)))
        x = tame(g, x, x.type, 100);
    value v = result(along(g, name, over, x, ""), type, axes, x.bound * count);
    v.regroups = true;
    return v;
}

/* Factors are odd, so that an integer product never becomes 0, or ±1, so that floats stay exact. */
static value product(generator *g, const char *name, value x, axis_set over, axis_set axes)
{
    cutile_dtype type = promoted(x.type);
    x.text = is_float(type) ? TEXT("((%s)(%s > 0 ? -1 : 1))", cutile_dtype_name(type), x.text)
                            : TEXT("(%s | 1)", x.text);
    return result(along(g, name, over, x, ""), type, axes, is_float(type) ? 1 : INFINITY);
}

static value combine(generator *g, const char *name, value x, axis_set over, axis_set axes)
{
    bool is_scan = axes & over;
    if (tile_size(g, x.axes) <= 2048 && chance(g, 40))
        return combine_structs(g, name, x, over, axes);
    if (tile_size(g, x.axes) <= 256 && chance(g, 25)) {
        x.text = TEXT("(5040 / (%s %% 10 + 1))", cast(g, x, CUTILE_U32).text);
        const char *more = TEXT(", %s%s", use_function(g, FUNCTION_GCD), is_scan ? "" : ", 0");
        return result(along(g, name, over, x, more), CUTILE_U32, axes, INFINITY);
    }
    if (chance(g, 50)) {
        x = cast(g, x, promoted(x.type));
        const char *more = TEXT(", %s%s", use_function(g, FUNCTION_LATEST),
                                is_scan ? "" : TEXT(", (%s)0", cutile_dtype_name(x.type)));
        return result(along(g, name, over, x, more), x.type, axes, x.bound);
    }
    x.text = TEXT("(%s * 0x9e3779b1u | 1)", cast(g, x, CUTILE_U32).text);
    const char *more = TEXT(", %s%s", use_function(g, FUNCTION_COMPOSE), is_scan ? "" : ", 1");
    return result(along(g, name, over, x, more), CUTILE_U32, axes, INFINITY);
}

value sum(generator *g, axis_set axes, axis_set over, int depth)
{
    return total(g, "sum", expression(g, axes | over, depth), over, axes);
}

value reduction(generator *g, axis_set axes, axis_set over, int depth)
{
    int kind = below(g, 14);
    if (kind < 4)
        return sum(g, axes, over, depth);
    if (kind == 4)
        return result(along(g, "count", over, condition(g, axes | over, depth), ""), CUTILE_I64,
                      axes, (double)tile_size(g, over));
    if (kind == 5) {
        const char *name = PICK_TEXT("any", "all");
        return result(along(g, name, over, condition(g, axes | over, depth), ""), CUTILE_BOOL, axes,
                      1);
    }
    value x = expression(g, axes | over, depth);
    if (kind == 6)
        return product(g, "prod", x, over, axes);
    if (kind < 9)
        return combine(g, "reduce", x, over, axes);
    if (kind < 11 && __builtin_popcount(over) == 1)
        return result(along(g, PICK_TEXT("argmax", "argmin"), over, x, ""), CUTILE_I64, axes,
                      INFINITY);
    return result(along(g, PICK_TEXT("max", "min"), over, x, ""), promoted(x.type), axes,
                  may_be_empty(g, over) ? INFINITY : x.bound);
}

value largest(generator *g, axis_set axes, axis_set over, int depth)
{
    axis_set ranks = ONLY(pick_axis(g, axes));
    /* Each rank is a pass over the tile. */
    if (g->style.auto_widths || tile_size(g, axes | over) > 1 << 16)
        return reduction(g, axes, over, depth);
    value x = expression(g, (axes & ~ranks) | over, depth);
    const char *rest = TEXT("top<%s, %s>(%s)", g->axes[__builtin_ctz(over)].name,
                            g->axes[__builtin_ctz(ranks)].name, x.text);
    int kind = below(g, 3);
    if (kind == 0)
        return result(rest, x.type == CUTILE_F8E4M3 ? CUTILE_F32 : x.type, axes, INFINITY);
    return result(kind == 1 ? TEXT("arg%s", rest) : TEXT("(arg%s ^ (i32)%s)", rest, rest),
                  CUTILE_I64, axes, INFINITY);
}

value scan_or_sort(generator *g, axis_set axes, int depth)
{
    axis_set over = ONLY(pick_axis(g, axes));
    int kind = below(g, tile_size(g, axes) <= 256 ? 8 : 5);
    value x = expression(g, axes, depth);
    if (kind < 2)
        return total(g, "cumsum", x, over, axes);
    if (kind == 2)
        return product(g, "cumprod", x, over, axes);
    if (kind < 5)
        return combine(g, "scan", x, over, axes);
    if (kind == 5)
        return result(along(g, "argsort", over, x, ""), CUTILE_I64, axes, INFINITY);
    value sorted = result(along(g, "sort", over, x, ""), promoted(x.type), axes, x.bound);
    sorted.text = TEXT("((%s)%s)", cutile_dtype_name(sorted.type), sorted.text);
    return sorted;
}

value load_matrix(generator *g, axis_set axes, cutile_dtype type)
{
    return load(g, axes, type == CUTILE_TF32 ? CUTILE_F32 : type, DOT_OPERAND_LIMIT);
}

/* Weights that are stored in another type, perhaps with a factor for each group of them. */
static value quantised(generator *g, axis_set axes, cutile_dtype type)
{
    cutile_dtype stored = PICK(cutile_dtype, CUTILE_I4, CUTILE_F4E2M1, CUTILE_U4, CUTILE_I8,
                               CUTILE_U8, CUTILE_F8E4M3, CUTILE_F8E5M2, CUTILE_F32);
    value v = load(g, axes, stored, DOT_OPERAND_LIMIT);
    if (!is_float(v.type) && chance(g, 25))
        v = look_up(g, v, PICK(cutile_dtype, CUTILE_I8, CUTILE_F16, CUTILE_F32), DOT_OPERAND_LIMIT);
    if (!is_float(type) || chance(g, 40))
        return v;
    const char *text = is_unsigned(v.type) ? TEXT("(%s - 2)", v.text) : v.text;
    value factor = load_by_groups(g, axes, PICK(cutile_dtype, CUTILE_F16, CUTILE_BF16, CUTILE_F32));
    return result(TEXT("(%s * %s)", text, factor.text), CUTILE_F32, axes, v.bound * factor.bound);
}

static value dot_operand(generator *g, axis_set axes, cutile_dtype type, int depth)
{
    uint64_t resume;
    value v;
    int kind = begin_part(g, &resume) ? below(g, 100) : 99;

    if (kind < (g->style.gated ? 99 : 70) && recall(g, axes, &v))
        v = elaborate(g, v, chance(g, g->style.tidy ? 10 : 50));
    else if (kind < (g->style.tidy ? 2 : g->style.layers ? 4 : g->style.matrices ? 12 : 50))
        v = expression(g, axes, depth);
    else if (kind < 99 && chance(g, g->style.packed_loads))
        v = quantised(g, axes, type);
    else
        v = load_matrix(g, axes, type);
    v = is_float(type) ? tame(g, v, type, DOT_OPERAND_LIMIT) : cast(g, v, type);
    end_part(g, resume);
    return v;
}

cutile_dtype partner_type(generator *g, cutile_dtype type)
{
    if (type == CUTILE_I8 || type == CUTILE_U8)
        return PICK(cutile_dtype, CUTILE_I8, CUTILE_U8);
    if (type == CUTILE_F8E4M3 || type == CUTILE_F8E5M2)
        return PICK(cutile_dtype, CUTILE_F8E4M3, CUTILE_F8E5M2);
    return type;
}

value dot(generator *g, axis_set axes, axis_set over, int depth)
{
    axis_set sides[2] = {over, over};
    int side = below(g, 2);
    for (axis_set rest = axes; rest; side = !side) {
        axis_set axis = ONLY(pick_axis(g, rest));
        rest &= ~axis;
        sides[side] |= axis;
        if (chance(g, rest || __builtin_popcount(axes) < 3 ? 4 : 70) &&
            fits(g, sides[!side] | axis))
            sides[!side] |= axis;
    }
    if (!fits(g, sides[0]) || !fits(g, sides[1]))
        return load(g, axes, CUTILE_F32, 7);
    cutile_dtype type = g->style.dot_type;
    /* Other types multiply one element at a time, which makes long code. */
    if (cutile_dtype_bits(type) > 16 && type != CUTILE_TF32 && tile_size(g, axes | over) > 1 << 17)
        type = CUTILE_F16;
    value a = dot_operand(g, sides[0], type, depth);
    value b = dot_operand(g, sides[1], partner_type(g, type), depth);
    value v = result(along(g, "dot", over, a, TEXT(", %s", b.text)), promoted(type), axes,
                     a.bound * b.bound * (double)tile_size(g, over));
    v.regroups = true;
    return v;
}

/* A position of `source` that depends on `axes`. It may be outside the tile. */
static const char *position_in(generator *g, const range *source, axis_set axes)
{
    const char *name = source->name;
    int lane = below(g, source->width);
    if (!axes && chance(g, 70))
        return chance(g, 70) ? TEXT("%s.start + %d", name, lane) : TEXT("%s.end - 1", name);
    if (__builtin_popcount(axes) != 1 || chance(g, 20))
        return TEXT("%s.start + (i64)%s %% %d", name, expression(g, axes, below(g, 2)).text,
                    source->width + 1);
    const char *by = g->axes[__builtin_ctz(axes)].name;
    switch (below(g, 7)) {
    case 0:
        return by;
    case 1:
        return TEXT("%s ^ %d", by, 1 << below(g, 7));
    case 2:
        return TEXT("%s + %d", by, between(g, -3, 3));
    case 3:
        return TEXT("%s.end - 1 - %s.lane", name, by);
    case 4:
        return TEXT("%s.start + (%s.lane + %d) %% %d", name, by, lane, source->width);
    default:
        return TEXT("%s.start + %s.lane%s", name, by,
                    PICK_TEXT("", "", " / 2", " * 2", " * 2 + 1"));
    }
}

value reindexing(generator *g, axis_set axes, int depth)
{
    int moved = pick_axis(g, g->scope.axes);
    if (moved < 0)
        return expression(g, axes, depth);
    axis_set by = axes & ONLY(moved), kept = axes;
    if (chance(g, by ? 15 : 75))
        by = grow(g, by, axes, 1);
    if (chance(g, 75))
        kept &= ~by;
    if (!fits(g, kept | ONLY(moved)))
        return expression(g, axes, depth);
    value v = expression(g, kept | ONLY(moved), depth);
    const range *source = &g->axes[moved];
    const char *moves = TEXT("%s = %s", source->name, position_in(g, source, by));
    int second = pick_axis(g, kept & ~by);
    if (second >= 0 && chance(g, 20))
        moves = TEXT("%s, %s = %s", moves, g->axes[second].name,
                     position_in(g, &g->axes[second], ONLY(second)));

    v.text = TEXT("(%s)[%s]", v.text, moves);
    v.axes = axes;
    return v;
}
