"""Follows the tutorial and the guide to protocols: writes their files, applies their changes and checks them."""

import json
import re
import shlex
from pathlib import Path

import pytest
from support import ROOT

from ascgen.cli.main import main

pytestmark = pytest.mark.slow


def blocks(name):
    """The language and the text of each code block of a page that names a language."""
    page = (ROOT / "docs" / name).read_text("utf-8")
    return re.findall(r"^```(\w+)\n(.*?)^```", page, re.M | re.S)


def change(path, diff):
    old, new = (
        "".join(line[1:] for line in diff.splitlines(True) if line[0] != skipped)
        for skipped in "+-"
    )
    text = path.read_text()
    assert text.count(old) == 1
    path.write_text(text.replace(old, new))


@pytest.mark.native
def test_each_command_prints_what_the_tutorial_shows(tmp_path, monkeypatch, capsys):
    page = (ROOT / "docs" / "tutorial.md").read_text("utf-8")
    monkeypatch.chdir(tmp_path)
    commands = 0
    for kind, text in blocks("tutorial.md"):
        first, _, rest = text.partition("\n")
        if kind == "python":
            Path(first.removeprefix("# ")).write_text(text)
        elif kind == "diff":
            change(Path(first.removeprefix("# ")), rest)
        else:
            for command, shown in re.findall(r"\$ ascgen (.*)\n([^$]*)", text):
                status = main(shlex.split(command))
                out, reports = capsys.readouterr()
                pattern = re.escape(shown).replace(re.escape("...\n"), ".*")
                assert re.fullmatch(pattern, reports + out, re.S), reports + out
                assert status == shown.startswith("error")
                commands += 1
    assert commands == page.count("$ ascgen")


PROTOCOLS = {
    text.split()[1]: text for kind, text in blocks("protocols.md") if kind == "python"
}
MISTAKES = [
    re.fullmatch(r"# (\S+): error\[(\S+)\]\n(.*)", text, re.S).groups()
    for kind, text in blocks("protocols.md")
    if kind == "diff"
]


@pytest.mark.parametrize("name", PROTOCOLS)
def test_each_protocol_passes_a_strict_check(tmp_path, capsys, name):
    (tmp_path / name).write_text(PROTOCOLS[name])
    assert main(["check", "--strict", str(tmp_path / name)]) == 0
    assert re.search(r"\d cases? passed", capsys.readouterr().out)


@pytest.mark.parametrize(
    ("name", "code", "diff"), MISTAKES, ids=[name for name, _, _ in MISTAKES]
)
def test_each_mistake_gives_the_error_that_it_names(tmp_path, capsys, name, code, diff):
    (tmp_path / name).write_text(PROTOCOLS[name])
    change(tmp_path / name, diff)
    assert main(["check", "--json", str(tmp_path / name)]) == 1
    first = json.loads(capsys.readouterr().out)["diagnostics"][0]
    assert (first["severity"], first["code"]) == ("error", code)
