"""A chip is data: one with a fifth pipe and a second local memory needs no edit of any stage."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import write_kernel

pytestmark = pytest.mark.slow

KERNEL = """
N = asc.dim("n", max=64, multiple_of=16)

@asc.kernel(cores=1)
def detour(x: asc.In[asc.f32, N], y: asc.Out[asc.f32, N]):
    a = asc.buffer(asc.f32, N)
    b = asc.buffer(asc.f32, N)
    pad = asc.buffer(asc.f32, 128, at=asc.PAD)
    asc.copy(a, x)
    asc.sync(asc.MTE2, asc.XFER)
    asc.copy(pad[:N], a)
    asc.sync(asc.XFER, asc.V)
    asc.add(a, a, 1)
    asc.barrier(asc.XFER)
    asc.copy(b, pad[:N])
    asc.sync(asc.XFER, asc.V)
    asc.barrier(asc.V)
    asc.mul(b, b, a)
    asc.sync(asc.V, asc.MTE3)
    asc.copy(y, b)

@detour.case(n=[16, 64])
def counting(rng, n):
    x = np.arange(n, dtype=np.float32)
    return asc.Case({"x": x}, {"y": x * (x + 1)})
"""
AUTO = re.sub(r".*asc\.(sync|barrier).*\n", "", KERNEL).replace(
    "cores=1", 'cores=1, sync="auto"'
)


@pytest.fixture
def ascgen(tmp_path):
    def run(command, kernel, *options, soc="Invented"):
        script = Path(__file__).with_name("invented_chip.py")
        path = write_kernel(tmp_path, kernel)
        words = sys.executable, script, command, path, "--soc", soc, *options
        done = subprocess.run(words, capture_output=True, text=True, cwd=tmp_path)
        assert "Traceback" not in done.stderr, done.stderr
        return done.returncode, done.stdout + done.stderr

    return run


def edited(old, new, kernel=KERNEL):
    assert old in kernel
    return kernel.replace(old, new, 1)


@pytest.mark.parametrize("kernel", [KERNEL, AUTO], ids=["manual", "auto"])
def test_a_right_kernel_is_proved_and_gives_numpys_values(ascgen, kernel):
    """`a` and `pad` both start at 0, and V changes `a` while `pad` holds the old values."""
    status, text = ascgen("check", kernel, "--strict")
    assert status == 0, text
    assert "2 cases passed" in text and "detour: proved for all sizes" in text


@pytest.mark.parametrize("command", ["test", "build --static"])
@pytest.mark.parametrize(
    "sync, name, pipes",
    [
        ("asc.sync(asc.MTE2, asc.XFER)", "a", ["MTE2", "XFER"]),
        ("asc.sync(asc.XFER, asc.V)", "a", ["XFER", "V"]),
    ],
)
def test_a_missing_event_is_a_race(ascgen, command, sync, name, pipes):
    verb, *options = command.split()
    status, text = ascgen(verb, edited(sync, "pass"), *options)
    assert status == 1 and re.search(rf"error\[pipe-race\].* {name}\[", text), text
    assert all(f"by {pipe}" in text for pipe in pipes) and f"help: add {sync}" in text


@pytest.mark.parametrize("command", ["test", "build --static"])
def test_a_race_in_the_second_memory(ascgen, command):
    verb, *options = command.split()
    kernel = edited("asc.barrier(asc.XFER)", "pass")
    status, text = ascgen(verb, kernel, *options)
    assert status == 1 and re.search(r"error\[pipe-race\].* pad\[", text), text
    assert "help: add asc.barrier(asc.XFER)" in text


def test_every_event_can_be_pending_at_once(ascgen):
    pipes = "S V MTE2 MTE3 XFER".split()
    pairs = [(a, b) for a in pipes for b in pipes if a != b]
    pairs.remove(("XFER", "MTE3"))
    lines = [f"{a}_{b} = asc.event(asc.{a}, asc.{b}, slots=10)" for a, b in pairs]
    for verb in "set", "wait":
        lines += [f"{a}_{b}[{i}].{verb}()" for a, b in pairs for i in range(10)]
    kernel = edited("asc.copy(y, b)", "\n    ".join(["asc.copy(y, b)", *lines]))
    status, text = ascgen("check", kernel)
    assert status == 0 and "detour: proved for all sizes" in text, text


def test_the_advice_names_an_event_that_the_chip_has(ascgen):
    start, stop = KERNEL.index("    asc.copy(b, pad"), KERNEL.index(
        "    asc.copy(y, b)"
    )
    kernel = KERNEL[:start] + "    asc.copy(b, pad[:N])\n" + KERNEL[stop:]
    kernel = kernel.replace("x * (x + 1)", "x")
    status, text = ascgen("test", kernel)
    assert status == 1 and "help: add asc.sync(asc.XFER, asc.S)" in text, text
    fixed = "asc.sync(asc.XFER, asc.S)\n    asc.copy(y, b)"
    assert ascgen("check", edited("asc.copy(y, b)", fixed, kernel))[0] == 0


def test_auto_sync_goes_through_s_where_the_chip_has_no_event(ascgen):
    kernel = edited("    asc.mul(b, b, a)\n", "", AUTO).replace("x * (x + 1)", "x")
    assert ascgen("check", kernel, "--strict")[0] == 0
    text = ascgen("ir", kernel)[1]
    assert "sync XFER -> S" in text and "XFER -> MTE3" not in text


@pytest.mark.parametrize(
    "old, new, report",
    [
        ("asc.V, asc.MTE3", "asc.XFER, asc.MTE3", "has no event from XFER to MTE3"),
        ("128, at", "1040, at", "need 4160 bytes of PAD, but there are 4096"),
        ("asc.copy(pad[:N], a)", "asc.copy(pad[8 : N + 8], a)", "64-byte block of PAD"),
        ("asc.copy(pad[:N], a)", "asc.copy(pad[:N], x)", "cannot copy from GM to PAD"),
        ("asc.add(a, a, 1)", "asc.add(pad, pad, 1)", "works in UB, but pad is in PAD"),
        ("asc.copy(b, pad[:N])", "asc.copy(b, pad[64 : N + 64])", "[uninitialized]"),
        (
            "    asc.copy(a, x)",
            "    big = asc.buffer(asc.f32, 16384)\n    asc.copy(a, x)",
            "bytes of UB, but there are 65536",
        ),
    ],
)
def test_the_chips_own_limits_hold(ascgen, old, new, report):
    status, text = ascgen("check", edited(old, new))
    assert status == 1 and report in text, text


def test_another_chip_refuses_the_kernel(ascgen):
    status, text = ascgen("check", KERNEL, soc="910B1")
    assert status == 1 and "has no local memory PAD" in text


def test_the_stored_ir_opens_again(ascgen, tmp_path):
    text = ascgen("ir", KERNEL)[1]
    assert "buffer pad: f32[128] in pad at 0" in text
    (tmp_path / "stored.ir").write_text(text)
    script = Path(__file__).with_name("invented_chip.py")
    words = sys.executable, script, "ir", "stored.ir", "--soc", "Invented"
    assert subprocess.check_output(words, cwd=tmp_path, text=True) == text


def test_the_timeline_has_a_lane_for_the_fifth_pipe(ascgen, tmp_path):
    status, text = ascgen("trace", KERNEL, "-o", "detour.json")
    assert status == 0, text
    events = json.loads((tmp_path / "detour.json").read_text())["traceEvents"]
    names = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    lanes = [names[e["tid"]] for e in events if e["name"] == "copy" and e["ph"] == "X"]
    assert sorted(re.findall(r"MTE\d|XFER", " ".join(lanes))) == [
        "MTE2",
        "MTE3",
        "XFER",
        "XFER",
    ]
