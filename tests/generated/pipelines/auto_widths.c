/* Kernels whose results do not depend on their widths, so most widths are `auto`. The CPU runs them
 * with the widths that sized the tensors, and the GPU with those that the compiler chooses. */
#include "pipelines.h"

enum { OPERAND_LIMIT = 7 };

const char *width_text(generator *g, const range *r)
{
    program *p = g->p;
    if (!g->style.auto_widths || p->cpu_define_count == MAX_DEFINES || chance(g, 15))
        return TEXT("%d", r->width);
    bool is_named = chance(g, 40);
    const char *name = is_named ? new_name(g, "B") : TEXT("width.%s", r->name);
    p->cpu_defines[p->cpu_define_count++] = TEXT("%s=%d", name, r->width);
    if (is_named)
        g->generics = TEXT("%s%sint %s = auto", g->generics ? g->generics : "",
                           g->generics ? ", " : "", name);
    return is_named ? name : "auto";
}

/* Leaves out the steps that work along an axis, and so see its tiles. */
static void store_elements(generator *g, value v)
{
    for (int step = 0; step < 2; step++)
        SOMETIMES (35) {
            axis_set axes = chance(g, 50) ? v.axes : ONLY(pick_axis(g, v.axes));
            v = add(g, v, load_tile(g, axes, newest_axis(axes), CUTILE_F16, 100));
        }
    SOMETIMES (50)
        v = cast(g, v, PICK(cutile_dtype, CUTILE_F16, CUTILE_BF16));
    store(g, v, EXACT);
}

/* `term` covers one tile of the newest loop. */
static void add_term(generator *g, variable *total, value term)
{
    line(g, TEXT("%s %s %s;", total->value.text, chance(g, 85) ? "+=" : "-=", term.text));
    total->value.bound += term.bound * (double)g->ranges[g->scope.range_count - 1].tiles;
}

/* With two layers, the left operand is itself a product. */
static value product(generator *g, axis_set rows, axis_set columns, int layers)
{
    cutile_dtype type = g->style.dot_type;
    variable *total = accumulator(g, rows | columns, promoted(type));
    for (int loops = layers > 1 ? 1 : PICK(int, 1, 1, 1, 2); loops > 0; loops--) {
        int width = pick_loop_width(g, tile_size(g, rows) + tile_size(g, columns));
        double work = (double)tile_size(g, rows | columns) * layers * layers;
        loop l = begin_loop(g, width, pick_loop_length(g, width, work));
        value a = layers > 1 ? narrow(g, product(g, rows, l.axis, 1), type, OPERAND_LIMIT)
                             : operand(g, rows | l.axis, l.axis, type, OPERAND_LIMIT);
        axis_set along = cutile_dtype_bits(type) == 16 && chance(g, 35) ? columns : l.axis;
        value b = operand(g, columns | l.axis, along, partner_type(g, type), OPERAND_LIMIT);
        add_term(g, total, dot_of(g, a, b, l.axis));
        end_loop(g, &l);
    }
    return final_value(total);
}

/* Sums each row, and perhaps reads it again to combine it with the sum. */
static void row_kernel(generator *g)
{
    int width = PICK(int, 1, 4, 8, 16);
    axis_set rows = partition(g, width, 0, between(g, 1, 7));
    variable *total = accumulator(g, rows, CUTILE_F32);
    width = PICK(int, 64, 96, 256, 512);
    extent length = pick_loop_length(g, width, (double)tile_size(g, rows) * 4 * LOAD_WORK);
    cutile_dtype type = PICK(cutile_dtype, CUTILE_F16, CUTILE_BF16, CUTILE_F32);
    loop l = begin_loop(g, width, length);
    value x = operand(g, rows | l.axis, l.axis, type, OPERAND_LIMIT);
    add_term(g, total,
             result(TEXT("sum<%s>(%s)", axis_names(g, l.axis), x.text), CUTILE_F32, rows,
                    x.bound * width));
    end_loop(g, &l);
    store_elements(g, final_value(total));
    SOMETIMES (60) {
        l = begin_loop(g, width, length);
        g->style.columns = l.axis;
        store_elements(g, add(g, operand(g, rows | l.axis, l.axis, type, 63), total->value));
        end_loop(g, &l);
    }
}

void auto_width_kernel(generator *g)
{
    style *s = &g->style;
    s->auto_widths = true;
    s->gathers = s->odd_loops = 0; /* these count in tiles */
    int kind = below(g, 100);
    if (kind < 20) {
        row_kernel(g);
        return;
    }
    bool multiplies = kind >= 35;
    int rows = pick_tile_width(g, 128);
    int columns = multiplies || chance(g, 50) ? pick_tile_width(g, 128) : 0;
    axis_set axes = partition(g, rows, columns, pick_blocks(g, 64.0 * rows * (columns + 1)));
    s->columns = ONLY(newest_axis(axes));
    store_elements(g, multiplies ? product(g, ONLY(0), s->columns, kind < 45 ? 2 : 1)
                                 : operand(g, axes, s->columns, CUTILE_F32, 63));
}
