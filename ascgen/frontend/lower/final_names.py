"""Settles a module's names once all are known, so that none hides another.

Until then, the name of each window, constant and helper has MARK and a number after it.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeVar

from ascgen.base.names import unused_name
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Invalid
from ascgen.ir.expr_printer import MARK
from ascgen.ir.walk import find, rewrite, walk

T = TypeVar("T")
_LOCAL = (n.Var, n.Ref, n.EventRef, n.Event)  # a window is a Ref too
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
    for marked in windows + [constant.name for constant in module.constants]:
        names[marked] = unused_name(_unmarked(marked), module_level | params)
        module_level.add(names[marked])

    def unshadow(function: T) -> T:
        own = {node.name for node in walk(function) if isinstance(node, _LOCAL)}
        hiding, taken = own & module_level, own | module_level
        free = {old: unused_name(old, taken) for old in hiding}
        return _renamed(function, free, _LOCAL)

    helpers, kernels = map(unshadow, module.helpers), map(unshadow, module.kernels)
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


def _helper_names(module: n.Module) -> dict[str, str]:
    """A helper keeps its name. Several functions made of one add the dtypes that tell them apart."""
    names: dict[str, str] = {}
    taken = {kernel.symbol for kernel in module.kernels}

    def dtypes(helper: n.Helper) -> list[str]:
        refs = find([helper.params, helper.body], n.Ref)
        return [ref.type.dtype.name for ref in refs]

    for helper in module.helpers:
        name = _unmarked(helper.name)
        siblings = [dtypes(h) for h in module.helpers if _unmarked(h.name) == name]
        columns = zip(dtypes(helper), *siblings, strict=False)
        differing = [column[0] for column in columns if len(set(column)) > 1]
        names[helper.name] = unused_name("_".join([name, *differing[:1]]), taken)
        taken.add(names[helper.name])
    return names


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
