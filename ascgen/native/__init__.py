"""Builds and runs emitted code, for the CPU or the NPU. It shares no code with the interpreter."""

from pathlib import Path

CPU_SOURCES = Path(__file__).resolve().parent / "cpu"


class NativeError(Exception):
    """This machine cannot build or start the code."""
