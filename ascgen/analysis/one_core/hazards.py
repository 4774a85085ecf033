"""What each statement without control flow does to a state, and what may be wrong with it."""

from __future__ import annotations

import functools
from collections.abc import Container
from typing import NamedTuple

from ascgen.analysis.one_core.accesses import ADD, READ, WRITE, Access, Footprint
from ascgen.analysis.one_core.evaluator import Evaluator, varies
from ascgen.analysis.one_core.regions import Region, apart
from ascgen.analysis.one_core.state import EventSlots, Shape, State
from ascgen.analysis.symbols import Made
from ascgen.hw.parts import L0A, L0B, L0C, Pipe, S
from ascgen.ir import nodes as n
from ascgen.ops.spec import Use
from ascgen.ops.table import OPS, is_atomic_add

PACKED = L0A, L0B, L0C  # the layout of a tile there depends on its shape


class TileUse(NamedTuple):
    tile: Region
    shape: Shape
    writes: bool


class _Operation(NamedTuple):
    """An operation with the values of its operands."""

    pipe: Pipe
    accesses: list[Access]  # to what can be written
    posted: Access | None  # what the NIC writes
    watched: list[Access]
    polled: list[Access]
    faults: list[str]
    tiles: list[TileUse]


class HazardChecker:
    def __init__(self, values: Evaluator) -> None:
        self._context, self._values, self._races = values.context, values, values.races
        self._access = values.context.tables.accesses.get

    def run(self, stmt: n.Stmt, state: State) -> None:
        """It evaluates all operands before it changes `state`, as they may raise CaseSplit."""
        context, values = self._context, self._values
        match stmt:
            case n.Op():
                self._op(stmt, state)
            case n.Store(view, value):
                values.scalar(value, state)
                write = Footprint(values.region(view, state), WRITE)
                self._races.touch(state, self._access(write, S, context.trail))
            case n.NameView(ref, view):
                state.note_varying(ref.name, varies(view, state))
                state.names[ref.name] = values.region(view, state)
            case n.Buffer(ref, size, _, offset):
                span = range(offset or 0, (offset or 0) + size)
                state.names[ref.name] = values.tensor(ref, state, span)
            case n.Workspace(ref):
                state.names[ref.name] = values.tensor(ref, state)
            case n.Distinct(views, starts):
                for region in [values.region(view, state) for view in views]:
                    state.declare_distinct(context.bit(region.root), starts)
            case n.Handoff(name, kind):
                state.names[name] = EventSlots(kind.src, kind.dst, 0, kind.slots)
            case n.SetHandoff(ref):
                values.event(ref, state)
                self._races.hand_off(state, ref)
            case n.WaitHandoff(ref):
                values.event(ref, state)
                state.waited = True
            case n.Event(name):
                state.names[name] = EventSlots.declared(stmt)
            case n.SetEvent(ref):
                bit = context.bit(values.event(ref, state).slot(0))
                if bit in state.pending:
                    context.suspect("event-misuse", state.pending[bit], context.trail)
                state.set(ref.type.src, bit, context.trail)
            case n.WaitEvent(ref):
                bit = context.bit(values.event(ref, state).slot(0))
                if bit not in state.pending:
                    context.suspect("event-misuse")
                self._note_sync(stmt, state.wait(ref.type.dst, bit))
            case n.Sync(src, dst, _, number):
                if number is not None:
                    if context.bit(EventSlots(src, dst, number)) in state.pending:
                        context.suspect("event-misuse")
                self._note_sync(stmt, state.order(src, dst))
            case n.Barrier(pipe):
                orders = state.drain() if pipe is None else state.order(pipe, pipe)
                self._note_sync(stmt, orders)

    def end_events(self, state: State, bits: Container[int]) -> None:
        """A function returns, so none of its events, which have `bits`, may still be set."""
        for bit in [bit for bit in state.pending if bit in bits]:
            self._context.suspect("event-misuse", state.pending.pop(bit))

    def _note_sync(self, stmt: n.Stmt, orders: bool) -> None:
        syncs = self._context.syncs
        syncs[id(stmt)] = orders or syncs.get(id(stmt), False)

    def _operation(self, op: n.Op, state: State) -> _Operation:
        spec, rules = OPS[op.name], self._context.tables.rules(op)
        pipe, trail, regions = rules.form.pipe, self._context.trail, list[Region]()
        found = _Operation(pipe, [], None, [], [], [], [])
        scalar = functools.partial(self._values.scalar, state=state)
        for operand, arg in zip(spec.operands, op.args, strict=False):
            if not isinstance(arg, n.View):
                self._values.scalar(arg, state)
                continue
            index = len(regions)
            regions.append(region := self._values.region(arg, state))
            kind, pads = READ, index in rules.columns
            if operand.use is Use.WRITE:
                kind = ADD if is_atomic_add(op) else WRITE
                pads = region.root.is_local and rules.copies_from_gm
            if region.root.space.is_tiled:
                shape = region.axes[-2].length, region.axes[-1].length
                region = region.whole_tiles()
                if region.root.space in PACKED:
                    found.tiles.append(TileUse(region, shape, kind != READ))
            aligned = rules.starts_on_blocks(index, region, scalar)
            footprint = Footprint(region, kind, aligned, pads)
            if operand.use is Use.READ and spec.effects.polls:
                found.polled.append(self._access(footprint, pipe, trail))
            elif operand.use is Use.WATCH:
                found.watched.append(self._access(footprint, pipe, trail))
            elif region.root.ref.type.writable:
                found.accesses.append(self._access(footprint, pipe, trail))
        if spec.effects.posted:
            found = found._replace(posted=found.accesses.pop(0))
        else:
            found.faults.extend(rules.faults(regions, self._context.symbols, scalar))
        # Local memory comes first: the sync that it needs often orders GM too.
        found.accesses.sort(key=lambda each: not each.region.root.is_local)
        return found

    def _use_tiles(self, op: n.Op, tiles: list[TileUse], state: State) -> None:
        """Follows the shape at which each packed tile was last written."""
        context, adds = self._context, False
        context.findings.uses_tiles = True
        if OPS[op.name].effects.accumulates:  # its scalar says whether it does so now
            [flag] = (arg for arg in op.args if isinstance(arg, n.Expr))
            truth = self._values.truth(self._values.scalar(flag, state), state)
            adds = truth is not False
        for tile, shape, writes in tiles:
            if (adds or not writes) and state.shapes.get(tile) != shape:
                context.findings.unproved_shapes.add(op.loc)
        for tile, shape, writes in tiles:
            if writes and state.shapes.get(tile) != shape:
                known = state.shapes.items()
                kept = {t: s for t, s in known if apart(context.symbols, t, tile)}
                state.shapes = kept | {tile: shape}

    def _op(self, op: n.Op, state: State) -> None:
        context, spec = self._context, OPS[op.name]
        found = self._values.cached(self._operation, op, state)
        if found.tiles:
            self._use_tiles(op, found.tiles, state)
        if context.tables.rules(op).form.follows_own_pipe:
            state.order(found.pipe, found.pipe)
        if spec.effects.meets_cores:
            if state.diverged:
                context.suspect("deadlock")
            state.drain()
            state.waited = False
        elif spec.effects.blocks:
            state.waited = True
            for word in found.watched + found.polled:
                context.awaited[word.region] = None
                self._races.check_wait(state, word)
        # Earlier work on its bytes has to be complete now. When the NIC is done, only a peer can say.
        if found.posted:
            self._races.check(state, found.posted)
        for code in found.faults:
            context.suspect(code)
        self._races.touch(state, *found.accesses)
        for source in found.polled:
            if source.region.root.ref.type.writable:
                self._races.poll(state, source)
        if spec.returns and found.pipe is not S:
            state.order(found.pipe, S)
        if op.target:
            made = Made(context.trail, "result")
            result = context.symbols.unknown(made, from_data=True, varying=True)
            state.names[op.target.var.name] = result
