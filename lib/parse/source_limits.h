/* The limits on source text. They bound the front end's stack, time and memory; docs/language.md
 * states them. */
#ifndef CT_PARSE_SOURCE_LIMITS_H
#define CT_PARSE_SOURCE_LIMITS_H

enum {
    CT_MAX_SOURCE_BYTES = 4 << 20, /* with its imports */
    CT_MAX_IMPORTS = 128,
    CT_MAX_NAME_LENGTH = 255,
    CT_MAX_NESTING = 256,         /* statements and expressions, as written */
    CT_MAX_INLINED_NESTING = 512, /* the same, through calls and early exits */
    CT_MAX_CALL_DEPTH = 64,
    CT_MAX_INLINED_NODES = 500000, /* statements and expressions of inlined functions */
    CT_MAX_KERNEL_OPS = 500000,
    CT_MAX_TILE_ELEMENTS = 1 << 26,
    CT_MAX_FIELDS = 64, /* with those of nested structs */
    CT_MAX_STRUCT_DEPTH = 16,
    CT_MAX_TABLE_VALUES = 1 << 17, /* in all of a source's tables */
    CT_MAX_PRINT_VALUES = 32,
    CT_MAX_EXTERNS = 256, /* that one kernel calls */
};

#endif
