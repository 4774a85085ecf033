"""The output does not depend on the version of Python, on its options, or on its hash seed.

The texts that are expected here are the same for all Pythons, so one Python can test them.
"""

import os
import sys
from pathlib import Path

import pytest
from cli.calling import ascgen, succeed, tree
from support import EXAMPLES

from ascgen.base.characters import is_plain, plain_repr

# From Unicode 14, 15, 15.1 and 16, and one that no version has yet.
NEW = "\U0001fae0\U0001fae8\u2ffc\U0001fae9\U00050000"
SOURCE = f'''\
"""Copies {NEW}.

    y[0] = f
"""
import enum
import ascgen as asc

MODE = enum.IntEnum("Mode", "FAST").FAST
NAME = "{NEW}"

@asc.kernel(cores=1)
def k(f: asc.i32, y: asc.Out[asc.i32, 1]):
    """Stores f.

    \u3000wide
    \u3000\u3000wider
    """
    # {"word " * 20}{NEW} well-known
    y[0] = f
    if __debug__:
        y[0] = 7
    asc.require(f > 0, f"{{NAME!r}} {{(NAME,)}} {{MODE}}")
    asc.require(f < 0x10 and NAME != "#{NEW}")
    asc.require(
        f != 2  # why not
        and min(
            f, 9
        ) != 3
    )

(k
 .operator("Mine"))
'''


@pytest.fixture
def source():
    Path("k.py").write_text(SOURCE, "utf-8")
    return "k.py"


def test_docstrings_keep_their_margins_and_new_characters(source):
    lines = [line.strip() for line in ascgen("ir", source).out.splitlines()]
    assert [line for line in lines if line.startswith("doc ")] == [
        f'doc "Copies {NEW}."',
        'doc ""',
        'doc "    y[0] = f"',
        'doc "Stores f."',
        'doc ""',
        r'doc "\u3000wide"',
        r'doc "\u3000\u3000wider"',
    ]


def test_comments_keep_new_characters_and_break_only_at_spaces(source):
    assert ascgen("build", "--static", source).status == 0
    text = Path("generated/k/k_kernel.cpp").read_text("utf-8")
    assert f"// Copies {NEW}.\n//\n//     y[0] = f\n" in text
    assert f"word {NEW}\n        // well-known\n" in text


def test_messages_are_as_they_are_written(source):
    text = ascgen("ir", source).out
    assert f"\"'{NEW}' ('{NEW}',) 1\"" in text
    assert f'"f < 0x10 and NAME != \\"#{NEW}\\" is false"' in text
    assert '"f != 2 and min(f, 9) != 3 is false"' in text


def test_a_call_over_several_lines_is_on_its_first(source):
    line = SOURCE.split("\n").index("(k") + 1
    assert f"operator k {{  @{line}\n" in ascgen("ir", source).out


@pytest.mark.parametrize("char", "\0\t\x7f\x85\xa0\u061c\u2028\u202e\u2066\ud800\ufeff")
def test_controls_are_not_plain(char):
    assert not is_plain(f"长 {char}")
    assert plain_repr(f"长\\x41{char}") == repr(f"长\\x41{char}")


@pytest.mark.slow
def test_optimizing_and_the_hash_seed_change_nothing(source):
    files = source, EXAMPLES / "kv_shuffle.py", EXAMPLES / "queue_model.py"
    for seed, options in enumerate([[], ["-OO"]]):
        command = sys.executable, *options, "-m", "ascgen", "build", "--static"
        env = os.environ | {"PYTHONHASHSEED": str(seed)}
        succeed(*command, *files, "-o", seed, env=env)
    assert tree("0") == tree("1")
    assert b"store y[0] = 7" in tree("1")["k/k.ir"]
