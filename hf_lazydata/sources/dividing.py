"""Where a large file is divided into pieces.

Each boundary is the first suitable place after a multiple of the piece size. It depends only on the bytes around it,
so appending to a file leaves the earlier pieces as they were.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hf_lazydata.base.ragged import runs
from hf_lazydata.io.files import read_range
from hf_lazydata.sources.formats import Format
from hf_lazydata.sources.json_values import starts_array
from hf_lazydata.sources.options import ReadOptions
from hf_lazydata.sources.pieces import FindCut
from hf_lazydata.sources.scan import Extent
from hf_lazydata.sources.streams import with_lf

WINDOW = 1 << 16
LINE_END = rb"(?:\r\n|\r(?!\n)|\n)"


def _read(path: str, start: int, size: int) -> bytes:
    return b"".join(read_range(path, start, start + size))


@dataclass(frozen=True)
class AtSeparator:
    """Divides after a separator."""

    separator: str
    any_line_end: bool

    def after(self, path: str, position: int, size: int) -> tuple[int, str] | None:
        literal = self.separator.encode()
        pattern = (LINE_END if self.any_line_end else b"\n").join(map(re.escape, literal.split(b"\n")))
        # Separators can overlap, as in three blank lines. None spans a byte that is foreign to them, so after such
        # a byte the first match is one that reading from the file's start would find too.
        foreign = re.compile(b"[^\r%b]" % re.escape(literal))
        margin = 2 * len(literal) + 1
        for start in range(position, size, WINDOW):
            data = _read(path, start, WINDOW + margin)
            match = (anchor := foreign.search(data)) and re.compile(pattern).search(data, anchor.end())
            if match and match.end() < len(data):
                return start + match.end(), ""
        return None


@dataclass(frozen=True)
class InsideDocument:
    """Divides a file that is one document, at a place where the tokenizer's ids stay the same."""

    find_cut: FindCut

    def after(self, path: str, position: int, size: int) -> tuple[int, str] | None:
        data = _read(path, position, WINDOW)
        if (found := self.find_cut(b"".join(with_lf(iter([data]))))) is None:
            return None
        cut, context = found
        for match in re.finditer(b"\r\n", data):  # each was one byte to `find_cut`
            if match.start() >= cut:
                break
            cut += 1
        return position + cut, context


Divider = AtSeparator | InsideDocument


def divider_for(format: Format, options: ReadOptions, find_cut: FindCut) -> Divider | None:
    """None for a file that can only be read from its start."""
    if format.compression or options.encoding != "utf-8":
        return None
    if format.name in ("json", "jsonl"):
        return AtSeparator("\n", any_line_end=False)
    if format.name != "text":
        return None
    if options.boundary:
        return AtSeparator(options.boundary, any_line_end=True)
    # A skipped document is dropped whole, so it has to lie in one piece.
    return None if options.skips else InsideDocument(find_cut)


def is_one_array(path: str, format: Format) -> bool:
    return format.name == "json" and starts_array(_read(path, 0, WINDOW))


def boundaries(path: str, format: Format, size: int, piece_size: int, divider: Divider) -> Iterator[tuple[int, str]]:
    """The offset at which each piece but the first starts, and its context."""
    position = piece_size
    if is_one_array(path, format):
        return
    while position < size:
        if found := divider.after(path, position, size):
            yield found
            position = found[0]
        elif isinstance(divider, AtSeparator):
            return
        position += piece_size - position % piece_size


def by_groups(whole: Extent, ends: list[int], piece_size: int) -> list[Extent]:
    """A Parquet or Arrow file in runs of its row groups, given where those end."""
    if len(ends) < 2:
        return [whole]
    offsets = np.array([0, *ends[:-1], whole.stop])
    parts = [(int(offsets[first]), int(offsets[stop]), (first, stop)) for first, stop in runs(offsets, piece_size)]
    return [Extent(start, stop, whole.digest, groups=groups) for start, stop, groups in parts]
