"""The lines of several files, read in step, to checked pairs of ids."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hf_lazydata.base.machine import cores
from hf_lazydata.base.ragged import Array, Ragged
from hf_lazydata.base.threads import ordered_map
from hf_lazydata.errors import InputError, shown
from hf_lazydata.io.files import Stamp, unreadable
from hf_lazydata.io.progress import Advance
from hf_lazydata.parallel.coding import Coder
from hf_lazydata.parallel.options import SIDES, PairOptions, of_side
from hf_lazydata.sources import text
from hf_lazydata.sources.columns import BadRecord, Wanted
from hf_lazydata.sources.evening import rebatch
from hf_lazydata.sources.formats import format_of
from hf_lazydata.sources.options import ReadOptions
from hf_lazydata.sources.scan import Extent, Scan, Tally
from hf_lazydata.stores.provenance import PlaceLog

BATCH_BYTES = 2 << 20
MAX_LINE_BYTES = 2_000_000

PAIRS_DROPPED = ("num_blank", "num_too_long_source", "num_too_long_target")


class Sentences(NamedTuple):
    first: int  # the number of the first line
    columns: dict[str, pa.Array]


class _StrictScan(Scan):
    def bad(self, line: int, problem: BadRecord) -> None:
        raise self.error(line, problem) from None  # skipping a line would part the pairs


def _lines(path: str, encoding: str, advance: Advance) -> Iterator[pa.Array]:
    """Only LF ends a line. Real corpora have a stray CR on one side of a pair, which must not shift the rest."""
    options, line = ReadOptions(sample_by="line", encoding=encoding), 1
    if (format := format_of(path, options)).name not in ("text", "csv", "tsv"):
        raise InputError(f"{shown(path)} holds {format.name}, not one sentence a line. Save each side as a text file.")
    extent, wanted = Extent(0, Stamp.of(path).size, ""), Wanted(("text",))
    scan = _StrictScan(path, extent, format.compression, options, wanted, Tally(advance))
    try:
        for batch in rebatch(text.read(scan, any_line_end=False), BATCH_BYTES):
            if batch.is_fragment:
                cause = f"the line is longer than the limit of {MAX_LINE_BYTES:,} bytes"
                raise scan.error(line, BadRecord(cause, "Put one sentence on each line, and end lines with LF"))
            yield pc.ascii_rtrim(batch.texts, "\r")
            line += len(batch.texts)
    except OSError as error:
        raise unreadable(path, error) from error


def _as_one(held: list[Sentences]) -> Sentences:
    first, columns = held[0]
    joined = {name: pa.concat_arrays([lines.columns[name] for lines in held]) for name in columns if len(held) > 1}
    return Sentences(first, joined or columns)


def joined(batches: Iterable[Sentences], least_bytes: Callable[[], int]) -> Iterator[Sentences]:
    held, size = [], 0
    for lines in batches:
        held.append(lines)
        if (size := size + sum(column.nbytes for column in lines.columns.values())) >= least_bytes():
            lines, held, size = _as_one(held), [], 0
            yield lines
    if held:
        yield _as_one(held)


def read_in_step(files: Mapping[str, str], encoding: str, advance: Advance) -> Iterator[Sentences]:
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
        yield Sentences(line, {name: lines[:count] for name, lines in held.items()})
        held = {name: lines[count:] for name, lines in held.items()}
        line += count


@dataclass
class PairReader:
    files: Mapping[str, str]  # by column
    options: PairOptions
    coder: Coder
    dropped: Counter[str] = field(default_factory=lambda: Counter(dict.fromkeys(PAIRS_DROPPED, 0)))

    def _pairs(self, lines: Sentences) -> tuple[dict[str, Ragged], dict[str, int], Array]:
        columns = {name: self.coder.provisional(name, each) for name, each in lines.columns.items()}
        lengths = {name: rows.lengths for name, rows in columns.items()}
        blank = (lengths["source"] == 0) | (lengths["target"] == 0)
        for name, found in lengths.items():
            side = name.partition("_")[0]
            for row in np.flatnonzero((found != lengths[side]) & ~blank)[:1]:
                raise InputError(
                    f"{shown(self.files[name])}, line {lines.first + row}: there are {found[row]} factors for the "
                    f"{lengths[side][row]} words of that line in {shown(self.files[side])}. Give each word one."
                )
        source, target = (lengths[side] > of_side(self.options.max_seq_len, side) for side in SIDES)
        reasons = blank, source & ~blank, target & ~source & ~blank
        if len(kept := np.flatnonzero(~(blank | source | target))) < len(blank):
            columns = {name: rows.take(kept) for name, rows in columns.items()}
        return (
            columns,
            {name: int(each.sum()) for name, each in zip(PAIRS_DROPPED, reasons, strict=True)},
            lines.first + kept,
        )

    def provisional(self, advance: Advance, places: PlaceLog | None = None) -> Iterator[dict[str, Ragged]]:
        """The pairs that are kept. It is an error if there are none."""
        kept = 0
        with ThreadPoolExecutor(cores(), "hf_lazydata-pairs") as pool:
            lines = joined(read_in_step(self.files, self.options.encoding, advance), self.coder.batch_bytes)
            for columns, dropped, numbers in ordered_map(self._pairs, lines, pool, cores()):
                self.dropped.update(dropped)
                if places:
                    places.found(0, numbers)
                if count := len(columns["source"]):
                    kept += count
                    yield columns
        if not kept:
            blank, too_long = self.dropped["num_blank"], self.dropped.total() - self.dropped["num_blank"]
            raise InputError(
                f"No pair of {shown(self.files['source'])} and {shown(self.files['target'])} is left: {blank:,} have "
                f"a blank side, and {too_long:,} are longer than max_seq_len. Check the files, or raise it."
            )

    def final(self, columns: dict[str, Ragged]) -> dict[str, Ragged]:
        return {name: self.coder.final(name, rows) for name, rows in columns.items()}
