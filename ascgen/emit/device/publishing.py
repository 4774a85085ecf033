"""Where a core needs the DDR barrier, so that its stores reach a peer before a flag does.

A drained MTE3 has only handed its stores to the memory system. The routines for a signal and for
an RDMA write have the barrier inside. This finds the other places: a write to a flag, sync_cores,
a hand-off, and the end of a kernel.
"""

from __future__ import annotations

from enum import IntEnum
from typing import NamedTuple

from ascgen.hw.parts import MTE3
from ascgen.ir import nodes as n
from ascgen.ir.origins import with_origins
from ascgen.ir.views import view_type
from ascgen.ir.walk import contains
from ascgen.ops.flags import flag_writes
from ascgen.ops.table import effects_of, form_of, written


class _Stores(IntEnum):
    """What a core may have stored since its last barrier, in memory that a peer can read."""

    NONE = 0
    ISSUED = 1
    ORDERED = 2  # a later flag promises them


class _Result(NamedTuple):
    """The stores after some code, for each way to leave it, and the barriers that it needs."""

    at_end: _Stores = _Stores.NONE
    at_jump: _Stores = _Stores.NONE  # a break or a continue
    at_return: _Stores = _Stores.NONE
    barriers: frozenset[int] = frozenset()

    def merged(self, other: _Result) -> _Result:
        return _Result(
            max(self.at_end, other.at_end),
            max(self.at_jump, other.at_jump),
            max(self.at_return, other.at_return),
            self.barriers | other.barriers,
        )


def _is_dma_store(module: n.Module, stmt: n.Stmt) -> bool:
    return isinstance(stmt, n.Op) and form_of(stmt, module.arch).pipe is MTE3


def _stores_for_peers(module: n.Module, kernel: n.Kernel) -> set[int]:
    """The ids of the DMA stores to a peer, or to this rank's copy of a symmetric tensor."""
    return {
        id(stmt)
        for stmt, origins in with_origins(module, kernel)
        if isinstance(stmt, n.Op) and _is_dma_store(module, stmt)
        for view in written(stmt)
        if origins.of(view).remote or view_type(view).symmetric
    }


def _orders_stores(stmt: n.Stmt) -> bool:
    match stmt:
        case n.Barrier(pipe):
            return pipe in (None, MTE3)
        case n.Sync(src):
            return src is MTE3
        case n.WaitEvent(event):
            return event.type.src is MTE3
    return False


class Publishing:
    def __init__(self, module: n.Module) -> None:
        self._module = module
        kernels = module.kernels if contains(module.functions, n.At) else ()
        stores = {id(kernel): _stores_for_peers(module, kernel) for kernel in kernels}
        self._stores = set[int]().union(*stores.values())
        self._flags = flag_writes(module) if self._stores else set()
        self._results: dict[tuple[int, _Stores], _Result] = {}
        self._barriers: set[int] = set()
        # A failed requirement or the watchdog can end a core anywhere, so any store counts.
        self._at_exit = {key for key, own in stores.items() if own}
        for kernel in kernels:
            if stores[id(kernel)]:
                self._barriers |= self._block(kernel.body, _Stores.NONE).barriers

    def needs_barrier(self, stmt: n.Stmt) -> bool:
        """Whether a barrier goes before `stmt`."""
        return id(stmt) in self._barriers

    def ends_with_barrier(self, kernel: n.Kernel) -> bool:
        """The next launch may send the flag, from any core."""
        return id(kernel) in self._at_exit

    def _block(self, block: n.Block, stores: _Stores) -> _Result:
        at_jump = at_return = _Stores.NONE
        barriers: set[int] = set()
        for stmt in block:
            if (key := (id(stmt), stores)) not in self._results:
                self._results[key] = self._statement(stmt, stores)
            own = self._results[key]
            stores, at_jump = own.at_end, max(at_jump, own.at_jump)
            at_return = max(at_return, own.at_return)
            barriers |= own.barriers
        return _Result(stores, at_jump, at_return, frozenset(barriers))

    def _statement(self, stmt: n.Stmt, stores: _Stores) -> _Result:
        match stmt:
            case n.If(n.OnCore(), then):
                return _Result(barriers=self._block(then, _Stores.NONE).barriers)
            case n.If(_, then, otherwise):
                return self._block(then, stores).merged(self._block(otherwise, stores))
            case n.For() | n.While():
                as_it_is = self._loop(stmt.body, stores)
                hoisted = self._loop(stmt.body, _Stores.NONE)
                # One barrier before the loop is better than one in each iteration.
                if hoisted.barriers < as_it_is.barriers:
                    return hoisted._replace(barriers=hoisted.barriers | {id(stmt)})
                return as_it_is
            case n.Call(name):
                body = self._block(self._module.helper(name).body, stores)
                return _Result(max(body.at_end, body.at_return), barriers=body.barriers)
            case n.Break() | n.Continue():
                return _Result(at_jump=stores)
            case n.Return():
                return _Result(at_return=stores)
        if _orders_stores(stmt) and stores is _Stores.ISSUED:
            return _Result(_Stores.ORDERED)
        publishes = self._publishes(stmt, stores)
        if publishes:
            stores = _Stores.NONE
        if id(stmt) in self._stores:
            stores = max(stores, _Stores.ISSUED)
        return _Result(stores, barriers=frozenset([id(stmt)] if publishes else []))

    def _loop(self, body: n.Block, stores: _Stores) -> _Result:
        while True:
            result = self._block(body, stores)
            following = max(stores, result.at_end, result.at_jump)
            if following is stores:
                return result._replace(at_end=stores, at_jump=_Stores.NONE)
            stores = following

    def _publishes(self, stmt: n.Stmt, stores: _Stores) -> bool:
        if effects_of(stmt).meets_cores or isinstance(stmt, n.SetHandoff):
            return stores is not _Stores.NONE
        is_plain_write = isinstance(stmt, n.Store) or _is_dma_store(self._module, stmt)
        return stores is _Stores.ORDERED and is_plain_write and id(stmt) in self._flags
