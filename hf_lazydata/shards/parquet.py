"""Arrow shards as Parquet files within the same size cap."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from hf_lazydata.shards.writer import read_shard
from hf_lazydata.threads import cores

ROW_GROUP_BYTES = 100_000_000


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
