"""After a deadlock, looks for the signal that was meant to end a wait, but went elsewhere."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ascgen.ir import nodes as n
from ascgen.ir.walk import find, statements
from ascgen.sim.clocks import LANES, Access, Agent, Site
from ascgen.sim.memory import Memory
from ascgen.sim.words import Wait, Word

_SIGNALS = "signal", "rdma_signal"


class Stray(NamedTuple):
    """A flag's write that ended no wait. A `repeated` one found its value there already.

    One that is `ahead` is on a word that cores do wait for, so a later wait may want it.
    """

    access: Access
    start: int
    stop: int
    repeated: bool = False
    ahead: bool = False

    @property
    def memory(self) -> Memory:
        memory: Memory = self.access[3]
        return memory

    @property
    def value(self) -> int:
        signed = not self.memory.dtype.name.startswith("u")
        data = self.memory.data[self.start : self.stop]
        return int.from_bytes(data, "little", signed=signed)


class Stuck(NamedTuple):
    """A word that a core waits for. One that it only polls has no `wait`."""

    agent: Agent
    site: Site
    word: Word
    wait: Wait | None


def likeliest(
    stuck: Sequence[Stuck], memories: Iterable[Memory], module: n.Module
) -> Stray | None:
    """A stray that would have ended one of the waits, had its rank, index or tensor been right."""
    strays: dict[object, list[Stray]] = defaultdict(list)
    for memory in {*memories, *(each.word.memory for each in stuck)}:
        for stray in _strays(memory):
            for key in memory.rank, (memory.name, stray.start):
                strays[key].append(stray)
    looped = _in_loops(module)
    ranked = []
    for agent, site, word, wait in stuck:
        own = word.memory
        peers = (each for each in own.peers or [own] if each.watch)
        unused = not any(any(_flag_writes(each)) for each in peers)
        for stray in (*strays[own.name, word.at], *strays[own.rank]):
            if not (wait.accepts(stray.value) if wait else stray.value != word.value):
                continue
            if stray.memory.name != own.name:
                # Flags are often sent ahead, so there has to be some other sign.
                odd = unused or stray.repeated or not stray.memory.watch
                if not (odd and _operation(stray.access) in _SIGNALS):
                    continue
                if stray.access[0] // LANES == agent.base // LANES:
                    continue  # with both the flag and the rank wrong, it is too far off
                distance = 2 if stray.memory.watch else 0
            elif stray.ahead:
                continue
            elif stray.memory is not own:
                distance = 1
            elif stray.repeated or id(site.stmt) not in looped:
                distance = 1
            else:
                continue  # the loop may yet come to that word
            order = stray.access[4], stray.access[0], stray.access[1]
            ranked.append(((distance, order), stray))
    return min(ranked, key=lambda each: each[0])[1] if ranked else None


def _operation(access: Access) -> str:
    return stmt.name if isinstance(stmt := access[2].stmt, n.Op) else ""


def _flag_writes(memory: Memory) -> Iterator[tuple[Access, int, int]]:
    if memory.shadow and not memory.dtype.is_float:
        for access, start, stop in memory.shadow.writers(0, len(memory.data)):
            name = _operation(access)
            if name in _SIGNALS or (name == "store" and memory.watch):
                yield access, start, stop


def _strays(memory: Memory) -> Iterator[Stray]:
    for access, start, stop in _flag_writes(memory):
        words = memory.watch.overlapping(start, stop) if memory.watch else []
        if not any(_is_watched(word, access[4]) for word in words):
            yield Stray(access, start, stop)
            continue
        for change in (word.changes[-1] for word in words if word.changes):
            if change.write.access is access and change.after and not change.seen_by:
                yield Stray(access, start, stop, not change.step, bool(change.step))


def _is_watched(word: Word, launch: int) -> bool:
    """Whether a core has looked at `word` since `launch` began. A poll leaves no wait."""
    launches = [waits[-1].access[4] for waits in word.waits.values()]
    return bool(word.parked) or max(launches, default=launch) >= launch


def _in_loops(module: n.Module) -> set[int]:
    """The ids of the statements that a loop repeats, itself or through helpers."""
    loops: list[n.For | n.While] = [*find(module, n.For), *find(module, n.While)]
    blocks, called, found = [loop.body for loop in loops], set(), set()
    for block in blocks:
        for stmt in statements(block):
            found.add(id(stmt))
            if isinstance(stmt, n.Call) and stmt.name not in called:
                called.add(stmt.name)
                blocks.append(module.helper(stmt.name).body)
    return found
