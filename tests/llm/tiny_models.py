"""Small model folders, a float64 reference for them, and the engine's command."""

import json
import os
import subprocess

import numpy as np
from harness import DEVICE, normal, normalised, softmax, weights, wide
from ml_dtypes import bfloat16

QWEN3 = {
    "model_type": "qwen3",
    "vocab_size": 411,
    "hidden_size": 72,
    "intermediate_size": 136,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 64,
    "max_position_embeddings": 4096,
    "rms_norm_eps": 0.01,
    "rope_parameters": {"rope_type": "default", "rope_theta": 1000},
    "tie_word_embeddings": True,
}
LLAMA = {
    "model_type": "llama",
    "vocab_size": 411,
    "hidden_size": 60,
    "intermediate_size": 75,
    "num_hidden_layers": 2,
    "num_attention_heads": 3,
    "max_position_embeddings": 4096,
    "rms_norm_eps": 1e-5,
    "rope_theta": 500,
    "rope_scaling": {
        "rope_type": "llama3",
        "factor": 8,
        "low_freq_factor": 1,
        "high_freq_factor": 4,
        "original_max_position_embeddings": 64,
    },
}


def depth_of(config):
    return config.get("head_dim", config["hidden_size"] // config["num_attention_heads"])


def random_weights(config):
    hidden, inner, depth = config["hidden_size"], config["intermediate_size"], depth_of(config)
    heads = config["num_attention_heads"]
    cached = config.get("num_key_value_heads", heads) * depth
    layer = {
        "input_layernorm": [hidden],
        "self_attn.q_proj": [heads * depth, hidden],
        "self_attn.k_proj": [cached, hidden],
        "self_attn.v_proj": [cached, hidden],
        "self_attn.o_proj": [hidden, heads * depth],
        "post_attention_layernorm": [hidden],
        "mlp.gate_proj": [inner, hidden],
        "mlp.up_proj": [inner, hidden],
        "mlp.down_proj": [hidden, inner],
    }
    shapes = {"model.embed_tokens": [config["vocab_size"], hidden], "model.norm": [hidden]}
    if config["model_type"] == "qwen3":
        layer |= {"self_attn.q_norm": [depth], "self_attn.k_norm": [depth]}
    if not config.get("tie_word_embeddings"):
        shapes["lm_head"] = shapes["model.embed_tokens"]
    for index in range(config["num_hidden_layers"]):
        shapes |= {f"model.layers.{index}.{name}": shape for name, shape in layer.items()}
    return {
        f"{name}.weight": weights(bfloat16, *shape)
        if len(shape) == 2
        else normal(bfloat16, *shape, deviation=0.3) + bfloat16(1)
        for name, shape in shapes.items()
    }


def write_safetensors(path, tensors):
    types = {"bfloat16": "BF16", "float16": "F16", "float32": "F32", "int8": "I8"}
    header, data = {}, b""
    for name, tensor in tensors.items():
        offsets = [len(data), len(data) + tensor.nbytes]
        header[name] = {
            "dtype": types[tensor.dtype.name],
            "shape": tensor.shape,
            "data_offsets": offsets,
        }
        data += tensor.tobytes()
    text = json.dumps({"__metadata__": {"format": "pt"}, **header}).encode()
    path.write_bytes(len(text).to_bytes(8, "little") + text + data)


def write_model(folder, config, stored_types=(bfloat16,)):
    """A shard for each type."""
    tensors, count = random_weights(config), len(stored_types)
    (folder / "config.json").write_text(json.dumps(config))
    files: dict[str, str] = {}
    for shard, dtype in enumerate(stored_types):
        file = f"model-{shard}.safetensors" if count > 1 else "model.safetensors"
        part = {name: tensors[name].astype(dtype) for name in list(tensors)[shard::count]}
        write_safetensors(folder / file, part)
        tensors |= part
        files |= dict.fromkeys(part, file)
    if count > 1:
        (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))
    return tensors


def frequencies_of(config):
    depth, theta = depth_of(config), config.get("rope_parameters", config)["rope_theta"]
    frequencies = float(theta) ** (-np.arange(0, depth, 2) / depth)
    if scaling := config.get("rope_scaling"):
        turns = scaling["original_max_position_embeddings"] * frequencies / (2 * np.pi)
        ends = scaling["low_freq_factor"], scaling["high_freq_factor"]
        frequencies *= np.interp(turns, ends, [1 / scaling["factor"], 1])
    return frequencies


def reference_logits(config, tensors, ids):
    depth, count = depth_of(config), len(ids)
    turns = np.exp(1j * np.outer(range(count), frequencies_of(config)))
    w = {name.removesuffix(".weight"): wide(tensor) for name, tensor in tensors.items()}

    def norm(x, name):
        return normalised(x, config["rms_norm_eps"]) * w[name] if name in w else x

    def heads(x, name):
        split = (x @ w[f"{name}_proj"].T).reshape(count, -1, depth).swapaxes(0, 1)
        return norm(split, f"{name}_norm").repeat(config["num_attention_heads"] // len(split), 0)

    def turned(x):
        pairs = (x[..., : depth // 2] + 1j * x[..., depth // 2 :]) * turns
        return np.concatenate([pairs.real, pairs.imag], -1)

    x = w["model.embed_tokens"][ids]
    for layer in (f"model.layers.{index}" for index in range(config["num_hidden_layers"])):
        normed = norm(x, f"{layer}.input_layernorm")
        q, k, v = (heads(normed, f"{layer}.self_attn.{name}") for name in "qkv")
        scores = np.where(np.tri(count), turned(q) @ turned(k).mT / np.sqrt(depth), -np.inf)
        x = x + np.hstack(softmax(scores) @ v) @ w[f"{layer}.self_attn.o_proj"].T
        normed = norm(x, f"{layer}.post_attention_layernorm")
        gate, up = (normed @ w[f"{layer}.mlp.{name}_proj"].T for name in ("gate", "up"))
        x = x + (gate / (1 + np.exp(-gate)) * up) @ w[f"{layer}.mlp.down_proj"].T
    return norm(x, "model.norm") @ w.get("lm_head", w["model.embed_tokens"]).T


def engine(folder, prompt, *options):
    """The prompt is text, bytes, or a list of ids."""
    if isinstance(prompt, list):
        prompt, options = " ".join(map(str, prompt)), ("--ids", *options)
    words = os.environ["CUTILE_LLM"], folder, "-", "--device", DEVICE, *options
    text = prompt.encode() if isinstance(prompt, str) else prompt
    return subprocess.run(list(map(str, words)), input=text, capture_output=True)


def ids_from(folder, prompt, *options):
    done = engine(folder, prompt, *options)
    assert done.returncode == 0, done.stderr.decode()
    return [int(word) for word in done.stdout.split()]


def assert_refused(cause, folder, prompt, *options):
    done = engine(folder, prompt, *options)
    assert done.returncode == 1
    assert b"cutile-llm: error: " in done.stderr and cause.encode() in done.stderr, done.stderr
