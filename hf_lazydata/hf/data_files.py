"""Where a script's `data_files` and `data_dir` are looked for."""

import os
from typing import Any

from hf_lazydata.base.releases import DataFilesDict
from hf_lazydata.sources.data_files import patterns_by_split
from hf_lazydata.sources.files import all_files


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
        found["data_files"] = {split: list(map(anchor, each)) for split, each in patterns_by_split(data_files).items()}
    return found
