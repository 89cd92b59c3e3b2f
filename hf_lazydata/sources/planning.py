"""Files to pieces. The plan depends on the files' contents and the piece size, never on the worker count."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from hf_lazydata.hashing import Hash, key_of, read_range
from hf_lazydata.sources.dividing import FindCut, boundaries, divider_for
from hf_lazydata.sources.formats import Format
from hf_lazydata.sources.identity import WHOLE, Extent, HashMemo, Stamp, unreadable
from hf_lazydata.sources.options import ReadOptions
from hf_lazydata.sources.pieces import FilePiece, Span
from hf_lazydata.threads import cores
from hf_lazydata.utf8 import count_lines

# Files from this size on get jobs of their own, unless there are too many of them: each job makes a shard, and a
# process can map only about 65,000 files.
OWN_JOB_BYTES = 1_000_000
MAX_OWN_JOBS = 4096
FILES_PER_JOB = 4096


def _scan(path: str, start: int, stop: int, lines: str | None) -> tuple[str, int]:
    """The hash of a range and, if `lines` names a format, the number of line ends in it."""
    digest, count, after_cr = Hash(), 0, False
    try:
        for block in read_range(path, start, stop):
            digest.update(block)
            if lines:
                count += count_lines(block)
            if lines == "text":
                count -= after_cr and block.startswith(b"\n")
                if b"\r" in block:
                    count += block.count(b"\r") - block.count(b"\r\n")
                after_cr = block.endswith(b"\r")
    except OSError as error:
        raise unreadable(path, error) from error
    return digest.hexdigest(), count


@dataclass(frozen=True)
class Planner:
    options: ReadOptions
    piece_size: int
    memo: HashMemo
    find_cut: FindCut
    cut_rule: str  # stands for `find_cut` in the memo

    def _rule(self, format: Format, size: int) -> str:
        if size <= self.piece_size or divider_for(format, self.options, self.find_cut) is None:
            return WHOLE
        return key_of(self.piece_size, format, self.options.boundary or self.cut_rule)

    def _extents(self, path: str, stamp: Stamp, pool: ThreadPoolExecutor) -> list[Extent]:
        stamp.settle()
        format = Format.of(path)
        if self._rule(format, stamp.size) == WHOLE or not (divider := divider_for(format, self.options, self.find_cut)):
            return [Extent(0, stamp.size, _scan(path, 0, stamp.size, None)[0])]
        try:
            inner = list(boundaries(path, format, stamp.size, self.piece_size, divider))
        except OSError as error:
            raise unreadable(path, error) from error
        ranges = list(pairwise([(0, ""), *inner, (stamp.size, "")]))
        scans = pool.map(lambda ends: _scan(path, ends[0][0], ends[1][0], format.name), ranges)
        extents, line = [], 1
        for ((start, context), (stop, next_context)), (digest, lines) in zip(ranges, scans, strict=True):
            extents.append(Extent(start, stop, digest, line, context, open_end=bool(next_context)))
            line += lines
        return extents

    def _spans(self, paths: Sequence[str], advance: Callable[[int], None]) -> Iterator[Span]:
        with ThreadPoolExecutor(cores()) as pool:
            try:
                for path in paths:
                    stamp, format = Stamp.of(path), Format.of(path)
                    rule = self._rule(format, stamp.size)
                    if (extents := self.memo.recall(path, stamp, rule)) is None:
                        extents = self._extents(path, stamp, pool)
                        self.memo.remember(path, stamp, rule, extents)
                    advance(1)
                    yield from (Span(path, format, stamp, extent) for extent in extents)
            finally:
                pool.shutdown(cancel_futures=True)

    def plan(self, paths: Sequence[str], advance: Callable[[int], None]) -> list[FilePiece]:
        """`advance(1)` is called for each file."""
        spans = list(self._spans(paths, advance))
        return [FilePiece(group, self.options) for group in _groups(spans, self.piece_size)]


def _groups(spans: list[Span], piece_size: int) -> Iterator[list[Span]]:
    """Small files share a piece. Their hashes decide where a group ends, so a new file changes only its own group."""
    sizes = np.array([span.stamp.size for span in spans])
    own_job = min(OWN_JOB_BYTES, piece_size)
    while own_job < piece_size and np.count_nonzero(sizes >= own_job) > MAX_OWN_JOBS:
        own_job = min(4 * own_job, piece_size)
    group: list[Span] = []
    filled = 0.0
    for span in spans:
        if span.stamp.size >= own_job:
            yield from [group, [span]] if group else [[span]]
            group, filled = [], 0.0
            continue
        share = max(span.size / piece_size, 1 / FILES_PER_JOB)
        group.append(span)
        filled += share
        if filled >= 2 or (filled >= 0.25 and int(span.extent.digest[:8], 16) / 2**32 < share * 1.5):
            yield group
            group, filled = [], 0.0
    if group:
        yield group
