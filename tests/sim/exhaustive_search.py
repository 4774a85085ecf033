"""Finds races by trying every order in which a tiny program's instructions can complete.

It has no clocks, and uses nothing of ascgen. S issues each actor's instructions in turn, to
queues that start their work in order and finish it in any order. Two accesses race if some
state has both in flight. A second search, over writes and waits alone, finds what waits can give.
A third finds what a load can see while writes land, granule by granule.
"""

import itertools
from dataclasses import dataclass


@dataclass(frozen=True)
class Step:
    """`kind` is work, set, wait, barrier or drain. A wait, or a load that polls, `needs` the step that `gives`."""

    text: str
    kind: str
    pipe: str = "S"
    reads: frozenset = frozenset()
    writes: frozenset = frozenset()
    gives: object = None
    needs: object = None
    holds_s: bool = False  # S issues nothing more until this is complete


def _can_run(actors, done, actor, index):
    step, steps = actors[actor][index], actors[actor]
    before = [steps[i] for i in range(index) if (actor, i) not in done]
    if any(each.holds_s for each in before):
        return False
    queue = [each for each in before if each.pipe == step.pipe]
    if any(each.kind in ("wait", "barrier") for each in queue):
        return False
    if step.kind in ("set", "barrier"):
        return not queue
    if step.kind == "drain":
        return not before
    if step.needs is not None:
        given = {actors[a][i].gives for a, i in done}
        return step.needs in given
    return True


def _conflict(a, b, same_actor):
    if same_actor and a.pipe == b.pipe == "S":
        return False
    return bool(a.writes & (b.reads | b.writes) or b.writes & a.reads)


def races(actors):
    """Each pair of (actor, index) that races."""
    everything = [(a, i) for a, steps in enumerate(actors) for i in range(len(steps))]
    found, seen, stack = set(), set(), [frozenset()]
    while stack:
        done = stack.pop()
        running = [
            each
            for each in everything
            if each not in done and _can_run(actors, done, *each)
        ]
        assert running or len(done) == len(everything), "the program hangs"
        for (a, i), (b, j) in itertools.combinations(running, 2):
            if _conflict(actors[a][i], actors[b][j], a == b):
                found.add(frozenset([(a, i), (b, j)]))
        for each in running:
            if (state := done | {each}) not in seen:
                seen.add(state)
                stack.append(state)
    return found


def outcomes(actors):
    """Each way in which the waits can end: for each actor, the values that its waits give.

    A step is ("set", word, value), ("add", word, value) or ("wait", word, least value).
    """
    start = (0,) * len(actors), frozenset(), ((),) * len(actors)
    found, seen, stack = set(), set(), [start]
    while stack:
        positions, memory, given = stack.pop()
        if all(at == len(steps) for at, steps in zip(positions, actors, strict=True)):
            found.add(given)
        for actor, (at, steps) in enumerate(zip(positions, actors, strict=True)):
            if at == len(steps):
                continue
            kind, word, number = steps[at]
            words, values = dict(memory), list(given)
            old = words.get(word, 0)
            if kind != "wait":
                words[word] = number + (old if kind == "add" else 0)
            elif old >= number:
                values[actor] += (old,)
            else:
                continue
            moved = (*positions[:actor], at + 1, *positions[actor + 1 :])
            if (state := (moved, frozenset(words.items()), tuple(values))) not in seen:
                seen.add(state)
                stack.append(state)
    return found


def sights(writers, size, granule):
    """Each row of `size` words that one load can see. It reads each granule at one moment.

    A writer is a list of writes, each complete before the next. A write is a list of parts that
    land in any order, and a part is a tuple of (word, value).
    """
    granules = range(0, size, granule)
    start = ((0, frozenset()),) * len(writers), (0,) * size, (None,) * len(granules)
    found, seen, stack = set(), set(), [start]
    while stack:
        progress, memory, read = stack.pop()
        if None not in read:
            found.add(sum(read, ()))
            continue
        moves = [
            (progress, memory, (*read[:i], memory[at : at + granule], *read[i + 1 :]))
            for i, at in enumerate(granules)
            if read[i] is None
        ]
        for who, (index, landed) in enumerate(progress):
            parts = writers[who][index] if index < len(writers[who]) else ()
            for part in set(parts) - landed:
                now = index, landed | {part}
                now = (index + 1, frozenset()) if len(now[1]) == len(parts) else now
                words = tuple(dict(part).get(at, old) for at, old in enumerate(memory))
                moves.append(
                    ((*progress[:who], now, *progress[who + 1 :]), words, read)
                )
        stack += (fresh := set(moves) - seen)
        seen |= fresh
    return found
