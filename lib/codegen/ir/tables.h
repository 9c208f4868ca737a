/* Where a constant table lies for a lookup. */
#ifndef CT_CODEGEN_IR_TABLES_H
#define CT_CODEGEN_IR_TABLES_H

#include "tile_ir/ir.h"

enum { CT_PERMUTED_BYTES = 8 }; /* that one `prmt` chooses from */

typedef enum { CT_TABLE_IN_CODE, CT_TABLE_IN_LANES, CT_TABLE_IN_MEMORY } ct_table_place;

/* All of a warp's threads work on a tile together, so its lookups can be shuffles. A scalar's may
 * be one thread's alone. */
static inline ct_table_place ct_place_of_table(const ct_op *lookup)
{
    int size = ct_dtype_bytes(lookup->table->type), count = lookup->table->count;
    if (size <= 4 && size * count <= CT_PERMUTED_BYTES)
        return CT_TABLE_IN_CODE;
    if (lookup->results[0]->axes.count > 0 && count <= 32)
        return CT_TABLE_IN_LANES;
    return size <= 4 && size * count <= 2 * CT_PERMUTED_BYTES ? CT_TABLE_IN_CODE
                                                              : CT_TABLE_IN_MEMORY;
}

#endif
