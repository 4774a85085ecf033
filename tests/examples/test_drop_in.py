"""The programs in generated/, started as the SHMEM project's scripts start its own."""

import csv
import json
import shutil

import numpy as np
import pytest
from projects import cmake_build, run_ranks
from support import ROOT, shared

pytestmark = [pytest.mark.native, pytest.mark.xdist_group("drop_in")]

DTYPES = {"i32": "int32_t", "f16": "float16_t", "bf16": "bfloat16_t"}
OUTPUTS = {
    "dispatch": ["expand_x", "assist_info", "ep_recv_count", "expert_token_nums"],
    "combine": ["x_out"],
}
HEADER = (
    "DataSize/B,Npus,Blocks,UBsize/KB,Bandwidth/GB/s,CoreMaxTime/us,Metric,GlobalDataSize/B,"
    "PerPeBandwidth/GB/s,BS,H,TopK,ExpertPerPe,Dtype,Warmup,Loops,ProfPe,CaseId,SingleCoreTime/us"
)
SMALL = "i32_p2_bs8_h16_k2_e2"


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """One project for all five, so that they share a build of the CPU library."""
    folder = tmp_path_factory.mktemp("programs")
    lines = ["cmake_minimum_required(VERSION 3.16)", "project(programs LANGUAGES CXX)"]
    for source in sorted((ROOT / "generated").iterdir()):
        lines += [
            f'add_subdirectory("{source}" {source.name}_build)',
            f'add_executable({source.name} "{source}/main.cpp")',
            f"target_link_libraries({source.name} ascgen::{source.name})",
        ]
    (folder / "CMakeLists.txt").write_text("\n".join(lines))
    return cmake_build(folder, folder / "build")


def working_copy(kind, case, folder):
    shutil.copytree(shared("golden", kind, case), folder, copy_function=shutil.copyfile)
    for path in [folder, *folder.rglob("*")]:
        path.chmod(0o755)
    return folder


def run_moe(programs, kind, case, folder, *more, **env):
    dtype, *sizes = case.split("_")
    ranks, *sizes = (int(size.lstrip("pbshke")) for size in sizes)
    args = 8, 0, 0, DTYPES[dtype], *sizes, *more
    return run_ranks(programs / kind, ranks, *args, cwd=folder, **env)


@pytest.mark.parametrize(
    ("kind", "case"),
    [
        ("dispatch", SMALL),
        ("dispatch", "f16_p4_bs7_h37_k3_e3"),
        ("dispatch", "bf16_p8_bs8_h96_k4_e8"),
        ("dispatch", "f16_p2_bs4_h7168_k2_e4"),
        ("combine", "i32_p2_bs8_h64_k2_e2"),
        ("combine", "f16_p4_bs6_h100_k8_e2"),
    ],
)
def test_moe_reproduces_the_golden_files(programs, tmp_path, kind, case):
    folder = working_copy(kind, case, tmp_path / "case")
    (golden,) = (folder / "golden").iterdir()
    for rank, result in enumerate(run_moe(programs, kind, case, folder)):
        lines = f"[{kind.capitalize()}] pe {rank} result correct.\n"
        lines += f"[SUCCESS] {kind} demo run success in pe {rank}\n"
        assert result == (0, lines, "")
        for name in OUTPUTS[kind]:
            written = (folder / "output" / f"{name}_{rank}.bin").read_bytes()
            assert (
                written == (golden / f"rank_{rank}" / f"golden_{name}.bin").read_bytes()
            )


@pytest.mark.parametrize("case", ["i8_p2_b80_n4_s4_d32", "i8_p4_b80_n2_s4_d32"])
def test_kv_shuffle_reproduces_the_golden_files(programs, tmp_path, case):
    folder = working_copy("kv_shuffle", case, tmp_path / "examples" / "kv_shuffle")
    params = json.loads((folder / "params.json").read_text())
    shape = (
        params[key]
        for key in ("max_block_nums", "kv_head_num", "page_size", "head_dim")
    )
    results = run_ranks(programs / "kv_shuffle", params["n_pes"], *shape, cwd=folder)
    for rank, result in enumerate(results):
        assert result == (0, f"[SUCCESS] demo run success in pe {rank}\n", "")
        for cache in "kv":
            written, golden = (
                (
                    folder / f"scripts/output/{cache}_cache_{what}_pe_{rank}.bin"
                ).read_bytes()
                for what in ("output", "golden")
            )
            assert written == golden


def test_kv_shuffle_has_upstreams_shape_by_default(programs, tmp_path):
    folder = working_copy(
        "kv_shuffle", "i8_p2_b80_n4_s4_d32", tmp_path / "examples" / "kv_shuffle"
    )
    for status, _, error in run_ranks(programs / "kv_shuffle", 2, cwd=folder):
        assert status == 1
        assert (
            f"too short: it has 40960 bytes, and k_cache takes {80 * 8 * 128 * 128}"
            in error
        )


def test_a_perf_run_appends_upstreams_columns(programs, tmp_path):
    folder = working_copy("dispatch", SMALL, tmp_path / "case")
    first = run_moe(programs, "dispatch", SMALL, folder, 1, -3, 0, "perf/a.csv")
    second = run_moe(
        programs,
        "dispatch",
        SMALL,
        folder,
        1,
        2,
        3,
        "perf/a.csv",
        "mine",
        SHMEM_CYCLE_PROF_PE="1",
    )
    assert [status for status, _, _ in first + second] == [0] * 4
    header, *rows = csv.reader((folder / "perf" / "a.csv").read_text().splitlines())
    assert ",".join(header) == HEADER
    sizes = ["8", "16", "2", "2", "int32_t"]
    assert [[row[6], *row[9:18]] for row in rows] == [
        [metric, *sizes, *rest]
        for rest in (["0", "1", "0", "shape_8_16_2_4_2"], ["2", "3", "1", "mine"])
        for metric in ("full_op", "comm_only")
    ]
    for row in rows:
        times = [float(time) for time in row[18:]]
        assert (row[0], row[1], row[7]) == ("1024", "2", "2048")
        assert len(times) == int(row[2]) and max(times) == float(row[5]) > 0
        assert float(row[4]) == pytest.approx(2048 / max(times) * 1e6 / 2**30, abs=1e-4)


def change(path, index, value):
    array = np.fromfile(path, np.int32)
    array[index] = value
    array.tofile(path)


@pytest.mark.parametrize(
    ("damage", "statuses", "cause"),
    [
        (lambda rank: (rank / "x.bin").unlink(), [1, 1], "x.bin: No such file"),
        (
            lambda rank: (rank / "x.bin").write_bytes(b"abc"),
            [1, 1],
            "x.bin is too short",
        ),
        (
            lambda rank: change(rank / "expert_ids.bin", 3, 4),
            [1, 1],
            "expert id out of range",
        ),
        (
            lambda rank: change(rank / "golden_assist_info.bin", 1, 99),
            [0, 1],
            "assist_info mismatch",
        ),
    ],
    ids=["missing", "short", "bad id", "mismatch"],
)
def test_a_bad_file_on_one_rank_is_named(programs, tmp_path, damage, statuses, cause):
    folder = working_copy("dispatch", SMALL, tmp_path / "case")
    damage(folder / "golden" / "shape_8_16_2_4_2" / "rank_1")
    results = run_moe(programs, "dispatch", SMALL, folder)
    assert [status for status, _, _ in results] == statuses
    assert cause in results[1][2] and not results[1][1]


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (
            "8 0 0 int32_t 8 16 2",
            "experts_per_rank is missing\nUsage: dispatch ranks rank",
        ),
        ("8 0 0 int32_t 8x 16 2 2", "bs must be a whole number, not '8x'"),
        ("8 0 0 int32_t 0 16 2 2", "bs is 0, but must be at least 1"),
        ("0 0 0 int32_t 8 16 2 2", "g_npus is 0, but must be at least 1"),
        ("8 0 0 float 8 16 2 2", "T is 'float', but must be one of int int32_t"),
        ("8 0 0 int 8 16 2 1025", "experts_per_rank is 1025, but must be at most 1024"),
    ],
)
def test_a_bad_argument_is_named(programs, tmp_path, args, cause):
    ((status, out, error),) = run_ranks(
        programs / "dispatch", 1, *args.split(), cwd=tmp_path
    )
    assert (status, out) == (1, "") and cause in error
