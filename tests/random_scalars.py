"""Random kernels of scalar code, which CPython can run too.

A program ends, divides by no zero, stays in bounds and within 64 bits, and assigns a name
before it reads it, for any `x` within +-LIMIT. Its floats are exact in f32. Its helpers write
to `out`, so a wrong order of evaluation shows.
"""

import contextlib
import random
import re
from types import SimpleNamespace

LIMIT = 1000  # of every variable and element
_WIDE = 1 << 40  # of a value inside an expression
# Some are words of the IR or of C++, or names that the compiler gives its temporaries.
_INTEGERS = "a b c d i j old loaded chosen let view a_2 long i_counter".split()
_TRUTHS = "p q outcome true".split()
_COMPARISONS = "< <= > >= == !=".split()


def program(rng, name):
    """The source of the kernel `name` and its helpers, for a file that imports `asc`."""
    choose = random.Random(rng.random())
    helpers, parts = [], []
    for index in range(choose.randint(1, 3)):
        helper, results = f"{name}_helper{index}", 1 + index % 2
        writer = _Writer(choose, list(helpers), results, {"a", "b"})
        parts += ["@asc.func", f"def {helper}(x, out, a, b={choose.randint(-9, 9)}):"]
        parts.append(f"    out[{index}] = (out[{index}] * 3 + a) % 997")
        body = writer.block(2, 1)
        parts += body + ([] if writer.left else _indent([writer.leave()])) + ["", ""]
        helpers.append((helper, results))
    parts += [
        "@asc.kernel(cores=1)",
        f"def {name}(x: asc.In[asc.i64, 8], out: asc.Out[asc.i64, 16]):",
        "    for each in range(16):",
        "        out[each] = x[each % 8]",
        "    a, b = x[0], x[1]",
    ]
    writer = _Writer(choose, helpers, 0, {"a", "b"})
    parts += writer.block(7, 3)
    for index, variable in enumerate(sorted(writer.names)):
        parts.append(f"    out[{15 - index % 8}] += {variable}")
    return "\n".join(parts) + "\n"


def with_constants(rng, source):
    """`source`, where each helper also takes a constant, which decides branches and is an operand."""
    choose = random.Random(rng.random())

    def sometimes(pattern, new, text):
        return re.sub(pattern, lambda m: new() if choose.random() < 0.5 else m[0], text)

    helpers, kernel = source.split("@asc.kernel")
    helpers = sometimes(
        r"(?<=  if )(?!turns).*:", lambda: f"k {choose.choice('<>')} 2:", helpers
    )
    helpers = sometimes(r"\(-?[0-9]\)(?=[ ,])", lambda: "(k)", helpers)
    source = (
        re.sub(r"(def \w+\()", r"\1k: asc.Const, ", helpers) + "@asc.kernel" + kernel
    )
    return re.sub(r"(?<=\()(?=x, out)", lambda _: f"{choose.randint(1, 3)}, ", source)


def in_cpython(source, name, x, others=(), dims=None):
    """The list that CPython leaves in `out`. `others` are the arguments after that."""

    class Annotation:
        def __class_getitem__(cls, items):
            return cls

    asc = SimpleNamespace(
        func=lambda function: function,
        kernel=lambda cores: lambda function: function,
        cdiv=lambda a, b: -(-a // b),
        align_up=lambda a, b: a + -a % b,
        In=Annotation,
        Out=Annotation,
        PartialOut=Annotation,
        Const=None,
        **dict.fromkeys(["i16", "i32", "u32", "i64"]),
        require=lambda holds: holds or 1 / 0,
        profile=contextlib.nullcontext,
    )
    names, out = {"asc": asc, **(dims or {})}, [0] * 16
    exec(source, names)
    names[name]([int(each) for each in x], out, *others)
    return [int(each) for each in out]


def _indent(lines):
    return [f"    {line}" for line in lines]


class _Writer:
    """Writes one function. `names` have a value, and `left` says that control is gone."""

    def __init__(self, choose, helpers, results, names):
        self.choose, self.helpers, self.results = choose, helpers, results
        self.names, self.left = names, False
        self.loops = []  # for each, the names at each of its breaks
        self.counters = 0

    def pick(self, *options):
        return self.choose.choice(options)

    def within(self, limit, depth=2):
        text, bound = self.integer(depth)
        return text if bound <= limit else f"({text} % 1999 - 999)"

    def small(self, depth=2):
        return self.within(LIMIT, depth)

    def element(self, tensor, depth=1):
        size = 8 if tensor == "x" else 16
        if depth <= 0 or self.choose.random() < 0.6:
            return f"{tensor}[{self.pick(0, 0, 1, 2, -1, -size, size // 2)}]"
        return f"{tensor}[{self.integer(depth - 1)[0]} % {size}]"

    def call(self, helper, depth):
        a, b = self.small(depth), self.small(depth)
        rest = self.pick(a, f"{a}, {b}", f"{a}, b={b}", f"b={b}, a={a}")
        return f"{helper}(x, out, {rest})"

    def integer(self, depth):
        """An expression, and a bound on its magnitude."""
        if depth <= 0:
            name = self.pick(*sorted(self.names.intersection(_INTEGERS)))
            number = f"({self.choose.randint(-9, 9)})"
            elements = self.element("x", 0), self.element("out", 0)
            return self.pick(name, name, number, *elements), LIMIT
        kind = self.choose.randrange(13)
        if kind < 2 and self.helpers:
            helper, results = self.pick(*self.helpers)
            tail = f"[{self.pick(0, 1)}]" if results > 1 else ""
            return self.call(helper, depth - 1) + tail, LIMIT
        if kind < 3:
            return self.element(self.pick("x", "out"), depth), LIMIT
        if kind == 3:
            truth = self.truth(depth - 1)
            return self.pick(f"int({truth})", f"({truth} + 1)", f"(-{truth})"), 2
        if kind == 4:
            value = self.small(depth - 1)
            return self.pick(f"int({value} / 4)", f"int({value} * -0.5 + 0.25)"), LIMIT
        (a, p), (b, q) = (self.integer(depth - self.pick(1, 1, 2)) for _ in range(2))
        divisor = self.pick(f"({b} or 7)", f"({b} | 1)", "3", "8", "(-4)", "(-5)")
        top = max(p, q)
        text, bound = self.pick(
            (f"({a} {self.pick('+', '-')} {b})", p + q),
            (f"({a} * {b})", p * q) if p * q <= _WIDE else (f"({a} - {b})", p + q),
            (f"({a} // {divisor})", p),
            (f"({a} % {divisor})", q + 8),
            (f"asc.{self.pick('cdiv', 'align_up')}({a}, {divisor})", p + q + 8),
            (f"({a} {self.pick('&', '|', '^')} {b})", 2 * top + 1),
            (f"({a} {self.pick('<<', '>>')} ({b} & 3))", 8 * p),
            (f"{self.pick('min', 'max')}({a}, {b}{self.pick('', ', 1')})", top),
            (self.pick(f"abs({a})", f"(-{a})", f"(~{a})", f"(+{a})"), p + 1),
            (f"({a} {self.pick('and', 'or')} {b})", top),
            (f"({a} if {self.truth(depth - 1)} else {b})", top),
        )
        return (text, bound) if bound <= _WIDE else (f"({text} % 997)", LIMIT)

    def truth(self, depth):
        kind, named = self.choose.randrange(8), sorted(self.names & set(_TRUTHS))
        if kind == 0 and named:
            return self.pick(*named)
        if kind < 3 and depth > 0:
            joiner = self.pick(" and ", " or ", " and ", " or ", " & ", " ^ ", " == ")
            terms = [self.truth(depth - 1) for _ in range(self.pick(2, 2, 3))]
            return f"({joiner.join(terms)})"
        text = self.integer(depth)[0]
        if kind == 3:
            return self.pick(f"(not {text})", f"bool({text})")
        if kind == 4:
            options = f"({self.integer(depth - 1)[0]}, 0, 1)"
            return f"({text} {self.pick('in', 'not in')} {options})"
        for _ in range(self.pick(1, 1, 2, 3)):
            text += f" {self.pick(*_COMPARISONS)} {self.integer(depth - 1)[0]}"
        return f"({text})"

    def leave(self):
        self.left = True
        return f"return {', '.join(self.small() for _ in range(self.results))}".strip()

    def block(self, count, depth):
        lines = []
        while count and not self.left:
            lines += self.statement(depth)
            count -= 1
        return _indent(lines)

    def statement(self, depth):
        kind = self.choose.randrange(11 if depth > 0 else 6)
        if kind >= 6:
            write = self.pick(self.branch, self.branch, self.for_loop, self.while_loop)
            return write(depth - 1)
        if kind == 0:
            value, name = self.truth(1), self.pick(*_TRUTHS)
            self.names.add(name)
            return [f"{name} = {value}"]
        if kind == 1:
            name = self.pick(*sorted(self.names.intersection(_INTEGERS)))
            place = self.pick(name, f"out[{self.choose.randrange(3)}]")
            op = self.pick("+", "-", "*", "^", "|")
            return [f"{place} {op}= {self.small()}", f"{place} %= {self.pick(97, -97)}"]
        if kind == 2:
            return [f"{self.element('out', 2)} -= {self.small()}", *self.tidy()]
        count = self.pick(1, 1, 2, 3)
        pairs = [helper for helper, results in self.helpers if results == count == 2]
        if count > 1 and kind == 3:
            value, joiner = self.small(), " = "
        elif pairs and kind == 4:
            value, joiner = self.call(pairs[0], 1), ", "
        else:
            depths = (self.pick(0, 1, 3) for _ in range(count))
            value, joiner = ", ".join(map(self.small, depths)), ", "
        targets = []
        for _ in range(count):
            name = self.pick(*_INTEGERS, *"aabb")
            targets.append(self.pick(name, name, self.element("out", 2)))
            self.names |= {name} & set(targets)
        return [f"{joiner.join(targets)} = {value}"]

    def tidy(self):
        return ["for each in range(16):", "    out[each] %= 991"]

    def branch(self, depth):
        before, ends, lines = self.names, [], []
        common = self.pick(*_INTEGERS)
        for word in ["if", *self.pick([], ["else"], ["elif", "else"], ["elif"])]:
            self.names, self.left = set(before), False
            test = self.pick(self.truth(2), self.truth(1), self.small(1))
            lines.append("else:" if word == "else" else f"{word} {test}:")
            lines.append(f"    {common} = {self.small(1)}")
            self.names.add(common)
            lines += self.block(self.pick(0, 1, 2), depth)
            may_jump = word == "if" and not self.left
            if may_jump and self.loops and self.choose.random() < 0.5:
                lines.append(f"    {self.pick('break', 'continue')}")
                self.loops[-1].append(self.names)
            elif may_jump and self.choose.random() < (0.4 if self.results else 0.05):
                lines.append(f"    {self.leave()}")
            else:
                ends.append(self.names)
        self.names = set.intersection(*ends, *([] if word == "else" else [before]))
        self.left = False
        return lines

    def for_loop(self, depth):
        before, name = self.names, self.pick(*_INTEGERS)
        start, stop = (f"{self.small(1)} % 5 - {low}" for low in (3, 0))
        step = self.pick("2", "-1", f"{self.small(1)} % 5 - 2 or 1")
        bounds = self.pick(stop, f"{start}, {stop}", f"{stop}, {start}, {step}", "3")
        self.names = before | {name}
        self.loops.append([])
        body = self.block(self.pick(1, 2, 3), depth)
        self.loops.pop()
        self.names = before
        return [f"for {name} in range({bounds}):", *body]

    def while_loop(self, depth):
        self.counters += 1
        before, turns = self.names, f"turns{self.counters}"
        endless = self.choose.random() < 0.5
        test = "True" if endless else f"{self.truth(1)} and {turns} < 3"
        lines = [f"{turns} = 0", f"while {test}:", f"    {turns} += 1"]
        name = self.pick(*_INTEGERS)
        lines.append(f"    {name} = {self.small(1)}")
        self.names = before | {name}
        self.loops.append([set(self.names)])
        if endless:
            lines += [f"    if {turns} > 2:", "        break"]
        lines += self.block(self.pick(1, 2), depth)
        breaks = self.loops.pop()
        self.names = set.intersection(*breaks) if endless else before
        return lines
