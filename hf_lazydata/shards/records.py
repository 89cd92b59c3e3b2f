"""Receipts and manifests: the JSON that says what the shards hold. docs/format.md describes them."""

from collections.abc import Collection
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from hf_lazydata.errors import FormatVersionError, shown
from hf_lazydata.hashing import key_of
from hf_lazydata.remote.files import Remote

FORMAT_VERSION = 1
RECEIPT = "receipt.json"
MANIFEST = "manifest.json"
TOKENIZED = ("tokens", "chats")  # the kinds of store that tokenizing makes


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
    files: list[Shard] = []  # others than shards, with no rows

    @property
    def written(self) -> list[Shard]:
        return [*self.shards, *self.files]


class Manifest(Versioned, kw_only=True):
    """A store: the receipts of its jobs, in order."""

    kind: str
    facts: dict[str, Any]
    jobs: list[Receipt]

    @classmethod
    def of(cls, kind: str, facts: dict[str, Any], jobs: list[Receipt], attached: Collection[str]) -> "Manifest":
        """`attached` names the files that lie beside it."""
        return cls(kind=kind, facts=facts | {"attached": list(attached)} if attached else facts, jobs=jobs)

    @property
    def shard_bytes(self) -> list[int]:
        return [shard.bytes for receipt in self.jobs for shard in receipt.shards]

    @property
    def fingerprint(self) -> str:
        """Follows the stored bytes."""
        return key_of([shard.checksum for receipt in self.jobs for shard in receipt.shards])


Record = TypeVar("Record", bound=Versioned)


def read_record(path: Path | Remote, cls: type[Record]) -> Record | None:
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
