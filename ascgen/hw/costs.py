"""Where a family's parameters of the cost model differ from those of the default chip.

trace/costs.py lists the parameters, and docs/trace.md says where each value comes from.
"""

from __future__ import annotations

from ascgen.hw.arch import Family
from ascgen.hw.chips import A3, A5

FITTED, VENDOR, THIRD_PARTY, ASSUMED = "fitted", "vendor", "third party", "assumed"

# Each value comes with its origin.
FAMILY_COSTS: dict[Family, dict[str, tuple[float, str]]] = {
    A3: {"link_gbps": (196, THIRD_PARTY), "link_ns": (929, THIRD_PARTY)},
    A5: {
        "sync_cores_ns": (183.1, VENDOR),
        "access_cycles": (7.7, FITTED),
        "hbm_gbps": (1661, FITTED),
        "l2_gbps": (5200, VENDOR),
        "write_ns": (87.9, VENDOR),
        "copy_cycles": (39.3, FITTED),
        "link_gbps": (37.7, VENDOR),
        "link_ns": (428, VENDOR),
    },
}
