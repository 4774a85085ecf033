"""Hosts, launches and epochs, and what is kept from one launch to the next."""

import gc
from collections import Counter

import numpy as np
import pytest
from sim.harness import X, both, clean, runs, summary, trips

import ascgen as asc
from ascgen.driver.compiler import compile_ir
from ascgen.hw.chips import DEFAULT_CHIP
from ascgen.sim.launch import Binder
from ascgen.sim.memory.flag_history import Change, Wait, Write
from ascgen.sim.memory.memory import Memory
from ascgen.sim.request import Request

BOX = asc.window(asc.i32, 64)
OTHER = asc.window(asc.i32, 1)
STARTED = asc.flags(1)
DONE = asc.flags(1)
Out1, Out3 = asc.PartialOut[asc.i32, 1], asc.PartialOut[asc.i64, 3]


@pytest.mark.parametrize("dropped", [None, "started", "done"])
def test_a_peer_writes_a_shared_tensor_between_the_host_s_accesses(dropped):
    @asc.kernel(cores=1)
    def kernel(y: asc.Shared[asc.i32, 8]):
        if asc.rank() == 0:
            if dropped != "started":
                asc.wait_until(STARTED[0] >= asc.epoch())
            asc.store(y.at(1)[0], 50)
            asc.barrier()
            asc.signal(DONE.at(1)[0], asc.epoch())
        else:
            asc.signal(STARTED.at(0)[0], asc.epoch())
            if dropped != "done":
                asc.wait_until(DONE[0] >= asc.epoch())

    launch = [{"y": X}, {"y": X}]
    if dropped is None:
        wanted = [X.tolist(), [50, *X[1:]]]
        assert clean(kernel, [launch] * 3) == [wanted] * 3
        return
    lines = "def kernel(y: asc.Shared[asc.i32, 8]):", "asc.store(y.at(1)[0], 50)"
    report = trips(kernel, [launch], ("rank-race", *lines))
    assert {report.label, report.related[0].message} == {
        "written here, by MTE3",
        {
            "started": "y is written by the host before the launch",
            "done": "y is read by the host after the launch",
        }[dropped],
    }


def test_a_peer_s_read_races_with_the_next_launch_s_input():
    @asc.kernel(cores=1)
    def kernel(x: asc.Shared[asc.i32, 8], y: Out1):
        if asc.rank() == 0:
            asc.wait_until(STARTED[0] >= asc.epoch())
            y[0] = x.at(1)[3]
        else:
            asc.signal(STARTED.at(0)[0], asc.epoch())

    first = [{"x": X}, {"x": 2 * X}]
    assert clean(kernel, [first, [{}, {}]]) == [[[8], [0]]] * 2
    lines = "def kernel(x: asc.Shared[asc.i32, 8], y: Out1):", "y[0] = x.at(1)[3]"
    trips(kernel, [first, first], ("rank-race", *lines))


def test_launches_are_ordered_on_a_rank_whatever_their_core_counts():
    @asc.kernel(cores=1)
    def kernel(y: Out1):
        if asc.core() == asc.CORES - 1:
            y[0] = BOX[0]
            asc.store(BOX[0], BOX[0] * 10 + asc.CORES)

    outputs = clean(kernel, [[{}, {}]] * 5, cores=[3, 1, 5, 2, 3])
    assert outputs == [[[n], [n]] for n in (0, 3, 31, 315, 3152)]


def test_launches_do_not_order_ranks():
    @asc.kernel(cores=1)
    def kernel(y: Out1):
        if asc.epoch() == 1:
            asc.store(BOX.at(1 - asc.rank())[0], 1)
        else:
            y[0] = BOX[0]

    lines = "asc.store(BOX.at(1 - asc.rank())[0], 1)", "y[0] = BOX[0]"
    report = trips(kernel, [[{}, {}]] * 2, ("rank-race", *lines))
    assert report.notes[0] == "rank 1 is in launch 1, and rank 0 in launch 2"

    simulator = asc.Simulator(ranks=2)
    simulator.launch(kernel, {})
    with pytest.raises(asc.HazardError) as raised:
        simulator.launch(kernel, {})
    assert [summary(each) for each in raised.value.diagnostics] == [
        ("rank-race", *lines)
    ]


@pytest.mark.parametrize("fix", [None, "answer", "two copies"])
def test_both_fixes_for_overwriting_the_last_launch_s_data_work(fix):
    @asc.kernel(cores=1)
    def kernel(y: Out1):
        peer, turn = 1 - asc.rank(), asc.epoch()
        side = turn % 2 * 16 if fix == "two copies" else 0
        if fix == "answer":
            asc.wait_until(DONE[0] >= turn - 1)
        asc.store(BOX.at(peer)[side], turn)
        asc.barrier()
        asc.signal(STARTED.at(peer)[0], turn)
        asc.wait_until(STARTED[0] >= turn)
        y[0] = BOX[side]
        if fix == "answer":
            asc.signal(DONE.at(peer)[0], turn)

    launches = [[{}, {}]] * 3
    if fix:
        assert clean(kernel, launches) == [[[n], [n]] for n in (1, 2, 3)]
        return
    lines = "y[0] = BOX[side]", "asc.store(BOX.at(peer)[side], turn)"
    for found, _ in runs(kernel, launches):
        races = [each for each in found if set(summary(each)) == {"rank-race", *lines}]
        assert races
        for race in races:
            read = max(race.line, race.related[0].line)
            assert race.help.startswith(f"signal asc.epoch() after line {read}, ")
            assert race.help.endswith("alternate between two copies")


def test_a_peer_s_window_is_zero_before_its_first_launch():
    @asc.kernel(cores=1)
    def kernel(y: Out1):
        y[0] = BOX.at(1 - asc.rank())[5] + 1

    assert clean(kernel, [[{}, {}]]) == [[[1], [1]]]


def test_epochs_count_a_kernel_s_launches_or_a_window_s():
    @asc.kernel(cores=2)
    def first(y: Out3):
        if asc.core() == asc.CORES - 1:
            y[0], y[1], y[2] = asc.epoch(), asc.epoch(BOX), BOX[0]

    @asc.kernel(cores=1)
    def second(y: Out3):
        asc.store(BOX[0], 7)
        y[0], y[1], y[2] = asc.epoch(), asc.epoch(BOX), asc.epoch(OTHER)

    simulator = asc.Simulator()
    plan = [(first, 2), (second, 1), (first, 7), (first, 1), (second, 1)]
    seen = [simulator.launch(k, {}, cores=cores)["y"].tolist() for k, cores in plan]
    assert seen == [[1, 1, 0], [1, 2, 1], [2, 3, 7], [3, 4, 7], [2, 5, 2]]


def test_a_later_kernel_is_credited_with_an_earlier_one_s_signal():
    @asc.kernel(cores=1)
    def send():
        asc.store(BOX.at(1 - asc.rank())[0], 5 + asc.rank())
        asc.barrier()
        asc.signal(DONE.at(1 - asc.rank())[0], 1)

    @asc.kernel(cores=3)
    def receive(y: Out1):
        if asc.core() == 2:
            asc.wait_until(DONE[0] == 1)
            y[0] = BOX[0]

    simulator = asc.Simulator(ranks=2)
    simulator.launch(send, {})
    assert [each["y"][0] for each in simulator.launch(receive, {})] == [6, 5]


def test_a_later_kernel_can_wait_on_a_shared_tensor():
    @asc.kernel(cores=1)
    def send(word: asc.Shared[asc.i32, 1]):
        if asc.rank() == 0:
            asc.store(BOX.at(1)[0], 5)
            asc.barrier()
            asc.signal(word[0], 1)

    @asc.kernel(cores=1)
    def receive(word: asc.Shared[asc.i32, 1], y: Out1):
        if asc.rank() == 1:
            asc.wait_until(word.at(0)[0] == 1)
            y[0] = BOX[0]

    simulator = asc.Simulator(ranks=2)
    simulator.launch(send, {"word": [0]})
    assert simulator.launch(receive, {})[1]["y"].tolist() == [5]


def test_outputs_and_workspaces_do_not_carry_over():
    @asc.kernel(cores=1)
    def kernel(y: asc.PartialOut[asc.i32, 2]):
        spare = asc.workspace(asc.i32, 1)
        if asc.epoch() == 1:
            spare[0] = 9
            y[0] = 9
        if asc.epoch() != 2:
            y[1] = spare[0]

    assert clean(kernel, [[{}]] * 2) == [[[9, 9]], [[0, 0]]]
    lines = "spare = asc.workspace(asc.i32, 1)", "y[1] = spare[0]"
    trips(kernel, [[{}]] * 3, ("uninitialized", *lines))


def _history():
    gc.collect()
    kinds = Counter(map(type, gc.get_objects()))
    return [kinds[kind] for kind in (Write, Change, Wait, Memory)]


@pytest.mark.slow
@pytest.mark.parametrize("on_peer", both)
def test_history_does_not_grow_with_the_launches(on_peer):
    @asc.kernel(cores=2)
    def kernel(y: asc.PartialOut[asc.i32, 32]):
        peer = 1 - asc.rank()
        asc.store(BOX.at(peer)[asc.epoch() % 2 * 2 + asc.core()], asc.epoch())
        asc.sync_cores()
        asc.store(OTHER.at(peer)[0], 1, atomic="add")
        asc.wait_until(OTHER[0] >= 2 * asc.epoch())
        y[16 * asc.core()] = BOX[asc.epoch() % 2 * 2 + asc.core()]
        if asc.core() == 0:
            asc.signal(DONE.at(asc.rank() if on_peer else peer)[0], asc.epoch())
            if on_peer:
                asc.wait_until(DONE.at(peer)[0] >= asc.epoch())
            else:
                asc.wait_until(DONE[0] >= asc.epoch())

    simulator, counts = asc.Simulator(ranks=2), []
    for launch in range(1, 61):
        outputs = simulator.launch(kernel, {})
        assert np.array_equal(outputs[1]["y"][::16], [launch, launch])
        if launch in (20, 60):
            counts.append(_history())
    assert counts[0] == counts[1]


def test_each_schedule_runs_the_cores_in_an_order_of_its_own():
    @asc.kernel(cores=3)
    def kernel(y: Out1):
        y[0] = y[0] * 10 + asc.core() + 1

    orders = [outputs[0][0]["y"][0] for _, outputs in runs(kernel, {})]
    assert {123, 321} <= set(orders)


def test_each_dtype_variant_of_an_ir_file_has_its_own_cores():
    kernel = "kernel k[T = {0}](x: in {0}[1]) cores {1} {{\nlet own = core()\n}}\n"
    text = (
        'ascgen ir 1\nsource "k.py"\n' + kernel.format("i8", 2) + kernel.format("u8", 3)
    )
    request = Request(compile_ir(text, "k.ir").variants("k"), [{"x": np.uint8([0])}])
    [launch] = Binder(1, DEFAULT_CHIP).bind([request])
    assert launch.cores == 3


def codes_of_a_first_wait_on_a_peer(how, data_first=True, bound=1):
    """Rank 1 reads what rank 0 wrote three launches ago. No earlier kernel looks at a peer."""

    @asc.kernel(cores=1)
    def write(y: Out1):
        if asc.rank() == 0:
            if data_first:
                asc.store(BOX[0], 7)
                asc.barrier()
            asc.signal(DONE[0], 1)
            if not data_first:
                asc.store(BOX[0], 7)

    @asc.kernel(cores=1)
    def rest(y: Out1):
        y[0] = 0

    @asc.kernel(cores=1)
    def read(y: Out1):
        flag = asc.buffer(asc.i64, 1)
        if asc.rank() == 1:
            if how == "wait":
                asc.wait_until(DONE.at(0)[0] >= bound)
            elif how == "poll":
                while asc.poll(DONE.at(0)[0]) < 1:
                    pass
            else:
                seen = 0
                while seen < 1:
                    asc.copy(flag, DONE.at(0)[:1], poll=True)
                    asc.barrier()
                    seen = flag[0]
            y[0] = BOX.at(0)[0]

    simulator = asc.Simulator(ranks=2)
    for kernel in write, rest, rest:
        simulator.launch(kernel, {})
    try:
        assert simulator.launch(read, {})[1]["y"] == [7]
    except asc.HazardError as error:
        return [each.code for each in error.diagnostics]
    return []


@pytest.mark.parametrize("how", ["wait", "poll", "load"])
@pytest.mark.parametrize("data_first", both)
def test_a_peer_gains_what_came_before_a_flag_that_has_left_the_log(how, data_first):
    expected = [] if data_first else ["rank-race"]
    assert codes_of_a_first_wait_on_a_peer(how, data_first) == expected


def test_a_peer_gains_nothing_from_such_a_flag_if_its_initial_zero_ends_the_wait():
    assert codes_of_a_first_wait_on_a_peer("wait", bound=0) == ["rank-race"]
