"""The reports and traces of an IR file quote its kernel source, and no other file."""

import json
import os
from pathlib import Path

import pytest
from cli.calling import BUMP, RACY, ascgen
from support import EXAMPLES, write_kernel

from ascgen.driver.ir_sources import sources_of_ir
from ascgen.driver.loader import load
from ascgen.pipelines.driver.stages import STAGES

pytestmark = pytest.mark.slow

SECRET = "token = 'hunter2'\n" * 40


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("x.bin").write_bytes(bytes(4))
    Path("keys.txt").write_text(SECRET)
    Path("other.py").write_text("import ascgen as asc\n" + SECRET)


def shown(source):
    """All that the commands show of a sound, a racy and a malformed IR file with that source."""
    texts = []
    for kernel, wrong in (BUMP, ""), (RACY, ""), (BUMP, "max 64"):
        text = ascgen("ir", write_kernel(".", kernel)).out
        text = text.replace('"kernel.py"', json.dumps(source))
        Path("k.ir").write_text(text.replace(wrong, "max 999999") if wrong else text)
        texts.append("".join(ascgen("check", "k.ir")[1:]))
        for out in map(Path, ("t.html", "t.json")):
            texts.append("".join(ascgen("trace", "k.ir", "x=x.bin", "-o", out)[1:]))
            texts.append(out.read_text())
    return texts


def test_the_source_is_quoted():
    _, summary, page, _, events, report, *_ = shown("kernel.py")
    assert all("asc.copy(y, row)" in each for each in (summary, page, events, report))


@pytest.mark.parametrize(
    "source", ["keys.txt", "other.py", "{}/keys.txt", "ascgen/lib/{}/other.py"]
)
def test_no_other_file_is(source):
    texts = shown(source.format(os.getcwd()))
    assert "error[pipe-race]" in texts[5] and f"{source[-8:]}:" in texts[5]
    assert not any("hunter2" in text for text in texts)


@pytest.mark.parametrize("stem", ["layered_moe", "queue_model"])
def test_helpers_and_pipelines_have_sources_too(stem, monkeypatch):
    stored = Path("k.ir").resolve()
    with load(str(EXAMPLES / f"{stem}.py")) as compiled:
        stored.write_text(compiled.text, "utf-8")
    files = {
        each.loc.file for each in (*compiled.module.functions, *compiled.pipelines)
    }
    monkeypatch.chdir(EXAMPLES)
    with load(str(stored), pipeline_stages=lambda: STAGES) as compiled:
        assert sources_of_ir(compiled) == files
