"""A `datasets.Dataset` as a source. Its fingerprint does not follow its contents, so the text itself is hashed."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from hf_lazydata.base.keys import Hash, key_of
from hf_lazydata.base.ragged import Ragged
from hf_lazydata.errors import InputError
from hf_lazydata.sources.columnar import at_path, batches_of, fields_to_read
from hf_lazydata.sources.columns import Wanted
from hf_lazydata.sources.formats import refuse_idle_options
from hf_lazydata.sources.options import ReadOptions
from hf_lazydata.sources.pieces import Division
from hf_lazydata.sources.scan import Batch, Extent, Scan, Tally

DATASET = "the dataset"  # what stands for a file's name
ROWS = 1024


def _column(dataset: Any, path: list[str], start: int, stop: int) -> pa.Array:
    column = at_path(dataset[start:stop], path).cast(pa.large_binary())
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _scan(options: ReadOptions, wanted: Wanted, tally: Tally) -> Scan:
    return Scan(DATASET, Extent(0, 0, ""), None, options, wanted, tally, unit="row")


@dataclass(frozen=True)
class DatasetPiece:
    dataset: Any  # the text column alone, formatted as Arrow
    path: list[str]  # to the text within that column
    rows: range
    size: int
    key: str
    options: ReadOptions
    wanted: Wanted

    def __str__(self) -> str:
        return f"rows {self.rows.start} to {self.rows.stop - 1} of {DATASET}"

    def read(self, tally: Tally) -> Iterator[Batch]:
        scan = _scan(self.options, self.wanted, tally)
        scan.lines_before = lambda: self.rows.start - 1
        for start in self.rows[::ROWS]:
            column = _column(self.dataset, self.path, start, min(start + ROWS, self.rows.stop))
            tally.advance(len(Ragged.from_binary(column).values))
            fields = {self.wanted.texts[0]: ["text"]}
            yield from batches_of(scan, pa.record_batch({"text": column}), fields, start - self.rows.start + 1)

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

    def pieces(self, division: Division) -> list[DatasetPiece]:
        if self.dataset.format["type"] == "custom":
            raise InputError("The dataset has a transform, which is not applied to its stored text. Use .map instead.")
        refuse_idle_options(self.options, ["dataset"])
        fields = fields_to_read(_scan(self.options, self.wanted, Tally()), self.dataset.data.schema)
        (path,) = fields.values()
        dataset = self.dataset.select_columns(path[0]).with_format("arrow")
        pieces, digest, first, size = [], Hash(), 0, 0
        for start in range(0, len(dataset), ROWS):
            stop = min(start + ROWS, len(dataset))
            column = _column(dataset, path, start, stop)
            data = Ragged.from_binary(column)
            for part in (data.offsets, data.values, column.is_null().to_numpy(zero_copy_only=False)):
                digest.update(part.data)
            size += len(data.values)
            if size >= division.piece_size or stop == len(dataset):
                key = key_of("the dataset", digest.hexdigest(), self.options.skips)
                pieces.append(DatasetPiece(dataset, path, range(first, stop), size, key, self.options, self.wanted))
                digest, first, size = Hash(), stop, 0
        return pieces
