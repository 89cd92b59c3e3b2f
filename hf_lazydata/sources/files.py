"""Paths, patterns and folders to lists of files."""

import glob
import os
from collections.abc import Iterable, Iterator

from hf_lazydata.errors import InputError, NotFoundError, OptionError, shown

PathLike = str | os.PathLike[str]

# What describes a corpus rather than belongs to it. As in datasets, these are read only when they are named.
METADATA = {"README.md", "config.json", "dataset_info.json", "dataset_infos.json", "dataset_dict.json"}


def _is_metadata(path: str) -> bool:
    folder, name = os.path.split(path)
    return name in METADATA or (name == "state.json" and os.path.exists(os.path.join(folder, "dataset_info.json")))


def _below(folder: str) -> Iterator[str]:
    with os.scandir(folder) as entries:
        for entry in entries:
            if not entry.is_dir():
                if not entry.name.startswith("."):
                    yield entry.path
            elif not entry.name.startswith((".", "__")):
                yield from _below(entry.path)


def matches(pattern: PathLike, base: PathLike = "", *, folders: bool = True) -> list[str]:
    """The absolute paths of the files that a path, folder or glob pattern stands for, sorted."""
    if not isinstance(pattern, str | os.PathLike):
        raise OptionError(f"Files are given as paths or glob patterns, not as {type(pattern).__name__}.")
    name = os.path.expanduser(pattern).removeprefix("file://")
    if "://" in name:
        # A URL may carry a credential, so only its scheme is shown.
        raise InputError(f"{shown(name.partition('://')[0])}:// inputs cannot be read. Download the files first.")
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
    return sorted({file for file in found if not _is_metadata(file)})


def find_files(patterns: PathLike | Iterable[PathLike], base: PathLike = "") -> list[str]:
    """The files of each pattern in turn. A pattern that matches nothing is an error."""
    if isinstance(patterns, str | os.PathLike) or not isinstance(patterns, Iterable):
        patterns = [patterns]
    elif isinstance(patterns, set | frozenset):
        patterns = sorted(patterns, key=str)
    files: list[str] = []
    for pattern in patterns:
        if not (found := matches(pattern, base)):
            where = "" if os.path.isabs(pattern) else f" in {shown(os.path.abspath(base))}"
            raise NotFoundError(f"No file matches {os.fspath(pattern)!r}{where}. Check the path.")
        files += found
    if not files:
        raise NotFoundError("The list of files is empty. Pass at least one path or glob pattern.")
    return files
