"""What a pipeline's check cannot rule out is a warning, and the defaults give none."""

import itertools
import json
import re
from pathlib import Path

import numpy as np
import pytest
from cli.calling import ascgen
from pipelines.harness import compile_ir
from support import shared, write_kernel

import ascgen as asc
from ascgen.driver.running import targets
from ascgen.hw.chips import DEFAULT_CHIP
from ascgen.pipelines import state_search
from ascgen.pipelines.driver.cases import serve
from ascgen.pipelines.messages import checked

KERNEL = """
N = asc.dim("n", max=4)

@asc.kernel(cores=1, sync="auto")
def add(a: asc.In[asc.i32, 1], b: asc.In[asc.i32, N], c: asc.Out[asc.i32, N]):
    for i in range(N):
        asc.store(c[i], a[0] + b[i])

p = asc.Pipeline("p")
a, b, c = map(p.queue, "abc")
ROUTES = dict(a=a, b=b, c=c)
"""
CASE = """
@p.case()
def nothing_is_sent(rng):
    return asc.Burst({}, {"c": []})
"""
RELAY = """
p = asc.Pipeline("p")
a, b, c = map(p.queue, "abc")
s = p.stream("s")
"""
ONE_STREAM = """
requests, responses = p.executor(add)
s = p.stream("s")
given = [s.dequeue(a), s.dequeue(b)]
outputs, request = s.prepare(given)
s.enqueue(requests, request)
s.postprocess(s.dequeue(responses), given, outputs)
s.enqueue(c, outputs[0])
s.repeat()
"""


def warnings_of(path):
    status, out, _ = ascgen("check", "--json", path)
    found = json.loads(out)["diagnostics"]
    assert status == 0 and all(each["severity"] == "warning" for each in found), found
    return found


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "codes"),
    [
        (KERNEL + "p.serve(add, ROUTES)", []),
        (KERNEL + "p.serve(add, ROUTES, cache=2, version=2)", []),
        (KERNEL + "p.serve(add, ROUTES, overlap=True)", ["wrong-value"]),
        (KERNEL + "p.serve(add, ROUTES, overlap=True, version=2)", ["wrong-value"]),
        (KERNEL + "p.serve(add, ROUTES, interval=3)", ["mbuf-leak"]),
        (KERNEL + "p.serve(add, ROUTES, interval=3, leak_skipped=True)", []),
        (KERNEL + ONE_STREAM, []),
        (RELAY + "s.batch_enqueue([c, c], s.batch_dequeue([a, b]))", []),
        (
            RELAY + "s.batch_enqueue([c, c], s.batch_dequeue([a, b])); s.repeat()",
            ["wrong-value"],
        ),
        (RELAY + "s.batch_enqueue([c, c], s.gather([a, b]))", ["wrong-value"]),
        (
            RELAY + "s.batch_enqueue([c, c], [s.dequeue(a), s.dequeue(b)])",
            ["wrong-value"],
        ),
    ],
    ids=lambda value: value.splitlines()[-1] if isinstance(value, str) else "",
)
def test_check_and_build_give_the_same_warnings(tmp_path, text, codes):
    path = write_kernel(tmp_path, text + CASE)
    assert [each["code"] for each in warnings_of(path)] == codes
    status, _, err = ascgen("build", path, "-o", tmp_path)
    assert status == 0 and re.findall(r"warning\[(.*?)\]", err) == codes
    assert ascgen("check", "--strict", path).status == bool(codes)


def test_too_many_states_give_a_warning(monkeypatch, tmp_path):
    monkeypatch.setattr(state_search, "MAX_STATES", 20)
    path = write_kernel(tmp_path, KERNEL + "p.serve(add, ROUTES)" + CASE)
    [found] = warnings_of(path)
    assert found["code"] == "unchecked" and "p has too many states" in found["message"]
    assert "proved for any number" not in ascgen("check", path).out


@pytest.mark.slow
def test_a_stored_file_keeps_its_chains_and_is_told_their_risks():
    found = warnings_of(Path(__file__).with_name("version_1.ir"))
    messages = "\n".join(each["message"] for each in found)
    # `aligned` and `keeping` were written without overlap.
    assert re.findall(r"(?m)^in (\w+), ", messages) == ["dropping", "fused", "relay"]
    assert "passes only the address of tag" in messages
    assert "the output total counts as partial and is not cleared" in messages


def test_a_static_input_without_its_descriptor_is_reported_when_it_is_short(tmp_path):
    text = ascgen("ir", write_kernel(tmp_path, KERNEL + "p.serve(add, ROUTES)")).out
    compiled = compile_ir(text.replace("flags=[1, 1]", "flags=[0, 1]"), "old.ir")
    burst = asc.Burst({"a": [np.int32([])], "b": [np.int32([1])]})
    [target] = targets.scheduled(compiled, DEFAULT_CHIP, 0)
    with pytest.raises(asc.HazardError, match=r"out-of-bounds.*a is i32\[1\], but"):
        list(
            serve(
                compiled, compiled.pipelines[0], [checked(burst, "ab", [], [])], target
            )
        )


def test_version_1_cannot_serve_a_partial_output(tmp_path):
    text = (
        KERNEL.replace("asc.Out", "asc.PartialOut") + "p.serve(add, ROUTES, version=1)"
    )
    status, _, err = ascgen("check", write_kernel(tmp_path, text))
    assert status == 1 and "old bytes in the partial output c" in err


def shows_a_wrong_code(compiled):
    """Of each four requests, the second has a code, and the executor refuses the fourth."""
    sent = [asc.Message(np.int32([1]), code=code) for code in (0, 7, 0, 0) * 10]
    sizes = [np.ones(size, np.int32) for size in (1, 1, 1, 5) * 10]
    burst = checked(asc.Burst({"a": sent, "b": sizes}), "ab", [], [])
    for seed in range(8):
        [target] = targets.scheduled(compiled, DEFAULT_CHIP, seed)
        [rest] = serve(compiled, compiled.pipelines[0], [burst], target)
        if [each.code for each in rest.delivered["c"]] != [0, 7, 0, 600001] * 10:
            return True
    return False


@pytest.mark.slow
@pytest.mark.parametrize("version", [1, 2])
def test_the_warning_comes_exactly_where_a_schedule_shows_a_wrong_code(
    tmp_path, version
):
    """Of each place for the record that lets the next request in."""
    path = write_kernel(tmp_path, KERNEL + f"p.serve(add, ROUTES, version={version})")
    lines = ascgen("ir", path).out.splitlines(keepends=True)
    [last] = (i for i, line in enumerate(lines) if "record(notify=taken)" in line)
    record, warned = lines.pop(last), []
    for at in itertools.count(last, -1):
        compiled = compile_ir("".join([*lines[:at], record, *lines[at:]]), "moved.ir")
        verdict = state_search.explore(compiled.pipelines[0])
        if verdict.found:
            break
        warned.append(bool(verdict.wrong_status))
        assert warned[-1] == shows_a_wrong_code(compiled), lines[at]
    assert warned[:4] == [False, True, True, True]


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    ["check --strict", pytest.param("test --on cpu", marks=pytest.mark.native)],
)
def test_by_default_a_code_stays_with_its_request(command):
    path = shared("cases/defaults/status_on_neighbour.py")
    status, out, err = ascgen(*command.split(), path)
    assert (status, err) == (0, "") and "2 cases passed" in out
