"""Settles a module's names once all are known, so that none hides another.

Until then, the name of each window, constant and helper has MARK and a number after it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from ascgen.base.names import TakenNames, unused_name
from ascgen.ir import nodes as n
from ascgen.ir.core_kinds import for_kind, has_cubes
from ascgen.ir.diagnostics import Invalid, Loc
from ascgen.ir.expr_printer import MARK
from ascgen.ir.walk import find, rewrite

T = TypeVar("T")
# A window is a Ref too.
_LOCAL: tuple[type[Any], ...] = n.Var, n.Ref, n.EventRef, n.Event, n.Handoff, n.Record
_NAMED = (*_LOCAL, n.Named, n.Call, n.Helper)
_OF_EVERY_LAUNCH = ("rank", "ranks", "cores")


def final_names(module: n.Module) -> n.Module:
    used = set(find(replace(module, constants=()), n.Named))
    module = replace(module, constants=tuple(c for c in module.constants if c in used))
    _check_kernels(module)
    params = {param.name for kernel in module.kernels for param in kernel.params}
    module_level = {dim.name for dim in module.dims}
    names = _helper_names(module)
    windows = [window.ref.name for window in module.windows]
    taken = TakenNames(module_level | params)
    for marked in windows + [constant.name for constant in module.constants]:
        names[marked] = taken.new(_unmarked(marked))
        module_level.add(names[marked])

    def unshadow(function: T) -> T:
        own = {node.name for kind in _LOCAL for node in find(function, kind)}
        free = {old: unused_name(old, own | module_level) for old in own & module_level}
        return _renamed(function, free, _LOCAL)

    helpers = map(unshadow, _with_differing_constants(module.helpers))
    kernels = map(unshadow, module.kernels)
    module = replace(module, helpers=tuple(helpers), kernels=tuple(kernels))
    return _renamed(module, names, _NAMED)


def _unmarked(name: str) -> str:
    return name.partition(MARK)[0]


def _check_kernels(module: n.Module) -> None:
    outer = {_unmarked(w.ref.name): "window" for w in module.windows}
    outer |= {dim.name: "dim" for dim in module.dims}
    symbols: set[str] = set()
    for kernel in module.kernels:
        if kernel.symbol in symbols:
            message = f"there are two kernels called {kernel.symbol}"
            raise Invalid(message).at(kernel.loc)
        symbols.add(kernel.symbol)
        for param in kernel.params:
            if isinstance(param, n.ScalarParam) and param.name in _OF_EVERY_LAUNCH:
                raise Invalid(
                    f"a scalar cannot be called {param.name}: every launch has that already",
                    "use asc.rank(), asc.RANKS or asc.CORES, or another name",
                ).at(kernel.loc)
            if param.name in outer:
                raise Invalid(
                    f"the parameter {param.name} has the name of a {outer[param.name]}",
                    "rename one of them",
                ).at(kernel.loc)


def _with_differing_constants(helpers: Sequence[n.Helper]) -> list[n.Helper]:
    """Each without the constant arguments that all its copies have."""
    shared: dict[Loc, set[tuple[str, str]]] = {}
    for each in helpers:
        shared.setdefault(each.loc, set(each.constants)).intersection_update(
            each.constants
        )
    return [
        replace(h, constants=tuple(c for c in h.constants if c not in shared[h.loc]))
        for h in helpers
    ]


def _helper_names(module: n.Module) -> dict[str, str]:
    """A helper keeps its name. Several functions made of one add the dtypes and kinds of core that tell them apart."""
    groups: dict[str, list[n.Helper]] = defaultdict(list)
    for helper in module.helpers:
        groups[_unmarked(helper.name)].append(helper)
    endings: dict[str, str] = {}
    for siblings in groups.values():
        dtypes = ([ref.type.dtype.name for ref in find(h, n.Ref)] for h in siblings)
        differing = (each for each in zip(*dtypes, strict=False) if len(set(each)) > 1)
        for helper, dtype in zip(siblings, next(differing, ()), strict=False):
            endings[helper.name] = f"_{dtype}"
    for kind in module.arch.kinds[1:] if has_cubes(module) else ():
        own = {helper.name for helper in for_kind(module, kind).helpers}
        for name in own:
            if any(each.name not in own for each in groups[_unmarked(name)]):
                endings[name] = f"{endings.get(name, '')}_{kind.name}"
    taken = TakenNames(kernel.symbol for kernel in module.kernels)
    return {
        helper.name: taken.new(_unmarked(helper.name) + endings.get(helper.name, ""))
        for helper in module.helpers
    }


def _renamed(root: T, names: Mapping[str, str], kinds: tuple[type, ...]) -> T:
    def rename(node: Any) -> Any:
        if type(node) in kinds and node.name in names:
            return replace(node, name=names[node.name])
        if isinstance(node, n.Measure) and node.view in names:
            return replace(node, view=names[node.view])
        if isinstance(node, n.Epoch) and node.window and node.window in names:
            return n.Epoch(names[node.window])
        return node

    return rewrite(root, rename) if names else root
