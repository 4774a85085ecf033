"""Variants of a kernel that the analysis cannot tell apart, so that it need only see one.

They differ in f16 and bf16, and in the round modes and the names that go with those.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ascgen.ir import nodes as n
from ascgen.ir.kernel_usage import reachable
from ascgen.ir.types import BF16, F16
from ascgen.ir.walk import remembered, rewrite
from ascgen.ops.table import OPS


@remembered
def alike_variants(module: n.Module) -> list[list[n.Kernel]]:
    """The kernels of `module`, in order and in groups that are alike."""
    groups: dict[object, list[n.Kernel]] = {}
    for kernel in module.kernels:
        has_half = any(dtype in (F16, BF16) for _, dtype in kernel.dtypes)
        key = _outline(module, kernel) if has_half else id(kernel)
        groups.setdefault(key, []).append(kernel)
    return list(groups.values())


def _outline(module: n.Module, kernel: n.Kernel) -> object:
    """All that `kernel` reaches, without what may differ between alike variants."""
    functions = tuple(reachable(module, kernel))
    helpers = {each.name: str(index) for index, each in enumerate(functions[1:])}
    windows = {window.ref.name for window in module.windows}
    numbers: dict[str, str] = {}

    def numbered(name: str) -> str:
        return numbers.setdefault(name, f"{len(numbers)} {name in windows}")

    def general(node: Any) -> Any:
        match node:
            case n.Ref(name) | n.Var(name) | n.Event(name) | n.EventRef(name):
                return replace(node, name=numbered(name))
            case n.ViewType() | n.Reinterpret() if node.dtype == BF16:
                return replace(node, dtype=F16)
            case n.Measure(view):
                return replace(node, view=numbered(view))
            case n.ScalarParam(name, dtype):
                return n.ScalarParam(numbered(name), F16 if dtype == BF16 else dtype)
            case n.Epoch(window) if window:
                return n.Epoch(numbered(window))
            case n.Call(name):
                return replace(node, name=helpers[name])
            case n.Helper(name):
                return replace(node, name=helpers[name], records=())
            case n.Op(name) if OPS[name].converts:
                return replace(node, mode=None)
            case n.Kernel():
                return replace(node, dtypes=(), records=())
            case n.Comment():
                return n.Comment("")
            case n.Sync():
                return replace(node, why="")
        return node

    return rewrite(functions, general)
