"""The examples on every transport, at 1, 2, 8 and 16 ranks. `.ci/transports` runs this."""

import re
import shutil

import pytest
from support import EXAMPLES, ROOT

from ascgen.cli.main import main
from ascgen.driver.running.native_run import Native

pytestmark = pytest.mark.optional

# Each example keeps its kernels and its own cases, and gains one.
MORE_RANKS = {
    "ring": "shift.case(ranks=[8, 16], n=[100])(lambda rng, ranks, n: random_rows(rng, ranks, n))",
    "collectives": "",
    "dispatch": """
@dispatch.case(ranks=[1, 2, 8, 16])
def many_ranks(rng, ranks):
    inputs = random_tokens(rng, [5] * ranks, 20, 2, 2 * ranks, asc.f16)
    return sound_case(inputs, 2, cores=3)
""",
}
SIXTEEN_COMBINE = """
@combine.case()
def sixteen_ranks(rng):
    inputs = random_inputs(rng, random_ids(rng, [3] * 16, 2, 32), 20, 2, asc.f16)
    return asc.Case(inputs, reference(inputs), cores=3)
"""
WAYS = {
    "shmem": "--transport shmem",
    "ipc-process": "--transport ipc --soc 910_9391",
    "ipc-thread": "--transport ipc --soc 910_9391 --ipc-mode thread",
    "hccl": "--transport hccl",
    "hccl-a3": "--transport hccl --soc 910_9391",
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("example", MORE_RANKS)
def test_an_example_passes_on_each_transport(example, way, tmp_path, capsys):
    path = shutil.copytree(EXAMPLES, tmp_path / "examples") / f"{example}.py"
    path.write_text(f"{path.read_text()}\n{MORE_RANKS[example]}\n")
    status = main(["test", str(path), "--on", "cpu", *WAYS[way].split()])
    out, err = capsys.readouterr()
    if way == "hccl":  # each has one case of 16 ranks, which is more than a server
        assert re.search(r": 1 of \d+ cases failed\n$", out), err
        assert "takes 16 ranks for one server" in err
    else:
        assert status == 0, err


@pytest.mark.parametrize("way", WAYS)
def test_the_watchdog_leaves_a_sound_kernel_alone(way, capsys):
    options = ["--on", "cpu", "--watchdog", "60", *WAYS[way].split()]
    status = main(["test", str(EXAMPLES / "dispatch.py"), *options])
    assert status == 0, capsys.readouterr().err


def test_combine_passes_as_an_operator_of_a3(tmp_path, capsys):
    path = shutil.copytree(EXAMPLES, tmp_path / "examples") / "combine.py"
    path.write_text(f"{path.read_text()}\n{SIXTEEN_COMBINE}\n")
    status = main(["test", str(path), "--on", "cpu", *WAYS["hccl-a3"].split()])
    assert status == 0, capsys.readouterr().err


def test_a_case_that_needs_a_missing_link_is_refused(tmp_path, capsys):
    path = shutil.copy(EXAMPLES / "ring.py", tmp_path)
    with open(path, "a") as file:
        file.write(f"\n{MORE_RANKS['ring']}\n")
    options = "--on cpu --transport ipc --soc 910B2C".split()
    assert main(["test", path, *options]) == 1
    out, err = capsys.readouterr()
    assert out.endswith(": 1 of 8 cases failed\n")
    assert "error[unreachable-peer]: shift: rank 15 needs rank 0, but their" in err


def test_short_rdma_signals_and_optional_tensors_by_work_request(capsys):
    path = ROOT / "tests" / "emit" / "kernels" / "servers.py"
    status = main(["test", str(path), "--on", "cpu", "--transport", "hccl"])
    assert status == 0, capsys.readouterr().err


@pytest.mark.parametrize("megabytes, status", [("2", 0), ("3", 1)])
def test_servers_must_agree_on_the_size_of_the_windows(
    monkeypatch, capsys, megabytes, status
):
    monkeypatch.setenv("HCCL_BUFFSIZE", "2")
    monkeypatch.setenv("ASCGEN_CPU_FAR_BUFFSIZE", megabytes)
    path = ROOT / "tests" / "emit" / "kernels" / "servers.py"
    assert main(["test", str(path), "--on", "cpu", "--transport", "hccl"]) == status
    is_named = "different values of HCCL_BUFFSIZE" in capsys.readouterr().err
    assert is_named == bool(status)


MISSING_WAITS = {
    "slots": ("if (slot + 1 == SIGNAL_SLOTS)", "if (false)", "error[wrong-value]: y["),
    "synchronize": ("peers.QuietAll();", "", "no quiet has followed it"),
}


@pytest.mark.parametrize("wait", MISSING_WAITS)
def test_the_cpu_build_shows_a_missing_quiet(wait, monkeypatch, capsys):
    right, wrong, report = MISSING_WAITS[wait]
    sources = Native.sources

    def broken(self):
        return {k: text.replace(right, wrong) for k, text in sources(self).items()}

    monkeypatch.setattr(Native, "sources", broken)
    path = ROOT / "tests" / "emit" / "kernels" / "servers.py"
    assert main(["test", str(path), "--on", "cpu"]) == 1
    assert report in capsys.readouterr().err
