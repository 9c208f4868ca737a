"""The language's meaning for one thread, in Python, with no code in common with the compiler."""

import math
import operator
import struct

WARP = 32
INTEGERS = ["i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64"]
ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul}
BITWISE = {"&": operator.and_, "|": operator.or_, "^": operator.xor}


def bits(kind):
    return int(kind[1:])


def limits(kind):
    least = -(1 << bits(kind) - 1) if kind[0] == "i" else 0
    return least, least + (1 << bits(kind)) - 1


def to_f32(x):
    if isinstance(x, int) and (dropped := abs(x).bit_length() - 40) > 0:
        # Rounding to odd first keeps the second rounding right.
        x = math.copysign((abs(x) >> dropped | (abs(x) % (1 << dropped) != 0)) << dropped, x)
    try:
        return struct.unpack("f", struct.pack("f", x))[0]
    except OverflowError:
        return math.copysign(math.inf, x)


def cast(kind, x):
    if kind == "bool":
        return int(x != 0)
    if kind == "f32":
        return to_f32(x)
    least, most = limits(kind)
    if isinstance(x, float):
        return 0 if math.isnan(x) else int(min(max(x, least), most))
    return (x - least) % (1 << bits(kind)) + least


def promoted(kind):
    return "i32" if kind == "bool" or bits(kind) < 32 else kind


def quotient(x, y):
    return 0 if y == 0 else abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1)


def exact(name, kind, x, y):
    if name in ("<<", ">>"):
        count = y if 0 <= y < bits(kind) else bits(kind)
        return x << count if name == "<<" else x >> count
    if name in ("/", "%"):
        return quotient(x, y) if name == "/" else x - quotient(x, y) * y
    if name == "cdiv":
        return 0 if y == 0 else -(-x // y)
    if name == "mulhi":
        return x * y >> bits(kind)
    if name in ("min", "max"):
        return min(x, y) if name == "min" else max(x, y)
    return (ARITHMETIC | BITWISE)[name](x, y)


def binary(name, kind, x, y):
    return cast(kind, exact(name, kind, x, y))


def unary(name, kind, x):
    if name in ("popcount", "clz"):
        pattern = x % (1 << bits(kind))
        return pattern.bit_count() if name == "popcount" else bits(kind) - pattern.bit_length()
    return cast(kind, {"-": -x, "~": ~x, "abs": abs(x)}[name])


def load(array, index):
    return array[index] if 0 <= index < len(array) else 0


def store(array, index, x):
    if 0 <= index < len(array):
        array[index] = x


def answer(requests, thread):
    """What a thread gets from the barrier or warp operation at which its whole block waits."""
    name, _, lane = requests[thread]
    first = thread - thread % WARP
    offered = [value for _, value, _ in requests[first : first + WARP]]
    if name == "ballot":
        return sum(bool(value) << place for place, value in enumerate(offered))
    return load(offered, (lane ^ thread if name == "shuffle_xor" else lane) % WARP)


def run_block(threads):
    """Each thread is a generator, which yields (name, value, lane) where the block must meet."""
    answers = [None] * len(threads)
    while True:
        requests = []
        for thread, given in zip(threads, answers, strict=True):
            try:
                requests.append(thread.send(given))
            except StopIteration:
                continue
        if not requests:
            return
        assert len(requests) == len(threads), "the generator wrote a divergent kernel"
        answers = [answer(requests, thread) for thread in range(len(threads))]
