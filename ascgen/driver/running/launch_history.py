"""A Simulator's first launches, kept so that they can be replayed with later values of waits.

A Simulator has no case to say what is right. So a replay must give the outputs of an ordinary run.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from ascgen.driver.running.compare import Mismatch, compare, element_name
from ascgen.ir.diagnostics import Diagnostic
from ascgen.sim.host import Collect
from ascgen.sim.launch import Launch
from ascgen.sim.machine import Machine
from ascgen.sim.ordering.readings import Readings
from ascgen.sim.ordering.schedules import IN_STEP, Schedule
from ascgen.sim.replays import Found, Replays
from ascgen.sim.request import Arrays

_LAUNCHES = 16
_BYTES = 64 << 20  # of the inputs that are copied
_REPLAYS = 16  # after one launch
# The error of a sum in another order, by the size of a float.
_ROUNDING = {2: 2.0**-6, 4: 2.0**-18}


class LaunchHistory:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._launches: list[Launch] = []
        self._bytes = 0
        self._tried: set[object] = set()
        # A replay takes longer, which must not show in a time that the kernel measures.
        self._times: dict[object, int] = {}
        machine.context.readings = Readings()

    def after(self, launch: Launch, passed: bool) -> Found:
        """The reports of the replays that `launch` calls for, now that it has run."""
        readings = self._machine.context.readings
        if not readings:
            return []
        self._launches.append(launch)
        found = []
        if readings.contested and passed:
            readings.contested.clear()
            found = self._replayed()
        self._bytes += sum(
            np.asarray(value).nbytes for own in launch.inputs for value in own.values()
        )
        room = len(self._launches) < _LAUNCHES and self._bytes <= _BYTES
        if room and self._machine.gm.open_ended:
            # The caller may refill its arrays.
            copies = list(map(_copied, launch.inputs))
            self._launches[-1] = replace(launch, inputs=copies)
        else:
            self._machine.context.readings, self._launches = None, []
        return found

    def _run(self, schedule: Schedule, readings: Readings, collect: Collect) -> Found:
        arch, ranks = self._machine.context.arch, len(self._machine.hosts)
        machine = Machine(arch, ranks, schedule, open_ended=True)
        machine.context.readings, machine.context.times = readings, self._times
        return machine.run(self._launches, collect, last=True)

    def _replayed(self) -> Found:
        usual: dict[tuple[int, int], Arrays] = {}

        def keep(index: int, rank: int, outputs: Arrays) -> None:
            usual[index, rank] = _copied(outputs)

        readings, self._times = Readings(), {}
        known = {(d.key, at) for d, at in self._run(IN_STEP, readings, keep)}

        def replay(schedule: Schedule, readings: Readings) -> Found:
            changed: Found = []

            def collect(index: int, rank: int, outputs: Arrays) -> None:
                launch = self._launches[index]
                for name, wanted in usual.get((index, rank), {}).items():
                    if fault := _difference(launch, rank, name, outputs, wanted):
                        changed.append((fault, index + 1))

            found = self._run(schedule, readings, collect)
            return [(d, at) for d, at in found if (d.key, at) not in known] or changed

        keys = {(read, len(r.later)): r for read, r in readings.contested.items()}
        new = [reading for key, reading in keys.items() if key not in self._tried]
        self._tried.update(keys)
        return Replays(replay, IN_STEP, _REPLAYS).search(new)


def _copied(arrays: Arrays) -> Arrays:
    return {
        name: value.copy() if isinstance(value, np.ndarray) else value
        for name, value in arrays.items()
    }


def _difference(
    launch: Launch, rank: int, name: str, outputs: Arrays, wanted: Any
) -> Diagnostic | None:
    atol = 0.0
    if launch.code.added and wanted.dtype.kind not in "iu":
        sizes = abs(wanted.astype(np.float32))
        largest = sizes.max(initial=0, where=np.isfinite(sizes))
        atol = _ROUNDING[wanted.itemsize] * float(largest)
    try:
        compare(name, outputs, wanted, 0.0, atol, "")
    except Mismatch as error:
        index = np.unravel_index(error.element, wanted.shape)
        element = element_name(name, index)
        where = f" on rank {rank}" if len(launch.sizes) > 1 else ""
        message = f"{element} may be {outputs[name][index]} or {wanted[index]}{where}, depending on timing"
        return Diagnostic("wrong-value", message, launch.code.kernel.loc)
    return None
