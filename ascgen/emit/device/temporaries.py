"""Variables that the kernel did not have: which of them C++ does without, and names for the rest."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Iterator

from ascgen.emit.device.conditions import simplified
from ascgen.emit.device.publishing import Publishing
from ascgen.emit.plan import Plan
from ascgen.ir import nodes as n
from ascgen.ir.scalars import FLOAT
from ascgen.ir.views import layout, view_type
from ascgen.ir.walk import (
    assigned,
    contains,
    find,
    head,
    inner_blocks,
    remembered,
    statements,
)
from ascgen.ops.shapes import view_operands
from ascgen.ops.table import OPS, form_of
from ascgen.sizes.nodes import ZERO

# An expression of the IR has no effects, so the front end gives each result such a name.
_RESULT = re.compile(r".+_value(_[0-9]+)?")


def inlined_results(
    function: n.Function, plan: Plan, publishing: Publishing
) -> set[n.Var]:
    """The results of calls that can be written where the next statement, and no other, uses them."""
    mentions, found = Counter(find(function, n.Var)), set()
    for block in _blocks(function):
        for stmt, following in itertools.pairwise(block):
            var = _result_of(stmt)
            if not var or mentions[var] != 2 or not _RESULT.fullmatch(var.name):
                continue
            # The call has to stay before every load, barrier and test for a failure.
            if plan.may_stop(stmt) or publishing.needs_barrier(following):
                continue
            if isinstance(following, n.Call):
                if does_nothing(plan.module.helper(following.name)):
                    continue
            if var in _operands(following, plan) and not contains(
                head(following), n.Load
            ):
                found.add(var)
    return found


def copied_results(function: n.Function, inlined: set[n.Var]) -> dict[n.Var, n.Var]:
    """The other results that only go on to a constant in their block, which can take them at once."""
    mentions, changing = Counter(find(function, n.Var)), assigned(function.body)
    found = {}
    for block in _blocks(function):
        made: set[n.Var] = set()
        for stmt in block:
            match stmt:
                case n.Call(targets=[n.Target(var, True)]) | n.Op(
                    target=n.Target(var, True)
                ):
                    if mentions[var] == 2 and _RESULT.fullmatch(var.name):
                        made.add(var)
                case n.Assign(n.Target(var, True), n.Var() as result) if result in made:
                    if var.name not in changing and result not in inlined:
                        found[result] = var
    return found


def buffers_of_views(function: n.Function) -> dict[str, str]:
    """For `part = asc.buffer(...)[:n]`: the buffer can have the name of its one view."""
    declared = Counter(s.ref.name for s in find(function, n.NameView))
    mentions = Counter(ref.name for ref in find(function, n.Ref))
    found = {}
    for block in _blocks(function):
        buffers = {stmt.ref for stmt in block if isinstance(stmt, n.Buffer)}
        for stmt in (each for each in block if isinstance(each, n.NameView)):
            name, place = stmt.ref.name, layout(stmt.view)
            if not (isinstance(place.anchor, n.Ref) and place.anchor in buffers):
                continue
            is_only_use = mentions[place.anchor.name] == 2 and declared[name] == 1
            if (
                is_only_use
                and place.anchor.name == f"{name}_buffer"
                and place.offset == ZERO
            ):
                found[place.anchor.name] = name
    return found


def does_nothing(function: n.Function) -> bool:
    """Whether it is a helper that constant arguments have left empty. Its calls are left out."""
    is_empty = all(isinstance(stmt, n.Comment) for stmt in function.body)
    return is_empty and isinstance(function, n.Helper)


def result_names(module: n.Module, helper: n.Helper, own: set[str]) -> list[str]:
    """For the references that take several results: what the first caller calls them."""
    if (count := len(helper.results)) < 2:
        return []
    names = _first_targets(module).get(helper.loc, [])
    if len(set(names)) != count or any(map(_RESULT.fullmatch, names)):
        return [f"result{index + 1}" for index in range(count)]
    return [f"{name}_out" if name in own else name for name in names]


@remembered
def _first_targets(module: n.Module) -> dict[object, list[str]]:
    calls = reversed([call for call in find(module.functions, n.Call) if call.targets])
    return {
        module.helper(call.name).loc: [target.var.name for target in call.targets]
        for call in calls
    }


def _blocks(function: n.Function) -> Iterator[n.Block]:
    yield function.body
    for stmt in statements(function.body):
        yield from inner_blocks(stmt)


def _result_of(stmt: n.Stmt) -> n.Var | None:
    """The integer of an operation may have any C++ type, so only its variable makes it an int64_t."""
    match stmt:
        case n.Call(targets=[n.Target(var, True)]):
            return var
        case n.Op(target=n.Target(var, True)) if var.type is FLOAT:
            return var
    return None


def _operands(stmt: n.Stmt, plan: Plan) -> Iterator[n.Expr]:
    """The expressions that the C++ of `stmt` evaluates exactly once."""
    left: list[n.Expr] = []
    match stmt:
        case n.Assign(_, value) | n.Store(_, value) | n.If(value):
            left = [value]
        case n.Return(values):
            left = list(values)
        case n.Call(_, args):
            left = [arg for arg in args if isinstance(arg, n.Expr)]
        case n.Op(name, args) if not plan.may_stop(stmt):
            cpp = form_of(stmt, plan.module.arch).cpp
            # With single elements, the C++ has no loop.
            if not any(view_type(view).shape for view in view_operands(stmt)):
                given = zip(OPS[name].operands, args, strict=False)
                once = (arg for each, arg in given if cpp.count(f"{each.name}}}") == 1)
                left = [arg for arg in once if isinstance(arg, n.Expr)]
    while left:
        yield (expr := simplified(left.pop()))
        if isinstance(expr, n.Apply):
            left += expr.args[:1] if expr.op in ("and", "or", "if") else expr.args
