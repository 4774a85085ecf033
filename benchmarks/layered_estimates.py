"""The layered MoE kernels in the cost model, against the time that their bytes need.

`python -m benchmarks.layered_estimates dispatch 16 128` prints one figure.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ascgen.emit.transports.table import HCCL
from benchmarks.estimates import COSTS, estimated_us
from benchmarks.measure import Figure, example
from benchmarks.report import line

Array = np.ndarray[Any, Any]
LANES, CORES, H, TOPK, EXPERTS = 8, 48, 7168, 8, 256
ROW_BYTES = 2 * H


class Traffic(NamedTuple):
    """The rows that must move."""

    links: Array  # [relay, rank]: between a relay and another rank of its server
    network: Array  # [rank, relay]: between a token's rank and a relay
    hbm: Array  # [rank]: its input and its output

    def bound_us(self) -> float:
        """The time of the busiest link, direction of a NIC, or HBM."""
        nic = max(self.network.sum(axis=0).max(), self.network.sum(axis=1).max())
        ns_per_byte = max(
            self.links.max() / COSTS.link_gbps,
            nic / COSTS.rdma_gbps,
            self.hbm.max() / COSTS.hbm_gbps,
        )
        return float(ns_per_byte * ROW_BYTES / 1000)


def traffic(ids: Array, experts: int, row_for_each_route: bool) -> Traffic:
    """`ids` is [rank, token, k], and a rank has `experts` experts.

    A token, or its sum, crosses the network once for each other server that has one of its
    experts. Within that server, dispatch moves it once to each rank that needs it. Combine
    moves the row of each route, because the relay adds them in a fixed order.
    """
    ranks, bs, _ = ids.shape
    routes = (ids[..., None] // experts == np.arange(ranks)).sum(axis=2)
    rows = (routes if row_for_each_route else routes > 0).sum(axis=1)
    tokens = routes.reshape(ranks, bs, -1, LANES).any(axis=3).sum(axis=1)
    links, network = np.zeros((2, ranks, ranks), int)
    for source, rank in np.ndindex(ranks, ranks):
        server = rank // LANES
        relay = server * LANES + source % LANES
        if relay != rank:
            links[relay, rank] += rows[source, rank]
        if relay != source:
            network[source, relay] = tokens[source, server]
    return Traffic(links, network, bs + routes.sum(axis=(0, 1)))


def _even_routes(ranks: int, bs: int) -> Array:
    choices = np.random.default_rng(0).random((ranks, bs, EXPERTS)).argsort()
    return choices[..., :TOPK].astype(np.int32)


def _tokens(ids: Array, h: int) -> list[dict[str, Any]]:
    x, scales = np.zeros((ids.shape[1], h), "f2"), np.ones(ids.shape[1:], "f4")
    shared = {"x": x, "expert_scales": scales, "expert_token_nums_type": 1}
    return [shared | {"expert_ids": own} for own in ids]


def _dispatch_inputs(ids: Array) -> list[dict[str, Any]]:
    return [own | {"experts_per_rank": EXPERTS // len(ids)} for own in _tokens(ids, H)]


def _combine_inputs(ids: Array) -> list[dict[str, Any]]:
    """The tables are those of the NumPy reference, and do not depend on `h`."""
    ranks, bs, _ = ids.shape
    experts = EXPERTS // ranks
    reference = example("common.layered_reference")
    dispatched = reference.dispatch(_tokens(ids, 1), experts, bs)
    expand_x = np.zeros((len(dispatched[0]["expand_x"]), H), np.float16)
    return [
        {
            "expand_x": expand_x,
            "ep_send_counts": own["ep_recv_counts"],
            "expand_scales": own["expand_scales"],
            "experts_per_rank": experts,
            "bs": bs,
            "topk": TOPK,
        }
        for own in dispatched
    ]


_INPUTS: Mapping[str, Callable[[Array], list[dict[str, Any]]]] = {
    "dispatch": _dispatch_inputs,
    "combine": _combine_inputs,
}


def against_bound(
    name: str, ranks: int, bs: int, at_most: float | None = None
) -> Figure:
    ids = _even_routes(ranks, bs)
    kernel = getattr(example("layered_moe"), f"layered_{name}")
    us = estimated_us(kernel, _INPUTS[name](ids), CORES, transport=HCCL)
    bound = traffic(ids, EXPERTS // ranks, name == "combine").bound_us()
    what = f"estimated time of layered {name}, {ranks} ranks, bs {bs}"
    return Figure(what, us / bound, "x", f"{us:.1f} us against {bound:.1f} us", at_most)


def _at_each_size(name: str, bs: int, at_most: float) -> list[Figure]:
    """The target is for 16 ranks."""
    larger = (against_bound(name, ranks, bs) for ranks in (32, 64))
    return [against_bound(name, 16, bs, at_most), *larger]


def dispatch() -> list[Figure]:
    return _at_each_size("dispatch", 128, 1.6) + _at_each_size("dispatch", 16, 3)


def combine() -> list[Figure]:
    return _at_each_size("combine", 128, 1.6)


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.layered_estimates")
    parser.add_argument("name", choices=list(_INPUTS))
    parser.add_argument("ranks", type=int, choices=[16, 32, 64])
    parser.add_argument("bs", type=int)
    print(line(against_bound(**vars(parser.parse_args()))))
