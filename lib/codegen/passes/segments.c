/* Gives each segmented dimension a table in shared memory. A thread block fills it once, before its
 * first work tile, so the grid is persistent. A launch cannot count a ragged range's tiles, so the
 * scan does that too.
 *
 *     scan_offsets<0> offsets, M by 128
 *     for_tiles { block, start, segment, … = segment_tile<0> offsets 0, M by 128; … }
 *
 * `allocate` or `shared-arrays` places the tables, and `specialise` builds the scans. */
#include "codegen/passes/passes.h"

/* The types' limits leave room to round up to a tile. */
static ct_dtype type_for(const ct_gpu_kernel *g, const ct_op *op)
{
    ct_range limit = ct_facts_of(g->facts, op->operands[1])->range;
    bool fits = limit.lo >= INT32_MIN && limit.hi <= INT32_MAX;
    return fits && !g->key->wide ? CT_U32 : CT_U64;
}

bool ct_add_segment_tables(ct_gpu_kernel *g)
{
    CT_EACH_OP (op, g->kernel->body) {
        if (!ct_reads_offsets(op))
            continue;
        ct_segment_table table = {.dimension = op->index,
                                  .param = op->param,
                                  .width = op->width,
                                  .type = type_for(g, op)};
        CT_PUSH(g->c, g->segment_tables, table);
        g->config.persistent = true;
    }
    return false;
}
