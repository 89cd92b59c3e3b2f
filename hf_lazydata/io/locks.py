"""File locks that the system frees when their holder dies, however it dies."""

import errno
import fcntl
import os
import weakref
from contextlib import suppress
from pathlib import Path

from hf_lazydata.io.atomic import READ_ONLY, widen

# Some cluster file systems have no locks. Commits are atomic anyway, so there the worst is work done twice.
NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, 524)  # the last is the kernel's own ENOTSUPP


class Lock:
    """Held until `release()`, the end of a `with` block, or until it is garbage."""

    def __init__(self, descriptor: int) -> None:
        self.release = weakref.finalize(self, os.close, descriptor)

    def __enter__(self) -> "Lock":
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()


_exclusive: weakref.WeakSet[Lock] = weakref.WeakSet()


def _leave_to_the_parent() -> None:
    """A forked child would hold them for as long as it lives."""
    for lock in list(_exclusive):
        lock.release()


os.register_at_fork(after_in_child=_leave_to_the_parent)


def _open(path: Path, *, create: bool) -> int:
    try:
        with suppress(*[FileNotFoundError] * create):
            return os.open(path, os.O_RDWR)
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        widen(path, path.parent.stat().st_mode & 0o666)
        return descriptor
    except OSError as error:
        if error.errno not in READ_ONLY or not path.exists():
            raise
        return os.open(path, os.O_RDONLY)


def _take(path: Path, operation: int, *, create: bool = True) -> Lock:
    while True:
        lock = Lock(descriptor := _open(path, create=create))
        if operation & fcntl.LOCK_EX:
            _exclusive.add(lock)
        try:
            fcntl.flock(descriptor, operation)
            if os.path.samestat(os.fstat(descriptor), os.stat(path)):
                return lock
        except FileNotFoundError:
            pass
        except OSError as error:
            if error.errno in NO_LOCKS:
                return lock
            lock.release()
            raise
        lock.release()  # its file was deleted while we waited, as the holder of an exclusive lock may do


def acquire(path: Path, *, shared: bool = False) -> Lock:
    return _take(path, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)


def try_acquire(path: Path, *, create: bool = True) -> Lock | None:
    """An exclusive lock, or None if another holds it."""
    try:
        return _take(path, fcntl.LOCK_EX | fcntl.LOCK_NB, create=create)
    except BlockingIOError:
        return None
