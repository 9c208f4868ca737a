/* Which line is being recorded, and which variables a debugger sees there. */
#include "codegen/machine/graph.h"

#include <string.h>

enum { MAX_VISIBLE_VARIABLES = 256 }; /* LLVM and debuggers recurse over their nested scopes */

static void find_lines(ct_machine *m)
{
    uint32_t start = 0;
    for (const ct_source *file = ct_compilation_source(m->c); file; file = file->next) {
        CT_PUSH(m->c, m->first_lines, m->line_starts.count + 1);
        CT_PUSH(m->c, m->line_starts, start);
        for (size_t at = 0; at < file->length; at++)
            if (file->text[at] == '\n')
                CT_PUSH(m->c, m->line_starts, start + (uint32_t)at + 1);
        start += (uint32_t)file->length + 1;
    }
}

int ct_line_of(ct_machine *m, ct_loc loc)
{
    if (m->line_starts.count == 0)
        find_lines(m);
    int low = 0, high = m->line_starts.count;
    while (high - low > 1) {
        int middle = low + (high - low) / 2;
        *(m->line_starts.at[middle] <= loc.offset ? &low : &high) = middle;
    }
    return low + 1;
}

static int innermost_variable(const ct_machine *m)
{
    return m->watched.count ? m->watched.at[m->watched.count - 1] : -1;
}

/* A line keeps to one scope, as a breakpoint stops once in each. */
void ct_m_locate(ct_machine *m, ct_loc loc)
{
    if (!loc.length)
        return;
    m->loc = loc;
    int line = m->options.source_path ? ct_line_of(m, loc) : 0;
    if (line != m->site.line)
        m->site = (ct_site){line, innermost_variable(m)};
}

/* Debuggers lack the narrow floats, and print bytes as characters. */
static ct_dtype shown_type(ct_dtype type)
{
    if (ct_dtype_is_float(type))
        return type == CT_F64 ? CT_F64 : CT_F32;
    return type != CT_BOOL && ct_dtype_bits(type) < 32 ? CT_I32 : type;
}

static bool can_hold(const ct_m_variable *variable, const char *name, const ct_reg *x)
{
    return variable->type == shown_type(x->type) && strcmp(variable->name, name) == 0;
}

void ct_m_watch(ct_machine *m, int index, const char *name, ct_reg *x)
{
    if (!m->options.debug || index > m->watched.count || index >= MAX_VISIBLE_VARIABLES)
        return;
    /* The end of a scope may have been in code that was removed. */
    if (!x ||
        (index < m->watched.count && !can_hold(&m->variables.at[m->watched.at[index]], name, x)))
        m->watched.count = index;
    if (!x)
        return;
    if (index == m->watched.count) {
        ct_m_variable declared = {name, shown_type(x->type), m->site.line, innermost_variable(m)};
        CT_PUSH(m->c, m->watched, m->variables.count);
        CT_PUSH(m->c, m->variables, declared);
    }
    ct_dtype type = m->variables.at[m->watched.at[index]].type;
    x = ct_m_cast(m, type == CT_BOOL ? CT_U32 : type, x);
    ct_record(m, &(ct_reg){.kind = CT_NODE_WATCH,
                           .effect = CT_NODE_EFFECT,
                           .bits = (ct_bits)m->watched.at[index],
                           .operand_count = 1,
                           .operands = &x});
}
