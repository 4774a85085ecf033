"""Which pipe uses which tensor in each statement of a loop, going by names alone.

Two names may hide the same bytes, so this only tells what is worth trying. It proves nothing.
"""

from __future__ import annotations

from collections import ChainMap, Counter
from collections.abc import Iterator, Mapping, MutableMapping
from typing import NamedTuple

from ascgen.hw.parts import GM, MTE1, M, Pipe, S, V
from ascgen.ir import nodes as n
from ascgen.ir.views import root, view_type
from ascgen.ir.walk import find, head, remembered, statements
from ascgen.ops.spec import Use
from ascgen.ops.table import OPS, effects_of, form_of, operand_views


class Touch(NamedTuple):
    pipe: Pipe
    tensor: str
    writes: bool = False


# S waits whatever the tensors: for an operation's value, to send a signal, or for room in a queue.
STALL = Touch(S, "")
# With their barriers and sync, so many operations may fill a pipe's queue. The vendor does not give
# its depth, and a load that goes ahead without need costs only a test.
_FILLS_QUEUE = 8
_LOCAL_PIPES = V, MTE1, M  # they do not reach GM


def is_load(stmt: n.Stmt) -> bool:
    """Whether it copies from GM to a local memory, and does not poll."""
    effects = effects_of(stmt)
    if not isinstance(stmt, n.Op) or not effects.copies or effects.polls:
        return False
    dst, *_, src = (view_type(view).space for _, view in operand_views(stmt))
    return dst.is_local and src is GM


class Touches:
    def __init__(self, module: n.Module) -> None:
        self._module = module
        self._of_helper: dict[str, list[Touch]] = {}
        self._queued_by_helper: dict[str, Counter[Pipe]] = {}

    def of_loop(self, function: n.Function, loop: n.For) -> list[list[Touch]]:
        """For each statement of its body, in the order in which they first happen."""
        tensors = ChainMap({}, _tensors(function))
        _add_views(tensors, loop)  # another block may have views of the same names
        found, queued = [], Counter[Pipe]()
        for stmt in loop.body:
            found.append(self._of_block((stmt,), tensors))
            queued += self._queued((stmt,))
            if max(queued.values(), default=0) >= _FILLS_QUEUE:
                found[-1].append(STALL)
        return found

    def _queued(self, block: n.Block) -> Counter[Pipe]:
        """About how many operations it gives each pipe, without the loads."""
        count = Counter[Pipe]()
        for stmt in block:
            match stmt:
                case n.Op() if not is_load(stmt):
                    if (pipe := form_of(stmt, self._module.arch).pipe) is not S:
                        count[pipe] += 1
                case n.If():
                    count += self._queued(stmt.then) | self._queued(stmt.otherwise)
                case n.For() | n.While():
                    # Rows of a tile are many. Stores, as to each peer, are few and slow.
                    count += (inner := self._queued(stmt.body))
                    count.update({p: _FILLS_QUEUE for p in _LOCAL_PIPES if inner[p]})
                case n.Call(name):
                    if name not in self._queued_by_helper:
                        body = self._module.helper(name).body
                        self._queued_by_helper[name] = self._queued(body)
                    count += self._queued_by_helper[name]
        return count

    def _of_block(self, block: n.Block, tensors: Mapping[str, str]) -> list[Touch]:
        found = (each for stmt in statements(block) for each in self._of_head(stmt))
        named = (t._replace(tensor=tensors.get(t.tensor, t.tensor)) for t in found)
        return list(dict.fromkeys(named))

    def _of_head(self, stmt: n.Stmt) -> Iterator[Touch]:
        for load in find(head(stmt), n.Load):
            yield Touch(S, root(load.view).name)
        if isinstance(stmt, n.Store):
            yield Touch(S, root(stmt.view).name, writes=True)
        elif isinstance(stmt, n.Call):
            yield from self._of_call(stmt)
        elif isinstance(stmt, n.Op):
            spec, pipe = OPS[stmt.name], form_of(stmt, self._module.arch).pipe
            for operand, view in operand_views(stmt):
                yield Touch(pipe, root(view).name, operand.use is Use.WRITE)
            announces = spec.effects.signals or spec.effects.posted
            if announces if pipe is S else stmt.target:
                yield STALL

    def _of_call(self, call: n.Call) -> Iterator[Touch]:
        helper = self._module.helper(call.name)
        if call.name not in self._of_helper:
            tensors = {
                each.ref.name: f"{call.name}.{each.ref.name}"
                for each in find(helper, n.Buffer)
            }
            views = _tensors(helper)
            tensors |= {name: tensors.get(each, each) for name, each in views.items()}
            self._of_helper[call.name] = self._of_block(helper.body, tensors)
        given = {
            param.name: root(arg).name
            for param, arg in zip(helper.params, call.args, strict=True)
            if isinstance(arg, n.View)
        }
        for touch in self._of_helper[call.name]:
            yield touch._replace(tensor=given.get(touch.tensor, touch.tensor))


@remembered
def _tensors(function: n.Function) -> dict[str, str]:
    """The tensor that each view is part of."""
    _add_views(found := dict[str, str](), function)
    return found


def _add_views(tensors: MutableMapping[str, str], code: object) -> None:
    for each in find(code, n.NameView):
        base = root(each.view).name
        tensors[each.ref.name] = tensors.get(base, base)
