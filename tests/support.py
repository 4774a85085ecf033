"""What the tests share."""

import importlib
import os
import sys
import textwrap
from pathlib import Path

import pytest

import ascgen as asc

ROOT = Path(__file__).resolve().parent.parent
EXAMPLES = ROOT / "dsl_examples"
HEADER = "import numpy as np\nimport ascgen as asc\n"


def shared(*parts):
    """A path in the outside data. The test is skipped if that is not here."""
    path = Path(os.environ.get("ASCGEN_SHARED", ROOT.parent / "shared"), *parts)
    if not path.exists():
        pytest.skip(f"needs {Path(*parts)} in the folder that ASCGEN_SHARED names")
    return path


def example(name):
    """A module of the examples' folder."""
    sys.path.insert(0, str(EXAMPLES))
    try:
        return importlib.import_module(name)
    finally:
        sys.path.remove(str(EXAMPLES))


def write_kernel(folder, text, name="kernel.py"):
    """A kernel file with the usual imports, which take its first two lines."""
    path = Path(folder, name)
    path.write_text(HEADER + textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
    return path


def reports(kernel, inputs, **named):
    """The diagnostics of a launch that must have some."""
    with pytest.raises(asc.HazardError) as raised:
        asc.simulate(kernel, inputs, **named)
    return raised.value.diagnostics


def source_line(place):
    """The text of the line that a diagnostic, or one of its labels, points at."""
    return (
        Path(place.file)
        .read_text(encoding="utf-8")
        .splitlines()[place.line - 1]
        .strip()
    )


# The suite compiles all emitted C++ with these flags.
CXXFLAGS = (
    "-Wall -Wextra -Werror -fsanitize=address,undefined -fno-sanitize-recover=all"
)
