#include "config.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { REQUIRED = 0, LARGEST_SIZE = 1 << 24, LARGEST_DEPTH = 256 };

static int64_t size_of(const json_t *json, const char *key, int64_t otherwise)
{
    json_t *value = member(json, key);
    int64_t size = value ? json_integer_value(value) : otherwise;
    if (size < 1 || size > LARGEST_SIZE)
        fail("config.json: %s must be a whole number from 1 to %d", key, LARGEST_SIZE);
    return size;
}

static double positive(const json_t *json, const char *key, double otherwise)
{
    json_t *value = member(json, key);
    double number = value ? json_number_value(value) : otherwise;
    if (number <= 0)
        fail("config.json: %s must be a positive number", key);
    return number;
}

static void refuse_unsupported(const json_t *json)
{
    if (!has_text(json, "model_type", "qwen3") && !has_text(json, "model_type", "llama"))
        fail("config.json: model_type '%s' is not supported; only qwen3 and llama are",
             text_of(json, "model_type"));
    if (member(json, "hidden_act") && !has_text(json, "hidden_act", "silu"))
        fail("config.json: hidden_act '%s' is not supported", text_of(json, "hidden_act"));
    const char *features[] = {"attention_bias", "mlp_bias", "use_sliding_window",
                              "quantization_config"};
    for (size_t i = 0; i < sizeof features / sizeof *features; i++)
        if (member(json, features[i]) && !json_is_false(member(json, features[i])))
            fail("config.json: %s is not supported", features[i]);
}

/* Llama 3.1 slows the slow frequencies, keeps the fast ones, and blends those between. */
static double stretched(double frequency, const json_t *rope)
{
    double low = positive(rope, "low_freq_factor", REQUIRED);
    double high = positive(rope, "high_freq_factor", REQUIRED);
    double turns =
        positive(rope, "original_max_position_embeddings", REQUIRED) * frequency / (2 * M_PI);
    double kept = turns <= low ? 0 : turns >= high ? 1 : (turns - low) / (high - low);
    return frequency * (kept + (1 - kept) / positive(rope, "factor", REQUIRED));
}

static float *read_frequencies(const json_t *json, int64_t depth)
{
    /* Version 5 of transformers moved these settings. */
    json_t *rope = member(json, member(json, "rope_scaling") ? "rope_scaling" : "rope_parameters");
    double theta = positive(rope, "rope_theta", positive(json, "rope_theta", 10000));
    const char *type = text_of(rope, member(rope, "rope_type") ? "rope_type" : "type");
    bool is_llama3 = strcmp(type, "llama3") == 0;
    if (*type && !is_llama3 && strcmp(type, "default") != 0)
        fail("config.json: rope_type '%s' is not supported", type);
    if (positive(rope, "partial_rotary_factor", positive(json, "partial_rotary_factor", 1)) != 1)
        fail("config.json: partial_rotary_factor is not supported");

    float *frequencies = zeroed(depth / 2, sizeof *frequencies);
    for (int64_t d = 0; d < depth / 2; d++) {
        double frequency = pow(theta, -2.0 * d / depth);
        frequencies[d] = is_llama3 ? stretched(frequency, rope) : frequency;
    }
    return frequencies;
}

static void add_end_tokens(id_list *tokens, const json_t *json)
{
    json_t *ids = member(json, "eos_token_id");
    if (json_is_integer(ids))
        append_id(tokens, json_integer_value(ids));
    for (size_t i = 0; i < json_array_size(ids); i++)
        append_id(tokens, json_integer_value(json_array_get(ids, i)));
}

config read_config(const char *folder)
{
    json_t *json = read_json(folder, "config.json", true);
    refuse_unsupported(json);
    bool is_qwen3 = has_text(json, "model_type", "qwen3");
    config c = {
        .vocabulary = size_of(json, "vocab_size", REQUIRED),
        .hidden = size_of(json, "hidden_size", REQUIRED),
        .intermediate = size_of(json, "intermediate_size", REQUIRED),
        .layers = size_of(json, "num_hidden_layers", REQUIRED),
        .heads = size_of(json, "num_attention_heads", REQUIRED),
        .positions = size_of(json, "max_position_embeddings", REQUIRED),
        .epsilon = positive(json, "rms_norm_eps", 1e-6),
        .has_head_norms = is_qwen3,
        .has_tied_embeddings = json_is_true(member(json, "tie_word_embeddings")),
    };
    c.cached_heads = size_of(json, "num_key_value_heads", c.heads);
    c.depth = size_of(json, "head_dim", is_qwen3 ? 128 : c.hidden / c.heads);
    if (c.heads % c.cached_heads)
        fail("config.json: num_key_value_heads must divide num_attention_heads");
    if (c.depth % 2 || c.depth > LARGEST_DEPTH)
        fail("config.json: head_dim must be even, and at most %d", LARGEST_DEPTH);
    c.frequencies = read_frequencies(json, c.depth);

    json_t *generation = read_json(folder, "generation_config.json", false);
    add_end_tokens(&c.end_tokens, member(generation, "eos_token_id") ? generation : json);
    json_decref(generation);
    json_decref(json);
    return c;
}

void free_config(config *c)
{
    free(c->frequencies);
    free(c->end_tokens.at);
}
