"""Finding ids by a key that changes, such as the route that an object follows or the area that it is in."""

from collections import defaultdict
from collections.abc import Collection


class ReverseIndex:
    def __init__(self) -> None:
        self._ids: dict[str, set[str]] = {}

    def __getitem__(self, key: str) -> Collection[str]:
        return self._ids.get(key, ())

    def add(self, key: str, name: str) -> None:
        self._ids.setdefault(key, set()).add(name)

    def remove(self, key: str, name: str) -> None:
        self._ids[key].remove(name)
        if not self._ids[key]:
            del self._ids[key]

    def replace(self, name: str, old_keys: Collection[str], new_keys: Collection[str]) -> None:
        """List `name` under `new_keys`, where it was listed under `old_keys`."""
        if old_keys != new_keys:
            old, new = set(old_keys), set(new_keys)
            for key in old - new:
                self.remove(key, name)
            for key in new - old:
                self.add(key, name)


class AreaIndex:
    """Ids by the square of a grid that they are in. Positions and `cell_size` have the same unit."""

    def __init__(self, cell_size: float) -> None:
        self._cell_size = cell_size
        self._ids: defaultdict[tuple[float, float], set[str]] = defaultdict(set)
        self._cells: dict[str, tuple[float, float]] = {}

    def place(self, name: str, east: float, north: float) -> None:
        cell = east // self._cell_size, north // self._cell_size
        if cell != self._cells.get(name):
            self.discard(name)
            self._cells[name] = cell
            self._ids[cell].add(name)

    def discard(self, name: str) -> None:
        if cell := self._cells.pop(name, None):
            self._ids[cell].remove(name)
            if not self._ids[cell]:
                del self._ids[cell]

    def near(self, west: float, south: float, east: float, north: float) -> list[str]:
        """All the ids within these edges, and some beside them."""
        west, south, east, north = (edge / self._cell_size for edge in (west, south, east, north))
        west, south = west - 1, south - 1
        return [name for (x, y), ids in self._ids.items() if west <= x <= east and south <= y <= north for name in ids]
