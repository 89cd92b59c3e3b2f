"""The hashes of input files, remembered under their stamps, so that an unchanged corpus is not read again."""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from hf_lazydata.base.keys import Hash
from hf_lazydata.io.atomic import put
from hf_lazydata.io.files import Stamp
from hf_lazydata.sources.scan import Extent

WHOLE = "whole"  # the rule of a file that is not divided


class Memory(NamedTuple):
    stamp: Stamp
    extents: dict[str, list[Extent]]  # for each rule that the file was divided by


class HashMemo:
    """Remembered extents, in 256 files by the hash of the path. Losing one only costs hashing again."""

    def __init__(self, folder: Path, *, forget: bool = False) -> None:
        self._folder, self._forget = folder, forget
        self._buckets: dict[str, dict[str, Memory]] = {}
        self._changed: set[str] = set()

    def _locate(self, path: str) -> tuple[str, str]:
        name = Hash(os.fsencode(path)).hexdigest()
        bucket = name[:2]
        if bucket not in self._buckets:
            try:
                data = (self._folder / f"{bucket}.json").read_bytes()
                self._buckets[bucket] = msgspec.json.decode(data, type=dict[str, Memory])
            except (OSError, ValueError):
                self._buckets[bucket] = {}
        return bucket, name

    def _known(self, bucket: str, name: str, stamp: Stamp) -> dict[str, list[Extent]]:
        memory = self._buckets[bucket].get(name)
        return memory.extents if memory and memory.stamp == stamp else {}

    def recall(self, path: str, stamp: Stamp, rule: str) -> list[Extent] | None:
        return None if self._forget or not stamp.vouches else self._known(*self._locate(path), stamp).get(rule)

    def remember(self, path: str, stamp: Stamp, rule: str, extents: list[Extent]) -> None:
        bucket, name = self._locate(path)
        self._buckets[bucket][name] = Memory(stamp, {**self._known(bucket, name, stamp), rule: extents})
        self._changed.add(bucket)

    def save(self) -> None:
        """Call once the jobs have confirmed the hashes. A read-only cache just remembers nothing new."""
        with suppress(OSError):
            for bucket in self._changed:
                self._folder.mkdir(parents=True, exist_ok=True)
                put(self._folder / f"{bucket}.json", msgspec.json.encode(self._buckets[bucket]))
        self._changed.clear()
