"""The record of an export: which files are ours, and what `inspect` shows. No other reader needs it."""

from pathlib import Path, PurePosixPath
from typing import Any

import msgspec

from hf_lazydata.packing.recipe import Request
from hf_lazydata.remote.files import Remote
from hf_lazydata.shards.records import Shard, Versioned, read_record

RECORD = "hf_lazydata.json"


class SplitRecord(msgspec.Struct, kw_only=True):
    shards: list[Shard]
    report: dict[str, Any] | None = None
    summary: dict[str, Any] | None = None
    request: Request | None = None
    is_in_order: bool = False  # the rows are all those of the request, in its order


class ExportRecord(Versioned, kw_only=True):
    format: str
    files: dict[str, str] = {}  # the checksum of each; none while the first export is under way
    splits: dict[str, SplitRecord] = {}
    leftovers: list[tuple[str, str]] = []  # files of ours that may be there besides, with their checksums

    def __post_init__(self) -> None:
        shards = [shard.name for split in self.splits.values() for shard in split.shards]
        for name in map(PurePosixPath, [*self.files, *dict(self.leftovers), *shards]):
            if name.is_absolute() or ".." in name.parts:
                raise ValueError("a file lies outside the folder")


def read_export(path: Path | Remote) -> ExportRecord | None:
    return read_record(path, ExportRecord)
