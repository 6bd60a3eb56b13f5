"""Where a feed keeps its positions, said in JMESPath, and the mappings of well-known producers."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from trackmatch.feeds.payloads import from_gtfs_realtime, from_json


@dataclass(frozen=True)
class Mapping:
    """`records` picks one record or a list of them from a message. `when` and each field's expression see a record."""

    fields: dict[str, str] = field(default_factory=dict)
    records: str = "@"
    when: str | None = None
    decode: Callable[[bytes], Any] = from_json


PRESETS = {
    "traccar": Mapping(
        when="position && position.valid != `false`",
        fields={
            "id": "device.uniqueId",
            "time": "position.fixTime",
            "lat": "position.latitude",
            "lon": "position.longitude",
            "alt": "position.altitude",
            "accuracy": "position.accuracy",
        },
    ),
    "owntracks": Mapping(
        when="_type == 'location'",
        fields={
            "id": "header('mqtt-topic') || topic || key()",  # not `tid`, which two phones may share
            "time": "tst",
            "lat": "lat",
            "lon": "lon",
            "alt": "alt",
            "accuracy": "acc",
        },
    ),
    "gtfs-realtime": Mapping(
        decode=from_gtfs_realtime,
        records="entity || entities",
        when="vehicle.position && !isdeleted",
        fields={
            "id": "vehicle.vehicle.id || label_or_entity(vehicle.vehicle.label, id)",
            "time": "vehicle.timestamp || message().header.timestamp || received()",
            "lat": "vehicle.position.latitude",
            "lon": "vehicle.position.longitude",
            "trip": "vehicle.trip.tripid",
        },
    ),
    "geojson": Mapping(
        records="not_null(features, @)",
        when="geometry.type == 'Point'",
        fields={
            # A key names one object, so it cannot stand for all the features of a collection.
            "id": "id || properties.id || (message().type == 'Feature' && key())",
            "time": "properties.time || properties.timestamp || received()",
            "lat": "geometry.coordinates[1]",
            "lon": "geometry.coordinates[0]",
            "alt": "geometry.coordinates[2]",
            "accuracy": "properties.accuracy",
        },
    ),
}
