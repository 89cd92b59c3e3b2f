"""A reader's view of its input: the data, the options, and where bad records go."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

import pyarrow as pa

from hf_lazydata.errors import InputError, MissingColumnError, shown
from hf_lazydata.sources import streams
from hf_lazydata.sources.identity import Extent
from hf_lazydata.sources.options import ReadOptions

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
    lines_in: int
    cause: str


@dataclass
class Tally:
    """Collects what happens while one piece is read."""

    advance: Callable[[int], None] = lambda size: None
    bad: int = 0
    skipped: list[Skipped] = field(default_factory=list)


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
    path: str
    extent: Extent
    compression: str | None
    options: ReadOptions
    tally: Tally
    index: int = 0  # among the spans of its piece
    unit: str = "line"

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

    def error(self, line: int | None, problem: BadRecord, alternative: str = "") -> InputError:
        where = shown(self.path) + ("" if line is None else f", {self.unit} {line}")
        return problem.kind(f"{where}: {problem.cause}. {problem.remedy}{alternative}.")

    def bad(self, line: int, problem: BadRecord) -> None:
        """Stop at a bad record, or note that it was skipped."""
        if not self.options.skips:
            raise self.error(line, problem, ", or pass on_bad_records='skip' to leave it out") from None
        self.tally.bad += 1
        if len(self.tally.skipped) < MAX_LOCATED:
            self.tally.skipped.append(Skipped(self.index, line - self.extent.first_line, problem.cause))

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

    def validated(self, texts: pa.Array, line_of: Callable[[int, bytes], int]) -> pa.Array:
        """The valid texts of a large_binary array, as strings. The fast engines crash on others.

        `line_of(row, before)` locates a fault, given what comes before it in its row.
        """
        try:
            return texts.cast(pa.large_string())
        except pa.ArrowInvalid:
            valid = []
            for row, data in enumerate(texts.to_pylist()):
                try:
                    valid.append(None if data is None else data.decode())
                except UnicodeDecodeError as error:
                    self.bad(line_of(row, data[: error.start]), self.invalid_text())
            return pa.array(valid, pa.large_string())

    def records(self, numbered: Iterator[tuple[int, Any]]) -> Iterator[Any]:
        """The valid texts of a reader that yields (line, text) one record at a time."""
        if self.options.fields:
            yield from (Numbered(self, each) for each in iter(lambda: list(islice(numbered, RECORDS_AT_ONCE)), []))
            return
        texts: list[bytes | None] = []
        size = 0
        for line, text in numbered:
            try:
                texts.append(None if text is None else text.encode())
            except UnicodeEncodeError as error:
                self.bad(line, self.invalid_text(error.object[error.start]))
            size += len(text or "") + 8
            if size >= streams.BLOCK_BYTES * 3 // 4:
                yield texts
                texts, size = [], 0
        yield texts
