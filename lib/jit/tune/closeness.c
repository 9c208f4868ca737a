/* Whether two results differ only as sums in another order do. Each float is judged by its own
 * size. One that fails may be a sum that cancelled, whose error follows the size of its terms; the
 * typical element of its row and column stands for those. docs/tuning.md gives the rules. */
#include "jit/tune/closeness.h"

#include "runtime/elements.h"

#include <float.h>

/* A tensor is read as a matrix, in tiles of about this size. */
enum { ROWS = 32, COLUMNS = 128, FEWEST_COLUMNS = 32, FEWEST_ROWS = 8 };
enum { BINADES = 2048, FRACTION_BITS = 52 };
enum { MASK_BINADES = 2, MASK_GAP = 4 };
/* Fewer than one sum in a thousand cancels this far, so a row does not have this many. */
enum { DEEP_CANCELLATION = 1024, TOO_MANY_DEEP = 8 };

typedef struct {
    const cutile_tensor *tensor;
    const char *found, *expected;
    ct_dtype type;
    int size;
    double tolerance, near_zero_tolerance, least_error;

    int rows, columns;
    int64_t row_offsets[ROWS], column_offsets[COLUMNS]; /* in bytes */
    double values[ROWS][COLUMNS];                       /* expected */
    double others[ROWS][COLUMNS];                       /* found */
    uint8_t suspects[ROWS][COLUMNS]; /* the columns whose elements are not close */
    double row_sizes[ROWS];
    double column_factors[COLUMNS]; /* NaN until one is needed */
    uint8_t counts[BINADES];        /* zeros between uses */
} tile;

/* ---- Reading a tile ---- */

/* The offsets of `count` elements from the `first`, in the dimensions from `low` up to `high`. */
static void find_offsets(const tile *t, int low, int high, int64_t first, int count,
                         int64_t *offsets)
{
    const cutile_tensor *tensor = t->tensor;
    int64_t index[CT_MAX_RANK], offset = 0;
    for (int d = high - 1; d >= low; first /= tensor->shape[d--]) {
        index[d] = first % tensor->shape[d];
        offset += index[d] * tensor->strides[d];
    }
    for (int i = 0; i < count; i++) {
        offsets[i] = offset * t->size;
        for (int d = high - 1; d >= low; index[d--] = 0) {
            if (++index[d] < tensor->shape[d]) {
                offset += tensor->strides[d];
                break;
            }
            offset -= (index[d] - 1) * tensor->strides[d];
        }
    }
}

CT_INLINE ct_bits bits_at(const char *place, int size)
{
    ct_bits bits = 0;
    memcpy(&bits, place, (size_t)size);
    return bits;
}

CT_INLINE void read_row_as(ct_dtype type, const tile *t, const char *row, double *values)
{
    for (int c = 0; c < t->columns; c++) {
        ct_bits bits = bits_at(row + t->column_offsets[c], ct_element_bytes(type));
        values[c] = ct_as_f64(ct_convert(CT_F64, type, bits));
    }
}

static void read_row(const tile *t, const char *row, double *values)
{
    switch (t->type) {
#define CASE(type) \
    case type:     \
        return read_row_as(type, t, row, values)
        CASE(CT_F8E4M3);
        CASE(CT_F8E5M2);
        CASE(CT_F8E8M0);
        CASE(CT_F16);
        CASE(CT_BF16);
        CASE(CT_F64);
#undef CASE
    default:
        return read_row_as(CT_F32, t, row, values);
    }
}

/* ---- Typical sizes ---- */

static int binade_of(double value)
{
    return (int)(ct_f64_bits(value) >> FRACTION_BITS) % BINADES;
}

/* The highest binade that is not a mask's. Sums spread over many binades; a mask, such as -1e9 or
 * -1e4 plus a score, keeps to one or two, far above the rest. 0 if only zeros are left. */
static int top_below_masks(const uint8_t *counts, int lowest, int top, bool has_zeros)
{
    for (;;) {
        int next = top - MASK_BINADES;
        while (next >= lowest && !counts[next])
            next--;
        if (next < lowest)
            return has_zeros ? 0 : top;
        if (top - MASK_BINADES - next < MASK_GAP)
            return top;
        top = next;
    }
}

typedef struct {
    double size; /* the upper quartile of the magnitudes, rounded down to a power of two */
    int top;     /* the highest binade that counts: zeros, masks and what is not finite do not */
    bool nears_zero; /* so that a sum among them may have cancelled */
} summary;

static summary summarize(tile *t, const double *values, int count)
{
    uint8_t *counts = t->counts;
    int lowest = BINADES - 1, highest = 0, negatives = 0;
    for (int i = 0; i < count; i++) {
        int binade = binade_of(values[i]);
        counts[binade]++;
        negatives += values[i] < 0;
        lowest = binade > 0 && binade < lowest ? binade : lowest;
        highest = binade < BINADES - 1 && binade > highest ? binade : highest;
    }
    int top = highest ? top_below_masks(counts, lowest, highest, counts[0] > 0) : 0, total = 0;
    for (int binade = lowest; binade <= top; binade++)
        total += counts[binade];
    int quartile = top;
    for (int above = counts[top]; quartile > lowest && 4 * above < total;)
        above += counts[--quartile];

    bool nears_zero =
        counts[0] > 0 || lowest + 2 < quartile || (negatives > 0 && negatives < total);
    counts[0] = counts[BINADES - 1] = 0;
    if (highest)
        memset(counts + lowest, 0, (size_t)(highest - lowest) + 1);
    return (summary){ct_as_f64((ct_bits)quartile << FRACTION_BITS), top, nears_zero};
}

/* How much larger than their rows this column's elements are. */
static double column_factor(tile *t, int c)
{
    double column[ROWS] = {0};
    for (int r = 0; r < t->rows; r++)
        column[r] = t->values[r][c];
    int count = 0, top = summarize(t, column, t->rows).top;
    for (int r = 0; r < t->rows; r++)
        if (binade_of(column[r]) <= top && t->row_sizes[r] > 0)
            column[count++] = column[r] / t->row_sizes[r];
    if (count < FEWEST_ROWS)
        return 1;
    double factor = summarize(t, column, count).size;
    /* So small a sample may fall well short by chance. */
    return factor >= 1 || factor == 0 ? fmax(factor, 1) : fmin(4 * factor, 1);
}

/* ---- Judging ---- */

CT_INLINE bool are_close(const tile *t, double found, double expected)
{
    double error = fabs(found - expected);
    if (!isfinite(error))
        return found == expected || (isnan(found) && isnan(expected));
    return error <= t->tolerance * fabs(expected) + t->least_error;
}

static int find_suspects(tile *t, int r)
{
    int count = 0;
    for (int c = 0; c < t->columns; c++) {
        t->suspects[r][count] = (uint8_t)c;
        count += !are_close(t, t->others[r][c], t->values[r][c]);
    }
    return count;
}

/* The column of a suspect that cancellation does not explain, or -1. */
static int judge_suspects(tile *t, int r, int count)
{
    for (int i = 0, deep = 0; i < count; i++) {
        int c = t->suspects[r][i];
        if (isnan(t->column_factors[c]))
            t->column_factors[c] = column_factor(t, c);
        double size = t->row_sizes[r] * t->column_factors[c];
        double found = t->others[r][c], expected = t->values[r][c];
        double error = fabs(found - expected);
        deep += (fabs(found) + fabs(expected)) * DEEP_CANCELLATION < size;
        if (!isfinite(error) || error > t->near_zero_tolerance * size || deep == TOO_MANY_DEEP)
            return c;
    }
    return -1;
}

static bool differs_at(const tile *t, int r, int c, ct_difference *difference)
{
    int64_t offset = t->row_offsets[r] + t->column_offsets[c];
    *difference = (ct_difference){bits_at(t->found + offset, t->size),
                                  bits_at(t->expected + offset, t->size)};
    return difference->found != difference->expected;
}

static bool floats_differ(tile *t, ct_difference *difference)
{
    int counts[ROWS], total = 0;
    for (int r = 0; r < t->rows; r++) {
        read_row(t, t->expected + t->row_offsets[r], t->values[r]);
        read_row(t, t->found + t->row_offsets[r], t->others[r]);
        total += counts[r] = find_suspects(t, r);
    }
    if (total == 0)
        return false;

    bool nears_zero[ROWS];
    for (int r = 0; r < t->rows; r++) {
        summary row = summarize(t, t->values[r], t->columns);
        t->row_sizes[r] = row.size;
        nears_zero[r] = row.nears_zero;
    }
    for (int c = 0; c < t->columns; c++)
        t->column_factors[c] = NAN;
    for (int r = 0; r < t->rows; r++) {
        if (counts[r] == 0)
            continue;
        int c = nears_zero[r] ? judge_suspects(t, r, counts[r]) : t->suspects[r][0];
        if (c >= 0)
            return differs_at(t, r, c, difference);
    }
    return false;
}

static bool integers_differ(const tile *t, ct_difference *difference)
{
    for (int r = 0; r < t->rows; r++)
        for (int c = 0; c < t->columns; c++)
            if (differs_at(t, r, c, difference))
                return true;
    return false;
}

/* Most tiles are the very same. False if that would be slow to find out. */
static bool is_identical(const tile *t)
{
    for (int c = 0; c < t->columns; c++)
        if (t->column_offsets[c] != t->column_offsets[0] + (int64_t)c * t->size)
            return false;
    for (int r = 0; r < t->rows; r++) {
        int64_t offset = t->row_offsets[r] + t->column_offsets[0];
        if (memcmp(t->found + offset, t->expected + offset, (size_t)t->columns * t->size) != 0)
            return false;
    }
    return true;
}

/* The next part of `left`, such that the last two are alike and neither is small. */
static int next_part(int64_t left, int most)
{
    return (int)(left <= most ? left : left < 2 * most ? left / 2 : most);
}

static void set_tolerances(tile *t)
{
    /* A few roundings of a 16-bit or an 8-bit float, which a kernel may pass through. */
    t->tolerance = t->type == CT_F8E8M0 ? 1 : t->size == 1 ? 1.0 / 4 : 1.0 / 64;
    t->near_zero_tolerance = 4 * t->tolerance;
    /* A GPU's approximate functions flush f32's subnormals. */
    t->least_error = fmax(ct_bits_to_double(t->type, 1), t->type == CT_F64 ? DBL_MIN : FLT_MIN);
}

cutile_status ct_find_difference(const cutile_tensor *tensor, const void *found,
                                 const void *expected, ct_difference *difference,
                                 cutile_error **error)
{
    tile *t = ct_heap_alloc(sizeof *t);
    if (!t)
        return ct_no_memory(error);
    t->tensor = tensor;
    t->found = found;
    t->expected = expected;
    t->type = ct_internal_dtype(tensor->type);
    t->size = ct_dtype_bytes(t->type);
    set_tolerances(t);

    int split = tensor->rank;
    int64_t height = 1, width = 1;
    while (split > 0 && width < FEWEST_COLUMNS)
        width *= tensor->shape[--split];
    for (int d = 0; d < split; d++)
        height *= tensor->shape[d];

    bool differs = false, is_float = ct_dtype_is_float(t->type);
    for (int64_t r = 0; r < height && !differs; r += t->rows) {
        t->rows = next_part(height - r, ROWS);
        find_offsets(t, 0, split, r, t->rows, t->row_offsets);
        for (int64_t c = 0; c < width && !differs; c += t->columns) {
            t->columns = next_part(width - c, COLUMNS);
            find_offsets(t, split, tensor->rank, c, t->columns, t->column_offsets);
            differs = !is_identical(t) &&
                      (is_float ? floats_differ(t, difference) : integers_differ(t, difference));
        }
    }
    if (!differs)
        *difference = (ct_difference){0};
    ct_heap_free(t);
    return CUTILE_OK;
}
