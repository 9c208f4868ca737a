/* The axes of a scan of several values. In a recurrence with decay[t] and input[t, d], the decays
 * never read the inputs, so their scan has no `d`. */
#include "tile_ir/internal.h"

typedef struct {
    int first_id;
    uint64_t *inputs; /* by value id: the scan's operands that it is computed from */
} dependence;

static uint64_t *inputs_of(const dependence *d, const ct_value *value)
{
    return &d->inputs[value->id - d->first_id];
}

/* Whatever an op or its regions read may reach all of its results. */
static uint64_t read_by(const dependence *d, const ct_op *op)
{
    uint64_t read = 0;
    for (int i = 0; i < op->operand_count; i++)
        read |= *inputs_of(d, op->operands[i]);
    for (int r = 0; r < CT_COUNT_OF(op->regions) && op->regions[r]; r++)
        CT_EACH_OP (inner, op->regions[r])
            read |= read_by(d, inner);
    return read;
}

void ct_widen_scan(ct_kernel *kernel, ct_op *scan)
{
    const ct_region *combiner = scan->regions[0];
    int count = scan->operand_count;
    if (count == 1)
        return;
    dependence d = {.first_id = combiner->arguments[0]->id};
    d.inputs = CT_NEW_ARRAY(kernel->c, uint64_t, kernel->value_count - d.first_id);
    for (int i = 0; i < 2 * count; i++)
        *inputs_of(&d, combiner->arguments[i]) = UINT64_C(1) << i % count;
    CT_EACH_OP (op, combiner) {
        uint64_t read = read_by(&d, op);
        for (int i = 0; i < op->result_count; i++)
            *inputs_of(&d, op->results[i]) = read;
    }

    for (bool has_grown = true; has_grown;) {
        has_grown = false;
        for (int i = 0; i < count; i++) {
            ct_axes *axes = &scan->results[i]->axes;
            int before = axes->count;
            for (uint64_t left = *inputs_of(&d, combiner->last->operands[i]); left;
                 left &= left - 1)
                ct_axes_unite(axes, &scan->results[__builtin_ctzll(left)]->axes);
            has_grown |= axes->count > before;
        }
    }
    ct_builder b = ct_builder_before(kernel, scan);
    for (int i = 0; i < count; i++)
        scan->operands[i] = ct_build_broadcast(&b, scan->operands[i], &scan->results[i]->axes);
}
