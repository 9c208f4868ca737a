/* One compilation: an arena, the source it reads, and its diagnostics. Not thread-safe. */
#ifndef CT_SUPPORT_COMPILATION_H
#define CT_SUPPORT_COMPILATION_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CT_PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#define CT_COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

/* Every heap allocation in the library goes through these, so that tests can fail each in turn. */
void *ct_heap_alloc(size_t size); /* zeroed; NULL when memory is exhausted */
void ct_heap_free(void *block);

/* A span of source bytes. A length of 0 means "no location". Offsets run on through the imported
 * files, and each file takes one more than its length. */
typedef struct {
    uint32_t offset, length;
} ct_loc;

typedef struct ct_source {
    const char *name, *text;
    size_t length;
    const struct ct_source *next; /* the imported files, each once */
} ct_source;

/* The file that holds `loc`, which then counts from that file's start. */
const ct_source *ct_file_at(const ct_source *source, ct_loc *loc);
const char *ct_text_at(const ct_source *source, ct_loc loc);

typedef enum { CT_NOTE, CT_WARNING, CT_ERROR } ct_severity;

typedef struct ct_diagnostic {
    struct ct_diagnostic *next;
    ct_severity severity;
    ct_loc loc;
    const char *message;
    const ct_source *source; /* NULL for the compilation's own */
} ct_diagnostic;

typedef enum { CT_DONE, CT_REFUSED, CT_OUT_OF_MEMORY, CT_INTERNAL_FAULT } ct_outcome;

typedef struct ct_compilation ct_compilation;

/* Borrows `source`, which must outlive the compilation. NULL when memory is exhausted. */
ct_compilation *ct_compilation_create(const ct_source *source);
void ct_compilation_destroy(ct_compilation *c);
const ct_source *ct_compilation_source(const ct_compilation *c);

/* Runs `step` in the default modes, and catches ct_fail, ct_fault and exhausted memory. Gives
 * CT_REFUSED if any error has been reported. Everything below that allocates must run inside it.
 * Calls may nest. */
ct_outcome ct_compilation_run(ct_compilation *c, void (*step)(ct_compilation *, void *),
                              void *data);

/* Arena memory: zeroed, never NULL, freed with the compilation. */
void *ct_alloc(ct_compilation *c, size_t count, size_t size);
#define CT_NEW(c, type) ((type *)ct_alloc((c), 1, sizeof(type)))
#define CT_NEW_ARRAY(c, type, count) ((type *)ct_alloc((c), (size_t)(count), sizeof(type)))
char *ct_format(ct_compilation *c, const char *format, ...) CT_PRINTF(2, 3);

/* Calls `release(resource)` when the compilation is destroyed, latest first; or at once, if there
 * is no memory to record it. */
void ct_defer(ct_compilation *c, void (*release)(void *), void *resource);
/* The same for destroying `other`. */
void ct_defer_compilation(ct_compilation *c, ct_compilation *other);

/* A growable arena array; zero-initialise it. */
#define CT_LIST(type)        \
    struct {                 \
        type *at;            \
        int count, capacity; \
    }
#define CT_PUSH(c, list, item)                                                      \
    ((list).at = ct_reserve((c), (void *)(list).at, (list).count, &(list).capacity, \
                            sizeof(__typeof__(*(list).at))),                        \
     (list).at[(list).count] = (item), (void)(list).count++)
/* Gives `items`, or a larger copy, with room for one more. */
void *ct_reserve(ct_compilation *c, void *items, int count, int *capacity, size_t size);

/* Growable arena text, NUL-terminated once appended to; zero-initialise it. */
typedef struct {
    char *data;
    size_t length, capacity;
} ct_text;
void ct_append(ct_compilation *c, ct_text *text, const char *format, ...) CT_PRINTF(3, 4);

enum { CT_MAX_DIAGNOSTICS = 20 };

/* Records a diagnostic and carries on. A note belongs to the diagnostic before it. Repeats, and
 * those past CT_MAX_DIAGNOSTICS of one severity, are dropped with their notes; ct_error_count still
 * counts them. */
void ct_report(ct_compilation *c, ct_severity severity, ct_loc loc, const char *format, ...)
    CT_PRINTF(4, 5);
/* The same about another file, such as one of CUDA C++, which must outlive the compilation. */
void ct_report_in(ct_compilation *c, const ct_source *source, ct_severity severity, ct_loc loc,
                  const char *format, ...) CT_PRINTF(5, 6);
/* Leaves the innermost ct_compilation_run: after errors already reported, with one more, or for a
 * bug of ours. */
_Noreturn void ct_abandon(ct_compilation *c);
_Noreturn void ct_fail(ct_compilation *c, ct_loc loc, const char *format, ...) CT_PRINTF(3, 4);
_Noreturn void ct_fault(ct_compilation *c, const char *format, ...) CT_PRINTF(2, 3);
_Noreturn void ct_run_out_of_memory(ct_compilation *c);

/* Reports each of another compilation's diagnostics again. */
void ct_copy_diagnostics(ct_compilation *c, const ct_compilation *from);
int ct_error_count(const ct_compilation *c);
const ct_diagnostic *ct_diagnostics(const ct_compilation *c);
const ct_source *ct_diagnostic_source(const ct_compilation *c, const ct_diagnostic *diagnostic);

/* Both count from 1, in the file that holds `loc`; columns count characters. */
void ct_source_position(const ct_source *source, ct_loc loc, int *line, int *column);
/* Every diagnostic as "FILE:LINE:COLUMN: error: …" with its line and a caret. The caller frees the
 * text with ct_heap_free. NULL when memory is exhausted; callable outside ct_compilation_run. */
char *ct_render_diagnostics(const ct_compilation *c);

#endif
