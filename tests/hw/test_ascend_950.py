"""What the Ascend 950 has that Atlas A2 lacks, and the other way round."""

import json
import re

import numpy as np
import pytest
from support import EXAMPLES, ROOT, write_kernel
from trace_tools import timeline

import ascgen as asc
from ascgen.cli.main import main
from ascgen.hw.chips import CHIPS

A2, A3, A5 = "Ascend910B1", "Ascend910_9391", "Ascend950PR_9599"


@pytest.fixture
def build(tmp_path, capsys):
    """The status of a static build, and its errors. A refused build must write nothing."""

    def run(path, soc, *options):
        out = tmp_path / f"out{len(list(tmp_path.iterdir()))}"
        args = ["build", str(path), "--static", "-o", str(out), "--soc", soc]
        status = main([*args, *options])
        assert out.exists() == (status == 0)
        return status, capsys.readouterr().err

    return run


def large_buffer(folder, kib):
    return write_kernel(
        folder,
        f"""
        @asc.kernel(cores=1)
        def move(x: asc.In[asc.f32, {kib * 256}], y: asc.Out[asc.f32, {kib * 256}]):
            row = asc.buffer(asc.f32, {kib * 256})
            asc.copy(row, x)
            asc.sync(asc.MTE2, asc.MTE3)
            asc.copy(y, row)
        """,
    )


@pytest.mark.parametrize(
    "soc, kib, fits",
    [(A5, 240, True), (A5, 248, True), (A5, 249, False), (A2, 240, False)],
)
def test_a_buffer_must_fit_in_the_ub_of_the_chip(tmp_path, build, soc, kib, fits):
    status, errors = build(large_buffer(tmp_path, kib), soc)
    assert (status, "error[ub-overflow]" in errors) == (int(not fits), not fits)


def test_stored_ir_is_checked_against_the_chip_that_it_is_built_for(tmp_path, build):
    assert build(large_buffer(tmp_path, 240), A5)[0] == 0
    [stored] = tmp_path.glob("out*/kernel/kernel.ir")
    assert build(stored, A5)[0] == 0
    assert "error[ub-overflow]" in build(stored, A2)[1]


@pytest.mark.parametrize("soc", [A2, A3])
@pytest.mark.parametrize(
    "top, param, statement, line",
    [
        ("", "x: asc.In[asc.f8e4m3, 32]", "pass", 5),
        ("T = asc.dtype_var('T', asc.i8, asc.f8e5m2)", "x: asc.In[T, 32]", "pass", 5),
        ("", "", "row = asc.buffer(asc.f8e5m2, 32)", 6),
        ("", "", "row = asc.buffer(asc.u8, 32).view(asc.f8e4m3)", 6),
        ("", "", "rows = asc.workspace(asc.f8e4m3, 32)", 6),
        ("W = asc.window(asc.f8e4m3, 32)", "", "row = W[:8]", 3),
        ("R = asc.record(q=(asc.f8e4m3, 32))", "", "row = asc.buffer(R).q", 6),
    ],
)
def test_fp8_is_refused_on_older_chips(
    tmp_path, build, soc, top, param, statement, line
):
    text = f"{top or '#'}\n@asc.kernel(cores=1)\ndef k({param}):\n    {statement}\n"
    path = write_kernel(tmp_path, text)
    status, errors = build(path, soc)
    assert status == 1 and errors.startswith("error[unsupported-chip]: "), errors
    assert re.search(rf"asc.f8e\dm\d .*\n.*kernel.py:{line}\b", errors), errors
    assert f"the chip is {soc}\n" in errors
    advised = re.search(r"help: .*--soc (\S+)", errors)[1]
    assert build(path, advised)[0] == 0
    [stored] = tmp_path.glob("out*/kernel/kernel.ir")
    assert "error[unsupported-chip]" in build(stored, soc)[1]


RDMA = """
    W, V = asc.window(asc.i64, 8), asc.window(asc.i64, 8)

    @asc.kernel(cores=1)
    def send():
        {}
    """


@pytest.mark.parametrize(
    "call", ["asc.rdma_put(W.at(1), V)", "asc.rdma_signal(W.at(1)[0], 1)"]
)
def test_rdma_is_refused_by_check_and_by_build(tmp_path, build, capsys, call):
    path = write_kernel(tmp_path, RDMA.format(call))
    status, errors = build(path, A5)
    assert status == 1 and "RDMA on Ascend 950" in errors and A5 in errors
    assert main(["check", str(path), "--soc", A5, "--json"]) == 1
    [found] = json.loads(capsys.readouterr().out)["diagnostics"]
    assert (found["code"], found["line"]) == ("unsupported-chip", 7)


def test_cube_cores_are_refused(build):
    status, errors = build(EXAMPLES / "matmul.py", A5)
    assert status == 1 and "cube cores on Ascend 950" in errors and A5 in errors


@pytest.mark.parametrize(
    "options", ["--transport ipc", "--transport hccl", "--layout aclnn"]
)
def test_the_other_transports_are_refused(build, options):
    status, errors = build(EXAMPLES / "ring.py", A5, *options.split())
    advice = "--layout library" if "layout" in options else "--transport shmem"
    assert status == 2 and f"{options} is not supported on {A5}; use {advice}" in errors


def test_the_start_of_a_name_lists_the_chips_that_have_it(build):
    status, errors = build(EXAMPLES / "ring.py", "950PR")
    assert status == 2 and A5 in errors and "910" not in errors


@asc.kernel
def numbered(y: asc.Out[asc.i64, asc.CORES], soc: asc.i64):
    asc.sync_cores()
    asc.store(y[asc.core()], soc + asc.core())


@asc.kernel
def counted(y: asc.Out[asc.i64, asc.CORES]):
    asc.sync_cores()
    asc.store(y[asc.core()], asc.core())


def test_python_callers_name_the_chip():
    assert (asc.simulate(counted, {}, cores=72, soc=A5)["y"] == np.arange(72)).all()
    with pytest.raises(asc.HazardError, match="48"):
        asc.simulate(counted, {}, cores=72)
    with pytest.raises(asc.HazardError, match="56"):
        asc.Simulator(soc="950PR_9579").launch(counted, {}, cores=72)
    with pytest.raises(ValueError, match="unknown soc '950'.*Ascend950DT"):
        asc.Simulator(soc="950")


@asc.kernel(cores=1)
def tiny(y: asc.Out[asc.f8e4m3, 1]):
    asc.store(y[0], 1.0)


def test_python_callers_are_told_how_to_choose_another_chip():
    with pytest.raises(asc.HazardError, match="the chip is Ascend910B4; .* as soc="):
        asc.simulate(tiny, {}, soc="910B4")


def test_a_scalar_may_still_be_called_soc():
    assert asc.simulate(numbered, {}, cores=2, soc=5)["y"].tolist() == [5, 6]


def test_only_the_tables_and_the_cpu_build_name_the_950():
    package = ROOT / "ascgen"
    allowed = [package / each for each in ("hw", "ops", "runtime/cpu")]
    name = re.compile(rb"(?<![\d.])950(?!\d)|3510|c310|\bA5\b", re.IGNORECASE)
    naming = [
        path
        for path in package.rglob("*.*")
        if path.suffix != ".pyc" and name.search(path.read_bytes())
    ]
    assert package / "hw" / "chips.py" in naming
    assert [p for p in naming if not any(map(p.is_relative_to, allowed))] == []


@asc.kernel(cores=1)
def computing(y: asc.Out[asc.f32, 8], which: asc.i32):
    row = asc.buffer(asc.f32, 64 * 200)
    asc.fill(row, 4.0)
    asc.barrier(asc.V)
    if which == 1:
        asc.div(row, row, row)
    elif which == 2:
        asc.rsqrt(row, row)
    asc.sync(asc.V, asc.MTE3)
    asc.copy(y, row[:8])


@pytest.mark.parametrize(
    "soc, which, per_repeat", [(A2, 1, 4), (A5, 1, 140), (A2, 2, 1), (A5, 2, 9 + 1)]
)
def test_an_estimate_charges_the_routine_that_keeps_subnormals(soc, which, per_repeat):
    chip = CHIPS[soc]
    none, one = (
        timeline(computing, [{"which": each}], chip=chip).time for each in (0, which)
    )
    cycles = (one - none) * chip.mhz / 1000
    assert 0 < cycles - 200 * per_repeat < 100
