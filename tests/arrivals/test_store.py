"""Stopping after any batch and going on from the stored records changes no arrival."""

import pytest

from tests.arrivals.town import (
    EAST,
    WEST,
    arrivals,
    at,
    drive,
    in_time_order,
    new_pipeline,
    points_of,
    predict,
    route,
    trip,
    write_feed,
)
from trackmatch.arrivals.store import StateHeader, StoredPipeline
from trackmatch.errors import UserError
from trackmatch.settings import Settings

LINE = [route("line", EAST, {"a": (2000, 0), "b": (6000, 0)})]


def resume(source, records, fixes, **settings):
    """Restore, push the fixes, and bring the records up to date as compaction would."""
    stored = StoredPipeline(new_pipeline(source), Settings(**settings), "state")
    stored.restore(records)
    messages = stored.push(points_of(fixes))
    stored.pipeline.predictor.drop_old_history()
    for key, value in stored.changes(StateHeader()):
        records.update({key: value}) if value is not None else records.pop(key, None)
    return messages


def test_a_restart_after_every_few_fixes_changes_no_arrival(tmp_path):
    trips = [trip(f"out{n}", f"8:{n}0", block_id=n) for n in range(3)]
    feed = write_feed(tmp_path, trips + [trip(f"back{n}", f"8:{n + 1}5", "west", block_id=n) for n in range(3)])
    fixes = drive("late", EAST + WEST[1:], at("08:09"), every=30, pauses={6000: 60})
    fixes = in_time_order(fixes + drive("prompt", EAST + WEST[1:], at("08:10:40"), every=30, pauses={6000: 300}))
    records, messages = {}, []
    for first in range(0, len(fixes), 5):
        messages += resume(feed, records, fixes[first : first + 5])
    assert arrivals(messages) == arrivals(predict(feed, fixes)) and len(arrivals(messages)) == 24


def test_a_new_timetable_takes_over_under_way_without_repeating_a_stop(tmp_path):
    fixes, records = drive("bus", EAST, at("08:00")), {}
    before = resume(write_feed(tmp_path, [trip("old", "8:00")]), records, fixes[:13])
    after = resume(write_feed(tmp_path, [trip("new", "8:01")]), records, fixes[13:])
    assert [message.stop for message in arrivals(before + after)] == [f"E{n}" for n in range(1, 7)]
    assert after[-1].trip == "new"


@pytest.mark.parametrize("prefix", [b"v", b"p", b"h", b"t", b"meta"])
def test_damage_is_refused_or_else_dropped_for_good(prefix):
    fixes, records = drive("van", EAST, at("08:00")), {}
    resume(LINE, records, fixes[:15])
    records[next(key for key in records if key.startswith(prefix))] = b"\x01 damaged"
    with pytest.raises(UserError, match="are damaged; or go on without them"):
        resume(LINE, records, fixes[15:20])
    resume(LINE, records, fixes[15:20], unusable_state="discard")
    assert [message.stop for message in arrivals(resume(LINE, records, fixes[20:]))] == ["b"]


def test_streets_that_nobody_has_used_for_months_are_forgotten():
    records = {}
    resume(LINE, records, drive("van", EAST, at("08:00")))
    assert sum(key[:1] in b"ph" for key in records) > 50
    resume(LINE, records, drive("van", [(0, 9000), (500, 9000)], at("2024-09-03 08:00")))
    assert sum(key[:1] in b"ph" for key in records) == 0
