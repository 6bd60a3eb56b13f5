"""Sending the town's routes and traffic to Kafka."""

import time

from trackmatch.demo.town import delivery_plan, town_routes, with_stops
from trackmatch.demo.traffic import Traffic
from trackmatch.errors import UserError
from trackmatch.kafka.cluster import Cluster
from trackmatch.kafka.conflicts import conflicts
from trackmatch.kafka.points import send_points
from trackmatch.kafka.registration import QueriesTopic
from trackmatch.kafka.topics import ensure_topic
from trackmatch.kafka.writer import Writer

BURST = 20_000  # fixes
_FIX_GAP_S = 2


class TownSender:
    """Registers the bus routes and the van's plan.

    The traffic starts `past_s` ago, runs at `speed` until it reaches the present, and then goes on in real time.
    """

    def __init__(self, cluster: Cluster, vehicles: int, *, past_s: int = 0, speed: float = 1.0) -> None:
        self.routes, self.fixes, delivery = list(map(with_stops, town_routes())), 0, delivery_plan()
        registry = QueriesTopic(cluster)
        changes = registry.plan(queries := [*self.routes, delivery])
        if theirs := conflicts(registry, queries, changes):
            raise UserError(f"the town would replace your query {min(theirs)}: give it another --queries-topic")
        registry.apply(changes)
        ensure_topic(cluster, cluster.settings.points_topic)
        self._settings, self._writer, self._speed = cluster.settings, Writer(cluster), speed
        self._present = round(time.time())
        spread = 0.02 if past_s else 1.0  # buses start near the start of their routes, so a short demo has whole trips
        self._buses = Traffic(self.routes, vehicles, start_time=self._present - past_s, spread=spread)
        self._van = Traffic([delivery], 1, start_time=self._present - past_s, spread=0, detour=False, kind="van")
        self._next_due: float | None = None

    @property
    def has_caught_up(self) -> bool:
        return self._buses.time >= self._present

    def send_due(self) -> None:
        """Send what has come due, but stop on reaching the present or after BURST fixes."""
        now, most = time.monotonic(), self.fixes + BURST
        self._next_due = self._next_due or now
        while self._next_due <= now and self.fixes < most:
            for traffic in self._buses, self._van:
                send_points(self._writer, traffic.advance(_FIX_GAP_S), self._settings)
                self.fixes += len(traffic.ids)
            if self.has_caught_up:
                self._next_due += _FIX_GAP_S
                break
            self._next_due += _FIX_GAP_S / self._speed
        self._writer.commit()
