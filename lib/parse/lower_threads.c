/* What only a `simt kernel` has: threads' indices, shared arrays, barriers and warp operations. */
#include <inttypes.h>

#include "parse/lower.h"

bool ct_is_per_thread(const ct_lowering *l)
{
    return l->kernel->kind != CT_TILE_KERNEL;
}

void ct_declare_thread_index(ct_lowering *l, const ct_decl *decl, const ct_range *range,
                             const ct_op *op)
{
    ct_builder *b = ct_at(l, decl->loc);
    ct_value *start = op->results[1];
    ct_value *full_end = ct_build_binary(b, CT_ADD, start, ct_build_int(b, CT_I64, op->width));
    ct_span *span = CT_NEW(l->c, ct_span);
    *span = (ct_span){
        .start = start,
        .end = ct_build_binary(b, CT_MIN, full_end, range->hi),
        .block = op->results[0],
        .lane = op->width == 1 ? ct_build_int(b, CT_I64, 0) : ct_build_lane(b, op->index),
        .segment = range->segment,
    };
    ct_operand index = ct_value_operand(ct_build_binary(b, CT_ADD, start, span->lane), decl->loc);
    index.span = span;
    ct_declare(l, decl, index);
}

void ct_declare_thread_step(ct_lowering *l, const ct_decl *decl, const ct_range *range,
                            ct_value *block, ct_value *start)
{
    ct_builder *b = ct_at(l, decl->loc);
    ct_value *unwrapped =
        ct_build_binary(b, CT_MIN, start, ct_build_int(b, CT_I64, INT64_MAX - range->width));
    ct_value *full_end =
        ct_build_binary(b, CT_ADD, unwrapped, ct_build_int(b, CT_I64, range->width));
    ct_span *span = CT_NEW(l->c, ct_span);
    *span = (ct_span){
        .start = start, .end = ct_build_binary(b, CT_MIN, full_end, range->hi), .block = block};
    ct_declare(l, decl, (ct_operand){.kind = CT_IS_STEP, .span = span});
}

void ct_check_block_shape(ct_lowering *l, const ct_definition *kernel)
{
    int64_t threads = 1;
    for (int i = 0; i < l->kernel->partition.count; i++) {
        threads *= l->kernel->partition.at[i].op->width;
        if (threads > CT_MAX_THREADS) {
            ct_error(l, kernel->partition.at[i]->width->loc,
                     "a block has at most %d threads, but the widths up to here make %" PRId64,
                     CT_MAX_THREADS, threads);
            return;
        }
    }
}

static bool lower_shared_extents(ct_lowering *l, const ct_decl *decl, ct_param *array,
                                 int64_t *extents)
{
    int64_t bytes = ct_dtype_bytes(array->type);
    for (int dim = 0; dim < array->rank; dim++) {
        const ct_expr *expr = decl->dimensions.at[dim];
        if (!ct_as_compile_time(l, ct_lower_expr(l, expr), "a shared array's extent",
                                &extents[dim]))
            return false;
        if (extents[dim] < 1) {
            ct_error(l, expr->loc, "an extent of '%s' must be positive, but is %" PRId64,
                     array->name, extents[dim]);
            return false;
        }
        if (extents[dim] > (CT_MAX_SHARED_BYTES - l->shared_bytes) / bytes) {
            ct_error(l, decl->loc,
                     "'%s' is too large: the shared arrays would take over %d MiB, far beyond any "
                     "device's limit on shared memory",
                     array->name, CT_MAX_SHARED_BYTES >> 20);
            return false;
        }
        bytes *= extents[dim];
        array->extent_texts[dim] = ct_excerpt(l->c, expr->loc);
    }
    l->shared_bytes += bytes;
    return true;
}

static ct_operand add_shared(ct_lowering *l, const ct_decl *decl)
{
    ct_param array = {.name = decl->name->text,
                      .loc = decl->loc,
                      .mode = decl->mode,
                      .rank = decl->dimensions.count};
    int64_t extents[CT_MAX_RANK];
    if (!ct_is_per_thread(l) || !l->in_body)
        return ct_error(l, decl->loc,
                        "only the body of a 'simt kernel' has shared arrays; a tile kernel keeps "
                        "data in tiles, and the compiler decides what is in shared memory");
    if (!ct_value_type(l, &decl->type, &array.type) ||
        !lower_shared_extents(l, decl, &array, extents))
        return ct_value_operand(NULL, decl->loc);
    if (array.type == CT_TF32)
        return ct_error(l, decl->type.loc,
                        "tf32 is only a cast for the operands of 'dot'; use f32");
    if (l->kernel->params.count + l->kernel->shared.count == CT_MAX_PARAMS)
        return ct_error(l, decl->loc,
                        "too many shared arrays: with the kernel's parameters, the limit is %d",
                        CT_MAX_PARAMS);
    return (ct_operand){.kind = CT_IS_TENSOR, .param = ct_add_shared(l->kernel, array, extents)};
}

void ct_lower_shared(ct_lowering *l, const ct_decl *decl)
{
    ct_declare(l, decl, add_shared(l, decl));
}

static const char *instead_with_tiles(const ct_builtin *builtin)
{
    if (builtin->kind == CT_BUILTIN_BARRIER)
        return "a block is one logical thread, so it needs no barriers";
    if (builtin->kind == CT_BUILTIN_BALLOT)
        return "reduce a tile, as in 'count<j>(c)' or 'any<j>(c)'";
    return "reduce a tile, as in 'sum<j>(v)', or read its other positions, as in 'v[j = j ^ 1]'";
}

static ct_operand lower_shuffle(ct_lowering *l, ct_opcode code, ct_loc loc,
                                const ct_operand *arguments)
{
    ct_operand x = ct_convert_to(l, arguments[0], &(ct_type_ref){.kind = CT_TYPE_AUTO});
    ct_operand lane = arguments[1];
    if (!ct_as_i64(l, lane, code == CT_OP_SHUFFLE ? "a lane" : "a mask") || x.kind == CT_IS_INVALID)
        return ct_value_operand(NULL, loc);
    ct_value *narrow = ct_cast(l, lane, CT_I32);
    if (x.kind == CT_IS_VALUE)
        return ct_value_operand(ct_build_shuffle(ct_at(l, loc), code, x.value, narrow), loc);
    ct_value **leaves = ct_new_leaves(l, x.fields->type);
    for (int i = 0; i < x.fields->type->leaves.count; i++)
        leaves[i] = ct_build_shuffle(ct_at(l, loc), code, x.fields->leaves[i], narrow);
    return ct_struct_operand(l, x.fields->type, leaves, loc);
}

ct_operand ct_lower_collective(ct_lowering *l, const ct_builtin *builtin, ct_loc loc,
                               const ct_operand *arguments)
{
    if (!ct_is_per_thread(l))
        return ct_error(l, loc, "'%s' is only for a 'simt kernel'; in a tile kernel, %s",
                        builtin->name, instead_with_tiles(builtin));
    if (builtin->kind == CT_BUILTIN_BARRIER) {
        ct_build_barrier(ct_at(l, loc));
        return (ct_operand){.kind = CT_IS_NOTHING};
    }
    if (builtin->kind == CT_BUILTIN_BALLOT) {
        ct_value *condition = ct_as_bool(l, arguments[0]);
        return ct_value_operand(condition ? ct_build_ballot(ct_at(l, loc), condition) : NULL, loc);
    }
    ct_opcode code = builtin->kind == CT_BUILTIN_SHUFFLE ? CT_OP_SHUFFLE : CT_OP_SHUFFLE_XOR;
    return lower_shuffle(l, code, loc, arguments);
}
