#!/usr/bin/env python3
"""Each example, run by the command in its own first comment, against a reference."""

import collections
import itertools
import math
import random
import re
import shutil
import unittest

from command_case import ARCH, DEVICE, ROOT, CommandCase, main

EXAMPLES = ROOT / "examples"


class ExamplesTest(CommandCase):
    def setUp(self) -> None:
        super().setUp()
        self.random = random.Random(1)
        for path in [*EXAMPLES.glob("*.tile"), *EXAMPLES.glob("*.cu")]:
            shutil.copy(path, self.folder)

    def run_example(self, name: str, *more: str) -> None:
        (line,) = re.findall(r"^// +cutile (.*)", (EXAMPLES / name).read_text(), re.MULTILINE)
        self.assertEqual(self.cutile(*line.split(), "--device", DEVICE, *ARCH, *more).stderr, "")

    def noise(self, name: str, *shape: int) -> list[float]:
        """Eighths, which every float type holds and sums exactly."""
        values = (self.random.randint(-16, 16) / 8 for _ in range(math.prod(shape)))
        return self.save(name, shape, values)

    def assert_close(self, got: list[float], wanted: list[float], tolerance: float) -> None:
        for i, (value, right) in enumerate(zip(got, wanted, strict=True)):
            self.assertLessEqual(abs(value - right), tolerance * (1 + abs(right)), f"element {i}")

    def test_reduction(self) -> None:
        for n in 0, 1, 4096, 9001:
            x = self.noise("x", n)
            self.run_example("reduction.tile")
            wanted = [sum(x[i : i + 4096]) for i in range(0, n, 4096)]
            self.assertEqual(self.load("sums", (len(wanted),)), wanted)

    def test_transpose(self) -> None:
        for m, n in (1, 1), (64, 32), (67, 45), (33, 100):
            x = self.save("x", (m, n), range(1, m * n + 1), "<i4")
            self.run_example("transpose.tile")
            self.assertEqual(self.load("y", (n, m)), [v for j in range(n) for v in x[j::n]])

    def test_stencil(self) -> None:
        for m, n in (1, 1), (16, 64), (19, 70):
            places = list(itertools.product(range(m), range(n)))
            x = collections.defaultdict(float, zip(places, self.noise("x", m, n), strict=True))
            self.run_example("stencil.tile")
            wanted = [
                0.2 * (x[i, j] + x[i - 1, j] + x[i + 1, j] + x[i, j - 1] + x[i, j + 1])
                for i, j in places
            ]
            self.assert_close(self.load("y", (m, n)), wanted, 1e-6)

    def test_histogram(self) -> None:
        for n in 5, 16384, 20001:
            x = self.save(
                "x", (n,), (int(256 * self.random.random() ** 3) for _ in range(n)), "|u1"
            )
            self.save("counts", (256,), range(256), "<i4")
            self.run_example("histogram.tile")
            seen = collections.Counter(x)
            self.assertEqual(self.load("counts", (256,)), [i + seen[i] for i in range(256)])

    @unittest.skipIf(DEVICE == "cpu", "CUDA C++ needs a GPU")
    def test_activation(self) -> None:
        m, n, k = 70, 136, 72
        x, w, bias = self.noise("x", m, k), self.noise("w", n, k), self.noise("bias", n)
        self.run_example("activation.tile")
        sums = (
            bias[j] + sum(x[i * k + d] * w[j * k + d] for d in range(k))
            for i, j in itertools.product(range(m), range(n))
        )
        wanted = [s * math.tanh(math.log1p(math.exp(s))) for s in sums]
        self.assert_close(self.load("y", (m, n)), wanted, 1e-5)


if __name__ == "__main__":
    main()
