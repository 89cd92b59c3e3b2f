"""Which reader a file gets, by its name."""

import os
from collections.abc import Callable, Iterator
from itertools import chain
from typing import NamedTuple

from hf_lazydata.errors import InputError, shown
from hf_lazydata.sources import columnar, delimited, json_array, json_lines, text
from hf_lazydata.sources.columns import cut_off
from hf_lazydata.sources.scan import Batch, Scan


def _read_json(scan: Scan) -> Iterator[Batch]:
    """A .json file holds an array, or else lines."""
    blocks = scan.utf8_blocks()
    first = b""
    try:
        while not first.strip() and (block := next(blocks, None)) is not None:
            first += block
    except EOFError:
        scan.bad(1, cut_off())
        return
    is_array = scan.extent.start == 0 and json_array.starts_array(first)
    yield from (json_array if is_array else json_lines).read(scan, chain([first], blocks))


READERS: dict[str, Callable[[Scan], Iterator[Batch]]] = {
    "text": text.read,
    "jsonl": lambda scan: json_lines.read(scan, scan.utf8_blocks()),
    "json": _read_json,
    "csv": delimited.read,
    "parquet": columnar.read_parquet,
    "arrow": columnar.read_arrow,
}
EXTENSIONS = {
    "txt": "text",
    "json": "json",
    **dict.fromkeys(["jsonl", "ndjson"], "jsonl"),
    **dict.fromkeys(["csv", "tsv"], "csv"),
    **dict.fromkeys(["parquet", "pq"], "parquet"),
    **dict.fromkeys(["arrow", "arrows", "feather"], "arrow"),
}
COMPRESSIONS = {"gz": "gz", "gzip": "gz", "zst": "zst", "zstd": "zst", "bz2": "bz2", "xz": "xz"}
# Some of these would pass for text.
CONTAINERS = {"tar", "tgz", "zip", "7z", "rar", "lz4", "pdf", "xls", "xlsx", "ods", "docx"}


class Format(NamedTuple):
    name: str
    compression: str | None

    @classmethod
    def of(cls, path: str) -> "Format":
        """The last known extension decides (`part.jsonl.003`, `c4.json-00001-of-01024`). Without one it is text."""
        _, *extensions = os.path.basename(path).lower().split(".")
        compression = COMPRESSIONS.get(extensions[-1]) if extensions else None
        for extension in reversed(extensions):
            if extension in CONTAINERS:
                raise InputError(f"{shown(path)} is a .{extension} file. Unpack it, or save its text as text or CSV.")
            if name := EXTENSIONS.get(extension.partition("-")[0]):
                return cls(name, compression)
        return cls("text", compression)
