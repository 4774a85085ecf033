"""A case runs under one schedule only if the others cannot add anything."""

import random

import pytest
from cli.calling import ascgen
from sim.ordering.test_against_exhaustive_search import Maker, source
from support import write_kernel

from ascgen.driver.loader import load
from ascgen.hw.chips import DEFAULT_CHIP
from ascgen.sim.launch import Binder
from ascgen.sim.machine import Machine
from ascgen.sim.ordering.schedules import schedule
from ascgen.sim.request import Request
from ascgen.sim.schedule_watch import Cause, ScheduleWatch

THREE_RANKS = """
W, SUM, F = asc.window(asc.i32, 16), asc.window(asc.f32, 1), asc.flags(2)
asc.constrain(asc.RANKS <= 3)

@asc.kernel(cores=1)
def k(y: asc.PartialOut[asc.f32, 1]):
    if asc.epoch() == 1:
        if asc.rank() == 0:
            {}
        elif asc.rank() == 1:
            {}
        else:
            {}

@k.case()
def three(rng):
    return asc.Case([{{}}] * 3)
"""


def kernel_of(*ranks):
    bodies = ("\n            ".join(each) for each in (*ranks, ["pass"], ["pass"]))
    return THREE_RANKS.format(*bodies)


def results(compiled, name, ranks, launches=1, seeds=range(4)):
    """For each schedule: the codes of the reports, the outputs, and the cause."""
    request = Request(compiled.variants(name), [{}] * ranks)
    bound = Binder(ranks, DEFAULT_CHIP).bind([request] * launches)
    for seed in seeds:
        outputs = {}

        def collect(launch, rank, arrays, outputs=outputs):
            outputs[launch, rank] = [each.tobytes() for each in arrays.values()]

        machine = Machine(DEFAULT_CHIP.arch, ranks, schedule(seed))
        machine.context.watch = watch = ScheduleWatch()
        codes = {each.code for each, _ in machine.run(bound, collect)}
        yield codes, outputs, watch.cause()


def add(place, value):
    return [f"asc.store({place}, {value}, atomic='add')", "asc.barrier()"]


def summed(place, *adds):
    """Ranks 1 and 2 add after rank 0 has. It divides by zero if the sum is not the usual one."""
    go = [f"asc.signal(F.at({rank})[0], 1)" for rank in (1, 2)]
    done = [f"asc.wait_until(F[{k}] == 1)" for k in (0, 1)]
    return (
        [*adds[0], *go, *done, f"y[0] = float(1 // int({place}))"],
        *(
            ["asc.wait_until(F[0] == 1)", *own, f"asc.signal(F.at(0)[{k}], 1)"]
            for k, own in enumerate(adds[1:])
        ),
    )


# The first schedule passes each of these, and another does not.
MISSED = {
    Cause.POLL: (
        "int-overflow",
        ["y[0] = float(1 // asc.poll(F[0]))"],
        ["asc.signal(F.at(0)[0], 1)"],
    ),
    Cause.FLOAT_ADDS: (
        "int-overflow",
        *summed(
            "SUM[0]",
            add("SUM[0]", 1e8),
            add("SUM.at(0)[0]", -1e8),
            add("SUM.at(0)[0]", 1.0),
        ),
    ),
    Cause.MIXED_ADDS: (
        "int-overflow",
        *summed(
            "W[0] >> 16",
            add("W[0]", 0xFFFF),
            add("W.at(0)[0]", 1),
            add("W.at(0).view(asc.i16)[0]", 1),
        ),
    ),
    Cause.COUNTER: (
        "rank-race",
        ["asc.wait_until(W[0] >= 1)", "y[0] = float(W[8])"],
        add("W.at(0)[8]", 5) + add("W.at(0)[0]", 1),
        ["asc.sync_cores()", *add("W.at(0)[0]", 1)],
    ),
    Cause.PART_OF_A_FLAG: (
        "lost-signal",
        ["asc.wait_until(W[0] != 0x10000)"],
        ["asc.store(W.at(0).view(asc.i16)[0], 1)"],
        ["asc.store(W.at(0).view(asc.i16)[1], 1)"],
    ),
    Cause.UNDEFINED_FLAG: (
        "uninitialized",
        ["asc.wait_until(W[0] != 5)"],
        ["row = asc.buffer(asc.i32, 1)", "asc.copy(W.at(0)[:1], row)"],
    ),
    Cause.MANY_WAITS: (
        "lost-signal",
        ["for i in range(8): asc.wait_until(F[0] <= i)"],
        ["asc.signal(F.at(0)[0], 2)"],
    ),
    Cause.CACHED_STORE: (
        "false-sharing",
        [
            "for i in range(2):",
            "    asc.flush()",
            "    W[0] = i",
            "asc.wait_until(F[0] == 1)",
            "W[1] = 2",
        ],
        ["asc.store(W.at(0)[1], 1)", "asc.barrier()", "asc.signal(F.at(0)[0], 1)"],
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("cause", MISSED, ids=lambda each: each.name)
def test_what_the_first_schedule_misses_is_found_under_another(tmp_path, cause):
    code, *ranks = MISSED[cause]
    path = write_kernel(tmp_path, kernel_of(*ranks))
    with load(str(path)) as compiled:
        [(codes, _, noted)] = results(compiled, "k", 3, seeds=[0])
    assert (codes, noted) == (set(), cause)
    status, _, err = ascgen("check", "--effort", 0, path)
    assert status == 1 and f"error[{code}]" in err and "with ascgen check --seed" in err


SIGNAL = ["asc.signal(F.at(0)[0], 1)"]
PASSING = {
    "a flag": (None, ["asc.wait_until(F[0] == 1)"], SIGNAL),
    "adds of integers": (None, add("W[0]", 1), add("W.at(0)[0]", 2)),
    "one core's adds of floats": (None, add("SUM[0]", 1.0) + add("SUM[0]", 2.0)),
    "a value": (
        Cause.WAIT_VALUE,
        ["y[0] = float(asc.wait_until(F[0] >= 1))"],
        SIGNAL,
    ),
    "a counter": (Cause.COUNTER, ["asc.wait_until(W[0] >= 1)"], add("W.at(0)[0]", 1)),
    "an unflushed store": (
        Cause.CACHED_STORE,
        ["F[1] = 1", "asc.wait_until(F[0] == 1)"],
        SIGNAL,
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", PASSING)
def test_the_summary_says_which_schedules_ran(tmp_path, name):
    cause, *ranks = PASSING[name]
    text = kernel_of(*ranks).replace("[{}] * 3", "[{}] * 3, {'y': np.zeros(0)}")
    text = text.replace("f32, 1]):", "f32, 0], z: asc.PartialOut[asc.f32, 1]):")
    path = write_kernel(tmp_path, text.replace("y[0]", "z[0]"))
    status, out, _ = ascgen("check", "--effort", 0, path)
    assert status == 0
    assert f"1 case passed under {'4 schedules' if cause else '1 schedule'}" in out
    if cause:
        assert f"other schedules may differ, because of {cause.value}" in out


SOME_POLL = """
F = asc.flags(1)

@asc.kernel(cores=1)
def k(polls: asc.i32, y: asc.Out[asc.i32, 1]):
    y[0] = 0
    if polls == 77:
        y[0] = asc.poll(F[0])

@k.case(polls=[0, 77, 1])
def each(rng, polls):
    return asc.Case({"polls": polls}, {"y": [0]})
"""


@pytest.mark.slow
@pytest.mark.parametrize("jobs", [1, 3])
def test_each_case_decides_for_itself(tmp_path, jobs):
    path = write_kernel(tmp_path, SOME_POLL)
    _, out, _ = ascgen("check", "--effort", 0, "-j", jobs, path)
    assert "3 cases passed, 2 under 1 schedule and 1 under 21" in out


def random_ranks(rng, number):
    """Three ranks, in an order that can run. Most uses of the data follow a hand-over."""
    lines, sent, rank = [], [0] * 3, 0
    for _ in range(rng.randint(3, 7)):
        at, flag = rng.choice([0, 1, 16]), rng.randrange(3)
        word, row = f"W.at(0)[{at}]", f"W.at(0)[{at & 16}:{(at & 16) + 8}]"
        uses = [
            f"{word} = {len(lines)}",
            f"{word} = {len(lines)}; asc.flush()",
            f"asc.flush(); y[0] = {word}",
            f"y[1] = {word}",
            f"asc.store({word}, {len(lines)}); asc.barrier()",
            f"asc.store({word}, {len(lines)}, atomic='add'); asc.barrier()",
            f"asc.copy(a, {row}); asc.barrier(); y[2] = a[0]",
            f"asc.wait_until({word} {rng.choice(['>= 0', '< 9', '!= 3'])})",
            f"asc.rdma_signal({word}, 7)" if rank else "pass",
        ]
        if rng.random() < 0.6:
            lines.append((rank, rng.choice(uses)))
        other = rng.randrange(3)
        if other != rank and rng.random() < 0.85:
            sent[flag] += 1
            place, value = f"F.at({other})[{3 * rank + flag}]", f"turn + {sent[flag]}"
            send = rng.choice(["signal", "signal", "store", "rdma_signal"])
            lines.append((rank, f"asc.{send}({place}, {value}); asc.barrier()"))
            waiter = other if rng.random() < 0.9 else rng.randrange(3)
            test = rng.choice([">=", ">=", "=="])
            lines.append((waiter, f"asc.wait_until({place} {test} {value})"))
        rank = other
    yield "@asc.kernel(cores=1)"
    yield f"def k{number}(y: asc.PartialOut[asc.i32, 3]):"
    yield "    a = asc.buffer(asc.i32, 8); turn = 10 * asc.epoch()"
    for rank, text in lines:
        yield from (f"    if asc.rank() == {rank}:", f"        {text}")


def count_settled(path, ranks, launches):
    """Checks each run that the watch takes for settled against the other schedules."""
    settled = 0
    with load(str(path)) as compiled:
        for name in dict.fromkeys(each.name for each in compiled.module.kernels):
            for count in launches:
                runs = list(results(compiled, name, ranks, count, (0, 1, 2, 3, 7, 11)))
                for codes, outputs, cause in runs:
                    if not (codes or cause):
                        assert [each[:2] for each in runs] == [(set(), outputs)] * len(
                            runs
                        ), f"{name}, {count} launches"
                settled += not (runs[0][0] or runs[0][2])
    return settled


@pytest.mark.slow
def test_a_settled_run_agrees_with_all_others_on_random_protocols(tmp_path):
    rng = random.Random("schedules")
    lines = ["W, F = asc.window(asc.i32, 32), asc.flags(9)"]
    lines += (line for number in range(40) for line in random_ranks(rng, number))
    path = write_kernel(tmp_path, "\n".join(lines))
    assert 20 < count_settled(path, 3, (1, 2)) < 70


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["two cores", "two ranks"])
def test_a_settled_run_agrees_with_all_others_on_random_hand_overs(tmp_path, layout):
    rng = random.Random(layout)
    text, _ = source([Maker(rng, layout).make() for _ in range(20)], layout)
    ranks = 1 + (layout == "two ranks")
    assert 3 < count_settled(write_kernel(tmp_path, text), ranks, (1, 2)) < 37
