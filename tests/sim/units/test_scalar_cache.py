"""The scalar cache: old lines, stores that are not written back, and shared lines."""

import re

import pytest
from sim.harness import both, clean, trips
from support import write_kernel

import ascgen as asc
from ascgen.driver.loader import load

WORDS = asc.window(asc.i32, 32)
FLAG = asc.flags(2)
Out1 = asc.PartialOut[asc.i32, 1]

HEAD = """
W = asc.window(asc.i32, 32)
FLAG = asc.flags(2)

@asc.kernel(cores=2)
def kernel(y: asc.PartialOut[asc.i32, 1]):
    a = asc.buffer(asc.i32, 8)
"""

# The code, the value of y once the advice is followed, and a body with both places marked.
BROKEN = {
    "a line cached before this core's own DMA": (
        "stale-cache",
        5,
        """
        if asc.core() == 0:
            old = W[1]
            asc.store(W[0], 5)  # here
            asc.barrier()
            y[0] = W[0] + old  # here
        """,
    ),
    "a line cached before another core's signal": (
        "stale-cache",
        5,
        """
        old = W[1]
        asc.sync_cores()
        if asc.core() == 0:
            asc.signal(W[0], 5)  # here
        asc.sync_cores()
        if asc.core() == 1:
            y[0] = W[asc.core() - 1] + old  # here
        """,
    ),
    "a line that a wait left in the cache": (
        "stale-cache",
        5,
        """
        asc.wait_until(W[1] == 0)
        asc.sync_cores()
        if asc.core() == 0:
            asc.store(W[0], 5)  # here
        asc.sync_cores()
        if asc.core() == 1:
            y[0] = W[0]  # here
        """,
    ),
    "a line cached between a store and its flush": (
        "stale-cache",
        5,
        """
        if asc.core() == 0:
            W[0] = 5  # here
        asc.sync_cores()
        old = W[1]
        asc.sync_cores()
        if asc.core() == 0:
            asc.flush()
        asc.sync_cores()
        if asc.core() == 1:
            y[0] = W[0] + old  # here
        """,
    ),
    "this core's own DMA misses its store": (
        "stale-cache",
        5,
        """
        if asc.core() == 0:
            W[0] = 5  # here
            asc.barrier()
            asc.copy(a, W[:8])  # here
            asc.barrier()
            y[0] = a[0]
        """,
    ),
    "sync_cores does not flush": (
        "stale-cache",
        5,
        """
        if asc.core() == 0:
            W[0] = 5  # here
        asc.sync_cores()
        asc.flush()
        if asc.core() == 1:
            y[0] = W[0]  # here
        """,
    ),
    "a flush covers one line, and a signal its own": (
        "stale-cache",
        11,
        """
        if asc.core() == 0:
            W[15] = 5
            W[16] = 6  # here
            asc.flush(W[0])
            asc.signal(FLAG[0], 1)
        else:
            asc.wait_until(FLAG[0] == 1)
            y[0] = W[15] + W[16]  # here
        """,
    ),
    "a flag that is stored, and not flushed": (
        "stale-cache",
        5,
        """
        if asc.core() == 0:
            FLAG[0] = 5  # here
            asc.wait_until(FLAG[1] == 1)
        else:
            asc.wait_until(FLAG[0] == 5)  # here
            y[0] = FLAG[0]
            asc.signal(FLAG[1], 1)
        """,
    ),
    "a polled flag that is not flushed": (
        "stale-cache",
        5,
        """
        if asc.core() == 0:
            FLAG[0] = 5  # here
        else:
            while asc.poll(FLAG[0]) == 0:  # here
                pass
            y[0] = 5
        """,
    ),
    "a write-back after a DMA to the same bytes": (
        "false-sharing",
        6,
        """
        if asc.core() == 0:
            y[0] = 5  # here
            asc.barrier()
            asc.store(y[0], 6)  # here
        """,
    ),
    "ordered stores to one line": (
        "false-sharing",
        0,
        """
        if asc.core() == 0:
            W[0] = 5  # here
        asc.sync_cores()
        if asc.core() == 1:
            W[15] = 6  # here
        """,
    ),
    "a signal into an old line": (
        "false-sharing",
        0,
        """
        old = W[2]
        asc.sync_cores()
        if asc.core() == 0:
            asc.store(W[0], 5)  # here
        asc.sync_cores()
        if asc.core() == 1:
            asc.signal(W[1], old)  # here
        """,
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", BROKEN)
def test_the_advice_works_when_it_is_pasted_in(name, tmp_path):
    code, value, body = BROKEN[name]
    text = HEAD + "\n".join(line[4:] for line in body.splitlines()[1:])
    marked = [line.strip() for line in text.splitlines() if "# here" in line]
    path = write_kernel(tmp_path, text)
    with load(str(path)) as compiled:
        report = trips(compiled.kernels[0], {}, (code, *marked), places=2)

    fix, when, at = re.fullmatch(r"add (.*) (\w+) line (\d+)", report.help).groups()
    lines = path.read_text().splitlines()
    indent = re.match(" *", lines[int(at) - 1]).group()
    lines.insert(int(at) - (when == "before"), indent + fix)
    (fixed := tmp_path / "fixed.py").write_text("\n".join(lines))
    with load(str(fixed)) as compiled:
        assert clean(compiled.kernels[0], {}) == [value]


@pytest.mark.parametrize("gap", [1, 15, 16])
def test_each_core_needs_a_line_of_its_own(gap):
    @asc.kernel(cores=2)
    def kernel(y: asc.PartialOut[asc.i32, 32]):
        y[asc.core() * gap] = 7
        asc.flush()

    if gap == 16:
        assert clean(kernel, {}) == ([7] + [0] * 15) * 2
    else:
        report = trips(kernel, {}, ("false-sharing", "y[asc.core() * gap] = 7"))
        assert "asc.store(y[asc.core() * " in report.help


@pytest.mark.parametrize("fixed", both)
def test_a_write_back_can_undo_an_unordered_dma(fixed):
    @asc.kernel(cores=2)
    def kernel(y: asc.PartialOut[asc.i32, 2]):
        if asc.core() == 0:
            asc.store(y[0], 1)
        elif fixed:
            asc.store(y[1], 2)
        else:
            y[1] = 2

    if fixed:
        assert clean(kernel, {}) == [1, 2]
    else:
        trips(kernel, {}, ("false-sharing", "asc.store(y[0], 1)", "y[1] = 2"))


@pytest.mark.parametrize("flags", [WORDS, FLAG])
def test_flags_with_unordered_writers_need_a_line_each(flags):
    @asc.kernel(cores=1)
    def kernel(y: Out1):
        asc.signal(flags.at(0)[asc.rank()], 3)
        y[0] = asc.wait_until(flags.at(0)[1 - asc.rank()] > 0)

    if flags is FLAG:
        assert clean(kernel, [[{}, {}]]) == [[[3], [3]]]
    else:
        line = "asc.signal(flags.at(0)[asc.rank()], 3)"
        assert "asc.flags" in trips(kernel, [[{}, {}]], ("false-sharing", line)).help


def test_signals_may_share_a_line_if_they_take_turns():
    @asc.kernel(cores=3)
    def kernel(y: Out1):
        last = asc.wait_until(WORDS[asc.core()] >= asc.core())
        asc.signal(WORDS[asc.core() + 1], last + 1)
        if asc.core() == 2:
            y[0] = WORDS[1] + WORDS[2] + WORDS[3]

    assert clean(kernel, {}) == [6]


def test_the_end_of_a_kernel_writes_back_and_drops_every_line():
    @asc.kernel(cores=2)
    def kernel(y: Out1):
        if asc.core() == asc.epoch() % 2:
            WORDS[0] += 1
            y[0] = WORDS[0]

    assert clean(kernel, [[{}]] * 3) == [[[1]], [[2]], [[3]]]


def test_other_bytes_of_a_cached_line_may_change():
    @asc.kernel(cores=2)
    def kernel(y: Out1):
        if asc.core() == 0:
            asc.store(WORDS[1], 4)
        first = WORDS[0]
        asc.sync_cores()
        if asc.core() == 1:
            y[0] = first + WORDS[0] + 1

    assert clean(kernel, {}) == [1]


@asc.func
def peek(word):
    return word[0]


def test_a_flag_is_cached_if_a_helper_loads_it():
    @asc.kernel(cores=2)
    def kernel(y: Out1):
        asc.wait_until(FLAG[1] == 0)
        asc.sync_cores()
        if asc.core() == 0:
            asc.signal(FLAG[1], 5)
        asc.sync_cores()
        if asc.core() == 1:
            y[0] = peek(FLAG[1:])

    wanted = "stale-cache", "return word[0]", "asc.signal(FLAG[1], 5)"
    trips(kernel, {}, wanted, places=2)


def test_a_signal_writes_back_a_plain_store_to_its_flag():
    @asc.kernel(cores=2)
    def kernel(y: Out1):
        if asc.core() == 0:
            FLAG[0] = 1
            asc.signal(FLAG[0], 2)
        asc.sync_cores()
        if asc.core() == 1:
            asc.store(FLAG[0], 3)
            y[0] = 7

    assert clean(kernel, {}) == [7]


def test_the_halves_of_a_flag_share_its_line():
    @asc.kernel(cores=2)
    def kernel(y: Out1):
        asc.signal(FLAG[:1].reshape(1).view(asc.i32)[asc.core()], 1)

    line = "asc.signal(FLAG[:1].reshape(1).view(asc.i32)[asc.core()], 1)"
    trips(kernel, {}, ("false-sharing", line))


def test_a_line_gets_old_although_it_was_fetched_after_all_writes_so_far():
    @asc.kernel(cores=2)
    def kernel(y: Out1):
        total = 0
        for i in range(32):
            total += WORDS[i]
        asc.sync_cores()
        if asc.core() == 0:
            asc.store(WORDS[20], 5)
        asc.sync_cores()
        if asc.core() == 1:
            y[0] = total + WORDS[20]

    wanted = "stale-cache", "asc.store(WORDS[20], 5)", "y[0] = total + WORDS[20]"
    trips(kernel, {}, wanted, places=2)
