"""Kernels from the outside data that were once handled wrongly under the default settings."""

import json

import pytest
from cli.calling import ascgen
from support import shared

ERROR, WARNING = "error", "warning"
ONLY_TWO_RANKS = WARNING, "out-of-bounds"  # and no constraint says so
# By file: the variables that it reads, and the reports that it must give.
VERDICTS = {
    "auto_rmw_by_index": ({"DUP": "1"}, set()),
    "same_row_two_tables": ({"CASE": "1"}, set()),
    "build_no_case": (
        {},
        {(WARNING, "int-overflow")},
    ),  # its i32 counter, on many ranks
    "status_on_neighbour": ({}, set()),
    "slow_check": ({}, set()),
    "unwritten_output_passes": ({}, {(ERROR, "uninitialized")}),
    "count_in_flag": ({}, {(ERROR, "wrong-value")}),
    "suspected_race": ({}, {(ERROR, "pipe-race")}),
    "not_run": ({}, {(WARNING, "unchecked")}),
    "require_strands_peer": ({}, {(WARNING, "deadlock")}),
    "epoch_in_u8": ({}, {(WARNING, "int-overflow"), ONLY_TWO_RANKS}),
}


def case_file(name, monkeypatch):
    for variable, value in VERDICTS[name][0].items():
        monkeypatch.setenv(variable, value)
    return shared("cases", "defaults", f"{name}.py")


def reports(path):
    found = json.loads(ascgen("check", "--json", path).out)["diagnostics"]
    return {(each["severity"], each["code"]) for each in found}


@pytest.mark.slow
@pytest.mark.parametrize("name", VERDICTS)
def test_check_and_build_give_the_right_verdict(name, monkeypatch, tmp_path):
    path, wanted = case_file(name, monkeypatch), VERDICTS[name][1]
    assert reports(path) == wanted
    status, _, err = ascgen("build", "--strict", path, "-o", tmp_path)
    assert status == bool(wanted)
    assert all(f"{severity}[{code}]" in err for severity, code in wanted)


@pytest.mark.native
@pytest.mark.parametrize(
    "name, status",
    [
        ("auto_rmw_by_index", 0),
        ("same_row_two_tables", 0),
        ("unwritten_output_passes", 1),
    ],
)
def test_compiled_code_agrees(name, status, monkeypatch):
    assert ascgen("test", "--on", "cpu", case_file(name, monkeypatch)).status == status


def test_lengths_that_differ_are_reported_once_they_are_declared_equal(
    monkeypatch, tmp_path
):
    text = shared("cases", "defaults", "lengths_differ_by_rank.py").read_text()
    path = tmp_path / "declared.py"
    path.write_text(text.replace("max=256)", "max=256, uniform=True)"))
    monkeypatch.setenv("VARIANT", "bug")
    assert reports(path) == {ONLY_TWO_RANKS}
    monkeypatch.setenv("TAILORED", "1")
    assert reports(path) == {(ERROR, "requirement")}
