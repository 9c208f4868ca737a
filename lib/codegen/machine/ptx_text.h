/* Reads the PTX that LLVM and NVRTC write. Private to this folder. */
#ifndef CT_CODEGEN_MACHINE_PTX_TEXT_H
#define CT_CODEGEN_MACHINE_PTX_TEXT_H

#include "support/compilation.h"

typedef struct {
    const char *at;
    size_t length; /* 0 at the end of the text */
} ct_ptx_token;

/* A word, a string or one other character; `*cursor` moves past it. */
ct_ptx_token ct_next_token(const char **cursor);
bool ct_token_starts(ct_ptx_token token, const char *text);
bool ct_token_is(ct_ptx_token token, const char *text);
bool ct_token_is_name(ct_ptx_token token);

/* Gives the function that `definition` holds as one block, which reads registers ct_in0, ct_in1…
 * and sets ct_out. NULL if it needs a stack, or `copies` of it would be too long. */
const char *ct_inline_body(ct_compilation *c, const char *definition, ct_ptx_token name,
                           int copies);

#endif
