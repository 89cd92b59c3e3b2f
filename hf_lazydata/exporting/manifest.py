"""The manifest of an export, which says which files are ours, and its splits as rows to inspect.

No other reader needs it. Rows are traced while the cache still has their store.
"""

from bisect import bisect_right
from contextlib import suppress
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from hf_lazydata.engines.decoding import Decoder, decoder_of
from hf_lazydata.errors import NotFoundError, OptionError, StorageError, shown
from hf_lazydata.io.remote import Remote
from hf_lazydata.jobs.cache import Cache
from hf_lazydata.jobs.manifest import TOKENIZER, ExportedFiles, ExportedSplit, read_versioned
from hf_lazydata.rows.laid_out import LaidOut
from hf_lazydata.rows.options import Recipe
from hf_lazydata.rows.passages import Passage, passages_of
from hf_lazydata.rows.rows import Rows
from hf_lazydata.stores.report import Report
from hf_lazydata.stores.summary import Summary


class SplitFacts(ExportedSplit, kw_only=True):
    report: Report | None = None
    summary: Summary | None = None
    request: Recipe | None = None
    is_in_order: bool = False  # the rows are all those of the recipe, in its order


class ExportManifest(ExportedFiles, kw_only=True):
    splits: dict[str, SplitFacts] = {}


def read_export(path: Path | Remote) -> ExportManifest | None:
    return read_versioned(path, ExportManifest)


def _row_of(file: Path | Remote, row: int) -> dict[str, Any]:
    with pa.PythonFile(file.open(), "r") if isinstance(file, Remote) else pa.memory_map(str(file)) as source:
        if file.name.endswith(".parquet"):
            parquet = pq.ParquetFile(source)
            firsts = [0, *accumulate(parquet.metadata.row_group(i).num_rows for i in range(parquet.num_row_groups))]
            group = bisect_right(firsts, row) - 1
            batches, row = parquet.iter_batches(1024, [group]), row - firsts[group]
        else:
            batches = pa.ipc.open_stream(source)
        for batch in batches:
            if row < len(batch):
                return dict(batch.slice(row, 1).to_pylist()[0])
            row -= len(batch)
    raise StorageError(f"{shown(file)} is cut short. Export again.")


class ExportedRows(Rows):
    def __init__(self, folder: Path | Remote, manifest: ExportManifest, split: str | None, cache: Cache) -> None:
        name = split or ("train" if "train" in manifest.splits else next(iter(manifest.splits)))
        if name not in manifest.splits:
            raise OptionError(f"{shown(folder)} has the splits {list(manifest.splits)}, not {name!r}.")
        self._folder, self._split, self._cache = folder, manifest.splits[name], cache
        self._has_tokenizer = TOKENIZER in manifest.files
        self._firsts = [0, *accumulate(shard.rows for shard in self._split.shards)]
        if self._split.report is None or self._split.summary is None:
            raise OptionError(f"The split {name!r} of {shown(folder)} has no column 'input_ids' to inspect.")
        self._report, self._summary = self._split.report, self._split.summary

    def __len__(self) -> int:
        return self._firsts[-1]

    @property
    def report(self) -> Report:
        return self._report

    def summary(self) -> Summary:
        return self._summary

    @cached_property
    def tokenizer_json(self) -> bytes | None:
        return (self._folder / TOKENIZER).read_bytes() if self._has_tokenizer else None

    @cached_property
    def _made(self) -> LaidOut | None:
        if (recipe := self._split.request) and recipe.store and self._split.is_in_order:
            with suppress(NotFoundError, StorageError):
                return LaidOut(*recipe.opened(self._cache))
        return None

    def locate(self, row: int, given: Decoder | None) -> list[Passage]:
        shard = bisect_right(self._firsts, row) - 1
        try:
            columns = _row_of(file := self._folder / self._split.shards[shard].name, row - self._firsts[shard])
        except (FileNotFoundError, pa.ArrowException):
            raise StorageError(f"{shown(file)} is missing or damaged. Export again.") from None
        if self._made is None:
            return passages_of(columns, decoder_of(given, self.tokenizer_json))
        return self._made.passages(row, columns, given)
