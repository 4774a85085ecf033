"""Kernels as custom operators, in the CPU build: inference, tiling, and RDMA by work request."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from projects import run_ranks
from support import EXAMPLES

from ascgen.cli.main import main
from ascgen.driver.loader import load
from ascgen.driver.options import Options
from ascgen.driver.running import native_run
from ascgen.driver.running.native_run import Native
from ascgen.hw.chips import DEFAULT_CHIP

pytestmark = [pytest.mark.native, pytest.mark.xdist_group("operators")]

HERE = Path(__file__).parent
LAYERED = str(EXAMPLES / "layered_moe.py")
ON_CPU = ["test", "--on", "cpu", "--layout", "aclnn"]
F32, F16, I8, I32, I64, BF16 = 0, 1, 2, 3, 9, 27  # as ge::DataType numbers them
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

for kernel in layered_dispatch, layered_dispatch_int8, layered_combine:
    kernel.cases.clear()

@layered_dispatch.case()
def large_windows(rng):
    return dispatch_case(random_inputs(rng, [1] * 8, 8, h=512), 1, 64, cores=1)
"""


class WithPrograms(Native):
    """Builds the programs of operator_api/ beside the runner, so the operators compile once."""

    def sources(self):
        files = super().sources()
        for source in sorted((HERE / "operator_api").glob("*.cpp")):
            files[source.name] = source.read_text()
            files["CMakeLists.txt"] += (
                f"add_executable({source.stem} {source.name})\n"
                f"target_link_libraries({source.stem} PRIVATE ascgen::kernels)\n"
            )
        return files


@pytest.fixture(scope="module")
def programs():
    with load(LAYERED) as compiled:
        native = WithPrograms(
            compiled, "cpu", DEFAULT_CHIP, Options(transport="hccl").emit_options
        )
        return native._runner.parent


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
        return main([*ON_CPU, str(path)])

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
    assert capsys.readouterr().out.endswith(": 11 cases passed\n")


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
    assert refusing == {"fill_custom", "look"}


def test_aclnn_copies_no_input_if_it_would_lose_writes(tmp_path):
    """add_tail writes an optional tensor, and look only reads."""
    options = ["--static", "--layout", "aclnn", "-o", str(tmp_path)]
    assert (
        main(["build", str(HERE.parent / "kernels/plain_operators.py"), *options]) == 0
    )
    hosts = (tmp_path / "plain_operators/op_host").glob("*.cpp")
    assert {f.stem for f in hosts if "AutoContiguous" in f.read_text()} == {"look"}


def test_the_package_gets_the_folder_of_the_kernels_headers(tmp_path):
    options = ["--static", "--layout", "aclnn", "-o", str(tmp_path)]
    assert main(["build", str(EXAMPLES / "add.py"), *options]) == 0
    folder = tmp_path / "add" / "op_kernel"
    call = r"npu_op_kernel_sources\(.* KERNEL_DIR (\S+) KERNEL_FILE (\S+)\)"
    [(copied, entry)] = re.findall(call, (folder / "CMakeLists.txt").read_text())
    assert {entry, "ascgen_device.h"} <= {f.name for f in (folder / copied).iterdir()}


class TestLayered:
    GROUP = dict(group_ep="ep", ep_world_size=16, ep_rank_id=3, moe_expert_num=32)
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
        assert capsys.readouterr().out.endswith(": 10 cases passed\n")

    @pytest.mark.parametrize("global_bs, g", [(0, 48), (160, 160)])
    def test_dispatch_infers_the_vendors_shapes(self, caller, global_bs, g):
        given = self.DISPATCH | dict(global_bs=global_bs)
        plain = {
            "expand_x": (F16, g * 2, 64),
            "expand_scales": (F32, g * 2),
            "expert_token_nums": (I64, 2),
            "ep_recv_counts": (I32, 32 + 2 * g * 4 * 2),
            "dynamic_scales": (F32, 0),
        }
        assert self.call(caller, "LayeredDispatch", given)[0] == plain
        quantised = {"expand_x": (I8, g * 2, 64), "dynamic_scales": (F32, g * 2)}
        outputs, _ = self.call(caller, "LayeredDispatch", given | dict(quant_mode=2))
        assert outputs == plain | quantised

    def test_combine_infers_its_output(self, caller):
        given = self.GROUP | dict(bs=3, expand_x=(BF16, 96, 64))
        given |= dict(ep_send_counts=(I32, 800), expand_scales=(F32, 96))
        assert self.call(caller, "LayeredCombine", given)[0] == {"x": (BF16, 3, 64)}

    def test_sizes_that_a_graph_does_not_know_yet_stay_unknown(self, caller):
        given = self.DISPATCH | dict(x=(F16, -1, 64))
        outputs, _ = self.call(caller, "LayeredDispatch", given)
        assert outputs["expand_x"] == (F16, -1, -1)

    @pytest.mark.parametrize(
        "change, error",
        [
            (dict(moe_expert_num=33), "is 33, but experts_per_rank * ranks is 32"),
            (dict(global_bs=50), "global_bs is 50, but max_bs * ranks is 48"),
            (dict(global_bs=32), "bs <= max_bs does not hold, with bs = 3, max_bs = 2"),
            (dict(ep_world_size=0), "ranks is 0, but must be at least 1"),
            (dict(ep_world_size=12), "ranks is 12, but must be a multiple of 8"),
            (dict(ep_rank_id=16), "the rank is 16, but must be at most 15"),
            (dict(quant_mode=1), "expert_scales of f32, quant_mode = 1"),
            (dict(comm_alg="fullmesh"), "is 'fullmesh', but must be 'hierarchy' or ''"),
            (dict(expert_token_nums_type=2**31), "must be at most 2147483647"),
            (dict(cores=49), "cores is 49, but must be at most 48"),
            (dict(group_ep=""), "must have 1 to 127 characters"),
            (dict(x=(F16, 3, 40)), "h is 40, but must be a multiple of 32"),
            (dict(x=(F16, 192)), "x is f16[192], but must have the shape [bs, h]"),
            (dict(expert_ids=(I32, 2, 4)), "is i32[2, 4], but must be i32[3, 4]"),
            (dict(performance_info=(I64, 8)), "is i64[8], but must be i64[16]"),
            (dict(expand_x=(F16, 95, 64)), "is f16[95, 64], but must be f16[96, 64]"),
            (dict(expand_x=(I8, 96, 64)), "is i8[96, 64], but must be f16[96, 64]"),
        ],
    )
    def test_a_bad_call_is_refused_with_its_cause(self, caller, change, error):
        _, line = self.call(caller, "LayeredDispatch", self.DISPATCH | change)
        assert line.startswith("[ERROR] LayeredDispatch: ") and line.endswith(error)

    def test_a_small_window_is_refused_with_the_size_that_is_enough(self, caller):
        given = self.DISPATCH | dict(x=(F16, 3, 7168), global_bs=8192)
        _, line = self.call(caller, "LayeredDispatch", given)
        needed = int(re.search(r"is 200 MB: set it to (\d+) or more$", line)[1])
        less, enough = (
            self.call(caller, "LayeredDispatch", given, HCCL_BUFFSIZE=str(size))[1]
            for size in (needed - 1, needed)
        )
        assert less.endswith(f"set it to {needed} or more")
        # Now the kernel starts, and it can see the group.
        assert enough.endswith("the attributes say 16 ranks, but the group has 1")

    def test_the_command_reports_a_small_window(self, run_cases, monkeypatch, capsys):
        monkeypatch.setenv("HCCL_BUFFSIZE", "1")
        assert run_cases(LARGE_WINDOWS) == 1
        report = capsys.readouterr().err
        assert report.startswith("error[requirement]: LayeredDispatch: the windows")
        sizes = re.search(r"need (\d+) bytes, .* is 1 MB: set it to (\d+) or", report)
        assert int(sizes[2]) == -(-int(sizes[1]) // 2**20)

    SERVER = dict(group_ep="ep", ep_world_size=8, ep_rank_id=0, moe_expert_num=8)
    SERVER |= dict(x=(F16, 1, 32), expert_ids=(I32, 1, 1), expert_scales=(F32, 1, 1))

    @pytest.mark.parametrize(
        "change, error",
        [
            (dict(x=(BF16, 1, 32), quant_mode=2, cores=2), None),
            (dict(ep_rank_id=1), r"the attributes say rank \d, but this is rank \d"),
            (
                dict(x=(F16, 1, 1024), global_bs=4096),
                r"the windows need \d+ bytes, but the group was made with 8388608",
            ),
            (dict(expert_ids="@0", expand_x="@64"), None),
            (dict(expand_x="@62"), r"0 and (\d) overlap.*: 0 is x, .* \1 is expand_x,"),
            (dict(global_bs=16), "has been used with other kernels, or another max_bs"),
        ],
    )
    def test_a_kernel_checks_what_tiling_cannot_see(self, caller, change, error):
        first = words(self.SERVER | dict(cores=1))
        ranks = run_ranks(caller, 8, "LayeredDispatch", *first, "then", *words(change))
        if error is None:
            assert [status for status, _, _ in ranks] == [0] * 8, ranks[0]
        else:
            assert any(s == 70 and re.search(error, text) for s, _, text in ranks)

    def test_ranks_that_differ_in_bs_must_give_global_bs(self, caller):
        more = dict(x=(F16, 2, 32), expert_ids=(I32, 2, 1), expert_scales=(F32, 2, 1))
        call = ["LayeredDispatch", *words(self.SERVER | dict(cores=1))]
        ranks = run_ranks(caller, 8, *call, *(f"5/{word}" for word in words(more)))
        error = r"rank 5: rank \d uses|rank \d: rank 5 uses the group with other"
        assert any(s == 70 and re.search(error, text) for s, _, text in ranks)

    def test_ranks_of_one_server_must_not_lie_on_two(self, caller):
        call = ["LayeredDispatch", *words(self.SERVER | dict(cores=1))]
        ranks = run_ranks(caller, 8, *call, ASCGEN_CPU_RANKS_PER_SERVER="4")
        error = "the kernels take all 8 ranks to be on one server, but the group spans"
        assert any(status == 70 and error in text for status, _, text in ranks)

    def test_servers_must_not_be_smaller_than_declared(self, caller):
        group = dict(ep_world_size=16, moe_expert_num=16, cores=2)
        call = ["LayeredDispatch", *words(self.SERVER | group)]
        ranks = run_ranks(caller, 16, *call, ASCGEN_CPU_RANKS_PER_SERVER="4")
        error = r"the kernels take ranks \d+ and \d+ to be on one server, but they are"
        assert any(s == 70 and re.search(error, text) for s, _, text in ranks)

    def test_a_group_that_sends_only_from_the_aicpu_is_refused(self, caller):
        group = dict(ep_world_size=16, moe_expert_num=16, cores=1)
        call = ["LayeredDispatch", *words(self.SERVER | group)]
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
