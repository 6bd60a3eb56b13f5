"""An id for each line, from its properties."""

from collections import Counter
from collections.abc import Sequence

from service.formats.columns import find_name
from service.formats.model import Line
from service.formats.reading import FormatError, listed, quoted

_USUAL = (
    "id",
    "shape_id",
    "name",
    "route_id",
    "ref",
    "route",
    "route_name",
    "title",
    "vehicle_id",
    "track_id",
    "trip_id",
)


def _values(lines: Sequence[Line], key: str) -> list[str]:
    """Empty where a line has none."""
    values = (line.properties.get(find_name(key, list(line.properties)) or key) for line in lines)
    whole = (int(value) if isinstance(value, float) and value.is_integer() else value for value in values)
    return ["" if value is None else str(value).strip() for value in whole]


def line_ids(lines: Sequence[Line], key: str | None, stem: str) -> list[str]:
    """By `key`, or else by the first usual property that tells all lines apart, or else by the file's name."""
    if key:
        ids = _values(lines, key)
        if not all(ids):
            lacking = ids.index("")
            raise FormatError(
                f"line {lacking + 1} of {len(lines)} has no property {quoted(key)} to be its id; "
                f"it has {listed(list(lines[lacking].properties)) or 'none'}"
            )
        return ids
    options = [ids for usual in _USUAL if key is None and any(ids := _values(lines, usual))]
    distinct = (ids for ids in options if all(ids) and len(set(ids)) == len(ids))
    ids = next(distinct, options[0] if options else [""] * len(lines))
    return [name or (stem if len(ids) == 1 else f"{stem}#{number}") for number, name in enumerate(ids, 1)]


def numbered(ids: Sequence[str]) -> list[str]:
    """The ids, with #1, #2 and so on after those that clash."""
    counts, seen = Counter(ids), Counter[str]()
    result = []
    for name in ids:
        while counts[name] > 1 and f"{name}#{seen[name] + 1}" in counts:
            seen[name] += 1
        seen[name] += 1
        result.append(f"{name}#{seen[name]}" if counts[name] > 1 else name)
    return result


def refuse_clashes(ids: Sequence[str]) -> None:
    if clashes := [name for name, count in Counter(ids).items() if count > 1]:
        raise FormatError(
            f"several routes have the id {listed(clashes, 3)}: name a property that tells them apart with "
            "--route-id, or use --number-clashes"
        )
