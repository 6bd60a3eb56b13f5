"""Sharing out the runs, so that no two vehicles hold one.

A vehicle that wants a run which another holds gets it only if the sum of their costs falls, counting what the other
would take instead. That may in turn displace a third. Choosing greedily would let one wrong bus push a whole line of
buses onto their neighbours' trips for good.
"""

from collections.abc import Callable

from trackmatch.arrivals.network import RunKey, TripRun
from trackmatch.arrivals.state import Vehicle
from trackmatch.arrivals.trip_costs import NO_TRIP_COST, TripOption

_MOST_DISPLACED = 3
_CLAIM_LASTS_S = 600.0  # after its vehicle's last fix

Reassignment = list[tuple[Vehicle, TripRun | None]]


class RunHolders:
    def __init__(self, options_of: Callable[[Vehicle], list[TripOption]]) -> None:
        self._options_of = options_of
        self._holders: dict[RunKey, Vehicle] = {}

    def give(self, vehicle: Vehicle, key: RunKey | None) -> None:
        if vehicle.run and self._holders.get(vehicle.run) is vehicle:
            del self._holders[vehicle.run]
        vehicle.run = key
        if key:
            self._holders[key] = vehicle

    def best_for(self, vehicle: Vehicle) -> Reassignment:
        """The run that this vehicle should have, and then that of each vehicle which it displaces."""
        options = {vehicle.id: self._options_of(vehicle)}

        def cheapest(mover: Vehicle, taken: tuple[RunKey, ...], limit: float) -> tuple[float, Reassignment]:
            """The best way out for a vehicle that cannot have these runs. Only one under the limit is of interest."""
            least, changes = NO_TRIP_COST, Reassignment([(mover, None)])
            for cost, run in options[mover.id]:
                if cost >= min(least, limit):
                    break
                if run.key in taken:
                    continue
                holder, displaced = self._holders.get(run.key, vehicle), Reassignment()
                if holder is not vehicle and vehicle.time - holder.time > _CLAIM_LASTS_S:
                    displaced = [(holder, None)]
                elif holder is not vehicle:
                    if len(taken) == _MOST_DISPLACED:
                        continue
                    if holder.id not in options:
                        options[holder.id] = self._options_of(holder)
                    present = next((cost for cost, own in options[holder.id] if own.key == run.key), NO_TRIP_COST)
                    instead, displaced = cheapest(holder, (*taken, run.key), min(least, limit) - cost + present)
                    cost += instead - present
                if cost < least:
                    least, changes = cost, [(mover, run), *displaced]
            return least, changes

        return cheapest(vehicle, (), NO_TRIP_COST)[1]
