"""The lines of several files, in step."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from hf_lazydata.errors import InputError, shown
from hf_lazydata.sources import text
from hf_lazydata.sources.batches import Fragment, rebatch
from hf_lazydata.sources.formats import Format
from hf_lazydata.sources.identity import Extent, Stamp, unreadable
from hf_lazydata.sources.options import ReadOptions
from hf_lazydata.sources.source import BadRecord, Source, Tally

BATCH_BYTES = 2 << 20
MAX_LINE_BYTES = 2_000_000


class Lines(NamedTuple):
    first: int  # the number of the first line
    columns: dict[str, pa.Array]


class _Reader(Source):
    def bad(self, line: int, problem: BadRecord) -> None:
        raise self.error(line, problem) from None  # skipping a line would part the pairs


def _lines(path: str, encoding: str, advance: Callable[[int], None]) -> Iterator[pa.Array]:
    """Only LF ends a line. Real corpora have a stray CR on one side of a pair, which must not shift the rest."""
    options, line = ReadOptions(sample_by="line", encoding=encoding), 1
    source = _Reader(path, Extent(0, Stamp.of(path).size, ""), Format.of(path).compression, options, Tally(advance))
    try:
        for lines in rebatch(text.read(source, any_line_end=False), BATCH_BYTES):
            if isinstance(lines, Fragment):
                cause = f"the line is longer than the limit of {MAX_LINE_BYTES:,} bytes"
                raise source.error(line, BadRecord(cause, "Put one sentence on each line, and end lines with LF"))
            yield pc.ascii_rtrim(lines, "\r")
            line += len(lines)
    except OSError as error:
        raise unreadable(path, error) from error


def _as_one(held: list[Lines]) -> Lines:
    first, columns = held[0]
    joined = {name: pa.concat_arrays([lines.columns[name] for lines in held]) for name in columns if len(held) > 1}
    return Lines(first, joined or columns)


def joined(batches: Iterable[Lines], least_bytes: Callable[[], int]) -> Iterator[Lines]:
    held, size = [], 0
    for lines in batches:
        held.append(lines)
        if (size := size + sum(column.nbytes for column in lines.columns.values())) >= least_bytes():
            lines, held, size = _as_one(held), [], 0
            yield lines
    if held:
        yield _as_one(held)


def read_in_step(files: Mapping[str, str], encoding: str, advance: Callable[[int], None]) -> Iterator[Lines]:
    readers = {name: _lines(path, encoding, advance) for name, path in files.items()}
    held: dict[str, pa.Array] = dict.fromkeys(files, ())
    line = 1
    while True:
        held = {name: lines if len(lines) else next(readers[name], ()) for name, lines in held.items()}
        shortest, longest = (pick(held, key=lambda name: len(held[name])) for pick in (min, max))
        if not (count := len(held[shortest])):
            if len(held[longest]):
                raise InputError(
                    f"{shown(files[longest])}, line {line}: {shown(files[shortest])} has only {line - 1:,} lines. "
                    "The files must have equally many; find where they part, and mend them."
                )
            return
        yield Lines(line, {name: lines[:count] for name, lines in held.items()})
        held = {name: lines[count:] for name, lines in held.items()}
        line += count
