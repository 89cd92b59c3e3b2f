"""Putting an export in place, in a folder or a bucket, beside files that are not ours.

Everything is written to a staging folder first. Data files have new names each time, so they are placed without
harm to the earlier export. Then the few files with fixed names are swapped, and put back if that fails. The record
lists each file before it is placed, so whatever a crash leaves behind is known as ours and removed the next time.
"""

import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path

import msgspec

from hf_lazydata.atomic import flush_file, flushing_meanwhile, put, writing_to
from hf_lazydata.errors import ExistsError, shown
from hf_lazydata.export_record import ExportRecord, read_export
from hf_lazydata.hashing import digest_of
from hf_lazydata.remote.files import Remote
from hf_lazydata.shards import locks
from hf_lazydata.threads import concurrently

UPLOADS_AT_ONCE = 4
TAGGED = re.compile(r"-[0-9a-f]{16}\.(arrow|parquet)$")


def checksum_at(file: Path | Remote) -> str | None:
    try:
        return digest_of(file if isinstance(file, Remote) else str(file))
    except FileNotFoundError:
        return None
    except IsADirectoryError:
        return ""


def _place(staged: Path, target: Path | Remote) -> None:
    if isinstance(target, Remote):
        target.upload(staged)
    else:
        target.parent.mkdir(exist_ok=True)
        flush_file(staged)
        staged.replace(target)


class Destination:
    """
    Attributes:
        staging: An empty local folder.
    """

    def __init__(self, folder: Path | Remote, record: str, staging: Path) -> None:
        self._folder, self._record, self.staging = folder, folder / record, staging
        self.earlier = read_export(self._record)
        if self.earlier is None and checksum_at(self._record) is not None:
            raise ExistsError(f"{shown(self._record)} is damaged, or was not written by us. Move it away.")

    @property
    def _ours(self) -> list[tuple[str, str]]:
        return [*self.earlier.files.items(), *self.earlier.leftovers] if self.earlier else []

    def claim(self, names: Iterable[str]) -> None:
        """Refuse to replace a file that we did not write, or that was edited since."""
        for name in names:
            if (checksum := checksum_at(self._folder / name)) is not None and (name, checksum) not in self._ours:
                raise ExistsError(
                    f"{shown(self._folder / name)} is in the way, and is not as hf_lazydata wrote it. Move it away, "
                    "or choose another path."
                )

    def writing(self) -> AbstractContextManager[None]:
        """Around the writing of staged files that will be committed as they are."""
        return nullcontext() if isinstance(self._folder, Remote) else flushing_meanwhile(self.staging)

    def _note(self, record: ExportRecord) -> None:
        data = msgspec.json.encode(record)
        self._record.write_bytes(data) if isinstance(self._record, Remote) else put(self._record, data, flushed=True)

    def _kept(self, name: str, index: int) -> Path | None:
        """A copy of the file as it is now."""
        target, kept = self._folder / name, self.staging / f"replaced-{index}"
        try:
            if isinstance(target, Remote):
                kept.write_bytes(target.read_bytes())
            else:
                with suppress(OSError):
                    os.link(target, kept)
                if not kept.exists():  # some file systems have no links
                    shutil.copyfile(target, kept)
        except FileNotFoundError:
            return None
        return kept

    def _put_all(self, files: Mapping[str, Path | None], index: str | None) -> None:
        if index:
            (self._folder / index).unlink(missing_ok=True)
        for name in sorted(files, key=lambda name: name == index):
            staged = files[name]
            _place(staged, self._folder / name) if staged else (self._folder / name).unlink(missing_ok=True)

    def _swap(self, fixed: Mapping[str, Path], record: ExportRecord, index: str | None) -> None:
        earlier = {name: self._kept(name, number) for number, name in enumerate(fixed)}
        try:
            self._put_all(fixed, index)
            self._note(record)
        except BaseException:
            self._put_all(earlier, index)
            raise

    def _remove(self, files: Iterable[tuple[str, str]]) -> None:
        def remove(file: tuple[str, str]) -> None:
            target = self._folder / file[0]
            # No one else gives a file the name of a data file, so those need not be read.
            if TAGGED.search(file[0]) or checksum_at(target) == file[1]:
                target.unlink(missing_ok=True)
                with suppress(OSError):
                    if isinstance(target, Path) and target.parent != self._folder:
                        target.parent.rmdir()

        list(concurrently(remove, files))

    def commit(
        self, record: ExportRecord, data: Mapping[str, Path], fixed: Mapping[str, Path], index: str | None
    ) -> None:
        """`data` and `fixed` give the staged file for each name.

        Without the fixed file `index` nothing can be read. It is away during the swap, so that even a kill cannot
        leave old and new rows readable together.
        """
        known = {shard.name: shard.checksum for split in record.splits.values() for shard in split.shards}
        record.files = {name: known.get(name) or digest_of(str(path)) for name, path in {**data, **fixed}.items()}
        record.leftovers = [file for file in self._ours if file[0] not in record.files]
        self.claim(fixed)
        earlier = self.earlier or ExportRecord(format=record.format)
        self._note(msgspec.structs.replace(earlier, leftovers=[*earlier.leftovers, *record.files.items()]))
        try:
            list(concurrently(lambda name: _place(data[name], self._folder / name), data, UPLOADS_AT_ONCE))
        except BaseException:
            with suppress(OSError):
                self._remove((name, "") for name in data)
            raise
        self._swap(fixed, record, index)
        if record.leftovers:
            self._remove(record.leftovers)
            self._note(msgspec.structs.replace(record, leftovers=[]))


@contextmanager
def destination(folder: Path | Remote, record: str, overwrite: bool) -> Iterator[Destination]:
    """Exports to one local path take turns."""
    with writing_to(folder), ExitStack() as stack:
        if isinstance(folder, Remote):
            staging = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="hf_lazydata-")))
        else:
            if os.path.lexists(folder) and not folder.is_dir():
                raise ExistsError(f"{shown(folder)} is a file, and an export needs a folder. Choose another path.")
            folder.mkdir(parents=True, exist_ok=True)
            staging, lock = folder / f".{record}.staging", folder / f".{record}.lock"
            stack.enter_context(locks.acquire(lock))
            stack.callback(lock.unlink, True)
            shutil.rmtree(staging, ignore_errors=True)
            staging.mkdir()
            stack.callback(shutil.rmtree, staging, True)
        found = Destination(folder, record, staging)
        if found.earlier and found.earlier.files and not overwrite:
            raise ExistsError(
                f"There is an export in {shown(folder)} already. Pass overwrite=True (--overwrite) to replace it."
            )
        yield found
