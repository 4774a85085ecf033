"""Helpers that a manual kernel and an auto one both call. The manual one must get no sync added."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from ascgen.base.names import unused_name
from ascgen.ir import nodes as n
from ascgen.ir.kernel_usage import reachable
from ascgen.ir.walk import names_in, renamed


def separate_helpers(module: n.Module) -> tuple[n.Module, dict[str, str]]:
    """Gives the auto kernels copies of the shared helpers. The dict has each copy's original, by name."""
    manual, auto = set[str](), set[str]()
    for kernel in module.kernels:
        _, *called = reachable(module, kernel)
        (auto if kernel.auto_sync else manual).update(each.name for each in called)
    if not manual & auto:
        return module, {}
    taken = names_in(module)
    copies = {name: unused_name(f"{name}_auto", taken) for name in manual & auto}
    helpers: list[n.Helper] = []
    for helper in module.helpers:
        if helper.name in copies:
            helpers.append(helper)
        helpers.append(renamed(helper, copies) if helper.name in auto else helper)
    kernels = tuple(renamed(k, copies) if k.auto_sync else k for k in module.kernels)
    originals = {copy: name for name, copy in copies.items()}
    return replace(module, helpers=tuple(helpers), kernels=kernels), originals


def rejoin_helpers(module: n.Module, originals: Mapping[str, str]) -> n.Module:
    """Drops each copy that has the same sync, addresses and event ids as its original."""
    if not originals:
        return module
    dropped: dict[str, str] = {}
    helpers: list[n.Helper] = []
    for each in module.helpers:  # a helper stands before its callers
        helper = renamed(each, dropped)
        name = originals.get(helper.name)
        if name and replace(helper, name=name) == module.helper(name):
            dropped[helper.name] = name
        else:
            helpers.append(helper)
    kernels = tuple(renamed(each, dropped) for each in module.kernels)
    return replace(module, helpers=tuple(helpers), kernels=kernels)
