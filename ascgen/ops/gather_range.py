"""The limit on the source of an operation whose data decide the offsets of a Gather.

It is a limit on the length and not on the offsets, so that no verdict depends on test data.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ascgen.hw.arch import Arch
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Invalid
from ascgen.ir.expr_printer import as_text
from ascgen.ir.views import view_type
from ascgen.ops.issuing import gather_reach
from ascgen.ops.shapes import Rows, view_operands
from ascgen.sizes.evaluator import constant


def longest_rows(op: n.Op, rows: Rows, source: int, arch: Arch) -> Mapping[int, int]:
    """`Form.longest_rows`, if Gather reads the view `source`. It checks a constant length."""
    reach = gather_reach(view_type(view_operands(op)[source]).dtype.itemsize, arch)
    longest = {source: reach} if reach else {}
    check_lengths(op, longest, [constant(each) or 0 for each in rows.lengths])
    return longest


def check_lengths(op: n.Op, longest: Mapping[int, int], lengths: Sequence[int]) -> None:
    for index, most in longest.items():
        if lengths[index] > most:
            view = view_operands(op)[index]
            raise Invalid(
                f"asc.{op.name} picks from {lengths[index]} elements of {as_text(view)}, "
                f"but on this chip it reaches only {most} of {view_type(view).dtype}",
                f"give it at most {most} elements at a time",
                "unsupported-chip",
            )
