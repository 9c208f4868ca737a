/* The thread program as recorded: a flat list of nodes with markers for control flow. Recording is
 * cheap, and only the nodes that prove live become MLIR. Private to this folder. */
#ifndef CT_CODEGEN_MACHINE_GRAPH_H
#define CT_CODEGEN_MACHINE_GRAPH_H

#include "codegen/machine/machine.h"

typedef enum {
    /* In scope everywhere, and not in the list. */
    CT_NODE_CONSTANT,  /* `bits` */
    CT_NODE_PARAMETER, /* number `bits` */
    CT_NODE_GPU_ID,    /* the gpu dialect's operation `text`, along x */
    CT_NODE_TABLE,     /* the global address of the `bits` bytes that `text` spells */
    CT_NODE_SHARED_BASE,

    CT_NODE_RETYPE,    /* the operand's bits as another type */
    CT_NODE_OPERATION, /* MLIR's operation `text`, with the dictionary `attributes` if any */
    CT_NODE_PTX,       /* inline PTX `text`; its first `bits` operands are updated in place */
    CT_NODE_LIBDEVICE, /* a call of function `text` */
    CT_NODE_PRINT,     /* printf of format `text` */
    CT_NODE_WATCH,     /* sets variable number `bits` to its operand */
    CT_NODE_RESULT,    /* result number `bits` of an operand that has several */

    /* A merge follows its END_IF or LOOP, which is its `parent`. It is the first operand after the
     * first arm or on entering the loop, and the second otherwise. */
    CT_NODE_MERGE,
    CT_NODE_IF,   /* on its operand */
    CT_NODE_LOOP, /* its operand is the condition tested at its WHILE; `bits` if it may be unrolled
                   */
    /* These markers belong to their `parent`. */
    CT_NODE_ELSE,
    CT_NODE_END_IF,
    CT_NODE_WHILE,
    CT_NODE_END_LOOP,
} ct_node_kind;

typedef enum {
    CT_NODE_PURE,    /* shared with an equal node, and dropped if unused */
    CT_NODE_ORDERED, /* stays in its place, but is dropped if unused */
    CT_NODE_EFFECT,  /* always stays */
} ct_node_effect;

typedef CT_LIST(ct_reg *) ct_reg_list;

/* What a debugger can print. Each opens a scope, inside that of the one before it on the stack. */
typedef struct {
    const char *name;
    ct_dtype type;
    int line;
    int outer; /* its number, or -1 */
} ct_m_variable;

/* Where a node comes from. */
typedef struct {
    int line;
    int scope; /* the number of the innermost visible variable, or -1 */
} ct_site;

struct ct_reg {
    ct_node_kind kind;
    ct_node_effect effect;
    ct_dtype type; /* of every result */
    int result_count, operand_count;
    ct_reg **operands;
    const char *text, *attributes;
    const char *signature; /* as in ct_operation */
    ct_bits bits;
    ct_site site;

    /* What the value is known to be, for later folds. */
    bool is_arith; /* function `fn` of the operands */
    ct_arith fn;
    ct_reg *cast_from; /* a cast of this, to or from a narrow float */
    ct_reg *tanh_of;
    ct_reg *word; /* element `word_index` of this u32 */
    int word_index;
    ct_reg *byte; /* half `word_index` of this u32 */

    ct_reg *parent;     /* the enclosing IF or LOOP */
    ct_reg_list merges; /* of an IF or LOOP */
    bool in_scope;
    uint32_t hash;
    ct_reg *next_in_bucket;
    int id;

    bool live;
    int uses;           /* by live nodes */
    const ct_reg *user; /* one of them */
};

typedef struct {
    const ct_table *table;
    ct_reg *address;
} ct_stored_table;

struct ct_machine {
    ct_compilation *c;
    ct_codegen_options options;
    int ptx_version; /* the lowest that has every instruction so far, times ten */
    size_t parameter_bytes;
    int node_count, instructions;
    ct_reg_list program;
    ct_reg_list visible;         /* the program's nodes that are in scope, oldest first */
    ct_reg_list entry_values;    /* the nodes that are in scope everywhere */
    CT_LIST(bool) is_tensor_map; /* by parameter */
    ct_reg *control;             /* the innermost open IF or LOOP */
    ct_reg **buckets;
    int bucket_count, hashed_count;

    ct_loc loc;
    ct_site site;
    CT_LIST(uint32_t) line_starts; /* lines are numbered on through the imported files */
    CT_LIST(int) first_lines;      /* of each file */
    CT_LIST(ct_m_variable) variables;
    CT_LIST(int) watched; /* the stack of visible variables */
    CT_LIST(ct_stored_table) tables;
    bool calls_extern;
};

/* From 1. */
int ct_line_of(ct_machine *m, ct_loc loc);

/* Raises the PTX version, times ten, to at least this. */
void ct_require_ptx(ct_machine *m, int version);
/* Records a copy of `node` and its operands, or finds an equal pure node in scope. */
ct_reg *ct_record(ct_machine *m, const ct_reg *node);
void ct_require_in_scope(ct_machine *m, const ct_reg *x);
/* Takes every node but the first `kept` visible ones out of scope. */
void ct_close_scope(ct_machine *m, int kept);
/* Sets `live`, `uses` and `user`. */
void ct_mark_live(ct_machine *m);
/* Works round a fault of the assembler, in a finished program whose live nodes are marked. */
void ct_disguise_loop_flags(ct_machine *m);

/* An operand count and array, from a list of registers. */
#define CT_REGS(...)                                                          \
    (int)(sizeof((ct_reg *[]){__VA_ARGS__}) / sizeof(ct_reg *)), (ct_reg *[]) \
    {                                                                         \
        __VA_ARGS__                                                           \
    }

ct_reg *ct_pure_operation(ct_machine *m, const char *name, const char *attributes, ct_dtype type,
                          int count, ct_reg *const *operands);
void ct_effect_operation(ct_machine *m, const char *name, const char *attributes, int count,
                         ct_reg *const *operands);
/* The attributes of a call of an NVVM intrinsic, and with them its name; `arity` is a literal. */
#define CT_INTRINSIC_ATTRIBUTES(name, arity)                           \
    "{intrin = \"llvm.nvvm." name "\", op_bundle_sizes = array<i32>, " \
    "operandSegmentSizes = array<i32: " #arity ", 0>}"
#define CT_INTRINSIC(name, arity) "llvm.call_intrinsic", CT_INTRINSIC_ATTRIBUTES(name, arity)

/* Any of MLIR's operations, even with several results or with types that no register has. */
typedef struct {
    const char *name, *attributes;
    /* An MLIR function type, or NULL. The leading operands are cast to its inputs: addresses to
     * pointers, and integers to narrow floats or vectors. Its result, if any, is cast to `type`. */
    const char *signature;
    ct_node_effect effect;
    ct_dtype type;
    int result_count;
} ct_operation;
ct_reg *ct_record_operation(ct_machine *m, ct_operation operation, int count,
                            ct_reg *const *operands);
/* A pure operation with a signature. */
ct_reg *ct_typed_operation(ct_machine *m, const char *name, const char *attributes,
                           const char *signature, ct_dtype type, int count,
                           ct_reg *const *operands);
/* Gives each result of `node` as a register. */
void ct_take_results(ct_machine *m, ct_reg *node, ct_reg **results);
/* Takes a constant that was added last out of `*address`, and gives it, or 0. */
int32_t ct_take_offset(ct_reg **address);

/* In `text`, $0, $1… are the results and then the operands. Registers of 8 bits cannot appear. */
typedef struct {
    const char *text;
    ct_node_effect effect;
    ct_dtype type;
    int result_count;
    int updated; /* this many leading operands share the results' registers */
} ct_ptx;
void ct_inline_ptx(ct_machine *m, ct_ptx ptx, int count, ct_reg *const *operands, ct_reg **results);
ct_reg *ct_pure_ptx(ct_machine *m, const char *text, ct_dtype type, int count,
                    ct_reg *const *operands);
void ct_effect_ptx(ct_machine *m, const char *text, int count, ct_reg *const *operands);
/* "{$first, …}" */
const char *ct_ptx_vector(ct_machine *m, int first, int count);
/* "[$number+offset]". Takes the constant offset out of `*address`. */
const char *ct_ptx_address(ct_machine *m, int number, ct_reg **address);
/* Appends `guard` to `operands` and gives its "@$number ", unless it is always true. */
const char *ct_ptx_guard(ct_machine *m, ct_reg *guard, int result_count, ct_reg_list *operands);

bool ct_reg_is(const ct_reg *x, ct_bits bits);
bool ct_reg_is_arith(const ct_reg *x, ct_arith fn);
ct_reg *ct_without_retype(ct_reg *x);
ct_reg *ct_retype(ct_machine *m, ct_dtype type, ct_reg *x);
/* Records `fn` as one operation of the LLVM dialect. */
ct_reg *ct_arith_operation(ct_machine *m, ct_arith fn, const char *name, const char *attributes,
                           ct_dtype type, ct_reg *const *operands);

/* ct_m_arith once its operands are checked and known not to be all constant. */
ct_reg *ct_integer_arith(ct_machine *m, ct_arith fn, ct_reg *const *operands);
ct_reg *ct_float_arith(ct_machine *m, ct_arith fn, ct_reg *const *operands);
/* x + y, if one is 1 and the other a default tanh; else NULL. */
ct_reg *ct_one_plus_tanh(ct_machine *m, ct_reg *x, ct_reg *y);
/* The default form of an f32 function, or NULL if it has only the precise one. */
ct_reg *ct_fast_math(ct_machine *m, ct_arith fn, ct_reg *const *operands);

/* Conversions between f32 and the narrower floats. A pair's first element is the lower. */
ct_reg *ct_widen_float(ct_machine *m, ct_reg *x);
ct_reg *ct_narrow_float(ct_machine *m, ct_dtype type, ct_reg *x);
/* Two f32s as a u32 of 16-bit floats, or with CT_HAS_FP8_CONVERSION a u16 of 8-bit ones. */
ct_reg *ct_narrow_pair(ct_machine *m, ct_dtype type, ct_reg *low, ct_reg *high);

/* A result of ct_m_nibble as an f16 or bf16. */
ct_reg *ct_convert_nibble(ct_machine *m, ct_dtype type, const ct_reg *x);

/* PTX's prmt: each of the four low nibbles of `selector` picks one of the two words' bytes. */
ct_reg *ct_permute(ct_machine *m, ct_reg *low, ct_reg *high, ct_reg *selector);
/* A u32 that starts with `count` elements; the rest of it is arbitrary. */
ct_reg *ct_pack_some(ct_machine *m, int count, ct_reg *const *elements);

#endif
