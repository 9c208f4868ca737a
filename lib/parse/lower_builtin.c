/* Calls to built-ins: checks their form, and lowers those that work per element. */
#include "parse/lower.h"

enum { MAX_ARITY = 3, PHILOX_ROUNDS = 10 };

ct_operand ct_apply_per_element(ct_lowering *l, const ct_builtin *builtin, ct_loc loc,
                                const ct_operand *arguments)
{
    ct_dtype type = CT_BOOL;
    if (!ct_common_type(l, loc, builtin->arity, arguments, &type))
        return ct_value_operand(NULL, loc);
    bool clamps = builtin->kind == CT_BUILTIN_CLAMP;
    if (!clamps && !ct_arith_accepts(builtin->fn, type)) {
        if (ct_dtype_is_float(type))
            return ct_error(l, loc, "'%s' needs integers, but has %s", builtin->name,
                            ct_dtype_name(type));
        type = CT_F32;
    }
    ct_value *values[MAX_ARITY] = {0};
    for (int i = 0; i < builtin->arity; i++)
        values[i] = ct_convert(l, arguments[i], type);

    ct_builder *b = ct_at(l, loc);
    if (clamps)
        return ct_value_operand(
            ct_build_binary(b, CT_MIN, ct_build_binary(b, CT_MAX, values[0], values[1]), values[2]),
            loc);
    if (ct_arith_flags(builtin->fn) & CT_GIVES_BOOL)
        type = CT_BOOL;
    ct_value *result = ct_build_map(b, builtin->fn, type, values);
    ct_check_for_nan(l, result, builtin->arity, values, NULL);
    return ct_value_operand(result, loc);
}

static ct_operand lower_bitcast(ct_lowering *l, const ct_expr *call, ct_operand argument)
{
    ct_operand target = ct_lower_expr(l, call->generics.at[0]);
    ct_value *x = ct_as_value(l, argument);
    if (!x || target.kind == CT_IS_INVALID)
        return ct_value_operand(NULL, call->loc);
    if (target.kind != CT_IS_TYPE)
        return ct_error(l, target.loc, "'bitcast' takes a type, as in 'bitcast<u32>(x)'");
    if (target.type == CT_BOOL || target.type == CT_TF32)
        return ct_error(l, target.loc, "not every pattern of bits is a %s; use a cast",
                        ct_dtype_name(target.type));
    if (ct_dtype_bits(target.type) != ct_dtype_bits(x->type))
        return ct_error(l, call->loc, "'bitcast' keeps the width, but %s has %d bits and %s has %d",
                        ct_dtype_name(x->type), ct_dtype_bits(x->type), ct_dtype_name(target.type),
                        ct_dtype_bits(target.type));
    return ct_value_operand(ct_build_bitcast(ct_at(l, call->loc), target.type, x), call->loc);
}

static void split_words(ct_builder *b, ct_value *whole, ct_value **words)
{
    words[0] = ct_build_cast(b, CT_U32, whole);
    words[1] =
        ct_build_cast(b, CT_U32, ct_build_binary(b, CT_SHR, whole, ct_build_int(b, CT_I32, 32)));
}

/* Word 0 of Philox4x32-10. */
static ct_value *build_philox(ct_builder *b, ct_value *seed, ct_value *n)
{
    ct_value *multipliers[] = {ct_build_int(b, CT_U32, 0xD2511F53),
                               ct_build_int(b, CT_U32, 0xCD9E8D57)};
    ct_value *key_steps[] = {ct_build_int(b, CT_U32, 0x9E3779B9),
                             ct_build_int(b, CT_U32, 0xBB67AE85)};
    ct_value *key[2], *counter[4];
    split_words(b, seed, key);
    split_words(b, n, counter);
    counter[2] = counter[3] = ct_build_int(b, CT_U32, 0);

    for (int round = 0; round < PHILOX_ROUNDS; round++) {
        ct_value *next[4];
        for (int half = 0; half < 2; half++) {
            ct_value *word = counter[2 * (1 - half)], *multiplier = multipliers[1 - half];
            ct_value *high = ct_build_binary(b, CT_MULHI, word, multiplier);
            high = ct_build_binary(b, CT_XOR, high, counter[2 * half + 1]);
            next[2 * half] = ct_build_binary(b, CT_XOR, high, key[half]);
            next[2 * half + 1] = ct_build_binary(b, CT_MUL, word, multiplier);
            key[half] = ct_build_binary(b, CT_ADD, key[half], key_steps[half]);
        }
        for (int i = 0; i < 4; i++)
            counter[i] = next[i];
    }
    return counter[0];
}

static ct_value *lower_random(ct_lowering *l, const ct_builtin *builtin, ct_loc loc,
                              const ct_operand *arguments)
{
    ct_value *seed = ct_as_i64(l, arguments[0], "a seed");
    ct_value *n = ct_as_i64(l, arguments[1], "a counter");
    if (!seed || !n)
        return NULL;
    ct_builder *b = ct_at(l, loc);
    ct_value *bits = build_philox(b, seed, n);
    if (builtin->kind == CT_BUILTIN_RANDOM_BITS)
        return bits;
    ct_value *top = ct_build_binary(b, CT_SHR, bits, ct_build_int(b, CT_I32, 8));
    ct_value *unit = ct_build_const(b, CT_F32, ct_bits_from_double(CT_F32, 0x1p-24));
    return ct_build_binary(b, CT_MUL, ct_build_cast(b, CT_F32, top), unit);
}

static ct_operand lower_assert(ct_lowering *l, const ct_expr *call, ct_operand argument)
{
    ct_value *holds = ct_as_bool(l, argument);
    if (!holds)
        return ct_value_operand(NULL, call->loc);
    ct_builder *b = ct_at(l, call->loc);
    ct_value *mask = ct_mask_since(l, NULL);
    if (mask)
        holds = ct_build_binary(b, CT_OR, ct_build_unary(b, CT_NOT, mask), holds);
    ct_build_assert(b, holds);
    return (ct_operand){.kind = CT_IS_NOTHING};
}

static ct_operand lower_static_assert(ct_lowering *l, const ct_expr *call, ct_operand argument)
{
    const ct_value *holds = ct_as_bool(l, argument);
    if (!holds)
        return ct_value_operand(NULL, call->loc);
    if (!ct_given_by(holds, CT_OP_CONST))
        return ct_error(l, argument.loc,
                        "'%s' is not known at compile time; use 'requires' for extents and "
                        "scalars, or 'assert'",
                        ct_excerpt(l->c, argument.loc));
    if (!holds->op->bits)
        return ct_error(l, argument.loc, "static assertion failed: %s",
                        ct_excerpt(l->c, call->arguments.at[call->arguments.count - 1]->loc));
    return (ct_operand){.kind = CT_IS_NOTHING};
}

static bool works_over_axes(const ct_builtin *builtin, const ct_expr *call)
{
    if (builtin->kind == CT_BUILTIN_EXTREME)
        return call->generics.count > 0;
    return builtin->kind != CT_BUILTIN_BITCAST && builtin->usage[0] == '<';
}

static bool has_right_form(const ct_builtin *builtin, const ct_expr *call)
{
    int count = call->arguments.count;
    if (builtin->kind == CT_BUILTIN_EXTREME && call->generics.count > 0)
        return count == 1;
    if (builtin->kind == CT_BUILTIN_BITCAST
            ? call->generics.count != 1
            : works_over_axes(builtin, call) != (call->generics.count > 0))
        return false;
    if (builtin->kind == CT_BUILTIN_STATIC_ASSERT && count == 2)
        return call->arguments.at[1]->kind == CT_EXPR_STRING;
    return builtin->kind == CT_BUILTIN_PRINT ? count >= 1 : count == builtin->arity;
}

static ct_operand reject_form(ct_lowering *l, const ct_builtin *builtin, const ct_expr *call)
{
    const char *name = builtin->name;
    if (builtin->kind == CT_BUILTIN_EXTREME)
        return ct_error(l, call->loc,
                        "'%s' is written '%s(x, y)' per element, or '%s<axis>(x)' to reduce", name,
                        name, name);
    bool passes_accumulator = builtin->kind == CT_BUILTIN_DOT && call->arguments.count == 3;
    return ct_error(l, call->loc, "'%s' is written '%s%s'%s", name, name, builtin->usage,
                    passes_accumulator ? "; to accumulate, write 'total += dot<k>(a, b)'" : "");
}

/* In NumPy and Triton, `max(x, n)` reduces. Here it compares each element with its position. */
static void warn_of_axis_argument(ct_lowering *l, const ct_builtin *builtin,
                                  const ct_operand *arguments)
{
    const ct_axis *axis = arguments[1].span ? arguments[1].span->axis : NULL;
    if (axis && arguments[0].kind == CT_IS_VALUE && ct_dtype_is_float(arguments[0].value->type) &&
        ct_axes_has(&arguments[0].value->axes, axis))
        ct_source_warning(l->c, arguments[1].loc,
                          "this compares each element with its position along '%s'; to reduce, "
                          "write '%s<%s>(%s)'",
                          axis->name, builtin->name, ct_excerpt(l->c, arguments[1].loc),
                          ct_excerpt(l->c, arguments[0].loc));
}

ct_operand ct_lower_builtin(ct_lowering *l, const ct_builtin *builtin, const ct_expr *call)
{
    if (ct_is_per_thread(l) && works_over_axes(builtin, call))
        return ct_error(l, call->loc,
                        "'%s' works over a tile's axes, and a 'simt kernel' has no tiles; use a "
                        "loop, or combine threads' values with 'shuffle_xor' or a 'shared' array",
                        builtin->name);
    if (!has_right_form(builtin, call))
        return reject_form(l, builtin, call);
    if (l->in_combiner && (builtin->kind == CT_BUILTIN_PRINT || builtin->kind == CT_BUILTIN_ASSERT))
        return ct_error(l, call->loc, "a combiner cannot use '%s'", builtin->name);
    if (builtin->kind == CT_BUILTIN_ATOMIC)
        return ct_lower_atomic(l, builtin, call);
    if (builtin->kind == CT_BUILTIN_PRINT)
        return ct_lower_print(l, call);

    ct_operand arguments[MAX_ARITY] = {0};
    for (int i = 0; i < call->arguments.count && i < builtin->arity; i++)
        arguments[i] = ct_lower_expr(l, call->arguments.at[i]);
    if (works_over_axes(builtin, call))
        return ct_lower_over_axes(l, builtin, call, arguments);
    if (ct_builtin_is_collective(builtin))
        return ct_lower_collective(l, builtin, call->loc, arguments);
    switch (builtin->kind) {
    case CT_BUILTIN_BITCAST:
        return lower_bitcast(l, call, arguments[0]);
    case CT_BUILTIN_RANDOM_BITS:
    case CT_BUILTIN_RANDOM:
        return ct_value_operand(lower_random(l, builtin, call->loc, arguments), call->loc);
    case CT_BUILTIN_PRESENT:
        return ct_lower_present(l, call->loc, arguments[0]);
    case CT_BUILTIN_ASSERT:
        return lower_assert(l, call, arguments[0]);
    case CT_BUILTIN_STATIC_ASSERT:
        return lower_static_assert(l, call, arguments[0]);
    default:
        if (builtin->kind == CT_BUILTIN_EXTREME)
            warn_of_axis_argument(l, builtin, arguments);
        return ct_apply_per_element(l, builtin, call->loc, arguments);
    }
}
