"""Finished shards under the names that `datasets` gives them: linked in the cache, or copied anywhere."""

import os
import posixpath
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
from datasets.naming import filename_prefix_for_split, filenames_for_dataset_split

from hf_lazydata.atomic import temporary_name
from hf_lazydata.shards.writer import read_shard

ROW_GROUP_BYTES = 100_000_000


def record_lengths(split: datasets.SplitInfo, lengths: list[int]) -> None:
    split.num_examples, split.shard_lengths = sum(lengths), lengths if len(lengths) > 1 else None


def _names(folder: str, name: str, split: datasets.SplitInfo, extension: str) -> list[str]:
    return list(filenames_for_dataset_split(folder, name, split.name, extension, split.shard_lengths))


def link(shards: list[Path], folder: Path, name: str, split: datasets.SplitInfo) -> None:
    for shard, target in zip(shards, map(Path, _names(str(folder), name, split, "arrow")), strict=False):
        if not (target.exists() and target.samefile(shard)):
            # Symbolic, so that a job's space is counted once and freed with the job.
            temporary = temporary_name(target)
            temporary.symlink_to(os.path.relpath(shard, folder))
            temporary.replace(target)


def _parquet(table: pa.Table, max_bytes: int) -> Iterator[tuple[int, pa.Buffer]]:
    """Files and their row counts. Parquet's own overhead can push a shard past the cap; it is halved then."""
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, row_group_size=max(1, len(table) * ROW_GROUP_BYTES // max(table.nbytes, 1)))
    if sink.tell() <= max_bytes or len(table) < 2:
        yield len(table), sink.getvalue()
    else:
        for half in (table[: len(table) // 2], table[len(table) // 2 :]):
            yield from _parquet(half, max_bytes)


def copy(
    shards: list[Path], fs: Any, folder: str, name: str, split: datasets.SplitInfo, file_format: str, max_bytes: int
) -> None:
    """Write one split to an fsspec folder, in place of any earlier copy of it."""
    prefix = filename_prefix_for_split(name, split.name)
    lengths: list[int] = []

    def create(rows: int) -> Any:
        lengths.append(rows)
        return fs.open(posixpath.join(folder, f"{prefix}-{len(lengths) - 1:05d}.part"), "wb")

    for shard in shards:
        table = read_shard(shard).read_all()
        if file_format == "arrow":
            with shard.open("rb") as source, create(len(table)) as file:
                shutil.copyfileobj(source, file, 1 << 24)
        else:
            for rows, data in _parquet(table, max_bytes):
                with create(rows) as file:
                    file.write(memoryview(data))
    record_lengths(split, lengths)
    earlier = re.compile(rf"{re.escape(prefix)}(-\d{{5,}}-of-\d{{5,}})?\.(arrow|parquet)")
    for path in fs.ls(folder, detail=False) if fs.exists(folder) else []:
        if earlier.fullmatch(posixpath.basename(path)):
            fs.rm(path)
    for index, target in enumerate(_names(folder, name, split, file_format)[: len(lengths)]):
        fs.mv(posixpath.join(folder, f"{prefix}-{index:05d}.part"), target)
