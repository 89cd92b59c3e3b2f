"""What a user's code reads, recorded as a build system does, and whether any of that has changed since.

Python's audit hooks show the files that are opened, the folders that are listed and the modules that are imported.
They do not show what a C library opens, so the caller also names the paths that it handed to the code.
"""

import glob
import importlib.util
import os
import re
import site
import stat
import sys
import sysconfig
import threading
import time
import traceback
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from types import FrameType
from typing import Any, Literal, Self
from urllib.parse import unquote

import msgspec
from huggingface_hub.constants import HF_TOKEN_PATH

from hf_lazydata.base.keys import key_of
from hf_lazydata.base.threads import concurrently
from hf_lazydata.errors import ChangedInputError, InputError, shown, without_credentials
from hf_lazydata.io.files import Stamp, digest_of
from hf_lazydata.io.service import is_url

What = Literal["file", "listing", "tree", "pattern", "module", "url", "cwd"]
# Of more files than this, only the stamps are kept. Touching one of them then counts as a change.
MOST_HASHED = 256
WRITING = os.O_WRONLY | os.O_RDWR
SEARCHES_FOR_CODE = ("importlib", "_frozen_importlib_external", "pkgutil", "pkg_resources", "linecache", "tokenize")
HOUSEKEEPING = ("__pycache__", ".git")
UNKNOWN = "?"
GLOBS = {"glob.glob/2": (2, 0), "pathlib.Path.glob": (0, 1)}  # where each event has its folder and its pattern

_recordings: list["Recording"] = []
# Modules that were imported while recording. A process goes on running them as they were then.
_running: dict[str, "Read"] = {}
_inside = threading.local()


class Read(msgspec.Struct, frozen=True, order=True, array_like=True, gc=False):  # many tuples would wake the collector
    """`name` is the path's bytes as Latin-1, which JSON can hold. `state` is empty for what was not there."""

    what: What
    name: str
    state: str
    digest: str = ""

    @property
    def path(self) -> str:
        return os.fsdecode(self.name.encode("latin-1"))


def _name(path: str) -> str:
    return os.fsencode(path).decode("latin-1")


@cache
def installed() -> tuple[str, ...]:
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return tuple(os.path.join(folder, "") for folder in folders)


@cache
def _no_data() -> tuple[str, ...]:
    """The system, libraries, and where credentials are kept."""
    ours = os.path.dirname(os.path.dirname(__file__))
    private = (os.path.expanduser(f"~/{name}") for name in (".aws/", ".config/", ".netrc", ".ssh/"))
    return (*installed(), f"{ours}/", "/proc/", "/sys/", "/etc/", HF_TOKEN_PATH, *private)


def _stamp(path: str) -> Stamp | None:
    with suppress(OSError, ValueError):
        status = os.stat(path)
        # SQLite makes an empty log beside a database that is merely read.
        if stat.S_ISREG(status.st_mode) and (status.st_size or not path.endswith("-wal")):
            return Stamp.of_status(path, status)
    return None


def _state(stamp: Stamp | None) -> str:
    return f"{stamp.size} {stamp.inode} {stamp.mtime_ns} {stamp.ctime_ns}" if stamp else ""


class Watcher:
    """Tells the present state of what was read. It looks at each folder and URL once.

    Attributes:
        ignored: Folders of ours, which may lie among the data.
    """

    def __init__(
        self,
        ignored: Iterable[object] = (),
        digest: Callable[[str, Stamp], str] = lambda path, _: digest_of(path),
        url_state: Callable[[str], str] = lambda _: UNKNOWN,
    ) -> None:
        self.ignored = tuple(os.path.join(os.path.abspath(str(folder)), "") for folder in ignored)
        self.digest, self.url_state = digest, url_state
        self._known: dict[tuple[What, str], str] = {}

    def _folder_state(self, path: str, *, deep: bool) -> str:
        entries, newest = [], Stamp(0)
        for folder, folders, names in os.walk(path, followlinks=True):
            inside = (each for each in folders if not f"{folder}/{each}/".startswith(self.ignored))
            folders[:] = sorted(each for each in inside if each not in HOUSEKEEPING)
            stamps = {name: _stamp(f"{folder}/{name}") for name in sorted(names)}
            newest = max([newest, *filter(None, stamps.values())], key=lambda stamp: stamp.ctime_ns)
            entries.append(ascii([folders, stamps]))
            if not deep:
                break
        newest.settle()
        return key_of(entries)

    def state(self, what: What, path: str) -> str:
        if (what, path) not in self._known:
            if what == "pattern":
                found = key_of(sorted(map(_name, glob.glob(path, recursive=True))))
            else:
                found = self.url_state(path) if what == "url" else self._folder_state(path, deep=what == "tree")
            self._known[what, path] = found
        return self._known[what, path]

    def _change(self, read: Read) -> str | None:
        """What stands for its present state, if that is another."""
        path = read.path
        if read.what == "module" and path in _running:
            return None if _running[path].digest == read.digest else _running[path].digest
        if read.what == "cwd":
            return None if path == os.getcwd() else _name(os.getcwd())
        if read.what not in ("file", "module"):
            now = self.state(read.what, path)
            return uuid.uuid4().hex if now == UNKNOWN else None if now == read.state else now
        if (now := _state(stamp := _stamp(path))) == read.state:
            return None
        if stamp and read.digest:
            with suppress(OSError, InputError):
                now = self.digest(path, stamp)
        return None if read.digest and now == read.digest else now

    def changes(self, reads: Sequence[Read]) -> list[tuple[str, str]]:
        """Each that has changed, with its present state."""
        if urls := [read.path for read in reads if read.what == "url"]:
            list(concurrently(lambda url: self.state("url", url), urls))
        return [(read.name, now) for read in reads if (now := self._change(read)) is not None]


class Recording:
    """Notes what this thread, and those that it starts, read within a `with` block.

    Attributes:
        reads: All that, once the block has ended.
    """

    def __init__(self, watcher: Watcher) -> None:
        self._watcher, self._ignored = watcher, (*_no_data(), *watcher.ignored)
        self._files: dict[str, Stamp | None] = {}
        self._others: dict[tuple[What, str], str] = {}
        self._created: set[str] = set()
        self._written: set[str] = set()
        self.reads: list[Read] = []

    def _place(self, given: str) -> str:
        """From another working folder, a relative path would lead to other files."""
        if not os.path.isabs(given) and (os.path.exists(given) or next(glob.iglob(given), None)):
            self._others["cwd", os.getcwd()] = ""
        return os.path.abspath(given)

    def _note(self, what: What, path: str) -> None:
        self._others.setdefault((what, path), self._watcher.state(what, path))

    def name(self, path: str, *, folders: bool = True) -> None:
        """Count a file, a folder with all that is in it, a pattern or a URL as read."""
        with _unrecorded():
            if stamp := _stamp(path):
                self._files.setdefault(self._place(path), stamp)
            elif is_url(path):
                self._note("url", path)
            elif os.path.isdir(path):
                if folders:
                    self._note("tree", self._place(path))
            elif glob.has_magic(path) and not os.path.exists(path):
                self._note("pattern", self._place(path))
                for found in glob.glob(path, recursive=True):
                    self.name(found)
            else:
                self._files.setdefault(os.path.abspath(path), None)

    def _is_library_at_work(self, frame: FrameType | None) -> bool:
        """What a library reads while it is imported depends on whether it was imported before."""
        while frame and frame not in self._callers:
            if frame.f_code.co_name == "<module>" and frame.f_code.co_filename.startswith(installed()):
                return True
            frame = frame.f_back
        return False

    def _heard(self, event: str, given: str, flags: int, frame: FrameType) -> None:
        path = os.path.abspath(given)
        if f"{path}/".startswith(self._ignored) or threading.get_ident() in self._bystanders:
            return
        if str(frame.f_globals.get("__name__")).partition(".")[0] in SEARCHES_FOR_CODE:
            if event == "open" and path.endswith((".py", ".pyc")) and "_bootstrap" in frame.f_code.co_filename:
                with suppress(OSError, ValueError):
                    source = path if path.endswith(".py") else importlib.util.source_from_cache(path)
                    _running[source] = Read("module", _name(source), UNKNOWN, digest_of(source))
            return
        if path in self._created or self._is_library_at_work(frame):
            return
        self._place(given)
        if event == "sqlite3.connect":
            self._written |= (both := {path, f"{path}-wal"})
            self._files = {each: _stamp(each) for each in both} | self._files
        elif event != "open":
            self._note("pattern" if event in GLOBS else "listing", path)
        elif flags & (os.O_TRUNC | os.O_EXCL) and path not in self._files:
            self._created.add(path)
        else:
            if flags & WRITING:
                self._written.add(path)
            if not flags & (os.O_WRONLY | os.O_CREAT) and path not in self._files:
                self._files[path] = _stamp(path)

    def __enter__(self) -> Self:
        _listen()
        self._callers = {frame for frame, _ in traceback.walk_stack(sys._getframe(1))}
        self._start = time.time_ns() - 20_000_000
        self._bystanders = {thread.ident for thread in threading.enumerate()} - {threading.get_ident()}
        _recordings.append(self)
        return self

    def _read(self, path: str, stamp: Stamp | None) -> Read | None:
        if (now := _stamp(path)) and stamp and path in self._written and now[:3] == stamp[:3]:
            stamp = now  # SQLite sets the owner of its log
        if now != stamp:
            if now is None and stamp and stamp.ctime_ns >= self._start:  # a temporary file
                return None
            if now and stamp and path not in self._written:
                raise ChangedInputError.of(shown(path))
        elif stamp and len(self._files) <= MOST_HASHED:
            with suppress(OSError, InputError):
                digest = self._watcher.digest(path, stamp)
                return Read("file", _name(path), UNKNOWN if stamp.is_recent else _state(stamp), digest)
        return Read("file", _name(path), _state(stamp))

    def __exit__(self, failure: object, *details: object) -> None:
        _recordings.remove(self)
        del self._callers
        if failure:
            return
        with _unrecorded():
            max(filter(None, [Stamp(0), *self._files.values()]), key=lambda stamp: stamp.ctime_ns).settle()
            self.reads = [read for each in self._files.items() if (read := self._read(*each))]
            for (what, path), state in self._others.items():
                if what == "url" and state not in (UNKNOWN, self._watcher.url_state(path)):
                    raise ChangedInputError.of(shown(path))
                folder = os.path.dirname(re.split(r"[*?[]", path)[0]) if what == "pattern" else path
                if what == "url" or os.path.isdir(folder) or state == key_of([]):  # or it was a temporary folder
                    self.reads.append(Read(what, _name(without_credentials(path)), state))
            self.reads += _running.values()


def current_recording() -> Recording | None:
    return _recordings[-1] if _recordings else None


@contextmanager
def _unrecorded() -> Iterator[None]:
    before, _inside.is_busy = getattr(_inside, "is_busy", False), True
    try:
        yield
    finally:
        _inside.is_busy = before


def _hook(event: str, arguments: tuple[Any, ...]) -> None:
    if not _recordings or not (event in {"open", "os.listdir", "os.scandir", "sqlite3.connect"} or event in GLOBS):
        return
    if isinstance(given := arguments[0], int) or getattr(_inside, "is_busy", False):
        return
    path = os.fsdecode(given or ".")
    if event == "open" and not arguments[2] & WRITING and all(path in each._files for each in _recordings):
        return
    if event in GLOBS:  # its listings miss a file whose own name the pattern spells out
        root, pattern = (os.fsdecode(arguments[index] or "") for index in GLOBS[event])
        if not glob.has_magic(os.path.dirname(pattern)):
            return
        path = os.path.join(root, pattern)
    with _unrecorded():
        if event == "sqlite3.connect" and path.startswith("file:"):
            path = unquote(path.removeprefix("file:").removeprefix("//").partition("?")[0])
        for recording in list(_recordings):
            recording._heard(event, path, arguments[2] if event == "open" else 0, sys._getframe(1))


@cache
def _listen() -> None:
    """A hook cannot be removed, so it is added only once it is needed."""
    sys.addaudithook(_hook)
