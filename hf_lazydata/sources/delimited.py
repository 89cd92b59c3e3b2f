"""CSV and TSV, as spreadsheets save them: any usual delimiter, titles above the header, line breaks in quotes.

Arrow parses a block of regular rows in one call, without the GIL. It knows no lines and lets a stray quote pass, so
NumPy finds the one and rules out the other. Any other block goes to Python's parser, which is strict.
"""

import codecs
import csv
import io
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import dropwhile, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from hf_lazydata.base.keys import Hash
from hf_lazydata.base.ragged import Array
from hf_lazydata.base.utf8 import count_lines
from hf_lazydata.sources.columnar import batches_of
from hf_lazydata.sources.columns import BadRecord, cut_off, find_column, no_column
from hf_lazydata.sources.json_lines import ARROW_MIN_BYTES
from hf_lazydata.sources.scan import Batch, Scan, Tally, looks_misread

DELIMITERS = ",\t;|"
# In a file of one column nothing parts cells. No decoded text holds this character.
NO_DELIMITER = "\ud800"
HEADER_WITHIN = 30
# The parser holds four bytes for each character of a cell, and an unclosed quote makes a cell of all that follows.
MAX_CELL = 200_000_000
QUOTING = 'Put the cell in double quotes and write each " within it as ""'


STARTS_QUOTED = re.compile(rb'(?:^|[\t\r\n])"')
DOUBLED = re.compile(rb'(?:^|[\t\r\n])"[^"\t\n]*(?:""[^"\t\n]*)+"(?:[\t\r\n]|$)')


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
        raise scan.invalid_text() if looks_misread(first) else no_column(wanted, cells, scan.wanted.remedy)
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


def _whole_lines(blocks: Iterator[bytes]) -> Iterator[bytes]:
    held: list[bytes] = []
    for block in blocks:
        if end := max(block.rfind(b"\n"), block.rfind(b"\r", 0, -1)) + 1:
            yield b"".join([*held, block[:end]])
            held = []
        held.append(block[end:])
        if sum(map(len, held)) > MAX_CELL:
            raise csv.Error("field larger than field limit")
    yield b"".join(held)


class _Lines:
    """The file's lines, with those of the current row kept so that they can be read again."""

    def __init__(self, scan: Scan) -> None:
        self._blocks = _whole_lines(scan.utf8_blocks())
        self._waiting: deque[str] = deque()
        self.row: list[str] = []
        self.number = 1  # of the row's first line
        self.cut_off = False
        self.is_new = False  # whether a block was begun since the last `block()`

    def _next_block(self) -> bytes:
        try:
            return next(self._blocks, b"")
        except EOFError:
            self.cut_off = True
            return b""

    def wait(self, data: bytes) -> None:
        self._waiting.extend(io.StringIO(data.decode(errors="hf_lazydata.mark"), newline=""))

    def __iter__(self) -> Iterator[str]:
        while True:
            if not self._waiting:
                self.wait(self._next_block())
                self.is_new = True
            if not self._waiting:
                return
            self.row.append(text := self._waiting.popleft())
            yield text

    def next_row(self, after: int) -> None:
        """The next row starts after that many lines of this one."""
        self._waiting.extendleft(reversed(self.row[after:]))
        self.row = []
        self.number += after

    def block(self, start: bytes) -> bytes:
        """Between two rows: `start`, and then the lines that wait or else the next block."""
        data, self.is_new = "".join(self._waiting).encode(errors="surrogateescape"), False
        self._waiting.clear()
        return start + (data or self._next_block())


def _regular_rows(data: bytes, delimiter: str, quoted: bool) -> tuple[Array, int, int] | None:
    """The line at which each whole row starts, from 0, and the lines and bytes of all. None if a quote is astray."""
    values = np.frombuffer(data, np.uint8)
    ends = np.flatnonzero(values == ord("\n"))
    if b"\r" in data:
        returns = np.flatnonzero(values == ord("\r"))
        alone = returns[values.take(returns + 1, mode="clip") != ord("\n")]
        ends = np.insert(ends, ends.searchsorted(alone), alone)
    last_lines = np.arange(len(ends))
    if quoted and len(quotes := np.flatnonzero(values == ord('"'))):
        may_touch = np.isin(np.arange(256), list(f'"\r\n{delimiter}'.encode(errors="ignore")))
        outside = np.concatenate([quotes[::2] - 1, quotes[1::2] + 1])  # before each opening one, after each closing
        if not may_touch[values.take(outside, mode="clip")].all():
            return None
        toggles = np.bincount(ends.searchsorted(quotes), minlength=len(ends))[: len(ends)]
        last_lines = np.flatnonzero(~np.logical_xor.accumulate(toggles & 1))
    if not len(last_lines):
        return None
    first_lines, row_ends = np.append(0, last_lines[:-1] + 1), ends[last_lines]
    is_filled = ~np.isin(values[np.append(0, row_ends[:-1] + 1)], list(b"\r\n"))
    return first_lines[is_filled], int(last_lines[-1]) + 1, int(row_ends[-1]) + 1


class _Table:
    """The rows below a header."""

    def __init__(self, scan: Scan, lines: _Lines, header: _Header, quoted: bool) -> None:
        self._scan, self._lines, self._header, self._quoted = scan, lines, header, quoted
        found = scan.wanted.find(header.cells)
        self._positions = [None if place is None or place[1] else place[0] for place in found]

    def _values(self, cells: list[str]) -> list[Any]:
        header = self._header
        # A cell too many, even an empty one, may mean that a delimiter in the text has cut it short.
        if header.column < len(cells) <= len(header.cells) and not any(cells[header.width :]):
            return [None if at is None or at >= len(cells) else cells[at] for at in self._positions]
        if not "".join(cells).strip():
            return [""] * len(self._positions)
        remedy = QUOTING if self._quoted else "Take the delimiter out of the text"
        raise BadRecord(f"the row has {len(cells)} cells where the header has {header.width}", remedy)

    def records(self) -> Iterator[tuple[int, list[Any]]]:
        """By Python's parser, until the end of the first row that reaches into another block."""
        scan, lines, header = self._scan, self._lines, self._header
        dialect: dict[str, Any] = {"delimiter": header.delimiter, "skipinitialspace": header.spaced, "strict": True}
        while True:
            try:
                for cells in csv.reader(
                    lines, quoting=csv.QUOTE_MINIMAL if self._quoted else csv.QUOTE_NONE, **dialect
                ):
                    try:
                        if cells:
                            yield lines.number, self._values(cells)
                    except BadRecord as problem:
                        scan.bad(lines.number, problem)
                    lines.next_row(len(lines.row))
                    if lines.is_new:
                        return
                return
            except csv.Error as error:
                if "field limit" in str(error):
                    raise
                if lines.cut_off and "end of data" in str(error):
                    return
                remedy = f"{QUOTING}, or pass quoting='none' if quotes are text"
                scan.bad(lines.number, BadRecord("a quote in this row is not closed where its cell ends", remedy))
                lines.next_row(1)  # what the open quote swallowed are rows of their own

    def _by_arrow(self, data: bytes) -> tuple[pa.RecordBatch, Array, int, int] | None:
        header, delimiter = self._header, self._header.delimiter.replace(NO_DELIMITER, "\x01")
        is_regular = not header.spaced and header.width == len(header.cells) and not data.startswith(codecs.BOM_UTF8)
        if (
            len(data) < ARROW_MIN_BYTES
            or not is_regular
            or not (rows := _regular_rows(data, header.delimiter, self._quoted))
        ):
            return None
        kinds = {str(at): pa.large_string() for at in self._positions if at is not None}
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(memoryview(data)[: rows[2]]),
                pyarrow.csv.ReadOptions(
                    use_threads=False, block_size=rows[2] + 1, column_names=list(map(str, range(header.width)))
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=delimiter, quote_char='"' if self._quoted else False, newlines_in_values=True
                ),
                pyarrow.csv.ConvertOptions(column_types=kinds, include_columns=list(kinds)),
            )
        except pa.ArrowException:
            return None
        return (table.combine_chunks().to_batches()[0], *rows) if len(table) == len(rows[0]) > 0 else None

    def batches(self) -> Iterator[Batch]:
        scan, lines, rest = self._scan, self._lines, b""
        fields = {
            name: [str(at)] for name, at in zip(scan.wanted.names, self._positions, strict=True) if at is not None
        }
        while data := lines.block(rest):
            if parsed := self._by_arrow(data):
                records, first_lines, count, size = parsed
                yield from batches_of(scan, records, fields, first_lines + lines.number)
                lines.number, rest = lines.number + count, data[size:]
            else:
                lines.wait(data)
                rest = b""
                yield from scan.batches(self.records())


def _header_of(scan: Scan, lines: _Lines) -> _Header | None:
    """It leaves `lines` at the first row."""
    if not list(islice(dropwhile(str.isspace, lines), HEADER_WITHIN)):
        return None
    if scan.wanted.are_numbers:
        first, delimiter = next(line for line in lines.row if line.strip()), "\t" if scan.format == "tsv" else ","
        lines.next_row(0)
        width = first.count(delimiter) + 1 if scan.format == "tsv" else len(_cells([first], delimiter))
        return _Header(-1, delimiter, list(map(str, range(width))), max(map(int, scan.wanted.names)))
    header = _find_header(scan, lines.row)
    lines.next_row(header.lines_before)
    next(csv.reader(lines, delimiter=header.delimiter))
    lines.next_row(len(lines.row))
    return header


def _reading(scan: Scan, quoted: bool) -> str | None:
    """A hash of what the file holds if it is read one way, or None if it cannot be."""
    trial = replace(scan, tally=Tally(), options=replace(scan.options, on_bad_records="skip"))
    digest, lines = Hash(), _Lines(trial)
    with suppress(csv.Error):
        for batch in _Table(trial, lines, header, quoted).batches() if (header := _header_of(trial, lines)) else ():
            for row in zip(
                *(each if isinstance(each, list) else each.to_pylist() for each in batch.columns.values()), strict=True
            ):
                digest.update(repr([each.decode() if isinstance(each, bytes) else each for each in row]).encode())
        is_sound = not any("cell" in each.cause for each in trial.tally.skipped)
        return digest.hexdigest() if is_sound else None
    return None


def _is_quoted(scan: Scan, header: _Header) -> bool:
    """Many TSVs know no quotes, so a text that starts with one would lose it, or swallow the rows after it."""
    if scan.options.quoting or scan.format != "tsv" or header.delimiter not in ("\t", NO_DELIMITER):
        return scan.options.quoting != "none"
    line, first, has_doubled = 1, None, False
    with suppress(EOFError):
        for block in _whole_lines(replace(scan, tally=Tally()).utf8_blocks()):
            if first is None and (found := STARTS_QUOTED.search(block) if b'"' in block else None):
                first = line + block.count(b"\n", 0, found.end())
            has_doubled = has_doubled or (b'""' in block and DOUBLED.search(block) is not None)
            line += count_lines(block)
    if first is None:
        return False
    if has_doubled or first <= header.lines_before + 1:  # only a writer that quotes does either
        return True
    with_quotes, without = _reading(scan, True), _reading(scan, False)
    if with_quotes == without is not None or (with_quotes is None) != (without is None):
        return with_quotes is not None
    cause = "a cell starts with a double quote, which may enclose it or be part of its text"
    raise scan.error(first, BadRecord(cause, "Pass quoting='none' if it is text, or else quoting='minimal'"))


def read(scan: Scan) -> Iterator[Batch]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL))
    lines = _Lines(scan)
    try:
        if header := _header_of(scan, lines):
            yield from _Table(scan, lines, header, _is_quoted(scan, header)).batches()
    except BadRecord as problem:
        raise scan.error(1, problem) from None
    except csv.Error:
        cause = f"a cell is longer than the limit of {MAX_CELL:,} characters"
        remedy = "Look for an unclosed quote, or save this document as a text file"
        raise scan.error(lines.number, BadRecord(cause, remedy)) from None
    if lines.cut_off:
        scan.bad(lines.number, cut_off())
