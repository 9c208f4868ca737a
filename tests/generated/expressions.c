/* Expressions that work on each element. */
#include "generator.h"

static const struct {
    const char *name, *definition;
} functions[] = {
    /* Combiners: two that do not commute, and one with a loop. */
    [FUNCTION_COMPOSE] = {"compose", "u32 compose(u32 f, u32 g)\n{\n"
                                     "    return (f | 1) * (g | 1) & 0xffff |\n"
                                     "           (f >> 16) * (g | 1) + (g >> 16) << 16;\n}\n"},
    [FUNCTION_LATEST] = {"latest", "auto latest(auto a, auto b) { return b != 0 ? b : a; }\n"},
    [FUNCTION_GCD] = {"gcd", "u32 gcd(u32 a, u32 b)\n{\n"
                             "    while (b != 0) {\n        u32 rest = a % b;\n        a = b;\n"
                             "        b = rest;\n    }\n    return a;\n}\n"},
    [FUNCTION_STEPS] = {"steps", "i32 steps(i32 x, i32 n)\n{\n"
                                 "    for (k: n & 3) {\n"
                                 "        if (k + n == 7)\n            return -x;\n"
                                 "        x = x * 3 + 1;\n    }\n    return x;\n}\n"},
    [FUNCTION_THEN] = {"then", "struct affine { u32 factor; u64 term; };\n"
                               "affine then(affine a, affine b)\n{\n"
                               "    return (affine){a.factor * b.factor,\n"
                               "                    (u32)(a.term * b.factor + b.term)};\n}\n"},
    [FUNCTION_BUMP] = {"bump", "void bump(inout auto x, auto amount) { x += amount; }\n"},
};

const char *use_function(generator *g, function f)
{
    g->functions |= 1u << f;
    return functions[f].name;
}

const char *function_definitions(generator *g)
{
    const char *text = g->definitions ? g->definitions : "";
    for (int f = 0; f < CT_COUNT_OF(functions); f++)
        if (g->functions >> f & 1)
            text = TEXT("%s%s\n", text, functions[f].definition);
    return text;
}

value read_variable(generator *g, variable *v)
{
    value read = v->value;
    v->needs_store = v->is_mutable;
    /* A later statement of the loop may have assigned it. */
    if (v->is_mutable && v->loop_depth < g->scope.loop_depth)
        read.bound = INFINITY;
    return read;
}

bool recall(generator *g, axis_set axes, value *found)
{
    variable *chosen = NULL;
    uint64_t resume;
    begin_part(g, &resume);
    for (variable *v = g->variables; v < g->variables + g->scope.variable_count; v++)
        if (v->value.axes == axes && (!chosen || chance(g, 60)))
            chosen = v;
    end_part(g, resume);
    if (chosen)
        *found = read_variable(g, chosen);
    return chosen;
}

static value literal(generator *g)
{
    cutile_dtype type = pick_type(g);
    const char *name = cutile_dtype_name(type);
    if (is_float(type) && chance(g, 15)) {
        const char *number = PICK_TEXT("INFINITY", "-INFINITY", "NAN", "0.3", "-2.5", "1e-40");
        return result(TEXT("((%s)%s)", name, number), type, 0, INFINITY);
    }
    int number = below(g, type == CUTILE_BOOL ? 2 : 8);
    const char *sign = chance(g, 30) && !is_unsigned(type) ? "-" : "";
    return (value){TEXT("((%s)%s%d)", name, sign, number), type, 0, number, false};
}

static value position(generator *g, int axis, bool is_tile)
{
    const range *r = &g->axes[axis];
    const char *member =
        is_tile ? PICK_TEXT("", "", ".lane") : PICK_TEXT(".start", ".end", ".block");
    return result(TEXT("%s%s", r->name, member), CUTILE_I64, is_tile ? ONLY(axis) : 0,
                  fabs((double)r->origin) + (double)r->end.size + r->width + 64);
}

static value plain_load(generator *g, axis_set axes)
{
    cutile_dtype type = chance(g, g->style.packed_loads)
                            ? PICK(cutile_dtype, CUTILE_I4, CUTILE_U4, CUTILE_F4E2M1)
                            : pick_type(g);
    return load(g, axes, type, PICK(double, 3, 7, 7, 100, INFINITY));
}

static value leaf(generator *g, axis_set axes)
{
    value found;
    if (chance(g, 60) && recall(g, axes, &found))
        return found;
    if (__builtin_popcount(axes) == 1 && chance(g, 25))
        return position(g, __builtin_ctz(axes), true);
    if (chance(g, 8))
        return position_arithmetic(g, axes);
    if (!axes && chance(g, 40))
        return literal(g);
    if (!axes && g->scope.axes && chance(g, 40))
        return position(g, pick_axis(g, g->scope.axes), false);
    return plain_load(g, axes);
}

static value as_integer(generator *g, value v)
{
    return is_float(v.type) ? cast(g, v, pick_integer_type(g)) : v;
}

value integer_expression(generator *g, axis_set axes, int depth)
{
    return as_integer(g, expression(g, axes, depth));
}

/* Two values whose axes together are `axes`. */
static void operands(generator *g, axis_set axes, int depth, value *a, value *b)
{
    axis_set first = chance(g, 70) ? axes : pick_subset(g, axes);
    axis_set second = (axes & ~first) | (chance(g, 50) ? first : pick_subset(g, first));
    *a = expression(g, first, depth);
    *b = expression(g, second, below(g, depth + 1));
}

value condition(generator *g, axis_set axes, int depth)
{
    if (axes && chance(g, 35))
        return compare_positions(g, axes);
    value a, b;
    if (depth > 0 && chance(g, 20)) {
        a = condition(g, pick_subset(g, axes), depth - 1);
        b = condition(g, axes, depth - 1);
        const char *joint = PICK_TEXT("&& ", "|| ", "&& !", "!= ");
        return result(TEXT("(%s %s%s)", a.text, joint, b.text), CUTILE_BOOL, axes, 1);
    }
    if (chance(g, 25)) {
        a = integer_expression(g, axes, depth);
        return result(TEXT("(%s %% %d != 0)", a.text, between(g, 2, 3)), CUTILE_BOOL, axes, 1);
    }
    operands(g, axes, depth, &a, &b);
    unify(g, &a, &b);
    return result(TEXT("(%s %s %s)", a.text, pick_comparator(g), b.text), CUTILE_BOOL, axes, 1);
}

value add(generator *g, value a, value b)
{
    cutile_dtype type = unify(g, &a, &b);
    bool regroups = a.regroups || b.regroups;
    if (is_float(type) && regroups && !g->p->precise) {
        a = tame(g, a, type, exact_limit(type) / 2);
        b = tame(g, b, type, exact_limit(type) / 2);
    }
    value total = result(TEXT("(%s %s %s)", a.text, PICK_TEXT("+", "+", "-"), b.text), type,
                         a.axes | b.axes, a.bound + b.bound);
    total.regroups = regroups;
    return total;
}

static value multiply(generator *g, value a, value b)
{
    cutile_dtype type = unify(g, &a, &b);
    if (is_float(type) && !g->p->precise && !(a.bound * b.bound <= exact_limit(type))) {
        a = tame(g, a, type, exact_limit(type) / 128);
        b = tame(g, b, type, 128);
    }
    return result(TEXT("(%s * %s)", a.text, b.text), type, a.axes | b.axes, a.bound * b.bound);
}

static value integer_binary(generator *g, value a, value b)
{
    axis_set axes = a.axes | b.axes;
    a = as_integer(g, a);
    b = as_integer(g, b);
    if (chance(g, 20)) {
        const char *count = chance(g, 70) ? TEXT("(%s & 7)", b.text) : b.text;
        return result(TEXT("(%s %s %s)", a.text, PICK_TEXT("<<", ">>"), count), promoted(a.type),
                      axes, INFINITY);
    }
    cutile_dtype type = unify(g, &a, &b);
    if (chance(g, 15))
        return result(TEXT("%s(%s, %s)", PICK_TEXT("cdiv", "mulhi"), a.text, b.text), type, axes,
                      INFINITY);
    return result(TEXT("(%s %s %s)", a.text, PICK_TEXT("/", "%", "&", "|", "^", "^"), b.text), type,
                  axes, 2 * (a.bound + b.bound));
}

static value choose(generator *g, value a, value b, int depth)
{
    axis_set axes = a.axes | b.axes;
    value test = condition(g, chance(g, 60) ? axes : pick_subset(g, axes), depth);
    b = cast(g, b, a.type);
    return (value){TEXT("(%s ? %s : %s)", test.text, a.text, b.text), a.type, axes,
                   fmax(a.bound, b.bound), a.regroups || b.regroups};
}

static value binary(generator *g, value a, value b, int depth)
{
    axis_set axes = a.axes | b.axes;
    int kind = below(g, 20);
    if (kind < 7)
        return add(g, a, b);
    if (kind < 11)
        return multiply(g, a, b);
    if (kind < 14)
        return choose(g, a, b, depth);
    cutile_dtype type = unify(g, &a, &b);
    if (kind < 16) {
        const char *name =
            is_float(type) ? PICK_TEXT("min", "max", "fmin", "fmax") : PICK_TEXT("min", "max");
        return result(TEXT("%s(%s, %s)", name, a.text, b.text), type, axes, fmax(a.bound, b.bound));
    }
    if (!is_float(type) || kind == 16)
        return integer_binary(g, a, b);
    if (kind == 19 && tile_size(g, axes) <= 512)
        return result(TEXT("fmod(%s, %s)", a.text, cast(g, b, type).text), type, axes, INFINITY);
    /* The sign of a sum that is zero is not defined. */
    if (g->p->precise && kind == 17)
        return result(TEXT("(%s / abs(%s))", a.text, cast(g, b, type).text), type, axes, INFINITY);
    if (kind == 18)
        return result(TEXT("fma(%s, %s, 3)", a.text, b.text), type, axes, a.bound * b.bound + 3);
    return add(g, multiply(g, a, b), b);
}

static value float_unary(generator *g, value v)
{
    cutile_dtype type = promoted(v.type);
    switch (below(g, 6)) {
    case 0:
        return result(TEXT("%s(%s)", PICK_TEXT("isnan", "isinf"), v.text), CUTILE_BOOL, v.axes, 1);
    case 1:
        return result(TEXT("((bf16)(f8e8m0)%s)", v.text), CUTILE_BF16, v.axes, INFINITY);
    case 2:
        v = tame(g, v, type, exact_limit(type) / 4);
        return result(TEXT("(%s * %s)", v.text, PICK_TEXT("0.5", "0.375", "-0.125")), type, v.axes,
                      INFINITY);
    case 3:
        if (g->p->precise)
            return result(TEXT("sqrt(abs(%s))", v.text), type, v.axes, INFINITY);
        return result(TEXT("clamp(%s, -2, 5)", v.text), type, v.axes, v.bound);
    default:
        return result(TEXT("%s(%s)", PICK_TEXT("floor", "ceil", "trunc", "round", "rint"), v.text),
                      type, v.axes, v.bound);
    }
}

static value reinterpret(generator *g, value v)
{
    cutile_dtype type;
    do
        type = (cutile_dtype)between(g, CUTILE_I8, CUTILE_F8E5M2);
    while (cutile_dtype_bits(type) != cutile_dtype_bits(v.type));
    return result(TEXT("bitcast<%s>(%s)", cutile_dtype_name(type), v.text), type, v.axes, INFINITY);
}

static value integer_unary(generator *g, value v)
{
    cutile_dtype type = promoted(v.type);
    switch (below(g, 10)) {
    case 0:
        return result(TEXT("((i32)%s(%s))", PICK_TEXT("popcount", "clz"), v.text), CUTILE_I32,
                      v.axes, 64);
    case 1:
        return result(TEXT("(~%s)", cast(g, v, type).text), type, v.axes, v.bound + 1);
    case 2:
        return v.type == CUTILE_BOOL ? v : reinterpret(g, v);
    case 3:
        if (tile_size(g, v.axes) > 512)
            return v;
        if (chance(g, 50))
            return result(TEXT("random(5, %s)", v.text), CUTILE_F32, v.axes, INFINITY);
        return result(TEXT("random_bits(77, %s)", v.text), CUTILE_U32, v.axes, INFINITY);
    case 4: {
        value count = integer_expression(g, 0, 0);
        return result(TEXT("%s(%s, %s)", use_function(g, FUNCTION_STEPS), v.text, count.text),
                      CUTILE_I32, v.axes, INFINITY);
    }
    default: {
        const char *symbol = PICK_TEXT("/", "%", "&", ">>", "<<", "*", "+", "-", "^", "|");
        int number = PICK(int, 1, 2, 3, 4, 7, 8, 15, 16, 31);
        return result(TEXT("(%s %s %d)", v.text, symbol, number), type, v.axes,
                      ldexp(v.bound + number, number));
    }
    }
}

static value unary(generator *g, value v)
{
    int kind = below(g, 12);
    if (kind >= 10)
        return look_up(g, is_float(v.type) ? cast(g, v, CUTILE_I32) : v, any_type(g), 100);
    if (kind < 4)
        return cast(g, v, kind ? pick_type(g) : any_type(g));
    if (kind > 4)
        return is_float(v.type) ? float_unary(g, v) : integer_unary(g, v);
    value changed =
        result(TEXT("(%s(%s))", PICK_TEXT("-", "abs"), v.text), promoted(v.type), v.axes, v.bound);
    changed.regroups = v.regroups;
    return changed;
}

value elaborate(generator *g, value v, int steps)
{
    for (int step = 0; step < steps; step++) {
        uint64_t resume;
        if (begin_part(g, &resume))
            v = chance(g, 30) ? unary(g, v)
                              : binary(g, v, expression(g, pick_subset(g, v.axes), 0), 0);
        end_part(g, resume);
    }
    return v;
}

void store_inexact(generator *g, value v)
{
    cutile_dtype type = chance(g, 85) ? CUTILE_F32 : CUTILE_F64;
    const char *x = tame(g, v, type, 7).text, *text;
    /* The others are long routines, repeated for each element. */
    int kind = below(g, tile_size(g, v.axes) > 512 ? 3 : 5);
    if (kind == 0)
        text = TEXT("%s(%s * 0.5)", PICK_TEXT("exp", "exp2", "expm1", "tanh"), x);
    else if (kind == 1)
        text = TEXT("%s(%s + 7.5)", PICK_TEXT("log", "log2", "log1p", "sqrt", "rsqrt"), x);
    else if (kind == 2)
        text =
            TEXT("(%s / (%s + 0.5))", x, tame(g, leaf(g, pick_subset(g, v.axes)), type, 100).text);
    else if (kind == 3)
        text = TEXT("%s(%s * 0.125)", PICK_TEXT("sin", "cos", "tan", "sinh", "cosh", "erf"), x);
    else
        text = TEXT("%s(%s + 7.5, 1.5)", PICK_TEXT("pow", "atan2"), x);
    /* docs/accuracy.md allows 32 units in the last place, and the CPU errs by a few too. */
    double unit = type == CUTILE_F64 ? 0x1p-52 : 0x1p-23;
    store(g, result(text, type, v.axes, INFINITY), (tolerance){36 * unit, 0});
}

static value compound(generator *g, axis_set axes, int depth)
{
    /* Kernels that move elements between threads do not spread over a cluster, or merge. */
    bool is_plain = (g->style.rows || g->style.small) && chance(g, 90);
    int kind = below(g, 100);
    if (is_plain && kind >= 16 && kind < 35)
        kind = 0;
    axis_set over = grow(g, axes, g->scope.axes, chance(g, 85) ? 1 : 2) & ~axes;
    if (over && axes && kind >= 58 && kind < 78 && __builtin_popcount(over) == 1)
        return largest(g, axes, over, depth);
    if (over && kind < 16)
        return reduction(g, axes, over, depth);
    if (over && kind < 22)
        return dot(g, axes, over, depth);
    if (axes && kind >= 22 && kind < 27 && tile_size(g, axes) <= 2048)
        return scan_or_sort(g, axes, depth);
    if (kind >= 27 && kind < 35)
        return reindexing(g, axes, depth);
    if (kind >= 35 && kind < 39)
        return condition(g, axes, depth);
    if (kind >= 39 && kind < 58)
        return unary(g, expression(g, axes, depth));
    value a, b;
    operands(g, axes, depth, &a, &b);
    return binary(g, a, b, below(g, depth + 1));
}

value expression(generator *g, axis_set axes, int depth)
{
    uint64_t resume;
    value v = !begin_part(g, &resume) ? load(g, axes, CUTILE_I32, 7)
              : depth > 0             ? compound(g, axes, depth - 1)
                                      : leaf(g, axes);
    end_part(g, resume);
    return v;
}
