"""One member for all dtype variants of a window, so that a template can name it."""

from __future__ import annotations

from collections import defaultdict

from ascgen.emit.names import Names
from ascgen.emit.plan import Plan


def shared_windows(plan: Plan, names: Names) -> dict[str, str]:
    """The member for each variant, by its name. It holds the address of the one that a launch uses."""
    variants = defaultdict(list)
    for window in plan.module.windows:
        name, ending = window.ref.name, f"_{window.ref.type.dtype.name}"
        if window.variable and name.endswith(ending):
            variants[name.removesuffix(ending)].append(window)
    return {
        window.ref.name: names.of(name, ("window", name))
        for name, own in variants.items()
        if len(own) > 1
        and all(
            sum(w in own for w in entry.usage.windows) <= 1 for entry in plan.entries
        )
        for window in own
    }
