/* The layout of the tables in which thread blocks keep their scans of offsets. */
#include "codegen/ir/gpu_ir.h"

const ct_segment_table *ct_segment_table_of(const ct_gpu_kernel *g, int dimension)
{
    for (int i = 0; i < g->segment_tables.count; i++)
        if (g->segment_tables.at[i].dimension == dimension)
            return &g->segment_tables.at[i];
    return NULL;
}

int ct_scanning_warps(const ct_gpu_kernel *g)
{
    const ct_config *config = &g->config;
    return config->threads % CT_WARP ? ct_min(config->threads, CT_WARP)
                                     : ct_consumer_warps(config) + config->producer_warps;
}

int ct_segment_column_offset(const ct_gpu_kernel *g, const ct_segment_table *table,
                             ct_segment_column column)
{
    int rows = 0;
    for (ct_segment_column earlier = 0; earlier < column; earlier++)
        rows += earlier == CT_ENTRY_CUT || earlier == CT_ENTRY_BEFORE ? CT_SEGMENT_ENTRIES + 1
                                                                      : ct_scanning_warps(g);
    return rows * ct_dtype_bytes(table->type);
}

int ct_place_segment_tables(ct_gpu_kernel *g, int end)
{
    for (int i = 0; i < g->segment_tables.count; i++) {
        ct_segment_table *table = &g->segment_tables.at[i];
        table->offset = ct_round_up(end, ct_dtype_bytes(table->type));
        end = table->offset + ct_segment_table_bytes(g, table);
    }
    return end;
}

int ct_segment_table_bytes(const ct_gpu_kernel *g, const ct_segment_table *table)
{
    return ct_segment_column_offset(g, table, table->width ? CT_SEGMENT_COLUMNS : CT_ENTRY_BEFORE);
}
