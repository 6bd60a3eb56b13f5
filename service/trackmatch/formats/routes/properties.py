"""The properties that mean something to trackmatch, in their right types. CSV, KML and GIS files have only text."""

import re
from functools import lru_cache
from typing import Any

import msgspec
from pydantic import ValidationError

from trackmatch.formats.common.columns import find_name
from trackmatch.formats.common.options import PLAN_ROLES, FormatError, Reading, quoted
from trackmatch.formats.common.time_column import EXCEL_EPOCH_DAYS
from trackmatch.queries import Properties, validity_seconds
from trackmatch.settings import describe_invalid

_ROLES = {role.replace("_", ""): role for role in PLAN_ROLES} | {"validunti": "valid_until"}  # as a Shapefile cuts it


@lru_cache(4096)
def plan_role(name: str) -> str | None:
    """The property of a plan that a name such as "Valid From" stands for."""
    return _ROLES.get(re.sub(r"[\W_]", "", name.casefold()))


def checked_properties(properties: dict[str, Any], route: str, reading: Reading) -> dict[str, Any]:
    properties = {key: value for key, value in properties.items() if key != "id" or str(value) != route}
    for role in PLAN_ROLES:
        wanted, names = reading.columns.get(role, role), list(properties)
        usual = (name for name in names if plan_role(name) == role and wanted in (role, ""))
        value = properties.pop(find_name(wanted, names) or next(usual, ""), None)
        properties.pop(role, None)
        if wanted and value not in (None, ""):
            try:
                properties[role] = _plan_value(role, value, reading)
                Properties.model_validate({name: properties.get(name) for name in _checked_with(role)})
            except ValueError as error:
                reason = describe_invalid(error) if isinstance(error, ValidationError) else f"{role}: {error}"
                raise FormatError(
                    f"route {quoted(route)} has a bad property ({reason}): mend it, or if it means something else, "
                    f"rename it or drop it with {reading.flag('column')} {role}="
                ) from None
    own = {key: value for key in ("sigma", "watch") if (value := properties.pop(key, None)) not in (None, "")}
    if isinstance(own.get("sigma"), str):
        own["sigma"] = own["sigma"].replace(",", ".")
    try:
        return properties | (Properties.model_validate(own, strict=False).model_dump(exclude_unset=True) if own else {})
    except ValidationError as error:
        raise FormatError(f"route {quoted(route)} has a bad property ({describe_invalid(error)})") from None


def _checked_with(role: str) -> tuple[str, ...]:
    return ("valid_from", role) if role == "valid_until" else (role,)


def _validity(given: str | float, is_end: bool, reading: Reading) -> float:
    try:
        seconds = float(validity_seconds(given, is_end, reading.zone, reading.date_order))
    except ValueError as error:
        raise ValueError(f"{error}; for dates like 01/02/2024, use {reading.flag('date-order')}") from None
    if EXCEL_EPOCH_DAYS < seconds < 3 * EXCEL_EPOCH_DAYS and reading.time_format != "seconds":
        raise ValueError(f"it may be a spreadsheet's days; write dates, or use {reading.flag('time-format')} seconds")
    return seconds


def _plan_value(role: str, value: Any, reading: Reading) -> Any:
    """Raises ValueError."""
    if role.startswith("valid_") and type(value) in (str, int, float):
        return _validity(value.strip() if isinstance(value, str) else value, role == "valid_until", reading)
    if isinstance(value, str) and value.lstrip().startswith("["):
        return msgspec.json.decode(value)
    if role == "objects" and (isinstance(value, str) or (role in reading.columns and type(value) in (int, float))):
        text = value if isinstance(value, str) else str(value).removesuffix(".0")
        return [name.strip() for name in re.split("[|;,]", text) if name.strip()]
    return value
