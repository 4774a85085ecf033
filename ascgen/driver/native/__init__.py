"""Builds and starts emitted code, for the CPU or the NPU. It shares no code with the interpreter."""


class NativeError(Exception):
    """This machine cannot build or start the code."""
