"""The rules for the operands of one operation: how they are aligned, and how they may overlap."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence

from ascgen.analysis.one_core.regions import Region, apart
from ascgen.analysis.symbols import Symbols
from ascgen.hw.arch import Arch
from ascgen.hw.parts import GM
from ascgen.ir import nodes as n
from ascgen.ir.views import view_type
from ascgen.ops.spec import Use
from ascgen.ops.table import OPS, form_of, operand_views, rows_of
from ascgen.sizes import algebra
from ascgen.sizes.polynomial import Term, term

Scalar = Callable[[n.Expr], Term]


class OperandRules:
    """Operands are numbered as in `Rows`: only the views count."""

    def __init__(self, op: n.Op, arch: Arch) -> None:
        self.form, self._rows = form_of(op, arch), rows_of(op)
        self.columns = self._rows.columns  # each is read to the end of its block
        self._effects = OPS[op.name].effects
        views = list(operand_views(op))
        self._operands = [operand for operand, _ in views]
        self._types = [view_type(view) for _, view in views]
        # Such a copy writes whole blocks of local memory.
        self.copies_from_gm = self._effects.copies and self._types[-1].space is GM

    def faults(
        self, regions: Sequence[Region], symbols: Symbols, scalar: Scalar
    ) -> Iterator[str]:
        """The code of each rule that may be broken."""
        # A tile is aligned by its type, and no operation has two in one memory.
        spaces = enumerate(region.root.space for region in regions)
        local = [i for i, space in spaces if space.is_local and not space.is_tiled]
        pitches = [self._pitches(i, region, scalar) for i, region in enumerate(regions)]
        for i, region in enumerate(regions):
            if i in local and not self._is_aligned(i, region, pitches[i], scalar):
                yield "misaligned"
            # Nothing orders the rows of one operation, so they cannot write the same bytes.
            if self._writes(i) and term(0) in pitches[i]:
                yield "pipe-race"
        for i, j in itertools.combinations(local, 2):
            if pitches[i] == pitches[j] and self._is_in_place(i, j, regions):
                continue
            if self._writes(i) or self._writes(j):
                if not apart(symbols, regions[i], regions[j]):
                    yield "pipe-race"

    def starts_on_blocks(self, index: int, region: Region, scalar: Scalar) -> bool:
        """Whether each run of an operand's bytes does, unless the operation is misaligned."""
        if index not in self.columns:
            return self._operands[index].aligned
        pitches = self._pitches(index, region, scalar)
        # A column may start anywhere. Its elements are one run where they lie side by side.
        if pitches and pitches[-1].constant == region.itemsize:
            pitches.pop()
        return _are_blocks(region, pitches)

    def _writes(self, index: int) -> bool:
        return self._operands[index].use is Use.WRITE

    def _pitches(self, index: int, region: Region, scalar: Scalar) -> list[Term]:
        """The bytes from one row of an operand to the next, on each axis with several rows."""
        own, found = self._types[index].strides, []
        for axis in self._rows.axes:
            if scalar(axis.count).constant == 1:
                continue
            # More is known of a region's stride, which has never been divided into elements.
            if (stride := axis.strides[index]) in own:
                found.append(region.axes[own.index(stride)].stride)
            else:
                found.append(scalar(stride) * region.itemsize)
        return found

    def _is_aligned(
        self, index: int, region: Region, pitches: list[Term], scalar: Scalar
    ) -> bool:
        """Whether each row starts on a block, and has a length that the instruction can take."""
        if index in self.columns:
            return True
        if region.itemsize % self.form.multiple:
            length = scalar(self._rows.lengths[index])
            if length.multiple * region.itemsize % self.form.multiple:
                return False
        return not self._operands[index].aligned or _are_blocks(region, pitches)

    def _is_in_place(self, i: int, j: int, regions: Sequence[Region]) -> bool:
        """Whether one is written and one read, and they are the very same elements."""
        if not self._effects.in_place or self._writes(i) == self._writes(j):
            return False
        if _layout(regions[i]) != _layout(regions[j]) or j in self.columns:
            return False
        # Sizes that the interpreter requires to be equal are equal.
        equal = self._rows.equal
        return all(
            a == b or (a, b) in equal or (b, a) in equal or algebra.same(a, b)
            for a, b in zip(self._types[i].shape, self._types[j].shape, strict=True)
        )


def _are_blocks(region: Region, pitches: list[Term]) -> bool:
    steps = region.offset, *pitches
    return not any(step.multiple % region.root.space.alignment for step in steps)


def _layout(region: Region) -> object:
    strides = [axis.stride for axis in region.axes]
    return region.root, region.offset, region.itemsize, strides
