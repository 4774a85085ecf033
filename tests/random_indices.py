"""Random integer code with loops, jumps and helpers, which is both Python and a kernel's body.

A *probe* stands for an index. Python finds the least and the most that it is, over all launches.
"""

import itertools
import re
import textwrap
from collections import defaultdict
from types import SimpleNamespace

SIZES = {"N": range(7), "M": range(1, 4), "CORES": range(1, 4)}
HEAD = """
N, M = asc.dim("n", max=6), asc.dim("m", min=1, max=3)
asc.constrain(asc.CORES <= 3)
"""
_NAMES = "a", "b", "c"
_PROBE = re.compile(r"^( *)probe\((\d+), (.*)\)$", re.MULTILINE)


class Writer:
    def __init__(self, rng):
        self.rng, self.count = rng, itertools.count()

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def atom(self, names):
        number = str(self.rng.integers(-3, 6))
        return self.pick(*names, *names, "N", "M", "asc.core()", f"({number})")

    def value(self, names, depth=2):
        if not depth or self.rng.random() < 0.25:
            return self.atom(names)
        a, b = self.value(names, depth - 1), self.value(names, depth - 1)
        divisor = self.pick("2", "3", "(-2)", "M", "(-M)", "asc.CORES")
        small = self.pick("1", "2", "M")
        return self.pick(
            f"({a} + {b})",
            f"({a} - {b})",
            f"({a} * {self.pick('2', '(-1)', 'M')})",
            f"({a} // {divisor})",
            f"({a} % {divisor})",
            f"asc.cdiv({a}, {divisor})",
            f"asc.align_up({a}, {small})",
            f"{self.pick('min', 'max')}({a}, {b})",
            f"{self.pick('abs', '-', '~')}({a})",
            f"({a} {self.pick('&', '|', '^')} {self.pick('1', '6', '(-4)', 'M')})",
            f"({a} {self.pick('<<', '>>')} {small})",
            f"({a} if {self.test(names)} else {b})",
        )

    def test(self, names, joins=True):
        relation = self.pick("<", "<=", ">", ">=", "==", "!=")
        test = f"{self.pick(*names)} {relation} {self.atom(names)}"
        if joins and self.rng.random() < 0.25:
            return (
                f"{test} {self.pick('and', 'or', 'and not')} {self.test(names, False)}"
            )
        return test

    def probe(self, names):
        return f"probe({next(self.count)}, {self.value(names, self.pick(0, 0, 1))})"

    def block(self, names, depth, jumps, calls):
        lines = []
        for _ in range(self.rng.integers(1, 4)):
            lines += self.statement(names, depth, jumps, calls)
            if self.rng.random() < 0.5:
                lines.append(self.probe(names))
        return lines

    def statement(self, names, depth, jumps, calls):
        def inner(more=(), jumps=jumps):
            lines = self.block((*names, *more), depth - 1, jumps, calls)
            return [f"    {line}" for line in lines]

        kind = self.pick(
            "set", "step", "jump", "call", *["if", "for", "while"] * bool(depth)
        )
        name, in_loop = self.pick(*_NAMES), (*jumps, "break", "continue")
        if kind == "if":
            otherwise = ["else:", *inner()] if self.rng.random() < 0.5 else []
            return [f"if {self.test(names)}:", *inner(), *otherwise]
        if kind == "for":
            i = f"i{next(self.count)}"
            limits = self.pick(
                "N",
                f"asc.core(), N, {self.pick('2', 'asc.CORES', '2 * asc.CORES')}",
                f"N, {self.pick('-1', '0', 'M')}, {self.pick('-1', '-2', '-M')}",
                f"{name} % 4, N + 1, M",
                "M, N, 2 * (M % 2) - 1",
            )
            return [f"for {i} in range({limits}):", *inner([i], in_loop)]
        if kind == "while":
            i = f"i{next(self.count)}"
            step = f"    {i} += {self.pick('1', '2', 'M')}"
            return [f"{i} = 0", f"while {i} < N:", step, *inner([i], in_loop)]
        if kind == "jump":
            test = self.test(names)
            if jump := self.pick(*jumps, None):
                return [f"if {test}:", f"    {jump}"]
            return [f'asc.require({test} or N > 3, "refused")']
        if kind == "call" and calls:
            return [f"{name} = {calls}(x, {self.value(names, 1)}, {self.pick(*names)})"]
        if kind == "step":
            updates = "+= 1", "-= M", "+= 2", f"= 1 - {name}", f"= ({name} + 1) % 3"
            return [f"{name} {self.pick(*updates)}"]
        # A remainder keeps a value that a loop feeds back from growing out of bounds.
        value = self.value(names)
        return [f"{name} = {value} % 7" if "break" in jumps else f"{name} = {value}"]


def program(rng, name):
    """The kernel `name` and its helper, with probes."""
    writer, helper = Writer(rng), f"{name}_helper"
    # Each variable starts from a dim, so that no stage takes it for a constant.
    first = [
        "a, b, c = p + 0, q + 0, M - 1",
        *writer.block(_NAMES, 1, ["return a"], None),
    ]
    second = ["a, b, c = N - N, asc.core(), N + 0"]
    for _ in range(2):
        second += writer.block(_NAMES, 2, ["return"], helper)
    second += [f"probe({next(writer.count)}, {each})" for each in _NAMES]
    bodies = (textwrap.indent("\n".join(lines), "    ") for lines in (first, second))
    return (
        "@asc.func\ndef {1}(x, p, q):\n{2}\n    return b % 5\n\n"
        "@asc.kernel(cores=2)\ndef {0}(x: asc.In[asc.i8, 100_000]):\n{3}\n"
    ).format(name, helper, *bodies)


class _Refused(Exception):
    pass


def _require(holds, message):
    if not holds:
        raise _Refused


def observed(source, name):
    """For each probe that runs: its values, each with the launch that gives it."""
    seen, launch = defaultdict(list), None
    asc = SimpleNamespace(
        cdiv=lambda a, b: -(-a // b),
        align_up=lambda a, b: -(-a // b) * b,
        require=_require,
    )
    names = {"asc": asc, "probe": lambda k, value: seen[k].append((value, launch))}
    exec(re.sub(r"@asc.*\n|: asc.In\[.*\]", "", source), names)
    for n, m, cores in itertools.product(*SIZES.values()):
        launch = {"n": n, "m": m, "cores": cores}
        for core in range(cores):
            names |= {"N": n, "M": m}
            asc.CORES, asc.core = cores, lambda core=core: core
            try:
                names[name](None)
            except _Refused:
                pass
    return seen


def with_indices(source, seen):
    """Each probe becomes loads that just fit, and loads that are off by one, as their comments say."""

    def loads(match):
        indent, number, value = match.groups()
        if not (values := seen.get(int(number))):
            return f"{indent}pass"
        low, high = min(v for v, _ in values), max(v for v, _ in values)
        above_n = max(v - launch["n"] for v, launch in values)
        if high - low > 10_000:
            return f"{indent}pass"
        # The zero keeps the front end from judging a constant index.
        index, rows = f"{value} + asc.core() // 3 + ({-low})", []
        for extent in f"{high - low + 1}", f"N + ({above_n - low + 1})":
            if above_n >= low or "N" not in extent:
                rows.append(f"x[: {extent}][{index}]  # fits")
                rows.append(f"x[: {extent} - 1][{index}]  # off by one")
        rows.append(f"x[{index} - 1]  # off by one")
        return "\n".join(f"{indent}loaded{number} = {row}" for row in rows)

    return _PROBE.sub(loads, source)
