/* The style, kind and hints of a kernel, and the kind that has no dot. */
#include "pipelines.h"

static void streaming_loop(generator *g, axis_set rows, variable *total)
{
    int width =
        (int)((g->style.small_tiles ? PICK(int, 64, 96, 256) : PICK(int, 1024, 2048, 4096, 8192)) /
              tile_size(g, rows));
    loop l = begin_loop(g, width,
                        pick_loop_length(g, width, (double)tile_size(g, rows) * 4 * LOAD_WORK));
    g->style.columns = l.axis;
    maybe_jump(g, &l);
    cutile_dtype type = PICK(cutile_dtype, CUTILE_F16, CUTILE_BF16, CUTILE_F32, CUTILE_I8,
                             CUTILE_I4, CUTILE_F4E2M1);
    value v = named(g, load_tile(g, rows | l.axis, newest_axis(l.axis), type, 7));
    for (int step = 0; step < 2; step++)
        SOMETIMES (35)
            v = epilogue_step(g, v);
    SOMETIMES (g->style.long_sums ? 0 : 30)
        store_tile(g, v);
    add_to(g, &l, total, reduce_along(g, tame(g, v, CUTILE_F32, 1000), l.axis));
    maybe_jump(g, &l);
    end_loop(g, &l);
}

static void streaming_kernel(generator *g)
{
    int width = PICK(int, 0, 0, 1, 4, 8, 16, 32);
    axis_set rows =
        partition(g, width, 0, g->style.long_sums ? between(g, 1, 2) : between(g, 1, 7));
    variable *total = declare_mutable(g, rows, CUTILE_F32);
    g->style.loop_hints = 75;
    for (int count = PICK(int, 1, 1, 2, 3); count > 0; count--)
        SOMETIMES (100)
            streaming_loop(g, rows, total);
}

static void choose_style(generator *g)
{
    style *s = &g->style;
    *s = (style){.matrices = true, .layers = true, .tile_limit = 32768, .depth = 1, .work = 200e6};
    s->small_tiles = chance(g, 12);
    s->tidy = !s->small_tiles;
    s->ragged = PICK(int, 0, 0, 50, 90);
    s->odd_layouts = chance(g, 8) ? 30 : 0;
    s->mismatches = chance(g, 8) ? 20 : 0;
    s->interruptions = chance(g, 5) ? 40 : 0;
    s->computed = PICK(int, 0, 0, 0, 25, 50);
    s->gathers = chance(g, 12) ? 50 : 0;
    s->transposes = PICK(int, 0, 0, 0, 40);
    s->reuses = PICK(int, 0, 0, 0, 30, 90);
    s->guards = PICK(int, 0, 0, 30, 70);
    s->odd_loops = PICK(int, 0, 0, 40, 80);
    s->loop_hints = PICK(int, 0, 0, 0, 50);
    s->dot_type = chance(g, 78)
                      ? PICK(cutile_dtype, CUTILE_F16, CUTILE_BF16)
                      : PICK(cutile_dtype, CUTILE_F8E4M3, CUTILE_F8E4M3, CUTILE_I8, CUTILE_TF32);
    s->types[0] = CUTILE_F32;
    s->types[1] = PICK(cutile_dtype, CUTILE_F16, CUTILE_BF16);
    s->types[2] = PICK(cutile_dtype, CUTILE_F32, CUTILE_F16, CUTILE_I32);
    s->long_sums = g->p->split && chance(g, 35);
    if (s->long_sums)
        s->interruptions = s->guards = 0;
    g->p->precise = chance(g, 5);
    g->p->overlaps_earlier = chance(g, 20);
}

static const char *hints(generator *g)
{
    const char *text = "";
    /* Few warps for a large tile make long code. */
    bool is_large = tile_size(g, ONLY(0) | ONLY(1)) > 8192;
    SOMETIMES (20)
        text = TEXT("[[warps(%d)]]\n", g->style.small_tiles ? PICK(int, 1, 2, 4, 8)
                                       : is_large           ? PICK(int, 8, 8, 8, 12, 16)
                                                            : PICK(int, 4, 4, 8, 8, 12));
    SOMETIMES (25)
        text = TEXT("%s[[stages(%d)]]\n", text, PICK(int, 1, 2, 2, 2, 3, 3, 4, 5, 8));
    return text;
}

program *generate_pipeline_program(uint64_t seed, const part_list *omitted)
{
    generator *g = create_generator(seed, omitted);
    choose_style(g);
    uint64_t hint_seed = random_word(&g->random);
    int kind = g->style.long_sums ? PICK(int, 0, 0, 0, 99) : below(g, 100);
    if (seed % 4 == 3)
        auto_width_kernel(g);
    else if (kind < 58)
        product_kernel(g);
    else if (kind < 82)
        attention_kernel(g);
    else if (kind < 90)
        linear_attention_kernel(g);
    else
        streaming_kernel(g);
    store_variables(g, 0);
    /* The hints stay the same whichever parts are omitted. */
    g->random = hint_seed;
    return finish_program(g, TEXT("%skernel", hints(g)));
}
