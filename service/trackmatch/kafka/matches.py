"""Subscribing to the matches topic, as `watch`, the demo and the map do."""

import msgspec

from stream_core.messages import Message
from trackmatch.kafka.cluster import Cluster
from trackmatch.kafka.tail import TopicReader
from trackmatch.kafka.topics import ensure_topic

_DECODER: msgspec.json.Decoder[Message] = msgspec.json.Decoder(Message)


class MatchReader(TopicReader):
    """Creates the topic if it is missing, so that a subscriber may start before the first worker."""

    def __init__(self, cluster: Cluster, *, from_start: bool = False) -> None:
        ensure_topic(cluster, cluster.settings.matches_topic)
        super().__init__(cluster, cluster.settings.matches_topic, from_start=from_start)
        self.unreadable = 0
        """How many records were skipped because they were not messages of a matcher."""

    def messages(self, timeout_s: float = 0.0) -> list[Message]:
        """Those that have arrived. It waits only while there is none."""
        messages = []
        for record in self.poll(timeout_s):
            try:
                messages.append(_DECODER.decode(record.value() or b""))
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
                self.unreadable += 1
        return messages
