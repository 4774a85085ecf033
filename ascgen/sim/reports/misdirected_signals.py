"""After a deadlock, looks for the signal that was meant to end a wait, but went elsewhere."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ascgen.ir import nodes as n
from ascgen.ir.kernel_usage import reached
from ascgen.ir.walk import find
from ascgen.ops.table import effects_of
from ascgen.sim.memory.flag_history import Word
from ascgen.sim.memory.memory import Memory, WordRead
from ascgen.sim.ordering.access import Access
from ascgen.sim.site import OpSite


class Misdirected(NamedTuple):
    """A flag's write that ended no wait. A `repeated` one found its value there already.

    One that is `ahead` is on a word that cores do wait for, so a later wait may want it.
    """

    access: Access
    memory: Memory
    start: int
    stop: int
    repeated: bool = False
    ahead: bool = False

    @property
    def value(self) -> int:
        signed = not self.memory.dtype.name.startswith("u")
        data = self.memory.data[self.start : self.stop]
        return int.from_bytes(data, "little", signed=signed)


def likeliest(
    stuck: Sequence[WordRead], memories: Iterable[Memory], module: n.Module
) -> Misdirected | None:
    """A signal that would have ended one of the waits, had its rank, index or tensor been right."""
    found: dict[object, list[Misdirected]] = defaultdict(list)
    for memory in {*memories, *(each.memory for each in stuck)}:
        for signal in _misdirected(memory):
            for key in memory.rank, (memory.name, signal.start):
                found[key].append(signal)
    looped = _in_loops(module)
    ranked = []
    for read in stuck:
        own, word, wait = read.memory, read.word, read.wait
        peers = (each for each in own.peers or [own] if each.log)
        unused = not any(any(_flag_writes(each)) for each in peers)
        for signal in (*found[own.name, word.at], *found[own.rank]):
            if not (wait.accepts(signal.value) if wait else signal.value != word.value):
                continue
            if signal.memory.name != own.name:
                # Flags are often sent ahead, so there has to be some other sign.
                odd = unused or signal.repeated or not signal.memory.log
                if not (odd and effects_of(signal.access.site.stmt).signals):
                    continue
                if signal.access.agent is read.access.agent:
                    continue  # with both the flag and the rank wrong, it is too far off
                distance = 2 if signal.memory.log else 0
            elif signal.ahead:
                continue
            elif signal.memory is not own:
                distance = 1
            elif signal.repeated or id(read.access.site.stmt) not in looped:
                distance = 1
            else:
                continue  # the loop may yet come to that word
            order = signal.access.launch, signal.access.component, signal.access.tick
            ranked.append(((distance, order), signal))
    return min(ranked, key=lambda each: each[0])[1] if ranked else None


def _flag_writes(memory: Memory) -> Iterator[tuple[Access, int, int]]:
    if memory.shadow and not memory.dtype.is_float:
        for access, start, stop in memory.shadow.writers(0, len(memory.data)):
            site = access.site
            stores = isinstance(site, OpSite) and site.operands[0].element
            if effects_of(site.stmt).signals or (stores and memory.log):
                yield access, start, stop


def _misdirected(memory: Memory) -> Iterator[Misdirected]:
    for access, start, stop in _flag_writes(memory):
        words = memory.log.overlapping(start, stop) if memory.log else []
        if not any(_was_awaited(word, access.launch) for word in words):
            yield Misdirected(access, memory, start, stop)
            continue
        for change in (word.changes[-1] for word in words if word.changes):
            if change.write.access is access and change.after and not change.seen_by:
                repeated = not change.step
                yield Misdirected(access, memory, start, stop, repeated, not repeated)


def _was_awaited(word: Word, launch: int) -> bool:
    """Whether a core has looked at `word` since `launch` began. A poll leaves no wait."""
    launches = [waits[-1].access.launch for waits in word.waits.values()]
    return bool(word.parked) or max(launches, default=launch) >= launch


def _in_loops(module: n.Module) -> set[int]:
    """The ids of the statements that a loop repeats, itself or through helpers."""
    loops: list[n.For | n.While] = [*find(module, n.For), *find(module, n.While)]
    return {id(stmt) for loop in loops for stmt in reached(module, loop.body)}
