"""Runs launches back to back under every schedule, which must all give one answer."""

import functools

import numpy as np
from support import source_line

import ascgen as asc
from ascgen.driver.compiler import compile_kernels
from ascgen.hw.chips import DEFAULT_CHIP
from ascgen.ir.diagnostics import distinct
from ascgen.sim.launch import Binder
from ascgen.sim.machine import Machine
from ascgen.sim.ordering.schedules import schedule, seeds
from ascgen.sim.request import Request

In8, Out8 = asc.In[asc.i32, 8], asc.PartialOut[asc.i32, 8]
X = np.arange(1, 9, dtype=np.int32)

both = [False, True]


def rows(ranks, launches=1):
    """Launches whose input x differs by launch and by rank."""
    return [
        [{"x": X + 100 * launch + 10 * rank} for rank in range(ranks)]
        for launch in range(launches)
    ]


@functools.lru_cache(maxsize=1)
def _compiled(kernel):
    return compile_kernels([kernel], kernel.source.file)


def runs(kernel, launches, cores=None):
    """For each schedule, the reports and the outputs by launch and rank.

    A launch is a list with each rank's inputs. A lone dict is one launch on one rank.
    """
    launches = [[launches]] if isinstance(launches, dict) else launches
    compiled = _compiled(kernel)
    counts = cores or [None] * len(launches)
    requests = [
        Request(compiled.program.kernels, inputs, count)
        for inputs, count in zip(launches, counts, strict=True)
    ]
    bound = Binder(len(launches[0]), DEFAULT_CHIP).bind(requests)
    for seed in seeds(compiled.module):
        outputs = [[None] * len(inputs) for inputs in launches]

        def collect(launch, rank, arrays, outputs=outputs):
            outputs[launch][rank] = {k: v.tolist() for k, v in arrays.items()}

        found = Machine(DEFAULT_CHIP.arch, len(launches[0]), schedule(seed)).run(
            bound, collect
        )
        yield distinct(compiled.locate(each) for each, _ in found), outputs


def summary(diagnostic, places=None):
    """The code, and the text of each line that it points at, in the file's order."""
    lines = {each.line: each for each in (diagnostic, *diagnostic.related)[:places]}
    return diagnostic.code, *(source_line(lines[line]) for line in sorted(lines))


def clean(kernel, launches, name="y", cores=None):
    """The output `name` by launch and rank, or just that output for a lone dict."""
    results = list(runs(kernel, launches, cores))
    for found, outputs in results:
        assert not found, "\n\n".join(map(str, found))
        assert outputs == results[0][1]
    values = [[each[name] for each in launch] for launch in results[0][1]]
    return values[0][0] if isinstance(launches, dict) else values


def trips(kernel, launches, *expected, places=None):
    """Asserts the summaries of all the reports, and gives the first report."""
    results = [found for found, _ in runs(kernel, launches)]
    for found in results:
        assert sorted(summary(each, places) for each in found) == sorted(expected)
    return results[0][0]
