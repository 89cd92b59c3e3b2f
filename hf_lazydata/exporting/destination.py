"""Putting an export in place, in a folder or a bucket, beside files that are not ours.

Everything is written to a staging folder first. Data files have new names each time, so they are placed without
harm to the earlier export. Then the few files with fixed names are swapped, and put back if that fails. The manifest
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

from hf_lazydata.base.threads import concurrently
from hf_lazydata.errors import ExistsError, shown
from hf_lazydata.exporting.manifest import ExportManifest, read_export
from hf_lazydata.io import atomic, locks
from hf_lazydata.io.atomic import flushing_meanwhile, put, put_file, put_files, writing_to
from hf_lazydata.io.files import digest_of
from hf_lazydata.io.remote import Remote

TAGGED = re.compile(r"-[0-9a-f]{16}\.(arrow|parquet)$")


def checksum_at(file: Path | Remote) -> str | None:
    try:
        return digest_of(file if isinstance(file, Remote) else str(file))
    except FileNotFoundError:
        return None
    except IsADirectoryError:
        return ""


class Destination:
    """
    Attributes:
        staging: An empty local folder.
    """

    def __init__(self, folder: Path | Remote, manifest: str, staging: Path) -> None:
        self._folder, self._manifest_file, self.staging = folder, folder / manifest, staging
        self.earlier = read_export(self._manifest_file)
        if self.earlier is None and checksum_at(self._manifest_file) is not None:
            raise ExistsError(f"{shown(self._manifest_file)} is damaged, or was not written by us. Move it away.")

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

    def _note(self, manifest: ExportManifest) -> None:
        data = msgspec.json.encode(manifest)
        self._manifest_file.write_bytes(data) if isinstance(self._manifest_file, Remote) else put(
            self._manifest_file, data, flushed=True
        )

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
            put_file(self._folder / index, None)
        put_files(self._folder, files, index)

    def _swap(self, fixed: Mapping[str, Path], manifest: ExportManifest, index: str | None) -> None:
        earlier = {name: self._kept(name, number) for number, name in enumerate(fixed)}
        try:
            self._put_all(fixed, index)
            self._note(manifest)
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
        self, manifest: ExportManifest, data: Mapping[str, Path], fixed: Mapping[str, Path], index: str | None
    ) -> None:
        """`data` and `fixed` give the staged file for each name.

        Without the fixed file `index` nothing can be read. It is away during the swap, so that even a kill cannot
        leave old and new rows readable together.
        """
        known = {shard.name: shard.checksum for split in manifest.splits.values() for shard in split.shards}
        manifest.files = {name: known.get(name) or digest_of(str(path)) for name, path in {**data, **fixed}.items()}
        manifest.leftovers = [file for file in self._ours if file[0] not in manifest.files]
        self.claim(fixed)
        if isinstance(folder := self._folder, Remote) and folder.service.is_hub:
            gone = [
                name for name, sum in manifest.leftovers if TAGGED.search(name) or checksum_at(folder / name) == sum
            ]
            note = {self._manifest_file.name: msgspec.json.encode(msgspec.structs.replace(manifest, leftovers=[]))}
            folder.commit({**dict.fromkeys(gone), **data, **fixed, **note})
            return
        earlier = self.earlier or ExportManifest(format=manifest.format)
        self._note(msgspec.structs.replace(earlier, leftovers=[*earlier.leftovers, *manifest.files.items()]))
        try:
            put_files(self._folder, data)
        except BaseException:
            with suppress(OSError):
                self._remove((name, "") for name in data)
            raise
        self._swap(fixed, manifest, index)
        if manifest.leftovers:
            self._remove(manifest.leftovers)
            self._note(msgspec.structs.replace(manifest, leftovers=[]))


@contextmanager
def destination(folder: Path | Remote, manifest: str, overwrite: bool) -> Iterator[Destination]:
    """Exports to one local path take turns."""
    with writing_to(folder), ExitStack() as stack:
        if isinstance(folder, Remote):
            staging = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="hf_lazydata-")))
        else:
            if os.path.lexists(folder) and not folder.is_dir():
                raise ExistsError(f"{shown(folder)} is a file, and an export needs a folder. Choose another path.")
            folder.mkdir(parents=True, exist_ok=True)
            staging, lock = folder / f".{manifest}.staging", folder / f".{manifest}.lock"
            stack.enter_context(locks.acquire(lock))
            stack.callback(lock.unlink, True)
            shutil.rmtree(staging, ignore_errors=True)
            stack.enter_context(atomic.staging(staging))
        found = Destination(folder, manifest, staging)
        if found.earlier and found.earlier.files and not overwrite:
            raise ExistsError(
                f"There is an export in {shown(folder)} already. Pass overwrite=True (--overwrite) to replace it."
            )
        yield found
