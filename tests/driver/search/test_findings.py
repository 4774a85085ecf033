"""Each kind of fault that the listed cases miss, and how a finding is repeated."""

import shlex

import pytest
from cli.calling import COMMAND, ascgen, spawn
from driver.search import searched
from driver.search.searched import check, clean, findings
from support import shared

from ascgen.driver.search import searching

pytestmark = pytest.mark.slow

BOTH_LARGE = """
A, B = asc.dim("a", min=1, max=40), asc.dim("b", min=1, max=40)

@asc.kernel(cores=1, sync="auto")
def last(x: asc.In[asc.i32, A, B], y: asc.Out[asc.i32, 1]):
    asc.store(y[0], x.reshape(A * B)[min(A * B, 1536) - 1])

@last.case(shape=[(2, 3)])
def grid(rng, shape):
    x = np.arange(np.prod(shape), dtype=np.int32).reshape(shape)
    return asc.Case({"x": x}, {"y": x[-1, -1:]})
"""
PAIRS = """
SEEN = asc.flags(1)

@asc.kernel(cores=1)
def pair(y: asc.Out[asc.i32, 1]):
    asc.signal(SEEN.at(asc.rank() ^ 1)[0], asc.epoch())
    asc.wait_until(SEEN[0] >= asc.epoch())
    asc.store(y[0], 1)

@pair.case(count=[2, 4])
def even(rng, count):
    return asc.Case([{}] * count, {"y": np.int32([1])})
"""
SCATTER = """
@asc.kernel(cores=2, sync="auto")
def mark(ids: asc.In[asc.i32, 2], y: asc.PartialOut[asc.i32, 4096, 8]):
    row = asc.buffer(asc.i32, 8)
    asc.fill(row, 1)
    asc.copy(y[ids[asc.core()]], row)

@mark.case()
def some(rng):
    ids, y = rng.integers(4096, size=2).astype(np.int32), np.ma.masked_all((4096, 8), np.int32)
    y[ids] = 1
    return asc.Case({"ids": ids}, {"y": y})
"""
# The wrong line needs two numbers in the data and one in a scalar.
NESTED = """
@asc.kernel(cores=1, sync="auto")
def deep(x: asc.In[asc.i32, 4], y: asc.Out[asc.i32, 1], key: asc.i32):
    result = x[0]
    if x[1] == 7001:
        if key == 345:
            if x[2] == 52:
                result = -1
    asc.store(y[0], result)

@deep.case(key=[1])
def numbers(rng, key):
    x = rng.integers(10_000, size=4, dtype=np.int32)
    return asc.Case({"x": x, "key": key}, {"y": x[:1]})
"""
SUSPECT = """
@asc.kernel(cores=1)
def move(x: asc.In[asc.i32, 8], y: asc.Out[asc.i32, 8]):
    row = asc.buffer(asc.i32, 8)
    asc.copy(row, x)
    if x[3] * 2 - x[4] != 90001:
        asc.sync(asc.MTE2, asc.MTE3)
    asc.copy(y, row)

@move.case(bias=[5])
def numbers(rng, bias):
    x = np.int32([1, 2, 3, bias, bias, 6, 7, 8])
    return asc.Case({"x": x}, {"y": x})
"""
FAULTS = {
    "a floor for a ceiling": (searched.FLOOR, "uninitialized", "rows(n=33)"),
    "negative data": (searched.LARGEST, "wrong-value", "normal(n=40); edges=low"),
    "a credit too many": (searched.FIVE_SLOTS, "rank-race", "6 * rows()"),
    "a size that changes": (searched.COUNT_BY_SIZE, "deadlock", "counts(n="),
    "an epoch for each kernel": (searched.OWN_EPOCHS, "rank-race", "case(); case[2]()"),
    "all dims large": (BOTH_LARGE, "wrong-value", "grid(shape=(39, 40))"),
    "an odd rank count": (PAIRS, "out-of-bounds", "even(count=1)"),
    "a repeated id": (SCATTER, "core-race", "some(); edges="),
    "nested branches": (NESTED, "wrong-value", "numbers(key=345); edges=("),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_found_shrunk_replayed_and_pasted(fault):
    text, code, smallest = FAULTS[fault]
    first = findings(text, name="my kernel.py")[0]
    assert (first["severity"], first["code"]) == ("error", code)
    command, *words = shlex.split(first["replay"])
    assert command == "ascgen" and words[3].startswith(smallest)
    status, _, err = ascgen(*words)
    assert status == 1 and first["message"] in err and first["paste"] in err
    pasted = check(text + "\n" + first["paste"], "--effort", 0)
    assert pasted.status == 1 and f"error[{code}]" in pasted.err
    assert "1 of" in pasted.out and "case: found()" in pasted.err


def test_a_sequence_outlasts_a_large_modulus():
    text = searched.FIVE_SLOTS.replace("5 *", "100 *").replace("- 6", "- 101")
    assert "case: 101 * rows()" in check(text).err


def test_without_the_search_the_summary_says_so():
    assert "no search, because the effort is 0" in clean(searched.FLOOR, "--effort", 0)


def test_the_command_works_in_a_shell_and_passes_after_the_fix():
    command = findings(searched.FLOOR, name="it's.py")[0]["replay"]
    command = command.replace("ascgen", shlex.join(COMMAND), 1)
    assert spawn("sh", "-c", command).status == 1
    check(searched.CEILING, "--effort", 0, name="it's.py")
    status, out, _ = spawn("sh", "-c", command)
    assert status == 0 and "no error in the replay" in out


def test_a_suspect_becomes_an_error():
    (found,) = findings(SUSPECT)
    assert (found["severity"], found["code"]) == ("error", "pipe-race")


def test_a_token_from_the_host_gets_a_warning_about_graphs():
    status, _, err = check(searched.TOKEN)
    assert status == 0 and err.startswith("warning[rank-race]") and "graph" in err
    first = findings(searched.TOKEN)[0]
    assert "replayed graph" in ascgen(*shlex.split(first["replay"])[1:]).err
    pasted = check(searched.TOKEN + first["paste"], "--effort", 0)
    assert pasted.status == 1 and "case: found()" in pasted.err
    clean(searched.TOKEN.replace("y, token)", "y, asc.epoch())"))


def test_build_searches_unless_it_is_static():
    check(searched.FLOOR, "--effort", 0)
    assert ascgen("build", "kernel.py").status == 1
    assert ascgen("build", "kernel.py", "--static").status == 0


@pytest.mark.parametrize("text", [searched.OWN_EPOCHS, searched.TOKEN])
def test_several_processes_print_the_same(text, monkeypatch):
    monkeypatch.setattr(searching, "WORK", 5000)
    assert check(text, "--effort", 2, "-j", 2) == check(text, "--effort", 2)


def test_the_effort_is_a_setting(tmp_path):
    (tmp_path / "pyproject.toml").write_text("[tool.ascgen]\neffort = 0\n")
    assert check(searched.FLOOR).status == 0
    assert check(searched.FLOOR, "--effort", 1).status == 1
    assert "--effort must be from 0" in check(searched.FLOOR, "--effort", -1).err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rows(n=", "--replay takes a text such as"),
        ("rows(n=print(1))", "--replay takes a text such as"),
        ("rows(n=listed[9])", "--replay takes a text such as"),
        ("other()", "the case functions are rows"),
        ("rows()", "rows takes n"),
        ("rows(n=1); edges=odd", "edges must be zero_rows"),
        (
            "rows(n=-1)",
            "in which the case function fails, such as this one: ValueError",
        ),
    ],
)
def test_a_wrong_replay_is_refused(text, message):
    status, _, err = check(searched.CEILING, "--replay", text)
    assert status == 2 and message in err


def test_a_dtype_and_a_size_in_one_tuple_are_replayed_and_pasted():
    text = searched.FLOOR.replace("n=[32, 64]", "both=[(asc.i32, np.int64(32))]")
    text = text.replace("(rng, n):", "(rng, both):\n    n = both[1]")
    first = findings(text)[0]
    assert "rows(both=(asc.i32, 33))" in first["replay"]
    assert ascgen(*shlex.split(first["replay"])[1:]).status == 1
    assert "case: found()" in check(text + first["paste"], "--effort", 0).err


def test_a_partial_function_is_searched_replayed_and_pasted():
    text = "import functools\n" + searched.FLOOR.replace("@pick.case(n=[32, 64])\n", "")
    text = text.replace("(rng, n)", "(rng, n, unused)")
    text += "pick.case(n=[32])(functools.partial(rows, unused=0))\n"
    first = findings(text)[0]
    assert "rows(n=33)" in first["replay"]
    assert ascgen(*shlex.split(first["replay"])[1:]).status == 1
    assert "case: found()" in check(text + first["paste"], "--effort", 0).err


def test_a_wrong_value_at_edge_data_has_advice_on_ties():
    assert "reject them with asc.assume" in check(searched.LARGEST).err
    assert "asc.assume" not in check(BOTH_LARGE).err


def test_a_value_and_a_function_without_a_name_are_replayed_and_pasted():
    text = searched.FLOOR.replace("n=[32, 64]", "n=[32], how=[abs]")
    text = text.replace("(rng, n)", "(rng, n, how)") + "del rows\n"
    first = findings(text)[0]
    assert ascgen(*shlex.split(first["replay"])[1:]).status == 1
    assert "case: found()" in check(text + first["paste"], "--effort", 0).err


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("butterfly_odd_ranks", "error[out-of-bounds]"),
        ("offset_past_2_31", "error[int-overflow]"),
        ("replay_freezes_token", "warning[rank-race]"),
        ("shared_flag_own_epochs", "error[rank-race]"),
        ("size_changes_between_launches", "error[rank-race]"),
        ("three_slots", "error[rank-race]"),
        ("two_dims_overflow", "error[out-of-bounds]"),
        ("zero_row_scale", "error[wrong-value]"),
    ],
)
def test_the_shared_cases(name, code, monkeypatch):
    path = shared("cases", "search", f"{name}.py")
    if "VARIANT" in path.read_text():
        status, _, err = ascgen("check", path)
        assert status == 0 and "which the search made" not in err
    monkeypatch.setenv("VARIANT", "bug")
    assert code in ascgen("check", path).err
