/* The generics that stand for a kernel's `by auto` widths. */
#include <string.h>

#include "parse/ast.h"
#include "parse/report.h"

bool ct_is_auto(const ct_expr *expr)
{
    return expr && expr->kind == CT_EXPR_AUTO;
}

static bool has_fn_generic(const ct_definition *kernel)
{
    for (int i = 0; i < kernel->generics.count; i++)
        if (kernel->generics.at[i]->kind == CT_DECL_FN_GENERIC)
            return true;
    return false;
}

typedef CT_LIST(ct_definition *) definitions;

static void reach(ct_compilation *c, const ct_definition *kernel, ct_definition *const *functions,
                  int count, definitions *reached)
{
    for (int i = 0; i < count; i++) {
        if (functions[i]->reached_from == kernel)
            continue;
        functions[i]->reached_from = kernel;
        CT_PUSH(c, *reached, functions[i]);
    }
}

static void collect(ct_compilation *c, const struct ct_unit *unit, ct_definition *kernel)
{
    if (kernel->kind != CT_TILE_KERNEL)
        return;
    definitions reached = {0};
    reach(c, kernel, kernel->callees.at, kernel->callees.count, &reached);
    for (int i = 0; i < reached.count; i++)
        reach(c, kernel, reached.at[i]->callees.at, reached.at[i]->callees.count, &reached);
    /* A define can set a `fn` generic to any function. */
    if (has_fn_generic(kernel))
        reach(c, kernel, unit->functions.at, unit->functions.count, &reached);

    int room = CT_MAX_GENERICS - kernel->generics.count;
    for (int i = 0; i < reached.count && kernel->auto_ranges.count <= room; i++)
        for (int r = 0; r < reached.at[i]->auto_ranges.count; r++)
            CT_PUSH(c, kernel->auto_ranges, reached.at[i]->auto_ranges.at[r]);
    if (kernel->auto_ranges.count > room &&
        ct_source_error(c, kernel->loc,
                        "'%s' has too many generics: the limit is %d, and each 'by auto' that it "
                        "can reach is one; let ranges share a width, as in '<int B = auto>' and "
                        "'by B'",
                        kernel->name->text, CT_MAX_GENERICS))
        ct_report(c, CT_NOTE, kernel->auto_ranges.at[room]->width->loc,
                  "this is the first that does not fit");
}

void ct_collect_auto_ranges(ct_compilation *c, const struct ct_unit *unit)
{
    bool functions_have_auto = false;
    for (int i = 0; i < unit->functions.count; i++)
        functions_have_auto |= unit->functions.at[i]->auto_ranges.count > 0;
    for (int i = 0; i < unit->kernels.count; i++)
        if (functions_have_auto || unit->kernels.at[i]->auto_ranges.count > 0)
            collect(c, unit, unit->kernels.at[i]);
}

int ct_width_generic(const ct_definition *kernel, const ct_decl *range)
{
    for (int i = 0; i < kernel->auto_ranges.count; i++)
        if (kernel->auto_ranges.at[i] == range)
            return kernel->generics.count + i;
    return -1;
}

ct_generic ct_describe_auto_range(ct_compilation *c, const ct_definition *kernel, int index)
{
    const ct_decl *range = kernel->auto_ranges.at[index];
    int number = 1;
    for (int i = 0; i < index; i++)
        number += strcmp(kernel->auto_ranges.at[i]->name->text, range->name->text) == 0;
    const char *name = ct_format(c, "width.%s", range->name->text);
    return (ct_generic){.name = number > 1 ? ct_format(c, "%s.%d", name, number) : name,
                        .loc = range->width->loc,
                        .kind = CT_GENERIC_INT,
                        .has_default = true,
                        .is_auto = true};
}
