"""A file behind a URL."""

import io
import posixpath
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, TypeVar

from hf_lazydata.base.threads import concurrently
from hf_lazydata.errors import InputError, NotFoundError, OptionError, shown, without_credentials
from hf_lazydata.io.hub import from_resolve_url
from hf_lazydata.io.service import WEB, Service, Status, StorageOptions, unsigned

Result = TypeVar("Result")

REQUEST_BYTES = 8 << 20
RANGES_AHEAD = 3


class Virtual(str, ABC):
    """A file that is not on this machine's disk under its name. The rest of the code treats it as a path."""

    @abstractmethod
    def blocks(self, start: int, stop: int) -> Iterator[bytes]: ...

    @abstractmethod
    def open(self) -> Any:
        """A binary file object that can seek."""


class Remote(Virtual):
    """As a string it is the URL without credentials or query, so whatever prints, hashes or stores it is safe."""

    service: Service
    _path: str  # as the service needs it
    _held: bytes | None = None

    def __new__(cls, name: str, service: Service, path: str) -> "Remote":
        self = super().__new__(cls, name)
        self.service, self._path = service, path
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Remote, (str(self), self.service, self._path)

    @classmethod
    def of(cls, url: str, options: StorageOptions) -> "Remote":
        if isinstance(url, Remote):
            return url
        if "::" in re.sub(r"\[.*?\]", "", url):
            raise InputError("Chained URLs can only choose the members of one archive, as in zip://*.txt::s3://b.zip.")
        service = Service.of(url := from_resolve_url(url), options)
        if service.protocol in WEB:
            address, mark, query = url.partition("?")
            path = address.replace(" ", "%20") + mark + query if mark else url  # with a query it is sent as it is
            name = re.split("[?#]", without_credentials(url))[0]
            if name != without_credentials(re.split("[?#]", url)[0]):
                raise OptionError(f"The login for {shown(name)} has a ? or a #. Write those as %3F and %23.")
            return cls(name, service, path)
        if (name := without_credentials(url)) != url and "password" not in service.options:
            raise OptionError(f"{shown(name)} has credentials in its URL. Pass them in storage_options= instead.")
        return cls(name.rstrip("/"), service, service.call(lambda fs: fs._strip_protocol(url), name).rstrip("/"))

    def _moved(self, move: Callable[[str], str]) -> "Remote":
        path, mark, query = self._path.partition("?") if self.service.protocol in WEB else (self._path, "", "")
        return Remote(move(self), self.service, move(path) + mark + query)

    def __truediv__(self, name: str) -> "Remote":
        return self._moved(lambda path: f"{path.rstrip('/')}/{name}")

    @property
    def parent(self) -> "Remote":
        return self._moved(posixpath.dirname)

    @property
    def name(self) -> str:
        return posixpath.basename(self)

    def call(self, action: Callable[[Any, str], Result]) -> Result:
        """`action(fs, path)`, retried."""
        return self.service.call(
            lambda fs: action(fs, self._path), self, *re.findall(r"[?&][^=&]*=([^&]*)", self._path)
        )

    def _url_of(self, path: str) -> str:
        """Of another path on the same service, written the way that this one is."""
        if self.endswith(self._path):
            return self[: len(self) - len(self._path)] + path
        protocol, _, rest = self.partition("://")
        if (host := rest.partition("/")[0]).startswith(f"{path.partition('/')[0]}@"):  # Azure's container@account
            return f"{protocol}://{host}/{path.partition('/')[2]}"
        return f"{self.service.protocol}://{path}"

    def listed(self, find: Callable[[Any, str], dict[str, Any]]) -> dict["Remote", Status | None]:
        """What `find(fs, path)` lists now, with None for a folder."""

        def fresh(fs: Any, path: str) -> dict[str, Any]:
            fs.invalidate_cache()
            return find(fs, path)

        return {
            Remote(self._url_of(path), self.service, path): None if info["type"] == "directory" else Status.of(info)
            for path, info in self.call(fresh).items()
            if not path.endswith("/")  # the marker that a console makes for a folder
        }

    def is_folder(self) -> bool:
        return self.call(lambda _, path: self.service.status(path)) is None

    def status(self) -> Status:
        """As it is now."""
        if (status := self.call(lambda _, path: self.service.status(path))) is None:
            raise NotFoundError(f"{shown(self)} is a folder, not a file. Check the URL.")
        # An ETag tells apart the versions of one URL, and the name lacks the query that may choose among several.
        has_query = self.service.protocol in WEB and "?" in unsigned(self._path)
        self._first_status = status._replace(version="") if has_query else status
        return self._first_status

    @cached_property
    def _first_status(self) -> Status:
        return self.status()

    def seen_as(self, status: Status) -> None:
        """Spares reading a request for the size."""
        self._first_status = status

    @property
    def size(self) -> int:
        return self._first_status.size

    @property
    def has_ranges(self) -> bool:
        return self._first_status.has_ranges

    def _range(self, start: int, stop: int) -> bytes:
        def fetch(fs: Any, path: str) -> bytes:
            if len(data := fs.cat_file(path, start=start, end=stop)) != stop - start:
                raise ConnectionError(f"{len(data):,} bytes arrived of the {stop - start:,} from offset {start:,}")
            return bytes(data)

        return self.call(fetch)

    def _streamed(self, start: int, stop: int) -> Iterator[bytes]:
        """From a server without ranges. After a fault it starts over, and passes over what it has given."""
        state: dict[str, Any] = {}

        def more(_: Any, path: str) -> bytes:
            file, at = state.pop("open", None) or (self.service.stream(path), 0)
            parts, until = [], min(start + REQUEST_BYTES, stop)
            while at < until:
                if not (data := file.read(until - at)):
                    raise ConnectionError(f"{at:,} bytes arrived of {stop:,}")
                parts.append(data[max(start - at, 0) :])
                at += len(data)
            state["open"] = file, at
            return b"".join(parts)

        while start < stop:
            yield (block := self.call(more))
            start += len(block)

    def blocks(self, start: int, stop: int) -> Iterator[bytes]:
        """The bytes of a range, several requests at a time. Too few of them are an error."""
        stop = min(stop, self.size)
        if self._held is not None:
            yield self._held[start:stop]
        elif not self.has_ranges:
            yield from self._streamed(start, stop)
        elif stop - start > REQUEST_BYTES:
            starts = range(start, stop, REQUEST_BYTES)
            yield from concurrently(lambda at: self._range(at, min(at + REQUEST_BYTES, stop)), starts, RANGES_AHEAD)
        elif start < stop:
            yield self._range(start, stop)

    def in_memory(self) -> "Remote":
        copy = Remote(str(self), self.service, self._path)
        copy._first_status, copy._held = self._first_status, b"".join(self.blocks(0, self.size))
        return copy

    def open(self) -> io.RawIOBase:
        if not self.has_ranges and self.size > 32 * REQUEST_BYTES:
            raise InputError(f"{shown(self)} is read from its end, but its server gives no ranges. Download it first.")
        return _Seekable(self if self.has_ranges else self.in_memory())

    def read_bytes(self) -> bytes:
        return bytes(self.call(lambda fs, path: fs.cat_file(path)))

    def write_bytes(self, data: bytes) -> None:
        self._write(lambda fs, path: fs.pipe_file(path, data))

    def upload(self, file: Path) -> None:
        self._write(lambda fs, path: fs.put_file(str(file), path))

    def commit(self, files: Mapping[str, Path | bytes | None]) -> None:
        """Write and, for None, remove files of this folder in one step. Only the Hub can."""
        self.call(lambda fs, path: fs.commit(path, files))

    def _write(self, action: Callable[[Any, str], None]) -> None:
        if self.service.protocol in WEB:
            raise OptionError(f"{shown(self)} cannot be written to. Choose a folder, or a bucket such as s3://...")
        self.call(action)

    def unlink(self, missing_ok: Literal[True] = True) -> None:
        with suppress(NotFoundError):
            self.call(lambda fs, path: fs.rm_file(path))


class _Seekable(io.RawIOBase):
    def __init__(self, file: Remote) -> None:
        self._file, self._at = file, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._file.size)[whence]
        return self._at

    def read(self, size: int = -1) -> bytes:
        data = b"".join(self._file.blocks(self._at, self._file.size if size < 0 else self._at + size))
        self._at += len(data)
        return data
