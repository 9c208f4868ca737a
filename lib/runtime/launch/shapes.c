/* The part of the launch contract that concerns types, shapes and scalar values. */
#include "runtime/elements.h"
#include "runtime/launch/call.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { FROM_DEFINE = -1, TEXT_SIZE = 1024 };

/* The values of a contract's terms in one call. */
typedef struct {
    ct_call *call;
    uint64_t bound_extents;
    int8_t bound_by[CT_MAX_EXTENTS]; /* a parameter, or FROM_DEFINE */
    bool known[CT_MAX_TERMS];
    ct_bits values[CT_MAX_TERMS];
} evaluation;

static cutile_status check_tensor_form(const ct_call *call, const ct_param_decl *param,
                                       const cutile_tensor *tensor, cutile_error **error)
{
    if (!tensor && param->is_optional)
        return CUTILE_OK;
    if (!tensor)
        return ct_invalid(error, "the tensor for '%s' is NULL, but it is not optional",
                          param->name);
    if (!ct_is_dtype(tensor->type))
        return ct_invalid(error, "the tensor for '%s' has no valid element type", param->name);
    if (tensor->reserved[0] | tensor->reserved[1])
        return ct_invalid(error, "the tensor for '%s' has reserved fields that are not zero",
                          param->name);
    if (tensor->rank != param->rank)
        return ct_refuse(call, error, param->loc, "'%s' has rank %d, but its tensor has rank %d",
                         param->name, param->rank, tensor->rank);
    for (int d = 0; d < param->rank; d++)
        if (tensor->shape[d] < 0 || tensor->shape[d] > CT_MAX_EXTENT)
            return ct_refuse(call, error, param->loc,
                             "dimension %d of '%s' has extent %" PRId64 ", outside 0 to 2^48", d,
                             param->name, tensor->shape[d]);
    return CUTILE_OK;
}

static cutile_status check_width_count(const ct_call *call, int given, cutile_error **error)
{
    const ct_signature *signature = call->signature;
    if (given < 0 || given > CUTILE_MAX_WIDTHS)
        return ct_invalid(error, "a partition has %d widths; the most is %d", given,
                          CUTILE_MAX_WIDTHS);
    int declared = 0;
    for (int d = 0; d < signature->partition_count; d++)
        declared += signature->partition[d].has_width;
    if (given > declared)
        return ct_refuse(call, error, signature->loc,
                         "the partition of '%s' has %d 'by' width%s, but the launch gives %d",
                         signature->name, declared, declared == 1 ? "" : "s", given);
    return CUTILE_OK;
}

static cutile_status check_form(const ct_call *call, const ct_param_decl *param,
                                const cutile_arg *arg, cutile_error **error)
{
    if (arg->kind == CUTILE_ARG_UNKNOWN && call->is_partial && arg->width_count == 0)
        return CUTILE_OK;
    if (arg->kind < CUTILE_ARG_TENSOR || arg->kind > CUTILE_ARG_FLOAT ||
        (arg->reserved[0] | (arg->flags & ~CUTILE_ARG_SETTLED)))
        return ct_invalid(error, "the argument for '%s' is unknown or malformed", param->name);
    bool is_tensor = arg->kind == CUTILE_ARG_TENSOR;
    if (is_tensor != (param->mode != CT_SCALAR))
        return ct_refuse(call, error, param->loc, "'%s' is a %s, but its argument is a %s",
                         param->name, is_tensor ? "scalar" : "tensor",
                         is_tensor ? "tensor" : "scalar");
    if (arg->flags && param->mode != CT_IN)
        return ct_refuse(call, error, param->loc,
                         "'%s' is marked as settled, but only an 'in' tensor can be", param->name);
    if (arg->width_count != 0)
        CT_TRY(check_width_count(call, arg->width_count, error));
    return is_tensor ? check_tensor_form(call, param, arg->value.tensor, error) : CUTILE_OK;
}

size_t ct_complete_arguments(ct_call *call, const ct_signature *signature, size_t arg_count)
{
    size_t count = (size_t)signature->param_count;
    if (arg_count >= count || arg_count < (size_t)ct_leading_params(signature) ||
        (arg_count && !call->args))
        return arg_count;
    for (size_t p = 0; p < count; p++)
        call->completed[p] = p < arg_count ? call->args[p] : cutile_absent_arg();
    call->args = call->completed;
    return count;
}

cutile_status ct_check_forms(ct_call *call, size_t arg_count, cutile_error **error)
{
    const ct_signature *signature = call->signature;
    if (!call->args && call->is_partial)
        return CUTILE_OK;
    arg_count = ct_complete_arguments(call, signature, arg_count);
    if (arg_count != (size_t)signature->param_count &&
        ct_leading_params(signature) < signature->param_count)
        return ct_refuse(call, error, signature->loc, "'%s' takes %d to %d arguments, but got %zu",
                         signature->name, ct_leading_params(signature), signature->param_count,
                         arg_count);
    if (arg_count != (size_t)signature->param_count)
        return ct_refuse(call, error, signature->loc, "'%s' takes %d argument%s, but got %zu",
                         signature->name, signature->param_count,
                         signature->param_count == 1 ? "" : "s", arg_count);
    if (!call->args)
        return arg_count == 0 ? CUTILE_OK : ct_invalid(error, "the array of arguments is NULL");
    for (int p = 0; p < signature->param_count; p++)
        CT_TRY(check_form(call, &signature->params[p], &call->args[p], error));
    return CUTILE_OK;
}

static bool is_known_arg(const ct_call *call, int p)
{
    return call->args && call->args[p].kind != CUTILE_ARG_UNKNOWN &&
           !call->contract->params[p].is_absent;
}

static bool integer_fits(ct_dtype type, uint64_t bits, bool is_negative)
{
    int width = type == CT_BOOL ? 1 : ct_dtype_bits(type);
    if (ct_dtype_is_signed(type))
        return (is_negative ? ~bits : bits) >> (width - 1) == 0;
    return !is_negative && bits >> (width - 1) <= 1;
}

static CT_COLD cutile_status refuse_float(const ct_call *call, int p, cutile_error **error)
{
    CT_DEFAULT_MODES();
    const ct_param_decl *param = &call->signature->params[p];
    return ct_refuse(call, error, param->loc, "'%s' has type %s, but its argument is the float %g",
                     param->name, ct_dtype_name(call->contract->params[p].type),
                     call->args[p].value.real);
}

cutile_status ct_bind_scalar(ct_call *call, int p, cutile_error **error)
{
    const cutile_arg *arg = &call->args[p];
    const ct_param_decl *param = &call->signature->params[p];
    ct_dtype type = call->contract->params[p].type;
    ct_bits *scalar = &call->launch.args[p].scalar;

    if (arg->kind == CUTILE_ARG_FLOAT && !ct_dtype_is_float(type))
        return refuse_float(call, p, error);
    CT_DEFAULT_ARITHMETIC();
    if (arg->kind == CUTILE_ARG_FLOAT) {
        *scalar = ct_bits_from_double(type, arg->value.real);
        return CUTILE_OK;
    }
    ct_dtype given = arg->kind == CUTILE_ARG_INT ? CT_I64 : CT_U64;
    ct_bits bits = arg->value.unsigned_integer;
    bool is_negative = given == CT_I64 && arg->value.integer < 0;
    if (!ct_dtype_is_float(type) && !integer_fits(type, bits, is_negative))
        return ct_refuse(call, error, param->loc, "'%s' has type %s, which cannot hold %s%" PRIu64,
                         param->name, ct_dtype_name(type), is_negative ? "-" : "",
                         is_negative ? -bits : bits);
    *scalar = type == given ? bits : ct_bits_cast(type, given, bits);
    return CUTILE_OK;
}

static CT_COLD cutile_status refuse_extent(const evaluation *e, int extent, int p, int dim,
                                           cutile_error **error)
{
    const ct_call *call = e->call;
    const ct_param_decl *params = call->signature->params;
    bool defined = e->bound_by[extent] == FROM_DEFINE;
    const char *quote = defined ? "" : "'";
    return ct_refuse(call, error, params[p].loc,
                     "extent %s is %" PRId64 " in %s%s%s, but %" PRId64 " in dimension %d of '%s'",
                     call->contract->extent_names[extent], call->launch.extents[extent], quote,
                     defined ? "a define" : params[e->bound_by[extent]].name, quote,
                     call->launch.args[p].shape[dim], dim, params[p].name);
}

/* Takes each named extent from the first tensor in whose shape it stands alone. */
static cutile_status bind_tensor(evaluation *e, int p, cutile_error **error)
{
    ct_call *call = e->call;
    const ct_contract_param *param = &call->contract->params[p];
    const cutile_tensor *tensor = call->args[p].value.tensor;
    if (tensor->type != ct_public_dtype(param->type))
        return ct_refuse(call, error, call->signature->params[p].loc,
                         "'%s' has type %s, but its tensor has type %s", param->name,
                         ct_dtype_name(param->type), cutile_dtype_name(tensor->type));

    for (int d = 0; d < param->rank; d++) {
        call->launch.args[p].shape[d] = tensor->shape[d];
        const ct_term *term = &call->contract->terms[param->extent_terms[d]];
        if (term->kind != CT_TERM_EXTENT)
            continue;
        int extent = (int)term->bits;
        if (!(e->bound_extents >> extent & 1)) {
            e->bound_extents |= UINT64_C(1) << extent;
            e->bound_by[extent] = (int8_t)p;
            call->launch.extents[extent] = tensor->shape[d];
        } else if (call->launch.extents[extent] != tensor->shape[d]) {
            return refuse_extent(e, extent, p, d, error);
        }
    }
    return CUTILE_OK;
}

/* No tensor has these extents, so nothing else sees whether they are wide. */
static inline void bind_absent_extents(ct_call *call)
{
    for (uint64_t left = call->contract->absent_extents; left; left &= left - 1) {
        int extent = __builtin_ctzll(left);
        int64_t value = call->defined->mask >> extent & 1 ? call->defined->values[extent] : 0;
        call->launch.extents[extent] = value;
        call->key.wide |= ct_is_wide(value);
    }
}

/* Takes some extents from sizes such as `G + 1`, and gives those that it found. */
static uint64_t bind_offset_extents(ct_call *call, uint64_t wanted)
{
    const ct_contract *contract = call->contract;
    uint64_t left = wanted;
    for (int p = 0; left && p < contract->param_count; p++) {
        for (int d = 0; d < contract->params[p].rank && is_known_arg(call, p); d++) {
            int64_t offset, size = call->launch.args[p].shape[d];
            int extent = ct_offset_extent(contract, contract->params[p].extent_terms[d], &offset);
            if (extent < 0 || !(left >> extent & 1))
                continue;
            /* If no extent gives this size, the check of the size refuses 0. */
            bool exists = offset <= size && offset >= size - CT_MAX_EXTENT;
            call->launch.extents[extent] = exists ? size - offset : 0;
            call->key.wide |= ct_is_wide(call->launch.extents[extent]);
            left ^= UINT64_C(1) << extent;
        }
    }
    return wanted ^ left;
}

static cutile_status bind_arguments(evaluation *e, cutile_error **error)
{
    ct_call *call = e->call;
    const ct_contract *contract = call->contract;
    e->bound_extents = call->defined->mask;
    for (int i = 0; i < contract->extent_count; i++) {
        e->bound_by[i] = FROM_DEFINE;
        call->launch.extents[i] = e->bound_extents >> i & 1 ? call->defined->values[i] : -1;
    }
    bind_absent_extents(call);
    e->bound_extents |= contract->absent_extents;
    for (int p = 0; p < contract->param_count; p++)
        if (is_known_arg(call, p))
            CT_TRY(contract->params[p].mode == CT_SCALAR ? ct_bind_scalar(call, p, error)
                                                         : bind_tensor(e, p, error));
    uint64_t wanted = call->solves_extents ? UINT64_MAX : contract->offset_extents;
    e->bound_extents |= bind_offset_extents(call, wanted & ~e->bound_extents);
    return CUTILE_OK;
}

static void evaluate_arith(evaluation *e, int t)
{
    const ct_term *terms = e->call->contract->terms;
    ct_dtype types[3];
    ct_bits operands[3];
    for (int i = ct_arith_arity(terms[t].fn); i-- > 0;) {
        int operand = terms[t].operands[i];
        types[i] = terms[operand].type;
        operands[i] = e->values[operand];
        e->known[t] &= e->known[operand];
    }
    CT_DEFAULT_ARITHMETIC();
    e->values[t] = ct_arith_eval(terms[t].fn, terms[t].type, types, operands);
}

CT_INLINE void evaluate_terms(evaluation *e)
{
    const ct_call *call = e->call;
    for (int t = 0; t < call->contract->term_count; t++) {
        const ct_term *term = &call->contract->terms[t];
        e->known[t] = true;
        switch (term->kind) {
        case CT_TERM_CONST:
            e->values[t] = term->bits;
            break;
        case CT_TERM_EXTENT:
            e->known[t] = e->bound_extents >> term->bits & 1;
            e->values[t] = (ct_bits)call->launch.extents[term->bits];
            break;
        case CT_TERM_SCALAR:
            e->known[t] = is_known_arg(call, (int)term->bits);
            e->values[t] = e->known[t] ? call->launch.args[term->bits].scalar : 0;
            break;
        case CT_TERM_ARITH:
            evaluate_arith(e, t);
            break;
        }
    }
}

/* Binds one unknown extent that a condition, or a side of its `&&`, equates to a known value. */
static bool solve_extent(evaluation *e)
{
    const ct_contract *contract = e->call->contract;
    bool must_hold[CT_MAX_TERMS] = {false};
    for (int i = 0; i < contract->condition_count; i++)
        must_hold[contract->conditions[i].term] |= !contract->conditions[i].follows_auto;
    for (int t = contract->term_count; t-- > 0;) {
        const ct_term *term = &contract->terms[t];
        for (int side = 0; must_hold[t] && term->kind == CT_TERM_ARITH && side < 2; side++) {
            if (term->fn == CT_AND)
                must_hold[term->operands[side]] = true;
            if (term->fn != CT_EQ)
                continue;
            int own = term->operands[side], other = term->operands[!side];
            if (contract->terms[own].kind == CT_TERM_EXTENT && !e->known[own] && e->known[other]) {
                e->bound_extents |= UINT64_C(1) << contract->terms[own].bits;
                e->call->launch.extents[contract->terms[own].bits] = (int64_t)e->values[other];
                return true;
            }
        }
    }
    return false;
}

void ct_mark_terms(const ct_contract *contract, int root, bool *used)
{
    used[root] = true;
    for (int t = root; t >= 0; t--) {
        const ct_term *term = &contract->terms[t];
        if (used[t] && term->kind == CT_TERM_ARITH)
            for (int i = 0; i < ct_arith_arity(term->fn); i++)
                used[term->operands[i]] = true;
    }
}

uint64_t ct_extents_in_term(const ct_contract *contract, int term)
{
    bool used[CT_MAX_TERMS] = {false};
    ct_mark_terms(contract, term, used);
    uint64_t extents = 0;
    for (int t = 0; t < contract->term_count; t++)
        if (used[t] && contract->terms[t].kind == CT_TERM_EXTENT)
            extents |= UINT64_C(1) << contract->terms[t].bits;
    return extents;
}

/* How many offsets a range with segments has. */
static int offsets_term(const ct_contract *contract, const ct_contract_range *range)
{
    return contract->params[range->offsets - 1].extent_terms[0];
}

uint64_t ct_extents_in_ranges(const ct_contract *contract, const ct_contract_range *ranges,
                              int count)
{
    uint64_t extents = 0;
    for (int i = 0; i < count; i++) {
        extents |= ct_extents_in_term(contract, ranges[i].lo_term) |
                   ct_extents_in_term(contract, ranges[i].hi_term);
        if (ranges[i].offsets)
            extents |= ct_extents_in_term(contract, ranges[i].limit_term) |
                       ct_extents_in_term(contract, offsets_term(contract, &ranges[i]));
    }
    return extents;
}

uint64_t ct_extents_counting_segments(const ct_contract *contract)
{
    uint64_t extents = 0;
    for (int d = 0; d < contract->partition_count; d++)
        if (contract->partition[d].offsets)
            extents |=
                ct_extents_in_term(contract, offsets_term(contract, &contract->partition[d]));
    return extents;
}

static CT_PRINTF(2, 3) void append(char *text, const char *format, ...)
{
    size_t length = strlen(text);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text + length, TEXT_SIZE - length, format, arguments);
    va_end(arguments);
}

static void append_value(char *text, ct_dtype type, ct_bits bits)
{
    CT_DEFAULT_MODES();
    if (ct_dtype_is_float(type))
        append(text, "%g", ct_bits_to_double(type, bits));
    else if (ct_dtype_is_signed(type))
        append(text, "%" PRId64, ct_bits_to_int(type, bits));
    else
        append(text, "%" PRIu64, bits);
}

/* Writes ", with H = 5, G = 2 (D = 64)": what term `root` is made of, and the generics. */
static CT_COLD const char *describe_inputs(const evaluation *e, int root, char *text)
{
    const ct_contract *contract = e->call->contract;
    bool used[CT_MAX_TERMS] = {false};
    ct_mark_terms(contract, root, used);

    text[0] = '\0';
    for (int t = 0; t <= root; t++) {
        const ct_term *term = &contract->terms[t];
        if (!used[t] || term->kind == CT_TERM_CONST || term->kind == CT_TERM_ARITH)
            continue;
        append(text, "%s%s = ", text[0] ? ", " : ", with ",
               term->kind == CT_TERM_EXTENT ? contract->extent_names[term->bits]
                                            : contract->params[term->bits].name);
        /* NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): every term has been evaluated */
        append_value(text, term->type, e->values[t]);
    }
    if (e->call->generics[0])
        append(text, " (%s)", e->call->generics);
    uint64_t absent =
        ct_extents_in_term(contract, root) & contract->absent_extents & ~e->call->defined->mask;
    if (absent)
        append(text, "; %s is 0 because its tensor is left out, which 'present' can test",
               contract->extent_names[__builtin_ctzll(absent)]);
    return text;
}

static CT_COLD cutile_status refuse_dimension(const evaluation *e, int p, int dim,
                                              cutile_error **error)
{
    const ct_call *call = e->call;
    const ct_contract_param *param = &call->contract->params[p];
    int term = param->extent_terms[dim];
    char found[TEXT_SIZE] = "", inputs[TEXT_SIZE];
    if (is_known_arg(call, p))
        append(found, "has extent %" PRId64, call->launch.args[p].shape[dim]);
    else
        append(found, "needs an extent from 0 to 2^48");
    return ct_refuse(call, error, call->signature->params[p].loc,
                     "dimension %d of '%s' %s, but %s is %" PRId64 "%s", dim, param->name, found,
                     param->extent_texts[dim], (int64_t)e->values[term],
                     describe_inputs(e, term, inputs));
}

static cutile_status check_dimensions(const evaluation *e, int p, cutile_error **error)
{
    ct_call *call = e->call;
    const ct_contract_param *param = &call->contract->params[p];
    int64_t *shape = call->launch.args[p].shape;
    bool is_given = is_known_arg(call, p);
    for (int d = 0; d < param->rank; d++) {
        int term = param->extent_terms[d];
        int64_t required = (int64_t)e->values[term];
        if (!is_given)
            shape[d] = e->known[term] ? required : -1;
        if (e->known[term] && (shape[d] != required || required < 0 || required > CT_MAX_EXTENT))
            return refuse_dimension(e, p, d, error);
        if (shape[d] >= CT_NARROW_LIMIT)
            call->key.wide = true;
    }
    return CUTILE_OK;
}

static CT_COLD cutile_status refuse_condition(const evaluation *e,
                                              const ct_contract_condition *condition,
                                              cutile_error **error)
{
    char inputs[TEXT_SIZE];
    return ct_refuse(e->call, error, condition->loc, "'%s' requires %s, which is false%s",
                     e->call->signature->name, condition->text,
                     describe_inputs(e, condition->term, inputs));
}

static CT_COLD cutile_status refuse_bound(const evaluation *e, const ct_contract_range *range,
                                          int term, cutile_error **error)
{
    char inputs[TEXT_SIZE];
    return ct_refuse(e->call, error, e->call->signature->loc,
                     "the range of '%s' has the bound %" PRId64 ", beyond 2^48%s", range->name,
                     (int64_t)e->values[term], describe_inputs(e, term, inputs));
}

/* Gives the number of positions in a range, or -1 if that is not known. */
CT_INLINE cutile_status measure_range(const evaluation *e, const ct_contract_range *range,
                                      int64_t *length, cutile_error **error)
{
    *length = -1;
    if (!e->known[range->lo_term] || !e->known[range->hi_term])
        return CUTILE_OK;
    int64_t lo = (int64_t)e->values[range->lo_term], hi = (int64_t)e->values[range->hi_term];
    if (ct_is_wide(lo) || ct_is_wide(hi)) {
        if (lo < -CT_MAX_EXTENT || lo > CT_MAX_EXTENT)
            return refuse_bound(e, range, range->lo_term, error);
        if (hi < -CT_MAX_EXTENT || hi > CT_MAX_EXTENT)
            return refuse_bound(e, range, range->hi_term, error);
        e->call->key.wide = true;
    }
    *length = hi > lo ? hi - lo : 0;
    return CUTILE_OK;
}

/* Each cut inside the range adds at most one tile, and no tile is empty. -1 if not known. */
static int64_t most_segment_tiles(const evaluation *e, const ct_contract_range *range,
                                  int64_t length)
{
    int term = offsets_term(e->call->contract, range);
    if (!e->known[term])
        return -1;
    if ((int64_t)e->values[term] < 2)
        return 0;
    uint64_t most = (uint64_t)ct_divide_up(length, range->width) + e->values[term] - 2;
    return most < (uint64_t)length ? (int64_t)most : length;
}

CT_INLINE cutile_status measure_grid(const evaluation *e, cutile_error **error)
{
    ct_call *call = e->call;
    int64_t count = 1;
    bool empty = false, unknown = false, too_many = false;
    for (int d = 0; d < call->contract->partition_count; d++) {
        const ct_contract_range *range = &call->contract->partition[d];
        int64_t blocks;
        CT_TRY(measure_range(e, range, &blocks, error));
        if (blocks > 0 && range->is_ragged) {
            call->launch.ragged_lengths[d] = blocks;
            blocks = most_segment_tiles(e, range, blocks);
        } else if (blocks > 0 && range->width > 1) {
            blocks = ct_divide_up(blocks, range->width);
        }
        call->launch.blocks[d] = blocks;
        empty |= blocks == 0;
        unknown |= blocks < 0;
        if (blocks > 0)
            too_many |= __builtin_mul_overflow(count, blocks, &count) || count > CT_MAX_EXTENT;
    }
    if (empty)
        count = 0;
    else if (unknown)
        count = -1;
    else if (too_many)
        return ct_refuse(call, error, call->signature->loc,
                         "the grid of '%s' has more than 2^48 blocks", call->signature->name);
    call->block_count = count;
    call->key.wide |= count >= CT_NARROW_LIMIT;
    return CUTILE_OK;
}

static cutile_status check_widths(const ct_call *call, int p, cutile_error **error)
{
    const cutile_arg *arg = &call->args[p];
    for (int d = 0, w = 0; w < arg->width_count; d++) {
        if (!call->signature->partition[d].has_width)
            continue;
        const ct_contract_range *range = &call->contract->partition[d];
        if (range->width != arg->widths[w])
            return ct_refuse(
                call, error, call->signature->loc,
                "axis '%s' has width %" PRId64 ", but the partition of '%s' gives %" PRId64,
                range->name, range->width, call->signature->params[p].name, arg->widths[w]);
        w++;
    }
    return CUTILE_OK;
}

cutile_status ct_check_shapes(ct_call *call, cutile_error **error)
{
    const ct_contract *contract = call->contract;
    evaluation e;
    e.call = call;
    call->key.wide = false;
    CT_TRY(bind_arguments(&e, error));
    do
        evaluate_terms(&e);
    while (call->is_partial && call->solves_extents && solve_extent(&e));

    /* Conditions first: they often explain why a dimension such as K / 32 cannot match. */
    for (int i = 0; i < contract->condition_count; i++) {
        int term = contract->conditions[i].term;
        if (e.known[term] && !e.values[term] &&
            !(call->open && contract->conditions[i].follows_auto))
            return refuse_condition(&e, &contract->conditions[i], error);
    }
    for (int p = 0; p < contract->param_count; p++) {
        CT_TRY(check_dimensions(&e, p, error));
        if (call->args && call->args[p].width_count != 0)
            CT_TRY(check_widths(call, p, error));
    }
    for (int i = 0; i < contract->whole_axis_count; i++)
        CT_TRY(measure_range(&e, &contract->whole_axes[i], &call->launch.whole_lengths[i], error));
    return measure_grid(&e, error);
}

bool ct_bound_shapes_hold(ct_call *call)
{
    const ct_contract *contract = call->contract;
    evaluation e;
    e.call = call;
    e.bound_extents = UINT64_MAX;
    call->key.wide = false;
    for (uint64_t left = call->defined->mask; left; left &= left - 1)
        call->launch.extents[__builtin_ctzll(left)] = call->defined->values[__builtin_ctzll(left)];
    bind_absent_extents(call);
    if (contract->offset_extents)
        (void)bind_offset_extents(call, contract->offset_extents & ~call->defined->mask);
    evaluate_terms(&e);

    for (int i = 0; i < contract->condition_count; i++)
        if (!e.values[contract->conditions[i].term])
            return false;
    for (int p = 0; p < contract->param_count; p++) {
        for (int d = 0; d < contract->params[p].rank; d++)
            if ((int64_t)e.values[contract->params[p].extent_terms[d]] !=
                call->launch.args[p].shape[d])
                return false;
        if (call->args[p].width_count && check_widths(call, p, NULL) != CUTILE_OK)
            return false;
    }
    for (int i = 0; i < contract->whole_axis_count; i++)
        if (measure_range(&e, &contract->whole_axes[i], &call->launch.whole_lengths[i], NULL) !=
            CUTILE_OK)
            return false;
    return measure_grid(&e, NULL) == CUTILE_OK;
}
