"""Results that take a while to work out and depend on no user's data. They are kept once for each user."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import huggingface_hub

from hf_lazydata.base.keys import Hash
from hf_lazydata.errors import LazyDataError
from hf_lazydata.io.atomic import put
from hf_lazydata.io.files import mapped_bytes

CHECKSUM_BYTES = 16
MOST_BYTES = 4_000_000_000  # each tokenizer and each release of ours adds some


def kept_at(key: str) -> Path:
    return Path(huggingface_hub.constants.HF_ASSETS_CACHE).expanduser() / "hf_lazydata" / key


def recalled(key: str) -> memoryview | None:
    """None if it is missing or damaged."""
    with suppress(LazyDataError):
        data = mapped_bytes(kept_at(key)).data
        if Hash(data[CHECKSUM_BYTES:]).digest() == data[:CHECKSUM_BYTES]:
            with suppress(OSError):
                os.utime(kept_at(key))
            return data[CHECKSUM_BYTES:]
    return None


def _make_room(folder: Path) -> None:
    """The least recently used go."""
    files, size = [(file.stat(), file) for file in folder.iterdir() if file.is_file()], 0
    for status, file in sorted(files, key=lambda each: -each[0].st_mtime_ns):
        if (size := size + status.st_size) > MOST_BYTES and status.st_size:  # an empty one is a lock
            file.unlink(missing_ok=True)


def kept(key: str, make: Callable[[], bytes]) -> memoryview:
    """Where nothing can be written, it is made each time."""
    if (data := recalled(key)) is None:
        data = memoryview(made := make())
        with suppress(OSError):
            kept_at(key).parent.mkdir(parents=True, exist_ok=True)
            put(kept_at(key), Hash(made).digest() + made)
            _make_room(kept_at(key).parent)
    return data
