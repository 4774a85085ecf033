"""Loads that poll: what they may see, what they gain, and the protocols that are built on them."""

import re

import pytest
from sim.harness import In8, Out8, both, clean, rows, runs, trips
from support import shared, source_line, write_kernel
from trace_tools import timeline

import ascgen as asc
from ascgen.cli.main import main
from ascgen.driver import commands
from ascgen.driver.loader import load
from ascgen.driver.options import Options
from ascgen.hw.chips import CHIPS, DEFAULT_CHIP

A3 = CHIPS["Ascend910_9391"]


def errors(tmp_path, text, chip=DEFAULT_CHIP):
    """Those of the listed cases, under every schedule and replay."""
    path = str(write_kernel(tmp_path, text))
    [outcome] = commands.check([path], Options(soc=chip.name, effort=0))
    return [each for each in outcome.diagnostics if each.severity == "error"]


def assumed(path, jobs=1):
    """The lines that the summary of a passing file names as copies of whole granules."""
    [outcome] = commands.check([str(path)], Options(jobs=jobs, effort=0))
    assert not outcome.diagnostics
    start = "assumed: Ascend910B1 copies whole granules of 32 bytes at "
    said = " ".join(each for each in outcome.remarks if each.startswith(start))
    return set(map(int, re.findall(r"\.py:(\d+)", said)))


def lines(path):
    return enumerate(map(str.strip, path.read_text().splitlines()), 1)


def changed(text, *changes):
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    return text


# Rank 0 gathers a row from each of the others. PITCH words lie between two of their flags.
GATHER = """
PITCH, WRITERS = 1, 3
ROWS, STATUS = asc.window(asc.i32, WRITERS, 8), asc.window(asc.i32, WRITERS * PITCH)
TAKEN = asc.flags(1)
asc.constrain(asc.RANKS == WRITERS + 1)

@asc.kernel(cores=1)
def gather(x: asc.In[asc.i32, 8], y: asc.PartialOut[asc.i32, WRITERS, 8]):
    got, status = asc.buffer(asc.i32, WRITERS, 8), asc.buffer(asc.i32, WRITERS * PITCH)
    if asc.rank():
        asc.wait_until(TAKEN[0] >= asc.epoch() - 1)
        asc.copy(got[0], x)
        asc.sync(asc.MTE2, asc.MTE3)
        asc.copy(ROWS.at(0)[asc.rank() - 1], got[0])
        asc.barrier(asc.MTE3)
        asc.store(STATUS.at(0)[(asc.rank() - 1) * PITCH], asc.epoch())
        return
    missing = 1
    while missing:
        asc.copy(status, STATUS, poll=True)
        asc.sync(asc.MTE2, asc.S)
        missing = 0
        for i in range(WRITERS):
            if status[i * PITCH] != asc.epoch():
                missing = 1
    asc.copy(got, ROWS)
    asc.barrier()
    asc.copy(y, got)
    for peer in range(1, asc.RANKS):
        asc.signal(TAKEN.at(peer)[0], asc.epoch())

@gather.case()
def rows(rng):
    x = rng.integers(1, 99, (WRITERS + 1, 8), np.int32)
    return asc.Case([{"x": row} for row in x], [{"y": x[1:]}] + [{}] * WRITERS)
"""
CHECK = "status[i * PITCH] != asc.epoch()"
GATHER_MISTAKES = {
    "no barrier": ("asc.barrier(asc.MTE3)", "pass"),
    "no credit": ("asc.wait_until(TAKEN[0] >= asc.epoch() - 1)", "pass"),
    "old flags serve": (CHECK, "status[i * PITCH] == 0"),
    "one poll only": ("missing = 1\n    asc.copy(got", "pass\n    asc.copy(got"),
    **{f"flag {i} unchecked": (CHECK, f"i != {i} and {CHECK}") for i in range(3)},
}
PITCHES = [("PITCH, WRITERS = 1", f"PITCH, WRITERS = {pitch}") for pitch in (1, 8, 600)]


@pytest.mark.slow
@pytest.mark.parametrize("pitch", PITCHES)
def test_flags_that_a_load_polls_order_their_data(tmp_path, pitch):
    assert not errors(tmp_path, changed(GATHER, pitch))


@pytest.mark.parametrize("pitch", PITCHES[::2])
@pytest.mark.parametrize("mistake", GATHER_MISTAKES)
def test_each_mistake_is_a_race_on_the_data(tmp_path, mistake, pitch):
    found = errors(tmp_path, changed(GATHER, pitch, GATHER_MISTAKES[mistake]))
    assert any(d.code == "rank-race" and "ROWS[" in d.message for d in found), found


def test_the_race_of_an_unmarked_load_in_a_loop_suggests_the_mark(tmp_path):
    found = errors(tmp_path, changed(GATHER, (", poll=True", "")))
    on_flags = [each for each in found if "STATUS[" in each.message]
    assert on_flags and all("poll=True" in each.help for each in on_flags)
    assert not any("poll=True" in each.help for each in found if each not in on_flags)


@pytest.mark.parametrize(
    "never", ["status[i * PITCH] != 7", "i == 1 or status[i * PITCH] < asc.epoch()"]
)
def test_a_loop_that_nothing_can_end_is_a_deadlock(tmp_path, never):
    [error] = errors(tmp_path, changed(GATHER, (CHECK, never)))
    assert error.code == "deadlock"
    assert "rank 0 keeps polling STATUS[0:3] (which holds 1, 1, 1)" in str(error)


# The last word of each BLOCK is a flag, and one write carries all the blocks.
FLAGGED = """
BLOCK, BLOCKS = 8, 3
SIZE = BLOCK * BLOCKS
BOX, OUTBOX, TAKEN = asc.window(asc.i32, SIZE + 8), asc.window(asc.i32, SIZE), asc.flags(1)
asc.constrain(asc.RANKS == 2)

@asc.kernel(cores=1, sync="auto")
def send(x: asc.In[asc.i32, SIZE], y: asc.PartialOut[asc.i32, SIZE]):
    got = asc.buffer(asc.i32, SIZE)
    box = BOX[:SIZE]
    if asc.rank() == 0:
        asc.wait_until(TAKEN[0] >= asc.epoch() - 1)
        asc.copy(got, x)
        for i in range(BLOCK - 1, SIZE, BLOCK):
            got[i] = asc.epoch()
        asc.copy(box.at(1), got)
        return
    missing = 1
    while missing:
        asc.copy(got, box, poll=True)
        missing = 0
        for i in range(BLOCK - 1, SIZE, BLOCK):
            if got[i] != asc.epoch():
                missing = 1
    pass  # all have arrived
    asc.copy(y, got)
    asc.signal(TAKEN.at(0)[0], asc.epoch())

@send.case()
def words(rng):
    x = rng.integers(100, 999, SIZE, np.int32)
    data = np.ma.masked_array(x, np.arange(SIZE) % BLOCK == BLOCK - 1)
    return asc.Case([{"x": x}] * 2, [{}, {"y": data}])
"""
SECOND_LOAD = ("pass  # all have arrived", "asc.copy(got, box)")
SCALAR_WAITS = ("asc.copy(got, box, poll=True)", "pass"), (
    "if got[i] != asc.epoch():\n                missing = 1",
    "asc.wait_until(box[i] == asc.epoch())",
)
READERS = {
    "the same load": ((), "wrong-value"),
    "a second load": ((SECOND_LOAD,), "rank-race"),
    "waits": ((SECOND_LOAD, *SCALAR_WAITS), "rank-race"),
}
SEND, LOAD = "asc.copy(box.at(1), got)", "asc.copy(got, box, poll=True)"
TORN = {
    "two granules": [("BLOCK, BLOCKS = 8", "BLOCK, BLOCKS = 16")],
    "across granules": [("BOX[:SIZE]", "BOX[4 : SIZE + 4]")],
    "rdma": [(SEND, "asc.copy(OUTBOX, got); asc.rdma_put(box.at(1), OUTBOX)")],
}


@pytest.mark.slow
@pytest.mark.parametrize("reader", READERS)
def test_a_flag_announces_its_own_granule(tmp_path, reader):
    assert not errors(tmp_path, changed(FLAGGED, *READERS[reader][0]))


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("how", TORN)
def test_a_flag_announces_nothing_else(tmp_path, how, reader):
    changes, code = READERS[reader]
    found = errors(tmp_path, changed(FLAGGED, *changes, *TORN[how]))
    assert found[0].code == ("rank-race" if how == "rdma" else code)


@pytest.mark.slow
@pytest.mark.parametrize("reader", READERS)
def test_the_granule_belongs_to_the_chip(tmp_path, reader):
    changes, code = READERS[reader]
    for words, codes in (128, set()), (256, {code}):
        block = ("BLOCK, BLOCKS = 8", f"BLOCK, BLOCKS = {words}")
        found = errors(tmp_path, changed(FLAGGED, *changes, block), A3)
        assert {each.code for each in found} == codes


@pytest.mark.slow
@pytest.mark.parametrize(
    "reader, jobs, copies",
    [("the same load", 1, [SEND, LOAD]), ("waits", 2, [SEND]), (None, 1, [])],
)
def test_the_summary_says_when_a_pass_relies_on_granules(
    tmp_path, reader, jobs, copies
):
    text = changed(FLAGGED, *READERS[reader][0]) if reader else GATHER
    path = write_kernel(tmp_path, text)
    assert assumed(path, jobs) == {n for n, line in lines(path) if line in copies}


# Core 0 stores a 7, and then a flag, through its scalar cache.
TWO_STORES = f"""
AT = 1
BOX = asc.window(asc.i32, 32)

@asc.kernel(cores=2)
def k(y: asc.Out[asc.i32, 1]):
    got = asc.buffer(asc.i32, 32)
    box = BOX[:32]
    if asc.core() == 0:
        BOX[AT] = 7
        pass  # between
        BOX[0] = 1
        asc.flush()
        return
    while True:
        {LOAD}
        asc.sync(asc.MTE2, asc.S)
        if got[0] == 1:
            break
    y[0] = got[AT]

@k.case()
def seven(rng):
    yield asc.Case({{}}, {{"y": np.int32([7])}})
"""
CHECK_BOTH = ("got[0] == 1", "got[0] == 1 and got[AT] == 7")


def test_the_stores_of_one_line_arrive_one_by_one(tmp_path):
    assert [each.code for each in errors(tmp_path, TWO_STORES)] == ["wrong-value"]


def test_the_summary_names_a_load_that_must_read_two_words_together(tmp_path):
    path = write_kernel(tmp_path, changed(TWO_STORES, ("pass  #", "asc.flush()  #")))
    assert assumed(path) == {n for n, line in lines(path) if line == LOAD}


@pytest.mark.parametrize("at", [1, 8, 16])
def test_a_load_may_poll_a_store_that_is_still_in_a_cache(tmp_path, at):
    text = changed(TWO_STORES, ("AT = 1", f"AT = {at}"), CHECK_BOTH)
    assert assumed(write_kernel(tmp_path, text)) == set()


@pytest.mark.parametrize("then", ["pass", "asc.flush(BOX[0])"])
def test_a_store_that_a_load_polls_must_be_flushed(tmp_path, then):
    text = changed(TWO_STORES, ("AT = 1", "AT = 16"), CHECK_BOTH, ("asc.flush()", then))
    assert {each.code for each in errors(tmp_path, text)} == {"stale-cache"}


def test_a_barrier_does_not_show_a_load_a_store_that_is_not_flushed(tmp_path):
    text = changed(
        TWO_STORES,
        ("asc.flush()\n", "asc.sync_cores()\n        asc.flush()\n"),
        ("while True:", "asc.sync_cores()\n    while True:"),
        ("got[0] == 1", "asc.core() == 1"),
    )
    assert "stale-cache" in {each.code for each in errors(tmp_path, text)}


@pytest.mark.parametrize(
    "early, codes", [("pass", []), ("y[1] = BOX[127]", ["stale-cache"])]
)
def test_a_granule_does_not_refresh_the_other_lines_of_the_cache(
    tmp_path, early, codes
):
    text = f"""
        BOX = asc.window(asc.i32, 128)

        @asc.kernel(cores=1, sync="auto")
        def k(y: asc.PartialOut[asc.i32, 2]):
            ones = asc.buffer(asc.i32, 127)
            if asc.rank() == 0 and asc.epoch() == 1:
                asc.fill(ones, 1)
                asc.copy(BOX.at(1)[:127], ones)
            if asc.rank() == 1:
                {early}
                asc.wait_until(BOX[0] == 1)
                y[0] = BOX[126]

        @k.case()
        def once(rng):
            return asc.Case([{{}}] * 2, [{{}}, {{"y": np.ma.masked_equal(np.int32([1, 0]), 0)}}])
    """
    assert [each.code for each in errors(tmp_path, text, A3)] == codes


def test_the_report_names_the_part_that_was_old(tmp_path):
    unchecked = ("if got[i] != asc", "if i != 15 and got[i] != asc")
    [error] = errors(tmp_path, changed(FLAGGED, unchecked))
    poll, write = error.related[-2:]
    assert error.code == "wrong-value" and source_line(write) == SEND
    assert poll.message == "this may still load the old BOX[8:16]"


@pytest.mark.slow
def test_a_load_may_see_a_write_that_comes_after_it_in_the_run(tmp_path):
    """The credit is given before the poll, so the load may return the next launch's data."""
    text = changed(
        FLAGGED,
        ("got[i] != asc.epoch()", "got[i] < asc.epoch()"),
        (
            "    missing = 1\n    while",
            "    asc.signal(TAKEN.at(0)[0], asc.epoch())\n    missing = 1\n    while",
        ),
    )
    [error] = errors(tmp_path, text)
    assert error.code == "wrong-value"


BOX, FLAG = asc.window(asc.i32, 8), asc.window(asc.i32, 8)
ON = asc.flags(1)
POLL = "asc.copy(status, FLAG, poll=True)"


@asc.func
def announce(x):
    row = asc.buffer(asc.i32, 8)
    asc.copy(row, x)
    asc.barrier()
    asc.copy(BOX.at(1), row)
    asc.barrier()
    asc.store(FLAG.at(1)[0], 1)


@pytest.mark.parametrize("order", [0, 1, 2])
def test_only_the_pipes_that_wait_for_the_load_gain_from_it(order):
    """The first schedule shows the one poll its flag. Only the store's pipe counts."""

    @asc.kernel(cores=1)
    def kernel(x: In8, y: Out8):
        status, zeros = asc.buffer(asc.i32, 8), asc.buffer(asc.i32, 8)
        if asc.rank() == 0:
            announce(x)
        else:
            asc.fill(zeros, 0)
            asc.barrier()
            asc.copy(status, FLAG, poll=True)
            if order == 1:
                asc.sync(asc.MTE2, asc.V)
            if order == 2:
                asc.sync(asc.MTE2, asc.MTE3)
            asc.copy(BOX, zeros)

    found, _ = next(runs(kernel, rows(2)))
    if order == 2:
        assert not found
    else:
        [race] = found
        assert race.help.startswith("add asc.sync(asc.MTE2, asc.MTE3) before line")


@pytest.mark.parametrize("awaited", both)
def test_a_load_must_end_before_its_core_causes_a_write_to_its_source(awaited):
    @asc.kernel(cores=1)
    def kernel(x: In8, y: Out8):
        status = asc.buffer(asc.i32, 8)
        if asc.rank() == 0:
            asc.wait_until(ON[0] == 1)
            asc.store(FLAG.at(1)[0], 1)
        else:
            asc.copy(status, FLAG, poll=True)
            if awaited:
                asc.sync(asc.MTE2, asc.S)
            asc.signal(ON.at(0)[0], 1)
            asc.barrier()
            asc.copy(y, status)

    if awaited:
        assert clean(kernel, rows(2))[0][1] == [0] * 8
    else:
        store = "asc.store(FLAG.at(1)[0], 1)"
        report = trips(kernel, rows(2), ("rank-race", store, POLL))
        assert report.help.startswith("add asc.sync(asc.MTE2, asc.S) before line")


def test_a_workspace_that_nothing_has_written_yet_is_undefined():
    @asc.kernel(cores=2)
    def kernel(y: Out8):
        flags, status = asc.workspace(asc.i32, 8), asc.buffer(asc.i32, 1)
        if asc.core() == 0:
            asc.store(flags[0], 1)
            return
        while True:
            asc.copy(status, flags[:1], poll=True)
            asc.barrier()
            if status[0] == 1:
                break

    assert {d.code for found, _ in runs(kernel, {}) for d in found} == {"uninitialized"}


COUNT, PARTS = asc.window(asc.f32, 8), asc.window(asc.i32, 3, 8)


@pytest.mark.parametrize("needed", [3, 2])
def test_a_load_may_poll_a_counter(needed):
    @asc.kernel(cores=1)
    def kernel(x: In8, y: Out8):
        row, count = asc.buffer(asc.i32, 8), asc.buffer(asc.f32, 1)
        asc.copy(row, x)
        asc.barrier()
        asc.copy(PARTS.at(0)[asc.rank()], row)
        asc.barrier()
        asc.store(COUNT.at(0)[0], 1.0, atomic="add")
        while True:
            asc.copy(count, COUNT.at(0)[:1], poll=True)
            asc.barrier()
            if count[0] >= needed:
                break
        asc.copy(row, PARTS.at(0)[2])
        asc.barrier()
        asc.copy(y, row)

    if needed == 3:
        assert clean(kernel, rows(3)) == [[list(range(21, 29))] * 3]
    else:
        assert {d.code for found, _ in runs(kernel, rows(3)) for d in found} == {
            "rank-race"
        }


@pytest.mark.parametrize("cached", both)
def test_a_line_that_was_cached_before_the_poll_is_stale(cached):
    @asc.kernel(cores=1)
    def kernel(x: In8, y: Out8):
        status = asc.buffer(asc.i32, 1)
        if asc.rank() == 0:
            asc.copy(status, x[:1])
            asc.barrier()
            asc.store(FLAG.at(1)[1], 5)
            asc.barrier()
            asc.store(FLAG.at(1)[0], 1)
            return
        if cached:
            y[1] = FLAG[7]
        while True:
            asc.copy(status, FLAG[:1], poll=True)
            asc.barrier()
            if status[0]:
                break
        y[0] = FLAG[1]

    if cached:
        assert {d.code for found, _ in runs(kernel, rows(2)) for d in found} == {
            "stale-cache"
        }
    else:
        assert clean(kernel, rows(2))[0][1][0] == 5


@pytest.mark.parametrize(
    "call, message",
    [
        ("asc.copy(W, a, poll=True)", "only a copy from GM to a buffer can poll"),
        ("asc.copy(a, a, poll=True)", "only a copy from GM to a buffer can poll"),
        ("asc.copy(a, W, poll=1)", "poll= takes True or False"),
        ("asc.copy(a, W, poll=asc.rank() == 0)", "poll= takes True or False"),
        ("asc.copy(a, W, atomic='add', poll=True)", "takes poll= or atomic=, not both"),
        ("asc.copy(a[:4], W, poll=True)", "shape"),
    ],
)
def test_what_cannot_poll_is_refused(tmp_path, call, message):
    text = f"""
        W = asc.window(asc.i32, 8)

        @asc.kernel(cores=1)
        def k():
            a = asc.buffer(asc.i32, 8)
            {call}
    """
    [error] = errors(tmp_path, text)
    assert message in error.message and source_line(error) == call


STAGES = """
DATA, WORDS = asc.window(asc.i32, 8), asc.window(asc.i32, 2, 8)

@asc.kernel(cores=1, sync="auto")
def k(y: asc.Out[asc.i32, 8]):
    status = asc.buffer(asc.i32, 8)
    asc.store(DATA.at(1)[0], 1)
    asc.store(WORDS.at(1)[{row}, 3], 1)
    asc.copy(status, WORDS[0], poll=True)
    asc.store(WORDS[0, 5], 0)
    asc.copy(y, status)
"""


@pytest.mark.parametrize("row, is_flag", [(0, True), (1, False)])
def test_auto_sync_takes_the_words_that_a_load_polls_for_flags(tmp_path, row, is_flag):
    with load(str(write_kernel(tmp_path, STAGES.format(row=row)))) as compiled:
        before, after = compiled.text.split("asc.poll_copy(status, WORDS[0])")
    first = before[: before.index("asc.store(WORDS")]
    assert ("must not overtake MTE3, which uses DATA" in first) == is_flag
    assert "sync MTE2 -> MTE3" in after[: after.index("asc.store(")]


def test_the_emitted_flag_has_its_ddr_barrier_and_any_transport_may_poll_a_peer(
    tmp_path,
):
    text = changed(STAGES.format(row=0), ("status, WORDS[0]", "status, WORDS.at(1)[0]"))
    path = str(write_kernel(tmp_path, text))
    assert (
        main(["build", "--static", "--transport", "ipc", path, "-o", str(tmp_path)])
        == 0
    )
    code = (tmp_path / "kernel" / "kernel_kernel.cpp").read_text()
    assert re.search(r"Publish\(\);\s+StoreElement\(At\(WORDS", code), code
    assert "PollIn(status, " in code


def test_in_the_timeline_a_load_starts_after_the_write_that_it_saw():
    @asc.kernel(cores=1)
    def kernel(x: In8):
        status, long = asc.buffer(asc.i32, 1), asc.buffer(asc.f32, 16384)
        if asc.rank() == 0:
            asc.fill(long, 1.0)
            asc.barrier()
            announce(x)
            return
        while True:
            asc.copy(status, FLAG[:1], poll=True)
            asc.barrier()
            if status[0]:
                break

    lanes = timeline(kernel, rows(2)[0]).lanes
    ends = {(key.rank, key.name): bars[-1].end for key, bars in lanes.items() if bars}
    assert ends[1, "MTE2"] > ends[0, "MTE3"]


def marked(name):
    """A file of the outside cases, with its polling load marked."""
    text = shared("cases", "polling", name).read_text()
    return re.sub(r"(while .*:\n *asc\.copy\(.*)\)", r"\1, poll=True)", text)


NO_CREDIT = ("asc.wait_until(FREE[0] >= asc.epoch() - 1)", "pass")
STANDARD = {
    "dma_poll_refused.py": [
        [NO_CREDIT],
        [("total != asc.epoch()", "total < 1")],
        [("total != asc.epoch()", "total < asc.epoch() - 1")],
        [
            (', sync="auto"', ""),
            ("(row, x)", "(row, x); asc.barrier()"),
            ("    asc.barrier()\n", ""),
            ("poll=True)", "poll=True); asc.barrier()"),
            ("(row, BOX)", "(row, BOX); asc.barrier()"),
        ],
    ],
    "ll_pair_refused.py": [
        [NO_CREDIT],
        [("BOX[1] == asc.epoch()", "BOX[1] != 0")],
        [
            (
                "BOX, FREE = asc.window(asc.i32, 2)",
                "ALL, FREE = asc.window(asc.i32, 9)",
            ),
            ("    pair = ", "    BOX = ALL[7:]\n    pair = "),
        ],
        [
            ("asc.constrain", "OUT = asc.window(asc.i32, 2)\nasc.constrain"),
            (
                "asc.copy(BOX.at(1 - asc.rank()), pair)",
                "asc.copy(OUT, pair); asc.rdma_put(BOX.at(1 - asc.rank()), OUT)",
            ),
        ],
    ],
    "sentinel_polled_by_dma.py": [
        [("asc.copy(INBOX[(turn + 1) % 3, :SIZE], blank)", "pass"), ("% 3", "% 2")],
        [("% 3", "% 2"), ("(turn + 1)", "turn")],
        [("asc.barrier()\n    asc.copy(INBOX.at", "asc.copy(INBOX.at")],
        [
            (
                "for i in range(SIZE):\n            if got",
                "for i in range(1):\n            if got",
            ),
            (":SIZE]", "4:12]"),
        ],
    ],
}


@pytest.mark.slow
@pytest.mark.parametrize("name", STANDARD)
def test_a_standard_protocol_passes_until_it_is_broken(tmp_path, name):
    assert not errors(tmp_path, marked(name))
    for changes in STANDARD[name]:
        found = errors(tmp_path, changed(marked(name), *changes))
        assert found and found[0].code not in ("type", "syntax"), changes


@pytest.mark.native
@pytest.mark.parametrize("name", STANDARD)
def test_a_standard_protocol_runs_in_the_cpu_build(tmp_path, name):
    path = str(write_kernel(tmp_path, marked(name)))
    [outcome] = commands.test([path], Options(on="cpu"))
    assert outcome.passed and not outcome.diagnostics


# Only the first flag is sent before the data. Any of the others orders it.
EARLY_FLAG = """
ROW, STATUS = asc.window(asc.i32, 8), asc.window(asc.i32, 16, 8)

@asc.kernel(cores=2)
def k(y: asc.Out[asc.i32, 8]):
    row, status = asc.buffer(asc.i32, 8), asc.buffer(asc.i32, 16, 8)
    if asc.core() == 0:
        asc.fill(row, asc.epoch())
        asc.barrier()
        asc.copy(STATUS[0], row)
        asc.copy(ROW, row)
        asc.barrier()
        for i in range(1, 16):
            asc.copy(STATUS[i], row)
        return
    while True:
        asc.copy(status, STATUS, poll=True)
        asc.barrier()
        if status[{checked}, 0] == asc.epoch():
            break
    asc.copy(row, ROW)
    asc.fill(status, 1)
    asc.barrier()
    asc.copy(y, status[0])

@k.case()
def ones(rng):
    return asc.Case({{}}, {{"y": np.ones(8, np.int32)}})
"""


@pytest.mark.slow
@pytest.mark.parametrize("checked", [0, 1, 15])
def test_unchecked_flags_do_not_cover_for_each_other(tmp_path, checked):
    found = errors(tmp_path, EARLY_FLAG.format(checked=checked))
    assert [each.code for each in found] == ([] if checked else ["core-race"])


@pytest.mark.parametrize("awaited", both)
def test_a_later_load_does_not_hide_one_that_has_not_ended(awaited):
    @asc.kernel(cores=1)
    def kernel(x: In8, y: Out8):
        status = asc.buffer(asc.i32, 2, 8)
        if asc.rank() == 0:
            asc.wait_until(ON[0] == 1)
            asc.wait_until(BOX[0] == 1)
            asc.store(FLAG.at(1)[0], 1)
            return
        for i in range(2):
            asc.copy(status[i], FLAG, poll=True)
            if i == 0:
                if awaited:
                    asc.sync(asc.MTE2, asc.S)
                asc.signal(ON.at(0)[0], 1)
                asc.store(BOX.at(0)[0], 1)
        asc.barrier()
        asc.copy(y, status[0])

    codes = [{d.code for d in found} for found, _ in runs(kernel, rows(2))]
    assert all(each == (set() if awaited else {"rank-race"}) for each in codes), codes


@pytest.mark.slow
@pytest.mark.parametrize(
    "between, codes", [("asc.flush()", []), ("pass", ["wrong-value"])]
)
def test_the_lines_of_a_granule_leave_the_cache_in_any_order(tmp_path, between, codes):
    text = f"""
        BOX = asc.window(asc.i32, 128)

        @asc.kernel(cores=2)
        def k(y: asc.Out[asc.i32, 1]):
            got = asc.buffer(asc.i32, 128)
            if asc.core() == 0:
                BOX[127] = asc.epoch()
                {between}
                BOX[0] = asc.epoch()
                asc.flush()
                return
            while True:
                asc.copy(got, BOX, poll=True)
                asc.barrier()
                if got[0] == asc.epoch():
                    break
            asc.store(y[0], got[127] - asc.epoch())

        @k.case()
        def same(rng):
            return asc.Case({{}}, {{"y": np.int32([0])}})
    """
    assert [each.code for each in errors(tmp_path, text, A3)] == codes
