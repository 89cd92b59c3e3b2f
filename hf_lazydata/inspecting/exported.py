"""One split of an export as something to inspect. Its rows are traced while the cache still has their store."""

from bisect import bisect_right
from contextlib import suppress
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from hf_lazydata.errors import NotFoundError, OptionError, StorageError, shown
from hf_lazydata.export_record import ExportRecord
from hf_lazydata.inspecting.decoding import Decoder, decoder_of
from hf_lazydata.inspecting.rows import Passage
from hf_lazydata.inspecting.subjects import Derived, Documents, row_passages
from hf_lazydata.inspecting.summary import Summary
from hf_lazydata.remote.files import Remote
from hf_lazydata.shards.cache import Cache
from hf_lazydata.stores.origins import TOKENIZER
from hf_lazydata.stores.report import Report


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


class Exported:
    def __init__(
        self, folder: Path | Remote, record: ExportRecord, split: str | None, cache: Cache, tokenizer: Any
    ) -> None:
        name = split or ("train" if "train" in record.splits else next(iter(record.splits)))
        if name not in record.splits:
            raise OptionError(f"{shown(folder)} has the splits {list(record.splits)}, not {name!r}.")
        self._folder, self._split, self._cache, self._tokenizer = folder, record.splits[name], cache, tokenizer
        self._has_tokenizer = TOKENIZER in record.files
        self._firsts = [0, *accumulate(shard.rows for shard in self._split.shards)]
        if self._split.report is None:
            raise OptionError(f"The split {name!r} of {shown(folder)} has no column 'input_ids' to inspect.")
        self.report = msgspec.convert(self._split.report, Report)

    def __len__(self) -> int:
        return self._firsts[-1]

    def summary(self) -> Summary:
        return msgspec.convert(self._split.summary, Summary)

    @cached_property
    def _decoder(self) -> Decoder:
        return decoder_of(self._tokenizer, (self._folder / TOKENIZER).read_bytes() if self._has_tokenizer else None)

    @cached_property
    def _derived(self) -> Derived | None:
        if (request := self._split.request) and request.store and self._split.is_in_order:
            with suppress(NotFoundError, StorageError):
                store = request.tokens(self._cache)
                return Derived(Documents(store, None), request.recipe(store.specials))
        return None

    def passages(self, row: int) -> list[Passage]:
        shard = bisect_right(self._firsts, row) - 1
        try:
            columns = _row_of(file := self._folder / self._split.shards[shard].name, row - self._firsts[shard])
        except (FileNotFoundError, pa.ArrowException):
            raise StorageError(f"{shown(file)} is missing or damaged. Export again.") from None
        return row_passages(columns, self._decoder, self._derived, row)
