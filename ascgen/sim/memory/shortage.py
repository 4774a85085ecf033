"""The error for a launch that this machine cannot hold. It says nothing about the kernel."""

from __future__ import annotations

from ascgen.ir.diagnostics import Diagnostic, Invalid

_ADVICE = "use smaller sizes, or fewer ranks or cores"


def out_of_memory(message: str) -> Invalid:
    return Invalid(message, _ADVICE, "requirement")


def is_out_of_memory(diagnostic: Diagnostic) -> bool:
    return diagnostic.help == _ADVICE
