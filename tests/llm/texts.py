"""Text that tries the corners of a tokenizer."""

import random

SAMPLES = [
    "Hello, world! It's 2024; we'd've DONE IT'S 3.14159 or 1,000,000.",
    "  leading,   inner and trailing   ",
    "tabs\tand\r\nline ends\n\n\n  indented\n \n",
    "def f(x):\n    return {'a': x[0] ** 2}  # 100%\n",
    "na\u00efve caf\u00e9, cafe\u0301, \u212b and \u1112\u1161\u11ab",
    "\u4f60\u597d\uff0c\u4e16\u754c \u3053\u3093\u306b\u3061\u306f \ud55c\uad6d\uc5b4",
    "\u041f\u0440\u0438\u0432\u0435\u0442 \u0645\u0631\u062d\u0628\u0627 \u0928\u092e\u0938\u094d",
    "\u0663\u0664 \u00bd \u2167 x\u00b2 \U0001f469\u200d\U0001f4bb \U0001f1eb\U0001f1f7",
    "odd \u00a0\u2003\u3000spaces \u180e \u0085 \u2028\ufeff \x00\x04\x1c\x7f",
    "<|im_start|>user\nHi<|im_end|> <|im_start|<|im_end|><think> </think><|endoftext|>",
    "a" * 300 + " " * 70 + "=" * 90 + "1234567" * 9,
    "",
]


def mixed(seed: int, pieces: int) -> str:
    generator = random.Random(seed)
    texts = generator.choices([text for text in SAMPLES if text], k=pieces)
    starts = [generator.randrange(len(text)) for text in texts]
    return "".join(
        text[at : at + generator.randrange(14)] for text, at in zip(texts, starts, strict=True)
    )
