"""A signal in the middle of writing."""

import signal
import sys

import pytest
from cli.calling import BUMP, ascgen, spawn, tree
from support import write_kernel

pytestmark = pytest.mark.slow

# It sends itself the signal at each rename from the given one on, so also while it rolls back.
SIGNALLED = """
import itertools, os, signal, sys
from ascgen.cli.main import main

number, first, last, handler = map(int, sys.argv[1:5])
signal.signal(signal.SIGHUP, signal.Handlers(handler))
replace, calls = os.replace, itertools.count()

def signalled(*paths):
    if first <= next(calls) <= last:
        os.kill(os.getpid(), number)
    replace(*paths)

os.replace = signalled
sys.exit(main(sys.argv[5:]))
"""
BUILD = "build", "--static", "kernel.py"


def signalled(number, first, last, *words, handler=signal.SIG_DFL):
    numbers = int(number), first, last, int(handler)
    return spawn(sys.executable, "-c", SIGNALLED, *numbers, *words)


@pytest.fixture
def before():
    write_kernel(".", BUMP)
    assert ascgen(*BUILD).status == 0
    return tree("generated")


@pytest.mark.parametrize("number, last", [(signal.SIGTERM, 3), (signal.SIGHUP, 99)])
def test_the_build_is_rolled_back(before, number, last):
    status, _, err = signalled(number, 3, last, *BUILD, "--transport", "ipc")
    assert status == 130 and "Traceback" not in err
    assert tree("generated") == before


def test_nohup_still_works(before):
    words = *BUILD, "--transport", "ipc"
    assert signalled(signal.SIGHUP, 0, 99, *words, handler=signal.SIG_IGN).status == 0
    assert ascgen(*words, "--check").status == 0


@pytest.mark.parametrize("rename", [0, 6])
def test_the_next_build_sweeps_up_after_a_kill(before, rename):
    killed = signalled(signal.SIGKILL, rename, rename, *BUILD, "--transport", "ipc")
    assert killed.status == -signal.SIGKILL and tree("generated") != before
    assert ascgen(*BUILD).status == 0
    assert tree("generated") == before


@pytest.mark.parametrize("rename", [1, 2])
def test_the_next_run_sweeps_up_after_a_kill(rename):
    run = "run", write_kernel(".", BUMP), "x=x.bin", "--ranks", 2
    for value in range(3):
        with open("x.bin", "wb") as file:
            file.write(bytes([value] * 4))
        if value == 1:
            assert signalled(signal.SIGKILL, rename, rename, *run).status < 0
        else:
            assert ascgen(*run).status == 0
    lists = [".ascgen-outputs", ".ascgen-outputs/y"]
    assert sorted(tree("output")) == [*lists, "y_0.npy", "y_1.npy"]
