#!/usr/bin/env python3
"""Compares the engine with tokenizers and transformers on a real model, in f32."""

import argparse
import subprocess
import sys
from pathlib import Path

import torch
from texts import SAMPLES, mixed
from tokenizers import Tokenizer
from transformers import AutoModelForCausalLM

ROOT = Path(__file__).resolve().parents[2]
NEW_TOKENS = 32
PROMPTS = [
    "The capital of France is",
    "def fibonacci(n):\n",
    "<|im_start|>user\nWhy is the sky blue?<|im_end|>\n<|im_start|>assistant\n",
    "Il \u00e9tait une fois, en 1789, un caf\u00e9 o\u00f9",
    " ".join(f"{n} squared is {n * n}." for n in range(1, 25)),
]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--engine", default=ROOT / "build/examples/llm/cutile-llm")
    options = parser.parse_args()

    def engine(text: str, *flags: str) -> list[int]:
        command = [options.engine, options.folder, "-", "--device", options.device, *flags]
        return list(map(int, subprocess.check_output(command, input=text.encode()).split()))

    tokenizer = Tokenizer.from_file(str(options.folder / "tokenizer.json"))
    texts = [*SAMPLES, *PROMPTS, *(mixed(seed, 5000) for seed in range(5))]
    texts += [path.read_text() for path in sorted(ROOT.glob("docs/*.md"))]
    wanted = [tokenizer.encode(text).ids for text in texts]
    same_ids = [engine(text, "--tokenize") == ids for text, ids in zip(texts, wanted, strict=True)]
    print(
        f"{sum(same_ids)} of {len(texts)} texts ({sum(map(len, wanted))} tokens) have the same ids"
    )

    model = AutoModelForCausalLM.from_pretrained(options.folder, dtype=torch.float32)
    same_replies = []
    for prompt in PROMPTS:
        ids = tokenizer.encode(prompt).ids
        flags = "--ids", "--ignore-end", "--type", "f32", "--tokens", str(NEW_TOKENS)
        ours, theirs = engine(" ".join(map(str, ids)), *flags), []
        cache = None
        for _ in range(NEW_TOKENS):
            with torch.no_grad():
                output = model(torch.tensor([ids]), past_key_values=cache)
            ids, cache = [output.logits[0, -1].argmax().item()], output.past_key_values
            theirs += ids
        same_replies.append(ours == theirs)
        print("same:" if ours == theirs else "DIFFERENT:", repr(tokenizer.decode(ours)), flush=True)
    print(f"{sum(same_replies)} of {len(PROMPTS)} replies have the same {NEW_TOKENS} tokens")
    return 0 if all(same_ids + same_replies) else 1


if __name__ == "__main__":
    sys.exit(main())
