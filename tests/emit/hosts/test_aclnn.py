"""Kernels as custom operators, in the CPU build: inference, tiling, and RDMA by work request."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from operator_programs import (
    BF16,
    F16,
    F32,
    I8,
    I32,
    I64,
    LAYERED,
    WithPrograms,
    programs_folder,
)
from projects import run_ranks
from support import EXAMPLES

from ascgen.cli.main import main
from ascgen.driver.running import native_run

pytestmark = [pytest.mark.native, pytest.mark.xdist_group("operators")]

HERE = Path(__file__).parent
ON_CPU = ["test", "--on", "cpu", "--layout", "aclnn"]
MORE_CASES = """
from common.layered_cases import dispatch_case, random_inputs
from common.layered_combine_cases import combine_case

@layered_combine.case(ranks=[8, 16])
def no_tokens_on_one_rank(rng, ranks):
    return combine_case(random_inputs(rng, [0] + [1] * (ranks - 1), ranks), 1, 1, cores=1)

@layered_dispatch.case()
def five_servers(rng):
    return dispatch_case(random_inputs(rng, [1] * 40, 40), 1, 1, cores=1)
"""
LARGE_WINDOWS = """
from common.layered_cases import dispatch_case, random_inputs

for kernel in layered_dispatch, layered_dispatch_int8, layered_combine, layered_combine_int8:
    kernel.cases.clear()

@layered_dispatch.case()
def large_windows(rng):
    return dispatch_case(random_inputs(rng, [1] * 8, 8, h=2048), 1, 64, cores=1)
"""


@pytest.fixture(scope="module")
def programs():
    return programs_folder()


@pytest.fixture
def caller(programs):
    return programs / "caller"


@pytest.fixture
def run_cases(tmp_path, monkeypatch):
    """Runs `ascgen test` on the layered kernels, with that text after them."""
    monkeypatch.setattr(native_run, "Native", WithPrograms)

    def run(text):
        path = shutil.copytree(EXAMPLES, tmp_path / "examples") / "layered_moe.py"
        path.write_text(path.read_text() + text)
        return main([*ON_CPU, "--drop-in", str(path)])

    return run


def words(arguments):
    """As caller.cpp takes them."""
    return [
        (
            f"{key}:{value[0]}:{','.join(map(str, value[1:]))}"
            if isinstance(value, tuple)
            else f"{key}={value}"
        )
        for key, value in arguments.items()
    ]


@pytest.mark.parametrize("target", [["test"], ON_CPU], ids=["sim", "cpu"])
def test_kernels_without_peers_are_plain_operators(target, capsys):
    path = str(HERE.parent / "kernels" / "plain_operators.py")
    assert main([*target, path]) == 0, capsys.readouterr().err
    assert capsys.readouterr().out.endswith(": 14 cases passed\n")


class TestOneServer:
    @pytest.fixture
    def run(self, tmp_path, capsys):
        def run(kernel, ranks):
            path = HERE.parent / "kernels" / "one_server.py"
            options = ["--kernel", kernel, "--ranks", str(ranks), "-o", str(tmp_path)]
            status = main(["run", str(path), *ON_CPU[1:], *options])
            return status, capsys.readouterr().err

        return run

    def test_a_kernel_reaches_eight_ranks_at_most(self, run):
        assert run("greet", 8) == (0, "")
        status, report = run("greet", 9)
        assert status == 1
        assert "error[requirement]: GreetCustom: greet takes 9 ranks for one" in report

    def test_a_kernel_without_peers_runs_on_any_number(self, run, tmp_path):
        assert run("number", 9) == (0, "")
        assert sorted(int(np.load(f)[0]) for f in tmp_path.rglob("*.npy")) == [
            *range(9)
        ]

    def test_it_has_no_rdma(self, run):
        status, report = run("greet_by_rdma", 2)
        assert status == 1 and "rank 0 has no RDMA queue to rank 1" in report


def test_tiling_allows_one_core_unless_the_kernel_asks_which_it_is(tmp_path):
    options = ["--static", "--layout", "aclnn", "-o", str(tmp_path)]
    assert (
        main(["build", str(HERE.parent / "kernels/plain_operators.py"), *options]) == 0
    )
    hosts = (tmp_path / "plain_operators/op_host").glob("*.cpp")
    refusing = {f.stem for f in hosts if "check.OneCore(cores);" in f.read_text()}
    assert refusing == {"fill_custom", "look", "total"}


def test_aclnn_copies_no_input_if_it_would_lose_writes(tmp_path):
    """add_tail writes an optional tensor, and look only reads. Entries check that tensor themselves."""
    source = (HERE.parent / "kernels/plain_operators.py").read_text()

    def copying(name, text):
        (tmp_path / f"{name}.py").write_text(text)
        options = ["--static", "--layout", "aclnn", "-o", str(tmp_path)]
        assert main(["build", str(tmp_path / f"{name}.py"), *options]) == 0
        hosts = (tmp_path / name / "op_host").glob("*.cpp")
        return {f.stem for f in hosts if "AutoContiguous" in f.read_text()}

    assert copying("bare", re.sub("entries=.*", "", source)) == {"look", "total"}
    assert copying("wrapped", source) == {"look", "total", "add_tail_custom"}


def test_the_package_gets_the_folder_of_the_kernels_headers(tmp_path):
    options = ["--static", "--layout", "aclnn", "-o", str(tmp_path)]
    assert main(["build", str(EXAMPLES / "add.py"), *options]) == 0
    folder = tmp_path / "add" / "op_kernel"
    call = r"npu_op_kernel_sources\(.* KERNEL_DIR (\S+) KERNEL_FILE (\S+)\)"
    [(copied, entry)] = re.findall(call, (folder / "CMakeLists.txt").read_text())
    assert {entry, "ascgen_device.h"} <= {f.name for f in (folder / copied).iterdir()}


class TestLayered:
    GROUP = dict(group_ep="ep", ep_world_size=16, ep_rank_id=3, moe_expert_num=32)
    GROUP |= dict(comm_alg="hierarchy")
    DISPATCH = GROUP | dict(
        x=(F16, 3, 64), expert_ids=(I32, 3, 4), expert_scales=(F32, 3, 4)
    )

    def call(self, caller, name, arguments, **env):
        """The outputs that are inferred, and the first line on stderr."""
        [(_, out, error)] = run_ranks(caller, 1, name, *words(arguments), **env)
        lines = (re.split("[:,]", line) for line in out.splitlines())
        outputs = {key: tuple(map(int, rest)) for key, *rest in lines}
        return outputs, error.splitlines()[0]

    def test_the_references_bytes_at_8_to_40_ranks(
        self, run_cases, monkeypatch, capsys
    ):
        """Each queue holds one request, so every second post has to wait."""
        monkeypatch.setenv("ASCGEN_CPU_QUEUE_DEPTH", "2")
        assert run_cases(MORE_CASES) == 0, capsys.readouterr().err
        assert int(re.search(r"(\d+) cases passed", capsys.readouterr().out)[1]) >= 10

    @pytest.mark.parametrize("global_bs, g", [(0, 48), (160, 160)])
    def test_dispatch_infers_the_vendors_shapes(self, caller, global_bs, g):
        given = self.DISPATCH | dict(global_bs=global_bs)
        plain = {
            "expand_x": (F16, g * 2, 64),
            "expand_scales": (F32, g * 2),
            "expert_token_nums": (I64, 2),
            "ep_recv_count": (I32, 32 + 2 * g * 4 * 2),
            "dynamic_scales": (F32, g * 2),
            "assist_info_for_combine": (I32, g * 2 * 128),
            "tp_recv_count": (I32, 0),
        }
        assert self.call(caller, "dispatch", given)[0] == plain
        quantised = {"expand_x": (I8, g * 2, 64)}
        outputs, _ = self.call(caller, "dispatch", given | dict(quant_mode=2))
        assert outputs == plain | quantised

    def test_combine_infers_its_output(self, caller):
        given = self.GROUP | dict(expand_x=(BF16, 96, 64), expert_ids=(I32, 3, 4))
        given |= dict(assist_info_for_combine=(I32, 1), expert_scales=(F32, 3, 4))
        given |= dict(ep_send_counts=(I32, 800), expand_scales=(F32, 96))
        assert self.call(caller, "combine", given)[0] == {"x": (BF16, 3, 64)}

    def test_sizes_that_a_graph_does_not_know_yet_stay_unknown(self, caller):
        given = self.DISPATCH | dict(x=(F16, -1, 64))
        outputs, _ = self.call(caller, "dispatch", given)
        assert outputs["expand_x"] == (F16, -1, -1)

    @pytest.mark.parametrize(
        "change, error",
        [
            (dict(moe_expert_num=33), "is 33, but experts_per_rank * ranks is 32"),
            (dict(global_bs=50), "global_bs is 50, but largest_bs * ranks is 48"),
            (dict(ep_world_size=0), "ranks is 0, but must be at least 1"),
            (dict(ep_world_size=12), "ranks is 12, but must be a multiple of 8"),
            (dict(ep_rank_id=16), "the rank is 16, but must be at most 15"),
            (dict(group_ep=""), "must have 1 to 127 characters"),
            (dict(x=(F16, 3, 40)), "h is 40, but must be a multiple of 32"),
            (dict(x=(F16, 192)), "x is f16[192], but must have the shape [bs, h]"),
            (dict(expert_ids=(I32, 2, 4)), "is i32[2, 4], but must be i32[3, 4]"),
            (dict(performance_info=(I64, 8)), "is i64[8], but must be i64[16]"),
            (dict(expand_x=(I8, 96, 64)), "is i8[96, 64], but must be f16[96, 64]"),
        ],
    )
    def test_a_bad_call_is_refused_with_its_cause(self, caller, change, error):
        _, line = self.call(caller, "dispatch", self.DISPATCH | change)
        assert line.startswith("[ERROR] MoeDistributeDispatchV2: ") and line.endswith(
            error
        )

    def test_a_kernel_checks_the_number_of_ranks(self, caller):
        _, line = self.call(caller, "dispatch", self.SERVER)
        assert line.endswith("the attributes say 8 ranks, but the group has 1")

    def test_the_command_reports_a_small_window(self, run_cases, monkeypatch, capsys):
        monkeypatch.setenv("HCCL_BUFFSIZE", "1")
        assert run_cases(LARGE_WINDOWS) == 1
        report = capsys.readouterr().err
        assert report.startswith(
            "error[requirement]: MoeDistributeDispatchV2: the windows"
        )
        sizes = re.search(r"need (\d+) bytes, .* has 1 MB: set \w+ to (\d+) or", report)
        assert int(sizes[2]) == -(-int(sizes[1]) // 2**20)

    SERVER = dict(group_ep="ep", ep_world_size=8, ep_rank_id=0, moe_expert_num=8)
    SERVER |= dict(comm_alg="hierarchy")
    SERVER |= dict(x=(F16, 1, 32), expert_ids=(I32, 1, 1), expert_scales=(F32, 1, 1))

    @pytest.mark.parametrize(
        "change, error",
        [
            (dict(x=(BF16, 1, 32), quant_mode=2, cores=2), None),
            (dict(ep_rank_id=1), r"the attributes say rank \d, but this is rank \d"),
            (dict(global_bs=16), None),
            (dict(expert_ids="@0", expand_x="@64"), None),
            (dict(expand_x="@62"), r"0 and (\d) overlap.*: 0 is x, .* \1 is expand_x,"),
            (
                dict(x=(F16, 1, 64)),
                "has been used with other kernels, or another max_bs",
            ),
        ],
    )
    def test_a_kernel_checks_what_tiling_cannot_see(self, caller, change, error):
        first = words(self.SERVER | dict(cores=1))
        ranks = run_ranks(caller, 8, "dispatch", *first, "then", *words(change))
        if error is None:
            assert [status for status, _, _ in ranks] == [0] * 8, ranks[0]
        else:
            assert any(s == 70 and re.search(error, text) for s, _, text in ranks)

    def test_ranks_must_not_differ_in_a_fixed_dim(self, caller):
        more = dict(x=(F16, 1, 64))
        call = ["dispatch", *words(self.SERVER | dict(cores=1))]
        ranks = run_ranks(caller, 8, *call, *(f"5/{word}" for word in words(more)))
        error = r"rank 5: rank \d uses|rank \d: rank 5 uses the group with other"
        assert any(s == 70 and re.search(error, text) for s, _, text in ranks)

    def test_ranks_of_one_server_must_not_lie_on_two(self, caller):
        call = ["dispatch", *words(self.SERVER | dict(cores=1))]
        ranks = run_ranks(caller, 8, *call, ASCGEN_CPU_RANKS_PER_SERVER="4")
        error = "the kernels take all 8 ranks to be on one server, but the group spans"
        assert any(status == 70 and error in text for status, _, text in ranks)

    def test_servers_must_not_be_smaller_than_declared(self, caller):
        group = dict(ep_world_size=16, moe_expert_num=16, cores=2)
        call = ["dispatch", *words(self.SERVER | group)]
        ranks = run_ranks(caller, 16, *call, ASCGEN_CPU_RANKS_PER_SERVER="4")
        error = r"the kernels take ranks \d+ and \d+ to be on one server, but they are"
        assert any(s == 70 and re.search(error, text) for s, _, text in ranks)

    def test_a_group_that_sends_only_from_the_aicpu_is_refused(self, caller):
        group = dict(ep_world_size=16, moe_expert_num=16, cores=1)
        call = ["dispatch", *words(self.SERVER | group)]
        ranks = run_ranks(caller, 16, *call, ASCGEN_CPU_HCCL_CAPABILITY="2")
        assert any("does not let vector cores post RDMA" in text for *_, text in ranks)


class TestNic:
    @pytest.fixture
    def nic(self, programs):
        return programs / "nic"

    def roce(self, programs, fault):
        return run_ranks(programs / "roce", 2, fault, ASCGEN_CPU_RANKS_PER_SERVER="1")

    def test_the_nic_is_late_and_keeps_only_the_first_fragments_in_order(self, nic):
        (sent, _, error), (seen, out, _) = run_ranks(nic, 2, "none")
        assert (sent, seen) == (0, 0), error
        assert "222222" in out.split(), "a source was never read after its post"
        states = {state.replace("2", "1") for state in out.split()}
        assert all(state[:3] == "111" for state in states if state[3] == "1")
        # A write's end comes before the write ahead of it, and its start before its middle.
        assert {"000001", "101001"} <= states

    @pytest.mark.parametrize(
        "fault, rank, error",
        [
            ("owner", 0, "the owner bit is not the inverse of bit 15"),
            ("opcode", 0, "no signalled RDMA write"),
            ("remote key", 0, "the key of the peer's input window is"),
            ("local key", 0, "the key of the output window is"),
            ("past the end", 0, "in the peer's input window: 24 bytes at 65513"),
            ("from the input window", 0, "out of range in the output window"),
            ("old head", 0, "doorbell: the next request to rank 1 takes"),
            ("direct", 1, "is on another server, in a window of rank 0"),
        ],
    )
    def test_the_nic_refuses_a_bad_request(self, nic, fault, rank, error):
        status, _, message = run_ranks(nic, 2, fault)[rank]
        assert status == 70 and error in message

    def test_a_group_across_servers_needs_the_hierarchy(self, nic):
        error = "several servers takes BatchWrite=level1:hierarchy, not"
        assert any(error in text for *_, text in run_ranks(nic, 2, "algorithm"))

    def test_the_nic_refuses_a_post_to_a_full_queue(self, nic):
        status, _, message = run_ranks(nic, 2, "none", ASCGEN_CPU_QUEUE_DEPTH="2")[0]
        assert status == 70 and "the queue to rank 1 is full" in message

    def test_a_roce_put_has_landed_after_its_quiet(self, programs):
        assert self.roce(programs, "none") == [(0, "000\n", ""), (0, "111\n", "")]

    @pytest.mark.parametrize(
        "fault, error",
        [
            ("no engine", "initialised without ACLSHMEM_DATA_OP_ROCE"),
            ("to itself", "there is no rank 0 among the peers of 0"),
            ("off the heap", "heap"),
            ("past the end", "out of range"),
            ("direct", "on another server, which only RoCE reaches"),
        ],
    )
    def test_a_bad_roce_put_is_refused(self, programs, fault, error):
        status, _, message = self.roce(programs, fault)[0]
        assert status == 70 and error in message


def test_a_flag_or_a_layout_that_cannot_be_is_a_usage_error(capsys):
    for options in ["--transport", "shmem"], ["--on", "npu"]:
        assert main(["test", LAYERED, "--layout", "aclnn", *options]) == 2
        assert "--layout aclnn" in capsys.readouterr().err
