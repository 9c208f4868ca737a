/* What the parts of an explanation share. Every string is ASCII, and lives in the compilation. */
#ifndef CT_CODEGEN_EXPLAIN_WORDS_H
#define CT_CODEGEN_EXPLAIN_WORDS_H

#include "codegen/analysis/access.h"
#include "codegen/explain/explain.h"

/* The path that one operation of the source took. */
typedef struct {
    const ct_op *source;
    const char *what, *path; /* "load of f32[i: 128]", and how */
    bool is_direct;          /* the PTX has its loads, stores or atomics on its own line */
    CT_LIST(const char *) remarks;
} ct_entry;

typedef CT_LIST(ct_entry *) ct_entries;

/* words.c */

int ct_line_number(ct_compilation *c, ct_loc loc);
bool ct_is_imported(ct_compilation *c, ct_loc loc);
/* "line 3", or "line 3 of common.tile" in an imported file. */
const char *ct_line_text(ct_compilation *c, ct_loc loc);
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

/* operations.c */

/* All copies of `source` share one entry. A `what` of NULL matches any. */
ct_entry *ct_entry_for(const ct_subject *s, ct_entries *entries, const ct_op *source,
                       const char *what);
/* These two add nothing that the entry says already. */
void ct_add_path(const ct_subject *s, ct_entry *entry, const char *joint, const char *path);
void ct_note(const ct_subject *s, ct_entry *entry, const char *format, ...) CT_PRINTF(3, 4);
void ct_explain_operations(const ct_subject *s, ct_text *text);

/* accesses.c, dots.c and per_thread.c */

/* For an op that is, or stands for, a LOAD, STORE or ATOMIC. */
void ct_explain_access(const ct_subject *s, const ct_op *op, ct_entries *entries);
/* The tensor-core dot whose result or left operand is laid out as `op` is; or NULL. */
const ct_op *ct_dot_laid_out_as(const ct_subject *s, const ct_op *op);
void ct_explain_dot(const ct_subject *s, const ct_op *op, ct_entries *entries);
/* For a REDUCE, or an op that finishes one. */
void ct_explain_reduction(const ct_subject *s, const ct_op *op, ct_entries *entries);
void ct_explain_threads(const ct_subject *s, ct_entries *entries);

/* obstacles.c */

/* Why a load, store or dot missed a faster path, and what to change. */
const char *ct_obstacle_text(const ct_subject *s, const ct_op *op);
/* The same for an access that could not move 16 bytes at a time in any layout. */
const char *ct_narrowness_text(const ct_subject *s, const ct_op *access);
/* Adds a remark if the op is an atomic that the hardware lacks. */
void ct_note_slow_atomic(const ct_subject *s, const ct_op *op, ct_entry *entry);

/* choice.c */
void ct_explain_choice(const ct_subject *s, ct_text *text);

/* resources.c */
void ct_explain_resources(const ct_subject *s, ct_text *text);

#endif
