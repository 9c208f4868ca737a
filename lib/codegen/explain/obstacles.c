/* Each obstacle in the author's terms: what is in the way, then what to change. */
#include "codegen/explain/words.h"
#include "codegen/machine/machine.h"

#include <string.h>

/* Why the index of the contiguous dimension does not count up in aligned runs. */
static const char *broken_run_text(const ct_subject *s, const ct_value *index, const ct_axis *axis,
                                   int lanes)
{
    const ct_facts *facts = s->g->facts;
    if (ct_shifted_axis(facts, index) == axis)
        return ct_format(s->c,
                         "its tiles along '%s' may not start at a multiple of %d elements; make "
                         "the axis's start and width, and what is added to it, multiples of %d",
                         axis->name, lanes, lanes);
    if (ct_steady_along(facts, index, axis) > 1)
        return ct_format(s->c, "neighbours along '%s' name the same element", axis->name);
    return ct_format(s->c,
                     "neighbours along '%s' are not known to be neighbours in memory; index the "
                     "contiguous dimension with an axis, plus a multiple of %d",
                     axis->name, lanes);
}

const char *ct_narrowness_text(const ct_subject *s, const ct_op *access)
{
    const ct_param *param = &s->kernel->params.at[access->param];
    const ct_tensor_class *class = &s->key->tensors[access->param];
    const ct_axis *axis = ct_contiguity_of(s->g->facts, access).axis;
    int lanes = ct_lanes_in(param->type, CT_VECTOR_BYTES), unit = (int)class->unit_dim;
    if (unit < 0)
        return ct_format(s->c, "no dimension of '%s' has a stride of 1; pass a contiguous tensor",
                         param->name);
    const char *extent = param->extent_texts[unit];
    extent = ct_printable(s->c, extent, strlen(extent));
    if (!class->aligned)
        return ct_format(s->c,
                         "'%s' or its rows do not start at multiples of 16 bytes; pad %s to a "
                         "multiple of %d, or pass a view whose address and strides are aligned",
                         param->name, extent, lanes);
    if (ct_dtype_bits(param->type) < 8 && unit != param->rank - 1)
        return ct_format(s->c, "'%s' is contiguous across its packed dimension; pass it row-major",
                         param->name);
    if (!axis)
        return ct_format(s->c,
                         "no axis runs along the contiguous dimension of '%s', %s, so each element "
                         "is in a row of its own; give the tile an axis there, or transpose '%s'",
                         param->name, extent, param->name);
    if (ct_run_along(s->g->facts, access->operands[unit], axis) < lanes)
        return broken_run_text(s, access->operands[unit], axis, lanes);
    return ct_format(s->c, "the row also changes along '%s'; use that axis in one index only",
                     axis->name);
}

/* An @ stands for the tensor's name. */
static const char *const plain_texts[] = {
    [CT_WIDE_LAUNCH] = "an extent, stride or block count is 2^30 or more; split the launch",
    [CT_TOO_MANY_DIMENSIONS] = "'@' has more than 5 dimensions; merge some",
    [CT_ODD_PACKED_ROWS] = "the rows of '@' may end in half a byte; write their extent as a "
                           "multiple of 2, or let the axis end with them",
    [CT_NOT_A_BOX] = "it gathers; TMA needs each index to be a scalar, or an axis of its own plus "
                     "a scalar",
    [CT_TOO_MANY_MAPS] = "the kernel's other accesses have used up its tensor maps; split it",
    [CT_UNKNOWN_AHEAD] = "where or whether it reads depends on what the block computes; make its "
                         "indices and conditions of axes, scalars and read-only tensors",
    [CT_WRITABLE_SOURCE] = "the kernel may write '@'; pass it as a read-only tensor",
    [CT_CONTIGUOUS_ELSEWHERE] = "'@' is not contiguous along the summed axis, nor, with 16-bit "
                                "elements, along the result's; transpose it",
    [CT_PACKED_SOURCE] = "threads must unpack its 4-bit elements",
    [CT_NO_ROOM_FOR_STAGES] = "no shared memory is left to stage it; use narrower tiles",
    [CT_SMALL_TILE] = "the tile is so small that barriers would cost more than its latency",
    [CT_NO_ROOM_FOR_PRODUCER] =
        "so many warps leave no registers for a producer; ask for 16 or fewer",
    [CT_NO_MATRICES] = "each operand needs an axis that the other lacks, and a tile must be able "
                       "to have the axes of both",
    [CT_PARTIAL_WARPGROUP] = "it needs warps in fours; drop the hint that asks for others",
    [CT_NOT_ONE_MATRIX] = "the tile is not a matrix of two axes",
    [CT_ATOMIC_TARGET] = "'@' is atomic; declare it 'out' if blocks do not overlap",
    [CT_UNSTAGED_TYPE] = "only numbers of up to 32 bits are staged",
    [CT_RAGGED_ROWS] = "the rows of '@' are not a multiple of 16 bytes long; pad them",
    [CT_MASKED] = "it is under a tile's condition; store every position, and choose with '?:'",
    [CT_MAY_BE_NEGATIVE] = "an index may be negative; bound what is added to the axes with "
                           "'max(..., 0)'",
    [CT_RANGE_ENDS_EARLY] = "an axis may end inside '@', and TMA can stop there only in tensors of "
                            "up to 3 dimensions, and not along the contiguous one; let each range "
                            "end at the tensor's extent",
    [CT_NOT_LAST_ACCESS] = "TMA's writes are not ordered, so it must be the only store to '@' and "
                           "its last access, outside any loop, in a kernel with no 'atomic_' calls",
};

static const char *staging_text(const ct_subject *s, const ct_op *store)
{
    const ct_mma *dot = ct_dot_laid_out_as(s, store)->gpu->mma;
    if (store->gpu->obstacle == CT_STORED_ACROSS) /* a computed operand always gives the rows */
        return ct_format(
            s->c, "the accumulators are contiguous along '%s', and '%s' is not; transpose it%s",
            dot->n->name, s->kernel->params.at[store->param].name,
            dot->n->width < CT_WGMMA_M && !dot->a.in_registers
                ? ct_format(s->c, ", or widen '%s' to %d", dot->n->name, CT_WGMMA_M)
                : "");
    bool rows_fit = dot->m->width == dot->m_size;
    if (rows_fit && dot->n->width % 16 == 0)
        return "several warpgroups hold the same elements; ask for fewer warps";
    return ct_format(s->c,
                     "the warps do not share the tile evenly; make '%s' a multiple of %d wide",
                     (rows_fit ? dot->n : dot->m)->name, rows_fit ? 16 : dot->m_step);
}

const char *ct_obstacle_text(const ct_subject *s, const ct_op *op)
{
    const ct_mma *dot = op->gpu->mma;
    const ct_param *param = dot ? NULL : &s->kernel->params.at[op->param];
    ct_dtype type = dot ? dot->a.type : param->type;
    ct_obstacle obstacle = op->gpu->obstacle;
    if (obstacle == CT_TARGET_LACKS_IT)
        return !ct_has(&s->options->target, dot ? CT_HAS_WGMMA : CT_HAS_TMA)
                   ? ct_format(s->c, "sm_%d lacks it", s->options->target.arch)
               : s->options->debug ? "code for a debugger never uses it"
                                   : "older drivers cannot mix signed and unsigned operands in it";
    if (obstacle == CT_NARROW_VECTORS)
        return ct_narrowness_text(s, op);
    if (obstacle == CT_STORED_ACROSS || obstacle == CT_PARTIAL_INSTRUCTIONS)
        return staging_text(s, op);
    if (obstacle == CT_PADDED_SUM)
        return ct_format(s->c,
                         "the summed axis does not fill the tensor cores' steps; make its width a "
                         "multiple of %d",
                         ct_lanes_in(type, CT_MMA_K_BYTES));
    if (obstacle == CT_WIDE_OPERANDS)
        return ct_format(s->c, "they do not multiply %s at full precision; %s", ct_dtype_name(type),
                         ct_dtype_is_float(type) ? "cast both operands to tf32, bf16 or f16"
                                                 : "use i8 or u8 operands");
    if (dot && obstacle == CT_FEW_ROWS)
        return ct_format(s->c, "it takes 64 rows at a time, and '%s' has only %d; widen it to 64",
                         dot->m->name, ct_width(dot->m));
    const char *text = plain_texts[obstacle], *mark = strchr(text, '@');
    return param && mark
               ? ct_format(s->c, "%.*s%s%s", (int)(mark - text), text, param->name, mark + 1)
               : text;
}

void ct_note_slow_atomic(const ct_subject *s, const ct_op *op, ct_entry *entry)
{
    ct_dtype type = ct_array(s->kernel, op->param)->type;
    if (op->code != CT_OP_ATOMIC || ct_has_atomic_instruction(s->options, op->atomic, type))
        return;
    bool adds_floats = op->atomic == CT_ATOMIC_ADD && ct_dtype_is_float(type);
    ct_note(s, entry, "not one instruction, but a loop of compare-and-swap: %s",
            !adds_floats     ? "only integers of 32 or 64 bits have this operation"
            : type == CT_F32 ? "the instruction flushes subnormals, so precise code avoids it"
                             : "this GPU cannot add that type; use f32 or f16");
}
