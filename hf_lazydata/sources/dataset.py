"""A `datasets.Dataset` as pieces. Its fingerprint does not follow its contents, so the text itself is hashed."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from hf_lazydata.errors import InputError
from hf_lazydata.hashing import Hash, key_of
from hf_lazydata.ragged import Ragged
from hf_lazydata.sources.batches import Texts
from hf_lazydata.sources.columns import as_texts, text_field
from hf_lazydata.sources.identity import Extent
from hf_lazydata.sources.options import ReadOptions
from hf_lazydata.sources.source import Source, Tally

NAME = "the dataset"
ROWS = 1024


def _source(options: ReadOptions, tally: Tally) -> Source:
    return Source(NAME, Extent(0, 0, ""), None, options, tally, unit="row")


def _column(dataset: Any, start: int, stop: int) -> pa.Array:
    column = dataset[start:stop].column(0).cast(pa.large_binary())
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


@dataclass(frozen=True)
class DatasetPiece:
    dataset: Any  # the text column alone, formatted as Arrow
    rows: range
    size: int
    key: str
    options: ReadOptions

    def __str__(self) -> str:
        return f"rows {self.rows.start} to {self.rows.stop - 1} of {NAME}"

    def read(self, tally: Tally) -> Iterator[Texts]:
        source = _source(self.options, tally)
        source.lines_before = self.rows.start - 1
        for start in self.rows[::ROWS]:
            column = _column(self.dataset, start, min(start + ROWS, self.rows.stop))
            tally.advance(len(Ragged.from_binary(column).values))
            yield as_texts(source, column, start - self.rows.start + 1)

    def confirm(self) -> None:
        """Arrow tables do not change."""

    def origins(self, lines_before: int) -> list[tuple[str, int]]:
        return [(NAME, self.rows.start - 1)]  # a dataset's rows count from 0


def plan_dataset(dataset: Any, options: ReadOptions, piece_size: int) -> list[DatasetPiece]:
    if dataset.format["type"] == "custom":
        raise InputError("The dataset has a transform, which is not applied to its stored text. Use .map instead.")
    name = text_field(_source(options, Tally()), dataset.data.schema)
    dataset = dataset.select_columns([name]).with_format("arrow")
    pieces, digest, first, size = [], Hash(), 0, 0
    for start in range(0, len(dataset), ROWS):
        stop = min(start + ROWS, len(dataset))
        column = _column(dataset, start, stop)
        data = Ragged.from_binary(column)
        for part in (data.offsets, data.values, column.is_null().to_numpy(zero_copy_only=False)):
            digest.update(part.data)
        size += len(data.values)
        if size >= piece_size or stop == len(dataset):
            key = key_of(NAME, digest.hexdigest(), options.skips)
            pieces.append(DatasetPiece(dataset, range(first, stop), size, key, options))
            digest, first, size = Hash(), stop, 0
    return pieces
