"""Runs the LALR tables that Lark made of the grammar, without importing Lark.

It reads the text that ascgen has just printed, several times as fast, since it keeps no positions
and explains no error. Whatever it cannot read goes to Lark itself.
"""

from __future__ import annotations

import re
import sys
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    import lark

VERSION = 1

_NONE = -1  # the place of an optional part that is left out
# What it reduces to, the name of its tree, its length, whether a single child stands for the tree,
# and for each child: its place, and whether its own children are spliced in.
_Rule = tuple[str, str, int, bool, list[tuple[int, bool]]]


class Tables(NamedTuple):
    """An action is the next state, or else `~i` to reduce by rule i. All of it can be marshalled."""

    pattern: str
    words: dict[str, str]  # the terminal of each keyword and sign
    actions: list[dict[str, int]]
    rules: list[_Rule]
    start: int
    end: int


class Unreadable(Exception):
    """The text is wrong, or a position is needed."""


class Token(str):
    type: str

    @property
    def end_line(self) -> int:
        raise Unreadable

    line = column = end_column = end_line


class Tree:
    __slots__ = ("data", "children")

    def __init__(self, data: str, children: list[Any]) -> None:
        self.data, self.children = data, children

    @property
    def meta(self) -> Any:
        raise Unreadable


def tables_of(parser: lark.Lark) -> Tables:
    words, patterns = {}, []
    for terminal in sorted(parser.terminals, key=lambda each: -each.priority):
        if terminal.pattern.type == "str":
            words[str(terminal.pattern.value)] = _plain(terminal.name)
        else:
            patterns.append(f"(?P<{terminal.name}>{terminal.pattern.to_regexp()})")
    signs = sorted((w for w in words if not w.isidentifier()), key=len, reverse=True)
    patterns.append(f"(?P<sign>{'|'.join(map(re.escape, signs))}|.)")
    table = parser.parse_interactive("").parser_state.parse_conf
    numbers = {rule: index for index, rule in enumerate(parser.rules)}
    actions = [
        {
            _plain(symbol): to if isinstance(to, int) else ~numbers[to]
            for symbol, (_, to) in table.states[state].items()
        }
        for state in range(len(table.states))
    ]
    rules = list(map(_rule, parser.rules))
    pattern = f" *(?:{'|'.join(patterns)})"
    return Tables(pattern, words, actions, rules, table.start_state, table.end_state)


def _rule(rule: Any) -> _Rule:
    options, symbols = rule.options, enumerate(rule.expansion)
    children = []
    for left_out in options.empty_indices or [False] * len(rule.expansion):
        if left_out:
            children.append((_NONE, False))
            continue
        place, symbol = next(symbols)
        if not symbol.is_term:
            children.append((place, symbol.name.startswith("_")))
        elif options.keep_all_tokens or not symbol.filter_out:
            children.append((place, False))
    name = rule.alias or options.template_source or rule.origin.name
    collapses = bool(options.expand1 and not rule.alias)
    symbol = _plain(rule.origin.name)
    return symbol, _plain(name), len(rule.expansion), collapses, children


def _plain(name: str) -> str:
    """Lark's names may be tokens. Interned, they are stored once and compare quickly."""
    return sys.intern("".join(name))


def read(tables: Tables, text: str) -> Tree:
    """The tree that Lark would give."""
    pattern, words, actions, rules, start, end = tables
    states, state = [start], start
    values: list[Any] = []
    for found in [*re.finditer(pattern, text), None]:
        kind = found.lastgroup or "" if found else "$END"
        token = Token(found[kind] if found else "")
        # A keyword is a name wherever the grammar has no use for the keyword.
        if (word := words.get(token)) in actions[state]:
            kind = word
        token.type = kind
        while (action := actions[state].get(kind)) is not None and action < 0:
            symbol, name, length, collapses, places = rules[~action]
            if not (collapses and length == 1 and places == [(0, False)]):
                first = len(values) - length
                children = _children(values, first, places)
                single = collapses and len(children) == 1
                values[first:] = [children[0] if single else Tree(name, children)]
            del states[len(states) - length :]
            states.append(state := actions[states[-1]][symbol])
            if state == end and not found:
                tree: Tree = values[0]
                return tree
        if action is None:
            break
        states.append(state := action)
        values.append(token)
    raise Unreadable


def _children(values: list[Any], first: int, places: list[tuple[int, bool]]) -> Any:
    children: list[Any] = []
    for place, spliced in places:
        if not spliced:
            children.append(None if place == _NONE else values[first + place])
        elif children:
            children += values[first + place].children
        else:  # a long repetition grows in place
            children = values[first + place].children
    return children
