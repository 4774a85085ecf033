"""Launches in which one rank has another kernel, dtype or uniform dim than the others.

The interpreter's host refuses them. Compiled hosts do not talk before a launch, so they cannot.
"""

import functools
from typing import NamedTuple

import numpy as np
from support import example

import ascgen as asc
from ascgen.driver.native.ranks import run_ranks
from ascgen.driver.running import runner
from ascgen.driver.running.native_run import _results
from ascgen.hw.chips import DEFAULT_CHIP
from ascgen.sim.launch import Binder
from ascgen.sim.machine import Machine
from ascgen.sim.ordering.schedules import schedule
from ascgen.sim.request import Request


class Ended(NamedTuple):
    """How one launch ended on one rank."""

    failure: str  # the message of a failed requirement, or ""
    outputs: dict


def in_interpreter(launches, seed=0):
    """The reports, each with the number of its launch, and the last launch's outputs by rank."""
    machine, outputs = Machine(DEFAULT_CHIP.arch, len(launches), schedule(seed)), {}

    def collect(launch, rank, arrays):
        if launch == len(launches[rank]) - 1:
            outputs[rank] = {name: arrays[name].copy() for name in arrays}

    def run_own(run, own, _, *rest):
        return run(own, *rest)

    for host, own in zip(machine.hosts, launches, strict=True):
        host.run = functools.partial(run_own, host.run, own)
    every = {id(each): each for own in launches for each in own}
    return machine.run(list(every.values()), collect), outputs


def in_cpu_build(native, launches):
    """What ended a process, or None, and an Ended by rank and launch."""
    count, ended = len(launches), []
    scripts = (native._script(own, rank) for rank, own in enumerate(launches))
    with runner.exchange(scripts, "the ranks") as folder:
        place = "cpu", DEFAULT_CHIP.name, native.threads, native.context.servers
        failure = run_ranks(native._runner, folder, count, *place)
        for rank, own in enumerate(launches):
            outputs = []

            def collect(launch, rank, arrays, outputs=outputs):
                outputs.append(arrays)

            with open(folder / f"{rank}.out", "rb") as file:
                messages = list(_results(file, own, rank, collect))
            ended.append(list(map(Ended, messages, outputs)))
    return failure, ended


class Mismatch(NamedTuple):
    """A launch in which rank `odd` differs, and then one in which all agree."""

    launches: list  # by rank
    messages: list  # by rank: how the first launch must fail
    expect: list  # by rank: outputs of the second launch

    def check_outputs(self, outputs):
        for rank, expected in enumerate(self.expect):
            for name, values in expected.items():
                got = outputs[rank][name]
                assert np.ma.allequal(values, got), (rank, name)


def _mismatch(usual, other, odd, messages, expect):
    count = len(usual.values)
    # The ranks that were usual go on as the odd one was, so nothing of the failure may remain.
    first, second = (
        Binder(count, DEFAULT_CHIP).bind([request, other]) for request in (usual, other)
    )
    launches = [second if rank == odd else first for rank in range(count)]
    return Mismatch(launches, messages, expect)


# The kernel of most ranks, which have f16. Then the kernel and the dtype of the odd one.
LAYERED = {
    "dispatch-dtype": ("layered_dispatch", "layered_dispatch", asc.bf16),
    "dispatch-one-quantises": ("layered_dispatch", "layered_dispatch_int8", asc.f16),
    "dispatch-one-does-not": ("layered_dispatch_int8", "layered_dispatch", asc.f16),
    "combine-dtype": ("layered_combine", "layered_combine", asc.bf16),
    "combine-one-quantises": ("layered_combine", "layered_combine_int8", asc.f16),
    "combine-one-does-not": ("layered_combine_int8", "layered_combine", asc.f16),
}
OTHER_DTYPE = "the dtype is f16 on some ranks, but bf16 on others"
OTHER_ROWS = "some ranks quantise their rows, but others do not"


def layered(compiled, name, ranks=16, odd=9, cores=2):
    """Every rank fills its windows: each of its tokens goes to every server."""
    cases = example("common.layered_cases")
    combine_case = example("common.layered_combine_cases").combine_case

    def request(kernel, dtype):
        rng = np.random.default_rng(0)
        inputs = cases.random_inputs(rng, [2] * ranks, 8, ranks // 8, dtype=dtype)
        for own in inputs:
            own["expert_ids"] += np.arange(0, ranks, 8, np.int32)
        make = cases.dispatch_case if "dispatch" in kernel else combine_case
        case = make(inputs, 1, 2, "int8" in kernel)
        values = [own | case.dims for own in case.inputs]
        return (
            Request(compiled.variants(kernel), values, cores, case.expect),
            case.expect,
        )

    kernel, *of_odd = LAYERED[name]
    (usual, _), (other, expect) = request(kernel, asc.f16), request(*of_odd)
    message = OTHER_DTYPE if "dtype" in name else OTHER_ROWS
    return _mismatch(usual, other, odd, [message] * ranks, expect)


# By kernel: m and n on two ranks, and on the odd one.
PRODUCTS = {
    "matmul_all_reduce": [
        ((6, 4), (6, 5)),  # as many tiles, with other rows
        ((2, 600), (1, 600)),  # more tiles than a cube makes without waiting
        ((2, 4), (2, 1100)),
        ((0, 4), (3, 4)),
    ],
    "all_gather_matmul": [
        ((4, 4), (3, 4)),  # as many steps
        ((2, 4), (9, 4)),  # more steps than the window has sides
        ((9, 4), (0, 4)),
    ],
}


def product(compiled, kernel, sizes, odd_sizes, cubes=1, odd=1):
    def request(m, n):
        rng = np.random.default_rng(0)
        a, b = (rng.integers(-2, 3, each) for each in ((3, m, 5), (3, 5, n)))
        values = [{"a": np.float16(a[r]), "b": np.float16(b[r])} for r in range(3)]
        expect = [{"c": (a @ b).sum(axis=0)}] * 3
        if kernel == "all_gather_matmul":
            values = [own | {"chunk": 2} for own in values]
            expect = [{"c": a @ own} for own in b]
        return Request(compiled.variants(kernel), values, 2 * cubes), expect

    (usual, _), (other, expect) = request(*sizes), request(*odd_sizes)
    axis = int(sizes[0] == odd_sizes[0])
    messages = _differs("mn"[axis], sizes[axis], odd_sizes[axis], odd)
    return _mismatch(usual, other, odd, messages, expect)


# The tokens on two ranks, and on the odd one. A tile has 8.
BATCHES = [(5, 3), (2, 30), (30, 0)]


def norm(compiled, tokens, odd_tokens, odd=1):
    def request(count):
        x = np.random.default_rng(0).integers(-9, 9, (3, count, 16)).astype(np.float16)
        same = {
            "residual": x[0],
            "gamma": np.ones(16, "f2"),
            "eps": 1,
            "max_tokens": 30,
        }
        values = [{"x": own, **same} for own in x]
        expect = [{"residual": x[0] + x.sum(axis=0)}] * 3
        return Request(compiled.variants("all_reduce_norm"), values, 2), expect

    (usual, _), (other, expect) = request(tokens), request(odd_tokens)
    messages = _differs("tokens", tokens, odd_tokens, odd)
    return _mismatch(usual, other, odd, messages, expect)


def _differs(dim, usual, other, odd):
    pairs = ((other, usual) if rank == odd else (usual, other) for rank in range(3))
    return [f"{dim} is {a} on this rank, but {b} on another" for a, b in pairs]
