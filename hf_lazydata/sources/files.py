"""Paths, patterns and folders to lists of files."""

import errno
import glob
import operator
import os
import re
import stat
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain, islice, takewhile
from pathlib import Path
from typing import cast

from hf_lazydata.errors import InputError, NotFoundError, OptionError, shown, without_credentials
from hf_lazydata.io import listing
from hf_lazydata.io.files import PathLike, unreadable
from hf_lazydata.io.hub import look_again
from hf_lazydata.io.remote import Remote
from hf_lazydata.io.service import StorageOptions, is_url
from hf_lazydata.sources.archives import AmongSeveral
from hf_lazydata.sources.company import PassedOver, is_hidden, sorted_out
from hf_lazydata.sources.formats import named_format
from hf_lazydata.sources.saved import left_from_saving, saved_splits
from hf_lazydata.sources.splits import configs_in, refuse_splits, splits_of

HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*(@\S+)?")
MEMBERS = re.compile(r"(?:zip|tar)://(.*?)::(.+)")
# What these hold is no one's corpus, so their size is not looked at.
HOUSEKEEPING = (".git", ".hg", ".svn", ".venv", ".cache", ".ipynb_checkpoints", "__pycache__", "__MACOSX")


class FileList(list[str]):
    """Files that were found.

    Attributes:
        passed_over: What else was there.
        members: For archives of which only some members are wanted, their pattern. It goes by the place in the list,
            since an archive may be there twice.
        for_builder: A builder has checked the options against all its splits, and tells of losses with the rows.
        is_by_line: They are the text files of a named dataset, whose rows are lines.
    """

    is_by_line = False

    def __init__(self, files: Iterable[str] = (), passed_over: Iterable[PassedOver] = ()) -> None:
        super().__init__(files)
        self.passed_over, self.for_builder = list(passed_over), False
        self.members: dict[int, str] = {}

    def add(self, other: "FileList") -> None:
        self.members |= {len(self) + index: pattern for index, pattern in other.members.items()}
        self.extend(other)
        self.passed_over += other.passed_over


def _shared_end(path: str, other: str) -> int:
    """How many folders and names at their ends are the same."""
    return len(list(takewhile(bool, map(operator.eq, path.split("/")[::-1], other.split("/")[::-1]))))


class _Walk:
    """Local files with their sizes. A file that links make appear twice is kept under its own name."""

    def __init__(self) -> None:
        self._found: dict[str, os.stat_result] = {}
        self.passed: list[PassedOver] = []

    def _hidden(self, entry: os.DirEntry[str]) -> None:
        size = 0
        with suppress(OSError):
            inside = Path(entry).rglob("*") if entry.is_dir() else [Path(entry)]
            for file in () if entry.name in HOUSEKEEPING else islice(inside, 10_000):
                size += file.lstat().st_size
        self.passed.append(PassedOver(shown(entry.path), "hidden", size))

    def visit(self, path: str, above: frozenset[tuple[int, int]] = frozenset()) -> None:
        try:
            status = os.stat(path)
            if not stat.S_ISDIR(status.st_mode):
                self._found[path] = status
            elif (identity := (status.st_dev, status.st_ino)) in above:
                self.passed.append(PassedOver(shown(path), "a link that leads back", 0))
            else:
                with os.scandir(path) as entries:
                    for entry in entries:
                        self._hidden(entry) if is_hidden(entry.name) else self.visit(entry.path, above | {identity})
        except OSError as error:
            if error.errno != errno.ELOOP:
                raise unreadable(path, error) from error
            self.passed.append(PassedOver(shown(path), "a link that leads back", 0))

    def sizes(self) -> dict[str, int]:
        same, sizes = defaultdict(list), {}
        for path, status in self._found.items():
            if not stat.S_ISREG(status.st_mode):
                self.passed.append(PassedOver(shown(path), "a pipe or a device", 0))
            else:
                same[status.st_dev, status.st_ino].append(path)
        for paths in same.values():
            if len(paths) == 1:
                sizes[paths[0]] = self._found[paths[0]].st_size
                continue
            real = {path: os.path.realpath(path) for path in paths}
            kept: dict[str, str] = {}
            for path in sorted(paths, key=lambda path: (-_shared_end(path, real[path]), len(path), path)):
                if kept.setdefault(real[path], path) == path:
                    sizes[path] = self._found[path].st_size
                else:
                    self.passed.append(PassedOver(shown(path), f"a link to {shown(kept[real[path]])}", 0))
        return sizes


def _local(paths: Iterable[str]) -> tuple[dict[str, int], list[PassedOver]]:
    walk = _Walk()
    for path in paths:
        walk.visit(path)
    return walk.sizes(), walk.passed


def _remote(folders: Iterable[Remote]) -> tuple[dict[str, int], list[PassedOver]]:
    sizes: dict[str, int] = {}
    hidden: Counter[str] = Counter()
    for folder in folders:
        for file, size in listing.below(folder).items():
            parts = file.removeprefix(folder).lstrip("/").split("/")
            if (depth := next((at for at, part in enumerate(parts) if is_hidden(part)), None)) is None:
                sizes[file] = size
            else:
                hidden["/".join([folder, *parts[: depth + 1]])] += size * (parts[depth] not in HOUSEKEEPING)
    return sizes, [PassedOver(shown(path), "hidden", size) for path, size in hidden.items()]


def _corpus(sizes: Mapping[str, int], passed: list[PassedOver]) -> tuple[FileList, bool]:
    """Also whether it is source code."""
    files, more, is_code = sorted_out(sizes, lambda path: path in sizes or os.path.exists(path))
    stale = left_from_saving(files, sizes)
    more += [PassedOver(shown(path), "not listed in state.json", sizes[path]) for path in stale]
    return FileList((path for path in files if path not in stale), sorted(passed + more)), is_code


class _Folder:
    def __init__(self, path: str) -> None:
        self.path = path
        self._sizes, passed = _remote([path]) if isinstance(path, Remote) else _local([path])
        self._files, self._is_code = _corpus(self._sizes, passed)
        self._by_name = {file.removeprefix(path).lstrip("/"): file for file in self._files}
        self._configs = configs_in(path) if f"{path}/README.md" in self._sizes else {}
        self._saved = [] if self._configs else saved_splits(path, self._sizes)

    def _names(self, config: str | None) -> dict[str, list[str]]:
        if self._is_code and not self._configs and config is None:  # its tests are no test split
            return {"train": list(self._by_name)}
        if self._saved and config is None:
            return {split: [name for name in self._by_name if name.startswith(f"{split}/")] for split in self._saved}
        return splits_of(self.path, list(self._by_name), self._configs, config)

    def splits(self, config: str | None) -> dict[str, FileList]:
        """Files that fall to no split are passed over. That is no loss where a card says so."""
        splits = self._names(config)
        used = {name for names in splits.values() for name in names}
        unused = (file for name, file in self._by_name.items() if name not in used)
        passed = [PassedOver(shown(file), "in no split", 0 if self._configs else self._sizes[file]) for file in unused]
        passed = self._files.passed_over + passed
        return {split: FileList(map(self._by_name.__getitem__, names), passed) for split, names in splits.items()}

    def as_one_split(self) -> FileList:
        splits, everything = self._names(None), f"{shown(self.path)}/**"
        remedy = f"Pass it as data_dir= to keep them apart, name the files of one, or read them all as {everything!r}"
        is_listed = self._configs or self._saved
        refuse_splits(self.path, splits, 0 if is_listed else len(self._files), remedy)
        return next(iter(self.splits(None).values())) if is_listed else self._files


def folder_splits(folder: str, config: str | None) -> dict[str, FileList]:
    """The files of each split of a local or remote folder."""
    look_again()
    return _Folder(folder).splits(config)


def _remote_matches(pattern: Remote) -> FileList:
    files, folders = listing.matching(pattern)
    if list(files) == [pattern]:
        return FileList([pattern])
    if folders == [pattern]:
        return _Folder(pattern).as_one_split()
    return _corpus(*((cast(dict[str, int], files), []) if files else _remote(folders)))[0]


def _folders_from(folder: str, above: frozenset[str] = frozenset()) -> Iterator[str]:
    if (real := os.path.realpath(folder)) not in above:
        yield folder
        for name in glob.iglob("*/", root_dir=folder):
            yield from _folders_from(os.path.join(folder, name), above | {real})


def _hits(pattern: str, base: str) -> Iterator[str]:
    """As `glob`, whose `**` would follow links that lead back, in ever more combinations."""
    before, *after = re.split(r"(?<![^/])\*\*(?:/+|$)", pattern, maxsplit=1)
    for hit in (
        [os.path.join(base, hit) for hit in glob.iglob(before, root_dir=base or None)] if before else [base or "."]
    ):
        if after == [""] and pattern.endswith("/"):
            yield from _folders_from(hit)
        elif after:
            yield from chain.from_iterable(_hits(after[0] or "*", folder) for folder in _folders_from(hit))
        else:
            yield hit


def matches(pattern: PathLike, base: PathLike = "", storage: StorageOptions = None) -> FileList:
    """The absolute paths or URLs of the corpus that a path, folder or glob pattern stands for, sorted."""
    if not isinstance(pattern, str | os.PathLike):
        raise OptionError(f"Files are given as paths or glob patterns, not as {type(pattern).__name__}.")
    if isinstance(pattern, Remote):  # found earlier
        return FileList([pattern])
    if chained := MEMBERS.fullmatch(os.fspath(pattern)):
        archives = matches(chained[2], base, storage)
        kind = AmongSeveral if len(archives) > 1 else str
        archives.members = dict.fromkeys(range(len(archives)), kind(chained[1] or "**"))
        return archives
    name = os.path.expanduser(pattern).removeprefix("file://")
    if is_url(name):
        return _remote_matches(Remote.of(name, storage))
    if is_url(base) and not os.path.isabs(name):
        return _remote_matches(Remote.of(os.fspath(base), storage) / name)
    base = os.path.abspath(os.path.expanduser(base))
    path = os.path.abspath(os.path.join(base, name))
    if os.path.isfile(path):
        return FileList([path])
    if os.path.isdir(path):
        return _Folder(path).as_one_split()
    if os.path.exists(path):
        raise InputError(f"{shown(path)} is a pipe or a device, which cannot be read twice. Save it as a file first.")
    paths = list(map(os.path.abspath, _hits(re.sub(r"/\*\*(/\*)?$", "/", name), base)))
    return _corpus(*_local([each for each in paths if not os.path.isdir(each)] or paths))[0]


def all_files(pattern: str, storage: StorageOptions = None) -> list[str]:
    """Whatever a URL or a local path names, with nothing passed over."""
    if not is_url(pattern):
        return list(_hits(pattern, "")) or [pattern] * os.path.exists(pattern)
    files, folders = listing.matching(Remote.of(pattern, storage))
    return sorted(files or (file for folder in folders for file in listing.below(folder)))


def find_files(
    patterns: PathLike | Iterable[PathLike], base: PathLike = "", storage: StorageOptions = None
) -> FileList:
    """The files of each pattern in turn. A pattern that matches nothing is an error."""
    if isinstance(patterns, FileList):
        return patterns
    look_again()
    if isinstance(patterns, str | os.PathLike) or not isinstance(patterns, Iterable):
        patterns = [patterns]
    elif isinstance(patterns, set | frozenset):
        patterns = sorted(patterns, key=str)
    files = FileList()
    for pattern in patterns:
        if not (found := matches(pattern, base, storage)):
            folder = base if is_url(base) else os.path.abspath(base)
            where = "" if os.path.isabs(pattern) or is_url(pattern) else f" in {shown(folder)}"
            others = f", but for {found.passed_over[0]}, which is read only if named" if found.passed_over else ""
            name = without_credentials(os.fspath(pattern))
            is_name = HUB_NAME.fullmatch(name) and not (is_url(base) or named_format(name))
            hint = f", or pass dataset={name!r} if that is a dataset on the Hub" if is_name else ""
            raise NotFoundError(f"No file matches {name!r}{where}{others}. Check the path{hint}.")
        files.add(found)
    if not files:
        raise NotFoundError("The list of files is empty. Pass at least one path or glob pattern.")
    return files
