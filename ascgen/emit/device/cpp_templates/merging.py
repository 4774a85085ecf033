"""Lines up the copies of a method: what they share, and the branches where they differ."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from ascgen.base.sequences import matches
from ascgen.emit.device.cpp_templates.lines import NUMBER, Part, Slot, Statement
from ascgen.emit.device.cpp_templates.tokens import AS, UNUSED, spaces_of

Blocks = Mapping[int, list[Statement]]  # by the number of each copy
_LONGEST_SEARCH = 200  # statements


@dataclass(eq=False)
class Column:
    """A token that differs. `values` has it for each copy that reaches the line."""

    kind: str
    values: dict[int, str]


@dataclass
class Line:
    cells: list[str | Column]
    body: list[Item] | None


@dataclass
class Common:
    comments: list[str]
    lines: list[Line]


@dataclass(eq=False)
class Branch:
    """`takes` says for each copy that gets here whether it has `then`, which alone has `words`."""

    takes: dict[int, bool]
    words: list[str]
    then: list[Item]
    otherwise: list[Item]


Item = Common | Branch


def common(copies: Mapping[int, Statement]) -> Common:
    """For statements of one shape."""
    first = next(iter(copies.values()))
    comments = list(first.comments)
    for each in copies.values():
        comments += [line for line in each.comments if line not in comments]
    parts = range(len(first.parts))
    lines = [_line({key: each.parts[i] for key, each in copies.items()}) for i in parts]
    return Common(comments, lines)


def items_in(block: list[Item]) -> Iterator[Item]:
    for item in block:
        yield item
        if isinstance(item, Branch):
            yield from items_in(item.then + item.otherwise)
        else:
            for line in item.lines:
                yield from items_in(line.body or [])


def _line(parts: Mapping[int, Part]) -> Line:
    cells: list[str | Column] = []
    for row in zip(*(part.slots for part in parts.values()), strict=True):
        slots = dict(zip(parts, row, strict=True))
        mark = f"{UNUSED} " if any(slot.unused for slot in row) else ""
        texts = {key: slot.text for key, slot in slots.items()}
        cells += [spaces_of(row[0].kind) + mark, _cell(row[0].kind.strip(), texts)]
        cells += _factors(slots)
    if next(iter(parts.values())).body is None:
        return Line(cells, None)
    return Line(cells, _block({key: part.body or [] for key, part in parts.items()}))


def _cell(kind: str, texts: dict[int, str]) -> str | Column:
    if len(set(texts.values())) == 1:
        return next(iter(texts.values()))
    return AS if kind == AS else Column(kind, texts)


def _factors(slots: Mapping[int, Slot]) -> Iterator[str | Column]:
    """A copy that lacks one has 1 there."""
    left = {key: list(slot.factors) for key, slot in slots.items()}
    while longest := max(left.values(), key=len):
        operator = longest[0][0]
        texts = {
            key: own.pop(0)[1] if own and own[0][0] == operator else "1"
            for key, own in left.items()
        }
        yield from (f" {operator} ", _cell(NUMBER, texts))


def _block(blocks: Blocks) -> list[Item]:
    items: list[Item] = []
    done = dict.fromkeys(blocks, 0)
    for places in _with_whole_scopes(blocks, _shared_places(blocks)):
        items += _branch({k: block[done[k] : places[k]] for k, block in blocks.items()})
        items.append(common({key: block[places[key]] for key, block in blocks.items()}))
        done = {key: place + 1 for key, place in places.items()}
    return items + _branch({key: block[done[key] :] for key, block in blocks.items()})


def _shared_places(blocks: Blocks) -> list[dict[int, int]]:
    """The statements that all blocks have, in order: the place of each in each block."""
    (first, model), *others = blocks.items()
    shared = [{first: place} for place in range(len(model))]
    for key, block in others:
        ours = [model[places[first]].shape for places in shared]
        pairs = matches(ours, [statement.shape for statement in block], _LONGEST_SEARCH)
        shared = [shared[i] | {key: j} for i, j in pairs]
    return shared


def _with_whole_scopes(
    blocks: Blocks, shared: list[dict[int, int]]
) -> Iterator[dict[int, int]]:
    """`shared` without what lies between a declaration in a branch and its last use."""
    if all(len(block) == len(shared) for block in blocks.values()):
        yield from shared
        return
    last_use = {
        key: {word: place for place, each in enumerate(block) for word in each.words}
        for key, block in blocks.items()
    }
    seen, reach = dict.fromkeys(blocks, 0), dict.fromkeys(blocks, -1)
    for places in shared:
        for key, block in blocks.items():
            for name in filter(
                None, (s.declares for s in block[seen[key] : places[key]])
            ):
                reach[key] = max(reach[key], last_use[key][name])
        is_free = all(places[key] > reach[key] for key in blocks)
        # A statement that is given up is looked at in the next round, as part of the branch.
        seen = {key: place + 1 if is_free else place for key, place in places.items()}
        if is_free:
            yield places


def _branch(blocks: Blocks) -> list[Item]:
    """For blocks that have nothing in common. Those that are least like the rest split off."""
    if not any(blocks.values()):
        return []
    starts = {tuple(block[0].comments) if block else () for block in blocks.values()}
    if len(starts) == 1 and (comments := starts.pop()):
        bare = {k: [replace(b[0], comments=[]), *b[1:]] for k, b in blocks.items()}
        return [Common(list(comments), []), *_branch(bare)]
    groups = defaultdict(list)
    for key, block in blocks.items():
        groups[tuple(statement.shape for statement in block)].append(key)

    def likeness(shapes: tuple[object, ...]) -> tuple[bool, int]:
        others = {shape for each in groups if each != shapes for shape in each}
        return bool(shapes), len(others.intersection(shapes))

    odd = groups[min(groups, key=likeness)]
    sides = [
        {k: b for k, b in blocks.items() if (k in odd) == s} for s in (True, False)
    ]
    otherwise, then = sorted(sides, key=lambda side: max(map(len, side.values())))
    known = set[str]().union(*(s.words for block in otherwise.values() for s in block))
    parts = (part for s in next(iter(then.values())) for part in s.parts)
    words = [
        slot.text for part in parts for slot in part.slots if slot.text not in known
    ]
    takes = {key: key in then for key in blocks}
    return [Branch(takes, words, _block(then), _block(otherwise))]
