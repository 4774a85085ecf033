"""The C++ of the CPU build, driven by the programs in programs/ and not by the compiler."""

import bisect
import math
import os
import re
import signal
import socket
import subprocess
from fractions import Fraction
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from projects import cmake_build

from ascgen.driver.native.ranks import MAX_CPU_RANKS
from ascgen.hw.chips import CHIPS

PROGRAMS = Path(__file__).parent / "programs"
INCLUDE = Path(__file__).parents[3] / "ascgen/runtime/cpu/include"
REFUSED, HANG, PEER, SETUP, RACE = 70, 71, 72, 73, 74
POISON = 0x7F7F7F7F
PATIENCE = 120  # seconds; only a broken runtime gets near it

pytestmark = [
    pytest.mark.native,
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),  # overflow is the point
]


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    return cmake_build(PROGRAMS, tmp_path_factory.mktemp("cpu_runtime"))


def start(program, *args, **settings):
    env = {k: v for k, v in os.environ.items() if not k.startswith("ASCGEN_CPU_")}
    env.update({f"ASCGEN_CPU_{k.upper()}": str(v) for k, v in settings.items()})
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen([program, *map(str, args)], env=env, **pipes)


def finish(processes, data=b""):
    """The status, stdout and stderr of each."""
    try:
        outputs = [p.communicate(data, timeout=PATIENCE) for p in processes]
    finally:
        for process in processes:
            process.kill()
    pairs = zip(processes, outputs, strict=True)
    return [(p.returncode, out, err.decode()) for p, (out, err) in pairs]


# Numbers

TYPES = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32}
TYPES |= {n: np.dtype(f"{n[0]}{int(n[1:]) // 8}") for n in "i8 u8 i16 i32 i64".split()}
MODES = ["NONE", "RINT", "FLOOR", "CEIL", "ROUND", "TRUNC", "ODD"]
DIRECTED = "RINT FLOOR CEIL ROUND TRUNC"


def samples(name, seed=0):
    """Edges and ties first, then random bits and ordinary values."""
    rng, dtype = np.random.default_rng(seed), np.dtype(TYPES[name])
    noise = np.frombuffer(rng.bytes(200 * dtype.itemsize), dtype)
    if "f" in name:
        edges = [0, 0.3, 0.5, 1.5, 2.5, 127.5, 255.5, 32767.5, 65504, 65505, 65520]
        edges += [2.0**e for e in (-149, -134, -25, -24, -14, 16, 31, 63)]
        edges += [1 + k * 2.0**e for e in (-8, -11) for k in (1, 3)]
        edges += [3 * 2.0**-25, 3.39e38, 3.4e38, np.inf, np.nan]
        values = [*edges, *(-e for e in map(float, edges)), *rng.normal(0, 9, 101)]
        return np.concatenate([np.array(values).astype(dtype), noise])
    limits = np.iinfo(dtype)
    edges = [0, 1, 2049, 2051, 2**15, 174719, 2**24 + 1, 2**24 + 3, 2**31]
    edges += [2**62 + 2**38 + 1]  # a tie, if it went through double
    values = [*edges, *(-e for e in edges), *rng.integers(-9999, 9999, 101).tolist()]
    values = [v for v in values if limits.min <= v <= limits.max]
    return np.concatenate([np.array([limits.min, limits.max, *values], dtype), noise])


def compute(built, op, to, source, a, b=None, mode="NONE"):
    process = start(built / "numbers", op, to, source, MODES.index(mode), len(a))
    [(status, out, err)] = finish(
        [process], a.tobytes() + (a if b is None else b).tobytes()
    )
    assert (status, err) == (0, "")
    return np.frombuffer(out, TYPES[to])


def assert_same(got, expected):
    """Bit for bit, except that any NaN equals any other."""
    assert got.dtype == expected.dtype
    nan = np.isnan(expected.astype(np.float64))
    np.testing.assert_array_equal(np.isnan(got.astype(np.float64)), nan)
    bits = f"u{got.itemsize}"
    np.testing.assert_array_equal(got.view(bits)[~nan], expected.view(bits)[~nan])


def larger(a, b):
    return np.where((a == 0) & (b == 0), a + b, np.maximum(a, b))


def smaller(a, b):
    return np.where((a == 0) & (b == 0), -(-a - b), np.minimum(a, b))


EVERY, REAL = "f16 f32 i16 i32", "f16 f32"
OPERATIONS = {
    "Add": (EVERY, np.add),
    "Sub": (EVERY, np.subtract),
    "Mul": (EVERY, np.multiply),
    "Div": (REAL, np.divide),
    "Max": (EVERY, larger),
    "Min": (EVERY, smaller),
    "Adds": (EVERY, lambda a, b: a + b[0]),
    "Muls": (EVERY, lambda a, b: a * b[0]),
    "Maxs": (EVERY, lambda a, b: larger(a, b[0])),
    "Mins": (EVERY, lambda a, b: smaller(a, b[0])),
    "Duplicate": (EVERY, lambda a, b: np.full_like(a, b[0])),
    "Abs": (REAL, lambda a, b: np.abs(a)),
    "Sqrt": (REAL, lambda a, b: np.sqrt(a)),
    "Exp": (REAL, lambda a, b: np.exp(a.astype("f8")).astype("f4").astype(a.dtype)),
    "Relu": ("f16 f32 i32", lambda a, b: larger(a, np.zeros_like(a))),
    "Atomic": ("i8 i16 i32 f16 bf16 f32", np.add),
}


@pytest.mark.parametrize("op", OPERATIONS)
def test_operations_match_numpy(built, op):
    names, reference = OPERATIONS[op]
    for name in names.split():
        values = samples(name)
        # Every pair of the edges, and a scalar operand that is an ordinary number.
        a, b = (grid.ravel() for grid in np.meshgrid(values, values[:60]))
        b[0] = 3
        assert_same(compute(built, op, name, name, a, b), reference(a, b))


def choose(value, low, high, low_is_even, mode):
    """One of the two neighbours of an exact value."""
    inner, outer = (low, high) if value > 0 else (high, low)
    even, odd = (low, high) if low_is_even else (high, low)
    directed = {"FLOOR": low, "CEIL": high, "TRUNC": inner, "ODD": odd}
    if value == low or mode in directed:
        return low if value == low else directed[mode]
    if 2 * value == low + high:
        return outer if mode == "ROUND" else even
    return low if 2 * value < low + high else high


def rounded(value, step, mode):
    steps = math.floor(Fraction(value) / step)
    low = steps * step
    return choose(Fraction(value), low, low + step, steps % 2 == 0, mode)


POWERS = [Fraction(2) ** e for e in range(-149, 129)]


def cast_one(value, to, source, mode):
    if "f" not in to:
        limits = np.iinfo(TYPES[to])
        whole = rounded(value, 1, mode) if math.isfinite(value) else value
        return 0 if math.isnan(value) else int(min(max(whole, limits.min), limits.max))
    if not math.isfinite(value):
        return value
    if to == source:
        return float(rounded(value, 1, mode))
    if (source, to) == ("i32", "f16"):
        value, mode = value * 0.375, "RINT"
    info = ml_dtypes.finfo(TYPES[to])
    binade = POWERS[bisect.bisect(POWERS, max(abs(value), float(info.tiny))) - 1]
    size = float(abs(rounded(value, binade / 2**info.nmant, mode)))
    return math.copysign(size if size <= float(info.max) else math.inf, value)


CASTS = {
    "f32": {"f16": f"NONE ODD {DIRECTED}"}
    | dict.fromkeys(["bf16", "f32", "i16", "i32", "i64"], DIRECTED),
    "f16": {"f32": "NONE", "i16": DIRECTED, "i32": DIRECTED}
    | dict.fromkeys(["i8", "u8"], f"NONE {DIRECTED}"),
    "bf16": {"f32": "NONE", "i32": DIRECTED},
    "i8": {"f16": "NONE"},
    "u8": {"f16": "NONE"},
    "i16": {"f16": f"NONE {DIRECTED}", "f32": "NONE"},
    "i32": {"f32": f"NONE {DIRECTED}", "f16": " ".join(MODES)}
    | dict.fromkeys(["i16", "i64"], "NONE"),
    "i64": {"i32": "NONE", "f32": DIRECTED},
}


@pytest.mark.parametrize("source, to", [(s, t) for s in CASTS for t in CASTS[s]])
def test_casts_round_exactly_and_refuse_other_modes(built, source, to):
    a = samples(source)
    values = (a.astype(np.float64) if "f" in source else a).tolist()
    for number, mode in enumerate(MODES):
        if mode in CASTS[source][to].split():
            expected = np.array([cast_one(v, to, source, mode) for v in values])
            got = compute(built, "Cast", to, source, a, mode=mode)
            assert_same(got, expected.astype(TYPES[to]))
        else:
            process = start(built / "numbers", "Cast", to, source, number, 1)
            [(status, _, err)] = finish([process], bytes(16))
            assert status == REFUSED and f"does not take CAST_{mode}" in err


@pytest.mark.parametrize(
    "soc, call, source, to, mode, refusal",
    [
        ("Ascend950PR_9599", "Cast", "f16", "i8", "NONE", "does not take CAST_NONE"),
        ("Ascend950PR_9599", "Cast", "f16", "u8", "NONE", "does not take CAST_NONE"),
        ("Ascend950PR_9599", "Cast", "i16", "f16", "NONE", "does not take CAST_NONE"),
        ("Ascend950PR_9599", "Cast", "i32", "f32", "NONE", "does not take CAST_NONE"),
        ("Ascend950PR_9599", "Cast", "i32", "f32", "RINT", ""),
        ("Ascend950PR_9599", "Cast", "f32", "f8e4m3", "RINT", ""),
        ("Ascend950PR_9599", "Cast", "f32", "f8e4m3", "NONE", "take CAST_NONE"),
        ("Ascend950PR_9599", "Cast", "f32", "f8e4m3", "TRUNC", "take CAST_TRUNC"),
        ("Ascend950PR_9599", "Cast", "f8e4m3", "f32", "RINT", "take CAST_RINT"),
        ("Ascend950PR_9599", "BareCast", "f32", "f8e4m3", "RINT", "SetCtrlSpr"),
        ("Ascend910B1", "Cast", "f32", "f8e4m3", "RINT", "Ascend910B1 has no cast"),
        ("Ascend910B1", "Cast", "f8e4m3", "f32", "NONE", "Ascend910B1 has no cast"),
    ],
)
def test_each_generation_has_its_own_casts(built, soc, call, source, to, mode, refusal):
    process = start(built / "numbers", call, to, source, MODES.index(mode), 1, soc=soc)
    [(status, _, err)] = finish([process], bytes(16))
    assert status == (REFUSED if refusal else 0) and refusal in err


def test_scalar_conversions_match_numpy(built):
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    floats = halves.astype(np.float32)
    assert_same(compute(built, "Scalar", "f32", "f16", halves), floats)
    a = np.concatenate([samples("f32"), (floats[1:] + floats[:-1]) / 2])
    for name in ("f16", "bf16"):
        assert_same(compute(built, "Scalar", name, "f32", a), a.astype(TYPES[name]))


@pytest.mark.parametrize("name", REAL.split())
@pytest.mark.parametrize("count", [1, 77, 128, 1001])
def test_a_sum_matches_numpy(built, name, count):
    a = np.random.default_rng(count).normal(0, 50, count).astype(TYPES[name])
    width = 256 // a.itemsize
    sums = np.pad(a, (0, -count % width)).reshape(-1, width)
    while sums.shape[1] > 1:
        sums = sums[:, ::2] + sums[:, 1::2]
    assert compute(built, "ReduceSum", name, name, a)[0] == sum(sums[1:], sums[0])
    a[count // 2] = np.nan
    assert np.isnan(compute(built, "ReduceSum", name, name, a)[0])


def test_illegal_types_do_not_compile():
    source = PROGRAMS / "illegal.cpp"
    command = ["c++", "-std=c++17", "-fsyntax-only", f"-I{INCLUDE}", source]
    errors = subprocess.run(command, capture_output=True, text=True).stderr
    lines = enumerate(source.read_text().splitlines(), 1)
    blamed = {int(line) for line in re.findall(r"illegal\.cpp:(\d+):\d", errors)}
    assert blamed == {number for number, line in lines if line.startswith("    ")}


# One rank


def one_rank(built, *args):
    [(status, out, err)] = finish([start(built / "one_rank", *args)])
    return status, [int(word) for word in out.split()], err


TRIPLED = [3 * (i + 1) for i in range(64)]
RESULTS = {
    "pipeline": TRIPLED,
    "through_scalar": TRIPLED,
    "long_chain": [20000] * 64,
    "many_blocks": [sum(range(100, 200))] * 64,
    "strided_load": [1, 2, 3, *[1] * 5, *[POISON] * 8, 6, 7, 8, *[6] * 5],
    "padded_load": [-1, -1, 1, 2, 3, *[-1] * 5, 4, 5, 6, -1, -1, -1, *[POISON] * 8],
    "unset_padding": [POISON, 1, 2, 3, *[POISON] * 20],
    "rounded_down": [*range(8), *[POISON] * 16],
    "strided_store": [0, 0, 1, 0, 16, 17, 0, 32, 33],
    "empty": [POISON] * 24,
    "raw_pointer": [POISON, POISON, 16382, *[POISON] * 21],
    "hidden_event": [],
    "many_flushes": [],
    "long_work": [600000],
    "many_loads": [900000],
    "long_stores": [1] * 8,
    "long_adds": [300000] * 8,
}


@pytest.mark.parametrize("scenario", RESULTS)
def test_correct_kernels_run(built, scenario):
    expected = (RESULTS[scenario] + [0] * 64)[:64]
    assert one_rank(built, scenario) == (0, expected, "")


def line_of(text):
    lines = (PROGRAMS / "one_rank.cpp").read_text().splitlines()
    [number] = [number for number, line in enumerate(lines, 1) if text in line]
    return number


def test_a_race_names_its_pipes_its_bytes_and_both_lines(built):
    status, _, err = one_rank(built, "pipeline", "V_MTE3")
    source = PROGRAMS / "one_rank.cpp"
    assert status == RACE
    assert err.splitlines() == [
        "ascgen-cpu: rank 0, core 0 of kernel: race: "
        "MTE3 may read 64 bytes at UB offset 65536 while V is still writing there",
        f"  written by V, in Muls at {source}:{line_of('Muls(b, b, 3')}",
        f"  read by MTE3, in DataCopy at {source}:{line_of('Muls(b, b, 3') + 2}",
        "  no V_MTE3 event orders the two",
    ]


@pytest.mark.parametrize(
    "scenario, dropped",
    [("pipeline", name) for name in "MTE2_V PIPE_V V_MTE3".split()]
    + [("through_scalar", n) for n in "PIPE_MTE2 MTE2_S S_MTE3 PIPE_MTE3".split()],
)
def test_dropped_synchronisation_is_a_race_that_names_it(built, scenario, dropped):
    status, _, err = one_rank(built, scenario, dropped)
    assert status == RACE and dropped in err.splitlines()[-1]


RACES = {
    "pipeline V_MTE2": "MTE2 may write 64 bytes at UB offset 0 while V is still reading",
    "pipeline MTE3_V": "V may write 64 bytes at UB offset 65536",
    "through_scalar MTE3_S": "MTE2 may write 64 bytes at UB offset 0",
    "padding": "S may read 4 bytes at UB offset 28 while MTE2 is still writing",
    "gaps": "MTE3 may write 4 bytes at byte 16 of 256 from aclrtMalloc while MTE3",
    "adds": "MTE3 may write 32 bytes at byte 0 of 256 from aclrtMalloc while MTE3 is still adding",
    "through_gm": "MTE2 may read 4 bytes at byte 60 of 256 from aclrtMalloc while MTE3",
    "scalar_gm": "MTE2 may read 4 bytes at byte 20 of 256 from aclrtMalloc while S",
    "scalar_read": "V may write 32 bytes at UB offset 32 while S is still reading",
    "gathered": "MTE2 may write 4 bytes at UB offset 36 while V is still reading",
    "partly_rewritten": "S may read 4 bytes at UB offset 60 while V is still writing",
    "long_ago": "V may read 32 bytes at UB offset 0 while MTE2 is still writing",
    "cleared_flag": "MTE3 may write 32 bytes at byte 0 of 256 from aclrtMalloc while MTE2 is still polling",
    "own_flag": "MTE2 may read 32 bytes at byte 0 of 256 from aclrtMalloc while MTE3",
    "select_temp": "MTE2 may write 32 bytes at UB offset 188512 while V is still writing",
    "before_select": "V may write 32 bytes at UB offset 188512 while V is still writing",
    "kept_count": "S may read the count of GatherMask while V is still writing",
    "same_scale": "V may write the scale of Cast while V is still reading",
    "raw_write": "S may write 4 bytes at byte 28 of 256 from aclrtMalloc while MTE2",
    "raw_poll": "MTE3 may write 4 bytes at byte 28 of 256 from aclrtMalloc while S is still polling",
}


@pytest.mark.parametrize("scenario", RACES)
def test_unordered_accesses_race_only_where_they_conflict(built, scenario):
    status, _, err = one_rank(built, *scenario.split())
    assert status == RACE and RACES[scenario] in err
    if " " not in scenario:
        status, _, err = one_rank(built, scenario, "apart")
        assert (status, err) == (0, "")


REFUSALS = {
    "ub_misaligned": "Add: src1 is misaligned",
    "ub_range": "Duplicate: dst is out of range in UB",
    "ub_index": "GetValue: the element is out of range in UB",
    "ub_stride_in_bytes": "DataCopyPad: dst is out of range in UB",
    "ub_full": "need 196640 bytes, but UB has 196608",
    "ub_carve": "GetWithOffset: the tensor is misaligned",
    "shifted": "Adds: dst at UB offset 32 would overwrite",
    "widening": "Cast: dst at UB offset 0 would overwrite",
    "negative_count": "Abs: the count is -1",
    "no_scale": "needs SetDeqScale",
    "gm_range": "dst is out of range in GM: 256 bytes at byte 4 of 256",
    "gm_scalar": "SetValue: the element is out of range in GM",
    "gm_raw": "a store through a pointer: the place is out of range in GM: 8 bytes",
    "gm_host": "which is in no allocation",
    "block_count": "blockCount is 4096",
    "block_length": "blockLen is 6",
    "wide_padding": "the padding is 36 and 0 bytes",
    "double_set": "SetFlag<V_MTE2>(1): set twice",
    "lone_wait": "WaitFlag<V_MTE2>(1): a wait with no set",
    "left_set": "MTE3_S(2) is still set at exit",
    "high_id": "SetFlag<S_V>(6): only the ids 0 to 5",
    "hidden_event AllocEventID": "SetFlag<S_MTE3>(0): set twice",
    "left_atomic": "atomic mode is still on",
    "two_pipes": "TPipe: another one",
    "no_ffts": "SyncAll: no ffts address",
    "no_shmem": "aclshmem_my_pe: SHMEM is not initialised",
}


@pytest.mark.parametrize("scenario", REFUSALS)
def test_refusals_take_one_line(built, scenario):
    status, _, err = one_rank(built, *scenario.split())
    [line] = err.splitlines()
    assert status == REFUSED and REFUSALS[scenario] in line
    assert line.startswith("ascgen-cpu: rank 0, core 0 of kernel: ")


def test_host_mistakes_are_named(built):
    status, _, err = one_rank(built, "misuse_acl")
    assert status == 0 and len(err.splitlines()) == 6
    status, _, err = one_rank(built, "no_blocks")
    assert status == REFUSED and "host: kernel was launched with 0 blocks" in err


def test_asynchronous_calls_keep_their_streams_order(built):
    status, _, err = one_rank(built, "behind_a_launch")
    assert status == 0, err
    assert "their streams have reached" in err and "no such event" in err


def test_a_hang_needs_no_shmem(built):
    status, _, err = one_rank(built, "lone_poll")
    assert status == HANG and "polls byte 8 of 256 from aclrtMalloc" in err
    assert "--watchdog names the line" in err


def test_a_poll_by_dma_that_cannot_end_is_a_hang(built):
    status, _, err = one_rank(built, "lone_dma_poll")
    assert status == HANG
    assert re.search(r"hang: polls byte (0|32|96) of 256 from aclrtMalloc by DMA", err)


@pytest.mark.parametrize(
    "scenario, polled",
    [
        ("lone_poll_and_stores", "byte 0 of 256 from aclrtMalloc by DMA"),
        ("lone_scalar_poll_and_stores", "byte 8 of 256 from aclrtMalloc"),
    ],
)
def test_stores_that_change_nothing_do_not_put_off_a_hang(built, scenario, polled):
    status, _, err = one_rank(built, scenario)
    assert status == HANG and f"hang: polls {polled}, and nothing else" in err


# Ranks


@pytest.fixture
def job(built):
    """Runs ranks on a port that is held for the test, so that no other job has it."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{holder.getsockname()[1]}"

        def run(scenario, ranks, cores, present=None, address=address, **settings):
            chosen = range(ranks) if present is None else present
            calls = [(scenario, rank, ranks, cores, address) for rank in chosen]
            return finish([start(built / "ranks", *c, **settings) for c in calls])

        yield run


@pytest.mark.parametrize("ranks, cores", [(1, 1), (3, 2), (8, 48)])
def test_ring_of_flags_and_atomic_adds(job, ranks, cores):
    total = 20 * (1 + 2 + 3) * np.add.outer(range(ranks), range(cores)).sum()
    expected = (0, f"Ascend910B1 48 {total}".encode(), "")
    assert job("ring", ranks, cores) == [expected] * ranks


@pytest.mark.parametrize("scenario", ["heap", "slow_host", "slow_core", "in_flight"])
def test_jobs_that_end_well(job, scenario):
    # With this many cores, a wrong verdict of a hang would come within the delay.
    results = job(scenario, 3, 40, soc="Ascend910B4")
    assert results == [(0, b"Ascend910B4 40 0", "")] * 3


@pytest.mark.parametrize(
    "scenario, ranks, cores",
    [("polled_rows", 3, 16), ("granule", 2, 2), ("answered", 2, 1)],
)
def test_protocols_that_poll_end_well(job, scenario, ranks, cores):
    for status, _, err in job(scenario, ranks, cores):
        assert (status, err) == (0, "")


def test_an_answer_does_not_free_the_source_of_the_flag_itself(job):
    results = job("flag_reused", 2, 1)
    assert {status for status, _, _ in results} - {PEER} == {RACE}
    for _, _, err in results:
        assert "V may write 32 bytes at UB offset 65536 while MTE3 is still" in err


def test_a_put_races_with_the_store_of_its_source(job):
    results = job("early_put", 2, 1)
    assert {status for status, _, _ in results} - {PEER} == {RACE}
    for _, _, err in results:
        assert re.search("S may read 32 bytes at .* while MTE3 is still writing", err)


def test_too_many_ranks_are_refused_before_any_waits(job):
    [(status, _, err)] = job("ring", MAX_CPU_RANKS + 1, 1, present=[0])
    assert status == 2 and f"the CPU build takes 1 to {MAX_CPU_RANKS} ranks" in err


def test_the_address_of_another_server_faults(job):
    assert job("far_load", 2, 0, ranks_per_server=1)[0][0] == signal.SIGSEGV


def test_the_cpu_build_has_every_chip_of_the_compiler(job):
    for name, chip in CHIPS.items():
        assert job("ring", 1, 0, soc=name) == [
            (0, f"{name} {chip.cores} 0".encode(), "")
        ]


@pytest.mark.parametrize(
    "scenario, cores, culprit, status, cause",
    [
        ("refusal", 2, 1, REFUSED, "rank 1, core 0 of kernel: GetValue"),
        ("bad_peer", 2, 1, REFUSED, "aclshmem_ptr: there is no rank 3 among 3"),
        ("deadlock", 16, 0, HANG, "rank 0, core 0 of kernel: hang: polls byte"),
        ("skipped_sync", 2, 1, HANG, "waits in SyncAll, and core 0 has ended"),
        ("finalized", 2, 0, HANG, "in the heap of rank 0, and rank 1 has finished"),
    ],
)
def test_one_failure_ends_all_ranks(job, scenario, cores, culprit, status, cause):
    for rank, (got, _, err) in enumerate(job(scenario, 3, cores)):
        [line] = err.splitlines()
        assert got == (status if rank == culprit else PEER) and cause in line


@pytest.mark.parametrize("scenario, victim", [("killed", 1), ("killed_root", 0)])
def test_a_dead_rank_ends_all_ranks(job, scenario, victim):
    results = job(scenario, 3, 2)
    assert results.pop(victim)[0] == -signal.SIGKILL
    for status, _, err in results:
        assert status == PEER and f"rank {victim} died" in err


def test_a_death_is_noticed_past_a_rank_that_has_finished(job):
    (status, _, err), finished, killed = job("killed_last", 3, 1)
    assert (finished[0], killed[0]) == (0, -signal.SIGKILL)
    assert status == PEER and "rank 2 died" in err


@pytest.mark.parametrize(
    "scenario, cores", [("returned", 2), ("returned", 0), ("finalized", 0)]
)
def test_waiting_for_a_finished_rank_is_a_hang(job, scenario, cores):
    (status, _, err), (other, _, _) = job(scenario, 2, cores)
    assert status == HANG and "rank 1 has finished" in err
    assert other == (0 if scenario == "returned" else PEER)


@pytest.mark.parametrize(
    "scenario, cores, options, status, cause",
    [
        ("other_size", 1, {}, REFUSED, "aclshmem_calloc(1, 12416)"),
        ("other_free", 0, {}, REFUSED, "not made the same calls of aclshmem_free"),
        ("servers", 0, {"ranks_per_server": 1}, REFUSED, "barrier_all: rank"),
        ("other_heap", 1, {}, SETUP, "with 1048576 bytes of heap"),
        ("ring", 41, {"soc": "Ascend910B3"}, REFUSED, "Ascend910B3 has 40"),
        ("ring", 1, {"soc": "Ascend910B"}, SETUP, "ASCGEN_CPU_SOC is Ascend910B,"),
        ("ring", 1, {"present": [0], "init_timeout": 0.1}, SETUP, "rank 1 did not"),
        ("ring", 1, {"present": [1], "init_timeout": 0.1}, SETUP, "rank 0 did not"),
        ("ring", 1, {"present": [2]}, 2, "my_pe is 2"),
        ("ring", 1, {"address": "127.0.0.1"}, 2, "not tcp://HOST:PORT"),
    ],
)
def test_bad_jobs_say_why(job, scenario, cores, options, status, cause):
    results = job(scenario, 2, cores, **options)
    assert {got for got, _, _ in results} - {PEER} == {status}
    assert all(cause in err for _, _, err in results)
