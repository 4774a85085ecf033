"""How the search gets more from its budget: fewer cores, and parameters that let two functions meet."""

import shlex

import pytest
from cli.calling import ascgen
from driver.search import searched
from driver.search.searched import check, clean, findings

from ascgen.driver.search import searching

pytestmark = pytest.mark.slow

# Each core adds up what all have written, so the work grows with the square of their number.
MANY_CORES = """
N = asc.dim("n", min=1)

@asc.kernel(cores=40, sync="auto")
def count(x: asc.In[asc.i32, N], y: asc.Out[asc.i32, 1]):
    marks, row = asc.workspace(asc.i32, asc.CORES), asc.buffer(asc.i32, asc.CORES)
    asc.store(marks[asc.core()], 1)
    asc.sync_cores()
    asc.copy(row, marks)
    total = 0
    for core in range(asc.CORES):
        total += row[core]
    if asc.core() == 0:
        asc.store(y[0], RESULT)

@count.case(n=[8])
def sizes(rng, n):
    return asc.Case({"x": np.zeros(n, np.int32)}, {"y": np.int32([n])})
"""


@pytest.fixture
def small_budget(monkeypatch):
    monkeypatch.setattr(searching, "WORK", 12_000)


def test_few_cores_find_what_the_budget_would_not_reach(small_budget):
    text = MANY_CORES.replace("RESULT", "N + (N % 16 == 15) + total - asc.CORES")
    first = findings(text)[0]
    assert "sizes(n=15)" in first["replay"]
    assert ascgen(*shlex.split(first["replay"])[1:]).status == 1


def test_a_fault_that_needs_fewer_cores_than_the_case_has_is_not_reported(small_budget):
    text = MANY_CORES.replace("RESULT", "min(N, 3 * total)").replace(
        "=1)", "=1, max=120)"
    )
    assert "fewer cores to save work" in clean(text)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("@asc.kernel", "asc.constrain(N <= 4 * asc.CORES)\n@asc.kernel"),
        (
            "    total = 0",
            '    asc.require(N <= 4 * asc.CORES, "too long")\n    total = 0',
        ),
    ],
    ids=["by the host", "by the kernel"],
)
def test_a_size_that_few_cores_refuse_runs_on_all(small_budget, old, new):
    text = MANY_CORES.replace("RESULT", "min(N, 12) + 0 * total").replace(old, new)
    assert "sizes(n=13)" in findings(text)[0]["replay"]


def test_a_case_that_fails_with_few_cores_keeps_its_own(small_budget):
    assert "fewer cores" not in clean(MANY_CORES.replace("RESULT", "N + total - 40"))


def test_a_higher_effort_makes_a_try_that_is_too_long_for_the_default(monkeypatch):
    monkeypatch.setattr(searching, "WORK", 700)
    assert "that a higher --effort makes" in clean(searched.FIVE_SLOTS)
    assert "6 * rows()" in check(searched.FIVE_SLOTS, "--effort", 10).err


def test_parameters_give_two_functions_the_same_fixed_dims():
    text = searched.OWN_EPOCHS.partition("for kernel in")[0]
    text = text.replace(
        "BOX, SENT", 'A, B = asc.dim("a", max=16), asc.dim("b", max=16)\nBOX, SENT'
    )
    text = text.replace("2, 8), asc.flags(1)", "2, 8), asc.flags(1 + A + B)")
    text += """
@ping.case(a=[1])
def pings(rng, a):
    return traded(rng, a=a, b=5)

@pong.case(b=[2])
def pongs(rng, b):
    return traded(rng, a=7, b=b)
"""
    assert "pings(a=7); pongs(b=5)" in check(text).err
    kept = text.replace("b=[2]", "b=asc.only(2)")
    assert "ping with pong on one set of windows" in clean(kept)
    one_epoch = text.replace("asc.epoch()", "asc.epoch(SENT)")
    assert "mixed case functions" in clean(one_epoch)
