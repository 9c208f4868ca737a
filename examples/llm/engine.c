#include "engine.h"

#include "steps.h"

#include <math.h>
#include <stdlib.h>

enum { MOST_ROWS = 2048, MAX_BUFFERS = 16 };

#define SHAPE(...)                                                         \
    (int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), (int64_t[]) \
    {                                                                      \
        __VA_ARGS__                                                        \
    }
#define ARG(tensor) cutile_tensor_arg((cutile_tensor[]){tensor})
#define WEIGHT(tensor) cutile_settled_arg(&(tensor))

struct engine {
    launcher *launcher;
    const model *model;
    const config *config;
    const id_list *prompt;
    sampling sampling;
    steps steps;
    cutile_graph *graph;
    cutile_tensor prompt_ids, token, position, turns, keys, values;
    /* Activations, with a row for each token. */
    cutile_tensor x, normed, qkv, attended, gated;
    cutile_tensor span_means, span_masses, logits;
    void *buffers[MAX_BUFFERS];
    int buffer_count;
};

/* ---- Views ---- */

static cutile_tensor reshaped(cutile_tensor tensor, int rank, const int64_t *shape)
{
    return cutile_tensor_view(tensor.device, tensor.data, tensor.type, rank, shape);
}

/* Of `rows`, which are [tokens, heads * depth], some of the heads: [1, count, tokens, depth]. */
static cutile_tensor heads_of(const engine *e, cutile_tensor rows, int64_t first, int64_t count)
{
    int64_t depth = e->config->depth;
    cutile_tensor heads = rows_of(reshaped(rows, SHAPE(first + count, depth)), first, count);
    heads = reshaped(heads, SHAPE(1, count, rows.shape[0], depth));
    heads.strides[0] = rows.shape[0] * rows.strides[0];
    heads.strides[1] = depth;
    heads.strides[2] = rows.strides[0];
    return heads;
}

/* The first row's heads, by the cached head that they share. */
static cutile_tensor groups_of(const engine *e, cutile_tensor rows)
{
    const config *c = e->config;
    return reshaped(rows, SHAPE(1, c->cached_heads, c->heads / c->cached_heads, c->depth));
}

/* ---- The model ---- */

static void rope_and_cache(engine *e, step *rope, int64_t index, cutile_tensor qkv)
{
    const config *c = e->config;
    const layer *w = &e->model->layers[index];
    RUN(e->launcher, rope, ARG(heads_of(e, qkv, 0, c->heads)), ARG(rows_of(e->keys, index, 1)),
        ARG(rows_of(e->values, index, 1)), ARG(heads_of(e, qkv, c->heads, c->cached_heads)),
        ARG(heads_of(e, qkv, c->heads + c->cached_heads, c->cached_heads)), WEIGHT(w->q_gain),
        WEIGHT(w->k_gain), WEIGHT(e->turns), ARG(e->position), cutile_float_arg(c->epsilon));
}

static void prefill_layer(engine *e, int64_t index, int64_t count)
{
    launcher *l = e->launcher;
    pass_steps *s = &e->steps.prefill;
    const config *c = e->config;
    const layer *w = &e->model->layers[index];
    cutile_tensor x = rows_of(e->x, 0, count), normed = rows_of(e->normed, 0, count);
    cutile_tensor qkv = rows_of(e->qkv, 0, count), attended = rows_of(e->attended, 0, count);
    cutile_tensor gated = rows_of(e->gated, 0, count);
    cutile_arg epsilon = cutile_float_arg(c->epsilon), scale = cutile_float_arg(1 / sqrt(c->depth));

    RUN(l, &e->steps.norm, ARG(normed), ARG(x), WEIGHT(w->attention_gain), epsilon);
    RUN(l, &s->qkv, ARG(qkv), ARG(normed), WEIGHT(w->qkv));
    rope_and_cache(e, &s->rope, index, qkv);
    RUN(l, &s->attend, ARG(heads_of(e, attended, 0, c->heads)), ARG(heads_of(e, qkv, 0, c->heads)),
        ARG(rows_of(e->keys, index, 1)), ARG(rows_of(e->values, index, 1)), ARG(e->position),
        scale);
    RUN(l, &s->output, ARG(x), ARG(attended), WEIGHT(w->output));
    RUN(l, &e->steps.norm, ARG(normed), ARG(x), WEIGHT(w->feed_gain), epsilon);
    RUN(l, &s->gated, ARG(gated), ARG(normed), WEIGHT(w->gate), WEIGHT(w->up));
    RUN(l, &s->down, ARG(x), ARG(gated), WEIGHT(w->down));
}

/* Here the norms are folded into the products on either side, as kernels/gemv.tile explains. */
static void decode_layer(engine *e, int64_t index)
{
    launcher *l = e->launcher;
    pass_steps *s = &e->steps.decode;
    const config *c = e->config;
    const layer *w = &e->model->layers[index];
    cutile_tensor x = rows_of(e->x, 0, 1), gained = rows_of(e->normed, 0, 1);
    cutile_tensor qkv = rows_of(e->qkv, 0, 1), attended = rows_of(e->attended, 0, 1);
    cutile_tensor gated = rows_of(e->gated, 0, 1);
    cutile_tensor next_gain = index + 1 < c->layers ? w[1].attention_gain : e->model->final_gain;
    cutile_arg epsilon = cutile_float_arg(c->epsilon), scale = cutile_float_arg(1 / sqrt(c->depth));

    RUN(l, &s->qkv, ARG(qkv), ARG(x), ARG(gained), WEIGHT(w->qkv), epsilon);
    rope_and_cache(e, &s->rope, index, qkv);
    RUN(l, &s->attend, ARG(e->span_means), ARG(e->span_masses), ARG(groups_of(e, qkv)),
        ARG(rows_of(e->keys, index, 1)), ARG(rows_of(e->values, index, 1)), ARG(e->position),
        scale);
    RUN(l, &e->steps.merge, ARG(groups_of(e, attended)), ARG(e->span_means), ARG(e->span_masses));
    RUN(l, &s->output, ARG(x), ARG(gained), ARG(attended), WEIGHT(w->output), WEIGHT(w->feed_gain));
    RUN(l, &s->gated, ARG(gated), ARG(x), ARG(gained), WEIGHT(w->gate), WEIGHT(w->up), epsilon);
    RUN(l, &s->down, ARG(x), ARG(gained), ARG(gated), WEIGHT(w->down), WEIGHT(next_gain));
}

static void choose_token(engine *e, cutile_tensor x, cutile_tensor gained)
{
    const sampling *how = &e->sampling;
    RUN(e->launcher, &e->steps.head, ARG(e->logits), ARG(x), ARG(gained), WEIGHT(e->model->head),
        cutile_float_arg(e->config->epsilon));
    if (how->temperature == 0)
        RUN(e->launcher, &e->steps.argmax, ARG(e->token), ARG(e->logits));
    else
        RUN(e->launcher, &e->steps.sample, ARG(e->token), ARG(e->logits), ARG(e->position),
            cutile_int_arg(how->seed), cutile_float_arg(how->temperature),
            cutile_int_arg(how->top_k), cutile_float_arg(how->top_p));
}

static void run_prefill(engine *e)
{
    launcher *l = e->launcher;
    int64_t total = e->prompt_ids.shape[0], count = 0;
    for (int64_t done = 0; done < total; done += count) {
        count = total - done < MOST_ROWS ? total - done : MOST_ROWS;
        RUN(l, &e->steps.prefill.embed, ARG(rows_of(e->x, 0, count)), WEIGHT(e->model->embedding),
            ARG(rows_of(e->prompt_ids, done, count)));
        for (int64_t index = 0; index < e->config->layers; index++)
            prefill_layer(e, index, count);
        RUN(l, &e->steps.advance, ARG(e->position), cutile_int_arg(count));
    }
    cutile_tensor last = rows_of(e->x, count - 1, 1), gained = rows_of(e->normed, 0, 1);
    RUN(l, &e->steps.apply_gain, ARG(gained), ARG(last), WEIGHT(e->model->final_gain));
    choose_token(e, last, gained);
}

/* The token and its position stay in device memory, so every step is the same graph. */
static void run_decode(engine *e)
{
    launcher *l = e->launcher;
    cutile_tensor x = rows_of(e->x, 0, 1), gained = rows_of(e->normed, 0, 1);
    RUN(l, &e->steps.decode.embed, ARG(x), WEIGHT(e->model->embedding), ARG(e->token));
    RUN(l, &e->steps.apply_gain, ARG(gained), ARG(x), WEIGHT(e->model->layers->attention_gain));
    for (int64_t index = 0; index < e->config->layers; index++)
        decode_layer(e, index);
    RUN(l, &e->steps.advance, ARG(e->position), cutile_int_arg(1));
    choose_token(e, x, gained);
}

/* ---- Starting ---- */

static cutile_tensor new_buffer(engine *e, cutile_dtype type, int rank, const int64_t *shape)
{
    cutile_tensor tensor;
    CHECK(cutile_tensor_allocate, e->launcher->device, type, rank, shape, &tensor);
    /* Tuning and profiling run kernels on whatever is here. */
    CHECK(cutile_fill_async, tensor.device, tensor.data, 0, cutile_tensor_bytes(&tensor),
          e->launcher->options.stream);
    e->buffers[e->buffer_count++] = tensor.data;
    return tensor;
}

static void upload(const engine *e, cutile_tensor tensor, const void *values)
{
    CHECK(cutile_copy_to_device, tensor.device, tensor.data, values, cutile_tensor_bytes(&tensor),
          e->launcher->options.stream);
}

static void download(const engine *e, void *values, cutile_tensor tensor)
{
    CHECK(cutile_copy_to_host, tensor.device, values, tensor.data, cutile_tensor_bytes(&tensor),
          e->launcher->options.stream);
}

static void make_turns(engine *e, int64_t context)
{
    int64_t half = e->config->depth / 2;
    float *turns = zeroed(context * 2 * half, sizeof *turns);
    for (int64_t position = 0; position < context; position++) {
        for (int64_t d = 0; d < half; d++) {
            float angle = (float)position * e->config->frequencies[d];
            turns[2 * position * half + d] = cosf(angle);
            turns[(2 * position + 1) * half + d] = sinf(angle);
        }
    }
    e->turns = new_buffer(e, CUTILE_F32, SHAPE(context, 2, half));
    upload(e, e->turns, turns);
    free(turns);
}

static void make_buffers(engine *e, int64_t rows, int64_t context)
{
    const config *c = e->config;
    cutile_dtype type = e->model->head.type;
    int64_t sharing = c->heads / c->cached_heads;
    e->prompt_ids = new_buffer(e, CUTILE_I32, SHAPE((int64_t)e->prompt->count));
    e->token = new_buffer(e, CUTILE_I32, SHAPE(1));
    e->position = new_buffer(e, CUTILE_I32, SHAPE(1));
    e->keys = new_buffer(e, type, SHAPE(c->layers, c->cached_heads, context, c->depth));
    e->values = new_buffer(e, type, SHAPE(c->layers, c->cached_heads, context, c->depth));
    e->x = new_buffer(e, type, SHAPE(rows, c->hidden));
    e->normed = new_buffer(e, type, SHAPE(rows, c->hidden));
    e->qkv = new_buffer(e, type, SHAPE(rows, e->model->layers->qkv.shape[0]));
    e->attended = new_buffer(e, type, SHAPE(rows, c->heads * c->depth));
    e->gated = new_buffer(e, type, SHAPE(rows, c->intermediate));
    e->span_means =
        new_buffer(e, CUTILE_F32, SHAPE(1, c->cached_heads, e->steps.spans, sharing, c->depth));
    e->span_masses = new_buffer(e, CUTILE_F32, SHAPE(1, c->cached_heads, e->steps.spans, sharing));
    e->logits = new_buffer(e, CUTILE_F32, SHAPE(1, c->vocabulary));
    make_turns(e, context);
}

/* Goes through both passes, each at its usual position, without launching. */
static void rehearse(engine *e, action what)
{
    e->launcher->action = what;
    upload(e, e->position, &(int32_t){0});
    run_prefill(e);
    upload(e, e->position, &(int32_t){(int32_t)e->prompt->count});
    run_decode(e);
    e->launcher->action = LAUNCH;
}

engine *start_engine(launcher *l, const model *m, const id_list *prompt, int64_t new_tokens,
                     sampling how, bool tunes)
{
    int64_t length = (int64_t)prompt->count, rows = length < MOST_ROWS ? length : MOST_ROWS;
    engine *e = zeroed(1, sizeof *e);
    *e = (engine){.launcher = l,
                  .model = m,
                  .config = &m->config,
                  .prompt = prompt,
                  .sampling = how,
                  .steps = choose_steps(l, m)};
    make_buffers(e, rows, length + new_tokens);
    rehearse(e, tunes ? TUNE : PREPARE);
    freeze(l);
    CHECK(cutile_capture_begin, l->device, l->options.stream);
    run_decode(e);
    CHECK(cutile_capture_end, l->device, l->options.stream, &e->graph);
    return e;
}

void stop_engine(engine *e)
{
    cutile_graph_destroy(e->graph);
    for (int i = 0; i < e->buffer_count; i++)
        cutile_free(e->launcher->device, e->buffers[i]);
    free(e);
}

/* ---- Running ---- */

static int32_t chosen_token(const engine *e)
{
    int32_t token;
    download(e, &token, e->token);
    if (token < 0)
        fail("the model's logits are NaN, so no token can be chosen: its weights are damaged, or "
             "a value overflowed");
    return token;
}

int32_t prefill(engine *e)
{
    upload(e, e->prompt_ids, e->prompt->at);
    upload(e, e->position, &(int32_t){0});
    run_prefill(e);
    return chosen_token(e);
}

int32_t decode(engine *e)
{
    CHECK(cutile_graph_launch, e->graph, e->launcher->options.stream);
    return chosen_token(e);
}

void read_logits(const engine *e, float *logits)
{
    download(e, logits, e->logits);
}

void profile_engine(engine *e)
{
    rehearse(e, PROFILE);
}
