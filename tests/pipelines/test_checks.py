"""Faults of a chain are reported, by the static check and by the interpreter."""

import json
import re

import numpy as np
import pytest
from cli.calling import ascgen
from pipelines.harness import compile_ir
from support import EXAMPLES, source_line, write_kernel

import ascgen as asc
from ascgen.driver.compiler import compile_with_pipelines
from ascgen.driver.loader import load
from ascgen.driver.running import targets
from ascgen.hw.chips import DEFAULT_CHIP
from ascgen.pipelines import state_search
from ascgen.pipelines.driver.cases import make_bursts, serve

SEEDS = range(6)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """The example with overlap, so that it needs its zero copies."""
    text = (EXAMPLES / "queue_model.py").read_text(encoding="utf-8")
    path = tmp_path_factory.mktemp("overlap") / "queue_model.py"
    overlapping = re.sub(r"(?m)^\)$", "    overlap=True,\n)", text)
    path.write_text(overlapping, encoding="utf-8")
    with load(str(path)) as compiled:
        return compiled


def interpreted(compiled, pipeline, bursts):
    """The codes that any schedule gives."""
    codes = set()
    for seed in SEEDS:
        [target] = targets.scheduled(compiled, DEFAULT_CHIP, seed)
        try:
            list(serve(compiled, pipeline, bursts, target))
        except asc.HazardError as error:
            codes.add(error.diagnostics[0].code)
    return codes


def verdicts(model, index, text):
    """The codes of the static check, and those of the interpreter, for an edit of the model's IR."""
    try:
        edited = compile_ir(text, "edited.ir")
    except asc.HazardError as error:
        return ({each.code for each in error.diagnostics},) * 2
    pipeline, case = edited.pipelines[index], model.builders[index].cases[0]
    bursts = make_bursts(model, model.pipelines[index], case)[:1]
    static = {each.code for each in state_search.explore(pipeline).found}
    return static, interpreted(edited, pipeline, bursts)


def without_zero_copy(text, which):
    """The tasks after it take the slots themselves."""
    line = re.search(rf" *([\w, ]*({which})_copy[\w, ]*) = zero_copy.*\n", text)
    for copy in line[1].split(", "):
        text = text.replace(line[0], "").replace(copy, copy.replace("_copy", "_slot"))
    return text


def without(text, pattern):
    return re.sub(rf" *{pattern}.*\n", "", text)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("index", "which"), [(0, "camera"), (0, "mixed"), (1, "queries"), (1, "scores")]
)
def test_removing_a_zero_copy_from_the_standard_chain(model, index, which):
    static, run = verdicts(model, index, without_zero_copy(model.text, which))
    assert "slot-race" in static and "slot-race" in run


@pytest.mark.slow
@pytest.mark.parametrize("index", [0, 1])
@pytest.mark.parametrize(
    ("notify", "code"), [("ready", "uninitialized"), ("taken", "slot-race")]
)
def test_removing_a_notify_from_the_standard_chain(model, index, notify, code):
    text = without(model.text, rf"(record|wait)\(notify={notify}\)")
    static, run = verdicts(model, index, text)
    assert code in static and run & {code, "lost-signal"}


@pytest.mark.parametrize("task", ["record", "wait"])
@pytest.mark.parametrize("notify", ["ready", "taken"])
def test_removing_half_a_notify_from_the_standard_chain(model, task, notify):
    text = without(model.text, rf"{task}\(notify={notify}\)")
    assert verdicts(model, 0, text)[0] == {"event-misuse"}


def test_check_and_build_refuse_such_a_chain(model, tmp_path):
    path = tmp_path / "chain.ir"
    path.write_text(without_zero_copy(model.text, "camera"))
    status, out, _ = ascgen("check", "--json", path)
    messages = [each["message"] for each in json.loads(out)["diagnostics"]]
    wanted = "entry's batch_dequeue may overwrite camera_slot while next still needs it"
    assert status == 1 and wanted in messages
    assert ascgen("build", path, "-o", tmp_path / "out").status == 1
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_the_static_check_and_the_interpreter_agree_on_swapped_tasks(model):
    """Of each swap of two neighbours, the static check reports what any schedule meets."""
    lines, clean = model.text.splitlines(keepends=True), []
    start = next(i for i, s in enumerate(lines) if s.startswith("pipeline search"))
    for at in range(start, len(lines) - 1):
        pair = lines[at : at + 2]
        if all(line.startswith(" " * 8) for line in pair):
            text = "".join([*lines[:at], *pair[::-1], *lines[at + 2 :]])
            static, run = verdicts(model, 1, text)
            assert bool(static) == bool(run), pair
            clean += [[re.search(r"(\w+)\(", s)[1] for s in pair]] * (not static)
    assert clean == [
        ["mark_step", "gather"],
        ["enqueue", "record"],
        ["zero_copy", "zero_copy"],
        ["zero_copy", "record"],  # in version 2, it only ever copies a null handle
        ["record", "dequeue"],
    ]


@asc.kernel(cores=1, sync="auto")
def bump(x: asc.In[asc.i32, 1], y: asc.Out[asc.i32, 1]):
    asc.store(y[0], x[0] + 1)


class Parts:
    """A pipeline with an input, an output and one stream."""

    def __init__(self):
        self.p = asc.Pipeline("p")
        self.source, self.sink = self.p.queue("source"), self.p.queue("sink")
        self.s = self.p.stream("s")

    def asked(self):
        """A request is with the executor. Gives its input, its outputs and the response queue."""
        requests, responses = self.p.executor(bump)
        given = self.s.dequeue(self.source)
        outputs, request = self.s.prepare([given])
        self.s.enqueue(requests, request)
        return given, outputs, responses


def unfilled(c):
    slot, other = c.s.dequeue(c.source), c.p.stream("other")
    other.enqueue(c.sink, slot)  # uninitialized


def sent_before_postprocess(c):
    _, outputs, responses = c.asked()
    c.s.dequeue(responses)
    c.s.enqueue(c.sink, outputs[0])  # uninitialized


def leaked_on_each_turn(c):
    c.s.dequeue(c.source)  # mbuf-leak
    c.s.enqueue(c.sink, c.s.dequeue(c.source))
    c.s.repeat()


def leaked_at_the_end(c):
    c.s.enqueue(c.sink, c.s.dequeue(c.source))
    c.s.dequeue(c.source)  # mbuf-leak


def freed_twice(c):
    given, outputs, responses = c.asked()
    response = c.s.dequeue(responses)
    c.s.postprocess(response, [given], outputs)
    c.s.postprocess(response, [given], outputs)  # mbuf-misuse
    c.s.enqueue(c.sink, outputs[0])


def enqueued_after_it_was_freed(c):
    given, outputs, responses = c.asked()
    c.s.postprocess(c.s.dequeue(responses), [given], outputs)
    c.s.enqueue(c.sink, given)  # mbuf-misuse


def a_copy_is_used_after_the_enqueue(c):
    slot = c.s.dequeue(c.source)
    [copy] = c.s.zero_copy([slot])
    c.s.enqueue(c.sink, slot)
    c.s.enqueue(c.sink, copy)  # mbuf-misuse


def given_away_while_the_executor_needs_it(c):
    given, _, responses = c.asked()
    c.s.enqueue(c.sink, given)  # mbuf-misuse
    c.s.dequeue(responses)


def recorded_twice(c):
    bell, other = c.p.notify("bell"), c.p.stream("other")
    c.s.enqueue(c.sink, c.s.dequeue(c.source))
    c.s.record(bell)  # lost-signal
    c.s.repeat()
    other.wait(bell)
    other.repeat()


def waiting_for_each_other(c):
    one, two, other = c.p.notify("one"), c.p.notify("two"), c.p.stream("other")
    c.s.enqueue(c.sink, c.s.dequeue(c.source))
    c.s.wait(one)  # deadlock
    c.s.record(two)
    other.wait(two)
    other.record(one)


def overfilled(c, depth=2):
    inner = c.p.queue("inner", depth)
    for _ in range(3):
        c.s.enqueue(inner, c.s.dequeue(c.source))  # deadlock
    for _ in range(3):
        c.s.enqueue(c.sink, c.s.dequeue(inner))
    c.s.repeat()


def explored(parts):
    compiled = compile_with_pipelines([parts.p], [], __file__)
    return compiled, state_search.explore(compiled.pipelines[0])


@pytest.mark.parametrize(
    "fault",
    [
        unfilled,
        sent_before_postprocess,
        leaked_on_each_turn,
        leaked_at_the_end,
        freed_twice,
        enqueued_after_it_was_freed,
        a_copy_is_used_after_the_enqueue,
        given_away_while_the_executor_needs_it,
        recorded_twice,
        waiting_for_each_other,
        overfilled,
    ],
)
def test_a_fault_is_reported_on_the_line_that_names_its_code(fault):
    fault(parts := Parts())
    compiled, verdict = explored(parts)
    found = compiled.locate(verdict.found[0])
    assert source_line(found).endswith(f"# {found.code}")
    head = dict(trans_id=0, time=0, end_time=0, label=0, step=0)
    bursts = [asc.Burst({"source": [asc.Message([np.int32([1])], **head)] * 6})]
    assert found.code in interpreted(compiled, compiled.pipelines[0], bursts)


def test_a_deeper_queue_ends_the_deadlock():
    overfilled(parts := Parts(), depth=3)
    verdict = explored(parts)[1]
    assert verdict.complete and not verdict.found


@pytest.mark.parametrize(
    ("count", "options", "faulty"),
    [
        (3, dict(cache=1), True),
        (3, dict(timeout_ms=1), True),
        (3, dict(cache=1, drop_out=True), False),
        (3, {}, False),
        (2, dict(cache=1), False),
    ],
)
def test_the_gaps_of_a_group_share_one_mbuf(count, options, faulty):
    c = Parts()
    sources = [c.source, *(c.p.queue(f"more{i}") for i in range(1, count))]
    c.s.batch_enqueue([c.sink] * count, c.s.gather(sources, **options))
    c.s.repeat()
    assert [each.code for each in explored(c)[1].found] == ["mbuf-misuse"] * faulty


def test_an_interval_aligns_even_with_an_empty_list_of_offsets():
    c = Parts()
    slots = c.s.batch_dequeue([c.source, c.p.queue("other")], interval=1, offsets=[])
    c.s.batch_enqueue([c.sink] * 2, slots)
    early, late = (asc.Message(np.int32([1]), time=time) for time in (0, 9))
    sent = asc.simulate(c.p, {"source": [late], "other": [late]})["sink"]
    assert [each.time for each in sent] == [9, 9]
    assert not asc.simulate(c.p, {"source": [early], "other": [late]})["sink"]


CASES = """
@asc.kernel(cores=1, sync="auto")
def add(a: asc.In[asc.i32, 1], b: asc.In[asc.i32, 1], c: asc.Out[asc.i32, 1]):
    asc.store(c[0], a[0] + b[0])

p = asc.Pipeline("p")
p.serve(add, {name: p.queue(name) for name in "abc"}, offsets=[0, 5])
ONE, LATE = np.int32([1]), asc.Message(np.int32([1]), time=5)

@p.case()
def case(rng):
    return asc.Burst(%s)
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("burst", "words"),
    [
        ("dict(a=[ONE], b=[LATE]), dict(c=[[3]])", "c[0].data[0] is 2, but the case"),
        ("dict(a=[ONE], b=[LATE]), dict(c=[])", "c delivers 1 message, but the case"),
        (
            "dict(a=[ONE], b=[LATE]), dict(c=[asc.Message(eos=True)])",
            "c[0] has eos=False",
        ),
        ("dict(a=[ONE])", "error[mbuf-leak]: p is left with 1 message"),
        ("dict(a=[ONE], b=[ONE])", "the time 0 in b is below its offset, 5"),
        ("dict(a=[ONE[:0]], b=[LATE]), dict(c=[[1]])", "c[0] has code=600001"),
        ("dict(a=ONE)", "a takes a list of messages, not ndarray"),
        ("dict(d=[])", "inputs has 'd', but takes a and b"),
        ("dict(a=[np.ones(1)])", "a message in a has the dtype float64"),
        ("dict(a=[asc.Message(label=-1)])", "the label of a message in a must be"),
    ],
)
def test_a_case_that_does_not_hold_is_reported(tmp_path, burst, words):
    status, _, err = ascgen("check", write_kernel(tmp_path, CASES % burst))
    assert status == 1 and words in err and "kernel.py:" in err, err


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("case(rng)", "case()", "write def case(rng)"),
        ("return", "while True: yield", "case gives over 10000 bursts"),
    ],
)
def test_a_wrong_case_function_is_reported(tmp_path, old, new, words):
    text = (CASES % "{}").replace(old, new)
    status, _, err = ascgen("test", write_kernel(tmp_path, text))
    assert status == 1 and words in err, err


def test_a_hazard_of_the_kernel_is_reported_from_within_the_executor(tmp_path):
    text = CASES.replace("a[0] + b[0]", "a[b[0]]") % "dict(a=[ONE], b=[LATE])"
    status, _, err = ascgen("test", write_kernel(tmp_path, text))
    assert status == 1 and "error[out-of-bounds]" in err
    assert "the executor was running add" in err
