"""Random kernels with loops, branches, helpers and aliased views, which NumPy can run too.

They have no sync, or else sync that is sprinkled at random. Data chooses many of their rows.
"""

import contextlib
from types import SimpleNamespace

import numpy as np

ROWS, WIDTH = 6, 32
PIPES = ["S", "V", "MTE2", "MTE3"]


class _Writer:
    def __init__(self, rng, sprinkle, declares):
        self.rng, self.sprinkle, self.loops = rng, sprinkle, []
        self.declares = declares

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def slot(self):
        turns = [f"{i} % 2" for i in self.loops] + [
            f"({i} + 1) % 2" for i in self.loops
        ]
        return self.pick("0", "1", "slot", "slot", "1 - slot", *turns)

    def ub(self, name, size):
        start = self.pick(0, WIDTH - size)
        if name == "u" and self.rng.random() < 0.3:
            return f"flat[{start + WIDTH * self.pick(0, 1)} :][:{size}]"
        return f"{name}[{self.slot()}, {start} : {start + size}]"

    def data(self):
        """A row that an input chooses, or an index that is in UB, or one from an earlier iteration."""
        turn = self.pick("0", "1", *self.loops, *(f"{i} // 2" for i in self.loops))
        index = self.pick(
            f"x[{turn}, 0]",
            f"x[{turn}, 1]",
            f"x[x[{turn}, 2] % {ROWS}, 0]",
            f"v[{self.slot()}, {turn}]",
            f"row + {turn}",
        )
        return f"({index}) % {ROWS}"

    def gm(self, name, size):
        row = self.pick(
            "0",
            "2",
            "slot",
            "n % 3",
            *self.loops,
            *self.loops,
            *(f"{i} + 1" for i in self.loops),
        )
        row = self.pick(row, self.data())
        start = self.pick(0, WIDTH - size)
        return f"{name}[{row}, {start} : {start + size}]"

    def operation(self):
        size, (a, b) = self.pick(8, 16, WIDTH), self.rng.permutation(["u", "v"])
        dst = self.ub(a, size)
        return self.pick(
            f"asc.copy({dst}, {self.gm(self.pick('x', 'x', 'y'), size)})",
            f"asc.copy({dst}, {self.gm('x', size)})",
            f"asc.copy({self.gm('y', size)}, {dst})",
            f"asc.copy({self.gm('y', size)}, {dst}, atomic='add')",
            f"asc.add({dst}, {dst}, {self.ub(b, size)})",
            f"asc.maximum({dst}, {self.ub(b, size)}, {self.ub(b, 8)}[3])",
            f"{self.ub(a, 8)}[5] = {self.ub(b, 8)}[2] % 100",
            f"twice({self.gm('y', size)}, {self.gm('x', size)})",
            self.pick("slot = 1 - slot", "slot = 1 - slot", f"row = {self.data()}"),
        )

    def sync(self):
        src, dst = self.rng.permutation(PIPES)[:2]
        one = self.pick(*PIPES[1:])
        return self.pick(
            f"asc.sync(asc.{src}, asc.{dst})",
            f"asc.barrier(asc.{one})",
            *["asc.barrier()"] * 8,
        )

    def block(self, count, depth):
        lines = []
        for _ in range(count):
            kind, first = self.rng.integers(7) if depth else 9, len(lines)
            if kind < 2:
                name = "ijk"[len(self.loops)]
                bounds = self.pick("n", "1, n", "2", "0, n, 2", "n - 1, -1, -1")
                self.loops.append(name)
                lines += [f"for {name} in range({bounds}):", *self.nested(4, depth)]
                self.loops.pop()
            elif kind == 2:
                last = self.loops[-1:] or ["n"]
                test = self.pick(
                    "n > 2",
                    "slot",
                    "x[0, 0] > 0",
                    f"{last[0]} == 0",
                    f"{last[0]} % 2",
                    "v[0, 1] % 2",
                )
                lines += [f"if {test}:", *self.nested(2, depth)]
                if self.loops and self.rng.random() < 0.3:
                    lines.append("    " + self.pick("break", "continue"))
                elif self.rng.random() < 0.5:
                    lines += ["else:", *self.nested(2, depth)]
            else:
                lines.append(self.operation())
                lines += [self.sync()] * (self.rng.random() < self.sprinkle)
            if self.declares and self.rng.random() < (0.5 if kind < 3 else 0.1):
                first = self.pick(0, first, first)
                lines[first:] = ["with asc.distinct(y):", *indented(lines[first:])]
        return lines

    def stream(self):
        """A loop that loads a part, of which S reads something. Much else may be in its way."""
        self.loops.append("i")
        part = self.pick("slot", "slot", "i % 2", "(i + 1) % 2")
        row = self.pick("i", "i", "i + 1", "row", "ahead", self.data())
        lines = [f"ahead = (i + row) % {ROWS}", f"own = v[{part}, :16]"]
        lines += [
            f"asc.copy(u[{part}], {self.pick('x', 'x', 'y')}[{row}])",
            f"asc.copy(own, x[{self.pick('i', 'ahead')}, 8:24])",
            f"asc.add(u[{part}], u[{part}], own[{self.pick(0, 3)}] % 50)",
            f"asc.copy(y[{self.pick('i', 'i', 'i + 1')}], u[{part}])",
            *[f"u[{part}, 1] = u[{part}, 2] % 9"] * self.pick(0, 1),
        ]
        lines[2:] = self.pick(lines[2:], lines[2:], lines[-1:] + lines[2:-1])
        steps = "slot = 1 - slot", f"row = (row + {self.pick(1, 'i')}) % {ROWS}"
        for step in steps:
            lines.insert(self.pick(0, 4, *[len(lines)] * 4), step)
        parts = [[line] for line in lines]
        for _ in range(self.pick(0, 0, 1, 2)):
            parts.insert(self.rng.integers(len(parts) + 1), self.block(1, 1))
        self.loops.pop()
        bounds = self.pick("n", "n", "1, n", "0, n, 2", "n - 1, -1, -1", "3", "row, n")
        loop = [f"for i in range({bounds}):", *indented(sum(parts, []))]
        return self.pick(loop, loop, ["for h in range(2):", *indented(loop)])

    def nested(self, most, depth):
        return indented(self.block(self.rng.integers(1, most + 1), depth - 1))


def indented(lines):
    return [f"    {line}" for line in lines]


def header(synced):
    """What the kernels of one file share."""
    steps = [
        "asc.copy(own[: len(src)], src)",
        "asc.add(own[: len(src)], own[: len(src)], 1)",
    ]
    steps.append("asc.copy(dst, own[: len(src)])")
    body = "".join(f"    {step}\n" + "    asc.barrier()\n" * synced for step in steps)
    return (
        f'N = asc.dim("n", max={ROWS - 1})\n\n'
        f"@asc.func\ndef twice(dst, src):\n    own = asc.buffer(asc.i32, {WIDTH})\n{body}\n"
    )


def program(rng, name, sprinkle=0.0, declares=False, streams=False):
    """The kernel `name(x, y)`. With no sync sprinkled, it asks for auto sync.

    If it `declares`, some blocks have an asc.distinct, which may be false.
    If it `streams`, its loop is one whose loads auto sync may issue ahead.
    """
    tensor = f"asc.i32, {ROWS}, {WIDTH}"
    writer = _Writer(rng, sprinkle, declares)
    body = [
        "n, slot, row = N, 0, 0",
        f"flat = asc.buffer(asc.i32, {2 * WIDTH})",
        f"u = flat.reshape(2, {WIDTH})",
        f"v = asc.buffer(asc.i32, 2, {WIDTH})",
        "asc.copy(u, x[:2])",
        "asc.copy(v, x[2:4])",
        *["asc.barrier()"] * bool(sprinkle),
        *(writer.stream() if streams else writer.block(4, 2)),
        *["asc.barrier()"] * bool(sprinkle),
        "asc.copy(y[4:], u, atomic='add')",
    ]
    return (
        f"@asc.kernel(cores=1, sync={'manual' if sprinkle else 'auto'!r})\n"
        f"def {name}(x: asc.In[{tensor}], y: asc.InOut[{tensor}]):\n"
    ) + "".join(f"    {line}\n" for line in body)


def in_numpy(source, name, n, x, y):
    """What `y` holds once the statements have run one after another.

    None if they break an asc.distinct.
    """
    y, blocks, broken = y.copy(), [], []

    def use(view, how):
        if blocks and np.shares_memory(view, y):
            first = (view.ctypes.data - y.ctypes.data) // y.itemsize
            for element in range(first, first + view.size):
                did = blocks[0].get(element)
                broken.append(did == "write" or (did == "add" and how != "add"))
                if how != "read":
                    blocks[0][element] = how

    @contextlib.contextmanager
    def distinct(tensor):
        blocks.append({})
        yield
        blocks.pop()

    def copy(dst, src, atomic=None):
        use(src, "read")
        use(dst, atomic or "write")
        dst[...] = dst + src if atomic else src

    class Annotation:
        def __class_getitem__(cls, items):
            return cls

    asc = SimpleNamespace(
        dim=lambda name, max: n,
        func=lambda function: function,
        kernel=lambda cores, sync: lambda function: function,
        buffer=lambda dtype, *shape: np.zeros(shape, dtype),
        copy=copy,
        distinct=distinct,
        add=lambda dst, a, b: copy(dst, a + b),
        maximum=lambda dst, a, b: copy(dst, np.maximum(a, b)),
        i32=np.int32,
        In=Annotation,
        InOut=Annotation,
    )
    names = {"asc": asc}
    exec(source, names)
    names[name](x, y)
    return None if any(broken) else y
