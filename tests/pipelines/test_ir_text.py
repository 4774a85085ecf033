"""Pipelines in IR files."""

import random
import re
from pathlib import Path

import pytest
from cli.calling import ascgen, tree
from pipelines.harness import compile_ir
from support import write_kernel

import ascgen as asc
from ascgen.driver.explain import explanation
from ascgen.emit.options import DEFAULT_OPTIONS
from ascgen.hw.chips import DEFAULT_CHIP
from ascgen.ir.line_table import with_marks
from ascgen.pipelines.driver.stages import STAGES
from ascgen.pipelines.state_search import explore
from ascgen.pipelines.tasks import TASKS

HERE = Path(__file__).parent
# As the first release with pipelines wrote it. Never regenerate it.
STORED = (HERE / "version_1.ir").read_text(encoding="utf-8")


def test_a_stored_file_with_every_task_opens_and_prints_the_same():
    compiled = compile_ir(STORED, "stored.ir")
    assert {task.op for p in compiled.pipelines for task in p.tasks} == set(TASKS)
    assert STORED.startswith("ascgen ir 1\n") and compiled.text == STORED


def test_a_later_version_is_refused():
    with pytest.raises(asc.HazardError, match="this is IR version 2"):
        compile_ir(STORED.replace("ascgen ir 1", "ascgen ir 2"), "later.ir")


@pytest.mark.slow
def test_building_from_the_ir_gives_the_same_files(tmp_path):
    assert ascgen("build", "--static", HERE / "served.py", "-o", tmp_path / "a")[0] == 0
    assert (
        ascgen("build", tmp_path / "a/served/served.ir", "-o", tmp_path / "b")[0] == 0
    )
    listed = {"served/.ascgen-files": None}  # it names the file that was built
    assert tree(tmp_path / "a") | listed == tree(tmp_path / "b") | listed


def test_a_file_needs_no_kernel(tmp_path):
    path = write_kernel(tmp_path, explanation("mbuf-leak").fixed, "relay.py")
    assert ascgen("build", path, "-o", tmp_path).status == 0
    files = tree(tmp_path / "relay")
    assert "relay_pipelines.cpp" in files and "main.cpp" not in files
    assert files["relay.ir"].startswith(b"ascgen ir 1\n")
    assert (
        ascgen("ir", tmp_path / "relay/relay.ir").out
        == with_marks(files["relay.ir"].decode(), "relay.ir").rstrip() + "\n"
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("flags=[1, 1]", "flags=[1]", "prepare needs as many inputs as flags"),
        ("flags=[0, 2]", "flags=[0]", "postprocess needs as many flags as outputs"),
        (
            "descriptors=[i32[1]]",
            "descriptors=[]",
            "1 static output, but 0 descriptors",
        ),
        ("flags=[0, 2]", "flags=[2, 2]", "0 static outputs, but 1 descriptor"),
        ("flags=[0, 2]", "flags=[0, 3]", "a flag must be an integer from 0 to 2"),
        ("descriptors=[i32[1]]", "descriptors=[i32[2]]", "but tally needs [i32[1]]"),
        ("sizes=[64]", "sizes=[32]", "has sizes [32], but join needs [64]"),
        ("both_copy = zero_copy", "both_slot = zero_copy", "a slot both_slot already"),
        ("slots=[both_slot]", "slots=[both_copy]", "only be filled from themselves"),
        ("notify=ready", "notify=redy", "did you mean ready?"),
        ("repeat()", "repaet()", "did you mean repeat?"),
        ("depth=2", "depth=2, depth=3", "depth is given twice"),
        ("local=[]", "local=[], cleared=[a]", "a is cleared, but is no output"),
        ("interval=2", "interval=2, leak_skipped=2", "leak_skipped must be"),
        ("local=[]", "local=[], cleared=both", "write executor("),
        ("flags=[1, 1]", "flags=[0, 1]", "but join needs [1, 1]"),
        ("depth=2", "depth=", "error[syntax]"),
    ],
)
def test_what_only_an_ir_file_can_get_wrong(old, new, words):
    with pytest.raises(asc.HazardError, match=re.escape(words)):
        compile_ir(STORED.replace(old, new, 1), "edited.ir")


@pytest.mark.slow
def test_a_damaged_pipeline_is_refused_or_built_and_never_crashes():
    rng, start = random.Random(7), STORED.index("\npipeline ")
    kernels, texts = STORED[:start], STORED[start:].split("\npipeline ")[1:]
    outcomes = set()
    for _ in range(60):
        tokens = re.findall(r"\w+|\s+|.", "\npipeline " + rng.choice(texts))
        words = [i for i, token in enumerate(tokens) if re.match(r"\w", token)]
        others = [
            tokens[rng.choice(words)],
            "",
            "-1",
            "0.5",
            "[]",
            "{}",
            '""',
            "9" * 25,
        ]
        tokens[rng.choice(words)] = rng.choice(others)
        try:
            compiled = compile_ir(kernels + "".join(tokens), "damaged.ir")
            explore(compiled.pipelines[0])
            STAGES.emit(compiled, "damaged", DEFAULT_CHIP, DEFAULT_OPTIONS)
            outcomes.add("built")
        except asc.HazardError:
            outcomes.add("refused")
    assert outcomes == {"built", "refused"}


RELAY = """
{name} = asc.Pipeline("{name}")
stream = {name}.stream("s")
slot = stream.dequeue({name}.queue("a", depth={depth}))
stream.enqueue({name}.queue("b"), slot)
stream.repeat()
"""


def test_a_queue_that_is_too_deep_hides_no_finding_of_an_earlier_pipeline(tmp_path):
    leaking = re.sub(r"stream.enqueue.*", "", RELAY.format(name="p", depth=2))
    text = leaking + RELAY.format(name="q", depth=7)
    stored = tmp_path / "stored.ir"
    ir = ascgen("ir", write_kernel(tmp_path, text)).out
    stored.write_text(ir.replace("depth=7", "depth=9000"), encoding="utf-8")
    status, _, err = ascgen("check", stored)
    assert status == 1 and "error[mbuf-leak]" in err and "not 9000" in err


def test_pipelines_in_files_with_the_same_name_keep_their_own_places(tmp_path):
    lines = ["import runpy"]
    for name in "p", "q":
        (folder := tmp_path / name / "lib").mkdir(parents=True)
        path = write_kernel(folder, RELAY.format(name=name, depth=2), "relay.py")
        lines.append(f"{name} = runpy.run_path({str(path)!r})[{name!r}]")
    (tmp_path / "main").mkdir()
    ir = ascgen("ir", write_kernel(tmp_path / "main", "\n".join(lines))).out
    files = re.findall(r'^pipeline \w+ \{  @"(.*)"', ir, re.MULTILINE)
    assert files == ["lib/relay.py", "q/lib/relay.py"]
