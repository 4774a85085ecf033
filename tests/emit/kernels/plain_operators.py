"""Kernels with no peers, which reach the corners of an operator's prototype."""

import numpy as np

import ascgen as asc

N = asc.dim("n", max=64)
SKIP = asc.dim("skip", max=8, default=1)
T = asc.dtype_var("T", asc.i32, asc.f32)


@asc.kernel(cores=1, sync="auto")
def fill(value: T, y: asc.Out[T, N]):
    """No input shows its dtype or its size."""
    row = asc.buffer(T, N)
    asc.fill(row, value)
    asc.copy(y, row)


@fill.case(value=[np.int32(-(2**31)), np.float32(0.25)], n=[0, 9])
def filled(rng, value, n):
    y = np.full(n, value)
    return asc.Case({"value": value, "y": 0 * y}, {"y": y})


@asc.kernel(cores=2, sync="auto")
def add_tail(
    new: asc.InOut[asc.i32, 2, N],
    x: asc.In[asc.i32, 2 * N + SKIP],
    executor: asc.i8,
    sums: asc.Out[asc.i32, 2] | None,
):
    """Each core adds its half of x, after the first `skip`, to its row of `new`."""
    core = asc.core()
    spare = asc.workspace(asc.i32, 2, N)
    asc.require(core * executor < 100, f"100% of {executor} is over {0.5 * core}")
    row, more = asc.buffer(asc.i32, N), asc.buffer(asc.i32, N)
    asc.copy(more, x[SKIP + core * N : SKIP + (core + 1) * N])
    asc.copy(spare[core], more)
    asc.copy(row, new[core])
    asc.copy(more, spare[core])
    asc.add(row, row, more)
    asc.copy(new[core], row)
    if sums is not None:
        asc.store(sums[core], executor)


@add_tail.case(skip=[0, 3], given=[False, True])
def tails(rng, skip, given):
    new, x = rng.integers(99, size=(2, 5), dtype=np.int32), np.arange(10 + skip)
    inputs = {"new": new, "x": x.astype(np.int32), "executor": -7}
    expect = {"new": new + inputs["x"][skip:].reshape(2, 5)}
    if given:
        inputs["sums"], expect["sums"] = np.zeros(2, np.int32), np.int32([-7, -7])
    return asc.Case(inputs, expect, dims={"skip": skip})


@add_tail.case()
def too_much(rng):
    inputs = {"new": np.int32([[1], [2]]), "x": np.int32([0, 1, 2]), "executor": 101}
    return asc.Case(inputs, error="100% of 101 is over 0.5")


@add_tail.case()
def only_empty_outputs(rng):
    """An optional tensor is no output of the operator, and a requirement needs none."""
    inputs = {"new": np.zeros((2, 0), np.int32), "x": np.int32([0]), "executor": 3}
    return [
        asc.Case(inputs | {"sums": np.zeros(2, np.int32)}, {"sums": np.int32([3, 3])}),
        asc.Case(inputs | {"executor": 101}, error="100% of 101 is over 0.5"),
    ]


@asc.kernel(cores=1)
def careless(x: asc.In[asc.i32, N]):
    pass


@asc.kernel(cores=1)
def careful(x: asc.In[asc.i32, N]):
    asc.require(N > 0, "x is empty")


careless.operator("Look", [asc.Attr("careful", 0)])
careful.operator("Look", [asc.Attr("careful", 1)])


@careless.case()
def one_operator_of_two_kernels(rng):
    inputs = {"x": np.zeros(0, np.int32)}
    return [asc.Case(inputs), asc.Case(inputs, kernel=careful, error="x is empty")]


@asc.kernel(cores=1, sync="auto")
def total(
    x: asc.In[asc.i32, N + N],
    y: asc.InOut[asc.i32, 1],
    gain: asc.f32,
    rest: asc.PartialOut[asc.i32, SKIP],
    row: asc.In[asc.i32, 1] | None = None,
    table: asc.In[asc.i32, 2, 1] | None = None,
):
    """Its prototype swaps two names, and has no attribute for n or for skip."""
    value = y[0] + int(gain * N) + 100 * SKIP
    if row is not None:
        value += row[0]
    if table is not None:
        value += table[1, 0]
    asc.store(y[0], value)


total.operator(
    "Total",
    inputs=[
        asc.Operand("y", "x"),
        asc.Operand("x", "y"),
        asc.Operand("more", ["row", "table"]),
        asc.Operand("like", dtype=asc.f16, shape=["n", "limit"]),
    ],
    attrs=[
        "gain",
        asc.Attr("limit", default=2, choices=[2, 3]),
        asc.Attr("label", default='%s "', ignored=True),
    ],
    outputs=[
        asc.Operand("x", "y"),
        "rest",
        asc.Operand("count", dtype=asc.i64, shape=[]),
    ],
    entries=[asc.Entry("", without=["limit", "label"]), asc.Entry("V2")],
)


@total.case(more=["", "row", "table"])
def totals(rng, more):
    inputs = {"x": np.zeros(6, np.int32), "y": np.int32([1]), "gain": 2.0}
    given = {"row": np.int32([10]), "table": np.int32([[0], [20]])}
    inputs |= {more: given[more]} if more else {}
    added = given[more].sum() if more else 0
    return asc.Case(inputs, {"y": np.int32([1 + 6 + 500 + added])}, dims={"skip": 5})
