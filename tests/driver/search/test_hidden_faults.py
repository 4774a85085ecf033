"""Faults that further launches hide, or that only a product of dims shows."""

import shlex

import pytest
from cli.calling import ascgen
from driver.search.searched import check, clean, findings

pytestmark = pytest.mark.slow

GREETING = """
HELLO = asc.flags(1)
asc.constrain(asc.RANKS == 2)

@asc.kernel(cores=1)
def greet(y: asc.Out[asc.i32, 1]):
    if asc.rank() == 1:
        asc.wait_until(HELLO[0] >= 1)
    elif asc.epoch() == 2:
        asc.signal(HELLO.at(1)[0], 1)
    asc.store(y[0], 1)

@greet.case()
def pair(rng):
    return asc.Case([{}, {}], {"y": np.int32([1])})
"""
# It leaves out a last tile of one element. Data chooses an index, so no dim gets smaller.
FLAT = """
A, B = asc.dim("a"), asc.dim("b")

@asc.kernel(cores=1, sync="auto")
def pick(x: asc.In[asc.i32, 2, A, B], at: asc.In[asc.i32, 1], y: asc.PartialOut[asc.i32, A, B]):
    tile = asc.buffer(asc.i32, 512)
    source, target = x[at[0]].reshape(A * B), y.reshape(A * B)
    for start in range(0, A * B - 1, 512):
        size = min(512, A * B - start)
        asc.copy(tile[:size], source[start : start + size])
        asc.copy(target[start : start + size], tile[:size])

@pick.case(shape=[(1, 4), (6, 10)])
def grid(rng, shape):
    x = np.arange(2 * shape[0] * shape[1], dtype=np.int32).reshape(2, *shape)
    return asc.Case({"x": x, "at": np.int32([1])}, {"y": x[1]})
"""


def test_a_launch_that_needs_a_later_one_of_its_peer_is_a_deadlock():
    (found,) = findings(GREETING)
    assert (found["severity"], found["code"]) == ("error", "deadlock")
    assert "a later launch of another rank" in check(GREETING).err
    assert ascgen(*shlex.split(found["replay"])[1:]).status == 1
    clean(GREETING.replace("epoch() == 2", "epoch() == 1"))


def test_the_product_of_the_dims_gets_one_past_a_tile():
    clean(FLAT, "--effort", 0)
    (found,) = findings(FLAT)
    assert (found["severity"], found["code"]) == ("error", "wrong-value")
    clean(FLAT.replace("A * B - 1", "A * B"))
