"""The memory of a trace at production size, and the cost of source files at the stated limits."""

from __future__ import annotations

import shutil

from ascgen.driver.timeout import SECONDS
from benchmarks import largest_files
from benchmarks.measure import EXAMPLES, Figure
from benchmarks.processes import commands

_CASE = """
from common.layered_cases import dispatch_case, random_inputs

@layered_dispatch.case()
def production(rng):
    inputs = random_inputs(rng, [128] * 16, 256, topk=8, h=7168)
    return dispatch_case(inputs, 16, 128, cores=48)
"""
_CLASSIC = "even_load", "ranks=8", "bs=256", "h=7168", "topk=8", "experts=32"


def trace() -> list[Figure]:
    """A trace fails unless its outputs are those that the case expects."""
    with commands() as run:
        examples = shutil.copytree(EXAMPLES, run.scratch / "examples")
        with open(examples / "layered_moe.py", "a", encoding="utf-8") as file:
            file.write(_CASE)

        def peak(what: str, name: str, *case: str) -> Figure:
            words = (
                "-m",
                "ascgen",
                "trace",
                examples / name,
                "-o",
                run.scratch / "page.html",
            )
            done = run.python(*words, "--case", *case)
            detail = f"in {done.seconds:.1f} s"
            return Figure(what, done.peak_mib / 1024, " GiB", detail, 2)

        return [
            peak("peak memory, layered dispatch", "layered_moe.py", "production"),
            peak("peak memory, dispatch", "dispatch.py", *_CLASSIC),
        ]


def padded() -> list[Figure]:
    figures = []
    with commands() as run:
        for suffix in ".ir", ".py":
            peaks = {}
            for kind, text in largest_files.padded(suffix).items():
                (file := run.scratch / f"k{suffix}").write_bytes(text.encode())
                done = run.build(file)
                assert "proved for all sizes" in done.output, done.output
                peaks[kind] = done.peak_mib
            detail = ", ".join(f"{kind} {peak:.0f}" for kind, peak in peaks.items())
            what = f"peak memory, the worst {suffix} file"
            figures.append(Figure(what, max(peaks.values()), " MiB", detail, 200))
    return figures


def at_the_limits() -> list[Figure]:
    """Each of the three stages has a time limit of its own, and a build fails if one exceeds it."""
    figures = []
    with commands() as run:
        for what, (suffix, text) in largest_files.at_the_limits().items():
            (file := run.scratch / f"k{suffix}").write_text(text, "utf-8")
            done = run.build(file)
            assert "proved for all sizes" in done.output, done.output
            detail = f"{done.peak_mib:.0f} MiB"
            figures.append(Figure(what, done.seconds, " s", detail, 3 * SECONDS))
    return figures
