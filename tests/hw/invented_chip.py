"""The ascgen command, with one more chip: it has a fifth pipe and a second local memory.

This adds entries to the tables of hw/ and ops/, and changes nothing else.
"""

import sys
from dataclasses import replace
from itertools import permutations

from ascgen.hw.arch import Chip, Family
from ascgen.hw.chips import CHIPS, DEFAULT_CHIP
from ascgen.hw.parts import MTE3, UB, Pipe, Space
from ascgen.ops.issuing import each_row
from ascgen.ops.moves import COPIES
from ascgen.ops.spec import Form

XFER = Pipe(9, "XFER")
PAD = Space("PAD", alignment=64)

known = DEFAULT_CHIP.arch
pipes = (*known.core.pipes, XFER)
core = replace(
    known.core,
    pipes=pipes,
    events=frozenset(permutations(pipes, 2)) - {(XFER, MTE3)},
    event_ids=12,
    memories={UB: 64 * 1024, PAD: 4096},
)
arch = replace(known, name="Invented", kinds=(core,), counter_mhz=100)
family = Family("AscendInvented", "Invented", arch, copy_granule=32)
CHIPS["AscendInvented"] = Chip("AscendInvented", family, cores=8, mhz=1000, l2_mib=16)
COPIES[UB, PAD] = Form(XFER, "ToPad({dst}, {src}, {extent})", issues=each_row("Copy"))
COPIES[PAD, UB] = Form(XFER, "FromPad({dst}, {src}, {extent})", issues=each_row("Copy"))

if __name__ == "__main__":
    from ascgen.cli.main import main

    sys.exit(main())
