/* An estimate of register pressure, from the live ranges of tiles. */
#include "codegen/analysis/uses.h"
#include "codegen/choose/thresholds.h"

enum { MAX_THREAD_REGISTERS = 255 };

/* What ptxas was seen to take beside the tiles. */
enum {
    BESIDE_FMA_DOT = 40,
    BESIDE_WGMMA = 8,
    FOR_FURTHER_ROWS = 12, /* of a wgmma that takes fragments */
    FOR_OWN_COPIES = 8,    /* their addresses, beside such a wgmma, if no producer makes them */
    FOR_OUTER_LOOP = 40,   /* its counters, and the addresses that it works out */
    MOST_SLACK = 32,
};

int ct_starting_registers(const ct_gpu_kernel *g)
{
    int warps = ct_round_up(ct_consumer_warps(&g->config) + g->config.producer_warps, CT_WARPGROUP);
    return g->target.registers / (warps * CT_WARP) / CT_REGISTER_STEP * CT_REGISTER_STEP;
}

int ct_producer_registers(const ct_gpu_kernel *g)
{
    if (g->config.producer_warps != CT_WARPGROUP)
        return 0;
    bool is_crowded =
        ct_consumer_warps(&g->config) == 2 * CT_WARPGROUP && ct_has(&g->target, CT_HAS_WGMMA);
    if (is_crowded && g->split && g->split->crowds_producer)
        return CT_MOST_PRODUCER_REGISTERS;
    return is_crowded ? CT_LEAST_PRODUCER_REGISTERS : CT_PRODUCER_REGISTERS;
}

int ct_consumer_registers(const ct_gpu_kernel *g)
{
    int groups = ct_consumer_warps(&g->config) / CT_WARPGROUP, kept = ct_producer_registers(g);
    if (!kept)
        return ct_min(ct_starting_registers(g), MAX_THREAD_REGISTERS);
    return (ct_starting_registers(g) * (groups + 1) - kept) / groups / CT_REGISTER_STEP *
           CT_REGISTER_STEP;
}

int ct_widest_wgmma(const ct_gpu_kernel *g)
{
    int columns = CT_MAX_WGMMA_N;
    while (columns / 2 + CT_REGISTERS_BESIDE_WGMMA > ct_starting_registers(g))
        columns /= 2;
    return columns;
}

int ct_words_of(const ct_value *value)
{
    if (value->is_argument && !value->layout)
        return 0;
    const ct_op *pack = ct_given_by(value, CT_OP_PACK);
    const ct_value *tile = pack ? pack->operands[0] : value;
    const ct_layout *layout = pack ? pack->gpu->layout : value->layout;
    if (!layout || !tile->axes.count)
        return 0;
    return (int)((ct_register_count(layout, &tile->axes) * ct_dtype_bytes(tile->type) + 3) / 4);
}

/* An op's place in its loop's body. Those without a result count with the one before. */
static int place_of(const ct_facts *facts, const ct_op *op)
{
    const ct_op *loop = op->parent->owner;
    while (op && !op->result_count)
        op = op->prev;
    return op ? ct_facts_of(facts, op->results[0])->order -
                    ct_facts_of(facts, loop->regions[0]->arguments[0])->order
              : 0;
}

/* The place in `body` at which a value is no longer needed, from `least` on. */
static int end_of(const ct_facts *facts, const ct_value *value, const ct_region *body, int least)
{
    const ct_value_facts *known = ct_facts_of(facts, value);
    for (int u = 0; u < known->users.count; u++) {
        const ct_op *user = ct_ancestor_in(body, known->users.at[u]);
        least = user ? ct_max(least, place_of(facts, user) + (user == body->last)) : least;
    }
    return least;
}

/* Of the tiles made before the loop in its region, those that it or a later op uses. */
static int words_through(const ct_facts *facts, const ct_op *loop)
{
    int words = 0, start = ct_facts_of(facts, loop->regions[0]->arguments[0])->order;
    for (const ct_op *op = loop->prev; op; op = op->prev) {
        for (int i = 0; i < op->result_count; i++) {
            const ct_value_facts *known = ct_facts_of(facts, op->results[i]);
            bool is_live = false;
            for (int u = 0; u < known->users.count && !is_live; u++) {
                const ct_op *user = known->users.at[u];
                is_live = user != loop && (!user->result_count ||
                                           ct_facts_of(facts, user->results[0])->order > start);
            }
            words += is_live ? ct_words_of(op->results[i]) : 0;
        }
    }
    return words;
}

/* An elementwise op reuses the registers of an operand that dies there, so a result counts only
 * from the next op on. */
int ct_peak_registers(const ct_facts *facts, const ct_op *loop)
{
    const ct_region *body = loop->regions[0];
    int *dying = CT_NEW_ARRAY(facts->kernel->c, int, place_of(facts, body->last) + 2);
    int live = 0, peak = 0;
    for (int i = 0; i < body->argument_count; i++) {
        live += ct_words_of(body->arguments[i]);
        dying[end_of(facts, body->arguments[i], body, 0)] += ct_words_of(body->arguments[i]);
    }
    live -= dying[0];
    CT_EACH_OP (op, body) {
        if (!op->result_count)
            continue;
        int place = place_of(facts, op);
        for (int i = 0; i < op->result_count; i++) {
            live += ct_words_of(op->results[i]);
            dying[end_of(facts, op->results[i], body, place)] += ct_words_of(op->results[i]);
        }
        live -= dying[place];
        peak = ct_max(peak, live);
    }
    return peak + words_through(facts, loop);
}

/* Between such ops, the assembler streams elements through arithmetic, a few at a time. */
static bool holds_whole_tiles(const ct_op *op)
{
    return ct_is_mma(op) || op->code == CT_OP_FMA_DOT || op->code == CT_OP_LOAD ||
           op->code == CT_OP_REDUCE_LANES || op->code == CT_OP_BARRIER || ct_is_loop(op) ||
           op->code == CT_OP_WAIT_MMA || op->code == CT_OP_GATHER;
}

/* Fragments that mma.sync loads for one step, the partial sums of 8-bit floats, or shuffles. */
static int words_inside(const ct_op *op)
{
    const ct_mma *dot = ct_is_mma(op) ? op->gpu->mma : NULL;
    if (op->code == CT_OP_GATHER)
        return ct_words_of(op->results[0]);
    if (!dot)
        return op->code == CT_OP_FMA_DOT ? BESIDE_FMA_DOT : 0;
    int rows = dot->m_size / dot->m_step;
    if (dot->kind == CT_DOT_WGMMA)
        return BESIDE_WGMMA + (dot->a.in_registers && rows > 1 ? FOR_FURTHER_ROWS : 0) +
               (dot->promoted ? ct_min(dot->n_share, dot->most_columns) / 2 : 0);
    int fragments = 4 * rows + 4 * ct_min(dot->n_size / dot->n_step, 4);
    return CT_REGISTERS_BESIDE_TILES + (dot->promoted ? 3 : 1) * fragments;
}

/* A wgmma reads its fragments until it is waited for. */
static int end_of_use(const ct_facts *facts, const ct_span *spans, const ct_op *user,
                      const ct_value *value)
{
    int place = spans[user->id].first;
    if (user->code != CT_OP_MMA_ASYNC || value != user->operands[0])
        return place;
    const ct_value_facts *sums = ct_facts_of(facts, user->results[0]);
    for (int u = 0; u < sums->users.count; u++)
        if (sums->users.at[u]->code == CT_OP_WAIT_MMA)
            return ct_max(place, spans[sums->users.at[u]->id].first);
    return place;
}

/* Fragments that a loop carries have their layout in the op that packs them. */
static int words_held(const ct_value *value)
{
    if (!value->is_argument || value->axes.count)
        return ct_words_of(value);
    const ct_region *body = value->op->regions[0];
    for (int i = 1; i <= ct_min(body->argument_count, value->op->result_count); i++)
        if (body->arguments[body->argument_count - i] == value)
            return ct_words_of(body->last->operands[body->last->operand_count - i]);
    return 0;
}

/* A value that only an ELSE still needs is dead in its THEN. */
static void add_life(const ct_facts *facts, const ct_span *spans, const ct_value *value,
                     int *changes)
{
    const ct_value_facts *known = ct_facts_of(facts, value);
    const ct_region *home = value->is_argument ? value->op->regions[0] : value->op->parent;
    int words = words_held(value), last = 0, last_outside_else = 0;
    int first = value->is_argument ? spans[value->op->id].first : spans[value->op->id].last;
    const ct_op *branch = NULL;
    for (int u = 0; words && u < known->users.count; u++) {
        const ct_op *user = known->users.at[u], *in_else_of = NULL;
        int place = end_of_use(facts, spans, user, value);
        for (; user->parent != home && user->parent->owner; user = user->parent->owner) {
            const ct_op *owner = user->parent->owner;
            place = ct_is_loop(owner) ? spans[owner->id].last : place;
            in_else_of =
                owner->code == CT_OP_IF && user->parent == owner->regions[1] ? owner : NULL;
        }
        last_outside_else = ct_max(last_outside_else, in_else_of ? 0 : place);
        branch = place > last ? in_else_of : branch;
        last = ct_max(last, place);
    }
    if (last <= first)
        return;
    changes[first] += words;
    changes[last] -= words;
    int from = branch ? ct_max(spans[branch->id].first, last_outside_else) : 0;
    int to = branch ? spans[branch->regions[1]->first->id].first : 0;
    if (from < to) {
        changes[from] -= words;
        changes[to] += words;
    }
}

static int words_beside(const ct_gpu_kernel *g, const ct_op *op)
{
    int loops = 0;
    for (const ct_op *owner = op->parent->owner; owner; owner = owner->parent->owner)
        loops += owner->code == CT_OP_FOR;
    int outer = op->code == CT_OP_FMA_DOT ? 2 * FOR_OUTER_LOOP : FOR_OUTER_LOOP;
    bool copies =
        op->code == CT_OP_MMA_ASYNC && op->gpu->mma->a.in_registers && !g->config.producer_warps;
    return CT_REGISTERS_BESIDE_TILES + (loops > 1 ? outer : 0) + (copies ? FOR_OWN_COPIES : 0);
}

int ct_register_demand(const ct_gpu_kernel *g)
{
    const ct_span *spans = ct_number_ops(g->kernel);
    int *changes = CT_NEW_ARRAY(g->c, int, g->kernel->op_count + 1);
    CT_EACH_NESTED_OP (op, g->kernel) {
        for (int i = 0; i < op->result_count; i++)
            add_life(g->facts, spans, op->results[i], changes);
        for (int i = 0; ct_is_loop(op) && i < op->regions[0]->argument_count; i++)
            add_life(g->facts, spans, op->regions[0]->arguments[i], changes);
    }
    int live = 0, peak = CT_REGISTERS_BESIDE_TILES, wanted = 0;
    const ct_value *scores = NULL;
    CT_EACH_NESTED_OP (op, g->kernel) {
        live += changes[spans[op->id].first];
        /* A dot's results are not reused for the fragments that are made of them. */
        if (op->code == CT_OP_PACK && scores &&
            ct_axes_equal(&scores->axes, &op->operands[0]->axes))
            peak = ct_max(peak, live + ct_words_of(scores) + BESIDE_WGMMA + words_beside(g, op));
        if (op->code == CT_OP_MMA || (op->code == CT_OP_MMA_ASYNC && !op->gpu->mma->a.in_registers))
            scores = op->results[0];
        if (!holds_whole_tiles(op))
            continue;
        int words = live + words_inside(op) + words_beside(g, op);
        peak = ct_max(peak, words);
        /* With registers to spare, the assembler loads the fragments of later steps early. */
        wanted = ct_max(wanted, words + (ct_is_mma(op) ? ct_min(words / 3, MOST_SLACK) : 0));
    }
    return ct_max(peak, ct_min(wanted, ct_consumer_registers(g)));
}
