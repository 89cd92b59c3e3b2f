"""Plain text: the whole file is one document, or a separator parts the documents."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hf_lazydata.base.ragged import Ragged
from hf_lazydata.base.utf8 import character_start, count_lines, one_row
from hf_lazydata.sources import streams
from hf_lazydata.sources.columns import BadRecord, cut_off
from hf_lazydata.sources.scan import Batch, LineNumbers, Scan


def _valid(scan: Scan, documents: pa.Array, line: int) -> Batch:
    """`line` is where the first one starts."""
    boundary = scan.options.boundary or ""
    lines: LineNumbers = range(line, line + len(documents))
    if boundary != "\n":
        data = Ragged.from_binary(documents)
        inside = np.flatnonzero(data.values == ord("\n")).searchsorted(data.offsets[:-1])
        lines = line + inside + np.arange(len(data)) * boundary.count("\n")
    return scan.batch(*scan.validated(documents, lines))


def _last(scan: Scan, document: bytes, line: int) -> Batch:
    try:
        document.decode()
    except UnicodeDecodeError as error:
        scan.bad(line + document.count(b"\n", 0, error.start), scan.invalid_text())
        return scan.batch([], [])
    return scan.batch([document], [line])


class _LongText:
    """Passes a document on in fragments. Where bad records are skipped, they wait until the whole proves valid."""

    def __init__(self, scan: Scan, line: int, context: str = "") -> None:
        self._scan, self._lines, self._context = scan, [line], context  # both go with the first fragment
        self._held: list[Batch] = []
        self._size = 0
        self._valid = True

    def add(self, data: bytes, line: int, *, last: bool) -> Iterator[Batch]:
        self._valid = self._valid and len(self._scan.validated(one_row(data, pa.large_binary()), [line])[0]) == 1
        if self._valid:
            self._held.append(self._scan.fragment(data, self._lines, last=last, context=self._context))
            self._lines, self._context, self._size = [], "", self._size + len(data)
            self._scan.check_size(line, self._size)
            if last or not self._scan.options.skips:
                yield from self._held
                self._held, self._size = [], 0


def read(scan: Scan, *, any_line_end: bool = True) -> Iterator[Batch]:
    if not scan.wanted.only_text:
        remedy = "Use JSON, CSV, Parquet or Arrow files, or say what this is, as with input_format='tsv'"
        raise scan.error(None, BadRecord("plain text has no fields", remedy))
    scan.any_line_end = any_line_end
    separator = (scan.options.boundary or "").encode()
    long = _LongText(scan, 1, scan.extent.context) if scan.extent.context else None
    tail, line = b"", 1  # the unfinished document, and the line where `tail` starts
    try:
        for block in streams.with_lf(scan.utf8_blocks()) if any_line_end else scan.utf8_blocks():
            data = tail = tail + block
            if separator and separator in data:
                documents = pc.split_pattern(one_row(data, pa.large_binary()), separator).values
                documents, tail, first_line = documents[:-1], documents[-1].as_py(), line
                line += count_lines(data) - count_lines(tail)
                if long:
                    rest, documents = documents[0].as_py(), documents[1:]
                    yield from long.add(rest, first_line, last=True)
                    long, first_line = None, first_line + count_lines(rest) + count_lines(separator)
                yield _valid(scan, documents, first_line)
            if len(tail) > streams.BLOCK_BYTES // 2 + len(separator) + 4:
                # The end is kept back, as it may be the start of a separator or of a character.
                cut = character_start(tail, len(tail) - len(separator) - 1)
                long, fragment, tail = long or _LongText(scan, line), tail[:cut], tail[cut:]
                yield from long.add(fragment, line, last=False)
                line += count_lines(fragment)
    except EOFError:
        scan.bad(line + count_lines(tail), cut_off())
        return
    scan.tally.line_ends = line - 1 + count_lines(tail)
    if long or scan.extent.open_end:
        yield from (long or _LongText(scan, line)).add(tail, line, last=not scan.extent.open_end)
    elif tail or not separator:
        yield _last(scan, tail, line)
