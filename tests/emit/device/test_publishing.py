"""The DDR barrier: that stores to a peer need it, and that it is only where they do."""

import re
from pathlib import Path

import pytest
from support import write_kernel

from ascgen.cli.main import main
from ascgen.driver.running.native_run import Native

FLAGS = Path(__file__).parents[1] / "kernels" / "flags.py"
BY_RDMA = """
OUTBOX = asc.flags(1)

@asc.kernel(cores=1)
def by_rdma(x: Sent, y: Kept):
    if asc.rank() == 0:
        OUTBOX[0] = asc.epoch()
        asc.flush(OUTBOX[0])
        send(x)
        asc.sync(asc.MTE3, asc.S)
        asc.rdma_put(ARRIVED.at(1), OUTBOX)
    finish(y, ARRIVED)
"""
ADDED = ["by_store", "by_atomic_copy", "by_sync_cores", "by_scalar_store"]
BARRIER = "DataSyncBarrier<MemDsbT::DDR>();"
SWITCH = """#include <cstdlib>
#include <string>
#define KEEPS(name) (std::getenv("DROP") != std::string(name))
"""


def with_switches(name, text):
    """The C++, in which the variable DROP names the barriers to leave out."""
    if name.endswith("ascgen_device.h"):
        return SWITCH + text.replace(BARRIER, f"if (KEEPS(__func__)) {BARRIER}")
    text = text.replace(" Publish();", ' if (KEEPS("added")) Publish();')
    return text.replace("program.Publish();", 'if (KEEPS("exit")) program.Publish();')


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Tests some of the kernels. All runs on one transport share a build."""
    intact = Native.sources

    def sources(self):
        return {name: with_switches(name, text) for name, text in intact(self).items()}

    def run(way, kernels, dropped=""):
        monkeypatch.setenv("DROP", dropped)
        cases = "".join(f"\n{kernel}.case()(rows)" for kernel in kernels)
        path = tmp_path / "flags.py"
        path.write_text(FLAGS.read_text() + BY_RDMA * (way == "shmem") + cases)
        status = main(["test", str(path), "--on", "cpu", "--transport", *way.split()])
        return status, capsys.readouterr().err

    monkeypatch.setattr(Native, "sources", sources)
    return run


@pytest.mark.native
@pytest.mark.xdist_group("publishing")
class TestOnTheCpu:
    @pytest.mark.parametrize("way", ["shmem", "ipc", "hccl"])
    def test_every_row_arrives_before_its_flag(self, run, way):
        kernels = [*ADDED, "by_signal", "by_a_later_launch"]
        assert run(way, kernels + ["by_rdma"] * (way == "shmem")) == (0, "")

    @pytest.mark.parametrize(
        "way, kernel, dropped",
        [
            *(("shmem", kernel, "added") for kernel in ADDED),
            ("shmem", "by_signal", "Signal"),
            ("shmem", "by_rdma", "RdmaPut"),
            ("ipc", "by_store", "added"),
            ("ipc --ipc-mode thread", "by_store", "added"),
            ("ipc", "by_signal", "FlushLine"),
            ("hccl", "by_sync_cores", "added"),
        ],
    )
    def test_without_its_barrier_an_old_row_is_read(self, run, way, kernel, dropped):
        status, report = run(way, [kernel], dropped)
        assert status == 1 and report.startswith("error[wrong-value]: y[")

    def test_no_store_may_be_on_its_way_at_the_end(self, run):
        status, report = run("shmem", ["by_a_later_launch"], "exit")
        assert status == 1 and "no DataSyncBarrier follows the store to" in report


KERNEL = """
DATA, FLAGS = asc.window(asc.i32, 4, 8), asc.flags(4)

@asc.func
def put(dst):
    asc.store(dst[0], 1)

@asc.kernel(cores=1)
def receiver():
    asc.wait_until(FLAGS[0] > 0)

@asc.kernel(cores=1)
def sender(y: asc.InOut[asc.i32, 4, 8], k: asc.i32):
    data, flags = DATA.at(1), FLAGS.at(1)
{}
"""
# Each statement that must have a barrier before it ends in "# here".
PLACES = {
    "not in the loop of the data, and not for each flag": """
        for i in range(4):
            asc.store(data[i, 0], 1)
            asc.sync(asc.MTE3, asc.S)
        for i in range(4):  # here
            asc.store(flags[i], 1)
    """,
    "for each flag that has data of its own": """
        for i in range(4):
            put(data[i])
            asc.barrier(asc.MTE3)
            asc.store(flags[i], 1)  # here
    """,
    "for the data of the iteration before": """
        for i in range(4):
            asc.barrier()
            asc.store(flags[i], 1)  # here
            put(data[i])
    """,
    "after an event to another pipe": """
        stored = asc.event(asc.MTE3, asc.V)
        put(data[0])
        stored.set()
        stored.wait()
        asc.sync(asc.V, asc.MTE3)
        asc.store(flags[0], 1)  # here
    """,
    "for what a peer will fetch": """
        put(DATA[0])
        asc.sync_cores()  # here
        asc.sync_cores()
    """,
    "not for what no peer can read": """
        put(data[0])
        for i in range(4):  # here
            asc.store(y[i, 0], 1)
            asc.sync_cores()
    """,
    "not for a flag that promises nothing": """
        put(data[0])
        asc.store(flags[0], 1)
    """,
    "after a loop that is left early": """
        for i in range(4):
            if i == k:
                put(data[i])
                break
        asc.sync_cores()  # here
    """,
    "after either branch": """
        if k > 0:
            put(data[0])
        else:
            asc.sync_cores()
        asc.sync_cores()  # here
    """,
}


@pytest.mark.parametrize("place", PLACES)
def test_the_barrier_goes_only_where_a_flag_follows_a_store(place, tmp_path):
    lines = [line[4:] for line in PLACES[place].strip("\n").splitlines()[:-1]]
    # A comment of its own reaches the C++, just ahead of the statement's code.
    marked = [re.sub(r"( *)(.*)  # here", r"\1# here\n\1\2", line) for line in lines]
    path = write_kernel(tmp_path, KERNEL.format("\n".join(marked)))
    assert main(["build", "--static", str(path), "-o", str(tmp_path / "out")]) == 0
    code = (tmp_path / "out" / "kernel" / "kernel_kernel.cpp").read_text()
    before = re.findall(r"(\S.*)\n +Publish\(\);", code)
    assert before == ["// here"] * PLACES[place].count("# here")
    assert code.count("program.Publish();") == 1
