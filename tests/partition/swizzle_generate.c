/* Blocks that are reordered in groups, in the ways that people spell it. About half of the programs
 * have a slip in them. */
#include "index_generator.h"
#include "seeded.h"

typedef struct {
    const node *rows, *columns, *size; /* in tiles; and the height of a full group */
    const node *number;                /* of the block's tile, from 0 */
} grid;

/* Usually `right`. */
static const node *slip(generator *g, const node *right, const node *wrong)
{
    if (!random_chance(&g->random, 7))
        return right;
    return random_chance(&g->random, 70) ? wrong : apply(g, N_ADD, right, small_number(g, -1, 1));
}

static const node *count_tiles(generator *g, int name, int width)
{
    const node *length = named(g, N_NAME, name, false);
    if (random_chance(&g->random, 50))
        return apply(g, N_CEILING, length, number(g, width));
    return apply(g, N_DIVIDE, apply(g, N_ADD, length, number(g, width - 1)), number(g, width));
}

static const node *remainder_of(generator *g, const node *a, const node *b)
{
    if (random_chance(&g->random, 75))
        return apply(g, N_REMAINDER, a, b);
    return apply(g, N_SUBTRACT, a, apply(g, N_MULTIPLY, apply(g, N_DIVIDE, a, b), b));
}

static const node *height_of(generator *g, const grid *of, const node *first)
{
    const node *left = apply(g, N_SUBTRACT, slip(g, of->rows, of->columns), first);
    const node *size = slip(g, of->size, of->rows);
    switch (random_between(&g->random, 0, 3)) {
    case 0:
        return choose(g, apply(g, N_LESS, left, size), left, size);
    case 1:
        return apply(g, N_SUBTRACT, apply(g, N_MINIMUM, apply(g, N_ADD, first, size), of->rows),
                     first);
    default:
        return slip(g, apply(g, N_MINIMUM, left, size), apply(g, N_MAXIMUM, left, size));
    }
}

static void swizzle(generator *g, const grid *of, const node *tile[2])
{
    const node *per_group = apply(g, N_MULTIPLY, of->size, slip(g, of->columns, of->rows));
    const node *group = apply(g, N_DIVIDE, of->number, per_group);
    const node *first = slip(g, apply(g, N_MULTIPLY, group, of->size), group);
    const node *height = height_of(g, of, first), *rest = remainder_of(g, of->number, per_group);
    const node *dividend = random_chance(&g->random, 75) ? rest : of->number;
    tile[0] = apply(g, N_ADD, first, remainder_of(g, dividend, slip(g, height, of->columns)));
    tile[1] = apply(g, N_DIVIDE, rest, slip(g, height, of->size));
    if (random_chance(&g->random, 15)) { /* every other group runs backwards */
        const node *is_odd =
            apply(g, N_EQUAL, apply(g, N_REMAINDER, group, number(g, 2)), number(g, 1));
        const node *last = apply(g, N_SUBTRACT, of->columns, number(g, 1));
        tile[1] = choose(g, is_odd, apply(g, N_SUBTRACT, last, tile[1]), tile[1]);
    }
}

static statement *append(generator *g, const statement ***end, statement st)
{
    statement *added = &g->program->statements[g->program->statement_count++];
    *added = st;
    **end = added;
    *end = &added->next;
    return added;
}

static const node *add_range(generator *g, const node *hi)
{
    int name = g->name_count++;
    g->program->grid[g->program->grid_count++] =
        (statement){.name = name, .lo = number(g, 0), .hi = hi};
    return named(g, N_NAME, name, false);
}

/* From one flat range, from two, or from a persistent block's loop. */
static const node *number_tiles(generator *g, const grid *of, const statement ***end)
{
    const node *count = apply(g, N_MULTIPLY, of->rows, of->columns);
    int choice = random_between(&g->random, 0, 9);
    if (choice < 6)
        return add_range(g, count);
    if (choice < 8) {
        const node *row = add_range(g, of->rows), *column = add_range(g, of->columns);
        return apply(g, N_ADD, apply(g, N_MULTIPLY, row, slip(g, of->columns, of->rows)), column);
    }
    const node *blocks = named(g, N_NAME, NAME_P, false), *first = add_range(g, blocks);
    statement *loop = append(
        g, end,
        (statement){.kind = S_COUNTED_LOOP, .name = g->name_count++, .lo = first, .hi = count});
    const node *counter = named(g, N_NAME, loop->name, false);
    loop->value = slip(g, blocks, number(g, 3));
    loop->condition = apply(g, N_LESS, counter, count);
    *end = &loop->body;
    return counter;
}

void generate_swizzle_program(index_program *program, uint64_t seed)
{
    generator g = {.program = program, .random = seed, .name_count = INPUT_COUNT};
    program->node_count = program->statement_count = program->grid_count = 0;
    program->is_per_thread = program->has_segments = false;
    program->has_swizzle = true;
    program->rank = 2;
    program->requirement = NULL;
    int widths[] = {random_between(&g.random, 1, 2), random_between(&g.random, 1, 3)};
    grid of = {.rows = count_tiles(&g, NAME_M, widths[0])};
    of.columns = count_tiles(&g, NAME_N, widths[1]);
    of.size = small_number(&g, 2, 4);
    if (random_chance(&g.random, 15)) {
        of.size = named(&g, N_NAME, NAME_S, false);
        program->requirement = apply(&g, N_LESS, number(&g, 0), of.size);
    }
    const statement **end = &program->body;
    of.number = number_tiles(&g, &of, &end);
    statement store = {.kind = S_STORE};
    swizzle(&g, &of, store.indices);
    for (int d = 0; d < 2; d++) {
        if (random_chance(&g.random, 40))
            continue;
        statement axis = {.kind = S_AXIS,
                          .name = g.name_count++,
                          .width = widths[d] + random_chance(&g.random, 4)};
        axis.lo = apply(&g, N_MULTIPLY, store.indices[d], number(&g, widths[d]));
        axis.hi = named(&g, N_NAME, NAME_M + d, false);
        store.indices[d] = named(&g, N_NAME, append(&g, &end, axis)->name, true);
    }
    append(&g, &end, store);
}
