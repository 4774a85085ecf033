"""The race detector and the replays against a search over all orders of completion, on random tiny kernels."""

import itertools
import random

import pytest
from sim.exhaustive_search import Step, outcomes, races, sights
from support import write_kernel

from ascgen.driver.loader import load
from ascgen.hw.chips import DEFAULT_CHIP
from ascgen.sim.launch import Binder
from ascgen.sim.machine import Machine
from ascgen.sim.ordering.readings import Readings
from ascgen.sim.ordering.schedules import IN_STEP, SCHEDULES, schedule, seeds
from ascgen.sim.replays import Replays
from ascgen.sim.request import Request

pytestmark = pytest.mark.slow

PIPES = ["S", "V", "MTE2", "MTE3"]
KERNELS = 60  # of each layout


class Maker:
    """Writes the actors' steps in one possible order of issue, so nothing hangs."""

    def __init__(self, rng, layout):
        self.rng, self.layout = rng, layout
        self.actors = [[] for _ in range(1 if layout == "one core" else 2)]
        self.events = []
        self.names = iter(range(100))
        # Lowering adds events after a scalar load, which would order the stores too.
        self.scalar_loads = rng.random() < 0.5

    def add(self, actor, *args, **named):
        self.actors[actor].append(Step(*args, **named))

    def access(self, actor, pipe):
        row, cell = (int(self.rng.random() < 0.2) for _ in range(2))
        ub, gm = frozenset([(actor, row)]), frozenset([cell])
        if pipe == "MTE2":
            self.add(
                actor, f"asc.copy(a[{row}], G.at(0)[{cell}])", "work", pipe, gm, ub
            )
        elif pipe == "MTE3":
            self.add(
                actor, f"asc.copy(G.at(0)[{cell}], a[{row}])", "work", pipe, ub, gm
            )
        elif pipe == "V":
            self.add(actor, f"asc.fill(a[{row}], 1)", "work", pipe, writes=ub)
        elif self.scalar_loads:
            self.add(actor, f"v = a[{row}, 0]", "work", reads=ub, holds_s=True)
        else:
            self.add(actor, f"a[{row}, 0] = 1", "work", writes=ub)

    def order(self, actor, src, dst):
        """Orders `dst` after `src`, or now and then the wrong pipes."""
        rng, name = self.rng, next(self.names)
        if rng.random() < 0.45:
            src, dst = rng.choice([(rng.choice(PIPES), dst), (src, rng.choice(PIPES))])
        wait = {"needs": name, "holds_s": dst == "S"}
        if rng.random() < 0.1:
            self.add(actor, "asc.barrier()", "drain", holds_s=True)
        elif src == dst != "S":
            self.add(actor, f"asc.barrier(asc.{src})", "barrier", src)
        elif src != dst and rng.random() < 0.5:
            self.add(actor, f"asc.sync(asc.{src}, asc.{dst})", "set", src, gives=name)
            self.add(actor, "", "wait", dst, **wait)
        elif src != dst:
            self.events.append(f"e{name} = asc.event(asc.{src}, asc.{dst})")
            self.add(actor, f"e{name}.set()", "set", src, gives=name)
            if rng.random() < 0.2:
                self.access(actor, rng.choice([src, dst]))
            self.add(actor, f"e{name}.wait()", "wait", dst, **wait)

    def hand_over(self, actor, pipe):
        rng, name, other = self.rng, next(self.names), 1 - actor
        if self.layout == "two cores" and rng.random() < 0.25:
            for each in 0, 1:
                arrive = {"gives": (name, each), "holds_s": True}
                self.add(each, "asc.sync_cores()", "drain", **arrive)
                self.add(each, "", "wait", needs=(name, 1 - each), holds_s=True)
            return
        flag, sender = f"F.at(0)[{name}]", rng.choice(["S", "S", "MTE3"])
        if rng.random() < 0.8:
            self.order(actor, pipe, sender)
        if sender == "S":
            self.add(actor, f"asc.signal({flag}, 1)", "set", gives=name, holds_s=True)
        else:
            self.add(actor, f"asc.store({flag}, 1)", "work", sender, gives=name)
        wait = f"asc.wait_until({flag} == 1)"
        self.add(other, wait, "wait", needs=name, holds_s=True)

    def make(self):
        rng = self.rng
        pipes = PIPES + ["MTE2", "MTE3"] * 2 * (len(self.actors) - 1)
        actor, pipe = rng.randrange(len(self.actors)), rng.choice(pipes)
        self.access(actor, pipe)
        for _ in range(rng.randint(1, 3)):
            following = rng.choice(pipes)
            if len(self.actors) > 1 and rng.random() < 0.7:
                self.hand_over(actor, pipe)
                actor = 1 - actor
            elif rng.random() < 0.3:
                self.order(actor, pipe, between := rng.choice(PIPES))
                self.order(actor, between, following)
            else:
                self.order(actor, pipe, following)
            self.access(actor, pipe := following)
        return self


def source(makers, layout):
    """The file, and the line of each step of each kernel."""
    lines, places = ["G = asc.window(asc.i32, 2, 8)", "F = asc.flags(100)"], {}
    who = "asc.rank()" if layout == "two ranks" else "asc.core()"
    for number, maker in enumerate(makers):
        lines += [f"@asc.kernel(cores={1 + (layout == 'two cores')})"]
        lines += [f"def k{number}():", "    a = asc.buffer(asc.i32, 2, 8)"]
        lines += [f"    {event}" for event in maker.events]
        for actor, steps in enumerate(maker.actors):
            lines += [f"    if {who} == {actor}:", "        pass"]
            for index, step in enumerate(steps):
                lines.append(f"        {step.text}")
                places[number, actor, index] = len(lines) + 2
    return "\n".join(lines), places


@pytest.mark.parametrize("layout", ["one core", "two cores", "two ranks"])
def test_the_detector_agrees_with_the_search(layout, tmp_path):
    rng, ranks = random.Random(layout), 1 + (layout == "two ranks")
    makers = [Maker(rng, layout).make() for _ in range(KERNELS)]
    text, places = source(makers, layout)
    racy = 0
    with load(str(write_kernel(tmp_path, text))) as compiled:
        for number, maker in enumerate(makers):
            real = {
                frozenset(places[number, actor, index] for actor, index in pair)
                for pair in races(maker.actors)
            }
            racy += bool(real)
            request = Request(compiled.variants(f"k{number}"), [{}] * ranks)
            launches = Binder(ranks, DEFAULT_CHIP).bind([request])
            for each in SCHEDULES:
                found = Machine(DEFAULT_CHIP.arch, ranks, each).run(
                    launches, lambda *_: None
                )
                assert all(each.code.endswith("-race") for each, _ in found)
                pairs = {frozenset(loc.line for loc in d.key[1]) for d, _ in found}
                # A write hides the accesses before it, so not every pair is reported.
                assert pairs <= real and bool(pairs) == bool(real), f"k{number}"
    assert KERNELS // 6 < racy < KERNELS * 5 // 6


class FlagInData(Maker):
    """Actor 0 sends a flag within a copy to the two granules of G. Actor 1 sees it, and uses one granule."""

    def make(self):
        rng, flagged = self.rng, self.rng.randrange(2)
        self.add(0, "asc.fill(a, 1)", "work", "V", writes=frozenset([(0, 0), (0, 1)]))
        self.add(0, "asc.barrier()", "drain", holds_s=True)
        sent = rng.choice([[flagged], [0, 1]])
        if len(sent) == 1:
            other = 1 - flagged
            text = f"asc.copy(G.at(0)[{other}], a[0])"
            self.add(0, text, "work", "MTE3", writes=frozenset([other]))
            self.order(0, "MTE3", "MTE3")
        rows = f"{sent[0]}:{sent[-1] + 1}"
        for cell in sent:
            text = f"asc.copy(G.at(0)[{rows}], a[{rows}])" * (cell == sent[0])
            self.add(
                0, text, "work", "MTE3", writes=frozenset([cell]), gives=("flag", cell)
            )
        word, pipe = f"G.at(0)[{flagged}]", rng.choice(["MTE2", "MTE3"])
        seen = {"needs": ("flag", flagged)}
        if rng.random() < 0.3:
            self.add(1, f"asc.wait_until({word}[3] == 1)", "wait", holds_s=True, **seen)
        else:
            text = f"asc.copy(status, {word}[3:4], poll=True)"
            self.events.append("status = asc.buffer(asc.i32, 1)")
            reads = frozenset([flagged] if pipe == "MTE3" else [])
            self.add(1, text, "work", "MTE2", reads, **seen)
            self.order(1, "MTE2", pipe)
        cell = rng.randrange(2)
        gm = {"reads" if pipe == "MTE2" else "writes": frozenset([cell])}
        operands = ["a[0]", f"G.at(0)[{cell}]"][:: 1 if pipe == "MTE2" else -1]
        self.add(1, f"asc.copy({', '.join(operands)})", "work", pipe, **gm)
        return self


def test_the_gain_of_a_flag_in_data_agrees_with_the_search(tmp_path):
    rng = random.Random("granules")
    makers = [FlagInData(rng, "two ranks").make() for _ in range(KERNELS)]
    text, _ = source(makers, "two ranks")
    racy = 0
    with load(str(write_kernel(tmp_path, text))) as compiled:
        for number, maker in enumerate(makers):
            racy += (real := bool(races(maker.actors)))
            request = Request(compiled.variants(f"k{number}"), [{}] * 2)
            launches = Binder(2, DEFAULT_CHIP).bind([request])
            # With the writer ahead, the one poll sees its flag, as the search has it.
            machine = Machine(DEFAULT_CHIP.arch, 2, schedule(1))
            codes = {d.code for d, _ in machine.run(launches, lambda *_: None)}
            assert bool(codes) == real and codes <= {
                "rank-race",
                "pipe-race",
            }, f"k{number}"
    assert KERNELS // 6 < racy < KERNELS * 5 // 6


WORDS, GRANULE = 8, 4  # of i64


def random_writes(rng):
    """For two writers, each with words of its own: the first word, the end, and whether by RDMA."""
    cut = rng.randint(1, WORDS - 1)
    writers = []
    for low, high in (0, cut), (cut, WORDS):
        by_rdma = rng.random() < 0.3
        spans = (sorted(rng.sample(range(low, high + 1), 2)) for _ in range(2))
        writers.append(
            [(a, min(b, a + 3) if by_rdma else b, by_rdma) for a, b in spans][
                : 2 - by_rdma
            ]
        )
    return writers


def sights_source(number, writers):
    yield "@asc.kernel(cores=1)"
    yield f"def k{number}(y: asc.PartialOut[asc.i64, {WORDS}]):"
    yield f"    a = asc.buffer(asc.i64, {WORDS})"
    yield "    if asc.rank() == 2:"
    yield "        asc.copy(a, W, poll=True); asc.barrier(); asc.copy(y, a)"
    for rank, writes in enumerate(writers):
        yield f"    if asc.rank() == {rank}:"
        for value, (a, b, by_rdma) in enumerate(writes, 1):
            yield f"        for i in range({WORDS}): a[i] = {value}"
            yield "        asc.barrier()"
            if by_rdma:
                yield f"        asc.copy(OUT, a); asc.barrier(); asc.rdma_put(W.at(2)[{a}:{b}], OUT[{a}:{b}])"
            else:
                yield f"        asc.copy(W.at(2)[{a}:{b}], a[:{b - a}]); asc.barrier()"


def parts_of(value, start, stop, by_rdma):
    groups = itertools.groupby(
        range(start, stop), lambda at: at if by_rdma else at // GRANULE
    )
    return [tuple((at, value) for at in words) for _, words in groups]


def seen_by_the_interpreter(module, launches):
    found = set()

    def run(chosen, readings):
        def collect(launch, rank, outputs):
            if rank == 2:
                found.add(tuple(outputs["y"].tolist()))

        machine = Machine(DEFAULT_CHIP.arch, 3, chosen)
        machine.context.readings = readings
        assert not machine.run(launches, collect)
        return []

    for seed in seeds(module)[:9]:
        run(schedule(seed), None)
    run(IN_STEP, readings := Readings(polls=True))
    Replays(run, IN_STEP).search(list(readings.contested.values()))
    return found


@pytest.mark.slow
def test_a_polling_load_sees_what_the_search_finds(tmp_path):
    rng = random.Random("sights")
    programs = [random_writes(rng) for _ in range(KERNELS // 3)]
    lines = [f"W, OUT = asc.window(asc.i64, {WORDS}), asc.window(asc.i64, {WORDS})"]
    for number, writers in enumerate(programs):
        lines += sights_source(number, writers)
    with load(str(write_kernel(tmp_path, "\n".join(lines)))) as compiled:
        for number, writers in enumerate(programs):
            parts = [[parts_of(v, *w) for v, w in enumerate(own, 1)] for own in writers]
            real = sights(parts, WORDS, GRANULE)
            request = Request(compiled.variants(f"k{number}"), [{}] * 3)
            launches = Binder(3, DEFAULT_CHIP).bind([request])
            found = seen_by_the_interpreter(compiled.module, launches)
            assert found <= real, f"k{number}"
            # Of any two words that can be the oldest and the newest at once, a run shows that.
            newest = tuple(map(max, zip(*real, strict=True)))
            for old, new in itertools.permutations(range(WORDS), 2):
                shown = [
                    any(row[old] == 0 and row[new] == newest[new] for row in rows)
                    for rows in (real, found)
                ]
                assert shown[0] == shown[1], f"k{number}: {old}, {new}"


RANKS, LAUNCHES, STEPS = 3, 2, 7


def protocol(rng):
    """One launch, in a possible order. Rank r alone sets flag r, and any rank adds to the counter."""
    steps, counts = [], dict.fromkeys([*range(RANKS), "counter"], 0)
    while len(steps) < STEPS:
        rank, word = rng.randrange(RANKS), rng.choice(list(counts))
        if rng.random() < 0.5 or not counts[word]:
            counts[word] += 1
            adds = word == "counter"
            steps.append(
                (rank, "add", word, 1) if adds else (word, "set", word, counts[word])
            )
        else:
            steps.append((rank, "wait", word, rng.randint(1, counts[word])))
    return steps, counts


def protocol_source(number, steps, counts):
    """Each value goes on from where the last launch left it."""
    yield "@asc.kernel(cores=1)"
    yield f"def k{number}(y: asc.PartialOut[asc.i64, {STEPS}]):"
    for index, (rank, kind, word, value) in enumerate(steps):
        place = "C.at(0)[0]" if word == "counter" else f"F.at(0)[{word}]"
        value = f"(asc.epoch() - 1) * {counts[word]} + {value}"
        yield f"    if asc.rank() == {rank}:"
        yield "        " + {
            "set": f"asc.signal({place}, {value})",
            "add": f"asc.store({place}, 1, atomic='add'); asc.barrier()",
            "wait": f"y[{index}] = asc.wait_until({place} >= {value})",
        }[kind]


def replayed_outcomes(launches, steps):
    """Of the ordinary run and of each replay, in the form that the search gives them."""
    found = []

    def run(chosen, readings):
        given = [()] * RANKS

        def collect(launch, rank, outputs):
            waits = (i for i, step in enumerate(steps) if step[:2] == (rank, "wait"))
            given[rank] += tuple(int(outputs["y"][index]) for index in waits)

        machine = Machine(DEFAULT_CHIP.arch, RANKS, chosen)
        machine.context.readings = readings
        # A counter that several ranks add to may order too little, which is not the point here.
        assert all(
            "may see C[0]" in d.message for d, _ in machine.run(launches, collect)
        )
        found.append(tuple(given))
        return []

    run(IN_STEP, readings := Readings())
    Replays(run, IN_STEP).search(list(readings.contested.values()))
    return found


def by_wait(found):
    return [
        set(values) for values in zip(*(sum(each, ()) for each in found), strict=True)
    ]


def test_replays_give_each_wait_the_values_that_the_search_finds(tmp_path):
    rng = random.Random("values")
    protocols = [protocol(rng) for _ in range(KERNELS)]
    lines = [f"F = asc.flags({RANKS})", "C = asc.window(asc.i32, 1)"]
    for number, each in enumerate(protocols):
        lines += protocol_source(number, *each)
    contested = 0
    with load(str(write_kernel(tmp_path, "\n".join(lines)))) as compiled:
        for number, (steps, counts) in enumerate(protocols):
            actors = [[] for _ in range(RANKS)]
            for launch in range(LAUNCHES):
                for rank, kind, word, value in steps:
                    value += 0 if kind == "add" else launch * counts[word]
                    actors[rank].append((kind, word, value))
            real = outcomes(actors)
            request = Request(compiled.variants(f"k{number}"), [{}] * RANKS)
            found = replayed_outcomes(
                Binder(RANKS, DEFAULT_CHIP).bind([request] * LAUNCHES), steps
            )
            # Wait by wait, since the model lets two cores each miss the other's write.
            assert by_wait(found) == by_wait(real), f"k{number}"
            # Where the waits have no choice, nothing is replayed.
            assert (len(found) > 1) == (len(real) > 1), f"k{number}"
            contested += len(real) > 1
    assert KERNELS // 6 < contested < KERNELS
