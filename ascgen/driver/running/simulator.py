"""Runs kernels from Python: `asc.simulate` and `asc.Simulator`."""

from __future__ import annotations

import weakref
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ascgen.driver.compiled import Compiled, PipelineBuilder
from ascgen.driver.compiler import compile_kernels
from ascgen.driver.running.launch_history import LaunchHistory
from ascgen.frontend.api.kernels import Kernel, PerRank
from ascgen.hw.arch import Arch, Chip
from ascgen.hw.chips import DEFAULT_CHIP, find_chip, names_like
from ascgen.ir.diagnostics import (
    Diagnostic,
    HazardError,
    Invalid,
    blaming,
    counted,
    distinct,
    listing,
)
from ascgen.sim.launch import Binder
from ascgen.sim.machine import Machine
from ascgen.sim.request import Arrays, Request, shared_tensors, take_cores

MAX_RANKS = 16384  # SHMEM's limit

_COMPILED: weakref.WeakKeyDictionary[Kernel, dict[Arch, Compiled]]
_COMPILED = weakref.WeakKeyDictionary()


def per_rank(what: str, values: Any, ranks: int) -> Sequence[Mapping[str, Any]]:
    """`values` as a dict for each rank. A single dict serves them all."""
    if isinstance(values, Mapping):
        return [values] * ranks
    if not isinstance(values, Sequence) or not all(
        isinstance(v, Mapping) for v in values
    ):
        raise Invalid(
            f"{what} must be a dict by name, or a list with a dict for each rank"
        )
    if len(values) != ranks or not values:
        raise Invalid(
            f"{what} has {counted(len(values), 'value')} for {counted(ranks, 'rank')}"
        )
    return values


def rank_count(inputs: Any) -> int:
    if isinstance(inputs, Sequence) and all(isinstance(v, Mapping) for v in inputs):
        return max(len(inputs), 1)
    return 1


def _chip(soc: str) -> Chip:
    if not (chip := find_chip(str(soc))):
        chips = listing(names_like(str(soc)))
        raise ValueError(f"unknown soc {soc!r}; the chips are {chips}")
    return chip


def _compiled(kernel: Kernel, chip: Chip) -> Compiled:
    if not isinstance(kernel, Kernel):
        raise TypeError(f"expected a function marked @asc.kernel, not {kernel!r}")
    if (arch := chip.arch) not in (known := _COMPILED.setdefault(kernel, {})):
        try:
            compiled = compile_kernels([kernel], kernel.source.file, arch)
        except HazardError as error:
            advice = "asc.simulate and asc.Simulator take another as soc="
            named = (each.on_chip(chip.name, advice) for each in error.diagnostics)
            raise HazardError(named) from None
        known[arch] = replace(compiled, kernels=())  # or the key would never die
    return known[arch]


class Simulator:
    """Ranks that keep their windows and shared tensors from one launch to the next."""

    def __init__(self, ranks: int = 1, soc: str = DEFAULT_CHIP.name) -> None:
        if not isinstance(ranks, (int, np.integer)) or not 1 <= ranks <= MAX_RANKS:
            raise ValueError(
                f"ranks must be an integer from 1 to {MAX_RANKS}, not {ranks!r}"
            )
        self.ranks = int(ranks)
        self._chip = _chip(soc)
        self._machine = Machine(self._chip.arch, self.ranks, open_ended=True)
        self._machine.context.prints = True
        self._history = LaunchHistory(self._machine)
        self._binders: dict[str, Binder] = {}  # each file has windows of its own
        self._last: list[Diagnostic] = []

    def launch(self, kernel: Kernel, inputs: PerRank, **dims_and_scalars: Any) -> Any:
        """Runs `kernel` on every rank, and returns its outputs in the form of `inputs`.

        A launch adds no order between ranks. A dim or a scalar may be a list, with a value for
        each rank. `cores=` or `cubes=` overrides the kernel's default. Raises HazardError on any
        report.
        """
        compiled = _compiled(kernel, self._chip)
        if self._machine.halted and not self._last:
            raise RuntimeError(
                "a launch was interrupted, so this Simulator cannot go on"
            )
        if self._machine.halted:
            note = "that launch never ended, so this Simulator cannot run another"
            raise HazardError(replace(d, notes=(*d.notes, note)) for d in self._last)
        outputs: list[Arrays] = [{} for _ in range(self.ranks)]

        def collect(launch: int, rank: int, arrays: Arrays) -> None:
            # The others are new in each launch, and may be mostly untouched pages.
            kept = {p.name for p in shared_tensors(launches[0].code.kernel)}
            outputs[rank] = {
                name: array.copy() if name in kept else array
                for name, array in arrays.items()
            }

        if (file := kernel.source.file) not in self._binders:
            self._binders[file] = Binder(self.ranks, self._chip, file=file)
        with compiled.locating():
            request = self._request(compiled, inputs, dims_and_scalars)
            launches = self._binders[file].bind([request])
        self._last = []
        found = self._machine.run(launches, collect, not self._machine.gm.open_ended)
        found += self._history.after(launches[0], passed=not found)
        self._last = distinct(
            replace(compiled.locate(diagnostic), case=f"{kernel.name}, launch {launch}")
            for diagnostic, launch in found
        )
        if self._last:
            raise HazardError(self._last)
        is_single = isinstance(inputs, Mapping) and self.ranks == 1
        return outputs[0] if is_single else outputs

    def _request(
        self, compiled: Compiled, inputs: PerRank, named: dict[str, Any]
    ) -> Request:
        variants = compiled.program.kernels
        with blaming(variants[0].kernel.loc):
            cores = take_cores(variants[0].kernel, named)
            values = [dict(each) for each in per_rank("inputs", inputs, self.ranks)]
            for name, given in named.items():
                if not isinstance(given, (list, tuple)):
                    given = [given] * self.ranks
                own = per_rank(name, [{name: value} for value in given], self.ranks)
                for rank, each in enumerate(own):
                    values[rank].update(each)
        return Request(variants, values, cores)


def simulate(kernel: Any, inputs: Any, **dims_and_scalars: Any) -> Any:
    """Runs one launch on fresh windows. `inputs` is a dict, or a list with one for each rank.

    Returns the outputs in the same form, and raises HazardError on any report. Dims and
    dtypes are inferred from the arrays where they can be. The arrays are not changed.
    `soc=` names the chip. For a pipeline, it takes the messages of each input queue, or a list of bursts.
    """
    # A kernel may have a dim or a scalar of that name, whose value is no text.
    names_chip = isinstance(dims_and_scalars.get("soc"), str)
    soc = dims_and_scalars.pop("soc") if names_chip else DEFAULT_CHIP.name
    if isinstance(kernel, PipelineBuilder):
        if name := next(iter(dims_and_scalars), None):
            raise TypeError(f"a pipeline's {name} is set where it is declared")
        return kernel.stages.simulate(kernel, inputs, _chip(soc))
    simulator = Simulator(rank_count(inputs), soc)
    # No launch follows, so writes that nobody waits on need no log.
    simulator._machine.gm.open_ended = False
    return simulator.launch(kernel, inputs, **dims_and_scalars)
