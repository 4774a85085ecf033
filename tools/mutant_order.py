"""Proves, without the interpreter, that an edit takes no order away.

A block is run once on tokens, each of which stands for some work. Every statement, and the
block's end, records the tokens that are ordered before it. If each record after the edit holds
what it held before, then so does every run, whatever surrounds the block.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator

from mutants import Edit, changes_operand, kind_of

from ascgen.hw.parts import FIX, MTE1, MTE2, MTE3, UB, M, Pipe, S, V
from ascgen.ir import nodes as n
from ascgen.ir.core_kinds import block_kind
from ascgen.ir.walk import contains, find, head, statements

Tokens = frozenset[Hashable]
_EXITS = n.Return, n.Break, n.Continue, n.Require
_WITH_EVENTS = (
    "store",
    "nonblocking_signal",
    "div",
    "reduce_sum",
    "reduce_max",
    "reduce_min",
)
_ON_S = "signal", "wait_until", "poll", "rdma_put", "rdma_signal"
_BETWEEN_CORES = *_ON_S, "sync_cores", "poll_copy", "nonblocking_signal"
_HANDOFFS = n.SetHandoff, n.WaitHandoff
# Those on M and on FIX may order their own pipe.
_ON_CUBE = {
    "tile_load": MTE2,
    "operand_load": MTE1,
    "transposed_load": MTE1,
    "matmul": M,
    "tile_store": FIX,
    "scaled_store": FIX,
}


def keeps_order(module: n.Module, edit: Edit) -> bool:
    kept = {id(stmt) for stmt in edit.after}
    gone = [stmt for stmt in edit.before if id(stmt) not in kept]
    if not all(isinstance(stmt, (n.Sync, n.Barrier)) for stmt in gone):
        return False
    if not gone and not _may_swap(module, edit):
        return False
    body = edit.function.body
    tops = body, *(s.then for s in body if isinstance(s, n.If) and block_kind(s))
    ends_kernel = isinstance(edit.function, n.Kernel) and any(
        edit.before is each for each in tops
    )
    before = _Run(module, edit.core.pipes).records(edit.before, ends_kernel)
    after = _Run(module, edit.core.pipes).records(edit.after, ends_kernel)
    return all(tokens <= after[key] for key, tokens in before.items())


def _may_swap(module: n.Module, edit: Edit) -> bool:
    """Whether a move leaves alone what tokens do not show: values, caches and progress."""
    moved = [a for a, b in zip(edit.before, edit.after, strict=True) if a is not b]
    for stmt, other in (moved[0], moved[-1]), (moved[-1], moved[0]):
        inside = list(_reached(module, other))
        kinds = {each.name for each in inside if isinstance(each, n.Op)}
        kind, hands_off = kind_of(stmt), contains(inside, *_HANDOFFS)
        if kind and changes_operand(other, stmt):
            return False
        if kind in ("set", "wait", "sync_cores", "signal") and contains(other, *_EXITS):
            return False
        if isinstance(stmt, (n.SetEvent, n.WaitEvent)):
            events = {each.name for each in find(other, n.EventRef)}
            if type(stmt) is not type(other) and stmt.event.name in events:
                return False
        elif kind in (*_BETWEEN_CORES, "flush") or isinstance(stmt, _HANDOFFS):
            if hands_off or kinds & {*_BETWEEN_CORES, "flush"}:
                return False
            if kind == "flush" and contains(inside, n.Load, n.Store):
                return False
    return True


def _reached(module: n.Module, stmt: n.Stmt) -> Iterator[n.Stmt]:
    for each in statements((stmt,)):
        yield head(each)
        if isinstance(each, n.Call):
            for inner in module.helper(each.name).body:
                yield from _reached(module, inner)


def _pipes(stmt: n.Stmt, every: tuple[Pipe, ...]) -> tuple[set[Pipe], bool]:
    """The pipes of one statement, and whether it may order them."""
    scalar = {S} if contains(stmt, n.Load, n.Store) else set()
    match stmt:
        case n.SetEvent(event) | n.SetHandoff(event):
            return scalar | {event.type.src}, True
        case n.WaitEvent(event) | n.WaitHandoff(event):
            return scalar | {event.type.dst}, True
        case n.Sync(src, dst):
            return {src, dst}, True
        case n.Barrier(Pipe() as pipe):
            return {pipe}, True
        case n.Barrier() | n.Op("sync_cores"):
            return set(every), True
        case n.Op(name) if name in _ON_CUBE:
            return scalar | {_ON_CUBE[name]}, _ON_CUBE[name] in (M, FIX)
        case n.Op(name) if name in (*_ON_S, "flush"):
            return {S}, True
        case n.Op(name) if name in _WITH_EVENTS:
            return {S, MTE3 if name == "store" else V}, True
        case n.Op(
            "poll_copy"
        ):  # its pipe gains what came before the writes that it sees
            return scalar | {MTE2}, True
        case n.Op("copy", args):
            to, source = (next(find(arg, n.Ref)).type.space for arg in args)
            into_ub = V if source is UB else MTE2
            return scalar | {into_ub if to is UB else MTE3}, False
        case n.Op():
            return scalar | {V}, False
    return scalar, False


class _Run:
    def __init__(self, module: n.Module, pipes: tuple[Pipe, ...]) -> None:
        self.module, self.pipes = module, pipes
        # What precedes a pipe's next work, and what that pipe has been given.
        self.known = {pipe: Tokens({("known", pipe)}) for pipe in self.pipes}
        self.issued = {pipe: Tokens({("issued", pipe)}) for pipe in self.pipes}
        self.seen: dict[Hashable, Tokens] = {}

    def records(self, block: n.Block, ends_kernel: bool) -> dict[Hashable, Tokens]:
        for stmt in block:
            self._step(stmt)
        if not ends_kernel:  # the end of a kernel drains every pipe
            self._record("end", set(self.pipes), orders=True)
        return self.seen

    def _before(self, pipe: Pipe) -> Tokens:
        # S runs its own work in order, but other pipes need an event to follow its stores.
        own = self.issued[pipe] if pipe is S else Tokens()
        return self.known[pipe] | self.known[S] | own

    def _drained(self, pipe: Pipe) -> Tokens:
        return self._before(pipe) | self.issued[pipe]

    def _record(self, who: Hashable, pipes: set[Pipe], orders: bool) -> None:
        for pipe in pipes:
            self.seen[who, pipe, "before"] = self._before(pipe)
            if orders:
                self.seen[who, pipe, "drained"] = self._drained(pipe)

    def _step(self, stmt: n.Stmt) -> None:
        who = id(stmt)
        match stmt:
            case n.Sync(src, dst):
                self.known[dst] |= self._drained(src)
            case n.Barrier(Pipe() as pipe):
                self.known[pipe] |= self._drained(pipe)
            case n.Barrier() | n.Op("sync_cores"):
                every = Tokens().union(*map(self._drained, self.pipes))
                if isinstance(stmt, n.Op):
                    self.seen[who] = every
                    every |= {who}
                self.known = dict.fromkeys(self.pipes, every)
            case n.SetEvent(event) | n.SetHandoff(event) if not contains(stmt, n.Load):
                self.seen[who] = self._drained(event.type.src)
            case n.WaitEvent(event) | n.WaitHandoff(event) if not contains(
                stmt, n.Load
            ):
                self.known[event.type.dst] |= {who}
            case _:
                self._work(stmt)

    def _work(self, stmt: n.Stmt) -> None:
        """Nothing is assumed of the syncs inside a loop, a branch or a call."""
        who, inside = id(stmt), list(_reached(self.module, stmt))
        parts = [_pipes(each, self.pipes) for each in inside]
        pipes = set().union(*(used for used, _ in parts))
        orders = any(may for _, may in parts)
        self._record(who, pipes, orders)
        if contains(stmt, *_EXITS):
            self._record((who, "exit"), set(self.pipes), orders=True)
        for pipe in pipes:
            if pipe is not S or contains(inside, n.Store):
                self.issued[pipe] |= {(who, pipe, "issued")}
            if orders or pipe is S:
                self.known[pipe] |= {(who, pipe, "known")}
