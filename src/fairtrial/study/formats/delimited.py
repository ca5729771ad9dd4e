"""CSV and TSV. Every cell is text, and a row is never merged, padded or dropped."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from fairtrial.errors import BadInput
from fairtrial.study.values import MAX_BYTES, MAX_RECORDS, Record, quoted, refuse_any, too_large

Line = tuple[int, list[str]]
"""A row's cells, and the line on which it starts."""

_DECLARED = re.compile(r"sep=([^\w\n\"])[,;]*\n")
_QUOTED_CELL = re.compile(r'"[^"]*(?:""[^"]*)*"')
_SEPARATORS = ",;\t|"
_GLANCE = 200


def read_table(text: str, name: str, *, tabs: bool, header: bool, sealed: bool) -> list[Record]:
    csv.field_size_limit(MAX_BYTES)
    # So that a checkout with other line ends gives the same items, also where a cell holds a line break.
    text = text.replace("\r\n", "\n")
    if declared := _DECLARED.match(text):
        separator, text = declared[1], text[declared.end() - 1 :]
    else:
        separator = "\t" if tabs else _separator(text, name)
    if separator == "\t":
        lines = _tabbed(text, name)
    else:
        padded = header and _is_padded(_glance(text, separator))
        lines = list(_lines(text, name, delimiter=separator, skipinitialspace=padded))
    if not lines:
        return []
    if header:
        _drop_closing_separator(lines)
    _check_widths(lines, name, header)
    columns = _columns(lines, name, sealed) if header else [str(n) for n in range(len(lines[0][1]))]
    return [
        Record(f"{name}: line {n}", dict(zip(columns, cells, strict=True))) for n, cells in lines[header:]
    ]


def _lines(text: str, name: str, **dialect: Any) -> Iterator[Line]:
    reader = csv.reader(io.StringIO(text, newline=""), strict=True, **dialect)
    start = 1
    try:
        for count, cells in enumerate(reader):
            if count > MAX_RECORDS:
                raise too_large(name)
            if any(map(str.strip, cells)):
                yield start, cells
            start = reader.line_num + 1
    except csv.Error:
        raise BadInput(
            f"{name}: line {start}: a cell opens a quote and does not close it at the cell's end."
            ' Put the whole cell in quotes, and write each quote inside it twice ("").'
        ) from None


def _glance(text: str, separator: str) -> list[list[str]]:
    """The first rows, read leniently."""
    reader = csv.reader(io.StringIO(text[: 2**22], newline=""), delimiter=separator)
    return list(islice((cells for cells in reader if any(map(str.strip, cells))), _GLANCE))


def _separator(text: str, name: str) -> str:
    """The one that splits the most rows as it splits the first."""
    fits = {}
    for separator in _SEPARATORS:
        rows = _glance(text, separator)
        if rows and len(rows[0]) > 1:
            even = sum(len(cells) == len(rows[0]) for cells in rows) / len(rows)
            # The wrong separator cuts through quoted cells, and leaves their quotes behind.
            fits[separator] = (even, -sum(cell.count('"') for cells in rows for cell in cells))
    best = [separator for separator, fit in fits.items() if fit == max(fits.values())]
    if len(best) > 1 and fits[best[0]][0] == 1:
        raise BadInput(
            f"{name}: both {best[0]!r} and {best[1]!r} could separate its columns."
            f" Say which in a new first line, such as sep={best[0]}"
        )
    return best[0] if best else ","


def _is_padded(rows: list[list[str]]) -> bool:
    """Whether a space follows the separator throughout the header and in most rows, as in `id, text`."""
    spaced = [any(cell.startswith(" ") for cell in cells[1:]) for cells in rows[1:]]
    return sum(spaced) > len(spaced) / 2 and all(head[:1] in ("", " ") for head in rows[0][1:])


def _tabbed(text: str, name: str) -> list[Line]:
    """Some programs quote a TSV's cells and some never do. A line is a row unless that cannot be."""
    plain = list(_lines(text, name, delimiter="\t", quoting=csv.QUOTE_NONE))
    if '"' not in text or (_is_even(plain) and not _was_quoted(plain)):
        return plain
    try:
        unquoted = list(_lines(text, name, delimiter="\t"))
    except BadInput:
        return plain
    return unquoted if _is_even(unquoted) else plain


def _is_even(lines: list[Line]) -> bool:
    return len({len(cells) for _, cells in lines}) <= 1


def _was_quoted(lines: list[Line]) -> bool:
    """A program that quotes does so to every cell with a quote in it, and from the first row or at need."""
    marked = [cell for _, cells in lines for cell in cells if '"' in cell]
    if not all(map(_QUOTED_CELL.fullmatch, marked)):
        return False
    return any('"' in cell for cell in lines[0][1]) or all(re.search('[",]', cell[1:-1]) for cell in marked)


def _drop_closing_separator(lines: list[Line]) -> None:
    """Only where every row has one: in a single row it is the sign of cells that have shifted."""
    width = len(lines[0][1])
    if all(len(cells) == width + 1 and not cells[-1].strip() for _, cells in lines[1:]):
        for _, cells in lines[1:]:
            cells.pop()


def _check_widths(lines: list[Line], name: str, header: bool) -> None:
    first, width = lines[0][0], len(lines[0][1])
    ragged = [(n, len(cells)) for n, cells in lines if len(cells) != width]
    if len(ragged) > len(lines) / 2 and ragged[-1][1] > width:
        raise BadInput(
            f"{name}: line {first} has {_cells(width)}, and line {ragged[-1][0]} has {ragged[-1][1]}."
            " Remove any title or comment above the table, and name every column."
        )
    model = "the header" if header else f"line {first}"
    refuse_any(
        [
            f"{name}: line {n}: {_cells(count)}, where {model} has {width}."
            " Give each row every column, and put a cell that holds a separator or a line break in quotes."
            for n, count in ragged
        ]
    )


def _cells(count: int) -> str:
    return "1 cell" if count == 1 else f"{count} cells"


def _columns(lines: list[Line], name: str, sealed: bool) -> list[str]:
    """A column with no name, such as the index that pandas writes, goes by its number."""
    first, heads = lines[0]
    columns = [head.strip() or str(n) for n, head in enumerate(heads)]
    faults = []
    seen: dict[str, int] = {}
    for n, column in enumerate(columns, 1):
        if seen.setdefault(column, n) != n:
            shared = "have one name" if sealed else f"are both named {quoted(column)}"
            faults.append(
                f"{name}: line {first}: columns {seen[column]} and {n} {shared}."
                " Rename one, or set `header: false` if this line is no header."
            )
    if len(heads) > 1:
        faults += [
            f"{name}: line {n} repeats the header. Remove it." for n, cells in lines[1:] if cells == heads
        ]
    refuse_any(faults)
    return columns
