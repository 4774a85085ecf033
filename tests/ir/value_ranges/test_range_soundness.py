"""Every value that a run computes lies in the range that was found for it."""

import itertools
import math
import os

import numpy as np
import pytest
import random_edges
import random_scalars
from support import write_kernel

from ascgen.driver.loader import load
from ascgen.ir import nodes as n
from ascgen.ir import views
from ascgen.ir.scalars import INT, type_of
from ascgen.ir.value_ranges.module import value_ranges
from ascgen.sizes.operators import OPERATORS
from ascgen.sizes.ranges import operator_range

SEED = int(os.environ.get("ASCGEN_SEED", 0))


class Run:
    """Runs one function of scalar IR, and asserts the ranges on the way."""

    def __init__(self, module, function, values):
        self.module, self.function, self.values = module, function, values
        self.ranges = value_ranges(module)
        self.places = dict.fromkeys(values, function)
        for param in function.params:
            if type(values[param.name]) is int:
                self.set(n.Var(param.name, INT), values[param.name])

    def set(self, var, value, place=None):
        self.values[var.name] = value
        if place:
            self.places[var.name] = place
        if var.type is INT:
            low, high = self.ranges.held(self.function, self.places[var.name], var)
            assert low <= value <= high, var

    def element(self, view, facts):
        tensor, start = self.values[views.root(view).name]
        return tensor, start + self.value(views.layout(view).offset, facts)

    def value(self, expr, facts):
        match expr:
            case n.Const(value):
                pass
            case n.Var(name) | n.Dim(name):
                value = self.values[name]
            case n.Load(view):
                tensor, index = self.element(view, facts)
                value = tensor[index]
            case n.Apply("if", (test, a, b)):
                value = self.value(a if self.value(test, facts) else b, facts)
            case n.Apply("and" | "or" as op, (a, b)):
                value = self.value(a, facts)
                value = self.value(b, facts) if value == (op == "and") else value
            case n.Apply(op, args):
                value = OPERATORS[op].meaning(*(self.value(a, facts) for a in args))
        if type_of(expr) is INT:
            low, high = facts.of(expr)
            assert low <= value <= high, expr
        return value

    def block(self, block):
        """The jump that ends it, if any, with the values of a return."""
        return next(filter(None, map(self.statement, block)), None)

    def statement(self, stmt):
        def value(expr):
            if isinstance(expr, n.View):
                return self.element(expr, self.ranges.at(stmt))
            return self.value(expr, self.ranges.at(stmt))

        match stmt:
            case n.Assign(target, expr):
                self.set(target.var, value(expr), target.new and stmt)
            case n.Store(view, expr):
                tensor, index = value(view)
                tensor[index] = value(expr)
            case n.NameView(ref, view):
                self.values[ref.name] = value(view)
            case n.If(test, then, otherwise):
                return self.block(then if value(test) else otherwise)
            case n.Call(name, args, targets):
                helper = self.module.helper(name)
                given = {
                    p.name: value(a) for p, a in zip(helper.params, args, strict=True)
                }
                dims = {d.name: self.values[d.name] for d in self.module.dims}
                _, results = Run(self.module, helper, dims | given).block(helper.body)
                for (low, high), result in zip(
                    self.ranges.results(helper), results, strict=True
                ):
                    assert low <= result <= high
                for target, result in zip(targets, results, strict=False):
                    self.set(target.var, result, target.new and stmt)
            case n.For(var, start, stop, step):
                steps = range(value(start), value(stop), value(step))
                for each in itertools.count(steps.start, steps.step):
                    self.set(var, each, stmt)  # also the one that ends the loop
                    jump = self.block(stmt.body) if each in steps else (n.Break, ())
                    if jump and jump[0] is not n.Continue:
                        return jump if jump[0] is n.Return else None
            case n.While(test, body):
                while value(test):
                    if (jump := self.block(body)) and jump[0] is not n.Continue:
                        return jump if jump[0] is n.Return else None
            case n.Break() | n.Continue() | n.Return():
                return type(stmt), list(map(value, getattr(stmt, "values", ())))
        return None


def run(module, name, values):
    [kernel] = (each for each in module.kernels if each.name == name)
    values = values | {"x": (values["x"].tolist(), 0), "out": ([0] * 16, 0)}
    Run(module, kernel, values).block(kernel.body)
    return values["out"][0]


@pytest.mark.slow
def test_random_kernels_stay_in_their_ranges(tmp_path):
    rng = np.random.default_rng(SEED)
    edges = {f"edges{i}": random_edges.program(rng, f"edges{i}") for i in range(10)}
    small = {f"small{i}": random_scalars.program(rng, f"small{i}") for i in range(6)}
    text = "\n\n".join([random_edges.DIMS, *edges.values(), *small.values()])
    with load(str(write_kernel(tmp_path, text))) as compiled:
        module = compiled.module
    for (name, source), _ in itertools.product(edges.items(), range(10)):
        values = random_edges.inputs(rng)
        assert run(module, name, values) == random_edges.in_cpython(
            source, name, values
        )
    for (name, source), top in itertools.product(small.items(), (3, 9, 1000)):
        values = random_edges.inputs(rng) | {"x": rng.integers(-top, top, 8)}
        expected = random_scalars.in_cpython(source, name, values["x"])
        assert run(module, name, values) == expected


@pytest.mark.parametrize("op", "+ - * // % cdiv align_up & | ^ << >> min max".split())
def test_the_range_of_an_operator_has_all_its_values(op):
    ends = [-math.inf, -5, -1, 0, 1, 4, math.inf]
    ranges = [(a, b) for a in ends[:-1] for b in ends[1:] if a <= b]
    members = {
        r: [v for v in (-9, -5, -4, -1, 0, 1, 3, 4, 9) if r[0] <= v <= r[1]]
        for r in ranges
    }
    for a, b in itertools.product(ranges, repeat=2):
        low, high = operator_range(op, a, b)
        for x, y in itertools.product(members[a], members[b]):
            divides, shifts = op in ("//", "%", "cdiv", "align_up"), op in ("<<", ">>")
            if not ((divides and y == 0) or (shifts and y < 0)):
                assert low <= OPERATORS[op].meaning(x, y) <= high, (a, b, x, y)


@pytest.mark.parametrize("jump", ["break", "continue"])
def test_a_value_that_only_a_jump_carries_is_in_its_range(tmp_path, jump):
    source = f"""
    @asc.kernel(cores=1)
    def k(x: asc.In[asc.i32, 1], out: asc.Out[asc.i64, 16]):
        v = 0
        for i in range(2):
            if x[0] == i:
                v = 1 << 40
                {jump}
            v = min(v, 1)
        out[0] = v
    """
    with load(str(write_kernel(tmp_path, source))) as compiled:
        assert run(compiled.module, "k", {"x": np.array([1])})[0] == 1 << 40
