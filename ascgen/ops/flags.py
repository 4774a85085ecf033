"""Which tensors hold flags: words that some kernel of the file waits on or polls."""

from __future__ import annotations

from ascgen.hw.parts import GM
from ascgen.ir import nodes as n
from ascgen.ir.origins import with_origins
from ascgen.ir.views import root
from ascgen.ir.walk import find
from ascgen.ops.table import (
    data_operands,
    effects_of,
    is_polling_load,
    watched,
    written,
)


def awaited_words(stmt: n.Stmt) -> list[n.View]:
    """The word that `stmt` waits on, or the words that it polls, if any."""
    if not (isinstance(stmt, n.Op) and effects_of(stmt).blocks):
        return []
    return data_operands(stmt)[-1:] if is_polling_load(stmt) else watched(stmt)


def awaited_tensors(module: n.Module) -> list[tuple[n.Kernel, n.Ref]]:
    """Each kernel with each tensor in which it waits on a word, also through views and helpers."""
    found = []
    for kernel in module.kernels:
        own = {
            origins.of(word).tensor
            for stmt, origins in with_origins(module, kernel)
            for word in awaited_words(stmt)
        }
        found += [(kernel, ref) for ref in own]
    return found


def may_be_one(
    module: n.Module, a: tuple[n.Kernel, n.Ref], b: tuple[n.Kernel, n.Ref]
) -> bool:
    """Whether two tensors, each with the kernel that names it, may be the same memory.

    Another kernel meets this one only in a window, or in a shared tensor. The caller may pass one
    shared tensor to both under different names.
    """
    (first, x), (second, y) = a, b
    windows = [window.ref for window in module.windows]
    if first.name == second.name or x in windows or y in windows:
        return x.name == y.name
    alike = x.name == y.name or x.type.dtype == y.type.dtype
    return alike and x.type.symmetric and y.type.symmetric


def flag_writes(module: n.Module) -> set[int]:
    """The ids of the signals, and of the statements that write to a tensor that holds flags."""
    awaited = awaited_tensors(module)
    signals = (op for op in find(module.functions, n.Op) if effects_of(op).signals)
    return set(map(id, signals)) | {
        id(stmt)
        for kernel in (module.kernels if awaited else ())
        for stmt, origins in with_origins(module, kernel)
        for view in _destinations(stmt)
        for each in awaited
        if may_be_one(module, (kernel, origins.of(view).tensor), each)
    }


def _destinations(stmt: n.Stmt) -> list[n.View]:
    views = written(stmt) if isinstance(stmt, n.Op) else []
    views += [stmt.view] if isinstance(stmt, n.Store) else []
    return [view for view in views if root(view).type.space is GM]
