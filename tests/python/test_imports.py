"""`import`: which files it finds, what their names mean, and how they are reported."""

import os
import pickle
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cutile

X = np.arange(5, dtype=np.float32)
TWICE = "auto f(auto x) { return 2 * x; }\n"
THRICE = "auto f(auto x) { return 3 * x; }\n"


def kernel(value="f(x[i])", generics=""):
    return f"kernel k{generics}(out f32 y[N], f32 x[N]) partition(i: N by 8) {{ y[i] = {value}; }}"


def write(folder, **files):
    for name, text in files.items():
        path = folder / (name.replace("__", "/") + ".tile")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder / "main.tile"


def imports(*names):
    return "".join(f'import "{name}.tile";\n' for name in names)


def compiled(main, **files):
    return cutile.compile(main, imports={f"{name}.tile": text for name, text in files.items()})


def refusal(main, **files):
    with pytest.raises(cutile.CompileError) as caught:
        compiled(main, **files)
    return caught.value


def test_the_library_gives_functions_but_no_kernels():
    module = cutile.compile("import linear;" + kernel("F(x[i])", "<fn F = silu>"))
    assert list(module) == ["k"]
    assert_allclose(module.k(X), X / (1 + np.exp(-X)), rtol=1e-6)
    assert_array_equal(module.k.specialize(F="relu")(X - 2), np.maximum(X - 2, 0))


def test_a_files_own_names_hide_imported_ones_only_there():
    other = "const f32 C = 10; auto g(auto x) { return f(x) + C; }" + TWICE
    main = imports("a") + "const f32 C = 100;" + THRICE + kernel("g(x[i]) + f(x[i]) + C")
    assert_array_equal(compiled(main, a=other).k(X), 5 * X + 110)


def test_names_pass_through_a_file_that_never_mentions_them():
    base = "const int W = 3; auto all_of<axis j>(auto x) { return sum<j>(x); }"
    main = kernel("all_of<i>(x[i]) + W") + imports("a", "b", "a")
    module = compiled(main, a=imports("base"), b=imports("./sub/../base"), base=base)
    assert_array_equal(module.k(X), np.full(5, 13))


def test_a_file_sees_only_what_it_imports():
    error = refusal(imports("a", "b") + kernel(), a=TWICE, b="auto g(auto x) {\n return f(x); }")
    assert (error.file, error.line) == ("b.tile", 2)
    assert "unknown function 'f'" in str(error)


def test_a_clash_matters_only_where_the_name_is_used():
    files = {"a": "const f32 C = 1;" + TWICE, "b": "const f32 C = 2;" + THRICE}
    files["both"] = imports("a", "b")
    assert_array_equal(compiled(imports("both") + kernel("x[i]"), **files).k(X), X)
    hidden = imports("a", "b") + "const f32 C = 7;" + TWICE + kernel("f(x[i]) + C")
    assert_array_equal(compiled(hidden, **files).k(X), 2 * X + 7)
    for value in "f(x[i])", "C":
        message = str(refusal(imports("both") + kernel(value), **files))
        assert re.search(r"is ambiguous.*a\.tile:1:.*b\.tile:1:", message, re.DOTALL)
    module = compiled(imports("both") + kernel("F(x[i])", "<fn F = abs>"), **files)
    with pytest.raises(cutile.Error):
        module.k.specialize(F="f")


def test_import_is_still_a_name():
    source = "import twice<type import>(import x) { import y = 2 * x; return y; }"
    assert_array_equal(cutile.compile(source + kernel("twice(x[i])")).k(X), 2 * X)


@pytest.mark.parametrize(
    ("main", "files", "words"),
    [
        (imports("a"), {"a": imports("a")}, "cycle: a.tile imports a.tile"),
        (
            imports("a"),
            {"a": imports("b"), "b": imports("a")},
            "a.tile imports b.tile, which imports a.tile",
        ),
        (imports("a"), {}, 'named no file "a.tile"'),
        ("import numpy;", {}, "library has no file 'numpy'; it has "),
        ("import a.tile;", {}, "a path goes in quotes"),
        ("import linear as l;", {}, "takes one file"),
        ("import linear\nkernel k() {}", {}, "expected ';'"),
        ('import "";', {}, "path is empty"),
        ("import <a.tile>;", {}, "a path in quotes"),
        ("kernel k() { import linear; }", {}, "at file level"),
        (imports("a", "b"), {"a": " " * (3 << 20), "b": " " * (3 << 20)}, "the limit is 4194304"),
        (imports("0"), {str(n): imports(n + 1) for n in range(200)}, "too many imported files"),
        (
            imports("a") + "extern f32 e(f64 x);" + kernel("e(x[i]) + f(x[i])"),
            {"a": "extern f32 e(f32 x); auto f(auto x) { return e(x); }"},
            "declares 'e' with other types",
        ),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_refusals(main, files, words):
    assert words in str(refusal(main, **files))


def test_a_loaded_file_imports_from_beside_each_file(tmp_path):
    write(tmp_path, lib__a=imports("b", "../empty"), lib__b=TWICE, app__b=THRICE, empty="")
    (tmp_path / "link").symlink_to("lib")
    main = write(tmp_path / "app", main=imports("../lib/a", "../link/b") + kernel())
    assert_array_equal(cutile.load(main).k(X), 2 * X)
    write(tmp_path, lib__b=imports("../app/main"))
    with pytest.raises(cutile.CompileError, match="cycle"):
        cutile.load(main)


def test_files_that_cannot_be_read(tmp_path):
    (tmp_path / "folder.tile").mkdir()
    os.mkfifo(tmp_path / "pipe.tile")
    write(tmp_path, wide=TWICE.encode("utf-16"), long=" " * (5 << 20))
    for name, words in [
        ("absent", "main.tile:1:8: error: cannot read .*absent.tile: No such file"),
        ("folder", "Is a directory"),
        ("pipe", "not a regular file"),
        ("wide", "wide.tile: error: .*UTF-16"),
        ("long", "long.tile is too long"),
    ]:
        with pytest.raises(cutile.CompileError, match=words):
            cutile.load(write(tmp_path, main=imports(name)))


def test_text_reads_only_what_the_host_names(tmp_path, monkeypatch):
    named = tmp_path / "named"
    write(tmp_path, named__a=imports("sub/b"), named__sub__b=TWICE, named2__a=THRICE)
    (named / "link.tile").symlink_to("../named2/a.tile")
    (named / "door").symlink_to("../named2")
    monkeypatch.chdir(named)
    assert_array_equal(cutile.compile(imports("a") + kernel(), imports=named).k(X), 2 * X)
    one = cutile.compile(imports("b") + kernel(), imports=[named / "sub/b.tile"])
    assert_array_equal(one.k(X), 2 * X)
    for given in (), named / "a.tile":
        with pytest.raises(cutile.CompileError, match="named no file"):
            cutile.compile(imports("a"), name="main.tile", imports=given)
    for path in "../named2/a", "sub/../../named2/a", tmp_path / "named2/a", "link", "door/a":
        with pytest.raises(cutile.CompileError, match="leads outside"):
            cutile.compile(imports(path), imports=named)
    with pytest.raises(cutile.CompileError, match="could be"):
        cutile.compile(imports("a"), imports=[named, tmp_path / "named2"])


def test_a_module_keeps_the_files_as_they_were(tmp_path):
    main = write(tmp_path, main=imports("a", "link") + kernel(), a=TWICE)
    (tmp_path / "link.tile").symlink_to("a.tile")
    before = cutile.load(main)
    write(tmp_path, a=THRICE)
    assert_array_equal(cutile.load(main).k(X), 3 * X)
    assert_array_equal(before.k(X), 2 * X)
    assert_array_equal(pickle.loads(pickle.dumps(before)).k(X), 2 * X)


def test_reports_name_the_imported_file_and_line(tmp_path):
    text = "\ufeff// one\r\nauto f(auto x) {\r\n    assert(x < 3);\r\n    return x * x;\r\n}\r\n"
    main = write(tmp_path, main=imports("first", "a") + kernel(), first="\n" * 9, a=text)
    module = cutile.load(main)
    with pytest.raises(cutile.KernelAssertionError, match=r"a\.tile:3:5"):
        module.k(X)
    ptx = module.k.emit("ptx")
    (number,) = re.findall(r'\.file\s+(\d+) ".*/a\.tile"', ptx)
    assert set(re.findall(rf"\.loc\s+{number} (\d+)", ptx)) - {"0"} == {"3", "4"}

    write(tmp_path, a="auto f(auto x) {\n    return x & 1.5;\n}")
    with pytest.raises(cutile.CompileError, match=r"main\.tile:3:\d+: note") as caught:
        cutile.load(main)
    assert (caught.value.file, caught.value.line) == (str(tmp_path / "a.tile"), 2)


@pytest.mark.parametrize("debug", ["lines", "full"])
def test_explain_names_the_imported_file(debug):
    files = {"a.tile": "\nauto f(auto x, auto i) {\n    f32 v = x[i];\n    return v;\n}"}
    module = cutile.compile(imports("a") + kernel("f(x, i)"), imports=files, debug=debug)
    report = module.k.explain()
    assert "line 3 of a.tile: x[i]" in report
    assert "optimised away" not in report
