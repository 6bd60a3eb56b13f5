"""An id for each line, from its properties."""

from collections import Counter
from collections.abc import Sequence

from trackmatch.formats.common.columns import find_name
from trackmatch.formats.common.model import Line
from trackmatch.formats.common.options import FormatError, listed, quoted

REVERSE = ":reverse"  # ends the id of a route that is the reverse of another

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


def _text(value: object) -> str:
    whole = int(value) if isinstance(value, float) and value.is_integer() else value
    return "" if whole is None else str(whole).strip()


def _values(lines: Sequence[Line], key: str) -> list[str]:
    """Empty where a line has none."""
    found = ((line, find_name(key, list(line.properties))) for line in lines)
    return [_text(line.properties[name] if name else line.id if key == "id" else None) for line, name in found]


def line_ids(lines: Sequence[Line], key: str | None, stem: str) -> list[str]:
    """By `key`. Without one: by the lines' own ids, a usual property that tells them apart, or the file's name."""
    if key:
        ids = _values(lines, key)
        if not all(ids):
            lacking = ids.index("")
            raise FormatError(
                f"route or track {lacking + 1} has no property {quoted(key)} to be its id; "
                f"it has {listed(list(lines[lacking].properties)) or 'none'}"
            )
        return ids
    own = [_text(line.id) for line in lines]
    present = {name.casefold() for line in lines for name in line.properties}
    usual = [] if all(own) else [_values(lines, name) for name in _USUAL if name in present]
    options = [ids for ids in (own, *usual) if key is None and any(ids)]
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
