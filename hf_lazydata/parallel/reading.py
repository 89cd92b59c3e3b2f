"""The lines of several files in step, or the records of one, to checked pairs of ids."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import chain, groupby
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
from hf_lazydata.options import pick
from hf_lazydata.parallel.coding import Coder
from hf_lazydata.parallel.options import SIDES, PairOptions, of_side
from hf_lazydata.sources import text
from hf_lazydata.sources.columns import BadRecord, Wanted
from hf_lazydata.sources.evening import rebatch
from hf_lazydata.sources.files import FileList
from hf_lazydata.sources.formats import format_of
from hf_lazydata.sources.options import ReadOptions
from hf_lazydata.sources.pieces import FilePiece, Span
from hf_lazydata.sources.scan import Extent, Scan, Tally
from hf_lazydata.stores.provenance import PlaceLog

BATCH_BYTES = 2 << 20
MAX_LINE_BYTES = 2_000_000

PAIRS_DROPPED = ("num_blank", "num_too_long_source", "num_too_long_target")


class Sentences(NamedTuple):
    part: int  # which of each column's files
    lines: Array
    columns: dict[str, pa.Array]


class _StrictScan(Scan):
    def bad(self, line: int, problem: BadRecord) -> None:
        raise self.error(line, problem) from None  # skipping a line would part the pairs


def _lines(path: str, encoding: str, advance: Advance) -> Iterator[pa.Array]:
    """Only LF ends a line. Real corpora have a stray CR on one side of a pair, which must not shift the rest."""
    options, line = ReadOptions(sample_by="line", encoding=encoding), 1
    if (format := format_of(path, options)).name not in ("text", "csv", "tsv"):
        raise InputError(
            f"{shown(path)} holds {format.name}, not one sentence a line. "
            "Pass it as data_files=, with source_column= and target_column=."
        )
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


def _in_step(files: Mapping[str, str], part: int, encoding: str, advance: Advance) -> Iterator[Sentences]:
    readers = {name: _lines(path, encoding, advance) for name, path in files.items()}
    held: dict[str, pa.Array] = dict.fromkeys(files, ())
    line = 1
    while True:
        held = {name: lines if len(lines) else next(readers[name], ()) for name, lines in held.items()}
        shortest = min(held, key=lambda name: len(held[name]))
        if not (count := len(held[shortest])):
            break
        yield Sentences(part, np.arange(line, line + count), {name: lines[:count] for name, lines in held.items()})
        held = {name: lines[count:] for name, lines in held.items()}
        line += count
    for name in (name for name, lines in held.items() if len(lines)):
        if not all(pc.all(_is_blank(lines)).as_py() for lines in chain([held[name]], readers[name])):
            raise InputError(
                f"{shown(files[name])}, line {line}: {shown(files[shortest])} has only {line - 1:,} lines. "
                "The files must have equally many; find where they part, and mend them."
            )


def _records(files: FileList, options: PairOptions, tally: Tally) -> Iterator[Sentences]:
    names = str(options.source_column), str(options.target_column)
    remedy = "Name the right ones with source_column= and target_column=, or number those of a table with no header"
    wanted = Wanted(names, remedy=remedy, are_numbers=isinstance(options.source_column, int))
    reading = replace(pick(ReadOptions, vars(options)), text_column=names[0])
    for batch in FilePiece(Span.unhashed(files), reading, wanted).read(tally):
        if batch.scan.format == "text":
            raise InputError(f"{shown(batch.scan.path)} is plain text. Pass it as source=, or pass input_format=.")
        columns = [batch.columns[name] for name in names]
        texts = [pa.array(each, pa.large_string()) if isinstance(each, list) else each for each in columns]
        sides = {side: each.fill_null("") for side, each in zip(SIDES, texts, strict=True)}
        yield Sentences(batch.scan.span, np.asarray(batch.lines), sides)


def _as_one(held: list[Sentences]) -> Sentences:
    if len(held) == 1:
        return held[0]
    columns = {name: pa.concat_arrays([each.columns[name] for each in held]) for name in held[0].columns}
    return Sentences(held[0].part, np.concatenate([each.lines for each in held]), columns)


def _joined(batches: Iterable[Sentences], least_bytes: Callable[[], int]) -> Iterator[Sentences]:
    for _, of_part in groupby(batches, lambda each: each.part):
        held, size = [], 0
        for lines in of_part:
            held.append(lines)
            if (size := size + sum(column.nbytes for column in lines.columns.values())) >= least_bytes():
                lines, held, size = _as_one(held), [], 0
                yield lines
        if held:
            yield _as_one(held)


def _is_blank(lines: pa.Array) -> pa.Array:
    return pc.equal(pc.utf8_trim_whitespace(lines), "")


def _without_blank_end(batches: Iterable[Sentences]) -> Iterator[Sentences]:
    held: list[Sentences] = []
    for part, lines, columns in batches:
        filled = np.flatnonzero(~np.logical_and(*(np.asarray(_is_blank(columns[side])) for side in SIDES)))
        end = int(filled[-1]) + 1 if len(filled) else 0
        if end:
            yield from [*held, Sentences(part, lines[:end], {name: each[:end] for name, each in columns.items()})]
            held = []
        if end < len(lines):
            held.append(Sentences(part, lines[end:], {name: each[end:] for name, each in columns.items()}))


@dataclass
class PairReader:
    """
    Attributes:
        counted: The pairs that were dropped or cut, by reason.
    """

    files: Mapping[str, FileList]  # by column
    options: PairOptions
    coder: Coder
    counted: Counter[str] = field(default_factory=lambda: Counter(dict.fromkeys(PAIRS_DROPPED, 0)))

    def _sentences(self, tally: Tally) -> Iterator[Sentences]:
        if self.options.source_column is not None:
            yield from _records(self.files["source"], self.options, tally)
            return
        for part, paths in enumerate(zip(*self.files.values(), strict=True)):
            lines = _in_step(dict(zip(self.files, paths, strict=True)), part, self.options.encoding, tally.advance)
            yield from lines if self.options.for_training else _without_blank_end(lines)

    def _pairs(self, lines: Sentences) -> tuple[dict[str, Ragged], dict[str, int], int, Array]:
        texts, options = dict(lines.columns), self.options
        if options.source_prefix:
            prefix, nothing = (pa.scalar(each, pa.large_string()) for each in (options.source_prefix, ""))
            prefixed = pc.binary_join_element_wise(prefix, texts["source"], nothing)
            is_dropped = pc.and_(_is_blank(texts["source"]), pc.or_(_is_blank(texts["target"]), options.for_training))
            texts["source"] = pc.if_else(is_dropped, nothing, prefixed)
        columns = {name: self.coder.provisional(name, each) for name, each in texts.items()}
        lengths = {name: rows.lengths for name, rows in columns.items()}
        blank = (np.logical_or if options.for_training else np.logical_and)(*(lengths[side] == 0 for side in SIDES))
        if not options.for_training and options.source_column is None:
            blank[:] = False  # or predictions would shift against the lines of the reference
        for name, found in lengths.items():
            side = name.partition("_")[0]
            for row in np.flatnonzero((found != lengths[side]) & ~blank)[:1]:
                file, other = (shown(self.files[each][lines.part]) for each in (name, side))
                raise InputError(
                    f"{file}, line {lines.lines[row]}: there are {found[row]} factors for the "
                    f"{lengths[side][row]} words of that line in {other}. Give each word one."
                )
        limits = {name: of_side(options.max_seq_len, name.partition("_")[0]) for name in columns}
        source, target = ((lengths[side] > limits[side]) & ~blank for side in SIDES)
        counted, unwanted = {"num_blank": blank}, blank
        if options.overflow == "drop" and options.for_training:
            counted, unwanted = (
                dict(zip(PAIRS_DROPPED, (blank, source, target & ~source), strict=True)),
                blank | source | target,
            )
        elif options.overflow == "truncate":
            counted["num_truncated"] = source | target
            columns = {name: rows.clip(0, limits[name]) for name, rows in columns.items()}
        if len(kept := np.flatnonzero(~unwanted)) < len(blank):
            columns = {name: rows.take(kept) for name, rows in columns.items()}
        return columns, {name: int(each.sum()) for name, each in counted.items()}, lines.part, lines.lines[kept]

    def provisional(self, advance: Advance, places: PlaceLog | None = None) -> Iterator[dict[str, Ragged]]:
        """The pairs that are kept. It is an error if there are none."""
        kept, tally = 0, Tally(advance)
        with ThreadPoolExecutor(cores(), "hf_lazydata-pairs") as pool:
            lines = _joined(self._sentences(tally), lambda: max(BATCH_BYTES // 2, self.coder.batch_bytes()))
            for columns, counted, part, numbers in ordered_map(self._pairs, lines, pool, cores()):
                self.counted.update(counted)
                if places:
                    places.found(part, numbers)
                if count := len(columns["source"]):
                    kept += count
                    yield columns
        self.counted.update({"num_bad_records": tally.bad} if tally.bad else {})
        self.counted.update({"num_filtered": tally.filtered} if tally.filtered else {})
        if not kept:
            blank, too_long = self.counted["num_blank"], sum(self.counted[name] for name in PAIRS_DROPPED[1:])
            files = " and ".join(dict.fromkeys(shown(self.files[side][0]) for side in SIDES))
            raise InputError(
                f"No pair of {files} is left: {blank:,} have a blank side, and {too_long:,} are longer than "
                "max_seq_len. Check the files, or raise it."
            )

    def final(self, columns: dict[str, Ragged]) -> dict[str, Ragged]:
        return {name: self.coder.final(name, rows) for name, rows in columns.items()}
