"""Writes one random per-thread kernel twice: in the tile language, and in Python for model.py."""

import random
from contextlib import contextmanager
from dataclasses import dataclass, replace

from model import ARITHMETIC, BITWISE, INTEGERS, bits, limits, promoted

KINDS = [*INTEGERS, "i32", "i32", "u32", "i64", "bool", "f32"]
COMPARISONS = ["<", "<=", ">", ">=", "==", "!="]
BUILT_INS = ["min", "max", "cdiv", "mulhi"]
RESULTS, COUNTS, SPARE_SHARED = 12, 16, 3


@dataclass
class Value:
    kind: str
    tile: str
    python: str
    is_uniform: bool = False
    is_mutable: bool = False


@dataclass
class Place:
    """What the statements being written may do."""

    names: list
    depth: int = 0
    is_together: bool = False  # the whole block is here, and may meet further on
    may_jump: bool = False
    returns: str | None = None  # a type, or "" to leave the kernel
    in_kernel: bool = False

    def inner(self, **changes):
        return replace(self, names=list(self.names), depth=self.depth + 1, **changes)


def converted(kind, x):
    if x.kind == kind:
        return x
    return Value(kind, f"(({kind}){x.tile})", f"cast('{kind}', {x.python})")


def combined(name, x, y):
    kind = promoted(x.kind)
    tile = f"{name}({x.tile}, {y.tile})" if name in BUILT_INS else f"({x.tile} {name} {y.tile})"
    return Value(kind, tile, f"binary('{name}', '{kind}', {x.python}, {y.python})")


def literal(kind, number):
    return Value(kind, f"(({kind}){number})", repr(number))


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick, self.between = self.random.choice, self.random.randint
        self.threads = self.pick([1, 7, 32, 32, 33, 40, 64, 64, 96, 100])
        self.shared_kind = self.pick(INTEGERS)
        self.tile, self.python, self.indent, self.name_count, self.functions = [], [], 0, 0, []
        for _ in range(self.between(0, 2)):
            self.function()
        self.kernel()

    def chance(self, percent):
        return self.between(0, 99) < percent

    def new_name(self):
        self.name_count += 1
        return f"v{self.name_count}"

    def line(self, tile, python):
        self.tile += ["    " * self.indent + tile] if tile else []
        self.python += ["    " * self.indent + python] if python else []

    @contextmanager
    def braces(self, tile, python, end="}"):
        self.line(tile + " {", python + ":")
        self.indent += 1
        self.line("", "pass")
        yield
        self.indent -= 1
        self.line(end, "")

    def constant(self, kind):
        if kind == "bool":
            return literal(kind, self.between(0, 1))
        if kind == "f32":
            return literal(kind, self.between(-64, 64) / 8)
        least, most = limits(kind)
        power = 1 << self.between(0, bits(kind) - 2)
        small = self.between(max(least, -4), 40)
        edges = [least + (least < 0), most, power, power - 1, self.between(least + 1, most)]
        return literal(kind, self.pick(edges) if self.chance(35) else small)

    def condition(self, names, depth, reads=True):
        if depth > 0 and self.chance(30):
            x, y = (self.condition(names, depth - 1, reads) for _ in range(2))
            tile, python = self.pick([("&&", "and"), ("||", "or"), ("&& !", "and not")])
            return Value("bool", f"({x.tile} {tile} {y.tile})", f"({x.python} {python} {y.python})")
        kind, name = self.pick(KINDS), self.pick(COMPARISONS)
        x, y = (self.value(kind, names, depth - 1, reads) for _ in range(2))
        if self.chance(30):
            x, y = self.small(names, depth - 1, 4, reads), literal("i32", self.between(1, 2))
        elif self.chance(40):
            x = self.pick(names)
            y = literal(x.kind, 0)
        return Value("bool", f"({x.tile} {name} {y.tile})", f"({x.python} {name} {y.python})")

    def small(self, names, depth, size, reads=True):
        x = self.value(self.pick(INTEGERS), names, depth, reads)
        return converted("i32", combined("%", converted("u32", x), literal("u32", size)))

    def index(self, names, depth):
        if self.chance(25):
            return self.value(self.pick(INTEGERS), names, depth)
        return combined("-", self.small(names, depth, self.threads + 8), literal("i32", 2))

    def operation(self, names, depth, reads):
        kind = self.pick([kind for kind in KINDS if kind != "bool"])
        x, y = (self.value(kind, names, depth, reads) for _ in range(2))
        if kind == "f32":
            return combined(self.pick(list(ARITHMETIC)), x, y)
        if self.chance(15):
            name, kind = self.pick(["-", "~", "abs", "popcount", "clz"]), promoted(kind)
            return Value(kind, f"({name}({x.tile}))", f"unary('{name}', '{kind}', {x.python})")
        name = self.pick([*ARITHMETIC, *ARITHMETIC, *BITWISE, *BUILT_INS, "/", "%", "<<", ">>"])
        if name in ("<<", ">>") and self.chance(70):
            y = self.small(names, depth - 1, 70, reads)
        return combined(name, x, y)

    def value(self, kind, names, depth, reads=True):
        """With `reads` off, it depends on nothing but `names`."""
        form = self.between(0, 99) if depth > 0 else self.between(0, 19)
        if form < 5:
            return self.constant(kind)
        if form < 20:
            x = self.pick(names)
        elif form < 28:
            x = self.condition(names, depth - 1, reads)
        elif form < 36:
            test = self.condition(names, depth - 1, reads)
            yes, no = (self.value(kind, names, depth - 1, reads) for _ in range(2))
            python = f"({yes.python} if {test.python} else {no.python})"
            x = Value(kind, f"({test.tile} ? {yes.tile} : {no.tile})", python)
        elif form < 44 and reads:
            at = self.index(names, depth - 1)
            x = Value("i32", f"x[{at.tile}]", f"load(x, {at.python})")
        elif form < 52 and reads and self.functions:
            name, result, kinds = self.pick(self.functions)
            given = [self.value(kind, names, depth - 1) for kind in kinds]
            tile, python = (", ".join(getattr(x, f) for x in given) for f in ("tile", "python"))
            x = Value(result, f"{name}(x, {tile})", f"{name}(x, {python})")
        else:
            x = self.operation(names, depth - 1, reads)
        return converted(kind, x)

    def declare(self, place, x, is_uniform=False, is_mutable=True):
        name = self.new_name()
        self.line(f"{x.kind} {name} = {x.tile};", f"{name} = {x.python}")
        place.names.append(Value(x.kind, name, name, is_uniform, is_mutable))
        return name

    def assign(self, place):
        target = self.pick([name for name in place.names if name.is_mutable])
        x = self.value(target.kind, place.names, 3)
        if target.kind in INTEGERS and self.chance(70):
            name = self.pick(["+", "+", "-", "^", "*", "|", ">>"])
            python = converted(target.kind, combined(name, target, x)).python
            self.line(f"{target.tile} {name}= {x.tile};", f"{target.python} = {python}")
        else:
            self.line(f"{target.tile} = {x.tile};", f"{target.python} = {x.python}")

    def controls(self, place, is_uniform):
        return [name for name in place.names if name.is_uniform or not is_uniform]

    def parted(self, place, is_uniform):
        if place.is_together and not is_uniform:
            return place.inner(is_together=False, may_jump=False)
        return place.inner()

    def branch(self, place, is_uniform):
        test = self.condition(self.controls(place, is_uniform), 2, not is_uniform)
        with self.braces(f"if {test.tile}", f"if {test.python}"):
            self.body(self.parted(place, is_uniform))
        if self.chance(40):
            with self.braces("else", "else"):
                self.body(self.parted(place, is_uniform))

    def loop(self, place, is_uniform):
        names, reads, form = self.controls(place, is_uniform), not is_uniform, self.between(0, 3)
        limit = self.small(names, 1, 7, reads)
        limit = literal("i32", self.between(0, 5)) if self.chance(30) else limit
        inner, name = self.parted(place, is_uniform), self.new_name()
        inner.may_jump = True
        inner.names.append(Value("i32" if form else "i64", name, name, is_uniform))
        if form == 0:
            start = combined("-", self.small(names, 0, 4, reads), literal("i32", 2))
            tile = f"for ({name}: {start.tile}..{limit.tile})"
            with self.braces(tile, f"for {name} in range({start.python}, {limit.python})"):
                self.body(inner)
            return
        step = self.between(1, 2)
        if form == 1:
            tile = f"for (i32 {name} = 0; {name} < {limit.tile}; {name} += {step})"
            self.line("", f"{name} = -{step}")
            with self.braces(tile, f"while ({name} := {name} + {step}) < {limit.python}"):
                self.body(inner)
            return
        self.line(f"i32 {name} = 0;", f"{name} = 0")
        tile, end, test = f"while ({name} < {limit.tile})", "}", f"{name} < {limit.python}"
        if form == 3:
            tile, end, test = "do", f"}} {tile};", f"{name} == 0 or {test}"
        with self.braces(tile, f"while {test}", end):
            self.line(f"{name} += {step};", f"{name} += {step}")
            self.body(inner)

    def jump(self, place):
        test = self.condition(self.controls(place, place.is_together), 1, not place.is_together)
        with self.braces(f"if {test.tile}", f"if {test.python}"):
            if place.may_jump and (place.returns is None or self.chance(75)):
                word = self.pick(["break", "continue"])
                self.line(word + ";", word)
            elif place.returns:
                x = self.value(place.returns, place.names, 2)
                self.line(f"return {x.tile};", f"return {x.python}")
            else:
                self.line("return;", "return")

    def barrier(self):
        self.line("barrier();", "yield 'barrier', 0, 0")

    def exchange(self, place):
        name = self.pick(["shuffle", "shuffle_xor", "ballot"])
        if name == "ballot":
            x = self.condition(place.names, 2)
            result = Value("u32", f"ballot({x.tile})", f"(yield 'ballot', {x.python}, 0)")
        else:
            x = self.value(self.pick(KINDS), place.names, 2)
            lane = self.value("i32", place.names, self.between(0, 1))
            python = f"cast('{x.kind}', (yield '{name}', {x.python}, {lane.python}))"
            result = Value(x.kind, f"{name}({x.tile}, {lane.tile})", python)
        self.declare(place, result)

    def share(self, place):
        x, test = self.value(self.shared_kind, place.names, 2), self.condition(place.names, 1)
        at = self.pick(["lane", f"lane + {SPARE_SHARED}", f"{self.threads} - lane", "2 * lane"])
        self.barrier()
        with self.braces(f"if {test.tile}", f"if {test.python}"):
            self.line(f"s[{at}] = {x.tile};", f"store(s, {at}, {x.python})")
        self.barrier()
        at = self.index(place.names, 1)
        self.declare(place, Value(self.shared_kind, f"s[{at.tile}]", f"load(s, {at.python})"))

    def record(self, x):
        column, x = self.between(0, RESULTS - 1), converted("i64", x)
        element = f"y[i * {RESULTS} + {column}]"
        python = f"{element} = cast('i64', {element} * 31 + {x.python})"
        self.line(f"y[i, {column}] = y[i, {column}] * 31 + {x.tile};", python)

    def count(self, place):
        at, x = self.small(place.names, 1, COUNTS + 2), self.value("i32", place.names, 1)
        total = f"cast('i32', load(counts, {at.python}) + {x.python})"
        self.line(f"counts[{at.tile}] += {x.tile};", f"store(counts, {at.python}, {total})")

    def statement(self, place):
        form, is_uniform = self.between(0, 99), place.is_together and self.chance(50)
        if form < 14 and place.depth < 4:
            self.branch(place, is_uniform)
        elif form < 27 and place.depth < 3:
            self.loop(place, is_uniform)
        elif 27 <= form < 42 and (place.may_jump or place.returns is not None):
            self.jump(place)
        elif 42 <= form < 56 and place.is_together:
            self.pick([self.exchange, self.exchange, self.share])(place)
        elif 56 <= form < 66 and place.in_kernel:
            self.record(self.pick(place.names)) if self.chance(75) else self.count(place)
        elif 66 <= form < 72:
            self.declare(place, self.value(self.pick(KINDS), place.names, 3))
        else:
            self.assign(place)

    def body(self, place, most=4):
        known = len(place.names)
        for _ in range(self.between(1, most)):
            self.statement(place)
        for name in place.names[known:] if place.in_kernel else []:
            self.record(name)

    def function(self):
        name, result = f"f{len(self.functions)}", self.pick(KINDS)
        given = [(self.pick(KINDS), self.new_name()) for _ in range(self.between(1, 3))]
        place = Place([Value(kind, x, x) for kind, x in given], depth=1, returns=result)
        tile, python = ", ".join(map(" ".join, given)), ", ".join(x for _, x in given)
        callable_later, self.functions = self.functions, []
        with self.braces(f"{result} {name}(auto x, {tile})", f"def {name}(x, {python})"):
            self.declare(place, self.value(self.pick(KINDS), place.names, 2))
            self.body(place)
            x = self.value(result, place.names, 2)
            self.line(f"return {x.tile};", f"return {x.python}")
        self.functions = [*callable_later, (name, result, [kind for kind, _ in given])]

    def kernel(self):
        tensors = f"inout i64 y[N, {RESULTS}], atomic i32 counts[{COUNTS}], i32 x[X], i32 p"
        head = f"simt kernel k({tensors}) partition(i: N by {self.threads})"
        with self.braces(head, "def k(y, counts, x, p, s, block, lane, i)"):
            self.line("", "yield from ()")  # a generator, even if the block never meets
            self.line(f"shared {self.shared_kind} s[{self.threads + SPARE_SHARED}];", "")
            self.line("const i64 block = i.block, lane = i.lane;", "")
            names = [Value("i32", "p", "p", True), Value("i64", "block", "block", True)]
            names += [Value("i64", "lane", "lane"), Value("i64", "i", "i")]
            place = Place(names, is_together=True, in_kernel=True)
            self.declare(place, Value("i32", "x[i]", "load(x, i)"))
            for _ in range(3):
                self.declare(place, self.value(self.pick(KINDS), names, 2))
            self.body(place, most=10)
            self.body(place.inner(is_together=False, returns=""))
            for name in names[4:]:
                self.record(name)
