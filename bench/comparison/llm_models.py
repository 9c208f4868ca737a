"""Randomly initialised Qwen3 models, and the engine's accuracy on them."""

import json
import subprocess
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

# The published models' sizes: hidden, intermediate, layers, heads, cached heads, vocabulary.
SIZES = {
    "Qwen3-0.6B": (1024, 3072, 28, 16, 8, 151936),
    "Qwen3-4B": (2560, 9728, 36, 32, 8, 151936),
    "tiny": (64, 96, 2, 4, 2, 500),
}
CHECKED_PROMPT, CHECKED_STEPS = 300, 32


def random_model(name: str) -> Any:
    """The same bf16 weights in every process, on the default device."""
    from transformers import AutoModelForCausalLM, Qwen3Config, logging

    logging.disable_progress_bar()
    hidden, intermediate, layers, heads, cached_heads, vocabulary = SIZES[name]
    config = Qwen3Config(
        hidden_size=hidden,
        intermediate_size=intermediate,
        num_hidden_layers=layers,
        num_attention_heads=heads,
        num_key_value_heads=cached_heads,
        vocab_size=vocabulary,
        head_dim=128,
        max_position_embeddings=40960,
        rope_parameters={"rope_type": "default", "rope_theta": 1e6},
        tie_word_embeddings=True,
    )
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    model.eval().requires_grad_(False)
    # Gains start as ones, which would hide a gain that is misplaced.
    for weight in model.parameters():
        if weight.dim() == 1:
            weight.uniform_(0.5, 1.5)
    return model


def random_prompt(name: str, length: int) -> list[int]:
    generator = torch.Generator("cpu").manual_seed(length)
    return list(
        torch.randint(SIZES[name][-1], (length,), generator=generator, device="cpu").tolist()
    )


def run_engine(command: list[str], prompt: list[int], *options: object) -> list[int]:
    words = [*command, "-", "--ids", "--ignore-end", "--type", "bf16", *map(str, options)]
    done = subprocess.run(words, input=" ".join(map(str, prompt)), capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"the engine gave status {done.returncode}: {done.stderr}")
    return [int(word) for word in done.stdout.split()]


def time_engine(
    command: list[str], prompt: list[int], steps: int, rounds: int, scratch: Path
) -> Any:
    report = scratch / "report.json"
    run_engine(command, prompt, "--tokens", steps + 1, "--repeat", rounds, "--report", report)
    return json.loads(report.read_text())


def stepwise_logits(model: Any, prompt: list[int], reply: list[int]) -> Tensor:
    rows, cache = [], None
    for ids in prompt, *([token] for token in reply[:-1]):
        output = model(torch.tensor([ids]), past_key_values=cache, logits_to_keep=1)
        rows.append(output.logits[0, -1].float())
        cache = output.past_key_values
    return torch.stack(rows)


def logit_errors(name: str, model: Any, command: list[str], scratch: Path) -> dict[str, Tensor]:
    """At the end of prefill and at each step, the relative distance from transformers' f32 logits
    of the engine's and of transformers' own in bf16. All follow the engine's tokens. Leaves `model`
    in f32."""
    prompt, path = random_prompt(name, CHECKED_PROMPT), scratch / "logits"
    # Sampling, since a random model's likeliest token soon repeats.
    options = "--tokens", CHECKED_STEPS + 1, "--temperature", 4, "--logits", path
    reply = run_engine(command, prompt, *options)
    ours = torch.frombuffer(bytearray(path.read_bytes()), dtype=torch.float32)
    theirs = stepwise_logits(model, prompt, reply)
    exact = stepwise_logits(model.float(), prompt, reply)
    return {
        contender: (logits.to(exact.device).view_as(exact) - exact).norm(dim=1) / exact.norm(dim=1)
        for contender, logits in {"cutile": ours, "transformers": theirs}.items()
    }
