/* Dot products. Both operands are packed, in the result's type, as rows along the summed axes; each
 * result is then one row times another. The order of the sum depends only on its length. */
#include "cpu/program.h"

enum {
    VECTOR_BYTES = CT_DOT_ROW_BYTES / 2,
    GROUP = 4,           /* results that are computed together, sharing one row */
    STRETCH_BYTES = 8192 /* of a row, after which partial sums move to a wider total */
};

/* Multiplies `row` by each of `others`, into `sums`. */
typedef void row_product(int64_t row_bytes, const char *row, const char *const *others, char *sums);

#define DEFINE_ROW_PRODUCT(name, element, total_type)                                             \
    static void name(int64_t row_bytes, const char *row, const char *const *others, char *sums)   \
    {                                                                                             \
        typedef element vector __attribute__((vector_size(VECTOR_BYTES), aligned(1), may_alias)); \
        enum { PARTS = 2, LANES = VECTOR_BYTES / sizeof(element) };                               \
        total_type totals[GROUP] = {0};                                                           \
        for (int64_t from = 0; from < row_bytes; from += STRETCH_BYTES) {                         \
            int64_t to = row_bytes - from < STRETCH_BYTES ? row_bytes : from + STRETCH_BYTES;     \
            vector partial[GROUP][PARTS] = {0};                                                   \
            for (int64_t at = from; at < to; at += CT_DOT_ROW_BYTES)                              \
                for (int g = 0; g < GROUP; g++)                                                   \
                    for (int p = 0; p < PARTS; p++)                                               \
                        partial[g][p] += ((const vector *)(row + at))[p] *                        \
                                         ((const vector *)(others[g] + at))[p];                   \
            for (int g = 0; g < GROUP; g++) {                                                     \
                vector both = partial[g][0] + partial[g][1];                                      \
                element sum = both[0];                                                            \
                for (int lane = 1; lane < LANES; lane++)                                          \
                    sum += both[lane];                                                            \
                totals[g] += sum;                                                                 \
            }                                                                                     \
        }                                                                                         \
        for (int g = 0; g < GROUP; g++)                                                           \
            memcpy(sums + g * sizeof(element), &(element){(element)totals[g]}, sizeof(element));  \
    }

DEFINE_ROW_PRODUCT(multiply_f32, float, double)
DEFINE_ROW_PRODUCT(multiply_f64, double, double)
DEFINE_ROW_PRODUCT(multiply_32_bits, uint32_t, uint32_t)
DEFINE_ROW_PRODUCT(multiply_64_bits, uint64_t, uint64_t)

static row_product *find_row_product(ct_dtype type)
{
    if (ct_dtype_is_float(type))
        return type == CT_F32 ? multiply_f32 : multiply_f64;
    return ct_width_of(type) == 32 ? multiply_32_bits : multiply_64_bits;
}

/* Packs operand `index` at `*unused`, and moves that past it. */
static ct_tile pack(const ct_frame *frame, const ct_op *op, int index, int64_t row_bytes,
                    char **unused)
{
    const ct_value *operand = op->operands[index];
    ct_dtype type = op->results[0]->type;
    ct_tile packed = {.axes = &operand->axes, .bytes = ct_dtype_bytes(type), .data = *unused};
    int64_t filled_bytes = packed.bytes;
    int64_t total_bytes = row_bytes;
    for (int i = operand->axes.count - 1; i >= 0; i--) {
        int64_t *step = ct_axes_has(&op->over, operand->axes.at[i]) ? &filled_bytes : &total_bytes;
        packed.steps[i] = *step;
        *step *= ct_state_of(frame, operand->axes.at[i])->length;
    }
    for (int64_t row = 0; filled_bytes < row_bytes && row < total_bytes; row += row_bytes)
        memset(packed.data + row + filled_bytes, 0, (size_t)(row_bytes - filled_bytes));

    const ct_tile *source = ct_tile_of(frame, operand);
    if (operand->type == type)
        ct_cpu_copy_tile(frame, &packed, source);
    else
        ct_cpu_map_tiles(frame, ct_cpu_find_loop(CT_CAST, type, operand->type, operand->type),
                         &packed, 1, &source);
    *unused += total_bytes;
    return packed;
}

/* The longest axis that only one operand has, or NULL. */
static const ct_axis *longest_free_axis(const ct_frame *frame, const ct_op *op)
{
    const ct_axes *axes = &op->results[0]->axes;
    const ct_axis *longest = NULL;
    for (int i = 0; i < axes->count; i++) {
        const ct_axis *axis = axes->at[i];
        if (ct_axes_has(&op->operands[0]->axes, axis) !=
                ct_axes_has(&op->operands[1]->axes, axis) &&
            (!longest || ct_state_of(frame, axis)->length >= ct_state_of(frame, longest)->length))
            longest = axis;
    }
    return longest;
}

static void multiply(const ct_frame *frame, const ct_op *op, const ct_tile *out)
{
    int64_t row_bytes = ct_cpu_count_positions(frame, &op->over) * out->bytes;
    row_bytes = (row_bytes + CT_DOT_ROW_BYTES - 1) / CT_DOT_ROW_BYTES * CT_DOT_ROW_BYTES;
    ct_rows rows = ct_cpu_rows_along(frame, out->axes, longest_free_axis(frame, op));
    int moving_index = ct_axes_has(&op->operands[1]->axes, rows.axis);
    char *unused = frame->scratch;
    ct_tile moving = pack(frame, op, moving_index, row_bytes, &unused);
    ct_tile fixed = pack(frame, op, !moving_index, row_bytes, &unused);

    row_product *product = find_row_product(op->results[0]->type);
    int64_t moving_step = ct_cpu_step_along(&moving, rows.axis);
    int64_t out_step = ct_cpu_step_along(out, rows.axis);
    CT_EACH_POSITION (frame, &rows.outer) {
        const char *row = ct_address(frame, &fixed);
        const char *first = ct_address(frame, &moving);
        char *results = ct_address(frame, out);
        for (int64_t done = 0; done < rows.length; done += GROUP) {
            int64_t count = rows.length - done < GROUP ? rows.length - done : GROUP;
            const char *others[GROUP];
            char sums[GROUP * sizeof(ct_bits)];
            for (int g = 0; g < GROUP; g++)
                others[g] = first + (done + (g < count ? g : 0)) * moving_step;
            product(row_bytes, row, others, sums);
            ct_cpu_copy_row(count, out->bytes, results + done * out_step, out_step, sums,
                            out->bytes);
        }
    }
}

void ct_cpu_run_dot(ct_frame *frame, const ct_op *op)
{
    const ct_tile *out = ct_cpu_place(frame, op->results[0], NULL);
    multiply(frame, op, out);
    if (op->operand_count < 3)
        return;
    ct_dtype type = op->results[0]->type;
    CT_EACH_POSITION (frame, out->axes) {
        ct_bits terms[] = {ct_element_of(frame, op->operands[2]),
                           ct_element_of(frame, op->results[0])};
        ct_set_element(frame, op->results[0],
                       ct_arith_eval(CT_ADD, type, (ct_dtype[]){type, type}, terms));
    }
}
