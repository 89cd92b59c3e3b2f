"""`data_files` and `data_dir` as datasets understands them, without its slow look at each file's metadata."""

import os
from typing import Any

from hf_lazydata.base.releases import DataFilesDict, sanitize_patterns
from hf_lazydata.errors import NotFoundError, OptionError, shown
from hf_lazydata.io.files import PathLike
from hf_lazydata.io.remote import Remote
from hf_lazydata.io.service import StorageOptions, is_url
from hf_lazydata.sources.files import FileList, all_files, find_files, folder_splits


def _patterns(data_files: Any) -> dict[str, Any]:
    patterns = sanitize_patterns(os.fspath(data_files) if isinstance(data_files, os.PathLike) else data_files)
    # A tuple in a dict arrives as a list of one tuple.
    return {split: each[0] if each and isinstance(each[0], tuple) else each for split, each in patterns.items()}


def resolve(
    data_files: Any, data_dir: PathLike | None, config: str | None, storage: StorageOptions
) -> dict[str, FileList]:
    """The files of each split. Without `data_files`, the card or the names in `data_dir` tell the splits."""
    base = (
        Remote.of(str(data_dir), storage) if is_url(data_dir) else os.path.abspath(os.path.expanduser(data_dir or ""))
    )
    if data_files is not None:
        return {split: find_files(each, base, storage) for split, each in _patterns(data_files).items()}
    if data_dir is None:
        raise OptionError("There is nothing to read. Pass data_files= or data_dir=.")
    splits = folder_splits(base, config) if is_url(base) or os.path.isdir(base) else {"train": FileList()}
    for split in (split for split, files in splits.items() if not files):
        raise NotFoundError(f"There are no data files in {shown(base)} for the split {split!r}. Check data_dir.")
    return splits


def anchored(data_files: Any, data_dir: str | os.PathLike[str] | None) -> dict[str, Any]:
    """A script's `data_files` and `data_dir`, made absolute where they are found from the working directory.

    What is not found there stays as it is, for datasets to look up beside the script.
    """
    found: dict[str, Any] = {}
    if data_dir is not None and os.path.exists(os.path.expanduser(data_dir)):
        found["data_dir"] = os.path.abspath(os.path.expanduser(data_dir))

    def anchor(pattern: Any) -> Any:
        pattern = os.fspath(pattern)
        for base in () if "://" in pattern else (found.get("data_dir", ""), ""):
            if all_files(path := os.path.abspath(os.path.join(base, os.path.expanduser(pattern)))):
                return path
        return pattern

    if data_files is not None and not isinstance(data_files, DataFilesDict):
        found["data_files"] = {split: list(map(anchor, each)) for split, each in _patterns(data_files).items()}
    return found
