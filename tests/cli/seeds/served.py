"""A program and a pipeline, for the fuzzer to break."""

import ascgen as asc

N = asc.dim("n", min=1, max=16)


@asc.kernel(cores=1)
def first(x: asc.In[asc.f32, N], y: asc.Out[asc.f32, 1]):
    y[0] = x[0]


first.program(
    ["ranks", "rank", "address", asc.Arg("n", min=1, default="ranks * 2")],
    read={"x": "x_{rank}.bin"},
    success=["{n + 1} done"],
)
served = asc.Pipeline("served")
served.serve(first, {"x": served.queue("xs", depth=4), "y": served.queue("ys")})
