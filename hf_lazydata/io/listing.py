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


def below(folder: Remote) -> dict[Remote, int]:
    """Its files at any depth, with their sizes."""
    found = folder.listed(lambda fs, path: fs.find(path, detail=True))
    return {file: status.size for file, status in found.items() if status and file != folder}


def matching(pattern: Remote) -> tuple[dict[Remote, int], list[Remote]]:
    """The files, with any sizes that a listing gave, and the folders that a URL or a glob pattern names."""
    if pattern.service.protocol in WEB:
        return {pattern: 0}, []
    with suppress(NotFoundError):
        if "*" not in pattern:  # a name such as a[1].txt is first taken as it stands
            return ({}, [pattern]) if pattern.is_folder() else ({pattern: 0}, [])
    with suppress(NotFoundError):
        if glob.has_magic(pattern):
            found = pattern.listed(lambda fs, path: fs.glob(path, detail=True))
            found = {path: status for path, status in found.items() if path.count("/.") <= pattern.count("/.")}
            return {path: each.size for path, each in found.items() if each}, [
                path for path in found if not found[path]
            ]
    return {}, []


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
