/* Structs and constant tables. */
#include "generator.h"

static void define(generator *g, const char *text)
{
    g->definitions = TEXT("%s%s\n", g->definitions ? g->definitions : "", text);
}

value look_up(generator *g, value index, cutile_dtype type, int most)
{
    const char *name = new_name(g, "T"), *values = "";
    int rows = chance(g, 20) ? between(g, 2, 3) : 1;
    int count = PICK(int, 1, 2, 4, 7, 8, 16, 16, 16, 31, 32, 33, 70);
    most = (int)fmin(most, exact_limit(type));
    int least = is_unsigned(type) || type == CUTILE_BOOL ? 0 : -most;
    for (int i = 0; i < rows * count; i++)
        values = TEXT("%s%d, ", values, between(g, least, most));
    define(g, TEXT("const %s %s[%s%d] = {%s};", cutile_dtype_name(type), name,
                   rows > 1 ? TEXT("%d, ", rows) : "", count, values));

    const char *column = chance(g, 50) ? index.text : TEXT("%s & %d", index.text, count);
    const char *row = rows == 1 ? "" : chance(g, 50) ? "1, " : TEXT("%s %% 4, ", index.text);
    return (value){TEXT("%s[%s%s]", name, row, column), type, index.axes, most, false};
}

const char *declare_field(generator *g, const char *name, const char *axes, value start)
{
    const char *inner = new_name(g, "S"), *outer = new_name(g, "S");
    define(g, TEXT("struct %s { %s held; i16 idle; };\nstruct %s { f64 idle; %s inner; };", inner,
                   cutile_dtype_name(start.type), outer, inner));
    line(g, TEXT("%s %s%s = {%s%s};", outer, name, axes, chance(g, 50) ? ".inner.held = " : "1, ",
                 start.text));
    return TEXT("%s.inner.held", name);
}

/* The factors and the terms often differ in their axes. */
value combine_structs(generator *g, const char *name, value x, axis_set over, axis_set axes)
{
    value factor = integer_expression(g, over | pick_subset(g, x.axes), 0);
    const char *operand = TEXT("(affine){%s | 1, %s}", factor.text, cast(g, x, CUTILE_U32).text);
    const char *combiner = use_function(g, FUNCTION_THEN);
    return result(TEXT("%s<%s>(%s, %s%s).term", name, axis_names(g, over), operand, combiner,
                       axes & over ? "" : ", (affine){1}"),
                  CUTILE_U64, axes, INFINITY);
}
