/* What the parts of an explanation share. Every string is ASCII, and lives in the compilation. */
#ifndef CT_CODEGEN_EXPLAIN_WORDS_H
#define CT_CODEGEN_EXPLAIN_WORDS_H

#include "codegen/account.h"
#include "codegen/explain/explain.h"

/* Kinds of instruction, as bits. */
typedef enum {
    CT_TRACE_LOAD = 1 << 0,
    CT_TRACE_STORE = 1 << 1,
    CT_TRACE_ATOMIC = 1 << 2,
    CT_TRACE_SHARED_LOAD = 1 << 3,
    CT_TRACE_SHARED_STORE = 1 << 4,
    CT_TRACE_COPY = 1 << 5, /* TMA or cp.async, in either direction */
    CT_TRACE_TENSOR_CORE = 1 << 6,
} ct_trace;

/* The path that one operation took. */
typedef struct {
    ct_loc loc;
    const char *what, *path; /* "load of f32[i: 128]", and how */
    unsigned traces;         /* the code has one of these if it has the operation; 0 if unknown */
    bool is_elsewhere;       /* and it may be on another line */
    CT_LIST(const char *) remarks;
} ct_entry;

typedef CT_LIST(ct_entry) ct_entries;

/* words.c */

int ct_line_number(ct_compilation *c, ct_loc loc);
/* The start of some source text, on one line. */
const char *ct_printable(ct_compilation *c, const char *source, size_t size);
const char *ct_quote(ct_compilation *c, ct_loc loc);
/* "1 warp", "4 warps". */
const char *ct_counted(ct_compilation *c, int64_t count, const char *noun);
/* "bf16[m: 128, k: 64]", or "one bf16": what an access moves, in the order of its indices. */
const char *ct_accessed_text(const ct_subject *s, const ct_op *access);
const char *ct_value_text(const ct_subject *s, const ct_value *value);
/* The value of a scalar that is known at launch, if the defines settle it. */
bool ct_launch_value(const ct_subject *s, const ct_value *value, int64_t *known);
/* "m: M by 128", with the values that are known. */
const char *ct_range_text(const ct_subject *s, int dimension);
/* "matmul<T = bf16> for sm_90". */
const char *ct_title(const ct_subject *s);
const char *ct_access_name(const ct_op *access);
/* Appends `label` and a sentence, whose later lines start below its first. */
void ct_append_wrapped(ct_compilation *c, ct_text *text, const char *label, const char *sentence);
void ct_remark(ct_compilation *c, ct_entry *entry, const char *format, ...) CT_PRINTF(3, 4);

/* accesses.c, dots.c and per_thread.c */

ct_entry ct_explain_access(const ct_subject *s, const ct_op *op);
/* For a DOT of the source. False if the code has no need of it. */
bool ct_explain_dot(const ct_subject *s, const ct_op *written, ct_entry *entry);
void ct_explain_threads(const ct_subject *s, ct_entries *entries);

/* obstacles.c: why a load, store or dot missed a faster path, and what to change. */
const char *ct_obstacle_text(const ct_subject *s, const ct_op *op);
/* The same for an access that could not move 16 bytes at a time in any layout. */
const char *ct_narrowness_text(const ct_subject *s, const ct_op *access);
/* Adds a remark if the op is an atomic that the hardware lacks. */
void ct_remark_on_atomic(const ct_subject *s, const ct_op *op, ct_entry *entry);

/* traces.c */
ct_trace ct_trace_of(const ct_kernel *kernel, const ct_op *access);
/* Corrects the entries for what later optimisation removed. */
void ct_compare_with_code(const ct_subject *s, ct_entries *entries);

/* resources.c */
void ct_explain_resources(const ct_subject *s, ct_text *text);

#endif
