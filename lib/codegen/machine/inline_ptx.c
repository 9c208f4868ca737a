/* Instructions that MLIR lacks, or has without guards and offsets. */
#include "codegen/machine/graph.h"

void ct_inline_ptx(ct_machine *m, ct_ptx ptx, int count, ct_reg *const *operands, ct_reg **results)
{
    ct_reg *node = ct_record(m, &(ct_reg){.kind = CT_NODE_PTX,
                                          .effect = ptx.effect,
                                          .text = ptx.text,
                                          .type = ptx.type,
                                          .result_count = ptx.result_count,
                                          .bits = (ct_bits)ptx.updated,
                                          .operand_count = count,
                                          .operands = (ct_reg **)operands});
    if (ptx.result_count == 1) {
        results[0] = node;
        return;
    }
    for (int i = 0; i < ptx.result_count; i++)
        results[i] = ct_record(m, &(ct_reg){.kind = CT_NODE_RESULT,
                                            .effect = CT_NODE_ORDERED,
                                            .type = ptx.type,
                                            .result_count = 1,
                                            .bits = (ct_bits)i,
                                            .operand_count = 1,
                                            .operands = &node});
}

ct_reg *ct_pure_ptx(ct_machine *m, const char *text, ct_dtype type, int count,
                    ct_reg *const *operands)
{
    ct_reg *result;
    ct_inline_ptx(m, (ct_ptx){.text = text, .type = type, .result_count = 1}, count, operands,
                  &result);
    return result;
}

void ct_effect_ptx(ct_machine *m, const char *text, int count, ct_reg *const *operands)
{
    ct_inline_ptx(m, (ct_ptx){.text = text, .effect = CT_NODE_EFFECT}, count, operands, NULL);
}

const char *ct_ptx_vector(ct_machine *m, int first, int count)
{
    ct_text text = {0};
    for (int i = 0; i < count; i++)
        ct_append(m->c, &text, "%s$%d", i ? ", " : "{", first + i);
    ct_append(m->c, &text, "}");
    return text.data;
}

const char *ct_ptx_address(ct_machine *m, int number, ct_reg **address)
{
    ct_reg *sum = ct_without_retype(*address);
    ct_bits bits;
    if (ct_reg_is_arith(sum, CT_ADD) && ct_dtype_is_integer(sum->type) &&
        ct_reg_is_constant(sum->operands[1], &bits)) {
        int64_t offset = ct_dtype_bits(sum->type) == 32 ? (int32_t)bits : (int64_t)bits;
        if (offset > INT32_MIN && offset <= INT32_MAX) {
            *address = sum->operands[0];
            return ct_format(m->c, "[$%d+%d]", number, (int)offset);
        }
    }
    return ct_format(m->c, "[$%d]", number);
}

const char *ct_ptx_guard(ct_machine *m, ct_reg *guard, int result_count, ct_reg_list *operands)
{
    if (ct_reg_is(guard, true))
        return "";
    CT_PUSH(m->c, *operands, guard);
    return ct_format(m->c, "@$%d ", result_count + operands->count - 1);
}
