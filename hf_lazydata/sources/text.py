"""Plain text: the whole file is one document, or a separator parts the documents."""

from collections.abc import Iterator
from functools import cache
from itertools import accumulate

import pyarrow as pa

from hf_lazydata.sources import streams
from hf_lazydata.sources.batches import Fragment, Texts
from hf_lazydata.sources.source import Source, cut_off


class _LongDocument:
    """Passes a document on in fragments. Where bad records are skipped, they wait until the whole proves valid."""

    def __init__(self, source: Source, context: str = "") -> None:
        self._source = source
        self._held = [Fragment("", context=context)] if context else []
        self._size = 0
        self._valid = True

    def add(self, text: str, line: int, *, last: bool) -> Iterator[Fragment]:
        if self._valid and (bad := text.find(streams.BAD_BYTE)) >= 0:
            self._source.bad(line + text.count("\n", 0, bad), self._source.invalid_text())
            self._valid, self._held = False, []
        if self._valid:
            self._held.append(Fragment(text, last))
            self._size += len(text)
            self._source.check_size(line, self._size)
            if last or not self._source.options.skips:
                yield from self._held
                self._held, self._size = [], 0


def _whole(source: Source, documents: list[str], line: int) -> pa.Array:
    between = (source.options.boundary or "").count("\n")

    @cache
    def first_lines() -> list[int]:
        return list(accumulate((text.count("\n") + between for text in documents), initial=line))

    return source.to_arrow(documents, lambda i, position: first_lines()[i] + documents[i].count("\n", 0, position))


def read(source: Source) -> Iterator[Texts]:
    separator = source.options.boundary
    long = _LongDocument(source, source.extent.context) if source.extent.context else None
    tail, line = "", source.extent.first_line  # the unfinished document, and the line where `tail` starts
    try:
        for block in source.texts(translate=True):
            text = tail + block
            *documents, tail = text.split(separator) if separator else [text]
            end_line = line + text.count("\n", 0, len(text) - len(tail))
            if long and separator and documents:
                rest = documents.pop(0)
                yield from long.add(rest, line, last=True)
                long, line = None, line + rest.count("\n") + separator.count("\n")
            if documents:
                yield _whole(source, documents, line)
            line = end_line
            if len(tail) > streams.BLOCK_BYTES // 2 + len(separator or ""):
                # The end is kept back, as it may be the start of a separator.
                cut = len(tail) - len(separator or "")
                long = long or _LongDocument(source)
                yield from long.add(tail[:cut], line, last=False)
                tail, line = tail[cut:], line + tail.count("\n", 0, cut)
    except EOFError:
        source.bad(line + tail.count("\n"), cut_off())
        return
    if long or source.extent.open_end:
        yield from (long or _LongDocument(source)).add(tail, line, last=not source.extent.open_end)
    elif tail or not separator:
        yield _whole(source, [tail], line)
