"""The op table, and what the stages ask of one use of an operation."""

from __future__ import annotations

from typing import TypeGuard

from ascgen.hw.arch import Arch
from ascgen.ir import nodes as n
from ascgen.ir.kernel_usage import Usage, reached
from ascgen.ir.views import view_type
from ascgen.ir.walk import contains, remembered
from ascgen.ops import casts, cube, mask_ops, moves, reductions, scans, topk, vector
from ascgen.ops.shapes import Rows
from ascgen.ops.spec import Effects, Form, Operand, OpSpec, Use
from ascgen.sizes.nodes import Scalar

_GROUPS = moves, vector, reductions, topk, scans, mask_ops, casts, cube
OPS: dict[str, OpSpec] = {spec.name: spec for group in _GROUPS for spec in group.OPS}
# For each entry that a kernel cannot call by name: the first entry that stands for it.
_CALLERS = {name: s.name for s in reversed(OPS.values()) for name in s.stands_for}
_NO_EFFECTS = Effects()


def callable_ops() -> list[OpSpec]:
    """The entries that a kernel calls by name. It reaches the others through a switch or a variant."""
    return [spec for spec in OPS.values() if spec.name not in _CALLERS]


def called_as(spec: OpSpec) -> str:
    """What the user wrote for this entry, for messages."""
    return "asc." + _CALLERS.get(spec.name, spec.name)


def switched_operand(spec: OpSpec, keyword: str) -> Operand | None:
    """The operand that a switch gives, or None if it takes True or False."""
    operands = OPS[spec.switches[keyword]].operands
    return next((each for each in operands if each.name == keyword), None)


def result_of(op: n.Op) -> Scalar | None:
    """The type of the value that S gets."""
    result = OPS[op.name].returns
    if result is Scalar.FLOAT and not view_type(data_operands(op)[-1]).dtype.is_float:
        return Scalar.INT
    return result


def form_of(op: n.Op, arch: Arch) -> Form:
    if arch not in (forms := _forms(op)):
        forms[arch] = OPS[op.name].form(op, arch)
    return forms[arch]


@remembered
def _forms(op: n.Op) -> dict[Arch, Form]:
    return {}


@remembered
def rows_of(op: n.Op) -> Rows:
    return OPS[op.name].shape(op)


def effects_of(stmt: object) -> Effects:
    """A statement that is no operation has none."""
    return OPS[stmt.name].effects if isinstance(stmt, n.Op) else _NO_EFFECTS


def is_atomic_add(stmt: object) -> TypeGuard[n.Op]:
    return (
        isinstance(stmt, n.Op) and bool(stmt.mode) and OPS[stmt.name].mode == "atomic"
    )


def operand_views(op: n.Op) -> list[tuple[Operand, n.View]]:
    """Each argument that is a view, with its declaration."""
    uses = zip(OPS[op.name].operands, op.args, strict=False)
    return [(operand, arg) for operand, arg in uses if isinstance(arg, n.View)]


def written(op: n.Op) -> list[n.View]:
    return [view for operand, view in operand_views(op) if operand.use is Use.WRITE]


def inputs(op: n.Op) -> list[n.Expr | n.View]:
    """The arguments that are not written."""
    uses = zip(OPS[op.name].operands, op.args, strict=False)
    return [arg for operand, arg in uses if operand.use is not Use.WRITE]


def watched(op: n.Op) -> list[n.View]:
    return [view for operand, view in operand_views(op) if operand.use is Use.WATCH]


def data_operands(op: n.Op) -> list[n.View]:
    """The views that are no mask and no indices. A scalar operand has the last one's dtype."""
    return [view for operand, view in operand_views(op) if not operand.dtype]


def is_poll(stmt: object) -> bool:
    return effects_of(stmt).polls


def is_polling_load(stmt: object) -> bool:
    effects = effects_of(stmt)
    return effects.polls and effects.copies


def polls(module: n.Module, loop: n.While) -> bool:
    return any(map(is_poll, reached(module, loop.body)))


def needs_real_cores(used: Usage) -> bool:
    """Whether a launch may not have more cores than the chip.

    Surplus cores start only when others end. That hangs a kernel that waits, and the
    records of epochs, requirements and profiles have one line for each real core.
    """
    return (
        any(effects_of(op).blocks for op in used.ops)
        or contains(used.functions, n.Require, n.Epoch, n.Profile)
        or bool(used.windows)
        or used.has_cubes
    )
