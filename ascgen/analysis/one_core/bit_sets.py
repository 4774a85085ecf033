"""Sets of numbers, as the bits of an integer."""

from __future__ import annotations

from collections.abc import Iterator


def members(bits: int) -> Iterator[int]:
    """From the highest to the lowest."""
    while bits:
        yield (number := bits.bit_length() - 1)
        bits ^= 1 << number


class BitSets:
    """A set for each key. It is stored from its lowest member on, which keeps it short."""

    def __init__(self) -> None:
        self._sets: dict[object, tuple[int, int]] = {}

    def add(self, key: object, number: int) -> None:
        """`number` must be the highest so far."""
        lowest, bits = self._sets.get(key, (number, 0))
        self._sets[key] = lowest, bits | 1 << number - lowest

    def __getitem__(self, key: object) -> int:
        lowest, bits = self._sets.get(key, (0, 0))
        return bits << lowest
