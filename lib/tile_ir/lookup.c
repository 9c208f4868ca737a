/* Reading constant tables. */
#include <string.h>

#include "tile_ir/internal.h"

enum { MOST_CONVERTED = 32 };

ct_bits ct_table_at(const ct_table *table, ct_bits position)
{
    return position < (ct_bits)table->count ? table->bits[position] : 0;
}

bool ct_bound_table(const ct_table *table, int64_t *least, int64_t *greatest)
{
    if (!ct_dtype_is_integer(table->type) || table->type == CT_U64)
        return false;
    *least = *greatest = 0;
    for (int i = 0; i < table->count; i++) {
        int64_t element = ct_bits_to_int(table->type, table->bits[i]);
        *least = element < *least ? element : *least;
        *greatest = element > *greatest ? element : *greatest;
    }
    return true;
}

bool ct_tables_equal(const ct_table *a, const ct_table *b)
{
    if (!a || !b || a->type != b->type || a->count != b->count)
        return a == b;
    return a->bits == b->bits || memcmp(a->bits, b->bits, (size_t)a->count * sizeof *a->bits) == 0;
}

const ct_table *ct_copy_table(ct_compilation *c, const ct_table *table)
{
    ct_table *copy = CT_NEW(c, ct_table);
    *copy = *table;
    if (table->count <= MOST_CONVERTED)
        copy->bits = memcpy(CT_NEW_ARRAY(c, ct_bits, table->count), table->bits,
                            (size_t)table->count * sizeof *table->bits);
    return copy;
}

ct_value *ct_build_lookup(ct_builder *b, const ct_table *table, ct_value *position)
{
    ct_bits known;
    if (ct_is_constant(position, &known))
        return ct_build_broadcast(b, ct_build_const(b, table->type, ct_table_at(table, known)),
                                  &position->axes);
    ct_op *op = ct_insert_op(b, CT_OP_LOOKUP, 1, &position);
    op->table = ct_copy_table(b->kernel->c, table);
    return ct_add_result(b->kernel, op, table->type, &position->axes);
}

/* Elements of 64 bits would take two shuffles. */
ct_value *ct_convert_lookup(ct_builder *b, ct_dtype type, const ct_value *x)
{
    const ct_op *lookup = ct_given_by(x, CT_OP_LOOKUP);
    if (!lookup || b->kernel->is_gpu_ir || lookup->table->count > MOST_CONVERTED ||
        ct_dtype_bits(type) > 32 || ct_bits_cast(type, x->type, 0) != 0)
        return NULL;
    ct_table table = *lookup->table;
    ct_bits bits[MOST_CONVERTED];
    for (int i = 0; i < table.count; i++)
        bits[i] = ct_bits_cast(type, table.type, table.bits[i]);
    table.type = type;
    table.bits = bits;
    return ct_build_lookup(b, &table, lookup->operands[0]);
}
