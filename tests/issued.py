"""Compares what the C++ of a kernel gives to V with what `Form.issues` tells the cost model.

Both become a list of runs. A run is the instructions up to a barrier of V, or an event between
S and V. Their order inside a run does not change the cost, and is not compared.
"""

import itertools
import os
import tempfile
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path
from unittest import mock

from both_ways import chip_for, launch_all

from ascgen.driver.running.targets import Interpreter
from ascgen.hw.chips import DEFAULT_CHIP
from ascgen.hw.instructions import INSTRUCTIONS
from ascgen.hw.parts import S, V
from ascgen.ops.issuing import Issue, Order, ScalarAccesses
from ascgen.ops.mask_ops import is_mask
from ascgen.sim.launch import Binder
from ascgen.sim.ordering.schedules import IN_STEP
from ascgen.sim.request import Request
from ascgen.sim.to_python.program import Program

_PIPES = DEFAULT_CHIP.arch.core.pipes
_S, _V = _PIPES.index(S), _PIPES.index(V)
_HAND_OVERS = {(_V, _S): Order.TO_SCALAR, (_S, _V): Order.FROM_SCALAR}


@dataclass
class Run:
    instructions: Counter = field(default_factory=Counter)
    scalar_accesses: int = 0
    end: str = ""
    # The kernel's own statements reach UB from S in it. Those are costed elsewhere.
    is_mixed: bool = False
    places: dict = field(default_factory=dict)  # of the statements that it is part of

    def __str__(self):
        calls = [
            f"{times} x {name}(repeats={repeats}, itemsize={size}, counted={counted})"
            for (name, repeats, size, counted), times in self.instructions.items()
        ]
        return ", ".join([*calls, f"{self.scalar_accesses} accesses of S", self.end])

    def covers(self, issued):
        return (
            (self.instructions, self.end) == (issued.instructions, issued.end)
            and (self.is_mixed or self.scalar_accesses == issued.scalar_accesses)
        )  # fmt: skip


class Runs(list):
    def __init__(self):
        super().__init__([Run()])

    def add(self, step):
        match step:
            case Issue(name, repeats, size, counted, times) if repeats and times:
                assert name in INSTRUCTIONS, f"{name} has no timing"
                self[-1].instructions[name, repeats, size, bool(counted)] += times
            case ScalarAccesses(times):
                self[-1].scalar_accesses += times
            case Order():
                self.close(step.name)

    def close(self, end):
        self[-1].end = end
        self.append(Run())


class Costed:
    """The interpreter's observer for one launch."""

    def __init__(self):
        self.runs, self.ops, self._sources = Runs(), set(), {}

    def __getattr__(self, name):
        return lambda *args: None

    def load(self, memory, *rest):
        self.runs[-1].is_mixed |= memory.is_local

    def store(self, place, size):
        self.load(*place)

    def set_event(self, key, src):
        self._sources[key] = src

    def wait_event(self, key, dst):
        self.sync(self._sources[key], dst)

    def sync(self, src, dst):
        self.runs.add(_HAND_OVERS.get((src, dst)))

    def barrier(self, pipe):
        self.runs.add(Order.BARRIER if pipe == _V else None)

    def operation(self, site, views, rows, result):
        if rows is None:
            self.runs[-1].is_mixed = True
        elif site.form.issues and (rows.lengths[0] * rows.count() or site.spec.returns):
            self.ops.add(site.spec.name)
            operands = zip(site.operands, site.dtypes, strict=True)
            widest = max(t.itemsize for each, t in operands if not is_mask(each))
            for step in site.form.issues(rows, widest):
                self.runs[-1].places[f"asc.{site.spec.name} at {site.loc}, {rows}"] = 0
                self.runs.add(step)


def _costed(compiled, calls):
    observers = [Costed() for _ in calls]
    requests = [Request(compiled.variants(name), [values]) for name, values in calls]
    chip = chip_for(compiled)
    launches = Binder(1, chip).bind(requests)
    module = launches[0].code.program.module
    program = Program(module, lambda launch, rank, core: observers[launch - 1])
    codes = {code.kernel.symbol: code for code in program.kernels}
    launches = [replace(each, code=codes[each.code.kernel.symbol]) for each in launches]
    found, _ = Interpreter(chip, IN_STEP).run(launches, lambda *args: None)
    assert not found, "\n".join(str(compiled.locate(each)) for each, _ in found)
    return observers


def logged_runs(text):
    """The runs of each launch."""
    for launch in text.split("END\n")[:-1]:
        runs = Runs()
        for name, *numbers in map(str.split, launch.splitlines()):
            if numbers:
                runs.add(Issue(name, *map(int, numbers)))
            else:
                runs.add(ScalarAccesses(1) if name == "SCALAR_ACCESS" else Order[name])
        yield runs


def launch_as_costed(compiled, calls):
    """`launch_all` in the CPU build, for kernels of one core, which must issue what is costed.

    It gives the outputs, and the names of the operations that were compared.
    """
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "issued")
        with mock.patch.dict(os.environ, ASCGEN_CPU_ISSUE_LOG=str(log)):
            outputs = launch_all(compiled, "cpu", calls)
        logged = list(logged_runs(log.read_text()))
    observers = _costed(compiled, calls)
    for (name, _), observer, runs in zip(calls, observers, logged, strict=True):
        for costed, issued in itertools.zip_longest(
            observer.runs, runs, fillvalue=Run()
        ):
            assert costed.covers(issued), "\n".join(
                [
                    f"in {name}:",
                    *costed.places,
                    f"costed: {costed}",
                    f"issued: {issued}",
                ]
            )
    return outputs, set().union(*(observer.ops for observer in observers))
