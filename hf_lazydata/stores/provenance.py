"""Where each document came from: noted while it is tokenized, and looked up when a row is traced.

A job logs its documents' lines within its own piece, so the log stays true when files move or grow. The store adds
the files' names and the lines before each piece, in a sources file.

In the log, documents on consecutive lines share an entry, so a clean JSON Lines piece needs one. Dropped documents are
noted by their number among those read, since the reader that knows the lines does not know what tokenizing will drop.
"""

import os
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from hf_lazydata.base.keys import Hash
from hf_lazydata.base.ragged import Array
from hf_lazydata.engines.decoding import Decoder
from hf_lazydata.errors import shown
from hf_lazydata.sources.dataset import DATASET
from hf_lazydata.sources.formats import named_format
from hf_lazydata.sources.pieces import Piece
from hf_lazydata.sources.scan import Batch, LineNumbers
from hf_lazydata.stores.column import CHUNK_VALUES, Column
from hf_lazydata.stores.kept import KEPT, write_kept

PLACES = "places.ipc"  # not .arrow, which would pass for a shard
MEMBERS_LOG = "members.ipc"  # only where a piece has an archive
MEMBER_SCHEMA = pa.schema({"document": pa.int64(), "member": pa.binary(), "is_text": pa.bool_()})
SCHEMA = pa.schema(dict.fromkeys(["document", "span", "line"], pa.int64()))
PACKED_LOG = pa.ipc.IpcWriteOptions(compression="zstd")
DROPPED = -1  # in place of a span
ENTRIES_AT_ONCE = 1 << 16

Origins = list[list[tuple[str, int]]]  # for each job, the file of each span and the lines before it


class PlaceLog:
    def __init__(self, path: Path) -> None:
        self._file = path.open("wb")
        self._stream = pa.ipc.new_stream(self._file, SCHEMA, options=PACKED_LOG)
        self._held: list[Any] = []
        self._members_path, self._scan = path.with_name(MEMBERS_LOG), None
        self._members: list[tuple[int, bytes, bool]] = []
        self._member_batches: list[pa.RecordBatch] = []
        self._size = self._read = 0
        self._kept: list[pa.Table] = []
        self._next = (-1, 0)  # the span and line that would need no entry

    def _add(self, entries: Any) -> None:
        self._held.append(entries)
        self._size += len(entries)
        if self._size >= ENTRIES_AT_ONCE:
            self._flush()

    def _flush(self) -> None:
        if self._held:
            self._stream.write_batch(pa.record_batch(list(np.concatenate(self._held).T), schema=SCHEMA))
        self._held, self._size = [], 0

    def found(self, span: int, lines: LineNumbers) -> None:
        if not len(lines):
            return
        if (span, lines[0]) != self._next:
            self._add([(self._read, span, lines[0])])
        if len(lines) > 1 and not isinstance(lines, range):
            lines = np.asarray(lines)
            jumps = np.flatnonzero(np.diff(lines) != 1) + 1
            self._add(np.stack([self._read + jumps, np.full(len(jumps), span), lines[jumps]], axis=1))
        self._read, self._next = self._read + len(lines), (span, lines[-1] + 1)

    def located(self, spans: Array, lines: Array) -> None:
        """`found`, for documents of any spans."""
        jumps = np.append(0, np.flatnonzero((np.diff(spans) != 0) | (np.diff(lines) != 1)) + 1)
        self._add(np.stack([self._read + jumps, spans[jumps], lines[jumps]], axis=1))
        self._read += len(lines)

    def _pack_members(self) -> None:
        if self._members:
            self._member_batches.append(
                pa.record_batch(list(map(list, zip(*self._members, strict=True))), MEMBER_SCHEMA)
            )
        self._members = []

    def read(self, scan: Any, lines: LineNumbers) -> None:
        """`found`, for the documents of a scan, which may be of a member of an archive."""
        if len(lines) and scan is not self._scan and (scan.member or getattr(self._scan, "member", "")):
            self._members.append((self._read, os.fsencode(scan.member), scan.format == "text"))
            if len(self._members) >= ENTRIES_AT_ONCE:
                self._pack_members()
        self._scan = scan if len(lines) else self._scan
        self.found(scan.span, lines)

    def noting(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        for batch in batches:
            self.read(batch.scan, batch.lines)
            self._kept += [pa.table(batch.kept)] if batch.kept else []
            yield batch

    def dropped(self, documents: Array) -> None:
        self._add(np.stack([documents, np.full_like(documents, DROPPED), np.zeros_like(documents)], axis=1))

    def __enter__(self) -> "PlaceLog":
        return self

    def __exit__(self, failure: object, *details: object) -> None:
        if failure:
            self._file.raw.close()  # drops what is buffered, which may be what a full disk has just refused
            return
        self._flush()
        self._stream.close()
        self._file.close()
        if self._kept:
            path = self._members_path.with_name(PLACES)
            write_kept(path.with_name(KEPT), self._kept, Places(path.read_bytes()).dropped)
        if self._members or self._member_batches:
            self._pack_members()
            with pa.ipc.new_stream(str(self._members_path), MEMBER_SCHEMA, options=PACKED_LOG) as stream:
                stream.write_table(pa.Table.from_batches(self._member_batches, MEMBER_SCHEMA))


class Places:
    """The log, read back. Documents are now numbered among those that were kept."""

    def __init__(self, data: bytes, members: bytes | None = None) -> None:
        self._members = pa.ipc.open_stream(members).read_all() if members else MEMBER_SCHEMA.empty_table()
        documents, spans, lines = (column.to_numpy() for column in pa.ipc.open_stream(data).read_all().columns)
        is_run = spans != DROPPED
        self.dropped = documents[~is_run]
        self._firsts, self._spans, self._lines = documents[is_run], spans[is_run], lines[is_run]

    def _as_read(self, documents: Any) -> Any:
        return documents + (self.dropped - np.arange(len(self.dropped))).searchsorted(documents, "right")

    def members_of(self, documents: Any) -> Any:
        """For `member`."""
        return self._members["document"].to_numpy().searchsorted(self._as_read(documents), "right") - 1

    def member(self, at: int) -> tuple[str, bool] | None:
        """Its path within an archive, and whether that is a text file."""
        if at < 0 or not (name := self._members["member"][at].as_py()):
            return None
        return os.fsdecode(name), self._members["is_text"][at].as_py()

    def of(self, documents: Any) -> tuple[Any, Any]:
        """The span of each, and its line within that."""
        read = self._as_read(documents)
        run = self._firsts.searchsorted(read, "right") - 1
        return self._spans[run], self._lines[run] + read - self._firsts[run]

    def first_documents(self, spans: int, documents: int) -> Array:
        """Where the documents of each span begin, and then `documents`, their number."""
        read = np.append(self._firsts, documents + len(self.dropped))[self._spans.searchsorted(np.arange(spans + 1))]
        return np.asarray(read - self.dropped.searchsorted(read))


def origins_of(pieces: Sequence[Piece], line_ends: Sequence[int]) -> Origins:
    origins: Origins = []
    lines = 0
    for piece, count in zip(pieces, line_ends, strict=True):
        origins.append(piece.origins(lines))
        lines = origins[-1][-1][1] + count
    return origins


def sources_file(origins: Origins) -> tuple[str, bytes]:
    """Its name follows its contents, because copies of one input share a store."""
    data = msgspec.json.encode(origins)
    return f"sources.{Hash(data).hexdigest()}.json", data


class Origin(NamedTuple):
    file: str
    line: int
    follows_text: bool  # whether each line end among the tokens is one of the file


class Tracer:
    """From a stored token back to its file and line."""

    def __init__(
        self,
        column: Column,
        sources: bytes,
        span_tokens: list[list[int]],
        text_spans: list[list[bool] | None],
        places: Callable[[int], Places],
    ) -> None:
        """For each job: the tokens of each span, whether each is a text file if it noted that, and its log."""
        self._column, self._span_tokens, self._text_spans = column, span_tokens, text_spans
        self._origins = msgspec.json.decode(sources, type=Origins)
        self._starts = list(accumulate(map(sum, span_tokens), initial=0))
        self._places = cache(places)

    def sources(self) -> Iterator[tuple[str, int]]:
        """Each span's file and tokens."""
        for origins, tokens in zip(self._origins, self._span_tokens, strict=True):
            yield from zip((file for file, _ in origins), tokens, strict=True)

    def _line_ends(self, start: int, stop: int, decoder: Decoder) -> int:
        counts = np.zeros(0, np.int64)
        for at in range(start, stop, CHUNK_VALUES):
            more = np.bincount(self._column.read(at, min(at + CHUNK_VALUES, stop)), minlength=len(counts))
            counts = more + np.pad(counts, (0, len(more) - len(counts)))
        ids = np.flatnonzero(counts)
        return int(counts[ids] @ np.array(decoder.line_ends(ids.tolist()), np.int64))

    def _file(self, job: int, span: int, member: int) -> tuple[str, bool]:
        """And whether it is a text file."""
        file, noted = self._origins[job][span][0], self._text_spans[job]
        if found := self._places(job).member(member):
            return f"{file}/{shown(found[0])}", found[1]
        return file, noted[span] if noted else file != DATASET and named_format(file) in (None, "text")

    def records(self, documents: Array) -> tuple[list[tuple[str, bool]], Array, Array]:
        """The files that some documents start in, and for each document which of those and its line."""
        column, files = self._column, list[tuple[str, bool]]()
        starts = np.array(self._starts[:-1])
        firsts = np.array([column.document_at(at) if at < column.size else column.count for at in starts.tolist()])
        is_inside = starts > [column.position(first) for first in firsts.tolist()]
        jobs = (firsts + is_inside).searchsorted(documents, "right") - 1
        among, lines, order = np.empty_like(documents), np.empty_like(documents), np.argsort(jobs, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(jobs[order])) + 1):
            places, within = self._places(job := int(jobs[rows[0]])), documents[rows] - firsts[job]
            spans, found = places.of(within)
            lines[rows] = found + np.array([before for _, before in self._origins[job]])[spans]
            distinct, which = np.unique(spans << 32 | (places.members_of(within) + 1), return_inverse=True)
            among[rows] = len(files) + which
            files += [self._file(job, each >> 32, each % 2**32 - 1) for each in distinct.tolist()]
        return files, among, lines

    def origin(self, position: int, decoder: Decoder) -> Origin:
        """A record's line; or in a text file the token's own, if the tokenizer keeps line ends."""
        column, job = self._column, bisect_right(self._starts, position) - 1
        places, document = self._places(job), column.document_at(position)
        span, line = map(int, places.of(within := document - column.document_at(self._starts[job])))
        file, is_text = self._file(job, span, int(places.members_of(within)))
        start, line = column.position(document), line + self._origins[job][span][1]
        if is_text and decoder.keeps_line_ends:
            return Origin(file, line + self._line_ends(max(start, self._starts[job]), position, decoder), True)
        return self.origin(start, decoder) if start < self._starts[job] else Origin(file, line, False)
