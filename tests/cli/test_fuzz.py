"""Whatever is done to a kernel file or an IR file, the commands give no traceback and do not hang.

FUZZ_RUNS=5000 makes a longer search, and FUZZ_FIRST says where it starts.
"""

import os
import random
import re
import signal
from collections import Counter
from pathlib import Path

import pytest
from cli.calling import ascgen
from support import ROOT

from ascgen.sim.units import loops

FIRST = int(os.environ.get("FUZZ_FIRST", 0))
RUNS = range(FIRST, FIRST + int(os.environ.get("FUZZ_RUNS", 30)))
TOKEN = re.compile(r'"[^"\n]*"|\d+\.\d+|\w+|->|//|[<>=!]=|>>|\S')
NUMBERS = "0 1 -1 2 7 0.5 1e999 65536 2147483648 9223372036854775807".split() + [
    "9" * 30
]
TEXTS = [
    '""',
    '"{"',
    '"{0}"',
    '"n n"',
    '"1 // 0"',
    '"group"',
    '"\\ud800"',
    '"汉 字"',
    '"-1"',
]
ODD = ["None", "True", "()", "[]", "{}", "...", "asc", "b''", "inf", "true", "汉"]
# Each file, and another transport that can build it.
SEEDS = {
    "kernels": ("cli/seeds/kernels.py", "hccl"),
    "served": ("cli/seeds/served.py", "ipc"),
    "version_1": ("ir/version_1.ir", "ipc"),
}


def kind(token):
    return "0" if token[0].isdigit() else "a" if token[0].isalpha() else token[0] == '"'


def with_a_token_changed(text, rng):
    tokens = list(TOKEN.finditer(text))
    old = rng.choice([each for each in tokens if kind(each[0]) or rng.random() < 0.1])
    alike = [each[0] for each in tokens if kind(each[0]) == kind(old[0])]
    own = {"0": NUMBERS, True: TEXTS}.get(kind(old[0]), alike)
    new = rng.choice(rng.choice([own, own, own, alike, NUMBERS + TEXTS, ODD]))
    return text[: old.start()] + new + text[old.end() :]


def with_a_line_moved(text, rng):
    lines = text.split("\n")
    line = lines[index := rng.randrange(len(lines))]
    if rng.random() < 0.6:
        del lines[index]
    if rng.random() < 0.7:
        lines.insert(max(index + rng.randint(-6, 6), 0), line)
    return "\n".join(lines)


def with_bytes_changed(data, rng):
    start = rng.randrange(len(data))
    end = rng.choice([start, start + 1, start + 9, len(data)])
    return data[:start] + rng.randbytes(rng.randrange(3)) + data[end:]


def mangled(text, rng):
    for _ in range(rng.choice([1, 1, 1, 2])):
        text = rng.choice([with_a_token_changed] * 2 + [with_a_line_moved])(text, rng)
    data = text.encode()
    return with_bytes_changed(data, rng) if rng.random() < 0.08 else data


@pytest.fixture
def alarm():
    """Rings after so much CPU time."""
    before = signal.signal(signal.SIGPROF, lambda *_: pytest.fail("this hangs"))
    yield lambda seconds: signal.setitimer(signal.ITIMER_PROF, seconds)
    signal.setitimer(signal.ITIMER_PROF, 0)
    signal.signal(signal.SIGPROF, before)


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(signal, "SIGPROF"), reason="needs a CPU timer")
@pytest.mark.filterwarnings("ignore::SyntaxWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize(
    "name", ["kernels.py", "kernels.ir", "served.py", "served.ir", "version_1.ir"]
)
def test_no_traceback_and_no_hang(name, alarm, monkeypatch):
    monkeypatch.setattr(loops, "MAX_STEPS", 1 << 16)
    file, transport = SEEDS[Path(name).stem]
    seed = ROOT / "tests" / file
    text = seed.read_text("utf-8") if name.endswith(".py") else ascgen("ir", seed).out
    calls = "check", "build", f"build --transport {transport} --watchdog 1"
    statuses, failures = Counter(), []
    for run in RUNS:
        rng = random.Random(f"{name} {run}")
        (path := Path(f"{run}_{name}")).write_bytes(mangled(text, rng))
        call = rng.choice(calls)
        try:
            alarm(15)
            status, _, err = ascgen(*call.split(), path)
            assert status == 0 or re.search(
                r"error\[[a-z-]+\]: .*\n +--> ", err, re.S
            ), err
            statuses[status] += 1
        except (Exception, pytest.fail.Exception) as error:
            failures.append(f"{call} {path.resolve()}: {error!r:.200}")
    assert not failures, "\n".join(failures)
    assert set(statuses) == {0, 1}
