/* isl finds an integer point of the linear constraints assumed so far. A disjunction is split only
 * when that point breaks it, so those that do not matter cost nothing. */
#include "partition/solver.h"

#include "partition/integer.h"

#include <isl/ctx.h>
#include <isl/mat.h>
#include <isl/options.h>
#include <isl/point.h>
#include <isl/set.h>
#include <isl/space.h>
#include <isl/val.h>

enum {
    MAX_QUERY_STEPS = 1500,
    MAX_ISL_OPERATIONS = 1000000, /* in one small query */
    FEW_COLUMNS = 32,
    FEW_STEPS = 100,
    MAX_SPLIT_DEPTH = 200,
};

struct ct_solver {
    ct_logic *l;
    int steps_left;

    /* One query. Nothing is taken from the arena while `isl` lives, so no jump can leak it. */
    isl_ctx *isl;
    bool smallest;
    int column_limit, query_steps, formula_count, wide_factors;
    ct_point *point;
    ct_formulas roots;
    ct_formulas assumed; /* a stack */
};

ct_solver *ct_solver_create(ct_logic *l)
{
    ct_solver *s = CT_NEW(l->c, ct_solver);
    s->l = l;
    return s;
}

void ct_solver_allow(ct_solver *s, int steps)
{
    s->steps_left = steps;
}

int ct_solver_steps_left(const ct_solver *s)
{
    return s->steps_left;
}

static void reach_sum(ct_solver *s, const ct_sum *sum)
{
    for (int i = 0; i < sum->count && s->point->count < s->column_limit; i++) {
        ct_var *var = sum->addends[i].var;
        s->wide_factors += sum->addends[i].factor != (int32_t)sum->addends[i].factor;
        if (var->query != s->l->queries) {
            var->query = s->l->queries;
            s->point->vars[s->point->count++] = var;
        }
    }
}

static void reach_formula(ct_solver *s, ct_formula *formula)
{
    if (formula->solving.query == s->l->queries)
        return;
    formula->solving.query = s->l->queries;
    formula->solving.failures = 0;
    s->formula_count++;
    if (formula->sum) {
        reach_sum(s, formula->sum);
    } else if (formula->parts[0]) {
        reach_formula(s, formula->parts[0]);
        reach_formula(s, formula->parts[1]);
    }
}

static void add_root(ct_solver *s, ct_formula *formula)
{
    if (!formula || formula->kind == CT_TRUE)
        return;
    CT_PUSH(s->l->c, s->roots, formula);
    reach_formula(s, formula);
}

/* Inputs come first, then places: the order in which a point is made small. */
static void number_columns(ct_point *point)
{
    for (int i = 1; i < point->count; i++) {
        ct_var *var = point->vars[i];
        int at = i;
        for (; at > 0; at--) {
            const ct_var *before = point->vars[at - 1];
            if (before->key.kind != var->key.kind ? before->key.kind < var->key.kind
                                                  : before->id < var->id)
                break;
            point->vars[at] = point->vars[at - 1];
        }
        point->vars[at] = var;
    }
    for (int i = 0; i < point->count; i++)
        point->vars[i]->column = i;
}

static void add_facts_about(ct_solver *s, int place)
{
    ct_var *var = s->point->vars[place];
    add_root(s, var->definition);
    for (int i = 0; i < place; i++)
        add_root(s, ct_relate(s->l, s->point->vars[i], var));
    if (var->key.kind != CT_VAR_PRODUCT)
        return;
    ct_formula *facts = ct_product_facts(s->l, var);
    add_root(s, facts);
    /* These seldom decide anything, so they are split last. */
    facts->solving.failures = -1;
    for (int i = 0; facts->kind == CT_BOTH && i < 2; i++)
        facts->parts[i]->solving.failures = -1;
}

static void gather(ct_solver *s, const ct_formulas *formulas)
{
    ct_point *point = s->point;
    s->l->queries++;
    s->roots.count = s->formula_count = s->wide_factors = point->count = 0;
    for (int i = 0, described = 0; i < formulas->count; i++) {
        add_root(s, formulas->at[i]);
        while (described < point->count)
            add_facts_about(s, described++);
    }
    number_columns(point);
    if (s->assumed.capacity < s->formula_count) {
        s->assumed.capacity = 2 * s->formula_count;
        s->assumed.at = CT_NEW_ARRAY(s->l->c, ct_formula *, s->assumed.capacity);
    }
}

bool ct_evaluate_sum(const ct_point *point, const ct_sum *sum, ct_wide *value)
{
    *value = sum->constant;
    for (int i = 0; i < sum->count; i++) {
        const ct_var *var = sum->addends[i].var;
        ct_wide part;
        if (var->column >= point->count || point->vars[var->column] != var ||
            __builtin_mul_overflow(sum->addends[i].factor, point->values[var->column], &part) ||
            __builtin_add_overflow(*value, part, value))
            return false;
    }
    return true;
}

/* A constraint with a variable that got no column is dropped, which can only add points. */
static bool has_columns(const ct_solver *s, const ct_sum *sum)
{
    for (int i = 0; i < sum->count; i++)
        if (sum->addends[i].var->query != s->l->queries)
            return false;
    return true;
}

static bool holds(ct_solver *s, ct_formula *formula)
{
    if (formula->solving.checked_at == s->l->points)
        return formula->solving.holds;
    bool result = formula->kind == CT_TRUE;
    ct_wide value;
    if (formula->sum)
        result =
            !has_columns(s, formula->sum) || (ct_evaluate_sum(s->point, formula->sum, &value) &&
                                              (formula->kind == CT_ZERO ? value == 0 : value >= 0));
    else if (formula->kind == CT_BOTH)
        result = holds(s, formula->parts[0]) && holds(s, formula->parts[1]);
    else if (formula->kind == CT_EITHER)
        result = holds(s, formula->parts[0]) || holds(s, formula->parts[1]);
    formula->solving.checked_at = s->l->points;
    formula->solving.holds = result;
    return result;
}

/* False on a contradiction that needs no arithmetic to see. */
static bool assume(ct_solver *s, ct_formula *formula)
{
    if (formula->solving.is_assumed)
        return true;
    if (formula->kind == CT_FALSE || (formula->negation && formula->negation->solving.is_assumed))
        return false;
    formula->solving.is_assumed = true;
    s->assumed.at[s->assumed.count++] = formula;
    return formula->kind != CT_BOTH ||
           (assume(s, formula->parts[0]) && assume(s, formula->parts[1]));
}

static void retract(ct_solver *s, int count)
{
    while (s->assumed.count > count)
        s->assumed.at[--s->assumed.count]->solving.is_assumed = false;
}

static ct_wide size_of(ct_wide value)
{
    return value < 0 ? -value : value;
}

static isl_val *to_isl(ct_solver *s, ct_wide value)
{
    uint64_t chunks[] = {(uint64_t)size_of(value), (uint64_t)(size_of(value) >> 64)};
    isl_val *size = isl_val_int_from_chunks(s->isl, 2, sizeof chunks[0], chunks);
    return value < 0 ? isl_val_neg(size) : size;
}

static isl_mat *set_element(ct_solver *s, isl_mat *matrix, int row, int column, ct_wide value)
{
    if (size_of(value) <= INT32_MAX)
        return isl_mat_set_element_si(matrix, row, column, (int)value);
    return isl_mat_set_element_val(matrix, row, column, to_isl(s, value));
}

static bool is_row(const ct_solver *s, const ct_formula *formula, ct_formula_kind kind)
{
    return formula->kind == kind && has_columns(s, formula->sum);
}

/* The assumed constraints of one kind, after `blank_rows` rows of zeros. */
static isl_mat *constraint_matrix(ct_solver *s, ct_formula_kind kind, int blank_rows)
{
    int rows = blank_rows;
    for (int i = 0; i < s->assumed.count; i++)
        rows += is_row(s, s->assumed.at[i], kind);
    isl_mat *matrix = isl_mat_alloc(s->isl, (unsigned)rows, 1U + (unsigned)s->point->count);
    for (int row = 0; row < rows; row++)
        for (int column = 0; column <= s->point->count; column++)
            matrix = isl_mat_set_element_si(matrix, row, column, 0);
    for (int i = 0, row = blank_rows; i < s->assumed.count; i++) {
        if (!is_row(s, s->assumed.at[i], kind))
            continue;
        const ct_sum *sum = s->assumed.at[i]->sum;
        matrix = set_element(s, matrix, row, 0, sum->constant);
        for (int j = 0; j < sum->count; j++)
            matrix = set_element(s, matrix, row, 1 + sum->addends[j].var->column,
                                 sum->addends[j].factor);
        row++;
    }
    return matrix;
}

static isl_basic_set *assumed_set(ct_solver *s)
{
    int count = s->point->count;
    isl_mat *equalities = constraint_matrix(s, CT_ZERO, 0);
    isl_mat *inequalities = constraint_matrix(s, CT_NOT_NEGATIVE, 2 * count);
    for (int i = 0; i < count; i++) {
        ct_interval range = s->point->vars[i]->range;
        if (range.lo > -CT_UNBOUNDED) {
            inequalities = set_element(s, inequalities, 2 * i, 0, -range.lo);
            inequalities = set_element(s, inequalities, 2 * i, 1 + i, 1);
        }
        if (range.hi < CT_UNBOUNDED) {
            inequalities = set_element(s, inequalities, 2 * i + 1, 0, range.hi);
            inequalities = set_element(s, inequalities, 2 * i + 1, 1 + i, -1);
        }
    }
    isl_space *space = isl_space_set_alloc(s->isl, 0, (unsigned)count);
    return isl_basic_set_from_constraint_matrices(space, equalities, inequalities, isl_dim_cst,
                                                  isl_dim_set, isl_dim_param, isl_dim_div);
}

static bool read_coordinate(isl_point *from, int column, ct_wide *value)
{
    uint64_t chunks[2] = {0, 0};
    isl_val *coordinate = isl_point_get_coordinate_val(from, isl_dim_set, column);
    bool fits = coordinate && isl_val_n_abs_num_chunks(coordinate, sizeof chunks[0]) <= 2 &&
                isl_val_get_abs_num_chunks(coordinate, sizeof chunks[0], chunks) == isl_stat_ok &&
                chunks[1] >> 62 == 0;
    if (fits)
        *value = ((ct_wide)chunks[1] << 64 | chunks[0]) * isl_val_sgn(coordinate);
    isl_val_free(coordinate);
    return fits;
}

/* Frees `from`. */
static ct_verdict read_point(ct_solver *s, isl_point *from)
{
    ct_verdict verdict = CT_POSSIBLE;
    if (!from || isl_ctx_last_error(s->isl) != isl_error_none)
        verdict = CT_UNDECIDED;
    else if (isl_point_is_void(from) == isl_bool_true)
        verdict = CT_IMPOSSIBLE;
    for (int i = 0; i < s->point->count && verdict == CT_POSSIBLE; i++)
        if (!read_coordinate(from, i, &s->point->values[i]))
            verdict = CT_UNDECIDED;
    isl_point_free(from);
    s->l->points++;
    return verdict;
}

/* Frees `set`. */
static ct_verdict find_point(ct_solver *s, isl_basic_set *set)
{
    if (s->steps_left <= 0 || s->query_steps++ >= MAX_QUERY_STEPS) {
        isl_basic_set_free(set);
        return CT_UNDECIDED;
    }
    /* A witness is only an explanation, so its search gives up sooner on a large problem. */
    s->steps_left -= s->smallest ? 1 + s->point->count * s->point->count / 200 : 1;
    return read_point(s, isl_basic_set_sample_point(set));
}

static isl_basic_set *limit_size(ct_solver *s, isl_basic_set *set, int column, ct_wide size)
{
    set = isl_basic_set_lower_bound_val(set, isl_dim_set, (unsigned)column, to_isl(s, -size));
    return isl_basic_set_upper_bound_val(set, isl_dim_set, (unsigned)column, to_isl(s, size));
}

/* Brings each input and place in turn as near to zero as it goes, by bisection.
 * isl's own lexmin is no use here: its cuts can grow numbers faster than it counts operations. */
static ct_verdict shrink_point(ct_solver *s)
{
    const ct_point *point = s->point;
    isl_basic_set *set = assumed_set(s);
    ct_verdict verdict = CT_POSSIBLE;
    for (int i = 0; i < point->count && point->vars[i]->key.kind <= CT_VAR_PLACE; i++) {
        ct_wide least = point->vars[i]->range.lo > 0 ? point->vars[i]->range.lo : 0;
        /* The first try is just below the sample, which is often the smallest already. */
        for (int tries = 0; verdict != CT_UNDECIDED && least < size_of(point->values[i]); tries++) {
            ct_wide most = size_of(point->values[i]) - 1;
            ct_wide size = tries == 0 ? most : tries == 1 ? least : (least + most) / 2;
            verdict = find_point(s, limit_size(s, isl_basic_set_copy(set), i, size));
            if (verdict == CT_IMPOSSIBLE)
                least = size + 1;
        }
        set = limit_size(s, set, i, size_of(point->values[i]));
    }
    isl_basic_set_free(set);
    return verdict == CT_UNDECIDED ? verdict : CT_POSSIBLE;
}

/* Prefers one that has failed before: splitting first on what matters keeps the search small. */
static ct_formula *broken_disjunction(ct_solver *s)
{
    ct_formula *best = NULL;
    for (int i = 0; i < s->assumed.count; i++) {
        ct_formula *formula = s->assumed.at[i];
        if (formula->kind == CT_EITHER && !formula->solving.is_split && !holds(s, formula) &&
            (!best || formula->solving.failures > best->solving.failures))
            best = formula;
    }
    return best;
}

static ct_verdict search(ct_solver *s, int depth);

static ct_verdict try_cases(ct_solver *s, ct_formula *formula, int depth)
{
    if (s->query_steps >= MAX_QUERY_STEPS || depth == MAX_SPLIT_DEPTH)
        return CT_UNDECIDED;
    if (formula->kind == CT_EITHER) {
        ct_verdict verdict = try_cases(s, formula->parts[0], depth + 1);
        return verdict == CT_IMPOSSIBLE ? try_cases(s, formula->parts[1], depth + 1) : verdict;
    }
    int count = s->assumed.count;
    ct_verdict verdict = CT_IMPOSSIBLE;
    if (assume(s, formula))
        verdict = search(s, depth + 1);
    else
        s->query_steps++;
    retract(s, count);
    return verdict;
}

static ct_verdict search(ct_solver *s, int depth)
{
    ct_verdict verdict = find_point(s, assumed_set(s));
    ct_formula *broken = verdict == CT_POSSIBLE ? broken_disjunction(s) : NULL;
    if (verdict == CT_POSSIBLE && !broken && s->smallest) {
        verdict = shrink_point(s);
        broken = verdict == CT_POSSIBLE ? broken_disjunction(s) : NULL;
    }
    if (!broken)
        return verdict;
    int steps_before = s->query_steps;
    broken->solving.is_split = true;
    verdict = try_cases(s, broken, depth);
    broken->solving.is_split = false;
    if (verdict == CT_IMPOSSIBLE)
        broken->solving.failures += s->query_steps - steps_before <= 4 ? 4 : 1;
    return verdict;
}

/* isl counts a pivot as one operation, however large the tableau and its numbers. */
static unsigned long operations_allowed(const ct_solver *s)
{
    unsigned long size = (unsigned long)s->point->count, digits = (unsigned long)s->wide_factors;
    unsigned long allowed = MAX_ISL_OPERATIONS / (s->steps_left < FEW_STEPS ? 16 : 1);
    return allowed / (1 + size * size / 1000) / (1 + digits * digits / 16);
}

static ct_verdict search_with_isl(ct_solver *s)
{
    s->isl = isl_ctx_alloc();
    if (!s->isl)
        return CT_UNDECIDED;
    isl_options_set_on_error(s->isl, ISL_ON_ERROR_CONTINUE);
    isl_ctx_set_max_operations(s->isl, 1 + operations_allowed(s));
    ct_verdict verdict = search(s, 0);
    /* A query that exhausts isl costs as much as the longest search. */
    if (verdict == CT_UNDECIDED && s->query_steps < MAX_QUERY_STEPS)
        s->steps_left -= MAX_QUERY_STEPS - s->query_steps;
    isl_ctx_free(s->isl);
    return verdict;
}

static ct_verdict solve_within(ct_solver *s, const ct_formulas *formulas, int column_limit)
{
    if (s->steps_left <= 0)
        return CT_UNDECIDED;
    s->column_limit = column_limit;
    s->query_steps = 0;
    gather(s, formulas);
    bool consistent = true;
    for (int i = 0; i < s->roots.count && consistent; i++)
        consistent = assume(s, s->roots.at[i]);
    ct_verdict verdict = consistent ? search_with_isl(s) : CT_IMPOSSIBLE;
    retract(s, 0);
    return verdict;
}

ct_verdict ct_solve(ct_solver *s, const ct_formulas *formulas, bool smallest, ct_point *point)
{
    for (int i = 0; i < formulas->count; i++)
        if (formulas->at[i]->kind == CT_FALSE)
            return CT_IMPOSSIBLE;
    s->point = point;
    s->smallest = smallest;
    /* The nearest variables often settle it, however involved the rest may be. */
    if (!smallest) {
        ct_verdict verdict = solve_within(s, formulas, FEW_COLUMNS);
        if (verdict == CT_IMPOSSIBLE || point->count < FEW_COLUMNS)
            return verdict;
    }
    return solve_within(s, formulas, CT_MAX_COLUMNS);
}
