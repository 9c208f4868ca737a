/* Accesses to shared arrays, with no more barriers than keep them from racing. */
#include <string.h>

#include "threads.h"

static const char mixed[] = "mixed", reading[] = "reading";

void declare_shared_arrays(team *t)
{
    generator *g = t->g;
    t->array_count = PICK(int, 0, 1, 1, 2, 2, 3);
    for (shared_array *a = t->arrays; a < t->arrays + t->array_count; a++) {
        *a = (shared_array){.name = new_name(g, "a"), .is_atomic = chance(g, 25)};
        do
            a->type = a->is_atomic ? any_type(g) : pick_type(g);
        while (a->is_atomic && cutile_dtype_bits(a->type) < 16);
        a->size = PICK(int, g->threads, g->threads, g->threads, 2 * g->threads, g->threads + 3,
                       g->threads / 2 + 1, 5, 1500);
        const char *shape = TEXT("%d", a->size);
        if (chance(g, 30)) {
            a->columns = PICK(int, 3, 8, 32);
            shape =
                TEXT("%d, %d", (a->size + a->columns - 1) / a->columns, a->columns + below(g, 2));
        }
        line(g, TEXT("%sshared %s %s[%s];", a->is_atomic ? "atomic " : "",
                     cutile_dtype_name(a->type), a->name, shape));
    }
}

void barrier(team *t)
{
    line(t->g, "barrier();");
    t->uses = (uses){0};
}

uses any_uses(void)
{
    uses all;
    for (int i = 0; i < MAX_SHARED_ARRAYS; i++)
        all.of[i] = mixed;
    return all;
}

static bool covers(const char *whole, const char *part)
{
    return !part || whole == mixed || (whole && strcmp(whole, part) == 0);
}

uses either_uses(uses a, uses b)
{
    for (int i = 0; i < MAX_SHARED_ARRAYS; i++)
        if (!covers(a.of[i], b.of[i]))
            a.of[i] = a.of[i] ? mixed : b.of[i];
    return a;
}

bool uses_within(uses part, uses whole)
{
    for (int i = 0; i < MAX_SHARED_ARRAYS; i++)
        if (!covers(whole.of[i], part.of[i]))
            return false;
    return true;
}

/* False if that takes a barrier, and there can be none here. */
static bool begin_use(team *t, const shared_array *a, const char *kind)
{
    const char **current = &t->uses.of[a - t->arrays];
    if (!covers(kind, *current)) {
        if (!t->company.is_whole_block)
            return false;
        barrier(t);
    }
    *current = kind;
    return true;
}

static const char *element(generator *g, const shared_array *a, const char *index)
{
    if (!a->columns)
        return TEXT("%s[%s]", a->name, index);
    return TEXT("%s[(%s) / %d, (%s) %% %d]", a->name, index, a->columns, index, a->columns);
}

/* Different in each thread. Some are outside the array. */
static const char *own_index(generator *g)
{
    switch (below(g, 10)) {
    case 0:
        return TEXT("%d - " THREAD, g->threads - 1);
    case 1:
        return TEXT("(" THREAD " + %d) %% %d", between(g, 1, 40), g->threads);
    case 2:
        return PICK_TEXT("2 * " THREAD " + 1", THREAD " ^ 1", THREAD " + " THREAD " / 32");
    case 3:
        return TEXT(THREAD " + %d", PICK(int, -1, 1, 3));
    default:
        return THREAD;
    }
}

static const char *any_index(generator *g, const shared_array *a)
{
    int kind = below(g, 10);
    if (kind < 6)
        return own_index(g);
    if (kind == 6)
        return TEXT("%d", between(g, -1, a->size));
    const char *data = integer_expression(g, 0, 1).text;
    return kind == 7 ? TEXT("(i64)%s", data)
                     : TEXT("((i64)%s + " THREAD ") %% %d", data, a->size + 2);
}

static const char *guard(generator *g)
{
    return chance(g, 25) ? TEXT("if (%s) ", condition(g, 0, 1).text) : "";
}

/* Atomic additions flush subnormal floats, so an atomic array holds none. */
static const char *content(generator *g, const shared_array *a)
{
    value v = expression(g, 0, below(g, 3));
    return (a->is_atomic && is_float(a->type) ? tame(g, v, a->type, 3) : v).text;
}

/* Lets some of the thread's own statements, branches and loops included, read `place`. */
static void lend(generator *g, const shared_array *a, const char *place)
{
    value held = {place, a->type, 0, INFINITY, false};
    if (chance(g, 60) || g->scope.variable_count == MAX_VARIABLES) {
        declare(g, held);
        return;
    }
    int first = g->scope.variable_count;
    add_variable(g, held);
    statements(g, between(g, 1, 2));
    g->scope.variable_count = first;
}

static void use_own_element(team *t, const shared_array *a)
{
    generator *g = t->g;
    const char *index = own_index(g), *place = element(g, a, index);
    if (!begin_use(t, a, index))
        return;
    const char *prefix = guard(g);
    line(g, TEXT("%s%s = %s;", prefix, place, content(g, a)));
    if (a->is_atomic && chance(g, 60)) {
        const char *name = PICK_TEXT("add", "min", "max", "exchange", "cas");
        declare(g, (value){TEXT("atomic_%s(%s, %s%s)", name, place,
                                strcmp(name, "cas") ? "" : "2, ", content(g, a)),
                           a->type, 0, INFINITY, false});
    } else if (chance(g, 30)) {
        lend(g, a, place);
    }
}

static void fill_together(team *t, const shared_array *a)
{
    generator *g = t->g;
    if (!begin_use(t, a, "filling"))
        return;
    const char *name = new_name(g, "j"), *type = PICK_TEXT("int", "i32");
    scope outer = open_block(g, TEXT("for (%s %s = " THREAD "; %s < %d; %s += %d)", type, name,
                                     name, a->size + between(g, -2, 2), name, g->threads));
    add_variable(g, result(TEXT("((i64)%s)", name), CUTILE_I64, 0, a->size + 2));
    line(g, TEXT("%s = %s;", element(g, a, name), content(g, a)));
    close_block(g, &outer);
}

/* One kind of update, whose order does not matter. */
static void update_together(team *t, const shared_array *a)
{
    generator *g = t->g;
    const char *operation =
        !is_float(a->type)
            ? PICK_TEXT("+=", "-=", "&=", "|=", "^=", "atomic_add", "atomic_min", "atomic_max")
        : cutile_dtype_bits(a->type) >= 32
            ? PICK_TEXT("+=", "atomic_add", "atomic_min", "atomic_max")
            : PICK_TEXT("atomic_min", "atomic_max");
    if (!begin_use(t, a, operation))
        return;
    const char *prefix = guard(g), *place = element(g, a, any_index(g, a));
    const char *operand = TEXT("(%s)%s", cutile_dtype_name(a->type), content(g, a));
    line(g, operation[0] == 'a' ? TEXT("%s%s(%s, %s);", prefix, operation, place, operand)
                                : TEXT("%s%s %s %s;", prefix, place, operation, operand));
}

/* One thread's value, which all then agree on. */
static void broadcast(team *t, const shared_array *a)
{
    generator *g = t->g;
    const char *place = element(g, a, TEXT("%d", below(g, a->size))), *name = new_name(g, "sent");
    int sender = below(g, g->threads);
    begin_use(t, a, name);
    line(g, TEXT("if (" THREAD " == %d) %s = %s;", sender, place, content(g, a)));
    begin_use(t, a, reading);
    line(g, TEXT("int %s = (i32)%s;", name, place));
    add_variable(g, result(name, CUTILE_I64, 0, INFINITY));
    /* The proof would have to see that no later update disturbs the read. */
    if (!a->is_atomic)
        agree(t, name, true);
}

/* A reduction in either order, or a scan. */
static void combine_in_steps(team *t, const shared_array *a)
{
    generator *g = t->g;
    const char *d = new_name(g, "d"), *type = PICK_TEXT("int", "i32");
    const char *own = element(g, a, THREAD), *other = element(g, a, TEXT(THREAD " + %s", d));
    const char *combined = is_float(a->type) || chance(g, 30) ? TEXT("max(%s, %s)", own, other)
                                                              : TEXT("%s + 3 * %s", own, other);
    int kind = below(g, 3);
    scope outer = open_block(
        g, kind == 0
               ? TEXT("for (%s %s = %d; %s > 0; %s /= 2)", type, d, (g->threads + 1) / 2, d, d)
               : TEXT("for (%s %s = 1; %s <= %d; %s *= 2)", type, d, d, g->threads, d));
    barrier(t);
    if (kind == 2) {
        line(g, TEXT("auto next = %s;", combined));
        barrier(t);
        line(g, TEXT("%s = next;", own));
    } else {
        line(g, TEXT(kind == 0 ? "if (" THREAD " < %s) %s = %s;"
                               : "if (" THREAD " %% (2 * %s) == 0) %s = %s;",
                     d, own, combined));
    }
    close_block(g, &outer);
    t->uses.of[a - t->arrays] = mixed;
}

void shared_statement(team *t)
{
    generator *g = t->g;
    const shared_array *a = &t->arrays[below(g, t->array_count)];
    int kind = below(g, 20);
    if (a->is_atomic && kind < 10)
        update_together(t, a);
    else if (kind < 8 || (kind >= 10 && kind < 13))
        use_own_element(t, a);
    else if (kind < 10 && t->company.is_whole_block)
        combine_in_steps(t, a);
    else if (kind >= 13 && kind < 15)
        fill_together(t, a);
    else if (kind >= 15 && kind < 17 && t->company.is_whole_block)
        broadcast(t, a);
    if ((kind >= 17 || chance(g, 60)) && begin_use(t, a, reading))
        lend(g, a, element(g, a, any_index(g, a)));
}
