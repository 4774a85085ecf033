"""The earlier commit that several rows compare with."""

from __future__ import annotations

import contextlib
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import ROOT, Unavailable

COMMIT = "5c68735"


@contextlib.contextmanager
def baseline() -> Iterator[Path]:
    """A temporary folder with that commit's package, templates and examples."""
    command = "git", "archive", COMMIT, "ascgen", "templates", "dsl_examples"
    try:
        archive = subprocess.check_output(command, cwd=ROOT, stderr=subprocess.DEVNULL)
    except (OSError, subprocess.CalledProcessError):
        raise Unavailable(f"it needs git, and a clone with commit {COMMIT}") from None
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        yield Path(folder)


def with_partial_outputs(tree: Path, example: str, *outputs: str) -> Path:
    """A copy of the baseline's examples for today's ascgen, where an `asc.Out` is written in full."""
    copy = shutil.copytree(tree / "dsl_examples", tree / "declared")
    file, declaration = copy / example, rf"\b({'|'.join(outputs)}): asc\.Out\b"
    text = re.sub(declaration, r"\1: asc.PartialOut", file.read_text("utf-8"))
    file.write_text(text, "utf-8")
    return copy
