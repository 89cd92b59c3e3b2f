"""Files as a source: large ones are divided into pieces, and small ones share a piece."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from hf_lazydata.base.keys import key_of
from hf_lazydata.base.machine import cores
from hf_lazydata.base.threads import concurrently
from hf_lazydata.io.files import Stamp, identify, unreadable
from hf_lazydata.io.progress import Advance, progress_bar
from hf_lazydata.io.remote import Remote
from hf_lazydata.sources.columns import Wanted
from hf_lazydata.sources.dividing import boundaries, divider_for
from hf_lazydata.sources.formats import Format
from hf_lazydata.sources.memo import WHOLE, HashMemo
from hf_lazydata.sources.options import ReadOptions
from hf_lazydata.sources.pieces import Division, FilePiece, FindCut, Span
from hf_lazydata.sources.scan import Extent

# Files from this size on get jobs of their own, unless there are too many of them: each job makes a shard, and a
# process can map only about 65,000 files.
OWN_JOB_BYTES = 1_000_000
MAX_OWN_JOBS = 4096
FILES_PER_JOB = 4096
SMALL_FILE = 50_000


class _File(NamedTuple):
    path: str
    format: Format
    stamp: Stamp
    rule: str


@dataclass(frozen=True)
class _Planner:
    options: ReadOptions
    piece_size: int
    memo: HashMemo
    find_cut: FindCut
    cut_key: str

    def _rule(self, path: str, format: Format, stamp: Stamp) -> str:
        if stamp.size <= self.piece_size or divider_for(format, self.options, self.find_cut) is None:
            return WHOLE
        if isinstance(path, Remote) and not path.has_ranges:
            return WHOLE
        return key_of(self.piece_size, format, self.options.boundary or self.cut_key)

    def _file(self, path: str, stamp: Stamp) -> _File:
        format = Format.of(path)
        return _File(path, format, stamp, self._rule(path, format, stamp))

    def _extents(self, file: _File, pool: ThreadPoolExecutor) -> list[Extent]:
        path, format, stamp, rule = file
        stamp.settle()
        if rule == WHOLE or not (divider := divider_for(format, self.options, self.find_cut)):
            return [Extent(0, stamp.size, identify(path, stamp))]
        try:
            inner = list(boundaries(path, format, stamp.size, self.piece_size, divider))
        except OSError as error:
            raise unreadable(path, error) from error
        ranges = list(pairwise([(0, ""), *inner, (stamp.size, "")]))
        digests = pool.map(lambda ends: identify(path, stamp, ends[0][0], ends[1][0]), ranges)
        return [
            Extent(start, stop, digest, context, open_end=bool(next_context))
            for ((start, context), (stop, next_context)), digest in zip(ranges, digests, strict=True)
        ]

    def spans(self, paths: Sequence[str], advance: Advance) -> Iterator[Span]:
        files = list(map(self._file, paths, Stamp.of_all(paths)))
        known = [self.memo.recall(file.path, file.stamp, file.rule) for file in files]
        each: Any = concurrently if any(isinstance(path, Remote) for path in paths) else map
        with ThreadPoolExecutor(cores()) as pool:
            try:
                new = (file for file, extents in zip(files, known, strict=True) if extents is None)
                found = each(lambda file: self._extents(file, pool), new)
                for (path, format, stamp, rule), extents in zip(files, known, strict=True):
                    if extents is None:
                        self.memo.remember(path, stamp, rule, extents := next(found))
                    advance(1)
                    yield from (Span(path, format, stamp, extent) for extent in extents)
            finally:
                pool.shutdown(cancel_futures=True)


@dataclass
class Files:
    paths: Sequence[str]
    options: ReadOptions
    wanted: Wanted
    is_many_small_files: bool = False  # known once the pieces are

    def pieces(self, division: Division) -> list[FilePiece]:
        with progress_bar("Hashing", len(self.paths), " files", delay=1) as advance:
            spans = list(_Planner(self.options, *division).spans(self.paths, advance))
        self.is_many_small_files = sum(span.size for span in spans) < len(self.paths) * SMALL_FILE
        return [FilePiece(group, self.options, self.wanted) for group in _groups(spans, division.piece_size)]

    def unhashed(self) -> FilePiece:
        """All files as one piece, for reading that stores nothing."""
        return FilePiece(Span.unhashed(self.paths), self.options, self.wanted)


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
