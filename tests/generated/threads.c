/* A per-thread kernel's partition, its warp operations, and the control that threads take together.
 */
#include "threads.h"

enum { MAX_BLOCKS = 6, MAX_TOGETHER_DEPTH = 2 };

static void team_statements(team *t, int count);

void agree(team *t, const char *text, bool in_whole_block)
{
    if (t->company.agreed_count == MAX_AGREED)
        return;
    t->agreed[t->company.agreed_count].text = text;
    t->agreed[t->company.agreed_count++].in_whole_block = in_whole_block;
}

/* An i64 that is the same throughout the block, or throughout each warp. */
static const char *agreed_value(team *t, bool in_whole_block)
{
    generator *g = t->g;
    const char *text = "2l";
    for (int i = 0; i < t->company.agreed_count; i++)
        if ((t->agreed[i].in_whole_block || !in_whole_block) &&
            chance(g, t->agreed[i].in_whole_block == in_whole_block ? 60 : 20))
            text = t->agreed[i].text;
    return chance(g, 25) ? TEXT("((i64)%s)", load_at(g, TEXT("(%s & 7)", text), 8).text) : text;
}

static const char *agreed_condition(team *t, bool in_whole_block)
{
    generator *g = t->g;
    if (!in_whole_block && chance(g, 25)) {
        const char *comparator = PICK_TEXT("<", ">=");
        return TEXT(THREAD " %s %d", comparator, 32 * between(g, 1, 2));
    }
    const char *left = agreed_value(t, in_whole_block), *comparator = pick_comparator(g);
    return TEXT("(%s & 3) %s %d", left, comparator, between(g, 1, 2));
}

static void warp_operation(team *t)
{
    generator *g = t->g;
    int kind = below(g, 10);
    if (kind < 2) {
        value votes =
            declare(g, result(TEXT("ballot(%s)", condition(g, 0, 1).text), CUTILE_U32, 0, INFINITY))
                ->value;
        agree(t, TEXT("((i64)popcount(%s))", votes.text), false);
        return;
    }
    value v = expression(g, 0, below(g, 2));
    if (kind == 2) {
        const char *type = is_float(v.type) ? "f32" : "i32", *name = new_name(g, "v");
        line(g, TEXT("%s %s = %s;", type, name, tame(g, v, CUTILE_I32, 1000).text));
        line(g, TEXT("for (int mask = 16; mask > 0; mask /= 2) %s += shuffle_xor(%s, mask);", name,
                     name));
        add_variable(g, result(name, is_float(v.type) ? CUTILE_F32 : CUTILE_I32, 0, 32000))
            ->needs_store = true;
        return;
    }
    bool is_fixed = chance(g, 50), is_xor = chance(g, 50);
    const char *lane = is_fixed        ? TEXT("%d", PICK(int, 0, 1, 2, 5, 16, 31, 33, -1))
                       : chance(g, 50) ? TEXT(THREAD " + %d", between(g, -4, 4))
                                       : integer_expression(g, 0, 1).text;
    v.text = TEXT("shuffle%s(%s, %s)", is_xor ? "_xor" : "", v.text, lane);
    const char *name = declare(g, v)->value.text;
    if (is_fixed && !is_xor)
        agree(t, TEXT("((i64)%s)", name), false);
}

static void branch_together(team *t, bool in_whole_block)
{
    generator *g = t->g;
    const company outside = t->company;
    const char *head = TEXT("if (%s)", agreed_condition(t, in_whole_block));
    uses before = t->uses, after = {0};
    int arms = between(g, 1, 2);
    for (int arm = 0; arm < arms; arm++, head = "else") {
        scope outer = open_block(g, head);
        t->company.is_whole_block &= in_whole_block;
        t->company.may_jump &= in_whole_block;
        /* Different warps may be in the two arms at once. */
        if (t->company.is_whole_block)
            t->uses = before;
        team_statements(t, between(g, 1, 3));
        after = either_uses(after, t->uses);
        t->company = outside;
        close_block(g, &outer);
    }
    t->uses = arms == 1 ? either_uses(after, before) : after;
}

/* Before a back edge, or a jump out of a loop. */
static void settle_uses(team *t)
{
    if (t->company.is_whole_block && !uses_within(t->uses, t->company.at_loop_head))
        barrier(t);
}

static void loop_together(team *t, bool in_whole_block)
{
    generator *g = t->g;
    const company outside = t->company;
    if (chance(g, 60))
        declare_mutable(g, 0, pick_type(g));
    range r = {.name = new_name(g, "n"), .axis = -1, .width = 1, .tiles = between(g, 2, 4)};
    r.position = r.name;
    r.end = new_extent(g, r.tiles);
    const char *end = chance(g, 50) && in_whole_block
                          ? r.end.text
                          : TEXT("%s - (%s & 3)", r.end.text, agreed_value(t, in_whole_block));
    scope outer = open_block(g, chance(g, 60) ? TEXT("for (%s: %s)", r.name, end)
                                              : TEXT("for (int %s = %s - 1; %s >= 0; %s--)", r.name,
                                                     end, r.name, r.name));
    g->scope.loop_depth++;
    g->scope.repeats *= (double)r.tiles;
    g->ranges[g->scope.range_count++] = r;
    add_variable(g, result(r.name, CUTILE_I64, 0, 4));
    agree(t, r.name, in_whole_block);
    t->company.is_whole_block &= in_whole_block;
    t->company.may_jump = true;
    if (t->company.is_whole_block && chance(g, 50))
        t->uses = any_uses();
    t->company.at_loop_head = t->uses;
    team_statements(t, between(g, 1, 4));
    settle_uses(t);
    t->uses = either_uses(t->uses, t->company.at_loop_head);
    t->company = outside;
    close_block(g, &outer);
}

static void jump_together(team *t)
{
    generator *g = t->g;
    bool returns = !t->company.may_jump || chance(g, 10);
    if (returns && !t->company.is_whole_block)
        return;
    uses before = t->uses;
    scope outer = open_block(g, TEXT("if (%s)", agreed_condition(t, t->company.is_whole_block)));
    if (!returns)
        settle_uses(t);
    line(g, returns ? "return;" : PICK_TEXT("break;", "continue;"));
    close_block(g, &outer);
    t->uses = before;
}

static void team_statement(team *t)
{
    generator *g = t->g;
    int kind = below(g, 100);
    bool may_nest = g->scope.depth < MAX_TOGETHER_DEPTH, in_whole_block = chance(g, 70);
    if (kind < 36 && t->array_count)
        shared_statement(t);
    else if (kind >= 30 && kind < 50 && t->company.is_whole_block)
        warp_operation(t);
    else if (kind >= 50 && kind < 59 && may_nest)
        branch_together(t, in_whole_block);
    else if (kind >= 59 && kind < 72 && may_nest)
        loop_together(t, in_whole_block);
    else if (kind >= 72 && kind < (t->company.may_jump ? 82 : 73))
        jump_together(t);
    else if (kind == 82 && t->company.is_whole_block)
        barrier(t);
    else
        statement(g);
}

static void team_statements(team *t, int count)
{
    generator *g = t->g;
    int first = g->scope.variable_count;
    for (int i = 0; i < count; i++) {
        uint64_t resume;
        if (begin_part(g, &resume))
            team_statement(t);
        end_part(g, resume);
    }
    store_variables(g, first);
}

static int pick_block_width(generator *g, int dimensions)
{
    int width = chance(g, 35)     ? PICK(int, 1, 3, 5, 7, 12, 24, 31, 33, 48, 100, 250)
                : dimensions == 1 ? PICK(int, 32, 32, 64, 64, 96, 128, 256, 512, 1024)
                                  : PICK(int, 2, 4, 4, 8, 16, 32);
    return width * g->threads > 1024 ? 2 - (g->threads > 512) : width;
}

/* Extends `number`, the thread's in its block, by the new range. */
static const char *thread_range(team *t, int dimensions, const char **number)
{
    generator *g = t->g;
    bool is_scalar = chance(g, dimensions == 1 ? 3 : 20);
    int width = is_scalar ? 1 : pick_block_width(g, dimensions);
    int blocks = between(g, 1, (int)fmin(3, MAX_BLOCKS / g->blocks));
    range r = {.name = new_name(g, "p"), .axis = -1, .width = 1};
    r.end = new_extent(g, pick_length(g, width, blocks));
    int start = chance(g, g->style.odd_indices / 2) ? PICK(int, -2, 1, 3) : 0;
    const char *bounds = place_range(g, &r, start ? TEXT("%d", start) : NULL, r.end.text);
    if (is_scalar) /* a thread past the end of a tile would have the next segment's position */
        bounds = cut_into_segments(g, &r, bounds, true);
    g->blocks *= blocks;
    g->threads *= width;
    g->ranges[g->scope.range_count++] = r;
    g->partition_count++;
    add_variable(g, result(r.position, CUTILE_I64, 0, (double)r.end.size + width + 8));
    if (is_scalar) {
        agree(t, r.has_segments ? TEXT("%s.segment_end", r.name) : r.name, true);
        return TEXT("%s: %s", r.name, bounds);
    }
    agree(t, TEXT("%s.%s", r.name, PICK_TEXT("block", "block", "end")), true);
    *number =
        *number ? TEXT("(%s) * %d + %s.lane", *number, width, r.name) : TEXT("%s.lane", r.name);
    return TEXT("%s: %s by %d", r.name, bounds, width);
}

static void choose_style(generator *g)
{
    style *s = &g->style;
    *s = (style){.per_thread = true, .tile_limit = 1};
    s->odd_indices = PICK(int, 0, 0, 10, 40);
    s->odd_layouts = PICK(int, 0, 0, 20, 70);
    s->ragged = PICK(int, 0, 50, 90, 90);
    s->packed_loads = PICK(int, 0, 0, 5, 20);
    s->mismatches = PICK(int, 0, 0, 0, 10);
    s->far_ranges = chance(g, 10) ? 50 : 0;
    s->depth = PICK(int, 1, 1, 2, 2);
    for (int i = 0; i < PALETTE; i++)
        s->types[i] = any_type(g);
    g->p->precise = chance(g, 20);
    g->p->overlaps_earlier = chance(g, 20);
}

program *generate_simt_program(uint64_t seed, const part_list *omitted)
{
    generator *g = create_generator(seed, omitted);
    team t = {.g = g, .company.is_whole_block = true};
    choose_style(g);
    const char *ranges = "", *number = NULL;
    for (int d = 0, dimensions = PICK(int, 1, 1, 1, 1, 2, 2, 2, 3); d < dimensions; d++)
        ranges = TEXT("%s%s%s", ranges, d ? ", " : "", thread_range(&t, dimensions, &number));
    g->body = TEXT("    partition(%s)\n{\n", ranges);
    for (int count = below(g, 3); count > 0; count--)
        scalar_parameter(g);
    declare_shared_arrays(&t);
    line(g, TEXT("int " THREAD " = %s;", number ? number : "0"));
    add_variable(g, result(THREAD, CUTILE_I64, 0, g->threads));
    agree(&t, "(" THREAD " / 32)", false);

    g->scope.may_return = false;
    team_statements(&t, between(g, 2, 6));
    /* Some warps leave, and then some threads. */
    if (chance(g, 20)) {
        line(g, TEXT("if (%s) return;", agreed_condition(&t, false)));
        t.company.is_whole_block = false;
        team_statements(&t, between(g, 1, 2));
    }
    g->scope.may_return = true;
    statements(g, below(g, 3));
    return finish_program(g, "simt kernel");
}
