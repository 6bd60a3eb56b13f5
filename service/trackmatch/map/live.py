"""The live map: a scene that follows the topics, and its server."""

import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from trackmatch.errors import UserError
from trackmatch.kafka.cluster import Cluster
from trackmatch.kafka.decoding import PointDecoder
from trackmatch.kafka.matches import MatchReader
from trackmatch.kafka.queries import QueryReader, apply_changes
from trackmatch.kafka.tail import TopicReader
from trackmatch.kafka.topics import ensure_topic
from trackmatch.map.page import Tiles
from trackmatch.map.scene import Scene
from trackmatch.map.server import serve
from trackmatch.settings import Settings

_WAIT_S = 0.1
_BUSY_RECORDS = 1000  # this many at once means that more are waiting
_RETRY_S = 5.0
_NO_CONTACT = "Kafka does not answer, so what the map shows is out of date."


class _Follower:
    """Reads all the queries, and the points and messages from now on."""

    def __init__(self, scene: Scene, cluster: Cluster, stack: ExitStack) -> None:
        self._scene, self._decoder = scene, PointDecoder(cluster.settings)
        ensure_topic(cluster, cluster.settings.points_topic)
        self._points = stack.enter_context(TopicReader(cluster, cluster.settings.points_topic, from_start=False))
        self._queries = stack.enter_context(QueryReader(cluster))
        self._matches = stack.enter_context(MatchReader(cluster))
        self.stopping = threading.Event()

    def run(self) -> None:
        while not self.stopping.is_set():
            try:
                if self._read() < _BUSY_RECORDS:
                    self.stopping.wait(_WAIT_S)
            except UserError as error:
                self._scene.outage = str(error)
                self.stopping.wait(_RETRY_S)
            except Exception:
                self._scene.outage = "The map no longer follows the topics: see its terminal, and start it again."
                raise

    def _read(self) -> int:
        apply_changes(self._queries.changes(), self._scene.set_route, self._scene.remove_route)
        records, messages = self._points.poll(), self._matches.messages()
        self._scene.move(self._decoder.decode(records).points)
        self._scene.apply(messages)
        self._scene.forget_silent(time.monotonic() - self._scene.settings.trip_gap)
        self._scene.outage = None if self._points.monitor.has_contact else _NO_CONTACT
        return len(records) + len(messages)


@contextmanager
def live_map(settings: Settings, port: int, tiles: Tiles | None = None) -> Iterator[str]:
    """Follow the topics and serve the page in the background. Yields its address; port 0 picks a free one."""
    scene = Scene(settings, live=True)
    with ExitStack() as stack:
        address = stack.enter_context(serve(scene, port, tiles))
        follower = _Follower(scene, Cluster(settings), stack)
        thread = threading.Thread(target=follower.run, name="map reader")
        thread.start()
        stack.callback(thread.join)
        stack.callback(follower.stopping.set)
        yield address
