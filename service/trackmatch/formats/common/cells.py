"""Cells as text, as ids and as flags."""

import polars as pl

from trackmatch.formats.common.options import FormatError, quoted

_TRUE = ["true", "t", "yes", "y", "1", "1.0"]
_FALSE = ["false", "f", "no", "n", "0", "0.0"]


def refuse_rounded(column: pl.Series) -> None:
    """A spreadsheet saves a long id or time as it shows it, 1.7E+12, which makes different ones equal."""
    sample = column.head(1000) if column.dtype == pl.String else pl.Series(dtype=pl.String)
    if len(rounded := sample.filter(sample.str.contains(r"^\d([.,]\d{1,6})?E\+(09|[1-9]\d)$"))) > 1:
        raise FormatError(
            f"column {quoted(column.name)} has lost digits in a spreadsheet, as in {quoted(rounded[0])}: "
            "export it again with that column formatted as text"
        )


def single_values(column: pl.Series) -> pl.Series:
    if column.dtype.is_nested():
        raise FormatError(f"column {quoted(column.name)} holds lists or records, not single values")
    return column.cast(pl.String) if column.dtype in (pl.Categorical, pl.Enum, pl.Null) else column


def trimmed(column: pl.Series) -> pl.Series:
    """A column as text without padding, and null where that leaves nothing."""
    text = column.alias("").cast(pl.String).str.strip_chars()  # Polars would take a name such as ^a$ for a pattern
    return (text.set(text == "", None) if (text == "").any() else text).alias(column.name)


def trimmed_if_text(column: pl.Series) -> pl.Series:
    """Text is trimmed, and other types are left alone."""
    return trimmed(column) if column.dtype == pl.String else column


def id_text(column: pl.Series) -> pl.Series:
    """Ids as text. Whole numbers with gaps are often stored as floats, and ="007" is a spreadsheet's text."""
    if column.dtype.is_float():
        return trimmed(column.fill_nan(None)).str.strip_suffix(".0")
    text = trimmed(column)
    return text.str.replace(r'^="(.*)"$', "$1") if text.str.starts_with('="').any() else text


def booleans(column: pl.Series) -> pl.Series:
    """A column as booleans. It is all false if it mostly holds other things, such as a last stop's name."""
    words = trimmed(column).str.to_lowercase()
    holds_booleans = 2 * words.is_in(_TRUE + _FALSE).sum() >= words.count()
    return words.is_in(_TRUE if holds_booleans else []).fill_null(False)
