"""What an observer is told of a run."""

from sim.harness import In8, Out8, X

import ascgen as asc
from ascgen.driver.compiler import compile_kernels
from ascgen.hw.chips import DEFAULT_CHIP
from ascgen.sim.launch import Binder
from ascgen.sim.machine import Machine
from ascgen.sim.request import Request
from ascgen.sim.to_python.program import Program


@asc.kernel(cores=1)
def kernel(x: In8, y: Out8):
    a = asc.buffer(asc.i32, 8)
    asc.copy(a[:3], x[2:5])
    asc.sync(asc.MTE2, asc.MTE3)
    for i in range(2):
        y[i] = x[i + 4]


class Log(list):
    def statement(self, site):
        self.append("iteration" if site.is_iteration else type(site.stmt).__name__)

    def operation(self, site, views, rows, result):
        self.append(([(memory.name, at) for memory, at in views], rows.length))

    def sync(self, src, dst):
        self.append(("sync", src, dst))

    def load(self, memory, at):
        self.append(("load", memory.name, at))

    def store(self, place, size):
        memory, at = place
        self.append(("store", memory.name, at, size))


def test_it_sees_each_statement_and_then_what_that_does():
    log, module = Log(), compile_kernels([kernel], __file__).module
    program = Program(module, lambda launch, rank, core: log)
    launches = Binder(1, DEFAULT_CHIP).bind([Request(program.kernels, [{"x": X}])])
    assert not Machine(module.arch, 1).run(launches, lambda *outputs: None)
    assert log == [
        "Buffer",
        *("Op", ([("a", 0), ("x", 8)], 3)),
        *("Sync", ("sync", 2, 3)),
        "For",
        *("iteration", "Store", ("load", "x", 16), ("store", "y", 0, 4)),
        *("iteration", "Store", ("load", "x", 20), ("store", "y", 4, 4)),
    ]
