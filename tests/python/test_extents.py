"""The extents of fake tensors must be those that the library gives real ones."""

import numpy as np
import pytest

import cutile
from cutile._extents import symbolic_extent


class Size(int):
    """Stands for a symbolic size, and notes whether it has been fixed."""

    is_fixed = False

    def __int__(self):
        self.is_fixed = True
        return self + 0


def true_extent(text, n):
    source = f"const int G = 4; kernel k(out f32 y[{text}], f32 x[N]) {{}}"
    return len(cutile.compile(source).k(np.zeros(n, np.float32)))


@pytest.mark.parametrize(
    "text",
    ["N", "2 * N + 1", "(N - 7) / 2 + 4", "(N - 7) % 3 + 2", "cdiv(N - 5, 2) + 3", "min(N, 6)"],
)
def test_arithmetic_stays_symbolic(text):
    for n in range(12):
        size, known = Size(n), true_extent(text, n)
        assert symbolic_extent(text, known, {"N": size}, lambda x: x) == known
        assert not size.is_fixed


@pytest.mark.parametrize("text", ["N / G", "N > 3 ? N : 1", "N << 1", "(u8)N", "N / -20"])
def test_other_forms_fix_the_sizes_they_mention(text):
    sizes, known = {"N": Size(9), "M": Size(2)}, true_extent(text, 9)
    assert symbolic_extent(text, known, sizes, lambda x: x) == known
    assert (sizes["N"].is_fixed, sizes["M"].is_fixed) == (True, False)
