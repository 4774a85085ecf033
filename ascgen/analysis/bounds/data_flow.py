"""What depends on data: on a scalar parameter, a load, or the result of an operation."""

from __future__ import annotations

import enum
import functools
from collections import defaultdict
from collections.abc import Iterable

from ascgen.analysis.bounds.formulas import Formula, atoms_in, meaning, tests
from ascgen.analysis.bounds.paths import Obligation, Paths
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Loc
from ascgen.sizes.polynomial import Atom, Term


class Cause(enum.IntEnum):
    """What decides whether an obligation is broken."""

    SIZES = enum.auto()
    SWITCHES = enum.auto()  # sizes, on a path that data picks without regard to them
    DATA = enum.auto()


class DataFlow:
    """A *switch* is a test of data that involves no size, such as `if relu:`.

    Any other test of data, such as `if i < count:`, may rest on a promise about the two.
    """

    def __init__(self, paths: Paths) -> None:
        self._paths = paths
        roots: list[Term | Formula] = [value for value, _ in paths.addresses]
        roots += (each.goal for each in paths.obligations)
        roots += [*paths.protocol, *paths.messages, *paths.branches, *paths.repeats]
        roots += dict.fromkeys(c for each in paths.obligations for c in each.control)
        atoms = atoms_in(roots, lambda atom: meaning(atom).sources)
        self._users: dict[Atom, list[Atom]] = defaultdict(list)
        for atom in atoms:
            for source in atoms_in(meaning(atom).sources):
                self._users[source].append(atom)
        self._from_data = self._spread(atom for atom in atoms if atom.from_data)
        sizes = *paths.unknowns.sizes.values(), *paths.repeats
        self._from_sizes = self._spread(atoms_in(sizes))

    def _spread(self, sources: Iterable[Atom]) -> set[Atom]:
        found = set(sources)
        left = list(found)
        while left:
            new = set(self._users[left.pop()]) - found
            found |= new
            left += new
        return found

    def has_data(self, *roots: Term | Formula) -> bool:
        return not self._from_data.isdisjoint(atoms_in(roots))

    def _are_switches(self, conditions: Iterable[Formula]) -> bool:
        return not any(
            self.has_data(test) and not self._from_sizes.isdisjoint(test.value.atoms)
            for condition in conditions
            for test in tests(condition)
        )

    def cause(self, obligation: Obligation) -> Cause:
        if self.has_data(obligation.goal) or not self._are_switches(obligation.control):
            return Cause.DATA
        if not self.has_data(*obligation.control):
            return Cause.SIZES
        # A switch may promise that an optional tensor is there.
        sizes = self._paths.unknowns.sizes
        given = atoms_in(v for k, v in sizes.items() if isinstance(k, n.Given))
        is_about_presence = not set(given).isdisjoint(atoms_in([obligation.goal]))
        return Cause.DATA if is_about_presence else Cause.SWITCHES

    @functools.cached_property
    def chosen_address(self) -> Loc | None:
        """The first line on which data chooses an address."""
        chosen = (loc for value, loc in self._paths.addresses if self.has_data(value))
        return next(chosen, None)

    @functools.cached_property
    def decides_protocol(self) -> bool:
        """Whether data decides more than a core's work in its local memory."""
        return self.has_data(*self._paths.protocol, *self._paths.messages)

    @functools.cached_property
    def only_switches(self) -> bool:
        """Whether data decides nothing else of the paths and the handshakes."""
        paths = self._paths
        others = *paths.repeats, *paths.messages
        return self._are_switches(paths.branches) and not self.has_data(*others)
