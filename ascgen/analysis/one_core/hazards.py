"""What each simple statement does to a state, and what may be wrong with it."""

from __future__ import annotations

from dataclasses import dataclass, field

from ascgen.analysis.one_core.evaluator import Values
from ascgen.analysis.one_core.regions import Region, Root, apart
from ascgen.analysis.one_core.state import ADD, READ, WRITE, Access, EventSlots, State
from ascgen.analysis.symbols import Made, Trail
from ascgen.hw.parts import MTE2, Pipe, S, V
from ascgen.ir import nodes as n
from ascgen.ir.types import BLOCK
from ascgen.ops.spec import Form, Use
from ascgen.ops.table import OPS, form_of, is_atomic_add, rows_of
from ascgen.sizes.polynomial import term

_LOAD_AND_SCALAR = (MTE2, S), (S, MTE2)


@dataclass
class Findings:
    """What the analysis could not rule out. All else cannot happen, for any sizes."""

    # Each is a code and two places.
    suspects: dict[tuple[str, Trail, Trail], None] = field(default_factory=dict)
    # The places of those that asc.distinct could rule out.
    reused_rows: set[tuple[Trail, Trail]] = field(default_factory=set)
    # Whether each sync orders anything.
    syncs: dict[int, bool] = field(default_factory=dict)
    # Whether it took asc.distinct to rule out a race.
    assumes_rows: bool = False
    # The words that the kernel waits on or polls.
    awaited: dict[Region, None] = field(default_factory=dict)


class Effects(Values):
    def __init__(self, module: n.Module, kernel: n.Kernel) -> None:
        super().__init__(module, kernel)
        self.findings = Findings()
        self._meets: dict[tuple[Region, Region, bool], bool] = {}
        # For an access, the earlier ones that it cannot conflict with.
        self._harmless: dict[Access, set[Access]] = {}

    def suspect(self, code: str, other: Trail = ()) -> None:
        self.findings.suspects[code, other or self.trail, self.trail] = None

    def conflicts(self, state: State, later: Access) -> list[Access]:
        harmless, found = self._harmless.setdefault(later, set()), []
        for earlier in set(state.unordered(later.pipe)) - harmless:
            clash = earlier.kind != later.kind or later.kind == WRITE
            if clash and self._may_meet(earlier, later):
                found.append(earlier)
            else:
                harmless.add(earlier)
        if found and (bit := self._distinct(state, later.region.root)):
            undeclared = set(state.unordered(later.pipe, without=bit))
            self.findings.assumes_rows |= not undeclared.issuperset(found)
            return [earlier for earlier in found if earlier in undeclared]
        return found

    def _distinct(self, state: State, root: Root) -> int:
        """The bit of `root` if a block of asc.distinct is open for it, and else 0."""
        bit = self.bit_for(root) if state.distinct else 0
        return bit if state.is_distinct(bit) else 0

    def _may_meet(self, a: Access, b: Access) -> bool:
        x, y = a.region.root, b.region.root
        if x != y and (x.ub is None or y.ub is None):
            return False
        # Every operand but S's starts on a block, so only S can meet a load's padding alone.
        key = a.region, b.region, (a.pipe, b.pipe) in _LOAD_AND_SCALAR
        if key not in self._meets:
            self._meets[key] = not apart(self.symbols, *key)
        return self._meets[key]

    def check(self, state: State, access: Access) -> None:
        for earlier in self.conflicts(state, access):
            self.suspect("pipe-race", earlier.trail)
            if earlier.kind != READ and earlier.region.root.ub is None:
                if earlier.region.is_chosen_by_data or access.region.is_chosen_by_data:
                    self.findings.reused_rows.add((earlier.trail, self.trail))

    def touch(self, state: State, *accesses: Access) -> None:
        """The accesses of one operation, which do not race with each other."""
        tracked = [access for access in accesses if access.region.root.writable]
        # UB comes first: the sync that it needs often orders GM too.
        for access in sorted(tracked, key=lambda each: each.region.root.ub is None):
            self.check(state, access)
        for access in tracked:
            if access.kind != READ:
                state.issue(access, self._distinct(state, access.region.root))
            elif access.pipe is not S:  # a scalar load is complete at once
                state.issue(access, 0)

    def awaits(self, state: State, word: Access) -> None:
        """A wait or a poll reads `word`. That is never a race, so only auto sync has work to do."""

    def _useful(self, stmt: object, news: bool) -> None:
        self.findings.syncs[id(stmt)] = self.findings.syncs.get(id(stmt), False) or news

    def effect(self, stmt: n.Stmt, state: State) -> None:
        match stmt:
            case n.Store(view, value):
                self.scalar(value, state)
                self.touch(
                    state, Access(self.region(view, state), WRITE, S, self.trail)
                )
            case n.Distinct(views, starts):
                for view in views:
                    bit = self.bit_for(self.region(view, state).root)
                    state.declare_distinct(bit, starts)
            case n.NameView(ref, view):
                state.names[ref.name] = self.region(view, state)
            case n.Buffer(ref, size, _, offset):
                state.names[ref.name] = self.tensor(
                    ref, state, range(offset or 0, (offset or 0) + size)
                )
            case n.Workspace(ref):
                state.names[ref.name] = self.tensor(ref, state)
            case n.Event(name, kind, _, first):
                key = id(stmt) if first is None else None
                state.names[name] = EventSlots(
                    kind.src, kind.dst, key, first or 0, kind.slots
                )
            case n.SetEvent(ref):
                event = self.event(ref, state)
                if (bit := self.bit(event)) in state.pending:
                    self.suspect("event-misuse", state.pending[bit])
                state.set(event.src, bit, self.trail)
            case n.WaitEvent(ref):
                event = self.event(ref, state)
                if (bit := self.bit(event)) not in state.pending:
                    self.suspect("event-misuse")
                self._useful(stmt, state.wait(event.dst, bit))
            case n.Sync(src, dst, _, number):
                if (
                    number is not None
                    and self.bit(EventSlots(src, dst, None, number, 1)) in state.pending
                ):
                    self.suspect("event-misuse")
                self._useful(stmt, state.order(src, dst))
            case n.Barrier(pipe):
                self._useful(
                    stmt, state.drain() if pipe is None else state.order(pipe, pipe)
                )
            case n.Op():
                self._op(stmt, state)

    def left_set(self, state: State, bits: set[int] | None = None) -> None:
        """A function ends, so none of its events, which are `bits` or else all, may be set."""
        for bit in [bit for bit in state.pending if bits is None or bit in bits]:
            trail = state.pending.pop(bit)
            self.findings.suspects["event-misuse", trail, trail] = None

    def _form(self, op: n.Op) -> Form:
        return form_of(op, self.module.arch)

    def _op(self, op: n.Op, state: State) -> None:
        spec, pipe = OPS[op.name], self.once(self._form, op).pipe
        accesses, watched = list[Access](), list[Access]()
        for operand, arg in zip(spec.operands, op.args, strict=False):
            if isinstance(arg, n.View):
                kind = (
                    READ
                    if operand.use is not Use.WRITE
                    else ADD if is_atomic_add(op) else WRITE
                )
                found = watched if operand.use is Use.WATCH else accesses
                found.append(Access(self.region(arg, state), kind, pipe, self.trail))
            else:
                self.scalar(arg, state)
        if spec.effects.meets_cores:
            if state.diverged:
                self.suspect("deadlock")
            state.drain()
            state.waited = False
        elif spec.effects.blocks:
            state.waited = True
            self.findings.awaited[watched[0].region] = None
            self.awaits(state, watched[0])
        # Earlier work on its bytes has to be complete now. When the NIC is done, only a peer can say.
        if spec.effects.posted:
            self.check(state, accesses.pop(0))
        else:
            self._check_operands(op, [access.region for access in accesses], pipe)
        self.touch(state, *accesses)
        if spec.returns and pipe is V:
            state.order(V, S)
        if op.target:
            state.names[op.target.var.name] = self.symbols.unknown(
                Made(self.trail, "result"), True, True
            )

    def _check_operands(self, op: n.Op, regions: list[Region], pipe: Pipe) -> None:
        in_ub = [region for region in regions if region.root.ub is not None]
        strided = self.once(_is_strided, op)
        for region in in_ub:
            outer = [
                a.stride for a in region.axes[:-1] if strided and a.length != term(1)
            ]
            if any(step.multiple % BLOCK for step in (region.offset, *outer)):
                self.suspect("misaligned")
        if pipe is V and len(regions) > 1:
            dst = regions[0]
            if dst.itemsize < (multiple := self.once(self._form, op).multiple):
                if (
                    not dst.axes
                    or dst.axes[-1].length.multiple * dst.itemsize % multiple
                ):
                    self.suspect("misaligned")
            for src in regions[1:]:
                in_place = OPS[op.name].effects.in_place and _place(src) == _place(dst)
                if not in_place and not apart(self.symbols, dst, src, False):
                    self.suspect("pipe-race")


def _is_strided(op: n.Op) -> bool:
    return bool(rows_of(op).axes)


def _place(region: Region) -> object:
    return (
        region.root,
        region.offset,
        region.itemsize,
        [axis.stride for axis in region.axes],
    )
