/* The paths of a tile kernel's dots and reductions. */
#include "codegen/explain/words.h"

#include <string.h>

const ct_op *ct_dot_laid_out_as(const ct_subject *s, const ct_op *op)
{
    ct_axes axes = ct_working_axes(op);
    CT_EACH_NESTED_OP (dot, s->g->kernel) {
        const ct_mma *mma = ct_is_mma(dot) ? dot->gpu->mma : NULL;
        if (mma && (ct_axes_has(&axes, mma->m) || ct_axes_has(&axes, mma->n)) &&
            (ct_layouts_agree(op->gpu->layout, mma->result, &axes) ||
             ct_layouts_agree(op->gpu->layout, mma->a_fragments, &axes)))
            return dot;
    }
    return NULL;
}

/* The DOT of the source at the place of `op`; or NULL. */
static const ct_op *written_dot(const ct_subject *s, const ct_op *op)
{
    CT_EACH_NESTED_OP (dot, s->kernel)
        if (dot->code == CT_OP_DOT && dot->loc.offset == op->loc.offset)
            return dot;
    return NULL;
}

static const char *dot_text(const ct_subject *s, const ct_op *dot)
{
    return ct_format(s->c, "dot of %s and %s", ct_value_text(s, dot->operands[0]),
                     ct_value_text(s, dot->operands[1]));
}

static const char *instruction_text(const ct_subject *s, const ct_op *op)
{
    const ct_mma *dot = op->gpu->mma;
    if (dot->kind == CT_DOT_FMA)
        return "ordinary multiply-adds, on operands in shared memory";
    int depth = ct_lanes_in(dot->a.type, CT_MMA_K_BYTES);
    if (dot->kind == CT_DOT_MMA_SYNC)
        return ct_format(s->c, "tensor cores, mma.sync m16n8k%d", depth);
    int widest = dot->most_columns, columns = op->result_count * dot->n_share;
    return ct_format(s->c, "tensor cores, wgmma m64n%dk%d%s", ct_min(columns, widest), depth,
                     columns > widest && columns % widest
                         ? ct_format(s->c, " and m64n%dk%d", columns % widest, depth)
                         : "");
}

static const char *why_written(const ct_subject *s, const ct_op *giver, const ct_mma *dot)
{
    if (giver->code == CT_OP_LOAD)
        return "see its load";
    if (giver->code != CT_OP_READ)
        return "it is computed, and only the other operand can stay in registers";
    const ct_param *param = &s->kernel->params.at[giver->gpu->origin->param];
    if (giver->gpu->shape.inner != dot->k && ct_dtype_bits(param->type) != 16)
        return ct_format(s->c, "'%s' is not contiguous along the summed axis; transpose it",
                         param->name);
    return "its stage does not hold it as this dot takes it";
}

static void note_operands(const ct_subject *s, const ct_op *source, const ct_mma *dot,
                          ct_entry *entry)
{
    const ct_axis *axes[] = {dot->m, dot->n, dot->k};
    const int sizes[] = {dot->m_size, dot->n_size, dot->k_size};
    for (int side = 0; side < 2; side++) {
        const ct_mma_operand *operand = side ? &dot->b : &dot->a;
        if (operand->in_registers)
            ct_note(s, entry, "the operand along '%s' is computed, and stays in registers",
                    dot->m->name);
        else if (!operand->is_copied)
            ct_note(s, entry, "threads copy the operand along '%s' to shared memory and wait: %s",
                    axes[side]->name, why_written(s, source->operands[side]->op, dot));
    }
    for (int i = 0; i < CT_COUNT_OF(axes); i++)
        if (axes[i]->width != sizes[i])
            ct_note(s, entry, "'%s' is %d wide, but costs as much as %d", axes[i]->name,
                    ct_width(axes[i]), sizes[i]);
}

static void note_overlap(const ct_subject *s, const ct_op *op, ct_entry *entry)
{
    bool is_rotated = op->operands[0]->is_argument;
    if (op->gpu->mma->promoted)
        ct_note(s, entry, "not in flight: it waits every few steps, to add at full precision");
    else if (!is_rotated && !op->gpu->stays_in_flight)
        return;
    else if (s->log && (strstr(s->log, "are serialized") || strstr(s->log, "wait is injected")))
        ct_note(s, entry, "not in flight: the assembler has added waits; see its warnings");
    else
        ct_note(s, entry, "%s%s",
                is_rotated ? "it is rotated into the next iteration, behind that one's first dot"
                           : "it stays in flight into the next iteration",
                s->log ? "" : ", unless the driver's assembler serialises it");
}

static void explain_one(const ct_subject *s, const ct_op *op, const ct_op *source,
                        const ct_op *partner, ct_entries *entries)
{
    ct_entry *entry = ct_entry_for(s, entries, source, dot_text(s, source));
    const ct_op *written = written_dot(s, source);
    ct_obstacle obstacle = op->gpu->obstacle;
    ct_add_path(s, entry, "; and also ", instruction_text(s, op));
    if (obstacle)
        ct_note(s, entry, "not %s: %s",
                obstacle == CT_WIDE_OPERANDS || obstacle == CT_NO_MATRICES ? "tensor cores"
                                                                           : "wgmma",
                ct_obstacle_text(s, op));
    if (written && written->operands[0]->type != op->gpu->mma->a.type &&
        op->gpu->mma->a.type == CT_F16 && ct_dtype_bits(written->operands[0]->type) == 8)
        ct_note(s, entry, "its operands are widened to f16 first: %s",
                s->options->precise ? "8-bit float instructions are not precise"
                : s->options->debug ? "code for a debugger never multiplies 8-bit floats"
                                    : "the GPU cannot multiply 8-bit floats");
    if (op->code != CT_OP_FMA_DOT)
        note_operands(s, source, source->gpu->mma, entry);
    if (partner)
        ct_note(s, entry, "it shares its instructions with the dot of %s",
                ct_line_text(s->c, partner->loc));
    if (op->gpu->mma->kind == CT_DOT_WGMMA)
        note_overlap(s, op, entry);
}

void ct_explain_dot(const ct_subject *s, const ct_op *op, ct_entries *entries)
{
    explain_one(s, op, op->gpu->origin, op->gpu->joined, entries);
    if (op->gpu->joined)
        explain_one(s, op, op->gpu->joined, op->gpu->origin, entries);
}

void ct_explain_reduction(const ct_subject *s, const ct_op *op, ct_entries *entries)
{
    const ct_op *source = op->code == CT_OP_REDUCE ? op : op->gpu->origin;
    const ct_op *dot = written_dot(s, source);
    ct_entry *entry = ct_entry_for(
        s, entries, source,
        dot ? dot_text(s, dot)
            : ct_format(s->c, "reduction of %s", ct_value_text(s, source->operands[0])));
    ct_add_path(s, entry, "", dot ? "ordinary multiply-adds in each thread" : "in each thread");
    if (dot)
        ct_note(s, entry,
                "not tensor cores: one operand is a vector; they pay once each operand has an axis "
                "of its own, 2 or more wide");
    if (op->code == CT_OP_SPLIT_SUM)
        ct_note(s, entry, "each thread keeps its own total until the loop ends");
    if (op->code == CT_OP_REDUCE_LANES)
        ct_add_path(s, entry, ", ", "then by shuffles");
    if (op->code == CT_OP_READ_PARTIALS)
        ct_add_path(s, entry, ", ",
                    s->g->config.cluster > 1 ? "then through the cluster's shared memory"
                                             : "then through shared memory");
}
