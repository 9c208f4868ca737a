/* The one call of the shared object that holds NVIDIA's PTX compiler. It is apart from libcutile,
 * so that a process whose code is all cached never loads those 35 MB. */
#ifndef CT_JIT_ASSEMBLER_PLUGIN_H
#define CT_JIT_ASSEMBLER_PLUGIN_H

#include <stddef.h>

/* Gives one block for free(): `*size` bytes of cubin, and then the assembler's remarks with a NUL.
 * NULL on any failure. */
__attribute__((visibility("default"))) char *
ct_plugin_assemble(const char *ptx, const char *const *options, int option_count, size_t *size);

#endif
