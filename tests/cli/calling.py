"""Calls the ascgen command, and holds the kernels that the tests of the commands share."""

import contextlib
import io
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from ascgen.cli.main import main

COMMAND = [sys.executable, "-m", "ascgen"]

BUMP = """
N = asc.dim("n", max=64)

@asc.kernel(cores=1)
def bump(x: asc.In[asc.i32, N], y: asc.Out[asc.i32, N]):
    row = asc.buffer(asc.i32, N)
    asc.copy(row, x)
    asc.sync(asc.MTE2, asc.V)
    asc.add(row, row, 1)
    asc.sync(asc.V, asc.MTE3)
    asc.copy(y, row)

@bump.case(n=[3, 9])
def counting(rng, n):
    x = np.arange(n, dtype=np.int32)
    return asc.Case({"x": x}, {"y": x + 1})
"""
RACY = BUMP.replace("    asc.sync(asc.V, asc.MTE3)\n", "")
WRONG = BUMP.replace("x + 1", "x + 2")
MISTYPED = BUMP.replace("asc.copy(y, row)", "asc.copy(y, nothing)")


class Result(NamedTuple):
    status: int
    out: str
    err: str


def ascgen(*words):
    """In this process, so an exception that would be a traceback fails the test."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            status = main([str(word) for word in words])
        except SystemExit as stop:
            status = stop.code
    return Result(status, out.getvalue(), err.getvalue())


def spawn(*command, **options):
    done = subprocess.run(
        [str(word) for word in command],
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        timeout=600,
        **options,
    )
    return Result(done.returncode, done.stdout, done.stderr)


def succeed(*command, **options):
    result = spawn(*command, **options)
    assert result.status == 0, result.out + result.err
    return result


def tree(folder):
    """Everything under `folder`: the bytes of each file, and None for each folder."""
    return {
        path.relative_to(folder).as_posix(): (
            path.read_bytes() if path.is_file() else None
        )
        for path in Path(folder).rglob("*")
    }


def script(path, text):
    """An executable that stands in for a tool."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    path.chmod(0o755)
    return path
