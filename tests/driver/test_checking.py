"""`build` knows all that `check` knows, and neither calls something checked that was not."""

import json

import pytest
from cli.calling import BUMP, ascgen
from support import write_kernel

from ascgen.analysis.one_core.budget import TooComplex
from ascgen.driver.running import generated_inputs

# The faults that one case under one schedule does not show.
HIDDEN = {
    "in a later case": ("wrong-value", BUMP.replace("x + 1", "x + 1 + (n == 9)")),
    "at a boundary size": (
        "out-of-bounds",
        BUMP.replace(
            "asc.copy(y, row)", "asc.copy(y, row)\n    asc.copy(row[:0], x[1:1])"
        ),
    ),
}

SUSPECT = """
@asc.kernel(cores=1)
def k(x: asc.In[asc.i32, 8], y: asc.Out[asc.i32, 8]):
    row = asc.buffer(asc.i32, 8)
    asc.copy(row, x)
    if x[0] * x[0] % 4 != 2:  # true of every square
        asc.sync(asc.MTE2, asc.MTE3)
    asc.copy(y, row)

@k.case()
def ascending(rng):
    x = np.arange(8, dtype=np.int32)
    return asc.Case({"x": x}, {"y": x})
"""
PICK = """
T = asc.dtype_var("T", asc.i32, asc.f32)

@asc.kernel(cores=1)
def k(x: asc.In[T, 4], at: asc.In[asc.i32, 1], y: asc.Out[T, 1]):
    asc.require(at[0] < 4, "too far")
    y[0] = x[at[0]]
"""
CASE = """
@k.case()
def one(rng):
    return asc.Case({{"x": np.int32([5, 6, 7, 8]), "at": np.int32([{}])}}, {})
"""
NEVER_HOLDS = """
N = asc.dim("n", max=8)

@asc.kernel(cores=1)
def k(x: asc.In[asc.i32, N]):
    asc.require(N > 8, "too short")
"""
AHEAD = """
TURN, SEEN = asc.flags(1), asc.flags(1)
asc.constrain(asc.RANKS == 2)

@asc.kernel(cores=1)
def k(lead: asc.Out[asc.i64, 1]):
    peer = 1 - asc.rank()
    asc.signal(TURN.at(peer)[0], asc.epoch())
    lead[0] = asc.wait_until(TURN[0] >= asc.epoch()) - asc.epoch()
"""
DOUBTS = {
    "a later value": (
        "unchecked",
        "this wait may give a later value, and k never ran with that",
        AHEAD,
    ),
    "a later value, and a case that cannot judge it": (
        "unchecked",
        "this wait may give a later value, and k never ran with that",
        AHEAD + "\n@k.case()\ndef idle(rng):\n    return asc.Case([{}, {}])\n",
    ),
    "a suspect": ("pipe-race", "k may have a race", SUSPECT),
    "no case": ("unchecked", "k never ran", PICK),
    "only a refusal": (
        "unchecked",
        "k never ran",
        PICK + CASE.format(4, "error='far'"),
    ),
    "only a fault": (
        "unchecked",
        "k never ran",
        PICK + CASE.format(-1, "error='out-of-bounds'"),
    ),
    "no size gets through": ("unchecked", "k never ran", NEVER_HOLDS),
    "one dtype": (
        "unchecked",
        "k never ran with T=f32",
        PICK + CASE.format(1, "{'y': [6]}"),
    ),
}


def build(path, *options):
    return ascgen("build", path, "-o", path.parent / "out", *options)


@pytest.mark.parametrize("name", HIDDEN)
def test_build_refuses_what_check_refuses(tmp_path, name):
    code, text = HIDDEN[name]
    path = write_kernel(tmp_path, text)
    checked, built = ascgen("check", path), build(path)
    assert checked.status == built.status == 1
    assert checked.err.startswith(f"error[{code}]") and built.err.startswith(
        checked.err
    )
    assert not (tmp_path / "out").exists()
    assert build(path, "--static").status == 0


def assert_warns(path, code, message):
    status, out, _ = ascgen("check", "--json", path)
    found = [
        (d["severity"], d["code"], d["message"]) for d in json.loads(out)["diagnostics"]
    ]
    assert (status, found) == (0, [("warning", code, message)])
    assert ascgen("check", "--json", "--strict", path)[:2] == (1, out)
    assert ascgen("check", "--strict", path).status == 1
    assert build(path, "--strict").status == 1 and not (path.parent / "out").exists()
    for status, out, err in ascgen("check", path), build(path):
        assert status == 0 and "1 warning" in out
        assert err.startswith(f"warning[{code}]: {message}\n")


@pytest.mark.slow
@pytest.mark.parametrize("name", DOUBTS)
def test_a_doubt_is_a_warning_everywhere_and_fails_when_strict(tmp_path, name):
    code, message, text = DOUBTS[name]
    assert_warns(write_kernel(tmp_path, text), code, message)


ANSWER = """\
    asc.flush()
    asc.signal(SEEN.at(peer)[0], asc.epoch())
    asc.wait_until(SEEN[0] >= asc.epoch())
"""
ANY_LEAD = """
@k.case()
def two(rng):
    return asc.Case([{}, {}], {"lead": [0]}, atol=1)
"""


@pytest.mark.parametrize("more", [ANSWER, ANY_LEAD])
def test_an_answer_or_a_case_settles_the_value_of_a_wait(tmp_path, more):
    status, _, err = ascgen("check", "--strict", write_kernel(tmp_path, AHEAD + more))
    assert (status, err) == (0, "")


def test_too_many_paths_is_a_warning(tmp_path, monkeypatch):
    def give_up(context, checker):
        raise TooComplex

    monkeypatch.setattr("ascgen.analysis.verdicts.walk_kernel", give_up)
    message = "bump has too many paths to prove anything for all sizes"
    assert_warns(write_kernel(tmp_path, BUMP), "unchecked", message)


def test_a_static_build_warns_of_suspects_but_asks_for_no_case(tmp_path):
    assert build(write_kernel(tmp_path, SUSPECT), "--static", "--strict").status == 1
    assert (
        build(write_kernel(tmp_path, PICK, "pick.py"), "--static", "--strict").status
        == 0
    )


def test_strict_can_stand_in_the_settings(tmp_path):
    path = write_kernel(tmp_path, SUSPECT)
    (tmp_path / "pyproject.toml").write_text("[tool.ascgen]\nstrict = true\n")
    assert ascgen("check", path).status == build(path).status == 1
    assert ascgen("test", path).status == 0


@pytest.mark.slow
@pytest.mark.parametrize("command", ["check", "test", "test -j 2"])
@pytest.mark.parametrize("nothing", ["{}", '{"y": np.ma.masked_all(n)}'])
def test_a_case_that_compares_nothing_has_not_passed(tmp_path, command, nothing):
    text = BUMP.replace('{"y": x + 1}', f'{{"y": x + 1}} if n == 3 else {nothing}')
    status, out, _ = ascgen(*command.split(), write_kernel(tmp_path, text))
    assert status == 0 and ": 1 case passed" in out
    assert "1 case ran with no report, but compared no output" in out


LONG = """
N = asc.dim("n")

@asc.kernel(cores=2)
def k(y: asc.InOut[asc.i32, asc.CORES, 16]):
    i = 0
    {}
        asc.store(y[asc.core(), 0], 1, atomic="add")
        {}
"""
LOOPS = {
    "for": ("for j in range(N):", "pass"),
    "for, with an exit": ("for j in range(N):", "if j < 0: break"),
    "while": ("while i < N:", "i += 1"),
    "while, with an exit": ("while True:", "i += 1\n        if i >= N: break"),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", LOOPS)
def test_a_generated_launch_is_stopped_when_its_budget_is_spent(
    tmp_path, monkeypatch, name
):
    monkeypatch.setattr(generated_inputs, "_BUDGET", 5000)
    status, out, err = ascgen(
        "check", write_kernel(tmp_path, LONG.format(*LOOPS[name]))
    )
    assert (status, err) == (0, "")
    assert "reached the limit of work: k(n=1048576)" in out


HEAVY = """
N = asc.dim("n", min=600, max=600)

@asc.kernel(cores=1, sync="auto")
def k(table: asc.InOut[asc.f32, 64, 2], sums: asc.InOut[asc.f32, 32768]):
    column, wide = asc.buffer(asc.f32, 64, 1), asc.buffer(asc.f32, 32768)
    mask, count = asc.buffer(asc.u8, 4096), asc.workspace(asc.i32, 1)
    asc.fill(wide, 1.0)
    asc.store(count[0], 0)
    for i in range(N):
        {}
"""
WORK = {
    "rows": "asc.copy(column, table[:, :1])",
    "elements": "asc.abs(wide, wide)",
    "a reduction": "total = asc.reduce_max(wide)",
    "a mask": "asc.compare(mask, wide > 0)",
    "atomic adds": "asc.copy(sums, wide, atomic='add')",
    "a counter": "asc.store(count[0], 1, atomic='add'); asc.wait_until(count[0] > i)",
}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["little", *WORK])
def test_a_long_operation_takes_more_of_the_budget(tmp_path, monkeypatch, name):
    monkeypatch.setattr(generated_inputs, "_BUDGET", 5000)
    work = WORK.get(name, "asc.abs(wide[:8], wide[:8])")
    status, out, _ = ascgen("check", write_kernel(tmp_path, HEAVY.format(work)))
    assert status == 0
    assert ("reached the limit of work: k(n=600)" in out) == (name in WORK)


@pytest.mark.slow
@pytest.mark.parametrize("inner", ["pass", "for j in range(2): pass"])
def test_the_budget_hides_no_endless_loop_at_a_small_size(tmp_path, monkeypatch, inner):
    monkeypatch.setattr(generated_inputs, "_BUDGET", 500)
    monkeypatch.setattr("ascgen.sim.units.loops.MAX_STEPS", 1 << 18)
    text = LONG.format("while i != N:", f"i += 2\n        {inner}")
    status, _, err = ascgen("check", write_kernel(tmp_path, text))
    assert status == 1 and "error[deadlock]" in err and "k(n=1)" in err


def test_the_least_size_that_a_dim_allows_is_small(tmp_path, monkeypatch):
    monkeypatch.setattr(generated_inputs, "_BUDGET", 500)
    monkeypatch.setattr("ascgen.sim.units.loops.MAX_STEPS", 1 << 18)
    text = LONG.format("while i != N:", "i += 32").replace('"n"', '"n", multiple_of=16')
    status, _, err = ascgen("check", write_kernel(tmp_path, text))
    assert status == 1 and "error[deadlock]" in err and "k(n=16)" in err


ON_RANKS = """
asc.constrain({})

@asc.kernel(cores=1, ranks_per_server={})
def k(y: asc.Out[asc.i32, 2]):
    y[0] = {}
"""


@pytest.mark.parametrize(
    "constraint, per_server, value, ranks",
    [
        ("asc.RANKS == 2", None, "1", 2),
        ("asc.RANKS <= 64", 4, "1", 4),
        ("asc.RANKS == 6", None, "asc.rank()", 6),
        ("asc.RANKS > 8", None, "asc.rank()", 9),
        ("asc.RANKS % 16 == 0", None, "asc.rank()", 16),
    ],
)
def test_a_generated_launch_has_as_many_ranks_as_the_kernel_needs(
    tmp_path, constraint, per_server, value, ranks
):
    text = ON_RANKS.format(constraint, per_server, value)
    status, _, err = ascgen("check", write_kernel(tmp_path, text))
    assert status == 1 and "does not write y[1]" in err and f"k(ranks={ranks})" in err


NO_ANSWER = """
asc.constrain(asc.RANKS == 2)

@asc.kernel(cores=1)
def k(s: asc.Shared[asc.i32, 2, 16], y: asc.Out[asc.i32, 1]):
    peer = 1 - asc.rank()
    asc.signal(s[0, 0], 100)
    asc.wait_until(s.at(peer)[0, 0] == 100)
    y[0] = s.at(peer)[1, 0]
"""


def test_a_kernel_with_only_a_shared_tensor_is_launched_several_times(tmp_path):
    status, _, err = ascgen("check", write_kernel(tmp_path, NO_ANSWER))
    assert status == 1 and "error[rank-race]" in err
    assert "a generated test input, launch 2" in err
