"""A `datasets.Dataset` as a source. Its fingerprint does not follow its contents, so those are hashed."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from hf_lazydata.base.keys import Hash, key_of
from hf_lazydata.base.order import Permutation
from hf_lazydata.base.ragged import Ragged
from hf_lazydata.errors import InputError
from hf_lazydata.sources.columnar import Fields, at_path, batches_of, fields_to_read
from hf_lazydata.sources.columns import Wanted
from hf_lazydata.sources.formats import refuse_idle_options
from hf_lazydata.sources.options import ReadOptions
from hf_lazydata.sources.pieces import Division
from hf_lazydata.sources.scan import Batch, Extent, Scan, Tally
from hf_lazydata.sources.shaping import shaped, widened_by

DATASET = "the dataset"  # what stands for a file's name
ROWS = 1024
SAMPLED_PIECES, LEAST_SAMPLED_ROWS = 1024, 64


def _records(dataset: Any, fields: Fields, wanted: Wanted, rows: range) -> pa.RecordBatch:
    """The wanted columns that it has, under their wanted names."""
    table = dataset[rows.start : rows.stop]
    columns = {name: at_path(table, path) for name, path in fields.items()}
    columns |= {name: columns[name].cast(pa.large_binary()) for name in wanted.texts}
    return pa.record_batch(
        {n: each.chunk(0) if each.num_chunks == 1 else each.combine_chunks() for n, each in columns.items()}
    )


def _contents(records: pa.RecordBatch, wanted: Wanted) -> tuple[list[Any], int]:
    """Buffers that stand for them in a key, and their size."""
    if not wanted.only_text:
        with pa.ipc.new_stream(sink := pa.BufferOutputStream(), records.schema) as stream:
            stream.write_batch(records)
        return [data := sink.getvalue()], len(data)
    texts = Ragged.from_binary(records[0])
    parts = (texts.offsets, texts.values, records[0].is_null().to_numpy(zero_copy_only=False))
    return [part.data for part in parts], len(texts.values)


def rows_scan(options: ReadOptions, wanted: Wanted, tally: Tally, first: int = 0) -> Scan:
    """Of the rows from number `first` on."""
    wanted = widened_by(options, wanted)
    return Scan(DATASET, Extent(0, 0, ""), None, options, wanted, tally, unit="row", lines_before=lambda: first - 1)


@dataclass(frozen=True)
class DatasetPiece:
    dataset: Any  # the wanted columns alone, formatted as Arrow
    fields: Fields
    rows: range
    size: int
    key: str
    options: ReadOptions
    wanted: Wanted

    def __str__(self) -> str:
        return f"rows {self.rows.start} to {self.rows.stop - 1} of {DATASET}"

    def read(self, tally: Tally) -> Iterator[Batch]:
        scan = rows_scan(self.options, self.wanted, tally, self.rows.start)
        for at in range(0, len(self.rows), ROWS):
            records = _records(self.dataset, self.fields, scan.wanted, self.rows[at : at + ROWS])
            tally.advance(self.size * len(records) // len(self.rows))
            batches = batches_of(scan, records, {name: [name] for name in self.fields}, at + 1)
            yield from shaped(batches, self.options, self.wanted)

    def confirm(self) -> None:
        """Arrow tables do not change."""

    def origins(self, lines_before: int) -> list[tuple[str, int]]:
        return [(DATASET, self.rows.start - 1)]  # a dataset's rows count from 0


@dataclass(frozen=True)
class DatasetSource:
    dataset: Any
    options: ReadOptions
    wanted: Wanted
    is_many_small_files = False
    passed_over = ()

    def _pieces(self, ranges: Callable[[int], Iterable[range]], piece_size: float) -> Iterator[DatasetPiece]:
        """`ranges` gives the rows to take, of so many. A piece ends with its range, or at about that size."""
        if self.dataset.format["type"] == "custom":
            raise InputError("The dataset has a transform, which is not applied to its stored text. Use .map instead.")
        refuse_idle_options(options := self.options, ["dataset"])
        fields = fields_to_read(scan := rows_scan(options, self.wanted, Tally()), self.dataset.data.schema)
        dataset = self.dataset.select_columns(sorted({path[0] for path in fields.values()})).with_format("arrow")
        for rows in ranges(len(dataset)):
            digest, first, size = Hash(), rows.start, 0
            for start in rows[::ROWS]:
                stop = min(start + ROWS, rows.stop)
                buffers, more = _contents(_records(dataset, fields, scan.wanted, range(start, stop)), scan.wanted)
                for buffer in buffers:
                    digest.update(buffer)
                size += more
                if size >= piece_size or stop == rows.stop:
                    key = key_of("the dataset", digest.hexdigest(), options.skips, *options.shaping_key)
                    yield DatasetPiece(dataset, fields, range(first, stop), size, key, options, self.wanted)
                    digest, first, size = Hash(), stop, 0

    def pieces(self, division: Division) -> list[DatasetPiece]:
        return list(self._pieces(lambda count: [range(count)], division.piece_size))

    def in_turn(self, division: Division, seed: int | None) -> Iterator[DatasetPiece]:
        def ranges(count: int) -> list[range]:
            starts = np.arange(0, count, step := max(count // SAMPLED_PIECES, LEAST_SAMPLED_ROWS))
            starts = starts if seed is None else starts[Permutation(len(starts), seed)[np.arange(len(starts))]]
            return [range(start, min(start + step, count)) for start in starts.tolist()]

        return self._pieces(ranges, division.piece_size)
