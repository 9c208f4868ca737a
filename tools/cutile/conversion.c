/* Between a file's type and its parameter's. */
#include "arguments.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

static size_t size_of(cutile_dtype type)
{
    return (size_t)cutile_dtype_bits(type) / 8;
}

/* A long double holds every value of every type. */
static long double value_of(const void *element, cutile_dtype type)
{
    union {
        int64_t i64;
        uint64_t u64;
        double f64;
    } wide;
    cutile_convert(&wide, type == CUTILE_I64 || type == CUTILE_U64 ? type : CUTILE_F64, element,
                   type, 1, NULL);
    if (type == CUTILE_I64)
        return (long double)wide.i64;
    return type == CUTILE_U64 ? (long double)wide.u64 : wide.f64;
}

static bool are_equal(const void *a, cutile_dtype a_type, const void *b, cutile_dtype b_type)
{
    long double x = value_of(a, a_type), y = value_of(b, b_type);
    return x == y || (isnan(x) && isnan(y));
}

static bool kept_values(const argument *a, const char *converted)
{
    const npy_array *input = &a->input;
    size_t from_size = size_of(input->type), to_size = size_of(a->tensor.type);
    for (size_t i = 0; i < input->count; i++)
        if (!are_equal((const char *)input->data + i * from_size, input->type,
                       converted + i * to_size, a->tensor.type))
            return false;
    return true;
}

/* The file has a place for each element. Each row of the tensor starts on a byte. */
static exit_status pack_floats(const argument *a, uint8_t *packed)
{
    const npy_array *input = &a->input;
    size_t size = input->count ? input->bytes / input->count : 0;
    size_t row = (size_t)input->shape[input->rank - 1];
    for (size_t i = 0; i < input->count; i++) {
        const uint8_t *element = (const uint8_t *)input->data + i * size;
        if (input->type == CUTILE_F4E2M1 && *element > 15)
            return complain(REFUSED, "'%s' has type f4e2m1, but element %zu of %s has over 4 bits",
                            a->parameter->name, i, a->value);
        uint8_t half;
        TRY(CALL(cutile_convert, &half, CUTILE_F4E2M1, element, input->type, 1));
        packed[i / row * ((row + 1) / 2) + i % row / 2] |= (uint8_t)(half << (i % row % 2 * 4));
    }
    return SUCCEEDED;
}

exit_status convert_input(const argument *a, void *converted)
{
    const npy_array *input = &a->input;
    cutile_dtype type = a->tensor.type;
    if (type == CUTILE_F4E2M1 && input->type != CUTILE_U8)
        return pack_floats(a, converted);
    if (cutile_dtype_bits(type) == 4 || (type == input->type && type != CUTILE_BOOL)) {
        memcpy(converted, input->data, input->bytes);
        return SUCCEEDED;
    }
    TRY(CALL(cutile_convert, converted, type, input->data, input->type, input->count));
    if (!cutile_dtype_is_float(type) && type != CUTILE_BOOL && !kept_values(a, converted))
        fprintf(stderr, "cutile: warning: %s has values that wrap in '%s', whose type is %s\n",
                a->value, a->parameter->name, cutile_dtype_name(type));
    return SUCCEEDED;
}

static exit_status refuse_result(const argument *a, size_t index, const void *result)
{
    const char *type = cutile_dtype_name(a->tensor.type);
    return complain(REFUSED,
                    "'%s' has type %s, but %s holds %s, which cannot hold the result %.20Lg of "
                    "element %zu. No file was changed: save that one as %s, and run again",
                    a->parameter->name, type, a->value, cutile_dtype_name(a->input.type),
                    value_of(result, a->tensor.type), index, type);
}

/* An element that the launch left as it was keeps the file's bytes, which may be more precise. */
static exit_status convert_results(const argument *a, const char *results)
{
    cutile_dtype held = a->input.type, type = a->tensor.type;
    size_t held_size = size_of(held), size = size_of(type);
    char *element = a->input.data;
    for (size_t i = 0; i < a->input.count; i++, element += held_size, results += size) {
        uint64_t given;
        cutile_convert(&given, type, element, held, 1, NULL);
        if (memcmp(&given, results, size) == 0)
            continue;
        cutile_convert(element, held, results, type, 1, NULL);
        if (!are_equal(element, held, results, type))
            return refuse_result(a, i, results);
    }
    return SUCCEEDED;
}

exit_status update_file(argument *a, const void *results)
{
    if (a->input.type != a->tensor.type) {
        TRY(convert_results(a, results));
        results = a->input.data;
    }
    npy_replace_elements((uint8_t *)a->file, a->file_size, results);
    return SUCCEEDED;
}
