"""JSON Lines: one record a line.

Arrow parses a block of clean lines in one call, without the GIL. A block with anything else in it (a line past
Arrow's 1 MB limit, a blank line, a null, a fault) is read line by line.
"""

import json
from collections.abc import Iterator

import msgspec
import pyarrow as pa
import pyarrow.json

from hf_lazydata.sources import streams
from hf_lazydata.sources.batches import Texts
from hf_lazydata.sources.json_records import broken, document_of, long_text
from hf_lazydata.sources.source import BadRecord, Source, cut_off, looks_misread
from hf_lazydata.utf8 import count_lines

# Below this, a call to Arrow costs more than it saves.
ARROW_MIN_BYTES = 1 << 13


def _parse_block(block: memoryview, lines: int, column: str) -> pa.Array | None:
    # Arrow crashes on input that starts with `null`, and accepts any white space between records.
    if len(block) < ARROW_MIN_BYTES or block[0] != ord("{"):
        return None
    try:
        table = pyarrow.json.read_json(
            pa.BufferReader(block),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(block) + 1),
            pyarrow.json.ParseOptions(pa.schema({column: pa.large_string()}), unexpected_field_behavior="ignore"),
        )
    except pa.ArrowException:
        return None
    texts = table.column(0)
    return texts.chunk(0) if texts.num_chunks == 1 and len(texts) == lines and not texts.null_count else None


def _parse_lines(source: Source, block: memoryview, first_line: int) -> Iterator[tuple[int, str | None]]:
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
                    raise source.invalid_text() if looks_misread(text) else broken(error) from None
            yield number, document_of(record, source.options)
        except BadRecord as problem:
            is_first = number == 1 and source.extent.start == 0
            if is_first and line.lstrip().startswith(b"["):
                problem.remedy = "If the file is one JSON array, name it .json. Else fix the record"
            elif is_first and line.strip() == b"{":
                problem.remedy = "Write each record on one line, or the records as one array"
            source.bad(number, problem)


def _read_one(source: Source, record: bytearray, line: int) -> Iterator[Texts]:
    is_long = len(record) > streams.BLOCK_BYTES and not source.options.fields
    fragments = long_text(memoryview(record), source.options.text_column) if is_long else None
    if fragments:
        source.found([line])
    yield from fragments or source.records(_parse_lines(source, memoryview(record), line))


def read(source: Source, blocks: Iterator[bytes]) -> Iterator[Texts]:
    line = 1
    pending = bytearray()  # a line that began in an earlier block
    try:
        for data in blocks:
            start, stop = 0, data.rfind(b"\n") + 1
            view = memoryview(data)
            if stop and pending:
                start = data.find(b"\n") + 1
                pending += view[:start]
                yield from _read_one(source, pending, line)
                pending, line = bytearray(), line + 1
            if stop > start:
                block = view[start:stop]
                lines = count_lines(block)
                texts = None if source.options.fields else _parse_block(block, lines, source.options.text_column)
                if texts is not None:
                    source.found(range(line, line + lines))
                yield from source.records(_parse_lines(source, block, line)) if texts is None else [texts]
                line += lines
            pending += view[stop:]
            source.check_size(line, len(pending))
    except EOFError:
        source.bad(line, cut_off())
        return
    source.tally.line_ends = line - 1
    if pending:
        yield from _read_one(source, pending, line)
