"""Paths, patterns and folders to lists of files."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from itertools import chain

from hf_lazydata.errors import InputError, NotFoundError, OptionError, shown, without_credentials
from hf_lazydata.io import listing
from hf_lazydata.io.files import PathLike
from hf_lazydata.io.remote import Remote
from hf_lazydata.io.service import StorageOptions, is_url

# What describes a corpus rather than belongs to it. As in datasets, these are read only when they are named.
METADATA = {"README.md", "config.json", "dataset_info.json", "dataset_infos.json", "dataset_dict.json"}
OWN_CACHE = re.compile(r"/hf_lazydata/(gate$|(jobs|stores|copies|work)/[0-9a-f]{32}|hashes/..\.json$)")


def _without_metadata(files: Iterable[str]) -> list[str]:
    found = set(files)

    def describes(folder: str, name: str) -> bool:
        info = os.path.join(folder, "dataset_info.json")
        return (
            OWN_CACHE.search(f"{folder}/{name}") is not None
            or name in METADATA
            or (name == "state.json" and (info in found or os.path.exists(info)))
        )

    return sorted(file for file in found if not describes(*os.path.split(file)))


def _below(folder: str) -> Iterator[str]:
    with os.scandir(folder) as entries:
        for entry in entries:
            if not entry.is_dir():
                if not entry.name.startswith("."):
                    yield entry.path
            elif not entry.name.startswith((".", "__")):
                yield from _below(entry.path)


def _remote_matches(pattern: Remote, folders: bool) -> list[str]:
    files, found_folders = listing.matching(pattern)
    if files == [pattern]:
        return [pattern]
    return _without_metadata(files if files or not folders else chain.from_iterable(map(listing.below, found_folders)))


def matches(
    pattern: PathLike, base: PathLike = "", storage: StorageOptions = None, *, folders: bool = True
) -> list[str]:
    """The absolute paths or URLs of the files that a path, folder or glob pattern stands for, sorted."""
    if not isinstance(pattern, str | os.PathLike):
        raise OptionError(f"Files are given as paths or glob patterns, not as {type(pattern).__name__}.")
    if isinstance(pattern, Remote):  # found earlier
        return [pattern]
    name = os.path.expanduser(pattern).removeprefix("file://")
    if is_url(name):
        return _remote_matches(Remote.of(name, storage), folders)
    if is_url(base) and not os.path.isabs(name):
        return _remote_matches(Remote.of(os.fspath(base), storage) / name, folders)
    base = os.path.abspath(os.path.expanduser(base))
    path = os.path.abspath(os.path.join(base, name))
    if os.path.isfile(path):
        return [path]
    if os.path.isdir(path):
        found = list(_below(path))
    elif os.path.exists(path):
        raise InputError(f"{shown(path)} is a pipe or a device, which cannot be read twice. Save it as a file first.")
    else:
        found = [os.path.abspath(os.path.join(base, hit)) for hit in glob.iglob(name, root_dir=base, recursive=True)]
        files = [hit for hit in found if not os.path.isdir(hit)]
        found = files if files or not folders else [file for folder in found for file in _below(folder)]
    return _without_metadata(found)


def find_files(
    patterns: PathLike | Iterable[PathLike], base: PathLike = "", storage: StorageOptions = None
) -> list[str]:
    """The files of each pattern in turn. A pattern that matches nothing is an error."""
    if isinstance(patterns, str | os.PathLike) or not isinstance(patterns, Iterable):
        patterns = [patterns]
    elif isinstance(patterns, set | frozenset):
        patterns = sorted(patterns, key=str)
    files: list[str] = []
    for pattern in patterns:
        if not (found := matches(pattern, base, storage)):
            folder = base if is_url(base) else os.path.abspath(base)
            where = "" if os.path.isabs(pattern) or is_url(pattern) else f" in {shown(folder)}"
            raise NotFoundError(f"No file matches {without_credentials(os.fspath(pattern))!r}{where}. Check the path.")
        files += found
    if not files:
        raise NotFoundError("The list of files is empty. Pass at least one path or glob pattern.")
    return files
