"""Mistakes in the examples get noticed, and the tool that shows it can be trusted."""

import importlib
import re
import subprocess
import sys
from collections import Counter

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
SQUARE = """
@asc.kernel(cubes=1, sync="auto")
def square(a: asc.In[asc.i8, 32, 32], y: asc.Out[asc.i32, 2, 16, 32]):
    sums, made = asc.workspace(asc.i32, 2, 16, 32), asc.handoff(asc.FIX, slots=2)
    with asc.on_cube():
        l1 = asc.buffer(asc.i8, 32, 32, at=asc.L1)
        a0 = asc.buffer(asc.i8, 32, 32, at=asc.L0A)
        b0 = asc.buffer(asc.i8, 32, 32, at=asc.L0B)
        acc = asc.buffer(asc.i32, 32, 32, at=asc.L0C)
        asc.copy(l1, a)
        asc.copy(a0, l1)
        asc.copy(b0, l1)
        asc.matmul(acc, a0, b0)
        asc.copy(sums.reshape(32, 32), acc)
        made[0].set()
    with asc.on_vector():
        half = asc.buffer(asc.i32, 16, 32)
        made[0].wait()
        asc.copy(half, sums[asc.core()])
        asc.copy(y[asc.core()], half)

@square.case()
def ones(rng):
    a = np.ones((32, 32), np.int8)
    return asc.Case({"a": a}, {"y": np.full((2, 16, 32), 32, np.int32)})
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


def test_handoffs_and_the_events_of_a_cube_core_are_mutated(verdicts):
    status, found = verdicts(SQUARE)
    assert status == 0
    for line in 12, 14, 15:  # MTE2 to MTE1, MTE1 to M, and M to FIX
        assert found[line, "remove"] == "reported (pipe-race)"
    for change in "move up", "retarget to source M", "retarget to source MTE2":
        assert found[16, change] == "reported (core-race)"
    for change in "remove", "retarget to the next slot":
        assert found[16, change] == "reported (deadlock)"
    for change in "remove", "move down", "skip on the second vector core":
        assert found[19, change].startswith("reported")


def test_a_repeated_sync_is_proved_needless(verdicts):
    status, found = verdicts(TWICE)
    assert status == 0
    assert found[8, "remove"] == "proved (all that was ordered still is)"


def test_a_weak_case_leaves_survivors_that_nothing_proves(verdicts):
    status, found = verdicts(WEAK)
    proved = {change for (_, change), verdict in found.items() if "proved" in verdict}
    assert status == 1 and found[8, "remove"].startswith("unexplained")
    assert len(found) == 7 and proved == {"retarget to destination S"}


def test_a_polling_load_is_work_of_mte2(verdicts):
    text = WEAK.replace("asc.copy(row, x)", "asc.copy(row, x, poll=True)")
    found = verdicts(text)[1]
    proved = {change for (_, change), verdict in found.items() if "proved" in verdict}
    assert proved == {"retarget to destination S"}


def test_an_expected_error_that_misses_a_rank_is_noticed(verdicts):
    assert verdicts(VERDICT)[1][12, "remove"].startswith("differs")


def test_a_kernel_that_fails_already_is_refused(mutate, tmp_path, capsys):
    path = write_kernel(tmp_path, TWICE.replace('"y": x', '"y": x + 1'))
    assert mutate.main([str(path)]) == 2
    assert "fails before any mutation: wrong-value" in capsys.readouterr().err


@pytest.mark.slow
def test_each_listed_reason_belongs_to_a_mutant(mutate, tmp_path):
    sync = mutate.every_mutant(mutate.examples())
    paths = mutate.protocols(tmp_path) + mutate.examples()
    mistakes = mutate.mutant_check.every_mutant(paths, mutate.KINDS)
    names = {(each.site, each.change) for each in sync}
    names |= {(each.site, each.mistake.change) for each in mistakes}
    site_in = mutate.mutant_check.site_in
    names |= {(site_in(each.path, each.site), each.mistake.change) for each in mistakes}
    assert mutate.reasons()
    assert set(mutate.reasons()) <= names


# Mistakes of protocol and size

SWAP = """
N = asc.dim("n", min=1, max=64)
INBOX = asc.window(asc.f32, 2, N + 1)
ARRIVED = asc.flags(1)

@asc.func
def meet(turn):
    asc.signal(ARRIVED.at(1 - asc.rank())[0], turn)
    asc.wait_until(ARRIVED[0] >= turn)

@asc.func
def store(y, row, free):
    asc.copy(y, row)
    free.set()

@asc.kernel(cores=1)
def swap(x: asc.In[asc.f32, N], y: asc.Out[asc.f32, N]):
    row = asc.buffer(asc.f32, 8)
    free = asc.event(asc.MTE3, asc.MTE2)
    free.set()
    side = asc.epoch(INBOX) % 2
    for tile in range(asc.cdiv(N, 8)):
        size = min(8, N - tile * 8)
        free.wait()
        asc.copy(row[:size], x[tile * 8 : tile * 8 + size])
        asc.sync(asc.MTE2, asc.MTE3)
        store(INBOX.at(1 - asc.rank())[side, tile * 8 : tile * 8 + size], row[:size], free)
    asc.barrier()
    meet(asc.epoch())
    for start in range(0, N, 8):
        width = min(8, N - start)
        if width > 0:
            free.wait()
            asc.copy(row[:width], INBOX[side, start : start + width])
            asc.sync(asc.MTE2, asc.MTE3)
            store(y[start : start + width], row[:width], free)
    free.wait()
"""
# Its one listed size is a whole number of tiles. Only expected values show that a tile is left out.
TILED = """
N = asc.dim("n", max=40)

@asc.kernel(cores=1, sync="auto")
def double(x: asc.In[asc.i32, N], y: asc.PartialOut[asc.i32, N]):
    row = asc.buffer(asc.i32, 8)
    for tile in range(asc.cdiv(N, 8)):
        size = min(8, N - tile * 8)
        asc.copy(row[:size], x[tile * 8 : tile * 8 + size])
        asc.add(row[:size], row[:size], row[:size])
        asc.copy(y[tile * 8 : tile * 8 + size], row[:size])

@double.case(n=[16])
def counting(rng, n):
    x = np.arange(n, dtype=np.int32)
    return asc.Case({"x": x}, {"y": 2 * x})
"""


@pytest.fixture(scope="module")
def changed_lines(mutate, tmp_path_factory):
    """For a line of SWAP and a change: the lines of the IR that go, and those that come."""
    path = write_kernel(tmp_path_factory.mktemp("swap"), SWAP)
    subject, source = mutate.mutant_check.subject(str(path)), path.read_text()

    def lines(replacements):
        text = subject.compile(replacements).text
        return Counter(line.split("  @")[0].strip() for line in text.splitlines())

    def changed(text, kind, change):
        line = source[: source.index(text)].count("\n") + 1
        [replacements] = [
            each
            for mistake, each in subject.mistakes.items()
            if (mistake.loc.line, mistake.kind, mistake.change) == (line, kind, change)
        ]
        before, after = lines({}), lines(replacements)
        return sorted((before - after).elements()), list(after - before)

    return changed


@pytest.mark.parametrize(
    ("text", "kind", "change", "new"),
    [
        ("INBOX =", "slot", "axis 0 is shorter", "f32[1, n + 1]"),
        ("INBOX =", "slot", "axis 1 is shorter", "f32[2, n]"),
        ("side =", "slot", "wraps a slot early", "epoch(INBOX) % (2 - 1)"),
        ("side =", "epoch", "the kernel's own epoch", "side = epoch() % 2"),
        ("meet(asc", "epoch", "always the first epoch", "meet(1)"),
        ("asc.signal", "epoch", "the previous epoch", "[0], turn - 1)"),
        ("asc.wait_until", "epoch", "the next epoch", "turn + 1"),
        ("for start", "bound", "start + 1", "range(0 + 1, n, 8)"),
        ("for start", "bound", "stop - 1", "range(0, n - 1, 8)"),
        ("for start", "bound", "stop + 1", "range(0, n + 1, 8)"),
        ("width =", "bound", "left of min + 1", "min(8 + 1, n - start)"),
        ("width =", "bound", "right of min + 1", "min(8, n - start + 1)"),
        ("if width", "bound", ">= for >", "width >= 0"),
        ("for tile", "floor", "// for cdiv", "range(0, n // 8, 1)"),
        ("for start", "floor", "whole tiles only", "range(0, n // 8 * 8, 8)"),
    ],
)
def test_a_mistake_changes_one_line(changed_lines, text, kind, change, new):
    [_], [line] = changed_lines(text, kind, change)
    assert new in line


@pytest.mark.parametrize(
    ("text", "gone"),
    [
        ("asc.signal", ["asc.signal"]),
        ("asc.wait_until", ["asc.wait_until"]),
        ("meet(asc", ["call meet"]),
        ("free = ", ["set free"] * 2 + ["wait free"] * 3),
    ],
)
def test_a_dropped_credit_only_removes_lines(changed_lines, text, gone):
    old, new = changed_lines(text, "credit", "dropped")
    assert [line.split("(")[0] for line in old] == gone and not new


@pytest.fixture
def planted(mutate, tmp_path, capsys):
    """The exit status, the verdict of each change, and the last row of the table by kind."""

    def run(text, *words):
        status = mutate.main([str(write_kernel(tmp_path, text)), "--kinds", *words])
        out = capsys.readouterr().out
        verdicts = dict(re.findall(r":\d+: \w+, (.*?): (.*?) \(", out))
        total = re.search(r"^\| All \| (.*) \|$", out, re.M)
        return status, verdicts, total and total[1].split(" | ")

    return run


@pytest.mark.slow
def test_what_the_listed_case_hides_counts_only_with_the_search(planted):
    status, verdicts, total = planted(TILED, "floor")
    assert (status, verdicts) == (0, {"// for cdiv": "found by the search"})
    assert total == ["1", "1", "0", "0", "0", "0", "1", "0", "0", "0.0%", "100.0%"]


ROTATING = (
    TILED.replace("asc.i32, 8)", "asc.i32, 2, 8)")
    .replace("row[:size]", "row[slot, :size]")
    .replace("        size =", "        slot = tile % 2\n        size =")
)
ROTATION = "kernel.py double: slot = tile % 2", "wraps a slot early"


@pytest.mark.slow
def test_a_survivor_is_missed_unless_it_is_listed(mutate, planted, monkeypatch):
    status, verdicts, total = planted(ROTATING, "slot")
    assert (status, verdicts["wraps a slot early"]) == (1, "missed")
    assert total == ["2", "2", "0", "0", "1", "0", "0", "0", "1", "50.0%", "50.0%"]

    monkeypatch.setitem(mutate.reasons(), ROTATION, "the compiler orders the tiles")
    status, verdicts, total = planted(ROTATING, "slot")
    assert (status, verdicts["wraps a slot early"]) == (0, "harmless")
    assert total == ["2", "2", "0", "1", "1", "0", "0", "0", "0", "100.0%", "100.0%"]


@pytest.mark.slow
def test_a_reason_for_a_mutant_that_fails_is_refused(mutate, planted, monkeypatch):
    site = "kernel.py double: row = asc.buffer(asc.i32, 2, 8)"
    monkeypatch.setitem(mutate.reasons(), (site, "axis 0 is shorter"), "untrue")
    assert planted(ROTATING, "slot", "--run-harmless")[0] == 2


def test_no_share_is_given_for_a_kernel_that_fails_already(planted):
    status, _, total = planted(TILED.replace("2 * x", "3 * x"), "floor")
    assert (status, total) == (2, None)


@pytest.mark.slow
def test_a_sample_takes_all_of_a_small_file_and_some_of_a_large_one(mutate):
    paths = [str(EXAMPLES / name) for name in ("ring.py", "kv_shuffle.py")]
    every = mutate.mutant_check.every_mutant(paths, mutate.KINDS)
    first, again, other = (mutate.mutant_check.sampled(every, 5, s) for s in (0, 0, 1))
    # The ring has two waits and two signals. Each is dropped, and gets three other epochs.
    assert Counter(each.path for each in first) == {paths[0]: 16, paths[1]: 5}
    assert first == again != other


@pytest.mark.slow
def test_every_mistake_in_the_ring_is_found(mutate, capsys):
    assert mutate.main([str(EXAMPLES / "ring.py"), "--kinds", "mistakes"]) == 0
    assert capsys.readouterr().out.count(": found by a listed case (") == 16
