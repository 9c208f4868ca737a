/* The SVG: the partition, then a whole tile by warps, then its first corner by threads. */
#include "codegen/explain/words.h"

#include <inttypes.h>
#include <string.h>

enum {
    MARGIN = 24,
    LEFT = 110, /* of the figures, with room for their labels */
    WIDTH = 1024,
    TEXT_LINE = 20,
    CAPTION_CHARACTERS = 130,
    SHOWN_BLOCKS_ACROSS = 8,
    SHOWN_BLOCKS_DOWN = 4,
    BLOCK_HEIGHT = 34,
    OVERVIEW_HEIGHT = 256,
    CORNER_ROWS = 24,
    CORNER_COLUMNS = 32,
    CORNER_ROW_HEIGHT = 18,
};

typedef struct {
    const ct_subject *s;
    ct_text text;
    int y; /* where the next part starts */
} drawing;

/* Two axes of a tile, at the first position of the others. */
typedef struct {
    const char *name;
    const ct_layout *layout;
    ct_axes axes;
    const ct_axis *down, *across; /* either may be NULL */
} tile;

#define put(d, ...) ct_append((d)->s->c, &(d)->text, __VA_ARGS__)

static void put_escaped(drawing *d, const char *text)
{
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        if (*at == '<' || *at == '>' || *at == '&' || *at == '"' || *at == '\'')
            put(d, "&#%d;", *at);
        else
            put(d, "%c", *at >= ' ' && *at < 0x7f ? *at : '?');
    }
}

static void label(drawing *d, const char *style, int x, int y, const char *text)
{
    put(d, "<text class=\"%s\" x=\"%d\" y=\"%d\">", style, x, y);
    put_escaped(d, text);
    put(d, "</text>\n");
}

static void caption(drawing *d, const char *style, const char *text)
{
    ct_compilation *c = d->s->c;
    const char *shown = ct_format(c, "%.*s", CAPTION_CHARACTERS, text);
    label(d, style, MARGIN, d->y += TEXT_LINE,
          strcmp(shown, text) == 0 ? text : ct_format(c, "%s...", shown));
}

static const char *span_text(ct_compilation *c, int64_t first, int64_t end)
{
    return end == first + 1 ? ct_format(c, "%" PRId64, first)
                            : ct_format(c, "%" PRId64 "..%" PRId64, first, end);
}

/* The blocks along one dimension: all of them, or the first few, a gap and the last. */
typedef struct {
    int dimension; /* or -1 */
    int count, gap;
} block_strip;

static block_strip strip_of(const ct_subject *s, int dimension, int most)
{
    int64_t blocks = dimension < 0 ? 1 : s->launch->blocks[dimension];
    if (blocks > 1 && ct_is_ragged(s->kernel, dimension)) /* only the offsets say how many */
        blocks = -1;
    if (blocks >= 0 && blocks <= most)
        return (block_strip){dimension, (int)blocks, -1};
    return (block_strip){dimension, most, blocks < 0 ? most - 1 : most - 2};
}

static int64_t block_at(const ct_subject *s, block_strip strip, int place)
{
    return strip.gap >= 0 && place > strip.gap ? s->launch->blocks[strip.dimension] - 1 : place;
}

static const char *positions_text(const ct_subject *s, block_strip strip, int place)
{
    if (strip.dimension < 0 || place == strip.gap || ct_is_ragged(s->kernel, strip.dimension))
        return "";
    const ct_op *op = s->kernel->partition.at[strip.dimension].op;
    int64_t lo, hi, first = block_at(s, strip, place) * op->width;
    if (!ct_launch_value(s, op->operands[0], &lo) || lo > CT_MAX_EXTENT)
        return ct_format(s->c, "+%s", span_text(s->c, first, first + op->width));
    int64_t end = lo + first + op->width;
    return span_text(s->c, lo + first,
                     ct_launch_value(s, op->operands[1], &hi) && hi < end ? hi : end);
}

static void draw_block(drawing *d, block_strip down, int row, block_strip across, int column)
{
    const ct_subject *s = d->s;
    int width = WIDTH / SHOWN_BLOCKS_ACROSS, x = LEFT + column * width;
    int y = d->y + row * BLOCK_HEIGHT;
    const char *name = "...";
    if (row != down.gap && column != across.gap) {
        put(d, "<rect class=\"%s\" x=\"%d\" y=\"%d\" width=\"%d\" height=\"%d\"/>\n",
            row || column ? "block" : "first", x, y, width, BLOCK_HEIGHT);
        name = ct_format(
            s->c, "block %s%" PRId64,
            down.dimension < 0 ? "" : ct_format(s->c, "%" PRId64 ", ", block_at(s, down, row)),
            block_at(s, across, column));
    }
    label(d, "middle", x + width / 2, y + BLOCK_HEIGHT / 2 + 4, name);
}

static void draw_partition(drawing *d)
{
    const ct_subject *s = d->s;
    int last = s->kernel->partition.count - 1, width = WIDTH / SHOWN_BLOCKS_ACROSS;
    block_strip across = strip_of(s, last, SHOWN_BLOCKS_ACROSS);
    block_strip down = strip_of(s, ct_max(last - 1, -1), SHOWN_BLOCKS_DOWN);
    caption(d, "heading", "The partition");
    if (last < 0)
        caption(d, "note", "There is none, so one block does all the work.");
    for (int i = 0; i <= last; i++)
        caption(d, "note",
                ct_format(s->c, "%s, %s", ct_range_text(s, i),
                          i == last       ? "across"
                          : i == last - 1 ? "down"
                                          : "not drawn"));
    if (last >= 0 && s->image->group[last] > 1)
        caption(d, "note",
                ct_format(s->c, "A thread block runs %" PRId64 " neighbours as one.",
                          s->image->group[last]));
    d->y += 3 * TEXT_LINE / 2;
    for (int column = 0; column < across.count; column++)
        label(d, "middle", LEFT + column * width + width / 2, d->y - 6,
              positions_text(s, across, column));
    for (int row = 0; row < down.count; row++) {
        label(d, "end", LEFT - 8, d->y + row * BLOCK_HEIGHT + BLOCK_HEIGHT / 2 + 4,
              positions_text(s, down, row));
        for (int column = 0; column < across.count; column++)
            draw_block(d, down, row, across, column);
    }
    d->y += down.count * BLOCK_HEIGHT + TEXT_LINE;
}

static int extent_of(const ct_axis *axis)
{
    return axis ? ct_width(axis) : 1;
}

/* The lowest thread that holds an element, counted through a cluster. */
static int holder_of(const tile *t, int row, int column)
{
    int thread = 0, place = 1;
    for (int i = 0; i < t->layout->count; place *= t->layout->digits[i++].size) {
        const ct_digit *digit = &t->layout->digits[i];
        if (digit->axis && (digit->axis == t->down || digit->axis == t->across))
            thread += (digit->axis == t->down ? row : column) / digit->stride % digit->size * place;
    }
    return thread;
}

/* Part of a tile, whose cells each stand for `row_step` by `column_step` elements. */
typedef struct {
    int rows, columns, row_step, column_step;
    int cell_width, cell_height;
    int unit; /* threads that are drawn as one: 1, or a warp */
} view;

static int unit_at(const tile *t, const view *v, int row, int column)
{
    return holder_of(t, row * v->row_step, column * v->column_step) / v->unit;
}

static bool rows_match(const tile *t, const view *v, int row, int other)
{
    for (int column = 0; column < v->columns; column++)
        if (unit_at(t, v, row, column) != unit_at(t, v, other, column))
            return false;
    return true;
}

static const char *axis_span(ct_compilation *c, const ct_axis *axis, int first, int end)
{
    return axis ? ct_format(c, "%s %s, ", axis->name,
                            span_text(c, first, ct_min(end, ct_width(axis))))
                : "";
}

static void draw_cells(drawing *d, const tile *t, const view *v, int row, int rows, int column,
                       int columns)
{
    static const char *const colours[] = {"#8dd3c7", "#ffed6f", "#bebada", "#fb8072",
                                          "#80b1d3", "#fdb462", "#b3de69", "#fccde5"};
    ct_compilation *c = d->s->c;
    int unit = unit_at(t, v, row, column), warp = unit * v->unit / CT_WARP;
    int x = LEFT + column * v->cell_width, y = d->y + row * v->cell_height;
    int width = columns * v->cell_width, height = rows * v->cell_height;
    put(d, "<rect class=\"cell\" x=\"%d\" y=\"%d\" width=\"%d\" height=\"%d\" fill=\"%s\"><title>",
        x, y, width, height, colours[warp % CT_COUNT_OF(colours)]);
    put_escaped(d, axis_span(c, t->down, row * v->row_step, (row + rows) * v->row_step));
    put_escaped(
        d, axis_span(c, t->across, column * v->column_step, (column + columns) * v->column_step));
    put(d, "%s %d</title></rect>\n", v->unit == 1 ? "thread" : "warp", unit);
    if (width >= 16 && height >= 12)
        label(d, "middle", x + width / 2, y + height / 2 + 4, ct_format(c, "%d", unit));
}

static void draw_view(drawing *d, const tile *t, const view *v)
{
    ct_compilation *c = d->s->c;
    d->y += 3 * TEXT_LINE / 2;
    if (t->across)
        label(d, "note", LEFT, d->y - 6,
              ct_format(c, "%s 0..%d", t->across->name,
                        ct_min(v->columns * v->column_step, ct_width(t->across))));
    if (t->down)
        label(d, "end", LEFT - 8, d->y + 14,
              ct_format(c, "%s 0..%d", t->down->name,
                        ct_min(v->rows * v->row_step, ct_width(t->down))));
    for (int row = 0, end_row = 1; row < v->rows; row = end_row++) {
        while (end_row < v->rows && rows_match(t, v, row, end_row))
            end_row++;
        for (int column = 0, end = 1; column < v->columns; column = end++) {
            while (end < v->columns && unit_at(t, v, row, end) == unit_at(t, v, row, column))
                end++;
            draw_cells(d, t, v, row, end_row - row, column, end - column);
        }
    }
    d->y += v->rows * v->cell_height + TEXT_LINE;
}

/* Enough elements to a cell for the axis to fit in `room` cells, but all of one warp. */
static int step_along(const drawing *d, const tile *t, const ct_axis *axis, int room)
{
    int step = 1;
    while (d->s->kernel->kind == CT_TILE_KERNEL && step * room < extent_of(axis))
        step *= 2;
    for (int i = CT_LANE_DIGITS; axis && i < t->layout->count; i++)
        if (t->layout->digits[i].axis == axis)
            step = ct_power_dividing(t->layout->digits[i].stride, step);
    return step;
}

static void draw_tile(drawing *d, const tile *t)
{
    ct_compilation *c = d->s->c;
    int rows = extent_of(t->down), columns = extent_of(t->across);
    int copies = ct_digit_values(t->layout, ct_copy_digits(t->layout, &t->axes));
    caption(d, "heading", ct_format(c, "%s, by warps", t->name));
    if (t->axes.count > 2)
        caption(d, "note", "Its other axes are at their first position.");
    if (copies > 1)
        caption(d, "note",
                ct_format(c, "%d threads hold each element; this is the first.", copies));
    if (d->s->image->cluster > 1)
        caption(d, "note", "Warps and threads are counted through the cluster.");
    view whole = {.row_step = step_along(d, t, t->down, OVERVIEW_HEIGHT),
                  .column_step = step_along(d, t, t->across, WIDTH),
                  .unit = CT_WARP};
    whole.rows = ct_min(ct_ceil_div(rows, whole.row_step), OVERVIEW_HEIGHT);
    whole.columns = ct_min(ct_ceil_div(columns, whole.column_step), WIDTH);
    whole.cell_width = ct_min(WIDTH / whole.columns, WIDTH / CORNER_COLUMNS);
    whole.cell_height = ct_min(OVERVIEW_HEIGHT / whole.rows, 2 * CORNER_ROW_HEIGHT);
    draw_view(d, t, &whole);

    caption(d, "heading", "Its first elements, by threads");
    int run = t->across ? ct_min(ct_register_run(t->layout, t->across), CT_VECTOR_BYTES) : 1;
    view corner = {.rows = ct_min(rows, CORNER_ROWS),
                   .columns = ct_min(columns, CORNER_COLUMNS * run),
                   .row_step = 1,
                   .column_step = 1,
                   .cell_width = WIDTH / CORNER_COLUMNS / run,
                   .cell_height = CORNER_ROW_HEIGHT,
                   .unit = 1};
    draw_view(d, t, &corner);
}

static const ct_axis *widest_but(const ct_axes *axes, const ct_axis *taken)
{
    const ct_axis *widest = NULL;
    for (int i = 0; i < axes->count; i++)
        if (axes->at[i] != taken && (!widest || axes->at[i]->width > widest->width))
            widest = axes->at[i];
    return widest;
}

/* Neighbouring threads lie side by side. */
static void choose_axes(tile *t)
{
    const ct_axis *nearest = t->layout->count ? t->layout->digits[0].axis : NULL;
    t->across = nearest && ct_axes_has(&t->axes, nearest) ? nearest : widest_but(&t->axes, NULL);
    t->down = widest_but(&t->axes, t->across);
}

static bool find_tile(const ct_subject *s, int line, tile *found)
{
    const ct_op *largest = NULL;
    int64_t best = 0;
    CT_EACH_OP_INSIDE (op, ct_consumer_tile(s->g)->owner) {
        ct_axes axes = ct_working_axes(op);
        bool is_notable = ct_is_access(op) || ct_attributes(op)->origin;
        int64_t merit = 2 * ct_tile_size(&axes) + is_notable;
        if (axes.count && merit > best && op->code != CT_OP_AXIS && ct_attributes(op)->layout &&
            ct_is_materialised(op) &&
            (!line || (!ct_is_imported(s->c, op->loc) && ct_line_number(s->c, op->loc) == line))) {
            largest = op;
            best = merit;
        }
    }
    if (!largest)
        return false;
    *found = (tile){.name = ct_format(s->c, "The tile %s of %s", ct_quote(s->c, largest->loc),
                                      ct_line_text(s->c, largest->loc)),
                    .layout = largest->gpu->layout,
                    .axes = ct_working_axes(largest)};
    return true;
}

/* A block of threads is a tile with one position in each. */
static tile block_of_threads(const ct_subject *s)
{
    ct_layout *layout = CT_NEW(s->c, ct_layout);
    tile block = {.name = "A block's positions", .layout = layout};
    for (int d = s->kernel->partition.count; d-- > 0;) {
        const ct_partition *range = &s->kernel->partition.at[d];
        ct_axis *axis = CT_NEW(s->c, ct_axis);
        *axis = (ct_axis){.id = d, .name = range->name, .width = range->op->width};
        if (axis->width > 1 && block.axes.count < CT_MAX_AXES)
            ct_axes_add(&block.axes, axis);
        ct_layout_extend(layout, axis, ct_width(axis), 1);
    }
    return block;
}

const char *ct_draw(const ct_subject *s, int line)
{
    bool has_tiles = s->kernel->kind == CT_TILE_KERNEL;
    tile t = has_tiles ? (tile){0} : block_of_threads(s);
    if (has_tiles && !find_tile(s, line, &t) && line)
        return NULL;
    drawing d = {.s = s, .y = MARGIN / 2};
    caption(&d, "heading", ct_title(s));
    d.y += TEXT_LINE;
    draw_partition(&d);
    if (t.layout) {
        choose_axes(&t);
        draw_tile(&d, &t);
    }
    int width = LEFT + WIDTH + MARGIN;
    return ct_format(s->c,
                     "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" "
                     "viewBox=\"0 0 %d %d\" font-family=\"sans-serif\" font-size=\"12\">\n"
                     "<style>\n"
                     ".heading { font-size: 15px; font-weight: bold }\n"
                     ".middle { text-anchor: middle; pointer-events: none }\n"
                     ".end { text-anchor: end }\n"
                     ".block { fill: #eef2f7; stroke: #667 }\n"
                     ".first { fill: #b8d4f0; stroke: #667 }\n"
                     ".cell { stroke: white; stroke-width: 0.7 }\n"
                     "</style>\n"
                     "<rect width=\"%d\" height=\"%d\" fill=\"white\"/>\n%s</svg>\n",
                     width, d.y, width, d.y, width, d.y, d.text.data);
}
