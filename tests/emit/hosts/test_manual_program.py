"""The project that the manual shows builds and runs as it stands."""

import re

import pytest
from projects import cmake_build, run_ranks
from support import EXAMPLES, ROOT

from ascgen.cli.main import main


@pytest.mark.native
def test_the_manual_s_program_passes_a_value_round_the_ring(tmp_path):
    page = (ROOT / "docs" / "generated-code.md").read_text("utf-8")
    page = page.partition("## Writing your own program")[2]
    for language, name in ("cmake", "CMakeLists.txt"), ("cpp", "main.cpp"):
        [text] = re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL)
        (tmp_path / name).write_text(text, "utf-8")
    ring, folder = str(EXAMPLES / "ring.py"), str(tmp_path / "generated")
    assert main(["build", "--static", ring, "-o", folder]) == 0
    program = cmake_build(tmp_path, tmp_path / "build") / "mine"
    assert run_ranks(program, 2) == [
        (0, "rank 0 got 11\n", ""),
        (0, "rank 1 got 10\n", ""),
    ]
