/* Whether a candidate computes what the first one did. Tile sizes regroup sums and move roundings,
 * so floats need only be close: this catches a choice that changes the kernel's meaning. */
#include "jit/tune/tune.h"
#include "runtime/elements.h"

#include <math.h>
#include <string.h>

/* Visits a tensor's elements, by their offsets in its span. */
typedef struct {
    const cutile_tensor *tensor;
    ct_dtype type;
    int64_t size, offset;
    int64_t index[CT_MAX_RANK];
} cursor;

static bool advance(cursor *at)
{
    for (int d = at->tensor->rank - 1; d >= 0; d--) {
        if (at->tensor->shape[d] == 1)
            continue;
        int64_t step = at->tensor->strides[d] * at->size;
        if (++at->index[d] < at->tensor->shape[d]) {
            at->offset += step;
            return true;
        }
        at->offset -= (at->index[d] - 1) * step;
        at->index[d] = 0;
    }
    return false;
}

/* Most elements are the very same. Stops on the last of a stretch of those, if one starts here. */
static bool skip_equal_stretch(cursor *at, const char *found, const char *expected)
{
    enum { STRETCH = 256 };
    int last = at->tensor->rank - 1;
    if (at->tensor->strides[last] != 1 || at->index[last] % STRETCH != 0)
        return false;
    int64_t left = at->tensor->shape[last] - at->index[last];
    int64_t count = left < STRETCH ? left : STRETCH;
    if (memcmp(found + at->offset, expected + at->offset, (size_t)(count * at->size)) != 0)
        return false;
    at->index[last] += count - 1;
    at->offset += (count - 1) * at->size;
    return true;
}

static ct_bits bits_at(const cursor *at, const char *span)
{
    ct_bits bits = 0;
    memcpy(&bits, span + at->offset, (size_t)at->size);
    return bits;
}

static double largest_finite(cursor at, const char *span)
{
    double largest = 0;
    do {
        double magnitude = fabs(ct_bits_to_double(at.type, bits_at(&at, span)));
        if (magnitude > largest && isfinite(magnitude))
            largest = magnitude;
    } while (advance(&at));
    return largest;
}

/* As a share of the largest element: a few roundings of a 16-bit or an 8-bit float. */
static double tolerance(ct_dtype type)
{
    return ct_dtype_bits(type) == 8 ? 1.0 / 4 : 1.0 / 64;
}

/* `largest` is the largest element met so far. The rest are read only if that is not enough. */
static bool are_close(double a, double b, double *largest, cursor start, const char *expected)
{
    if (isnan(a) || isnan(b))
        return isnan(a) && isnan(b);
    if (isfinite(b))
        *largest = fmax(*largest, fabs(b));
    if (fabs(a - b) > tolerance(start.type) * *largest)
        *largest = largest_finite(start, expected);
    return fabs(a - b) <= tolerance(start.type) * *largest;
}

static cutile_status compare_elements(ct_reference *reference, int p, const char *name,
                                      cursor start, const char *found, cutile_error **error)
{
    const char *expected = reference->spans[p];
    bool is_float = ct_dtype_is_float(start.type);
    cursor at = start;
    do {
        if (skip_equal_stretch(&at, found, expected) ||
            bits_at(&at, found) == bits_at(&at, expected))
            continue;
        double a = ct_bits_to_double(at.type, bits_at(&at, found));
        double b = ct_bits_to_double(at.type, bits_at(&at, expected));
        if (!is_float || !are_close(a, b, &reference->largest[p], start, expected))
            return ct_error(error, CUTILE_LAUNCH_REFUSED,
                            "its results differ: '%s' has %.9g where the first candidate gave %.9g",
                            name, a, b);
    } while (advance(&at));
    return CUTILE_OK;
}

static cutile_status compare_tensor(ct_reference *reference, const ct_copies *copies, int p,
                                    const char *name, cutile_error **error)
{
    const cutile_tensor *tensor = copies->originals[p].value.tensor;
    uintptr_t first, end;
    ct_tensor_span(tensor, &first, &end);
    char *found = ct_heap_alloc(end - first);
    if (!found)
        return ct_no_memory(error);
    cutile_status status =
        cutile_copy_to_host(copies->device, found, ct_copied_address(copies, 0, p, first),
                            end - first, copies->launch.stream, error);
    if (status == CUTILE_OK && !reference->is_taken) {
        ct_heap_free(reference->spans[p]);
        reference->spans[p] = found;
        return CUTILE_OK;
    }
    if (status == CUTILE_OK && memcmp(found, reference->spans[p], end - first) != 0) {
        ct_dtype type = ct_internal_dtype(tensor->type);
        cursor start = {
            tensor, type, ct_dtype_bytes(type), (int64_t)((uintptr_t)tensor->data - first), {0}};
        status = compare_elements(reference, p, name, start, found, error);
    }
    ct_heap_free(found);
    return status;
}

cutile_status ct_compare_results(ct_reference *reference, const ct_copies *copies,
                                 const ct_signature *signature, cutile_error **error)
{
    for (int p = 0; p < signature->param_count; p++)
        if (copies->span_of[p] >= 0 && signature->params[p].mode != CT_IN)
            CT_TRY(compare_tensor(reference, copies, p, signature->params[p].name, error));
    reference->is_taken = true;
    return CUTILE_OK;
}

void ct_release_reference(ct_reference *reference)
{
    for (int p = 0; p < CT_MAX_PARAMS; p++)
        ct_heap_free(reference->spans[p]);
}
