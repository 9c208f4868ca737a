/* What the parts of lowering share. Lowering walks one kernel's syntax tree with its generics set,
 * checks types and axes, inlines calls and builds tile IR, all in one pass.
 *
 * After an error, the faulty expression is CT_IS_INVALID (or a NULL value), and whatever uses it
 * stays silent, so that the walk goes on to report other errors. */
#ifndef CT_PARSE_LOWER_H
#define CT_PARSE_LOWER_H

#include "parse/ast.h"
#include "parse/report.h"
#include "parse/source_limits.h"
#include "tile_ir/builder.h"

typedef struct {
    ct_value *number, *start, *end;
} ct_segment;

typedef struct {
    ct_value *lo, *hi;
    int64_t width;          /* 1 without `by` */
    uint32_t auto_generics; /* that the width follows */
    ct_segment segment;     /* that it is; else NULLs */
} ct_range;

/* The part of a range that this block or iteration covers. */
typedef struct {
    ct_axis *axis; /* NULL for a scalar index */
    ct_value *start, *end, *block;
    ct_value *lane;     /* of a thread's own index; else NULL */
    ct_segment segment; /* that it is or lies in; else NULLs */
} ct_span;

/* The value of a struct, which never changes. */
typedef struct {
    const ct_struct *type;
    ct_value *const *leaves;
} ct_fields;

/* A constant table, with fewer indices than dimensions. */
typedef struct {
    const ct_decl *decl;
    int count;
    ct_value *indices[CT_MAX_RANK];
} ct_table_row;

/* What an expression or a name stands for. */
typedef struct {
    enum {
        CT_IS_INVALID,
        CT_IS_NOTHING, /* such as the result of a void function */
        CT_IS_LITERAL, /* its use gives it a type */
        CT_IS_VALUE,
        CT_IS_TENSOR,
        CT_IS_STEP, /* of a thread's loop with a width: it has a span, and no value */
        CT_IS_TYPE,
        CT_IS_FUNCTION,
        CT_IS_STRUCT,
        CT_IS_STRUCT_TYPE,
        CT_IS_TABLE,
    } kind;
    uint32_t auto_generics; /* that its expression follows; only ct_lower_expr sets this */
    ct_loc loc;
    union {
        const ct_literal *literal;
        ct_value *value;
        int param;
        ct_dtype type;
        const ct_name *function;
        const ct_fields *fields;
        const ct_table_row *row;
        const ct_struct *structure;
    };
    const ct_span *span; /* if the value is an axis or a scalar index itself */
} ct_operand;

/* One enclosing tile condition. */
typedef struct ct_mask {
    const struct ct_mask *outer;
    ct_value *condition;
    bool is_negated;
} ct_mask;

typedef struct ct_branch ct_branch;

/* What one declaration holds now. Lowering also makes hidden ones, for jumps and results. */
typedef struct ct_variable {
    const ct_decl *decl; /* NULL if hidden */
    ct_operand held;
    /* Of a declared struct, whose `held` then gives only its type: see ct_read_variable. */
    struct ct_variable **leaves;
    bool is_mutable;
    int serial;             /* in order of creation */
    const ct_mask *mask;    /* in force at its declaration */
    uint32_t auto_generics; /* that any of its values so far follows */
    int watch_number;       /* its WATCH ops' index plus one, or 0 */
    const ct_branch *logged_in;
    const ct_stmt *carried_by; /* the loop whose entry is being prepared, if that may change it */
} ct_variable;

typedef struct {
    ct_variable *variable;
    ct_operand before, after;
    const ct_branch *was_logged_in;
} ct_change;

/* The changes to outer variables in one arm of a choice, or in a loop's body. */
struct ct_branch {
    ct_branch *outer;
    int first_serial;
    CT_LIST(ct_change) changes;
};

/* A jump only clears flags; the statements that it skips are nested under a test of one. */
typedef struct ct_loop {
    struct ct_loop *outer;
    const ct_stmt *stmt;
    const ct_mask *mask;
    ct_variable *again;      /* cleared by break and return */
    ct_variable *proceeding; /* cleared by those, and by continue */
    bool breaks, returns;
} ct_loop;

/* The kernel, or one inlined call. */
typedef struct ct_frame {
    struct ct_frame *caller;
    const ct_definition *definition; /* NULL for the file's constants */
    ct_loc call_loc;
    int depth, first_axis;
    ct_variable **slots;
    const ct_mask *mask;
    ct_loop *loop;
    ct_variable *running; /* cleared by return */
    ct_variable *result;
} ct_frame;

typedef enum { CT_PLAIN, CT_WATCHED, CT_CHECKED } ct_instrumentation;

typedef struct {
    ct_compilation *c;
    ct_kernel *kernel;
    ct_builder b;
    ct_frame *frame;
    const ct_mask *mask;
    ct_branch *branch;
    bool has_failed, in_combiner, in_body;
    ct_instrumentation instrumentation;
    int depth, inlined_nodes, variable_count, watched_count, table_values;
    int64_t shared_bytes;
    CT_LIST(uint8_t) origins; /* by value id; see ct_origin_of */

    /* Constants are folded as they are built, so what follows an auto generic is tracked here. */
    const ct_definition *root;  /* the kernel; NULL for the file's constants */
    const ct_binding *bindings; /* of its generics */
    uint32_t followed;          /* by the names read so far in this expression */
    uint32_t deciding;          /* by conditions, which may have skipped an assignment... */
    int decided_variables;      /* ...to a variable with a serial below this */
} ct_lowering;

/* How control can leave a statement. */
typedef struct {
    bool falls_through, jumps;
} ct_flow;

#define CT_FALLS_THROUGH ((ct_flow){.falls_through = true})

/* ---- lowering.c: errors, limits, frames and variables ---- */

/* Starts lowering into `kernel`, in `frame`, which it initialises. */
void ct_begin_lowering(ct_lowering *l, ct_kernel *kernel, ct_frame *frame,
                       const ct_definition *definition);
void ct_enter_frame(ct_lowering *l, ct_frame *frame, const ct_definition *definition, ct_loc call);
/* Reports an error, with the calls that led to it, and gives an invalid operand. */
ct_operand ct_error(ct_lowering *l, ct_loc loc, const char *format, ...) CT_PRINTF(3, 4);
/* Such as "m, n", and "(m, n)". */
const char *ct_list_axes(ct_lowering *l, const ct_axes *axes);
const char *ct_describe_axes(ct_lowering *l, const ct_axes *axes);
/* Brackets a recursive step, and enforces the limits; the matching call is `l->depth--`. */
void ct_step_in(ct_lowering *l, ct_loc loc);
/* The builder, set to give its next ops this location. */
ct_builder *ct_at(ct_lowering *l, ct_loc loc);
bool ct_check_tile_size(ct_lowering *l, ct_loc loc, const ct_axes *axes);

ct_variable *ct_hidden_variable(ct_lowering *l, ct_operand held);
ct_variable *ct_new_variable(ct_lowering *l, const ct_decl *decl, ct_operand held);
/* The same, and its name now stands for it. */
ct_variable *ct_declare(ct_lowering *l, const ct_decl *decl, ct_operand held);
/* Changes a variable at every position, whatever the mask. */
void ct_set_variable(ct_lowering *l, ct_variable *variable, ct_operand held);
void ct_begin_branch(ct_lowering *l, ct_branch *branch);
/* Undoes the branch's changes, and leaves them listed. */
void ct_end_branch(ct_lowering *l, ct_branch *branch);

/* Records that the expression being lowered reads `variable`. */
void ct_follow_variable(ct_lowering *l, const ct_variable *variable);
/* Records that `test` chooses which statements or operands take effect. */
void ct_follow_condition(ct_lowering *l, ct_operand test);

/* Where the tile conditions entered since `outermost` all hold; NULL if there are none. */
ct_value *ct_mask_since(ct_lowering *l, const ct_mask *outermost);

enum { CT_FROM_EXTENTS = 1, CT_FROM_SCALARS = 2, CT_FROM_RUN = 4 };
/* What a value is computed from, besides constants. */
unsigned ct_origin_of(ct_lowering *l, const ct_value *value);

/* ---- types.c: literals, promotion and conversion ---- */

/* Invalid if `value` is NULL. */
ct_operand ct_value_operand(ct_value *value, ct_loc loc);
/* Whether it is a literal or a value; reports anything else. */
bool ct_check_value(ct_lowering *l, ct_operand x);
/* The type that a literal or value has by itself. */
ct_dtype ct_own_type(ct_operand x);
ct_dtype ct_promoted(ct_dtype type);
/* The type in which arithmetic on these is done. */
bool ct_common_type(ct_lowering *l, ct_loc loc, int count, const ct_operand *xs, ct_dtype *type);
/* The type of `c ? x : y`. */
bool ct_choice_type(ct_lowering *l, ct_loc loc, ct_operand x, ct_operand y, ct_dtype *type);
/* The type that `ref` names, if values can have it. */
bool ct_value_type(ct_lowering *l, const ct_type_ref *ref, ct_dtype *type);

/* These give NULL for anything but a suitable literal or value. */
ct_value *ct_cast(ct_lowering *l, ct_operand x, ct_dtype type);
/* As ct_cast, but warns of a literal that does not fit. */
ct_value *ct_convert(ct_lowering *l, ct_operand x, ct_dtype type);
ct_value *ct_as_value(ct_lowering *l, ct_operand x);
ct_value *ct_as_promoted(ct_lowering *l, ct_operand x);
ct_value *ct_as_bool(ct_lowering *l, ct_operand x);
/* An integer as an i64; `role` names it for an error, as in "an index". */
ct_value *ct_as_i64(ct_lowering *l, ct_operand x, const char *role);
bool ct_as_compile_time(ct_lowering *l, ct_operand x, const char *role, int64_t *value);
ct_axis *ct_as_axis(ct_lowering *l, ct_operand x);

/* ---- fork.c: scalar choices ---- */

typedef struct {
    ct_op *op;
    ct_builder outside;
    ct_branch arms[2];
    int arm;
} ct_fork;

/* Lower the arm for true after `begin`, and any arm for false after `otherwise`. */
void ct_fork_begin(ct_lowering *l, ct_fork *fork, ct_value *condition, ct_loc loc);
void ct_fork_otherwise(ct_lowering *l, ct_fork *fork);
/* Merges the variables. Arms that only compute scalars become selects; so do arms that compute
 * tiles or read read-only tensors, if `prefers_selects`. */
void ct_fork_join(ct_lowering *l, ct_fork *fork, bool prefers_selects);

/* ---- lower_expression.c ---- */

ct_operand ct_lower_expr(ct_lowering *l, const ct_expr *expr);
/* Any binary operator but `&&`, `||` and the comma. */
ct_operand ct_lower_binary(ct_lowering *l, ct_token_kind op, ct_loc loc, ct_operand x,
                           ct_operand y);

/* ---- lower_access.c: indexing and assignment ---- */

/* Whether an index is `j = e`. */
bool ct_is_reindexing(const ct_expr *index);
ct_operand ct_lower_index(ct_lowering *l, const ct_expr *expr);
ct_operand ct_lower_assignment(ct_lowering *l, const ct_expr *expr);
ct_operand ct_lower_atomic(ct_lowering *l, const ct_builtin *builtin, const ct_expr *call);
/* The variable that `target` names, if that can change; else an error and NULL. */
ct_variable *ct_assignable(ct_lowering *l, const ct_expr *target);
/* Gives `value` the axes of variable `name`; NULL if it has one that the variable lacks. */
ct_value *ct_fit_axes(ct_lowering *l, ct_loc loc, ct_value *value, const char *name,
                      const ct_axes *axes);

/* ---- lower_call.c, and the built-ins ---- */

ct_operand ct_lower_call(ct_lowering *l, const ct_expr *call);
/* Calls a function or per-element built-in on two values or structs. */
ct_operand ct_call_combiner(ct_lowering *l, ct_operand function, ct_operand x, ct_operand y);
/* Checks a generic's setting, and makes an `int` one an i64 constant. */
ct_operand ct_check_generic(ct_lowering *l, const ct_decl *generic, ct_operand setting);

ct_operand ct_lower_builtin(ct_lowering *l, const ct_builtin *builtin, const ct_expr *call);
ct_operand ct_apply_per_element(ct_lowering *l, const ct_builtin *builtin, ct_loc loc,
                                const ct_operand *arguments);
/* Reductions, scans, sorts and dots. The call has the right number of arguments. */
ct_operand ct_lower_over_axes(ct_lowering *l, const ct_builtin *builtin, const ct_expr *call,
                              const ct_operand *arguments);
/* `x` has `axis`, or is NULL. */
ct_value *ct_lower_top(ct_lowering *l, const ct_builtin *builtin, ct_loc loc, ct_value *x,
                       ct_axis *axis, const ct_axis *ranks);
ct_operand ct_lower_print(ct_lowering *l, const ct_expr *call);

/* ---- lower_combiner.c: the operand has the combiner's type, and the axis ---- */

ct_operand ct_lower_scan(ct_lowering *l, ct_loc loc, ct_operand operand, ct_axis *axis,
                         ct_operand combiner);
ct_operand ct_lower_fold(ct_lowering *l, ct_loc loc, ct_operand operand, const ct_span *span,
                         ct_operand combiner, ct_operand identity);

/* ---- lower_struct.c ---- */

ct_value **ct_new_leaves(ct_lowering *l, const ct_struct *type);
/* It keeps `leaves`. Invalid if any is NULL. */
ct_operand ct_struct_operand(ct_lowering *l, const ct_struct *type, ct_value *const *leaves,
                             ct_loc loc);
/* The struct that `ref` names, directly or as a generic; else NULL. */
const ct_struct *ct_struct_named(const ct_lowering *l, const ct_type_ref *ref);
/* Such as "f32" or "struct 'pair'", for a literal, value, struct or type. */
const char *ct_type_text(ct_lowering *l, ct_operand x);
/* Whether it is such a struct; reports anything else. */
bool ct_check_struct(ct_lowering *l, ct_operand x, const ct_struct *type);
/* A value or struct of a declared type, which may be `auto`. */
ct_operand ct_convert_to(ct_lowering *l, ct_operand x, const ct_type_ref *ref);
/* A value's axes, or all those of a struct's fields. */
ct_axes ct_axes_of(ct_lowering *l, ct_operand x);
/* NULL after an error. */
const ct_decl *ct_require_field(ct_lowering *l, const ct_struct *type, const ct_name *name,
                                ct_loc loc);
ct_operand ct_lower_field(ct_lowering *l, const ct_expr *member, ct_operand base);
/* The type of `c ? x : y`, where one is a struct and the other may be nothing; NULL after an error.
 */
const ct_struct *ct_choice_struct(ct_lowering *l, ct_loc loc, ct_operand x, ct_operand y);
ct_operand ct_select_struct(ct_lowering *l, ct_loc loc, ct_value *condition, ct_operand x,
                            ct_operand y);

void ct_declare_leaves(ct_lowering *l, ct_variable *variable);
/* Lists a struct's leaves, or else the variable itself, and gives their number. */
int ct_leaf_variables(ct_variable *const *variable, ct_variable *const **leaves);
/* What any variable holds now. */
ct_operand ct_read_variable(ct_lowering *l, const ct_variable *variable);
/* The part of `whole` that a valid `member` names. */
ct_variable *ct_field_variable(ct_lowering *l, const ct_variable *whole, const ct_expr *member);

/* ---- lower_initialiser.c ---- */

/* An element or a struct, or a table of them. */
typedef struct {
    ct_dtype element;
    const ct_struct *structure;
    int rank;
    const int *extents;
} ct_object_type;

typedef CT_LIST(ct_value *) ct_leaves;

int ct_leaf_count(const ct_object_type *type);
/* Lists the leaves up to the last that the braces reach, with NULL for a zero. */
bool ct_lower_leaves(ct_lowering *l, const ct_expr *braces, const ct_object_type *type,
                     ct_leaves *leaves);
ct_operand ct_lower_braces(ct_lowering *l, const ct_expr *braces, const ct_type_ref *ref);

/* ---- lower_table.c ---- */

/* Fills in `decl->constant`; false after an error. */
bool ct_evaluate_table(ct_lowering *l, ct_decl *decl);
ct_operand ct_table_operand(ct_lowering *l, const ct_decl *decl);
ct_operand ct_index_table(ct_lowering *l, const ct_expr *expr, const ct_table_row *base);

/* ---- segments.c ---- */

/* Divides the positions below `range->hi` at `decl`'s offsets, and narrows `range` to the block's
 * segment. False after an error. */
bool ct_lower_segments(ct_lowering *l, const ct_decl *decl, ct_range *range,
                       ct_partition *dimension);

/* ---- optional.c ---- */

bool ct_is_absent(const ct_lowering *l, int param);
/* Whether an extent or generic stands alone as a size of absent tensors, and of no others. */
bool ct_only_absent_give(const ct_lowering *l, const ct_decl *size);
ct_operand ct_lower_present(ct_lowering *l, ct_loc loc, ct_operand tensor);

/* ---- lower_threads.c: what only a `simt kernel` has ---- */

bool ct_is_per_thread(const ct_lowering *l);
/* Declares this thread's index along the dimension that `op` divides. */
void ct_declare_thread_index(ct_lowering *l, const ct_decl *decl, const ct_range *range,
                             const ct_op *op);
/* Declares one step of a thread's loop through a range that has a width. */
void ct_declare_thread_step(ct_lowering *l, const ct_decl *decl, const ct_range *range,
                            ct_value *block, ct_value *start);
void ct_check_block_shape(ct_lowering *l, const ct_definition *kernel);
void ct_lower_shared(ct_lowering *l, const ct_decl *decl);
/* Barriers, shuffles and ballots. The call has the right number of arguments. */
ct_operand ct_lower_collective(ct_lowering *l, const ct_builtin *builtin, ct_loc loc,
                               const ct_operand *arguments);

/* ---- instrument.c: WATCH and CHECK ops, made only in a body that asks for them ---- */

/* Shows a variable's present value, if that is a scalar. */
void ct_watch(ct_lowering *l, ct_variable *variable, ct_loc loc);
/* Hides the variables declared since `watched_count` had this value. */
void ct_unwatch_since(ct_lowering *l, int count);
/* Follows the LOAD, STORE or ATOMIC that was just built. */
void ct_check_access(ct_lowering *l);
/* Follows the op that made `result` from `operands`, working over the axes `over`, if not NULL. */
void ct_check_for_nan(ct_lowering *l, ct_value *result, int count, ct_value *const *operands,
                      const ct_axes *over);

/* ---- slow_paths.c ---- */

bool ct_suits_tensor_cores(ct_dtype type);
void ct_warn_of_summed_product(ct_lowering *l, ct_loc loc, const ct_value *x, const ct_axes *over);
void ct_warn_of_widened_dot(ct_lowering *l, ct_loc loc, const ct_value *x, const ct_value *y);
/* For an assignment of `term` to `total`, before it takes effect. */
void ct_warn_of_slow_accumulation(ct_lowering *l, const ct_expr *update, const ct_variable *total,
                                  const ct_value *term);

/* ---- lower_statement.c and lower_loop.c ---- */

/* Lowers `first` and the statements after it. */
ct_flow ct_lower_statements(ct_lowering *l, const ct_stmt *first);
/* Unlike that, this leaves what the statement declares in scope. */
ct_flow ct_lower_statement(ct_lowering *l, const ct_stmt *stmt);
ct_flow ct_lower_loop(ct_lowering *l, const ct_stmt *stmt);
/* A variable's or constant's initial value, with its declared type and axes. */
ct_operand ct_lower_initial(ct_lowering *l, const ct_decl *decl);
/* 0 if the hint is absent or ignored. */
int ct_lower_hint(ct_lowering *l, const ct_expr *value, const char *name, int most);

bool ct_lower_range(ct_lowering *l, const ct_decl *decl, ct_range *range);
/* Declares the axis or scalar index of one step through a partition's or loop's range. */
const ct_span *ct_declare_step(ct_lowering *l, const ct_decl *decl, const ct_range *range,
                               ct_value *block, ct_value *start);

#endif
