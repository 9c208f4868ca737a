/* In a loop that is rotated, or that uses mma.sync, skips the rescaling of accumulators in the
 * warps whose maxima have not grown. After a row's first few tiles, that is most of them.
 *
 *     o = o * exp(peak - new_peak)     ->     if (any lane's factor != 1) o = o * factor */
#include "codegen/passes/passes.h"

static bool is_rescaling(const ct_gpu_kernel *g, const ct_op *op, const ct_op *user)
{
    int side = op->operands[0]->axes.count < op->operands[1]->axes.count;
    return ct_only_user(g->facts, op->results[0]) == user && op->parent == user->parent &&
           op->results[0]->type == CT_F32 && ct_is_decay(op->operands[1 - side]) &&
           op->operands[1 - side]->axes.count < op->operands[side]->axes.count &&
           ct_axes_equal(&op->operands[side]->axes, &op->results[0]->axes) &&
           ct_words_of(op->results[0]) >= CT_LEAST_RESCALED_ACCUMULATORS;
}

/* The operand in which `op` takes accumulators that a branch may come just before; or NULL. */
static const ct_value *accumulators_of(const ct_op *op)
{
    if (op->code == CT_OP_MMA && op->gpu->mma->kind == CT_DOT_MMA_SYNC)
        return op->operand_count == 3 && ct_loop_of(op) ? op->operands[2] : NULL;
    return op->code == CT_OP_TIE ? op->operands[0] : NULL;
}

/* Straight after the maximum, so that the exponentials and mma.sync can overlap behind it. */
static void move_to_maximum(ct_gpu_kernel *g, ct_op *rescale)
{
    ct_op *power = rescale->operands[1]->op, *difference = power->operands[0]->op;
    const ct_value *maximum = difference->operands[1];
    if (!rescale->operands[0]->is_argument || maximum->op->parent != rescale->parent)
        return;
    ct_builder b = ct_builder_after(g, maximum->op);
    ct_op *moved[] = {difference, power, rescale};
    for (int i = 0; i < CT_COUNT_OF(moved); i++)
        if (b.before == moved[i])
            b.before = moved[i]->next;
        else
            ct_move_op(&b, moved[i]);
}

bool ct_skip_rescales(ct_gpu_kernel *g)
{
    bool changed = false;
    CT_EACH_NESTED_OP (user, g->kernel) {
        ct_op *op = accumulators_of(user) ? ct_mapped_by(accumulators_of(user), CT_MUL) : NULL;
        if (!op || ct_runs_at_most_once(ct_loop_of(user)) || !is_rescaling(g, op, user))
            continue;
        if (op->operands[0]->axes.count < op->operands[1]->axes.count) {
            ct_value *factor = op->operands[0];
            op->operands[0] = op->operands[1];
            op->operands[1] = factor;
        }
        op->code = CT_OP_RESCALE;
        changed = true;
        if (user->code == CT_OP_MMA) {
            move_to_maximum(g, op);
            continue;
        }
        /* Last, so that its branch does not part the exponentials from the packing. */
        ct_builder b = ct_builder_before(g->kernel, user);
        ct_move_op(&b, op);
    }
    return changed;
}
