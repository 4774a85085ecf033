"""Values of atoms that meet all that the prover knows. A term that is negative for them has no proof."""

from __future__ import annotations

import math
import random

from ascgen.sizes.operators import OPERATORS
from ascgen.sizes.polynomial import Atom, Term

_SPREAD = 24  # a value is above its least one by a number of up to so many bits
_MAX_DEPTH, _MAX_BITS = 40, 256


class _NoValue(Exception):
    """The older atoms leave no room for one, or it is not worth computing."""


class Sample:
    """Picks each atom's value when it is first needed."""

    def __init__(self, seed: int) -> None:
        self._draw = random.Random(seed).random
        self._values: dict[Atom, int | None] = {}

    def is_negative(self, value: Term) -> bool:
        try:
            return self._of(value, 0) < 0
        except _NoValue:
            return False

    def _of(self, value: Term, depth: int) -> int:
        total, values = 0, self._values
        for product, part in value.parts.items():
            for atom in product:
                if atom not in values:
                    values[atom] = None  # it stays so if the next line raises
                    values[atom] = self._pick(atom, depth + 1)
                if (factor := values[atom]) is None:
                    raise _NoValue
                part *= factor
            total += part
        if total.bit_length() > _MAX_BITS:
            raise _NoValue
        return total

    def _pick(self, atom: Atom, depth: int) -> int:
        if depth > _MAX_DEPTH:
            raise _NoValue
        low, high = atom.range
        for each in atom.lows:
            low = max(low, min(self._of(bound, depth) for bound in each))
        for each in atom.highs:
            high = min(high, max(self._of(bound, depth) for bound in each))
        if atom.kind in ("//", "cdiv") and (divisor := atom.args[1].constant):
            exact = OPERATORS[atom.kind].meaning(self._of(atom.args[0], depth), divisor)
            low, high = max(low, exact), min(high, exact)
        if low > high:
            raise _NoValue
        step = int(self._draw() * (1 << int(_SPREAD * self._draw())))
        return int(min((0 if low == -math.inf else low) + step, high))
