/* A model's weights on a device. */
#ifndef LLM_MODEL_H
#define LLM_MODEL_H

#include "config.h"

typedef struct {
    cutile_tensor attention_gain, qkv, q_gain, k_gain, output;
    cutile_tensor feed_gain, gate, up, down;
} layer;

typedef struct {
    config config;
    cutile_tensor embedding, final_gain, head;
    layer *layers;
    double step_bytes; /* of the weights that one token reads in full */
} model;

/* Takes over `c`. */
model load_model(const char *folder, config c, cutile_device *device, cutile_dtype type);
void free_model(model *m);

/* A view of `count` places along the first dimension. */
cutile_tensor rows_of(cutile_tensor tensor, int64_t first, int64_t count);

#endif
