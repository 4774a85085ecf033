"""The CPU build with many ranks, up to its limit."""

from __future__ import annotations

from ascgen.driver.native import NativeError
from ascgen.driver.native.ranks import MAX_CPU_RANKS
from ascgen.driver.native.toolchain import compiler_command
from benchmarks.measure import EXAMPLES, Figure, Unavailable
from benchmarks.processes import commands

_LISTED = "ranks=[2, 1, 5], n=[3, 4096]"


def ring() -> list[Figure]:
    try:
        compiler_command()
    except NativeError as error:
        raise Unavailable(str(error)) from None
    source = (EXAMPLES / "ring.py").read_text("utf-8")
    assert _LISTED in source
    with commands() as run:

        def seconds(ranks: int) -> float:
            file = run.scratch / "ring.py"
            file.write_text(source.replace(_LISTED, f"ranks=[{ranks}], n=[3]"), "utf-8")
            done = run.python("-m", "ascgen", "test", file, "--on", "cpu")
            assert "1 case passed" in done.output, done.output
            return done.seconds

        seconds(2)  # builds the C++
        return [
            Figure(f"a ring of {ranks:,} ranks", seconds(ranks), "s")
            for ranks in (256, MAX_CPU_RANKS)
        ]
