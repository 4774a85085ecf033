"""Folders and patterns as arguments, and the files in them that must not be run."""

import json
import os
from pathlib import Path

import pytest
from cli.calling import BUMP, ascgen
from support import write_kernel

SCRIPT = "import ascgen\nopen('ran', 'w').close()\n"


@pytest.fixture(autouse=True)
def project(own_folder):
    for folder in "src/deep", "src/.old", "src/env":
        os.makedirs(folder)
    write_kernel("src", BUMP, "a.py")
    write_kernel("src/deep", BUMP, "b.py")
    write_kernel("src/.old", SCRIPT + BUMP, "c.py")
    write_kernel("src/env", SCRIPT + BUMP, "d.py")
    Path("src/env/pyvenv.cfg").touch()
    Path("src/setup.py").write_text(SCRIPT)
    Path("src/notes.txt").touch()
    yield
    assert not os.path.exists("ran")


def files_in(out):
    return [line.partition(":")[0] for line in out.splitlines() if ".py: " in line]


@pytest.mark.slow
@pytest.mark.parametrize(
    "word, found",
    [
        ("src", ["src/a.py", "src/deep/b.py"]),
        (".", ["src/a.py", "src/deep/b.py"]),
        ("src/**/*.py", ["src/a.py", "src/deep/b.py"]),
        ("src/**", ["src/a.py", "src/deep/b.py"]),
        ("src/*.py", ["src/a.py"]),
        ("src/d*", ["src/deep/b.py"]),
    ],
)
def test_a_folder_or_a_pattern(word, found):
    status, out, err = ascgen("test", word)
    assert (status, files_in(out), err) == (0, found, "")
    Path("pyproject.toml").write_text(f'[tool.ascgen]\nfiles = ["{word}"]')
    assert ascgen("test") == (0, out, "")


def test_a_pattern_that_the_shell_expanded():
    status, out, err = ascgen("check", "--json", "src/a.py", "src/setup.py")
    assert (status, json.loads(out)) == (0, {"diagnostics": []})
    assert err == "src/setup.py: skipped, since it has no kernel\n"


def test_a_build_does_not_find_its_own_output():
    assert ascgen("build", "--static", ".").status == 0
    assert ascgen("build", "--static", "--check", ".").status == 0
    assert sorted(os.listdir("generated")) == ["a", "b"]


def test_a_folder_may_hold_ir():
    os.mkdir("stored")
    Path("stored/k.ir").write_text(ascgen("ir", "src/a.py").out)
    assert ascgen("check", "stored").out.startswith("stored/k.ir: no report")


@pytest.mark.slow
def test_a_file_that_only_imports_kernels_runs_only_if_it_is_named():
    Path("src/again.py").write_text("from a import bump")
    _, out, err = ascgen("test", "src/a*.py")
    assert files_in(out) == ["src/a.py"]
    assert err.startswith("src/again.py: skipped, since it only imports kernels")
    named = ["src/a.py", "src/again.py"]
    assert files_in(ascgen("test", *named).out) == named


def test_a_broken_kernel_file_is_not_skipped():
    write_kernel("src", BUMP + "(", "broken.py")
    status, _, err = ascgen("test", "src")
    assert status == 1 and "error[syntax]" in err and "src/broken.py" in err


@pytest.mark.parametrize(
    "word, cause",
    [
        ("src/s*.py", "no kernel in src/s*.py"),
        ("*.py", "*.py: no .py or .ir file there"),
    ],
)
def test_finding_nothing_is_no_pass(word, cause):
    assert ascgen("check", word) == (2, "", f"ascgen: {cause}\n")


def test_a_name_that_looks_like_a_pattern():
    os.rename("src/deep", "[deep]")
    for word in "[deep]", "[deep]/b.py":
        assert files_in(ascgen("test", word).out) == ["[deep]/b.py"]


def test_a_tilde_that_no_shell_expanded(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "src"))
    Path("src/x.bin").write_bytes(bytes(4))
    assert ascgen("build", "--static", "~/a*.py", "-o", "~/built").status == 0
    assert ascgen("run", "~/a.py", "x=~/x.bin", "-o", "~/built").status == 0
    assert ascgen("trace", "~/a.py", "-o", "~/built/t.json").status == 0
    assert {"a", "y.npy", "t.json"} <= set(os.listdir("src/built"))
