/* The syntax tree. The parser builds it, and the resolver fills the fields marked "resolved". It
 * holds no types or axes: those depend on generics and arguments, so lowering finds them. */
#ifndef CT_PARSE_AST_H
#define CT_PARSE_AST_H

#include "parse/lexer.h"
#include "support/signature.h"

typedef struct ct_expr ct_expr;
typedef struct ct_stmt ct_stmt;
typedef struct ct_decl ct_decl;
typedef struct ct_definition ct_definition;
typedef struct ct_struct ct_struct;
typedef CT_LIST(ct_expr *) ct_exprs;
typedef CT_LIST(ct_decl *) ct_decls;

typedef struct {
    enum { CT_TYPE_AUTO, CT_TYPE_VOID, CT_TYPE_FIXED, CT_TYPE_GENERIC, CT_TYPE_STRUCT } kind;
    ct_loc loc;
    ct_dtype fixed;
    const ct_name *name;
    const ct_decl *generic;     /* resolved */
    const ct_struct *structure; /* resolved, from what was read as a generic's name */
} ct_type_ref;

typedef enum {
    CT_EXPR_LITERAL,
    CT_EXPR_STRING,
    CT_EXPR_AUTO,        /* as a whole width, or the default of a kernel's int generic */
    CT_EXPR_TYPE,        /* as a generic argument */
    CT_EXPR_NAME,        /* `name`, resolved to `decl` */
    CT_EXPR_FUNCTION,    /* a name that resolved to a function */
    CT_EXPR_UNARY,       /* op left */
    CT_EXPR_CAST,        /* (type)left */
    CT_EXPR_CHAIN,       /* left, then each of `links` in turn */
    CT_EXPR_CONDITIONAL, /* condition ? left : right */
    CT_EXPR_ASSIGN,      /* left = right, or left op= right; also ++ and -- */
    CT_EXPR_MEMBER,      /* left.name */
    CT_EXPR_INDEX,       /* left[arguments] */
    CT_EXPR_CALL,        /* left<generics>(arguments) */
    CT_EXPR_BRACES,      /* {arguments}, as an initial value or after a cast's type */
    CT_EXPR_DESIGNATED,  /* arguments = right, in braces; each is a field or an index */
    CT_EXPR_FIELD,       /* .name */
} ct_expr_kind;

/* A binary operator and its right operand. A list of these keeps a long sum from nesting. */
typedef struct {
    ct_token_kind op;
    ct_loc loc;
    ct_expr *operand;
} ct_link;

struct ct_expr {
    ct_expr_kind kind;
    ct_token_kind op; /* for an assignment, its binary operator or CT_TOKEN_ASSIGN */
    ct_loc loc, op_loc;
    bool gives_old_value; /* x++ and x-- */
    bool is_parenthesised;
    bool follows_auto; /* resolved, for a requirement */
    ct_expr *condition, *left, *right;
    const ct_decl *decl;
    union {
        const ct_literal *literal;
        const char *string;
        ct_type_ref *type;
        ct_name *name;
        CT_LIST(ct_link) links;
        ct_exprs arguments;
    };
    ct_exprs generics;
};

typedef enum {
    CT_DECL_CONSTANT, /* at file level */
    CT_DECL_TYPE_GENERIC,
    CT_DECL_INT_GENERIC,
    CT_DECL_FN_GENERIC,
    CT_DECL_AXIS_GENERIC,
    CT_DECL_PARAMETER,
    CT_DECL_EXTENT,
    CT_DECL_RANGE, /* an axis, or the scalar index of a partition or loop */
    CT_DECL_VARIABLE,
    CT_DECL_SHARED, /* an array */
} ct_decl_kind;

struct ct_decl {
    ct_decl_kind kind;
    ct_name *name;
    ct_loc loc;
    ct_type_ref type;
    bool is_const, is_optional;
    ct_param_mode mode;  /* a function's parameter is CT_SCALAR or CT_INOUT */
    ct_exprs dimensions; /* an array's extents, or a variable's axes; NULL for a table's `[]` */
    ct_expr *initial;    /* also a generic's default */
    ct_exprs choices;    /* a generic's `{…}` */
    ct_expr *lo, *hi, *width; /* a range's; only `hi` is required */
    ct_expr *offsets;         /* resolved: the range is `segments(offsets, hi)` */

    /* Resolved. Generics take the first slots, in order. */
    int slot;
    int assignment_count;
    uint32_t auto_generics; /* those that a kernel's generic is, or that its default uses */

    /* A file-level constant's value, once ct_parse has evaluated it. */
    enum { CT_CONSTANT_PENDING, CT_CONSTANT_KNOWN, CT_CONSTANT_INVALID } state;
    struct {
        ct_dtype type;
        const ct_struct *structure;
        const ct_bits *bits;           /* of each leaf */
        const int *extents;            /* a table has these two, and no `type` or `bits` */
        const struct ct_table *tables; /* for each leaf */
    } constant;

    /* The resolver's own. */
    ct_decl *shadowed;
    bool is_stand_in; /* for an unknown name */
    int scope_depth, loops_before, last_assigning_loop;
};

typedef struct {
    ct_expr *warps, *stages;
} ct_hints;

typedef enum {
    CT_STMT_BLOCK,
    CT_STMT_EXPRESSION,
    CT_STMT_VARIABLES,
    CT_STMT_AXES,
    CT_STMT_SHARED,
    CT_STMT_IF,
    CT_STMT_RANGE_LOOP, /* over decls.at[0] */
    CT_STMT_LOOP,       /* C's for, while and do */
    CT_STMT_BREAK,
    CT_STMT_CONTINUE,
    CT_STMT_RETURN,
} ct_stmt_kind;

struct ct_stmt {
    ct_stmt_kind kind;
    ct_loc loc; /* of its first token */
    ct_stmt *next;
    ct_expr *expr; /* also a condition or a returned value */
    ct_decls decls;
    ct_stmt *body; /* a block's first statement; the only one of an `if` or loop */
    ct_stmt *otherwise;

    ct_stmt *setup;
    ct_expr *step;
    bool tests_last; /* do … while */
    ct_hints hints;
    ct_decls assigned; /* resolved: the outer variables that a loop may change */
    bool exits_early;  /* resolved: a loop holds its own break, or a return */
};

/* A kernel or a function. */
struct ct_definition {
    bool is_kernel;
    bool is_extern; /* then the body is empty */
    ct_kernel_kind kind;
    ct_name *name;
    ct_loc loc, end_loc;
    ct_type_ref result;
    ct_hints hints;
    ct_decls generics, parameters, partition;
    ct_exprs requirements;
    ct_stmt *body; /* a block */

    ct_decls extents; /* resolved */
    int slot_count;   /* resolved */
    /* Resolved: its own ranges with `by auto`. A kernel's are followed by those of the functions
     * that it can reach, and each is one more generic. */
    ct_decls auto_ranges;
    CT_LIST(ct_definition *) callees;  /* resolved: the functions that it names */
    const ct_definition *reached_from; /* the resolver's own */
};

/* A field of an element type, at any depth. */
typedef struct {
    const char *path; /* such as "range.low" */
    ct_dtype type;
} ct_leaf;

struct ct_struct {
    ct_name *name, *tag; /* they differ only after `typedef` */
    ct_loc loc;
    ct_decls fields;         /* the `slot` of each is its first leaf */
    CT_LIST(ct_leaf) leaves; /* resolved */
    int depth;               /* resolved: 0 if it holds no struct */
};

struct ct_unit {
    CT_LIST(ct_struct *) structs;
    ct_decls constants;
    CT_LIST(ct_definition *) kernels;
    CT_LIST(ct_definition *) functions;
    CT_LIST(const ct_name *) passable; /* what a `fn` generic can name */
    ct_signature *signatures;
};

/* Each of these reports the errors it finds, and leaves it to the caller to stop. */
void ct_parse_tokens(ct_compilation *c, const ct_lexed *lexed, struct ct_unit *unit);
void ct_resolve_names(ct_compilation *c, const ct_lexed *lexed, struct ct_unit *unit);

/* Parses and resolves the source and its imports, or abandons the compilation. The unit gets the
 * source's kernels and every file's functions and constants, the imported ones first. Gives the
 * source's own names. */
struct ct_importer;
const ct_lexed *ct_read_files(ct_compilation *c, const struct ct_importer *importer,
                              struct ct_unit *unit);

/* ---- struct_layout.c ---- */

/* Finds its leaves, once the types of its fields are resolved. */
void ct_lay_out_struct(ct_compilation *c, ct_struct *structure);
const ct_decl *ct_find_field(const ct_struct *structure, const char *name);

/* ---- segments.c ---- */

/* Sets `offsets` if a partition's range is a call of `segments`, and the file has no such function.
 */
void ct_recognise_segments(ct_compilation *c, ct_decl *range);

/* ---- optional.c ---- */

/* The generic of an optional parameter; for the count of parameters, the count of generics. */
int ct_presence_generic(const ct_definition *kernel, int param);
/* Fills in that one of `generics`. */
void ct_describe_presence(ct_compilation *c, const ct_definition *kernel, int param,
                          ct_generic *generics);
/* A tensor is present unless something says otherwise. */
void ct_bind_presence(const ct_definition *kernel, ct_binding *bindings);

/* ---- auto_widths.c ---- */

bool ct_is_auto(const ct_expr *expr); /* which may be NULL */
/* Completes each kernel's `auto_ranges`, once every definition is resolved. */
void ct_collect_auto_ranges(ct_compilation *c, const struct ct_unit *unit);
/* The kernel's generic that gives the width of `range`, or -1 if it is none of `auto_ranges`. */
int ct_width_generic(const ct_definition *kernel, const ct_decl *range);
ct_generic ct_describe_auto_range(ct_compilation *c, const ct_definition *kernel, int index);

#endif
