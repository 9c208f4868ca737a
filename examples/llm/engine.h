/* Runs a model on one sequence. */
#ifndef LLM_ENGINE_H
#define LLM_ENGINE_H

#include "launcher.h"
#include "model.h"

typedef struct {
    double temperature; /* 0 takes the likeliest token */
    double top_p;
    int64_t top_k, seed;
} sampling;

typedef struct engine engine;

/* Makes room for the prompt and `new_tokens`, compiles every kernel, and captures the graph of a
 * decoding step. Nothing compiles afterwards. The arguments must outlive the engine. */
engine *start_engine(launcher *l, const model *m, const id_list *prompt, int64_t new_tokens,
                     sampling how, bool tunes);
void stop_engine(engine *e);

/* Reads the prompt, from an empty cache, and gives the first new token. */
int32_t prefill(engine *e);
int32_t decode(engine *e);
/* Those from which the last token was chosen. */
void read_logits(const engine *e, float *logits);
/* Times each kernel alone, and prints a table. Call prefill before decoding again. */
void profile_engine(engine *e);

#endif
