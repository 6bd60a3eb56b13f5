"""Numbers as people write them: with decimal commas, grouped digits, hemispheres, or minutes and seconds."""

import polars as pl

from trackmatch.formats.common.options import FormatError, Reading, quoted

_GROUPED = {".": r"^[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$", ",": r"^[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?$"}
_ANGLE = (
    r"^(?<before>[NSEW+-])?(?<degrees>[\d.]+)[°º]?(?:(?<minutes>[\d.]+)['\u2032\u2019])?"
    r"""(?:(?<seconds>[\d.]+)(?:["\u2033\u201d]|''))?(?<after>[NSEW])?$"""
)


class Numbers:
    """Reads the numbers of one file. Its decimal mark is learnt from its coordinates."""

    def __init__(self, reading: Reading, degrees: bool) -> None:
        self._mark, self._flag, self._degrees = reading.decimal_mark, reading.flag("decimal-mark"), degrees

    def coordinates(self, east: pl.Series, north: pl.Series) -> tuple[pl.Series, pl.Series]:
        if self._mark is None and east.dtype == north.dtype == pl.String:
            self._settle_mark(pl.concat([east.head(1000), north.head(1000)]).drop_nulls().str.strip_chars())
        return self.read(east, self._degrees), self.read(north, self._degrees)

    def read(self, column: pl.Series, angles: bool = False) -> pl.Series:
        """Null where there is no finite number."""
        if column.dtype != pl.String:
            return _finite(column.cast(pl.Float64, strict=False))
        if self._mark != ",":
            plain = column.cast(pl.Float64, strict=False)
            if plain.null_count() == column.null_count():
                return _finite(plain)
        text = self._with_point(pl.first(), angles)
        return _finite(
            column.to_frame().select(text).select(_angle(pl.first()) if angles else _number(pl.first())).to_series()
        )

    def _with_point(self, text: pl.Expr, angles: bool) -> pl.Expr:
        text = text.str.replace_all(r"\s", "").str.replace("\u2212", "-", literal=True)
        if angles:  # an angle is under 1,000, so a comma in it never groups digits
            return text.str.replace_all(",", ".", literal=True)
        mark = self._mark or "."
        ungrouped = text.str.replace_all("," if mark == "." else ".", "", literal=True)
        text = pl.when(text.str.contains(_GROUPED[mark])).then(ungrouped).otherwise(text)
        return text.str.replace(",", ".", literal=True).str.replace_all(r"(\d)['\u2019](\d)", "$1$2")

    def _settle_mark(self, text: pl.Series) -> None:
        commas, points = text.filter(text.str.contains(r",\d+\D*$")), text.filter(text.str.contains(r"\.\d+\D*$"))
        if not self._degrees:
            doubtful = commas.filter(commas.str.contains(r"^[+-]?[1-9]\d{0,2},\d{3}$"))
            commas = commas.filter(~commas.str.contains(_GROUPED["."]))
            if len(doubtful) and not len(commas) and not len(points):
                raise FormatError(
                    f"the comma in {quoted(doubtful[0])} may mark decimals or thousands: "
                    f"use {self._flag} , or {self._flag} ."
                )
            points = points.filter(~points.str.contains(_GROUPED[","]))
        if len(commas) or len(points):
            self._mark = "," if len(commas) > len(points) else "."


def _finite(numbers: pl.Series) -> pl.Series:
    return numbers if numbers.is_finite().all() else numbers.set(~numbers.is_finite().fill_null(False), None)


def _number(text: pl.Expr) -> pl.Expr:
    return text.cast(pl.Float64, strict=False)


def _angle(text: pl.Expr) -> pl.Expr:
    plain = _number(text)
    part = pl.when(plain.is_null()).then(text).str.to_uppercase().str.extract_groups(_ANGLE).struct.field
    size = _number(part("degrees")) + _number(part("minutes").fill_null("0")) / 60
    size += _number(part("seconds").fill_null("0")) / 3600
    negative = part("before").is_in(["S", "W", "-"]) | part("after").is_in(["S", "W"])
    return plain.fill_null(pl.when(negative).then(-size).otherwise(size))
