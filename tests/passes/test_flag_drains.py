"""Auto sync drains the pipes before a write to a word that some kernel waits on, and before no other."""

import re
import runpy
import textwrap

import numpy as np
import pytest
from support import write_kernel

import ascgen as asc
from ascgen.analysis.one_core.budget import TooComplex
from ascgen.analysis.verdicts import check_module
from ascgen.driver.loader import load
from ascgen.driver.running.targets import target
from ascgen.hw.chips import DEFAULT_CHIP
from ascgen.sim.launch import Binder
from ascgen.sim.request import Request

HEAD = """
N = asc.dim("n", min=8, max=64, multiple_of=8)
DATA, FLAG = asc.window(asc.i32, N), asc.window(asc.i32, 16)
STAGED = asc.window(asc.i32, N)

@asc.func
def raise_flag(words):
    asc.store(words[0], 1)

@asc.kernel(cores=1)
def receive(y: asc.Out[asc.i32, N]):
    row = asc.buffer(asc.i32, N)
    while asc.poll(FLAG[0]) == 0:
        pass
    asc.copy(row, DATA)
    asc.sync(asc.MTE2, asc.MTE3)
    asc.copy(y, row)
"""
SEND = """
@asc.kernel(cores=1, sync="auto")
def {name}(x: asc.In[asc.i32, N]):
    row, ones = asc.buffer(asc.i32, N), asc.buffer(asc.i32, 8)
    peer = 1 - asc.rank()
    asc.fill(ones, 1)
    asc.copy(row, x)
    {body}
"""
DMA = "asc.copy(DATA.at(peer), row); "
WAYS = {
    "store": DMA + "asc.store(FLAG.at(peer)[0], 1)",
    "add": DMA + "asc.store(FLAG.at(peer)[0], 1, atomic='add')",
    "copy": DMA + "asc.copy(FLAG.at(peer)[:8], ones)",
    "scalar": DMA + "FLAG.at(peer)[0] = 1; asc.flush()",
    "helper": DMA + "words = FLAG.at(peer).reshape(2, 8); raise_flag(words[0])",
    "by_data": DMA + "asc.store(FLAG.at(peer)[x[0] // 1000], 1)",
    "by_the_nic": DMA + "asc.rdma_signal(FLAG.at(peer)[0], 1)",
    "put": f"asc.copy(STAGED[:8], ones); asc.barrier(); {DMA}"
    "asc.rdma_put(FLAG.at(peer)[:1], STAGED[:1])",
    "after_a_put": "asc.copy(STAGED, row); asc.rdma_put(DATA.at(peer), STAGED); "
    "asc.rdma_signal(FLAG.at(peer)[0], 1)",
    "after_scalars": "for i in range(N): DATA.at(peer)[i] = x[i]\n"
    "    asc.flush(); asc.store(FLAG.at(peer)[0], 1)",
}
ROWS = np.arange(16, dtype=np.int32).reshape(2, 8)


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    kernels = (SEND.format(name=name, body=body) for name, body in WAYS.items())
    return str(write_kernel(tmp_path_factory.mktemp("flags"), HEAD + "".join(kernels)))


@pytest.fixture(scope="module")
def compiled(file):
    with load(file) as compiled:
        yield compiled


@pytest.mark.slow
@pytest.mark.parametrize(
    "way, on",
    [(way, "sim") for way in WAYS]
    + [pytest.param("add", "cpu", marks=pytest.mark.native)],
)
def test_the_data_arrives_before_the_flag(compiled, way, on):
    requests = [
        Request(compiled.variants(way), [{"x": row} for row in ROWS]),
        Request(compiled.variants("receive"), [{"n": 8}] * 2),
    ]
    got = {}

    def collect(launch, rank, arrays):
        got[launch, rank] = [array.tolist() for array in arrays.values()]

    found, _ = target(compiled, on, DEFAULT_CHIP).run(
        Binder(2, DEFAULT_CHIP).bind(requests), collect
    )
    assert not found, found
    assert got[1, 1] + got[1, 0] == ROWS.tolist()


def test_a_simulator_allows_for_the_kernels_that_it_has_not_met(file):
    kernels, simulator = runpy.run_path(file), asc.Simulator(2)
    simulator.launch(kernels["store"], [{"x": row} for row in ROWS])
    outputs = simulator.launch(kernels["receive"], [{}] * 2, n=8)
    assert [each["y"].tolist() for each in outputs] == ROWS[::-1].tolist()


PAIR = """
N, M = asc.dim("n", min=8, max=64, multiple_of=8), asc.dim("m")
LETTER = asc.record(row=(asc.i32, N), header=asc.i64)
DATA, BOX, LETTERS = asc.window(asc.i32, 8), asc.window(asc.i32, 2, N + 8), asc.window(LETTER, 2)

@asc.kernel(cores=2)
def waiter(theirs: asc.Shared[asc.i32, 16], at: asc.i32):
    asc.wait_until({word} > 0)

@asc.kernel(cores=2, sync="auto")
def writer(mine: asc.Shared[asc.i32, 16], floats: asc.Shared[asc.f32, 16], at: asc.i32):
    asc.store(DATA[0], 1)
    asc.store({place}, 1)
"""


def drains(folder, word, place):
    path = write_kernel(folder, PAIR.format(word=word, place=place))
    with load(str(path)) as compiled:
        return "must not overtake MTE3, which uses DATA" in compiled.text


@pytest.mark.parametrize(
    "word, place",
    [
        ("BOX[0, 0]", "BOX.at(1)[0, 0]"),
        ("BOX[0, asc.rank()]", "BOX.at(1)[0, asc.rank() + 1]"),
        ("BOX[0, asc.core()]", "BOX[0, asc.core() + 1]"),
        ("BOX[0, asc.epoch()]", "BOX[0, asc.epoch() + 1]"),
        ("BOX[0, at]", "BOX[0, at + 1]"),
        ("BOX[0, M]", "BOX[0, M + 1]"),
        ("BOX[0, asc.CORES]", "BOX[0, asc.CORES + 1]"),
        ("BOX[1, 0]", "BOX.reshape(-1)[N + 8]"),
        ("LETTERS[at].header", "LETTERS[0].header"),
        ("theirs[0]", "mine.at(1)[0]"),
    ],
)
def test_a_word_that_may_be_awaited_gets_the_drain(tmp_path, word, place):
    assert drains(tmp_path, word, place)


@pytest.mark.parametrize(
    "word, place",
    [
        ("LETTERS[0].header", "BOX[0, 0]"),
        ("BOX[at, 0]", "BOX[at, 1]"),
        ("BOX[at, N]", "BOX[0, at % N]"),
        ("LETTERS[at].header", "LETTERS[at].row[3]"),
        ("theirs[0]", "mine[1]"),
        ("theirs[0]", "floats[0]"),
    ],
)
def test_any_other_word_gets_none(tmp_path, word, place):
    assert not drains(tmp_path, word, place)


def test_a_waiter_with_too_many_paths_may_wait_anywhere(tmp_path, monkeypatch):
    def give_up(*_):
        raise TooComplex

    monkeypatch.setattr("ascgen.analysis.one_core.flag_words.walk_kernel", give_up)
    assert drains(tmp_path, "BOX[0, 0]", "BOX[0, 1]")


def kernel_of(folder, body, sync="auto"):
    source = f"""
        BOX, OUTBOX = asc.window(asc.i32, 8), asc.window(asc.i32, 8)

        @asc.kernel(cores=2, sync="{sync}")
        def k(y: asc.InOut[asc.i32, 8]):
            word, row = asc.workspace(asc.i32, 1), asc.buffer(asc.i32, 8)
            {body}
        """
    with load(str(write_kernel(folder, textwrap.dedent(source)))) as compiled:
        syncs = re.findall(r"^ *(sync \w+ -> \w+|barrier \w+)", compiled.text, re.M)
        return syncs, check_module(compiled.module)[0]["k"].proved


def test_a_flag_that_frees_a_buffer_follows_the_loads_and_leaves_s_running(tmp_path):
    body = "asc.poll(word[0]); asc.copy(row, y); asc.store(word[0], 1)"
    assert kernel_of(tmp_path, body) == (["sync MTE2 -> MTE3"], True)


@pytest.mark.parametrize(
    "place, syncs",
    [("y", []), ("OUTBOX", ["sync MTE3 -> S"]), ("BOX.at(1)", ["sync MTE3 -> S"])],
)
def test_an_rdma_put_of_data_waits_only_for_its_own_bytes(tmp_path, place, syncs):
    body = f"asc.store({place}[0], 1); asc.rdma_put(BOX.at(1), OUTBOX)"
    assert kernel_of(tmp_path, body) == (syncs, True)
    assert kernel_of(tmp_path, body, "manual") == ([], not syncs)


OWN_WORD = """
WORD = asc.window(asc.i32, 8)

@asc.kernel(cores=1, sync="auto")
def k(y: asc.Out[asc.i32, 1]):
    nines = asc.buffer(asc.i32, 8)
    asc.fill(nines, 9)
    asc.signal(WORD[0], 7)
    {write}
    asc.store(y[0], {read})
"""


@pytest.mark.parametrize("read", ["asc.wait_until(WORD[0] > 0)", "asc.poll(WORD[0])"])
@pytest.mark.parametrize(
    "write",
    [
        "asc.store(WORD[0], 9)",
        "asc.store(WORD.at(0)[0], 2, atomic='add')",
        "asc.copy(WORD, nines)",
    ],
)
def test_a_wait_sees_what_its_own_core_has_stored(tmp_path, write, read):
    path = str(write_kernel(tmp_path, OWN_WORD.format(write=write, read=read)))
    assert asc.simulate(runpy.run_path(path)["k"], {})["y"].tolist() == [9]
    with load(path) as compiled:
        assert f"S reads WORD, which {write.split('(')[0]} wrote" in compiled.text


def test_a_wait_does_not_wait_for_stores_to_other_words(tmp_path):
    assert kernel_of(tmp_path, "asc.store(BOX[1], 1); asc.poll(BOX[0])") == ([], True)
