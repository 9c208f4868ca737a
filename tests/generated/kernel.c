/* A kernel's style, partition and whole axes. */
#include <stdlib.h>

#include "generator.h"

enum { MAX_BLOCKS = 24 };

static cutile_dtype pick_dot_type(generator *g)
{
    if (chance(g, g->style.matrices ? 8 : 35))
        return PICK(cutile_dtype, CUTILE_F32, CUTILE_F32, CUTILE_F64, CUTILE_I16, CUTILE_I32,
                    CUTILE_U32, CUTILE_I64);
    return PICK(cutile_dtype, CUTILE_F16, CUTILE_F16, CUTILE_F16, CUTILE_BF16, CUTILE_BF16,
                CUTILE_TF32, CUTILE_F8E4M3, CUTILE_I8);
}

static void choose_style(generator *g)
{
    style *s = &g->style;
    int kind = below(g, 100);
    s->attention = kind < 15;
    s->tidy = kind >= 8 && kind < 30;
    s->gated = kind >= 15 && kind < 19;
    s->layers = kind < 42;
    s->matrices = kind < 56;
    s->small = kind >= 86 && kind < 94;
    s->rows = kind >= 94;
    s->odd_widths = PICK(int, 0, 20, 60);
    s->odd_indices = PICK(int, 0, 0, 10, 40);
    s->odd_layouts = PICK(int, 0, 0, 20, 70);
    s->ragged = PICK(int, 0, 50, 90, 90);
    s->tile_limit = s->matrices ? PICK(int, 4096, 4096, 8192, 8192, 16384, 32768)
                                : PICK(int, 64, 256, 512, 1024, 1024, 4096);
    s->interruptions = PICK(int, 0, 5, 5, 20);
    s->chains = PICK(int, 0, 0, 20, 90);
    s->packed_loads = PICK(int, 0, 0, 5, 5, 40);
    s->mismatches = PICK(int, 0, 0, 0, 10, 40);
    s->far_ranges = chance(g, 10) ? 50 : 0;
    if (s->layers) {
        s->odd_indices /= 4;
        s->odd_layouts /= 4;
        s->tile_limit = PICK(int, 8192, 16384, 16384, 32768);
    }
    if (s->rows)
        s->tile_limit = PICK(int, 8192, 32768, 32768, 65536, 131072);
    if (s->small)
        s->tile_limit = 32;
    s->depth = s->matrices || s->rows ? 1 : PICK(int, 1, 2, 2, 3);
    s->dot_type = (s->attention || s->tidy) && chance(g, 60) ? CUTILE_F16 : pick_dot_type(g);
    for (int i = 0; i < PALETTE; i++)
        s->types[i] = any_type(g);
    if (s->tidy) {
        s->odd_widths /= 6;
        s->odd_indices /= 2;
        s->odd_layouts /= 2;
        s->tile_limit = s->gated ? 16384 : 32768;
    }
    g->p->precise = chance(g, s->tidy ? 5 : 20);
    g->p->overlaps_earlier = chance(g, 20);
}

/* Narrow enough to share a tile with the first axis. */
static int pick_fitting_width(generator *g)
{
    int width = pick_width(g);
    while (width > 1 && width * tile_size(g, g->scope.axes & 1) > g->style.tile_limit)
        width /= 2;
    return width;
}

static const char *partition_range(generator *g)
{
    bool is_scalar = chance(g, g->style.small ? 70 : g->style.tidy ? 10 : 25);
    range r = {.name = new_name(g, is_scalar ? "b" : "p"), .axis = -1};
    r.width = is_scalar ? 1 : pick_fitting_width(g);
    int most =
        (int)fmax(1, fmin((g->style.rows ? 2 : MAX_BLOCKS) / g->blocks, r.width > 64 ? 4 : 11));
    r.end = new_extent(g, pick_length(g, r.width, between(g, 1, most)));
    int start = chance(g, g->style.odd_indices / 2) ? PICK(int, -2, 1, 3, 8) : 0;
    r.tiles = (int64_t)fmax(1, ceil((double)(r.end.size - start) / r.width));
    g->blocks *= (double)r.tiles;
    const char *bounds = place_range(g, &r, start ? TEXT("%d", start) : NULL, r.end.text);
    bounds = cut_into_segments(g, &r, bounds, is_scalar);
    if (is_scalar)
        g->variables[g->scope.variable_count++].value =
            result(r.position, CUTILE_I64, 0, (double)r.end.size + 8);
    g->ranges[g->scope.range_count++] = is_scalar ? r : add_axis(g, r);
    g->partition_count++;
    return TEXT("%s: %s%s", r.name, bounds, is_scalar ? "" : TEXT(" by %d", r.width));
}

static const char *partition_clause(generator *g)
{
    const char *text = "";
    int count = g->style.tidy && g->style.attention ? 1
                : g->style.layers                   ? PICK(int, 1, 2, 2, 2, 3)
                : g->style.rows ? below(g, 3)
                                : PICK(int, 0, 1, 1, 1, 1, 2, 2, 2, 2, 2, 3, 3, 4);
    for (int i = 0; i < count; i++)
        text = TEXT("%s%s%s%s", text, i ? ", " : "    partition(", partition_range(g),
                    i + 1 == count ? ")\n" : "");
    return text;
}

static void whole_axis(generator *g)
{
    range r = {.name = new_name(g, "d"), .tiles = 1};
    int64_t room = g->style.tile_limit / tile_size(g, g->scope.axes);
    int width = g->style.rows && room >= 1024 ? (int)room : pick_fitting_width(g);
    r.end = new_extent(g, pick_length(g, width, 1));
    r.width = (int)fmax(1, (double)r.end.size);
    int start = chance(g, g->style.odd_indices / 2) ? between(g, 1, 4) : 0;
    r.may_be_empty = r.end.size <= start;
    line(g, TEXT("axis %s: %s;", r.name,
                 place_range(g, &r, start ? TEXT("%d", start) : NULL, r.end.text)));
    add_axis(g, r);
}

void scalar_parameter(generator *g)
{
    argument *a = add_argument(g, "s", CUTILE_SCALAR, pick_type(g));
    a->most = between(g, is_unsigned(a->type) ? 0 : -3, (int)fmin(7, exact_limit(a->type)));
    g->variables[g->scope.variable_count++].value = (value){a->name, a->type, 0, 7, false};
}

static const char *hints(generator *g)
{
    const char *text = "";
    uint64_t resume;
    /* Few warps for a large tile make long code. */
    int least = g->style.rows                ? 16
                : g->style.tile_limit > 8192 ? 4
                : g->style.tile_limit > 1024 ? 2
                                             : 1;
    if (begin_part(g, &resume) &&
        chance(g, g->style.rows || g->style.small || g->style.tidy ? 15 : 35))
        text = TEXT("[[warps(%d)]]\n",
                    g->style.layers && chance(g, 70)
                        ? 4 * between(g, 1, 4)
                        : (int)fmax(least, PICK(int, 1, 2, 3, 4, 4, 6, 8, 8, 12, 16, 32)));
    end_part(g, resume);
    if (begin_part(g, &resume) && chance(g, 25))
        text = TEXT("%s[[stages(%d)]]\n", text, PICK(int, 1, 2, 2, 3, 4, 7, 16));
    end_part(g, resume);
    return text;
}

generator *create_generator(uint64_t seed, const part_list *omitted)
{
    generator *g = calloc(1, sizeof *g);
    if (!g)
        abort();
    g->p = create_program();
    g->random = ~seed;
    g->p->split = chance(g, 25) ? 0 : between(g, 2, PICK(int, 4, 8, 16));
    g->segmented = chance(g, 25) ? 60 : 0;
    g->segment_random = random_word(&g->random);
    g->random = seed * 0x2545f4914f6cdd1d;
    g->omitted = omitted;
    g->body = "";
    g->blocks = g->threads = 1;
    g->scope = (scope){.repeats = 1, .may_return = true};
    return g;
}

program *finish_program(generator *g, const char *head)
{
    program *p = g->p;
    if (chance(g, 8))
        add_huge_tensor(g);
    const char *parameters = parameter_list(g);
    p->source = TEXT("%s%s generated%s(%s)\n%s}\n", function_definitions(g), head,
                     g->generics ? TEXT("<%s>", g->generics) : "", parameters, g->body);
    free(g);
    return p;
}

program *generate_program(uint64_t seed, const part_list *omitted)
{
    if (seed % 4 == 0 || seed % 8 == 3)
        return generate_pipeline_program(seed, omitted);
    generator *g = create_generator(seed, omitted);
    choose_style(g);
    const char *prefix = hints(g), *partition = partition_clause(g);
    g->body = TEXT("%s{\n", partition);
    for (int count = below(g, 3); count > 0; count--)
        scalar_parameter(g);
    for (int count = g->style.rows ? 1 : below(g, 3);
         count > 0 || g->axis_count < 1 + g->style.matrices; count--)
        whole_axis(g);
    statements(g, g->style.matrices || g->style.rows || g->style.small ? PICK(int, 1, 1, 1, 2)
                                                                       : between(g, 1, 4));
    return finish_program(g, TEXT("%skernel", prefix));
}
