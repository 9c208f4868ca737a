/* A model's weights, in one safetensors file or several. */
#ifndef LLM_CHECKPOINT_H
#define LLM_CHECKPOINT_H

#include "support.h"

typedef struct checkpoint checkpoint;

checkpoint *open_checkpoint(const char *folder);
void close_checkpoint(checkpoint *c);

/* Fails unless the checkpoint has such a tensor of floats. */
void expect_weight(const checkpoint *c, const char *name, int rank, const int64_t *shape);
/* Fills a contiguous tensor of that shape, converting to its type. */
void load_weight(const checkpoint *c, const char *name, const cutile_tensor *tensor);

#endif
