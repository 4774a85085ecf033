"""Each rule of hand-offs, with a kernel that breaks it and one that does not, under every schedule."""

import numpy as np
import pytest
from cube_tools import SIDE, SQUARED, A, Square, move_half, square, store_square
from sim.harness import both, clean, runs, trips

import ascgen as asc
from ascgen import lib
from ascgen.driver.compiler import compile_kernels
from ascgen.driver.running.targets import Interpreter
from ascgen.hw.chips import DEFAULT_CHIP
from ascgen.sim.launch import Binder
from ascgen.sim.ordering.schedules import IN_STEP
from ascgen.sim.request import Request
from ascgen.sim.schedule_watch import Cause

X = {"a": A}
Result = asc.PartialOut[asc.f32, SIDE, SIDE]
STORE, LOAD = "asc.copy(dst, acc)", "asc.copy(rows, src[low : low + SIDE // 2])"


def handed(pipe=asc.FIX, early=False):
    @asc.kernel(cubes=1)
    def kernel(a: Square, y: Result):
        stage, made = asc.workspace(asc.f32, SIDE, SIDE), asc.handoff(pipe)
        with asc.on_cube():
            if early:
                made.set()
            store_square(stage, a)
            if not early:
                made.set()
        with asc.on_vector():
            made.wait()
            move_half(y, stage)

    return kernel


def test_a_set_orders_the_earlier_work_of_its_pipe():
    assert clean(handed(), X) == SQUARED.tolist()


def test_a_set_from_the_wrong_pipe_names_the_right_one():
    found = trips(handed(asc.MTE1), X, ("core-race", STORE, LOAD))
    assert "while cube core 0 is still writing it" in found.message
    assert "waits only for MTE1, and FIX makes the access" in found.notes[0]
    assert "declare made with asc.handoff(asc.FIX)" in found.help


def test_a_set_also_follows_what_its_pipe_has_waited_for():
    # store_square ends with an event from FIX to M.
    assert clean(handed(asc.M), X) == SQUARED.tolist()


def test_a_set_orders_no_later_work():
    found = trips(handed(early=True), X, ("core-race", STORE, LOAD))
    assert "set a hand-off after the access" in found.help


@pytest.mark.parametrize("fixed", both)
def test_the_cube_core_waits_for_the_stores_of_both_vector_cores(fixed):
    pipe = asc.MTE3 if fixed else asc.V

    @asc.kernel(cubes=1)
    def kernel(a: Square, y: Result):
        stage, ready = asc.workspace(asc.f16, SIDE, SIDE), asc.handoff(pipe)
        with asc.on_vector():
            move_half(stage, a)
            ready.set()
        with asc.on_cube():
            ready.wait()
            store_square(y, stage)

    if fixed:
        assert clean(kernel, X) == SQUARED.tolist()
        return
    lines = "asc.copy(a1, a)", "asc.copy(dst[low : low + SIDE // 2], rows)"
    assert "asc.handoff(asc.MTE3)" in trips(kernel, X, ("core-race", *lines)).help


@pytest.mark.parametrize("fixed", both)
def test_another_cube_s_tile_needs_sync_cores_which_only_vector_cores_call(fixed):
    @asc.kernel(cubes=2)
    def kernel(a: Square, y: asc.Out[asc.f32, 2, SIDE, SIDE]):
        stage, made = asc.workspace(asc.f32, 2, SIDE, SIDE), asc.handoff(asc.FIX)
        with asc.on_cube():
            store_square(stage[asc.cube()], a)
            made.set()
        with asc.on_vector():
            if not fixed:
                asc.sync_cores()
            made.wait()
            if fixed:
                asc.sync_cores()
            move_half(y[asc.cube()], stage[1 - asc.cube()])

    if fixed:
        assert clean(kernel, X) == [SQUARED.tolist()] * 2
        return
    found = trips(kernel, X, ("core-race", STORE, LOAD))
    assert "only with its own two vector cores" in found.notes[0]


STAGE, MET = asc.window(asc.f32, SIDE, SIDE), asc.flags(asc.RANKS)


@pytest.mark.parametrize("fixed", both)
def test_a_peer_is_ordered_after_a_cube_core_through_its_vector_cores(fixed):
    @asc.kernel(cubes=1)
    def kernel(a: Square, y: Result):
        made = asc.handoff(asc.FIX)
        with asc.on_cube():
            store_square(STAGE, a)
            made.set()
        with asc.on_vector():
            if fixed:
                made.wait()
            lib.sync_ranks(MET)
            if not fixed:
                made.wait()
            move_half(y, STAGE.at(1 - asc.rank()))

    launches = [[X, {"a": 2 * A}]]
    if fixed:
        assert clean(kernel, launches) == [[(4 * SQUARED).tolist(), SQUARED.tolist()]]
    else:
        trips(kernel, launches, ("rank-race", STORE, LOAD))


@pytest.mark.parametrize("fixed", both)
def test_a_wait_leaves_the_scalar_cache_as_it_is(fixed):
    @asc.kernel(cubes=1)
    def kernel(a: Square, y: Result):
        counts, ready = asc.workspace(asc.i32, 2), asc.handoff(asc.MTE3)
        with asc.on_vector():
            if asc.core() == 0:
                asc.store(counts[1], 1)
            ready.set()
        with asc.on_cube():
            _ = counts[0]
            ready.wait()
            if fixed:
                asc.flush(counts[1])
            if counts[1] == 1:
                store_square(y, a)

    if fixed:
        assert clean(kernel, X) == SQUARED.tolist()
    else:
        lines = "asc.store(counts[1], 1)", "_ = counts[0]", "if counts[1] == 1:"
        trips(kernel, X, ("stale-cache", *lines))


@pytest.mark.parametrize("fixed", both)
def test_a_set_writes_nothing_back(fixed):
    @asc.kernel(cubes=1)
    def kernel(a: Square, y: Result):
        count, ready = asc.workspace(asc.i32, 1), asc.handoff(asc.MTE3)
        with asc.on_vector():
            if asc.core() == 0:
                count[0] = 1
                if fixed:
                    asc.flush(count[0])
            asc.sync(asc.S, asc.MTE3)
            ready.set()
        with asc.on_cube():
            ready.wait()
            if count[0] == 1:
                store_square(y, a)

    if fixed:
        assert clean(kernel, X) == SQUARED.tolist()
    else:
        trips(kernel, X, ("stale-cache", "count[0] = 1", "if count[0] == 1:"))


@asc.kernel(cubes=1)
def to_vectors(sets: asc.i32, first: asc.i32, second: asc.i32):
    made = asc.handoff(asc.FIX)
    with asc.on_cube():
        for _ in range(sets):
            made.set()
    with asc.on_vector():
        for _ in range(first if asc.core() == 0 else second):
            made.wait()


@asc.kernel(cubes=1)
def to_cube(first: asc.i32, second: asc.i32, waits: asc.i32):
    free = asc.handoff(asc.MTE3, slots=2)
    with asc.on_vector():
        for _ in range(first if asc.core() == 0 else second):
            free[1].set()
    with asc.on_cube():
        for _ in range(waits):
            free[1].wait()


def only_report(kernel, **counts):
    """Its code and its message, or None. All schedules must give that code."""
    results = [found for found, _ in runs(kernel, counts)]
    assert len({tuple(each.code for each in found) for found in results}) == 1
    assert len(results[0]) < 2
    return next((f"{each.code}: {each.message}" for each in results[0]), None)


@pytest.mark.parametrize(
    "counts, expected",
    [
        ((0, 0, 0), None),
        ((15, 15, 15), None),
        ((16, 16, 16), "handoff-misuse: cube core 0 may set made 16 times before"),
        ((3, 2, 2), "handoff-misuse: made is still set when the kernel ends"),
        (
            (3, 3, 2),
            "handoff-misuse: vector core 1 skips a turn: it waits for made twice",
        ),
        (
            (1, 0, 1),
            "handoff-misuse: vector core 0 skips a turn: it never waits for made",
        ),
        (
            (2, 2, 3),
            "vector core 1 waits for set 3 of made, but cube core 0 has set it only twice",
        ),
    ],
)
def test_a_cube_core_s_set_counts_on_both_vector_cores(counts, expected):
    found = only_report(to_vectors, sets=counts[0], first=counts[1], second=counts[2])
    assert found is expected or expected in found


@pytest.mark.parametrize(
    "counts, expected",
    [
        ((15, 15, 15), None),
        ((16, 16, 16), "may set free[1] 16 times before cube core 0 waits for it"),
        ((2, 2, 1), "handoff-misuse: free[1] is still set when the kernel ends"),
        ((2, 1, 1), "handoff-misuse: vector core 1 skips a turn: it sets free[1] once"),
        (
            (2, 1, 2),
            "cube core 0 waits for set 2 of free[1], but vector core 1 has set it only once",
        ),
        ((0, 0, 1), "but vector core 0 and vector core 1 have never set it"),
    ],
)
def test_a_set_counts_on_the_cube_core_once_both_have_made_it(counts, expected):
    found = only_report(to_cube, first=counts[0], second=counts[1], waits=counts[2])
    assert found is expected or expected in found


@asc.kernel(cubes=1)
def answered(ahead: asc.i32):
    made, taken = asc.handoff(asc.FIX), asc.handoff(asc.MTE3)
    for turn in range(40):
        with asc.on_cube():
            if turn >= ahead:
                taken.wait()
            made.set()
        with asc.on_vector():
            made.wait()
            if turn + ahead < 40:
                taken.set()


def test_set_n_must_be_ordered_after_wait_n_less_15():
    assert only_report(answered, ahead=1) is only_report(answered, ahead=15) is None
    for found, _ in runs(answered, {"ahead": 16}):
        assert "nothing orders set 16 after wait 1" in [each.notes[0] for each in found]


def test_a_count_may_pass_15_even_if_it_does_not_in_this_run():
    @asc.kernel(cubes=1)
    def kernel():
        made, go = asc.handoff(asc.FIX), asc.handoff(asc.MTE3)
        for turn in range(16):
            with asc.on_vector():
                # It comes before all waits, and says nothing of them.
                if turn == 0:
                    go.set()
                made.wait()
            with asc.on_cube():
                if turn == 15:
                    go.wait()
                made.set()

    found = trips(kernel, {}, ("handoff-misuse", "made.wait()", "made.set()"))
    assert "may set made 16 times" in found.message


@pytest.mark.parametrize("fixed", both)
def test_cores_that_wait_for_each_other_are_both_shown(fixed):
    @asc.kernel(cubes=1)
    def kernel():
        made, free = asc.handoff(asc.FIX), asc.handoff(asc.MTE3)
        with asc.on_cube():
            free.wait()
            made.set()
        with asc.on_vector():
            if fixed:
                free.set()
            made.wait()
            if not fixed:
                free.set()

    if fixed:
        assert only_report(kernel) is None
    else:
        trips(kernel, {}, ("deadlock", "free.wait()", "made.wait()"))


def test_a_deadlock_starts_at_the_wait_whose_sender_has_ended():
    @asc.kernel(cubes=2)
    def kernel():
        made = asc.handoff(asc.FIX)
        with asc.on_cube():
            if asc.cube() == 0:
                made.set()
        with asc.on_vector():
            made.wait()
            asc.sync_cores()

    found = trips(kernel, {}, ("deadlock", "made.wait()", "asc.sync_cores()"))
    assert "waits for made, but cube core 1 has never set it" in found.message


@pytest.mark.parametrize("fixed", both)
def test_a_failed_requirement_must_leave_no_count(fixed):
    @asc.kernel(cubes=1)
    def kernel(n: asc.i32):
        made = asc.handoff(asc.FIX)
        with asc.on_cube():
            made.set()
        with asc.on_vector():
            if fixed:
                made.wait()
            asc.require(n > 0, "n is 0")
            if not fixed:
                made.wait()

    for found, _ in runs(kernel, {"n": 0}):
        assert [each.code for each in found] == ["requirement", "handoff-misuse"][
            : 2 - fixed
        ]
        assert fixed or "finish the hand-offs first" in found[1].help


def cause(kernel, inputs):
    variants = compile_kernels([kernel], kernel.source.file).program.kernels
    launches = Binder(1, DEFAULT_CHIP).bind([Request(variants, [inputs])])
    target = Interpreter(DEFAULT_CHIP, IN_STEP, watches=True)
    assert target.run(launches, lambda *outputs: None) == ([], False)
    return target.watch.cause()


def test_one_run_with_hand_offs_stands_for_all_schedules_but_not_with_adds_of_floats():
    @asc.kernel(cubes=2)
    def summed(a: Square, y: asc.InOut[asc.f16, SIDE, SIDE]):
        with asc.on_cube():
            acc = asc.buffer(asc.f32, SIDE, SIDE, at=asc.L0C)
            square(acc, a)
            asc.copy(y, acc, atomic="add")

    assert cause(handed(), X) is None
    inputs = X | {"y": np.ones_like(A)}
    assert cause(summed, inputs) is Cause.FLOAT_ADDS
    assert clean(summed, inputs) == (2 * SQUARED + 1).tolist()


WORDS = asc.window(asc.f32, SIDE, SIDE)


@pytest.mark.parametrize("fixed", both)
def test_a_word_of_a_stored_tile_says_nothing_of_its_neighbours(fixed):
    @asc.kernel(cubes=1)
    def kernel(a: Square, y: Result):
        made = asc.handoff(asc.FIX)
        with asc.on_cube():
            store_square(WORDS, a)
            made.set()
        with asc.on_vector():
            asc.wait_until(WORDS.view(asc.i32)[0, 0] != 0)
            if fixed:
                made.wait()
            row = asc.buffer(asc.f32, 8)
            asc.copy(row, WORDS[0, :8])
            if not fixed:
                made.wait()

    if fixed:
        clean(kernel, X)
    else:
        trips(kernel, X, ("core-race", STORE, "asc.copy(row, WORDS[0, :8])"))
