"""`data_files` and `data_dir` as datasets understands them, without its slow look at each file's metadata."""

import os
from typing import Any

from hf_lazydata.base.releases import sanitize_patterns
from hf_lazydata.errors import NotFoundError, OptionError, shown
from hf_lazydata.io.files import PathLike
from hf_lazydata.io.remote import Remote
from hf_lazydata.io.service import StorageOptions, is_url
from hf_lazydata.sources.files import FileList, find_files, folder_splits


def patterns_by_split(data_files: Any) -> dict[str, Any]:
    patterns = sanitize_patterns(os.fspath(data_files) if isinstance(data_files, os.PathLike) else data_files)
    # A tuple in a dict arrives as a list of one tuple.
    return {split: each[0] if each and isinstance(each[0], tuple) else each for split, each in patterns.items()}


def files_by_split(
    data_files: Any, data_dir: PathLike | None, config: str | None, storage: StorageOptions
) -> dict[str, FileList]:
    """The files of each split. Without `data_files`, the card or the names in `data_dir` tell the splits."""
    base = (
        Remote.of(str(data_dir), storage) if is_url(data_dir) else os.path.abspath(os.path.expanduser(data_dir or ""))
    )
    if data_files is not None:
        return {split: find_files(each, base, storage) for split, each in patterns_by_split(data_files).items()}
    if data_dir is None:
        raise OptionError("There is nothing to read. Pass data_files=, data_dir= or dataset=.")
    splits = folder_splits(base, config) if is_url(base) or os.path.isdir(base) else {"train": FileList()}
    for split in (split for split, files in splits.items() if not files):
        raise NotFoundError(f"There are no data files in {shown(base)} for the split {split!r}. Check data_dir.")
    return splits
