"""The add and ring samples, as written and with any one line of their protocol missing."""

import json
import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from support import EXAMPLES, shared

import ascgen as asc
from ascgen.cli.main import main

RING = (EXAMPLES / "ring.py").read_text(encoding="utf-8").splitlines()
ADD = (EXAMPLES / "add.py").read_text(encoding="utf-8").splitlines()


@pytest.mark.slow
@pytest.mark.parametrize("name, cases", [("add", 4), ("ring", 6)])
def test_a_sample_builds_checks_and_tests_as_written(name, cases, tmp_path, capsys):
    path = shared("samples", f"{name}.py")
    assert path.read_bytes() == (EXAMPLES / path.name).read_bytes()
    assert main(["build", str(path), "-o", str(tmp_path)]) == 0
    assert list((tmp_path / name).glob("*.cpp"))
    for command in "check", "test":
        capsys.readouterr()
        assert main([command, str(path)]) == 0
        assert f"{cases} cases passed" in capsys.readouterr().out


def test_the_ring_turns_under_a_simulator():
    shift = runpy.run_path(str(EXAMPLES / "ring.py"))["shift"]
    simulator = asc.Simulator(ranks=3)
    rows = [np.float32([rank, -rank]) for rank in range(3)]
    for turn in range(1, 5):
        rows = [each["y"] for each in simulator.launch(shift, [{"x": r} for r in rows])]
        assert [row[0] for row in rows] == [(rank - turn) % 3 for rank in range(3)]


@pytest.fixture
def without(tmp_path, monkeypatch):
    """Writes a sample with one line blanked, so that the others keep their numbers."""
    monkeypatch.chdir(tmp_path)

    def write(lines, number):
        kept = [*lines[: number - 1], "", *lines[number:]]
        Path("ring.py" if lines is RING else "add.py").write_text("\n".join(kept))

    return write


# The first report for each line: its code, and the lines that it shows.
MISSING = {
    20: ("pipe-race", {19, 23}),
    22: ("rank-race", {23, 29}),
    25: ("rank-race", {23, 29}),
    26: ("deadlock", {28}),
    28: ("rank-race", {23, 29}),
    30: ("pipe-race", {29, 32}),
    31: ("deadlock", {22}),
}


def test_every_line_of_the_ring_s_protocol_is_tried():
    pattern = re.compile(r"\s+asc\.(wait_until|signal|sync)\(")
    assert {n for n, line in enumerate(RING, 1) if pattern.match(line)} == set(MISSING)


@pytest.mark.slow
@pytest.mark.parametrize("number", MISSING)
def test_the_ring_needs_each_of_them(number, without, capsys):
    without(RING, number)
    assert main(["check", "ring.py", "--json"]) == 1
    found = [
        (each["code"], {place["line"] for place in (each, *each["related"])})
        for each in json.loads(capsys.readouterr().out)["diagnostics"]
    ]
    assert MISSING[number] in found

    assert main(["test", "ring.py"]) == 1
    for report in capsys.readouterr().err.strip().split("\n\n"):
        assert re.fullmatch(
            r"error\[[a-z-]+\]: .+\n  --> ring.py:\d+\n(\d\d \| .+\n   \| +\^+ .+\n)+"
            r"(note: .+\n)*help: .+\ncase: random_rows\(ranks=\d, n=\d+\), launch \d",
            report,
        )


def test_the_report_of_a_signal_that_overtakes_its_data(without, capsys):
    without(RING, 25)
    assert main(["check", "ring.py"]) == 1
    assert """\
error[rank-race]: rank 1 may read INBOX[0:3] while rank 0 is still writing it
  --> ring.py:23
23 |     asc.copy(INBOX.at(right), row)
   |     ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^ written here, by MTE3
29 |     asc.copy(row, INBOX)
   |     ^^^^^^^^^^^^^^^^^^^^ read here, by MTE2
note: the signal on line 26 does not wait for MTE3
note: the same cause gives 1 more race, between lines 19 and 29
help: add asc.sync(asc.MTE3, asc.S) before line 26
case: random_rows(ranks=2, n=3), launch 1""" in capsys.readouterr().err.split("\n\n")


@pytest.mark.slow
@pytest.mark.parametrize(
    "number", [n for n, line in enumerate(ADD, 1) if line.endswith(("set()", "wait()"))]
)
def test_add_needs_each_set_and_wait(number, without, capsys):
    without(ADD, number)
    assert main(["test", "add.py"]) == 1
    assert "error[event-misuse]" in capsys.readouterr().err
