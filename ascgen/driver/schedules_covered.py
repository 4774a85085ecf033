"""Whether the launches that ran stand for every schedule.

A run with no race decides all schedules only if no value depends on timing. Then every schedule
makes the same accesses with the same values, and the race detector finds the same order.
What a kernel may do is read off its statements. The rarer causes are seen in the runs of its cases.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator

from ascgen.driver.running.cases import Launched
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import listing
from ascgen.ir.kernel_usage import Usage, usage
from ascgen.ir.views import view_type
from ascgen.ir.walk import find
from ascgen.ops.table import effects_of, is_atomic_add, is_poll, written
from ascgen.sim.schedule_watch import Cause


def _timing(used: Usage) -> str:
    """What lets timing decide a value, if anything does."""
    for op in used.ops:
        if is_poll(op):
            return Cause.POLL.value
        if effects_of(op).blocks and op.target:
            return Cause.WAIT_VALUE.value
        if effects_of(op).reads_time and op.target:
            return "the time"
        if is_atomic_add(op) and view_type(written(op)[0]).dtype.is_float:
            return Cause.FLOAT_ADDS.value
    return ""


def _seen(kernel: n.Kernel, launched: Collection[Launched]) -> str:
    causes = {each.cause for each in launched if each.symbol == kernel.symbol}
    return next((each.value for each in Cause if each in causes), "")


def remarks(
    module: n.Module, ran: Collection[str], launched: Collection[Launched]
) -> Iterator[str]:
    """For the kernels with a variant among `ran`."""
    usages = {kernel: usage(module, kernel) for kernel in module.kernels}
    timings = {k: _timing(used) or _seen(k, launched) for k, used in usages.items()}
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
