"""Branches and loops as C++."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ascgen.emit.device.conditions import known_truth
from ascgen.emit.device.integers import converted, scalar_type
from ascgen.emit.device.loads import Loads
from ascgen.emit.device.values import Values
from ascgen.emit.expressions import SHIFT, Code
from ascgen.emit.plan import Plan
from ascgen.emit.text import indented
from ascgen.hw.chips import CUBE_CORE, VECTOR_CORE
from ascgen.ir import nodes as n
from ascgen.ir.scalars import INT, negation
from ascgen.ir.walk import assigned, contains, find
from ascgen.sizes.nodes import ONE

# The vendor's macros. They have their own parentheses.
_CORE_TESTS = {VECTOR_CORE.name: "ASCEND_IS_AIV", CUBE_CORE.name: "ASCEND_IS_AIC"}


def leave_if(condition: str, *last_words: str) -> list[str]:
    return [f"if ({condition}) {{", *indented(last_words), "}"]


def changes(expr: n.Expr, variables: set[str]) -> bool:
    """Whether `expr` may have another value later, given that `variables` are assigned."""
    return contains(expr, n.Load) or any(v.name in variables for v in find(expr, n.Var))


@dataclass
class ControlFlow:
    plan: Plan
    values: Values
    loads: Loads
    block: Callable[[n.Block], list[str]]  # gives indented lines
    leave: str  # the statement that ends the function after a failure

    def lines(self, stmt: n.If | n.For | n.While) -> Iterator[str]:
        if isinstance(stmt, n.If):
            return self._if(stmt)
        return self._for(stmt) if isinstance(stmt, n.For) else self._while(stmt)

    def _test(self, stmt: n.Stmt, condition: n.Expr) -> tuple[list[str], str]:
        first, [test] = self.loads.once(stmt, lambda: [self.values.text(condition)])
        return first, test

    def _if(self, stmt: n.If) -> Iterator[str]:
        if isinstance(stmt.condition, n.OnCore):
            if body := self.block(stmt.then):
                yield from (f"if {_CORE_TESTS[stmt.condition.kind]} {{", *body, "}")
            return
        if (holds := known_truth(stmt.condition)) is not None:
            if body := self.block(stmt.then if holds else stmt.otherwise):
                yield from ("{", *body, "}")
            return
        first, test = self._test(stmt, stmt.condition)
        yield from (*first, f"if ({test}) {{", *self.block(stmt.then))
        otherwise = self.block(stmt.otherwise)
        inner = [line[4:] for line in otherwise]
        match stmt.otherwise:
            case [n.If()] if inner and inner[0].startswith("if ("):
                yield from (f"}} else {inner[0]}", *inner[1:])
            case _:
                yield from ("} else {", *otherwise, "}") if otherwise else "}"

    def _while(self, loop: n.While) -> Iterator[str]:
        if known_truth(loop.condition) is False:
            return
        test = self.values.text(loop.condition)
        # What the condition loads twice is loaded in each iteration, so the test moves inside.
        first, ends = self._test(loop, negation(loop.condition))
        if first:
            first, test = [*first, *leave_if(ends, "break;")], "true"
        if self.plan.may_stop(loop):
            number = self.plan.waits[loop]
            since = self.values.names.of("since", ("since", number))
            test = "" if test == "true" else f" {test}"
            yield f"for (const int64_t {since} = GetSystemCycle();{test};) {{"
            first += leave_if(f"PollsTooLong({number}, {since})", self.leave)
        else:
            yield f"while ({test}) {{"
        yield from (*indented(first), *self.block(loop.body), "}")

    def _for(self, loop: n.For) -> Iterator[str]:
        first, header = self.loads.once(loop, lambda: self._header(loop))
        self.values.declarations.declare(loop.var.name, id(loop))
        yield from (*first, *header, *self.block(loop.body), "}")

    def _header(self, loop: n.For) -> list[str]:
        values, changing, before = self.values, assigned(loop.body), list[str]()
        var, narrow = values.names.of(loop.var.name), loop.var in values.narrow
        start = converted(values.code(loop.start), narrow)
        first = [f"{scalar_type(INT, narrow)} {var} = {start}"]

        def once(what: str, expr: n.Expr) -> Code:
            """Python evaluates the bounds once."""
            code = values.code(expr)
            if expr in values.spelled or not changes(expr, changing):
                return code
            key: object = loop.var, what
            if code.narrow or not narrow:
                name = values.names.of(f"{loop.var.name}_{what}", key)
                first.append(f"{name} = {code.text}")
            else:  # one declaration has one type
                name = values.names.of(f"{loop.var.name}_{what}", (key, id(loop)))
                before.append(f"const int64_t {name} = {code.text};")
            return Code(name)

        stop, step = once("stop", loop.stop).above(SHIFT), once("step", loop.step)
        low, high = values.facts.of(loop.step)
        test = f"{step.above(SHIFT)} > 0 ? {var} < {stop} : {var} > {stop}"
        if low >= 0 or high <= 0:
            test = f"{var} {'<' if low >= 0 else '>'} {stop}"
        advance = f"++{var}" if loop.step == ONE else f"{var} += {step.text}"
        if isinstance(loop.step, n.Const) and (down := -loop.step.value) > 0:
            advance = f"--{var}" if down == 1 else f"{var} -= {down}"
        return [*before, f"for ({', '.join(first)}; {test}; {advance}) {{"]
