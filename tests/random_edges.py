"""Random scalar kernels whose values, and the ranges that can be proved of them, lie near 2**31.

As those of random_scalars.py, they stay within 64 bits, and CPython can run them.
"""

import random

import numpy as np
import random_scalars

TOP = 1 << 31
_DIMS = {"N": TOP - 1, "M": TOP, "S": 1 << 16}
DIMS = "\n".join(f'{k} = asc.dim("{k.lower()}", max={v})' for k, v in _DIMS.items())
_SCALARS = {"p": "i32", "q": "i16", "r": "u32", "w": "i64", "v": "i64"}
_LARGE = 2 * TOP + 8  # the most that a variable holds
_WIDE = 1 << 62
_EDGES = [
    sign * (centre + offset)
    for centre in (0, 1 << 15, 46340, 1 << 16, TOP // 2, TOP, TOP, TOP, 2 * TOP)
    for offset in (-2, -1, 0, 1)
    for sign in (1, 1, -1)
]


def inputs(rng):
    choose = random.Random(rng.random())

    def within(low, high):
        return choose.choice([low, high, *(e for e in _EDGES if low <= e <= high)])

    return {
        "x": np.array([within(-TOP, TOP - 1) for _ in range(8)], np.int32),
        "p": within(-TOP, TOP - 1),
        "q": within(-(1 << 15), (1 << 15) - 1),
        "r": within(0, 2 * TOP - 1),
        "w": within(-_LARGE, _LARGE),
        "v": within(0, TOP - 1),
    } | {name.lower(): within(0, top) for name, top in _DIMS.items()}


def in_cpython(source, name, values):
    dims = {name: values[name.lower()] for name in _DIMS}
    others = [values[name] for name in _SCALARS]
    return random_scalars.in_cpython(source, name, values["x"], others, dims)


def program(rng, name):
    """The source of the kernel `name` and its helpers, for a file that starts with DIMS."""
    choose, lines, helpers = random.Random(rng.random()), [], []
    for index in range(3):
        helper, results = f"{name}_helper{index}", 1 + index % 2
        writer = _Writer(choose, list(helpers), ["a", "b"])
        lines += ["@asc.func", f"def {helper}(x, out, a, b):", *writer.block(2, 1)]
        values = (choose.choice(["a", writer.held()]) for _ in range(results))
        lines += [f"    return {', '.join(values)}", "", ""]
        helpers.append((helper, results))
    params = ", ".join(f"{each}: asc.{dtype}" for each, dtype in _SCALARS.items())
    writer = _Writer(choose, helpers, list(_SCALARS))
    lines += [
        "@asc.kernel(cores=1)",
        f"def {name}(x: asc.In[asc.i32, 8], out: asc.Out[asc.i64, 16], {params}):",
        "    for each in range(16):",
        "        out[each] = N + M + S",
        f"    asc.require(0 <= v < {TOP})",
        *writer.block(8, 2),
    ]
    return "\n".join(lines) + "\n"


class _Writer:
    def __init__(self, choose, helpers, names):
        self.choose, self.helpers = choose, helpers
        self.names, self.counters, self.count = names, [], 0

    def pick(self, *options):
        return self.choose.choice(options)

    def edge(self):
        return f"({self.pick(*_EDGES)})"

    def name(self):
        return self.pick(*self.names, *self.names[-2:], *self.counters * 3)

    def integer(self, depth):
        """An expression, and a bound on its magnitude."""
        if depth == 0:
            element, dim = f"x[{self.choose.randrange(3)}]", self.pick(*_DIMS)
            return (
                self.pick(self.name(), self.name(), element, dim, self.edge()),
                _LARGE,
            )
        (a, p), (b, q) = self.integer(depth - 1), self.integer(self.pick(0, depth - 1))
        factor = self.pick("2", "(-1)", "S", f"({b} % 46342)", f"({b} & 65535)")
        divisor = self.pick(
            f"({b} | 1)", f"max({b}, 1)", f"({self.pick(*_EDGES) or 7})"
        )
        divisor = self.pick(divisor, divisor, "(-1)", "2", "3")
        count = self.pick("1", "15", "16", "31", "32", f"({b} & 31)", f"({b} % 34)")
        top = max(p, q, _LARGE)
        text, bound = self.pick(
            (f"({a} {self.pick('+', '-')} {self.pick(b, '1')})", p + q),
            (f"({a} * {factor})", p << 16),
            (f"({a} // {divisor})", p),
            (f"({a} % {divisor})", top + 1),
            (f"asc.{self.pick('cdiv', 'align_up')}({a}, {divisor})", p + top + 1),
            (f"({a} {self.pick('&', '|', '^')} {b})", 2 * top + 1),
            (
                f"(({a} {self.pick('% 3', '& 65535', '% 3 - 1', '% 1')}) << {count})",
                1 << 50,
            ),
            (f"({a} >> {count})", p),
            (f"{self.pick('min', 'max')}({a}, {b})", top),
            (self.pick(f"abs({a})", f"(-{a})", f"(~{a})"), p + 1),
            (f"({a} if {self.test()} else {b})", top),
        )
        return (text, bound) if bound <= _WIDE else (a, p)

    def held(self):
        """An expression that a variable can hold."""
        text, bound = self.integer(self.pick(0, 1, 2))
        low, high = sorted(self.pick(*_EDGES) for _ in range(2))
        return self.pick(
            *[text] * (3 if bound <= _LARGE else 0),
            f"{text} % {abs(high) or 2}",
            f"{text} & {self.pick(TOP - 1, TOP, 65535)}",
            f"min(max({text}, {low}), {high})",
        )

    def test(self):
        def comparison():
            other = self.pick(self.edge(), self.edge(), self.integer(0)[0])
            sides = self.choose.sample(
                [self.pick(self.name(), self.integer(0)[0]), other], 2
            )
            return f" {self.pick('<', '<=', '>', '>=', '==', '!=')} ".join(sides)

        window = f"{self.pick(0, 1, -TOP)} <= {self.name()} {self.pick('<', '<=')} {self.edge()}"
        both = f"{comparison()} {self.pick('and', 'or')} {comparison()}"
        return self.pick(comparison(), window, both, f"not ({both})", f"not {window}")

    def shown(self):
        slot = f"out[{self.choose.randrange(16)}]"
        return f"{slot} = ({slot} >> 1) ^ {self.integer(self.pick(1, 1, 2, 3))[0]}"

    def new_name(self):
        self.count += 1
        return f"t{self.count}"

    def block(self, count, depth):
        before = list(self.names)
        lines = [line for _ in range(count) for line in self.statement(depth)]
        lines.append(self.shown())
        self.names = before
        return [f"    {line}" for line in lines]

    def statement(self, depth):
        kinds = [self.assignment] * 2 + [self.branch, self.loop, self.count_up] * min(
            depth, 1
        )
        return [*self.pick(*kinds)(depth - 1), self.shown()]

    def assignment(self, _):
        value, results = self.held(), 1
        if self.helpers and self.choose.random() < 0.4:
            helper, results = self.pick(*self.helpers)
            value = f"{helper}(x, out, {self.held()}, {self.held()})"
        targets = self.choose.sample(
            [*self.names, self.new_name(), self.new_name()], results
        )
        self.names += [each for each in targets if each not in self.names]
        return [f"{', '.join(targets)} = {value}"]

    def branch(self, depth):
        lines = [f"if {self.test()}:", *self.block(1, depth)]
        if self.counters and self.choose.random() < 0.5:
            return [*lines, f"    {self.pick('break', 'continue')}"]
        return [*lines, *self.pick([], ["else:", *self.block(1, depth)])]

    def loop(self, depth):
        """Each has few iterations, and may step past 2**31 as it ends."""
        near, far, sign = self.edge(), self.integer(0)[0], self.pick(1, -1)
        stride = self.pick(TOP // 2, TOP - 1, f"(S + {TOP // 2})")
        bounds = self.pick(
            f"{near} - {3 * sign}, {near}, {self.pick(1, 2) * sign}",
            f"{self.pick(0, 1, -2)}, {far}, {stride}",
            f"{far}, {self.integer(0)[0]}, {stride} * {self.pick(sign, '(S % 2 * 2 - 1)')}",
            f"max({far}, {near} - 3), {near}",
        )
        counter = self.new_name()
        self.counters.append(counter)
        left = f"    out[0] ^= min({far} - {counter}, 7) // 2"
        body = self.block(2, depth)
        self.counters.pop()
        return [f"for {counter} in range({bounds}):", left, *body]

    def count_up(self, depth):
        counter, edge, sign = (
            self.new_name(),
            self.pick(TOP - 2, TOP - 1, TOP),
            self.pick(1, -1),
        )
        test = f"{counter} {'<' if sign > 0 else '>'}{self.pick('', '=')} {sign * edge}"
        self.counters.append(counter)
        body = self.block(1, depth)
        self.counters.pop()
        start, step = sign * (edge - 3), sign * self.pick(1, 2)
        lines = [f"{counter} = {start}", f"while {test}:", f"    {counter} += {step}"]
        return [*lines, *body, f"out[1] ^= {counter} + {sign}"]
