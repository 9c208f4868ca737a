/* Byte-level BPE, as tokenizer.json describes it. */
#ifndef LLM_TOKENIZER_H
#define LLM_TOKENIZER_H

#include "support.h"

typedef struct tokenizer tokenizer;

tokenizer *read_tokenizer(const char *folder);
void free_tokenizer(tokenizer *t);

bool has_added_token(const tokenizer *t, const char *text);
id_list encode(const tokenizer *t, const char *text, size_t length);
/* Writes the token's bytes, which may be part of a character. A special token has none. */
void write_token(const tokenizer *t, int32_t id, FILE *file);

#endif
