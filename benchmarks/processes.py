"""Runs a function or a command in a new process, with this ascgen or with that of another tree."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import pkgutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.measure import ROOT, mib, now


def called(function: str, *args: object, path: Sequence[Path] = ()) -> Any:
    """The result of `module:function`. Imports look in the folders of `path` first."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        return fresh.submit(_call, function, args, path).result()


def _call(function: str, args: Sequence[object], path: Sequence[Path]) -> Any:
    sys.path[:0] = map(str, path)
    return pkgutil.resolve_name(function)(*args)


class Finished(NamedTuple):
    seconds: float
    peak_mib: float
    output: str  # with the errors


class Commands:
    """Each command has its bytecode from the second run on, as it has after `pip install`."""

    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch

    def python(
        self,
        *words: str | Path,
        tree: Path = ROOT,
        cache: str = "warm",
        status: int = 0,
    ) -> Finished:
        """Runs in `tree`, so that `-m ascgen` is that tree's. It must end with `status`."""
        env = os.environ | {
            "PYTHONPYCACHEPREFIX": str(self.scratch / "bytecode"),
            "PYTHONDONTWRITEBYTECODE": "",
            "ASCGEN_CACHE": str(self.scratch / cache / tree.name),
        }
        start = now()
        with subprocess.Popen(
            [sys.executable, *words],
            cwd=tree,
            env=env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as process:
            assert process.stdout
            output = process.stdout.read()
            _, ended, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(ended)
        seconds = now() - start
        assert process.returncode == status, output
        return Finished(seconds, mib(usage), output)

    def build(self, file: Path, cache: str = "warm") -> Finished:
        """`ascgen build --static`, into an empty folder."""
        folder = tempfile.mkdtemp(dir=self.scratch)
        words = "-m", "ascgen", "build", "--static", file, "-o", folder
        return self.python(*words, cache=cache)


@contextlib.contextmanager
def commands() -> Iterator[Commands]:
    with tempfile.TemporaryDirectory() as scratch:
        yield Commands(Path(scratch))
