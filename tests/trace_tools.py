"""What the tests of `ascgen trace` share."""

import json
import re

from support import write_kernel

from ascgen.driver.compiler import compile_kernels
from ascgen.driver.tracing import Tracer
from ascgen.emit.transports.table import SHMEM
from ascgen.hw.chips import DEFAULT_CHIP
from ascgen.sim.launch import Binder
from ascgen.sim.request import Request
from ascgen.trace.costs import costs_of

MARKUP = "</script><img src=x onerror=document.title=1><!-- $data &amp;"
MARKED_UP_FILE = "<b>&lt;.py"


def timeline(
    kernel,
    ranks,
    launches=1,
    cores=None,
    chip=DEFAULT_CHIP,
    costs=None,
    transport=SHMEM,
):
    variants = compile_kernels([kernel], kernel.source.file, chip.arch).program.kernels
    bound = Binder(len(ranks), chip).bind([Request(variants, ranks, cores)] * launches)
    tracer = Tracer(chip, costs or costs_of(chip), transport)
    assert tracer.run(bound, lambda launch, rank, outputs: None) == ([], False)
    return tracer.timeline


def page_data(path):
    return json.loads(re.search(r'json">(.*?)</script>', path.read_text("utf-8"))[1])


def marked_up_kernel(folder):
    """Markup in the file's name, a source line and a case's label, and a terminal's escape."""
    text = f"""
    @asc.kernel(cores=1)
    def load(x: asc.In[asc.i32, 4096]):
        row = asc.buffer(asc.i32, 4096)
        asc.copy(row, x)  # \x1b[2J {MARKUP}

    @load.case(note={MARKUP!r})
    def zeros(rng, note):
        return asc.Case({{"x": np.zeros(4096, np.int32)}})
    """
    return write_kernel(folder, text, MARKED_UP_FILE)
