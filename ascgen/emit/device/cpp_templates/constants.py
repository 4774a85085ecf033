"""What the constant arguments of a helper's copies can explain, and the names that they give."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ascgen.emit.device.cpp_templates.lines import NUMBER, TRUTH

# The texts of each copy's arguments, by name.
Constants = Mapping[int, Mapping[str, str]]

_OFF = {"False", "None"}


class Reason(NamedTuple):
    """A template parameter, and a test of it with {} for its name."""

    kind: str
    name: str
    values: dict[int, str]
    test: str = "{}"


def numbers(constants: Constants) -> Iterator[Reason]:
    """The arguments that a parameter of type int32_t can stand for."""
    for name, texts in _by_name(constants):
        if all(re.fullmatch(r"[0-9]{1,9}", text) for text in texts.values()):
            yield Reason(NUMBER, _constant_name(name), texts)


def reason_for(truths: Mapping[int, bool], constants: Constants) -> Reason | None:
    """An argument whose value says which of the copies `truths` holds for."""
    whole = {each.name: each for each in numbers(constants)}
    for name, texts in _by_name(constants):
        yes, no = ({texts[k] for k in truths if truths[k] == s} for s in (True, False))
        if yes & no or min(len(yes), len(no)) != 1:
            continue
        holds = len(yes) == 1 and not (len(no) == 1 and no <= _OFF)
        [text] = yes if holds else no
        if number := whole.get(_constant_name(name)):
            return number._replace(test=f"{{}} {'==' if holds else '!='} {text}")
        # The parameter is true where the argument is on.
        if text in _OFF or text == "True":
            is_on = {key: own not in _OFF for key, own in texts.items()}
            if len({is_on[key] == truths[key] for key in truths}) == 1:
                same = all(is_on[key] == truths[key] for key in truths)
                return _truth(name, is_on, same)
        matches = {key: own == text for key, own in texts.items()}
        return _truth(f"{name}_is_{text}", matches, holds)
    return None


def difference(own: list[int], constants: Constants) -> str | None:
    """Words for what sets these copies apart from the others."""
    for name, texts in _by_name(constants):
        ours = dict.fromkeys(texts[key] for key in own)
        if ours.keys().isdisjoint(texts[k] for k in texts if k not in own):
            spelled = {
                "True": name,
                "": name,
                "False": f"no_{name}",
                "None": f"no_{name}",
            }
            text = "_".join(ours)
            return _constant_name(spelled.get(text, f"{name}_{text}")).lower()
    return None


def _by_name(constants: Constants) -> Iterator[tuple[str, dict[int, str]]]:
    """A copy that takes the argument at run time has an empty text."""
    names = dict.fromkeys(name for each in constants.values() for name in each)
    texts = {
        name: {key: each.get(name, "") for key, each in constants.items()}
        for name in names
    }
    # A number may fit by chance, so what is on or off comes first.
    return iter(
        sorted(texts.items(), key=lambda each: _OFF.isdisjoint(each[1].values()))
    )


def _truth(name: str, truths: Mapping[int, bool], holds: bool) -> Reason:
    texts = {key: str(truth).lower() for key, truth in truths.items()}
    return Reason(TRUTH, _constant_name(name), texts, "{}" if holds else "!{}")


def _constant_name(words: str) -> str:
    words = words[:40].replace("_-", "_minus_")
    return re.sub(r"[\W_]+", "_", words).strip("_").upper() or "VALUE"
