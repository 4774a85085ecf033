"""Running its cases finds each field bug, and nothing in its twin."""

import pytest
from field_bugs.scenarios import (
    NAMES,
    errors,
    failing,
    marked,
    only_unproved,
    pointed_at,
    shown,
    twin,
)

from ascgen.driver import commands
from ascgen.driver.options import Options


@pytest.mark.parametrize("name", NAMES)
def test_the_bug_is_reported_on_its_lines(tmp_path, name):
    path = failing(tmp_path, name)
    [outcome] = commands.test([str(path)], Options())
    found = errors(outcome)
    assert found and pointed_at(found) == marked(path), shown(found)


@pytest.mark.parametrize("name", NAMES)
def test_the_twin_is_clean_and_right(tmp_path, name):
    [outcome] = commands.check([str(twin(tmp_path, name))], Options())
    assert outcome.passed and only_unproved(name, outcome), shown(outcome.diagnostics)
