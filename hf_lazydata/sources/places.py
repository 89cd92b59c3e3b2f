"""Where each document of a piece came from, so that a row can be traced to its file and line.

Documents on consecutive lines share an entry, so a clean JSON Lines piece needs one. Dropped documents are noted by
their number among those read, since the reader that knows the lines does not know what tokenizing will drop.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from hf_lazydata.ragged import Array

PLACES = "places.ipc"  # not .arrow, which would pass for a shard
SCHEMA = pa.schema(dict.fromkeys(["document", "span", "line"], pa.int64()))
DROPPED = -1  # in place of a span
ENTRIES_AT_ONCE = 1 << 16

Lines = Sequence[int] | Array


class PlaceLog:
    def __init__(self, path: Path) -> None:
        self._file = path.open("wb")
        self._stream = pa.ipc.new_stream(self._file, SCHEMA, options=pa.ipc.IpcWriteOptions(compression="zstd"))
        self._held: list[Any] = []
        self._size = self._read = 0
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

    def found(self, span: int, lines: Lines) -> None:
        if not len(lines):
            return
        if (span, lines[0]) != self._next:
            self._add([(self._read, span, lines[0])])
        if len(lines) > 1 and not isinstance(lines, range):
            lines = np.asarray(lines)
            jumps = np.flatnonzero(np.diff(lines) != 1) + 1
            self._add(np.stack([self._read + jumps, np.full(len(jumps), span), lines[jumps]], axis=1))
        self._read, self._next = self._read + len(lines), (span, lines[-1] + 1)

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


class Places:
    """The log, read back. Documents are now numbered among those that were kept."""

    def __init__(self, data: bytes) -> None:
        documents, spans, lines = (column.to_numpy() for column in pa.ipc.open_stream(data).read_all().columns)
        is_run = spans != DROPPED
        self._dropped = documents[~is_run]
        self._firsts, self._spans, self._lines = documents[is_run], spans[is_run], lines[is_run]

    def of(self, document: int) -> tuple[int, int]:
        """Its span, and its line within that."""
        read = document + int((self._dropped - np.arange(len(self._dropped))).searchsorted(document, "right"))
        run = self._firsts.searchsorted(read, "right") - 1
        return int(self._spans[run]), int(self._lines[run] + read - self._firsts[run])

    def first_documents(self, spans: int, documents: int) -> Array:
        """Where the documents of each span begin, and then `documents`, their number."""
        read = np.append(self._firsts, documents + len(self._dropped))[self._spans.searchsorted(np.arange(spans + 1))]
        return np.asarray(read - self._dropped.searchsorted(read))
