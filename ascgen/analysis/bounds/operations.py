"""What the interpreter checks of an operation's operands, as obligations."""

from __future__ import annotations

from ascgen.analysis.bounds.evaluator import Evaluator
from ascgen.analysis.bounds.formulas import any_of, at_most, equal, less
from ascgen.analysis.bounds.launches import datum
from ascgen.hw.arch import Arch
from ascgen.ir import nodes as n
from ascgen.ir.scalars import FLOAT
from ascgen.ir.types import F32, I64
from ascgen.ir.views import view_type
from ascgen.ops.mask_ops import is_mask, mask_group
from ascgen.ops.spec import Use
from ascgen.ops.table import (
    OPS,
    data_operands,
    form_of,
    operand_views,
    result_of,
    rows_of,
)
from ascgen.sizes.polynomial import Term, term


def run_operation(
    evaluator: Evaluator, op: n.Op, arch: Arch, messages: list[Term]
) -> Term | None:
    """Gives its result, if it has one. `messages` gains what it signals or waits for."""
    spec, operands = OPS[op.name], operand_views(op)
    locate = evaluator.posted if spec.effects.posted else evaluator.used
    places = [locate(view) for _, view in operands]
    scalars = [evaluator.unchecked(arg) for arg in op.args if isinstance(arg, n.Expr)]
    if spec.effects.blocks or spec.effects.signals:
        messages += scalars
    if spec.effects.copies:
        evaluator.note_copy(places[0], places[-1])
    if not all(operand.element for operand, _ in operands):
        _check_rows(evaluator, op, arch)
    if not spec.returns:
        return None
    if spec.effects.blocks:  # it comes from another core, not from an input
        return datum(I64)
    return evaluator.computed(F32 if result_of(op) is FLOAT else I64)


def _sides(op: n.Op) -> tuple[n.Expr, ...]:
    """The m, n and k of a product of tiles. Any other operation has none."""
    sums, left, *_ = map(view_type, data_operands(op))
    return (*sums.shape, left.shape[-1]) if sums.space.is_tiled else ()


def _check_rows(evaluator: Evaluator, op: n.Op, arch: Arch) -> None:
    rows, size = rows_of(op), evaluator.unchecked
    for a, b in rows.equal:
        evaluator.need(equal(size(a), size(b)))
    for a, b in rows.at_most:
        evaluator.need(at_most(size(a), size(b)))
    for index, most in form_of(op, arch).longest_rows.items():
        evaluator.need(at_most(size(rows.lengths[index]), most), of_chip=True)
    if OPS[op.name].effects.accumulates and (sides := _sides(op)):
        # With no depth, the hardware would leave the sums as they were.
        height, width, depth = map(size, sides)
        evaluator.need(any_of(less(0, depth), equal(height, 0), equal(width, 0)))
    for index, (operand, _) in enumerate(operand_views(op)):
        if is_mask(operand):
            group = mask_group(operand, view_type(data_operands(op)[-1]).dtype)
            bits = evaluator.values.apply("align_up", size(rows.length), term(group))
            evaluator.need(at_most(bits, size(rows.lengths[index]) * 8))
        elif operand.dtype and operand.use is Use.READ:  # indices into the first source
            evaluator.need(less(datum(I64), size(rows.lengths[1])))
