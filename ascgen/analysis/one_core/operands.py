"""The rules for the operands of one operation: how they are aligned, and how they may overlap."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

from ascgen.analysis.one_core.evaluator import Evaluator
from ascgen.analysis.one_core.regions import Region, apart
from ascgen.analysis.one_core.state import State
from ascgen.hw.parts import GM
from ascgen.ir import nodes as n
from ascgen.ir.views import view_type
from ascgen.ops.spec import Use
from ascgen.ops.table import OPS, form_of, operand_views, rows_of
from ascgen.sizes import algebra
from ascgen.sizes.polynomial import Term, term


class OperandRules:
    """Operands are numbered as in `Rows`: only the views count."""

    def __init__(self, values: Evaluator, op: n.Op) -> None:
        self._context, self._values = values.context, values
        self.form, self._rows = form_of(op, values.context.module.arch), rows_of(op)
        self._effects = OPS[op.name].effects
        self._operands = [operand for operand, _ in operand_views(op)]
        self._types = [view_type(view) for _, view in operand_views(op)]
        # Such a copy writes whole blocks of local memory.
        self.copies_from_gm = self._effects.copies and self._types[-1].space is GM

    def faults(self, regions: Sequence[Region], state: State) -> Iterator[str]:
        """The code of each rule that may be broken."""
        local = [i for i, region in enumerate(regions) if region.root.is_local]
        pitches = [self._pitches(i, region, state) for i, region in enumerate(regions)]
        for i, region in enumerate(regions):
            if i in local and not self._is_aligned(i, region, pitches[i], state):
                yield "misaligned"
            # Nothing orders the rows of one operation, so they cannot write the same bytes.
            if self._writes(i) and term(0) in pitches[i]:
                yield "pipe-race"
        for i, j in itertools.combinations(local, 2):
            if pitches[i] == pitches[j] and self._is_in_place(i, j, regions):
                continue
            if self._writes(i) or self._writes(j):
                if not apart(self._context.symbols, regions[i], regions[j]):
                    yield "pipe-race"

    def _writes(self, index: int) -> bool:
        return self._operands[index].use is Use.WRITE

    def _pitches(self, index: int, region: Region, state: State) -> list[Term]:
        """The bytes from one row of an operand to the next, on each axis with several rows."""
        own, found = self._types[index].strides, []
        for axis in self._rows.axes:
            if self._values.scalar(axis.count, state).constant == 1:
                continue
            # More is known of a region's stride, which has never been divided into elements.
            if (stride := axis.strides[index]) in own:
                found.append(region.axes[own.index(stride)].stride)
            else:
                found.append(self._values.scalar(stride, state) * region.itemsize)
        return found

    def _is_aligned(
        self, index: int, region: Region, pitches: list[Term], state: State
    ) -> bool:
        """Whether each row starts on a block, and has a length that the instruction can take."""
        if region.itemsize % self.form.multiple:
            length = self._values.scalar(self._rows.lengths[index], state)
            if length.multiple * region.itemsize % self.form.multiple:
                return False
        if not self._operands[index].aligned:
            return True
        steps = region.offset, *pitches
        return not any(step.multiple % region.root.space.alignment for step in steps)

    def _is_in_place(self, i: int, j: int, regions: Sequence[Region]) -> bool:
        """Whether one is written and one read, and they are the very same elements."""
        if not self._effects.in_place or self._writes(i) == self._writes(j):
            return False
        if _layout(regions[i]) != _layout(regions[j]):
            return False
        # Sizes that the interpreter requires to be equal are equal.
        equal = self._rows.equal
        return all(
            a == b or (a, b) in equal or (b, a) in equal or algebra.same(a, b)
            for a, b in zip(self._types[i].shape, self._types[j].shape, strict=True)
        )


def _layout(region: Region) -> object:
    strides = [axis.stride for axis in region.axes]
    return region.root, region.offset, region.itemsize, strides
