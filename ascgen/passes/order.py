"""The passes, in the order in which they run."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from ascgen.ir import nodes as n
from ascgen.passes.allocate import allocate
from ascgen.passes.auto_sync import insert_sync, separate_helpers
from ascgen.passes.scalar_loads import order_scalar_loads
from ascgen.passes.verify import verify


def run_passes(module: n.Module, whole_file: bool) -> n.Module:
    """The module that is checked, run and emitted. With `whole_file`, it has all kernels of its file."""
    auto_sync = any(kernel.auto_sync for kernel in module.kernels)
    passes: list[tuple[bool, Callable[[n.Module], n.Module]]] = [
        (auto_sync, separate_helpers),
        (auto_sync, partial(allocate, events=False)),  # sync depends on the addresses
        (auto_sync, partial(insert_sync, whole_file=whole_file)),
        (True, allocate),
        (True, order_scalar_loads),
    ]
    for needed, run in passes:
        if needed:
            module = run(module)
    verify(module)
    return module
