"""Cutting one object's track into trips, in compiled code.

1. Wild fixes are dropped.
2. The rest are thinned to places at least two steps apart, each with a time of arriving and of leaving.
3. The places of a stay become one. A stay, a gap, a jump or an `end` flag ends a trip.
4. So does retracing the trip so far: backwards at a turn-round, or forwards at the start of another lap.
"""

import numpy as np

from stream_core.compiled.arrays import Array, Floats, record
from stream_core.compiled.jit import inline, kernel, stage
from stream_core.compiled.vectors import as_point, assign, distance, minus, plus, project, scaled
from trackmatch.learning.scales import Scales

PLACE = record(arrived="f8", left="f8", is_stay="?", follows_break="?")
_LONGEST_WILD_RUN = 3
_NEAR_IN_CORRIDORS = 1.5  # the two directions of a route may use parallel streets


@inline
def _apart(points: Floats, a: int, b: int) -> float:
    return float(distance(as_point(points[a]), as_point(points[b])))


@inline
def _is_possible(metres: float, seconds: float, scales: Scales) -> bool:
    return metres <= scales.max_speed * seconds + scales.corridor


@inline
def _speed(times: Floats, points: Floats, a: int, b: int) -> float:
    return _apart(points, a, b) / max(float(times[b] - times[a]), 1e-3)


@stage
def _is_wild(times: Floats, points: Floats, kept: int, first: int, after: int, scales: Scales) -> bool:
    """Whether the fixes from `first` up to `after` leap away from the first `kept` fixes, and the next leaps back."""
    before = kept - 1
    out, back, direct = _apart(points, before, first), _apart(points, after - 1, after), _apart(points, before, after)
    if min(out, back) <= max(scales.corridor, direct):
        return False
    # A true turn-round is no faster than the travel around it.
    around = max(
        _speed(times, points, max(before - 1, 0), before),
        _speed(times, points, before, after),
        _speed(times, points, after, min(after + 1, len(times) - 1)),
    )
    leap = min(_speed(times, points, before, first), _speed(times, points, after - 1, after))
    return leap > (min(1.5 * around, scales.max_speed) if after == first + 1 else scales.max_speed)


@stage
def _drop_wild(times: Floats, points: Floats, ends: Array, scales: Scales) -> int:
    """Move the other fixes to the front, and return how many they are."""
    kept = fix = 1
    while fix < len(times):
        for after in range(fix + 1, min(fix + _LONGEST_WILD_RUN + 1, len(times))):
            if not ends[after - 1] and _is_wild(times, points, kept, fix, after, scales):
                fix = after
                break
        times[kept], ends[kept] = times[fix], ends[fix]
        assign(points[kept], as_point(points[fix]))
        kept, fix = kept + 1, fix + 1
    return kept


@stage
def _thin(times: Floats, points: Floats, ends: Array, scales: Scales, places: Array, line: Floats) -> int:
    count = 0
    for fix in range(len(times)):
        is_break = fix == 0 or ends[fix - 1] or times[fix] - times[fix - 1] > scales.trip_gap_s
        if not is_break:
            last, moved = places[count - 1], distance(as_point(line[count - 1]), as_point(points[fix]))
            if moved < 2 * scales.step:
                last.left = times[fix]
                continue
            if not _is_possible(moved, times[fix] - last.left, scales):
                # Either a jump, or a device that repeated its last position while it had no signal.
                frozen = times[fix] - last.arrived
                is_break = frozen > scales.trip_gap_s or not _is_possible(moved, frozen, scales)
                last.left = last.left if is_break else last.arrived
        place = places[count]
        place.arrived, place.left, place.follows_break = times[fix], times[fix], is_break
        assign(line[count], as_point(points[fix]))
        count += 1
    return count


@stage
def _merge_stays(places: Array, line: Floats, scales: Scales) -> int:
    count = first = 0
    while first < len(places):
        centre, weight, last = as_point(line[first]), places[first].left - places[first].arrived + 1, first
        while last + 1 < len(places) and not places[last + 1].follows_break:
            if distance(centre, as_point(line[last + 1])) > scales.corridor * 2 / 3:
                break
            last += 1
            seconds = places[last].left - places[last].arrived + 1
            weight += seconds
            centre = plus(centre, scaled(minus(as_point(line[last]), centre), seconds / weight))
        seen = places[last].left - places[first].arrived
        # The stay began some time after the fix before it, and ended some time before the fix after it.
        unseen = 0.0
        if first and not places[first].follows_break:
            unseen += (places[first].arrived - places[count - 1].left) / 2
        if last + 1 < len(places) and not places[last + 1].follows_break:
            unseen += (places[last + 1].arrived - places[last].left) / 2
        is_stay = seen + min(unseen, seen) >= scales.stay_s
        if not is_stay:
            centre, last = as_point(line[first]), first
        places[count] = places[first]
        places[count].left, places[count].is_stay = places[last].left, is_stay
        assign(line[count], centre)
        count, first = count + 1, last + 1
    return count


@inline
def _earlier_pass(line: Floats, along: Floats, first: int, place: int, near: float) -> int:
    """The leg since `first` that is nearest to a place, if within `near`, or -1. The latest stretch is left out."""
    point, nearest, least, leg = as_point(line[place]), -1, near, first
    while leg < place and along[leg + 1] < along[place] - 2 * near:
        start = as_point(line[leg])
        gap = np.sqrt(project(minus(point, start), minus(as_point(line[leg + 1]), start))[0])
        if gap < least:
            nearest, least = leg, gap
        # Nothing within this much further travel can be near.
        clear, stride = along[leg + 1] + gap - near, 1
        while leg + 2 * stride < place and along[leg + 2 * stride] < clear:
            stride *= 2
        leg += stride
    return nearest


@inline
def _turning_place(places: Array, line: Floats, first: int, last: int, scales: Scales) -> int:
    """Where a track that came back to `first` at `last` turned: far from both, and preferably where it waited."""
    turn, best = first, -1.0
    for place in range(first + 1, last):
        waited = (places[place].left - places[place].arrived) / scales.stay_s
        score = _apart(line, place, last) + waited * scales.turn_round
        if score > best:
            turn, best = place, score
    return turn


@inline
def _lap_end(places: Array, line: Floats, lap: tuple[int, int], last: int, origin: int, scales: Scales) -> int:
    """Where to end a lap that runs between two places, given that the next lap has reached `last`.

    That is at its longest wait if there is a clear one, or else where it passes nearest to `origin`.
    """
    end, longest = -1, scales.stay_s / 4
    for place in range(lap[0] + 1, lap[1] + 1):
        if places[place].left - places[place].arrived > longest:
            end, longest = place, places[place].left - places[place].arrived
    if end < 0:
        end = max(lap[1] - 1, lap[0] + 1)
        for place in range(lap[1], last + 1):
            end = place if _apart(line, place, origin) < _apart(line, end, origin) else end
    return end


@stage
def _trip_end(places: Array, line: Floats, along: Floats, first: int, origin: int, scales: Scales) -> tuple[int, int]:
    """The last place of the trip that starts at `first`, and the `origin` for the next trip.

    The origin is where the first of a run of laps began. Each lap ends near it, so that their ends do not drift.
    """
    near = _NEAR_IN_CORRIDORS * scales.corridor
    # The track has been retracing itself since place `since`, which is on `since_leg`. Straying counts against that.
    retraced, since, since_leg, previous_leg = 0.0, first, -1, -1
    for place in range(first + 1, len(places)):
        if places[place].follows_break:
            return place - 1, place
        leg, length = _earlier_pass(line, along, first, place, near), along[place] - along[place - 1]
        if leg >= 0 and since_leg < 0:
            since, since_leg = place, leg
        elif leg >= 0 and previous_leg >= 0:
            retraced += length
        elif leg < 0:
            retraced -= length / 2
            if retraced <= 0:
                retraced, since_leg = 0.0, -1
        previous_leg = leg
        if leg > since_leg >= 0 and retraced >= scales.turn_round:
            origin = origin if along[since_leg] - along[first] < scales.turn_round else since_leg
            end = _lap_end(places, line, (since_leg, since), place, origin, scales)
            return end, (origin if _apart(line, end, origin) < scales.turn_round else end)
        if 0 <= leg < since_leg and retraced >= scales.turn_round / 3:
            turn = _turning_place(places, line, leg, place, scales)
            if _apart(line, turn, place) >= scales.turn_round:
                return turn, turn
        if leg >= 0 and _apart(line, first, place) < near:
            turn = _turning_place(places, line, first, place, scales)
            far = _apart(line, first, turn)
            # A shuttle's crossing may be shorter than `turn_round`. It is told from a loop by how straight it is.
            if far >= scales.shortest and far >= 0.4 * (along[place] - along[first]):
                return turn, turn
        if places[place].is_stay:
            return place, place
    return len(places) - 1, origin


@kernel
def cut_track(
    times: Floats, points: Floats, ends: Array, scales: Scales, places: Array, line: Floats, along: Floats, spans: Array
) -> int:
    """Fill `places` and their positions in `line`, and `spans` with each trip's first and last place.

    Return the number of trips. The fixes are in time order, and are overwritten. `along` is scratch memory.
    """
    kept = _drop_wild(times, points, ends, scales)
    count = _thin(times[:kept], points, ends, scales, places, line)
    count = _merge_stays(places[:count], line, scales)
    along[0] = 0.0
    for place in range(1, count):
        along[place] = along[place - 1] + _apart(line, place - 1, place)
    trips = first = origin = 0
    while first < count - 1:
        (last, origin), extent = _trip_end(places[:count], line, along, first, origin, scales), 0.0
        for place in range(first, last + 1):
            extent = max(extent, _apart(line, first, place))
        if last - first >= 2 and extent >= scales.shortest:
            spans[trips, 0], spans[trips, 1] = first, last
            trips += 1
        first = max(last, first + 1)
    return trips
