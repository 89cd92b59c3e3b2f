"""Record batches to Arrow stream files of a capped size."""

import bisect
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from hf_lazydata.errors import StorageError, shown
from hf_lazydata.hashing import Hash
from hf_lazydata.shards.records import Shard

END_MARK_BYTES = 8


class _File:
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
        self._file: _File | None = None
        self._stream: Any = None
        self._schema: pa.Schema | None = None
        self._room = 0
        self._rows = 0

    def _open(self, schema: pa.Schema) -> None:
        self._close()
        self._file = _File(self.folder / f"{len(self._shards):05d}.arrow")
        self._stream = pa.ipc.new_stream(self._file, schema)
        self._schema, self._rows = schema, 0
        self._room = self.max_bytes - schema.serialize().size - END_MARK_BYTES

    def _close(self) -> None:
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
        self._close()
        return self._shards

    def abandon(self) -> None:
        if self._file:
            # Closing the raw file drops what is buffered, which may be what a full disk has just refused.
            self._file.file.raw.close()


def read_shard(path: Path) -> pa.ipc.RecordBatchStreamReader:
    """The batches of a shard, memory-mapped. They keep the mapping alive, and hold no file descriptor."""
    with pa.memory_map(str(path)) as file:
        return pa.ipc.open_stream(file.read_buffer())


def read_shards(paths: Iterable[Path]) -> Iterator[pa.RecordBatch]:
    for path in paths:
        try:
            yield from read_shard(path)
        except (pa.ArrowException, OSError) as error:
            raise StorageError(
                f"Cannot read {shown(path)} ({shown(error)}). `hf-lazydata verify` finds damage, and repairs a cache."
            ) from error
