"""Loops: each runs until its head sees nothing new, with its first turn apart from the later ones."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from ascgen.analysis.one_core.evaluator import Choice
from ascgen.analysis.one_core.state import Access, State, weakest
from ascgen.analysis.one_core.walker import Exits, Paths, TooComplex
from ascgen.analysis.symbols import (
    FIRST,
    LATER,
    MAX_CHOICES,
    Made,
    Trail,
    beside,
)
from ascgen.ir import nodes as n
from ascgen.ir.walk import assigned
from ascgen.sizes.polynomial import Term, term

T = TypeVar("T")


class Memo(dict[T, T]):
    def __init__(self, function: Callable[[T], T]) -> None:
        self._function = function

    def __missing__(self, key: T) -> T:
        return self.setdefault(key, self._function(key))


class Flow(Paths):
    """The whole analysis of one kernel."""

    def __init__(self, module: n.Module, kernel: n.Kernel) -> None:
        super().__init__(module, kernel)
        # For each variable that a loop forgets: whether it comes from data, and whether it varies.
        self._forgotten: dict[tuple[int, str], tuple[bool, bool]] = {}
        self._aging: dict[tuple[Trail, bool], tuple[Memo[Term], Memo[Access]]] = {}

    def unrolls(self, loop: n.For) -> bool:
        """Whether to follow each turn of `loop` by itself, if it has only a few."""
        return True

    def _loop(self, loop: n.For | n.While, state: State, exits: Exits) -> list[State]:
        trail, bounds = self.trail, []
        ends: list[State] = []
        inside = state.copy()
        if isinstance(loop, n.For):
            bounds = [
                self.steering(each, state)
                for each in (loop.start, loop.stop, loop.step)
            ]
            inside = state.copy()  # with what the bounds have chosen and ordered
            inside.diverged |= any(
                self._uneven(each, state) for each in (loop.start, loop.stop, loop.step)
            )
            start, stop, step = (each.constant for each in bounds)
            if start is not None and stop is not None and step and self.unrolls(loop):
                if (
                    len(turns := range(start, stop, step)[: MAX_CHOICES + 1])
                    <= MAX_CHOICES
                ):
                    return self._together(
                        loop, state, self._unrolled(loop, turns, inside, exits)
                    )
        while (found := self._turns(loop, trail, bounds, inside, exits)) is None:
            pass
        for end in found:
            self._age(end, trail, leaving=True)
            for name in self.once(assigned, loop.body) & set(state.names):
                value = end.names[name]
                if (
                    isinstance(value, Term)
                    and self.symbols.aged(value, trail, True) != value
                ):
                    made = Made(beside(trail), (name, "after"))
                    end.names[name] = self._either([value], [end], made)
            ends.append(end)
        return self._together(
            loop, state, self._joined(ends, beside(trail), state.names)
        )

    def _unrolled(
        self, loop: n.For, turns: range, state: State, exits: Exits
    ) -> list[State]:
        trail, states = self.trail, [state.copy()]
        left: list[State] = []
        for index, value in enumerate(turns):
            inner, turn = Exits(returns=exits.returns), (*trail, index)
            for each in states:
                each.names[loop.var.name] = term(value)
            states = self._block(loop.body, states, turn, inner) + inner.continues
            states, left = self._joined(states, turn, state.names), left + inner.breaks
        return self._joined(states + left, trail, state.names)

    def _turns(
        self,
        loop: n.For | n.While,
        trail: Trail,
        bounds: list[Term],
        state: State,
        exits: Exits,
    ) -> list[State] | None:
        """The states that leave the loop; None if it has to start again with more forgotten."""
        changing = sorted(self.once(assigned, loop.body) & set(state.names))
        seen: dict[str, set[object]] = {name: set() for name in changing}
        heads: dict[object, State] = {}
        left: list[State] = []
        todo: list[tuple[State, str]] = [(state.copy(), FIRST)]
        while todo:
            head, age = todo.pop()
            inner = Exits(returns=exits.returns)
            entered = self._turn(loop, trail, bounds, head, age, left)
            ends = self._block(loop.body, entered, trail, inner) + inner.continues
            left += inner.breaks
            for end in ends:
                end.names = {name: end.names[name] for name in state.names}
                if not self._carry(end, trail, changing, seen, bool(heads)):
                    return None
                advanced = {}
                if isinstance(loop, n.For):
                    left.append(end.copy())
                    advanced = self._advanced(end, trail, bounds, age)
                self._age(end, trail, leaving=False)
                end.choices |= advanced
                self._forget(end, trail, changing)
                old = heads.get(key := self._key(end))
                heads[key] = new = old.absorb(end) if old else end
                if new != old:
                    todo = [each for each in todo if each[0] is not old] + [
                        (new, LATER)
                    ]
        return left

    def _turn(
        self,
        loop: n.For | n.While,
        trail: Trail,
        bounds: list[Term],
        head: State,
        age: str,
        left: list[State],
    ) -> list[State]:
        """The state in which a turn starts, if one can. A state that skips it joins `left`."""
        self.trail, head, counter = trail, head.copy(), None
        if isinstance(loop, n.While):
            self.trail = *trail, trail[-1]  # what it loads is of this turn
            head.diverged |= self._uneven(loop.condition, head)
            try:
                test = self.steering(loop.condition, head)
            except Choice:
                raise TooComplex from None
        else:
            start, stop, step = bounds
            counter = self.symbols.counter(Made(trail, "counter", age), *bounds)
            head.diverged |= counter.varying
            first = start if age == FIRST else start + step
            test = self.symbols.unknown(
                Made(trail, "enters", age), False, False, (0, 1)
            )
            if self.symbols.not_negative(step):
                test = self.compare("<", first, stop)
            elif self.symbols.not_negative(step * -1):
                test = self.compare(">", first, stop)
        if (counter is None or age == FIRST) and (
            skipped := self._assuming(head, test, False)
        ):
            left.append(skipped)
        entered = self._assuming(head, test, True)
        if entered and counter and isinstance(loop, n.For):
            entered.names[loop.var.name] = counter
        return [entered] if entered else []

    def _carry(
        self,
        end: State,
        trail: Trail,
        changing: list[str],
        seen: dict[str, set[object]],
        heads: bool,
    ) -> bool:
        """Notes which variables cannot be followed around the loop. False if that is news."""
        settled = True
        for name in changing:
            value, key = end.names[name], (trail[-1], name)
            assert isinstance(value, Term)
            seen[name].add(value)
            old = self._forgotten.get(key)
            if (
                old
                or name not in self._picks
                or value.constant is None
                or len(seen[name]) > MAX_CHOICES
            ):
                from_data, varying = old or (False, False)
                self._forgotten[key] = (
                    from_data or value.from_data,
                    varying or value.varying or end.diverged,
                )
                # Only a head that has not been made yet can do without starting again.
                settled &= self._forgotten[key] == old or (old is None and not heads)
        return settled

    def _forget(self, state: State, trail: Trail, changing: list[str]) -> None:
        for name in changing:
            if flags := self._forgotten.get((trail[-1], name)):
                state.names[name] = self.symbols.unknown(Made(trail, name), *flags)

    def _advanced(
        self, state: State, trail: Trail, bounds: list[Term], age: str
    ) -> dict[tuple[Term, int], int]:
        """What is known of this turn's counter is known of the next one's, less a step."""
        symbols, step = self.symbols, bounds[2]
        now, following = (
            symbols.counter(Made(trail, "counter", a), *bounds) for a in (age, LATER)
        )
        marker = symbols.atom("opaque", (), "counter")
        advanced = {}
        for (value, modulus), residue in state.choices.items():
            general = symbols.substituted(value, now, marker)
            if (
                modulus
                and general != value
                and symbols.aged(general, trail, False) == general
            ):
                moved = symbols.substituted(general, marker, following - step)
                shift = moved.parts.get((), 0)
                if moved - shift == symbols.substituted(general, marker, following):
                    advanced[moved - shift, modulus] = (residue - shift) % modulus
        return advanced

    def _age(self, state: State, trail: Trail, leaving: bool) -> None:
        if (trail, leaving) not in self._aging:
            self._aging[trail, leaving] = self._agers(trail, leaving)
        aged, older = self._aging[trail, leaving]
        state.flight = weakest([(older[a], mask) for a, mask in state.flight])
        state.truths = {k: v for k, v in state.truths.items() if aged[k] is k}
        state.choices = {k: v for k, v in state.choices.items() if aged[k[0]] is k[0]}

    def _agers(self, trail: Trail, leaving: bool) -> tuple[Memo[Term], Memo[Access]]:
        def older(access: Access) -> Access:
            if access.trail[: len(trail)] != trail:
                return access
            region = access.region.mapped(aged.__getitem__)
            # After its loop, only the bounds of a part of a buffer are of any use.
            if leaving and region.root.ub is not None and region != access.region:
                region = region.bounded()
            carried = access.carried if leaving else trail
            return Access(region, access.kind, access.pipe, access.trail, carried)

        aged = Memo[Term](lambda value: self.symbols.aged(value, trail, leaving))
        return aged, Memo(older)
