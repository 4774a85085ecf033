"""`ascgen build --static`, as a whole process, against a process that only imports NumPy."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import EXAMPLES, Figure, timed


def _against_numpy(name: str, target: float, rounds: int) -> list[Figure]:
    with tempfile.TemporaryDirectory() as scratch:
        # Both sides have their bytecode, as after `pip install`, whatever this shell says.
        env = {**os.environ, "PYTHONPYCACHEPREFIX": str(Path(scratch, "bytecode"))}
        env.pop("PYTHONDONTWRITEBYTECODE", None)

        def python(*words: str | Path, cache: str = "warm") -> float:
            own = env | {"ASCGEN_CACHE": str(Path(scratch, cache))}
            command = [sys.executable, *words]
            return timed(
                lambda: subprocess.run(
                    command, env=own, check=True, stdout=subprocess.DEVNULL
                )
            )[0]

        def build(cache: str) -> float:
            words = "-m", "ascgen", "build", "--static", EXAMPLES / f"{name}.py"
            return python(*words, "-o", tempfile.mkdtemp(dir=scratch), cache=cache)

        build("warm")
        pairs = [(build("warm"), python("-c", "import numpy")) for _ in range(rounds)]
        warm, baseline = map(statistics.median, zip(*pairs, strict=True))
        cold = statistics.median(build(f"cold{index}") for index in range(3))
    detail = f"{warm:.3f} s against {baseline:.3f} s, medians of {rounds}"
    return [
        Figure("with a warm cache", warm / baseline, "x", detail, target),
        Figure("with an empty cache", cold / baseline, "x", f"{cold:.3f} s"),
    ]


def add() -> list[Figure]:
    return _against_numpy("add", 3.5, 15)


def layered() -> list[Figure]:
    return _against_numpy("layered_moe", 20, 5)
