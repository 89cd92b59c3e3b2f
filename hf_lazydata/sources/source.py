"""A reader's view of its input: the data, the options, and where bad records go."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

import pyarrow as pa

from hf_lazydata.errors import InputError, MissingColumnError, shown
from hf_lazydata.hashing import read_range
from hf_lazydata.sources import streams
from hf_lazydata.sources.identity import Extent
from hf_lazydata.sources.options import ReadOptions
from hf_lazydata.sources.places import Lines, PlaceLog
from hf_lazydata.utf8 import count_lines

MAX_RECORD_BYTES = 2_000_000_000
RECORDS_AT_ONCE = 256
MAX_LOCATED = 10_000


class BadRecord(Exception):
    """Raised by code that knows what is wrong with a record, for the reader that knows where it is."""

    def __init__(self, cause: str, remedy: str = "Fix the record", kind: type[InputError] = InputError) -> None:
        self.cause, self.remedy, self.kind = cause, remedy, kind


def cut_off() -> BadRecord:
    return BadRecord("the file is cut off here", "Fetch it again")


class Skipped(NamedTuple):
    """A bad record, located within its piece, so that the note stays true when the file moves."""

    span: int
    line: int
    cause: str


@dataclass
class Tally:
    """Collects what happens while one piece is read."""

    advance: Callable[[int], None] = lambda size: None
    bad: int = 0
    skipped: list[Skipped] = field(default_factory=list)
    line_ends: int = 0  # in the last span, if its file can be divided
    places: PlaceLog | None = None


def looks_misread(text: str) -> bool:
    """Whether another encoding is the likely reason that a text does not parse. UTF-16 read as UTF-8 has NULs."""
    return streams.BAD_BYTE in text or "\0" in text


def find_column(wanted: str, columns: Sequence[str]) -> int | None:
    """The position of a column, by its exact name or else regardless of letter case and surrounding spaces."""
    found = [index for index, name in enumerate(columns) if name == wanted] or [
        index for index, name in enumerate(columns) if name.strip().casefold() == wanted.strip().casefold()
    ]
    if len(found) > 1:
        names = ", ".join(repr(columns[index]) for index in found)
        raise BadRecord(f"several columns could be {wanted!r}: {names}", "Rename all but one")
    return found[0] if found else None


def listed(columns: Sequence[str]) -> str:
    return ", ".join(repr(name[:60]) for name in columns[:30]) or "none"


def no_column(wanted: str, columns: Sequence[str]) -> BadRecord:
    cause = f"there is no column {wanted!r} (columns: {listed(columns)})"
    return BadRecord(cause, "Name the right one with text_column=", MissingColumnError)


class Numbered(NamedTuple):
    """Whole records with their lines, for options that name `fields`."""

    source: "Source"
    records: list[tuple[int, dict[str, Any]]]


@dataclass
class Source:
    """Lines are counted from the start of the extent."""

    path: str
    extent: Extent
    compression: str | None
    options: ReadOptions
    tally: Tally
    index: int = 0  # among the spans of its piece
    unit: str = "line"
    any_line_end: bool = False
    lines_before: int = 0  # where the extent does not tell

    def blocks(self) -> Iterator[bytes]:
        if self.compression:
            return streams.decompressed_blocks(self.path, self.compression, self.tally.advance)
        return streams.plain_blocks(self.path, self.extent.start, self.extent.stop, self.tally.advance)

    def utf8_blocks(self) -> Iterator[bytes]:
        """The text as UTF-8 without a BOM. It is not checked: a byte that was invalid in the file is invalid here."""
        blocks = self.blocks()
        if self.options.encoding != "utf-8":
            blocks = (text.encode(errors="surrogateescape") for text in streams.decoded(blocks, self.options.encoding))
        return streams.without_bom(blocks) if self.extent.start == 0 else blocks

    def _lines_before(self) -> int:
        blocks = read_range(self.path, 0, self.extent.start) if self.extent.start else iter(())
        return self.lines_before + sum(map(count_lines, streams.with_lf(blocks) if self.any_line_end else blocks))

    def found(self, lines: Lines) -> None:
        """Note where the next documents start."""
        if self.tally.places:
            self.tally.places.found(self.index, lines)

    def error(self, line: int | None, problem: BadRecord, alternative: str = "") -> InputError:
        where = shown(self.path) + ("" if line is None else f", {self.unit} {self._lines_before() + line}")
        return problem.kind(f"{where}: {problem.cause}. {problem.remedy}{alternative}.")

    def bad(self, line: int, problem: BadRecord) -> None:
        """Stop at a bad record, or note that it was skipped."""
        if not self.options.skips:
            raise self.error(line, problem, ", or pass on_bad_records='skip' to leave it out") from None
        self.tally.bad += 1
        if len(self.tally.skipped) < MAX_LOCATED:
            self.tally.skipped.append(Skipped(self.index, line, problem.cause))

    def check_size(self, line: int, size: int) -> None:
        if size > MAX_RECORD_BYTES:
            cause = f"the record is longer than the limit of {MAX_RECORD_BYTES:,} bytes"
            raise self.error(line, BadRecord(cause, "Check the file's format, or save this document as a text file"))

    def invalid_text(self, character: str = streams.BAD_BYTE) -> BadRecord:
        if self.unit == "row":  # Arrow data is UTF-8 by definition
            return BadRecord("a byte is not valid utf-8")
        if character == streams.BAD_BYTE:
            remedy = "Name the file's encoding with encoding= (such as 'cp1252' or 'utf-16')"
            return BadRecord(f"a byte is not valid {self.options.encoding}", remedy)
        return BadRecord(f"the text holds the lone surrogate {character!a}, which is not a character")

    def validated(self, texts: pa.Array, lines: Lines) -> tuple[pa.Array, Lines]:
        """The valid texts of a large_binary array, as strings, and their lines. The fast engines crash on others."""
        try:
            return texts.cast(pa.large_string()), lines
        except pa.ArrowInvalid:
            valid = []
            for line, data in zip(lines, texts.to_pylist(), strict=True):
                try:
                    valid.append((line, None if data is None else data.decode()))
                except UnicodeDecodeError as error:
                    inside = data.count(b"\n", 0, error.start) if self.unit == "line" else 0
                    self.bad(int(line) + inside, self.invalid_text())
            return pa.array([text for _, text in valid], pa.large_string()), [line for line, _ in valid]

    def records(self, numbered: Iterator[tuple[int, Any]]) -> Iterator[Any]:
        """The valid texts of a reader that yields (line, text) one record at a time."""
        if self.options.fields:
            yield from (Numbered(self, each) for each in iter(lambda: list(islice(numbered, RECORDS_AT_ONCE)), []))
            return
        texts: list[bytes | None] = []
        lines, size = [], 0
        for line, text in numbered:
            try:
                texts.append(None if text is None else text.encode())
                lines.append(line)
            except UnicodeEncodeError as error:
                self.bad(line, self.invalid_text(error.object[error.start]))
            size += len(text or "") + 8
            if size >= streams.BLOCK_BYTES * 3 // 4:
                self.found(lines)
                yield texts
                texts, lines, size = [], [], 0
        self.found(lines)
        yield texts
