"""Files as a source: large ones are divided into pieces, and small ones share a piece."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from hf_lazydata.base.keys import key_of
from hf_lazydata.base.machine import cores
from hf_lazydata.base.threads import concurrently
from hf_lazydata.errors import OptionError, shown
from hf_lazydata.io.files import Stamp, identify, unreadable
from hf_lazydata.io.progress import Advance, progress_bar
from hf_lazydata.io.remote import Remote
from hf_lazydata.sources.columnar import group_ends
from hf_lazydata.sources.columns import Wanted
from hf_lazydata.sources.company import PassedOver
from hf_lazydata.sources.dividing import AtSeparator, boundaries, by_groups, divider_for
from hf_lazydata.sources.files import FileList
from hf_lazydata.sources.formats import ARCHIVES, Format, format_of, refuse_idle_options
from hf_lazydata.sources.memo import WHOLE, Remembered
from hf_lazydata.sources.options import ReadOptions
from hf_lazydata.sources.pieces import FILES_PER_JOB, Division, FilePiece, Span
from hf_lazydata.sources.readers import formats_among
from hf_lazydata.sources.sampling import pieces_in_turn
from hf_lazydata.sources.scan import Extent

# Files from this size on get jobs of their own, unless there are too many of them: each job makes a shard, and a
# process can map only about 65,000 files.
OWN_JOB_BYTES = 1_000_000
MAX_OWN_JOBS = 4096
SMALL_FILE = 50_000
STREAM_PIECES = 64


@dataclass(frozen=True)
class _Planner:
    files: "Files"
    division: Division
    pool: ThreadPoolExecutor

    @cached_property
    def _looking(self) -> str:
        """Stands in the memo for the options that bear on a file's format."""
        options = self.files.options
        return key_of(options.input_format, options.encoding, options.text_column, bool(options.field))[:8]

    def _rule(self, path: str, format: Format, stamp: Stamp) -> str:
        options, division = self.files.options, self.division
        if stamp.size <= division.piece_size or (isinstance(path, Remote) and not path.has_ranges):
            return WHOLE
        if format.name in ("parquet", "arrow") and not format.compression:
            return key_of(division.piece_size, format)
        if divider_for(format, options, division.find_cut) is None:
            return WHOLE
        return key_of(division.piece_size, format, options.boundary or division.cut_key)

    def _extents(self, path: str, format: Format, stamp: Stamp, rule: str) -> list[Extent]:
        piece_size, divider = self.division.piece_size, divider_for(format, self.files.options, self.division.find_cut)
        stamp.settle()
        if rule == WHOLE or divider is None:
            whole = Extent(0, stamp.size, identify(path, stamp))
            return [whole] if rule == WHOLE else by_groups(whole, group_ends(path, format.name, stamp.size), piece_size)
        try:
            inner = list(boundaries(path, format, stamp.size, piece_size, divider))
        except OSError as error:
            raise unreadable(path, error) from error
        ranges = list(pairwise([(0, ""), *inner, (stamp.size, "")]))
        digests = self.pool.map(lambda ends: identify(path, stamp, ends[0][0], ends[1][0]), ranges)
        return [
            Extent(start, stop, digest, context, open_end=bool(next_context))
            for ((start, context), (stop, next_context)), digest in zip(ranges, digests, strict=True)
        ]

    def _learned(self, path: str, known: Remembered) -> tuple[Format, list[Extent], Remembered | None]:
        """A file's format and extents, and what to remember if either is new."""
        stamp, format = known.stamp, known.formats.get(self._looking) or format_of(path, self.files.options)
        rule = self._rule(path, format, stamp)
        extents = known.extents.get(rule) or self._extents(path, format, stamp, rule)
        is_new = self._looking not in known.formats or rule not in known.extents
        return format, extents, Remembered(stamp, {rule: extents}, {self._looking: format}) if is_new else None

    def spans(self, advance: Advance) -> Iterator[Span]:
        paths, memo = self.files.paths, self.division.memo
        known = [(path, memo.recall(path, stamp)) for path, stamp in zip(paths, Stamp.of_all(paths), strict=True)]
        settled = {path for path, memory in known if memory.stamp.vouches and not memory.stamp.is_recent}
        each: Any = concurrently if any(isinstance(path, Remote) for path in paths) else map
        found = each(lambda file: self._learned(*file), known)
        for index, ((path, memory), (format, extents, new)) in enumerate(zip(known, found, strict=True)):
            if new:
                memo.remember(path, new)
            advance(1)
            if (pattern := paths.members.get(index, "")) and format.name not in ARCHIVES:
                raise OptionError(f"{shown(path)} is no zip or tar archive, so it has no members. Name it alone.")
            whole = Span(path, format, memory.stamp, Extent(0, memory.stamp.size, extents[0].digest))
            # Dividing a file gains nothing where it was tokenized whole before.
            if extents[0].groups and self.division.is_finished(
                FilePiece([whole], self.files.options, self.files.wanted)
            ):
                yield whole
            else:
                yield from (Span(path, format, memory.stamp, extent, pattern, path in settled) for extent in extents)


@dataclass
class Files:
    paths: FileList
    options: ReadOptions
    wanted: Wanted
    is_many_small_files: bool = False  # known once the pieces are

    def __post_init__(self) -> None:
        if not self.paths.for_builder:
            refuse_idle_options(self.options, formats_among(self.paths, self.options))

    @property
    def passed_over(self) -> list[PassedOver]:
        return self.paths.passed_over

    def pieces(self, division: Division) -> list[FilePiece]:
        with (
            progress_bar("Hashing", len(self.paths), " files", delay=1) as advance,
            ThreadPoolExecutor(cores()) as pool,
        ):
            try:
                spans = list(_Planner(self, division, pool).spans(advance))
            finally:
                pool.shutdown(cancel_futures=True)
        self.is_many_small_files = sum(span.size for span in spans) < len(self.paths) * SMALL_FILE
        return [FilePiece(group, self.options, self.wanted) for group in _groups(spans, division.piece_size)]

    def in_turn(self, division: Division, seed: int | None) -> Iterator[FilePiece]:
        return pieces_in_turn(self.paths, self.options, self.wanted, division, seed)

    def _divided(self, span: Span, size: int) -> list[Span]:
        """Between documents."""
        path, stamp = span.path, span.stamp
        if stamp.size <= size or (isinstance(path, Remote) and not path.has_ranges):
            return [span]
        format, extents = format_of(path, self.options), [span.extent]
        if format.name in ("parquet", "arrow") and not format.compression:
            extents = by_groups(span.extent, group_ends(path, format.name, stamp.size), size)
        elif isinstance(divider := divider_for(format, self.options, lambda _: None), AtSeparator):
            starts = [start for start, _ in boundaries(path, format, stamp.size, size, divider)]
            extents = [Extent(start, stop, "") for start, stop in pairwise([0, *starts, stamp.size])]
        return [span._replace(format=format, extent=extent) for extent in extents]

    def unhashed(self) -> list[tuple[Span, ...]]:
        """The spans of each piece, for reading that stores nothing. Files are opened for this only if they are few."""
        spans = Span.unhashed(self.paths)
        if len(spans) < STREAM_PIECES:
            size = max(sum(span.size for span in spans) // STREAM_PIECES, OWN_JOB_BYTES)
            spans = [each for span in spans for each in self._divided(span, size)]
        step = -(-len(spans) // MAX_OWN_JOBS)
        return [tuple(spans[start : start + step]) for start in range(0, len(spans), step)]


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
