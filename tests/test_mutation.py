"""Broken sync in the examples gets noticed, and the tool that shows it can be trusted."""

import importlib
import re
import subprocess
import sys

import pytest
from support import EXAMPLES, ROOT, write_kernel

TOOLS = ROOT / "tools"

HAND_OVER = """
@asc.kernel(cores=2)
def hand_over(y: asc.Out[asc.i32, 1]):
    count = asc.workspace(asc.i32, 2, 16)
    if asc.core() == 0:
        count[0, 0] = 42
        asc.flush(count[0, 0])
    asc.sync_cores()
    if asc.core() == 1:
        y[0] = count[0, 0]

@hand_over.case()
def two_cores(rng):
    return asc.Case({}, {"y": np.int32([42])})
"""
TWICE = """
@asc.kernel(cores=1)
def move(x: asc.In[asc.i32, 8], y: asc.PartialOut[asc.i32, 8], wanted: asc.i32):
    row = asc.buffer(asc.i32, 8)
    if wanted:
        asc.copy(row, x)
        asc.sync(asc.MTE2, asc.MTE3)
        asc.sync(asc.MTE2, asc.MTE3)
        asc.copy(y, row)

@move.case()
def counting(rng):
    x = np.arange(8, dtype=np.int32)
    return asc.Case({"x": x, "wanted": 1}, {"y": x})
"""
VERDICT = """
FLAGS = asc.flags(2)

@asc.kernel(cores=1)
def refuse():
    verdict = 1
    if asc.rank() == 1:
        asc.wait_until(FLAGS[1] >= 1)
        verdict = FLAGS[0]
    elif asc.epoch() == 1:
        asc.signal(FLAGS.at(1)[0], verdict)
        asc.signal(FLAGS.at(1)[1], 1)
    asc.require(verdict == 0, "refused")

@refuse.case()
def on_both_ranks(rng):
    return asc.Case([{}, {}], {}, error="refused")
"""
# Its one case never comes to the sync.
WEAK = (
    TWICE.replace("        asc.sync(asc.MTE2, asc.MTE3)\n", "", 1)
    .replace('"wanted": 1', '"wanted": 0')
    .replace('{"y": x}', "{}")
)


@pytest.fixture(scope="module")
def mutate():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(TOOLS)
        return importlib.import_module("mutate")


@pytest.fixture
def verdicts(mutate, tmp_path, capsys):
    """The exit status for a kernel's text, and the verdict for each line and change."""

    def run(text):
        status = mutate.main([str(write_kernel(tmp_path, text))])
        lines = re.findall(r":(\d+): \w+, (.*?): (.*)", capsys.readouterr().out)
        return status, {(int(line), change): verdict for line, change, verdict in lines}

    return run


@pytest.mark.slow
def test_a_seeded_sample_has_no_unexplained_survivor(mutate, capsys):
    status = mutate.main(["--sample", "10", "--seed", "1"])
    out = capsys.readouterr().out
    assert status == 0 and re.search(r"^10 mutants: .* 0 unexplained$", out, re.M), out


@pytest.mark.slow
def test_jobs_change_nothing(mutate, capsys):
    words = [str(EXAMPLES / "ring.py"), "--sample", "8"]
    assert mutate.main(words) == 0
    command = [sys.executable, TOOLS / "mutate.py", *words, "--jobs", "2"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert (done.returncode, done.stdout) == (0, capsys.readouterr().out)


def test_flushes_and_core_syncs_are_mutated(verdicts):
    status, found = verdicts(HAND_OVER)
    assert status == 0
    for change in "remove", "move up", "retarget to the next index":
        assert found[8, change] == "reported (stale-cache)"
    for change in "remove", "move up", "move down", "retarget to this core alone":
        assert found[9, change].startswith("reported")


def test_a_repeated_sync_is_proved_needless(verdicts):
    status, found = verdicts(TWICE)
    assert status == 0
    assert found[8, "remove"] == "proved (all that was ordered still is)"


def test_a_weak_case_leaves_survivors_that_nothing_proves(verdicts):
    status, found = verdicts(WEAK)
    proved = {change for (_, change), verdict in found.items() if "proved" in verdict}
    assert status == 1 and found[8, "remove"].startswith("unexplained")
    assert len(found) == 7 and proved == {"retarget to destination S"}


def test_an_expected_error_that_misses_a_rank_is_noticed(verdicts):
    assert verdicts(VERDICT)[1][12, "remove"].startswith("differs")


def test_a_kernel_that_fails_already_is_refused(mutate, tmp_path, capsys):
    path = write_kernel(tmp_path, TWICE.replace('"y": x', '"y": x + 1'))
    assert mutate.main([str(path)]) == 2
    assert "fails before any mutation: wrong-value" in capsys.readouterr().err


@pytest.mark.slow
def test_each_listed_reason_belongs_to_a_mutant(mutate):
    every = mutate.every_mutant([str(path) for path in sorted(EXAMPLES.glob("*.py"))])
    assert mutate.reasons()
    assert set(mutate.reasons()) <= {(each.site, each.change) for each in every}
