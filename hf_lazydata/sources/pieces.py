"""A source is input that can be divided into pieces. A piece is the input of one job."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

from hf_lazydata.base.keys import Key, key_of
from hf_lazydata.base.threads import concurrently
from hf_lazydata.errors import ChangedInputError, InputError, MissingColumnError, shown
from hf_lazydata.io.files import Stamp, identify
from hf_lazydata.io.remote import Remote
from hf_lazydata.sources.columns import Wanted
from hf_lazydata.sources.company import PassedOver
from hf_lazydata.sources.files import FileList
from hf_lazydata.sources.formats import APPLIES, ARCHIVES, Format, format_of
from hf_lazydata.sources.memo import HashMemo
from hf_lazydata.sources.options import ReadOptions
from hf_lazydata.sources.readers import read_file
from hf_lazydata.sources.scan import Batch, Extent, Scan, Tally
from hf_lazydata.sources.shaping import shaped, widened_by

MAX_SAMPLES = 32
GROWTH = 12  # a piece that is taken in turn is this much smaller than all before it
NOT_COUNTED = -1
FILES_AHEAD = 16
FILES_PER_JOB = 4096
FETCHED_BYTES = 2 << 20
UNKNOWN = Format("", None)


# Given a text, finds a position where tokenizing may be cut and the context to carry over the cut.
FindCut = Callable[[bytes], tuple[int, str] | None]


class Division(NamedTuple):
    """How a task wants its input divided."""

    piece_size: int
    memo: HashMemo
    find_cut: FindCut
    cut_key: str  # stands for `find_cut` in the memo
    is_finished: Callable[["Piece"], bool] = lambda _: False


class Piece(Protocol):
    @property
    def size(self) -> int:
        """The bytes that reading reports as progress."""

    @property
    def key(self) -> str:
        """Covers the contents and the options that change how they read, but not where they are kept."""

    def read(self, tally: Tally) -> Iterator[Batch]: ...

    def confirm(self) -> None:
        """Raise if the contents are no longer those that the key was made from."""

    def origins(self, lines_before: int) -> list[tuple[str, int]]:
        """For each span, the name of its file and the lines before it, given those to the end of the last piece."""


class Source(Protocol):
    @property
    def is_many_small_files(self) -> bool:
        """Reading those is all Python and system calls, at which threads only get in each other's way."""

    @property
    def passed_over(self) -> Sequence[PassedOver]: ...

    def pieces(self, division: Division) -> Sequence[Piece] | None:
        """They depend on the contents and on `division`, never on the workers. None if there is only `in_turn`."""

    def in_turn(self, division: Division, seed: int | None) -> Iterator[Piece]:
        """Small pieces of whole records, each found when it is asked for. With a seed, from all over the input."""


class Span(NamedTuple):
    path: str
    format: Format
    stamp: Stamp
    extent: Extent
    members: str = ""  # the pattern of those that are wanted, if it is an archive
    is_settled: bool = False  # whether the stamp was old enough, when it was taken, to stand for the contents
    lines_before: int | None = None  # where the piece before does not tell

    @classmethod
    def unhashed(cls, files: FileList) -> list["Span"]:
        """Whole files, for reading that stores nothing. Their formats are told when they are read."""
        return [
            cls(path, UNKNOWN, stamp, Extent(0, stamp.size, ""), files.members.get(index, ""))
            for index, (path, stamp) in enumerate(zip(files, Stamp.of_all(files), strict=True))
        ]

    @property
    def size(self) -> int:
        return self.extent.stop - self.extent.start

    def origin(self, lines_before: int) -> tuple[str, int]:
        if self.extent.start and self.lines_before == NOT_COUNTED:  # counting them would read what a sample spares
            return f"{shown(self.path)} from byte {self.extent.start}", 0
        return shown(self.path), self.extent.start and (
            lines_before if self.lines_before is None else self.lines_before
        )

    def fetched(self) -> "Span":
        if isinstance(self.path, Remote) and self.size == self.stamp.size <= FETCHED_BYTES:
            return self._replace(path=self.path.in_memory())
        return self

    def confirm(self) -> None:
        # The stamp shows a change that was undone again; the hash shows a write that was under way when it was taken.
        path, _, stamp, extent, _, is_settled, _ = self
        if not Stamp.of(path).agrees(stamp) or (
            not (extent.groups or is_settled) and identify(path, stamp, extent.start, extent.stop) != extent.digest
        ):
            raise ChangedInputError.of(shown(path))

    def key(self, options: ReadOptions) -> Key:
        format, extent = self.format, self.extent
        reading = options.boundary if format.name == "text" else options.column
        inside = (options.boundary, options.input_format, str(self.members)) if format.name in ARCHIVES else None
        is_json, is_table = (format.name in (*APPLIES[name], *ARCHIVES) for name in ("field", "quoting"))
        # What later releases added counts only where it applies, so that earlier keys stay as they were.
        more: dict[str, Any] = {
            "field": is_json and options.field,
            "quoting": is_table and options.quoting,
            "archive": inside,
        }
        more = {name: value for name, value in (more | {"groups": extent.groups}).items() if value}
        return (
            format,
            reading,
            extent.digest,
            extent.start == 0,
            extent.context,
            extent.open_end,
            *([more] if more else []),
        )


@dataclass(frozen=True)
class FilePiece:
    """A range of a large file, or several small files."""

    spans: list[Span]
    options: ReadOptions
    wanted: Wanted

    def __str__(self) -> str:
        first = self.spans[0]
        if len(self.spans) > 1:
            return f"{shown(first.path)} and {len(self.spans) - 1:,} more files"
        return shown(first.path) + (f" from byte {first.extent.start:,}" if first.extent.start else "")

    @property
    def size(self) -> int:
        return sum(span.size for span in self.spans)

    @property
    def key(self) -> str:
        options = self.options
        return key_of([span.key(options) for span in self.spans], options.encoding, options.skips, *options.shaping_key)

    @property
    def _is_remote(self) -> bool:
        return any(isinstance(span.path, Remote) for span in self.spans)

    def read(self, tally: Tally) -> Iterator[Batch]:
        # Small remote files are fetched ahead, or each would cost a wait for the network.
        spans = concurrently(Span.fetched, self.spans, FILES_AHEAD) if self._is_remote else self.spans
        wanted = widened_by(self.options, self.wanted)
        for index, (path, format, stamp, extent, members, *_) in enumerate(spans):
            format = format_of(path, self.options) if format == UNKNOWN else format
            tally.text_spans.append(format.name == "text")
            scan = Scan(path, extent, format.compression, self.options, wanted, tally, index)
            yield from shaped(read_file(scan, format, members), self.options, self.wanted)
            # A stream has no later check, and its ranges may have come from two versions.
            if not extent.digest and stamp.version and stamp.size > FETCHED_BYTES and Stamp.of(path) != stamp:
                raise ChangedInputError.of(shown(path))

    def confirm(self) -> None:
        for _ in concurrently(Span.confirm, self.spans) if self._is_remote else map(Span.confirm, self.spans):
            pass

    def origins(self, lines_before: int) -> list[tuple[str, int]]:
        return [span.origin(lines_before) for span in self.spans]


def check_columns(pieces: Sequence[Piece]) -> None:
    """Read the start of one file of each folder and format, so that a missing column is found before any work."""
    samples: dict[tuple[str, Format], FilePiece] = {}
    for piece in pieces:
        if isinstance(piece, FilePiece):
            for span in (span for span in piece.spans if span.format.name != "text" and span.extent.start == 0):
                samples.setdefault((os.path.dirname(span.path), span.format), replace(piece, spans=[span]))
    for sample in list(samples.values())[1:MAX_SAMPLES]:  # the first is about to be read anyway
        try:
            next(sample.read(Tally()), None)
        except InputError as error:
            if isinstance(error, MissingColumnError):  # other faults wait their turn, so the jobs before them finish
                raise
