/* Which kernel does each step of the model. */
#ifndef LLM_STEPS_H
#define LLM_STEPS_H

#include "launcher.h"
#include "model.h"

typedef struct {
    step embed, qkv, rope, attend, output, gated, down;
} pass_steps;

typedef struct {
    pass_steps prefill, decode;
    step norm, apply_gain, merge, head, argmax, sample, advance;
    int64_t spans; /* that decoding cuts the cache into */
} steps;

steps choose_steps(launcher *l, const model *m);

#endif
