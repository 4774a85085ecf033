"""The launch in which an epoch or a counter stops being exact."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ascgen.analysis.dtype_variants import alike_variants
from ascgen.analysis.growth.contents import ByPlace, Part, counters, is_kept
from ascgen.analysis.growth.values import Value, first_failure, first_wrap
from ascgen.analysis.growth.walker import Fit, Growth
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Diagnostic, Loc, listing
from ascgen.ir.kernel_usage import reachable
from ascgen.ir.types import BF16, F16, I64
from ascgen.ir.walk import find
from ascgen.sizes.nodes import RANKS

ENOUGH = 2**30  # launches: twelve days, at a thousand a second
_WIDEN = "keep it in an i64, as asc.flags does; or wrap it on purpose, as in asc.epoch() % 256, and compare it with =="
_SHIFT_LESS = "leave it more of the 64 bits: shift it less, or multiply it by less"
_REPACK = "put it in the high bits, as in asc.epoch() << 32 | count"
_UNWRAP = "keep the flag in an i64 and do not wrap it, or compare it with =="


class Limit(NamedTuple):
    """In `launch`, `value` meets its `fate` at `loc`. `tensor` is the one that it is meant for."""

    kernel: str
    launch: int
    loc: Loc
    value: Value
    tensor: str
    fate: str
    advice: str

    @property
    def what(self) -> str:
        about = "" if self.value.certain else "about "
        return f"in {about}launch {self.launch}, a growing value {self.fate}"

    @property
    def sizes(self) -> str:
        """Those that the launch was worked out for."""
        return listing([f"{name}={size}" for name, size in sorted(self.value.sizes)])

    def remark(self, place: str) -> str:
        sizes = f", with {self.sizes}" if self.sizes else ""
        return f"{self.kernel}: {self.what} at {place}{sizes}"

    def warning(self) -> Diagnostic:
        notes = [f"this is with {self.sizes}"] if self.sizes else []
        notes.append("a served model can make thousands of launches a second")
        return Diagnostic(
            "int-overflow",
            self.what,
            self.loc,
            notes=tuple(notes),
            help=self.advice,
            severity="warning",
        )


def launch_limits(module: n.Module) -> list[Limit]:
    """Earliest first. Those under ENOUGH, and for each kernel the first of the others."""
    groups = alike_variants(module)
    growths = _walked(module, [first for first, *_ in groups])
    if len(growths) < len(module.kernels) and _may_differ(module, groups, growths):
        growths = _walked(module, module.kernels)
    limits = [*_overflows(growths), *_wraps(growths)]
    return list(_distinct(sorted(limits, key=lambda limit: limit.launch)))


def _may_differ(
    module: n.Module, groups: list[list[n.Kernel]], growths: list[Growth]
) -> bool:
    """Whether alike variants may have other limits than the first of each group.

    They differ only in f16 and bf16, and in which windows they use.
    """
    own: set[str] = set()  # the windows in which variants differ
    for group in groups:
        used = ([ref.name for ref in find(reachable(module, k), n.Ref)] for k in group)
        own.update(*(names for names in zip(*used, strict=True) if len(set(names)) > 1))
    writes = (write for growth in growths for write in growth.writes)
    fits = (fit for growth in growths for fit in growth.fits)
    return any(fit.dtype in (F16, BF16) for fit in fits) or any(
        write.place.tensor.name in own and (write.adds or write.value.grows)
        for write in writes
    )


def _walked(module: n.Module, kernels: Sequence[n.Kernel]) -> list[Growth]:
    growths = [Growth(module, kernel, None) for kernel in kernels]
    windows = list(_window_contents(growths))
    changed = {key for growth in growths for key in growth.windows_read}
    # A value may pass through one window into another.
    for _ in range(2):
        by_place = ByPlace(windows)
        for index, growth in enumerate(growths):
            if growth.windows_read & changed:
                growths[index] = Growth(module, growth.kernel, by_place)
        known = {part.place.key for part in windows if part.value.grows}
        writes = (write for growth in growths for write in growth.writes)
        more = [w for w in writes if w.value.grows and w.place.key not in known]
        windows += [Part(write.place, write.value) for write in more]
        changed = {write.place.key for write in more}
    return growths


def _overflows(growths: list[Growth]) -> Iterator[Limit]:
    for growth in growths:
        for fit in growth.fits:
            if launch := first_failure(fit.value, fit.holds, fit.conditions):
                name, (fate, advice) = growth.kernel.name, _fate(fit)
                yield Limit(name, launch, fit.loc, fit.value, fit.tensor, fate, advice)


def _fate(fit: Fit) -> tuple[str, str]:
    """What happens to the value, and what to do about it."""
    if fit.bits:
        return f"no longer fits the {fit.bits} bits below the next field", _REPACK
    if fit.dtype.is_float:
        return f"is no longer exact in {fit.dtype}", _WIDEN
    return f"no longer fits {fit.dtype}", _SHIFT_LESS if fit.dtype == I64 else _WIDEN


def _wraps(growths: list[Growth]) -> Iterator[Limit]:
    """A flag that nothing resets still holds the last launch's value when its bound wraps."""
    writes = ByPlace(write for growth in growths for write in growth.writes)
    fate = "wraps, so the flag of an earlier launch ends this wait"
    for growth in growths:
        for loc, word, bound, conditions in growth.thresholds:
            launch = first_wrap(bound, conditions)
            if launch and is_kept(writes.meeting(word)):
                name, tensor = growth.kernel.name, word.tensor.name
                yield Limit(name, launch, loc, bound, tensor, fate, _UNWRAP)


def _window_contents(growths: list[Growth]) -> Iterator[Part]:
    writes = [write for growth in growths for write in growth.writes]
    for write in writes:
        value = write.value
        if not (write.adds or value.loads) and (value.grows or value.of_data):
            yield Part(write.place, value)
    if writes:
        cores = max(growth.kernel.cores for growth in growths if growth.writes)
        yield from counters(writes, cores, growths[0].size(RANKS))


def _distinct(limits: Iterable[Limit]) -> Iterator[Limit]:
    """A value is reported where it first fails, and not again on each line that it comes to."""
    seen: set[object] = set()
    for limit in limits:
        keys: set[object] = {limit.loc, (limit.kernel, min(limit.launch, ENOUGH))}
        if limit.launch < ENOUGH and limit.tensor:
            keys.add(limit.tensor)
        if not keys & seen:
            yield limit
        seen |= keys
