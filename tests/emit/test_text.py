"""Comments and strings stay in their place."""

import re

from ascgen.emit import text


def test_a_comment_cannot_reach_the_next_line():
    assert text.comment("a\\\nb ??/\rc\u2028d") == ["// a\\.", "// b ?? / c d"]
    long = text.wrap("// " + "word\\ " * 60 + "\n").splitlines()
    assert len(long) > 1 and all(re.fullmatch(r"// .*[^\\]", line) for line in long)


def test_a_string_holds_only_plain_ascii():
    assert text.string('"é"\n\\??/') == r'"\"\303\251\"\012\\\?\?/"'


def test_wrapping_never_breaks_inside_a_string():
    literal = '"' + "a, (b " * 12 + '"'
    wrapped = text.wrap(f"    Call({literal}, {literal}, {literal});\n")
    assert wrapped.count(literal) == 3 and wrapped.count("\n") == 3
