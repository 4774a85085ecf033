from pathlib import Path

import pytest
from projects import run_ranks

from ascgen.driver.loader import load
from ascgen.driver.native.toolchain import build_runner
from ascgen.emit.options import DEFAULT_OPTIONS
from ascgen.hw.chips import DEFAULT_CHIP
from ascgen.pipelines.driver.stages import STAGES

HOST = Path(__file__).with_name("host")


@pytest.fixture(scope="session")
def host_program():
    """Runs a part of host/main.cpp. Gives each step that it prints with its result, and its stderr."""
    with load(str(HOST / "counts.py")) as compiled:
        emitted = STAGES.emit(compiled, "counts", DEFAULT_CHIP, DEFAULT_OPTIONS)
    files = {f"generated/{name}": text for name, text in emitted.items()}
    files |= {n: (HOST / n).read_text() for n in ("main.cpp", "CMakeLists.txt")}
    program = build_runner(files, "cpu")

    def run(part, **env):
        [(status, out, err)] = run_ranks(program, 1, part, **env)
        assert status == 0, out + err
        return [line.split(": ", 1) for line in out.splitlines()], err

    return run
