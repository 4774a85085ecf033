"""The manual says what the code does."""

import re
import runpy

import pytest
from support import EXAMPLES, ROOT

import ascgen as asc
from ascgen.cli.main import main

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]


def test_the_pages_made_from_tables_are_current():
    for name, page in runpy.run_path(str(ROOT / "docs" / "make_reference.py"))[
        "PAGES"
    ].items():
        assert (ROOT / "docs" / name).read_text(
            "utf-8"
        ) == page(), "run docs/make_reference.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", page.read_text("utf-8"))
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        text = target.read_text("utf-8", errors="replace")  # it may be a picture
        headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
        anchors = [
            re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings
        ]
        assert anchor in ["", *anchors], (path, anchor)


def test_the_readme_lists_every_page():
    table = (ROOT / "README.md").read_text("utf-8").partition("## Documentation")[2]
    listed = set(re.findall(r"\(docs/(.*?)\)", table))
    assert listed == {page.name for page in (ROOT / "docs").glob("*.md")}


def test_every_public_name_is_documented():
    text = "".join(page.read_text("utf-8") for page in (ROOT / "docs").glob("*.md"))
    dtypes = re.search(r"`asc\.(i8 .*?)`", text)[1].split()
    assert set(dir(asc)) - set(re.findall(r"asc\.(\w+)", text)) - set(dtypes) == set()


def test_every_environment_variable_is_in_the_table():
    page = (ROOT / "docs" / "commands.md").read_text("utf-8")
    table = page.partition("## Environment variables")[2].partition("\n## ")[0]
    reads = r'(?:getenv\(|environ\.get\(|Environment\(|Variable\(|env=)"([A-Z_]+)"'
    names = {
        name
        for folder in ("ascgen", "templates", "dsl_examples")
        for path in (ROOT / folder).rglob("*")
        if path.suffix in (".py", ".cpp", ".h", ".j2")
        for name in re.findall(reads, path.read_text("utf-8"))
    }
    assert "ASCGEN_CPU_SOC" in names
    assert names - set(re.findall(r"[A-Z_]+", table)) == set()


def test_the_readme_shows_the_real_report(tmp_path, monkeypatch, capsys):
    source = (EXAMPLES / "ring.py").read_text()
    (tmp_path / "ring.py").write_text(
        source.replace("    asc.sync(asc.MTE3, asc.S)\n", "")
    )
    monkeypatch.chdir(tmp_path)
    assert main(["check", "ring.py"]) == 1
    first = capsys.readouterr().err.split("\n\n")[0]
    assert f"```\n{first}\n```" in (ROOT / "README.md").read_text("utf-8")
