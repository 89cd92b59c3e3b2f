"""Receipts and manifests: the JSON that says what the shards hold. docs/format.md describes them.

Each kind of task has its own facts. They stay raw JSON here, and `facts_as` reads them as that task's struct.
"""

from collections.abc import Mapping
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import TypeVar

import msgspec

from hf_lazydata.base.keys import Key, key_of, named
from hf_lazydata.errors import FormatVersionError, StorageError, shown
from hf_lazydata.io.files import digest_of
from hf_lazydata.io.remote import Remote

FORMAT_VERSION = 1
RECEIPT = "receipt.json"
MANIFEST = "manifest.json"
EXPORT_MANIFEST = "hf_lazydata.json"
TOKENIZER = "tokenizer.json"

Typed = TypeVar("Typed")


class Shard(msgspec.Struct, frozen=True):
    name: str
    rows: int
    bytes: int
    checksum: str

    @classmethod
    def of(cls, path: Path, rows: int = 0) -> "Shard":
        return cls(path.name, rows, path.stat().st_size, digest_of(str(path)))

    @property
    def key(self) -> Key:
        return named(name=self.name, rows=self.rows, bytes=self.bytes, checksum=self.checksum)


class Versioned(msgspec.Struct, kw_only=True):
    format_version: int = FORMAT_VERSION


class _WithFacts(Versioned, kw_only=True):
    facts: msgspec.Raw

    def facts_as(self, cls: type[Typed]) -> Typed:
        try:
            return msgspec.json.decode(self.facts, type=cls)
        except msgspec.ValidationError as error:
            raise StorageError(f"A manifest or a receipt is damaged ({error}). Build its store again.") from None


def raw(facts: object) -> msgspec.Raw:
    return msgspec.Raw(msgspec.json.encode(facts))


class Receipt(_WithFacts, kw_only=True):
    """What one finished job wrote."""

    key: str
    shards: list[Shard]
    files: list[Shard] = []  # others than shards, with no rows

    @property
    def written(self) -> list[Shard]:
        return [*self.shards, *self.files]


class Facts(msgspec.Struct, kw_only=True, omit_defaults=True):
    """What the manifest of any kind of store may say."""

    input: str = ""  # for people
    attached: list[str] | dict[str, str] = []  # the files beside the manifest; a dict gives their checksums
    files: dict[str, str] = {}  # the checksums of a parallel corpus's vocabularies
    key: str | None = None  # of a parallel corpus's input and options


class Manifest(_WithFacts, kw_only=True):
    """A store: the receipts of its jobs, in order."""

    kind: str
    jobs: list[Receipt]

    @property
    def shard_bytes(self) -> list[int]:
        return [shard.bytes for receipt in self.jobs for shard in receipt.shards]

    @property
    def fingerprint(self) -> str:
        """Follows the stored bytes."""
        return key_of([shard.checksum for receipt in self.jobs for shard in receipt.shards])


class ExportedSplit(msgspec.Struct, kw_only=True):
    shards: list[Shard]


class ExportedFiles(Versioned, kw_only=True):
    """The part of an export's manifest that says which files are ours."""

    format: str
    files: dict[str, str] = {}  # the checksum of each; none while the first export is under way
    splits: Mapping[str, ExportedSplit] = {}
    parts: dict[str, list[str]] = {}  # in a flat format, the files of each split's ids
    dtype: str | None = None  # of those
    leftovers: list[tuple[str, str]] = []  # files of ours that may be there besides, with their checksums

    def __post_init__(self) -> None:
        shards = [shard.name for split in self.splits.values() for shard in split.shards]
        for name in map(PurePosixPath, [*self.files, *dict(self.leftovers), *shards, *chain(*self.parts.values())]):
            if name.is_absolute() or ".." in name.parts:
                raise ValueError("a file lies outside the folder")


Stored = TypeVar("Stored", bound=Versioned)


def read_versioned(path: Path | Remote, cls: type[Stored]) -> Stored | None:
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
