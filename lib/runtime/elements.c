/* Element types, conversion on the host, and contiguous views. */
#include "runtime/elements.h"

#include "runtime/error.h"
#include "support/signature.h"

#include <string.h>

#define CT_CHECK_DTYPE(name, spelling, bits, kind) \
    _Static_assert((int)CUTILE_##name == (int)CT_##name + 1, "the two lists of types agree");
CT_DTYPES(CT_CHECK_DTYPE)
_Static_assert(CUTILE_MAX_RANK == CT_MAX_RANK, "the two limits on rank agree");
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "values are read from their low bytes");

const char *cutile_dtype_name(cutile_dtype type)
{
    return ct_is_dtype(type) ? ct_dtype_name(ct_internal_dtype(type)) : NULL;
}

cutile_dtype cutile_dtype_from_name(const char *name)
{
    if (!name)
        return CUTILE_NO_TYPE;
    for (ct_dtype type = 0; type < CT_DTYPE_COUNT; type++)
        if (strcmp(name, ct_dtype_name(type)) == 0)
            return ct_public_dtype(type);
    if (strcmp(name, "int") == 0)
        return CUTILE_I64;
    if (strcmp(name, "float") == 0)
        return CUTILE_F32;
    return strcmp(name, "double") == 0 ? CUTILE_F64 : CUTILE_NO_TYPE;
}

int cutile_dtype_bits(cutile_dtype type)
{
    return ct_is_dtype(type) ? ct_dtype_bits(ct_internal_dtype(type)) : 0;
}

bool cutile_dtype_is_float(cutile_dtype type)
{
    return ct_is_dtype(type) && ct_dtype_is_float(ct_internal_dtype(type));
}

static ct_bits read_element(const uint8_t *array, ct_dtype type, size_t index)
{
    if (ct_is_packed(type))
        return (array[index / 2] >> (index % 2 * 4)) & 0xfU;
    ct_bits bits = 0;
    size_t size = (size_t)ct_dtype_bytes(type);
    memcpy(&bits, array + index * size, size);
    return type == CT_BOOL ? bits != 0 : bits;
}

/* Packed elements must be written in order. */
static void write_element(uint8_t *array, ct_dtype type, size_t index, ct_bits bits)
{
    size_t size = (size_t)ct_dtype_bytes(type);
    if (!ct_is_packed(type))
        memcpy(array + index * size, &bits, size);
    else if (index % 2 == 0)
        array[index / 2] = bits & 0xfU;
    else
        array[index / 2] |= (uint8_t)(bits << 4);
}

cutile_status cutile_convert(void *to, cutile_dtype to_type, const void *from,
                             cutile_dtype from_type, size_t count, cutile_error **error)
{
    if (!ct_is_dtype(to_type) || !ct_is_dtype(from_type))
        return ct_invalid(error, "cutile_convert: unknown element type");
    if (count == 0)
        return CUTILE_OK;
    CT_REQUIRE(to, error);
    CT_REQUIRE(from, error);

    CT_DEFAULT_ARITHMETIC();
    ct_dtype source = ct_internal_dtype(from_type), target = ct_internal_dtype(to_type);
    ct_dtype result = ct_dtype_is_float(target) ? target : ct_dtype_loaded(target);
    for (size_t i = 0; i < count; i++)
        write_element(to, target, i, ct_bits_cast(result, source, read_element(from, source, i)));
    return CUTILE_OK;
}

static bool has_valid_form(const cutile_tensor *tensor)
{
    return ct_is_dtype(tensor->type) && tensor->rank >= 1 && tensor->rank <= CUTILE_MAX_RANK;
}

cutile_tensor cutile_tensor_view(cutile_device *device, void *data, cutile_dtype type, int rank,
                                 const int64_t *shape)
{
    cutile_tensor tensor = {.device = device, .data = data, .type = type, .rank = shape ? rank : 0};
    if (!shape || !has_valid_form(&tensor))
        return tensor;
    int64_t stride = 1;
    for (int d = rank - 1; d >= 0; d--) {
        tensor.shape[d] = shape[d];
        tensor.strides[d] = stride;
        int64_t extent = ct_stored_extent(ct_internal_dtype(type), shape, rank, d);
        if (extent > 1 && __builtin_mul_overflow(stride, extent, &stride))
            stride = INT64_MAX;
    }
    return tensor;
}

size_t cutile_tensor_bytes(const cutile_tensor *tensor)
{
    if (!tensor || !has_valid_form(tensor))
        return SIZE_MAX;
    ct_dtype type = ct_internal_dtype(tensor->type);
    int64_t bytes = ct_dtype_bytes(type);
    bool empty = false, too_large = false;
    for (int d = 0; d < tensor->rank; d++) {
        if (tensor->shape[d] < 0)
            return SIZE_MAX;
        empty |= tensor->shape[d] == 0;
        int64_t extent = ct_stored_extent(type, tensor->shape, tensor->rank, d);
        too_large |= __builtin_mul_overflow(bytes, extent, &bytes);
    }
    return too_large && !empty ? SIZE_MAX : (size_t)bytes;
}
