"""The manual says what the code does."""

import re
import runpy

import pytest
from support import EXAMPLES, ROOT

import ascgen as asc
from ascgen.cli.main import main

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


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
        assert anchor in ["", *(h.lower().replace(" ", "-") for h in headings)], (
            path,
            anchor,
        )


def test_every_public_name_is_documented():
    text = "".join(page.read_text("utf-8") for page in PAGES)
    dtypes = re.search(r"`asc\.(i8 .*?)`", text)[1].split()
    assert set(dir(asc)) - set(re.findall(r"asc\.(\w+)", text)) - set(dtypes) == set()


def test_the_readme_shows_the_real_report(tmp_path, monkeypatch, capsys):
    source = (EXAMPLES / "ring.py").read_text()
    (tmp_path / "ring.py").write_text(
        source.replace("    asc.sync(asc.MTE3, asc.S)\n", "")
    )
    monkeypatch.chdir(tmp_path)
    assert main(["check", "ring.py"]) == 1
    first = capsys.readouterr().err.split("\n\n")[0]
    assert f"```\n{first}\n```" in (ROOT / "README.md").read_text("utf-8")
