/* Per-thread programs made from the pieces of the usual shared-memory algorithms, with some of the
 * barriers left out, some indices disturbed, and some control that differs between threads. */
#include "index_generator.h"
#include "seeded.h"

/* The names in scope, by who is meant to agree on them. */
typedef struct {
    scope block, warp, thread; /* each includes the one before */
    const node *stride;        /* the latest loop's counter, or a variable like one */
    bool is_divergent;
} scopes;

typedef struct {
    generator g;
    int threads;
    const node *lane, *owned, *toggle;
    int barriers, accidents, warp_operations; /* percentages */
    /* Some programs have just a few accesses, all in conflict, in a maze of uniform control. */
    bool is_maze;
    int accesses;
} thread_generator;

typedef enum { BLOCK, WARP, THREAD } spread;

static bool chance(thread_generator *t, int percent)
{
    return random_chance(&t->g.random, percent);
}

static int below(thread_generator *t, int limit)
{
    return random_below(&t->g.random, limit);
}

static const node *with_number(thread_generator *t, node_kind kind, const node *a, int64_t b)
{
    return apply(&t->g, kind, a, number(&t->g, b));
}

static const scope *scope_of(const scopes *s, spread among)
{
    return among == BLOCK ? &s->block : among == WARP ? &s->warp : &s->thread;
}

static spread pick_spread(thread_generator *t)
{
    return chance(t, t->accidents) ? THREAD : chance(t, t->warp_operations) ? WARP : BLOCK;
}

static const node *declare(thread_generator *t, scopes *s, statement *st, spread among)
{
    st->name = t->g.name_count++;
    s->block.scalars |= (uint32_t)(among == BLOCK) << st->name;
    s->warp.scalars |= (uint32_t)(among != THREAD) << st->name;
    s->thread.scalars |= 1U << st->name;
    return named(&t->g, N_NAME, st->name, false);
}

static const node *any_name(thread_generator *t, const scope *s)
{
    /* The latest is the likeliest to matter. */
    int name = chance(t, 50) ? 31 - __builtin_clz(s->scalars) : pick_name(&t->g, s->scalars);
    return named(&t->g, N_NAME, name, false);
}

static const node *stride(thread_generator *t, const scopes *s)
{
    if (s->stride && chance(t, 75))
        return s->stride;
    return chance(t, 50) ? any_name(t, scope_of(s, pick_spread(t))) : small_number(&t->g, 0, 4);
}

static const node *shared_index(thread_generator *t, const scopes *s, bool is_store)
{
    generator *g = &t->g;
    const node *index = t->lane, *d = stride(t, s);
    switch (below(t, is_store ? 14 : 9)) {
    case 0:
    case 1:
        index = apply(g, RANDOM_OF(&g->random, node_kind, N_ADD, N_SUBTRACT, N_BIT_XOR), index, d);
        break;
    case 2:
        index = with_number(t, N_REMAINDER, apply(g, N_ADD, index, d), t->threads);
        break;
    case 3:
        index = apply(g, N_MULTIPLY, with_number(t, N_MULTIPLY, d, 2), index);
        index = chance(t, 50) ? apply(g, N_ADD, index, d) : index;
        break;
    case 4:
        index = apply(g, N_SUBTRACT, number(g, t->threads - 1), index);
        break;
    case 5:
        index = !is_store || chance(t, 30) ? d : apply(g, N_ADD, index, d);
        break;
    case 6:
        index = is_store ? index : small_number(g, 0, 2);
        break;
    default:
        break;
    }
    if (chance(t, 30)) {
        const node *half = chance(t, 60) ? t->toggle : with_number(t, N_REMAINDER, d, 2);
        half = chance(t, 30) ? apply(g, N_SUBTRACT, number(g, 1), half) : half;
        index = apply(g, N_ADD, with_number(t, N_MULTIPLY, half, t->threads), index);
    }
    return chance(t, t->accidents) ? disturb(g, &s->thread, index) : index;
}

static const node *maze_test(thread_generator *t, const scopes *s)
{
    generator *g = &t->g;
    const node *left = s->stride && chance(t, 70) ? s->stride
                       : chance(t, 50)            ? t->toggle
                                                  : extent(g);
    left = chance(t, 15) ? with_number(t, N_REMAINDER, left, 2) : left;
    node_kind kind = RANDOM_OF(&g->random, node_kind, N_LESS, N_EQUAL, N_EQUAL, N_UNEQUAL);
    const node *right = small_number(g, 0, 3);
    return chance(t, 50) ? apply(g, kind, left, right) : apply(g, kind, right, left);
}

static const node *test(thread_generator *t, const scopes *s, spread among)
{
    generator *g = &t->g;
    const scope *names = scope_of(s, among);
    if (t->is_maze)
        return maze_test(t, s);
    if (chance(t, 25))
        return condition(g, names, 0, 1);
    node_kind kind = RANDOM_OF(&g->random, node_kind, N_LESS, N_EQUAL, N_UNEQUAL, N_AT_MOST);
    if (among == WARP && chance(t, 40))
        return with_number(t, N_LESS, t->lane, RANDOM_OF(&g->random, int, 32, 32, 32, 64, 31, 33));
    if (among != THREAD || chance(t, 25)) {
        const node *left = any_name(t, names);
        left = chance(t, 20) ? with_number(t, N_REMAINDER, left, 2) : left;
        return apply(g, kind, left, chance(t, 70) ? small_number(g, 0, 3) : extent(g));
    }
    const node *d = stride(t, s);
    if (chance(t, 30)) {
        const node *rest = apply(g, N_REMAINDER, t->lane, with_number(t, N_MULTIPLY, d, 2));
        return with_number(t, N_EQUAL, rest, 0);
    }
    return apply(g, chance(t, 70) ? N_LESS : N_EQUAL, t->lane, d);
}

static const statement *statements(thread_generator *t, scopes s, int depth, int count);

static void choose_steps(thread_generator *t, const node *counter, statement *loop)
{
    generator *g = &t->g;
    int kind = below(t, t->is_maze ? 3 : 4);
    loop->replaces = kind < 2;
    if (kind == 0) {
        loop->lo = chance(t, 70) ? number(g, t->threads / 2) : loop->hi;
        loop->condition = apply(g, N_LESS, number(g, 0), counter);
        loop->value = with_number(t, N_DIVIDE, counter, 2);
        return;
    }
    loop->condition = apply(g, chance(t, 80) ? N_LESS : N_AT_MOST, counter, loop->hi);
    if (kind == 1) {
        loop->lo = number(g, 1);
        loop->value = with_number(t, N_MULTIPLY, counter, 2);
    } else if (kind == 2) {
        loop->value = chance(t, 70) ? small_number(g, 1, 3) : extent(g);
    } else {
        loop->lo = t->lane;
        loop->hi = number(g, t->threads * (1 + below(t, 2)) - chance(t, 20));
        loop->condition = apply(g, N_LESS, counter, loop->hi);
        loop->value = number(g, t->threads - chance(t, 10));
    }
}

static void choose_loop(thread_generator *t, scopes s, int depth, statement *loop)
{
    generator *g = &t->g;
    spread among = pick_spread(t);
    const scope names = *scope_of(&s, among);
    loop->lo = chance(t, 85) ? number(g, 0) : any_name(t, &names);
    loop->hi = chance(t, 40)   ? small_number(g, 0, 5)
               : chance(t, 50) ? extent(g)
                               : any_name(t, &names);
    s.stride = declare(t, &s, loop, among);
    if (loop->kind == S_COUNTED_LOOP)
        choose_steps(t, s.stride, loop);
    s.block.in_loop = true;
    s.is_divergent |= among != BLOCK;
    loop->body = statements(t, s, depth - 1, 1 + below(t, 4));
}

static void choose_assignment(thread_generator *t, const scopes *s, statement *st)
{
    generator *g = &t->g;
    bool toggles = chance(t, 60);
    st->name = toggles ? t->toggle->name : pick_name(g, s->block.variables);
    const node *old = named(g, N_NAME, st->name, false);
    switch (below(t, toggles ? 3 : 6)) {
    case 0:
        st->value = with_number(t, N_BIT_XOR, old, 1);
        break;
    case 1:
        st->value = apply(g, N_SUBTRACT, number(g, 1), old);
        break;
    case 2:
        st->value = with_number(t, N_REMAINDER, with_number(t, N_ADD, old, 1), 2 + below(t, 2));
        break;
    case 3:
        st->value =
            with_number(t, RANDOM_OF(&g->random, node_kind, N_ADD, N_MULTIPLY, N_DIVIDE), old, 2);
        break;
    default:
        st->value = expression(g, scope_of(s, pick_spread(t)), 0, 1);
        break;
    }
}

static void choose_branch(thread_generator *t, scopes s, int depth, statement *st)
{
    spread among = chance(t, 35) && !t->is_maze ? THREAD : pick_spread(t);
    st->condition = test(t, &s, among);
    s.is_divergent |= among != BLOCK;
    st->body = statements(t, s, depth - 1, 1 + below(t, 2));
    st->otherwise = statements(t, s, depth - 1, chance(t, 30));
}

static void fill_statement(thread_generator *t, scopes *s, int depth, statement *st)
{
    generator *g = &t->g;
    switch (st->kind) {
    case S_STORE:
    case S_LOAD:
        st->indices[0] = t->owned;
        if (chance(t, 25))
            st->indices[0] = apply(g, N_ADD, with_number(t, N_MULTIPLY, t->owned, 4), stride(t, s));
        else if (chance(t, 15))
            st->indices[0] = disturb(g, scope_of(s, pick_spread(t)), t->owned);
        st->condition = st->kind == S_STORE && chance(t, 30) ? test(t, s, THREAD) : NULL;
        break;
    case S_SHARED_STORE:
        st->is_atomic = chance(t, 12);
        st->indices[0] = st->is_atomic ? small_number(g, 0, 1) : shared_index(t, s, true);
        st->value = any_name(t, &s->thread);
        st->condition = chance(t, 25) ? test(t, s, THREAD) : NULL;
        break;
    case S_SHARED_LOAD:
        st->is_atomic = chance(t, 12);
        st->indices[0] = st->is_atomic ? small_number(g, 0, 1) : shared_index(t, s, false);
        declare(t, s, st,
                st->indices[0]->kind <= N_NAME && st->indices[0] != t->lane ? BLOCK : THREAD);
        break;
    case S_VOLATILE_LOAD:
        declare(t, s, st, (spread)below(t, 3));
        break;
    case S_SHUFFLE:
    case S_SHUFFLE_XOR:
    case S_BALLOT:
        st->value = any_name(t, &s->thread);
        st->indices[0] = stride(t, s);
        st->condition = st->kind == S_BALLOT ? test(t, s, THREAD) : NULL;
        declare(t, s, st, chance(t, 20) ? BLOCK : WARP);
        break;
    case S_DECLARE: {
        spread among = pick_spread(t);
        st->value = chance(t, 50) ? small_number(g, 0, 4) : expression(g, scope_of(s, among), 0, 1);
        s->stride = declare(t, s, st, among);
        s->block.variables |= 1U << st->name;
        break;
    }
    case S_ASSIGN:
        choose_assignment(t, s, st);
        break;
    case S_IF:
        choose_branch(t, *s, depth, st);
        break;
    case S_RANGE_LOOP:
    case S_COUNTED_LOOP:
        choose_loop(t, *s, depth, st);
        break;
    default:
        st->condition = test(t, s, pick_spread(t));
        break;
    }
}

static void fill_maze_statement(thread_generator *t, scopes *s, int depth, statement *st)
{
    generator *g = &t->g;
    int kind = below(t, 20);
    bool has_room = g->name_count < MAX_NAMES && g->program->statement_count < MAX_STATEMENTS / 4;
    if (kind < 8 && has_room && t->accesses < 3 && (t->accesses < 2 || chance(t, 20))) {
        bool stores = (t->accesses++ + t->threads) % 2;
        const node *index = stores ? t->lane : number(g, 0);
        if (chance(t, 40))
            index = apply(g, N_ADD, index, with_number(t, N_MULTIPLY, t->toggle, t->threads));
        *st = (statement){
            .kind = stores ? S_SHARED_STORE : S_SHARED_LOAD, .value = t->lane, .indices = {index}};
        if (stores)
            st->condition = chance(t, 40) ? maze_test(t, s) : NULL;
        else
            st->name = g->name_count++;
    } else if (kind < 15 && has_room && depth > 0) {
        st->kind =
            RANDOM_OF(&g->random, statement_kind, S_IF, S_RANGE_LOOP, S_RANGE_LOOP, S_COUNTED_LOOP);
        fill_statement(t, s, depth, st);
    } else if (kind >= 17) {
        st->kind = kind == 19 || !s->block.in_loop ? S_ASSIGN : kind == 18 ? S_BREAK : S_CONTINUE;
        fill_statement(t, s, depth, st);
    } else {
        *st = (statement){.kind = S_BARRIER, .condition = chance(t, 80) ? maze_test(t, s) : NULL};
    }
}

static statement_kind choose_kind(thread_generator *t, const scopes *s, int depth)
{
    generator *g = &t->g;
    statement_kind kind =
        RANDOM_OF(&g->random, statement_kind, S_SHARED_STORE, S_SHARED_STORE, S_SHARED_STORE,
                  S_SHARED_STORE, S_SHARED_LOAD, S_SHARED_LOAD, S_SHARED_LOAD, S_SHARED_LOAD,
                  S_STORE, S_DECLARE, S_ASSIGN, S_ASSIGN, S_IF, S_IF, S_IF, S_RANGE_LOOP,
                  S_RANGE_LOOP, S_COUNTED_LOOP, S_COUNTED_LOOP, S_BREAK, S_CONTINUE);
    if (chance(t, 6))
        kind = RANDOM_OF(&g->random, statement_kind, S_LOAD, S_RETURN, S_VOLATILE_LOAD);
    if (chance(t, t->warp_operations / (s->is_divergent ? 8 : 2)))
        kind = random_between(&g->random, S_SHUFFLE, S_BALLOT);
    bool is_full = g->name_count == MAX_NAMES || g->program->node_count > MAX_NODES / 2 ||
                   g->program->statement_count > MAX_STATEMENTS / 2;
    bool nests = kind == S_IF || kind == S_RANGE_LOOP || kind == S_COUNTED_LOOP;
    if (is_full || (nests && depth == 0) ||
        ((kind == S_BREAK || kind == S_CONTINUE) && !s->block.in_loop))
        return S_SHARED_STORE;
    return kind;
}

static statement *add_statement(thread_generator *t, statement_kind kind)
{
    statement *st = &t->g.program->statements[t->g.program->statement_count++];
    *st = (statement){.kind = kind};
    return st;
}

/* `rest`, perhaps after a barrier. */
static const statement *after_barrier(thread_generator *t, const scopes *s, const statement *rest,
                                      int percent)
{
    if (!chance(t, percent) || (s->is_divergent && !chance(t, t->accidents + 5)))
        return rest;
    statement *barrier = add_statement(t, S_BARRIER);
    barrier->next = rest;
    return barrier;
}

static const statement *statements(thread_generator *t, scopes s, int depth, int count)
{
    if (count == 0)
        return NULL;
    statement *st = add_statement(t, choose_kind(t, &s, depth));
    (t->is_maze ? fill_maze_statement : fill_statement)(t, &s, depth, st);
    st->next = after_barrier(t, &s, statements(t, s, depth, count - 1), t->barriers);
    return after_barrier(t, &s, st, t->barriers / 5);
}

static void choose_grid(thread_generator *t, scopes *s)
{
    generator *g = &t->g;
    index_program *program = g->program;
    program->grid_count = 1 + chance(t, 25);
    for (int d = 0; d < program->grid_count; d++) {
        statement *range = &program->grid[d];
        *range = (statement){.lo = small_number(g, 0, chance(t, 10)), .hi = extent(g)};
        if (d + 1 < program->grid_count)
            range->width = RANDOM_OF(&g->random, int, 0, 2, 2);
        else if (t->warp_operations)
            range->width = d ? RANDOM_OF(&g->random, int, 16, 24, 32, 33)
                             : RANDOM_OF(&g->random, int, 8, 32, 40, 64, 64, 65);
        else
            range->width = RANDOM_OF(&g->random, int, 2, 3, 3, 4, 5, 8);
        const node *position = declare(t, s, range, range->width ? THREAD : BLOCK);
        const node *lane = range->width ? named(g, N_LANE, range->name, false) : number(g, 0);
        int width = range->width ? range->width : 1;
        t->threads *= width;
        t->lane = d ? apply(g, N_ADD, with_number(t, N_MULTIPLY, t->lane, width), lane) : lane;
        const node *radix =
            chance(t, 20)
                ? range->hi
                : with_number(t, N_MULTIPLY, with_number(t, N_CEILING, range->hi, width), width);
        t->owned = d ? apply(g, N_ADD, apply(g, N_MULTIPLY, t->owned, radix), position) : position;
    }
    const statement *last = &program->grid[program->grid_count - 1];
    if (chance(t, 10))
        program->requirement =
            with_number(t, N_EQUAL, with_number(t, N_REMAINDER, last->hi, last->width), 0);
}

void generate_thread_program(index_program *program, uint64_t seed)
{
    thread_generator t = {{.program = program, .random = seed, .name_count = INPUT_COUNT},
                          .threads = 1};
    generator *g = &t.g;
    scopes s = {0};
    program->is_per_thread = true;
    program->has_segments = program->has_swizzle = false;
    program->rank = 1;
    program->requirement = NULL;
    program->node_count = program->statement_count = 0;
    t.barriers = RANDOM_OF(&g->random, int, 15, 35, 55, 75);
    t.accidents = RANDOM_OF(&g->random, int, 0, 0, 5, 20);
    t.warp_operations = RANDOM_OF(&g->random, int, 0, 0, 0, 40);
    t.is_maze = chance(&t, 40);
    if (t.is_maze) {
        t.barriers /= 5;
        t.accidents = t.warp_operations = 0;
    }
    choose_grid(&t, &s);

    const node *block = named(g, N_BLOCK, program->grid[program->grid_count - 1].name, false);
    const struct {
        const node *value, **name;
        spread among;
    } prelude[] = {
        {t.lane, &t.lane, THREAD},
        {with_number(&t, N_DIVIDE, t.lane, 32), NULL, WARP},
        {block, NULL, BLOCK},
        {number(g, 0), &t.toggle, BLOCK},
    };
    const statement **link = &program->body;
    for (int i = 0; i < CT_COUNT_OF(prelude); i++) {
        statement *st = add_statement(&t, S_DECLARE);
        st->value = prelude[i].value;
        const node *name = declare(&t, &s, st, prelude[i].among);
        if (prelude[i].name)
            *prelude[i].name = name;
        *link = st;
        link = &st->next;
    }
    s.block.variables = 1U << t.toggle->name;
    *link = statements(&t, s, 2 + chance(&t, 30), 2 + below(&t, 3));
}
