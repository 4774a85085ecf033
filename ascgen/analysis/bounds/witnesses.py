"""Small inputs that are likely to take a path. Only a launch can tell whether they do."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

from ascgen.analysis.bounds.data_flow import Cause
from ascgen.analysis.bounds.formulas import (
    Formula,
    all_of,
    any_of,
    at_most,
    atoms_in,
    equal,
    implies,
    less,
    meaning,
    negated,
    within,
)
from ascgen.analysis.bounds.paths import Paths
from ascgen.analysis.bounds.proofs import Unproved
from ascgen.analysis.bounds.solver import Solver
from ascgen.analysis.bounds.values import is_real
from ascgen.analysis.inputs import Inputs, Patch
from ascgen.ir import nodes as n
from ascgen.sizes.nodes import CORES, RANKS
from ascgen.sizes.polynomial import Atom, Term

_MAX_EPOCH = 1024
_PLAIN = 1, 0, 2, -1  # the values that data has if it can, in this order
_MAX_TIDIED = 8  # so many values of data are made plain
_HUGE = 1e39  # infinite in every type of float


class Counts(NamedTuple):
    """The numbers of ranks and of cores that an input may have."""

    ranks: Collection[int]
    cores: Collection[int]


class Witnesses:
    def __init__(self, paths: Paths, solver: Solver) -> None:
        self._paths, self._solver, sizes = paths, solver, paths.unknowns.sizes
        self._dims = {k.name: v for k, v in sizes.items() if isinstance(k, n.Dim)}
        self._epochs = [v for k, v in sizes.items() if isinstance(k, n.Epoch)]
        self._given = {k.name: v for k, v in sizes.items() if isinstance(k, n.Given)}

    def breaking(self, unproved: Unproved, counts: Counts) -> Inputs | None:
        """The smallest sizes at which an obligation may fail."""
        if self._solver.is_spent:
            return None
        obligation = unproved.obligation
        conditions = [*obligation.path, negated(obligation.goal)]
        if unproved.cause is Cause.SWITCHES:
            # What looks like a switch may be a count or an id, so it stays below the sizes.
            involved = set(_atoms(conditions))
            dims = [dim for dim in self._dims.values() if involved & set(dim.atoms)]
            data = [a.term for a in _atoms(obligation.control) if a.from_data]
            for value, dim in itertools.product(data, dims):
                conditions.append(is_real(value) or less(value, dim))
        # Other lines may take data for an index, which needs something to index.
        needed = set(_atoms([obligation.goal]))
        others = [dim for dim in self._dims.values() if needed.isdisjoint(dim.atoms)]
        return self._find(conditions, counts, [at_most(1, dim) for dim in others])

    def reaching(
        self, path: Sequence[Formula], counts: Counts, wishes: Iterable[Formula] = ()
    ) -> Inputs | None:
        """The smallest sizes that take `path` and are not empty, with as many `wishes` as it can."""
        if self._solver.is_spent:
            return None
        filled = [at_most(1, dim) for dim in self._dims.values()]
        return self._find(path, counts, [*wishes, *filled])

    def of_each_shape(
        self, path: Sequence[Formula], counts: Counts
    ) -> Iterator[Inputs]:
        """The smallest sizes that take `path`. Then those with one long dim, whose matrices are smaller."""
        if not (first := self.reaching(path, counts)):
            return
        yield first
        least = {
            name: equal(dim, int(max(dim.range[0], dim.multiple)))
            for name, dim in self._dims.items()
        }
        for long in sorted(least, key=lambda name: -first.dims[name]):
            others = [wish for name, wish in least.items() if name != long]
            if others and (found := self.reaching(path, counts, others)):
                yield found

    def _find(
        self, path: Sequence[Formula], counts: Counts, wishes: Sequence[Formula]
    ) -> Inputs | None:
        unknowns, sizes = self._paths.unknowns, self._paths.unknowns.sizes
        conditions = [*self._paths.accepted, *self._paths.defined, *path]
        conditions += _among(sizes[RANKS], counts.ranks), _among(
            sizes[CORES], counts.cores
        )
        conditions += (at_most(epoch, _MAX_EPOCH) for epoch in self._epochs)
        data = [atom for atom in _atoms([*conditions, *wishes]) if atom.from_data]
        conditions += self._same_elements(data)
        offsets = [unknowns.elements[a].offset for a in data if a in unknowns.elements]
        wanted = [*sizes.values(), *(atom.term for atom in data), *offsets]
        model = _Model(self._solver, list(dict.fromkeys(conditions)), wanted)
        if not model.require(True):
            return None
        if not model.require(all_of(*wishes)):
            for wish in wishes:
                model.require(wish)
        for group in [sizes[RANKS]], [sizes[CORES]], self._epochs:
            model.minimise(group)
        model.minimise(list(self._dims.values()))
        for dim in self._dims.values():
            model.minimise([dim])
        for given in self._given.values():
            model.prefer(given, [1])
        for atom in sorted(data, key=lambda atom: atom.order)[:_MAX_TIDIED]:
            model.prefer(atom.term, _PLAIN)
        return self._inputs(model.values, data)

    def _same_elements(self, data: Sequence[Atom]) -> Iterator[Formula]:
        """Two loads from one place give one value."""
        elements = self._paths.unknowns.elements
        loads = [(atom.term, elements[atom]) for atom in data if atom in elements]
        for (x, a), (y, b) in itertools.combinations(loads[: 2 * _MAX_TIDIED], 2):
            if (a.tensor, a.dtype) == (b.tensor, b.dtype):
                yield implies(equal(a.offset, b.offset), equal(x, y))

    def _inputs(self, values: dict[Term, int | Fraction], data: list[Atom]) -> Inputs:
        unknowns = self._paths.unknowns

        def number(symbol: Term) -> int | float:
            value = values.get(symbol, 1)
            return (
                float(min(max(value, -_HUGE), _HUGE)) if is_real(symbol) else int(value)
            )

        patches = {}
        for atom in data:
            if element := unknowns.elements.get(atom):
                tensor, offset = element.tensor, int(values[element.offset])
                patches[tensor, offset] = Patch(
                    tensor, offset, element.dtype, number(atom.term)
                )
        return Inputs(
            dims={name: int(values[dim]) for name, dim in self._dims.items()},
            scalars={k: number(v) for k, v in unknowns.scalars.items() if v in values},
            absent=tuple(
                name for name, given in self._given.items() if not values[given]
            ),
            integers=int(number(unknowns.fills[False])),
            floats=number(unknowns.fills[True]),
            patches=tuple(patches[key] for key in sorted(patches)),
            ranks=int(values[unknowns.sizes[RANKS]]),
            cores=int(values[unknowns.sizes[CORES]]),
            epochs=max((int(values[epoch]) for epoch in self._epochs), default=1),
        )


class _Model:
    """Values that meet a growing list of conditions."""

    def __init__(
        self, solver: Solver, conditions: list[Formula], wanted: list[Term]
    ) -> None:
        self._solver, self._conditions, self._wanted = solver, conditions, wanted
        self.values: dict[Term, int | Fraction] = {}

    def require(self, condition: Formula) -> bool:
        """Adds `condition`, unless the solver finds no values with it."""
        if condition is True and self.values:
            return True
        if condition is False:
            return False
        found = self._solver.solve([*self._conditions, condition], self._wanted)
        if found:
            self._conditions.append(condition)
            self.values = found
        return bool(found)

    def prefer(self, value: Term, numbers: Sequence[int]) -> None:
        for number in numbers:
            if self.values[value] == number:
                self._conditions.append(equal(value, number))
                return
            if self.require(equal(value, number)):
                return

    def minimise(self, group: Sequence[Term]) -> None:
        """Makes the largest of `group` as small as it can be. Small values are tried first."""
        if not group:
            return
        low = int(max(each.range[0] for each in group))
        is_first = True
        while low < (high := int(max(self.values[each] for each in group))):
            # After an earlier step it is often least already, which one question shows.
            bound = high - 1 if is_first else min(16 * low, (low + high) // 2)
            if not self.require(all_of(*(at_most(each, bound) for each in group))):
                low = bound + 1
            is_first = False
        self._conditions += (at_most(each, high) for each in group)


def _atoms(formulas: Iterable[Formula]) -> list[Atom]:
    return atoms_in(formulas, lambda atom: meaning(atom).facts + meaning(atom).hints)


def _among(value: Term, numbers: Collection[int]) -> Formula:
    starts = sorted(each for each in numbers if each - 1 not in numbers)
    ends = sorted(each for each in numbers if each + 1 not in numbers)
    return any_of(*(within(a, value, b) for a, b in zip(starts, ends, strict=True)))
