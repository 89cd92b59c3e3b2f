"""CSV and TSV, as spreadsheets save them: any usual delimiter, titles above the header, line breaks in quotes.

Python's parser is used, not Arrow's, because it knows its line and refuses a stray or missing quote.
"""

import csv
import io
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import dropwhile, islice
from typing import Any

from hf_lazydata.sources.columns import BadRecord, cut_off, find_column, no_column
from hf_lazydata.sources.scan import Batch, Scan, looks_misread

DELIMITERS = ",\t;|"
# In a file of one column nothing parts cells. No decoded text holds this character.
NO_DELIMITER = "\ud800"
HEADER_WITHIN = 30
# The parser holds four bytes for each character of a cell, and an unclosed quote makes a cell of all that follows.
MAX_CELL = 200_000_000
QUOTING = 'Put the cell in double quotes and write each " within it as ""'


class _Blocks(io.RawIOBase):
    def __init__(self, scan: Scan) -> None:
        self._blocks = scan.utf8_blocks()
        self._data = memoryview(b"")
        self._since_line_end = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        while not self._data and (block := next(self._blocks, None)) is not None:
            self._data = memoryview(block)
            self._since_line_end = 0 if b"\n" in block or b"\r" in block else self._since_line_end + len(block)
            if self._since_line_end > MAX_CELL:
                raise csv.Error("field larger than field limit")
        size = min(len(buffer), len(self._data))
        buffer[:size], self._data = self._data[:size], self._data[size:]
        return size


@dataclass(frozen=True)
class _Header:
    lines_before: int
    delimiter: str
    cells: list[str]
    column: int

    @cached_property
    def width(self) -> int:
        """Up to the last column with a name."""
        return max(index for index, cell in enumerate(self.cells, 1) if cell.strip() or index == self.column + 1)

    @property
    def spaced(self) -> bool:
        """Whether a space follows each delimiter, and is no part of the cell."""
        return len(self.cells) > 1 and all(cell.startswith(" ") for cell in self.cells[1:])


def _cells(lines: list[str], delimiter: str) -> list[str]:
    return next(csv.reader(lines, delimiter=delimiter), [])


def _named(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _candidates(wanted: str, lines: list[str]) -> Iterator[_Header]:
    for index in range(len(lines)):
        if "".join(lines[:index]).count('"') % 2 == 0:  # not inside a cell
            for delimiter in sorted(DELIMITERS, key=lambda each: -len(_cells(lines[index:], each))):
                cells = _cells(lines[index:], delimiter)
                if (column := find_column(wanted, cells)) is not None:
                    yield _Header(index, delimiter if len(cells) > 1 else NO_DELIMITER, cells, column)
                    break


def _find_header(scan: Scan, lines: list[str]) -> _Header:
    names = scan.wanted.names
    wanted = next((name for name in names if any(_candidates(name, lines))), names[0])
    candidates = _candidates(wanted, lines)
    if (header := next(candidates, None)) is None:
        first = next(line for line in lines if line.strip())
        cells = max((_cells([first], each) for each in DELIMITERS), key=len)
        raise scan.invalid_text() if looks_misread(first) else no_column(wanted, cells)
    if _named(header.cells) == 1 < len(header.cells):  # a title that reads like the column
        header = next((each for each in candidates if _named(each.cells) > 1), header)
    # What stands above is a title only if it is narrower, or as wide and set apart. Else it may be the real header.
    titles = [line for line in lines[: header.lines_before] if not line.startswith("sep=")]
    delimiters = DELIMITERS if header.delimiter == NO_DELIMITER else header.delimiter
    widths = [max(_named(_cells([line], each)) for each in delimiters) for line in titles]
    if widths and max(widths) + bool(widths[-1]) > _named(header.cells):
        cause = f"the first line has no column {wanted!r}, though line {header.lines_before + 1} has"
        raise BadRecord(cause, "Delete what stands above the header, or pass text_column=")
    return header


def _values(cells: list[str], header: _Header, positions: list[int | None]) -> list[Any]:
    # A cell too many, even an empty one, may mean that a delimiter in the text has cut it short.
    if header.column < len(cells) <= len(header.cells) and not any(cells[header.width :]):
        return [None if at is None or at >= len(cells) else cells[at] for at in positions]
    if not "".join(cells).strip():
        return [""] * len(positions)
    raise BadRecord(f"the row has {len(cells)} cells where the header has {header.width}", QUOTING)


class _Lines:
    """The file's lines, with those of the current row kept so that they can be read again."""

    def __init__(self, scan: Scan) -> None:
        self._stream = io.TextIOWrapper(io.BufferedReader(_Blocks(scan)), "utf-8", "hf_lazydata.mark", newline="")
        self._again: deque[str] = deque()
        self.row: list[str] = []
        self.number = 1  # of the row's first line
        self.cut_off = False

    def __iter__(self) -> Iterator[str]:
        try:
            while text := self._again.popleft() if self._again else next(self._stream, ""):
                self.row.append(text)
                yield text
        except EOFError:
            self.cut_off = True

    def next_row(self, after: int) -> None:
        """The next row starts after that many lines of this one."""
        self._again.extendleft(reversed(self.row[after:]))
        self.row = []
        self.number += after


def _rows(scan: Scan, lines: _Lines, header: _Header) -> Iterator[tuple[int, list[Any]]]:
    positions = scan.wanted.find(header.cells)
    while True:
        try:
            for cells in csv.reader(lines, delimiter=header.delimiter, skipinitialspace=header.spaced, strict=True):
                try:
                    if cells:
                        yield lines.number, _values(cells, header, positions)
                except BadRecord as problem:
                    scan.bad(lines.number, problem)
                lines.next_row(len(lines.row))
            return
        except csv.Error as error:
            if "field limit" in str(error):
                raise
            if lines.cut_off and "end of data" in str(error):
                return
            scan.bad(lines.number, BadRecord("a quote in this row is not closed where its cell ends", QUOTING))
            lines.next_row(1)  # what the open quote swallowed are rows of their own


def _records(scan: Scan) -> Iterator[tuple[int, list[Any]]]:
    lines = _Lines(scan)
    try:
        if list(islice(dropwhile(str.isspace, lines), HEADER_WITHIN)):
            header = _find_header(scan, lines.row)
            lines.next_row(header.lines_before)
            next(csv.reader(lines, delimiter=header.delimiter))
            lines.next_row(len(lines.row))
            yield from _rows(scan, lines, header)
    except BadRecord as problem:
        raise scan.error(1, problem) from None
    except csv.Error:
        cause = f"a cell is longer than the limit of {MAX_CELL:,} characters"
        remedy = "Look for an unclosed quote, or save this document as a text file"
        raise scan.error(lines.number, BadRecord(cause, remedy)) from None
    if lines.cut_off:
        scan.bad(lines.number, cut_off())


def read(scan: Scan) -> Iterator[Batch]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL))
    return scan.batches(_records(scan))
