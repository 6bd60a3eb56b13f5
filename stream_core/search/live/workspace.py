"""The working memory of the live search, and its counters. Each thread that searches has its own."""

from typing import NamedTuple

import numpy as np

from stream_core.compiled.arrays import Array, aligned_zeros, record
from stream_core.compiled.lanes import LANES
from stream_core.geometry.dtw import DtwMemory, new_dtw_memory
from stream_core.geometry.envelope import ENVELOPE
from stream_core.index.queries import NEAR_STEPS
from stream_core.search.live.ablation import Ablation
from stream_core.search.live.sums import Segments
from stream_core.settings import MatchSettings

CANDIDATE = record(query="i8", diagonal="i8", slot="i8")
FOUND = record(query="i4", first_end="i4", bound="f4", hopeful="i4")  # a block; `hopeful` has a bit a stretch
BEST = record(search="i8", mean_cost="f8")  # a query's least cost so far, if `search` is the present one
_MOST_WAITING = 1024

# Blocks are taken from the index this many or more at a time, so that their reads from memory overlap.
BLOCKS_AT_ONCE = 24

# Blocks and candidates are sixteen stretches each.
COUNTS = record(
    searches="i8",
    blocks_proposed="i8",  # by the index, or as previous winners
    pruned_by_end_points="i8",
    bounds="i8",
    bounds_reused="i8",  # that were updated rather than summed afresh
    envelopes_updating="i8",  # measured against, for those updates
    pruned_by_rotation="i8",
    pruned_by_kept_sum="i8",  # of those, the ones that were not even updated
    dtw_runs="i8",
    dtw_abandoned="i8",
    tightness_sum="f8",  # of root bound over root cost, for the DTW runs that were not abandoned
    passes_refused="i8",  # queries that may have been run, but found no room under max_passes
)


class SearchSettings(NamedTuple):
    band: int
    limit: float  # on the mean cost
    tolerance: float
    far: float  # the mean cost beyond which float32 is too coarse
    step: float
    reaches_far: bool  # whether a match can be further away than float32 offsets reach
    curved: bool
    bound: bool
    rotate: bool
    incremental: bool
    presort: bool
    trust_winners: bool
    skip_ruled_out: bool


class Workspace(NamedTuple):
    rules: SearchSettings
    warp: DtwMemory
    precise_warp: DtwMemory
    segments: Segments
    found: Array
    proposed: Array
    waiting: Array  # candidates that have a bound and may need a DTW
    bounds: Array  # theirs, for each lane
    queue: Array  # a heap over them
    frontier: Array  # the heap of a walk through the index; it grows with the index
    best: Array  # by query number; it grows with the queries
    counts: Array
    tracks_searching: Array  # one element: about how many take turns; parked and silent ones do not


def new_workspace(settings: MatchSettings, ablation: Ablation) -> Workspace:
    window, band = settings.window_samples, settings.band_samples
    rules = SearchSettings(
        band=band,
        limit=min(settings.max_distance, 1e15) ** 2,
        tolerance=settings.segment_tolerance * settings.step,
        far=(100.0 * settings.step) ** 2,
        step=settings.step,
        reaches_far=settings.max_distance * window**0.5 > NEAR_STEPS * settings.step,
        curved=settings.curved,
        **ablation._asdict(),
    )
    is_level = ablation.rotate and not settings.has_height
    proposals = max(2 * (BLOCKS_AT_ONCE + LANES), settings.k)
    return Workspace(
        rules=rules,
        warp=new_dtw_memory(window, band, np.float32),
        precise_warp=new_dtw_memory(window, band, np.float64),
        segments=Segments(np.zeros(window, ENVELOPE), np.zeros(window + LANES, np.int32), is_level),
        found=np.zeros(BLOCKS_AT_ONCE + LANES, FOUND),
        proposed=np.zeros(proposals, CANDIDATE),
        waiting=np.zeros(_MOST_WAITING + proposals, CANDIDATE),
        bounds=aligned_zeros((_MOST_WAITING + proposals, LANES), np.float32),
        queue=np.zeros(_MOST_WAITING + proposals, np.int64),
        frontier=np.zeros(0, np.int64),
        best=np.zeros(0, BEST),
        counts=np.zeros(1, COUNTS),
        tracks_searching=np.zeros(1),
    )
