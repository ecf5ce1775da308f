"""What a cell means: a number, a gap, a date or text."""

import re
from collections.abc import Sequence
from typing import Literal

import polars as pl

from .options import TableError

Kind = Literal["number", "text", "date", "empty"]

_GAPS = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N", "?")
# Among words these may be real answers, so they are gaps only among numbers.
_NUMBER_GAPS = {gap.lower() for gap in _GAPS} | {"none", "missing", "n.a.", ".", "-", "--", "—"}
_GROUP_MARKS = "' \u00a0\u202f\u2019"


def _number_pattern(decimal: str) -> str:
    marks = ("," if decimal == "." else ".") + _GROUP_MARKS
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{marks}][0-9]{{3}})+)"
    return rf"[+\-\u2212]?(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][+-]?[0-9]+)?"


_NUMBER = {decimal: f"^{_number_pattern(decimal)}$" for decimal in ".,"}
_EITHER_NUMBER = f"(?:{_number_pattern('.')}|{_number_pattern(',')})"
# "<5" and "12%" make a number column too, so that they are reported and not dropped as text.
_NUMBER_LIKE = re.compile(rf"[<>~$€£¥(]? ?{_EITHER_NUMBER}\s?[%€)]?|[+-]?[iI]nf")
_DATE = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?|\d\d?[ -][A-Za-z]{3,9}[ -]\d{2,4}"
    r"|[A-Za-z]{3,9} \d\d?, \d{4}|\d{4}-\d\d|\d{4}年.+)([T ].*)?|\d\d?:\d\d(:[\d.]+)?( ?[AP]M)?"
)


def column_of(frame: pl.DataFrame, name: str) -> pl.Series:
    """The column under a plain name: Polars reads names such as ``^a$`` as patterns."""
    return frame[name].alias("cells")


def is_number(cell: str) -> bool:
    return _NUMBER_LIKE.fullmatch(cell) is not None


def is_word(cell: str, na: Sequence[object] = ()) -> bool:
    return not (is_number(cell) or cell.lower() in _NUMBER_GAPS or cell in na)


def kind_of(cells: Sequence[str], na: Sequence[object]) -> Kind:
    """The kind of a column, from a sample of its stripped cells."""
    numbers = [cell for cell in cells if is_number(cell)]
    words = [cell for cell in cells if not is_number(cell) and is_word(cell, na)]
    if numbers and (len(numbers) >= len(words) or len(set(numbers)) > 2 * len(set(words))):
        return "number"
    if not words:
        return "empty"
    return "date" if sum(bool(_DATE.fullmatch(w)) for w in words) > len(words) / 2 else "text"


def find_decimal(cells: Sequence[tuple[str, int, str]], separator: str, file: str) -> str | None:
    """The decimal mark that the (cell, line, column) triples prove, or None if there is none."""
    votes = {".": 0, ",": 0}
    doubtful = None
    point, comma = (re.compile(_NUMBER[mark]).match for mark in ".,")
    for cell, line, column in cells:
        if "." not in cell and "," not in cell:
            continue
        as_point, as_comma = bool(point(cell)), bool(comma(cell))
        if as_point != as_comma:
            votes["." if as_point else ","] += 1
        elif as_point and ("," in cell or separator == ";"):
            doubtful = doubtful or f"{file}, line {line}, column {column!r}: {cell!r}"
    if any(votes.values()):
        return max(votes, key=votes.__getitem__)
    if doubtful:
        raise TableError(
            f"{doubtful} may have decimals or thousands.\n"
            "Name the decimal mark: --decimal . or --decimal ,"
        )
    return None


def _parse(text: pl.Series, decimal: str | None) -> pl.Series:
    plain = text.cast(pl.Float64, strict=False)
    if decimal != "," and plain.null_count() == text.null_count():
        return plain
    text = text.str.normalize("NFKC").str.replace("\u2212", "-", literal=True)
    if decimal is not None:
        digits = text.str.replace_all(rf"[^0-9eE+\-{decimal}]", "").str.replace(",", ".")
        # With a decimal comma, "1.5" is neither 1.5 nor 15: it is left to be reported.
        other = text if decimal == "." else text.clear(len(text))
        text = digits.zip_with(text.str.contains(_NUMBER[decimal]).fill_null(False), other)
    return text.cast(pl.Float64, strict=False)


def with_points(cells: pl.Series) -> pl.Series:
    """Text whose numbers have decimal commas, with those numbers in plain form."""
    text = cells.str.strip_chars()
    plain = text.str.replace_all(f"[.{_GROUP_MARKS}]", "").str.replace(",", ".", literal=True)
    return plain.zip_with(text.str.contains(_NUMBER[","]).fill_null(False), cells)


def _without(cells: pl.Series, is_gap: pl.Series) -> pl.Series:
    return cells.set(is_gap.fill_null(False), None) if is_gap.any() else cells


def _marker_values(na: Sequence[object]) -> pl.Series:
    markers = pl.Series([str(marker).replace(",", ".") for marker in na], dtype=pl.String)
    return markers.cast(pl.Float64, strict=False).drop_nulls()


def _from_text(
    cells: pl.Series, decimal: str | None, na: Sequence[object]
) -> tuple[pl.Series, pl.Series | None]:
    """The numbers, and a mask of any stray cells. Only cells that aren't plain get a close look."""
    numbers = (cells.clear(len(cells)) if decimal == "," else cells).cast(pl.Float64, strict=False)
    if numbers.null_count() == cells.null_count() and not na:
        return numbers, None
    odd = ((numbers.is_null() & cells.is_not_null()) | cells.is_in(list(na))).arg_true()
    text = cells.gather(odd).str.strip_chars()
    text = _without(text, text.str.to_lowercase().is_in(list(_NUMBER_GAPS)) | text.is_in(list(na)))
    parsed = _parse(text, decimal)
    stray = pl.repeat(False, len(cells), eager=True)
    return numbers.scatter(odd, parsed), stray.scatter(odd, parsed.is_null() & text.is_not_null())


def to_numbers(
    cells: pl.Series, decimal: str | None, na: Sequence[object]
) -> tuple[pl.Series, int | None]:
    """The cells as floats with null gaps, and the index of the first that is neither."""
    stray = None
    if cells.dtype.is_numeric():
        numbers = cells if cells.dtype.is_float() else cells.cast(pl.Float64)
    else:
        numbers, stray = _from_text(cells.cast(pl.String), decimal, na)
    for marker in _marker_values(na).cast(numbers.dtype) if na else ():
        numbers = _without(numbers, numbers == marker)
    if not numbers.is_finite().all():
        numbers = numbers.fill_nan(None)
        stray = numbers.is_infinite() if stray is None else stray | numbers.is_infinite()
    return numbers, stray.arg_true()[0] if stray is not None and stray.any() else None


def to_text(cells: pl.Series, na: Sequence[object]) -> pl.Series:
    """The cells as stripped text with null gaps."""
    text = cells.cast(pl.String).str.strip_chars()
    is_gap = text.is_in([*_GAPS, *na])
    for marker in _marker_values(na) if na else ():
        is_gap |= text.cast(pl.Float64, strict=False) == marker
    return _without(text, is_gap)
