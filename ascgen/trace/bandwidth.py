"""HBM, L2, links and NICs, each shared equally by the transfers that are under way on it."""

from __future__ import annotations

import heapq
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ascgen.hw.arch import Family
from ascgen.trace.costs import Costs

# However the parameters are set, links and NICs leave this part of an HBM's rate to its own cores.
_LEFT = 0.1


class Agenda:
    """What ends next: a step, or the first transfer of a channel."""

    def __init__(self) -> None:
        self.now = 0.0
        self.heap: list[tuple[float, int, Any]] = []
        self.numbers = itertools.count()

    def expect(self, time: float, channel: Channel) -> int:
        """Gives a number, by which the channel tells this entry from its outdated ones."""
        number = next(self.numbers)
        heapq.heappush(self.heap, (time, number, channel))
        return number


@dataclass(eq=False, slots=True)
class Port:
    name: str
    rate: float
    taken: float = 0  # of an HBM's rate, by what comes over links and NICs
    transfers: int = 0
    channels: list[Channel] = field(default_factory=list)


class Channel:
    """The transfers from one rank to another that pass the same ports, and so have one speed.

    They share `ports` with others. Of the HBMs in `ends`, they take what they need first.
    """

    def __init__(
        self,
        agenda: Agenda,
        ranks: tuple[int, int],
        ports: Sequence[Port],
        ends: Sequence[Port] = (),
    ) -> None:
        self.ranks, self.ports, self.ends = ranks, ports, ends
        self.expected = -1
        self._agenda = agenda
        self._speed = self._total = 0.0
        # What a transfer that had been there all along would have moved by `_time`.
        self._moved = self._time = 0.0
        self._transfers: list[tuple[float, int, object]] = []
        self._numbers = itertools.count()
        for port in ports:
            port.channels.append(self)

    def start(self, transfer: object, load: int) -> None:
        self._catch_up()
        entry = self._moved + load, next(self._numbers), transfer
        heapq.heappush(self._transfers, entry)
        self._count(1)

    def finish(self) -> Any:
        _, _, transfer = heapq.heappop(self._transfers)
        self._count(-1)
        return transfer

    def _catch_up(self) -> None:
        now = self._agenda.now
        self._moved += self._speed * (now - self._time)
        self._time = now

    def _count(self, change: int) -> None:
        for port in self.ports:
            port.transfers += change
        self._share()
        for port in self.ports:
            for other in port.channels:
                if other._transfers and other is not self:
                    other._share()

    def _share(self) -> None:
        self._catch_up()
        speed, self.expected = 0.0, -1
        if self._transfers:
            speed = math.inf
            for port in self.ports:
                free = max(port.rate - port.taken, _LEFT * port.rate)
                speed = min(speed, free / port.transfers)
            end, _, _ = self._transfers[0]
            left = max(end - self._moved, 0)
            self.expected = self._agenda.expect(self._time + left / speed, self)
        self._speed, total = speed, speed * len(self._transfers)
        if self.ends and not math.isclose(total, self._total):
            for hbm in self.ends:
                hbm.taken += total - self._total
                hbm.channels[0]._share()
            self._total = total


class Network:
    """The ranks of a server form a full mesh, or hang on switches. Every rank has one NIC."""

    def __init__(self, costs: Costs, family: Family, ranks: int) -> None:
        self.agenda, self._costs, self._family = Agenda(), costs, family
        self._ports: dict[str, Port] = {}
        self._links: dict[tuple[int, int, int], Channel] = {}
        # For each rank, the copies within it that miss L2, and those that hit.
        self.hbm = [self._memory("HBM", r, costs.hbm_gbps) for r in range(ranks)]
        self.l2 = [self._memory("L2", r, costs.l2_gbps) for r in range(ranks)]

    def _memory(self, name: str, rank: int, rate: float) -> Channel:
        return Channel(
            self.agenda, (rank, rank), [Port(f"{name} of rank {rank}", rate)]
        )

    def _port(self, name: str, rate: float) -> Port:
        return self._ports.setdefault(name, Port(name, min(rate, self._costs.hbm_gbps)))

    def _both_ends(self, name: str, src: int, dst: int, rate: float) -> list[Port]:
        return [
            self._port(f"{name} out of rank {src}", rate),
            self._port(f"{name} into rank {dst}", rate),
        ]

    def _share_a_card(self, src: int, dst: int) -> bool:
        return src // self._family.dies == dst // self._family.dies

    def latency(self, src: int, dst: int) -> float:
        """What the way between two ranks adds to a latency."""
        if self._share_a_card(src, dst):
            return 0 if src == dst else self._costs.die_ns
        group = self._family.switch_ranks
        if group and src // group != dst // group:
            return self._costs.far_link_ns
        return self._costs.link_ns

    def link(self, src: int, dst: int, owner: int) -> Channel:
        """Between a core's local memory and the GM of `owner`, which is `src` or `dst`."""
        if (src, dst, owner) not in self._links:
            name, costs = f"link from rank {src} to rank {dst}", self._costs
            if self._share_a_card(src, dst):
                ports = [self._port(name, costs.die_gbps)]
            elif self._family.switch_ranks:
                ports = self._both_ends("switch port", src, dst, costs.link_gbps)
            else:
                ports = [self._port(name, costs.link_gbps)]
            ends = self.hbm[owner].ports
            self._links[src, dst, owner] = Channel(self.agenda, (src, dst), ports, ends)
        return self._links[src, dst, owner]

    def queue_pair(self, src: int, dst: int) -> Channel:
        ports = self._both_ends("NIC", src, dst, self._costs.rdma_gbps)
        ends = [*self.hbm[src].ports, *self.hbm[dst].ports]
        return Channel(self.agenda, (src, dst), ports, ends)
