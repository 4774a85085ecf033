"""The emitted code keeps a kernel's meaning where C++ would have its own."""

from pathlib import Path

import pytest

from ascgen.cli.main import main

CORNERS = str(Path(__file__).parents[1] / "kernels" / "corners.py")


@pytest.mark.slow
@pytest.mark.parametrize("on", ["sim", pytest.param("cpu", marks=pytest.mark.native)])
def test_the_corner_cases_pass_on_each_target(on, capsys):
    assert main(["test", "--on", on, CORNERS]) == 0, capsys.readouterr().err
    assert capsys.readouterr().out.endswith(": 11 cases passed\n")
