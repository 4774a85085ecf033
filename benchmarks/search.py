"""What the default search adds to `ascgen check` of each example."""

from __future__ import annotations

from ascgen.analysis.verdicts import check_module
from ascgen.driver.loader import load
from ascgen.driver.options import Options
from ascgen.driver.running import targets
from ascgen.driver.running.sweep import Sweep
from ascgen.driver.search.searching import Search
from benchmarks.measure import EXAMPLES, Figure, timed
from benchmarks.processes import called

NAMES = (
    "add",
    "ring",
    "rms_norm_quant",
    "paged_kv_gather",
    "kv_shuffle",
    "dispatch",
    "combine",
    "collectives",
    "layered_moe",
)
_SMALL = 2.0  # the seconds that it may take, however quick the listed cases are


def seconds(name: str) -> tuple[float, float]:
    """Those of the listed cases, and of the search. Neither may report anything."""
    path, options = str(EXAMPLES / f"{name}.py"), Options()
    with load(path) as compiled:
        verdicts, _ = check_module(compiled.module)
        assert compiled.program.kernels
        sweep = Sweep(compiled, targets.scheduled(compiled, options.chip, None), 1)
        listed, _ = timed(lambda: sweep.run(None))
        searched, tally = timed(Search(compiled, options, path, verdicts).run)
    assert not any(sweep.verdicts.values()) and not tally.found
    return listed, searched


def examples() -> list[Figure]:
    figures = []
    for name in NAMES:
        listed, searched = called(f"{__name__}:seconds", name)
        detail = f"{searched:.1f} s; its listed cases take {listed:.1f} s"
        share = searched / max(listed, _SMALL)
        figures.append(Figure(f"{name}.py, against its limit", share, "x", detail, 1))
    return figures
