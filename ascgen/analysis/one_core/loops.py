"""Runs a loop until its head sees nothing new, with its first iteration apart from the later ones."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from ascgen.analysis.one_core.aging import Aging
from ascgen.analysis.one_core.budget import ITERATION, TooComplex
from ascgen.analysis.one_core.evaluator import CaseSplit, Evaluator, varies
from ascgen.analysis.one_core.joins import Joiner
from ascgen.analysis.one_core.state import Choices, State
from ascgen.analysis.symbols import MAX_CHOICES, Age, Made, Trail, beside
from ascgen.ir import nodes as n
from ascgen.ir.walk import assigned, remembered
from ascgen.sizes.polynomial import Term, term

Loop = n.For | n.While
States = list[State]
# Runs the loop's body from some states, at a trail. It gives the states that go on to the next
# iteration, and adds those that break to a list.
Body = Callable[[States, Trail, States], States]
_ENTRY = object()  # stands for the state before a loop among those at its head


class _Forgotten(NamedTuple):
    """All that is known of a variable that cannot be followed around its loop."""

    from_data: bool = False
    varying: bool = False


# By the key of a loop and the name of a variable. It is kept from one walk of a loop to the next.
Forgotten = dict[tuple[int, str], _Forgotten]


@remembered
def _assigned(loop: Loop) -> list[str]:
    return sorted(assigned((loop,)))


class LoopWalker:
    """One walk of the loop at `context.trail`. If `merged`, the first iteration is not kept apart."""

    def __init__(
        self,
        values: Evaluator,
        joiner: Joiner,
        forgotten: Forgotten,
        body: Body,
        merged: bool,
    ) -> None:
        self._context, self._symbols = values.context, values.context.symbols
        self._values, self._joiner, self._forgotten = values, joiner, forgotten
        self._trail, self._body, self._merged = values.context.trail, body, merged
        self._bounds: list[Term] = []  # the start, stop and step of a for loop
        self._changing: list[str] = []  # the outer variables that the body assigns

    def run(self, loop: Loop, state: State, may_unroll: bool) -> States:
        """The states after the loop."""
        after = beside(self._trail)
        exprs = (loop.start, loop.stop, loop.step) if isinstance(loop, n.For) else ()
        self._bounds = [self._values.deciding(each, state) for each in exprs]
        inside = state.copy()
        inside.diverged |= any(varies(each, state) for each in exprs)
        if isinstance(loop, n.For) and may_unroll and not self._merged:
            start, stop, step = (each.constant for each in self._bounds)
            if start is not None and stop is not None and step:
                counts = range(start, stop, step)[: MAX_CHOICES + 1]
                if len(counts) <= MAX_CHOICES:
                    return self._unrolled(loop.var, counts, inside)
        if self._merged and self._bounds:
            # Every iteration is a later one of the loop that starts a step earlier.
            self._bounds[0] -= self._bounds[2]
        self._changing = [name for name in _assigned(loop) if name in state.names]
        while (ends := self._fixed_point(loop, inside)) is None:
            pass
        aging = self._context.tables.aging(self._trail, leaving=True)
        for end in ends:
            aging.apply(end)
            for name in self._changing:
                value = end.names[name]
                if isinstance(value, Term) and aging.term(value) != value:
                    made = Made(after, (name, "after"))
                    end.names[name] = self._joiner.one_of([value], [end], made)
        return self._joiner.join(ends, after, len(state.names))

    def _unrolled(self, counter: n.Var, counts: range, state: State) -> States:
        states, breaks = [state.copy()], States()
        for index, value in enumerate(counts):
            self._context.budget.spend()
            for each in states:
                each.names[counter.name] = term(value)
            trail = *self._trail, index
            ends = self._body(states, trail, breaks)
            states = self._joiner.join(ends, trail, len(state.names))
        return self._joiner.join(states + breaks, self._trail, len(state.names))

    def _fixed_point(self, loop: Loop, state: State) -> States | None:
        """The states that leave the loop; None if it has to start again with more forgotten."""
        seen: dict[str, set[Term]] = {name: set() for name in self._changing}
        heads: dict[object, State] = {}
        # What leaves from each head. A head only grows, so its last walk covers its earlier ones.
        exits: dict[object, States] = {}
        if self._merged:
            self._note_values(state := state.copy(), seen, late=False)
            self._forget(state)
        todo: dict[object, State] = {_ENTRY: state}
        while todo:
            self._context.budget.spend(ITERATION)
            start, head = todo.popitem()
            age: Age = "first" if start is _ENTRY and not self._merged else "later"
            left = exits[start] = []
            # After an iteration of a for loop, its end has left already.
            skipping = left if start is _ENTRY or not self._bounds else None
            entered = self._enter(loop, head.copy(), age, skipping)
            for end in self._body(entered, self._trail, left):
                end.keep_names(len(state.names))
                if not self._note_values(end, seen, bool(heads)):
                    return None
                if self._bounds:
                    left.append(end.copy())
                self._advance(end, age)
                old = heads.get(key := self._joiner.key(end))
                heads[key] = new = old.joined(end) if old else end
                if not old or new != old:
                    todo.pop(key, None)
                    todo[key] = new
        return [each for left in exits.values() for each in left]

    def _enter(self, loop: Loop, head: State, age: Age, left: States | None) -> States:
        """The state in which an iteration starts, if one can. A state that skips it joins `left`."""
        if isinstance(loop, n.While):
            # What the condition loads belongs to this iteration.
            self._context.trail = *self._trail, self._trail[-1]
            head.diverged |= varies(loop.condition, head)
            try:
                test = self._values.deciding(loop.condition, head)
            except CaseSplit:
                raise TooComplex from None
            return self._branch(head, test, left)
        counter, test = self._iteration(age)
        head.diverged |= counter.varying
        entered = self._branch(head, test, left)
        for each in entered:
            each.names[loop.var.name] = counter
        return entered

    def _iteration(self, age: Age) -> tuple[Term, Term]:
        """The counter of a for loop, and whether there is an iteration of that age."""
        known = self._context.tables.iterations
        if (key := (self._trail, age, *self._bounds)) not in known:
            start, stop, step = self._bounds
            counter = self._symbols.counter(
                Made(self._trail, "counter", age), start, stop, step
            )
            nearest = start if age == "first" else start + step
            if self._symbols.not_negative(step):
                test = self._values.compare("<", nearest, stop)
            elif self._symbols.not_negative(step * -1):
                test = self._values.compare(">", nearest, stop)
            else:
                made = Made(self._trail, "enters", age)
                test = self._symbols.unknown(made, False, False, limits=(0, 1))
            known[key] = counter, test
        return known[key]

    def _branch(self, head: State, test: Term, left: States | None) -> States:
        if left is not None:
            left += self._values.assuming(head, test, False)
        return self._values.assuming(head, test, True)

    def _note_values(self, end: State, seen: dict[str, set[Term]], late: bool) -> bool:
        """Notes which variables cannot be followed around the loop. False if that is news."""
        settled = True
        for name in self._changing:
            value, key = end.names[name], (self._trail[-1], name)
            assert isinstance(value, Term)
            seen[name].add(value)
            old = self._forgotten.get(key)
            few = value.constant is not None and len(seen[name]) <= MAX_CHOICES
            if few and not old and name in self._joiner.selectors:
                continue
            from_data, varying = old or _Forgotten()
            self._forgotten[key] = new = _Forgotten(
                from_data or value.from_data, varying or value.varying or end.diverged
            )
            # Once there are heads, it is too `late` to forget without starting again.
            settled &= new == old or (old is None and not late)
        return settled

    def _advance(self, state: State, age: Age) -> None:
        """Turns the state at the end of an iteration into one at the head of the next."""
        aging = self._context.tables.aging(self._trail, leaving=False)
        has_choices = self._bounds and state.choices
        choices = self._next_choices(state, age, aging) if has_choices else {}
        aging.apply(state)
        state.choices |= choices
        self._forget(state)

    def _forget(self, state: State) -> None:
        for name in self._changing:
            if known := self._forgotten.get((self._trail[-1], name)):
                made = Made(self._trail, name)
                state.names[name] = self._symbols.unknown(made, *known)

    def _next_choices(self, state: State, age: Age, aging: Aging) -> Choices:
        """What is known of this iteration's counter is known of the next one's, less a step."""
        substituted, aged = self._symbols.substituted, aging.term
        (now, _), (following, _) = self._iteration(age), self._iteration("later")
        marker, (_, _, step) = self._symbols.atom("opaque", (), "counter"), self._bounds
        found = {}
        for (value, modulus), remainder in state.choices.items():
            general = substituted(value, now, marker)
            if modulus and general != value and aged(general) == general:
                moved = substituted(general, marker, following - step)
                shift = moved.parts.get((), 0)
                if moved - shift == substituted(general, marker, following):
                    found[moved - shift, modulus] = (remainder - shift) % modulus
        return found
