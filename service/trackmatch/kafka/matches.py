"""Subscribing to the results: the matches topic and the arrivals topic."""

from typing import Any, Generic, NamedTuple, TypeVar

import msgspec

from stream_core.messages import Message
from trackmatch.kafka.cluster import Cluster
from trackmatch.kafka.tail import TopicReader
from trackmatch.kafka.topics import ensure_topic

Kind = TypeVar("Kind")


class StampedMessages(NamedTuple, Generic[Kind]):
    messages: list[Kind]
    written_at: list[float]  # the timestamp of each one's record, in epoch seconds


class MessageReader(TopicReader, Generic[Kind]):
    """Reads an existing topic whose values are of the msgspec type `kind`."""

    def __init__(
        self, cluster: Cluster, topic: str, kind: Any, *, from_start: bool = False, since: float | None = None
    ) -> None:
        super().__init__(cluster, topic, from_start=from_start, since=since)
        self._decoder = msgspec.json.Decoder(kind)
        self.unreadable = 0
        """How many records were skipped because they were not of that type."""

    def messages(self, timeout_s: float = 0.0) -> list[Kind]:
        """Those that have arrived. It waits only while there is none."""
        return self.stamped_messages(timeout_s).messages

    def stamped_messages(self, timeout_s: float = 0.0) -> StampedMessages[Kind]:
        messages, written_at = [], []
        for record in self.poll(timeout_s):
            try:
                messages.append(self._decoder.decode(record.value() or b""))
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
                self.unreadable += 1
            else:
                written_at.append(record.timestamp()[1] / 1000)
        return StampedMessages(messages, written_at)


class MatchReader(MessageReader[Message]):
    """Creates the matches topic if it is missing, so that a subscriber may start before the first worker."""

    def __init__(self, cluster: Cluster, *, from_start: bool = False, since: float | None = None) -> None:
        ensure_topic(cluster, cluster.settings.matches_topic)
        super().__init__(cluster, cluster.settings.matches_topic, Message, from_start=from_start, since=since)
