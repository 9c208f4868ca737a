/* Copies what a launch must check and compute out of the IR, as plain data. */
#include "partition/partition.h"
#include "partition/products.h"

typedef struct {
    const ct_kernel *kernel;
    CT_LIST(ct_term) terms;
    int *value_terms, *ceiling_terms; /* by id: a term's index plus one, or 0 */
} deriver;

static bool terms_equal(const ct_term *a, const ct_term *b)
{
    return a->kind == b->kind && a->type == b->type && a->bits == b->bits && a->fn == b->fn &&
           a->operands[0] == b->operands[0] && a->operands[1] == b->operands[1] &&
           a->operands[2] == b->operands[2];
}

_Noreturn static void fail_too_complex(const deriver *d)
{
    ct_fail(d->kernel->c, d->kernel->loc,
            "the extents, requirements and ranges of kernel '%s' take more than %d operations",
            d->kernel->name, CT_MAX_TERMS);
}

static int add_term(deriver *d, ct_term term)
{
    for (int i = 0; i < d->terms.count; i++)
        if (terms_equal(&d->terms.at[i], &term))
            return i;
    if (d->terms.count == CT_MAX_TERMS)
        fail_too_complex(d);
    CT_PUSH(d->kernel->c, d->terms, term);
    return d->terms.count - 1;
}

static int add_arith(deriver *d, ct_arith fn, ct_dtype type, int x, int y)
{
    return add_term(d,
                    (ct_term){.kind = CT_TERM_ARITH, .type = type, .fn = fn, .operands = {x, y}});
}

static int add_double(deriver *d, double value)
{
    ct_bits bits = ct_bits_from_double(CT_F64, value);
    return add_term(d, (ct_term){.kind = CT_TERM_CONST, .type = CT_F64, .bits = bits});
}

static int nested_term(deriver *d, const ct_value *value, int depth)
{
    if (d->value_terms[value->id])
        return d->value_terms[value->id] - 1;
    if (depth == CT_MAX_TERMS)
        fail_too_complex(d);
    const ct_op *op = value->op;
    ct_term term = {.type = value->type};
    switch (op->code) {
    case CT_OP_CONST:
        term.kind = CT_TERM_CONST;
        term.bits = op->bits;
        break;
    case CT_OP_EXTENT:
        term.kind = CT_TERM_EXTENT;
        term.bits = (ct_bits)op->index;
        break;
    case CT_OP_SCALAR:
        term.kind = CT_TERM_SCALAR;
        term.bits = (ct_bits)op->param;
        break;
    case CT_OP_MAP:
        term.kind = CT_TERM_ARITH;
        term.fn = op->fn;
        for (int i = 0; i < op->operand_count; i++)
            term.operands[i] = nested_term(d, op->operands[i], depth + 1);
        break;
    default:
        ct_fault(d->kernel->c, "the launch contract depends on a '%s' op", ct_op_name(op->code));
    }
    int index = add_term(d, term);
    d->value_terms[value->id] = index + 1;
    return index;
}

static int value_term(deriver *d, const ct_value *value)
{
    return nested_term(d, value, 0);
}

/* In f64, which does not wrap. */
static int ceiling_term(deriver *d, const ct_ceiling *ceiling)
{
    if (d->ceiling_terms[ceiling->id])
        return d->ceiling_terms[ceiling->id] - 1;
    int index;
    if (ceiling->is_constant) {
        index = add_double(d, ceiling->most);
    } else if (ceiling->value) {
        int real = add_arith(d, CT_CAST, CT_F64, value_term(d, ceiling->value), 0);
        index = add_arith(d, CT_ABS, CT_F64, real, 0);
    } else {
        int left = ceiling_term(d, ceiling->operands[0]);
        index = add_arith(d, ceiling->fn, CT_F64, left, ceiling_term(d, ceiling->operands[1]));
    }
    d->ceiling_terms[ceiling->id] = index + 1;
    return index;
}

static ct_contract_condition product_condition(deriver *d, const ct_bounded_product *product)
{
    /* The margin covers every rounding on the way. */
    int limit = add_double(d, (double)CT_PRODUCT_LIMIT / 2);
    int ceiling = ceiling_term(d, product->ceiling);
    return (ct_contract_condition){
        .term = add_arith(d, CT_LE, CT_BOOL, ceiling, limit),
        .text = ct_format(d->kernel->c, "every product in an index of '%s' <= 2^57",
                          d->kernel->params.at[product->store->param].name),
        .loc = product->store->loc,
    };
}

static void derive_params(deriver *d, ct_contract *contract)
{
    const ct_kernel *kernel = d->kernel;
    ct_contract_param *params = CT_NEW_ARRAY(kernel->c, ct_contract_param, kernel->params.count);
    for (int p = 0; p < kernel->params.count; p++) {
        const ct_param *from = &kernel->params.at[p];
        params[p] = (ct_contract_param){
            .name = from->name, .mode = from->mode, .type = from->type, .rank = from->rank};
        params[p].is_absent = from->is_absent;
        for (int dim = 0; dim < from->rank; dim++) {
            params[p].extent_terms[dim] = value_term(d, from->extents[dim]);
            params[p].extent_texts[dim] = from->extent_texts[dim];
        }
    }
    contract->params = params;
    contract->param_count = kernel->params.count;
    contract->extent_names = kernel->extent_names.at;
    contract->extent_count = kernel->extent_names.count;
    contract->absent_extents = kernel->absent_extents;
}

static void derive_conditions(deriver *d, ct_contract *contract)
{
    const ct_kernel *kernel = d->kernel;
    ct_bounded_products products = ct_find_bounded_products(kernel);
    d->ceiling_terms = CT_NEW_ARRAY(kernel->c, int, products.ceiling_count);
    ct_contract_condition *conditions = CT_NEW_ARRAY(
        kernel->c, ct_contract_condition, kernel->requirements.count + products.list.count);
    int count = 0;
    for (int i = 0; i < kernel->requirements.count; i++) {
        const ct_requirement *from = &kernel->requirements.at[i];
        conditions[count++] = (ct_contract_condition){value_term(d, from->condition), from->text,
                                                      from->loc, from->follows_auto};
    }
    for (int i = 0; i < products.list.count; i++)
        conditions[count++] = product_condition(d, &products.list.at[i]);
    contract->conditions = conditions;
    contract->condition_count = count;
}

static ct_contract_range derive_range(deriver *d, const char *name, const ct_op *op, int64_t width)
{
    int lo = value_term(d, op->operands[0]);
    return (ct_contract_range){
        .name = name, .lo_term = lo, .hi_term = value_term(d, op->operands[1]), .width = width};
}

static void derive_ranges(deriver *d, ct_contract *contract)
{
    const ct_kernel *kernel = d->kernel;
    contract->partition_count = kernel->partition.count;
    contract->whole_axis_count = kernel->whole_axes.count;
    ct_contract_range *grid = CT_NEW_ARRAY(kernel->c, ct_contract_range, kernel->partition.count);
    ct_contract_range *whole = CT_NEW_ARRAY(kernel->c, ct_contract_range, kernel->whole_axes.count);
    for (int i = 0; i < kernel->partition.count; i++) {
        const ct_partition *from = &kernel->partition.at[i];
        grid[i] = derive_range(d, from->name, from->op, from->op->width);
        grid[i].offsets = from->offsets;
        grid[i].is_ragged = from->op->code == CT_OP_SEGMENT_TILE;
        grid[i].limit_term = from->offsets ? grid[i].hi_term : 0;
    }
    CT_EACH_OP (op, kernel->body)
        if (op->code == CT_OP_SEGMENT)
            grid[op->index].limit_term = value_term(d, op->operands[1]);
    for (int i = 0; i < kernel->whole_axes.count; i++)
        whole[i] = derive_range(d, kernel->whole_axes.at[i]->name, kernel->whole_axes.at[i]->op, 0);
    contract->partition = grid;
    contract->whole_axes = whole;
}

/* With `offsets[G + 1]` and an absent `bias[G]`, G is not 0. */
static void find_offset_extents(ct_contract *contract)
{
    for (int p = 0; p < contract->param_count; p++) {
        const ct_contract_param *param = &contract->params[p];
        for (int dim = 0; dim < param->rank && !param->is_absent && param->mode != CT_OUT; dim++) {
            int64_t offset;
            int extent = ct_offset_extent(contract, param->extent_terms[dim], &offset);
            if (extent >= 0)
                contract->offset_extents |= contract->absent_extents & UINT64_C(1) << extent;
        }
    }
    contract->absent_extents &= ~contract->offset_extents;
}

const ct_contract *ct_derive_contract(const ct_kernel *kernel)
{
    deriver d = {.kernel = kernel,
                 .value_terms = CT_NEW_ARRAY(kernel->c, int, kernel->value_count)};
    ct_contract *contract = CT_NEW(kernel->c, ct_contract);
    derive_params(&d, contract);
    derive_ranges(&d, contract);
    derive_conditions(&d, contract);
    contract->terms = d.terms.at;
    contract->term_count = d.terms.count;
    find_offset_extents(contract);
    return contract;
}
