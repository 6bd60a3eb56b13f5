"""Switches that turn off the live search's ways of saving work, for benchmarks and tests. None changes a result."""

from typing import NamedTuple


class Ablation(NamedTuple):
    bound: bool = True
    rotate: bool = True  # without it, the envelopes are axis-aligned as in LB_Keogh
    incremental: bool = True
    presort: bool = True
    trust_winners: bool = True  # the last winners nearly always need a DTW, so they get it without LB_Rotation
    skip_ruled_out: bool = True  # a candidate that its kept sum rules out is not updated
