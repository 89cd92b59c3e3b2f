"""Which remote files there are, and their status, in few requests."""

import glob
import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from hf_lazydata.base.threads import concurrently
from hf_lazydata.errors import NotFoundError, RemoteError
from hf_lazydata.io.remote import Remote
from hf_lazydata.io.service import WEB, Status

# From this many files of one folder on, listing the folder is cheaper than asking for each.
LISTED_FROM = 16


def below(folder: Remote) -> list[Remote]:
    """Its files at any depth, but for hidden ones."""
    found = folder.listed(lambda fs, path: fs.find(path, detail=True))
    files = []
    for file, status in found.items():
        *folders, name = file.removeprefix(folder).split("/")
        if status and name[:1] not in ("", ".") and not any(each.startswith((".", "__")) for each in folders):
            files.append(file)
    return files


def matching(pattern: Remote) -> tuple[list[Remote], list[Remote]]:
    """The files and the folders that a URL or a glob pattern names."""
    if pattern.service.protocol in WEB:
        return [pattern], []
    with suppress(NotFoundError):
        if "*" not in pattern:  # a name such as a[1].txt is first taken as it stands
            return ([], [pattern]) if pattern.is_folder() else ([pattern], [])
    with suppress(NotFoundError):
        if not glob.has_magic(pattern):
            return [], []
        found = pattern.listed(lambda fs, path: fs.glob(path, detail=True))
        shown = {path: status for path, status in found.items() if path.count("/.") <= pattern.count("/.")}
        return [path for path in shown if shown[path]], [path for path in shown if not shown[path]]
    return [], []


def _in_folder(fs: Any, path: str) -> dict[str, Any]:
    return {info["name"]: info for info in fs.ls(path, detail=True)}


def children(folder: Remote) -> dict[Remote, Status | None]:
    try:
        return folder.listed(_in_folder)
    except NotFoundError:
        return {}


def statuses(files: Sequence[Remote]) -> list[Status]:
    by_folder: dict[Remote, list[Remote]] = defaultdict(list)
    for file in files:
        if file.service.protocol not in WEB:
            by_folder[file.parent].append(file)
    known: dict[Remote, Status | None] = {}
    for folder, members in by_folder.items():
        if len(members) >= LISTED_FROM:
            with suppress(RemoteError):  # reading may be allowed where listing is not
                known |= children(folder)

    def status(file: Remote) -> Status:
        file.seen_as(found := known.get(file) or file.status())
        return found

    return list(concurrently(status, files))


def names_in(folder: Path | Remote) -> list[str]:
    if isinstance(folder, Remote):
        return [each.name for each in children(folder)]
    return os.listdir(folder) if folder.is_dir() else []
