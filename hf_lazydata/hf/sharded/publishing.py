"""Finished shards under the names that `datasets` gives them: linked in the cache, or copied anywhere."""

import io
import os
import re
import shutil
import tempfile
from pathlib import Path

import datasets

from hf_lazydata.base.releases import filename_prefix_for_split, filenames_for_dataset_split
from hf_lazydata.io.atomic import put, put_file, put_files, temporary_name, writing_to
from hf_lazydata.io.listing import names_in
from hf_lazydata.io.remote import Remote
from hf_lazydata.jobs.writer import as_parquet

INFO = datasets.config.DATASET_INFO_FILENAME


def record_lengths(split: datasets.SplitInfo, lengths: list[int]) -> None:
    split.num_examples, split.shard_lengths = sum(lengths), lengths if len(lengths) > 1 else None


def _names(folder: str, name: str, split: datasets.SplitInfo, extension: str) -> list[str]:
    return list(filenames_for_dataset_split(folder, name, split.name, extension, split.shard_lengths))


def _link_split(shards: list[Path], folder: Path, name: str, split: datasets.SplitInfo) -> None:
    for shard, target in zip(shards, map(Path, _names(str(folder), name, split, "arrow")), strict=False):
        if not (target.exists() and target.samefile(shard)):
            # Symbolic, so that a job's space is counted once and freed with the job.
            temporary = temporary_name(target)
            temporary.symlink_to(os.path.relpath(shard, folder))
            temporary.replace(target)


def _staged_split(
    shards: list[Path], staged: Path, name: str, split: datasets.SplitInfo, file_format: str, max_bytes: int
) -> dict[str, Path]:
    """The file for each stock name."""
    if file_format == "parquet":  # their number is in their names, so all are made first
        rows, shards = as_parquet(shards, staged, max_bytes)
        record_lengths(split, rows)
    return dict(zip((Path(each).name for each in _names("", name, split, file_format)), shards, strict=False))


def info_bytes(info: datasets.DatasetInfo) -> bytes:
    info._dump_info(buffer := io.BytesIO())
    return buffer.getvalue()


def link(shards: dict[str, list[Path]], folder: Path, name: str, info: datasets.DatasetInfo) -> None:
    with writing_to(folder):
        for split in info.splits.values():
            _link_split(shards[split.name], folder, name, split)
        if not (folder / INFO).exists():
            put(folder / INFO, info_bytes(info))


def copy(
    shards: dict[str, list[Path]],
    folder: Path | Remote,
    name: str,
    info: datasets.DatasetInfo,
    file_format: str,
    max_bytes: int,
) -> None:
    """Write the splits to a folder, in place of any earlier copy of them."""
    with writing_to(folder):
        if isinstance(folder, Path):
            folder.mkdir(parents=True, exist_ok=True)
        put_file(folder / INFO, None)  # it goes first and comes back last, to mark a folder that is complete
        for split in info.splits.values():
            with tempfile.TemporaryDirectory(dir=folder if isinstance(folder, Path) else None) as staged:
                files = _staged_split(shards[split.name], Path(staged), name, split, file_format, max_bytes)
                if isinstance(folder, Path) and file_format == "arrow":  # placing a file moves it
                    files = {each: Path(shutil.copy(shard, Path(staged, each))) for each, shard in files.items()}
                prefix = re.escape(filename_prefix_for_split(name, split.name))
                earlier = re.compile(rf"{prefix}(-\d{{5,}}-of-\d{{5,}})?\.(arrow|parquet)")
                put_files(folder, {**dict.fromkeys(filter(earlier.fullmatch, names_in(folder))), **files})
        put_file(folder / INFO, info_bytes(info))
