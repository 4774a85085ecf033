"""The field bugs within one core need no case."""

import pytest
from field_bugs.scenarios import (
    errors,
    failing,
    marked,
    only_unproved,
    pointed_at,
    shown,
    twin,
)

from ascgen.cli.main import main
from ascgen.driver import commands
from ascgen.driver.options import Options

STATIC = ["F01", "F02", "F03", "F04", "F05", "F07", "F15", "F16"]


def build(path):
    options = Options(folder=str(path.parent / "out"), static=True)
    [outcome] = commands.build([str(path)], options)
    return outcome


@pytest.mark.slow
@pytest.mark.parametrize("name", STATIC)
def test_a_static_build_reports_the_bug(tmp_path, name):
    path = failing(tmp_path, name, cases=False)
    found, wanted = errors(build(path)), marked(path)
    assert found and pointed_at(found) == wanted, shown(found)
    assert main(["build", "--static", str(path), "-o", str(tmp_path / "out")]) == 1
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", STATIC)
def test_the_twin_builds(tmp_path, name):
    outcome = build(twin(tmp_path, name, cases=False))
    assert only_unproved(name, outcome), shown(outcome.diagnostics)
    assert outcome.files
