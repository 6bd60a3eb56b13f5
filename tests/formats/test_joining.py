"""Lines in several parts."""

import json

import numpy as np
import pytest

from tests.formats.samples import gpx, kml, zipped


def parts(*lines):
    return json.dumps({"type": "MultiLineString", "coordinates": lines})


@pytest.mark.parametrize("seed", range(20))
def test_parts_are_joined_in_any_order_and_direction(routes, notes, seed):
    chance = np.random.default_rng(seed)
    path = np.column_stack([np.arange(22), chance.uniform(0, 0.1, 22)]).tolist()
    pieces = [path[first : first + 4] for first in range(0, 21, 3)]
    turned = chance.choice(7, seed % 4, replace=False)
    shuffled = [pieces[number][:: -1 if number in turned else 1] for number in chance.permutation(7)]
    assert routes(parts(*shuffled)) == {"sample": path}
    assert len(notes) == bool(len(turned))


A, B, C, D, E = [0, 0], [1, 0], [1, 1], [2, 1], [2, 0]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ([[A, B], [B, E], [B, C, D, B]], [[A, B, C, D, B, E]]),
        ([[B, C], [A, B], [C, A]], [[B, C, A, B]]),
        ([[A, B], [B, A], [A, C]], [[A, B, A, C]]),
        ([[C, D], [A, B], [B, E], [B, C]], [[B, C, D], [A, B, E]]),
        ([[[-180, 5], [-179, 6]], [[179, 4], [180, 5]]], [[[179, 4], [180, 5], [-179, 6]]]),
    ],
    ids=["loop on the way", "ring", "out and back", "fork", "antimeridian"],
)
def test_loops_forks_and_the_antimeridian(routes, given, expected):
    assert list(routes(parts(*given)).values()) == expected


def track(*segments, timed=False):
    def point(lat):
        return f'<trkpt lat="{lat}" lon="8">' + f"<time>{1700000000 + lat * 1000}</time>" * timed + "</trkpt>"

    return gpx("<trk>" + "".join(f"<trkseg>{''.join(map(point, lats))}</trkseg>" for lats in segments) + "</trk>")


def test_a_gap_between_segments_is_never_bridged_silently(queries, notes):
    assert list(queries(track([1, 2], [2, 3]))) == ["sample"]
    assert notes == []
    assert list(queries(track([1, 2], [2.001, 3]))) == ["sample"]
    assert "gaps of up to 111 m are bridged" in notes.pop()
    assert list(queries(track([1, 2], [2.1, 3]))) == ["sample#1", "sample#2"]
    assert "2 parts that do not meet" in notes.pop()
    recorded = queries(track([1, 2], [2.5, 3], timed=True))["sample"]
    assert (recorded.times - 1700000000).tolist() == [1000, 2000, 2500, 3000]
    assert "are bridged" in notes.pop()


def test_a_kmz_with_two_documents(routes):
    line = "<Placemark><name>{}</name><LineString><coordinates>8,47 9,48</coordinates></LineString></Placemark>"
    members = {"doc.kml": kml(""), "files/a.kml": kml(line.format("a")), "other/a.kml": kml(line.format("b"))}
    assert list(routes(zipped(members))) == ["a", "b"]
