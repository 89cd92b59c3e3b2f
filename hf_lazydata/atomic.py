"""Writes that a crash leaves either whole or absent."""

import errno
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hf_lazydata.errors import LazyDataError, StorageError, shown

READ_ONLY = (errno.EROFS, errno.EACCES, errno.EPERM)
FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def temporary_name(path: Path) -> Path:
    return path.with_name(f"{path.name}.{uuid.uuid4().hex}.tmp")


def flush_file(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())


def put(path: Path, data: bytes, *, flushed: bool = False) -> None:
    """Replace a small file in one step, unless it says that already. One that can be made again needs no flush."""
    with suppress(FileNotFoundError):
        if path.read_bytes() == data:
            return
    temporary = temporary_name(path)
    try:
        temporary.write_bytes(data)
        if flushed:
            flush_file(temporary)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def writing_to(folder: os.PathLike[str] | str) -> Iterator[None]:
    """Explain a full or read-only disk."""
    try:
        yield
    except LazyDataError:
        raise
    except OSError as error:
        if error.errno in FULL:
            remedy = "the disk is full. Finished jobs are kept: free some space and run again"
        elif error.errno in READ_ONLY:
            remedy = "it is read-only, and does not hold this data yet. Choose a folder that you can write to"
        else:
            raise
        raise StorageError(error.errno, f"Cannot write to {shown(folder)}: {remedy} ({error.strerror}).") from error
