"""Finding ids by a key that changes, such as the objects that follow a route."""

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
