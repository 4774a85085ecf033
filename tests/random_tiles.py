"""Random kernels for a cube core, with loops, branches, helpers and hand-offs, which NumPy can run too."""

from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
from random_pipelines import indented

TILES, SIDE = 5, 32
PAIRS = [("MTE2", "MTE1"), ("MTE1", "M"), ("M", "FIX"), ("MTE2", "M"), ("MTE2", "FIX")]


class _Writer:
    def __init__(self, rng, sprinkle, ragged):
        self.rng, self.sprinkle, self.ragged, self.loops = rng, sprinkle, ragged, []

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def slot(self):
        turns = [f"{i} % 2" for i in self.loops[-2:]]
        return self.pick("0", "1", "slot", "1 - slot", *turns, *turns)

    def index(self):
        return self.pick("0", "2", "n % 3", f"x[0, 0, 0] % {TILES}", *self.loops * 2)

    def source(self):
        """An input, or the low bytes of sums that this core may have stored."""
        stored = f"y[{self.index()}].view(asc.i8)[:, :{SIDE}]"
        return self.pick(f"x[{self.index()}]", f"x[{self.index()}]", stored)

    def rows(self):
        """With `ragged`, a tile may be read at another height than it was written at."""
        if self.ragged and self.rng.random() < self.ragged:
            return self.pick(16, "n + 1", *(f"{i} + 1" for i in self.loops))
        return SIDE

    def steps(self, l1, l0, acc):
        rows, atomic = self.rows(), self.pick("", "", ", atomic='add'")
        add = self.pick("False", "True", *(f"{i} > 0" for i in self.loops))
        return [
            f"asc.copy(l1[{l1}], {self.source()})",
            f"asc.copy(a0[{l0}, :{rows}], l1[{l1}, :{rows}])",
            f"asc.copy(b0[{l0}], l1[{l1}]{self.pick('', ', transpose=True')})",
            f"asc.matmul(acc[{acc}, :{rows}], a0[{l0}, :{rows}], b0[{l0}], add={add})",
            f"asc.copy(y[{self.index()}, :{rows}], acc[{acc}, :{rows}]{atomic})",
        ]

    def synced(self, lines):
        for line in lines:
            yield line
            if self.rng.random() < self.sprinkle:
                src, dst = self.rng.permutation(self.pick(*PAIRS))
                sync = f"asc.sync(asc.{src}, asc.{dst})"
                yield self.pick(sync, f"asc.barrier(asc.{src})", *["asc.barrier()"] * 9)

    def loop(self, body):
        self.loops.append(name := "ijkl"[len(self.loops)])
        bounds = self.pick("n", "n", "3", "1, n", "0, n, 2", "n - 1, -1, -1")
        lines = [f"for {name} in range({bounds}):", *indented(list(body()))]
        self.loops.pop()
        return lines

    def product(self):
        """The loops of a matmul: over blocks in L1, and over their steps in L0."""
        acc = self.pick("0", self.slot())

        def block():
            l1 = self.pick(f"{self.loops[-1]} % 2", "slot")
            yield from self.synced(self.steps(l1, 0, acc)[:1])
            yield from self.loop(
                lambda: self.synced(self.steps(l1, self.slot(), acc)[1:4])
            )
            yield from ["slot = 1 - slot"] * (l1 == "slot")

        return [*self.loop(block), *self.synced(self.steps(0, 0, acc)[4:])]

    def block(self, most, depth):
        for _ in range(self.rng.integers(1, most + 1)):
            kind = self.rng.integers(8) if depth else 7
            if kind < 2:
                yield from self.loop(lambda: self.block(3, depth - 1))
            elif kind == 2:
                last = (self.loops or ["n"])[-1]
                yield f"if {self.pick('n > 2', 'slot', 'x[0, 0, 1] > 0', f'{last} % 2')}:"
                yield from indented(list(self.block(2, depth - 1)))
                if self.loops and self.rng.random() < 0.3:
                    yield "    " + self.pick("break", "continue")
            elif kind == 3:
                yield from self.product()
            else:
                steps = self.steps(self.slot(), self.slot(), self.slot())
                call = f"square(y[{self.index()}], x)"
                start = self.rng.integers(len(steps))
                some = steps[start : start + self.pick(1, 2, 5)]
                yield from self.synced(
                    self.pick(some, some, [call], ["slot = 1 - slot"])
                )


def header(synced):
    """What the kernels of one file share. The helper has a double buffer of its own."""
    steps = [
        "asc.copy(l1[i % 2], x[i])",
        "asc.copy(a0[i % 2], l1[i % 2])",
        "asc.copy(b0[i % 2], l1[i % 2])",
        "asc.matmul(acc[0], a0[i % 2], b0[i % 2], add=i > 0)",
    ]
    drain = ["asc.barrier()"] * synced
    loop = indented([line for step in steps for line in (step, *drain)])
    body = [*_BUFFERS, "for i in range(N + 1):", *loop, "asc.copy(dst, acc[0])", *drain]
    lines = [f'N = asc.dim("n", max={TILES - 1})', "@asc.func", "def square(dst, x):"]
    return "\n".join([*lines, *indented(body), ""])


_BUFFERS = [
    f"{name} = asc.buffer(asc.{dtype}, 2, {SIDE}, {SIDE}, at=asc.{memory})"
    for name, dtype, memory in (
        ("l1", "i8", "L1"),
        ("a0", "i8", "L0A"),
        ("b0", "i8", "L0B"),
        ("acc", "i32", "L0C"),
    )
]


def program(rng, name, sprinkle=0.0, ragged=0.0):
    """The kernel `name(x, y, z)`. With no sync sprinkled, it asks for auto sync.

    At its end, a hand-off from any pipe lets a vector core copy a tile of y to z.
    """
    writer, drain = _Writer(rng, sprinkle, ragged), ["asc.barrier()"] * bool(sprinkle)
    fill = [
        "asc.copy(l1[s], x[s])",
        "asc.copy(a0[s], l1[s])",
        "asc.copy(b0[s], l1[s])",
        "asc.matmul(acc[s], a0[s], b0[s])",
    ]
    fill = [line for step in fill for line in (step, *drain)]
    cube = [
        "n, slot = N, 0",
        *_BUFFERS,
        *(line.replace("[s]", f"[{s}]") for s in (0, 1) for line in fill),
        *writer.block(3, 2),
        *drain,
        "asc.copy(y[1], acc[slot], atomic='add')",
        *drain,
        "done.set()",
    ]
    copies = "asc.copy(tile, y[1])", *drain, "asc.copy(z, tile)"
    body = [
        f"done = asc.handoff(asc.{writer.pick('FIX', 'M', 'MTE1', 'MTE2')}, to='vector')",
        "with asc.on_cube():",
        *indented(cube),
        "with asc.on_vector():",
        f"    tile = asc.buffer(asc.i32, {SIDE}, {SIDE})",
        "    done.wait()",
        "    if asc.core() == 0:",
        *indented(indented(copies)),
    ]
    tiles = f"{TILES}, {SIDE}, {SIDE}"
    return (
        f"@asc.kernel(cubes=1, sync={'manual' if sprinkle else 'auto'!r})\n"
        f"def {name}(x: asc.In[asc.i8, {tiles}], y: asc.InOut[asc.i32, {tiles}], "
        f"z: asc.Out[asc.i32, {SIDE}, {SIDE}]):\n"
    ) + "".join(f"    {line}\n" for line in body)


def inputs(rng):
    for n in range(TILES):
        x, y = rng.integers(-3, 4, (2, TILES, SIDE, SIDE), dtype=np.int32)
        yield {"x": x.astype(np.int8), "y": y, "n": n}


class _Annotation:
    def __class_getitem__(cls, items):
        return cls


def _python(**more):
    """The DSL's names, for plain Python."""
    return SimpleNamespace(
        func=lambda function: function,
        kernel=lambda **_: lambda function: function,
        **dict.fromkeys(["In", "Out", "InOut"], _Annotation),
        **dict.fromkeys(["L1", "L0A", "L0B", "L0C", "FIX", "M", "MTE1", "MTE2"]),
        i8=np.int8,
        i32=np.int32,
        **more,
    )


def in_numpy(source, name, n, x, y):
    """The outputs, once the statements have run one after another."""

    def copy(dst, src, atomic=None, transpose=False):
        dst[...] = dst + src if atomic else src.T if transpose else src

    def matmul(acc, a, b, add=False):
        acc[...] = acc * add + a.astype(np.int32) @ b.astype(np.int32)

    handoff = SimpleNamespace(set=lambda: None, wait=lambda: None)
    asc = _python(
        dim=lambda name, max: n,
        buffer=lambda dtype, *shape, at=None: np.zeros(shape, dtype),
        handoff=lambda pipe, to: handoff,
        on_cube=nullcontext,
        on_vector=nullcontext,
        core=lambda: 0,
        copy=copy,
        matmul=matmul,
    )
    names, outputs = {"asc": asc}, {"y": y.copy(), "z": np.zeros_like(y[0])}
    exec(source, names)
    names[name](x, **outputs)
    return outputs


# Hand-offs alone


def _turns(rng, use):
    """Code that calls `use` on some slots. Several forms have the same counts."""

    def pick(*options):
        return options[rng.integers(len(options))]

    slot = pick("i % 2", "i % 2", "i % 2", "(i + 1) % 2", "i // 2 % 2", "0", "i & 1")
    test = pick(
        "i >= 2", "i + 2 < N", "i > 1", "i < N - 2", "i > 2", "i != 1", "i == 3"
    )
    mine = "range(asc.cube(), N, asc.CUBES)"
    turn = pick("t >= 2 * asc.CUBES", "t + 2 * asc.CUBES < N", "t // asc.CUBES > 1")
    inner = pick("x[g]", "x[g]", "x[g] + 1", "N", "g")
    return pick(
        ["for i in range(N):", f"    h[{slot}].{use}()"],
        ["for i in range(N - 1, -1, -1):", f"    h[{slot}].{use}()"],
        ["s = 0", "for i in range(N):", f"    h[s].{use}()", "    s = 1 - s"],
        ["for i in range(N):", f"    if {test}:", f"        h[{slot}].{use}()"],
        [
            "for i in range(N):",
            f"    if {test}:",
            "        continue",
            f"    h[{slot}].{use}()",
        ],
        ["for i in range(2, N):", f"    h[{slot}].{use}()"],
        [
            "for i in range(min(N, 2)):",
            f"    h[i].{use}()",
            "for i in range(2, N):",
            f"    h[{slot}].{use}()",
        ],
        [
            f"for t in {mine}:",
            f"    if {turn}:",
            f"        h[t // asc.CUBES % 2].{use}()",
        ],
        [
            "i = 0",
            "for g in range(3):",
            f"    for _ in range({inner}):",
            f"        h[{slot}].{use}()",
            "        i += 1",
        ],
        [f"if {pick('N > 3', 'N > 3', 'x[0] > 1')}:", "    return", f"h[0].{use}()"],
    )


def handoffs(rng, name):
    """A kernel whose two sides are often alike."""
    seeds = (
        [rng.integers(1 << 30)] * 2
        if rng.random() < 0.3
        else rng.integers(1 << 30, size=2)
    )
    sets, waits = (
        _turns(np.random.default_rng(seed), use)
        for seed, use in zip(seeds, ("set", "wait"), strict=True)
    )
    if rng.random() < 0.1:
        waits = [
            f"if {rng.choice(['asc.core() % 2 == 0', 'asc.core() < N'])}:",
            *indented(waits),
        ]
    body = [
        "h = asc.handoff(asc.FIX, slots=2)",
        "if asc.is_cube:",
        *indented(sets),
        "if not asc.is_cube:",
        *indented(waits),
    ]
    head = f"@asc.kernel(cubes=2)\ndef {name}(x: asc.In[asc.i32, 3], w: asc.In[asc.i32, N]):\n"
    text = head + "".join(f"    {line}\n" for line in body)
    kernel = text.replace("if asc.is_cube", "with asc.on_cube()")
    return kernel.replace("if not asc.is_cube", "with asc.on_vector()"), text


def counts_match(text, name, n, x, cubes):
    """Whether the three cores of each group use each slot equally often, in plain Python."""

    def count(core, is_cube):
        uses = [0, 0]

        def slot(index):
            def use():
                uses[index] += 1

            return SimpleNamespace(set=use, wait=use)

        asc = _python(
            handoff=lambda pipe, slots: [slot(0), slot(1)],
            core=lambda: core,
            cube=lambda: core // 2,
            CUBES=cubes,
            is_cube=is_cube,
        )
        exec(text, names := {"asc": asc, "N": n})
        names[name](x, None)
        return uses

    cores = range(2 * cubes)
    return all(count(core, True) == count(core, False) for core in cores)
