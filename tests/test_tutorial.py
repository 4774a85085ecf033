"""Follows the tutorial: writes its files, applies its changes and runs its commands."""

import re
import shlex
from pathlib import Path

from support import ROOT, needs_compiler

from ascgen.cli.main import main


def change(path, diff):
    old, new = (
        "".join(line[1:] for line in diff.splitlines(True) if line[0] != skipped)
        for skipped in "+-"
    )
    text = path.read_text()
    assert text.count(old) == 1
    path.write_text(text.replace(old, new))


@needs_compiler
def test_each_command_prints_what_the_tutorial_shows(tmp_path, monkeypatch, capsys):
    page = (ROOT / "docs" / "tutorial.md").read_text("utf-8")
    monkeypatch.chdir(tmp_path)
    commands = 0
    for kind, text in re.findall(r"^```(\w+)\n(.*?)^```", page, re.M | re.S):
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
