"""The variables that pick an event's slot or a part of a buffer.

The analysis follows their values one by one, so that it can tell the halves of a double buffer apart.
"""

from __future__ import annotations

from collections import defaultdict

from ascgen.analysis.one_core.blocks import uses
from ascgen.analysis.symbols import MAX_CHOICES
from ascgen.ir import nodes as n
from ascgen.ir.views import view_type
from ascgen.ir.walk import assigned, find, remembered
from ascgen.sizes.evaluator import constant


@remembered
def part_of_buffer(view: n.Index) -> n.Expr | None:
    """The expression by which `view` picks one of a few parts of a buffer, if it does."""
    kind = view_type(view.base)
    if not kind.space.is_local or not view.picks:
        return None
    first = view.picks[0]
    if isinstance(first, n.Slice):
        return first.start
    few = (constant(kind.shape[0]) or MAX_CHOICES + 1) <= MAX_CHOICES
    return first if few and len(kind.shape) > 1 else None


def _variables(code: object) -> set[str]:
    return {var.name for var in find(code, n.Var)}


@remembered
def _picking(function: n.Function) -> set[str]:
    """The variables in the slots and parts that `function` picks itself."""
    slots = [ref.slot for ref in find(function, n.EventRef) if not ref.type.to]
    return _variables(slots + list(map(part_of_buffer, find(function, n.Index))))


@remembered
def _sources(function: n.Function) -> dict[str, list[n.Expr]]:
    """What each variable is computed from."""
    found = defaultdict(list)
    for stmt in find(function, n.Assign):
        found[stmt.target.var.name].append(stmt.value)
    for call in find(function, n.Call):
        for target in call.targets:
            found[target.var.name] += [a for a in call.args if isinstance(a, n.Expr)]
    return found


@remembered
def _known(module: n.Module) -> dict[int, frozenset[str]]:
    return {}


def selectors(module: n.Module, function: n.Function) -> frozenset[str]:
    known = _known(module)
    if id(function) not in known:
        names = set(_picking(function))
        for call in find(function, n.Call):
            helper = module.helper(call.name)
            inner = selectors(module, helper)
            pairs = zip(helper.params, call.args, strict=True)
            names |= _variables([arg for param, arg in pairs if param.name in inner])
        todo, sources = list(names), _sources(function)
        for name in todo:
            plain = [each for each in sources.get(name, ()) if not uses(each).loads]
            todo += (new := _variables(plain) - names)
            names |= new
        # A peer stays a formula, by which its iterations are told apart. Its part is picked when it is used.
        peers = {at.rank.name for at in find(function, n.At) if type(at.rank) is n.Var}
        known[id(function)] = frozenset(names - (peers - assigned(function.body)))
    return known[id(function)]
