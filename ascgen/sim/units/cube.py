"""The operations of a cube core: it moves tiles, multiplies them, and stores the result.

In fractals, even a few rows of a tile lie all over its room. So an access covers the whole tile.
"""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np

from ascgen.hw.parts import L1
from ascgen.ir.diagnostics import Invalid, Label
from ascgen.sim.memory.tiles import Contents, Matrix, Origins, Values, computed
from ascgen.sim.memory.undefined import Origin, Source, Undefined, decided
from ascgen.sim.ordering.access import READ, WRITE
from ascgen.sim.ordering.scheduler import Stop
from ascgen.sim.site import OpSite
from ascgen.sim.units.access_checker import AccessChecker, Unit
from ascgen.sim.units.matrices import GlobalMatrices


class CubeUnit(Unit):
    """In its methods, `operand` is the place of a matrix among the views of the operation."""

    def __init__(self, checker: AccessChecker) -> None:
        super().__init__(checker)
        self._origins = Origins()
        self._gm = GlobalMatrices(checker, self._origins)
        self._tiles: dict[tuple[str, int], Contents] = {}  # by memory and first byte

    def load(self, site: OpSite, dst: Matrix, src: Matrix) -> None:
        if self._start(site, dst):
            self._write(site, dst, self._gm.read(site, src, site.dtypes[1]))

    def move(self, site: OpSite, dst: Matrix, src: Matrix) -> None:
        if self._start(site, dst):
            self._write(site, dst, self._read(site, 1, src))

    def move_transposed(self, site: OpSite, dst: Matrix, src: Matrix) -> None:
        if self._start(site, dst):
            self._write(site, dst, self._read(site, 1, src).transposed())

    def matmul(self, site: OpSite, acc: Matrix, a: Matrix, b: Matrix, add: Any) -> None:
        add = bool(decided(add, "whether this matmul adds"))
        if not self._start(site, acc):
            return
        if not a.columns:
            raise Invalid(
                f"this matmul has k = 0, so the hardware would leave {acc.memory.name} as it is",
                "skip the matmul, and the store of its result, where k is 0",
                "tile-shape",
            )
        assert site.meaning
        left, right = self._read(site, 1, a), self._read(site, 2, b)
        product, unknown = site.meaning(left.array, right.array), None
        if add:  # the write covers this access too
            old, unknown = self._values(site, 0, acc)
            product += old
        unknowns = left.unknown_along(1), right.unknown_along(0), unknown
        self._write(site, acc, computed(product, *unknowns))

    def store(self, site: OpSite, dst: Matrix, src: Matrix) -> None:
        if self._start(site, dst):
            assert site.meaning
            array, unknown = self._read(site, 1, src)
            array = site.meaning(array, site.dtypes[0])
            self._gm.write(site, dst, Values(array, unknown))

    def scaled_store(self, site: OpSite, dst: Matrix, scale: Any, src: Matrix) -> None:
        if not self._start(site, dst):
            return
        assert site.meaning
        if isinstance(scale, Matrix):
            scales = self._read(site, 1, scale)
        elif isinstance(scale, Undefined):
            number = self._origins.number(scale.origin)
            scales = Values(np.ones((1, 1), np.float32), np.full((1, 1), number))
        else:
            scales = Values(np.full((1, 1), scale, np.float32))
        if not self.context.has_generated_data:
            _check_scales(scales)
        array, unknown = self._read(site, len(site.dtypes) - 1, src)
        array = site.meaning(scales.array, array)
        self._gm.write(site, dst, computed(array, unknown, scales.unknown))

    def release(self) -> None:
        self._tiles.clear()

    def _start(self, site: OpSite, dst: Matrix) -> bool:
        """Whether the operation has anything to do."""
        if not (dst.rows and dst.columns):
            self.clocks.tick += 1
            return False
        if site.form.follows_own_pipe:
            self.clocks.barrier(site.pipe_index)
        self.clocks.tick += 1
        if budget := self.context.budget:
            budget.charge_rows(1, dst.rows * dst.columns)
        return True

    def _write(self, site: OpSite, dst: Matrix, values: Values) -> None:
        memory, start, stop = dst.memory, dst.at, dst.at + site.tile_bytes[0]
        self.checker.local.touch(site, site.pipe_index, WRITE, memory, start, stop)
        memory.undefined.clear(start, stop)
        self._tiles[memory.space.name, start] = Contents(values, site)

    def _read(self, site: OpSite, operand: int, src: Matrix) -> Values:
        memory, size = src.memory, site.tile_bytes[operand]
        start = src.at - (src.at - memory.start) % size
        self.checker.local.touch(
            site, site.pipe_index, READ, memory, start, start + size
        )
        return self._values(site, operand, src)

    def _values(self, site: OpSite, operand: int, src: Matrix) -> Values:
        memory, at, rows, columns, pitch = src
        dtype, into = (
            site.dtypes[operand],
            (at - memory.start) % site.tile_bytes[operand],
        )
        # Its buffer's bytes are undefined from the declaration until the tile is written.
        for _, _, origin in memory.undefined.get(at, at + 1):
            number = self._undefined(site, origin, src, at)
            nothing = Values(np.zeros((0, 0), dtype.numpy))
            return nothing.padded(rows, columns, number)
        values, written = self._tiles[memory.space.name, at - into]
        height, width = values.array.shape
        if (height, width) == (rows, columns) and not into:
            return values
        if memory.space is not L1:
            self._wrong_shape(site, src, Contents(values, written))
        row, column = into // pitch, into % pitch // dtype.itemsize
        if row + rows > height or column + columns > width:
            beyond = max(height - row, 0) * pitch
            if column + columns > width and row < height:
                beyond = max(width - column, 0) * dtype.itemsize
            origin = Origin(Source.REST_OF_TILE, written.loc)
            number = self._undefined(site, origin, src, at + beyond)
            values = values.padded(row + rows, column + columns, number)
        return values.part(row, column, rows, columns)

    def _undefined(self, site: OpSite, origin: Origin, src: Matrix, at: int) -> int:
        """The number for elements of `src` that nothing has written. `at` is the first."""
        return self._origins.number(origin.read(src.memory, at, at + 1, site.loc))

    def _wrong_shape(self, site: OpSite, src: Matrix, contents: Contents) -> NoReturn:
        memory, (height, width) = src.memory, contents.values.array.shape
        name = memory.describe_tile(src.at)
        error = Invalid(
            f"{name} is used as {src.rows} x {src.columns}, but was written as {height} x {width}",
            f"slice it alike in both places: {memory.space} packs a tile for the shape of its write, "
            "so at another shape its elements are in other places",
            "tile-shape",
        )
        labels = Label(site.loc, "used here"), Label(contents.site.loc, "written here")
        self.context.findings.fault(self.clocks, error, labels)
        raise Stop


def _check_scales(scales: Values) -> None:
    """The manual rules out some values, and gives other meanings to a word's upper half."""
    words = (
        scales.array if scales.unknown is None else scales.array[scales.unknown == 0]
    )
    if words.dtype == np.uint64:
        if (wide := words[words >> np.uint64(32) != 0]).size:
            raise Invalid(
                f"the upper half of a scale's word must be 0, but one word is {int(wide[0]):#x}",
                "make the words as scales.astype(np.float32).view(np.uint32).astype(np.uint64)",
                "requirement",
            )
        words = words.astype(np.uint32).view(np.float32)
    is_normal = np.isfinite(words) & (abs(words) >= np.finfo(np.float32).tiny)
    if (odd := words[~is_normal & (words != 0)]).size:
        message = f"a scale must be 0 or a normal f32, not {odd[0]}"
        raise Invalid(message, code="requirement")
