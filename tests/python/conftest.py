import os
import tempfile

import pytest
from backends import BACKENDS

import cutile

SKIPPED = 77
# Several processes share the GPU, and none may use the user's saved choices and code.
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
CACHE = tempfile.TemporaryDirectory(prefix="cutile-tests-")
os.environ["CUTILE_CACHE_DIR"] = os.environ["TORCHINDUCTOR_CACHE_DIR"] = CACHE.name
os.environ["TRITON_CACHE_DIR"] = CACHE.name
os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"

SOURCE = """
kernel add<type T, int B = {256, 64}>(out T z[N], T x[N], T y[N]) partition(i: N by B) {
    z[i] = x[i] + y[i];
}
kernel copy<type T>(out T y[M, N], T x[M, N]) partition(m: M by 8, n: N by 32) {
    y[m, n] = x[m, n];
}
kernel scale(inout f32 x[N], f32 factor) partition(i: N by 256) {
    x[i] *= factor;
}
kernel extremes(out f32 low[M], f32 x[M, N], out i64 where[M]) partition(m: M) {
    axis n: N;
    low[m] = min<n>(x[m, n]);
    where[m] = argmin<n>(x[m, n]);
}
kernel fill<type T>(out T y[N], T value) partition(i: N by 64) {
    y[i] = value;
}
kernel sums<int W = 16>(out f32 y[cdiv(N, W)], f32 x[N]) partition(i: N by W) {
    y[i.block] = sum<i>(x[i]);
}
kernel unpack(out i32 y[M, K], i4 w[M, K]) partition(m: M, k: K by 32) {
    y[m, k] = w[m, k];
}
kernel histogram(atomic i32 counts[B], i32 x[N]) partition(i: N by 64) {
    counts[x[i]] += 1;
}
kernel positive(f32 x[N]) partition(i: N by 64) {
    assert(x[i] > 0);
}
kernel matmul<type T>(out T c[M, N], T a[M, K], T b[K, N]) partition(m: M by 64, n: N by 64) {
    f32 total[m, n] = 0;
    for (k: K by 64)
        total += dot<k>(a[m, k], b[k, n]);
    c[m, n] = total;
}
"""


def backends(*names):
    return [pytest.param(name, marks=BACKENDS[name].marks) for name in names]


@pytest.fixture(scope="session")
def source():
    return SOURCE


@pytest.fixture(scope="session")
def kernels():
    return cutile.compile(SOURCE, name="tests.tile")


@pytest.fixture(params=backends(*BACKENDS))
def backend(request):
    return BACKENDS[request.param]()


@pytest.fixture(params=backends(*(name for name in BACKENDS if "jax" not in name)))
def mutable(request):
    """A backend whose arrays can be written, and sliced without a copy."""
    return BACKENDS[request.param]()


@pytest.fixture(params=backends("torch-cpu", "torch-cuda"))
def pytorch(request):
    return BACKENDS[request.param]()


def pytest_collection_modifyitems(items):
    """The slowest go first, so that parallel workers end together."""
    items.sort(key=lambda item: item.path.name != "test_torch.py")


@pytest.hookimpl(trylast=True)
def pytest_sessionfinish(session, exitstatus):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    is_worker = hasattr(session.config, "workerinput")
    if exitstatus == 0 and not is_worker and not reporter.stats.get("passed"):
        session.exitstatus = SKIPPED
