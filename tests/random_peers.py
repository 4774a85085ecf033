"""Random loops of stores to peers, which are both Python and a kernel's body.

Each core has its own part of the window, so its stores can race only with each other.
"""

import itertools
import textwrap
from types import SimpleNamespace

import numpy as np

CORES, ROWS = 2, 200
HEAD = f"""
M = asc.dim("m", min=1, max=4)
W = asc.window(asc.i32, asc.RANKS, {CORES}, {ROWS})

@asc.func
def put(src, peer, row, count):
    if 0 <= peer < asc.RANKS and 0 <= row <= {ROWS} - count:
        asc.copy(W.at(peer)[asc.rank(), asc.core(), row : row + count], src[:count])
"""


def kernel(name, body, sync="manual"):
    """`body` may use `src`, `me`, `R`, `M`, and `ids`, which is data."""
    return (
        f"\n@asc.kernel(cores={CORES}, sync={sync!r})\n"
        f"def {name}(ids: asc.In[asc.i32, 32], size: asc.In[asc.i32, M]):\n"
        "    me, R = asc.rank(), asc.RANKS\n"
        "    src = asc.buffer(asc.i32, 32)\n"
        "    asc.copy(src, ids)\n"
        "    asc.barrier()\n"
    ) + textwrap.indent(textwrap.dedent(body).strip("\n") + "\n", "    ")


def inputs(m):
    return {"ids": np.arange(32, dtype=np.int32) // 2, "size": np.zeros(m, np.int32)}


def body(rng):
    def pick(*options):
        return options[rng.integers(len(options))]

    n = pick("R", "R", "R", "M", "4", "6")
    counters, lines = [], []

    def loop(name):
        bounds = pick(
            *[n] * 4,
            f"1, {n}",
            f"1, {n} + 1",
            f"{n} + 1",
            f"{n} - 1, -1, -1",
            f"{n}, -1, -1",
            f"asc.core(), {n}, asc.CORES",
            f"me, me + {n}",
            f"{n} * M",
            f"{n} * 2 + {pick(0, 1)}",
            f"{n} // 2",
            "M",
            "2",
        )
        lines.append("    " * len(counters) + f"for {name} in range({bounds}):")
        counters.append(name)

    def scrambled(depth=1):
        i, divisor = pick(*counters), pick(n, n, n, n, "M", "2", f"({n} + 1)")
        if depth and rng.random() < 0.25:
            i = f"({scrambled(depth - 1)})"
        return pick(
            i,
            f"(me + {i}) % {divisor}",
            f"(me + {i} + 1) % {divisor}",
            f"(me - {i}) % {divisor}",
            f"(me + {pick(2, 3, 'M')} * {i}) % {divisor}",
            f"({i} {pick('+', '-', '* 2 +')} {pick(*counters)}) % {divisor}",
            f"{i} % {pick(divisor, divisor, f'-{divisor}')}",
            f"{i} // {divisor}",
            f"({i} + 1) // {divisor}",
            f"me ^ {i}",
            f"{i} ^ {pick('1', *counters)}",
            f"me // {divisor} * {divisor} + (me + {i}) % {divisor}",
        )

    def store():
        weight = pick("2", "M", n)
        row = pick(
            "0",
            "0",
            pick(*counters),
            scrambled(),
            f"{pick(*counters)} // {n}",
            f"({scrambled()}) * {weight}",
            f"({scrambled()}) * {weight} + {pick(*counters, scrambled(0))}",
        )
        peer = pick(*[scrambled()] * 5, "me", f"(me + ids[{counters[0]} % 32]) % R")
        count = pick("1", "1", "1", weight, weight, f"{weight} + 1")
        lines.append("    " * len(counters) + f"put(src, {peer}, {row}, {count})")

    for name in pick("i", "i", "ij"):
        loop(name)
    store()
    if rng.random() < 0.2:
        store()
    elif rng.random() < 0.15:
        lines.append("put(src, me, 0, 1)")
    return "\n".join(lines)


def collision(body):
    """The fewest ranks, with an `m`, at which some core stores to one place twice."""
    code, stored = compile(textwrap.dedent(body), "body", "exec"), []

    def put(src, peer, row, count):
        if 0 <= peer < ranks and 0 <= row <= ROWS - count:
            stored.extend((peer, row + each) for each in range(count))

    for ranks, m in itertools.product(range(1, 9), range(1, 5)):
        names = {"put": put, "src": None, "R": ranks, "M": m, **inputs(m)}
        for me, core in itertools.product(range(ranks), range(CORES)):
            stored.clear()
            asc = SimpleNamespace(CORES=CORES, core=lambda core=core: core)
            exec(code, names | {"me": me, "asc": asc})
            if len(set(stored)) < len(stored):
                return ranks, m
    return None
