/* Constant tables: in the instructions, in the lanes of a warp, or in global memory. */
#include "codegen/machine/graph.h"

enum { WARP = 32 };

static unsigned byte_at(const ct_table *table, int at)
{
    int size = ct_dtype_bytes(table->type);
    return ct_table_at(table, (ct_bits)(at / size)) >> 8 * (at % size) & 0xff;
}

static ct_reg *word_at(ct_machine *m, const ct_table *table, int index)
{
    ct_bits word = 0;
    for (int i = 0; i < 4; i++)
        word |= (ct_bits)byte_at(table, 4 * index + i) << 8 * i;
    return ct_m_const(m, CT_U32, word);
}

static ct_reg *permuted(ct_machine *m, const ct_table *table, ct_reg *position)
{
    int size = ct_dtype_bytes(table->type), per_permute = CT_PERMUTED_BYTES / size;
    /* A nibble for each of the element's bytes. */
    ct_reg *selector = ct_m_with(m, CT_AND, position, per_permute - 1);
    selector = ct_m_with(m, CT_MUL, selector, size == 1 ? 1 : size == 2 ? 0x22 : 0x4444);
    selector = ct_m_with(m, CT_ADD, selector, size == 1 ? 0 : size == 2 ? 0x10 : 0x3210);
    ct_reg *word = ct_permute(m, word_at(m, table, 0), word_at(m, table, 1), selector);
    if (table->count > per_permute)
        word = ct_m_select(m, ct_m_with(m, CT_LT, position, per_permute), word,
                           ct_permute(m, word_at(m, table, 2), word_at(m, table, 3), selector));
    return ct_m_unpack(m, word, table->type, 0);
}

/* A zero follows the last element. The text spells the bytes as MLIR's strings do. */
static ct_reg *address_of(ct_machine *m, const ct_table *table)
{
    for (int i = 0; i < m->tables.count; i++)
        if (ct_tables_equal(m->tables.at[i].table, table))
            return m->tables.at[i].address;
    int size = (table->count + 1) * ct_dtype_bytes(table->type);
    char *text = ct_alloc(m->c, 3 * (size_t)size + 1, 1);
    for (int at = 0; at < size; at++) {
        text[3 * at] = '\\';
        text[3 * at + 1] = "0123456789ABCDEF"[byte_at(table, at) >> 4];
        text[3 * at + 2] = "0123456789ABCDEF"[byte_at(table, at) & 15];
    }
    ct_reg *address = ct_record(m, &(ct_reg){.kind = CT_NODE_TABLE,
                                             .text = text,
                                             .bits = (ct_bits)size,
                                             .type = CT_U64,
                                             .result_count = 1});
    CT_PUSH(m->c, m->tables, ((ct_stored_table){table, address}));
    return address;
}

/* Pure, since it cannot fault and the table never changes. */
static ct_reg *loaded(ct_machine *m, const ct_table *table, ct_reg *position)
{
    int size = ct_dtype_bytes(table->type);
    ct_reg *offset = ct_m_with(m, CT_MUL, ct_m_with(m, CT_MIN, position, table->count), size);
    ct_reg *address = ct_m_binary(m, CT_ADD, address_of(m, table), ct_m_cast(m, CT_U64, offset));
    const char *text = ct_format(m->c, "ld.global.nc.u%d $0, [$1];", 8 * size);
    ct_reg *word = ct_pure_ptx(m, text, size == 8 ? CT_U64 : CT_U32, CT_REGS(address));
    return size == 8 ? ct_retype(m, table->type, word) : ct_m_unpack(m, word, table->type, 0);
}

ct_reg *ct_m_lane_of_table(ct_machine *m, const ct_table *table)
{
    return loaded(m, table, ct_m_with(m, CT_AND, ct_m_thread_id(m), WARP - 1));
}

ct_reg *ct_m_look_up(ct_machine *m, const ct_table *table, ct_table_place place, ct_reg *position,
                     bool is_inside)
{
    ct_bits known;
    if (ct_reg_is_constant(position, &known))
        return ct_m_const(m, table->type, ct_table_at(table, known));
    if (ct_dtype_bits(position->type) == 64)
        position = ct_m_with(m, CT_MIN, ct_m_cast(m, CT_U64, position), table->count);
    position = ct_m_cast(m, CT_U32, position);
    if (place == CT_TABLE_IN_MEMORY)
        return loaded(m, table, position);
    ct_reg *element = place == CT_TABLE_IN_CODE
                          ? permuted(m, table, position)
                          : ct_m_shuffle(m, ct_m_lane_of_table(m, table), position);
    return is_inside ? element
                     : ct_m_select(m, ct_m_with(m, CT_LT, position, table->count), element,
                                   ct_m_const(m, table->type, 0));
}
