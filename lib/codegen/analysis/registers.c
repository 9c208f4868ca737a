/* An estimate of register pressure, from the live ranges of tiles. */
#include "codegen/analysis/uses.h"
#include "codegen/choose/thresholds.h"

enum { MAX_THREAD_REGISTERS = 255 };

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
           op->code == CT_OP_WAIT_MMA;
}

/* Fragments that mma.sync loads for one step, or the partial sums of 8-bit floats. */
static int words_inside(const ct_op *op)
{
    const ct_mma *dot = ct_is_mma(op) ? op->gpu->mma : NULL;
    if (!dot)
        return 0;
    int rows = dot->m_size / dot->m_step;
    if (dot->kind == CT_DOT_WGMMA)
        return dot->promoted ? ct_min(dot->n_share, dot->most_columns) / 2 : 0;
    int fragments = 4 * rows + 4 * ct_min(dot->n_size / dot->n_step, 4);
    return CT_REGISTERS_BESIDE_TILES + (dot->promoted ? 3 : 1) * fragments;
}

static void add_life(const ct_facts *facts, const ct_span *spans, const ct_value *value,
                     int *changes)
{
    const ct_value_facts *known = ct_facts_of(facts, value);
    const ct_region *home = value->is_argument ? value->op->regions[0] : value->op->parent;
    int words = ct_words_of(value), first = spans[value->op->id].last, last = 0;
    if (value->is_argument)
        first = spans[value->op->id].first;
    for (int u = 0; words && u < known->users.count; u++) {
        const ct_op *user = known->users.at[u];
        int place = spans[user->id].first;
        for (; user->parent != home && user->parent->owner; user = user->parent->owner)
            place = ct_is_loop(user->parent->owner) ? spans[user->parent->owner->id].last : place;
        last = ct_max(last, place);
    }
    if (last > first) {
        changes[first] += words;
        changes[last] -= words;
    }
}

int ct_register_demand(const ct_gpu_kernel *g)
{
    const ct_span *spans = ct_number_ops(g->kernel);
    int *changes = CT_NEW_ARRAY(g->c, int, g->kernel->op_count + 1), live = 0, peak = 0;
    CT_EACH_NESTED_OP (op, g->kernel) {
        for (int i = 0; i < op->result_count; i++)
            add_life(g->facts, spans, op->results[i], changes);
        for (int i = 0; ct_is_loop(op) && i < op->regions[0]->argument_count; i++)
            add_life(g->facts, spans, op->regions[0]->arguments[i], changes);
    }
    CT_EACH_NESTED_OP (op, g->kernel) {
        live += changes[spans[op->id].first];
        if (holds_whole_tiles(op))
            peak = ct_max(peak, live + words_inside(op));
    }
    return peak + CT_REGISTERS_BESIDE_TILES;
}
