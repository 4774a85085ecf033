"""What every command gives back: its status, its words, and its JSON."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from cli.calling import BUMP, COMMAND, MISTYPED, RACY, WRONG, ascgen, spawn
from support import write_kernel

CALLS = [["build"], ["check"], ["test"], ["ir"], ["run", "x=x.npy"]]
each_command = pytest.mark.parametrize("call", CALLS, ids=lambda call: call[0])


def on(file, call):
    np.save("x.npy", np.arange(3, dtype=np.int32))
    return ascgen(call[0], file, *call[1:])


def ir_file(text):
    Path("kernel.ir").write_text(ascgen("ir", write_kernel(".", text)).out)
    return "kernel.ir"


def line_of(words, file="kernel.py"):
    lines = Path(file).read_text().splitlines()
    return next(i for i, line in enumerate(lines, 1) if words in line)


@each_command
def test_a_sound_kernel_gives_0(call):
    status, out, err = on(write_kernel(".", BUMP), call)
    assert (status, err) == (0, "")
    assert "kernel.py" in out


@each_command
def test_sound_ir_gives_0_but_has_no_case_to_test(call):
    status, _, err = on(ir_file(BUMP), call)
    no_case = "ascgen: there is no case to run; add one with @kernel.case(...)\n"
    assert (status, err) == ((2, no_case) if call == ["test"] else (0, ""))


@each_command
@pytest.mark.parametrize(
    "name, data, place",
    [
        ("k.py", b"x = (\n", "k.py:1"),
        ("k.py", b"\nraise ValueError('no')\n", "k.py:2"),
        ("k.py", b"\n\nimport sys; sys.exit(0)\n", "k.py:3"),
        ("k.py", b"", "k.py:1"),
        ("k.py", b"\xff\xfe\x00", "k.py:1"),
        ("k.ir", b"", "k.ir:1"),
        ("k.ir", b'ascgen ir 1\nsource "k.py"\nkernel $', "k.ir:3:8"),
        ("k.ir", b"ascgen ir 1\n\xff", "k.ir:2:1"),
    ],
)
def test_a_broken_file_gives_1_and_its_line(call, name, data, place):
    Path(name).write_bytes(data)
    status, _, err = on(name, call)
    assert status == 1
    assert err.startswith("error[") and f"--> {place}" in err
    assert sorted(os.listdir()) == [name, "x.npy"]


@each_command
def test_a_type_error_gives_1(call):
    status, _, err = on(write_kernel(".", MISTYPED), call)
    assert status == 1
    assert f"kernel.py:{line_of('nothing')}" in err


@each_command
def test_a_race_gives_1_wherever_the_kernel_runs(call):
    status, _, err = on(write_kernel(".", RACY), call)
    ran = call != ["ir"]
    assert (status, "error[pipe-race]" in err) == (int(ran), ran)


@each_command
@pytest.mark.parametrize(
    "name, cause",
    [
        ("none.py", "No such file or directory"),
        ("none.ir", "No such file or directory"),
        ("folder.py", "Is a directory"),
        ("notes.txt", "expected a .py or .ir file"),
    ],
)
def test_a_file_that_cannot_be_read_gives_2(call, name, cause):
    os.mkdir("folder.py")
    if name == "folder.py" and call[0] in ("build", "check", "test"):
        cause = "no .py or .ir file there"
    assert on(name, call) == (2, "", f"ascgen: {name}: {cause}\n")


@pytest.mark.parametrize(
    "words, cause",
    [
        ("", "a command is needed"),
        ("compile kernel.py", "invalid choice"),
        ("build", "FILE"),
        ("build kernel.py --stat", "unrecognized arguments: --stat"),
        (
            "check kernel.py --transport ipc",
            "--transport is for build, test, run and trace",
        ),
        ("trace", "required: FILE\n"),
        ("ir kernel.py kernel.py", "unrecognized arguments: kernel.py"),
        ("test kernel.py --on gpu", "invalid choice"),
        ("check kernel.py --soc 310P", "unknown --soc 310P; the chips are Ascend910B1"),
        ("run kernel.py --ranks 0", "--ranks must be from 1 to 16384"),
    ],
)
def test_a_wrong_call_gives_2(words, cause):
    write_kernel(".", BUMP)
    status, out, err = ascgen(*words.split())
    assert (status, out) == (2, "")
    assert cause in err


@pytest.mark.slow
def test_every_file_is_summed_up_once_wherever_the_options_stand():
    write_kernel(".", WRONG, "bad.py")
    write_kernel(".", BUMP, "good.py")
    status, out, _ = ascgen("test", "bad.py", "--on", "sim", "good.py", "./good.py")
    assert (status, out) == (
        1,
        "bad.py: 2 of 2 cases failed\ngood.py: 2 cases passed\n",
    )


def test_check_runs_an_ir_file_at_boundary_sizes():
    status, out, _ = ascgen("check", ir_file(BUMP))
    assert status == 0
    assert out.startswith("kernel.ir: no report at ") and "bump: proved" in out


IMPATIENT = """
FLAG = asc.flags(1)

@asc.kernel(cores=1)
def peek(out: asc.Out[asc.i64, 1]):
    asc.signal(FLAG.at(1 - asc.rank())[0], 1)
    asc.wait_until(FLAG.at(1 - asc.rank())[0] >= 1)
    out[0] = asc.poll(FLAG[0]) if asc.rank() else 1

@peek.case()
def both(rng):
    return asc.Case([{}, {}], {"out": np.ones(1, np.int64)})
"""


def test_a_report_names_the_seed_that_replays_it():
    file = write_kernel(".", IMPATIENT)
    assert ascgen("check", file, "--seed", "0").status == 0
    status, _, report = ascgen("check", file)
    seed = report.split("replay with ascgen check --seed ")[1].split()[0]
    replayed = ascgen("check", file, "--seed", seed)
    assert (status, replayed.status, replayed.err) == (1, 1, report)
    assert ascgen("check", file, "--seed", "-1").status == 2


def test_the_ir_of_ir_is_itself():
    file = ir_file(BUMP)
    assert ascgen("ir", file).out == Path(file).read_text()


def test_json_of_a_sound_kernel():
    status, out, _ = ascgen("check", "--json", write_kernel(".", BUMP))
    assert (status, json.loads(out)) == (0, {"diagnostics": []})


def test_json_has_both_places_of_a_race_and_every_file():
    write_kernel(".", RACY)
    write_kernel(".", MISTYPED, "typo.py")
    status, out, _ = ascgen("check", "--json", "kernel.py", "typo.py")
    assert status == 1
    assert list(json.loads(out)) == ["diagnostics"]
    race, *_, typo = json.loads(out)["diagnostics"]
    assert set(race) == {"code", "severity", "message", "file", "line", "related"}
    (other,) = race["related"]
    assert set(other) == {"file", "line", "message"}
    assert (race["code"], race["severity"]) == ("pipe-race", "error")
    assert {(each["file"], each["line"]) for each in (race, other)} == {
        ("kernel.py", line_of("asc.add")),
        ("kernel.py", line_of("asc.copy(y")),
    }
    assert (typo["file"], typo["line"]) == ("typo.py", line_of("nothing", "typo.py"))


NOISY = """
import os, sys
print("from print")
os.write(1, b"from a library")
sys.__stdout__.write("from the real stream")
"""


@pytest.mark.slow
def test_what_a_kernel_file_prints_stays_out_of_json_and_ir():
    write_kernel(".", NOISY + BUMP.replace("    x = np", "    print(n)\n    x = np"))
    status, out, err = spawn(*COMMAND, "check", "--json", "kernel.py")
    assert (status, json.loads(out)) == (0, {"diagnostics": []})
    assert "from print" in err and "from a library" in err
    out = spawn(*COMMAND, "ir", "kernel.py").out
    assert out.startswith("ascgen ir 1\n") and out.endswith("}\n")


@pytest.mark.slow
def test_an_ascii_terminal_gets_escapes_and_the_ir_stays_utf8():
    env = {**os.environ, "PYTHONIOENCODING": "ascii"}
    write_kernel(".", BUMP.replace("    row =", "    # 一行\n    row ="), "核.py")
    assert spawn(*COMMAND, "test", "核.py", env=env) == (
        0,
        "\\u6838.py: 2 cases passed\n",
        "",
    )
    assert "# 一行" in spawn(*COMMAND, "ir", "核.py", env=env).out


@pytest.mark.slow
def test_a_closed_pipe_is_no_traceback():
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        done = subprocess.run(
            [*COMMAND, "build", write_kernel(".", BUMP)],
            stdout=pipe,
            stderr=subprocess.PIPE,
        )
    assert (done.returncode, done.stderr) == (141, b"")


@pytest.mark.slow
def test_a_closed_stdout_keeps_the_status():
    words = "check", "--json", write_kernel(".", BUMP)
    assert spawn("sh", "-c", '"$@" >&-', "sh", *COMMAND, *words) == (0, "", "")


def test_ctrl_c_in_a_case_says_where():
    text = BUMP.replace("    x = np", "    raise KeyboardInterrupt\n    x = np")
    where = "kernel.py: stopped after 0 of 2 cases; Python was at kernel.py:16\n"
    result = ascgen("test", write_kernel(".", text))
    assert result == (130, "", f"{where}ascgen: interrupted\n")


def test_the_cpu_build_is_refused_on_other_systems(monkeypatch):
    write_kernel(".", BUMP)
    monkeypatch.setattr(sys, "platform", "darwin")
    status, _, err = ascgen("test", "kernel.py", "--on", "cpu")
    assert (status, err) == (2, "ascgen: --on cpu needs Linux\n")
