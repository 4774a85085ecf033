"""Which lines the runs of a program have reached."""

import numpy as np
from support import source_line

import ascgen as asc
from ascgen.driver.compiler import compile_kernels
from ascgen.hw.chips import DEFAULT_CHIP
from ascgen.ir.diagnostics import Loc
from ascgen.sim.launch import Binder
from ascgen.sim.machine import Machine
from ascgen.sim.request import Request

T = asc.dtype_var("T", asc.i32, asc.f32)


@asc.func
def put(y, value):
    y[0] = value


@asc.kernel(cores=1)
def kernel(x: asc.In[T, 1], count: asc.i64, y: asc.Out[T, 1]):
    for _ in range(count):
        put(y, x[0])
    if count == 0:
        return
    asc.require(count < 2)
    asc.flush()


def test_lines_add_up_over_runs_and_dtypes():
    program = compile_kernels([kernel], __file__).program

    def unreached_after(count, dtype):
        values = {"x": np.ones(1, dtype), "count": count}
        launches = Binder(1, DEFAULT_CHIP).bind([Request(program.kernels, [values])])
        Machine(DEFAULT_CHIP.arch, 1).run(launches, lambda *_: None)
        return [source_line(Loc(__file__, loc.line)) for loc in program.unreached()]

    assert len(program.unreached()) == 7
    assert unreached_after(0, np.int32) == [
        "y[0] = value",
        "put(y, x[0])",
        "asc.require(count < 2)",
        "asc.flush()",
    ]
    assert unreached_after(2, np.float32) == ["asc.flush()"]
    assert unreached_after(1, np.int32) == []
