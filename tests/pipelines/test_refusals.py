"""What cannot be built is refused, with its line and its cause."""

import pytest
from cli.calling import ascgen
from support import write_kernel

PRELUDE = """
N = asc.dim("n")

@asc.kernel(cores=1, sync="auto")
def k(a: asc.In[asc.i32, N], b: asc.In[asc.i32, 1], c: asc.Out[asc.i32, N], f: asc.i32):
    for i in range(N):
        asc.store(c[i], a[i] + b[0] * f)

p = asc.Pipeline("p")
QUEUES = a, b, c = [p.queue(name) for name in "abc"]
ROUTES, F = dict(zip("abc", QUEUES)), {"f": 1}
"""
BY_HAND = """
requests, responses = p.executor(k, values=F)
s = p.stream("s")
slots = s.batch_dequeue([a, b])
outputs, request = s.prepare(slots)
s.enqueue(requests, request)
s.postprocess(s.dequeue(responses), slots, outputs)
s.batch_enqueue([c], outputs)
"""


def refusal(tmp_path, text):
    path = write_kernel(tmp_path, PRELUDE + text + "\n")
    status, _, err = ascgen("build", path, "-o", tmp_path / "out")
    assert status == 1 and not (tmp_path / "out").exists(), err
    return err


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("s.batch_dequeue([a, b], offsets=[1])", "as many offsets as queues"),
        ("s.batch_enqueue([c, c], outputs)", "as many slots as queues"),
        ("s.prepare(slots, offsets=[0])", "as many offsets as flags, but has 1 and 2"),
        ("s.prepare(slots[:1])", "has 1 input, but k has 2 on queues"),
        ("s.prepare(slots, offsets=[0, -1])", "offsets must be an integer from 0"),
        ("s.postprocess(request, slots, [])", "has 0 outputs, but k has 1"),
        ("s.postprocess(request, slots, outputs)", "needs a response, but"),
        ("s.mark_step(dump_step='x' * 1024)", "dump_step has 1024 bytes, but 1023 fit"),
        ("s.mark_step(dump_step=chr(0xD800))", "a NUL or a lone surrogate"),
        ("s.mark_step(groups=0)", "groups must be an integer from 1"),
        ("s.mark_step(groups=2, index=2)", "index must be an integer from 0 to 1"),
        ("s.gather([])", "gather needs a queue"),
        ("s.gather([a, a])", "gather names a twice"),
        ("s.gather([a], timeout_ms=5_000_000)", "from 0 to 4294967, not 5000000"),
        ("s.batch_dequeue([a])", "the AICPU needs as many as the pipeline dequeues"),
        ("s.dequeue(requests)", "only the executor dequeues requests"),
        ("s.enqueue(c, request)", "needs a tensor, but request_slot holds a request"),
        ("s.enqueue(slots[0], c)", "expected a queue, not the slot a_slot"),
        ("s.dequeue(asc.Pipeline('q').queue('a'))", "the queue a belongs to q"),
        ("s.repeat(); s.mark_step()", "comes after its repeat"),
        ("p.stream('t').dequeue(a)", "s and t both dequeue a"),
        ("p.stream('t')", "t has no task"),
        ("p.queue('d')", "no task uses the queue d"),
        ("p.queue('d', depth=1)", "depth must be an integer from 2"),
        ("p.queue('d', depth=8192)", "from 2 to 8191, not 8192"),
        (
            "s.enqueue(c, slots[0]); p.stream('t').enqueue(c, slots[1])",
            "s and t both enqueue to c",
        ),
        ("s.enqueue(p.queue('q' * 126), request)", "has 128 bytes, but 127 fit"),
        ("p.queue('a')", "p has something called a already"),
        ("p.queue('a b')", "'a b' is not a name"),
        ("p.executor(k)", "p has an executor already"),
        ("p.notify('n', id=1024)", "would have the id 1024, but the last is 1023"),
        ("[p.notify(f'n{i}') for i in range(1024)]", "n1023 would have the id 1024"),
        ("p.notify('n', id=7); p.notify('m', id=7)", "another notify has the id 7"),
        ("s.wait(p.notify('n'))", "s waits for n, but no stream records it"),
        ("s.record(p.notify('n'))", "s records n, but no stream waits for it"),
        ("t = p.stream('t'); t.mark_step(); t.repeat()", "no input queue drives it"),
    ],
)
def test_a_bad_task_or_declaration_is_refused(tmp_path, line, words):
    err = refusal(tmp_path, BY_HAND + line)
    assert words in err and f"| {line}\n" in err, err


@pytest.mark.slow
def test_the_largest_values_are_taken(tmp_path):
    text = "n = p.notify('n', id=1023); s.record(n); s.wait(n)\n"
    text += "s.mark_step(dump_step='x' * 1023)\n"
    path = write_kernel(tmp_path, PRELUDE + BY_HAND + text)
    result = ascgen("build", path, "-o", tmp_path)
    assert result.status == 0, result.err


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("k, ROUTES", "the scalar f has no value"),
        ("k, ROUTES, values=F | {'m': 1}", "k has no scalar, dim or dtype called m"),
        ("k, ROUTES, values={'f': 0.5}", "f must be an integer"),
        ("k, ROUTES, values=F | {'cores': 2}", "k never calls asc.core(), so its 2"),
        ("k, ROUTES, values=F, version=1", "the output c[n] has no largest size"),
        ("k, ROUTES, values=F, version=3", "version must be 1 or 2, not 3"),
        ("k, ROUTES, values=F, cache=2, interval=1", "by time or gathered, not both"),
        ("k, ROUTES, values=F, drop_out=True", "a gather, which needs a cache"),
        ("k, ROUTES | {'a': None}, values=F", "no axis of an input on a queue tells"),
        ("k, ROUTES, values=np.ones(2)", "values must be a dict by name"),
        ("k, ROUTES | {'b': a, 'c': c}, cache=-1", "cache cannot be negative"),
        ("k, ROUTES | {'b': (b, 1)}, values=F, cache=2", "no tensor at the fusion"),
        ("k, ROUTES | {'d': a}", "k has no tensor d"),
        ("k, {'a': a}", "b has no queue"),
        ("k, dict.fromkeys('abc')", "k needs an input that comes from a queue"),
        ("print, ROUTES", "expected a function marked @asc.kernel"),
    ],
)
def test_a_bad_standard_chain_is_refused(tmp_path, arguments, words):
    err = refusal(tmp_path, line := f"p.serve({arguments})")
    assert words in err and f"| {line}\n" in err, err


def test_a_model_with_neither_inputs_nor_outputs_is_refused(tmp_path):
    text = "p = asc.Pipeline('p'); p.stream('s').mark_step()"
    assert "neither an input queue nor an output queue" in refusal(tmp_path, text)


@pytest.mark.parametrize("holder", ["[made()]", "{1: made()}"])
def test_a_pipeline_in_a_list_or_a_dict_is_checked_too(tmp_path, holder):
    text = f"del p\nmade = lambda: asc.Pipeline('q')\nheld = {holder}"
    assert "the pipeline q has no stream" in refusal(tmp_path, text)


@pytest.mark.slow
def test_an_operator_cannot_hold_a_pipeline(tmp_path):
    path = write_kernel(tmp_path, PRELUDE + BY_HAND)
    status, _, err = ascgen("build", path, "--layout", "aclnn", "-o", tmp_path / "out")
    assert status == 1 and "use --transport shmem or ipc" in err
