"""Every case of every example holds, in the interpreter and as compiled code."""

import re

import pytest
from support import EXAMPLES

from ascgen.cli.main import main

pytestmark = pytest.mark.parametrize(
    "path", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.stem
)


@pytest.mark.slow
def test_it_is_clean_in_the_interpreter(path, capsys):
    status = main(["check", "--strict", str(path)])
    out, reports = capsys.readouterr()
    assert (status, reports) == (0, "")
    assert re.search(r"cases passed(, \d+)? under [14] schedule", out)


@pytest.mark.native
def test_it_passes_in_the_cpu_build_with_warnings_as_errors_and_sanitizers(
    path, capsys
):
    assert main(["test", "--on", "cpu", str(path)]) == 0, capsys.readouterr().err
    assert capsys.readouterr().out.endswith(" cases passed\n")
