"""The town's routes and traffic, on their way to Kafka."""

import time

from trackmatch.demo.town import town_routes
from trackmatch.demo.traffic import Traffic
from trackmatch.errors import UserError
from trackmatch.kafka.cluster import Cluster
from trackmatch.kafka.points import send_points
from trackmatch.kafka.registration import QueriesTopic
from trackmatch.kafka.topics import ensure_topic
from trackmatch.kafka.writer import Writer

BURST = 20_000  # fixes
_FIX_GAP_S = 2


class TownSender:
    """Registers the routes. Its traffic starts `past_s` ago, runs at `speed` until the present, and then keeps pace."""

    def __init__(self, cluster: Cluster, vehicles: int, *, past_s: int = 0, speed: float = 1.0) -> None:
        self.routes, self.fixes = town_routes(), 0
        registry = QueriesTopic(cluster)
        if (plan := registry.plan(self.routes)).replaced:
            raise UserError(f"the town would replace your query {plan.replaced[0]}: give it another --queries-topic")
        registry.apply(plan)
        ensure_topic(cluster, cluster.settings.points_topic)
        self._settings, self._writer, self._speed = cluster.settings, Writer(cluster), speed
        self._present = round(time.time())
        spread = 0.02 if past_s else 1.0  # so that a short story has whole trips in it
        self._traffic = Traffic(self.routes, vehicles, start_time=self._present - past_s, spread=spread)
        self._next_due: float | None = None

    @property
    def has_caught_up(self) -> bool:
        return self._traffic.time >= self._present

    def send_due(self) -> None:
        """Send what has come due, but stop on reaching the present or after a burst."""
        now, most = time.monotonic(), self.fixes + BURST
        self._next_due = self._next_due or now
        while self._next_due <= now and self.fixes < most:
            points = self._traffic.advance(_FIX_GAP_S)
            send_points(self._writer, points, self._settings)
            self.fixes += len(points.ids)
            if self.has_caught_up:
                self._next_due += _FIX_GAP_S
                break
            self._next_due += _FIX_GAP_S / self._speed
        self._writer.commit()
