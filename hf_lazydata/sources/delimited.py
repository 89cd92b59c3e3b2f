"""CSV and TSV, as spreadsheets save them: any usual delimiter, titles above the header, line breaks in quotes.

Python's parser is used, not Arrow's, because it knows its line and refuses a stray or missing quote.
"""

import csv
import io
from collections import deque
from collections.abc import Iterator
from itertools import dropwhile, islice
from typing import NamedTuple

from hf_lazydata.sources.batches import Texts
from hf_lazydata.sources.source import BadRecord, Source, cut_off, find_column, looks_misread, no_column

DELIMITERS = ",\t;|"
# In a file of one column nothing parts cells. No decoded text holds this character.
NO_DELIMITER = "\ud800"
HEADER_WITHIN = 30
# The parser holds four bytes for each character of a cell, and an unclosed quote makes a cell of all that follows.
MAX_CELL = 200_000_000
QUOTING = 'Put the cell in double quotes and write each " within it as ""'


class _Blocks(io.RawIOBase):
    def __init__(self, source: Source) -> None:
        self._blocks = source.utf8_blocks()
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


class _Header(NamedTuple):
    lines_before: int
    delimiter: str
    width: int
    column: int
    spaced: bool  # a space follows each delimiter, and is no part of the cell


def _cells(lines: list[str], delimiter: str) -> list[str]:
    return next(csv.reader(lines, delimiter=delimiter), [])


def _find_header(source: Source, lines: list[str]) -> _Header:
    wanted = source.options.text_column
    first: list[str] = []
    for index, line in enumerate(lines):
        readings = sorted(((_cells(lines[index:], each), each) for each in DELIMITERS), key=lambda pair: -len(pair[0]))
        for cells, delimiter in readings:
            if (column := find_column(wanted, cells)) is None:
                continue
            # What stands above is a title only if it is set apart, or is narrower. Else it may be the real header.
            above = [sum(map(bool, _cells([each], delimiter))) for each in lines[:index] if not each.startswith("sep=")]
            if above and above[-1] and max(above) >= sum(map(bool, cells)):
                cause = f"the first line has no column {wanted!r}, though line {index + 1} has"
                raise BadRecord(cause, "Delete what stands above the header, or pass text_column=")
            spaced = len(cells) > 1 and all(cell.startswith(" ") for cell in cells[1:])
            return _Header(index, delimiter if len(cells) > 1 else NO_DELIMITER, len(cells), column, spaced)
        if looks_misread(line) and not first:
            raise source.invalid_text()
        if not first and line.strip():
            first = readings[0][0]
    raise no_column(wanted, first)


def _text(cells: list[str], header: _Header) -> str:
    if header.column < len(cells) and not any(cells[header.width :]):
        return cells[header.column]
    if not "".join(cells).strip():
        return ""
    raise BadRecord(f"the row has {len(cells)} cells where the header has {header.width}", QUOTING)


class _Lines:
    """The file's lines, with those of the current row kept so that they can be read again."""

    def __init__(self, source: Source) -> None:
        self._stream = io.TextIOWrapper(io.BufferedReader(_Blocks(source)), "utf-8", "hf_lazydata.mark", newline="")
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


def _rows(source: Source, lines: _Lines, header: _Header) -> Iterator[tuple[int, str]]:
    while True:
        try:
            for cells in csv.reader(lines, delimiter=header.delimiter, skipinitialspace=header.spaced, strict=True):
                try:
                    if cells:
                        yield lines.number, _text(cells, header)
                except BadRecord as problem:
                    source.bad(lines.number, problem)
                lines.next_row(len(lines.row))
            return
        except csv.Error as error:
            if "field limit" in str(error):
                raise
            if lines.cut_off and "end of data" in str(error):
                return
            source.bad(lines.number, BadRecord("a quote in this row is not closed where its cell ends", QUOTING))
            lines.next_row(1)  # what the open quote swallowed are rows of their own


def _records(source: Source) -> Iterator[tuple[int, str]]:
    lines = _Lines(source)
    try:
        if list(islice(dropwhile(str.isspace, lines), HEADER_WITHIN)):
            header = _find_header(source, lines.row)
            lines.next_row(header.lines_before)
            next(csv.reader(lines, delimiter=header.delimiter))
            lines.next_row(len(lines.row))
            yield from _rows(source, lines, header)
    except BadRecord as problem:
        raise source.error(1, problem) from None
    except csv.Error:
        cause = f"a cell is longer than the limit of {MAX_CELL:,} characters"
        remedy = "Look for an unclosed quote, or save this document as a text file"
        raise source.error(lines.number, BadRecord(cause, remedy)) from None
    if lines.cut_off:
        source.bad(lines.number, cut_off())


def read(source: Source) -> Iterator[Texts]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL))
    return source.records(_records(source))
