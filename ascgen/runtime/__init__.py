"""Plain sources that need no Jinja: the CPU build, the communicator and the support code.

A build copies a whole file below a banner, and pastes an `.inc` file into a generated header.
"""

from pathlib import Path

SOURCES = Path(__file__).resolve().parent
CPU_SOURCES = SOURCES / "cpu"
