"""Cases that expect a requirement to fail are varied too, and their input may stop being bad."""

import shlex

import pytest
from cli.calling import ascgen
from driver.search.searched import check, clean, findings

pytestmark = pytest.mark.slow

GATHER = """
N, ROWS = asc.dim("n", min=1, max=64), asc.dim("rows", min=1, max=64)

@asc.kernel(cores=1, sync="auto")
def gather(table: asc.In[asc.i32, ROWS], ids: asc.In[asc.i32, N], y: asc.Out[asc.i32, N]):
    for i in range(N):
        asc.require(0 <= ids[i] < ROWS, "no such row")
    for i in range(N):
        asc.store(y[i], table[ids[i]])

def inputs(rng, n, rows):
    return {"table": np.arange(rows, dtype=np.int32), "ids": rng.integers(rows, size=n, dtype=np.int32)}

@gather.case(n=asc.only(8))
def good(rng, n):
    given = inputs(rng, n, 8)
    return asc.Case(given, {"y": given["ids"]})
"""
LAST_ID = """
@gather.case(n=[8], rows=[8])
def bad(rng, n, rows):
    given = inputs(rng, n, rows)
    given["ids"][-1] = 20
    return asc.Case(given, error="no such row")
"""
CHECKS_ALL = "range(N):\n        asc.require"
WHOLE_TILES = GATHER.replace(CHECKS_ALL, CHECKS_ALL.replace("N", "N // 4 * 4"))
# It clips a bad id and reports it last, unless it is the first.
CLIPS = GATHER.replace(
    'asc.require(0 <= ids[i] < ROWS, "no such row")', "pass"
).replace(
    "table[ids[i]])",
    """table[min(ids[i], ROWS - 1)])
    for i in range(1, N):
        asc.require(ids[i] < ROWS, "no such row")""",
)
ANY_ID = """
@gather.case()
def bad(rng):
    given = inputs(rng, 64, 8)
    given["ids"][rng.integers(64)] = 8
    return asc.Case(given, error="no such row", certain=True)
"""
# With an odd rank count, the last rank is not told that rank 0 has stopped.
TELLS_PAIRS = """
VERDICT = asc.flags(1)

@asc.kernel(cores=1)
def agree(x: asc.In[asc.i32, 1], y: asc.Out[asc.i32, 1]):
    if asc.rank() == 0:
        for peer in range(asc.RANKS // 2 * 2 if x[0] < 0 else asc.RANKS):
            asc.signal(VERDICT.at(peer)[0], 2 * asc.epoch() + (x[0] < 0))
    asc.wait_until(VERDICT[0] >= 2 * asc.epoch())
    asc.require(x[0] >= 0, "negative")
    asc.store(y[0], 1)

@agree.case(ranks=[2], value=asc.only(1, -1))
def either(rng, ranks, value):
    given = [{"x": np.int32([value])}] * ranks
    if value < 0:
        return asc.Case(given, error="negative")
    return asc.Case(given, {"y": np.int32([1])})
"""


@pytest.mark.parametrize(
    ("text", "code", "smallest"),
    [
        (WHOLE_TILES + LAST_ID, "out-of-bounds", "bad(n=9, rows=8)"),
        (CLIPS + ANY_ID, "wrong-value", "bad(); edges=low"),
        (TELLS_PAIRS, "deadlock", "either(ranks=3, value=-1)"),
    ],
    ids=["out of bounds", "accepted", "a hang"],
)
def test_a_fault_with_bad_input_is_found_replayed_and_pasted(text, code, smallest):
    clean(text, "--effort", 0)
    first = findings(text)[0]
    assert (first["severity"], first["code"]) == ("error", code)
    words = shlex.split(first["replay"])[1:]
    assert words[3].startswith(smallest)
    status, _, err = ascgen(*words)
    assert status == 1 and first["message"] in err
    pasted = check(text + first["paste"], "--effort", 0)
    assert f"error[{code}]" in pasted.err and "case: found()" in pasted.err


def test_an_id_that_is_good_in_a_larger_table():
    out = clean(GATHER + LAST_ID)
    assert "bad input" in out and "whose input may no longer be bad" in out


def test_a_launch_that_is_accepted_counts_only_if_the_case_is_certain():
    out = clean(CLIPS + ANY_ID.replace(", certain=True", ""))
    assert "whose input may no longer be bad" in out


def test_data_that_is_only_likely_to_be_bad():
    case = """
@gather.case()
def bad(rng):
    given = inputs(rng, 64, 8) | {"ids": rng.integers(16, size=64, dtype=np.int32)}
    return asc.Case(given, error="no such row")
"""
    assert "whose input may no longer be bad" in clean(GATHER + case)


def test_nonsense_in_a_case_whose_size_is_refused():
    """At an even size the kernel goes on, with ids that nobody meant it to read."""
    text = GATHER.replace('0 <= ids[i] < ROWS, "no such row"', 'N % 2 == 0, "odd"')
    text += """
@gather.case(n=[3])
def bad(rng, n):
    return asc.Case(inputs(rng, n, 8) | {"ids": np.full(n, -1, np.int32)}, error="odd")
"""
    assert "whose input may no longer be bad" in clean(text)


def test_data_that_is_bad_on_only_some_ranks_breaks_a_uniform_requirement():
    text = """
HERE = asc.flags(1)
asc.constrain(asc.RANKS == 2)

@asc.kernel(cores=1)
def meet(x: asc.In[asc.i32, 1], y: asc.Out[asc.i32, 1]):
    asc.require(x[0] == 0, "not zero", uniform=True)
    asc.signal(HERE.at(1 - asc.rank())[0], asc.epoch())
    asc.wait_until(HERE[0] >= asc.epoch())
    asc.store(y[0], 1)

@meet.case()
def good(rng):
    return asc.Case([{"x": np.int32([0])}] * 2, {"y": np.int32([1])})

@meet.case()
def bad(rng):
    x = rng.integers(10**6, size=(2, 1), dtype=np.int32)
    return asc.Case([{"x": own} for own in x], error="not zero")
"""
    assert "whose input may no longer be bad" in clean(text)


@pytest.mark.parametrize(
    "case",
    [
        'asc.Case(inputs(rng, 99, 8), error="must be at most 64")',
        'asc.Case(inputs(rng, 4, 8), {"y": np.int32([9] * 4)}, error="wrong-value")',
    ],
    ids=["by the host", "by the comparison"],
)
def test_other_errors_are_not_searched(case):
    out = clean(f"{GATHER}\n@gather.case()\ndef bad(rng):\n    return {case}\n")
    assert "bad (its errors come from no asc.require)" in out
