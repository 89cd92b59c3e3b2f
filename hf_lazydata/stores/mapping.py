"""Files of other systems, mapped in place."""

import mmap
from pathlib import Path

import numpy as np

from hf_lazydata.hashing import key_of
from hf_lazydata.ragged import Array
from hf_lazydata.sources.identity import Stamp, unreadable


def mapped_bytes(path: Path) -> Array:
    """There is no file position to share, so this is safe after a fork."""
    try:
        with path.open("rb") as file:
            data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if file.peek(1) else b""
    except OSError as error:
        raise unreadable(str(path), error) from error
    return np.frombuffer(data, np.uint8)


def files_fingerprint(*paths: Path) -> str:
    """From their stamps: such files are too large to hash on opening."""
    stamps = [Stamp.of(str(path)) for path in paths]
    for stamp in stamps:
        stamp.settle()
    return key_of(stamps)
