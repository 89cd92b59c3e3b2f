"""The members of zip and tar archives, as files. Only a large one that has to be read twice is unpacked to disk."""

import io
import posixpath
import re
import shutil
import stat
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property, partial
from typing import IO, Any

from fsspec.utils import glob_translate

from hf_lazydata.errors import LazyDataError, shown
from hf_lazydata.io.files import read_range
from hf_lazydata.io.remote import Virtual
from hf_lazydata.sources import streams
from hf_lazydata.sources.columns import BadRecord
from hf_lazydata.sources.company import BESIDE_SHARDS, PassedOver, is_hidden, is_script, is_source_code, reason_against
from hf_lazydata.sources.formats import ARCHIVES, Format, NotTextError, format_of
from hf_lazydata.sources.scan import Extent, Scan, Tally, unpacked
from hf_lazydata.sources.splits import KEYWORD, refuse_splits, splits_by_name

MAX_DEPTH = 4
HELD_BYTES = 16 << 20
# These are read from their end, or twice.
NEED_SEEKING = ("parquet", "arrow", "tsv", *ARCHIVES)


class AmongSeveral(str):
    """A pattern for the members of several archives, of which some may have no match."""


class Member(Virtual):
    """Its start is in memory, and the rest can be read once, unless it is `kept`."""

    head: bytes
    rest: IO[bytes]
    size: int
    _kept: IO[bytes] | None = None

    @classmethod
    def of(cls, name: str, file: IO[bytes], size: int) -> "Member":
        member = cls(name)
        member.head, member.rest, member.size = file.read(min(size, HELD_BYTES)), file, size
        return member

    def keep(self, files: ExitStack) -> None:
        if len(self.head) < self.size:
            self._kept = files.enter_context(tempfile.NamedTemporaryFile(prefix="hf_lazydata-"))  # noqa: SIM115
            self._kept.write(self.head)
            shutil.copyfileobj(self.rest, self._kept)
            self._kept.flush()

    def blocks(self, start: int, stop: int) -> Iterator[bytes]:
        if self._kept:
            yield from read_range(self._kept.name, start, stop, streams.BLOCK_BYTES)
            return
        yield self.head[start:stop]
        if min(stop, self.size) > len(self.head):
            yield from iter(partial(self.rest.read, streams.BLOCK_BYTES), b"")

    def open(self) -> Any:
        return open(self._kept.name, "rb") if self._kept else io.BytesIO(self.head)


Entry = tuple[str, int, Callable[[], IO[bytes]]]


def _in_tar(scan: Scan) -> Iterator[Entry]:
    stream = io.BufferedReader(streams.AsFile(scan.blocks()), 1 << 16)
    with tarfile.open(fileobj=stream, mode="r|", ignore_zeros=True, bufsize=1 << 16) as archive:
        end = 0
        while member := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]  # or it keeps a header for each of millions
            if member.isfile():
                yield member.name, member.size, partial(archive.extractfile, member)  # type: ignore[misc]
            elif member.islnk():
                yield member.name, -1, io.BytesIO
            end = member.offset_data + member.size
        # One that is cut between two members reads without an error, but lacks the zeros that end it.
        if archive.offset < end + tarfile.BLOCKSIZE:
            raise EOFError("it ends too early")


def _in_zip(scan: Scan) -> Iterator[Entry]:
    with unpacked(scan) as file, zipfile.ZipFile(io.BufferedReader(file, 1 << 20)) as archive:
        for member in sorted(archive.infolist(), key=lambda each: each.filename):
            if not member.is_dir() and not stat.S_ISLNK(member.external_attr >> 16):
                yield member.filename, member.file_size, partial(archive.open, member)
                scan.advance(member.compress_size)


def _entries(scan: Scan, format: str) -> Iterator[Entry]:
    for name, size, opener in (_in_tar if format == "tar" else _in_zip)(scan):
        yield posixpath.normpath(name).lstrip("/"), size, opener


class _Choice:
    """Which members are the corpus. A tar has no list of them, so one is made only if a name raises a question."""

    def __init__(self, scan: Scan, format: str, pattern: str) -> None:
        self._scan, self._format = scan, format
        self._chosen = re.compile(glob_translate(pattern)).match if pattern else None

    def _reason(self, name: str, size: int) -> str | None:
        if size < 0:
            return "a link"
        return "hidden" if any(map(is_hidden, name.split("/"))) else reason_against(name, size)

    @cached_property
    def _is_code(self) -> bool:
        entries = _entries(replace(self._scan, tally=Tally()), self._format)
        sizes = {
            n: size for n, size, _ in entries if not self._reason(n, size) and (not self._chosen or self._chosen(n))
        }
        if not (is_code := is_source_code(sizes)) and not self._chosen:
            names = [name for name, size in sizes.items() if not is_script(name, size)]
            example = f"{self._format}://**/*train*::{shown(self._scan.path)}"
            remedy = f"Choose the members of one, as in {example!r}, or all by '**' in that place"
            remedy = "Unpack the archive around it, and choose among its members" if self._scan.member else remedy
            refuse_splits(self._scan.path, splits_by_name(names), len(names), remedy)
        return is_code

    def wants(self, name: str) -> bool:
        return not self._chosen or self._chosen(name) is not None

    def reason_against(self, name: str, size: int) -> str | None:
        if reason := self._reason(name, size):
            return reason
        if is_script(name, size) or KEYWORD.search(name):
            return BESIDE_SHARDS if not self._is_code and is_script(name, size) else None
        return None


def members(scan: Scan, format: Format, pattern: str = "", depth: int = 1) -> Iterator[tuple[Scan, Format]]:
    """A scan of each file in an archive, and in the archives within it. Each holds until the next is taken."""
    if depth > MAX_DEPTH:
        raise scan.error(None, BadRecord(f"archives lie more than {MAX_DEPTH} deep in it", "Unpack it"))
    choice, has_match = _Choice(scan, format.name, pattern), False
    for name, size, opener in (entry for entry in _entries(scan, format.name) if choice.wants(entry[0])):
        within, has_match = posixpath.join(scan.member, name), True
        if not (reason := choice.reason_against(name, size)):
            file = Member.of(f"{scan.path}/{name}", opener(), size)
            try:
                found = format_of(file, scan.options)
            except NotTextError:
                reason = "binary"
        if reason:
            scan.tally.pass_over(scan.span, PassedOver(within, reason, max(size, 0)))
            continue
        with ExitStack() as files:
            if found.name in NEED_SEEKING:
                file.keep(files)
            inner = Scan(file, Extent(0, size, ""), found.compression, scan.options, scan.wanted, scan.tally, scan.span)
            inner.member = within
            yield from members(inner, found, "", depth + 1) if found.name in ARCHIVES else [(inner, found)]
    if pattern and not has_match and not isinstance(pattern, AmongSeveral):
        raise scan.error(
            None, BadRecord(f"no member matches {pattern!r}", "Check the pattern; '**/' reaches any folder")
        )


@contextmanager
def explaining(scan: Scan, format: Format) -> Iterator[None]:
    """Around all reading of an archive. What is cut off or damaged cannot be skipped, since its end is unknown."""
    try:
        yield
    except LazyDataError:
        raise
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError) as error:
        cause = f"it is cut off, damaged, encrypted or no {format.name} archive ({shown(str(error)[:200])})"
        raise scan.error(None, BadRecord(cause, "Fetch it again, or unpack it")) from error
