"""The operators of --emit torch, with CPU PyTorch on the CPU build. `.ci/torch` runs this."""

import concurrent.futures
import importlib
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from projects import cmake_build, run_ranks
from support import EXAMPLES, ROOT, write_kernel

from ascgen.cli.main import main

from .fake_npu import FakeNpu

pytestmark = pytest.mark.optional
torch = pytest.importorskip("torch")

HERE = Path(__file__).parent
WINDOWS = """
T = asc.dtype_var("T", asc.f32, asc.i32)
N = asc.dim("address", default=2 * asc.RANKS)
KEPT = asc.window(T, N, asc.CORES)

@asc.kernel(cores=1)
def sizes(x: asc.In[T, 1], y: asc.Out[T, N, asc.CORES, asc.RANKS_PER_SERVER]):
    if asc.core() == 0:
        y[0, 0, 0] = KEPT[0, 0]
        KEPT[0, 0] = x[0]
"""
WORKSPACES = """
import sys, torch, signatures_torch as ops
from fake_npu import FakeNpu
from signatures_torch import _session

torch.npu, _session.CpuStreams = FakeNpu(), lambda: _session.NpuStreams(0)
ops.init()
with (torch.npu.capture if {captured} else torch.npu.stream)("graph"):
    first = ops.last(torch.arange(1))
print(first.item(), *(ops.last(torch.arange(n)).item() for n in (10, 100)))
print("closing", file=sys.stderr, flush=True)
ops.close()
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """All the libraries, in one project of the user's."""
    root = tmp_path_factory.mktemp("torch")
    alone = [EXAMPLES / f"{s}.py" for s in ("rms_norm_quant", "paged_kv_gather")]
    alone += [HERE / "signatures.py", write_kernel(root, WINDOWS, "windows.py")]
    build = ["build", "--static", "--emit", "torch", "-o", str(root / "generated")]
    assert main([*build, *map(str, alone), str(EXAMPLES / "kv_shuffle.py")]) == 0
    assert main([*build, "--transport", "ipc", str(EXAMPLES / "collectives.py")]) == 0
    folders = sorted((root / "generated").iterdir())
    lines = ["cmake_minimum_required(VERSION 3.16)", "project(own CXX)"]
    lines += [f"add_subdirectory(generated/{f.name} {f.name})" for f in folders]
    (root / "CMakeLists.txt").write_text("\n".join(lines))
    with pytest.MonkeyPatch.context() as patch:
        # Python cannot load a library that has the address sanitizer.
        patch.setenv("CXXFLAGS", "-Wall -Wextra -Werror")
        cmake_build(root, root / "build")
        for folder in folders:
            patch.syspath_prepend(folder)
        for stem in (path.stem for path in alone):
            library = root / "build" / stem / f"lib{stem}_c.so"
            shutil.copy(library, root / "generated" / stem / f"{stem}_torch")
        yield root


def package(stem):
    @pytest.fixture(scope="module")
    def imported(project):
        module = importlib.import_module(f"{stem}_torch")
        yield module
        module.close()

    return imported


rms, paged = package("rms_norm_quant"), package("paged_kv_gather")
ops, windows = package("signatures"), package("windows")


def ints(*values, dtype=torch.int64):
    return torch.tensor(values, dtype=dtype)


def assert_normed(x, gamma, y, scale):
    wanted = torch.nn.functional.rms_norm(x.double(), x.shape[1:], gamma.double(), 0.1)
    assert (y.dtype, scale.dtype) == (torch.int8, torch.float32)
    torch.testing.assert_close(scale, (wanted.abs().amax(1) / 127).float())
    assert ((y - wanted / scale[:, None]).abs() < 0.501).all()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("rows", [0, 11])
def test_the_dtype_and_sizes_come_from_the_tensors(rms, dtype, rows):
    x, gamma = torch.randn(100, rows, dtype=dtype).T, torch.randn(100, dtype=dtype)
    assert_normed(x, gamma, *rms.rms_norm_quant(x, gamma, eps=0.1))


class OnNpu(torch.Tensor):
    """Says that it is on an NPU, for the wrapper's checks."""

    device = SimpleNamespace(type="npu", index=0)


@pytest.mark.parametrize(
    "number, error",
    [(29, "x has the format 29, but must be ND"), (3, "x has the format 3")]
    + [(plain, "but the library runs on cpu") for plain in (0, 2, 30)],
)
def test_a_blocked_format_is_refused(ops, monkeypatch, number, error):
    total, x = (torch.ones(4).as_subclass(OnNpu) for _ in range(2))
    formats = {total.data_ptr(): 2, x.data_ptr(): number}
    mock = SimpleNamespace(get_npu_format=lambda tensor: formats[tensor.data_ptr()])
    monkeypatch.setitem(sys.modules, "torch_npu", mock)
    with pytest.raises(ValueError, match=error):
        ops.add_to(total, x, 1)


def test_one_compiled_graph_serves_all_sizes(rms):
    def layer(x, gamma):
        return rms.rms_norm_quant(x * 2, gamma, 0.1)

    compiled = torch.compile(layer, fullgraph=True, dynamic=True)
    for stance, shape in ("default", (5, 48)), ("fail_on_recompile", (9, 70)):
        x, gamma = torch.randn(shape).half(), torch.randn(shape[1]).half()
        with torch.compiler.set_stance(stance):
            assert_normed(x * 2, gamma, *compiled(x, gamma))


def test_the_manuals_example(rms):
    page, names = (ROOT / "docs" / "operators.md").read_text("utf-8"), {}
    page = page.partition("## PyTorch operators")[2]
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)
    x, y, scale = names["x"].float(), names["y"], names["scale"]
    wanted = torch.nn.functional.rms_norm(x, [512])
    torch.testing.assert_close(y * scale[:, None], wanted, atol=0.03, rtol=0)


def test_an_operator_exports_with_symbolic_shapes(ops):
    class Lengths(torch.nn.Module):
        def forward(self, offsets):
            return ops.lengths(offsets)

    example = (torch.zeros(7, dtype=torch.int32),)
    exported = torch.export.export(
        Lengths(), example, dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}]
    )
    offsets = ints(0, 1, 4, 9, dtype=torch.int32)
    assert exported.module()(offsets).tolist() == [1, 3, 5, -1]


def test_torch_finds_the_registrations_sound(rms, ops):
    x, own = torch.randn(3, 40).half(), torch.ops.ascgen_signatures
    turn = torch.zeros(1)
    for operator, arguments in [
        (torch.ops.ascgen_rms_norm_quant.rms_norm_quant, (x, x[0], 0.1, 3, 40, 2)),
        (own.add_to, (torch.ones(4), torch.ones(4), 3, 4, 1, turn)),
        (own.present, (ints(5), None, ints(0), 3, 1, turn)),
        (own.iota, (2, 4, 1, torch.int32, torch.device("cpu"))),
    ]:
        assert set(torch.library.opcheck(operator, arguments).values()) == {"SUCCESS"}


def test_a_dim_of_the_outputs_is_passed_and_a_failed_requirement_raises(paged):
    k, v = torch.randn(2, 5, 4, 2, 8).half()
    table = torch.tensor([[3, 1], [4, -1]], dtype=torch.int32)
    inputs = k, v, table, ints(6, 2, dtype=torch.int32)
    with pytest.raises(RuntimeError, match="ends at token 8, and the outputs hold 7"):
        paged.paged_kv_gather(*inputs, tokens=7)
    for cache, got in zip(
        (k, v), paged.paged_kv_gather(*inputs, tokens=8), strict=True
    ):
        assert torch.equal(got, torch.cat([cache[3], cache[1, :2], cache[4, :2]]))


@pytest.fixture(params=["eager", "compiled"])
def call(request):
    def run(function, *args, **named):
        if request.param == "compiled":
            torch.compiler.reset()
            function = torch.compile(function, fullgraph=True, dynamic=True)
        return function(*args, **named)

    return run


def test_dims_are_solved_for_or_take_their_defaults(ops, call):
    offsets = ints(0, 2, 7, dtype=torch.int32)
    assert call(ops.lengths, offsets).tolist() == [2, 5, -1, -1]
    assert call(ops.lengths, offsets, room=3).tolist() == [2, 5, -1]


def test_a_kernel_without_inputs_is_told_its_dtype_and_device(ops, call):
    for dtype, first in (torch.int32, 2**30 + 1), (torch.float32, 0.5):
        y = call(ops.iota, first, n=2, T=dtype, device="cpu")
        assert (y.dtype, y.tolist()) == (dtype, [first, first + 1])


def test_bools_go_in_and_come_out(ops, call):
    x = torch.tensor([True, False, True])
    assert call(ops.flip, x, True).tolist() == [False, True, False]
    assert torch.equal(call(ops.flip, x, False), x)


def test_a_strided_tensor_is_written_in_place(ops, call):
    total = torch.zeros(3, 2)
    assert call(ops.add_to, total[:, 1], torch.arange(3.0), -2) is None
    assert total.tolist() == [[0, 0], [0, -2], [0, -4]]


def test_an_empty_optional_tensor_is_not_an_absent_one(ops, call):
    echo = ints(0)
    assert call(ops.present, ints(7), lambda_=3).tolist() == [0, 3]
    assert call(ops.present, ints(7), torch.ones(0), echo).tolist() == [1, 0]
    assert echo.item() == 7


def test_names_that_python_or_torch_owns_are_changed(ops, call):
    named = dict(self_=10, 行=2**40, my_o=200, inf=-3000, turn=40000)
    assert call(ops.close_, torch_=ints(1), **named).item() == 1 + sum(named.values())


def test_launches_that_count_are_neither_dropped_nor_merged(ops, call):
    def thrice(x):
        first = ops.count(x)
        ops.count(x)
        return ops.count(x) - first

    assert call(thrice, ints(0)).item() == 2


def test_any_thread_may_launch_and_it_starts_again_after_close(ops):
    ops.close()
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        counts = pool.map(lambda _: ops.count(ints(0)).item(), range(20))
    assert sorted(counts) == list(range(1, 21))


ONES, OFFSETS = torch.ones(4), torch.zeros(3, dtype=torch.int32)
REFUSALS = {
    "x must be torch.float32, not torch.int32": lambda o: o.add_to(ONES, OFFSETS, 1),
    r"x must have shape \[4\], not \[3\]": lambda o: o.add_to(ONES, ONES[1:], 1),
    "total must be 1-dimensional": lambda o: o.add_to(ONES[None], ONES, 1),
    "total must be a tensor, not list": lambda o: o.add_to([1.0], ONES, 1),
    "total and x overlap": lambda o: o.add_to(ONES[:2], ONES[1:3], 1),
    "total and x overlap, and": lambda o: o.add_to(ONES[::2], ONES[1:3], 1),
    "elements share memory": lambda o: o.add_to(ONES[:1].expand(3), ONES[1:], 1),
    "cores is 2, but must be 1": lambda o: o.lengths(OFFSETS, cores=2),
    "x is on meta": lambda o: o.add_to(ONES, ONES.to("meta"), 1),
    "128, which does not fit torch.int8": lambda o: o.add_to(ONES, ONES + 1, 128),
    "n is 1001, but must be at most 1000": lambda o: o.lengths(OFFSETS.new_ones(1002)),
    "n is -1, but must be at least 0": lambda o: o.lengths(OFFSETS[:0]),
    r"y would have the shape \[-1\]": lambda o: o.lengths(OFFSETS, room=-1),
    "cores is 0": lambda o: o.lengths(OFFSETS, cores=0),
    "no tensor tells lambda_": lambda o: o.present(ints(1)),
    "T must be torch.float32 or": lambda o: o.iota(0, n=1, T=torch.int8, device="cpu"),
    "first must be an integer": lambda o: o.iota(0.5, n=1, T=torch.int32, device="cpu"),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_a_bad_call_names_the_cause(ops, message):
    with pytest.raises((TypeError, ValueError), match=message):
        REFUSALS[message](ops)
    assert ONES.tolist() == [1] * 4


def test_interleaved_tensors_do_not_overlap(ops):
    both = torch.tensor([1.0, 10, 2, 20])
    ops.add_to(both[::2], both[1::2], 1)
    assert both.tolist() == [11, 10, 22, 20]


def test_overlap_is_what_numpy_finds(ops):
    helpers, rng = ops._o, np.random.default_rng(0)
    storage = torch.arange(128, dtype=torch.int16)

    def view():
        shape, strides = rng.integers(4, size=3), rng.integers(9, size=3)
        base = storage.view([torch.int8, torch.int16][rng.integers(2)])
        return base.as_strided(shape.tolist(), strides.tolist(), int(rng.integers(30)))

    for a, b in ((view(), view()) for _ in range(2000)):
        assert helpers._overlap(a, b) == np.shares_memory(a.numpy(), b.numpy())
        if a.dtype == storage.dtype:
            assert helpers._overlaps_itself(a) == (len(a.unique()) < a.numel())


def test_init_fixes_the_sizes_and_dtype_of_the_windows(windows):
    x = ints(7, dtype=torch.int32)
    with pytest.raises(RuntimeError, match=r"call windows_torch.init\(...\) first"):
        windows.sizes(x)
    for message, wrong in {
        "several ranks need an address": dict(ranks=2),
        "rank is 1, but must be at most 0": dict(rank=1),
        "must be like tcp://": dict(address="127.0.0.1"),
        "address is -5": dict(address_=-5),
        "cores must be an integer": dict(cores=1.5),
        "T must be a dtype": dict(T="i32"),
    }.items():
        with pytest.raises((TypeError, ValueError), match=message):
            windows.init(**dict(cores=3, T=torch.int32) | wrong)
    windows.init(cores=3, T=torch.int32)
    assert [windows.sizes(x)[0, 0, 0].item() for _ in range(2)] == [0, 7]
    assert windows.sizes(x.to("meta")).shape == (2, 3, 1)
    with pytest.raises(ValueError, match="not created with T = f32"):
        windows.sizes(x.float())
    with pytest.raises(RuntimeError, match="initialised already"):
        windows.init(cores=3, T=torch.int32)


def test_a_missing_or_stale_library_is_refused(project, tmp_path, monkeypatch):
    edited = (EXAMPLES / "kv_shuffle.py").read_text().replace("cores=16", "cores=4")
    (tmp_path / "kv_shuffle.py").write_text(edited)
    monkeypatch.chdir(tmp_path)
    assert main(["build", "--static", "--emit", "torch", "kv_shuffle.py"]) == 0
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module("generated.kv_shuffle.kv_shuffle_torch")
    sizes = dict(blocks=1, heads=1, page=1, head_dim=1)
    with pytest.raises(FileNotFoundError, match="build/libkv_shuffle_c.so: build it"):
        module.init(**sizes)
    Path("generated/kv_shuffle/build").symlink_to(project / "build" / "kv_shuffle")
    with pytest.raises(RuntimeError, match="was built from other code"):
        module.init(**sizes)


def run_script(folder, name, ranks, *arguments):
    program = folder / "rank"
    command = shlex.join([sys.executable, str(HERE / name)])
    program.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    program.chmod(0o755)
    for status, out, err in run_ranks(program, ranks, *arguments):
        assert (status, out) == (0, "done\n"), err


@pytest.mark.parametrize("transport", ["shmem", "ipc"])
def test_two_ranks_get_the_expected_results(project, tmp_path, transport):
    run_script(tmp_path, "ranks.py", 2, project, transport)


def test_ranks_meet_through_a_process_group(project, tmp_path):
    run_script(tmp_path, "groups.py", 3, project, tmp_path / "store")


class TestGraphCapture:
    """The CPU build runs the launches, and the session takes the streams for an NPU's."""

    @pytest.fixture
    def npu(self, ops, monkeypatch):
        ops.close()
        npu, session = FakeNpu(), sys.modules["signatures_torch._session"]
        monkeypatch.setattr(torch, "npu", npu, raising=False)
        monkeypatch.setattr(session, "CpuStreams", lambda: session.NpuStreams(0))
        yield npu
        ops.close()

    def test_a_change_of_stream_waits_but_a_capture_does_not(self, ops, npu):
        ops.count(ints(0))
        with npu.stream("side"):
            ops.count(ints(0))
        assert npu.waits == ["main"]
        with npu.capture("graph"):
            ops.count(ints(0))
        assert npu.waits == ["main"]

    def test_after_a_capture_all_streams_are_waited_for(self, ops, npu):
        ops.count(ints(0))
        ops.synchronize()
        with npu.capture("graph"):
            ops.count(ints(0))
        assert npu.waits == []
        ops.synchronize()
        assert npu.waits == ["device"]

    def test_what_waits_cannot_be_captured(self, ops, npu):
        with npu.capture("graph"), pytest.raises(RuntimeError, match="first launch"):
            ops.count(ints(0))
        ops.count(ints(0))
        for call in ops.synchronize, ops.close:
            with npu.capture("graph"), pytest.raises(RuntimeError, match="cannot capt"):
                call()
        assert ops.count(ints(0)).item() == 2

    def test_one_capture_takes_launches_on_one_stream(self, ops, npu):
        ops.count(ints(0))
        with npu.capture("graph"):
            ops.count(ints(0))
            with npu.capture("fork"), pytest.raises(RuntimeError, match="one stream"):
                ops.count(ints(0))
        with npu.capture("fork"):
            ops.count(ints(0))

    def test_the_windows_outlive_the_graphs(self, ops, npu):
        graph = npu.NPUGraph()
        ops.count(ints(0))
        ops.close()  # nothing has been captured
        ops.count(ints(0))
        with npu.capture("graph"):
            ops.count(ints(0))
        with pytest.raises(RuntimeError, match="delete the NPU graphs first"):
            ops.close()
        del graph

    @pytest.mark.parametrize("captured, kept", [(False, 0), (True, 2)])
    def test_a_workspace_that_a_graph_may_use_is_kept(
        self, project, tmp_path, captured, kept
    ):
        """The log of the CPU build has each allocation."""
        script = WORKSPACES.format(captured=captured)
        paths = [HERE, project / "generated" / "signatures"]
        env = {"ASCGEN_CPU_TRACE": "1", "PYTHONPATH": ":".join(map(str, paths))}
        done = subprocess.run(
            [sys.executable, "-c", script], env=env, capture_output=True, text=True
        )
        assert (done.returncode, done.stdout) == (0, "0 9 99\n"), done.stderr
        before, _, after = done.stderr.partition("closing")
        unfreed = before.count("aclrtMalloc(") - before.count("aclrtFree(")
        assert unfreed == after.count("aclrtFree(") == 2 + kept
