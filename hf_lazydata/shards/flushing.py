"""Surviving a loss of power without waiting for the disk.

A job is committed with a marker that names the running system. A thread then flushes its shards and removes the
marker. A marker from another boot or machine means that the data may never have reached the disk, so that job's
checksums are checked before it is used.
"""

import os
import platform
import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

from hf_lazydata.atomic import flush_file
from hf_lazydata.hashing import key_of

MARKER = "unflushed"


@cache
def _this_boot() -> bytes:
    return key_of(platform.node(), psutil.boot_time()).encode()


def mark(folder: Path) -> None:
    (folder / MARKER).write_bytes(_this_boot())


def in_doubt(folder: Path) -> bool:
    try:
        return (folder / MARKER).read_bytes() != _this_boot()
    except FileNotFoundError:
        return False


def flush(folder: Path) -> None:
    """Wait until its files are on the disk."""
    for path in folder.iterdir():
        flush_file(path)


def _flush_marked(folders: Sequence[Path]) -> None:
    for folder in folders:
        with suppress(OSError):  # a read-only cache, or a job that was removed meanwhile
            marker = (folder / MARKER).stat()
            flush(folder)
            if os.path.samestat(marker, (folder / MARKER).stat()):
                (folder / MARKER).unlink()


def flush_soon(folders: Sequence[Path]) -> None:
    if marked := [folder for folder in folders if (folder / MARKER).exists() and os.access(folder, os.W_OK)]:
        threading.Thread(target=_flush_marked, args=(marked,), name="hf_lazydata-flush", daemon=True).start()
