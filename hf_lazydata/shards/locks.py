"""File locks that the system frees when their holder dies, however it dies."""

import errno
import fcntl
import os
import weakref
from pathlib import Path

from hf_lazydata.atomic import READ_ONLY

# Some cluster file systems have no locks. Commits are atomic anyway, so there the worst is work done twice.
NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


class Lock:
    """Held until `release()`, the end of a `with` block, or until it is garbage."""

    def __init__(self, descriptor: int) -> None:
        self.release = weakref.finalize(self, os.close, descriptor)

    def __enter__(self) -> "Lock":
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()


def acquire(path: Path, *, shared: bool = False, wait: bool = True) -> Lock | None:
    """None if another holds it and `wait` is off. The holder of an exclusive lock may delete its file."""
    while True:
        try:
            descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        except OSError as error:
            if not (shared and error.errno in READ_ONLY and path.exists()):
                raise
            descriptor = os.open(path, os.O_RDONLY)
        lock = Lock(descriptor)
        try:
            fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
            if os.path.samestat(os.fstat(descriptor), os.stat(path)):
                return lock
        except BlockingIOError:
            lock.release()
            return None
        except FileNotFoundError:
            pass
        except OSError as error:
            if error.errno not in NO_LOCKS:
                raise
            return lock
        lock.release()  # its file was deleted while we waited
