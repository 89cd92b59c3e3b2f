"""Receipts and manifests: the JSON that says what the shards hold. docs/format.md describes them."""

from pathlib import Path
from typing import Any, TypeVar

import msgspec

from hf_lazydata.errors import FormatVersionError, shown

FORMAT_VERSION = 1
RECEIPT = "receipt.json"
MANIFEST = "manifest.json"


class Shard(msgspec.Struct, frozen=True):
    name: str
    rows: int
    bytes: int
    checksum: str


class Versioned(msgspec.Struct, kw_only=True):
    format_version: int = FORMAT_VERSION


class Receipt(Versioned, kw_only=True):
    """What one finished job wrote."""

    key: str
    shards: list[Shard]
    facts: dict[str, Any]


class Manifest(Versioned, kw_only=True):
    """A store: the receipts of its jobs, in order."""

    kind: str
    facts: dict[str, Any]
    jobs: list[Receipt]


Record = TypeVar("Record", bound=Versioned)


def read_record(path: Path, cls: type[Record]) -> Record | None:
    """None if it is missing or damaged."""
    try:
        data = path.read_bytes()
        version = msgspec.json.decode(data, type=Versioned).format_version
        if version <= FORMAT_VERSION:
            return msgspec.json.decode(data, type=cls)
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None
    raise FormatVersionError(
        f"{shown(path)} has format version {version}, and this release of hf_lazydata reads up to version "
        f"{FORMAT_VERSION}. Upgrade hf_lazydata, or use another cache_dir."
    )
