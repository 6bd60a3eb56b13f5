"""What a match means and the limits on its input. This module loads no compiler."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

MAX_WINDOW_STEPS = 4096
MAX_LEG_STEPS = 1_000_000
MAX_ID_LENGTH = 256

_SCALED = ("step", "window", "band", "report_every", "max_distance", "sigma", "max_accuracy", "max_speed", "trip_gap")
PROFILES: dict[str, dict[str, float]] = {
    name: dict(zip(_SCALED, values, strict=True))
    for name, values in {
        "road": (25, 1000, 100, 200, 150, 25, 250, 70, 900),
        "rail": (50, 2000, 200, 400, 200, 40, 500, 120, 1800),
        "walk": (10, 300, 40, 50, 50, 10, 100, 15, 3600),
        "sea": (50, 2000, 200, 400, 300, 50, 500, 40, 3600),
        "air": (500, 20_000, 2000, 4000, 3000, 500, 5000, 600, 900),
    }.items()
}
_ROAD = PROFILES["road"]

Size = Annotated[float, Field(ge=1e-6, le=1e9)]


def axis_names(curved: bool) -> tuple[str, str, str]:
    """What the three coordinates are called, in messages and by the matcher."""
    return ("lat", "lon", "alt") if curved else ("x", "y", "z")


class MatchSettings(BaseModel):
    """Lengths are metres, or the units of x and y in planar space. A profile fills in those that are not given."""

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)

    profile: Literal["road", "rail", "walk", "sea", "air"] = "road"
    """The scale of movement, which sets the defaults from step to trip_gap."""
    step: Size = _ROAD["step"]
    """Metres between the samples of a track or a query."""
    window: Size = _ROAD["window"]
    """Metres of the latest track that a live match compares."""
    band: Annotated[float, Field(ge=0, le=1e9)] = _ROAD["band"]
    """Metres by which DTW may warp the window against a query."""
    report_every: Size = _ROAD["report_every"]
    """Metres of travel between live reports."""
    max_distance: Annotated[float, Field(gt=0)] = _ROAD["max_distance"]
    """Metres beyond which a query is no match; may be inf."""
    sigma: Size = _ROAD["sigma"]
    """Deviation in metres of a fix without accuracy and of a query without sigma."""
    max_accuracy: Annotated[float, Field(gt=0)] = _ROAD["max_accuracy"]
    """Metres of accuracy beyond which a fix is dropped."""
    max_speed: Size = _ROAD["max_speed"]
    """Metres a second beyond which a leg is a jump."""
    trip_gap: Size = _ROAD["trip_gap"]
    """Seconds without a fix that end a trip."""
    k: Annotated[int, Field(ge=1, le=1000)] = 5
    """How many nearest queries a report lists."""
    verdicts: bool = True
    """Work out which queries an object follows and completes."""
    space: Literal["geographic", "planar"] = "geographic"
    """Whether positions are lat and lon, or x, y and an optional z."""
    use_altitude: bool = False
    """Count altitude in geographic distances."""
    trip_points: Annotated[int, Field(ge=2, le=4096)] = 128
    """Points that a whole trip and a whole query are brought to."""
    trip_band: Annotated[int, Field(ge=0, le=4096)] = 13
    """Points by which DTW may warp a whole trip."""
    trip_normalise: bool = False
    """Compare the shapes of whole trips, wherever they lie and whatever their size."""
    segment_tolerance: Annotated[float, Field(ge=0)] = 0.08
    """Steps by which a segment may bend. It changes speed only, never a result."""
    max_following: Annotated[int, Field(ge=1, le=4096)] = 64
    """Queries that one object's verdict weighs at a time."""
    max_passes: Annotated[int, Field(ge=1, le=4096)] = 24
    """Further queries that one object is followed along: watched ones, plans, and runs under way."""
    max_tracks: Annotated[int, Field(ge=1, le=2**30)] = 1_000_000
    """Trips that one matcher has under way at a time."""
    max_queries: Annotated[int, Field(ge=1, le=2**24)] = 1_000_000
    """Queries that one matcher holds."""
    max_query_samples: Annotated[int, Field(ge=2, le=2**24)] = 1_000_000
    """Samples in one query."""
    max_total_samples: Annotated[int, Field(ge=2)] = 100_000_000
    """Samples in all queries together."""

    @model_validator(mode="before")
    @classmethod
    def _fill_from_profile(cls, given: Any) -> Any:
        return PROFILES.get(str(given.get("profile", "road")), {}) | given if isinstance(given, dict) else given

    @model_validator(mode="after")
    def _check_against_step(self) -> Self:
        for name in ("window", "report_every"):
            if self.steps(getattr(self, name)) < 1:
                raise ValueError(f"{name} ({getattr(self, name):g}) must be at least one step ({self.step:g})")
        if self.steps(self.window) > MAX_WINDOW_STEPS:
            raise ValueError(f"window may be at most {MAX_WINDOW_STEPS} steps: shorten it or raise step")
        if self.max_speed * self.trip_gap > MAX_LEG_STEPS * self.step:
            raise ValueError(f"max_speed times trip_gap may be at most {MAX_LEG_STEPS} steps: lower one or raise step")
        return self

    def steps(self, metres: float) -> int:
        return round(metres / self.step)

    @property
    def window_samples(self) -> int:
        return self.steps(self.window) + 1

    @property
    def band_samples(self) -> int:
        return min(self.steps(self.band), self.window_samples - 1)

    @property
    def curved(self) -> bool:
        return self.space == "geographic"

    @property
    def has_height(self) -> bool:
        """Whether the third coordinate counts."""
        return self.use_altitude or not self.curved

    @property
    def corridor(self) -> float:
        """Metres from a query within which a fix is on it."""
        return self.max_distance if math.isfinite(self.max_distance) else 6 * self.sigma

    @property
    def digits(self) -> int:
        """Decimals of a distance in a message: 2, or more if a step is so short that it needs them."""
        return max(2, math.ceil(3 - math.log10(self.step)))
