/* One thread's ops and control flow. Threads branch freely: the proof has shown that they all reach
 * each barrier and warp operation together. */
#include "codegen/per_thread/thread_emitter.h"

ct_reg *ct_whole(ct_thread_emitter *t, const ct_value *value)
{
    return ct_element_as(t->e, value->type, value, NULL);
}

void ct_give(ct_thread_emitter *t, const ct_value *value, ct_reg *x)
{
    t->e->values[value->id].scalar = ct_m_cast(t->m, ct_held_type(t->plan->facts, value), x);
}

static void give_all(ct_thread_emitter *t, int count, ct_value *const *values, ct_reg *const *regs)
{
    for (int i = 0; i < count; i++)
        ct_give(t, values[i], regs[i]);
}

/* The registers of `sources`, as `targets` hold them, with room for two more. */
static ct_reg **registers_for(ct_thread_emitter *t, int count, ct_value *const *targets,
                              ct_value *const *sources)
{
    ct_reg **regs = CT_NEW_ARRAY(t->plan->c, ct_reg *, count + 2);
    for (int i = 0; i < count; i++)
        regs[i] = ct_element_as(t->e, ct_held_type(t->plan->facts, targets[i]), sources[i], NULL);
    return regs;
}

static ct_reg **emit_arm(ct_thread_emitter *t, const ct_op *op, int arm)
{
    ct_emit_thread_region(t, op->regions[arm]);
    return registers_for(t, op->result_count, op->results, op->regions[arm]->last->operands);
}

static void emit_guarded_arms(ct_thread_emitter *t, const ct_op *op)
{
    ct_reg *outer = t->guard, *condition = ct_whole(t, op->operands[0]);
    t->guard = ct_and(t->e, outer, condition);
    ct_reg **first = emit_arm(t, op, 0);
    t->guard = ct_and(t->e, outer, ct_m_unary(t->m, CT_NOT, condition));
    ct_reg **second = emit_arm(t, op, 1);
    t->guard = outer;
    for (int i = 0; i < op->result_count; i++)
        ct_give(t, op->results[i], ct_m_select(t->m, condition, first[i], second[i]));
}

static void emit_if(ct_thread_emitter *t, const ct_op *op)
{
    if (t->plan->is_flat[op->id]) {
        emit_guarded_arms(t, op);
        return;
    }
    ct_m_branch *branch = ct_m_if(t->m, ct_whole(t, op->operands[0]));
    ct_m_else(t->m, branch, op->result_count, emit_arm(t, op, 0));
    ct_reg **merged = emit_arm(t, op, 1);
    ct_m_end_if(t->m, branch, op->result_count, merged);
    give_all(t, op->result_count, op->results, merged);
}

/* Moves `at` to the next trip, and tells whether there is one. */
static ct_reg *count_trip(ct_thread_emitter *t, const ct_op *loop, ct_counters *at)
{
    ct_counters now = *at;
    *at = ct_counters_ahead(t->e, loop, &now, 1);
    /* The assembler unrolls only the plain comparison, which is right if the sum cannot wrap. */
    return ct_reg_type(at->start) == CT_I32 ? ct_m_binary(t->m, CT_LT, at->start, at->hi)
                                            : ct_has_more_trips(t->e, loop, &now, 1);
}

/* Runs the body at least once, and gives the loop's results. `at` is NULL for a LOOP. */
static ct_reg **emit_trips(ct_thread_emitter *t, const ct_op *op, ct_counters *at)
{
    const ct_region *body = op->regions[0];
    int count = op->result_count, first = ct_first_carried(op);
    ct_value *const *arguments = body->arguments + first;
    ct_reg **carried = registers_for(t, count, arguments, op->operands + first);
    if (at) {
        carried[count] = at->trip;
        carried[count + 1] = at->start;
    }
    ct_m_loop *loop = ct_m_begin_loop(t->m, count + first, carried);
    ct_m_allow_unrolling(loop);
    give_all(t, count, arguments, carried);
    if (at) {
        *at = (ct_counters){carried[count], carried[count + 1], at->hi};
        ct_bind_counters(t->e, op, at);
    }
    ct_emit_thread_region(t, body);

    ct_locate(t->e, op);
    ct_reg **results = registers_for(t, count, op->results, body->last->operands + 1);
    ct_reg **next = registers_for(t, count, arguments, body->last->operands + 1);
    ct_reg *again = ct_whole(t, body->last->operands[0]);
    if (at) {
        again = ct_and(t->e, again, count_trip(t, op, at));
        next[count] = at->trip;
        next[count + 1] = at->start;
    }
    ct_m_loop_while(t->m, loop, again);
    ct_m_end_loop(t->m, loop, next);
    return results;
}

static void emit_for(ct_thread_emitter *t, const ct_op *op)
{
    bool narrow = ct_is_narrow(t->plan->facts, op->operands[0]) &&
                  ct_is_narrow(t->plan->facts, op->operands[1]) && op->width < CT_NARROW_MARGIN;
    ct_dtype type = narrow ? CT_I32 : CT_I64;
    ct_counters at = {ct_m_int(t->m, narrow ? CT_U32 : CT_U64, 0),
                      ct_element_as(t->e, type, op->operands[0], NULL),
                      ct_element_as(t->e, type, op->operands[1], NULL)};
    ct_reg **merged = registers_for(t, op->result_count, op->results, op->operands + 2);
    ct_m_branch *branch = ct_m_if(t->m, ct_m_binary(t->m, CT_LT, at.start, at.hi));
    ct_m_else(t->m, branch, op->result_count, emit_trips(t, op, &at));
    ct_m_end_if(t->m, branch, op->result_count, merged);
    give_all(t, op->result_count, op->results, merged);
}

static ct_reg *lane_along(ct_thread_emitter *t, int dimension)
{
    const ct_kernel *kernel = t->plan->kernel;
    int stride = ct_lane_stride(kernel, dimension);
    int64_t width = kernel->partition.at[dimension].op->width;
    ct_reg *lane = ct_m_with(t->m, CT_DIV, ct_m_thread_id(t->m), stride);
    return stride * width == t->plan->threads && width > 1 ? lane
                                                           : ct_m_with(t->m, CT_REM, lane, width);
}

static ct_reg *shuffle(ct_thread_emitter *t, const ct_op *op)
{
    ct_machine *m = t->m;
    bool by_xor = op->code == CT_OP_SHUFFLE_XOR;
    ct_reg *x = ct_scalar(t->e, op->operands[0]), *thread = ct_m_thread_id(m);
    ct_reg *lane = ct_m_with(m, CT_AND, ct_element_as(t->e, CT_U32, op->operands[1], NULL),
                             CT_WARP_THREADS - 1);
    x = by_xor ? ct_m_shuffle_xor_by(m, x, lane) : ct_m_shuffle(m, x, lane);
    if (t->plan->threads % CT_WARP_THREADS == 0)
        return x;
    ct_reg *source = ct_m_binary(
        m, CT_XOR, by_xor ? thread : ct_m_with(m, CT_AND, thread, -CT_WARP_THREADS), lane);
    return ct_m_select(m, ct_m_with(m, CT_LT, source, t->plan->threads), x,
                       ct_m_const(m, ct_reg_type(x), 0));
}

static ct_reg **whole_operands(ct_thread_emitter *t, const ct_op *op)
{
    ct_reg **regs = CT_NEW_ARRAY(t->plan->c, ct_reg *, op->operand_count);
    for (int i = 0; i < op->operand_count; i++)
        regs[i] = ct_whole(t, op->operands[i]);
    return regs;
}

static void emit_op(ct_thread_emitter *t, const ct_op *op)
{
    switch (op->code) {
    case CT_OP_CONST:
    case CT_OP_SCALAR:
    case CT_OP_EXTENT:
    case CT_OP_PARTITION:
    case CT_OP_MAP:
        if (t->plan->always_holds[op->id])
            ct_give(t, op->results[0], ct_bool(t->e, true));
        else
            ct_emit_scalar_op(t->e, op);
        break;
    case CT_OP_LANE:
        ct_give(t, op->results[0], lane_along(t, op->index));
        break;
    case CT_OP_LOAD:
    case CT_OP_STORE:
    case CT_OP_ATOMIC:
        ct_emit_thread_access(t, op);
        break;
    case CT_OP_CALL:
        ct_give(t, op->results[0],
                ct_m_call(t->m, &t->plan->kernel->externs.at[op->index], whole_operands(t, op)));
        break;
    case CT_OP_BARRIER:
        ct_sync_block(t);
        break;
    case CT_OP_SHUFFLE:
    case CT_OP_SHUFFLE_XOR:
        ct_give(t, op->results[0], shuffle(t, op));
        break;
    case CT_OP_BALLOT:
        ct_give(t, op->results[0], ct_m_ballot(t->m, ct_whole(t, op->operands[0])));
        break;
    case CT_OP_PRINT:
        ct_m_print(t->m, op->text, op->operand_count - 1, whole_operands(t, op) + 1);
        break;
    case CT_OP_ASSERT:
        ct_report_failure(t->e, op, ct_m_unary(t->m, CT_NOT, ct_whole(t, op->operands[0])));
        break;
    case CT_OP_WATCH:
        ct_emit_watch(t->e, op);
        break;
    case CT_OP_IF:
        emit_if(t, op);
        break;
    case CT_OP_FOR:
        emit_for(t, op);
        break;
    case CT_OP_LOOP:
        give_all(t, op->result_count, op->results, emit_trips(t, op, NULL));
        break;
    default:
        ct_fault(t->plan->c, "'%s' is in a per-thread kernel", ct_op_name(op->code));
    }
}

static bool touches_zeros(const ct_thread_plan *plan, const ct_op *op)
{
    for (int r = 0; r < 2 && op->regions[r]; r++)
        CT_EACH_OP (inner, op->regions[r])
            if (inner->code == CT_OP_BARRIER || touches_zeros(plan, inner))
                return true;
    return ct_op_flags(op->code) & (CT_READS | CT_WRITES) &&
           ct_is_shared(plan->kernel, op->param) &&
           plan->shared[op->param - plan->kernel->params.count].zeroed;
}

void ct_emit_thread_region(ct_thread_emitter *t, const ct_region *region)
{
    for (const ct_op *op = region->first; op != region->last; op = op->next) {
        /* As late as can be, so that the first loads are already on their way. */
        if (t->is_zeroing && !region->owner && touches_zeros(t->plan, op))
            ct_sync_block(t);
        ct_locate(t->e, op);
        emit_op(t, op);
    }
}
