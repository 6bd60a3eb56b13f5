"""Exact DTW nearest-neighbour search over streaming trajectories. It knows no Kafka, files, clock or logging.

Names load on first use, so that a program which needs only the settings or the messages never starts the compiler.
"""

lazy from stream_core.compiled.cache import is_cached
lazy from stream_core.errors import QueryError
lazy from stream_core.geometry.resampling import resample
lazy from stream_core.geometry.similarity import point_similarity
lazy from stream_core.geometry.space import to_space
lazy from stream_core.matcher import Matcher
lazy from stream_core.messages import Completed, Detour, Live, Match, Message, Progress, Trip, TripMatch, Verdict
lazy from stream_core.reports import Reports
lazy from stream_core.search.registry import sample_query
lazy from stream_core.search.whole.bounds import OnlineRotationBound, lb_keogh, lb_rotation
lazy from stream_core.search.whole.collection import PRESORTS, Collection, Neighbours, Pairs, Presort
lazy from stream_core.search.whole.preparation import centre, equalise, normalise
lazy from stream_core.search.whole.segments import Fit, Segmenter
lazy from stream_core.search.whole.warping import dtw_distance, warping_path
lazy from stream_core.settings import MatchSettings
lazy from stream_core.stages.events import Standing
lazy from stream_core.stages.moves import Drop, Symptom
lazy from stream_core.state.objects import Slots
lazy from stream_core.state.saving import RECORD_VERSION, SavedTracks, shaping_settings
lazy from stream_core.state.summary import Census

__all__ = [
    "PRESORTS",
    "RECORD_VERSION",
    "Census",
    "Collection",
    "Completed",
    "Detour",
    "Drop",
    "Fit",
    "Live",
    "Match",
    "MatchSettings",
    "Matcher",
    "Message",
    "Neighbours",
    "OnlineRotationBound",
    "Pairs",
    "Presort",
    "Progress",
    "QueryError",
    "Reports",
    "SavedTracks",
    "Segmenter",
    "Slots",
    "Standing",
    "Symptom",
    "Trip",
    "TripMatch",
    "Verdict",
    "centre",
    "dtw_distance",
    "equalise",
    "is_cached",
    "lb_keogh",
    "lb_rotation",
    "normalise",
    "point_similarity",
    "resample",
    "sample_query",
    "shaping_settings",
    "to_space",
    "warping_path",
]
