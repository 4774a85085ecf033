"""The launch in which an epoch or a counter stops being exact."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ascgen.check.contents import Part, counters
from ascgen.check.growing_values import first_failure
from ascgen.check.growth import Fit, Growth
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Diagnostic, listing
from ascgen.ir.scalars import RANKS
from ascgen.ir.types import I64

ENOUGH = 2**30  # launches: twelve days, at a thousand a second


class Limit(NamedTuple):
    kernel: str
    launch: int
    fit: Fit

    @property
    def what(self) -> str:
        dtype = self.fit.dtype
        fate = "is no longer exact in" if dtype.is_float else "no longer fits"
        about = "about " * (not self.fit.value.certain)
        return f"in {about}launch {self.launch}, a growing value {fate} {dtype}"

    @property
    def sizes(self) -> str:
        """Those that the launch was worked out for."""
        return listing(
            [f"{name}={size}" for name, size in sorted(self.fit.value.sizes)]
        )

    def remark(self, place: str) -> str:
        sizes = f", with {self.sizes}" * bool(self.sizes)
        return f"{self.kernel}: {self.what} at {place}{sizes}"

    def warning(self) -> Diagnostic:
        notes = [f"this is with {self.sizes}"] * bool(self.sizes)
        notes.append("a served model can make thousands of launches a second")
        advice = "keep it in an i64, as asc.flags does, or wrap it on purpose, as in asc.epoch() % 2"
        if self.fit.dtype == I64:
            advice = (
                "leave it more of the 64 bits: shift it less, or multiply it by less"
            )
        return Diagnostic(
            "int-overflow",
            self.what,
            self.fit.loc,
            notes=tuple(notes),
            help=advice,
            severity="warning",
        )


def launch_limits(module: n.Module) -> list[Limit]:
    """Earliest first. Those under ENOUGH, and for each kernel the first of the others."""
    growths = [Growth(module, kernel, None) for kernel in module.kernels]
    windows = list(_window_contents(growths))
    # A value may pass through one window into another.
    for _ in range(2):
        growths = [Growth(module, kernel, windows) for kernel in module.kernels]
        known = {part.place.key for part in windows if part.value.grows}
        writes = (write for growth in growths for write in growth.writes)
        more = [w for w in writes if w.value.grows and w.place.key not in known]
        if not more:
            break
        windows += [Part(write.place, write.value) for write in more]
    limits = [
        Limit(growth.kernel.name, launch, fit)
        for growth in growths
        for fit in growth.fits
        if (launch := first_failure(fit.value, fit.holds, fit.conditions))
    ]
    return list(_distinct(sorted(limits, key=lambda limit: limit.launch)))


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
        keys: set[object] = {limit.fit.loc, (limit.kernel, min(limit.launch, ENOUGH))}
        if limit.launch < ENOUGH and limit.fit.tensor:
            keys.add(limit.fit.tensor)
        if not keys & seen:
            yield limit
        seen |= keys
