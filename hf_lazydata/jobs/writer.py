"""Record batches to files of a capped size: Arrow streams, and those again as Parquet."""

import bisect
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from hf_lazydata.base.keys import Hash
from hf_lazydata.base.machine import cores, most_mapped_files
from hf_lazydata.errors import OptionError, StorageError, shown
from hf_lazydata.jobs.manifest import Shard

END_MARK_BYTES = 8

ROW_GROUP_BYTES = 100_000_000


def refuse_too_many_shards(count: int) -> None:
    if count > most_mapped_files():
        raise OptionError(
            f"This makes at least {count:,} shards, and a process can map only {most_mapped_files():,}. Raise "
            "max_shard_size, and piece_size if you have lowered it, or stream from a cache in a bucket."
        )


class _HashedFile:
    """A file that hashes and counts what Arrow writes to it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.file = path.open("wb")
        self.digest = Hash()
        self.size = 0

    @property
    def closed(self) -> bool:
        return self.file.closed

    def write(self, data: Any) -> None:
        self.digest.update(data)
        self.size += self.file.write(data)


class ShardWriter:
    """No shard is larger than `max_bytes`, unless one row alone is. A new schema starts a new shard."""

    def __init__(self, folder: Path, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        self.folder = folder
        self._shards: list[Shard] = []
        self._file: _HashedFile | None = None
        self._stream: Any = None
        self._schema: pa.Schema | None = None
        self._room = 0
        self._rows = 0

    def _open(self, schema: pa.Schema) -> None:
        self._end_shard()
        refuse_too_many_shards(len(self._shards) + 1)
        self._file = _HashedFile(self.folder / f"{len(self._shards):05d}.arrow")
        self._stream = pa.ipc.new_stream(self._file, schema)
        self._schema, self._rows = schema, 0
        self._room = self.max_bytes - schema.serialize().size - END_MARK_BYTES

    def _end_shard(self) -> None:
        if file := self._file:
            self._stream.close()
            file.file.close()
            self._shards.append(Shard(file.path.name, self._rows, file.size, file.digest.hexdigest()))
            self._file = None

    def _rows_that_fit(self, batch: pa.RecordBatch) -> int:
        def size(rows: int) -> int:
            return int(pa.ipc.get_record_batch_size(batch.slice(0, rows)))

        if size(len(batch)) <= self._room:
            return len(batch)
        return bisect.bisect_right(range(1, len(batch)), self._room, key=size)

    def write(self, batch: pa.RecordBatch) -> None:
        if self._file is None or not batch.schema.equals(self._schema, check_metadata=True):
            self._open(batch.schema)
        while len(batch):
            rows = self._rows_that_fit(batch)
            if not rows and self._rows:
                self._open(batch.schema)
                continue
            part, batch = batch.slice(0, rows or 1), batch.slice(rows or 1)
            self._stream.write_batch(part)
            self._room -= pa.ipc.get_record_batch_size(part)
            self._rows += len(part)

    def adopt(self, shards: list[Shard]) -> None:
        """Count as written those that were copied into the folder."""
        self._shards += shards

    def finish(self) -> list[Shard]:
        self._end_shard()
        return self._shards

    def close(self) -> None:
        """Give up a shard that was not finished."""
        if self._file:
            # Closing the raw file drops what is buffered, which may be what a full disk has just refused.
            self._file.file.raw.close()


def mapped_shard(path: Path) -> pa.Buffer:
    """It keeps the mapping alive, and holds no file descriptor."""
    with pa.memory_map(str(path)) as file:
        return file.read_buffer()


def read_shard(path: Path) -> pa.ipc.RecordBatchStreamReader:
    return pa.ipc.open_stream(mapped_shard(path))


def read_shards(paths: Iterable[Path], mapped: pa.Buffer | None = None) -> Iterator[pa.RecordBatch]:
    """`mapped` stands for the only path, where that was mapped earlier."""
    for path in paths:
        try:
            yield from read_shard(path) if mapped is None else pa.ipc.open_stream(mapped)
        except (pa.ArrowException, OSError) as error:
            raise StorageError(
                f"Cannot read {shown(path)} ({shown(error)}). `hf-lazydata verify` finds damage, and repairs a cache."
            ) from error


def _written(table: pa.Table, stem: Path, max_bytes: int) -> Iterator[tuple[int, Path]]:
    """Parquet's own overhead can push a shard past the cap; it is halved then."""
    path = stem.with_suffix(".parquet")
    with path.open("wb") as file:
        pq.write_table(table, file, row_group_size=max(1, len(table) * ROW_GROUP_BYTES // max(table.nbytes, 1)))
    if path.stat().st_size <= max_bytes or len(table) < 2:
        yield len(table), path
        return
    path.unlink()
    for mark, half in zip("ab", (table[: len(table) // 2], table[len(table) // 2 :]), strict=True):
        yield from _written(half, stem.with_name(stem.name + mark), max_bytes)


def as_parquet(shards: Sequence[Path], folder: Path, max_bytes: int) -> tuple[list[int], list[Path]]:
    """The rows of each file that is written to `folder`, and those files, in order."""

    def convert(index: int) -> list[tuple[int, Path]]:
        return list(_written(read_shard(shards[index]).read_all(), folder / str(index), max_bytes))

    with ThreadPoolExecutor(min(cores(), 8)) as pool:
        files = [file for each in pool.map(convert, range(len(shards))) for file in each]
    return [rows for rows, _ in files], [path for _, path in files]
