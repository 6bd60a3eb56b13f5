"""Subscribing to topics whose records must be decoded, and above all to the matches and arrivals topics."""

import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import msgspec
from confluent_kafka import Message as Record

from stream_core.messages import Message
from trackmatch.kafka.cluster import Cluster
from trackmatch.kafka.codecs import RecordCodec, RegistryUnavailableError
from trackmatch.kafka.rejects import RefusalError
from trackmatch.kafka.tail import TopicReader
from trackmatch.kafka.topics import ensure_topic

_REGISTRY_RETRY_S = 0.2


class DecodingReader(TopicReader):
    """While the Schema Registry is away, it holds the records that it cannot decode and reads no further."""

    registry_error: RegistryUnavailableError | None = None
    _undecoded: Sequence[Record] = ()

    @property
    def caught_up(self) -> bool:
        return super().caught_up and not self._undecoded

    def poll_decoded[Kind](self, decode: Callable[[Sequence[Record]], Kind], timeout_s: float = 0.0) -> Kind:
        """What `decode` makes of the records that have arrived, which may be none."""
        self._undecoded = self._undecoded or self.poll(timeout_s)
        try:
            decoded = decode(self._undecoded)
        except RegistryUnavailableError as error:
            self.registry_error = error
            time.sleep(_REGISTRY_RETRY_S)
            return decode(())
        self._undecoded, self.registry_error = (), None
        return decoded


class StampedMessages[Kind](NamedTuple):
    messages: list[Kind]
    written_at: list[float]  # the timestamp of each one's record, in epoch seconds


class MessageReader[Kind](DecodingReader):
    """Reads an existing topic whose values are of the msgspec type `kind`."""

    def __init__(
        self, cluster: Cluster, topic: str, kind: Any, *, from_start: bool = False, since: float | None = None
    ) -> None:
        self._codec, self._decoder = RecordCodec(cluster.settings), msgspec.json.Decoder(kind)
        super().__init__(cluster, topic, from_start=from_start, since=since)
        self.unreadable = 0
        """How many records were skipped because they were not of that type."""
        self.lacks_registry = False
        """Whether some were framed for a Schema Registry, and none is set."""

    def messages(self, timeout_s: float = 0.0) -> list[Kind]:
        """Those that have arrived. It waits only while there is none."""
        return self.stamped_messages(timeout_s).messages

    def stamped_messages(self, timeout_s: float = 0.0) -> StampedMessages[Kind]:
        return self.poll_decoded(self._decode, timeout_s)

    def _decode(self, records: Sequence[Record]) -> StampedMessages[Kind]:
        messages, written_at = [], []
        for record in records:
            try:
                messages.append(self._decoder.decode(self._codec.value(record) or b""))
            except RefusalError, msgspec.DecodeError, UnicodeDecodeError, RecursionError:
                is_framed = (record.value() or b"").startswith((b"\0", b"\1"))
                self.lacks_registry |= is_framed and not self._cluster.settings.schema_registry
            else:
                written_at.append(record.timestamp()[1] / 1000)
        self.unreadable += len(records) - len(messages)
        return StampedMessages(messages, written_at)


class MatchReader(MessageReader[Message]):
    """Creates the matches topic if it is missing, so that a subscriber may start before the first worker."""

    def __init__(self, cluster: Cluster, *, from_start: bool = False, since: float | None = None) -> None:
        ensure_topic(cluster, cluster.settings.matches_topic)
        super().__init__(cluster, cluster.settings.matches_topic, Message, from_start=from_start, since=since)
