"""Small kernels from text."""

import runpy
import textwrap

import numpy as np
import pytest
from support import write_kernel

import ascgen as asc
from ascgen.driver.loader import load

SIGNATURE = "x: asc.In[asc.i64, 8], out: asc.PartialOut[asc.i64, 16]"
X = [3, -7, 0, 2, -1, 12, 5, -20]


def kernel_text(body, above="", signature=SIGNATURE):
    """The kernel `k`. Lines of `above` that start at the margin need no dedenting."""
    body = textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
    head = f"@asc.kernel(cores=1)\ndef k({signature}):"
    return f"{textwrap.dedent(above).strip()}\n{head}\n{body}\n"


def kernel_of(folder, text):
    return runpy.run_path(str(write_kernel(folder, text)))["k"]


def run(folder, body, above="", x=X, **named):
    """What the kernel leaves in `out`."""
    kernel = kernel_of(folder, kernel_text(body, above))
    return asc.simulate(kernel, {"x": np.array(x)}, **named)["out"].tolist()


def compiled(folder, text):
    with load(str(write_kernel(folder, text))) as result:
        return result


def refusal(folder, text):
    """The one diagnostic of a file that does not compile."""
    with pytest.raises(asc.HazardError) as raised:
        compiled(folder, text)
    [diagnostic] = raised.value.diagnostics
    return diagnostic
