"""Where the table is in a text file and how it is written, from the file's first lines."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import polars as pl

from mixwell.files.cells import find_decimal, is_number, is_word, kind_of, unit_of, without_unit
from mixwell.files.options import SPACES, ReadOptions, TableError

COMMENT = r"^[ \t]*(#+([ \t]|(?m:$))|```|//[ \t])"
ALIGNED_FIELD = r'"(?:[^"]|"")*"|[^ \t]+'
_SAMPLE_CELLS = 5_000
_SAMPLE_LINES = 100
_HEADER_ADVICE = "Say which with --header or --no-header."


class Dialect(NamedTuple):
    separator: str
    decimal: str | None
    header: list[str] | None
    columns: list[str]
    lines_before_data: int
    notes: list[str]


class _Row(NamedTuple):
    line: int
    last_line: int
    text: str
    cells: list[str]


def unique_names(header: Sequence[str]) -> list[str]:
    """Column names with the empty ones filled in and the repeated ones numbered."""
    names: dict[str, None] = {}
    written = set(header)
    for position, cell in enumerate(header, 1):
        name = base = cell or f"column_{position}"
        copy = 1
        while name in names or (name != cell and name in written):
            copy += 1
            name = f"{base}_{copy}"
        names[name] = None
    return list(names)


def _split(lines: list[str], separator: str, skip: int) -> Iterator[_Row]:
    """The rows after line `skip` that are not comments, empty ones included."""
    kept = [
        (number, line)
        for number, line in enumerate(lines, 1)
        if number > skip and not re.match(COMMENT, line)
    ]
    spaced = separator == SPACES
    texts = (f"{line.replace(chr(9), ' ').strip() if spaced else line}\n" for _, line in kept)
    reader = csv.reader(texts, delimiter=separator, skipinitialspace=True)
    start = 0
    try:
        for cells in reader:
            line, text = kept[start]
            start = reader.line_num
            yield _Row(line, kept[start - 1][0], text, [cell.strip() for cell in cells])
    except csv.Error:
        return  # An unclosed quote: the reader of the rows reports its line.


def _bare(cells: Sequence[str], options: ReadOptions) -> Sequence[str]:
    """The cells less their unit. The middle third tells it, being clear of titles and totals."""
    if not (unit := unit_of(cells[(len(cells) + 1) // 3 : 2 * len(cells) // 3 + 1], options.na)):
        return cells
    pairs = zip(without_unit(pl.Series(cells), unit), cells, strict=True)
    return [bare if is_number(bare) else cell for bare, cell in pairs]


def _usual_width(rows: Sequence[_Row]) -> int:
    # Later rows count for a little more, so that a tie goes to the table and not to its title.
    widths = Counter(len(row.cells) for row in reversed(rows) if any(row.cells))
    return widths.most_common(1)[0][0] if widths else 0


def _find_separator(lines: list[str], options: ReadOptions, file: str) -> str:
    lines, splits = list(_bare(lines, options)), {}
    for separator in ("\t", ";", "|", ",", SPACES):
        filled = (row for row in _split(lines, separator, options.skip) if any(row.cells))
        splits[separator] = list(islice(filled, _SAMPLE_LINES))
    rows = splits[";"]
    numbers = [row for row in rows if is_number(row.text.strip())]
    with_comma = [row for row in numbers if "," in row.text]
    words = [row for row in rows if is_word(row.text.strip(), options.na)]
    if with_comma and len(numbers) >= len(words) and not any("," in row.text for row in words):
        if options.decimal == "," or (words and words[0] is rows[0]):
            return ";"
        if options.decimal is None:
            raise TableError(
                f"{file}, line {with_comma[0].line}: {with_comma[0].text.strip()!r} may be one "
                "number or two.\nSay which with --decimal , or --separator ,"
            )
    scores: dict[str, int] = {}
    for separator, rows in splits.items():
        width = _usual_width(rows)
        regular = [row for row in rows if len(row.cells) == width]
        numeric = sum(not any(is_word(c, options.na) for c in row.cells) for row in regular)
        # Text has spaces too, so they rival a real separator only between numbers.
        if width > 1 and (separator != SPACES or not scores or numeric > len(rows) / 2):
            has_gaps = separator == "\t" and any("" in row.cells for row in regular)
            scores[separator] = len(regular) + numeric + has_gaps
    if scores:
        return max(scores, key=scores.__getitem__)
    return ";" if options.decimal == "," else ","


def _number_columns(rows: Sequence[_Row], width: int, options: ReadOptions) -> list[int]:
    full = [row.cells for row in rows[:_SAMPLE_LINES] if len(row.cells) == width]
    columns = enumerate(zip(*full, strict=True))
    return [index for index, cells in columns if kind_of(cells, options.na) == "number"]


def _table_start(rows: list[_Row], width: int, numeric: list[int]) -> int:
    """The index of the first row after any title and export details."""
    start = None
    is_wide = any(any(row.cells[1:]) for row in rows)
    for index, (_, _, _, cells) in enumerate(rows):
        is_title = width > 1 and is_wide and cells and not any(cells[1:]) and is_word(cells[0])
        if len(cells) != width or not any(cells) or is_title:
            continue
        if not numeric or not any(is_word(cells[column]) for column in numeric):
            return index if start is None else start
        follows_break = index > 0 and not any(rows[index - 1].cells)
        if start is None or (follows_break and all(is_word(cells[c]) for c in numeric)):
            start = index
    return start or 0


def _values(cells: Sequence[str]) -> list[float]:
    plain = (cell for cell in cells if re.fullmatch(r"-?\d+([.,]\d+)?([eE][+-]?\d+)?", cell))
    return [float(cell.replace(",", ".")) for cell in plain]


def _is_header(first: _Row, body: list[_Row], options: ReadOptions, file: str) -> bool:
    width = len(first.cells)
    numeric = _number_columns(body, width, options)
    columns = list(zip(*(row.cells for row in body if len(row.cells) == width), strict=True))
    if not columns:
        return any(is_word(cell) for cell in first.cells)
    if not numeric:
        recurs = all(cell in column for cell, column in zip(first.cells, columns, strict=True))
        return not recurs and any(is_word(cell) for cell in first.cells)
    has_words = any(is_word(first.cells[index], options.na) for index in numeric)
    numbered = [index for index in numeric if _values([first.cells[index]])]
    if not numbered:
        return has_words
    tops = _values([first.cells[index] for index in numbered])
    below = [_values(columns[index]) or [0.0] for index in numbered]
    blends_in = [
        2 * min(values) - max(values) <= top <= 2 * max(values) - min(values)
        for top, values in zip(tops, below, strict=True)
    ]
    counts_up = len(tops) > 1 and all(
        first.cells[index] == str(int(tops[0]) + step) for step, index in enumerate(numbered)
    )
    if has_words:
        if counts_up or not all(blends_in):
            return True
    elif counts_up and tops[0] == 0 and any(v % 1 for values in below for v in values):
        return True  # pandas numbers the columns of an array from 0.
    elif len(body) < 5 or not (
        (len(tops) > 1 and not any(blends_in))
        or (counts_up and (len(tops) > 2 or tops[0] == 0 or tops[0] > 1000))
    ):
        return False
    raise TableError(f"{file}, line {first.line} may hold column names or data.\n{_HEADER_ADVICE}")


def _odd_header(above: _Row, body: list[_Row], width: int, separator: str) -> list[str] | None:
    """The names in a header that does not have as many fields as the rows, if they can be told."""
    cells = above.cells
    if separator == SPACES and len(wide := re.split(r"\s{2,}|\t", above.text.strip())) == width:
        return wide
    if len(cells) > width and not any(cells[width:]):
        return cells[:width]
    if len(cells) == width - 1:
        if not any(row.cells[-1] for row in body):
            return [*cells, ""]
        labels = [row.cells[0] for row in body]
        counts_rows = labels == [str(int(labels[0] != "0") + i) for i in range(len(labels))]
        is_text = all(row.text.startswith('"') or is_word(row.cells[0]) for row in body)
        if (counts_rows and len(labels) >= 10) or (is_text and len(set(labels)) == len(labels)):
            return ["", *cells]  # R and pandas leave out the name above their row labels.
    return None


def find_dialect(lines: list[str], options: ReadOptions, file: str) -> Dialect:
    """Work out whatever `options` leaves open, or raise where the lines allow two readings."""
    skip, separator = options.skip, options.separator
    if skip < len(lines) and (hint := re.fullmatch(r'"?sep=(.)"?[,;\s]*', lines[skip])):
        skip, separator = skip + 1, separator or hint[1]
    lines = [""] * skip + lines[skip:]
    separator = separator or _find_separator(lines, options, file)
    rows, n_cells = [], 0
    for row in _split(lines, separator, skip):
        rows.append(row)
        n_cells += len(row.cells)
        if n_cells > _SAMPLE_CELLS and len(rows) > _SAMPLE_LINES:
            break
    width = _usual_width(rows)
    if not width:
        raise TableError(f"{file} has no rows of data.")
    written = {row.line: row.cells.copy() for row in rows}
    full = [row.cells for row in rows if len(row.cells) == width]
    for index, column in enumerate(zip(*full, strict=True)):
        for own, cell in zip(full, _bare(column, options), strict=True):
            own[index] = cell
    numeric = _number_columns(rows, width, options)
    start = _table_start(rows, width, numeric)
    first, *body = [row for row in rows[start:] if any(row.cells)]
    title = [row for row in rows[:start] if any(row.cells)]
    has_header = _is_header(first, body, options, file) if options.header is None else None
    header, before, notes = None, first.line - 1, []
    if title and not has_header and not (options.header and any(map(is_word, first.cells))):
        above = title[-1]
        if options.header is not False:
            header = _odd_header(above, [first, *body], width, separator)
        if header:
            title.pop()
        elif above.last_line == before:
            raise TableError(
                f"{file}, line {above.line} has {sum(map(bool, above.cells))} field(s), but the "
                f"rows below have {width}.\nUse --skip {before} if it is a title; "
                "otherwise check --separator and --decimal."
            )
    if header is None and (has_header or options.header):
        header, before = written[first.line], first.last_line
        if len(numeric) >= min(2, width) and body and len(body[0].cells) == width:
            second = [body[0].cells[index] for index in numeric]
            units = [
                c for c in second if is_word(c, options.na) or (c == "-" and c not in options.na)
            ]
            if units and not any(map(is_number, second)) and (width > 1 or units != ["-"]):
                if not options.header:
                    raise TableError(
                        f"{file}, line {body[0].line} looks like a second header row.\nUse "
                        f"--header to skip it, --skip {before} if it holds the names, --na if gaps."
                    )
                before = body.pop(0).last_line
                notes.append(f"Skipped line {before}, a second header row.")
    else:
        body.insert(0, first)
    notes += [f"Skipped {len(title)} title line(s) above line {first.line}."] if title else []
    comments = [line for line in lines[: first.line] if re.match(COMMENT, line)]
    if header is None and options.header is None and comments and comments[-1] == lines[before - 1]:
        # numpy.savetxt writes its header as a comment.
        named = [row.cells for row in _split([comments[-1].lstrip("# ")], separator, 0)]
        if named and len(named[0]) == width and all(map(is_word, named[0])):
            header = named[0]
            comments.pop()
    if comments:
        notes.append(f"Skipped {len(comments)} comment line(s) above the table.")
    if header is None and options.header is None:
        notes.append(f"Found no header: line {first.line} is data (--header if it holds names).")
    names = unique_names(header or [""] * width)
    cells = [
        (row.cells[index], row.line, names[index])
        for row in body
        if len(row.cells) == width
        for index in numeric
    ]
    decimal = options.decimal or find_decimal(cells, separator, file)
    if decimal == "," and options.decimal is None:
        notes.append("Read commas in numbers as decimal marks.")
    return Dialect(separator, decimal, header, names, before, notes)
