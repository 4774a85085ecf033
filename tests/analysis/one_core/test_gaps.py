"""Stores whose peer or row is a remainder, a quotient or an xor: which of them can meet."""

import os
import re

import numpy as np
import pytest
import random_peers as peers
from support import shared, write_kernel

from ascgen.analysis.verdicts import check_module
from ascgen.driver.loader import load
from ascgen.driver.running.targets import target
from ascgen.hw.chips import DEFAULT_CHIP
from ascgen.sim.launch import Binder
from ascgen.sim.request import Request

pytestmark = pytest.mark.slow

SEED = int(os.environ.get("ASCGEN_SEED", 0))

# Loops from the outside in, and then a store: its peer, its first row and its number of rows.
# A line has a choice in braces. With the first option no two stores meet, and with each other some do.
STORES = [
    "i in range({R|R + 1}); (me + i) % R, 0, 1",
    "i in range({1|0}, R + 1); (me - i) % R, 0, 1",
    "i in range({R - 1|R}, -1, -1); (me + R - i) % R, 0, 1",
    "i in range(asc.core(), {R|2 * R}, asc.CORES); (me + i) % R, 0, 1",
    "i in range(me, me + {R|R + 1}); i % R, 0, 1",
    "i in range(R); (me + {i|2 * i|i // 2|ids[i]}) % R, 0, 1",
    "i in range(R); (ids[{0|i}] - i) % R, 0, 1",
    "i in range(R // 2 + {0|1}); (me + 2 * i) % R, 0, 1",
    "i in range(R); ((me + i) % {R|M} + 1) % R, 0, 1",
    "i in range(R - {1|0}); (me + 1 + (me + i) % max(R - 1, 1)) % R, 0, 1",
    "i in range({4|5}); (me - i) % 4, 0, 1",
    "i in range(M + 2); (me + {5|3|2} * i) % 6, 0, 1",
    "i in range(R); {me ^ i|(me ^ i) // 2|i ^ i // 2 * 2|me & i}, 0, 1",
    "i in range({M|M + 1}); me // M * M + (me + i) % M, 0, 1",
    "s in range(R); i in range(M); s * {M|(M - 1)} + (me + i) % M, 0, 1",
    "s in range(R); i in range(M); (me + s) % R * {M|(M - 1)} + (me + i) % M, 0, 1",
    "t in range(M); i in range(R); (me + i) % R, {t|0|t // 2}, 1",
    "t in range(M); i in range(R); (me + t + i) % R, t * 2, {2|3}",
    "i in range(R); t in range(M); (me + i) % R, {t|t // 2}, 1",
    "k in range(R * M); (me + k) % R, k // {R|(R + 1)}, 1",
    "k in range(4 * M); (me - k) % 4, k // {4|5} * M, M",
    "k in range(R * M + {0|1}); (me + k // M) % R, k % M, 1",
    "i in range(R); me, (me + i) % R * M, {M|M + 1}",
    "i in range(R); t in range({M|M + 1}); me, (me + i) % R * M + t, 1",
    "i in range(R); t in range(M); me, t * {R|(R - 1)} + (me + i) % R, 1",
    "i in range(R); me, (me ^ i) * 4, {4|5}",
]
# The last store is to this rank's own window.
THEN_LOCAL = [
    "i in range({1|0}, R); (me + i) % R, 0, 1",
    "i in range(R - {1|0}); (me - 1 - i) % R, 0, 1",
    "i in range({1|0}, R); me ^ i, 0, 1",
]


def options(line):
    before, choice, after = re.split("[{}]", line)
    return [before + each + after for each in choice.split("|")]


def body(line, last=""):
    *loops, store = line.split("; ")
    lines = [*(f"for {each}:" for each in loops), f"put(src, {store})"]
    return "".join(f"{'    ' * i}{each}\n" for i, each in enumerate(lines)) + last


BODIES = [
    [body(each, last) for each in options(line)]
    for lines, last in ((STORES, ""), (THEN_LOCAL, "put(src, me, 0, 1)\n"))
    for line in lines
]
APART = [first for first, *_ in BODIES]
NEAR_MISSES = [each for _, *others in BODIES for each in others]


def loaded(folder, bodies, sync="manual"):
    """The kernel `k3` has the body at index 3. Each has its own helper, for its own sync."""
    declarations, helper = peers.HEAD.split("@asc.func")
    kernels = (
        f"\n@asc.func{helper}{peers.kernel(f'k{i}', each, sync)}".replace(
            "put(", f"put{i}("
        )
        for i, each in enumerate(bodies)
    )
    return load(str(write_kernel(folder, declarations + "".join(kernels))))


def reports(compiled, name, ranks, m):
    request = Request(compiled.variants(name), [peers.inputs(m)] * ranks)
    launches = Binder(ranks, DEFAULT_CHIP).bind([request])
    found, _ = target(compiled, "sim", DEFAULT_CHIP).run(launches, lambda *_: None)
    return [diagnostic for diagnostic, _ in found]


def test_stores_that_cannot_meet_are_proved_apart_and_get_no_barrier(tmp_path):
    with loaded(tmp_path, APART) as compiled:
        verdicts, _ = check_module(compiled.module)
    for each, verdict in zip(APART, verdicts.values(), strict=True):
        assert verdict.proved and not peers.collision(each), each
    with loaded(tmp_path, APART, "auto") as compiled:
        assert "Added" not in compiled.text and "because" not in compiled.text


@pytest.mark.parametrize("count, barriers", [(4, 0), (5, 1)])
def test_a_peer_may_also_pick_the_part_of_a_buffer(tmp_path, count, barriers):
    source = f"""
        for i in range({count}):
            peer = (me + i) % 4
            asc.copy(W.at(peer)[me, asc.core(), :8], src.reshape(4, 8)[peer])
        """
    with loaded(tmp_path, [source], "auto") as compiled:
        assert compiled.text.count("barrier MTE3") == barriers


def check_collisions(folder, bodies):
    """A run shows the race that the analysis suspects, and auto sync prevents it."""
    sizes = [peers.collision(each) for each in bodies]
    assert all(sizes), bodies[sizes.index(None)]
    with loaded(folder, bodies) as compiled:
        verdicts, _ = check_module(compiled.module)
        for (name, verdict), each, at in zip(
            verdicts.items(), bodies, sizes, strict=True
        ):
            found = reports(compiled, name, *at)
            assert {d.code for d in found} == {"pipe-race"}, each
            assert all(map(verdict.foresees, found)), each
    with loaded(folder, bodies, "auto") as compiled:
        for name, each, at in zip(verdicts, bodies, sizes, strict=True):
            assert not reports(compiled, name, *at), each


def test_each_near_miss_is_suspected_and_ordered(tmp_path):
    check_collisions(tmp_path, NEAR_MISSES)


def test_random_stores_are_proved_apart_only_if_they_are(tmp_path):
    rng = np.random.default_rng([SEED, 4])
    bodies = [peers.body(rng) for _ in range(60)]
    with loaded(tmp_path, bodies) as compiled:
        verdicts, _ = check_module(compiled.module)
        proved = {
            k: b for b, k in zip(bodies, verdicts, strict=True) if verdicts[k].proved
        }
        for name, each in proved.items():
            assert not peers.collision(each) and not reports(compiled, name, 5, 3), each
    colliding = list(filter(peers.collision, bodies[:20]))
    check_collisions(tmp_path, colliding)
    assert len(proved) >= 4 and len(colliding) >= 4


def test_a_row_goes_to_all_ranks_with_the_sync_that_one_would_write():
    with load(str(shared("cases", "tiles", "auto_fanout.py"))) as compiled:
        assert "barrier " not in compiled.text.split("\nkernel", 1)[1]
        assert compiled.text.count("sync MTE2 -> MTE3") == 3
        assert all(each.proved for each in check_module(compiled.module)[0].values())
