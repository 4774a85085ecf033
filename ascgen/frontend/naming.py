"""Settles a module's names once all are known, so that none hides another."""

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
_NAMED = (n.Named, n.Var, n.Ref, n.EventRef, n.Event, n.Call, n.Helper)


def final_names(module: n.Module) -> n.Module:
    used = set(find(replace(module, constants=()), n.Named))
    module = replace(module, constants=tuple(c for c in module.constants if c in used))
    _check_kernels(module)
    taken = {dim.name for dim in module.dims}
    taken |= {param.name for kernel in module.kernels for param in kernel.params}
    names = _helper_names(module)
    for marked in [w.ref.name for w in module.windows] + [
        c.name for c in module.constants
    ]:
        names[marked] = unused_name(marked.split(MARK)[0], taken)
        taken.add(names[marked])
    reserved = {dim.name for dim in module.dims}
    reserved |= {new for old, new in names.items() if old.split(MARK)[1][0] in "cw"}

    def unshadow(function: T) -> T:
        own = {node.name for node in walk(function) if isinstance(node, _NAMED[1:5])}
        local = {name: unused_name(name, own | reserved) for name in own & reserved}
        return _renamed(function, local, _NAMED[1:5])

    helpers, kernels = map(unshadow, module.helpers), map(unshadow, module.kernels)
    module = replace(module, helpers=tuple(helpers), kernels=tuple(kernels))
    return _renamed(module, names, _NAMED)


def _check_kernels(module: n.Module) -> None:
    outer = {w.ref.name.split(MARK)[0]: "window" for w in module.windows}
    outer |= {dim.name: "dim" for dim in module.dims}
    symbols: set[str] = set()
    for kernel in module.kernels:
        if kernel.symbol in symbols:
            raise Invalid(f"there are two kernels called {kernel.symbol}").at(
                kernel.loc
            )
        symbols.add(kernel.symbol)
        for param in kernel.params:
            if isinstance(param, n.ScalarParam) and param.name in (
                "rank",
                "ranks",
                "cores",
            ):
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
    """A helper keeps its name. Several forms of one add the dtypes that tell them apart."""
    names: dict[str, str] = {}
    taken = {kernel.symbol for kernel in module.kernels}

    def dtypes(helper: n.Helper) -> list[str]:
        return [
            ref.type.dtype.name for ref in find([helper.params, helper.body], n.Ref)
        ]

    for helper in module.helpers:
        name = helper.name.split(MARK)[0]
        forms = [dtypes(h) for h in module.helpers if h.name.split(MARK)[0] == name]
        columns = zip(dtypes(helper), *forms, strict=False)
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
