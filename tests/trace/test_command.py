"""`ascgen trace`: what it runs, prints and writes. test_page_in_browser.py tests the page itself."""

import re
from html.parser import HTMLParser

import numpy as np
import pytest
from cli.calling import BUMP, RACY, WRONG, ascgen, tree
from support import EXAMPLES, ROOT, write_kernel
from trace_tools import MARKED_UP_FILE, MARKUP, marked_up_kernel, page_data

RING = EXAMPLES / "ring.py"


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def trace(*words):
    result = ascgen("trace", *words)
    assert (result.status, result.err) == (0, "")
    return result.out


def microseconds(out):
    return float(re.search(r"Estimated time: ([\d.]+) us", out)[1])


def test_the_summary_has_the_time_the_pipes_and_the_lines(tmp_path):
    write_kernel(tmp_path, BUMP)
    out = trace("kernel.py")
    assert out.startswith("bump, case counting(n=3); 1 rank of 1 core, Ascend910B1\n")
    assert re.findall(r"% +\d+%  (\w+)", out) == ["S", "V", "MTE2", "MTE3"]
    assert re.search(r"1 core +V +kernel.py:9 +asc.sync\(asc.MTE2, asc.V\)", out)
    assert re.search(r"% +MTE3 +kernel.py:12 +asc.copy\(y, row\)", out)
    assert out.endswith("none was measured.\n")
    assert not [name for name in tree(tmp_path) if not name.startswith("__pycache__")][
        1:
    ]


def test_the_case_the_cores_the_chip_and_the_costs_can_be_set():
    usual = trace(EXAMPLES / "add.py", "n=50000", "cores=2", "--soc", "910B4")
    assert "random_vectors(n=50000); 1 rank of 2 cores, Ascend910B4\n" in usual
    words = "n=50000", "cores=2", "--soc", "910B4", "--cost", "launch_ns=7470"
    later = trace(EXAMPLES / "add.py", *words)
    assert "Ascend910B4, launch_ns=7470\n" in later
    assert microseconds(later) - microseconds(usual) == pytest.approx(1, abs=0.011)


def test_inputs_from_files_give_the_time_of_the_same_case(tmp_path):
    write_kernel(tmp_path, BUMP)
    np.save("x.npy", np.arange(60, dtype=np.int32))
    out = trace("kernel.py", "x=x.npy", "--ranks", "2")
    assert out.startswith("bump, inputs from the command line; 2 ranks")
    assert microseconds(out) == microseconds(trace("kernel.py", "n=60"))


@pytest.mark.parametrize("text, code", [(RACY, "pipe-race"), (WRONG, "wrong-value")])
def test_a_faulty_kernel_gets_its_report_and_no_timeline(tmp_path, text, code):
    write_kernel(tmp_path, text)
    status, out, err = ascgen("trace", "kernel.py", "-o", "out.html")
    assert status == 1 and f"error[{code}]" in err and "Estimated" not in out
    assert not (tmp_path / "out.html").exists()


@pytest.mark.parametrize(
    "words, message",
    [
        ("-o out.svg", "expected a .html file, or a .json one"),
        ("--cost link_gbs=1", "link_gbps"),
        ("--cost link_gbps=0", "expected a number from 0.001"),
        ("--cost dma_ns=nan", "expected a number from 0 to"),
        ("--case nothing", "--case must name counting"),
        ("--kernel nothing", "--kernel must name bump"),
        ("n=many", "n=many: expected a value such as 3"),
        ("m=1", "m=1: expected NAME=VALUE for cores or n"),
        ("--ranks 2", "--ranks goes with inputs from files"),
        ("x=gone.npy", "gone.npy: No such file"),
        ("x=gone.npy --ranks 0", "--ranks must be from 1"),
    ],
)
def test_bad_arguments_are_named(tmp_path, words, message):
    write_kernel(tmp_path, BUMP)
    status, out, err = ascgen("trace", "kernel.py", *words.split())
    assert (status, out) == (2, "") and message in err


def test_a_kernel_with_no_case_asks_for_inputs(tmp_path):
    write_kernel(tmp_path, BUMP.split("@bump.case")[0])
    status, _, err = ascgen("trace", "kernel.py")
    assert status == 2 and "bump has no case, so give its inputs as NAME=VALUE" in err


def test_the_same_run_gives_the_same_page(tmp_path):
    for name in "a.html", "b.html":
        trace(RING, "-o", name)
    assert (tmp_path / "a.html").read_bytes() == (tmp_path / "b.html").read_bytes()


def tags(path):
    found, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, attributes))
    parser.feed(path.read_text("utf-8"))
    return found


def test_user_text_stays_text(tmp_path):
    marked_up_kernel(tmp_path)
    out = trace(MARKED_UP_FILE, "-o", "marked.html")
    assert "\x1b" not in out and r"# \x1b[2J" in out

    trace(RING, "-o", "plain.html")
    assert tags(tmp_path / "marked.html") == tags(tmp_path / "plain.html")
    data = page_data(tmp_path / "marked.html")
    assert MARKUP in data["title"]
    line = [f"{MARKED_UP_FILE}:6", f"asc.copy(row, x)  # \x1b[2J {MARKUP}"]
    assert line in data["lines"]


def test_the_manual_shows_the_real_summary_and_the_real_sweep(monkeypatch):
    monkeypatch.chdir(ROOT)
    page = (ROOT / "docs" / "trace.md").read_text("utf-8")
    examples = re.findall(r"\$ ascgen trace (.*?)\n(.*?)```", page, re.S)
    assert len(examples) == 2
    for words, shown in examples:
        assert trace(*words.split()) == shown
