"""The hashes of input files, remembered under their stamps, so that an unchanged corpus is not read again."""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from hf_lazydata.base.keys import Hash
from hf_lazydata.io.atomic import put, shared_folder
from hf_lazydata.io.files import Stamp, identify
from hf_lazydata.sources.formats import Format
from hf_lazydata.sources.scan import Extent

WHOLE = "whole"  # the rule of a file that is not divided


class Remembered(NamedTuple):
    stamp: Stamp
    extents: dict[str, list[Extent]]  # for each rule that the file was divided by
    formats: dict[str, Format] = {}  # for each set of options that it was looked at with


class HashMemo:
    """Remembered extents, in 256 files by the hash of the path. Losing one only costs hashing again."""

    def __init__(self, folder: Path, *, forget: bool = False) -> None:
        self._folder, self._forget = folder, forget
        self._files: dict[str, dict[str, Remembered]] = {}
        self._changed: set[str] = set()

    def _locate(self, path: str) -> tuple[str, str]:
        name = Hash(os.fsencode(path)).hexdigest()
        file = name[:2]
        if file not in self._files:
            try:
                data = (self._folder / f"{file}.json").read_bytes()
                self._files[file] = msgspec.json.decode(data, type=dict[str, Remembered])
            except (OSError, ValueError):
                self._files[file] = {}
        return file, name

    def _known(self, path: str, stamp: Stamp) -> Remembered:
        file, name = self._locate(path)
        memory = self._files[file].get(name)
        return memory if memory and memory.stamp == stamp else Remembered(stamp, {}, {})

    def recall(self, path: str, stamp: Stamp) -> Remembered:
        return Remembered(stamp, {}, {}) if self._forget or not stamp.vouches else self._known(path, stamp)

    def remember(self, path: str, learned: Remembered) -> None:
        if learned.stamp.is_recent:
            return
        (file, name), (stamp, extents, formats) = self._locate(path), self._known(path, learned.stamp)
        self._files[file][name] = Remembered(stamp, extents | learned.extents, formats | learned.formats)
        self._changed.add(file)

    def digest(self, path: str, stamp: Stamp, start: int = 0, stop: int | None = None) -> str:
        stop = stamp.size if stop is None else stop
        rule = WHOLE if stop - start == stamp.size else f"{start}-{stop}"
        if not (extents := self.recall(path, stamp).extents.get(rule)):
            extents = [Extent(start, stop, identify(path, stamp, start, stop))]
            self.remember(path, Remembered(stamp, {rule: extents}))
        return extents[0].digest

    def save(self) -> None:
        """Call once the jobs have confirmed the hashes. A read-only cache just remembers nothing new."""
        with suppress(OSError):
            for file in self._changed:
                shared_folder(self._folder)
                put(self._folder / f"{file}.json", msgspec.json.encode(self._files[file]))
        self._changed.clear()
