"""Which reader a file gets, by its name."""

import os
from collections.abc import Callable, Iterator
from typing import NamedTuple

from hf_lazydata.sources import json_lines, text
from hf_lazydata.sources.batches import Texts
from hf_lazydata.sources.source import Source

READERS: dict[str, Callable[[Source], Iterator[Texts]]] = {
    "text": text.read,
    "jsonl": json_lines.read,
}
EXTENSIONS = {"jsonl": "jsonl", "ndjson": "jsonl", "json": "jsonl"}
COMPRESSIONS = {"gz": "gz", "gzip": "gz", "zst": "zst", "zstd": "zst", "bz2": "bz2", "xz": "xz"}


class Format(NamedTuple):
    name: str
    compression: str | None

    @classmethod
    def of(cls, path: str) -> "Format":
        """The last known extension decides (`part.jsonl.003`, `c4.json-00001-of-01024`). Without one it is text."""
        _, *extensions = os.path.basename(path).lower().split(".")
        compression = COMPRESSIONS.get(extensions[-1]) if extensions else None
        for extension in reversed(extensions):
            extension = extension.partition("-")[0]
            if extension == "txt":
                break
            if extension in EXTENSIONS:
                return cls(EXTENSIONS[extension], compression)
        return cls("text", compression)
