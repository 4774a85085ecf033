"""Loop invariants: many are guessed, and those that cannot be proved together are dropped."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence

from ascgen.analysis.bounds.formulas import Formula, at_most, equal, meaning, tests
from ascgen.analysis.bounds.paths import Candidate, Loop, Paths
from ascgen.analysis.bounds.solver import Solver
from ascgen.sizes.polynomial import Atom, Term, term

_MAX_BOUNDS = 12  # that are guessed for one variable

Guesses = dict[int, Candidate]  # by their places among the candidates of a loop


def guess(
    count: Term,
    now: Mapping[str, Term],
    first: Mapping[str, Term],
    following: Mapping[str, Term],
    nearby: Sequence[Formula],
) -> list[Candidate]:
    """Guesses about the variables that a loop changes, after `count` iterations.

    The mappings hold their values then, before the loop, and one iteration later.
    `nearby` has the conditions that the loop tests or needs.
    """
    oldest = count.atoms[0].order

    def is_fixed(value: Term) -> bool:
        return all(atom.order < oldest for atom in value.atoms)

    def candidate(test: Callable[[int, Term], Formula], value: Term) -> Candidate:
        return Candidate(*(test(0, at(value, each)) for each in (None, *moments)))

    def at(value: Term, moment: Mapping[Atom, Term] | None) -> Term:
        return value.replaced(lambda a: moment.get(a, a.term)) if moment else value

    moments = [
        {count.atoms[0]: number} | {now[k].atoms[0]: values[k] for k in now}
        for number, values in ((term(0), first), (count + 1, following))
    ]
    found: dict[tuple[Callable[[int, Term], Formula], Term], None] = {}
    for name, value in now.items():
        start, new = first[name], following[name]
        bounds = [start, term(0), *_ends(new)]
        if is_fixed(step := new - value):
            found[equal, value - start - count * step] = None
        else:
            bounds.append(start + count)  # it counts some of the iterations
            if is_fixed(mirror := new + value):  # as in `slot = 1 - slot`
                bounds.append(mirror - start)
        # It may take over another value, as in `best = i`, and with it that one's bounds.
        merged = meaning(new.newest).sources if new.newest else []
        for each in dict.fromkeys([value, new, *merged]):
            if isinstance(each, Term) and not is_fixed(each):
                bounds += filter(is_fixed, _compared_with(each, nearby))
        for bound in list(dict.fromkeys(bounds))[:_MAX_BOUNDS]:
            found[at_most, value - bound] = found[at_most, bound - value] = None
    for (a, x), (b, y) in itertools.combinations(now.items(), 2):
        for sign in 1, -1:
            if (following[a] - x + (following[b] - y) * sign).constant == 0:
                found[equal, x - first[a] + (y - first[b]) * sign] = None
    guesses = (candidate(*each) for each in found)
    return [each for each in guesses if each.now is not True and False not in each]


def _ends(value: Term) -> list[Term]:
    """The ends of the range of `value`, where they are small enough to mean something."""
    return [term(int(end)) for end in value.range if abs(end) < 1 << 31]


def _compared_with(variable: Term, conditions: Sequence[Formula]) -> Iterator[Term]:
    """The values of `variable` at which one of `conditions` changes."""
    for test in itertools.chain.from_iterable(map(tests, conditions)):
        if (sign := test.value.parts.get(variable.atoms)) in (1, -1):
            edge = variable - test.value * sign
            yield from (edge, edge - sign)


def prove_invariants(nest: Sequence[Loop], solver: Solver, thorough: bool) -> None:
    """Leaves in each loop's invariant the largest set of its guesses that proves itself.

    Unless `thorough`, only short questions are asked, and a guess that is dropped is not refuted.
    """
    left = {loop: dict(enumerate(loop.candidates)) for loop in nest}
    for loop, guesses in left.items():
        for index in loop.refuted:
            del guesses[index]
        _assume(loop, guesses)
    dropped = True
    while dropped:
        dropped = False
        for loop, guesses in left.items():
            left[loop] = _kept(loop, guesses, solver, thorough)
            dropped |= len(left[loop]) < len(guesses)
    for loop, guesses in left.items() if thorough else ():
        loop.refuted = set(range(len(loop.candidates))) - set(guesses)


def _assume(loop: Loop, guesses: Guesses) -> Guesses:
    loop.invariant.parts = [each.now for each in guesses.values()]
    return guesses


def _kept(loop: Loop, guesses: Guesses, solver: Solver, thorough: bool) -> Guesses:
    """Those that hold before the loop, and that an iteration keeps if they all held."""
    goals = (each.first for each in guesses.values())
    holding = solver.following_linearly(loop.entry, goals, thorough)
    guesses = _assume(loop, {k: g for k, g in guesses.items() if g.first in holding})
    goals = (each.following for each in guesses.values())
    holding = solver.following_linearly(loop.end, goals, thorough)
    return _assume(loop, {k: g for k, g in guesses.items() if g.following in holding})


def share_refutations(earlier: Paths, paths: Paths) -> None:
    """What is refuted for one dtype variant is not tried for another with as many guesses in each loop.

    A guess that is already proved for that other variant stays.
    """
    theirs, ours = (
        [loop for nest in p.nests for loop in nest] for p in (earlier, paths)
    )
    if [len(a.candidates) for a in theirs] == [len(b.candidates) for b in ours]:
        for a, b in zip(theirs, ours, strict=True):
            proved = b.invariant.parts
            b.refuted |= {k for k in a.refuted if b.candidates[k].now not in proved}
