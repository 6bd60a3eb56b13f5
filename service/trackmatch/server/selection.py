"""Choosing objects by the parameters of a request."""

import heapq
import math
from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from trackmatch.view.fleet import FleetView
from trackmatch.view.objects import ObjectState, TrackedObject

DEFAULT_PAGE, MAX_PAGE = 100, 1000

PageLimit = Annotated[int, Field(ge=1, le=MAX_PAGE, description="The most items to give.")]


def _edge(description: str) -> Any:
    return Field(default=None, allow_inf_nan=False, description=description)


class ObjectFilter(BaseModel):
    """An unknown parameter is refused, since a misspelt filter would otherwise select every object."""

    model_config = ConfigDict(extra="forbid")

    id: list[str] = Field(default=[], max_length=MAX_PAGE, description="Only these objects. May be repeated.")
    route: str | None = Field(default=None, description="Only those that follow this route or are on a detour from it.")
    state: list[ObjectState] = Field(default=[], description="Only those in these states. May be repeated.")
    west: float | None = _edge("The least longitude or x. If it is above `east`, the area spans the date line.")
    south: float | None = _edge("The least latitude or y.")
    east: float | None = _edge("The greatest longitude or x.")
    north: float | None = _edge("The greatest latitude or y.")

    def select(self, view: FleetView) -> list[TrackedObject]:
        has_area = {self.west, self.south, self.east, self.north} != {None}
        west, south = (-math.inf if edge is None else edge for edge in (self.west, self.south))
        east, north = (math.inf if edge is None else edge for edge in (self.east, self.north))
        wraps = view.settings.curved and west > east
        with view.lock:
            names: Iterable[str] | None = set(self.id) or None
            if self.route is not None:
                names = [name for name in view.objects_by_route[self.route] if names is None or name in names]
            if names is None and has_area and not wraps:
                names = view.objects_by_area.near(west, south, east, north)
            chosen = list(view.objects.values() if names is None else filter(None, map(view.objects.get, names)))
        if states := set(self.state):
            chosen = [tracked for tracked in chosen if tracked.state in states]
        if not has_area:
            return chosen
        return [
            tracked
            for tracked in chosen
            if (at := tracked.trail)
            and south <= at.north <= north
            and (not east < at.east < west if wraps else west <= at.east <= east)
        ]


class Paging(BaseModel):
    model_config = ConfigDict(extra="forbid")

    limit: PageLimit = DEFAULT_PAGE
    after: str = Field(
        default="", description="Only ids that sort after this one. Give the `next` of the previous page."
    )

    def page_of(self, names: Iterable[str]) -> tuple[list[str], str | None]:
        """The ids of this page, and the `after` of the next page if there is one."""
        after = self.after
        later = heapq.nsmallest(self.limit + 1, (name for name in names if name > after))
        return later[: self.limit], later[self.limit - 1] if len(later) > self.limit else None


class PagedObjectFilter(Paging, ObjectFilter):
    pass
