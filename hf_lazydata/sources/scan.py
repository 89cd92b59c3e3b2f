"""One pass of a reader over its input, and the batches that every reader gives."""

import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pyarrow as pa

from hf_lazydata.base.ragged import Array
from hf_lazydata.base.utf8 import Bytes, count_lines
from hf_lazydata.errors import InputError, shown
from hf_lazydata.io.files import read_range, seekable
from hf_lazydata.sources import streams
from hf_lazydata.sources.columns import BadRecord, Wanted
from hf_lazydata.sources.company import MOST_LISTED, PassedOver
from hf_lazydata.sources.options import ReadOptions

MAX_RECORD_BYTES = 2_000_000_000
RECORDS_AT_ONCE = 256
MAX_LOCATED = 10_000

LineNumbers = Sequence[int] | Array


class Extent(NamedTuple):
    """A range of a file's bytes, and its contents' hash.

    `context` is the text before a range that starts inside a document; `open_end` marks one that stops inside one.
    `groups` are the row groups of a part of a Parquet or Arrow file, whose hash is then that of the whole.
    """

    start: int
    stop: int
    digest: str
    context: str = ""
    open_end: bool = False
    groups: tuple[int, int] | None = None


class Skipped(NamedTuple):
    """A bad record, located within its piece, so that the note stays true when the file moves."""

    span: int
    line: int
    cause: str
    member: str = ""


@dataclass
class Tally:
    """Collects what happens while one piece is read."""

    advance: Callable[[int], None] = lambda size: None
    bad: int = 0
    filtered: int = 0
    is_cut_short: bool = False  # whether reading stopped before the piece's end
    skipped: list[Skipped] = field(default_factory=list)
    line_ends: int = 0  # in the last span, if its file can be divided; or its rows
    passed_over: list[tuple[int, PassedOver]] = field(default_factory=list)  # members of archives, by span
    text_spans: list[bool] = field(default_factory=list)  # whether each is a text file

    @property
    def counts(self) -> Counter[str]:
        """Of the records that no task saw."""
        return Counter(bad_record=self.bad, filtered=self.filtered, documents_read=self.bad + self.filtered)

    def pass_over(self, span: int, member: PassedOver) -> None:
        self.passed_over.append((span, member))
        if len(self.passed_over) > 2 * MOST_LISTED:  # the largest are kept, and the last stands for the rest
            self.passed_over.sort(key=lambda each: -each[1].size)
            rest = sum(each.size for _, each in self.passed_over[MOST_LISTED:])
            self.passed_over[MOST_LISTED:] = [(span, PassedOver("...", "many more members", rest))]


def looks_misread(text: str) -> bool:
    """Whether another encoding is the likely reason that a text does not parse. UTF-16 read as UTF-8 has NULs."""
    return streams.BAD_BYTE in text or "\0" in text


class Batch(NamedTuple):
    """Column as named columns, or one fragment of a record's long text.

    A column of text is a large_string array or, where that is cheaper, a list of valid UTF-8. Other columns are lists
    of Python values. A missing value is null or None.
    """

    columns: dict[str, Any]
    lines: LineNumbers = ()  # of the records that start in this batch
    scan: Any = None  # the `Scan` that read it, which locates a record that turns out bad later
    is_fragment: bool = False
    last: bool = True  # whether the text ends with this fragment
    context: str = ""  # the text before a fragment, where another piece holds that
    kept: dict[str, Any] = {}  # the columns that are stored beside the documents

    @property
    def texts(self) -> Any:
        return next(iter(self.columns.values()))


@dataclass
class Scan:
    """What a reader is given: the bytes, what to take from them, and where bad records go.

    Lines are counted from the start of the extent.
    """

    path: str
    extent: Extent
    compression: str | None
    options: ReadOptions
    wanted: Wanted
    tally: Tally
    span: int = 0  # its number within the piece
    unit: str = "line"
    any_line_end: bool = False
    lines_before: Callable[[], int] | None = None  # where they are not the line ends before the extent
    member: str = ""  # its path within the span's archive
    format: str = ""

    def advance(self, size: int) -> None:
        self.tally.advance(0 if self.member else size)  # progress is counted in the archive's own bytes

    def blocks(self) -> Iterator[bytes]:
        if self.compression:
            return streams.decompressed_blocks(self.path, self.compression, self.advance)
        return streams.plain_blocks(self.path, self.extent.start, self.extent.stop, self.advance)

    def utf8_blocks(self) -> Iterator[bytes]:
        """The text as UTF-8 without a BOM. It is not checked: a byte that was invalid in the file is invalid here."""
        blocks = self.blocks()
        if self.options.encoding != "utf-8":
            blocks = (text.encode(errors="surrogateescape") for text in streams.decoded(blocks, self.options.encoding))
        return streams.without_bom(blocks) if self.extent.start == 0 else blocks

    def _lines_before(self) -> int:
        if self.lines_before:
            return self.lines_before()
        blocks = read_range(self.path, 0, self.extent.start) if self.extent.start else iter(())
        return sum(map(count_lines, streams.with_lf(blocks) if self.any_line_end else blocks))

    def error(self, line: int | None, problem: BadRecord, alternative: str = "") -> InputError:
        where = shown(self.path) + ("" if line is None else f", {self.unit} {self._lines_before() + line}")
        return problem.kind(f"{where}: {problem.cause}. {problem.remedy}{alternative}.")

    def bad(self, line: int, problem: BadRecord) -> None:
        """Stop at a bad record, or note that it was skipped."""
        if not self.options.skips:
            raise self.error(line, problem, ", or pass on_bad_records='skip' to leave it out") from None
        self.tally.bad += 1
        if len(self.tally.skipped) < MAX_LOCATED:
            self.tally.skipped.append(Skipped(self.span, line, problem.cause, self.member))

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

    def validated(self, texts: pa.Array, lines: LineNumbers) -> tuple[pa.Array, LineNumbers]:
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

    def batch(self, texts: Any, lines: LineNumbers) -> Batch:
        """Of the only column that is wanted."""
        return Batch({self.wanted.texts[0]: texts}, lines, self)

    def fragment(self, data: Bytes, lines: LineNumbers, *, last: bool, context: str = "") -> Batch:
        return Batch({self.wanted.texts[0]: [data]}, lines, self, True, last, context)

    def _encodes(self, line: int, values: Sequence[Any]) -> bool:
        try:
            for text in filter(None, values[: len(self.wanted.texts)]):
                text.encode()
        except UnicodeEncodeError as error:
            self.bad(line, self.invalid_text(error.object[error.start]))
            return False
        return True

    def _gathered(self, records: list[tuple[int, Sequence[Any]]]) -> Iterator[Batch]:
        if not records:
            return
        lines, rows = zip(*records, strict=True)
        columns = dict(zip(self.wanted.names, map(list, zip(*rows, strict=True)), strict=True))
        try:
            for name in self.wanted.texts:
                columns[name] = [None if text is None else text.encode() for text in columns[name]]
        except UnicodeEncodeError:
            yield from self._gathered([record for record in records if self._encodes(*record)])
        else:
            yield Batch(columns, lines, self)

    def batches(self, records: Iterator[tuple[int, Sequence[Any]]]) -> Iterator[Batch]:
        """For a reader that yields one record at a time: its line, and its values for the wanted names."""
        held, size, most = [], 0, streams.BLOCK_BYTES * 3 // 4
        has_text = bool(self.wanted.texts)
        weight = 64 if has_text else most // RECORDS_AT_ONCE
        for record in records:
            held.append(record)
            if (size := size + weight + (len(record[1][0] or "") if has_text else 0)) >= most:
                yield from self._gathered(held)
                held, size = [], 0
        yield from self._gathered(held)


@contextmanager
def unpacked(scan: Scan) -> Iterator[Any]:
    """The file as an object that can seek, for formats that are read from their end."""
    if not scan.compression:
        with seekable(scan.path) as file:
            yield file
        return
    with tempfile.TemporaryFile(prefix="hf_lazydata-") as file:
        for block in streams.decompressed_blocks(scan.path, scan.compression, lambda _: None):
            if file.write(block) and file.tell() > streams.MAX_UNPACKED_BYTES:
                cause = f"it unpacks to more than the limit of {streams.MAX_UNPACKED_BYTES:,} bytes"
                raise scan.error(None, BadRecord(cause, "Unpack it first"))
        file.seek(0)
        yield file
