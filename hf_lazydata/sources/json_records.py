"""The text of one JSON record."""

import json
import re
from collections.abc import Iterator
from typing import Any

import msgspec

from hf_lazydata.sources import streams
from hf_lazydata.sources.batches import Fragment
from hf_lazydata.sources.options import ReadOptions
from hf_lazydata.sources.source import BadRecord, find_column, no_column

KINDS = {dict: "an object", list: "a list", str: "a string", bool: "true or false", type(None): "null"}

# A JSON string can be cut before a character that starts an escape or is no part of one, but not between the
# halves of a surrogate pair.
STRING_CUT = re.compile(rb"(?<!\\)(?:\\(?!u[dD][c-fC-F])|[^\\u0-9a-fA-F\x80-\xbf])")


def document_of(record: object, options: ReadOptions) -> Any:
    """Its text, or the whole record where the options ask for that."""
    column = options.columns[0]
    if not isinstance(record, dict):
        kind = KINDS.get(type(record), "a number")
        raise BadRecord(f"the record is {kind}, not an object", f"Write each record as {json.dumps({column: '...'})}")
    if options.fields:
        return record
    if column not in record:
        keys = list(record)
        if (index := find_column(column, keys)) is None:
            raise no_column(column, keys)
        column = keys[index]
    text = record[column]
    if text is not None and not isinstance(text, str):
        raise BadRecord(f"{column!r} is {KINDS.get(type(text), 'a number')}, not a string")
    return text


def broken(error: ValueError | RecursionError) -> BadRecord:
    cause = error.msg.removesuffix(" at") if isinstance(error, json.JSONDecodeError) else str(error)
    return BadRecord(f"this is not valid JSON ({cause})")


def _unescaped(string: memoryview) -> Iterator[Fragment]:
    start, end = 1, len(string) - 1
    while start < end:
        match = STRING_CUT.search(string, start + streams.BLOCK_BYTES, end)
        stop = match.start() if match else end
        yield Fragment(msgspec.json.decode(b"".join([b'"', string[start:stop], b'"'])).encode(), last=stop == end)
        start = stop


def long_text(record: memoryview, column: str) -> Iterator[Fragment] | None:
    """The text of a long record in fragments, never whole as a Python string. None if the record is not plain."""
    try:
        string = memoryview(msgspec.json.decode(record, type=dict[str, msgspec.Raw])[column])
        # A first pass finds any fault before a fragment is passed on.
        if string[0] == ord('"') and [part.last for part in _unescaped(string)]:
            return _unescaped(string)
    except (ValueError, KeyError, RecursionError):
        pass
    return None
