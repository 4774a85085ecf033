"""Host programs, built once under the suite's warnings and sanitizers, and run as ranks."""

import csv
import os
import socket
import subprocess
from pathlib import Path

import numpy as np
import pytest
from cli.calling import Result, ascgen, succeed, tree
from support import write_kernel

from ascgen.driver.native.toolchain import build_runtime

pytestmark = pytest.mark.native

KERNELS = r"""
T = asc.dtype_var("T", asc.i32, asc.f32)
N = asc.dim("n", max=8)
M = asc.dim("m", default=N + 1)
WIDTH = asc.dim("width", default=2)
W = asc.window(asc.i64, WIDTH)
GO = asc.flags(1)

@asc.kernel(cores=1)
def plain(x: asc.In[T, N], y: asc.Out[T, M], plus: T, mode: asc.u8):
    for i in range(M):
        y[i] = plus
    for i in range(min(N, M)):
        y[i] = x[i] + plus
    W[0] = 1
    asc.require(mode != 1, f"mode {mode} is refused")
    if mode == 2:
        asc.wait_until(GO[0] >= 1)

ADDRESS = asc.dim("address", min=1)

@asc.kernel(cores=1)
def clashing(check: asc.In[asc.i64, ADDRESS], ranks: asc.Out[asc.i64, 5], sizes: asc.InOut[asc.i64, 1],
             rank: asc.Out[asc.i64, 1], folder: asc.i64, bytes: asc.i64, 次数: asc.i64):
    ranks[0] = check[ADDRESS - 1]
    ranks[1] = folder
    ranks[2] = bytes
    ranks[3] = 次数
    ranks[4] = asc.RANKS
    sizes[0] = sizes[0] + asc.rank()
    rank[0] = asc.rank()

@asc.kernel(cores=1)
def single(y: asc.Out[asc.i64, 1]):
    y[0] = 1

single.program(["ranks", "rank", "address", "cores"])

@asc.kernel(cores=2)
def declared(v: asc.InOut[T, N], count: asc.Shared[asc.i64, 1], seen: asc.Out[asc.f32, 1], by: asc.f32):
    with asc.profile("all"):
        asc.sync_cores()
        with asc.profile("first"):
            if asc.core() == 0:
                count[0] = count[0] + 1
                seen[0] = by * asc.CORES

declared.program(
    ["ranks", "rank", "address",
     asc.Arg("T", choices={"int": asc.i32, "float": asc.f32}),
     asc.Arg("by", default=0.5, min=0),
     asc.Arg("cores", default="ranks + 1"),
     asc.Arg("loops", default=0, min=0),
     asc.Arg("seen", default="case {loops}", text=True),
     asc.Arg("who", default=0, env="TEST_WHO")],
    device="rank % 8",
    read={"n": "n.bin", "v": "v_{rank}.bin", "count": "zero.bin"},
    write={"count": "out/{T}/count_{rank}.bin", "seen": "out/{T}/seen_{rank}.bin"},
    compare={"v": "golden_{rank}.bin"},
    atol=0.25,
    launches="n + 1",
    perf=asc.Perf(
        when="loops > 0 and not by > 100", warmup=3, loops="loops", csv="times/all.csv",
        rank="who", regions=["all", "first"],
        columns={"Bytes": "{n * T.itemsize}", "Rank": "{rank}", "a, b": "{seen}", "Metric": "{region}",
                 "Ratio": "{n / 8}", "Slowest": "{slowest_us}", "Cores": "{core_us}"},
    ),
    success=["{{done}} {rank} of {ranks}",
             "{-7 // ranks} {-7 % ranks} {rank != 0} {loops or 9} {max(by, 0.25)} {100000001 / ranks} {100000001 / 3}"],
)
"""


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")
    # The kernels need not work at every size that the host is to accept.
    path = write_kernel(folder, KERNELS)
    status, _, err = ascgen("build", "--static", path, "-o", folder)
    assert status == 0, err
    prebuilt = folder / "prebuilt.cmake"
    prebuilt.write_text(f'find_package(Threads)\ninclude("{build_runtime()}")\n')
    options = "-DASCGEN_TARGET=cpu", f"-DCMAKE_PROJECT_INCLUDE={prebuilt}"
    succeed("cmake", "-B", "build", *options, cwd=folder / "kernel")
    succeed("cmake", "--build", "build", "--parallel", 2, cwd=folder / "kernel")
    return folder / "kernel/build"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.int64([2]).tofile("n.bin")
    np.int64([0]).tofile("zero.bin")
    for rank in range(3):
        np.int32([rank, 10]).tofile(f"x_{rank}.bin")
        np.float32([rank, 10]).tofile(f"v_{rank}.bin")
        np.float32([rank, 10]).tofile(f"golden_{rank}.bin")


@pytest.fixture
def run(build):
    def run(program, *lines, **env):
        """One process for each line, which holds the words after the address."""
        with socket.socket() as port:
            port.bind(("127.0.0.1", 0))
            address = f"tcp://127.0.0.1:{port.getsockname()[1]}"
            processes = [
                subprocess.Popen(
                    [
                        build / program,
                        str(len(lines)),
                        str(rank),
                        address,
                        *line.split(),
                    ],
                    env=os.environ | env,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    text=True,
                )
                for rank, line in enumerate(lines)
            ]
            try:
                texts = [process.communicate(timeout=300) for process in processes]
            finally:
                for process in processes:
                    process.kill()
        return [
            Result(p.wait(), *text) for p, text in zip(processes, texts, strict=True)
        ]

    return run


def read(path, dtype):
    return np.fromfile(path, dtype).tolist()


def failed(message):
    return 1, "", f"[ERROR] {message}\n"


def test_the_default_program(run):
    assert run("plain", ". i32 2 5 0", ". i32 2 -5 0 4") == [(0, "", "")] * 2
    assert read("y_out_0.bin", np.int32) == [5, 15, 5]
    assert read("y_out_1.bin", np.int32) == [-4, 5, -5, -5]


def test_kernels_that_touch_no_peer_run_on_any_servers(run):
    ended = run("plain", *[". i32 2 5 0"] * 2, ASCGEN_CPU_RANKS_PER_SERVER="1")
    assert ended == [(0, "", "")] * 2


def test_more_cores_than_the_kernel_can_use_end_all_ranks(run):
    other, own = run("single", "1", "2")
    assert own.status == 1 and "cores is 2, but must be 1" in own.err
    assert other == failed("rank 1 could not start")


def test_a_scalar_follows_its_dtype_variable(run):
    np.float32([1, 2]).tofile("x_0.bin")
    assert run("plain", ". f32 2 0.5 0") == [(0, "", "")]
    assert read("y_out_0.bin", np.float32) == [1.5, 2.5, 0.5]


def test_an_empty_tensor_needs_no_file(run):
    assert run("plain", "new/folder i32 0 7 0") == [(0, "", "")]
    assert read("new/folder/y_out_0.bin", np.int32) == [7]


def test_the_kernels_names_do_not_clash_with_ours(run):
    for rank in range(2):
        np.int64([0, 0, 11 + rank]).tofile(f"check_{rank}.bin")
        np.int64([50]).tofile(f"sizes_{rank}.bin")
    assert run("clashing", *[". 3 22 33 44"] * 2) == [(0, "", "")] * 2
    assert read("ranks_out_1.bin", np.int64) == [12, 22, 33, 44, 2]
    assert read("rank_out_1.bin", np.int64) == [1]
    assert read("sizes_out_1.bin", np.int64) == [51]


USAGE = "\nUsage: plain ranks rank address folder i32|f32 n plus mode [m] [width]"
REFUSED = {
    ". i32 2 5": "mode is missing" + USAGE,
    ". i32 2 5 0 3 2 extra": "'extra' is one argument too many" + USAGE,
    ". i8 2 5 0": "T is 'i8', but must be one of i32 f32",
    ". i32 2x 5 0": "n must be a whole number, not '2x'",
    ". i32 9223372036854775808 5 0": "n must be a whole number of 64 bits, not '9223372036854775808'",
    ". i32 9 5 0": "n is 9, but must be at most 8",
    ". i32 2 0.5 0": "plus must be a whole number, not '0.5'",
    ". f32 2 half 0": "plus must be a number, not 'half'",
    ". i32 2 2147483648 0": "plus is 2147483648, but must be at most 2147483647",
    ". i32 2 5 256": "mode is 256, but must be at most 255",
    ". i32 2 5 0 4611686018427387904": "the size of y is undefined or too large",
    ". i32 3 5 0": "./x_1.bin is too short: it has 8 bytes, and x takes 12",
    ". i32 1 5 0": "./x_1.bin is too long: it has 8 bytes, and x takes 4",
    "none i32 2 5 0": "cannot read x from none/x_1.bin: No such file or directory",
}


@pytest.mark.parametrize("line", REFUSED)
def test_a_rank_that_cannot_start_says_why_and_ends_the_others(run, line):
    before = tree(".")
    other, own = run("plain", ". i32 2 5 0", line)
    assert own == failed(REFUSED[line])
    assert other == failed("rank 1 could not start")
    assert tree(".") == before


@pytest.mark.parametrize(
    "words, message",
    [
        ("2 2 tcp://127.0.0.1:1", "rank is 2, but must be at most 1"),
        ("2 -1 tcp://127.0.0.1:1", "rank is -1, but must be at least 0"),
        ("0 0 tcp://127.0.0.1:1", "ranks is 0, but must be at least 1"),
        ("two 0 tcp://127.0.0.1:1", "ranks must be a whole number, not 'two'"),
        ("1 0 here", "the address is 'here', but must be like tcp://127.0.0.1:8766"),
    ],
)
def test_a_bad_place_among_the_ranks(build, words, message):
    command = [build / "plain", *f"{words} . i32 2 5 0".split()]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stdout, done.stderr) == failed(message)


def test_a_rank_without_memory_for_a_tensor_ends_the_others(run):
    other, own = run("plain", ". i32 2 5 0", f". i32 2 5 0 {2**58}")
    assert other == failed("rank 1 could not start")
    assert own.status == 1 and "[ERROR] aclrtMalloc failed" in own.err


def test_ranks_that_disagree_on_a_window_all_say_so(run):
    assert run("plain", ". i32 2 5 0 3 4", ". i32 2 5 0 3 6") == [
        failed("width is 4 here, but 6 on rank 1"),
        failed("width is 6 here, but 4 on rank 0"),
    ]


def test_a_failed_requirement_writes_nothing_on_its_rank(run):
    assert run("plain", ". i32 2 5 0", ". i32 2 5 1") == [
        (0, "", ""),
        failed("rank 1, core 0: mode 1 is refused"),
    ]
    assert os.path.exists("y_out_0.bin") and not os.path.exists("y_out_1.bin")


def test_a_failed_requirement_is_told_even_if_a_peer_hangs(run):
    waiting, own = run("plain", ". i32 2 5 2", ". i32 2 5 1")
    assert waiting.status and "hang" in waiting.err
    assert own.status and own.err.startswith(
        "[ERROR] rank 1, core 0: mode 1 is refused\n"
    )


def test_an_output_that_cannot_be_written(run):
    os.mkdir("y_out_0.bin")
    before = tree(".")
    message = "cannot write ./y_out_0.bin: Is a directory"
    assert run("plain", ". i32 2 5 0") == [failed(message)]
    assert tree(".") == before


def test_a_declared_program_with_its_defaults(run):
    assert run("declared", "float", "float") == [
        (
            0,
            f"{{done}} {rank} of 2\n-4 1 {rank != 0} 9 0.5000 50000000.5000 33333333.6667\n",
            "",
        )
        for rank in range(2)
    ]
    assert read("out/float/count_1.bin", np.int64) == [3]
    assert read("out/float/seen_1.bin", np.float32) == [1.5]
    assert not os.path.exists("times")


@pytest.mark.parametrize(
    "line, message",
    [
        ("f32", "T is 'f32', but must be one of int float"),
        ("int -0.5", "by is -0.5, but must be at least 0"),
        ("int 1 49", "cores is 49, but must be at most 48"),
        ("int 1 2 -1", "loops is -1, but must be at least 0"),
    ],
)
def test_a_declared_limit(run, line, message):
    ranks = run("declared", "int", line)
    assert ranks == [failed("rank 1 could not start"), failed(message)]


def test_a_dim_from_a_file_is_checked(run):
    np.int64([-3]).tofile("n.bin")
    assert run("declared", "int") == [failed("n is -3, but must be at least 0")]
    np.int32([2]).tofile("n.bin")
    message = "n.bin is too short: it has 4 bytes, and n takes 8"
    assert run("declared", "int") == [failed(message)]


@pytest.mark.parametrize(
    "word, dtype, given, golden, shown",
    [
        ("float", np.float32, 10, 10.25, None),
        ("float", np.float32, np.nan, -np.nan, None),
        ("float", np.float32, 10, 10.2500009537, ("10", "10.250001")),
        ("float", np.float32, np.nan, 1, ("nan", "1")),
        ("int", np.int32, 2**31 - 1, 2**31 - 2, ("2147483647", "2147483646")),
    ],
)
def test_outputs_are_written_and_then_compared(run, word, dtype, given, golden, shown):
    dtype([0, given]).tofile("v_0.bin")
    dtype([0, golden]).tofile("golden_0.bin")
    (result,) = run("declared", word)
    message = "v mismatch at element 1: it is {}, but golden_0.bin has {}"
    assert result == failed(message.format(*shown)) if shown else result.status == 0
    assert os.path.exists(f"out/{word}/count_0.bin")


def test_the_perf_loop_appends_rows_under_one_header(run):
    first = run("declared", *["int 1 2 4"] * 2)
    assert read("out/int/count_0.bin", np.int64) == [3 + 4]
    second = run("declared", *['int 1 3 1 x,"y"'] * 2, TEST_WHO="1")
    assert [each.status for each in first + second] == [0] * 4
    header, *rows = csv.reader(Path("times/all.csv").read_text().splitlines())
    assert header == ["Bytes", "Rank", "a, b", "Metric", "Ratio", "Slowest", "Cores"]
    assert [row[:5] for row in rows] == [
        ["8", rank, case, region, "0.2500"]
        for rank, case in [("0", "case 4"), ("1", 'x,"y"')]
        for region in ("all", "first")
    ]
    assert [len(row[6:]) for row in rows] == [2, 2, 3, 3]
    assert all(row[5] == max(row[6:], key=float) for row in rows)


@pytest.mark.parametrize(
    "who, message",
    [
        ("me", "TEST_WHO must be a whole number, not 'me'"),
        ("1", "the rank that reports the times is 1, but must be at most 0"),
    ],
)
def test_a_bad_environment_variable(run, who, message):
    assert run("declared", "int 1 2 4", TEST_WHO=who) == [failed(message)]
