"""What the tests of `.ci/browser` share."""

import contextlib
import functools
import os
import shutil

import pytest
from support import EXAMPLES

from ascgen.driver import tracing
from ascgen.driver.loader import load
from ascgen.hw.chips import DEFAULT_CHIP
from ascgen.trace.costs import Costs

RUNS = {
    "layered_moe": tracing.Inputs(case="there_and_back", values=["cores=3"]),
    "dispatch": tracing.Inputs(case="even_load", values=["bs=8", "h=7168", "cores=2"]),
}


@functools.cache
def report_of(example):
    with load(str(EXAMPLES / f"{example}.py")) as compiled:
        return tracing.estimate(compiled, RUNS[example], DEFAULT_CHIP, Costs())


@contextlib.contextmanager
def chromium():
    sync_playwright = pytest.importorskip("playwright.sync_api").sync_playwright
    program = shutil.which(os.environ.get("CHROMIUM", "chromium"))
    if not program:
        pytest.skip("needs chromium, or its path in CHROMIUM")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)
