"""asc.CYCLES_PER_US is the chip's, and a stored IR file never takes it to another chip."""

from pathlib import Path

import pytest
from cli.calling import ascgen
from support import write_kernel

RATES = {"Ascend910B4": 50, "Ascend910_9391": 50, "Ascend950PR_9599": 1000}
TIMED = """
PATIENCE = 200 * asc.CYCLES_PER_US
N = asc.dim("n", default=asc.CYCLES_PER_US // 10)
asc.constrain(N <= asc.CYCLES_PER_US)
SAMPLES = asc.record(first=asc.i64, each=(asc.i32, asc.CYCLES_PER_US))

@asc.kernel(cores=1, sync="auto")
def timed(y: asc.Out[asc.i64, 6]):
    samples = asc.buffer(SAMPLES)
    start = asc.cycles()
    asc.store(y[0], (asc.cycles() - start) // asc.CYCLES_PER_US)
    asc.store(y[1], asc.CYCLES_PER_US)
    asc.store(y[2], PATIENCE)
    asc.store(y[3], len(samples.each))
    asc.store(y[4], N)
    if asc.CYCLES_PER_US > 100:
        asc.store(y[5], 1)
    else:
        asc.store(y[5], 0)
"""


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def stored(text, soc):
    status, out, err = ascgen("ir", write_kernel(".", text), "--soc", soc)
    assert status == 0, err
    Path("kernel.ir").write_text(out)
    return "kernel.ir"


@pytest.mark.parametrize("soc, rate", RATES.items())
def test_it_has_the_chips_value_wherever_it_stands(soc, rate):
    wanted = [1, rate, 200 * rate, rate, rate // 10, int(rate > 100)]
    case = f"\n@timed.case()\ndef once(rng):\n    return asc.Case({{}}, {{'y': np.int64({wanted})}})\n"
    status, _, err = ascgen("build", write_kernel(".", TIMED + case), "--soc", soc)
    assert (status, err) == (0, "")
    cpp = Path("generated/kernel/kernel_kernel.cpp").read_text()
    assert f" CYCLES_PER_US = {rate};" in cpp


def test_a_stored_file_is_refused_where_the_rate_differs():
    path = stored(TIMED, "Ascend910B4")
    assert ascgen("ir", path, "--soc", "Ascend910_9391").out == Path(path).read_text()
    status, _, err = ascgen("build", path, "--soc", "Ascend950PR_9599")
    assert status == 1 and "kernel.ir:4" in err and not Path("generated").exists()
    assert "made with asc.CYCLES_PER_US = 50, but on Ascend 950 it is 1000" in err


@pytest.mark.parametrize(
    "condition, status", [("asc.CYCLES_PER_US > 100", 1), ("CYCLES_PER_US > 100", 0)]
)
def test_a_branch_that_it_decided_counts_and_a_users_constant_does_not(
    condition, status
):
    text = f"""
    CYCLES_PER_US = 50

    @asc.kernel(cores=1)
    def once(y: asc.Out[asc.i64, 1]):
        asc.store(y[0], 1 if {condition} else 0)
    """
    path = stored(text, "Ascend950PR_9599")
    assert ascgen("ir", path).status == status


def test_a_constraint_that_fails_on_the_chip_is_refused():
    """Or else anything could be proved."""
    path = write_kernel(".", f"asc.constrain(asc.CYCLES_PER_US == 50)\n{TIMED}")
    assert ascgen("ir", path).status == 0
    status, _, err = ascgen("build", "--static", path, "--soc", "Ascend950PR_9599")
    assert status == 1 and "error[unsupported-chip]: CYCLES_PER_US == 50 does" in err


@pytest.mark.parametrize(
    "line, message",
    [
        ("int(2 * asc.CYCLES_PER_US)", "until a kernel is compiled for its chip"),
        ("max(asc.CYCLES_PER_US, 1)", "until a kernel is compiled for its chip"),
        ("int(asc.RANKS * asc.CYCLES_PER_US)", "until the launch"),
        ('asc.dim("n", max=asc.CYCLES_PER_US)', "integer, not asc.CYCLES_PER_US"),
    ],
)
def test_python_cannot_have_its_value(line, message):
    assert message in ascgen("ir", write_kernel(".", line)).err
