"""The KV shuffle against upstream's data and protocol, and with bad tables."""

import runpy

import numpy as np
import pytest
from sim.harness import clean, runs, trips
from support import EXAMPLES, shared

import ascgen as asc

SEND, RECEIVE = 0, 1
CACHES = "k_cache", "v_cache"


@pytest.fixture(scope="module")
def kv_shuffle():
    return runpy.run_path(str(EXAMPLES / "kv_shuffle.py"))["kv_shuffle"]


def launch(caches, pairs, tables):
    """`tables` has the source and destination ids of each rank that has any."""
    return [
        {
            **own,
            "pair_list": np.array(pairs, np.int64),
            "src_block_table": np.array(tables.get(rank, ([], []))[0], np.int64),
            "dst_block_table": np.array(tables.get(rank, ([], []))[1], np.int64),
        }
        for rank, own in enumerate(caches)
    ]


def shuffle(caches, pairs, tables):
    """The reference, in place."""
    for rank, (src, dst) in tables.items():
        for name in CACHES:
            caches[pairs[rank][0]][name][dst] = caches[rank][name][src]


def random_caches(rng, ranks, shape):
    def cache():
        return np.frombuffer(bytearray(rng.bytes(int(np.prod(shape)))), np.int8)

    return [{name: cache().reshape(shape) for name in CACHES} for _ in range(ranks)]


@pytest.mark.slow
@pytest.mark.parametrize(
    "case, ranks, heads", [("i8_p2_b80_n4_s4_d32", 2, 4), ("i8_p4_b80_n2_s4_d32", 4, 2)]
)
def test_upstream_s_golden_data(kv_shuffle, case, ranks, heads):
    folder = shared("golden", "kv_shuffle", case, "scripts", "output")

    def read(name, dtype):
        return np.frombuffer((folder / f"{name}.bin").read_bytes(), dtype)

    caches = [
        {
            c: read(f"{c}_input_pe_{r}", np.int8).reshape(80, heads, 4, 32)
            for c in CACHES
        }
        for r in range(ranks)
    ]
    tables = {
        r: [read(f"{end}_block_table_pe_{r}", np.int64) for end in ("src", "dst")]
        for r in range(ranks)
    }
    assert any(len(src) for src, _ in tables.values())
    pairs = read("pair_list", np.int64).reshape(ranks, 2)
    for rank, outputs in enumerate(
        asc.simulate(kv_shuffle, launch(caches, pairs, tables))
    ):
        for name in CACHES:
            golden = read(f"{name}_golden_pe_{rank}", np.int8)
            assert outputs[name].tobytes() == golden.tobytes()


@pytest.mark.slow
def test_upstream_s_full_size_with_new_partners_in_each_launch(kv_shuffle):
    rng = np.random.default_rng(0)
    caches = random_caches(rng, 8, (80, 8, 128, 128))
    simulator = asc.Simulator(ranks=8)
    for number in range(10):
        pairs, tables = [None] * 8, {}
        for a, b in rng.permutation(8).reshape(4, 2).tolist():
            pairs[a], pairs[b] = (b, SEND), (a, RECEIVE)
            moves = rng.integers(1, 81)
            tables[a] = rng.integers(80, size=moves), rng.permutation(80)[:moves]
        given = [{}] * 8 if number else caches
        outputs = simulator.launch(kv_shuffle, launch(given, pairs, tables), cores=16)
        shuffle(caches, pairs, tables)
        for actual, wanted in zip(outputs, caches, strict=True):
            assert all(np.array_equal(actual[name], wanted[name]) for name in CACHES)


PAIRS = [(2, SEND), (3, RECEIVE), (0, RECEIVE), (1, SEND)]
GOOD = [4, 4, 0], [1, 5, 2]


def as_lists(caches):
    return [{name: own[name].tolist() for name in CACHES} for own in caches]


@pytest.mark.slow
@pytest.mark.parametrize(
    "src, dst, message",
    [
        ([0, 6], [0, 1], "src_block_table[1] of rank 0 is out of range"),
        ([-1, 0], [0, 1], "src_block_table[0] of rank 0 is out of range"),
        ([0, 1], [0, 2**62], "dst_block_table[1] of rank 0 is out of range"),
        ([0, 1, 2], [3, 1, 3], "dst_block_table[2] of rank 0 repeats an earlier"),
    ],
)
def test_a_bad_table_fails_on_both_partners_alone(kv_shuffle, src, dst, message):
    caches = random_caches(np.random.default_rng(1), 4, (6, 1, 2, 8))
    launches = [
        launch(caches, PAIRS, {0: (src, dst), 3: GOOD}),
        launch([{}] * 4, PAIRS, {0: GOOD}),
    ]
    results = list(runs(kv_shuffle, launches, cores=[3, 3]))
    wanted = []
    for tables in {3: GOOD}, {0: GOOD}:
        shuffle(caches, PAIRS, tables)
        wanted.append(as_lists(caches))
    for (report,), outputs in results:
        assert report.code == "requirement" and report.message.startswith(message)
        assert report.notes == ("it fails on ranks 0 and 2",)
        assert outputs == wanted


@pytest.mark.parametrize(
    "pairs, message",
    [
        ([(1, SEND), (0, SEND)], "are both senders"),
        ([(0, SEND), (1, RECEIVE)], "are both senders"),
        ([(1, SEND), (1, RECEIVE)], "the pairing is not mutual"),
        ([(2, SEND), (0, RECEIVE)], "which does not exist"),
        ([(1, SEND), (0, 7)], "rank 1 has role 7"),
    ],
)
def test_a_bad_pairing_fails_on_both_partners(kv_shuffle, pairs, message):
    caches = random_caches(np.random.default_rng(2), 2, (6, 1, 2, 8))
    launches = [launch(caches, pairs, {0: GOOD, 1: GOOD})]
    for (report,), outputs in runs(kv_shuffle, launches, cores=[3]):
        assert report.code == "requirement" and message in report.message
        assert report.notes == ("it fails on ranks 0 and 1",)
        assert outputs == [as_lists(caches)]


SLOTS = asc.flags(asc.RANKS, asc.CORES)
PIECE = 32


def upstream(fixed):
    """Upstream's protocol for one cache: each core moves its piece, and talks to its twin."""

    @asc.kernel(cores=4)
    def kernel(
        cache: asc.Shared[asc.i8, 6, asc.CORES, PIECE],
        src: asc.In[asc.i64, 3],
        dst: asc.In[asc.i64, 3],
        sender: asc.i64,
    ):
        partner, core = 1 - asc.rank(), asc.core()
        staged = asc.buffer(asc.i8, 2, PIECE)
        if asc.rank() == sender:
            asc.wait_until(SLOTS[partner, core] == asc.epoch())
            for i in range(3):
                asc.copy(staged[i % 2], cache[src[i], core])
                asc.sync(asc.MTE2, asc.MTE3)
                asc.copy(cache.at(partner)[dst[i], core], staged[i % 2])
                asc.sync(asc.MTE3, asc.MTE2)
            if fixed:
                asc.sync(asc.MTE3, asc.S)
            asc.signal(SLOTS.at(partner)[asc.rank(), core], asc.epoch())  # done
        else:
            asc.signal(SLOTS.at(partner)[asc.rank(), core], asc.epoch())  # ready
            asc.wait_until(asc.epoch() == SLOTS[partner, core])

    return kernel


def upstream_launch(seed, sender=0):
    caches = np.random.default_rng(seed).integers(
        100, size=(2, 6, 4, PIECE), dtype="i1"
    )
    tables = {"src": np.int64(GOOD[0]), "dst": np.int64(GOOD[1]), "sender": sender}
    return [{"cache": cache, **tables} for cache in caches]


def test_upstream_s_done_can_overtake_the_data():
    put = "asc.copy(cache.at(partner)[dst[i], core], staged[i % 2])"
    report = trips(
        upstream(False), [upstream_launch(0)], ("rank-race", "def kernel(", put)
    )
    assert report.related[0].message == "cache is read by the host after the launch"
    assert report.help.startswith("add asc.sync(asc.MTE3, asc.S) before line")


def test_upstream_s_protocol_is_clean_once_s_waits_for_the_data():
    launches = [upstream_launch(seed) for seed in range(3)]
    outputs = clean(upstream(True), launches, "cache")
    for (sender, receiver), actual in zip(launches, outputs, strict=True):
        receiver["cache"][GOOD[1]] = sender["cache"][GOOD[0]]
        assert actual == [sender["cache"].tolist(), receiver["cache"].tolist()]


def test_upstream_s_protocol_loses_a_signal_when_the_roles_change():
    trips(
        upstream(True),
        [upstream_launch(0, sender=0), upstream_launch(1, sender=1)],
        (
            "lost-signal",
            "asc.signal(SLOTS.at(partner)[asc.rank(), core], asc.epoch())  # ready",
            "asc.wait_until(asc.epoch() == SLOTS[partner, core])",
        ),
    )
