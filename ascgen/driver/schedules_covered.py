"""Whether the launches that ran stand for every schedule.

A run with no race decides all schedules only if no value depends on timing. Then every schedule
makes the same accesses with the same values, and the race detector finds the same order.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator

from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import listing
from ascgen.ir.kernel_usage import Usage, usage
from ascgen.ir.views import view_type
from ascgen.ir.walk import find
from ascgen.ops.table import effects_of, is_atomic_add, is_poll, written


def _timing(used: Usage) -> str:
    """What lets timing decide a value, if anything does."""
    for op in used.ops:
        if is_poll(op):
            return "a poll"
        if effects_of(op).blocks and op.target:
            return "the value of a wait"
        if effects_of(op).reads_time and op.target:
            return "the time"
        if is_atomic_add(op) and view_type(written(op)[0]).dtype.is_float:
            return "the order of atomic adds of floats"
    return ""


def remarks(module: n.Module, ran: Collection[str]) -> Iterator[str]:
    """For the kernels with a variant among `ran`."""
    usages = {kernel: usage(module, kernel) for kernel in module.kernels}
    timings = {kernel: _timing(used) for kernel, used in usages.items()}
    tensors = {kernel: _symmetric(used) for kernel, used in usages.items()}
    causes: dict[str, str] = {}
    for kernel in usages:
        # What timing decides in one kernel can reach another through a symmetric tensor.
        linked = _linked(tensors[kernel], tensors.values())
        sharing = (timings[other] for other in usages if linked & tensors[other])
        if kernel.symbol in ran:
            cause = timings[kernel] or next(filter(None, sharing), "")
            causes[kernel.name] = causes.get(kernel.name) or cause
    for cause in dict.fromkeys(causes.values()):
        names = listing([name for name, each in causes.items() if each == cause])
        if cause:
            yield f"{names}: other schedules may differ, because of {cause}"
        else:
            yield f"{names}: each launch that passed holds for every schedule"


def _linked(names: set[str], groups: Collection[set[str]]) -> set[str]:
    """`names`, and the tensors that a chain of kernels connects to them."""
    while more := set().union(*(each for each in groups if each & names)) - names:
        names = names | more
    return names


def _symmetric(used: Usage) -> set[str]:
    params = find(used.functions[0].params, n.TensorParam)
    shared = {param.name for param in params if param.role is n.Role.SHARED}
    return shared | {window.ref.name for window in used.windows}
