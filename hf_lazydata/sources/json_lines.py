"""JSON Lines: one record a line.

Arrow parses a block of clean lines in one call, without the GIL. A block with anything else in it (a line past
Arrow's 1 MB limit, a blank line, a null, a fault) is read line by line.
"""

import json
import re
from collections.abc import Iterator
from functools import reduce
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.json

from hf_lazydata.base.releases import arrow_json_checks_utf8
from hf_lazydata.base.utf8 import count_lines
from hf_lazydata.sources import streams
from hf_lazydata.sources.columnar import at_path
from hf_lazydata.sources.columns import BadRecord, cut_off
from hf_lazydata.sources.scan import Batch, Scan, looks_misread

# Below this, a call to Arrow costs more than it saves.
ARROW_MIN_BYTES = 1 << 13


# A JSON string can be cut before a character that starts an escape or is no part of one, but not between the
# halves of a surrogate pair.
STRING_CUT = re.compile(rb"(?<!\\)(?:\\(?!u[dD][c-fC-F])|[^\\u0-9a-fA-F\x80-\xbf])")


def broken(error: ValueError | RecursionError) -> BadRecord:
    cause = error.msg.removesuffix(" at") if isinstance(error, json.JSONDecodeError) else str(error)
    return BadRecord(f"this is not valid JSON ({cause})")


def _unescaped(string: memoryview) -> Iterator[tuple[bytes, bool]]:
    start, end = 1, len(string) - 1
    while start < end:
        match = STRING_CUT.search(string, start + streams.BLOCK_BYTES, end)
        stop = match.start() if match else end
        yield msgspec.json.decode(b"".join([b'"', string[start:stop], b'"'])).encode(), stop == end
        start = stop


def _long_text(record: memoryview, column: str) -> Iterator[tuple[bytes, bool]] | None:
    """A long record's text in fragments, each with whether it is the last. None if the record is not plain."""
    try:
        string = memoryview(msgspec.json.decode(record, type=dict[str, msgspec.Raw])[column])
        # A first pass finds any fault before a fragment is passed on.
        if string[0] == ord('"') and [last for _, last in _unescaped(string)]:
            return _unescaped(string)
    except (ValueError, KeyError, RecursionError):
        pass
    return None


def _parse_block(block: memoryview, lines: int, column: str) -> pa.Array | None:
    # Arrow crashes on input that starts with `null`, and accepts any white space between records.
    if len(block) < ARROW_MIN_BYTES or block[0] != ord("{"):
        return None
    flat, (top, *inner) = {column: pa.large_string()}, column.split(".")
    nested = {top: reduce(lambda kind, name: pa.struct({name: kind}), inner[::-1], pa.large_string())}
    try:
        table = pyarrow.json.read_json(
            pa.BufferReader(block),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(block) + 1),
            pyarrow.json.ParseOptions(pa.schema(flat | nested), unexpected_field_behavior="ignore"),
        )
        table.validate(full=not arrow_json_checks_utf8())
    except pa.ArrowException:
        return None
    texts = at_path(table, [top, *inner]) if table[column].null_count == lines else table[column]
    return texts.chunk(0) if texts.num_chunks == 1 and len(texts) == lines and not texts.null_count else None


def _parse_lines(scan: Scan, block: memoryview, first_line: int) -> Iterator[tuple[int, list[Any]]]:
    data = bytes(block)
    for number, line in enumerate(data.split(b"\n" if b"\n" in data else b"\r"), first_line):
        try:
            try:
                record = msgspec.json.decode(line)
            except (ValueError, RecursionError):
                # Python's parser takes the NaN that Python writes, and words its errors well.
                text = line.decode(errors="hf_lazydata.mark").removeprefix("\ufeff")
                if not text.strip():
                    continue
                try:
                    record = json.loads(text)
                except (ValueError, RecursionError) as error:
                    raise scan.invalid_text() if looks_misread(text) else broken(error) from None
            yield number, scan.wanted.values_in(record)
        except BadRecord as problem:
            scan.bad(number, problem)


def _read_one(scan: Scan, record: bytearray, line: int) -> Iterator[Batch]:
    column = scan.wanted.only_text if len(record) > streams.BLOCK_BYTES else None
    if fragments := column and _long_text(memoryview(record), column):  # it is never whole as a Python string
        for index, (data, last) in enumerate(fragments):
            yield scan.fragment(data, [] if index else [line], last=last)
    else:
        yield from scan.batches(_parse_lines(scan, memoryview(record), line))


def read(scan: Scan, blocks: Iterator[bytes]) -> Iterator[Batch]:
    line = 1
    pending = bytearray()  # a line that began in an earlier block
    try:
        for data in blocks:
            start, stop = 0, data.rfind(b"\n") + 1
            view = memoryview(data)
            if stop and pending:
                start = data.find(b"\n") + 1
                pending += view[:start]
                yield from _read_one(scan, pending, line)
                pending, line = bytearray(), line + 1
            if stop > start:
                block = view[start:stop]
                lines = count_lines(block)
                texts = _parse_block(block, lines, column) if (column := scan.wanted.only_text) else None
                if texts is None:
                    yield from scan.batches(_parse_lines(scan, block, line))
                else:
                    yield scan.batch(texts, range(line, line + lines))
                line += lines
            pending += view[stop:]
            scan.check_size(line, len(pending))
    except EOFError:
        scan.bad(line, cut_off())
        return
    scan.tally.line_ends = line - 1
    if pending:
        yield from _read_one(scan, pending, line)
