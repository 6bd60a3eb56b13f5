"""The fields that the matcher keeps for each object and each trip.

All of these are stored, and are migrated by name. A new field must therefore make sense when it is zero. Removing one
needs nothing, and any other change needs a step in `migrations.py`.

A position on a query is in steps from its start. Times and places of type f4 are offsets from the trip's own start.
"""

from enum import IntEnum

from stream_core.compiled.arrays import record

PAUSED_WAYPOINTS, WAYPOINTS, WAYPOINT_FIELDS, MOST_SUSPECTS = 10, 64, 7, 7

# What outlives a trip. It is kept small, since there may be many more objects than trips under way.
OBJECT = record(
    settled="f8",  # the end of the latest trip; fixes up to then are late
    unused_from="f8",  # except between these two times, which no trip covered: that trip's date may have been false
    unused_until="f8",
    height="f8",  # the last one given
    paused=("f4", (PAUSED_WAYPOINTS, 4)),  # x, y, z and age in seconds, along a run that silence interrupted
    paused_until="f8",  # the time of that trip's last fix
    paused_squares="f4",  # that run's `squares` and `weight`
    paused_weight="f4",
    paused_checksum="u4",  # of that run's query
    paused_count="u1",
    has_settled="?",
    symptoms=("u1", 4),  # by Symptom: how many recent fixes showed it
    fixes_counted="u1",  # believed since those counts began
    symptoms_reported="u1",  # a bit for each
)

FIX = record(
    time="f8",
    position=("f8", 3),
    coordinates=("f8", 3),  # as they were given
    tag="i8",
    accuracy="f4",  # 0 if it is not known
    is_ahead="?",  # dated after the moment at which it was received
)

CLEANING = record(
    last=record(
        time="f8", position=("f8", 3), tag="i8", accuracy="f4", is_ahead="?"
    ),  # the latest fix that was believed
    lead_s="f4",  # by how much that fix was dated after it was received
    interval_s="f4",  # between it and the fix before
    stride_m="f4",
    frozen_s="f4",  # for how long the device has repeated that position
    smooth=("f8", 3),  # a moving average of the fixes
    smooth_at_vertex=("f8", 3),
    vertex=("f8", 3),  # the end of the track's line
    vertex_time="f8",
    waypoint=("f8", 3),  # the latest fix that was passed on to the progress stage
    waypoint_time="f8",
    started="f8",
    leap_from="f8",  # the time from which the fixes' clock last leapt forward
    late_time="f8",  # of the latest late fix, and how far it was from `last`
    late_m="f4",
    late_count="u1",  # late fixes in a row that moved on from `last`
    fixes="i1",  # believed in this trip: 1, or 2 for any more
    suspects="u1",
    had_suspect="?",  # the first row of suspects holds one that was dropped
    is_halted="?",
)

TRIP = record(
    started="f8",
    origin=("f8", 3),  # the first sample
    samples="i8",
    vertices="i8",
    reported="i8",  # samples at the last report
    outlined="i8",  # samples that the outline has taken in
    bucket_sum=("f8", 3),  # of the outline's unfinished bucket
    bucket_shift="i4",  # a bucket is 2 ** this many samples
    waypoints="i4",
    candidates="i4",
    top_speed="f4",  # the highest of late, in metres a second
    slack_m="f4",  # the most by which a fix's accuracy has been worse than the usual noise
    longest_unlisted="f4",  # in steps: a query up to this long may complete without being in the verdict
    was_longest_unlisted="f4",  # the same, for the leg before
    detour_since="f4",  # the time of the last fix before the detour
    judged_at=("f8", 3),  # the fix of the last verdict
    judged_time="f8",
    detour_along="f8",  # the track's length when the detour was noticed
    is_crowded="?",  # more queries have tied than the verdict has room for
    has_matched="?",  # at the last report
    has_whole_minutes="?",  # the fixes' times seem cut to the minute
    outsider_doubt="u1",  # of every query that the verdict is not weighing
)


class RunState(IntEnum):
    """How far a trip has come towards completing a query. `stages/completion.py` has the transitions."""

    NONE = 0
    WAITING = 1
    RUNNING = 2
    ARRIVING = 3
    STOPPED = 4
    DONE = 5


# A query that a trip is being followed along.
CANDIDATE = record(
    query="i4",
    checksum="u4",  # of the line that the positions below are on
    # Progress
    position="f4",
    floor="f4",  # the least position that the next fix may have
    offset_m="f4",  # from the latest fix to the query; infinite if that fix missed it
    unseen_s="f4",  # spent on the fixes that have missed it since
    missed_m="f4",  # travelled since the first of those
    skipped_to="f4",  # where an implausible leap ahead arrived, until the next fix confirms it; else 0
    last_fit="f4",  # the time of the latest fix that was on the query
    spare_steps="u1",  # how much further than the latest fix's place the object can plausibly have got
    misses="u1",
    has_leapt="?",  # too far ahead, or back, since the last verdict
    # Verdict
    is_weighed="?",
    doubt="u1",
    missed_reports="u1",
    is_listed="?",
    was_listed="?",  # before the latest verdict
    is_detour="?",  # the object turned off this query, and may come back
    is_replaced="?",  # the line changed, and the object is not on the new one
    needs_lookback="?",
    awaits_lookback="?",  # it needs one when it is no longer in a crowd of ties
    # Completion
    run="u1",  # a RunState
    is_followed="?",  # it was listed when the run neared the end
    is_at_early_end="?",  # the object is at the end's place, on a query that goes round and comes back to it
    stood_at_early_end="?",
    entered="f4",  # the position at which the run began
    started="f8",
    elapsed_s="f4",  # until the nearest approach to the end so far
    to_end_m="f4",  # at that approach
    squares="f4",  # the sum of squared distances to the query, each times its weight
    weight="f4",  # steps of track
)
