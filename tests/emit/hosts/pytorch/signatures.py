"""Kernels with every kind of parameter and size, and with names that Python or torch owns."""

import ascgen as asc

T = asc.dtype_var("T", asc.f32, asc.i32)
N, M = asc.dim("n", max=1000), asc.dim("lambda")
ROOM = asc.dim("room", default=asc.max(asc.align_up(N, 4), 2))


@asc.kernel(cores=1)
def lengths(offsets: asc.In[asc.i32, N + 1], y: asc.Out[asc.i32, ROOM]):
    '''A "docstring" with """ and \\N, and a backslash at its end \\'''
    for i in range(ROOM):
        y[i] = offsets[i + 1] - offsets[i] if i < N else -1


@asc.kernel(cores=1)
def iota(y: asc.Out[T, N], first: T):
    for i in range(N):
        y[i] = first + i


@asc.kernel(cores=1)
def add_to(total: asc.InOut[asc.f32, N], x: asc.In[asc.f32, N], times: asc.i8):
    for i in range(N):
        total[i] = total[i] + x[i] * times


@asc.kernel(cores=1)
def present(
    y: asc.Out[asc.i64, 2],
    x: asc.In[asc.i64, 1],
    bias: asc.In[asc.f32, M] | None = None,
    echo: asc.Out[asc.i64, 1] | None = None,
):
    y[0] = 0
    if bias is not None:
        y[0] = 1
    y[1] = M
    if echo is not None:
        echo[0] = x[0]


@asc.kernel(cores=1)
def close(
    torch: asc.In[asc.i64, 1],
    self: asc.i64,
    行: asc.u64,
    _o: asc.u8,
    inf: asc.i16,
    turn: asc.i32,
    new: asc.Out[asc.i64, 1],
):
    new[0] = torch[0] + self + 行 + _o + inf + turn


@asc.kernel(cores=1)
def count(x: asc.In[asc.i64, 1], y: asc.Out[asc.i64, 1]):
    y[0] = x[0] + asc.epoch()


@asc.kernel(cores=1)
def flip(x: asc.In[asc.bool, N], y: asc.Out[asc.bool, N], on: asc.bool):
    for i in range(N):
        y[i] = not x[i] if on else x[i]


@asc.kernel(cores=1)
def last(x: asc.In[asc.i64, N], y: asc.Out[asc.i64, 1]):
    kept = asc.workspace(asc.i64, 64 * N + 1)
    kept[0] = 0
    for i in range(N):
        kept[0] = x[i]
    y[0] = kept[0]
