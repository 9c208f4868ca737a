"""An allocated output holds zeros unless the compiler proves that all of it is written."""

import random
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cutile
from cutile import _native

ROOT = Path(__file__).resolve().parents[2]
POSITIVE = """kernel k(out f32 y[N], out f32 all[N], f32 x[N]) partition(i: N by 64) {
    if (x[i] > 0) y[i] = x[i];
    all[i] = x[i];
}"""
# What these write depends on their data.
PARTLY_WRITTEN = {
    "causal_conv.y",
    "delta_chunks.o",
    "delta_solve.factors",
    "delta_solve.scores",
    "delta_solve.u",
    "delta_solve.w",
    "delta_steps.o",
    "experts_gated.y",
    "experts_gated_backward.d_gate",
    "experts_gated_backward.d_up",
    "experts_gated_fp8.y",
    "experts_gated_mxfp4.y",
    "experts_linear.y",
    "experts_linear_fp8.y",
    "experts_linear_mxfp4.y",
    "selective_scan.y",
    "linear_grouped.y",
    "rope_and_cache.k_cache",
    "rope_and_cache.v_cache",
    "varlen_attention.o",
    "paged_varlen_attention.o",
    "varlen_backward_queries.d_q",
    "varlen_backward_queries.delta",
    "varlen_backward_keys.d_k",
    "varlen_backward_keys.d_v",
}


def proved(kernel, *values):
    """The names of the outputs that need no fill. A tensor is given as its type and shape."""
    views = [
        (0, v[0], v[1], (0,) * len(v[1]), -1, False) if isinstance(v, tuple) else v for v in values
    ]
    planned, _ = _native.query(kernel._declaration, views)
    return {name for name, *_, is_written, _ in planned if is_written}


def test_what_is_not_written_is_zero(backend):
    kernel, x = cutile.compile(POSITIVE).k, np.arange(1, 200, dtype=np.float32)
    assert proved(kernel, None, None, ("f32", (199,))) == {"all"}
    for _ in range(3):
        kernel(backend.put(x))
        y, whole = kernel(backend.put(x * (x % 2 * 2 - 1)))
        assert_array_equal(backend.get(y), x * (x % 2))
        assert_array_equal(abs(backend.get(whole)), x)


@pytest.mark.parametrize(
    ("partition", "body", "is_proved"),
    [
        ("m: M, n: N by 4", "y[m, n] = 1;", True),
        ("m: M by 2", "axis n: N; y[m, n] = 1;", True),
        ("m: M", "for (n: N by 4) y[m, n] = 1;", True),
        ("m: M", "for (n: N) y[M - 1 - m, n] = 1;", True),
        ("m: 1..M + 1, n: N + 3 by 4", "y[m - 1, n] = 1;", True),
        ("r: M by 2", "axis n: N; for (m: r.start..r.end) y[m, n] = 1;", True),
        ("m: M, r: N by 4", "for (n: r.start..r.end by 3) y[m, n] = 1;", True),
        ("m: M, r: N by 4", "for (n: r.start..r.end by 3) y[m, n.start] = 1;", False),
        ("m: M, r: N by 4", "for (n: r.start + 1..r.end) y[m, n] = 1;", False),
        ("r: N by 4", "for (n: r.start..r.end) y[r, n] = 1;", False),
        ("i: M * N by 4", "y[i / N, i % N] = 1;", True),
        ("m: M, b: 2", "axis j: 3; y[m, 3 * b + j] = 1;", True),
        ("m: M", "axis j: N / 2; y[m, j] = 1; y[m, j + N / 2] = 1;", True),
        ("m: M, n: 2 * N by 2", "y[m, n.block] = 1;", True),
        ("m: M, n: count by 4", "y[m, n] = 1;", True),
        ("m: M, n: N by 4", "if (n < 2) y[m, n] = 1; else y[m, n] = 2;", True),
        ("m: M, n: N by 4", "if (m < 2) y[m, n] = 1; else y[m, n] = 2;", True),
        ("m: M, n: N by 4", "if (m < 2) { y[m, n] = 1; return; } y[m, n] = 2;", True),
        ("m: M, n: N by 4", "if (m < 2) y[m, n] = 1; if (m < 2) y[m, n] = 2;", False),
        ("m: M, n: N by 4", "if (m < 2) y[m, n] = 1; else if (n < 2) y[m, n] = 2;", False),
        ("m: M, n: N by 4", "if (m < 2) y[m, n] = 1; else y[m, n + 1] = 2;", False),
        ("m: M, n: N by 4", "if (m < 2) y[m, n] = 1; for (e: E) if (!(m < 2)) y[m, n] = 2;", False),
        ("m: M, n: count - 1 by 4", "y[m, n] = 1;", False),
        ("m: M, n: 1..N by 4", "y[m, n] = 1;", False),
        ("m: M, n: N by 4, e: E", "if (e == 0) y[m, n] = 1;", False),
        ("m: M, n: N by 4, e: min(E, 1)", "y[m, n + e * N] = 1;", False),
        ("m: M, n: N by 4", "if (x[m, 0] == 0) return; y[m, n] = 1;", False),
        ("m: M, n: N by 4", "if (n != 5) y[m, n] = 1;", False),
        ("m: M, n: N by 4", "for (e: E) y[m, n] = 1;", False),
        ("m: M, n: N by 4", "for (e: (int)x[0, 0]) y[m, n] = 1;", False),
        ("m: M, n: N by 4", "axis e: E; int zero[e] = 0; y[m + zero, n] = 1;", False),
        ("m: M, n: N by 4", "axis j: n.start..N by 3; y[m, j] = 1;", False),
        ("m: M, n: N by 4", "axis j: n.start..N - 1 by 4; y[m, j] = 1;", False),
        ("m: M, n: N by 2", "y[m, n.start] = 1;", False),
        ("m: M", "for (n: N) { y[m, n] = 1; if (x[m, n] == 0) break; }", False),
        ("m: M", "for (n: N) { if (n == 2) continue; y[m, n] = 1; }", False),
        ("m: M", "axis n: N by 4; y[m, n] = 1;", False),
        ("m: M", "axis j: 2; y[m, j] = 1; y[m, j + 4] = 1;", False),
        ("m: M, b: 2", "axis j: 2; y[m, 3 * b + j] = 1;", False),
        ("i: max(M, N) by 4", "y[i, i] = 1;", False),
        ("i: M * N - 1 by 4", "y[i / N, i % N] = 1;", False),
    ],
)
def test_the_proof_agrees_with_a_run(partition, body, is_proved):
    kernel = cutile.compile(
        "kernel k(out f32 y[M, N], f32 x[M, N], f32 empty[E], int count) "
        f"partition({partition}) {{ {body} }}"
    ).k
    x = np.zeros((5, 6), np.float32)
    assert kernel(x.copy(), x, x[0, :0], 6).all() == is_proved
    assert bool(proved(kernel, None, ("f32", (5, 6)), ("f32", (0,)), 6)) == is_proved


def test_positions_in_no_segment_are_zero(backend):
    module = cutile.compile("""
        kernel tiles(out f32 y[M], f32 x[M], i32 o[C]) partition(m: segments(o, M) by 4) {
            y[m] = x[m];
        }
        kernel whole(out f32 y[M], out i64 ends[C - 1], f32 x[M], i32 o[C])
            partition(b: segments(o, M)) {
            for (m: b.segment_start..b.segment_end by 4) y[m] = x[m];
            ends[b] = b.segment_end;
        }""")
    given = ("f32", (9,)), ("i32", (3,))
    assert proved(module.tiles, None, *given) == set()
    assert proved(module.whole, None, None, *given) == {"ends"}
    x, offsets = backend.put(np.ones(9, np.float32)), backend.put(np.array([2, 3, 8], np.int32))
    for y in module.tiles(x, offsets), module.whole(x, offsets)[0]:
        assert backend.get(y).tolist() == [0, 0, 1, 1, 1, 1, 1, 1, 0]


def test_a_per_thread_kernel_is_proved_too():
    for index, is_proved in ("i", True), ("i + 1", False), ("2 * i.start + i.lane", False):
        source = f"simt kernel k(out f32 y[N]) partition(i: N by 4) {{ y[{index}] = 1; }}"
        k = cutile.compile(source).k
        assert k(np.zeros(7, np.float32)).all() == bool(proved(k, ("f32", (7,)))) == is_proved


def test_segments_fill_only_what_their_numbers_index():
    source = """
    kernel whole(out f32 y[M], out f32 count[G], i32 offsets[G + 1])
        partition(b: segments(offsets, M)) {
        for (i: b.segment_start..b.segment_end by 4) y[i] = 1;
        count[b] = b.segment_end - b.segment_start;
    }
    kernel tiled(out f32 y[1], i32 offsets[2]) partition(i: segments(offsets, 1) by 4) { y[0] = 1; }
    """
    module, offsets = cutile.compile(source), ("i32", (2,))
    assert proved(module.whole, ("f32", (5,)), ("f32", (1,)), offsets) == {"count"}
    assert not proved(module.tiled, None, offsets)
    assert not module.tiled(np.zeros(2, np.int32)).any()


def test_nothing_is_proved_from_unknown_arguments():
    k = cutile.compile("kernel k(out f32 y[N], int n) partition(i: n by 4) { y[i] = 1; }").k
    assert proved(k, ("f32", (3,)), 3) == {"y"}
    assert not proved(k, ("f32", (3,)), None)
    assert not proved(k, None, 3)


def random_kernel(choose):
    """Mostly near misses of the forms that fill a tensor."""

    def bounds(extent):
        odd = [f"1..{extent}", f"{extent} - 1", f"{extent} / 2", f"-1..{extent} + 1", "M", "N", "K"]
        return choose([extent] * 10 + odd)

    def index(name, other, extent):
        odd = [f"{name} + 1", f"{extent} - 1 - {name}", f"2 * {name}", other, f"{name} + {extent}"]
        odd += [f"{name} + {extent} / 2", f"2 * {name} + t", f"K * {name} + t", "0", f"{name} - t"]
        return choose([name] * 8 + odd)

    partition, loops = [], ""
    for name, extent in ("m", "M"), ("n", "N"), ("t", choose(["1", "2", "K"])):
        declared = f"{name}: {bounds(extent)}{choose(['', '', ' by 1', ' by 2', ' by 3'])}"
        form = choose(["partition", "for", "axis"])
        if form == "partition":
            partition.append(declared)
        else:
            loops += f"for ({declared}) {{" if form == "for" else f"{{ axis {declared};"
    guards = ["if (K == 1) return;", "if (K == 2) break;", "if (m != 1)"]
    guard = choose([""] * 8 + guards + ["if (n != 1) y[m, n] = 1; else"] * 2)
    stores = "".join(
        f"y[{index('m', 'n', 'M')}, {index('n', 'm', 'N')}] = 1;" for _ in range(choose([1, 2, 3]))
    )
    return (
        "kernel k(out f32 y[M, N], f32 x[K]) "
        + (f"partition({', '.join(partition)})" if partition else "")
        + f"{{ {loops} {guard} {stores} {'}' * loops.count('{')} }}"
    )


@pytest.mark.filterwarnings("ignore::cutile.CompileWarning")
def test_random_kernels_write_all_that_is_proved():
    generator, verdicts = random.Random(12), []
    for _ in range(400):
        source = random_kernel(generator.choice)
        try:
            kernel = cutile.compile(source).k
        except cutile.CompileError:
            continue
        for _ in range(12):
            m, n, k = generator.randint(1, 5), generator.randint(1, 5), generator.randint(0, 3)
            verdicts.append(bool(proved(kernel, ("f32", (m, n)), ("f32", (k,)))))
            y = kernel(np.zeros((m, n), np.float32), np.zeros(k, np.float32))
            assert y.all() or not verdicts[-1], (source, m, n, k)
    assert min(verdicts.count(True), verdicts.count(False)) > 200


@pytest.mark.parametrize("folder", ["kernels", "bench/kernels"])
def test_the_usual_outputs_need_no_fill(folder):
    unproved, count = set(), 0
    for path in (ROOT / folder).glob("*.tile"):
        module = cutile.load(path, deferred=True)
        for kernel in (module[name] for name in module):
            scalars: list[Any] = [1 if x.mode == "scalar" else None for x in kernel.parameters]
            planned, generics = _native.query(kernel._declaration, scalars)
            texts = {text.decode() for *_, extents, _, _ in planned for text in extents}
            extents = dict.fromkeys(filter(str.isidentifier, texts - dict(generics).keys()), 300)
            if kernel.name == "conv2d":
                extents |= {"R": 1, "S": 1}
            outputs = {x.name for x in kernel.parameters if x._is_result}
            missed = outputs - proved(kernel.specialize(**extents), *scalars)
            unproved |= {f"{kernel.name}.{name}" for name in missed}
            count += len(outputs)
    assert count > 10
    assert unproved <= PARTLY_WRITTEN
