"""Running its cases finds each field bug, and nothing in its twin."""

import pytest
from field_bugs.scenarios import NAMES, errors, failing, marked, pointed_at, shown, twin

from ascgen.cli.main import main
from ascgen.driver import commands
from ascgen.driver.options import Options


@pytest.mark.parametrize("name", NAMES)
def test_the_bug_is_reported_on_its_lines(tmp_path, name):
    path = failing(tmp_path, name)
    [outcome] = commands.test([str(path)], Options())
    found = errors(outcome)
    assert found and pointed_at(found) == marked(path), shown(found)


@pytest.mark.parametrize("name", NAMES)
def test_the_twin_is_clean_and_right(tmp_path, capsys, name):
    status = main(["check", str(twin(tmp_path, name))])
    out, err = capsys.readouterr()
    assert (status, err) == (0, ""), err
    assert " passed" in out and "not run" not in out
