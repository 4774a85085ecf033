"""Kernels whose listed cases pass, and how the tests check them."""

import json

from cli.calling import ascgen
from support import write_kernel

# Data chooses a row of the table, so no boundary sizes run. The last tile is never copied.
FLOOR = """
N = asc.dim("n")

@asc.kernel(cores=1, sync="auto")
def pick(table: asc.In[asc.i32, 4, N], row: asc.In[asc.i32, 1], y: asc.Out[asc.i32, N]):
    tile = asc.buffer(asc.i32, 16)
    for i in range(N // 16):
        size = min(16, N - 16 * i)
        asc.copy(tile[:size], table[row[0], 16 * i : 16 * i + size])
        asc.copy(y[16 * i : 16 * i + size], tile[:size])

@pick.case(n=[32, 64])
def rows(rng, n):
    table, row = rng.integers(99, size=(4, n), dtype=np.int32), rng.integers(4)
    return asc.Case({"table": table, "row": np.int32([row])}, {"y": table[row]})
"""
CEILING = FLOOR.replace("N // 16", "asc.cdiv(N, 16)")

# The running maximum starts at 0, which only negative data shows.
LARGEST = """
N = asc.dim("n", min=1, max=64)

@asc.kernel(cores=1, sync="auto")
def largest(x: asc.In[asc.f32, N], y: asc.Out[asc.f32, 1]):
    row = asc.buffer(asc.f32, N)
    asc.copy(row, x)
    asc.store(y[0], max(0.0, asc.reduce_max(row)))

@largest.case(n=asc.only(40))
def normal(rng, n):
    x = rng.standard_normal(n, np.float32)
    return asc.Case({"x": x}, {"y": x.max(keepdims=True)})
"""

# Rank 1 sends to rank 0 through five slots, and nothing says when a slot is free.
FIVE_SLOTS = """
BOX, SENT, TAKEN = asc.window(asc.i32, 5 * 8), asc.flags(1), asc.flags(1)
asc.constrain(asc.RANKS == 2)

@asc.kernel(cores=1, sync="auto")
def send(x: asc.In[asc.i32, 8], y: asc.Out[asc.i32, 8]):
    row = asc.buffer(asc.i32, 8)
    start = asc.epoch() % 5 * 8
    if asc.rank() == 1:
        asc.copy(row, x)
        asc.wait_until(TAKEN[0] >= asc.epoch() - 6)
        asc.copy(BOX.at(0)[start : start + 8], row)
        asc.signal(SENT.at(0)[0], asc.epoch())
    else:
        asc.wait_until(SENT[0] >= asc.epoch())
        asc.copy(row, BOX[start : start + 8])
        asc.signal(TAKEN.at(1)[0], asc.epoch())
    asc.copy(y, row)

@send.case()
def rows(rng):
    x = rng.integers(99, size=(2, 8), dtype=np.int32)
    return asc.Case([{"x": own} for own in x], {"y": x[1]})
"""
CREDITS = FIVE_SLOTS.replace("asc.epoch() - 6", "asc.epoch() - 5")

_MEET = """
ARRIVED = asc.window(asc.i32, 16)
asc.constrain(asc.RANKS == 2)
"""
# Each launch waits for a count that holds only if n never changes.
COUNT_BY_SIZE = _MEET + """
N = asc.dim("n", min=1, max=9)

@asc.kernel(cores=1, sync="auto")
def meet(x: asc.In[asc.i32, N], y: asc.Out[asc.i32, 1]):
    asc.store(ARRIVED.at(1 - asc.rank())[0], N, atomic="add")
    asc.wait_until(ARRIVED[0] >= asc.epoch() * N)
    asc.store(y[0], N)

@meet.case(n=[4])
def counts(rng, n):
    return asc.Case([{"x": np.zeros(n, np.int32)}] * 2, {"y": np.int32([n])})
"""

_TWO_KERNELS = """
BOX, SENT = asc.window(asc.i32, 2, 8), asc.flags(1)
asc.constrain(asc.RANKS == 2)

@asc.func
def trade(x, y, turn):
    row = asc.buffer(asc.i32, 8)
    asc.copy(row, x)
    asc.copy(BOX.at(1 - asc.rank())[turn % 2], row)
    asc.signal(SENT.at(1 - asc.rank())[0], turn)
    asc.wait_until(SENT[0] >= turn)
    asc.copy(row, BOX[turn % 2])
    asc.copy(y, row)

def traded(rng, **more):
    x = rng.integers(99, size=(2, 8), dtype=np.int32)
    return asc.Case([{"x": own, **more} for own in x], [{"y": own} for own in x[::-1]])
"""
OWN_EPOCHS = _TWO_KERNELS + """
@asc.kernel(cores=1, sync="auto")
def ping(x: asc.In[asc.i32, 8], y: asc.Out[asc.i32, 8]):
    trade(x, y, asc.epoch())

@asc.kernel(cores=1, sync="auto")
def pong(x: asc.In[asc.i32, 8], y: asc.Out[asc.i32, 8]):
    trade(x, y, asc.epoch())

for kernel in ping, pong:
    kernel.case(lambda rng: traded(rng))
"""
TOKEN = _TWO_KERNELS + """
made = []

@asc.kernel(cores=1, sync="auto")
def ping(x: asc.In[asc.i32, 8], y: asc.Out[asc.i32, 8], token: asc.i64):
    trade(x, y, token)

@ping.case()
def numbered(rng):
    made.append(None)
    return traded(rng, token=len(made))
"""


def check(text, *words, name="kernel.py"):
    write_kernel(".", text, name)
    return ascgen("check", name, *words)


def findings(text, *words, name="kernel.py"):
    return json.loads(check(text, "--json", *words, name=name).out)["diagnostics"]


def clean(text, *words):
    """The summary of a file that must get no error and no warning."""
    status, out, err = check(text, "--strict", *words)
    assert (status, err) == (0, ""), err
    return out
