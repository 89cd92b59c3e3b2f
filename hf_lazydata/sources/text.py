"""Plain text: the whole file is one document, or a separator parts the documents."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hf_lazydata.ragged import Ragged
from hf_lazydata.sources import streams
from hf_lazydata.sources.batches import Fragment, Texts
from hf_lazydata.sources.places import Lines
from hf_lazydata.sources.source import BadRecord, Source, cut_off
from hf_lazydata.utf8 import character_start, count_lines, one_row


def _valid(source: Source, documents: pa.Array, line: int) -> pa.Array:
    """`line` is where the first one starts."""
    boundary = source.options.boundary or ""
    lines: Lines = range(line, line + len(documents))
    if boundary != "\n":
        data = Ragged.from_binary(documents)
        inside = np.flatnonzero(data.values == ord("\n")).searchsorted(data.offsets[:-1])
        lines = line + inside + np.arange(len(data)) * boundary.count("\n")
    documents, lines = source.validated(documents, lines)
    source.found(lines)
    return documents


def _last(source: Source, document: bytes, line: int) -> list[bytes | None]:
    try:
        document.decode()
    except UnicodeDecodeError as error:
        source.bad(line + document.count(b"\n", 0, error.start), source.invalid_text())
        return []
    source.found([line])
    return [document]


class _LongDocument:
    """Passes a document on in fragments. Where bad records are skipped, they wait until the whole proves valid."""

    def __init__(self, source: Source, line: int, context: str = "") -> None:
        self._source, self._unnoted = source, [line]
        self._held = [Fragment(b"", context=context)] if context else []
        self._size = 0
        self._valid = True

    def add(self, data: bytes, line: int, *, last: bool) -> Iterator[Fragment]:
        self._valid = self._valid and len(self._source.validated(one_row(data, pa.large_binary()), [line])[0]) == 1
        if self._valid:
            self._held.append(Fragment(data, last))
            self._size += len(data)
            self._source.check_size(line, self._size)
            if last or not self._source.options.skips:
                self._source.found(self._unnoted)
                yield from self._held
                self._held, self._size, self._unnoted = [], 0, []


def read(source: Source, *, any_line_end: bool = True) -> Iterator[Texts]:
    if source.options.fields:
        raise source.error(None, BadRecord("plain text has no fields", "Use JSON, CSV, Parquet or Arrow files"))
    source.any_line_end = any_line_end
    separator = (source.options.boundary or "").encode()
    long = _LongDocument(source, 1, source.extent.context) if source.extent.context else None
    tail, line = b"", 1  # the unfinished document, and the line where `tail` starts
    try:
        for block in streams.with_lf(source.utf8_blocks()) if any_line_end else source.utf8_blocks():
            data = tail = tail + block
            if separator and separator in data:
                documents = pc.split_pattern(one_row(data, pa.large_binary()), separator).values
                documents, tail, first_line = documents[:-1], documents[-1].as_py(), line
                line += count_lines(data) - count_lines(tail)
                if long:
                    rest, documents = documents[0].as_py(), documents[1:]
                    yield from long.add(rest, first_line, last=True)
                    long, first_line = None, first_line + count_lines(rest) + count_lines(separator)
                yield _valid(source, documents, first_line)
            if len(tail) > streams.BLOCK_BYTES // 2 + len(separator) + 4:
                # The end is kept back, as it may be the start of a separator or of a character.
                cut = character_start(tail, len(tail) - len(separator) - 1)
                long, fragment, tail = long or _LongDocument(source, line), tail[:cut], tail[cut:]
                yield from long.add(fragment, line, last=False)
                line += count_lines(fragment)
    except EOFError:
        source.bad(line + count_lines(tail), cut_off())
        return
    source.tally.line_ends = line - 1 + count_lines(tail)
    if long or source.extent.open_end:
        yield from (long or _LongDocument(source, line)).add(tail, line, last=not source.extent.open_end)
    elif tail or not separator:
        yield _last(source, tail, line)
