"""A reader's view of its input: the data, the options, and where bad records go."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import pyarrow as pa

from hf_lazydata.errors import InputError, shown
from hf_lazydata.sources import streams
from hf_lazydata.sources.identity import Extent
from hf_lazydata.sources.options import ReadOptions

MAX_RECORD_BYTES = 2_000_000_000
MAX_LOCATED = 10_000


class BadRecord(Exception):
    """Raised by code that knows what is wrong with a record, for the reader that knows where it is."""

    def __init__(self, cause: str, remedy: str = "Fix the record") -> None:
        self.cause, self.remedy = cause, remedy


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


def find_column(wanted: str, columns: Sequence[str]) -> int | None:
    """The position of a column, by its exact name or else regardless of letter case and surrounding spaces."""
    found = [index for index, name in enumerate(columns) if name == wanted] or [
        index for index, name in enumerate(columns) if name.strip().casefold() == wanted.strip().casefold()
    ]
    if len(found) > 1:
        names = ", ".join(repr(columns[index]) for index in found)
        raise BadRecord(f"several columns could be {wanted!r}: {names}", "Rename all but one")
    return found[0] if found else None


def no_column(wanted: str, columns: Sequence[str]) -> BadRecord:
    listed = ", ".join(repr(name[:60]) for name in columns[:30]) or "none"
    return BadRecord(f"there is no column {wanted!r} (columns: {listed})", "Name the right one with text_column=")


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

    def texts(self, *, translate: bool) -> Iterator[str]:
        at_start = self.extent.start == 0
        return streams.decoded(self.blocks(), self.options.encoding, drop_bom=at_start, translate=translate)

    def error(self, line: int | None, problem: BadRecord, alternative: str = "") -> InputError:
        where = shown(self.path) + ("" if line is None else f", {self.unit} {line}")
        return InputError(f"{where}: {problem.cause}. {problem.remedy}{alternative}.")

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
        if character == streams.BAD_BYTE:
            remedy = "Name the file's encoding with encoding= (such as 'cp1252' or 'utf-16')"
            return BadRecord(f"a byte is not valid {self.options.encoding}", remedy)
        return BadRecord(f"the text holds the lone surrogate {character!a}, which is not a character")

    def to_arrow(self, texts: Sequence[str | None], line_of: Callable[[int, int], int]) -> pa.Array:
        """The valid texts. `line_of(i, position)` locates a position in text `i`, and is called in file order."""
        try:
            return pa.array(texts, pa.large_string())
        except UnicodeEncodeError:
            valid: list[bytes | None] = []
            for index, text in enumerate(texts):
                try:
                    valid.append(None if text is None else text.encode())
                except UnicodeEncodeError as error:
                    self.bad(line_of(index, error.start), self.invalid_text(error.object[error.start]))
            return pa.array(valid, pa.large_string())

    def records(self, numbered: Iterator[tuple[int, str | None]]) -> Iterator[pa.Array]:
        """Arrays of the texts of a reader that yields (line, text) one record at a time."""
        lines: list[int] = []
        texts: list[str | None] = []
        size = 0
        for line, text in numbered:
            lines.append(line)
            texts.append(text)
            size += len(text or "") + 8
            if size >= streams.BLOCK_BYTES:
                yield self.to_arrow(texts, lambda index, _: lines[index])
                lines.clear()
                texts.clear()
                size = 0
        yield self.to_arrow(texts, lambda index, _: lines[index])
