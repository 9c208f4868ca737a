/* Indices start from forms that own their elements and are then disturbed, so that programs fall
 * close to the line between safe and racing, on both sides. */
#include "index_generator.h"
#include "seeded.h"

#include <stdlib.h>

static const node *add_node(generator *g, node n)
{
    if (g->program->node_count == MAX_NODES)
        abort();
    for (int i = 0; i < 3 && n.operands[i]; i++)
        n.axes |= n.operands[i]->axes;
    if (n.kind == N_TOTAL)
        n.axes &= ~(1U << n.name);
    g->program->nodes[g->program->node_count] = n;
    return &g->program->nodes[g->program->node_count++];
}

const node *apply(generator *g, node_kind kind, const node *a, const node *b)
{
    return add_node(g, (node){.kind = kind, .operands = {a, b}});
}

const node *choose(generator *g, const node *test, const node *a, const node *b)
{
    return add_node(g, (node){.kind = N_CHOOSE, .operands = {test, a, b}});
}

const node *number(generator *g, int64_t value)
{
    return add_node(g, (node){.kind = N_CONSTANT, .constant = value});
}

const node *small_number(generator *g, int lo, int hi)
{
    return number(g, random_between(&g->random, lo, hi));
}

const node *named(generator *g, node_kind kind, int name, bool is_tile)
{
    return add_node(g, (node){.kind = kind, .name = name, .axes = is_tile ? 1U << name : 0});
}

int pick_name(generator *g, uint32_t names)
{
    for (int skipped = random_between(&g->random, 0, __builtin_popcount(names) - 1); skipped--;)
        names &= names - 1;
    return __builtin_ctz(names);
}

const node *extent(generator *g)
{
    return named(g, N_NAME, random_between(&g->random, NAME_P, NAME_N), false);
}

static const node *constant(generator *g)
{
    if (random_chance(&g->random, 92))
        return small_number(g, -2, 8);
    return number(g, RANDOM_OF(&g->random, int64_t, 31, 63, 64, 128, 255, -256, INT32_MAX,
                               1LL << 31, 1LL << 32, 1LL << 62, INT64_MAX, -INT64_MAX));
}

static const node *segment_leaf(generator *g, const scope *s)
{
    int name = pick_name(g, s->segments);
    node_kind number = s->axes >> name & 1 ? N_SEGMENT : N_NAME;
    return named(g, RANDOM_OF(&g->random, node_kind, number, N_SEGMENT_START, N_SEGMENT_END), name,
                 false);
}

/* `tiles` are the axes that the result may have. */
static const node *leaf(generator *g, const scope *s, uint32_t tiles)
{
    if (s->segments && random_chance(&g->random, 30))
        return segment_leaf(g, s);
    int choice = random_between(&g->random, 0, 9);
    if (choice < 3 && tiles) {
        node_kind kind = choice == 0 ? N_LANE : N_NAME;
        return named(g, kind, pick_name(g, tiles), true);
    }
    if (choice < 5 && s->axes) {
        node_kind kind = RANDOM_OF(&g->random, node_kind, N_START, N_END, N_BLOCK);
        return named(g, kind, pick_name(g, s->axes), false);
    }
    if (choice < 8 && s->scalars)
        return named(g, N_NAME, pick_name(g, s->scalars), false);
    return choice == 8 ? named(g, N_NAME, random_between(&g->random, NAME_P, NAME_S), false)
                       : constant(g);
}

const node *expression(generator *g, const scope *s, uint32_t tiles, int depth)
{
    if (depth <= 0 || random_chance(&g->random, 20))
        return leaf(g, s, tiles);
    node n = {.kind = random_between(&g->random, N_LOAD, N_DIVIDE_U64)};
    if (random_chance(&g->random, 35))
        n.kind = RANDOM_OF(&g->random, node_kind, N_ADD, N_SUBTRACT, N_MULTIPLY, N_LOAD);
    if (n.kind == N_TOTAL && !s->axes)
        n.kind = N_LOAD;
    if (n.kind == N_TOTAL) {
        n.name = pick_name(g, s->axes);
        const node *position = named(g, N_NAME, n.name, true);
        n.operands[0] = apply(g, N_MINIMUM, position, expression(g, s, tiles, depth - 1));
    } else if (n.kind == N_CHOOSE || n.kind == N_FROM_BOOL) {
        n.operands[0] = condition(g, s, tiles, depth - 1);
        for (int i = 1; i < 3 && n.kind == N_CHOOSE; i++)
            n.operands[i] = expression(g, s, tiles, depth - 1);
    } else {
        n.operands[0] = expression(g, s, tiles, depth - 1);
        if (n.kind >= N_ADD)
            n.operands[1] =
                random_chance(&g->random, 50) ? constant(g) : expression(g, s, tiles, depth - 1);
    }
    return add_node(g, n);
}

const node *condition(generator *g, const scope *s, uint32_t tiles, int depth)
{
    node n = {.kind = random_between(&g->random, N_LESS, depth > 0 ? N_NOT : N_LESS_U32)};
    if (n.kind >= N_BOTH) {
        for (int i = 0; i < (n.kind == N_NOT ? 1 : 2); i++)
            n.operands[i] = condition(g, s, tiles, depth - 1);
        return add_node(g, n);
    }
    n.operands[0] = expression(g, s, tiles, depth);
    n.operands[1] = random_chance(&g->random, 60) ? small_number(g, 0, 2) : leaf(g, s, tiles);
    return add_node(g, n);
}

/* Forms that some users of segments would expect to own their elements. */
static const node *segment_index(generator *g, const statement *range)
{
    int name = range->name;
    const node *own = named(g, N_NAME, name, range->width != 0);
    const node *start = named(g, N_SEGMENT_START, name, false),
               *end = named(g, N_SEGMENT_END, name, false);
    const node *segment = range->width ? named(g, N_SEGMENT, name, false) : own;
    if (!range->width) {
        int choice = random_between(&g->random, 0, 9);
        return choice < 6   ? own
               : choice < 7 ? start
                            : apply(g, N_ADD, choice < 9 ? start : end, own);
    }
    const node *within = apply(g, N_SUBTRACT, own, start);
    switch (random_between(&g->random, 0, 9)) {
    case 0:
        return segment;
    case 1:
        return apply(g, N_SUBTRACT, apply(g, N_SUBTRACT, end, small_number(g, 0, 1)), within);
    case 2:
        return apply(g, N_ADD, apply(g, N_MULTIPLY, segment, extent(g)), within);
    case 3:
        return apply(g, N_ADD, apply(g, N_LOAD, segment, NULL), within);
    case 4: {
        const node *width = number(g, range->width), *block = named(g, N_BLOCK, name, false);
        return apply(g, N_ADD, apply(g, N_ADD, apply(g, N_DIVIDE, start, width), segment), block);
    }
    case 5:
        return apply(g, N_ADD, own, segment);
    default:
        return own;
    }
}

static const node *grid_index(generator *g, const statement *range)
{
    if (range->is_cut && random_chance(&g->random, 80))
        return segment_index(g, range);
    if (range->width && random_chance(&g->random, 25))
        return named(g, RANDOM_OF(&g->random, node_kind, N_START, N_BLOCK), range->name, false);
    return named(g, N_NAME, range->name, range->width != 0);
}

const node *disturb(generator *g, const scope *s, const node *index)
{
    const scope outside = {0};
    node_kind kind = RANDOM_OF(&g->random, node_kind, N_ADD, N_ADD, N_SUBTRACT, N_BIT_XOR);
    switch (random_between(&g->random, 0, 7)) {
    case 0:
        return apply(g, kind, index, small_number(g, 0, 3));
    case 1:
        return apply(g, kind, expression(g, &outside, 0, 2), index);
    case 2:
        return apply(g, kind, index, expression(g, s, s->axes, 2));
    case 3:
        return apply(g, random_between(&g->random, N_NEGATE, N_TO_I32), index, NULL);
    case 4:
        kind = random_between(&g->random, N_ADD, N_DIVIDE_U64);
        return apply(g, kind, index, constant(g));
    case 5:
        kind = random_between(&g->random, N_ADD, N_DIVIDE_U64);
        return apply(g, kind, index, leaf(g, &outside, 0));
    default:
        return apply(g, N_MULTIPLY, index, small_number(g, 1, 6));
    }
}

static void choose_owned_indices(generator *g, const scope *s)
{
    const index_program *program = g->program;
    for (int d = 0; d < program->grid_count; d++) {
        const statement *range = &program->grid[d];
        const node **index = &g->owned[random_between(&g->random, 0, program->rank - 1)];
        if (*index && random_chance(&g->random, 10))
            continue;
        const node *radix = random_chance(&g->random, 85) ? range->hi : extent(g);
        if (range->is_cut && !range->width && random_chance(&g->random, 70))
            radix = named(g, N_NAME, NAME_P, false);
        const node *digit = grid_index(g, range);
        *index = *index ? apply(g, N_ADD, apply(g, N_MULTIPLY, *index, radix), digit) : digit;
    }
    for (int d = 0; d < program->rank; d++)
        for (int turns = 0; g->owned[d] && turns < 2 && random_chance(&g->random, 35); turns++)
            g->owned[d] = disturb(g, s, g->owned[d]);
    /* Room for a digit of the block's own. */
    if (g->owned[0] && random_chance(&g->random, 40))
        g->owned[0] = apply(g, N_MULTIPLY, g->owned[0],
                            random_chance(&g->random, 50) ? extent(g) : small_number(g, 2, 8));
}

static void choose_indices(generator *g, const scope *s, statement *access)
{
    uint32_t inner = (s->scalars | s->axes) >> (INPUT_COUNT + g->program->grid_count)
                                                   << (INPUT_COUNT + g->program->grid_count);
    for (int d = 0; d < g->program->rank; d++) {
        const node *index = g->owned[d];
        if (s->position && d == 0 && random_chance(&g->random, 85)) {
            index = random_chance(&g->random, 20) ? disturb(g, s, s->position) : s->position;
        } else if (!index || random_chance(&g->random, 6)) {
            index = expression(g, s, s->axes, 2);
        } else if (inner && index->kind == N_MULTIPLY && random_chance(&g->random, 70)) {
            int name = pick_name(g, inner);
            index = apply(g, N_ADD, index, named(g, N_NAME, name, s->axes >> name & 1));
        } else if (random_chance(&g->random, 20)) {
            index = disturb(g, s, index);
        }
        access->indices[d] = index;
    }
}

static void choose_range(generator *g, const scope *s, statement *range)
{
    range->name = g->name_count++;
    range->width = random_chance(&g->random, 50) ? random_between(&g->random, 1, 4) : 0;
    range->lo = random_chance(&g->random, 80) ? number(g, 0) : expression(g, s, 0, 1);
    int choice = random_between(&g->random, 0, 9);
    range->hi = choice < 6   ? extent(g)
                : choice < 8 ? small_number(g, 1, 8)
                             : expression(g, s, 0, 1);
}

/* Runs a range over a segment, or nearly: by its positions, or by offsets from its start. Gives the
 * position. */
static const node *span_segment(generator *g, const scope *s, statement *range)
{
    int name = pick_name(g, s->segments);
    const node *own = named(g, N_NAME, range->name, range->width != 0);
    range->lo = named(g, N_SEGMENT_START, name, false);
    range->hi = named(g, N_SEGMENT_END, name, false);
    if (s->axes >> name & 1 && random_chance(&g->random, 70)) {
        range->lo = named(g, N_START, name, false);
        range->hi = random_chance(&g->random, 70) ? named(g, N_END, name, false) : range->hi;
    }
    if (random_chance(&g->random, 15)) {
        const node **bound = random_chance(&g->random, 50) ? &range->lo : &range->hi;
        *bound = disturb(g, &(scope){0}, *bound);
    }
    if (random_chance(&g->random, 60))
        return own;
    const node *first = range->lo;
    range->hi = apply(g, N_SUBTRACT, range->hi, first);
    range->lo = number(g, 0);
    return apply(g, N_ADD, first, own);
}

static void declare_range(scope *s, const statement *range)
{
    s->segments |= (uint32_t)range->is_cut << range->name;
    *(range->width ? &s->axes : &s->scalars) |= 1U << range->name;
}

static const statement *statements(generator *g, scope s, int depth, int count);

static void choose_loop(generator *g, scope inner, int depth, statement *loop)
{
    choose_range(g, &inner, loop);
    if (loop->kind == S_COUNTED_LOOP)
        loop->width = 0;
    if (inner.segments && random_chance(&g->random, 70))
        inner.position = span_segment(g, &inner, loop);
    if (loop->kind == S_COUNTED_LOOP) {
        loop->value = random_chance(&g->random, 70) ? number(g, 1) : leaf(g, &inner, 0);
        node_kind test = RANDOM_OF(&g->random, node_kind, N_LESS, N_LESS, N_AT_MOST, N_UNEQUAL);
        loop->condition = apply(g, test, named(g, N_NAME, loop->name, false), loop->hi);
        if (random_chance(&g->random, 30))
            inner.variables |= 1U << loop->name;
    }
    declare_range(&inner, loop);
    inner.in_loop = true;
    loop->body = statements(g, inner, depth - 1, random_between(&g->random, 1, 3));
}

static statement_kind choose_kind(generator *g, const scope *s, int depth, bool is_last)
{
    statement_kind kind = RANDOM_OF(&g->random, statement_kind, S_STORE, S_STORE, S_LOAD, S_DECLARE,
                                    S_ASSIGN, S_ASSIGN, S_AXIS, S_IF, S_IF, S_RANGE_LOOP,
                                    S_RANGE_LOOP, S_COUNTED_LOOP, S_RETURN, S_BREAK, S_CONTINUE);
    bool is_full = g->name_count == MAX_NAMES || g->program->node_count > MAX_NODES / 2 ||
                   g->program->statement_count > MAX_STATEMENTS / 2;
    bool nests = kind == S_IF || kind == S_RANGE_LOOP || kind == S_COUNTED_LOOP;
    if (is_full || (nests && depth == 0) || (kind == S_ASSIGN && !s->variables) ||
        (kind >= S_BREAK && !s->in_loop) || (kind == S_AXIS && __builtin_popcount(s->axes) > 2) ||
        (is_last && (kind == S_DECLARE || kind == S_AXIS || kind == S_RETURN)))
        return S_STORE;
    return kind;
}

static void fill_statement(generator *g, scope *s, int depth, statement *st)
{
    switch (st->kind) {
    case S_STORE:
    case S_LOAD:
        choose_indices(g, s, st);
        if (st->kind == S_STORE && random_chance(&g->random, 20))
            st->condition =
                condition(g, s, st->indices[0]->axes | st->indices[g->program->rank - 1]->axes, 1);
        break;
    case S_DECLARE:
        st->name = g->name_count++;
        st->value = expression(g, s, 0, 1);
        s->scalars |= 1U << st->name;
        s->variables |= 1U << st->name;
        break;
    case S_ASSIGN:
        st->name = pick_name(g, s->variables);
        st->value = expression(g, s, 0, 1);
        if (random_chance(&g->random, 60))
            st->value = apply(g, N_ADD, named(g, N_NAME, st->name, false), st->value);
        break;
    case S_AXIS:
        choose_range(g, s, st);
        st->width = random_between(&g->random, 1, 5);
        if (s->segments && random_chance(&g->random, 70))
            s->position = span_segment(g, s, st);
        declare_range(s, st);
        break;
    case S_IF:
        st->condition = condition(g, s, 0, 1);
        st->body = statements(g, *s, depth - 1, random_between(&g->random, 1, 2));
        st->otherwise = statements(g, *s, depth - 1, random_between(&g->random, 0, 1));
        break;
    case S_RANGE_LOOP:
    case S_COUNTED_LOOP:
        choose_loop(g, *s, depth, st);
        break;
    default:
        st->condition = condition(g, s, 0, 1);
        break;
    }
}

static const statement *statements(generator *g, scope s, int depth, int count)
{
    if (count == 0)
        return NULL;
    statement *st = &g->program->statements[g->program->statement_count++];
    *st = (statement){.kind = choose_kind(g, &s, depth, count == 1)};
    fill_statement(g, &s, depth, st);
    st->next = statements(g, s, depth, count - 1);
    return st;
}

bool is_known_at_launch(const node *n)
{
    for (int i = 0; i < 3 && n->operands[i]; i++)
        if (!is_known_at_launch(n->operands[i]))
            return false;
    return n->kind != N_LOAD;
}

static void generate(index_program *program, uint64_t seed, bool has_segments)
{
    generator g = {.program = program, .random = seed, .name_count = INPUT_COUNT};
    const scope outside = {0};
    scope s = {0};
    program->node_count = program->statement_count = 0;
    program->is_per_thread = program->has_swizzle = false;
    program->has_segments = has_segments;
    program->rank = random_between(&g.random, 1, 2);
    program->grid_count = RANDOM_OF(&g.random, int, 1, 1, 1, 1, 2, 2, 2, 3);
    program->requirement = random_chance(&g.random, 20) ? condition(&g, &outside, 0, 1) : NULL;
    if (program->requirement && !is_known_at_launch(program->requirement))
        program->requirement = NULL;
    int cut = has_segments ? random_between(&g.random, 0, program->grid_count - 1) : -1;
    for (int d = 0; d < program->grid_count; d++) {
        statement *range = &program->grid[d];
        choose_range(&g, &outside, range);
        if (!is_known_at_launch(range->lo) || !is_known_at_launch(range->hi)) {
            range->lo = number(&g, 0);
            range->hi = extent(&g);
        }
        range->is_cut = d == cut || (has_segments && random_chance(&g.random, 15));
        if (range->is_cut)
            range->lo = number(&g, 0);
        declare_range(&s, range);
    }
    choose_owned_indices(&g, &s);
    program->body = statements(&g, s, 2, random_between(&g.random, 1, 3));
}

void generate_program(index_program *program, uint64_t seed)
{
    generate(program, seed, false);
}

void generate_segment_program(index_program *program, uint64_t seed)
{
    generate(program, seed, true);
}
