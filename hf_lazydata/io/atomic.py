"""Writes that a crash leaves either whole or absent."""

import errno
import os
import shutil
import stat
import threading
import uuid
from collections import Counter
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from hf_lazydata.base.threads import concurrently
from hf_lazydata.errors import LazyDataError, StorageError, shown
from hf_lazydata.io.remote import Remote

READ_ONLY = (errno.EROFS, errno.EACCES, errno.EPERM)
FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
OWN_FOLDER = "hf_lazydata"
FLUSH_BYTES = 16 << 20
UPLOADS_AT_ONCE = 4


def temporary_name(path: Path) -> Path:
    return path.with_name(f"{path.name}.{uuid.uuid4().hex}.tmp")


def flush_file(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())


def flush_folder(folder: Path) -> None:
    for path in folder.iterdir():
        flush_file(path)


@contextmanager
def flushing_meanwhile(folder: Path) -> Iterator[None]:
    """Send the large files below a folder to the disk as they grow, so that flushing them at the end is quick."""
    done, flushed = threading.Event(), Counter[Path]()

    def follow() -> None:
        pause = 0.02
        while not done.wait(pause):
            with suppress(FileNotFoundError):
                sizes = {path: path.stat().st_size for path in folder.rglob("*")}
                grown = [path for path, size in sizes.items() if size >= flushed[path] + FLUSH_BYTES]
                for path in grown:
                    flush_file(path)
                    flushed[path] = sizes[path]
                pause = 0.02 if grown else min(2 * pause, 1)

    with ThreadPoolExecutor(1, "hf_lazydata-flush") as pool:
        following = pool.submit(follow)
        try:
            yield
        finally:
            done.set()
    following.result()  # the system tells of a failed write only once


def put(path: Path, data: bytes, *, flushed: bool = False, like_folder: bool = False) -> None:
    """Replace a small file in one step, unless it says that already. One that can be made again needs no flush.

    Whoever could read the file still can, whatever our umask. With `like_folder`, whoever can read the folder.
    """
    mode = path.parent.stat().st_mode & 0o666 if like_folder else 0
    with suppress(FileNotFoundError, PermissionError):
        if path.read_bytes() == data:
            return
        mode |= path.stat().st_mode & 0o777
    temporary = temporary_name(path)
    try:
        temporary.write_bytes(data)
        widen(temporary, mode)
        if flushed:
            flush_file(temporary)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def widen(path: Path, mode: int) -> None:
    with suppress(OSError):  # some file systems have no modes
        if mode & ~(own := stat.S_IMODE(path.stat().st_mode)):
            path.chmod(own | mode)


def shared_folder(folder: Path) -> None:
    """Make a folder of the cache. Whatever our umask, it is as open as the one that it lies in."""
    if not folder.is_dir():
        if OWN_FOLDER in folder.parent.parts[-2:]:
            shared_folder(folder.parent)
        folder.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            folder.mkdir()
            widen(folder, folder.parent.stat().st_mode & 0o777)


def renamed(folder: Path, target: Path) -> bool:
    """False if another folder is there."""
    try:
        folder.rename(target)
    except OSError as error:
        if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
            raise
        return False
    return True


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


def put_files(folder: Path | Remote, files: Mapping[str, Path | bytes | None], last: str | None = None) -> None:
    """Put files in a folder that may hold others, each in one step. A path is moved there, and None removes a file.

    `last` names the file without which nothing can be read. It is placed after the rest, so a reader that finds it
    finds them too.
    """

    if isinstance(folder, Remote) and folder.service.is_hub:
        folder.commit(files)
        return

    def place(name: str) -> None:
        put_file(folder / name, files[name])

    others = [name for name in files if name != last]
    list(concurrently(place, others, UPLOADS_AT_ONCE) if isinstance(folder, Remote) else map(place, others))
    if last is not None:
        place(last)


def put_file(target: Path | Remote, contents: Path | bytes | None) -> None:
    if contents is None:
        target.unlink(missing_ok=True)
    elif isinstance(target, Remote):
        target.write_bytes(contents) if isinstance(contents, bytes) else target.upload(contents)
    elif isinstance(contents, bytes):
        put(target, contents, like_folder=target.parent.stat().st_uid != os.geteuid())
    else:
        target.parent.mkdir(exist_ok=True)
        flush_file(contents)
        contents.replace(target)


@contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """An empty folder to write in. Whatever has not been moved out of it by the end is removed."""
    try:
        folder.mkdir(parents=True)
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def replace_folder(new: Path, target: Path, aside: Path) -> None:
    """Rename `new` to `target`. What was there goes `aside` and is removed, or comes back if the rename fails."""
    with suppress(FileNotFoundError):
        target.rename(aside)
    try:
        new.rename(target)
    finally:
        if aside.exists() and not target.exists():
            aside.rename(target)
        shutil.rmtree(aside, ignore_errors=True)
