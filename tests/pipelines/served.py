"""Pipelines for the corners of each task. Every expectation is worked out from the AICPU's rules."""

import numpy as np

import ascgen as asc
from ascgen import Burst, Message

N = asc.dim("n", max=8)
TOTAL = asc.window(asc.i32, 8)
DISCARDED, REFUSED, REQUIREMENT_FAILED = 521108, 600001, 600003
EMPTY = np.zeros(0, np.int32)


@asc.kernel(cores=1, sync="auto")
def join(a: asc.In[asc.i32, N], b: asc.In[asc.i32, N], both: asc.Out[asc.i32, 2 * N]):
    for i in range(N):
        asc.require(a[i] >= 0, f"a is negative at {i}")
        asc.store(both[i], a[i])
        asc.store(both[N + i], b[i])


@asc.kernel(cores=1, sync="auto")
def tally(
    tag: asc.In[asc.u8, 4],
    x: asc.In[asc.i32, N],
    weight: asc.In[asc.i32, 1],
    bias: asc.In[asc.i32, 1] | None,
    total: asc.Out[asc.i32, 1],
    unwanted: asc.Out[asc.i32, N],
    scaled: asc.Out[asc.i32, N],
    factor: asc.i32,
):
    so_far = TOTAL[0] + tag[0]
    if bias is not None:
        so_far += bias[0]
    asc.store(TOTAL[0], so_far)
    asc.store(total[0], so_far)
    for i in range(N):
        asc.store(unwanted[i], -1)
        asc.store(scaled[i], x[i] * weight[0] * factor)


def joining(name, **options):
    pipeline = asc.Pipeline(name)
    queues = {each: pipeline.queue(each) for each in ("a", "b", "both")}
    pipeline.serve(join, queues, **options)
    return pipeline


def message(*values, **head):
    return Message(np.int32(values), **head)


def at(*times):
    """Each message holds its time, cut to 16 bits."""
    return [message(time % 65536, time=time) for time in times]


def of(*ids):
    return [message(each, trans_id=each) for each in ids]


def joined(*ids):
    return [message(each, each, trans_id=each) for each in ids]


def given_up(trans_id):
    return Message(EMPTY, trans_id=trans_id, code=DISCARDED)


aligned = joining("aligned", interval=2, offsets=[0, 100], leak_skipped=True)


@aligned.case()
def the_interval_is_inclusive(rng):
    inputs = {"a": at(7, 8, 22), "b": at(110, 120)}
    return Burst(inputs, {"both": [message(8, 110), message(22, 120)]})


@aligned.case()
def the_smallest_raw_time_is_skipped_even_if_it_is_ahead(rng):
    yield Burst({"a": at(50), "b": at(110)}, {"both": []}, left=1)
    yield Burst({"a": at(10)}, {"both": [message(10, 110)]})


@aligned.case()
def the_first_input_is_skipped_on_a_tie(rng):
    return Burst({"a": at(200, 100), "b": at(200)}, {"both": [message(100, 200)]})


@aligned.case()
def the_second_input_is_skipped_too(rng):
    return Burst({"a": at(300), "b": at(150, 400)}, {"both": [message(300, 400)]})


@aligned.case()
def times_are_cut_to_32_bits(rng):
    late = (1 << 32) + 5
    return Burst({"a": at(late), "b": at(105)}, {"both": [message(5, 105, time=late)]})


@aligned.case()
def each_output_has_its_own_status(rng):
    """The first code wins, the marks add up, and a code or null data skips the kernel."""
    choices = [{}, {}, {"code": 3}, {"code": -4}, {"eos": True}, {"null": True}]
    a, b, both = [], [], []
    for time in range(30):
        first, second = rng.choice(choices, 2)
        status = second | first
        skipped = "code" in status or "null" in status
        a.append(message(time, time=time, **first))
        b.append(message(-time, time=time + 100, **second))
        both.append(message(*(() if skipped else (time, -time)), time=time, **status))
    return Burst({"a": a, "b": b}, {"both": both})


keeping = joining("keeping", cache=2, timeout_ms=50)
dropping = joining("dropping", cache=2, timeout_ms=50, drop_out=True, version=2)


@keeping.case()
@dropping.case()
def out_of_order(rng):
    """The queues are read in turn, so 2 is whole first."""
    return Burst({"a": of(1, 2, 3), "b": of(2, 1, 3)}, {"both": joined(2, 1, 3)})


@keeping.case()
@dropping.case()
def labels_keep_one_transaction_apart(rng):
    a = [message(1, label=1), message(2, label=2)]
    b = [message(20, label=2), message(10, label=1)]
    both = [message(2, 20, label=2), message(1, 10, label=1)]
    return Burst({"a": a, "b": b}, {"both": both})


@keeping.case()
@dropping.case()
def it_waits_for_the_input_with_the_fewest(rng):
    yield Burst({"b": of(1, 2)}, {"both": []}, left=2)
    yield Burst({"a": of(1, 2)}, {"both": joined(1, 2)})


@keeping.case(dropped=[False])
@dropping.case(dropped=[True])
def a_full_cache_gives_up_the_smallest_id(rng, dropped):
    """The gather reads 5, 7 and 6. It gives up 5, and then reads a again, which completes 7."""
    both = [given_up(5)] * (not dropped) + joined(7, 6)
    return Burst({"a": of(5, 6, 7), "b": of(7, 6)}, {"both": both})


@keeping.case(dropped=[False])
@dropping.case(dropped=[True])
def the_timeout_gives_up_the_largest_id_first(rng, dropped):
    """Without its first input, a request has the placeholder's head, and so no id."""
    yield Burst({"a": of(1), "b": of(2)}, {"both": []}, left=2)
    yield Burst({}, {"both": []}, after_ms=51, left=2)
    both = [given_up(0), given_up(1)] * (not dropped) + joined(3)
    yield Burst({"a": of(3), "b": of(3)}, {"both": both})


@keeping.case()
def a_partner_within_the_timeout_is_taken(rng):
    yield Burst({"a": of(1)}, {"both": []})
    yield Burst({"b": of(1)}, {"both": joined(1)}, after_ms=49)


@keeping.case()
@dropping.case()
def the_executor_answers_a_bad_request_with_a_code_and_goes_on(rng):
    good = np.int32([1, 2])
    for a, b, code in [
        (good, np.int32([1]), REFUSED),
        (good, np.float32([1, 2]), REFUSED),
        (good, np.int32([[1, 2]]), REFUSED),
        (np.int32(1), good, REFUSED),
        (np.zeros(9, np.int32), np.zeros(9, np.int32), REFUSED),
        (-good, good, REQUIREMENT_FAILED),
        (EMPTY, EMPTY, 0),
    ]:
        yield Burst({"a": [a], "b": [b]}, {"both": [Message(EMPTY, code=code)]})
    yield Burst({"a": [good], "b": [good]}, {"both": [message(1, 2, 1, 2)]})


fused = asc.Pipeline("fused")
pairs = fused.queue("pairs")
fused.serve(
    tally,
    {
        "tag": pairs,
        "x": (pairs, 1),
        "weight": None,
        "bias": None,
        "total": fused.queue("totals"),
        "unwanted": None,
        "scaled": fused.queue("products", depth=3),
    },
    values={"factor": 2},
    version=2,
)


@fused.case()
def fused_inputs_weights_state_and_several_outputs(rng):
    tags = rng.integers(0, 256, (12, 4), np.uint8)
    xs = [rng.integers(-9, 9, rng.integers(0, 9), np.int32) for _ in tags]
    inputs = {"pairs": [[tag, x] for tag, x in zip(tags, xs, strict=True)]}
    totals = np.cumsum(tags[:, :1], 0, np.int32)
    expect = {"totals": list(totals), "products": [6 * x for x in xs]}
    return Burst(inputs | {"weight": np.int32([3])}, expect)


@fused.case()
def a_static_input_of_another_type_is_refused(rng):
    x, refused = np.int32([1]), Message(code=REFUSED)
    tags = np.uint8([1] * 8), np.uint8([]), np.int8([1] * 4), np.uint8([[1] * 4])
    inputs = {"pairs": [[tag, x] for tag in (*tags, np.uint8([5] * 4))]}
    expect = {"totals": [*[refused] * 4, [5]], "products": [*[refused] * 4, [6]]}
    return Burst(inputs | {"weight": np.int32([3])}, expect)


@asc.kernel(cores=1, sync="auto")
def mark(
    places: asc.In[asc.i32, N],
    fixed: asc.PartialOut[asc.i32, 8],
    sized: asc.PartialOut[asc.i32, 8 * N],
):
    for i in range(N):
        asc.store(fixed[places[i] % 8], 1)
        asc.store(sized[places[i] % 8], 2)


marking = asc.Pipeline("marking")
marking.serve(mark, {k: marking.queue(k) for k in ("places", "fixed", "sized")})


@marking.case()
def a_partial_output_holds_zeros_and_nothing_of_an_earlier_request(rng):
    places = [np.int32([i % 8]) for i in range(12)]
    hot = [np.int32(np.arange(8) == each) for each in places]
    expect = {"fixed": [*hot, [0] * 8], "sized": [*(2 * row for row in hot), EMPTY]}
    return Burst({"places": [*places, EMPTY]}, expect)


@marking.case()
def masked_elements_are_not_compared(rng):
    only_third = np.ma.masked_equal(np.int32([9, 9, 1, 9, 9, 9, 9, 9]), 9)
    return Burst({"places": [np.int32([2])]}, {"fixed": [only_third]})


# Two streams that hand over through a queue, with no executor.
relay = asc.Pipeline("relay")
source, middle, sink = map(relay.queue, ("source", "middle", "sink"))
first, second = relay.stream("first"), relay.stream("second")
first.mark_step(groups=4, index=0)
first.enqueue(middle, first.dequeue(source))
first.repeat()
second.enqueue(sink, second.dequeue(middle))
second.repeat()


@relay.case()
def every_message_gets_the_same_step(rng):
    numbers = range(9)
    return Burst(
        {"source": [message(i, step=i) for i in numbers]},
        {"sink": [message(i, step=3) for i in numbers]},
    )


@relay.case()
def only_prepare_clears_the_status(rng):
    yield Burst({"source": [message(1, code=5)]}, {"sink": [message(1, code=5)]})
    yield Burst({"source": [message(2, code=6)]}, {"sink": [message(2, code=5)]})
