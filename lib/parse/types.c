/* The rules for literals, promotion and conversion. */
#include <math.h>

#include "parse/lower.h"

ct_operand ct_value_operand(ct_value *value, ct_loc loc)
{
    return (ct_operand){.kind = value ? CT_IS_VALUE : CT_IS_INVALID, .loc = loc, .value = value};
}

bool ct_check_value(ct_lowering *l, ct_operand x)
{
    if (x.kind == CT_IS_VALUE || x.kind == CT_IS_LITERAL)
        return true;
    if (x.kind == CT_IS_INVALID)
        return false;
    const char *text = ct_excerpt(l->c, x.loc);
    if (x.kind == CT_IS_TENSOR)
        ct_error(l, x.loc, "'%s' is %s, not a value; index it, as in '%s[%s]'", text,
                 ct_is_shared(l->kernel, x.param) ? "an array" : "a tensor", text,
                 ct_array(l->kernel, x.param)->rank == 1 ? "i" : "i, ...");
    else if (x.kind == CT_IS_STEP)
        ct_error(l, x.loc,
                 "'%s' would be a tile, but a 'simt kernel' has none; use '%s.start', or loop over "
                 "'%s.start..%s.end'",
                 text, text, text, text);
    else if (x.kind == CT_IS_TABLE)
        ct_error(l, x.loc, "'%s' is %s, not a value; give it %s, as in '%s[%s]'", text,
                 x.row->count ? "part of a table" : "a table",
                 x.row->decl->dimensions.count == 1 ? "an index" : "an index for each dimension",
                 x.row->decl->name->text, x.row->decl->dimensions.count == 1 ? "i" : "i, ...");
    else if (x.kind == CT_IS_STRUCT)
        ct_error(l, x.loc, "'%s' is %s, not a number; use a field, as in '%s.%s'", text,
                 ct_type_text(l, x), text, x.fields->type->leaves.at[0].path);
    else if (x.kind == CT_IS_NOTHING)
        ct_error(l, x.loc, "'%s' gives no value", text);
    else
        ct_error(l, x.loc, "'%s' is a %s, not a value", text,
                 x.kind == CT_IS_FUNCTION ? "function" : "type");
    return false;
}

static bool integer_fits(const ct_literal *literal, ct_dtype type)
{
    int value_bits = ct_dtype_bits(type) - ct_dtype_is_signed(type);
    uint64_t largest = type == CT_BOOL ? 1 : UINT64_MAX >> (64 - value_bits);
    if (literal->is_negative)
        return ct_dtype_is_signed(type) && literal->magnitude - 1 <= largest;
    return literal->magnitude <= largest;
}

static ct_bits literal_bits(const ct_literal *literal, ct_dtype type)
{
    if (literal->is_float)
        return ct_bits_from_double(type, type == CT_F32 ? literal->as_float : literal->as_double);
    if (literal->is_negative)
        return ct_bits_cast(type, CT_I64, 0 - literal->magnitude);
    return ct_bits_cast(type, CT_U64, literal->magnitude);
}

static bool holds_exactly(ct_dtype type, const ct_literal *literal)
{
    if (!ct_dtype_is_float(type))
        return !literal->is_float && integer_fits(literal, type);
    double held = ct_bits_to_double(type, literal_bits(literal, type));
    double meant = ct_bits_to_double(CT_F64, literal_bits(literal, CT_F64));
    return held == meant || isnan(meant);
}

ct_dtype ct_own_type(ct_operand x)
{
    if (x.kind == CT_IS_VALUE)
        return x.value->type;
    if (x.literal->is_float)
        return CT_F32;
    if (integer_fits(x.literal, CT_I32))
        return CT_I32;
    return integer_fits(x.literal, CT_I64) ? CT_I64 : CT_U64;
}

ct_dtype ct_promoted(ct_dtype type)
{
    if (ct_dtype_is_float(type))
        return type == CT_F64 ? CT_F64 : CT_F32;
    return ct_dtype_bits(type) < 32 ? CT_I32 : type;
}

/* The widest type of each kind among some operands; CT_BOOL stands for none. */
typedef struct {
    ct_dtype of_kind[CT_KIND_FLOAT + 1];
} widest_types;

static void widen(widest_types *widest, ct_dtype type)
{
    ct_dtype *old = &widest->of_kind[ct_dtype_kind_of(type)];
    if (*old == CT_BOOL || ct_dtype_bits(type) > ct_dtype_bits(*old))
        *old = type;
}

/* CT_BOOL if signed and unsigned types clash. */
static ct_dtype winner(const widest_types *widest)
{
    ct_dtype with_sign = widest->of_kind[CT_KIND_SIGNED];
    ct_dtype without = widest->of_kind[CT_KIND_UNSIGNED];
    if (widest->of_kind[CT_KIND_FLOAT] != CT_BOOL)
        return ct_promoted(widest->of_kind[CT_KIND_FLOAT]);
    if (ct_dtype_bits(without) < 32 || ct_dtype_bits(with_sign) > ct_dtype_bits(without))
        return ct_promoted(with_sign);
    return with_sign == CT_BOOL ? without : CT_BOOL;
}

static bool adopts(const ct_literal *literal, ct_dtype type)
{
    return ct_dtype_is_float(type) || (!literal->is_float && integer_fits(literal, type));
}

bool ct_common_type(ct_lowering *l, ct_loc loc, int count, const ct_operand *xs, ct_dtype *type)
{
    bool are_values = true;
    for (int i = 0; i < count; i++)
        are_values &= ct_check_value(l, xs[i]);
    if (!are_values)
        return false;

    widest_types widest = {0};
    for (int i = 0; i < count; i++)
        if (xs[i].kind == CT_IS_VALUE || ct_own_type(xs[i]) == CT_U64)
            widen(&widest, ct_own_type(xs[i]));
    ct_dtype of_values = winner(&widest);
    for (int i = 0; i < count; i++)
        if (xs[i].kind == CT_IS_LITERAL && !adopts(xs[i].literal, of_values))
            widen(&widest, ct_own_type(xs[i]));
    *type = winner(&widest);
    if (*type != CT_BOOL)
        return true;
    const char *without = ct_dtype_name(widest.of_kind[CT_KIND_UNSIGNED]);
    ct_error(l, loc, "this mixes signed %s with unsigned %s; cast one of them, as in '(%s)x'",
             ct_dtype_name(widest.of_kind[CT_KIND_SIGNED]), without, without);
    return false;
}

/* Whether every value of `other`, a type of the same kind, is also one of `type`. */
static bool holds_all_of(ct_dtype type, ct_dtype other)
{
    if (type == CT_F8E8M0 || other == CT_F8E8M0)
        return type != CT_TF32 && ct_dtype_holds(type, other);
    if (type == other || other == CT_BOOL)
        return true;
    if (ct_dtype_is_float(type) != ct_dtype_is_float(other) || type == CT_TF32)
        return false;
    return ct_dtype_bits(type) > ct_dtype_bits(other) &&
           (ct_dtype_is_float(type) || ct_dtype_is_signed(type) || !ct_dtype_is_signed(other));
}

static bool keeps_type(ct_operand x, ct_operand other)
{
    if (x.kind != CT_IS_VALUE)
        return false;
    if (other.kind == CT_IS_LITERAL)
        return holds_exactly(x.value->type, other.literal);
    return other.kind == CT_IS_VALUE && holds_all_of(x.value->type, other.value->type);
}

bool ct_choice_type(ct_lowering *l, ct_loc loc, ct_operand x, ct_operand y, ct_dtype *type)
{
    if (!keeps_type(x, y) && !keeps_type(y, x))
        return ct_common_type(l, loc, 2, (ct_operand[]){x, y}, type);
    *type = keeps_type(x, y) ? x.value->type : y.value->type;
    return true;
}

bool ct_value_type(ct_lowering *l, const ct_type_ref *ref, ct_dtype *type)
{
    *type = ref->fixed;
    const ct_struct *structure = ct_struct_named(l, ref);
    if (structure) {
        ct_error(l, ref->loc, "this needs an element type, and '%s' is a struct",
                 structure->name->text);
        return false;
    }
    if (ref->kind == CT_TYPE_GENERIC) {
        ct_operand setting = l->frame->slots[ref->generic->slot]->held;
        if (setting.kind != CT_IS_TYPE)
            return false;
        *type = setting.type;
    }
    if (*type == ct_dtype_loaded(*type))
        return true;
    ct_error(l, ref->loc, "%s is only for read-only tensors, which load as %s",
             ct_dtype_name(*type), ct_dtype_name(ct_dtype_loaded(*type)));
    return false;
}

ct_value *ct_cast(ct_lowering *l, ct_operand x, ct_dtype type)
{
    if (!ct_check_value(l, x))
        return NULL;
    ct_builder *b = ct_at(l, x.loc);
    if (x.kind == CT_IS_LITERAL)
        return ct_build_const(b, type, literal_bits(x.literal, type));
    if (type != CT_BOOL || x.value->type == CT_BOOL)
        return ct_build_cast(b, type, x.value);

    /* A comparison, unlike a cast, is a condition that the proof can read. */
    const ct_op *widening = ct_mapped_by(x.value, CT_CAST);
    if (widening && widening->operands[0]->type == CT_BOOL)
        return widening->operands[0];
    ct_value *number = ct_build_cast(b, ct_promoted(x.value->type), x.value);
    return ct_build_binary(b, CT_NE, number, ct_build_int(b, number->type, 0));
}

/* An integer that differs only in its sign bit, as in `u32 mask = -1`, is meant. */
static bool overflows(const ct_literal *literal, ct_dtype type)
{
    if (type == CT_F8E8M0)
        return literal_bits(literal, type) == 0xff &&
               !(literal->is_float && isnan(literal->as_double));
    if (ct_dtype_is_float(type))
        return isinf(ct_bits_to_double(type, literal_bits(literal, type))) &&
               !(literal->is_float && isinf(literal->as_double));
    int bits = ct_dtype_bits(type);
    return !literal->is_float && type != CT_BOOL && bits < 64 && literal->magnitude >> bits != 0;
}

ct_value *ct_convert(ct_lowering *l, ct_operand x, ct_dtype type)
{
    if (x.kind == CT_IS_LITERAL && overflows(x.literal, type))
        ct_source_warning(l->c, x.loc, "'%s' does not fit in %s, so it %s", ct_excerpt(l->c, x.loc),
                          ct_dtype_name(type),
                          type == CT_F8E8M0         ? "is NaN"
                          : ct_dtype_is_float(type) ? "is infinite"
                                                    : "wraps");
    return ct_cast(l, x, type);
}

ct_value *ct_as_value(ct_lowering *l, ct_operand x)
{
    return ct_check_value(l, x) ? ct_convert(l, x, ct_own_type(x)) : NULL;
}

ct_value *ct_as_promoted(ct_lowering *l, ct_operand x)
{
    return ct_check_value(l, x) ? ct_convert(l, x, ct_promoted(ct_own_type(x))) : NULL;
}

ct_value *ct_as_bool(ct_lowering *l, ct_operand x)
{
    return ct_cast(l, x, CT_BOOL);
}

ct_value *ct_as_i64(ct_lowering *l, ct_operand x, const char *role)
{
    if (!ct_check_value(l, x))
        return NULL;
    if (!ct_dtype_is_float(ct_own_type(x)))
        return ct_cast(l, x, CT_I64);
    ct_error(l, x.loc, "%s must be an integer, but '%s' is %s", role, ct_excerpt(l->c, x.loc),
             ct_dtype_name(ct_own_type(x)));
    return NULL;
}

bool ct_as_compile_time(ct_lowering *l, ct_operand x, const char *role, int64_t *value)
{
    const ct_value *integer = ct_as_i64(l, x, role);
    if (!integer)
        return false;
    if (!ct_given_by(integer, CT_OP_CONST)) {
        ct_error(l, x.loc,
                 "%s must be known at compile time, but '%s' is not; use a literal, a 'const' or "
                 "a generic such as '<int B = 128>'",
                 role, ct_excerpt(l->c, x.loc));
        return false;
    }
    *value = ct_bits_to_int(CT_I64, integer->op->bits);
    return true;
}

ct_axis *ct_as_axis(ct_lowering *l, ct_operand x)
{
    if (x.span && x.span->axis)
        return x.span->axis;
    if (x.kind == CT_IS_INVALID)
        return NULL;
    const char *text = ct_excerpt(l->c, x.loc);
    if (ct_is_per_thread(l))
        ct_error(l, x.loc,
                 "'%s' is not an axis: a 'simt kernel' has no tiles; use a loop, or combine "
                 "threads' values with 'shuffle_xor' or a 'shared' array",
                 text);
    else if (x.span)
        ct_error(l, x.loc, "'%s' is a scalar index, not an axis; give its range a width with 'by'",
                 text);
    else if (x.kind == CT_IS_VALUE && x.value->type == CT_I64 &&
             ct_origin_of(l, x.value) <= CT_FROM_EXTENTS)
        ct_error(l, x.loc, "'%s' is a number, not an axis; declare one with 'axis j: %s;'", text,
                 text);
    else
        ct_error(l, x.loc, "'%s' is not an axis; an axis is named, as in 'axis j: N;'", text);
    return NULL;
}
