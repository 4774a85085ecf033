"""Bugs from public Ascend kernels and compilers, cut down.

Each file in kernels/ is a diff: a line with `-` is in the failing kernel only, and a line with `+`
in its twin only. A comment that names a code marks a line at which such a report has to point.
F08, an overflow of the flags between cube and vector cores, cannot be written without cube cores.
"""

from pathlib import Path

from support import write_kernel

from ascgen.ir.diagnostics import CODES

KERNELS = Path(__file__).with_name("kernels")
NAMES = sorted(path.stem for path in KERNELS.glob("*.txt"))


def _write(folder, name, without, cases):
    lines = (KERNELS / f"{name}.txt").read_text("utf-8").splitlines()
    text = "".join(f"{line[1:]}\n" for line in lines if not line.startswith(without))
    return write_kernel(folder, text if cases else text[: text.rindex("\n@")])


def failing(folder, name, cases=True):
    return _write(folder, name, "+", cases)


def twin(folder, name, cases=True):
    return _write(folder, name, "-", cases)


def marked(path):
    """Each code and line that the comments name."""
    return {
        (word, number)
        for number, line in enumerate(path.read_text("utf-8").splitlines(), 1)
        for word in line.partition("  # ")[2].split()
        if word in CODES
    }


def errors(outcome):
    return [each for each in outcome.diagnostics if each.severity == "error"]


def pointed_at(diagnostics):
    """Each code with its main line and, where it has one, the other line of its pair."""
    return {(d.code, place.line) for d in diagnostics for place in (d, *d.related[:1])}


def shown(diagnostics):
    return "\n\n".join(map(str, diagnostics))


# The twins that are right, but that the static checker cannot prove, with what it suspects.
UNPROVED = {"F05": {("warning", "event-misuse")}, "F07": {("warning", "deadlock")}}


def only_unproved(name, outcome):
    found = {(each.severity, each.code) for each in outcome.diagnostics}
    return found == UNPROVED.get(name, set())
