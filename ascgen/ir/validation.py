"""Rules that hold for all IR, whether the front end made it or a file held it."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Container, Iterable
from dataclasses import replace
from typing import TypeVar

from ascgen.hw.arch import Arch
from ascgen.hw.chips import chip_with
from ascgen.hw.parts import VECTORS_PER_CUBE, Pipe, S
from ascgen.ir import nodes as n
from ascgen.ir import views
from ascgen.ir.diagnostics import Invalid, Loc, listing
from ascgen.ir.expr_printer import as_text
from ascgen.ir.limits import MAX_BLOCKS, MAX_MESSAGE_VALUES
from ascgen.ir.scalars import INT, type_of
from ascgen.ir.types import FP8, INT_MAX, DType
from ascgen.sizes.evaluator import constant
from ascgen.sizes.nodes import BUILTINS, Scalar

P = TypeVar("P")


def need_type(expr: n.Expr, kind: Scalar) -> None:
    if type_of(expr) is not kind:
        raise Invalid(
            f"{as_text(expr)} has type {type_of(expr).value}, not {kind.value}"
        )


def need_fit(value: n.Expr, dtype: DType) -> None:
    """`value` may be written to an element of `dtype`."""
    need_type(value, dtype.scalar)
    number = constant(value)
    if number is not None and not dtype.limits[0] <= number <= dtype.limits[1]:
        raise Invalid(f"{number} does not fit {dtype}", code="int-overflow")


def check_store(view: n.View, value: n.Expr) -> None:
    views.need_writable(view)
    need_fit(value, views.element(view).dtype)


def check_dim(name: str, low: int, high: int | None, multiple: int) -> None:
    if not name.isidentifier() or name in BUILTINS:
        raise Invalid(
            f"a dim cannot be called {name!r}",
            f"use an identifier other than {', '.join(BUILTINS)}",
        )
    top = INT_MAX if high is None else high
    legal = low >= 0 and top <= INT_MAX and 1 <= multiple <= INT_MAX
    if not legal or top // multiple * multiple < low:
        raise Invalid(
            f"no size fits min={low}, max={high} and multiple_of={multiple}",
            "a dim is a 64-bit number that is not negative",
        )


def check_default(default: n.Expr, low: int, high: int | None, multiple: int) -> None:
    need_type(default, INT)
    size, top = constant(default), INT_MAX if high is None else high
    if size is not None and (not low <= size <= top or size % multiple):
        raise Invalid(
            f"the default {size} does not fit min={low}, max={high} and multiple_of={multiple}"
        )


def check_step(step: n.Expr) -> None:
    if constant(step) == 0:
        raise Invalid("the step of a range cannot be 0")


def check_launch(cores: int, ranks_per_server: int | None) -> None:
    if not 1 <= cores <= MAX_BLOCKS:
        raise Invalid(f"cores must be from 1 to {MAX_BLOCKS}, not {cores}")
    if ranks_per_server is not None and not 1 <= ranks_per_server <= INT_MAX:
        raise Invalid(f"ranks_per_server must be 1 or more, not {ranks_per_server}")


def cores_of(cubes: int) -> int:
    """The vector cores of a launch with that many cube cores."""
    most = MAX_BLOCKS // VECTORS_PER_CUBE
    if not 1 <= cubes <= most:
        raise Invalid(f"cubes must be from 1 to {most}, not {cubes}")
    return cubes * VECTORS_PER_CUBE


def need_feature(arch: Arch, what: str, has: Callable[[Arch], object]) -> None:
    if not has(arch):
        raise Invalid(
            f"ascgen does not support {what} on {arch.name}",
            f"choose another chip, as with --soc {chip_with(has).name}",
            "unsupported-chip",
        )


def need_cubes(arch: Arch) -> None:
    need_feature(arch, "cube cores", lambda each: each.kind("cube"))


def need_dtype(arch: Arch, dtype: DType) -> DType:
    if dtype in FP8:
        need_feature(arch, repr(dtype), lambda each: each.has_fp8)
    return dtype


def one_core_only(kernel: str, cores: int) -> Invalid:
    return Invalid(
        f"{kernel} never calls asc.core(), so its {cores} cores would all do the same work",
        "use cores=1, or divide the work with asc.core()",
        "requirement",
    )


def check_optional(role: n.Role) -> None:
    if role is n.Role.SHARED:
        raise Invalid(
            "a shared tensor cannot be optional, since peers count on it",
            "use asc.In, asc.Out or asc.InOut",
        )


def check_message(message: tuple[str | n.Expr, ...]) -> None:
    if sum(not isinstance(part, str) for part in message) > MAX_MESSAGE_VALUES:
        raise Invalid(f"a message can hold at most {MAX_MESSAGE_VALUES} values")


def joined(parts: Iterable[str | P]) -> tuple[str | P, ...]:
    """`parts`, with no empty text and no two texts in a row."""
    found: list[str | P] = []
    for is_text, run in itertools.groupby(parts, lambda part: isinstance(part, str)):
        if not is_text:
            found += run
        elif text := "".join(map(str, run)):
            found.append(text)
    return tuple(found)


def need_pipe(arch: Arch, pipe: Pipe) -> None:
    if pipe not in arch.pipes:
        raise Invalid(
            f"the {arch.core.name} core of {arch.name} has no pipe {pipe}",
            "choose the chip with --soc",
        )


def check_barrier(arch: Arch, pipe: Pipe | None) -> None:
    need_pipe(arch, pipe or S)
    if pipe is S:
        raise Invalid(
            "the hardware has no barrier on S, which runs in order anyway",
            "remove it; to make another pipe wait for S, write asc.sync(asc.S, pipe)",
        )


def event_type(arch: Arch, src: Pipe, dst: Pipe, slots: int = 1) -> n.EventType:
    if src is dst:
        raise Invalid(
            f"an event joins two pipes, but both are {src}",
            "S runs in order" if src is S else f"write asc.barrier(asc.{src})",
        )
    if not any((src, dst) in kind.events for kind in arch.kinds):
        raise _no_event(arch, src, dst)
    if slots < 1:
        raise Invalid(f"an event needs 1 slot or more, not {slots}")
    return n.EventType(src, dst, slots)


def _no_event(arch: Arch, src: Pipe, dst: Pipe) -> Invalid:
    need_pipe(arch, src)
    need_pipe(arch, dst)
    kind = next((each for each in arch.kinds if {src, dst} <= set(each.pipes)), None)
    if not kind:
        return Invalid(
            f"{src} and {dst} are pipes of different kinds of core, which no event joins",
            f"declare asc.handoff(asc.{src}), set it on one kind and wait for it on the other",
        )
    return Invalid(
        f"the {kind.name} core of {arch.name} has no event from {src} to {dst}",
        (
            "order the two through S, with one event to asc.S"
            if (src, S) in kind.events
            else "order them with asc.barrier(), which waits for all pipes"
        ),
    )


def handoff_type(arch: Arch, pipe: Pipe, to: str | None, slots: int) -> n.EventType:
    """Without `to`, the hand-off goes to the kind of core that lacks `pipe`."""
    need_cubes(arch)
    need_pipe(arch, pipe)
    if pipe is S:
        raise Invalid(
            "pipe S cannot set a hand-off",
            "name the pipe whose work the other side waits for, such as asc.FIX or asc.MTE3",
        )
    setters = [kind for kind in arch.kinds if pipe in kind.pipes]
    waiters = [k.name for k in arch.kinds if any(k is not each for each in setters)]
    choices = listing([f'to="{name}"' for name in waiters], "or")
    if to is None and len(waiters) > 1:
        raise Invalid(
            f"both kinds of core have {pipe}, so it does not tell who waits for this hand-off",
            f"add {choices}",
        )
    if to is not None and to not in waiters:
        raise Invalid(f"a hand-off from {pipe} cannot go to {to!r}", f"write {choices}")
    if slots < 1:
        raise Invalid(f"a hand-off needs 1 slot or more, not {slots}")
    return n.EventType(pipe, S, slots, to or waiters[0])


def event_use(event: n.EventRef, sets: bool, loc: Loc) -> n.Stmt:
    """The statement that sets an event or a hand-off, or waits for it."""
    need_one_slot(event)
    if event.type.to:
        return n.SetHandoff(event, loc) if sets else n.WaitHandoff(event, loc)
    return n.SetEvent(event, loc) if sets else n.WaitEvent(event, loc)


def event_slot(event: n.EventRef, slot: n.Expr) -> n.EventRef:
    need_type(slot, INT)
    if event.slot:
        raise Invalid(f"{as_text(event)} is a single slot already")
    if not 0 <= (constant(slot) or 0) < event.type.slots:
        raise Invalid(
            f"{event.name} has no slot {as_text(slot)}: it has {event.type.slots}",
            code="out-of-bounds",
        )
    return replace(event, slot=slot)


def need_one_slot(event: n.EventRef) -> None:
    if event.type.slots > 1 and not event.slot:
        raise Invalid(
            f"{event.name} has {event.type.slots} slots",
            f"pick one, as in {event.name}[0]",
        )


def parameter(
    name: str, arg: n.Arg, varying: Container[n.Measure] = ()
) -> n.Var | n.Ref | n.EventRef:
    """The parameter called `name` that a helper needs in order to take `arg`."""
    if isinstance(arg, n.EventRef):
        return n.EventRef(name, replace(arg.type, slots=1) if arg.slot else arg.type)
    if isinstance(arg, n.View):
        return n.Ref(name, views.named_type(name, views.view_type(arg), varying))
    return n.Var(name, type_of(arg))


def accepts(param: n.Var | n.Ref | n.EventRef, arg: n.Arg) -> bool:
    varying = views.measures(param) if isinstance(param, n.Ref) else {}
    return parameter(param.name, arg, varying) == param
