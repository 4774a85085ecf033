"""Counts of ranks and cores that the host accepts and that fail get a warning, which its help ends."""

import re

import pytest
from cli.calling import ascgen
from support import write_kernel

from ascgen.driver.probing.constraints import fit

PAIRS = """
SEEN = asc.flags(16)

@asc.kernel(cores=1)
def k():
    asc.signal(SEEN.at({0})[{1}], asc.epoch())
    asc.wait_until(SEEN[{0} if {1} else 0] >= 0)

@k.case()
def two(rng):
    return asc.Case([{{}}, {{}}])
"""
TILES = """
N = asc.dim("n", max=400, multiple_of=8)

@asc.kernel(cores=4, sync="auto")
def k(y: asc.Out[asc.i32, N]):
    a = asc.buffer(asc.i32, 8)
    asc.fill(a, 1)
    for start in range(asc.core() * 8, N, {} * 8):
        asc.copy(y[start : start + 8], a)
"""
SPLIT = """
@asc.kernel(cores=4, sync="auto")
def k(y: asc.Out[asc.i32, 12, 8]):
    a = asc.buffer(asc.i32, 8)
    share = 12 // asc.CORES
    asc.fill(a, 1)
    for r in range(share):
        asc.copy(y[asc.core() * share + r], a)
"""
LIMITED = {
    "pairs": (PAIRS.format("asc.rank() ^ 1", 0), "asc.RANKS % 2 == 0"),
    "two ranks": (PAIRS.format("1 - asc.rank()", 0), "asc.RANKS == 2"),
    "a flag for each rank": (
        PAIRS.format("asc.rank()", "asc.rank()"),
        "asc.RANKS <= 16",
    ),
    "pairs, with a flag for each": (
        PAIRS.format("asc.rank() ^ 1", "asc.rank()"),
        "asc.RANKS % 2 == 0, asc.RANKS <= 16",
    ),
    "a fixed stride": (TILES.format(4), "asc.CORES == 4"),
    "equal shares": (SPLIT, "12 % asc.CORES == 0"),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", LIMITED)
def test_the_constraint_in_the_help_ends_the_warning(tmp_path, name):
    text, constraint = LIMITED[name]
    status, out, err = ascgen("check", write_kernel(tmp_path, text))
    assert status == 0 and "1 warning" in out and err.startswith("warning[")
    assert f"add asc.constrain({constraint})\n" in err
    fixed = write_kernel(tmp_path, f"asc.constrain({constraint})\n{text}")
    status, _, err = ascgen("check", "--strict", fixed)
    assert (status, err) == (0, "")


ROOTED = """
READY = asc.flags(1)

@asc.kernel(cores=1)
def k(root: asc.i32):
    if asc.rank() == root:
        for peer in range(asc.RANKS):
            asc.signal(READY.at(peer)[0], asc.epoch())
    asc.wait_until(READY[0] >= asc.epoch())
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    "text", [TILES.format("asc.CORES"), ROOTED], ids=["cores", "root"]
)
def test_a_kernel_for_any_count_gets_no_warning(tmp_path, text):
    status, _, err = ascgen("check", write_kernel(tmp_path, text))
    assert (status, err) == (0, "")


OTHER = """
@asc.kernel(cores=1)
def other(y: asc.Out[asc.i32, 1]):
    y[0] = 1
"""


@pytest.mark.slow
def test_a_constraint_that_would_refuse_another_kernel_becomes_a_requirement(tmp_path):
    text = TILES.format(4) + OTHER
    err = ascgen("check", write_kernel(tmp_path, text)).err
    [line] = re.findall(r"start it with (asc.require\(asc.CORES == 4, .*)", err)
    text = text.replace("    a = asc.buffer", f"    {line}\n    a = asc.buffer")
    status, _, err = ascgen("check", "--strict", write_kernel(tmp_path, text))
    assert (status, err) == (0, "")


@pytest.mark.parametrize(
    "passed, wanted",
    [
        ({2, 3, 4, 5, 6, 7, 8}, "n >= 2"),
        ({2, 3, 4}, "n >= 2 and n <= 4"),
        ({1, 2, 4, 8}, "n & (n - 1) == 0"),
        ({2, 4, 8}, "n & (n - 1) == 0 and n >= 2"),
        ({3, 6}, "n % 3 == 0"),
        ({2, 7}, "(n == 2) | (n == 7)"),
    ],
)
def test_a_condition_tells_the_counts_apart(passed, wanted):
    text = fit(passed, set(range(1, 9)) - passed, []).spelled("n", " and ")
    assert text == wanted
    assert {n for n in range(1, 9) if eval(text, {"n": n})} == passed
